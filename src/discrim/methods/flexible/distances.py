"""The calibration of rejection for `flexible`, from distances to the nearest prototype."""

import numpy as np

from discrim.densities.kernel import LEAST_SQUARED_DISTANCE
from discrim.densities.typicality import DistanceCalibration
from discrim.methods.flexible.basis import MOST_CENTERS
from discrim.methods.flexible.sample import Sample
from discrim.resampling.splitter import EVERY_FOLD
from discrim.rules.kernel import squared_distances
from discrim.util.arrays import Array


def held_out_distances(
    rows: Sample, prototypes: Sample, by_deviation: Array
) -> DistanceCalibration:
    """Each row's distance to the nearest prototype of its class that is independent of it.

    Columns that are scaled `by_deviation` take the deviation of the other rows, as they do for a
    new row. Among many columns, the small difference adds up.
    """
    distances, codes = [], []
    for k in np.unique(rows.codes):
        own, centers = rows.take(rows.codes == k), prototypes.take(prototypes.codes == k)
        own = own.take(np.arange(min(len(own.codes), MOST_CENTERS)))
        dependent = np.equal.outer(own.keys, centers.keys) & (own.folds != EVERY_FOLD)[:, None]
        shares = np.where(own.folds == EVERY_FOLD, 0, own.weights / rows.weights.sum())
        factors = np.where(by_deviation, _precisions_without(own.X, shares[:, None]), 1)
        squared = factors @ np.square(centers.X).T - 2 * (factors * own.X) @ centers.X.T
        squared += (factors * np.square(own.X)).sum(axis=1, keepdims=True)
        nearest = squared.min(axis=1, where=~dependent, initial=np.inf)
        distances.append(np.sort(nearest[nearest < np.inf]).clip(LEAST_SQUARED_DISTANCE))
        codes.append(np.full(len(distances[-1]), k))
    if not any(map(len, codes)):
        return _distances_between_classes(prototypes)
    return DistanceCalibration(np.concatenate(distances), np.concatenate(codes))


def _distances_between_classes(rows: Sample) -> DistanceCalibration:
    """Where each class is one distinct row, the nearest other rows are those of other classes."""
    others = np.not_equal.outer(rows.codes, rows.codes)
    nearest = squared_distances(rows.X, rows.X).min(axis=1, where=others, initial=np.inf)
    return DistanceCalibration(nearest.clip(LEAST_SQUARED_DISTANCE), rows.codes)


def _precisions_without(z: Array, shares: Array) -> Array:
    """1 / the variance of z-scores without each row, or 0 where a column is then constant."""
    rest = np.maximum(1 - shares, 1e-12)
    variances = (1 - shares / rest * np.square(z)) / rest
    return np.asarray(np.divide(1, variances, out=np.zeros_like(z), where=variances > 1e-6))
