"""Blocks as kernels read them: flat memory with a step between rows and one between columns."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from discrim.engine.fused.compiler import helper, read_only
from discrim.engine.fused.vectors import (
    SQUARE,
    lanes,
    load,
    load_first,
    prefetch,
    store,
    store_first,
    transpose_square,
)
from discrim.inputs.arrays import Array

#: The columns of a row that are handled at once, in float64. Rows are padded to a multiple of it.
LANES = 8
LANE_BYTES = 8 * LANES


def flat(block: Array) -> tuple[Array, int, int, int, int]:
    """A block's cells, its shape and its two steps, one of which is 1.

    Row-major and column-major blocks are read where they lie. Others are copied.
    """
    if block.dtype.kind == "b":
        block = block.view(np.uint8)
    elif block.dtype.char in "eg" or not block.dtype.isnative:
        block = block.astype(np.float32 if block.dtype.char == "e" else np.float64)
    n, d = block.shape
    if not block.flags.aligned or min(block.strides) != block.itemsize:
        block = block.copy()
    row_step, column_step = (stride // block.itemsize for stride in block.strides)
    if block.flags.forc:
        return read_only(block.ravel("K")), n, d, row_step, column_step
    span = (n - 1) * row_step + (d - 1) * column_step + 1
    cells = as_strided(block, (span,), (block.itemsize,), writeable=False)
    return cells, n, d, row_step, column_step


@helper
def load_some(array: Array, at: int, count: int, like: Any) -> Any:
    """The values from `at` on, of which only `count` may be read."""
    if count >= lanes(like):
        return load(array, at, like)
    return load_first(array, at, count, like)


@helper
def store_some(array: Array, at: int, count: int, vector: Any) -> None:
    """Write a vector from `at` on, where only `count` values may be written."""
    if count >= lanes(vector):
        store(array, at, vector)
    else:
        store_first(array, at, count, vector)


@helper
def transpose(
    source: Array,
    at: int,
    step: int,
    lines: int,
    length: int,
    target: Array,
    pitch: int,
    ahead: int,
) -> None:
    """Transpose `lines` runs of `length` values, `step` apart, into runs `pitch` apart.

    The target has room for both counts rounded up to SQUARE, and that room gets arbitrary values.
    The values `ahead` further on are fetched for the next call.
    """
    for line in range(0, lines, SQUARE):
        count = min(SQUARE, lines - line)
        for i in range(0, length, SQUARE):
            start, to = at + line * step + i, i * pitch + line
            for j in range(SQUARE):
                prefetch(source, start + j * step + ahead)
            if start + (count - 1) * step + SQUARE <= source.size:
                transpose_square(source, start, step, count, target, to, pitch)
                continue
            for j in range(count):
                for k in range(min(SQUARE, length - i)):
                    target[to + k * pitch + j] = source[start + j * step + k]
