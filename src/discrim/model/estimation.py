"""Gaussians from moments: one function of structure, pooling and shrinkage.

The result is the textbook's wherever that is defined. Where it is not, a remedy is taken and
noted, each in one place:

- constant columns, and columns flat in every class: `columns.judge_columns`;
- a singular pooled covariance: `mend_pooled`;
- a singular class: `class_pooling` and `_per_class`.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from discrim.engine.factors import EVERY, Diagonal, Factors, Triangular
from discrim.inputs.arrays import Array
from discrim.inputs.errors import listing
from discrim.inputs.matrix import spans
from discrim.model.columns import Columns, judge_columns
from discrim.model.flatness import examine, pooled_noise
from discrim.model.gaussians import Gaussians
from discrim.model.spreads import (
    Dense,
    Spread,
    class_spreads,
    oracle_shrinkage,
    pooled_spread,
)
from discrim.moments import Moments

Structure: TypeAlias = Literal["isotropic", "diagonal", "full"]
Shrinkage: TypeAlias = float | Literal["auto"]

#: Shrinkage below this is too little to lift a flat direction clear of rounding.
_NEGLIGIBLE = 1e-8
_CACHED_CELLS = 1 << 17


class Estimate(NamedTuple):
    """Gaussians, the shrinkage that they took (one number, or one a class) and the remedies."""

    gaussians: Gaussians
    shrinkage: Array
    notes: list[str]


class Pooled(NamedTuple):
    """The pooled covariance of the columns that remain, and the least shrinkage that it needs."""

    columns: Columns
    spread: Spread
    shrinkage: float = 0.0
    factors: Factors | None = None


def estimate(
    moments: Moments,
    structure: Structure = "full",
    pooling: float = 1.0,
    shrinkage: Shrinkage = 0.0,
    *,
    unbiased: bool = True,
    ridge: float = 0.0,
) -> Estimate:
    """Estimate Σ_k = shrink((1 − α) S_k + α S), where shrink(Σ) = (1 − γ) Σ + γ diag(Σ).

    α is `pooling` and γ is `shrinkage`. `ridge` is added to the diagonal of the pooled scatter.
    """
    notes: list[str] = []
    columns = judge_columns(moments, unbiased, notes)
    if structure != "full" or not len(columns.used) or not np.count_nonzero(columns.dof):
        factors: Factors = _uncorrelated(columns, structure, pooling, notes)
        return Estimate(_gaussians(moments, columns, factors), np.zeros(1), notes)
    if shrinkage != "auto" and shrinkage < _NEGLIGIBLE:
        shrinkage = 0.0
    if not (pooling or shrinkage or ridge) and (own := _sound_classes(columns)) is not None:
        gaussians = _gaussians(moments, columns, own, _sampling_theory(columns, own, notes))
        return Estimate(gaussians, np.zeros(len(own)), notes)
    spread = pooled_spread(columns, ridge)
    pooled = mend_pooled(columns, spread, notes) if shrinkage == 0 else Pooled(columns, spread)
    if pooling == 1:
        factors, amounts = _shared(pooled, shrinkage)
        textbook = not amounts.any()
    else:
        factors, amounts, textbook = _per_class(pooled, pooling, shrinkage, notes)
    theory = _sampling_theory(pooled.columns, factors, notes) if textbook and not ridge else ()
    gaussians = _gaussians(moments, pooled.columns, factors, theory)
    return Estimate(_with_redundant(gaussians, columns), amounts, notes)


def _gaussians(
    moments: Moments, columns: Columns, factors: Factors, theory: tuple[Array, ...] = ()
) -> Gaussians:
    return Gaussians(moments.means, columns.used, factors, moments.weights, *theory)


def _sound_classes(columns: Columns) -> Factors | None:
    """The factors of a few classes' own covariances, if none is singular.

    Then their average is not singular either, and need not be examined.
    """
    n_classes, r = columns.own.shape
    if (
        n_classes * r * r > _CACHED_CELLS
        or columns.moments.counts.min() <= r
        or np.count_nonzero(columns.flat)
    ):
        return None
    spread = class_spreads(columns, EVERY)
    factors, singular = spread.factorize(columns.noise(spread.variances, columns.rounding))
    return None if np.count_nonzero(singular) else factors


def _uncorrelated(
    columns: Columns, structure: Structure, pooling: float, notes: list[str]
) -> Diagonal:
    pooled = columns.pool(columns.own) + columns.floor
    if structure == "isotropic" and len(pooled):
        pooled[:] = pooled.sum() / len(pooled)
    if pooling == 1 or not np.count_nonzero(columns.dof) or not len(pooled):
        return Diagonal(pooled[None] ** -0.5)
    variances = columns.own + columns.floor
    # Each column is a class covariance of rank 1, so it borrows 1 / (1 + dof).
    variances = np.where(columns.flat, pooled / columns.moments.sizes[:, None], variances)
    _note_borrowing(columns, columns.flat.sum(axis=1) > 0, notes)
    return Diagonal(variances**-0.5)


def mend_pooled(columns: Columns, spread: Spread, notes: list[str]) -> Pooled:
    """Drop flat directions if they carry nothing, and else ask for shrinkage."""
    factors, singular = spread.factorize(pooled_noise(columns, spread))
    if not singular[0]:
        return Pooled(columns, spread, factors=factors)
    independent, telling, slight = examine(columns, spread)
    r, dof = len(columns.used), columns.dof.sum()
    if independent is not None and 0 < len(independent) < min(r, columns.moments.counts.sum()):
        redundant = np.setdiff1d(np.arange(r), independent)
        notes.append(f"Ignored {columns.named(redundant)}: a linear combination of other columns.")
        columns = columns.select(independent)
        return mend_pooled(columns, pooled_spread(columns), notes)
    if dof >= 2 * r and 0 < telling.sum() <= max(r // 2, 8):
        notes.append(
            f"A combination of {columns.named(telling)} has no spread within any class, yet the "
            "classes differ in it. This is likely a leak of the label. The covariance was "
            f"shrunk by {slight:.1g} so that it can be inverted."
        )
        return Pooled(columns, spread, slight)
    amount = float(oracle_shrinkage(spread, np.array([dof]))[0])
    notes.append(
        f"The covariance is singular: {columns.moments.counts.sum():,} rows in "
        f"{len(columns.dof):,} classes do not span all {r:,} features. It was shrunk toward its "
        f'diagonal by {amount:.3g}. Ask for shrinkage="auto" to have this without a warning.'
    )
    return Pooled(columns, spread, amount)


def _shrinkages(spread: Spread, asked: Shrinkage, dof: Array, least: float) -> Array:
    if asked == "auto":
        return oracle_shrinkage(spread, dof)
    return np.full(len(dof), max(asked, least))


def _shared(pooled: Pooled, shrinkage: Shrinkage) -> tuple[Factors, Array]:
    columns, spread, least, factors = pooled
    if factors is not None:
        return factors, np.zeros(1)
    amounts = _shrinkages(spread, shrinkage, columns.dof.sum(keepdims=True), least)
    return spread.shrunk(amounts).factorize(0 * spread.variances)[0], amounts


def class_pooling(columns: Columns, pooling: float, singular: Array) -> Array:
    """Each class's pooling. A singular class borrows r / (r + dof), and a one-row class all."""
    r, dof = len(columns.used), columns.dof
    borrows = (singular | columns.flat.any(axis=1)) & (pooling < _NEGLIGIBLE) | (dof == 0)
    return np.where(borrows, r / (r + dof), pooling)


