"""Dask collections as a source of rows: one task a partition, and a tree of merges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from discrim.inputs.arrays import Array, is_dask
from discrim.inputs.errors import DataError, require
from discrim.inputs.sources import Batch, as_batch, has_rows, no_rows
from discrim.inputs.threads import as_worker

T = TypeVar("T")

#: How many summaries one task of the tree merges.
_FAN_IN = 4


@dataclass(frozen=True)
class Partitions:
    """Delayed (X, y), (X, y, weights) or (X, y, weights, groups), one for each partition."""

    parts: list[Any]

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
        raise DataError(f"In partition {number}, whose rows count from 0: {error}") from None


def _merge(combine: Callable[[T, T], T], *summaries: T | None) -> T | None:
    present = [summary for summary in summaries if summary is not None]
    with as_worker():
        return reduce(combine, present) if present else None


def dask_source(X: Any, y: Any, weights: Any, groups: Any) -> Partitions:
    """Pair each partition of X with those of its labels, weights and groups."""
    X = X if _is_frame(X) else _whole_rows(X)
    pieces = _pieces(X)
    columns = [
        [None] * len(pieces) if part is None else _pieces(_aligned(part, X, name))
        for name, part in (("y", y), ("sample_weight", weights), ("groups", groups))
    ]
    return Partitions(list(zip(pieces, *columns, strict=True)))


def _is_frame(collection: Any) -> bool:
    return not hasattr(collection, "chunks")


def _whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise DataError(f"X must have two dimensions, rows by features, not {array.ndim}.")
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _pieces(collection: Any) -> list[Any]:
    # Left unoptimized, X and y share the tasks that read them, so the data is read once.
    return list(np.ravel(np.array(collection.to_delayed(optimize_graph=False), dtype=object)))


def _aligned(part: Any, X: Any, name: str) -> Any:
    sizes = None if _is_frame(X) or np.isnan(X.shape[0]) else X.chunks[0]
    if not is_dask(part):
        part = require("dask.array", "dask").from_array(np.asarray(part), chunks=-1, name=False)
        sizes = sizes or tuple(X.map_partitions(len).compute()) if _is_frame(X) else sizes
    if sizes and not _is_frame(part) and not np.isnan(part.shape[0]):
        if part.shape[0] != sum(sizes):
            raise DataError(f"X has {sum(sizes):,} rows, but {name} has {part.shape[0]:,} values.")
        return part if part.chunks[0] == sizes else part.rechunk({0: sizes})
    if part.npartitions != X.npartitions:
        raise DataError(
            f"X has {X.npartitions:,} partitions, but {name} has {part.npartitions:,}. "
            "Take both from one collection, or partition them alike."
        )
    return part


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
