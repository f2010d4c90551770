"""Sources of labelled rows. Each can be reduced, batch by batch, to one summary."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from discrim.inputs.arrays import Array, as_floats, is_dask
from discrim.inputs.errors import DataError
from discrim.inputs.labels import Labels, as_labels
from discrim.inputs.matrix import Matrix, as_matrix, spans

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
        return _fold((self[rows] for rows in spans(len(self), _BATCH_ROWS)), summarize, combine)


@runtime_checkable
class Source(Protocol):
    """Labelled rows, wherever they are."""

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Summarize each batch that has rows, and combine the summaries in order."""


@runtime_checkable
class TrainingSet(Protocol):
    """Rows that bring their own labels, groups and default priors, as training areas do."""

    X: Any
    y: Any
    groups: Any
    priors: Any


@dataclass(frozen=True)
class Stream:
    """An iterable of (X, y), (X, y, weights) or (X, y, weights, groups), read once."""

    batches: Iterable[Any]

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Hold one batch at a time."""
        return _fold(self._checked(), summarize, combine)

    def _checked(self) -> Iterator[Batch]:
        start, names = 0, None
        for parts in self.batches:
            paired = isinstance(parts, tuple | list) and 2 <= len(parts) <= 4
            if not paired or np.isscalar(parts[0]):
                raise DataError("Give labels y beside X, or an iterable of (X, y) batches.")
            batch = as_batch(*parts, wanted=names)
            yield replace(batch, X=replace(batch.X, start=start))
            start, names = start + len(batch), names or batch.X.names or ()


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
        raise DataError("X has no features: it needs at least one column of numbers.")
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


def as_source(X: Any, y: Any = None, weights: Any = None, groups: Any = None) -> Source:
    """The source for whatever a caller passes to `fit`."""
    if y is not None:
        if is_dask(X):
            from discrim.inputs.cluster import dask_source

            return dask_source(X, y, weights, groups)
        return as_batch(X, y, weights, groups)
    if weights is not None or groups is not None:
        raise DataError("With batches, weights and groups go in each: (X, y, weights, groups).")
    if isinstance(X, Source):
        return X
    if hasattr(X, "shape") or not isinstance(X, Iterable):
        raise DataError("The labels are absent: pass y beside X.")
    return Stream(X)
