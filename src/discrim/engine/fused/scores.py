"""The scoring kernel.

A tile of rows is centered and transposed, so that the lanes of a vector are rows and the same
code serves every shape. Each class's scores are then a vector, and so is the running best.
"""

from typing import Any

import numpy as np

from discrim.engine.asks import Ask, Scored
from discrim.engine.forms import CANCELLED, Form, Linear, multiplications
from discrim.engine.fused import few
from discrim.engine.fused.answers import (
    GROUP,
    TILE_BYTES,
    Destination,
    certain,
    deliver,
    leaders,
)
from discrim.engine.fused.cells import fetch, flat, load_some, transpose
from discrim.engine.fused.compiler import helper, kernel, round_up, scratch
from discrim.engine.fused.gathering import read, rows_per_read
from discrim.engine.fused.layouts import (
    DIAGONAL,
    INT16_RANGE,
    MANHATTAN,
    TRIANGULAR,
    layout_of,
    rounded_weights,
)
from discrim.engine.fused.vectors import (
    INT16_SPEEDUP,
    SQUARE,
    add_outer,
    convert,
    if_greater,
    lanes,
    load,
    multiply_add,
    panel,
    round_pair,
    store,
    total,
    zeros,
)
from discrim.engine.rounding import DOUBTFUL
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix
from discrim.inputs.threads import thread_count

#: A pass in int16 needs this many rows, and must save this many products for each feature and for
#: each class, to repay the rounding of the rows.
_ROUGH_ROWS, _ROUGH_SAVING = 384, 12
#: It goes on while it leaves no more than this share of the rows in doubt, give or take _CREDIT
#: rows. After that, float32 takes over the block.
_TOLERATED, _CREDIT = 0.15, 40.0
_NO_OFFSETS = np.zeros(GROUP, np.int32)


