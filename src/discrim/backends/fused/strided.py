"""Strided buffers, in which kernels read blocks of rows, with their loads and transposes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from discrim.backends.fused.compiler import helper, read_only, routine
from discrim.backends.fused.simd import (
    SQUARE,
    lanes,
    load,
    load_first,
    prefetch,
    store,
    store_first,
    transpose_square,
    zeros,
)
from discrim.util.arrays import Array

#: The columns of a row that are handled at once, in float64. Rows are padded to a multiple of it.
LANES = 8
LANE_BYTES = 8 * LANES
#: Long sums use vectors of this many bytes, whose registers are independent accumulators.
WIDE_BYTES = 4 * LANE_BYTES


class StridedBlock(NamedTuple):
    """Rows in a flat buffer. The strides count elements, and one of them is 1."""

    values: Array
    n_samples: int
    n_features: int
    row_stride: int
    column_stride: int


def flat(block: Array) -> StridedBlock:
    """A two-dimensional array as a strided buffer.

    Row-major and column-major blocks are read in place. Others are copied.
    """
    if block.dtype.kind == "b":
        block = block.view(np.uint8)
    elif block.dtype.char in "eg" or not block.dtype.isnative:
        block = block.astype(np.float32 if block.dtype.char == "e" else np.float64)
    n, d = block.shape
    if not block.flags.aligned or min(block.strides) != block.itemsize:
        block = block.copy()
    row_stride, column_stride = (stride // block.itemsize for stride in block.strides)
    if block.flags.forc:
        return StridedBlock(read_only(block.ravel("K")), n, d, row_stride, column_stride)
    span = (n - 1) * row_stride + (d - 1) * column_stride + 1
    values = as_strided(block, (span,), (block.itemsize,), writeable=False)
    return StridedBlock(values, n, d, row_stride, column_stride)


@helper
def per_line(array: Array) -> int:
    """How many values a cache line holds. Unlike `itemsize`, this is known when compiling."""
    return lanes(zeros(array, 64))  # type: ignore[no-any-return]


@helper
def fetch(array: Array, at: int, like: Any) -> None:
    """Prefetch a vector's worth of values. Any index is harmless."""
    for i in range(0, lanes(like), per_line(array)):
        prefetch(array, at + i)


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
    stride: int,
    lines: int,
    length: int,
    target: Array,
    pitch: int,
    ahead: int,
) -> None:
    """Transpose `lines` runs of `length` values, `stride` apart, into runs `pitch` apart.

    The target has room for both counts rounded up to SQUARE, and the padding gets arbitrary values.
    The values `ahead` further on are prefetched for the next call.
    """
    # A square reads whole runs of SQUARE values, which the last few lines may not have.
    whole, end = lines - lines % SQUARE, at + (length + SQUARE - 1) // SQUARE * SQUARE
    while whole and end + (whole - 1) * stride > source.size:
        whole -= SQUARE
    for line in range(0, whole, SQUARE):
        for i in range(0, length, SQUARE):
            start = at + line * stride + i
            if not i % per_line(source):
                for j in range(SQUARE):
                    prefetch(source, start + j * stride + ahead)
            transpose_square(source, start, stride, SQUARE, target, i * pitch + line, pitch)
    if whole < lines:
        _transpose_rest(
            source, at + whole * stride, stride, lines - whole, length, target[whole:], pitch, ahead
        )


@routine
def _transpose_rest(
    source: Array,
    at: int,
    stride: int,
    lines: int,
    length: int,
    target: Array,
    pitch: int,
    ahead: int,
) -> None:
    for i in range(0, length, SQUARE):
        if lines <= SQUARE and at + (lines - 1) * stride + i + SQUARE <= source.size:
            for j in range(lines):
                prefetch(source, at + j * stride + i + ahead)
            transpose_square(source, at + i, stride, lines, target, i * pitch, pitch)
            continue
        for k in range(i, min(i + SQUARE, length)):
            for j in range(lines):
                target[k * pitch + j] = source[at + j * stride + k]
