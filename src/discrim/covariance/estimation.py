"""Gaussians from moments: one function of structure, pooling and shrinkage.

The result is the textbook's wherever that is defined. Where it is not, a remedy is taken and
noted, each in one place:

- columns that are dead, or constant overall or within every class: `screen_features`;
- a singular pooled covariance: `regularize_singular_pooled`;
- a singular class covariance: `_class_factors`.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from discrim.covariance.indicators import (
    complete_factors,
    reference_coef,
    with_shared_indicator_scatter,
    with_shared_indicator_variances,
)
from discrim.covariance.null_space import (
    analyze_null_space,
    pooled_tolerance,
    shrinkage_for_singular,
)
from discrim.covariance.screening import FeatureVariances, screen_features
from discrim.covariance.stacks import (
    CovarianceStack,
    class_covariances,
    oas_shrinkage,
    pooled_covariance,
)
from discrim.data.matrix import gen_batches
from discrim.densities.gaussian import Gaussians
from discrim.densities.influence import Influence
from discrim.errors import Keyword, Note
from discrim.moments import Moments
from discrim.rules.factors import EVERY, Diagonal, Factors, Triangular
from discrim.util.arrays import Array
from discrim.util.text import listing

Structure: TypeAlias = Literal["isotropic", "diagonal", "full"]
Shrinkage: TypeAlias = float | Literal["auto"]

#: Shrinkage below this is too little to lift a singular direction clear of rounding.
_NEGLIGIBLE = 1e-8
_CACHED_CELLS = 1 << 17


class GaussianFit(NamedTuple):
    """Gaussians, the shrinkage that they took (one number, or one a class) and the remedies."""

    gaussians: Gaussians
    shrinkage: Array
    notes: list[Note]


class Pooled(NamedTuple):
    """The pooled covariance of the columns that remain, and the least shrinkage that it needs."""

    columns: FeatureVariances
    covariance: CovarianceStack
    min_shrinkage: float = 0.0
    factors: Factors | None = None
    #: Whether only indicators call for that shrinkage, so that no class is at fault.
    for_indicators: bool = False


def estimate_gaussians(
    moments: Moments,
    structure: Structure = "full",
    pooling: float = 1.0,
    shrinkage: Shrinkage = 0.0,
    *,
    unbiased: bool = True,
    ridge: float = 0.0,
) -> GaussianFit:
    """Estimate Σ_k = shrink((1 − α) S_k + α S), where shrink(Σ) = (1 − γ) Σ + γ diag(Σ).

    α is `pooling` and γ is `shrinkage`. `ridge` is added to the diagonal of the pooled scatter.
    """
    screened = columns = screen_features(moments, unbiased)
    if pooling < _NEGLIGIBLE and structure == "full":
        columns = with_shared_indicator_scatter(columns)
    elif pooling < _NEGLIGIBLE:
        columns = with_shared_indicator_variances(columns)
    notes, amounts, unregularized = list(columns.notes), np.zeros(1), False
    if shrinkage != "auto" and shrinkage < _NEGLIGIBLE:
        shrinkage = 0.0
    factors: Factors | None
    poolings = np.array([float(pooling)])
    if structure != "full" or not len(columns.used) or not np.count_nonzero(columns.dof):
        factors = _diagonal_factors(columns, structure, pooling, notes)
    elif not (pooling or shrinkage or ridge) and (factors := _full_rank_factors(columns)):
        amounts, unregularized = np.zeros(len(factors)), True
    else:
        pooled = Pooled(columns, pooled_covariance(columns, ridge))
        if shrinkage == 0:
            contrasts = None if ridge else _without_references(columns)
            pooled = contrasts or regularize_singular_pooled(columns, pooled.covariance, notes)
        columns = pooled.columns
        if pooling == 1:
            factors, amounts = _shared_factors(pooled, shrinkage)
            unregularized = not amounts.any()
        else:
            factors, poolings, amounts = _class_factors(pooled, pooling, shrinkage, notes)
            unregularized = not (poolings.any() or amounts.any())
    influence = _influence(columns, structure, poolings, amounts)
    gaussians = Gaussians(
        moments.means, columns.used, factors, moments.weights, influence=influence
    )
    if unregularized and not ridge:
        gaussians = _with_sampling_theory(gaussians, columns, notes)
    return GaussianFit(_with_collinear(gaussians, screened), amounts, notes)


def _influence(
    columns: FeatureVariances, structure: Structure, poolings: Array, amounts: Array
) -> Influence:
    fractions = (1 - poolings) / np.where(columns.divisors > 0, columns.divisors, np.inf)
    fractions += poolings / columns.divisor
    shrinkage = np.zeros(len(fractions)) + (amounts if structure == "full" else 1)
    if structure == "isotropic":
        return Influence(fractions, shrinkage, None)
    variances = columns.pooled_variances[None]
    if poolings[0] < 1 or len(poolings) > 1:
        own = np.where(columns.zero_variance, variances, columns.class_variances + columns.floor)
        variances = (1 - poolings[:, None]) * own + poolings[:, None] * variances
    return Influence(fractions, shrinkage, variances)


def _full_rank_factors(columns: FeatureVariances) -> Factors | None:
    """The factors of a few classes' own covariances, if none is singular.

    Then their average is not singular either, and need not be examined.
    """
    n_classes, r = columns.class_variances.shape
    too_few_rows = columns.moments.counts.min() <= r
    if n_classes * r * r > _CACHED_CELLS or too_few_rows or np.count_nonzero(columns.zero_variance):
        return None
    stack = class_covariances(columns, EVERY)
    factors, singular = stack.factorize(columns.tolerance(stack.variances, columns.rounding))
    return None if np.count_nonzero(singular) else factors


def _diagonal_factors(
    columns: FeatureVariances, structure: Structure, pooling: float, notes: list[Note]
) -> Diagonal:
    pooled = columns.pooled_variances
    if structure == "isotropic" and len(pooled):
        pooled[:] = pooled.sum() / len(pooled)
    if pooling == 1 or not np.count_nonzero(columns.dof) or not len(pooled):
        return Diagonal(pooled[None] ** -0.5)
    # Each column is a class covariance of rank 1, so the pooled variance weighs 1 / (1 + dof).
    weights = 1 / columns.moments.sizes
    variances = np.where(
        columns.zero_variance, pooled * weights[:, None], columns.class_variances + columns.floor
    )
    notes += _singular_class_notes(columns, columns.zero_variance.sum(axis=1) > 0, weights)
    return Diagonal(variances**-0.5)


def _without_references(columns: FeatureVariances) -> Pooled | None:
    """The pooled covariance without each categorical column's first level, if that is enough."""
    if not (references := [own[0] for own in complete_factors(columns)]):
        return None
    columns = columns.select(np.delete(np.arange(len(columns.used)), references))
    covariance = pooled_covariance(columns)
    factors, singular = covariance.factorize(pooled_tolerance(columns, covariance))
    return None if singular[0] else Pooled(columns, covariance, factors=factors)


