"""Passes over rows. Engines hold arithmetic only: statistics and checks are written above them."""
