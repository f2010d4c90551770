"""Moments: each class's count, weight, mean and scatter. They add, and they hold no rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from discrim.engine import choice
from discrim.engine.encoding import Encoded, encode
from discrim.engine.portable import first_rows, rows_by_class
from discrim.engine.sums import Scatter, Tally, matrix_count
from discrim.inputs.arrays import Array, Frozen
from discrim.inputs.errors import DataError, listing
from discrim.inputs.frames import numbered_names
from discrim.inputs.labels import join_labels, sort_classes
from discrim.inputs.limits import MAX_MAGNITUDE, check_classes, check_memory
from discrim.inputs.matrix import spans
from discrim.inputs.sources import Batch, Source, as_source
from discrim.inputs.threads import blas_for

#: From the least scatter to the most. Each can be derived from the next.
SCATTERS: tuple[Scatter, ...] = get_args(Scatter)
#: A fit holds the moments, the factors and one more copy on the way.
_WORKING_COPIES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Frozen):
    """All that the Gaussian methods and least squares need of the rows.

    `Moments.of(X1, y1) + Moments.of(X2, y2)` equals the moments of all the rows together.
    The scatter of class k is Σ w (x − μ_k)ᵀ(x − μ_k), with no divisor. With fewer rows than
    features it is held as a `factor` F, whose rows that class k owns give it as FᵀF.
    """

    classes: Array  # (K,), sorted
    features: tuple[str, ...] | None
    #: "diagonal", "pooled" or "per-class".
    scatter: Scatter
    counts: Array  # (K,): rows of positive weight
    weights: Array  # (K,)
    means: Array  # (K, d)
    squares: Array  # (K, d): the diagonal of each class's scatter
    matrices: Array | None  # (1, d, d) if pooled, (K, d, d) if per class
    factor: Array | None  # (m, d)
    owners: Array | None  # (m,): positions in `classes`, or zeros if pooled
    epsilon: Array  # (d,): the relative rounding of the input

    @classmethod
    def of(
        cls, X: Any, y: Any = None, sample_weight: Any = None, *, scatter: Scatter = "per-class"
    ) -> "Moments":
        """The moments of anything that `fit` takes, in one pass.

        `scatter` asks for less than a matrix for each class: "pooled" serves lda and least
        squares, and "diagonal" the methods without correlations.
        """
        if scatter not in SCATTERS:
            raise DataError(f"scatter must be one of {', '.join(SCATTERS)}, not {scatter!r}.")
        return moments_of(as_source(X, y, sample_weight), scatter)

    @cached_property
    def sizes(self) -> Array:
        """Each class's size, for formulas that need one: its weight, or its count if greater."""
        return np.maximum(self.weights, self.counts)

    @cached_property
    def grand_mean(self) -> Array:
        """The mean of all the rows."""
        return weighted_mean(self.means, self.weights)

    def divisors(self, unbiased: bool = True) -> Array:
        """What each class's scatter is divided by. The pooled divisor is their sum."""
        return np.asarray(self.weights - unbiased * np.minimum(1, self.weights / self.counts))

    def within(self) -> Array:
        """The pooled scatter within classes, d × d."""
        if self.factor is not None:
            return self.factor.T @ self.factor
        if self.matrices is None:
            raise DataError("These moments hold no correlations: they were kept as diagonal.")
        return np.asarray(np.add.reduce(self.matrices))

    def between(self) -> Array:
        """B, K × d, such that BᵀB is the scatter between classes."""
        return np.asarray(np.sqrt(self.weights)[:, None] * (self.means - self.grand_mean))

    def select(self, columns: Array) -> "Moments":
        """The moments of some columns, given by position."""
        return replace(
            self,
            features=self.features and tuple(self.features[j] for j in columns),
            means=self.means[:, columns],
            squares=self.squares[:, columns],
            matrices=None if self.matrices is None else self.matrices[:, columns[:, None], columns],
            factor=None if self.factor is None else self.factor[:, columns],
            epsilon=self.epsilon[columns],
        ).densified()

    def thinned(self, scatter: Scatter) -> "Moments":
        """These moments, with no more scatter than asked for."""
        if SCATTERS.index(scatter) >= SCATTERS.index(self.scatter):
            return self
        if scatter == "diagonal":
            return replace(self, scatter=scatter, matrices=None, factor=None, owners=None)
        if self.owners is not None:
            return replace(self, scatter=scatter, owners=np.zeros_like(self.owners))
        return replace(self, scatter=scatter, matrices=self.within()[None])

    def densified(self) -> "Moments":
        """These moments, as matrices if they have as many rows as features."""
        d = self.means.shape[1]
        if self.factor is None or self.owners is None or self.counts.sum() < d:
            return self
        matrices = _new_matrices(self.scatter, len(self.classes), d)
        _add_products(matrices, self.factor, self.owners)
        return replace(self, matrices=matrices, factor=None, owners=None)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return finished(add_drafts(self, other))

    def __radd__(self, other: int) -> "Moments":
        """Lets `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return (
            f"Moments({self.counts.sum():,} rows, {self.means.shape[1]:,} features, "
            f"{len(self.classes):,} classes, {self.scatter} scatter)"
        )


def weighted_mean(points: Array, weights: Array) -> Array:
    """The mean of some points, summed about the first so that a constant column stays exact."""
    return np.asarray(points[0] + (weights / weights.sum()) @ (points - points[0]))


def moments_of(source: Source, scatter: Scatter) -> Moments:
    """The moments of every batch of a source, added up."""
    return finished(source.reduce(partial(draft, scatter=scatter), add_drafts))


def summarize(batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
    """The moments of one batch."""
    return finished(draft(batch, scatter, encoded))


def finished(moments: Moments) -> Moments:
    """A draft, with each owner's factor turned onto its singular vectors, so no row shows.

    That costs more than the sums, so it is done once, and only to moments that a user may get.
    """
    if moments.factor is None or moments.owners is None:
        return moments
    factor = np.empty_like(moments.factor)
    for owner in np.unique(moments.owners):
        rows = moments.factor[own := moments.owners == owner]
        factor[own] = np.linalg.eigh(rows @ rows.T)[1].T @ rows
    return replace(moments, factor=factor)


def add_drafts(a: Moments, b: Moments) -> Moments:
    """The sum of two moments, as a draft."""
    return _merge(a.thinned(b.scatter), _aligned(b, a).thinned(a.scatter))


def draft(batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
    """The moments of one batch. Until they are `finished`, a factor may show the batch's rows.

    Each class is summed about one of its own rows, so no digits cancel far from the origin, and
    a constant column has a scatter of exactly zero.
    """
    X, weights = batch.X, batch.weights
    classes, codes, first = encoded or encode(batch.y, X)
    n, d = X.shape
    if weights is not None:
        # A row of little or no weight may lie anywhere, so it must not be a pivot.
        heaviest = np.zeros(len(classes))
        np.maximum.at(heaviest, codes, weights)
        n, present = int(np.count_nonzero(weights)), heaviest > 0
        if (weights[first] < 0.01 * heaviest).any():
            candidates = np.flatnonzero(weights == heaviest[codes])
            first = candidates[first_rows(codes[candidates], len(classes))]
        if not present.all():
            numbers = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
            classes, codes, first = classes[present], numbers[codes], first[present]
    check_classes(classes)
    wide = n < d and scatter != "diagonal"
    _check_room(n * d if wide else matrix_count(scatter, len(classes)) * d * d, len(classes), d)
    tally = Tally(X, codes, weights, X.dense(first), "diagonal" if wide else scatter)
    with np.errstate(all="ignore"):
        counts, totals, sums, second, products = choice.for_sums(tally).accumulate(tally)
    if not (second.max() < 1e305 and np.abs(tally.pivots).max() <= MAX_MAGNITUDE):
        X.check_all()
        raise DataError("The values or weights are too large to square and sum. Rescale them.")
    shifts = sums / totals[:, None]
    matrices = factor = owners = None
    if wide:
        factor, positions = _contrasts(tally, shifts)
        owners = _owners(scatter, positions)
    elif scatter != "diagonal":
        matrices = products
        roots = sums / np.sqrt(totals)[:, None]
        with blas_for(roots.size * d):
            _add_products(matrices, roots, None, sign=-1)
    squares = np.maximum(second - sums * shifts, 0)
    means = tally.pivots + shifts
    return Moments(
        classes,
        X.names,
        scatter,
        counts,
        totals,
        means,
        squares,
        matrices,
        factor,
        owners,
        X.epsilon,
    )


def _owners(scatter: Scatter, positions: Array) -> Array:
    return positions if scatter == "per-class" else np.zeros_like(positions)


def _check_room(n_numbers: int, n_classes: int, d: int) -> None:
    check_memory(
        8 * _WORKING_COPIES * (n_numbers + 3 * n_classes * d),
        f"The covariances of {n_classes:,} classes in {d:,} features",
        "Use a method that keeps less: lda has one matrix for all classes, and diagonal, "
        "naive-bayes and minimum-distance have none. Or use fewer features. If so many classes "
        "are a surprise, the label column may be a measurement.",
    )


def _new_matrices(scatter: Scatter, n_classes: int, d: int) -> Array:
    count = matrix_count(scatter, n_classes)
    _check_room(count * d * d, n_classes, d)
    return np.zeros((count, d, d))


def _add_products(matrices: Array, rows: Array, owners: Array | None, sign: int = 1) -> None:
    """Add each row's outer product with itself to its owner's matrix. None is a row a class."""
    accumulate = np.add if sign > 0 else np.subtract
    if len(matrices) == 1:
        accumulate(matrices[0], rows.T @ rows, out=matrices[0])
    elif owners is None or np.array_equal(owners, np.arange(len(matrices))):
        for part in spans(len(rows), max(1, (1 << 16) // max(1, matrices[0].size))):
            accumulate(matrices[part], rows[part, :, None] * rows[part, None], out=matrices[part])
    else:
        for owner in np.unique(owners):
            own = rows[owners == owner]
            accumulate(matrices[owner], own.T @ own, out=matrices[owner])


def _contrasts(tally: Tally, shifts: Array) -> tuple[Array, Array]:
    """For each class of n rows, n − 1 rows with the same scatter, and their owners.

    Centered rows have one dependency, which a Householder reflection turns into a row of zeros.
    """
    order, edges = rows_by_class(tally.codes, tally.weights, len(shifts), shifts)
    parts = []
    for k, members in enumerate(np.split(order, edges[1:])[:-1]):
        roots = np.ones(len(members)) if tally.weights is None else np.sqrt(tally.weights[members])
        centered = tally.X.dense(members) - tally.pivots[k]
        centered -= shifts[k]
        centered *= roots[:, None]
        centered[1:] -= np.outer(roots[1:] / (np.linalg.norm(roots) + roots[0]), centered[0])
        parts.append(centered[1:])
    return np.concatenate(parts), np.repeat(np.arange(len(shifts)), np.diff(edges) - 1)


def _aligned(moments: Moments, model: Moments) -> Moments:
    """`moments`, with its columns in the order of `model`'s."""
    ours, theirs = model.features, moments.features
    numbered = numbered_names(model.means.shape[1])
    if set(ours or theirs or ()) == set(numbered):
        ours, theirs = ours or numbered, theirs or numbered
    if ours and theirs and ours != theirs:
        if odd := sorted(set(ours) ^ set(theirs)):
            raise DataError(f"The features differ: only one side has {listing('column', odd)}.")
        position = {name: j for j, name in enumerate(theirs)}
        return moments.select(np.array([position[name] for name in ours]))
    check_same_width(model.means.shape[1], moments.means.shape[1])
    return moments


