"""The classical tests of discriminant analysis, from moments.

They use the columns that a fit uses: none that is constant or a combination of others. Below, n
rows fall in K classes and r columns are in use. A test that the data cannot support raises
`Unsupported`, which says why.
"""

from typing import NamedTuple

import numpy as np

from discrim.covariance.estimation import estimate_gaussians
from discrim.covariance.partial_f import FTests, canonical_eigenvalues, f_tests, to_remove
from discrim.covariance.screening import screen_features
from discrim.data.matrix import Matrix
from discrim.densities.gaussian import Gaussians
from discrim.errors import Unsupported
from discrim.moments import Moments
from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array, to_host
from discrim.util.text import listing


class Wilks(NamedTuple):
    """Wilks' Λ = |within| / |total|, with Rao's F for equal class means."""

    value: float
    F: float
    dof: tuple[float, float]
    p: float


class CanonicalAnalysis(NamedTuple):
    """The L canonical axes of the pooled covariance."""

    columns: Array  # (r,)
    eigenvalues: Array  # (L,): scatter between classes over scatter within
    correlations: Array  # (L,)
    #: Λ of each axis and all later ones, with Bartlett's test that they separate nothing.
    wilks: Array
    chi_square: Array
    dof: Array
    p: Array
    unstandardized: Array  # (r, L): coefficients that give scores of unit pooled variance
    constants: Array  # (L,): which center the scores
    centroids: Array  # (K, L): the mean scores of the classes
    standardized: Array  # (r, L): coefficients on features of unit pooled deviation
    structure: Array  # (r, L): correlations of features with axes, within classes
    overall: Wilks
    #: Partial Λ and F-to-remove: what each column adds to all the others.
    to_remove: FTests


class BoxM(NamedTuple):
    """Box's test that the classes share one covariance."""

    M: float
    chi_square: float
    dof: float
    p: float


def univariate(moments: Moments) -> FTests:
    """One-way analysis of variance of each column. F is infinite if no class varies in it."""
    columns = screen_features(moments)
    if not len(columns.used) or not columns.dof.any():
        raise Unsupported("No feature varies within a class.")
    with np.errstate(divide="ignore"):
        within = np.where(columns.floor > 0, 0, columns.moments.scatter_diag.sum(axis=0))
        ratios = squared_norms(columns.moments.between().T) / within
    return f_tests(columns.used, ratios, len(moments.classes), float(columns.dof.sum()))


def canonical_analysis(moments: Moments) -> CanonicalAnalysis:
    """Eigenvalues, Wilks' Λ and coefficients, as in a one-way MANOVA."""
    from scipy.special import chdtrc

    gaussians = _unshrunk(moments)
    n, n_classes, r = float(moments.sizes.sum()), len(moments.classes), len(gaussians.used)
    values, axes = (
        canonical_eigenvalues(gaussians, moments),
        gaussians.fisher_axes.axes[gaussians.used],
    )
    logs = np.cumsum(np.log1p(values)[::-1])[::-1]
    chi_square, earlier = (n - 1 - (r + n_classes) / 2) * logs, np.arange(len(values))
    dof = (r - earlier) * (n_classes - 1 - earlier)
    covariance = moments.select(gaussians.used).within() / moments.divisors().sum()
    deviations = np.sqrt(covariance.diagonal())[:, None]
    return CanonicalAnalysis(
        columns=gaussians.used,
        eigenvalues=values,
        correlations=np.sqrt(values / (1 + values)),
        wilks=np.exp(-logs),
        chi_square=chi_square,
        dof=dof,
        p=chdtrc(dof, chi_square),
        unstandardized=axes,
        constants=-moments.grand_mean[gaussians.used] @ axes,
        centroids=(moments.means - moments.grand_mean)[:, gaussians.used] @ axes,
        standardized=axes * deviations,
        structure=covariance @ axes / deviations,
        overall=_rao(float(logs[0]), n, n_classes, r),
        to_remove=to_remove(gaussians, moments),
    )


