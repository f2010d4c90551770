"""Helpers that know no statistics: array libraries, threads and limits."""
