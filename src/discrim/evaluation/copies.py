"""Whether equal rows are copies of one observation, or separate ones that tie by chance."""

import numpy as np

from discrim.backends.encoding import encode
from discrim.data.sources import Batch, row_weights
from discrim.resampling.splitter import row_hashes
from discrim.util.arrays import Array

#: Repeats of up to this fraction of the rows are too few to flatter an evaluation.
_FEW_REPEATS = 0.01
#: Equal pairs are copies once they are this many times as common as chance would make them.
_BEYOND_CHANCE = 10
#: The most cells from which the probability of a chance tie is estimated.
_MOST_CELLS = 1 << 21


def dependent_rows(rows: Batch) -> Array | None:
    """Each row's group or set of copies, numbered from 0. None if the rows are independent."""
    if rows.groups is not None:
        return encode(rows.groups, rows.X, "group").codes
    encoded, counted = encode(rows.y, rows.X), row_weights(rows) > 0
    hashes = row_hashes(rows, encoded, 0)
    ordered = np.sort(hashes[counted])
    counts = np.diff(np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])))
    if len(ordered) - len(counts) <= _FEW_REPEATS * len(ordered):
        return None
    expected = _pairs_by_chance(rows, encoded.codes, np.flatnonzero(counted))
    if _pairs(counts) <= _BEYOND_CHANCE * expected:
        return None
    units = np.unique(hashes, return_inverse=True)[1]
    # A pattern far commoner than the rest, such as all zeros, is many observations.
    common = np.bincount(units, counted)[units] > _BEYOND_CHANCE * np.median(counts)
    units[common] = len(units) + np.flatnonzero(common)
    return np.unique(units, return_inverse=True)[1]


def _pairs(counts: Array) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)


def _pairs_by_chance(rows: Batch, codes: Array, counted: Array) -> float:
    """The expected number of equal pairs, if the columns were independent within each class."""
    most, sizes = max(2, _MOST_CELLS // rows.X.shape[1]), np.bincount(codes[counted])
    sample = np.sort(np.random.default_rng(0).permutation(counted)[:most])
    values, expected = rows.X.dense(sample), 0.0
    for k in np.flatnonzero(np.bincount(codes[sample]) > 1):
        columns = np.sort(np.nan_to_num(values[codes[sample] == k], nan=np.inf), axis=0)
        # In a sorted column, a cell equals all those since the start of its run.
        positions = np.arange(1, len(columns))[:, None]
        starts = np.maximum.accumulate(np.where(columns[1:] != columns[:-1], positions, 0))
        tie_probabilities = (positions - starts).sum(axis=0) / positions.sum()
        expected += _pairs(sizes[k : k + 1]) * tie_probabilities.prod()
    return expected