def box_m(moments: Moments) -> BoxM:
    """M = Σ (n_k − 1) (ln |S| − ln |S_k|), with Box's χ² approximation."""
    from scipy.special import chdtrc

    pooled = _unshrunk(moments)
    dof, n_classes, r = moments.sizes - 1, len(moments.classes), len(pooled.used)
    if (few := moments.counts <= r).any():
        raise Unsupported(
            f"Each class needs more rows than the {r:,} features, "
            f"unlike {listing('class', moments.classes[few])}."
        )
    if moments.scatter != "per-class":
        raise Unsupported(f"{n_classes:,} covariances in {r:,} features are too costly to compare.")
    own = estimate_gaussians(moments, pooling=0).gaussians
    if not own.unregularized:
        raise Unsupported(
            "Some class has zero variance in a column, or in a combination of columns."
        )
    M = max(0.0, float(dof @ (pooled.factors.log_determinants() - own.factors.log_determinants())))
    unevenness = (1 / dof).sum() - 1 / dof.sum()
    chi_square = M * (1 - unevenness * (2 * r * r + 3 * r - 1) / (6 * (r + 1) * (n_classes - 1)))
    freedom = r * (r + 1) * (n_classes - 1) / 2
    return BoxM(M, float(chi_square), freedom, float(chdtrc(freedom, chi_square)))


def member_typicality(gaussians: Gaussians, sizes: Array, X: Matrix, codes: Array) -> Array:
    """For rows of an unshrunk fit, the probability that a member lies this far from its class.

    A row's share of the scatter, D² n_k / ((n_k − 1) ν), follows Beta(r / 2, (ν − r) / 2). That is
    the typicality which a fit without the row would give it, so no outlier can hide itself.
    """
    from scipy.special import betaincc

    assert gaussians.dof is not None
    assert gaussians.t2_scale is not None
    distances = to_host(gaussians.mahalanobis(X))[np.arange(len(codes)), codes]
    dof, size, r = gaussians.dof[codes], sizes[codes], len(gaussians.used)
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = distances * gaussians.t2_scale[codes] * (size + 1) / ((size - 1) * dof)
    p_values = betaincc(r / 2, (dof - r) / 2, np.minimum(fractions, 1))
    return np.where((size > 1) & (dof > r), p_values, np.nan)


def _unshrunk(moments: Moments) -> Gaussians:
    """The textbook's pooled Gaussians, or the reason why there are none."""
    columns, n_classes = screen_features(moments), len(moments.classes)
    r = len(columns.used)
    if not r or not columns.dof.any():
        raise Unsupported("No feature varies within a class.")
    if columns.floor.any():
        raise Unsupported(f"Every class has zero variance in {columns.listing(columns.floor > 0)}.")
    if moments.scatter == "diagonal":
        raise Unsupported(f"The correlations of {r:,} features are too costly to estimate.")
    gaussians = estimate_gaussians(moments).gaussians
    if gaussians.unregularized:
        return gaussians
    if columns.dof.sum() < r:
        raise Unsupported(
            f"With {r:,} features in {n_classes:,} classes, at least {r + n_classes:,} rows are "
            f"needed, and there are {moments.counts.sum():,}."
        )
    raise Unsupported("Every class has zero variance in some combination of the columns.")


def _rao(log_ratio: float, n: float, n_classes: int, r: int) -> Wilks:
    """From −ln Λ, since Λ itself can underflow."""
    from scipy.special import fdtrc

    q = n_classes - 1
    power = ((r * r * q * q - 4) / (r * r + q * q - 5)) ** 0.5 if r * q > 2 else 1.0
    dof = float(r * q), (n - 1 - (r + n_classes) / 2) * power - r * q / 2 + 1
    F = float(np.expm1(log_ratio / power)) * dof[1] / dof[0]
    return Wilks(float(np.exp(-log_ratio)), F, dof, float(fdtrc(*dof, F)))