@helper
def _fill_tile(
    columns: Array,
    at: int,
    step: int,
    count: int,
    center: Array,
    sensitivity: Array,
    tile: Array,
    coming: Any,
) -> Any:
    """Center `count` rows, whose columns lie `step` apart. Gives each row's squared size.

    Meanwhile a later tile is fetched: `coming` holds its array, its start and its step. Memory
    gives long runs faster than short ones, so the columns take turns to fetch several tiles.
    """
    size, (cells, later, later_step, turns) = zeros(tile, TILE_BYTES), coming
    for j in range(center.size):
        if not (at // lanes(size) + j) & (turns - 1):
            for turn in range(turns):
                fetch(cells, later + j * later_step + turn * lanes(size), size)
        column = convert(load_some(columns, at + j * step, count, size), center)
        column = convert(column - center[j], tile)
        store(tile, j * lanes(size), column)
        scaled = column * sensitivity[j]
        size = multiply_add(scaled, scaled, size)
    return size


@helper
def _project(tile: Array, depth: int, weights: Array, at: int, offsets: Array, output: int) -> Any:
    """GROUP outputs of the product of the tile's first `depth` columns with packed weights."""
    like = zeros(tile, TILE_BYTES)
    sums = panel(offsets, output, GROUP, like)
    for j in range(depth):
        sums = add_outer(sums, load(tile, j * lanes(like), like), weights, at + j * GROUP)
    return sums


@helper
def _linear(
    tile: Array, d: int, weights: Array, intercepts: Array, common: Any, scores: Array
) -> None:
    for k in range(0, intercepts.size, GROUP):
        sums = _project(tile, d, weights, k * d, intercepts, k)
        for i in range(GROUP):
            store(scores, (k + i) * lanes(common), sums[i] + common)


@helper
def _rough_linear(
    tile: Array,
    size: Any,
    scales: Array,
    pairs: Array,
    rounded: Array,
    intercepts: Array,
    scores: Array,
) -> None:
    """`_linear` in int16. Each row is scaled to the length INT16_RANGE, and so were the weights."""
    length, depth, last = size**0.5, scales.size // 2, tile.size - lanes(size)
    gain = length**-1.0 * INT16_RANGE
    for j in range(depth):
        even = load(tile, 2 * j * lanes(size), size) * scales[2 * j]
        odd = load(tile, min((2 * j + 1) * lanes(size), last), size) * scales[2 * j + 1]
        store(pairs, j * lanes(size), round_pair(even * gain, odd * gain))
    gain = length * INT16_RANGE**-2.0
    for k in range(0, intercepts.size, GROUP):
        sums = _project(pairs, depth, rounded, k * depth, _NO_OFFSETS, 0)
        for i in range(GROUP):
            score = multiply_add(convert(sums[i], scores), gain, intercepts[k + i])
            store(scores, (k + i) * lanes(size), score)


@helper
def _triangular(
    tile: Array, factors: Array, offsets: Array, depths: Array, bias: Array, scores: Array
) -> None:
    at = 0
    for k in range(bias.size):
        squares = zeros(tile, TILE_BYTES)
        for group in range(depths.size):
            output = (k * depths.size + group) * GROUP
            white = _project(tile, depths[group], factors, at, offsets, output)
            at += depths[group] * GROUP
            for i in range(GROUP):
                squares = multiply_add(white[i], white[i], squares)
        store(scores, k * lanes(squares), multiply_add(squares, -0.5, bias[k]))


@helper
def _columnwise(
    kind: int, tile: Array, d: int, factors: Array, offsets: Array, bias: Array, scores: Array
) -> None:
    for k in range(bias.size):
        distance = zeros(tile, TILE_BYTES)
        for j in range(d):
            column, at = load(tile, j * lanes(distance), distance), np.uintp(k * d + j)
            if kind == DIAGONAL:
                white = multiply_add(column, factors[at], offsets[at])
                distance = multiply_add(white, white, distance)
            elif kind == MANHATTAN:
                distance = distance + abs(column + offsets[at])
            else:
                gap = abs(column + offsets[at])
                distance = if_greater(gap, distance, gap, distance)
        gain = -0.5 if kind == DIAGONAL else -1.0
        store(scores, k * lanes(distance), multiply_add(distance, gain, bias[k]))


@kernel
def _score_rows(
    cells: Array,
    n: int,
    d: int,
    row_step: int,
    column_step: int,
    n_classes: int,
    center: Array,
    sensitivity: Array,
    kind: int,
    factors: Array,
    offsets: Array,
    depths: Array,
    bias: Array,
    weights: Array,
    intercepts: Array,
    slope: float,
    ceiling: float,
    curved: bool,
    staged: Array,
    tile: Array,
    scores: Array,
    ask: int,
    best: Array,
    out: Array | None,
    pitch: int,
    totals: Array,
    rough: Any,
) -> None:
    """Write each row's best class, and its values. No code is compiled for what is None."""
    like = zeros(tile, TILE_BYTES)
    width, credit = lanes(like), _CREDIT
    for first in range(0, n, width):
        count = min(width, n - first)
        if row_step == 1:
            coming = cells, first + 2 * width, column_step, 4
            size = _fill_tile(cells, first, column_step, count, center, sensitivity, tile, coming)
        else:
            transpose(cells, first * row_step, row_step, count, d, staged, width, width * row_step)
            coming = cells, (first + 2 * width) * row_step, width, 1
            size = _fill_tile(staged, 0, width, width, center, sensitivity, tile, coming)
        if rough is not None and credit > 0:
            scales, pairs, rounded, error = rough
            _rough_linear(tile, size, scales, pairs, rounded, intercepts, scores)
            found = certain(ask, size, leaders(scores, n_classes), slope + error, ceiling, curved)
            store(best, first, convert(found, best))
            doubts = total(if_greater(found, DOUBTFUL, 0.0, 1.0))
            credit = min(_CREDIT, credit + _TOLERATED * width - doubts)
            continue
        if kind == TRIANGULAR:
            _triangular(tile, factors, offsets, depths, bias, scores)
        else:
            _columnwise(kind, tile, d, factors, offsets, bias, scores)
        common = load(scores, 0, like) if bias.size else like
        _linear(tile, d, weights, intercepts, common, scores)
        leading = leaders(scores, n_classes)
        found = certain(ask, size, leading, slope, ceiling, curved)
        if bias.size and intercepts.size:
            found = if_greater(leading[0], common * CANCELLED, DOUBTFUL, found)
        store(best, first, convert(found, best))
        if out is not None and out.size:
            deliver(ask, scores, n_classes, leading[0], first, count, out, pitch, totals)


def _run(form: Form, block: Array, precision: type, ask: Ask, out: Array | None = None) -> Scored:
    """One pass. In int16, all but the product itself is in float32."""
    cells, n, d, row_step, column_step = flat(block)
    single = precision is not np.float64
    exact_in_float32 = single and (cells.itemsize < 4 or cells.dtype.char == "f")
    layout = layout_of(form, single, exact_in_float32)
    width, to = TILE_BYTES // (4 if single else 8), Destination(ask, n, layout.n_classes, out)
    staged, tile, scores = scratch(
        (round_up(d, SQUARE) * width, cells.dtype),
        (d * width, layout.bias.dtype),
        (round_up(layout.n_classes, GROUP) * width, layout.bias.dtype),
    )
    answers = int(ask), to.best, None if single else to.cells, to.pitch, to.totals
    if column_step == 1 and few.suits(form):
        parts = *few.by_class(form, layout), layout.intercepts, layout.slope, layout.ceiling
        sizes = tile  # That kernel has no other use for it.
        few.score_few(cells, n, d, row_step, layout.n_classes, *parts, sizes, scores, *answers)
        return to.scored
    rough = None
    if precision is np.int16:
        scales, rounded, error = rounded_weights(form)
        # The pairs overwrite columns of the tile that have been read.
        rough = scales, tile.view(np.int32), rounded, error
    _score_rows(cells, n, d, row_step, column_step, *layout, staged, tile, scores, *answers, rough)
    return to.scored


def score(form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None) -> Scored:
    """Score some rows. Labels alone are sought in the quickest precision first."""
    block = read(X, rows)
    if ask is not Ask.LABELS or not form.suits_float32:
        return _run(form, block, np.float64, ask, out)
    saving = min(len(form.center), len(form.bias)) * (1 - 1 / INT16_SPEEDUP)
    rough = isinstance(form, Linear) and len(block) >= _ROUGH_ROWS and saving >= _ROUGH_SAVING
    first, *finer = (np.int16, np.float32, np.float64)[0 if rough else 1 :]
    best = _run(form, block, first, ask).best
    for precision in finer:
        if best[best.argmin()] != DOUBTFUL:
            break
        again = block[doubtful := np.flatnonzero(best == DOUBTFUL)]
        # As float64, rows of every dtype share one compiled kernel.
        again = again.astype(np.float64, copy=False) if precision is np.float64 else again
        best[doubtful] = _run(form, again, precision, ask).best
    return Scored(best)


def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """Whole tiles: enough to dwarf the cost of a call, and few enough to share among threads."""
    (n, d), n_classes = values.shape, len(form.bias)
    cost = multiplications(form) + 32 * (d + 8) + (8 if ask is Ask.LABELS else 32) * n_classes
    least = (1 << (24 if ask is Ask.LABELS else 23)) // cost
    share = n // max(8, 2 * thread_count()) if n > least else 0
    size = min(max(share, least), (1 << 31) // cost, (1 << 22) // d, 1 << 18)
    if not isinstance(values, np.ndarray):
        size = min(size, rows_per_read(values))
    return round_up(max(size, 1), 64)
