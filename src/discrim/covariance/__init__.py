"""Covariance matrices from moments, with a remedy wherever they are singular."""
