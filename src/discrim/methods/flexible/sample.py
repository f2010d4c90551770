"""The bounded samples that `flexible` is tuned on, and the normal scores of their columns."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from discrim.backends.encoding import encode
from discrim.data.schema import Schema
from discrim.data.sources import Batch, row_weights
from discrim.moments import Moments
from discrim.resampling.folds import Folds
from discrim.resampling.splitter import EVERY_FOLD, NO_FOLD, dealt_folds, hashed_folds, row_hashes
from discrim.resampling.strata import with_class_totals
from discrim.rules.kernel import NormalScores
from discrim.util.arrays import Array
from discrim.util.limits import check_memory

#: The most rows in a fold's training set, and in its validation set.
MOST_TRAINING_ROWS = 1200
MOST_VALIDATION_ROWS = 2000
#: Once this many rows have been held out, the remaining folds are not worth their time.
_ENOUGH_VALIDATION_ROWS = 800
_N_KNOTS = 33
#: A tie has at least this weight, on a grid with at most so many cells for each distinct row.
_FEWEST_TIED, _CELLS_PER_ROW = 5, 10
#: The scale of a constant column, under which no value of it counts.
_IGNORED = 1e300


class Sample(NamedTuple):
    """Distinct rows, in the order of their hashes. So any leading part is a random sample."""

    X: Array
    codes: Array
    #: Copies of a row are added up here.
    weights: Array
    folds: Array
    #: Rows that are not independent have the same key.
    keys: Array

    def take(self, rows: Array) -> "Sample":
        """Some of the rows."""
        return Sample(*(part[rows] for part in self))

    def at_most(self, n: int) -> "Sample":
        """About n rows. The largest classes are thinned first, and each keeps its total weight."""
        if len(self.codes) <= n:
            return self
        counts = np.bincount(self.codes)
        order = np.argsort(self.codes, kind="stable")
        ranks = np.empty(len(order), np.intp)
        ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        kept = self.take(np.flatnonzero(ranks < max(1, np.partition(ranks, n)[n])))
        return kept.with_class_weights(np.bincount(self.codes, self.weights))

    def with_class_weights(self, totals: Array) -> "Sample":
        """These rows, reweighted so that each class has a given total."""
        return self._replace(weights=with_class_totals(self.weights, self.codes, totals))


class Split(NamedTuple):
    """Rows to fit, and other rows to score the fit on."""

    training: Sample
    validation: Sample


def unit_keys(batch: Batch) -> Array:
    """A key for each row that its copies share, or its group, in whichever batch they come."""
    return hashed_folds(batch, row_hashes(batch, encode(batch.y, batch.X), 0), 1 << 62, 0)


def distinct_rows(folds: Folds, moments: Moments, seed: int) -> Sample:
    """The folds' rows of positive weight, each once, with the class weights of all the data."""
    kept = np.flatnonzero(row_weights(folds.rows))
    rows, assignment = folds.rows[kept], folds.assignment[kept]
    check_memory(
        32.0 * len(rows) * rows.X.shape[1],
        f"The {len(rows):,} dense rows that flexible is tuned on",
        "Use fewer features, or a linear method.",
    )
    hashes = row_hashes(rows, encode(rows.y, rows.X), seed) + assignment.astype(np.uint64)
    _, first, copies = np.unique(hashes, return_index=True, return_inverse=True)
    weights, rows = np.bincount(copies, row_weights(rows)), rows[first]
    codes = rows.y.values.astype(np.intp)
    sample = Sample(rows.X.dense(), codes, weights, assignment[first], unit_keys(rows))
    if rows.groups is None:
        sample = _with_ties(sample, moments.schema, folds.n_folds)
    return sample.with_class_weights(moments.weights)