def check_same_width(first: int, second: int) -> None:
    """Refuse to join data with different numbers of columns."""
    if first != second:
        raise DataError(
            f"The features differ: one side has {first:,} columns, and the other {second:,}."
        )


def _merge(a: Moments, b: Moments) -> Moments:
    """Chan's update: scatters add, plus W_a W_b / W times the outer product of the means' gap."""
    classes, positions = sort_classes(join_labels([a.classes, b.classes]))
    check_classes(classes)
    in_a, in_b = positions[: len(a.classes)], positions[len(a.classes) :]

    def summed(of_a: Array, of_b: Array) -> Array:
        result = np.zeros((len(classes), *of_a.shape[1:]), of_a.dtype)
        result[in_a] = of_a
        result[in_b] += of_b
        return result

    weights, before = summed(a.weights, b.weights), summed(a.weights, 0 * b.weights)[in_b]
    means = np.empty((len(classes), a.means.shape[1]))
    means[in_b] = b.means
    means[in_a] = a.means
    gaps, shares = b.means - means[in_b], b.weights / weights[in_b]
    means[in_b] += gaps * shares[:, None]
    gaps *= np.sqrt(before * shares)[:, None]
    merged = Moments(
        classes, a.features or b.features, a.scatter, summed(a.counts, b.counts), weights, means,
        summed(a.squares, b.squares + gaps**2), None, None, None, np.maximum(a.epsilon, b.epsilon),
    )  # fmt: skip
    if a.scatter == "diagonal":
        return merged
    return _with_scatter(merged, ((a, in_a), (b, in_b)), gaps[before > 0], in_b[before > 0])


def _with_scatter(
    merged: Moments, parts: tuple[tuple[Moments, Array], ...], rows: Array, owners: Array
) -> Moments:
    """Give `merged` the scatter of its parts, each with its classes' positions, and of `rows`."""
    for part, positions in parts:
        if part.factor is not None and part.owners is not None:
            rows = np.concatenate([part.factor, rows])
            owners = np.concatenate([positions[part.owners], owners])
    (n_classes, d), owners = merged.means.shape, _owners(merged.scatter, owners)
    if merged.counts.sum() < d:
        return replace(merged, factor=rows, owners=owners)
    matrices = _new_matrices(merged.scatter, n_classes, d)
    for part, positions in parts:
        if part.matrices is not None:
            matrices[slice(None) if len(part.matrices) == len(matrices) else positions] += (
                part.matrices
            )
    _add_products(matrices, rows, owners)
    return replace(merged, matrices=matrices)
