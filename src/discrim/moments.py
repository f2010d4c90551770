"""Moments: each class's count, weight, mean and scatter. They add, and they hold no rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Annotated, Any, get_args

import numpy as np

from discrim.backends import dispatch
from discrim.backends.encoding import Encoded, encode
from discrim.backends.portable import first_rows, rows_by_class
from discrim.backends.sums import AccumulationInput, matrix_count
from discrim.data.categories import code_categories, code_like
from discrim.data.dataset import as_source, labeled_rows
from discrim.data.decimals import decimal_steps, finer_steps
from discrim.data.indicators import columns_behind, indicator_schema
from discrim.data.labels import join_labels, sort_classes
from discrim.data.levels import Indicator, sorted_levels
from discrim.data.matrix import EPSILON_64, gen_batches
from discrim.data.schema import Schema, check_same_width
from discrim.data.sources import Batch, Source, transform_batches
from discrim.errors import DataError, warn
from discrim.registry import Scatter, one_of
from discrim.settings import most_scatter
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE, check_classes, check_memory
from discrim.util.records import Record, Sizes, ensure
from discrim.util.text import listing, quoted
from discrim.util.threads import blas_for

#: A fit holds the moments, the factors and one more copy on the way.
_WORKING_COPIES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Record, tag="Moments"):
    """Each class's count, weight, mean and scatter: all that most methods need of the rows.

    ``Moments.of(X1, y1) + Moments.of(X2, y2)`` equals the moments of all the rows together. The
    scatter of class k is Σ w (x − μ_k)ᵀ(x − μ_k), with no divisor.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    features : tuple of str or None
        The column names.
    scatter : {"diagonal", "pooled", "per-class"}
        How much of the scatter is kept.
    counts, weights : ndarray of shape (n_classes,)
        Each class's number of rows of positive weight, and their total weight.
    means : ndarray of shape (n_classes, n_features)
        The class means.

    Examples
    --------
    >>> discrim.Moments.of(X[:70], y[:70]) + discrim.Moments.of(X[70:], y[70:])
    Moments(150 rows, 4 features, 3 classes, per-class scatter)
    """

    classes: Annotated[Array, "label K"]
    features: tuple[str, ...] | None
    scatter: Scatter
    counts: Annotated[Array, "count K"]
    weights: Annotated[Array, "positive K"]
    means: Annotated[Array, "real K d"]
    #: The diagonal of each class's scatter.
    scatter_diag: Annotated[Array, "nonnegative K d"]
    #: The relative rounding of the input.
    epsilon: Annotated[Array, "positive d"]
    #: One scatter matrix if it is pooled, and K if it is per class.
    matrices: Annotated[Array, "real M d d"] | None = None
    #: With fewer rows than features, F in place of the matrices: each is FᵀF over its own rows.
    factor: Annotated[Array, "real m d"] | None = None
    #: The matrix to which each row of the factor belongs.
    factor_class: Annotated[Array, "class m"] | None = None
    #: As in `Schema`.
    indicators: tuple[Indicator | None, ...] | None = None
    #: The decimal step to which each column was rounded, or 0. Only correlations need it.
    step: Annotated[Array, "nonnegative d"] | None = None

    def _check(self, sizes: Sizes) -> None:
        count, wide = matrix_count(self.scatter, sizes["K"]), self.factor is not None
        ensure(self.counts.min() > 0, "a class has no rows")
        ensure(self.indicators is None or len(self.indicators) == sizes["d"], "wrong indicators")
        ensure(wide == (self.factor_class is not None), "incomplete")
        ensure(wide == (count > 0 and self.counts.sum() < sizes["d"]), "wrong form of scatter")
        ensure(sizes.get("M", 0) == (0 if wide else count), "wrong number of matrices")
        ensure(self.factor_class is None or (self.factor_class < count).all(), "wrong factor")

    @classmethod
    def of(
        cls, X: Any, y: Any = None, sample_weight: Any = None, *, scatter: Scatter = "per-class"
    ) -> "Moments":
        """Compute the moments of some rows, in one pass.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        scatter : {"per-class", "pooled", "diagonal"}, default "per-class"
            "pooled" serves lda and least squares, and "diagonal" the methods without correlations.

        Returns
        -------
        Moments
            They hold no rows. Categorical columns are there as indicators of their levels.

        Examples
        --------
        >>> discrim.Moments.of([[1], [3], [10]], ["a", "a", "b"]).means
        array([[ 2.],
               [10.]])
        """
        one_of(*get_args(Scatter)).checked("scatter", scatter)
        rows = labeled_rows(X, y, sample_weight)
        warn(rows.notes)
        return coded_moments(as_source(rows.X, rows.y, rows.weights), scatter)

    @property
    def schema(self) -> Schema:
        """The columns."""
        return Schema(self.means.shape[1], self.features, indicators=self.indicators)

    def has_scatter(self, scatter: Scatter) -> bool:
        """Whether these moments hold at least that much scatter."""
        return most_scatter(self.scatter, scatter) == self.scatter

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
        """Compute the pooled scatter within classes.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The sum of the classes' scatter matrices.

        Examples
        --------
        >>> discrim.Moments.of([[1], [3], [10]], ["a", "a", "b"]).within()
        array([[2.]])
        """
        if self.factor is not None:
            return self.factor.T @ self.factor
        if self.matrices is None:
            raise DataError("These moments hold no correlations: they were kept as diagonal.")
        return np.asarray(np.add.reduce(self.matrices))

    def between(self) -> Array:
        """Compute a factor of the scatter between classes.

        Returns
        -------
        ndarray of shape (n_classes, n_features)
            B, such that BᵀB is that scatter.

        Examples
        --------
        >>> discrim.Moments.of([[0], [4]], ["a", "b"]).between()
        array([[-2.],
               [ 2.]])
        """
        return np.asarray(np.sqrt(self.weights)[:, None] * (self.means - self.grand_mean))

    def cross_scatter(self, columns: Array) -> Array:
        """Some rows of `within`, with no d × d matrix formed for wide data."""
        if self.factor is None:
            return np.asarray(self.within()[columns])
        return np.asarray(self.factor[:, columns].T @ self.factor)

    def select(self, columns: Array) -> "Moments":
        """The moments of some columns, given by position."""
        return replace(
            self,
            features=self.features and tuple(self.features[j] for j in columns),
            means=self.means[:, columns],
            scatter_diag=self.scatter_diag[:, columns],
            matrices=None if self.matrices is None else self.matrices[:, columns[:, None], columns],
            factor=None if self.factor is None else self.factor[:, columns],
            epsilon=self.epsilon[columns],
            indicators=self.indicators and self.schema.take(columns).indicators,
            step=None if self.step is None else self.step[columns],
        ).densified()

    def with_scatter(self, scatter: Scatter) -> "Moments":
        """These moments, with no more scatter than asked for."""
        if scatter == self.scatter or not self.has_scatter(scatter):
            return self
        if scatter == "diagonal":
            return replace(self, scatter=scatter, matrices=None, factor=None, factor_class=None)
        if self.factor_class is not None:
            return replace(self, scatter=scatter, factor_class=np.zeros_like(self.factor_class))
        return replace(self, scatter=scatter, matrices=self.within()[None])

    def densified(self) -> "Moments":
        """These moments, as matrices if they have as many rows as features."""
        d = self.means.shape[1]
        if self.factor is None or self.factor_class is None or self.counts.sum() < d:
            return self
        matrices = _new_matrices(self.scatter, len(self.classes), d)
        _add_products(matrices, self.factor, self.factor_class)
        return replace(self, matrices=matrices, factor=None, factor_class=None)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return rotate_factor(add_moments(self, other))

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
    return rotate_factor(source.reduce(partial(batch_moments, scatter=scatter), add_moments))


def coded_moments(
    source: Source,
    scatter: Scatter,
    categorical: Collection[str | int] = (),
    columns: Schema | None = None,
) -> Moments:
    """The moments of a source's predictors, or of some known `columns`, with any indicators."""
    source, step, notes = (
        code_categories(source, categorical) if columns is None else code_like(source, columns)
    )
    warn(notes)
    return moments_of(source if step is None else transform_batches(source, step), scatter)


