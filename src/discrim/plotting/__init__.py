"""Figures of models. Matplotlib is imported only with `figure`, which has `plot`."""
