"""The scoring kernel.

A tile of rows is centered and transposed, so that the lanes of a vector are rows and the same
code serves every shape. Each class's scores are then a vector, and so is the running best.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused import few_classes
from discrim.backends.fused.compiler import helper, kernel, round_up, scratch
from discrim.backends.fused.epilogue import (
    GROUP,
    TILE_BYTES,
    Destination,
    Outputs,
    certain,
    top_two,
    write_output,
)
from discrim.backends.fused.gathering import read, rows_per_read
from discrim.backends.fused.packing import (
    DIAGONAL,
    INT16_RANGE,
    MANHATTAN,
    TRIANGULAR,
    PackedRule,
    packed_rule,
    quantized_weights,
)
from discrim.backends.fused.simd import (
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
from discrim.backends.fused.strided import StridedBlock, fetch, flat, load_some, transpose
from discrim.backends.outputs import Output, Scored
from discrim.data.matrix import Matrix
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.error_bound import AMBIGUOUS
from discrim.rules.quadratic import CANCELLED
from discrim.util.arrays import Array
from discrim.util.threads import thread_count

#: Quantizing the rows to int16 pays off only with this many rows, and only if it saves this many
#: multiplications for each feature and for each class.
_INT16_MIN_ROWS, _INT16_MIN_SAVING = 384, 12
#: Scoring stays in int16 while at most this fraction of the rows is ambiguous, with an allowance of
#: _AMBIGUOUS_ALLOWANCE rows. After that, the rest of the block is scored in float32.
_AMBIGUOUS_FRACTION, _AMBIGUOUS_ALLOWANCE = 0.15, 40.0
#: `CANCELLED`, for distances that are to keep four or five digits in float32.
_CANCELLED_IN_FLOAT32 = 1e-2
_NO_OFFSETS = np.zeros(GROUP, np.int32)


class _TileBuffers(NamedTuple):
    """One thread's work arrays. Each holds one vector of rows for each feature or class."""

    #: The transposed rows of a row-major block, in its own dtype.
    transposed: Array
    centered: Array
    scores: Array


class _Quantized(NamedTuple):
    """A linear rule in int16. See `packing.quantized_weights`."""

    scales: Array
    weights: Array
    #: What the quantization adds to the rtol of the rounding bound.
    error: float
    #: The work array for the quantized rows, as pairs of int16.
    rows: Array


