"""Passes over rows. Backends hold arithmetic only: statistics and checks are written above them."""