def _class_chunks(columns: Columns, spread: Spread) -> list[slice]:
    """Runs of classes whose covariances fit in the cache together."""
    n_classes, r = columns.own.shape
    return spans(
        n_classes, max(1, _CACHED_CELLS // (r * r)) if isinstance(spread, Dense) else n_classes
    )


def _per_class(
    pooled: Pooled, pooling: float, shrinkage: Shrinkage, notes: list[str]
) -> tuple[Factors, Array, bool]:
    """The factors, each class's shrinkage, and whether all are the plain sample covariances."""
    columns, shared, least, _ = pooled
    n_classes, r = columns.own.shape
    singular = (shrinkage == 0) & ((columns.moments.counts <= r) | (least > 0))
    amounts = np.zeros(n_classes)

    def factorize(which: slice) -> tuple[Factors, Array]:
        blend = class_pooling(columns, pooling, singular)[which]
        spread = class_spreads(columns, which).blended(shared, blend)
        dof = columns.dof[which] + blend * (columns.dof.sum() - columns.dof[which])
        amounts[which] = _shrinkages(spread, shrinkage, dof, least)
        # What is blended or shrunk is as sound as the pooled covariance, and is not judged again.
        judged = (blend < _NEGLIGIBLE) & (amounts[which] == 0)
        noise = columns.noise(spread.variances, columns.rounding[which]) * judged[:, None]
        return spread.shrunk(amounts[which]).factorize(noise)

    chunks = _class_chunks(columns, shared)
    matrices = np.empty((n_classes, r, r)) if len(chunks) > 1 else None
    for which in chunks:
        factors, failed = factorize(which)
        if failed.any():
            singular[which] |= failed
            factors, _ = factorize(which)
        if matrices is not None and isinstance(factors, Triangular):
            matrices[which] = factors.matrices
    borrowed = class_pooling(columns, pooling, singular) != pooling
    _note_borrowing(columns, borrowed, notes)
    textbook = not (pooling or borrowed.any() or amounts.any())
    return factors if matrices is None else Triangular(matrices), amounts, textbook


def _note_borrowing(columns: Columns, borrowed: Array, notes: list[str]) -> None:
    if not borrowed.any():
        return
    classes, r = columns.moments.classes, len(columns.used)
    single = borrowed & (columns.dof == 0)
    few = borrowed & ~single & (columns.moments.counts <= r) & ~columns.flat.any(axis=1)
    flat = borrowed & ~single & columns.flat.any(axis=1)
    for which, cause in (
        (single, "only one row"),
        (few, f"too few rows for {r:,} features"),
        (
            flat,
            f"no spread in {columns.named(columns.flat[flat].any(axis=0))}" if flat.any() else "",
        ),
        (borrowed & ~(single | few | flat), "no spread in some combination of columns"),
    ):
        if which.any():
            notes.append(
                f"Borrowed from the pooled spread for {listing('class', classes[which])}: {cause}."
            )


def _sampling_theory(columns: Columns, factors: Factors, notes: list[str]) -> tuple[Array, ...]:
    """The `dof` and `leverage` of an unshrunk fit, if they are known. Warns if the fit is frail."""
    moments, r, shared = columns.moments, len(columns.used), len(factors) == 1
    dof, chosen, unbiased, rows = (
        columns.dof,
        columns.divisors,
        moments.divisors(),
        moments.counts - 1,
    )
    if shared:
        dof, chosen, unbiased = np.full(len(dof), dof.sum()), chosen.sum(), unbiased.sum()
        rows = rows.sum(keepdims=True)
    if r > 2 and np.count_nonzero(frail := rows < 2 * r):
        where = "" if shared else f" in {listing('class', moments.classes[frail])}"
        notes.append(
            f"There are few rows{where} for {r:,} features, so the covariance is poorly "
            'estimated. shrinkage="auto", or the method auto, is likely to classify better.'
        )
    if np.count_nonzero(columns.floor):
        return ()
    return dof, moments.sizes / (moments.sizes + 1) * unbiased / chosen


def _with_redundant(gaussians: Gaussians, columns: Columns) -> Gaussians:
    """Add the regression that gives the dropped combinations from the columns in use."""
    if len(gaussians.used) == len(columns.used):
        return gaussians
    kept, moments = np.isin(columns.used, gaussians.used), columns.moments
    scales = (columns.pool(columns.own) + columns.floor)[kept, None] ** -0.5
    if moments.factor is None:
        products = moments.within()[kept] * scales
    else:
        products = moments.factor[:, kept].T @ moments.factor * scales
    completion = np.linalg.lstsq(products[:, kept] * scales.T, products[:, ~kept])[0] * scales
    return replace(gaussians, redundant=columns.used[~kept], completion=completion)
