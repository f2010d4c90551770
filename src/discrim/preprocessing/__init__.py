"""Preprocessing steps. Each fits a `Transform` to a training set."""