def _with_ties(sample: Sample, schema: Schema, n_folds: int) -> Sample:
    """The sample, in whose folds only the rows that a new sample would repeat are ties.

    A kernel recalls a row that it has seen, so it must not be validated on mere copies or weights.
    Rows recur by chance only if they fill much of the grid of their columns' values. There, a
    frequent row that also occurs in another class is no copy either.
    """
    tied = sample.folds == EVERY_FOLD
    if not (frequent := sample.weights >= _FEWEST_TIED).any():
        return sample
    steps = np.count_nonzero(np.diff(np.sort(sample.X, axis=0), axis=0), axis=0)
    log_cells = np.log1p(list(schema.by_column(steps).values())).sum()
    if log_cells > np.log(_CELLS_PER_ROW * len(tied)):
        dealt = dealt_folds(sample.codes, n_folds)
        return sample._replace(folds=np.where(tied, dealt, sample.folds))
    _, cells, n_classes = np.unique(sample.X, axis=0, return_inverse=True, return_counts=True)
    shared = frequent & (n_classes[cells] > 1)
    return sample._replace(folds=np.where(shared, EVERY_FOLD, sample.folds))


def validation_splits(sample: Sample, n_folds: int) -> list[Split]:
    """The first folds that can be scored, until they hold enough rows. There may be none.

    The first may be the only one. So every class is in its training set, and every class that has
    more than one fold is in its validation set.
    """
    folds = sample.folds.copy()
    for k in np.unique(sample.codes):
        own = (sample.codes == k) & (folds != EVERY_FOLD)
        numbers = np.unique(folds[own])
        if len(numbers) > 1:
            folds[own & (folds == numbers[0])] = 0
        elif own.sum() == np.count_nonzero(sample.codes == k):
            folds[own] = NO_FOLD
    splits: list[Split] = []
    for fold in range(n_folds):
        held = np.select([folds == fold, folds == EVERY_FOLD], [1, 1 / n_folds], 0)
        if held.any():
            training = sample._replace(weights=sample.weights * (1 - held)).take(held < 1)
            validation = sample._replace(weights=sample.weights * held).take(held > 0)
            splits.append(
                Split(
                    training.at_most(MOST_TRAINING_ROWS), validation.at_most(MOST_VALIDATION_ROWS)
                )
            )
        if sum(len(split.validation.codes) for split in splits) >= _ENOUGH_VALIDATION_ROWS:
            break
    return splits


def fit_normal_scores(sample: Sample, used: Array) -> NormalScores:
    """Map each column to unit variance, or to 0 and 1 if it has two values. All are centered.

    Columns that are not among `used` are mapped to zero.
    """
    shares = sample.weights / sample.weights.sum()
    d = sample.X.shape[1]
    means, scales, gains = sample.X[0].copy(), np.full(d, _IGNORED), np.zeros(d)
    knots, scores = np.zeros((d, _N_KNOTS)), np.zeros((d, _N_KNOTS))
    for j in used:
        values, positions = np.unique(sample.X[:, j], return_inverse=True)
        if len(values) > 1:
            found = _column_scores(values, np.bincount(positions, shares))
            means[j], scales[j], knots[j], scores[j], gains[j] = found
    return NormalScores(means, scales, knots, scores, gains)


def _column_scores(values: Array, shares: Array) -> tuple[float, float, Array, Array, float]:
    """The fields of `NormalScores` for one column, from its sorted values and their shares."""
    mean, extent = float(shares @ values), values[-1] - values[0]
    z = (values - mean) / extent
    if len(values) == 2:
        ends = np.linspace(z[0], z[1], _N_KNOTS)
        return mean, extent, ends, ends, 0.0
    deviation = np.sqrt(shares @ z**2)
    z /= deviation
    quantiles = ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-6, 1 - 1e-6))
    # The knots are the values nearest to evenly spaced normal scores.
    targets = np.linspace(quantiles[0], quantiles[-1], _N_KNOTS)
    chosen = np.rint(np.interp(targets, quantiles, np.arange(len(z)))).astype(np.intp)
    mapped = np.interp(z, z[chosen], quantiles[chosen]) + 2 * np.arcsinh(z / 2)
    center = shares @ mapped
    size = np.sqrt(shares @ (mapped - center) ** 2)
    return mean, extent * deviation, z[chosen], (quantiles[chosen] - center) / size, 2 / size
