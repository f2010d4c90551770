"""The accumulation kernel.

Each row is centered on its class's pivot and added to the class's sums. For products it is also
copied into a buffer, and a full buffer is flushed into the upper triangle of its scatter matrix
as one rank-k update.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import (
    aligned_zeros,
    helper,
    kernel,
    read_only,
    round_up,
    scratch,
)
from discrim.backends.fused.gathering import read, rows_per_read
from discrim.backends.fused.simd import (
    REGISTER_BYTES,
    add_outer,
    convert,
    load,
    multiply_add,
    panel,
    prefetch,
    store,
    zeros,
)
from discrim.backends.fused.strided import (
    LANE_BYTES,
    LANES,
    StridedBlock,
    flat,
    load_some,
    per_line,
    transpose,
)
from discrim.backends.sums import AccumulationInput, Sums, checked
from discrim.data.matrix import gen_batches
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map, thread_count, until_abandoned

#: The rows of a matrix that are summed at once: eight registers' worth.
DEPTH = REGISTER_BYTES // 8
#: The rows of a column-major block that are transposed at once.
STAGED_ROWS = 64
#: How far ahead of a row memory is prefetched, in cache lines.
AHEAD = 32
#: From this width on, threads can share a matrix, though each then centers every row for itself.
_BANDED_WIDTH = 256
_ZEROS = np.zeros(LANES)


class _State(NamedTuple):
    """One thread's part of the sums. Rows are padded to `width`."""

    width: int
    #: The rows that a buffer holds.
    capacity: int
    #: The classes that this thread adds, and the strips of their matrices: every `bands`th.
    is_assigned: Array
    band: int
    bands: int
    pivots: Array
    totals: Array
    sums: Array
    buffers: Array
    filled: Array
    products: Array


@helper
def _flush(state: _State, slot: Any) -> None:
    """Add zᵀz, over a buffer's rows, to the blocks on and above its matrix's diagonal.

    The buffer holds strips of LANES columns, `capacity` rows each, so both operands are contiguous.
    """
    width, capacity, buffer, products = state.width, state.capacity, state.buffers, state.products
    like, at, count = zeros(buffer, LANE_BYTES), slot * capacity * width, state.filled[slot]
    for strip in range(state.band * LANES, width, state.bands * LANES):
        for i in range(0, LANES, DEPTH):
            left, to = at + strip * capacity + i, (slot * width + strip + i) * width
            for j in range(strip, width, LANES):
                right, sums = at + j * capacity, panel(_ZEROS, 0, DEPTH, like)
                for line in range(DEPTH):
                    prefetch(products, to + line * width + j)
                for row in range(0, count * LANES, LANES):
                    sums = add_outer(sums, load(buffer, right + row, like), buffer, left + row)
                for line in range(DEPTH):
                    element = to + line * width + j
                    store(products, element, load(products, element, like) + sums[line])
    state.filled[slot] = 0


@helper
def _add_rows(state: _State, X: Array, stride: int, d: int, codes: Array, weights: Array) -> None:
    """Add row-major rows, one for each of `codes`."""
    width, capacity, is_assigned, _, _, pivots, totals, sums, buffers, filled, _ = state
    like = zeros(sums, LANE_BYTES)
    for i in range(codes.size):
        k: Any = np.uint32(codes[i])
        weight = weights[i] if weights.size else 1.0
        if weight == 0 or not is_assigned[k]:
            continue
        totals[2 * k] += 1
        totals[2 * k + 1] += weight
        slot: Any = k if filled.size > 1 else np.uint32(0)
        to = slot * capacity * width + filled[slot] * LANES if filled.size else 0
        sqrt_weight = np.sqrt(weight) if weights.size else 1.0
        for j in range(0, d, LANES):
            prefetch(X, i * stride + j + AHEAD * per_line(X))
            values = convert(load_some(X, i * stride + j, d - j, like), sums)
            offset = (values - load(pivots, k * width + j, like)) * sqrt_weight
            at = 2 * (k * width + j)
            store(sums, at, multiply_add(offset, sqrt_weight, load(sums, at, like)))
            store(sums, at + LANES, multiply_add(offset, offset, load(sums, at + LANES, like)))
            if filled.size:
                store(buffers, to + j * capacity, offset)
        if filled.size:
            filled[slot] += 1
            if filled[slot] == capacity:
                _flush(state, np.intp(slot))


@kernel
def _accumulate(
    block: StridedBlock, codes: Array, weights: Array, staged: Array, state: _State
) -> None:
    """Add a block's rows. `staged` is the work array for transposing column-major rows."""
    X, n, d, row_stride, column_stride = block
    if column_stride == 1:
        _add_rows(state, X, row_stride, d, codes, weights)
        return
    for first in range(0, n, STAGED_ROWS):
        last = min(first + STAGED_ROWS, n)
        transpose(X, first, column_stride, d, last - first, staged, state.width, STAGED_ROWS)
        _add_rows(state, staged, state.width, d, codes[first:last], weights[first:last])


