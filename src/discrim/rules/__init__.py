"""Discriminant functions: the scores that a model gives to rows, and their rounding error."""
