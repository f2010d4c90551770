"""From any quadric to two Gaussians whose Bayes boundary it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from discrim.data.matrix import EPSILON_64
from discrim.errors import DataError
from discrim.geometry.quadrics import TOLERANCE
from discrim.methods.parameters import from_gaussians
from discrim.model.model import Model
from discrim.util.arrays import Array

#: Coefficients must lie within this factor of 1, so that products of several stay in range.
_RANGE = 1e60


def from_boundary(W: Any, w: Any, w0: float, *, features: Sequence[str] | None = None) -> Model:
    """Build two Gaussians whose g_0 − g_1 is a positive multiple of xᵀWx + wᵀx + w0.

    Many pairs have the same boundary. This one lies on the surface or at its center, and is of
    about its size: in units that balance the coefficients, the inverse covariances are I ± sW.

    Parameters
    ----------
    W : array-like of shape (n_features, n_features) or 0
        The quadratic term, or 0 for a hyperplane.
    w : array-like of shape (n_features,)
        The linear term.
    w0 : float
        The constant.
    features : sequence of str, optional
        The column names.

    Returns
    -------
    Model
        Two Gaussian classes, 0 and 1.

    Examples
    --------
    >>> discrim.boundary(discrim.from_boundary(np.eye(2), [0, 0], -1)).name
    'circle'
    """
    W, w, w0 = _coefficients(W, w, w0)
    origin, w, w0 = _centered(W, w, w0)
    scales = _balance(np.block([[W, w[:, None] / 2], [w / 2, w0]]))
    units, weight = scales[:-1] / scales[-1], scales[-1] ** 2
    W, w, w0 = weight * W * np.outer(units, units), weight * w * units, weight * w0
    values = np.linalg.eigvalsh(W)
    # The trace is held down too, as the log-determinants that it adds must fit in the priors.
    size = max(abs(values).max() / 0.6, abs(values.sum()) / 8, float(np.linalg.norm(w)) / 3) or 1
    precisions = np.eye(len(w)) + np.array([-W, W]) / size
    covariances = np.linalg.inv(precisions)
    pulls = np.array([w, -w]) / (2 * size)
    means = np.matvec(covariances, pulls)
    heights = (np.linalg.slogdet(precisions)[1] - np.vecdot(means, pulls)) / 2
    odds = np.exp(w0 / size - heights[0] + heights[1])
    return from_gaussians(
        origin + means * units, covariances * np.outer(units, units), [odds, 1], features=features
    )


def _coefficients(W: Any, w: Any, w0: Any) -> tuple[Array, Array, float]:
    try:
        W, w, w0 = np.array(W, np.float64), np.array(w, np.float64, ndmin=1), float(w0)
    except (TypeError, ValueError) as error:
        raise DataError(f"W, w and w0 must be a matrix, a vector and a number: {error}") from error
    d = len(w)
    if W.ndim == 0 and (W == 0 or d == 1):
        W = np.full((d, d), W)
    if w.ndim != 1 or W.shape != (d, d) or not d:
        raise DataError(f"W must be d × d and w of length d, not {W.shape} and {w.shape}.")
    sizes = abs(np.concatenate([W.ravel(), w, [w0]]))
    if not ((sizes == 0) | ((sizes >= 1 / _RANGE) & (sizes <= _RANGE))).all():
        raise DataError(
            f"W, w and w0 must be finite, and each coefficient zero or between {1 / _RANGE:g} "
            f"and {_RANGE:g} in size. Rescale the equation or the features."
        )
    return W / 2 + W.T / 2, w, w0


def _centered(W: Array, w: Array, w0: float) -> tuple[Array, Array, float]:
    """The quadric's center or vertex, and the linear and constant terms about that point."""
    units = _balance(W)
    values, vectors = np.linalg.eigh(W * np.outer(units, units))
    slopes = (w * units) @ vectors
    curved = abs(values) > TOLERANCE
    middle = np.divide(-slopes, 2 * values, out=np.zeros_like(slopes), where=curved)
    level = w0 + middle @ slopes / 2
    rest = np.where(curved, 0, slopes)
    noise = 16 * len(w) * EPSILON_64
    if (abs(rest) > noise * (abs(w * units) @ abs(vectors))).any():
        middle -= level * rest / (rest @ rest)
        bend = np.where(curved, 0, values * middle)
        origin, w = vectors @ middle * units, vectors @ (rest + 2 * bend) / units
        return origin, w, float(bend @ middle)
    touching = abs(level) <= noise * (abs(w0) + abs(middle) @ abs(slopes))
    return vectors @ middle * units, np.zeros_like(w), 0.0 if touching else float(level)


def _balance(matrix: Array) -> Array:
    """s such that each row of s ∘ matrix ∘ s is zero or has 1 as its largest entry (Ruiz)."""
    scales = np.ones(len(matrix))
    for _ in range(16):
        largest = scales * (abs(matrix) * scales).max(axis=1)
        scales /= np.sqrt(np.where(largest > 0, largest, 1))
    return scales
