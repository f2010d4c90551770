"""Closed forms for the scores that each row would get from a fit without it.

Take a row x of weight w out of its class, of weight W and mean μ. With u = x − μ and
g = W / (W − w), the row lies g·u from the new mean, and the scatter loses w·g·uᵀu. Every form here
follows from that change of rank one. Each also gives the share of the scatter, in the worst
direction, that goes with the row: near 1, the smaller fit needs a remedy, and no closed form holds.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from discrim.engine.forms import squared_norms
from discrim.inputs.arrays import Array, to_host
from discrim.inputs.matrix import Matrix
from discrim.model.columns import Columns, judge_columns
from discrim.model.estimation import estimate
from discrim.model.gaussians import Gaussians
from discrim.model.model import Model
from discrim.moments import Moments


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
    """A closed form: from m rows to their m × K scores less ln P, and their shares of scatter."""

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


def closed_form(model: Model) -> Downdate | None:
    """The closed form for a fitted model, if it has one and took no remedy that spoils it."""
    gaussians, settings, moments = model.gaussians, model.settings, _moments(model)
    if gaussians is None and settings.method == "minimum-distance":
        return Downdate(partial(_templates, model))
    if gaussians is not None and gaussians.dof is not None and settings.rank is None:
        divisors = moments.divisors(_unbiased(model))
        if not gaussians.shared:
            return Downdate(partial(_quadratic, gaussians, divisors))
        apart = gaussians.squared_distances(Matrix(gaussians.means))
        return Downdate(partial(_linear, gaussians, divisors, apart))
    columns = judge_columns(moments, _unbiased(model), [])
    if columns.floor.any() or not len(columns.used):
        return None
    if settings.method == "least-squares":
        return _least_squares(model)
    isotropic = settings.method == "isotropic" or settings.metric == "euclidean"
    if isotropic or settings.method == "diagonal":
        return Downdate(partial(_by_class, partial(_diagonal, isotropic), columns), by_class=True)
    if settings.method == "naive-bayes":
        return Downdate(partial(_by_class, _naive_bayes, columns), by_class=True)
    return None


def _moments(model: Model) -> Moments:
    assert model.moments is not None
    return model.moments


def _unbiased(model: Model) -> bool:
    return model.settings.unbiased is not False


def _squared_distances(gaussians: Gaussians, X: Matrix, out: Removal) -> tuple[Array, Array, Array]:
    """K × m, as NumPy is slow over short rows. Then the own classes' flat places, and values."""
    squares = np.ascontiguousarray(to_host(gaussians.squared_distances(X)).T)
    place = out.codes.astype(np.intp, copy=False) * X.shape[0] + np.arange(X.shape[0])
    return squares, place, squares.take(place)


def _linear(
    gaussians: Gaussians, divisors: Array, apart: Array, X: Matrix, out: Removal
) -> tuple[Array, Array]:
    """By Sherman and Morrison, D_k² gains loss·(uΣ⁻¹(x − μ_k)ᵀ)² / (ν (1 − share)).

    The law of cosines gives that product from the distances between the row and the two means.
    """
    (squares, place, own), divisor = _squared_distances(gaussians, X, out), divisors.sum()
    share = out.loss * own / divisor
    gains = apart.take(out.codes, axis=1, mode="clip")
    gains -= squares
    gains -= own
    gains *= gains
    stretch = 1 / (1 - share)
    gains *= out.loss * stretch * (0.25 / divisor)
    squares += gains
    squares.reshape(-1)[place] = out.growth**2 * own * stretch
    squares *= (out.divisor + (divisor - divisors).take(out.codes)) * (-0.5 / divisor)
    return squares.T, share


def _quadratic(
    gaussians: Gaussians, divisors: Array, X: Matrix, out: Removal
) -> tuple[Array, Array]:
    """Only the row's own class changes: its scatter's determinant by the factor 1 − share."""
    (squares, place, own), divisor = _squared_distances(gaussians, X, out), divisors.take(out.codes)
    share, ratio = out.loss * own / divisor, out.divisor / divisor
    logs = np.log1p(-share) - len(gaussians.used) * np.log(ratio)
    squares.reshape(-1)[place] = out.growth**2 * ratio * own / (1 - share) + logs
    squares += gaussians.factors.log_determinants()[:, None]
    squares *= -0.5
    return squares.T, share


_OfOneClass: TypeAlias = Callable[[Columns, int, Array, Removal], tuple[Array, Array]]