@kernel
def _finish(slots: Array, state: _State) -> None:
    """Flush the given buffers, and copy the upper triangle of their matrices to the lower."""
    width, products = state.width, state.products
    for slot in slots:
        _flush(state, slot)
        for i in range(state.band * LANES, width - LANES, state.bands * LANES):
            corner = (slot * width + i) * width + i
            below = products[corner + LANES * width :]
            transpose(products, corner + LANES, width, LANES, width - i - LANES, below, width, 0)


def _new_state(request: AccumulationInput, pivots: Array, products: Array) -> _State:
    n_classes, n_matrices = len(request.pivots), request.n_matrices
    width = len(pivots) // n_classes
    # An odd capacity spreads a row's strips over the cache's sets.
    capacity = 1 + (128 if width > 64 else 64 if n_matrices * width <= 128 else 32)
    return _State(
        width,
        capacity,
        np.ones(n_classes, bool),
        0,
        1,
        pivots,
        aligned_zeros(2 * n_classes),
        aligned_zeros(2 * n_classes * width),
        aligned_zeros(n_matrices * capacity * width),
        aligned_zeros(n_matrices, np.intp),
        products,
    )


def _partition(request: AccumulationInput, pivots: Array, count: int) -> list[_State]:
    """Partition a run's sums among threads, by class or by band. The first state holds all."""
    n_classes, d = request.pivots.shape
    products = aligned_zeros(request.n_matrices * round_up(d, LANES) ** 2)
    combined = _new_state(request, pivots, products)
    if 0 < request.n_matrices < 4 * count and d >= _BANDED_WIDTH:
        count = min(count, 2 * d // _BANDED_WIDTH)
        states = [combined, *(_new_state(request, pivots, products) for _ in range(1, count))]
        return [state._replace(band=band, bands=count) for band, state in enumerate(states)]
    count = 1 if request.scatter == "pooled" else min(count, n_classes)
    thread_of_class = np.arange(n_classes) * count // n_classes
    return [combined._replace(is_assigned=thread_of_class == thread) for thread in range(count)]


def _add_run(request: AccumulationInput, run: slice, state: _State) -> None:
    """Add a run of rows, in calls short enough for Ctrl-C."""
    X, codes, weights, _, _ = request
    in_place = isinstance(X.values, np.ndarray) and X.values.dtype.char in "fd"
    size = max(STAGED_ROWS, (1 << 22) // state.width) if in_place else rows_per_read(X.values)
    for part in until_abandoned(gen_batches(run.stop - run.start, size)):
        rows = slice(run.start + part.start, run.start + part.stop)
        block = flat(read(X, rows))
        (staged,) = scratch((STAGED_ROWS * state.width, block.values.dtype))
        block_weights = read_only(_ZEROS[:0] if weights is None else weights[rows])
        _accumulate(block, read_only(codes[rows]), block_weights, staged, state)
    if request.n_matrices:
        _finish(
            np.flatnonzero(state.is_assigned) if request.n_matrices > 1 else np.zeros(1, np.intp),
            state,
        )


def _run_count(request: AccumulationInput) -> int:
    """The number of runs of rows. It does not depend on the threads, so neither do results."""
    n, d = request.X.shape
    state = (2 * len(request.pivots) + request.n_matrices * (d + 64)) * d
    affordable = min(n * d // (16 * state), (1 << 24) // state)
    unshared = request.scatter == "pooled" and d < _BANDED_WIDTH
    return max(1 + unshared, min(16, n * (d + 8) >> 21, affordable), min(2, affordable))


@checked
def accumulate(request: AccumulationInput) -> Sums:
    """Sum by class. The work is split among threads by runs of rows, and then within each run."""
    (n, d), n_classes = request.X.shape, len(request.pivots)
    width = round_up(d, LANES)
    pivots = aligned_zeros(n_classes * width)
    pivots.reshape(n_classes, width)[:, :d] = request.pivots
    runs = gen_batches(n, -(-n // _run_count(request)))
    # Waking a thread takes longer than a short pass.
    threads = (
        thread_count() if n * (d + 8) * (1 + bool(request.n_matrices) * d // 32) > 1 << 19 else 1
    )
    partitions = [_partition(request, pivots, -(-threads // len(runs))) for _ in runs]
    tasks = [(run, state) for run, states in zip(runs, partitions, strict=True) for state in states]
    parallel_map(lambda task: _add_run(request, *task), tasks)
    combined = partitions[0][0]
    for state, *_ in partitions[1:]:
        combined.totals[:] += state.totals
        combined.sums[:] += state.sums
        combined.products[:] += state.products
    first, second = np.moveaxis(combined.sums.reshape(n_classes, -1, 2, LANES), 2, 0).reshape(
        2, n_classes, -1
    )
    return Sums(
        combined.totals[::2].astype(np.int64),
        combined.totals[1::2].copy(),
        first[:, :d],
        second[:, :d],
        combined.products.reshape(-1, width, width)[:, :d, :d],
    )
