"""Partial F tests of single features, as stepwise selection and the report use them."""

from typing import NamedTuple

import numpy as np

from discrim.densities.gaussian import Gaussians
from discrim.moments import Moments
from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array


class FTests(NamedTuple):
    """One test for each of some columns, on K − 1 and `dof` degrees of freedom."""

    columns: Array
    wilks: Array
    F: Array
    dof: float
    p: Array


def f_tests(columns: Array, ratios: Array, n_classes: int, dof: float) -> FTests:
    """The tests of columns whose scatter between classes is `ratios` times that within."""
    from scipy.special import fdtrc

    F = ratios * dof / (n_classes - 1)
    return FTests(columns, 1 / (1 + ratios), F, dof, fdtrc(n_classes - 1, dof, F))


def canonical_eigenvalues(gaussians: Gaussians, moments: Moments) -> Array:
    """Those of the scatter between classes against the scatter within."""
    scale = moments.weights.sum() / moments.divisors().sum()
    return np.asarray(gaussians.fisher_axes.variances * scale)


def to_remove(gaussians: Gaussians, moments: Moments) -> FTests:
    """Partial Λ_j = (T⁻¹)_jj / (W⁻¹)_jj, for total and within scatter T and W.

    In canonical axes a, W⁻¹ − T⁻¹ is proportional to Σ aaᵀ λ / (1 + λ).
    """
    values, axes = (
        canonical_eigenvalues(gaussians, moments),
        gaussians.fisher_axes.axes[gaussians.used],
    )
    n_classes, r = len(moments.classes), len(gaussians.used)
    precisions = squared_norms(gaussians.factors.whiten(np.eye(r)[None])[0])
    rest = np.maximum(precisions - squared_norms(axes), 0) + axes**2 @ (1 / (1 + values))
    ratios = axes**2 @ (values / (1 + values)) / rest
    return f_tests(
        gaussians.used, ratios, n_classes, float(moments.sizes.sum()) - n_classes - r + 1
    )
