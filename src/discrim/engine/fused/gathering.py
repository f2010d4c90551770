"""Copies that NumPy makes slowly: of a frame's columns into a block, and of columns into rows."""

from typing import Any

import numpy as np

from discrim.engine.fused.cells import LANE_BYTES, fetch, flat, load_some, store_some, transpose
from discrim.engine.fused.compiler import kernel, read_only, round_up
from discrim.engine.fused.vectors import SQUARE, convert, lanes, zeros
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map


@kernel
def _gather(first: Array, offsets: Array, places: Array, start: int, n: int, block: Array) -> None:
    """Copy n values from `start` on of columns that lie `offsets` from the first, to `places`."""
    like = zeros(block, LANE_BYTES)
    for j in range(places.size):
        coming = offsets[min(j + 1, places.size - 1)] + start
        for i in range(0, n, lanes(like)):
            fetch(first, coming + i, like)
            values = convert(load_some(first, offsets[j] + start + i, n - i, like), block)
            store_some(block, places[j] * n + i, n - i, values)


@kernel
def _to_rows(cells: Array, n: int, d: int, column_step: int, rows: Array, pitch: int) -> None:
    for first in range(0, n, 64):
        transpose(
            cells, first, column_step, d, min(64, n - first), rows[first * pitch :], pitch, 64
        )


def _by_dtype(columns: list[Array]) -> list[tuple[Array, Array, Array]]:
    """For each dtype: its first column, how far the others lie from that, and their positions."""
    places: dict[Any, list[int]] = {}
    for j, column in enumerate(columns):
        places.setdefault(column.dtype, []).append(j)
    groups = []
    for dtype, some in places.items():
        addresses = np.array([columns[j].ctypes.data for j in some])
        first = read_only(columns[some[0]]).view(np.uint8 if dtype.kind == "b" else dtype)
        groups.append((first, (addresses - addresses[0]) // dtype.itemsize, np.array(some)))
    return groups


def read(X: Matrix, rows: slice) -> Any:
    """`X.block(rows)`. NumPy would copy separate columns one by one, stalling other threads."""
    values = X.values
    if not getattr(values, "plain", False):
        return X.block(rows)
    if "groups" not in values.layouts:
        values.layouts["groups"] = _by_dtype(values.columns)
    run = values.rows[rows]
    block = np.empty((len(values.columns), len(run)), values.dtype)
    for first, offsets, places in values.layouts["groups"]:
        _gather(first, offsets, places, run.start, len(run), block.ravel())
    return block.T


def rows_per_read(values: Any) -> int:
    """For rows that are copied as they are read: a cache's worth, or enough to repay the calls."""
    return int(max(256 if getattr(values, "plain", False) else 2048, (1 << 19) // values.shape[1]))


def row_major(X: Matrix) -> Array:
    """A copy of a column-major array or a frame, in which each row's values lie together."""
    n, d = X.shape
    dtype = flat(read(X, slice(0, 2)))[0].dtype
    result = np.empty((round_up(n, SQUARE), round_up(d, SQUARE)), dtype)

    def copy(rows: slice) -> None:
        cells, count, _, row_step, column_step = flat(block := read(X, rows))
        if row_step == 1:
            _to_rows(cells, count, d, column_step, result[rows.start :].ravel(), result.shape[1])
        else:
            result[rows, :d] = block

    parallel_map(copy, spans(n, round_up(rows_per_read(X.values), SQUARE)))
    return result[:n, :d]