def regularize_singular_pooled(
    columns: FeatureVariances, covariance: CovarianceStack, notes: list[Note]
) -> Pooled:
    """Drop the null space if it carries nothing, and else ask for shrinkage."""
    factors, singular = covariance.factorize(pooled_tolerance(columns, covariance))
    if not singular[0]:
        return Pooled(columns, covariance, factors=factors)
    independent, separating, min_shrinkage = analyze_null_space(columns, covariance)
    r, dof, n = len(columns.used), columns.dof.sum(), columns.moments.counts.sum()
    if independent is not None and 0 < len(independent) < min(r, n):
        if len(collinear := columns.measured(np.setdiff1d(np.arange(r), independent))):
            text = f"Ignored {columns.listing(collinear)}: a linear combination of other columns."
            notes.append(Note("collinear-column", text, subjects=columns.names(collinear)))
        columns = columns.select(independent)
        return regularize_singular_pooled(columns, pooled_covariance(columns), notes)
    if dof >= 2 * r and separating.any() and not len(columns.measured(separating)):
        return Pooled(columns, covariance, min_shrinkage, for_indicators=True)
    if dof >= 2 * r and 0 < separating.sum() <= max(r // 2, 8):
        text = (
            f"A combination of {columns.listing(separating)} has zero variance within every class, "
            "yet the classes differ in it. This is likely a leak of the label. The covariance was "
            f"shrunk by {min_shrinkage:.1g} so that it can be inverted."
        )
        notes.append(Note("separating-combination", text, subjects=columns.names(separating)))
        return Pooled(columns, covariance, min_shrinkage)
    amount = shrinkage_for_singular(columns, covariance)
    text = (
        f"The covariance is singular: {n:,} rows in {len(columns.dof):,} classes do not span all "
        f"{r:,} features. It was shrunk toward its diagonal by {amount:.3g}. Give "
    )
    remedy = Keyword("shrinkage"), " to choose the amount, or use the method auto."
    notes.append(Note("singular-covariance", text, *remedy))
    return Pooled(columns, covariance, amount)


def _shrinkages(stack: CovarianceStack, asked: Shrinkage, dof: Array, least: float) -> Array:
    return oas_shrinkage(stack, dof) if asked == "auto" else np.full(len(dof), max(asked, least))


def _shared_factors(pooled: Pooled, shrinkage: Shrinkage) -> tuple[Factors, Array]:
    columns, covariance, least, factors, _ = pooled
    if factors is not None:
        return factors, np.zeros(1)
    amounts = _shrinkages(covariance, shrinkage, columns.dof.sum(keepdims=True), least)
    return covariance.shrunk(amounts).factorize(0 * covariance.variances)[0], amounts


def class_pooling(columns: FeatureVariances, pooling: float) -> Array:
    """Each class's pooling. A class of one row has no covariance, and takes the pooled one."""
    return np.where(columns.dof == 0, 1.0, pooling)


def pooling_for_singular(columns: FeatureVariances, singular: Array) -> float:
    """The pooling that every class takes once some are singular.

    Were those alone blended, their determinants would grow and the others' would not, which biases
    every row against them. The weight is r / (r + dof) of the smallest of them. It exceeds 1/2
    only as far as the average class needs, so one small class does not make the rule linear.
    """
    r, dof = len(columns.used), columns.dof
    return float(min(r / (r + dof[singular].min()), max(0.5, r / (r + dof.mean()))))


def _class_factors(
    pooled: Pooled, pooling: float, shrinkage: Shrinkage, notes: list[Note]
) -> tuple[Factors, Array, Array]:
    """The factors, and each class's pooling and shrinkage."""
    columns, r = pooled.columns, len(pooled.columns.used)
    singular = np.zeros(len(columns.dof), dtype=bool)
    if pooling < _NEGLIGIBLE:
        singular |= columns.zero_variance.any(axis=1)
        if shrinkage == 0:
            singular |= (columns.moments.counts <= r) | (
                pooled.min_shrinkage > 0 and not pooled.for_indicators
            )
        singular &= columns.dof > 0
    if not singular.any():
        poolings = class_pooling(columns, pooling)
        factors, amounts, singular = _factorize_classes(pooled, poolings, shrinkage)
    if singular.any():
        poolings = class_pooling(columns, pooling_for_singular(columns, singular))
        factors, amounts, _ = _factorize_classes(pooled, poolings, shrinkage)
    notes += _singular_class_notes(columns, singular | (columns.dof == 0), poolings, "Every class")
    return factors, poolings, amounts


def _factorize_classes(
    pooled: Pooled, poolings: Array, shrinkage: Shrinkage
) -> tuple[Factors, Array, Array]:
    """The factors, each class's shrinkage, and which classes are singular."""
    columns, shared, least, *_ = pooled
    n_classes, r = columns.class_variances.shape
    amounts, singular = np.zeros(n_classes), np.zeros(n_classes, dtype=bool)
    # Dense matrices are factorized in runs that fit in the cache together.
    is_dense = columns.moments.matrices is not None
    runs = gen_batches(n_classes, max(1, _CACHED_CELLS // (r * r)) if is_dense else n_classes)
    matrices = np.empty((n_classes, r, r)) if len(runs) > 1 else None
    for which in runs:
        blend = poolings[which]
        stack = class_covariances(columns, which).blended(shared, blend)
        dof = columns.dof[which] + blend * (columns.dof.sum() - columns.dof[which])
        amounts[which] = _shrinkages(stack, shrinkage, dof, least)
        # What is blended or shrunk is as well conditioned as the pooled covariance.
        tested = (blend < _NEGLIGIBLE) & (amounts[which] == 0)
        tolerance = columns.tolerance(stack.variances, columns.rounding[which]) * tested[:, None]
        factors, singular[which] = stack.shrunk(amounts[which]).factorize(tolerance)
        if matrices is not None:
            matrices[which] = cast(Triangular, factors).matrices
    return factors if matrices is None else Triangular(matrices), amounts, singular


def _singular_class_notes(
    columns: FeatureVariances, singular: Array, weights: Array, blended: str = "It"
) -> list[Note]:
    """A note for each cause. `weights` are those of the pooled covariance in what was `blended`."""
    if not singular.any():
        return []
    constant, r = columns.zero_variance, len(columns.used)
    constant_columns = columns.listing(constant[singular & (columns.dof > 0)].sum(axis=0) > 0)
    notes = []
    for applies, cause in (
        (columns.dof == 0, "there is only one row"),
        (constant.any(axis=1), f"the variance is zero in {constant_columns}"),
        (columns.moments.counts <= r, f"there are too few rows for {r:,} features"),
        (singular, "the variance is zero in some combination of columns"),
    ):
        which, singular = singular & applies, singular & ~applies
        if which.any():
            classes = columns.moments.classes[which]
            subject = blended if columns.dof[which].any() else "It"
            text = (
                f"The covariance of {listing('class', classes)} is singular, since {cause}. "
                f"{subject} was shrunk toward the pooled covariance, with weight "
                f"{weights[which].mean():.2g}."
            )
            notes.append(Note("singular-class", text, subjects=classes))
    return notes


def _with_sampling_theory(
    gaussians: Gaussians, columns: FeatureVariances, notes: list[Note]
) -> Gaussians:
    """Add the `dof` and `t2_scale` of an unregularized fit. Notes if it has few rows."""
    moments, r = columns.moments, len(columns.used)
    dof, n_contrasts = columns.dof, moments.counts - 1
    if gaussians.shared:
        dof, n_contrasts = np.full(len(dof), dof.sum()), n_contrasts.sum(keepdims=True)
        to_unbiased = moments.divisors().sum() / columns.divisors.sum()
    else:
        to_unbiased = moments.divisors() / columns.divisors
    if r > 2 and np.count_nonzero(few := n_contrasts < 2 * r):
        where = "" if gaussians.shared else f" in {listing('class', moments.classes[few])}"
        text = (
            f"There are few rows{where} for {r:,} features, so the covariance is poorly estimated. "
        )
        remedy = Keyword("shrinkage", "auto"), ", or the method auto, is likely to classify better."
        notes.append(Note("few-rows", text, *remedy))
    if np.count_nonzero(columns.floor):
        return gaussians
    return replace(gaussians, dof=dof, t2_scale=moments.sizes / (moments.sizes + 1) * to_unbiased)


def _with_collinear(gaussians: Gaussians, columns: FeatureVariances) -> Gaussians:
    """Add the regression that gives the dropped combinations from the columns in use."""
    if len(gaussians.used) == len(columns.used):
        return gaussians
    kept, moments = np.isin(columns.used, gaussians.used), columns.moments
    if (coef := reference_coef(columns, kept)) is None:
        scales = columns.pooled_variances[kept, None] ** -0.5
        products = moments.cross_scatter(kept) * scales
        coef = np.linalg.lstsq(products[:, kept] * scales.T, products[:, ~kept])[0] * scales
    return replace(gaussians, collinear=columns.used[~kept], collinear_coef=coef)
