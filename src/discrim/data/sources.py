"""Sources of labeled rows. Each can be reduced, batch by batch, to one summary."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import IO, Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from discrim.data.labels import Labels, as_labels, join_labels
from discrim.data.levels import Levels, coded_numbers, sorted_levels
from discrim.data.matrix import Matrix, as_matrix, gen_batches
from discrim.data.schema import Schema, Transform, check_same_width
from discrim.errors import DataError
from discrim.util.arrays import Array, as_floats, is_sparse, to_host

T = TypeVar("T")

#: Arrays are read in batches of this many rows, which bounds the memory that labels take.
_BATCH_ROWS = 1 << 22


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows with their labels, and optionally their weights and groups."""

    X: Matrix
    y: Labels
    weights: Array | None = None
    groups: Labels | None = None

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: slice | Array) -> "Batch":
        return Batch(
            self.X.part(rows) if isinstance(rows, slice) else self.X.take(rows),
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
        )

    def reduce(self, summarize: Callable[["Batch"], T], combine: Callable[[T, T], T]) -> T:
        """A batch is a source too."""
        if len(self) <= _BATCH_ROWS:
            return _fold([self], summarize, combine)
        return _fold(
            (self[rows] for rows in gen_batches(len(self), _BATCH_ROWS)), summarize, combine
        )


