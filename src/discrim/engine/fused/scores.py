"""The scoring kernel.

A tile of rows is centered and transposed, so that the lanes of a vector are rows and the same
code serves every shape. Each class's scores are then a vector, and so is the running best.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.engine.factors import Diagonal, Triangular
from discrim.engine.forms import Form, Linear, Nearest, Quadratic, reducing_order
from discrim.engine.fused.cells import flat, load_some, transpose
from discrim.engine.fused.compiler import aligned_zeros, helper, kernel, round_up
from discrim.engine.fused.vectors import (
    REGISTER_BYTES,
    SQUARE,
    SUM_REGISTERS,
    add_outer,
    convert,
    if_greater,
    lanes,
    load,
    multiply_add,
    panel,
    prefetch,
    splat,
    store,
    zeros,
)
from discrim.engine.rounding import DOUBTFUL, bound_terms, rounding_bound
from discrim.inputs.arrays import Array

#: The outputs of a product that are summed at once.
GROUP = 4
#: The bytes of one column of a tile.
TILE_BYTES = REGISTER_BYTES * SUM_REGISTERS // GROUP
LINEAR, TRIANGULAR, DIAGONAL, MANHATTAN, CHEBYSHEV = range(5)

_rounding_bound = helper(rounding_bound)


class Layout(NamedTuple):
    """A form, in the order and precision in which the kernel reads it."""

    kind: int
    center: Array
    sensitivity: Array
    weights: Array
    #: What each sum starts from.
    offsets: Array
    #: For triangular factors, the columns that each group of outputs depends on.
    depths: Array
    bias: Array
    slope: float
    ceiling: float
    curved: bool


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
    tile: Array, d: int, weights: Array, offsets: Array, out: Array, to: int, pitch: int
) -> None:
    for k in range(0, offsets.size, GROUP):
        sums = _project(tile, d, weights, k * d, offsets, k)
        for i in range(GROUP):
            store(out, to + (k + i) * pitch, sums[i])


@helper
def _triangular(
    tile: Array,
    weights: Array,
    offsets: Array,
    depths: Array,
    bias: Array,
    out: Array,
    to: int,
    pitch: int,
) -> None:
    at = 0
    for k in range(bias.size):
        squares = zeros(tile, TILE_BYTES)
        for group in range(depths.size):
            white = _project(
                tile, depths[group], weights, at, offsets, (k * depths.size + group) * GROUP
            )
            at += depths[group] * GROUP
            for i in range(GROUP):
                squares = multiply_add(white[i], white[i], squares)
        store(out, to + k * pitch, multiply_add(squares, -0.5, bias[k]))


@helper
def _columnwise(
    kind: int,
    tile: Array,
    d: int,
    weights: Array,
    offsets: Array,
    bias: Array,
    out: Array,
    to: int,
    pitch: int,
) -> None:
    for k in range(bias.size):
        distance = zeros(tile, TILE_BYTES)
        for j in range(d):
            column, at = load(tile, j * lanes(distance), distance), np.uintp(k * d + j)
            if kind == DIAGONAL:
                white = multiply_add(column, weights[at], offsets[at])
                distance = multiply_add(white, white, distance)
            elif kind == MANHATTAN:
                distance = distance + abs(column + offsets[at])
            else:
                gap = abs(column + offsets[at])
                distance = if_greater(gap, distance, gap, distance)
        store(
            out, to + k * pitch, multiply_add(distance, -0.5 if kind == DIAGONAL else -1.0, bias[k])
        )


@helper
def _leaders(out: Array, to: int, pitch: int, n_classes: int) -> Any:
    """Each row's top score, its runner-up and its best class."""
    best = zeros(out, TILE_BYTES)
    top = second = splat(-np.inf, best)
    for k in range(n_classes):
        score = load(out, to + k * pitch, best)
        best = if_greater(score, top, k, best)
        lesser = if_greater(score, top, top, score)
        second = if_greater(second, lesser, second, lesser)
        top = if_greater(score, top, score, top)
    return top, second, best


@kernel
def _score_rows(
    cells: Array,
    n: int,
    d: int,
    row_step: int,
    column_step: int,
    kind: int,
    center: Array,
    sensitivity: Array,
    weights: Array,
    offsets: Array,
    depths: Array,
    bias: Array,
    slope: float,
    ceiling: float,
    curved: bool,
    staged: Array,
    tile: Array,
    out: Array,
    pitch: int,
    by_row: Array,
    best: Array,
) -> None:
    """Write each row's best class.

    `out` gets K runs of scores: of all rows if `pitch` allows, else of one tile at a time.
    `by_row`, unless it is empty, gets them transposed.
    """
    width = lanes(zeros(tile, TILE_BYTES))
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
        to = first if pitch > width else 0
        if kind == LINEAR:
            _linear(tile, d, weights, offsets, out, to, pitch)
        elif kind == TRIANGULAR:
            _triangular(tile, weights, offsets, depths, bias, out, to, pitch)
        else:
            _columnwise(kind, tile, d, weights, offsets, bias, out, to, pitch)
        if by_row.size:
            length = (bias.size + SQUARE - 1) // SQUARE * SQUARE
            transpose(out, 0, pitch, bias.size, count, by_row[first * length :], length, 0)
        top, second, leader = _leaders(out, to, pitch, bias.size)
        bound = _rounding_bound(size, top, slope, ceiling, curved)
        store(best, first, convert(if_greater(top - bound, second, leader, DOUBTFUL), best))


