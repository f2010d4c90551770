"""Closed forms for the scores that each row would get from a fit without it.

Take a row x of weight w out of its class, of weight W and mean μ. With u = x − μ and
g = W / (W − w), the row lies g·u from the new mean, and the scatter loses w·g·uᵀu. Every form here
follows from that change of rank one. Each also gives the row's leverage, the fraction of the
scatter that goes with it in the worst direction. Near 1, the smaller fit needs a remedy, and no
closed form holds.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from discrim.covariance.estimation import estimate_gaussians
from discrim.covariance.screening import FeatureVariances, screen_features
from discrim.data.matrix import Matrix
from discrim.densities.gaussian import Gaussians
from discrim.densities.templates import Templates
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array, to_host


class Removal(NamedTuple):
    """What leaving each of m rows out does to its class. Every member has shape (m,)."""

    codes: Array
    weights: Array
    #: g above. It is NaN for a row that is all of its class.
    growth: Array
    #: w·g.
    loss: Array
    #: The class's divisor without the row, and its size.
    divisor: Array
    size: Array


class Downdate(NamedTuple):
    """A closed form: from m rows to their m × K scores less ln P, and their leverages."""

    scores: Callable[[Matrix, Removal], tuple[Array, Array]]
    #: Whether it goes class by class, and so is quickest on rows that are sorted by class.
    by_class: bool = False


def removal(model: Model, codes: Array, weights: Array | None) -> Removal:
    """The Removal of rows with these classes and weights."""
    moments = _moments(model)
    if weights is None:
        n_classes = len(model.classes)
        each = removal(model, np.arange(n_classes), np.ones(n_classes))
        codes = codes.astype(np.intp)
        return Removal(codes, *np.stack(each[1:]).take(codes, axis=1, mode="clip"))
    total, count = moments.weights[codes], moments.counts[codes] - (weights > 0)
    rest = np.where((count > 0) & (weights < 0.999 * total), total - weights, np.nan)
    divisor = rest - _unbiased(model) * np.minimum(1, rest / np.maximum(count, 1))
    growth = total / rest
    return Removal(codes, weights, growth, weights * growth, divisor, np.maximum(rest, count))


def unshrunk(model: Model) -> Downdate | None:
    """For lda and qda, if the fit took no remedy that spoils the closed form."""
    gaussians, divisors = model.classifier.gaussians(), _moments(model).divisors(_unbiased(model))
    if not gaussians.unregularized:
        return None
    if not gaussians.shared:
        return Downdate(partial(_quadratic, gaussians, divisors))
    return Downdate(
        partial(_linear, gaussians, divisors, gaussians.mahalanobis(Matrix(gaussians.means)))
    )


def isotropic(model: Model) -> Downdate | None:
    """For one variance in all features and classes."""
    return _uncorrelated(model, partial(_diagonal, True))


def diagonal(model: Model) -> Downdate | None:
    """For one variance in each feature."""
    return _uncorrelated(model, partial(_diagonal, False))


def naive_bayes(model: Model) -> Downdate | None:
    """For one variance in each feature and class."""
    return _uncorrelated(model, _naive_bayes)


def templates(model: Model) -> Downdate:
    """Only the template of the row's own class moves."""

    def scores(X: Matrix, removed: Removal) -> tuple[Array, Array]:
        result, rows = to_host(model.scores(X)), X.dense()
        moved = rows - np.nan_to_num(removed.growth)[:, None] * (rows - model.means[removed.codes])
        result[np.arange(len(rows)), removed.codes] = cast(Templates, model.estimate).own_scores(
            rows, moved
        )
        return result, 0 * removed.growth

    return Downdate(scores)


def _screened(model: Model) -> FeatureVariances | None:
    """The variances, unless some were set by a remedy."""
    columns = screen_features(_moments(model), _unbiased(model))
    return None if columns.floor.any() or not len(columns.used) else columns


def _uncorrelated(model: Model, form: "_OfOneClass") -> Downdate | None:
    columns = _screened(model)
    return None if columns is None else Downdate(partial(_by_class, form, columns), by_class=True)


def _moments(model: Model) -> Moments:
    assert model.moments is not None
    return model.moments


def _unbiased(model: Model) -> bool:
    return bool(model.settings["unbiased"])


def _squared_distances(
    gaussians: Gaussians, X: Matrix, removed: Removal
) -> tuple[Array, Array, Array]:
    """K × m, as NumPy is slow over short rows. Then the own classes' linear indices, and values."""
    distances = np.ascontiguousarray(to_host(gaussians.mahalanobis(X)).T)
    index = removed.codes.astype(np.intp, copy=False) * X.shape[0] + np.arange(X.shape[0])
    return distances, index, distances.take(index)


def _linear(
    gaussians: Gaussians, divisors: Array, between_means: Array, X: Matrix, removed: Removal
) -> tuple[Array, Array]:
    """By Sherman and Morrison, D_k² gains loss·(uΣ⁻¹(x − μ_k)ᵀ)² / (ν (1 − leverage)).

    The law of cosines gives that product from the distances between the row and the two means.
    """
    (distances, index, own), divisor = _squared_distances(gaussians, X, removed), divisors.sum()
    leverage = removed.loss * own / divisor
    gains = between_means.take(removed.codes, axis=1, mode="clip")
    gains -= distances
    gains -= own
    gains *= gains
    stretch = 1 / (1 - leverage)
    gains *= removed.loss * stretch * (0.25 / divisor)
    distances += gains
    distances.reshape(-1)[index] = removed.growth**2 * own * stretch
    distances *= (removed.divisor + (divisor - divisors).take(removed.codes)) * (-0.5 / divisor)
    return distances.T, leverage


