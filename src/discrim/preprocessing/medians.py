"""Medians by class, for the steps that outliers must not sway."""

import numpy as np

from discrim.resampling.strata import class_members
from discrim.util.arrays import Array

#: The standard deviation of a Gaussian, over its median absolute deviation.
MAD_TO_SD = 1.4826


def class_medians(values: Array, codes: Array, n_classes: int) -> Array:
    """The K × d medians of the cells that are not NaN. A class with none takes that of all rows."""
    medians = np.stack([_medians(values[rows]) for rows in class_members(codes, n_classes)])
    if (unknown := np.isnan(medians)).any():
        return np.where(unknown, np.nan_to_num(_medians(values)), medians)
    return medians


def _medians(values: Array) -> Array:
    """As `np.nanmedian` along the rows, which is far slower and warns of an empty column."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    return np.asarray((ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2)
