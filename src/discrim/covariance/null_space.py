"""The null space of a singular pooled covariance, and whether the class means differ along it."""

from typing import NamedTuple

import numpy as np

from discrim.covariance.screening import FeatureVariances
from discrim.covariance.stacks import CovarianceStack
from discrim.rules.arithmetic import median_center, squared_norms
from discrim.rules.factors import independent_columns
from discrim.util.arrays import Array


class NullSpace(NamedTuple):
    """What a singular pooled covariance hides."""

    #: If the means agree along the null space: columns that span all else, the earlier preferred.
    independent: Array | None
    #: The columns in which the class means differ along the null space.
    separating_features: Array
    #: The least shrinkage that makes the covariance invertible while those classes stay separated.
    min_shrinkage: float = 0.0


def pooled_tolerance(columns: FeatureVariances, pooled: CovarianceStack) -> Array:
    """The variances, (1, r), at or below which a direction of the pooled covariance is singular."""
    return columns.tolerance(pooled.variances, columns.pool(columns.rounding))


def analyze_null_space(columns: FeatureVariances, pooled: CovarianceStack) -> NullSpace:
    """Find out whether the class means agree along the null space, which then carries nothing."""
    tolerance, means = pooled_tolerance(columns, pooled)[0], columns.moments.means
    range_basis, null_basis = pooled.range_and_null_space(tolerance)
    scales = np.where(columns.floor > 0, 0, tolerance**-0.5)
    # The median itself may lie off the span of the rows, so the mean nearest to it is the origin.
    origin = means[squared_norms((means - median_center(means)) * scales).argmin()]
    offsets = (means - origin) * scales
    residuals = offsets - offsets @ range_basis.T @ range_basis
    rounding = columns.moments.epsilon * (np.abs(means) + np.abs(origin)) * scales
    rounding += 1e-13 * np.abs(offsets)
    if (np.linalg.norm(residuals, axis=1) > 4 * (1 + np.linalg.norm(rounding, axis=1))).any():
        gaps = np.abs(residuals).max(axis=0)
        relative = float((tolerance / pooled.variances[0]).max())
        shrinkage = max(4 * relative, min(1e-6, 1e-4 * relative * gaps.max() ** 2))
        return NullSpace(None, gaps > 1e-3 * gaps.max(), shrinkage)
    if null_basis is None:
        keep = columns.floor > 0
        keep[independent_columns(range_basis)] = True
    else:
        keep = np.ones(len(tolerance), dtype=bool)
        keep[len(keep) - 1 - independent_columns(null_basis[:, ::-1])] = False
    return NullSpace(np.flatnonzero(keep), np.zeros_like(keep))