@runtime_checkable
class Source(Protocol):
    """Labeled rows, wherever they are."""

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Summarize each batch that has rows, and combine the summaries in order."""


@dataclass(frozen=True)
class _Mapped:
    """A source whose batches each go through a function."""

    source: Source
    function: Callable[[Batch], Batch]

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        summary = partial(_composed, summarize, self.function)
        total: T | None = self.source.reduce(summary, partial(_either, combine))
        if total is None:
            raise no_rows()
        return total


def _composed(
    summarize: Callable[[Batch], T], function: Callable[[Batch], Batch], batch: Batch
) -> T | None:
    """None if the function leaves no row that counts."""
    return summarize(mapped) if has_rows(mapped := function(batch)) else None


def _either(combine: Callable[[T, T], T], a: T | None, b: T | None) -> T | None:
    return b if a is None else a if b is None else combine(a, b)


def map_batches(source: Source, function: Callable[[Batch], Batch]) -> Source:
    """The source with a function applied to its batches. Rows in memory stay a Batch."""
    return function(source) if isinstance(source, Batch) else _Mapped(source, function)


def transform_batches(source: Source, step: Transform) -> Source:
    """The source with a transform applied to its rows."""
    return map_batches(source, partial(_transformed, step))


def _transformed(step: Transform, batch: Batch) -> Batch:
    return replace(batch, X=step.apply(batch.X))


def rereadable(source: Source) -> Source:
    """The source, ready for several passes. Call this before the first of them.

    The batches of an iterator are then written to a temporary file as they are first read.
    """
    if isinstance(source, _Mapped):
        rereadable(source.source)
    elif isinstance(source, Stream):
        source.spool()
    return source


def can_reread(source: Source) -> bool:
    """Whether another pass is possible, after the first."""
    if isinstance(source, _Mapped):
        return can_reread(source.source)
    return not isinstance(source, Stream) or source.can_reread


def has_levels(source: Source) -> bool:
    """Whether some columns are not numbers. This takes no pass over the rows."""
    if isinstance(source, _Mapped):
        return has_levels(source.source)
    if isinstance(source, Batch):
        return source.X.levels is not None
    return bool(getattr(source, "has_levels", False))


class Stream:
    """An iterable of (X, y), (X, y, weights) or (X, y, weights, groups)."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.batches = batches
        #: The pass that `has_levels` has begun.
        self._begun: Iterator[Batch] | None = None
        self._has_levels: bool | None = None
        self._exhausted = False
        self._spool: IO[bytes] | None = None
        self._n_spooled = 0
        self._unread: Iterator[Batch] = iter(())

    @property
    def has_levels(self) -> bool:
        """Whether some columns of the first batch are not numbers."""
        if self._has_levels is None:
            batches = self._checked()
            self._begun = chain(iter([first] if (first := next(batches, None)) else []), batches)
        return bool(self._has_levels)

    @property
    def can_reread(self) -> bool:
        """Whether the batches can be iterated again, or were kept on disk."""
        return self._spool is not None or not isinstance(self.batches, Iterator)

    def spool(self) -> None:
        """Keep the batches of an iterator on disk, as the first pass reads them."""
        if isinstance(self.batches, Iterator) and not self._exhausted and self._spool is None:
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._spool.close)

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Hold one batch at a time."""
        return _fold(self._replayed() if self._exhausted else self._read(), summarize, combine)

    def _read(self) -> Iterator[Batch]:
        batches, self._begun = self._begun or self._checked(), None
        self._exhausted, self._unread = isinstance(self.batches, Iterator), batches
        return self._spooled()

    def _spooled(self) -> Iterator[Batch]:
        """The batches that no pass has read yet. One may have stopped early, at a missing cell."""
        for batch in self._unread:
            if self._spool is not None:
                pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
                self._n_spooled += 1
            yield batch

    def _replayed(self) -> Iterator[Batch]:
        if self._spool is None:
            raise DataError(
                "This fit reads its rows more than once, and an iterator gives them only once. "
                "Pass the batches as a list, or as another object that can be iterated again."
            )
        self._spool.seek(0)
        for _ in range(self._n_spooled):
            yield pickle.load(self._spool)
        yield from self._spooled()

    def _checked(self) -> Iterator[Batch]:
        start, names = 0, None
        for parts in self.batches:
            paired = isinstance(parts, tuple | list) and 2 <= len(parts) <= 4
            if not paired or np.isscalar(parts[0]):
                raise DataError("Give labels y beside X, or an iterable of (X, y) batches.")
            batch = as_batch(*parts, wanted=names)
            X = replace(batch.X, start=start)
            if len(batch) and self._has_levels is None:
                self._has_levels = X.levels is not None
            if len(batch):
                yield replace(batch, X=X if self._has_levels else _numeric(X))
            start, names = start + len(batch), names or X.names or ()


def _numeric(X: Matrix) -> Matrix:
    """A later batch of columns that were all numeric in the first."""
    try:
        return X if X.levels is None else Schema(X.shape[1], X.names).match(X)
    except DataError as error:
        remedy = " If it is categorical, give it the type of text in the first batch too."
        raise DataError(*error.args, remedy) from None


def _fold(
    batches: Iterable[Batch], summarize: Callable[[Batch], T], combine: Callable[[T, T], T]
) -> T:
    total: T | None = None
    for batch in batches:
        if has_rows(batch):
            summary = summarize(batch)
            total = summary if total is None else combine(total, summary)
    if total is None:
        raise no_rows()
    return total


def has_rows(batch: Batch) -> bool:
    """Whether any row of the batch counts."""
    return len(batch) > 0 and (batch.weights is None or bool(batch.weights.any()))


def row_weights(batch: Batch) -> Array:
    """The weight of each row, which is 1 unless the batch has its own."""
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """The rows of some batches on the host, as one."""
    if any(batch.X.levels != batches[0].X.levels for batch in batches):
        batches = _with_common_levels(batches)
    first, blocks = batches[0], [batch.X.block(slice(0, len(batch))) for batch in batches]
    for block in blocks:
        check_same_width(first.X.shape[1], block.shape[1])
    if all(map(is_sparse, blocks)):
        from scipy.sparse import vstack

        values = vstack(blocks, format="csr")
    else:
        values = np.concatenate([to_host(block) for block in blocks])
    names = next((batch.X.names for batch in batches if batch.X.names), None)
    single = reduce(np.logical_or, (batch.X.is_float32 for batch in batches))
    weighted = any(batch.weights is not None for batch in batches)
    groups = [batch.groups.decoded() for batch in batches if batch.groups is not None]
    return Batch(
        replace(first.X, values=values, names=names, is_float32=single, start=0),
        Labels(join_labels([batch.y.decoded() for batch in batches])),
        np.concatenate([row_weights(batch) for batch in batches]) if weighted else None,
        Labels(join_labels(groups)) if len(groups) == len(batches) else None,
    )


def _with_common_levels(batches: Sequence[Batch]) -> list[Batch]:
    """The batches, with each categorical column coded by the union of its levels."""
    matrices, levels = [batch.X for batch in batches], list[Levels | None]()
    for X in matrices:
        check_same_width(matrices[0].shape[1], X.shape[1])
    for j in range(matrices[0].shape[1]):
        found = [X.levels[j] if X.levels else None for X in matrices]
        if (known := next(filter(None, found), None)) is not None:
            names = (
                own.names if own else coded_numbers(X.columns()[j])[1]
                for own, X in zip(found, matrices, strict=True)
            )
            known = known._replace(names=sorted_levels(chain.from_iterable(names)))
        levels.append(known)
    schema = Schema(len(levels), levels=tuple(own.names if own else None for own in levels))
    return [replace(b, X=replace(schema.match(b.X), levels=tuple(levels))) for b in batches]


def no_rows() -> DataError:
    """The refusal of a source in which no row counts."""
    return DataError("There are no rows to fit: the data is empty, or all its weights are zero.")


def as_batch(
    X: Any, y: Any, weights: Any = None, groups: Any = None, *, wanted: Sequence[str] | None = None
) -> Batch:
    """Check that rows, labels, weights and groups agree, and hold them together."""
    batch = Batch(
        as_matrix(X, wanted).canonical(),
        as_labels(y),
        None if weights is None else _as_weights(weights),
        None if groups is None else as_labels(groups, "groups"),
    )
    for name, part in (("y", batch.y), ("sample_weight", batch.weights), ("groups", batch.groups)):
        if part is not None and len(part) != len(batch):
            raise DataError(
                f"X has {len(batch):,} rows, but {name} has {len(part):,} values. "
                "Their lengths must be equal."
            )
    if batch.X.shape[1] == 0:
        raise DataError("X has no features: it needs at least one column.")
    return batch


def _as_weights(given: Any) -> Array:
    try:
        weights = as_floats(given)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim != 1:
        raise DataError(f"sample_weight must hold one number a row, not shape {weights.shape}.")
    if weights.size and not (weights.min() >= 0 and weights.max() < np.inf):
        row = int(np.argmin((weights >= 0) & np.isfinite(weights)))
        raise DataError(
            f"sample_weight is {weights[row]:g} at row {row}. "
            "Weights must be finite and not negative."
        )
    return np.ascontiguousarray(weights)