def check_two_classes(moments: Moments) -> None:
    """Refuse data in which there is nothing to tell apart."""
    if len(moments.classes) < 2:
        raise DataError(
            f"The rows are all of one class, {quoted(moments.classes[0])}. "
            "A classifier needs rows of at least two."
        )


def rotate_factor(moments: Moments) -> Moments:
    """The moments, with each class's factor rotated onto its singular vectors, so no row shows.

    That costs more than the sums, so it is done once, and only to moments that a user may get.
    """
    if moments.factor is None or moments.factor_class is None:
        return moments
    factor = np.empty_like(moments.factor)
    for k in np.unique(moments.factor_class):
        rows = moments.factor[own := moments.factor_class == k]
        factor[own] = np.linalg.eigh(rows @ rows.T)[1].T @ rows
    return replace(moments, factor=factor)


def add_moments(a: Moments, b: Moments) -> Moments:
    """The sum of two moments, before `rotate_factor`."""
    if a.indicators != b.indicators:
        a = _with_all_levels(a, b)
    return _merge(a.with_scatter(b.scatter), in_columns_of(b, a).with_scatter(a.scatter))


def in_columns_of(moments: Moments, reference: Moments) -> Moments:
    """`moments` in the columns of a reference, which has at least the same levels."""
    if moments.indicators != reference.indicators:
        moments = _with_all_levels(moments, reference)
    return _aligned(moments, reference)


