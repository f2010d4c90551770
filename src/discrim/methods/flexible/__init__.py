"""Flexible discriminant analysis: least squares on a kernel basis, under learned metrics.

The method is that of Hastie, Tibshirani and Buja (1994). Its metrics are learned as in the
recursive feature machines of Radhakrishnan et al. (2024), and its fits are combined by stacking.
"""
