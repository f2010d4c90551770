"""What indicators of levels need in a covariance: a reference level, and a shared scatter."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from discrim.covariance.screening import FeatureVariances
from discrim.data.levels import OTHER
from discrim.util.arrays import Array

#: Eigenvalues of the indicators' scatter below this fraction of the greatest are zero.
_RANK_TOLERANCE = 1e-11
#: A class with less than this share of the pooled scatter in some direction has none there.
_LEAST_SHARE = 1e-8


def complete_factors(columns: FeatureVariances) -> list[list[int]]:
    """For each categorical column whose indicators sum to 1, their positions.

    The first is the reference level. Leaving it out gives the treatment contrasts of R.
    """
    members = defaultdict(list)
    for j, indicator in enumerate(columns.moments.indicators or ()):
        if indicator is not None and indicator.opposite is None:
            members[indicator.column].append(j)
    return [
        own
        for own in members.values()
        if len(own) > 1
        and not columns.floor[own].any()
        and np.allclose(columns.moments.means[:, own].sum(axis=1), 1, rtol=0, atol=1e-12)
    ]


def reference_coef(columns: FeatureVariances, kept: Array) -> Array | None:
    """If the mask `kept` lacks just the reference levels: their regression on the other columns."""
    factors = complete_factors(columns)
    if [own[0] for own in factors] != np.flatnonzero(~kept).tolist():
        return None
    coef = np.zeros((len(kept), len(factors)))
    for i, own in enumerate(factors):
        coef[own, i] = -1
    return np.asarray(coef[kept])


def with_shared_indicator_variances(columns: FeatureVariances) -> FeatureVariances:
    """Give the indicators their pooled variance in every class.

    An indicator's variance is p(1 − p), so it says nothing that its mean does not. Taken as a
    Gaussian's, it would let one rare level outweigh all the other columns.
    """
    if columns.moments.indicators is None:
        return columns
    is_indicator = columns.moments.schema.is_indicator
    variances = columns.class_variances
    return replace(
        columns,
        class_variances=np.where(is_indicator, columns.pool(variances), variances),
        zero_variance=columns.zero_variance & ~is_indicator,
    )


def with_shared_indicator_scatter(columns: FeatureVariances) -> FeatureVariances:
    """If the indicators z are singular in some class, as where it lacks a level, pool theirs.

    So too if rare levels were pooled, since those that remain are too rare for a variance.
    Every class then has the pooled covariance of z, and the pooled regression of the numeric
    columns on z. It keeps its own covariance of the residuals. The pooled scatter is unchanged.
    """
    moments = columns.moments
    if moments.indicators is None or moments.matrices is None or not columns.dof.any():
        return columns
    z, x = np.flatnonzero(moments.schema.is_indicator), np.flatnonzero(~moments.schema.is_indicator)
    within = moments.within()
    values, vectors = np.linalg.eigh(within[np.ix_(z, z)])
    positive = values > _RANK_TOLERANCE * values[-1]
    white = vectors[:, positive] / np.sqrt(values[positive])
    own = white.T @ moments.matrices[:, z[:, None], z][columns.dof > 0] @ white
    has_rare_levels = any(found and found.level == OTHER for found in moments.indicators)
    if not has_rare_levels and np.linalg.eigvalsh(own).min(initial=1) > _LEAST_SHARE:
        return columns
    to_residuals = np.eye(len(within))[:, x]
    to_residuals[z] = -white @ (white.T @ within[np.ix_(z, x)])
    residuals = to_residuals.T @ moments.matrices @ to_residuals
    explained = within.copy()
    explained[np.ix_(x, x)] -= residuals.sum(axis=0)
    matrices = explained * (columns.divisors / columns.divisor)[:, None, None]
    matrices[:, x[:, None], x] += residuals
    diagonals = np.maximum(matrices.diagonal(0, 1, 2), 0)
    return replace(
        with_shared_indicator_variances(columns),
        moments=replace(moments, matrices=matrices, scatter_diag=diagonals),
        class_variances=diagonals / np.where(columns.divisors > 0, columns.divisors, 1)[:, None],
    )
