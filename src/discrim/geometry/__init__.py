"""Exact boundaries between classes, and the error rates of rules."""

from discrim.geometry.boundaries import Boundary, boundary
from discrim.geometry.converse import from_boundary
from discrim.geometry.error_rates import ErrorRate, bayes_error, expected_error

__all__ = ["Boundary", "ErrorRate", "bayes_error", "boundary", "expected_error", "from_boundary"]