def _grouped(matrix: Array, precision: type) -> Array:
    """The last axis, padded with zeros to whole groups and split: (..., groups, GROUP)."""
    padded: Array = np.zeros((*matrix.shape[:-1], round_up(matrix.shape[-1], GROUP)), precision)
    padded[..., : matrix.shape[-1]] = matrix
    return padded.reshape(*matrix.shape[:-1], padded.shape[-1] // GROUP, GROUP)


def _pack(form: Form, center: Array, precision: type) -> tuple[int, Array, Array, Array]:
    """The kind, weights, offsets and depths of a Layout."""
    none = np.empty(0, np.intp)
    if isinstance(form, Linear):
        offsets = _grouped(form.evaluate(center), precision)
        return LINEAR, _grouped(form.weights, precision).swapaxes(0, 1), offsets, none
    if isinstance(form, Nearest):
        kind = MANHATTAN if form.metric == "manhattan" else CHEBYSHEV
        return kind, none, center - form.templates, none
    if isinstance(form.factors, Diagonal):
        scales = np.zeros(form.means.shape)
        scales[:, form.used] = form.factors.scales
        return DIAGONAL, scales, (center - form.means) * scales, none
    assert isinstance(form.factors, Triangular)
    n_classes, r = len(form.means), len(form.used)
    offsets = form.factors.whiten((center - form.means)[:, None, form.used])
    depths = form.used[np.minimum(np.arange(GROUP, r + GROUP, GROUP), r) - 1] + 1
    weights = np.zeros((n_classes, depths.sum(), GROUP), precision)
    for group, at in enumerate(np.cumsum(depths) - depths):
        part = form.factors.matrices[:, : (group + 1) * GROUP, group * GROUP : (group + 1) * GROUP]
        weights[:, at + form.used[: part.shape[1]], : part.shape[2]] = part
    return TRIANGULAR, weights, _grouped(offsets, precision), depths


def _layout(form: Form, precision: type, centering: type) -> Layout:
    key = (precision, centering)
    if key not in form.layouts:
        center: Array = form.center.astype(centering)
        with np.errstate(over="ignore"):
            kind, weights, offsets, depths = _pack(form, center.astype(np.float64), precision)
            parts = form.sensitivity, weights, offsets, form.bias
            cast: list[Array] = [np.array(part, precision, order="C").ravel() for part in parts]
        form.layouts[key] = Layout(
            kind, center, cast[0], cast[1], cast[2], depths, cast[3], *bound_terms(form, precision)
        )
    return form.layouts[key]  # type: ignore[no-any-return]


def _run(form: Form, block: Array, precision: type, with_scores: bool) -> tuple[Array, Array]:
    cells, n, d, *steps = flat(block)
    exact_in_float32 = precision is np.float32 and np.can_cast(cells.dtype, np.float32)
    layout = _layout(form, precision, np.float32 if exact_in_float32 else np.float64)
    width, n_classes = TILE_BYTES // np.dtype(precision).itemsize, len(form.bias)
    n_tiled, transposed = round_up(n, width), with_scores and reducing_order(n_classes) == "C"
    # A pitch of an odd number of cache lines spreads the classes over the cache's sets.
    pitch = round_up(n, 2 * width) + 8 if with_scores and not transposed else width
    staged = aligned_zeros(round_up(d, SQUARE) * width, cells.dtype)
    tile = aligned_zeros(d * width, precision)
    out: Array = np.empty((round_up(n_classes, GROUP), pitch), precision)
    by_row: Array = np.empty((n_tiled * transposed, round_up(n_classes, SQUARE)), precision)
    best = np.empty(n_tiled, np.int32)
    work = staged, tile, out.ravel(), pitch, by_row.ravel(), best
    _score_rows(cells, n, d, steps[0], steps[1], *layout, *work)
    return best[:n], by_row[:n, :n_classes] if transposed else out[:n_classes, :n].T


def score(form: Form, block: Array, with_scores: bool) -> tuple[Array, Array]:
    """Each row's best class, or DOUBTFUL, and on request the n × K scores.

    Labels alone are sought in float32, whatever the block's dtype.
    """
    single = not with_scores and form.suits_float32
    return _run(form, block, np.float32 if single else np.float64, with_scores)


def recheck(form: Form, rows: Array) -> Array:
    """The best classes of rows that float32 left in doubt."""
    return _run(form, rows, np.float64, with_scores=False)[0]


def rows_per_block(form: Form, values: Any, with_scores: bool) -> int:
    """Whole tiles: enough to dwarf the cost of a call, and few enough to share among threads."""
    n, d = values.shape
    triangular = isinstance(form, Quadratic) and isinstance(form.factors, Triangular)
    cost = (d + 8) * (len(form.bias) * (1 + d // 2 * triangular) + 32)
    size = min(max(n // 8, (1 << 24) // cost), (1 << 31) // cost, (1 << 22) // d, 1 << 17)
    if not isinstance(values, np.ndarray):
        # Each block is a copy, so it should stay in the cache.
        size = min(size, max(2048, (1 << 18) // d))
    if with_scores:
        size = min(size, (1 << 17) // len(form.bias))
    return round_up(max(size, 1), 256 if triangular and size > 64 else 64)
