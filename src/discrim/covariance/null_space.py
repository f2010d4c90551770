"""The null space of a singular pooled covariance, and whether the class means differ along it."""

from typing import NamedTuple

import numpy as np

from discrim.covariance.screening import FeatureVariances
from discrim.covariance.stacks import CovarianceStack, oas_shrinkage
from discrim.rules.arithmetic import median_center, squared_norms
from discrim.rules.factors import independent_columns
from discrim.util.arrays import Array

#: The fractions of the OAS estimate that are tried, and the least shrinkage among them.
_TRIED, _LEAST_TRIED = 10.0 ** -np.arange(6), 1e-6
#: The greatest shrinkage is taken whose separation is this fraction of the best.
_NEAR_BEST = 0.9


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


def shrinkage_for_singular(columns: FeatureVariances, pooled: CovarianceStack) -> float:
    """The OAS estimate, or a power of ten less where that separates the classes clearly better.

    OAS minimizes the error of the covariance, which its largest eigenvalues dominate. The classes
    of spectra differ along the smallest ones, and need far less shrinkage.
    """
    oas = float(oas_shrinkage(pooled, columns.dof.sum(keepdims=True))[0])
    if columns.floor.any():  # Some column separates the classes, whatever the shrinkage.
        return oas
    amounts = oas * _TRIED
    amounts = amounts[amounts >= min(oas, _LEAST_TRIED)]
    separations = _held_out_separations(columns, pooled, amounts)
    return float(amounts[np.argmax(separations >= _NEAR_BEST * separations.max())])


def _held_out_separations(
    columns: FeatureVariances, pooled: CovarianceStack, amounts: Array
) -> Array:
    """For each shrinkage, an estimate of how many standard deviations part classes on new rows.

    Between two means that differ by δ, the rule's coefficients are w = Σ⁻¹δ. In the training rows,
    wᵀδ includes the noise of the means, and wᵀSw is too small by the factor (1 − df / ν)² of
    generalized cross-validation. Both are corrected. The result averages each class's nearest pair.
    """
    spectrum, moments, dof = pooled.spectrum(), columns.moments, columns.dof.sum()
    means = (moments.means - moments.grand_mean) * pooled.variances**-0.5
    projected, values = spectrum.project(means[None])[0], np.maximum(spectrum.values[0], 0)
    (coef,), residual_coef = spectrum.inverse(amounts)
    # A low-rank projection already carries the square roots of its eigenvalues.
    lengths = values if len(values) == spectrum.width else 1.0
    euclidean, noise = _pair_squares(means, 1.0), np.add.outer(1 / moments.sizes, 1 / moments.sizes)
    others, separations = ~np.eye(len(means), dtype=bool), []
    for s, shrunk in enumerate(spectrum.shrunk(amounts)[0].T):
        trace = (values / shrunk).sum()
        optimism = max(1 - (1 - amounts[s]) * trace / dof, 1e-12)
        gaps = _pair_squares(projected, coef[:, s]) + residual_coef[s] * euclidean
        variances = np.maximum(_pair_squares(projected, lengths / shrunk**2), 1e-300)
        ratios = np.maximum(gaps * optimism - noise * trace, 0) / np.sqrt(variances)
        separations.append(ratios.min(axis=1, where=others, initial=1e100).mean())
    return np.array(separations)


def _pair_squares(points: Array, weights: Array | float) -> Array:
    """Σ_j weights_j (points_aj − points_bj)², for each pair of points."""
    products = (points * weights) @ points.T
    return np.asarray(np.add.outer(products.diagonal(), products.diagonal()) - 2 * products)
