"""The scoring kernel.

A tile of rows is centered and transposed, so that the lanes of a vector are rows and the same
code serves every shape. Each class's scores are then a vector, and so is the running best.
"""

from typing import Any

import numpy as np

from discrim.engine.asks import Ask, Scored
from discrim.engine.forms import CANCELLED, Form, multiplications
from discrim.engine.fused.answers import (
    GROUP,
    TILE_BYTES,
    Destination,
    certain,
    deliver,
    leaders,
)
from discrim.engine.fused.cells import flat, load_some, transpose
from discrim.engine.fused.compiler import helper, kernel, round_up, scratch
from discrim.engine.fused.layouts import DIAGONAL, MANHATTAN, TRIANGULAR, layout_of
from discrim.engine.fused.vectors import (
    SQUARE,
    add_outer,
    convert,
    if_greater,
    lanes,
    load,
    multiply_add,
    panel,
    prefetch,
    store,
    zeros,
)
from discrim.engine.rounding import DOUBTFUL
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix


@helper
def _fill_tile(
    cells: Array,
    at: int,
    step: int,
    count: int,
    d: int,
    center: Array,
    sensitivity: Array,
    tile: Array,
) -> Any:
    """Center `count` rows, whose columns lie `step` apart. Gives each row's squared size."""
    size = zeros(tile, TILE_BYTES)
    for j in range(d):
        column = convert(load_some(cells, at + j * step, count, size), center)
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
) -> None:
    """Write each row's best class, and its values. With no `out`, that part is not compiled."""
    like = zeros(tile, TILE_BYTES)
    width = lanes(like)
    for first in range(0, n, width):
        count = min(width, n - first)
        if row_step == 1:
            for j in range(d):
                for i in range(0, width, 64 // cells.itemsize):
                    prefetch(cells, first + 2 * width + i + j * column_step)
            size = _fill_tile(cells, first, column_step, count, d, center, sensitivity, tile)
        else:
            transpose(cells, first * row_step, row_step, count, d, staged, width, width * row_step)
            size = _fill_tile(staged, 0, width, width, d, center, sensitivity, tile)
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
    cells, n, d, row_step, column_step = flat(block)
    single = precision is np.float32
    exact_in_float32 = single and (cells.itemsize < 4 or cells.dtype.char == "f")
    layout = layout_of(form, precision, np.float32 if exact_in_float32 else np.float64)
    width, to = TILE_BYTES // (4 if single else 8), Destination(ask, n, layout.n_classes, out)
    work = scratch(
        (round_up(d, SQUARE) * width, cells.dtype),
        (d * width, layout.bias.dtype),
        (round_up(layout.n_classes, GROUP) * width, layout.bias.dtype),
    )
    answers = int(ask), to.best, None if single else to.cells, to.pitch, to.totals
    _score_rows(cells, n, d, row_step, column_step, *layout, *work, *answers)
    return to.scored()


def score(form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None) -> Scored:
    """Score some rows. Labels alone are sought in float32, whatever the rows' dtype."""
    single = ask is Ask.LABELS and form.suits_float32
    return _run(form, X.block(rows), np.float32 if single else np.float64, ask, out)


def recheck(form: Form, rows: Array) -> Array:
    """The best classes of rows that float32 left in doubt."""
    return np.asarray(_run(form, np.asarray(rows, np.float64), np.float64, Ask.LABELS).best)


def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """Whole tiles: enough to dwarf the cost of a call, and few enough to share among threads."""
    (n, d), n_classes = values.shape, len(form.bias)
    cost = multiplications(form) + 32 * (d + 8) + (8 if ask is Ask.LABELS else 32) * n_classes
    least = (1 << (24 if ask is Ask.LABELS else 23)) // cost
    size = min(max(n // 8, least), (1 << 31) // cost, (1 << 22) // d, 1 << 17)
    if not isinstance(values, np.ndarray):
        # Each block is a copy, so it should stay in the cache.
        size = min(size, max(2048, (1 << 18) // d))
    if ask is Ask.LOG_POSTERIORS:
        size = min(size, (1 << 17) // n_classes)
    return round_up(max(size, 1), 64)
