"""Copies that NumPy makes slowly: of a frame's columns into a block, and of columns into rows."""

from typing import Any

import numpy as np

from discrim.backends.fused.compiler import kernel, read_only, round_up
from discrim.backends.fused.simd import SQUARE, convert, lanes, zeros
from discrim.backends.fused.strided import (
    LANE_BYTES,
    StridedBlock,
    fetch,
    flat,
    load_some,
    store_some,
    transpose,
)
from discrim.data.matrix import Matrix, gen_batches
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map


@kernel
def _gather(
    first: Array, offsets: Array, positions: Array, start: int, n: int, block: Array
) -> None:
    """Copy n values from `start` on of each column, `offsets` from the first, into a block."""
    like = zeros(block, LANE_BYTES)
    for j in range(positions.size):
        upcoming = offsets[min(j + 1, positions.size - 1)] + start
        for i in range(0, n, lanes(like)):
            fetch(first, upcoming + i, like)
            values = convert(load_some(first, offsets[j] + start + i, n - i, like), block)
            store_some(block, positions[j] * n + i, n - i, values)


@kernel
def _to_rows(block: StridedBlock, rows: Array, pitch: int) -> None:
    """Transpose a column-major block into rows that lie `pitch` apart."""
    values, n, d, _, stride = block
    for first in range(0, n, 64):
        count = min(64, n - first)
        transpose(values, first, stride, d, count, rows[first * pitch :], pitch, 64)


def _by_dtype(columns: list[Array]) -> list[tuple[Array, Array, Array]]:
    """For each dtype: its first column, how far the others lie from that, and their positions."""
    positions: dict[Any, list[int]] = {}
    for j, column in enumerate(columns):
        positions.setdefault(column.dtype, []).append(j)
    groups = []
    for dtype, members in positions.items():
        addresses = np.array([columns[j].ctypes.data for j in members])
        first = read_only(columns[members[0]]).view(np.uint8 if dtype.kind == "b" else dtype)
        groups.append((first, (addresses - addresses[0]) // dtype.itemsize, np.array(members)))
    return groups


def read(X: Matrix, rows: slice) -> Any:
    """`X.block(rows)`. NumPy would copy separate columns one by one, stalling other threads."""
    values = X.values
    if not getattr(values, "plain", False):
        return X.block(rows)
    if "groups" not in values.prepared:
        values.prepared["groups"] = _by_dtype(values.columns)
    run = values.rows[rows]
    block = np.empty((len(values.columns), len(run)), values.dtype)
    for first, offsets, positions in values.prepared["groups"]:
        _gather(first, offsets, positions, run.start, len(run), block.ravel())
    return block.T


def rows_per_read(values: Any) -> int:
    """For rows that are copied as they are read: a cache's worth, or enough to repay the calls."""
    return int(max(256 if getattr(values, "plain", False) else 2048, (1 << 19) // values.shape[1]))


def row_major(X: Matrix) -> Array:
    """A row-major copy of a column-major array or a data frame."""
    n, d = X.shape
    dtype = flat(read(X, slice(0, 2))).values.dtype
    result = np.empty((round_up(n, SQUARE), round_up(d, SQUARE)), dtype)

    def copy(rows: slice) -> None:
        strided = flat(block := read(X, rows))
        if strided.row_stride == 1:
            _to_rows(strided, result[rows.start :].ravel(), result.shape[1])
        else:
            result[rows, :d] = block

    parallel_map(copy, gen_batches(n, round_up(rows_per_read(X.values), SQUARE)))
    return result[:n, :d]