@helper
def _fill_tile(
    columns: Array,
    at: int,
    stride: int,
    count: int,
    center: Array,
    sensitivity: Array,
    tile: Array,
    upcoming: Any,
) -> Any:
    """Center `count` rows, whose columns lie `stride` apart. Returns their scaled squared norms.

    A later tile is prefetched: `upcoming` holds its array, start and stride, and a number of tiles.
    Long contiguous reads are faster, so the columns take turns to prefetch that many tiles.
    """
    squared_norm, (values, later, later_stride, turns) = zeros(tile, TILE_BYTES), upcoming
    for j in range(center.size):
        if not (at // lanes(squared_norm) + j) & (turns - 1):
            for turn in range(turns):
                fetch(values, later + j * later_stride + turn * lanes(squared_norm), squared_norm)
        column = convert(load_some(columns, at + j * stride, count, squared_norm), center)
        column = convert(column - center[j], tile)
        store(tile, j * lanes(squared_norm), column)
        scaled = column * sensitivity[j]
        squared_norm = multiply_add(scaled, scaled, squared_norm)
    return squared_norm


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
def _quantized_linear(
    tile: Array, squared_norm: Any, quantized: _Quantized, intercepts: Array, scores: Array
) -> None:
    """`_linear` in int16. Each row is scaled to the norm INT16_RANGE, as the weights were."""
    scales, pairs = quantized.scales, quantized.rows
    norm, depth, last = squared_norm**0.5, scales.size // 2, tile.size - lanes(squared_norm)
    factor = norm**-1.0 * INT16_RANGE
    for j in range(depth):
        even = load(tile, 2 * j * lanes(squared_norm), squared_norm) * scales[2 * j]
        odd = (
            load(tile, min((2 * j + 1) * lanes(squared_norm), last), squared_norm)
            * scales[2 * j + 1]
        )
        store(pairs, j * lanes(squared_norm), round_pair(even * factor, odd * factor))
    factor = norm * INT16_RANGE**-2.0
    for k in range(0, intercepts.size, GROUP):
        sums = _project(pairs, depth, quantized.weights, k * depth, _NO_OFFSETS, 0)
        for i in range(GROUP):
            score = multiply_add(convert(sums[i], scores), factor, intercepts[k + i])
            store(scores, (k + i) * lanes(squared_norm), score)


@helper
def _triangular(
    tile: Array, factors: Array, offsets: Array, depths: Array, bias: Array, scores: Array
) -> None:
    at = 0
    for k in range(bias.size):
        distance = zeros(tile, TILE_BYTES)
        for group in range(depths.size):
            output = (k * depths.size + group) * GROUP
            whitened = _project(tile, depths[group], factors, at, offsets, output)
            at += depths[group] * GROUP
            for i in range(GROUP):
                distance = multiply_add(whitened[i], whitened[i], distance)
        store(scores, k * lanes(distance), multiply_add(distance, -0.5, bias[k]))


@helper
def _columnwise(
    kind: int, tile: Array, d: int, factors: Array, offsets: Array, bias: Array, scores: Array
) -> None:
    for k in range(bias.size):
        distance = zeros(tile, TILE_BYTES)
        for j in range(d):
            column, at = load(tile, j * lanes(distance), distance), np.uintp(k * d + j)
            if kind == DIAGONAL:
                whitened = multiply_add(column, factors[at], offsets[at])
                distance = multiply_add(whitened, whitened, distance)
            elif kind == MANHATTAN:
                distance = distance + abs(column + offsets[at])
            else:
                difference = abs(column + offsets[at])
                distance = if_greater(difference, distance, difference, distance)
        factor = -0.5 if kind == DIAGONAL else -1.0
        store(scores, k * lanes(distance), multiply_add(distance, factor, bias[k]))


@helper
def _load_tile(
    block: StridedBlock, first: int, count: int, layout: PackedRule, buffers: _TileBuffers
) -> Any:
    """Center `count` rows from `first` on into the tile. Returns their scaled squared norms."""
    values, row_stride, tile = block.values, block.row_stride, buffers.centered
    center, sensitivity, width = layout.center, layout.sensitivity, lanes(zeros(tile, TILE_BYTES))
    if row_stride == 1:
        stride = block.column_stride
        upcoming = values, first + 2 * width, stride, 4
        return _fill_tile(values, first, stride, count, center, sensitivity, tile, upcoming)
    columns, d = buffers.transposed, block.n_features
    transpose(values, first * row_stride, row_stride, count, d, columns, width, width * row_stride)
    upcoming = values, (first + 2 * width) * row_stride, width, 1
    return _fill_tile(columns, 0, width, width, center, sensitivity, tile, upcoming)


@kernel
def _score_rows(
    block: StridedBlock,
    layout: PackedRule,
    buffers: _TileBuffers,
    outputs: Outputs,
    quantized: _Quantized | None,
) -> None:
    """Write each row's best class and its values. No code is compiled for what is None."""
    tile, scores, d = buffers.centered, buffers.scores, block.n_features
    n_classes, bias, intercepts = layout.n_classes, layout.bias, layout.intercepts
    output, best, rtol, atol = outputs.output, outputs.best, layout.rtol, layout.atol
    like = zeros(tile, TILE_BYTES)
    width, allowance = lanes(like), _AMBIGUOUS_ALLOWANCE
    cancelled = CANCELLED if width == TILE_BYTES // 8 else _CANCELLED_IN_FLOAT32
    for first in range(0, block.n_samples, width):
        count = min(width, block.n_samples - first)
        squared_norm = _load_tile(block, first, count, layout, buffers)
        if quantized is not None and allowance > 0:
            _quantized_linear(tile, squared_norm, quantized, intercepts, scores)
            best_two = top_two(scores, n_classes)
            y_pred = certain(
                output, squared_norm, best_two, rtol + quantized.error, atol, layout.is_quadratic
            )
            store(best, first, convert(y_pred, best))
            n_ambiguous = total(if_greater(y_pred, AMBIGUOUS, 0.0, 1.0))
            allowance += _AMBIGUOUS_FRACTION * width - n_ambiguous
            allowance = min(allowance, _AMBIGUOUS_ALLOWANCE)
            continue
        if layout.kind == TRIANGULAR:
            _triangular(tile, layout.factors, layout.offsets, layout.depths, bias, scores)
        else:
            _columnwise(layout.kind, tile, d, layout.factors, layout.offsets, bias, scores)
        common = load(scores, 0, like) if bias.size else like
        _linear(tile, d, layout.weights, intercepts, common, scores)
        best_two = top_two(scores, n_classes)
        y_pred = certain(output, squared_norm, best_two, rtol, atol, layout.is_quadratic)
        if bias.size and intercepts.size:
            y_pred = if_greater(best_two[0], common * cancelled, AMBIGUOUS, y_pred)
        store(best, first, convert(y_pred, best))
        write_output(outputs, outputs.values, scores, n_classes, best_two[0], first, count)


def _run(
    rule: PrimitiveRule, rows: Array, precision: type, output: Output, out: Array | None = None
) -> Scored:
    """One pass in one precision. In int16, all but the matrix product is in float32."""
    block, is_float32 = flat(rows), precision is not np.float64
    dtype, d = block.values.dtype, block.n_features
    layout = rule.prepared(
        packed_rule, is_float32, is_float32 and (dtype.itemsize < 4 or dtype.char == "f")
    )
    width = TILE_BYTES // layout.bias.itemsize
    buffers = _TileBuffers._make(
        scratch(
            (round_up(d, SQUARE) * width, dtype),
            (d * width, layout.bias.dtype),
            (round_up(layout.n_classes, GROUP) * width, layout.bias.dtype),
        )
    )
    destination = Destination(output, block.n_samples, layout.n_classes, out)
    outputs = destination.outputs
    if is_float32 and output is Output.LABELS:
        outputs = outputs._replace(values=None)
    if block.column_stride == 1 and few_classes.is_faster_for(rule):
        few_classes.score_few(
            block,
            rule.prepared(
                few_classes.by_class, layout, key=(layout.center.dtype, layout.bias.dtype)
            ),
            buffers.centered,
            buffers.scores,
            outputs,
        )
        return destination.scored
    quantized = None
    if precision is np.int16:
        # The quantized rows overwrite columns of the tile that have already been read.
        quantized = _Quantized(
            *rule.prepared(quantized_weights), rows=buffers.centered.view(np.int32)
        )
    _score_rows(block, layout, buffers, outputs, quantized)
    return destination.scored


def score(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Score some rows.

    For labels, or for a float32 `out`, the rows are scored in a fast precision first. A row whose
    two best scores are within the rounding error is scored again in the next precision.
    """
    rule.check_width(X)
    block = read(X, rows)
    if out is not None and out.dtype == np.float32:
        return _score_float32(rule, block, output, out)
    if output is not Output.LABELS or not rule.suits_float32:
        return _run(rule, block, np.float64, output, out)
    saving = min(len(rule.center), len(rule.bias)) * (1 - 1 / INT16_SPEEDUP)
    is_large = len(block) >= _INT16_MIN_ROWS and saving >= _INT16_MIN_SAVING
    quantize = is_large and isinstance(rule, LinearRule)
    first, *finer = (np.int16, np.float32, np.float64)[0 if quantize else 1 :]
    best = _run(rule, block, first, output).best
    for precision in finer:
        if best[best.argmin()] != AMBIGUOUS:
            break
        ambiguous = np.flatnonzero(best == AMBIGUOUS)
        again = block[ambiguous]
        # As float64, rows of every dtype share one compiled kernel.
        again = again.astype(np.float64, copy=False) if precision is np.float64 else again
        best[ambiguous] = _run(rule, again, precision, output).best
    return Scored(best)


def _score_float32(rule: PrimitiveRule, block: Array, output: Output, out: Array) -> Scored:
    if not rule.suits_float32:
        return _run(rule, block, np.float64, output)
    best = _run(rule, block, np.float32, output, out).best
    if best[best.argmin()] == AMBIGUOUS:
        ambiguous = np.flatnonzero(best == AMBIGUOUS)
        again = _run(rule, block[ambiguous].astype(np.float64, copy=False), np.float64, output)
        best[ambiguous], out[ambiguous] = again.best, again.values
    return Scored(best, out)


def rows_per_block(rule: PrimitiveRule, values: Any, output: Output) -> int:
    """Whole tiles: enough to dwarf the cost of a call, and few enough to share among threads."""
    (n, d), n_classes = values.shape, len(rule.bias)
    cost = rule.multiplications + 32 * (d + 8) + (8 if output is Output.LABELS else 32) * n_classes
    least = (1 << (24 if output is Output.LABELS else 23)) // cost
    per_thread = n // max(8, 2 * thread_count()) if n > least else 0
    n_rows = min(max(per_thread, least), (1 << 31) // cost, (1 << 22) // d, 1 << 18)
    if not isinstance(values, np.ndarray):
        n_rows = min(n_rows, rows_per_read(values))
    return round_up(max(n_rows, 1), 64)
