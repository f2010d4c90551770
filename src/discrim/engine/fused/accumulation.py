"""The accumulation kernel.

Each row is centered on its class's pivot and added to the class's sums. For products it is also
copied into a buffer, and a full buffer is folded into the upper triangle of its matrix.
"""

from typing import Any

import numpy as np

from discrim.engine.fused.cells import LANE_BYTES, LANES, flat, load_some, transpose
from discrim.engine.fused.compiler import aligned_zeros, helper, kernel, read_only, round_up
from discrim.engine.fused.vectors import (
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
from discrim.engine.sums import Sums, Tally
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import spans
from discrim.inputs.threads import parallel_map, thread_count, until_abandoned

#: The rows of a matrix that are summed at once: eight registers' worth.
DEPTH = REGISTER_BYTES // 8
#: The rows of a column-major block that are transposed at once.
STAGED_ROWS = 64
#: How far ahead of a row memory is fetched, in bytes.
AHEAD = 2048
_ZEROS = np.zeros(LANES)


@helper
def _fold(
    buffer: Array, at: int, count: int, capacity: int, width: int, products: Array, to: int
) -> None:
    """Add zᵀz, over `count` buffered rows, to the blocks on and above a matrix's diagonal.

    The buffer holds strips of LANES columns, `capacity` rows each, so both operands are runs.
    """
    like = zeros(buffer, LANE_BYTES)
    for i in range(0, width, DEPTH):
        strip = i - i % LANES
        left = at + strip * capacity + i % LANES
        for j in range(strip, width, LANES):
            right = at + j * capacity
            sums = panel(_ZEROS, 0, DEPTH, like)
            for row in range(0, count * LANES, LANES):
                sums = add_outer(sums, load(buffer, right + row, like), buffer, left + row)
            for line in range(DEPTH):
                cell = to + (i + line) * width + j
                store(products, cell, load(products, cell, like) + sums[line])


@helper
def _add_rows(
    cells: Array,
    step: int,
    first: int,
    count: int,
    d: int,
    codes: Array,
    weights: Array,
    mine: Array,
    pivots: Array,
    totals: Array,
    sums: Array,
    buffers: Array,
    filled: Array,
    products: Array,
) -> None:
    """Add `count` row-major rows, which are the rows from `first` on of `codes` and `weights`."""
    like = zeros(sums, LANE_BYTES)
    width = pivots.size // mine.size
    capacity = buffers.size // max(1, filled.size * width)
    for i in range(count):
        k: Any = np.uint32(codes[np.uintp(first + i)])
        weight = weights[np.uintp(first + i)] if weights.size else 1.0
        if weight == 0 or not mine[k]:
            continue
        totals[2 * k] += 1
        totals[2 * k + 1] += weight
        slot: Any = k if filled.size > 1 else np.uint32(0)
        to = slot * capacity * width + filled[slot] * LANES if filled.size else 0
        root = np.sqrt(weight) if weights.size else 1.0
        for j in range(0, d, LANES):
            prefetch(cells, i * step + j + AHEAD // cells.itemsize)
            values = convert(load_some(cells, i * step + j, d - j, like), sums)
            offset = (values - load(pivots, k * width + j, like)) * root
            at = 2 * (k * width + j)
            store(sums, at, multiply_add(offset, root, load(sums, at, like)))
            store(sums, at + LANES, multiply_add(offset, offset, load(sums, at + LANES, like)))
            if filled.size:
                store(buffers, to + j * capacity, offset)
        if filled.size:
            filled[slot] += 1
            if filled[slot] == capacity:
                _fold(
                    buffers,
                    slot * capacity * width,
                    capacity,
                    capacity,
                    width,
                    products,
                    slot * width * width,
                )
                filled[slot] = 0


@kernel
def _accumulate(
    cells: Array,
    n: int,
    d: int,
    row_step: int,
    column_step: int,
    codes: Array,
    weights: Array,
    mine: Array,
    staged: Array,
    pivots: Array,
    totals: Array,
    sums: Array,
    buffers: Array,
    filled: Array,
    products: Array,
) -> None:
    """Add the rows of the classes that are `mine`."""
    if column_step == 1:
        _add_rows(
            cells,
            row_step,
            0,
            n,
            d,
            codes,
            weights,
            mine,
            pivots,
            totals,
            sums,
            buffers,
            filled,
            products,
        )
        return
    pitch = staged.size // STAGED_ROWS
    for first in range(0, n, STAGED_ROWS):
        count = min(STAGED_ROWS, n - first)
        transpose(cells, first, column_step, d, count, staged, pitch, STAGED_ROWS)
        _add_rows(
            staged,
            pitch,
            first,
            count,
            d,
            codes,
            weights,
            mine,
            pivots,
            totals,
            sums,
            buffers,
            filled,
            products,
        )


@kernel
def _finish(slots: Array, width: int, buffers: Array, filled: Array, products: Array) -> None:
    """Fold what is left in some buffers, and mirror their matrices."""
    capacity = buffers.size // (filled.size * width)
    for slot in slots:
        to = slot * width * width
        _fold(buffers, slot * capacity * width, filled[slot], capacity, width, products, to)
        for i in range(0, width - LANES, LANES):
            above, below = to + i * width + i + LANES, to + (i + LANES) * width + i
            transpose(products, above, width, LANES, width - i - LANES, products[below:], width, 0)


class _Accumulator:
    """The running sums of one run of rows. Threads may share it if they share no class."""

    def __init__(self, tally: Tally, rows: slice, pivots: Array) -> None:
        self.tally, self.rows, self.pivots = tally, rows, pivots
        n_classes, d = tally.pivots.shape
        self.width = width = round_up(d, LANES)
        self.totals = aligned_zeros(2 * n_classes)
        self.sums = aligned_zeros(2 * n_classes * width)
        # An odd capacity spreads a row's strips over the cache's sets.
        capacity = 1 + (128 if width > 64 else 64 if tally.n_matrices * width <= 128 else 32)
        self.buffers = aligned_zeros(tally.n_matrices * capacity * width)
        self.filled = aligned_zeros(tally.n_matrices, np.intp)
        self.products = aligned_zeros(tally.n_matrices * width * width)

    def add(self, mine: Array) -> None:
        """Add this run's rows of some classes, in calls short enough for Ctrl-C."""
        X, codes, weights, _, _ = self.tally
        in_place = isinstance(X.values, np.ndarray) and X.values.dtype.char in "fd"
        size = max(STAGED_ROWS if in_place else 2048, (1 << (22 if in_place else 18)) // self.width)
        state = self.pivots, self.totals, self.sums, self.buffers, self.filled, self.products
        for part in until_abandoned(spans(self.rows.stop - self.rows.start, size)):
            rows = slice(self.rows.start + part.start, self.rows.start + part.stop)
            block = flat(X.block(rows))
            staged = aligned_zeros(STAGED_ROWS * self.width, block[0].dtype)
            some_weights = read_only(_ZEROS[:0] if weights is None else weights[rows])
            _accumulate(*block, read_only(codes[rows]), some_weights, mine, staged, *state)
        if self.filled.size:
            slots = np.flatnonzero(mine) if self.filled.size > 1 else np.zeros(1, np.intp)
            _finish(slots, self.width, self.buffers, self.filled, self.products)


def _run_count(tally: Tally) -> int:
    """Into how many runs the rows are cut. It ignores the threads, so results do too."""
    n, d = tally.X.shape
    state = (2 * len(tally.pivots) + tally.n_matrices * (d + 64)) * d
    affordable = min(n * d // (16 * state), (1 << 24) // state)
    return max(
        1 + (tally.scatter == "pooled"), min(16, n * (d + 8) >> 21, affordable), min(2, affordable)
    )


def accumulate(tally: Tally) -> Sums:
    """Sum by class. Threads share out runs of rows, or classes where the sums are too large."""
    (n, d), n_classes = tally.X.shape, len(tally.pivots)
    width = round_up(d, LANES)
    pivots = aligned_zeros(n_classes * width)
    pivots.reshape(n_classes, width)[:, :d] = tally.pivots
    runs = [_Accumulator(tally, rows, pivots) for rows in spans(n, -(-n // _run_count(tally)))]
    shares = 1 if tally.scatter == "pooled" else min(n_classes, -(-thread_count() // len(runs)))
    owner = np.arange(n_classes) * shares // n_classes
    tasks: list[Any] = [(run, owner == share) for run in runs for share in range(shares)]
    parallel_map(lambda task: task[0].add(task[1]), tasks)
    whole = runs[0]
    for run in runs[1:]:
        whole.totals += run.totals
        whole.sums += run.sums
        whole.products += run.products
    first, second = np.moveaxis(whole.sums.reshape(n_classes, -1, 2, LANES), 2, 0).reshape(
        2, n_classes, -1
    )
    return Sums(
        whole.totals[::2].astype(np.int64),
        whole.totals[1::2].copy(),
        first[:, :d],
        second[:, :d],
        whole.products.reshape(-1, width, width)[:, :d, :d],
    )