def sum_moments(parts: Iterable[Moments | None]) -> Moments | None:
    """The sum of those parts that are not None, before `rotate_factor`."""
    present = [part for part in parts if part is not None]
    return reduce(add_moments, present) if present else None


def batch_moments(batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
    """The moments of one batch. Until `rotate_factor`, a factor may show the batch's rows.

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
    request = AccumulationInput(X, codes, weights, X.dense(first), "diagonal" if wide else scatter)
    with np.errstate(all="ignore"):
        counts, totals, sums, second, products = dispatch.for_sums(request).accumulate(request)
    if not (second.max() < 1e305 and np.abs(request.pivots).max() <= MAX_MAGNITUDE):
        X.check_all()
        raise DataError("The values or weights are too large to square and sum. Rescale them.")
    shifts = sums / totals[:, None]
    matrices = factor = factor_class = None
    if wide:
        factor, positions = _contrasts(request, shifts)
        factor_class = _factor_class(scatter, positions)
    elif scatter != "diagonal":
        matrices = products
        roots = sums / np.sqrt(totals)[:, None]
        with blas_for(roots.size * d):
            _add_products(matrices, roots, None, sign=-1)
    return Moments(
        classes,
        X.names,
        scatter,
        counts,
        totals,
        means=request.pivots + shifts,
        scatter_diag=np.maximum(second - sums * shifts, 0),
        epsilon=X.epsilon,
        matrices=matrices,
        factor=factor,
        factor_class=factor_class,
        indicators=X.indicators,
        step=None if scatter == "diagonal" else decimal_steps(X),
    )


def _factor_class(scatter: Scatter, positions: Array) -> Array:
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


def _add_products(matrices: Array, rows: Array, factor_class: Array | None, sign: int = 1) -> None:
    """Add each row's outer product with itself to its class's matrix. None is a row a class."""
    accumulate = np.add if sign > 0 else np.subtract
    if len(matrices) == 1:
        accumulate(matrices[0], rows.T @ rows, out=matrices[0])
    elif factor_class is None or np.array_equal(factor_class, np.arange(len(matrices))):
        for part in gen_batches(len(rows), max(1, (1 << 16) // max(1, matrices[0].size))):
            accumulate(matrices[part], rows[part, :, None] * rows[part, None], out=matrices[part])
    else:
        for k in np.unique(factor_class):
            own = rows[factor_class == k]
            accumulate(matrices[k], own.T @ own, out=matrices[k])


def _contrasts(request: AccumulationInput, shifts: Array) -> tuple[Array, Array]:
    """For each class of n rows, n − 1 rows with the same scatter, and the class of each.

    Centered rows have one dependency, which a Householder reflection turns into a row of zeros.
    """
    order, edges = rows_by_class(request.codes, request.weights, len(shifts), shifts)
    parts = []
    for k, members in enumerate(np.split(order, edges[1:])[:-1]):
        roots = (
            np.ones(len(members)) if request.weights is None else np.sqrt(request.weights[members])
        )
        centered = request.X.dense(members) - request.pivots[k]
        centered -= shifts[k]
        centered *= roots[:, None]
        centered[1:] -= np.outer(roots[1:] / (np.linalg.norm(roots) + roots[0]), centered[0])
        parts.append(centered[1:])
    return np.concatenate(parts), np.repeat(np.arange(len(shifts)), np.diff(edges) - 1)


def _with_all_levels(moments: Moments, other: Moments) -> Moments:
    """`moments`, with indicators for the other's levels too. In its own rows those are 0."""
    ours, theirs = columns_behind(moments.schema), columns_behind(other.schema)
    if ours.levels is None:
        return moments
    more = dict(zip(theirs.names, theirs.levels or (), strict=False))
    levels = tuple(
        own and sorted_levels(own + (more.get(name) or ()))
        for name, own in zip(ours.names, ours.levels, strict=True)
    )
    schema = indicator_schema(replace(ours, levels=levels))
    # Each new feature is an old one, or 1 less an old one, or 0.
    signed: dict[Any, tuple[int, int]] = {}
    for j, (name, old) in enumerate(
        zip(moments.schema.names, moments.indicators or (), strict=True)
    ):
        signed[name if old is None else (old.column, old.level)] = j, 1
        if old is not None and old.opposite is not None:
            signed[old.column, old.opposite] = j, -1
    pairs = zip(schema.names, schema.indicators or (), strict=True)
    positions, signs = np.array(
        [signed.get(new[:2] if new else name, (0, 0)) for name, new in pairs]
    ).T
    result = moments.select(positions)
    if result.matrices is not None and moments.counts.sum() < len(signs):
        result = _as_factor(result)
    return replace(
        result,
        features=schema.features,
        indicators=schema.indicators,
        means=np.where(signs < 0, 1 - result.means, result.means * signs),
        scatter_diag=result.scatter_diag * signs**2,
        epsilon=np.where(signs == 0, EPSILON_64, result.epsilon),
        step=None if result.step is None else result.step * signs**2,
        matrices=None if result.matrices is None else result.matrices * np.outer(signs, signs),
        factor=None if result.factor is None else result.factor * signs,
    )


def _as_factor(moments: Moments) -> Moments:
    """Moments that have come to have more features than rows, with a factor for their matrices."""
    assert moments.matrices is not None
    ranks = moments.counts - 1
    ranks = ranks if moments.scatter == "per-class" else ranks.sum(keepdims=True)
    values, vectors = np.linalg.eigh(moments.matrices)
    roots = vectors.mT * np.sqrt(np.maximum(values, 0))[:, :, None]
    factor = np.concatenate([root[::-1][:rank] for root, rank in zip(roots, ranks, strict=True)])
    factor_class = np.repeat(np.arange(len(ranks)), ranks)
    return replace(moments, matrices=None, factor=factor, factor_class=factor_class)


def _aligned(moments: Moments, reference: Moments) -> Moments:
    """`moments`, with its columns in the order of the reference's."""
    ours, theirs = reference.schema, moments.schema
    if ours == theirs:
        return moments
    if ours.features and theirs.features and (odd := set(ours.features) ^ set(theirs.features)):
        raise DataError(f"The features differ: only one side has {listing('column', sorted(odd))}.")
    check_same_width(ours.n_features, theirs.n_features)
    return moments.select(ours.positions_in(theirs))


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
    gaps, fractions = b.means - means[in_b], b.weights / weights[in_b]
    means[in_b] += gaps * fractions[:, None]
    gaps *= np.sqrt(before * fractions)[:, None]
    merged = Moments(
        classes,
        a.features or b.features,
        a.scatter,
        summed(a.counts, b.counts),
        weights,
        means,
        scatter_diag=summed(a.scatter_diag, b.scatter_diag + gaps**2),
        epsilon=np.maximum(a.epsilon, b.epsilon),
        indicators=a.indicators,
        step=finer_steps(a.step, b.step),
    )
    if a.scatter == "diagonal":
        return merged
    return _with_merged_scatter(merged, ((a, in_a), (b, in_b)), gaps[before > 0], in_b[before > 0])


def _with_merged_scatter(
    merged: Moments, parts: tuple[tuple[Moments, Array], ...], rows: Array, factor_class: Array
) -> Moments:
    """Give `merged` the scatter of its parts, each with its classes' positions, and of `rows`."""
    for part, positions in parts:
        if part.factor is not None and part.factor_class is not None:
            rows = np.concatenate([part.factor, rows])
            factor_class = np.concatenate([positions[part.factor_class], factor_class])
    (n_classes, d), factor_class = merged.means.shape, _factor_class(merged.scatter, factor_class)
    if merged.counts.sum() < d:
        return replace(merged, factor=rows, factor_class=factor_class)
    matrices = _new_matrices(merged.scatter, n_classes, d)
    for part, positions in parts:
        if part.matrices is not None:
            matrices[slice(None) if len(part.matrices) == len(matrices) else positions] += (
                part.matrices
            )
    _add_products(matrices, rows, factor_class)
    return replace(merged, matrices=matrices)
