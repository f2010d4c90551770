"""The decimal step of each column: the precision to which a file wrote its values."""

import numpy as np

from discrim.data.matrix import Matrix
from discrim.util.arrays import Array, is_sparse, on_device

#: So many rows are read. They all end in a zero by chance once in 10¹⁶ times.
_ROWS = 16
_POWERS = 10.0 ** np.arange(13)


def decimal_steps(X: Matrix) -> Array | None:
    """For each column, 10⁻ᵏ if its values have k decimals. None if no column has a step.

    It is 0 for whole numbers, which are taken to be exact, and beyond twelve decimals.
    """
    if is_sparse(X.values) or on_device(X.values) or X.values.dtype != np.float64:
        return None
    rows = X.dense(np.arange(0, X.shape[0], -(-X.shape[0] // _ROWS)))
    rounded = np.flatnonzero(_is_whole(rows * _POWERS[-1]).all(axis=0))
    if not len(rounded):
        return None
    decimals = _is_whole(rows[:, rounded] * _POWERS[:, None, None]).all(axis=1).argmax(axis=0)
    steps = np.zeros(X.shape[1])
    steps[rounded] = np.where(decimals > 0, 1 / _POWERS[decimals], 0)
    return steps if steps.any() else None


def finer_steps(a: Array | None, b: Array | None) -> Array | None:
    """The steps of two sets of rows together. A few rows can seem coarser than their file is."""
    if a is None or b is None:
        return b if a is None else a
    return np.where((a > 0) & (b > 0), np.minimum(a, b), a + b)


def _is_whole(values: Array) -> Array:
    return np.asarray(np.abs(values - np.rint(values)) <= 4e-16 * np.abs(values))
