"""Dask collections as a source of rows: one task a partition, and a tree of merges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from discrim.data.labels import as_labels, join_labels
from discrim.data.sources import Batch, as_batch, has_rows, no_rows
from discrim.errors import DataError, require
from discrim.util.arrays import Array, is_dask
from discrim.util.threads import as_worker

T = TypeVar("T")

#: How many summaries one task of the tree merges.
_FAN_IN = 4


@dataclass(frozen=True)
class Partitions:
    """Delayed (X, y), (X, y, weights) or (X, y, weights, groups), one for each partition."""

    parts: list[Any]
    #: Whether some columns are not numbers.
    has_levels: bool = False

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Summarize on the workers. Only the last summary reaches the client."""
        delayed = require("dask", "dask").delayed
        summary = delayed(partial(_summarize, summarize), name=f"summarize-{uuid4().hex}")
        merged = delayed(partial(_merge, combine), name=f"merge-{uuid4().hex}")
        level = [summary(part, number) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [merged(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        result: T | None = level[0].compute() if level else None
        if result is None:
            raise no_rows()
        return result


def _summarize(summarize: Callable[[Batch], T], part: tuple[Any, ...], number: int) -> T | None:
    # An empty partition may have lost its column types, so it is not even read.
    if part[0].shape[0] == 0:
        return None
    try:
        batch = as_batch(*part)
        with as_worker():
            return summarize(batch) if has_rows(batch) else None
    except DataError as error:
        place = f"In partition {number}, whose rows count from 0: "
        raise type(error)(place, *error.args) from None


def _merge(combine: Callable[[T, T], T], *summaries: T | None) -> T | None:
    present = [summary for summary in summaries if summary is not None]
    with as_worker():
        return reduce(combine, present) if present else None


def dask_source(X: Any, y: Any, weights: Any, groups: Any) -> Partitions:
    """Pair each partition of X with those of its labels, weights and groups."""
    X = X if _is_frame(X) else _whole_rows(X)
    features = _Blocks(X)
    columns = [
        [None] * len(features.pieces) if column is None else _aligned(column, features, name)
        for name, column in (("y", y), ("sample_weight", weights), ("groups", groups))
    ]
    has_levels = _is_frame(X) and any(dtype.kind not in "iuf" for dtype in X.dtypes)
    return Partitions(list(zip(features.pieces, *columns, strict=True)), has_levels)


class _Blocks:
    """The partitions of a collection, as delayed blocks of consecutive rows.

    Dask's optimizer may fuse partitions, so the collection's own `npartitions` and
    `map_partitions` can describe other blocks than these. Only the blocks themselves are measured.
    """

    def __init__(self, collection: Any) -> None:
        # Left unoptimized, X and y share the tasks that read them, so the data is read once.
        delayed = collection.to_delayed(optimize_graph=False)
        self.pieces: list[Any] = list(np.ravel(np.array(delayed, dtype=object)))
        known = not _is_frame(collection) and not np.isnan(collection.shape[0])
        self.known_sizes: tuple[int, ...] | None = collection.chunks[0] if known else None

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of rows in each block. Unless they are known, this reads the collection."""
        if self.known_sizes is not None:
            return self.known_sizes
        dask = require("dask", "dask")
        return tuple(dask.compute(*(piece.shape[0] for piece in self.pieces)))


def _is_frame(collection: Any) -> bool:
    return not hasattr(collection, "chunks")


def _whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise DataError(f"X must have two dimensions, rows by features, not {array.ndim}.")
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _aligned(column: Any, features: _Blocks, name: str) -> list[Any]:
    """The blocks of a column of values, cut at the same rows as those of the features."""
    arrays = require("dask.array", "dask")
    if not is_dask(column):
        column = arrays.from_array(np.asarray(column), chunks=-1, name=False)
    blocks = _Blocks(column)
    if blocks.known_sizes is None and len(blocks.pieces) == len(features.pieces):
        return blocks.pieces  # Each pair of blocks is checked when it is read.
    if sum(blocks.sizes) != sum(features.sizes):
        raise DataError(
            f"X has {sum(features.sizes):,} rows, but {name} has {sum(blocks.sizes):,} values."
        )
    if blocks.sizes == features.sizes:
        return blocks.pieces
    if blocks.known_sizes is None:
        return _recut(blocks, features.sizes)
    return _Blocks(column.rechunk({0: features.sizes})).pieces


def _recut(blocks: _Blocks, sizes: tuple[int, ...]) -> list[Any]:
    """The same rows in blocks of the given sizes, with no need to know their type beforehand."""
    join = require("dask", "dask").delayed(_join_rows)
    edges = np.cumsum([0, *blocks.sizes])
    pieces = []
    for start, stop in pairwise(np.cumsum([0, *sizes])):
        overlapping = np.flatnonzero((edges[:-1] < stop) & (edges[1:] > start))
        offset = edges[overlapping[0]] if len(overlapping) else start
        pieces.append(join([blocks.pieces[i] for i in overlapping], start - offset, stop - offset))
    return pieces


def _join_rows(blocks: list[Any], start: int, stop: int) -> Array:
    if not blocks:
        return np.empty(0)
    return join_labels([as_labels(block).decoded() for block in blocks])[start:stop]


def map_partitions(method: Callable[[Any, Any], Array], model: Any, X: Any) -> Any:
    """A lazy Dask array of `method(model, partition)`. The model travels once to each worker."""
    dask, arrays = require("dask", "dask"), require("dask.array", "dask")
    X = X if _is_frame(X) else _whole_rows(X)
    # A trial with no rows raises at once whatever the columns or the model rule out.
    nothing = method(model, X._meta if _is_frame(X) else np.empty((0, X.shape[1])))
    shared = dask.delayed(model, traverse=False)
    task = dask.delayed(partial(_apply, method), name=f"discrim-{uuid4().hex}")
    pieces = X.to_delayed() if _is_frame(X) else X.to_delayed().ravel()
    sizes = [np.nan] * len(pieces) if _is_frame(X) else X.chunks[0]
    blocks = [
        arrays.from_delayed(task(shared, piece, nothing), (size, *nothing.shape[1:]), meta=nothing)
        for piece, size in zip(pieces, sizes, strict=True)
    ]
    return arrays.concatenate(blocks)


def _apply(method: Callable[[Any, Any], Array], model: Any, rows: Any, nothing: Array) -> Array:
    with as_worker():
        return method(model, rows) if rows.shape[0] else nothing