def _quadratic(
    gaussians: Gaussians, divisors: Array, X: Matrix, removed: Removal
) -> tuple[Array, Array]:
    """Only the row's own class changes: its scatter's determinant by the factor 1 − leverage."""
    (distances, index, own), divisor = (
        _squared_distances(gaussians, X, removed),
        divisors.take(removed.codes),
    )
    leverage, ratio = removed.loss * own / divisor, removed.divisor / divisor
    logs = np.log1p(-leverage) - len(gaussians.used) * np.log(ratio)
    distances.reshape(-1)[index] = removed.growth**2 * ratio * own / (1 - leverage) + logs
    distances += gaussians.factors.log_determinants()[:, None]
    distances *= -0.5
    return distances.T, leverage


_OfOneClass: TypeAlias = Callable[[FeatureVariances, int, Array, Removal], tuple[Array, Array]]


def _by_class(
    form: _OfOneClass, columns: FeatureVariances, X: Matrix, removed: Removal
) -> tuple[Array, Array]:
    """Apply a form to the offsets u of each class's rows. Measured from μ, no digits cancel."""
    means, rows = columns.moments.means, X.dense()
    rows = rows if rows.shape[1] == len(columns.used) else rows[:, columns.used]
    distances, leverage = np.empty((len(means), len(rows))).T, np.empty(len(rows))
    for k in np.unique(removed.codes):
        members = np.flatnonzero(removed.codes == k)
        theirs = Removal(*(values[members, None] for values in removed))
        distances[members], leverage[members] = form(columns, k, rows[members] - means[k], theirs)
    return -0.5 * distances, leverage


def _pooled_variances(columns: FeatureVariances, k: int, lost: Array, removed: Removal) -> Array:
    divisor = columns.divisor - columns.divisors[k] + removed.divisor
    return np.asarray((columns.moments.scatter_diag.sum(axis=0) - lost) / divisor)


def _weighted_squares(offsets: Array, gaps: Array, by_row: Array, by_class: Array) -> Array:
    """Σ_j by_row_ij · by_class_kj · (offsets_ij + gaps_kj)², as three products of matrices."""
    weighted, scaled = by_row * offsets, by_class * gaps
    cross = weighted @ (2 * scaled.T) + by_row @ (scaled * gaps).T
    return np.asarray((weighted * offsets) @ by_class.T + cross)


def _diagonal(
    isotropic: bool, columns: FeatureVariances, k: int, offsets: Array, removed: Removal
) -> tuple[Array, Array]:
    lost, means = removed.loss * offsets**2, columns.moments.means
    variances = _pooled_variances(columns, k, lost, removed)
    if isotropic:
        variances[:] = variances.mean(axis=1, keepdims=True)
    distances = _weighted_squares(offsets, means[k] - means, 1 / variances, np.ones_like(means))
    distances[:, k] *= removed.growth[:, 0] ** 2
    return distances, (lost / columns.moments.scatter_diag.sum(axis=0)).max(axis=1)


def _naive_bayes(
    columns: FeatureVariances, k: int, offsets: Array, removed: Removal
) -> tuple[Array, Array]:
    """A class that is constant in a column takes the pooled variance, which every row changes."""
    moments, constant = columns.moments, columns.zero_variance
    lost, gaps = removed.loss * offsets**2, moments.means[k] - moments.means
    fixed = np.where(constant, 1 / moments.sizes[:, None], columns.class_variances)
    distances = _weighted_squares(offsets, gaps, np.ones((1, gaps.shape[1])), ~constant / fixed)
    distances += np.log(fixed).sum(axis=1)
    variances = (moments.scatter_diag[k] - lost) / removed.divisor
    if constant.any():
        pooled = _pooled_variances(columns, k, lost, removed)
        distances += _weighted_squares(offsets, gaps, 1 / pooled, constant / fixed)
        distances += np.log(pooled) @ constant.T
        variances = np.where(constant[k], pooled / removed.size, variances)
    distances[:, k] = ((removed.growth * offsets) ** 2 / variances + np.log(variances)).sum(axis=1)
    return distances, (lost / np.where(constant[k], np.inf, moments.scatter_diag[k])).max(axis=1)


def least_squares(model: Model) -> Downdate | None:
    """Allen's PRESS: a row's residual grows by 1 / (1 − h), where h is its leverage."""
    moments = _moments(model)
    gaussians, shrinkage, _ = estimate_gaussians(moments, ridge=model.settings["ridge"])
    if shrinkage.any() or _screened(model) is None:
        return None
    root = float(moments.divisors().sum()) ** 0.5
    _, values, axes = np.linalg.svd(gaussians.whiten(moments.between()) / root, False)

    def scores(X: Matrix, removed: Removal) -> tuple[Array, Array]:
        white = gaussians.whiten(X.dense() - moments.grand_mean) / root
        along = white @ axes.T
        norms = squared_norms(white - along @ axes) + along**2 @ (1 / (1 + values**2))
        leverage = removed.weights * (1 / moments.weights.sum() + norms)
        fitted = to_host(model.scores(X))
        fitted[np.arange(len(fitted)), removed.codes] -= leverage
        return fitted / (1 - leverage[:, None]), leverage + 0 * removed.growth

    return Downdate(scores)