def _by_class(form: _OfOneClass, columns: Columns, X: Matrix, out: Removal) -> tuple[Array, Array]:
    """Apply a form to the offsets u of each class's rows. Measured from μ, no digits cancel."""
    means, rows = columns.moments.means, X.dense()
    rows = rows if rows.shape[1] == len(columns.used) else rows[:, columns.used]
    squares, share = np.empty((len(means), len(rows))).T, np.empty(len(rows))
    for k in np.unique(out.codes):
        mine = np.flatnonzero(out.codes == k)
        theirs = Removal(*(values[mine, None] for values in out))
        squares[mine], share[mine] = form(columns, k, rows[mine] - means[k], theirs)
    return -0.5 * squares, share


def _pooled_variances(columns: Columns, k: int, lost: Array, out: Removal) -> Array:
    divisor = columns.divisor - columns.divisors[k] + out.divisor
    return np.asarray((columns.moments.squares.sum(axis=0) - lost) / divisor)


def _weighted_squares(offsets: Array, gaps: Array, by_row: Array, by_class: Array) -> Array:
    """Σ_j by_row_ij · by_class_kj · (offsets_ij + gaps_kj)², as three products of matrices."""
    weighted, scaled = by_row * offsets, by_class * gaps
    cross = weighted @ (2 * scaled.T) + by_row @ (scaled * gaps).T
    return np.asarray((weighted * offsets) @ by_class.T + cross)


def _diagonal(
    isotropic: bool, columns: Columns, k: int, offsets: Array, out: Removal
) -> tuple[Array, Array]:
    lost, means = out.loss * offsets**2, columns.moments.means
    variances = _pooled_variances(columns, k, lost, out)
    if isotropic:
        variances[:] = variances.mean(axis=1, keepdims=True)
    squares = _weighted_squares(offsets, means[k] - means, 1 / variances, np.ones_like(means))
    squares[:, k] *= out.growth[:, 0] ** 2
    return squares, (lost / columns.moments.squares.sum(axis=0)).max(axis=1)


def _naive_bayes(columns: Columns, k: int, offsets: Array, out: Removal) -> tuple[Array, Array]:
    """A class that is flat in a column borrows the pooled variance, which every row changes."""
    moments, flat = columns.moments, columns.flat
    lost, gaps = out.loss * offsets**2, moments.means[k] - moments.means
    steady = np.where(flat, 1 / moments.sizes[:, None], columns.own)
    squares = _weighted_squares(offsets, gaps, np.ones((1, gaps.shape[1])), ~flat / steady)
    squares += np.log(steady).sum(axis=1)
    variances = (moments.squares[k] - lost) / out.divisor
    if flat.any():
        pooled = _pooled_variances(columns, k, lost, out)
        squares += _weighted_squares(offsets, gaps, 1 / pooled, flat / steady)
        squares += np.log(pooled) @ flat.T
        variances = np.where(flat[k], pooled / out.size, variances)
    squares[:, k] = ((out.growth * offsets) ** 2 / variances + np.log(variances)).sum(axis=1)
    return squares, (lost / np.where(flat[k], np.inf, moments.squares[k])).max(axis=1)


def _templates(model: Model, X: Matrix, out: Removal) -> tuple[Array, Array]:
    """Only the template of the row's own class moves."""
    scores, metric = to_host(model.scores(X)), model.settings.metric
    place = (np.arange(len(out.codes)), out.codes)
    if metric in ("manhattan", "chebyshev"):
        scores[place] *= out.growth
        return scores, 0 * out.growth
    rows = X.dense()
    moved = rows - np.nan_to_num(out.growth)[:, None] * (rows - model.means[out.codes])
    if callable(metric):
        scores[place] = [-metric(row, mean) for row, mean in zip(rows, moved, strict=True)]
        return scores, 0 * out.growth
    scores[place] = np.vecdot(rows, moved) / np.linalg.norm(moved, axis=1)
    return scores, 1 - squared_norms(moved) / squared_norms(model.means)[out.codes] + 0 * out.growth


def _least_squares(model: Model) -> Downdate | None:
    """Allen's PRESS: a row's residual grows by 1 / (1 − h), where h is its leverage."""
    moments = _moments(model)
    gaussians, shrinkage, _ = estimate(moments, ridge=model.settings.ridge or 0.0)
    if shrinkage.any():
        return None
    root = float(moments.divisors().sum()) ** 0.5
    _, values, axes = np.linalg.svd(gaussians.whiten(moments.between()) / root, False)

    def scores(X: Matrix, out: Removal) -> tuple[Array, Array]:
        white = gaussians.whiten(X.dense() - moments.grand_mean) / root
        along = white @ axes.T
        spread = squared_norms(white - along @ axes) + along**2 @ (1 / (1 + values**2))
        leverage = out.weights * (1 / moments.weights.sum() + spread)
        fitted = to_host(model.scores(X))
        fitted[np.arange(len(fitted)), out.codes] -= leverage
        return fitted / (1 - leverage[:, None]), leverage + 0 * out.growth

    return Downdate(scores)
