"""The epilogue of the scoring kernels: from a tile of scores to labels, posteriors or distances.

A tile holds one vector for each class, whose lanes are rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import helper, kernel, round_up, scratch
from discrim.backends.fused.simd import (
    REGISTER_BYTES,
    SQUARE,
    SUM_REGISTERS,
    as_exponent,
    if_greater,
    lanes,
    load,
    logarithm,
    multiply_add,
    splat,
    store,
    transpose_square,
    zeros,
)
from discrim.backends.fused.strided import fetch, load_some, store_some
from discrim.backends.outputs import DISTANCE_OUTPUTS, NORMALIZED, UNRANKED, Output, Scored
from discrim.rules.arithmetic import reducing_order
from discrim.rules.error_bound import AMBIGUOUS, LARGEST_SIZE, rounding_bound
from discrim.util.arrays import Array

#: How many output columns of a matrix product are accumulated at once.
GROUP = 4
#: The bytes of one vector of a tile.
TILE_BYTES = REGISTER_BYTES * SUM_REGISTERS // GROUP
assert TILE_BYTES % (8 * SQUARE) == 0, "Transposes write whole squares of float64 into a tile."

#: For float64 and float32: added to a number, this leaves its nearest integer, plus the exponent's
#: bias, in the low bits.
_ROUNDERS = (1.5 * 2.0**52 + 1023, 1.5 * 2.0**23 + 127)
#: ln 2 in two parts, of which the first has exact multiples.
_LOG_2, _LOG_2_REST = 0.693145751953125, 1.4286068203094173e-06
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
#: Where the series starts, as float32 needs fewer terms.
_FIRST_TERMS = (0, 5)
#: Below this, an exponential is not a normal number.
_UNDERFLOWS = (-708.0, -87.0)

_rounding_bound = helper(rounding_bound)


class Outputs(NamedTuple):
    """The buffers that a scoring kernel writes."""

    #: The value of an `Output`.
    output: int
    #: Each row's predicted class, or AMBIGUOUS. It is padded to whole tiles.
    best: Array
    #: Scores, posteriors or distances. With None, the code that writes them is not compiled.
    values: Array | None
    #: The stride between the columns of `values`, or 0 if it is row-major.
    pitch: int
    #: Each row's softmax denominator, or an empty array.
    totals: Array


@helper
def _exp(x: Any, is_float32: int) -> Any:
    """eˣ for x ≤ 0, as 2ᵐ eʳ with |r| ≤ ½ ln 2, to within two units of the last place."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDERS[is_float32])
    whole = rounded - _ROUNDERS[is_float32]
    remainder = multiply_add(whole, -_LOG_2_REST, multiply_add(whole, -_LOG_2, x))
    series = splat(_SERIES[_FIRST_TERMS[is_float32]], x)
    for i in range(_FIRST_TERMS[is_float32] + 1, len(_SERIES)):
        series = multiply_add(series, remainder, _SERIES[i])
    return if_greater(x, _UNDERFLOWS[is_float32], series * as_exponent(rounded), 0.0)


@helper
def top_two(scores: Array, n_classes: int) -> Any:
    """Each row's two highest scores, and the class of the highest."""
    best = zeros(scores, TILE_BYTES)
    top = second = splat(-np.inf, best)
    for k in range(n_classes):
        score = load(scores, k * lanes(best), best)
        best = if_greater(score, top, k, best)
        lesser = if_greater(score, top, top, score)
        second = if_greater(second, lesser, second, lesser)
        top = if_greater(score, top, score, top)
    return top, second, best


@helper
def certain(
    output: int, squared_norm: Any, best_two: Any, rtol: float, atol: float, is_quadratic: bool
) -> Any:
    """Each row's best class, or AMBIGUOUS if its two best scores are within the rounding error."""
    top, second, best = best_two
    if output in UNRANKED:
        return if_greater(LARGEST_SIZE, squared_norm + abs(top), best, AMBIGUOUS)
    bound = _rounding_bound(squared_norm, top, rtol, atol, is_quadratic)
    return if_greater(top - bound, second, best, AMBIGUOUS)


@helper
def _finish(output: int, scores: Array, n_classes: int, top: Any) -> Any:
    """Transform the scores in place, as `outputs.finish` does. Returns the softmax denominators."""
    totals = zeros(scores, TILE_BYTES)
    vectors = range(0, n_classes * lanes(top), lanes(top))
    if output in NORMALIZED:
        for at in vectors:
            shifted = load(scores, at, top) - top
            exponential = _exp(shifted, int(lanes(top) == TILE_BYTES // 4))
            totals = totals + exponential
            if output != Output.ARGMAX_AND_NORMALIZER.value:
                store(scores, at, exponential if output == Output.POSTERIORS.value else shifted)
    if output == Output.LOG_POSTERIORS.value:
        logs = logarithm(totals)
        for at in vectors:
            store(scores, at, load(scores, at, top) - logs)
    elif output == Output.POSTERIORS.value or output in DISTANCE_OUTPUTS:
        factor = splat(1.0 if output == Output.METRIC_DISTANCES.value else 2.0, top)
        factor = totals**-1.0 if output == Output.POSTERIORS.value else factor
        for at in vectors:
            value = abs(load(scores, at, top) * factor)
            store(scores, at, value**0.5 if output == Output.DISTANCES.value else value)
    return totals


@helper
def write_output(
    outputs: Outputs, out: Any, scores: Array, n_classes: int, top: Any, first: int, count: int
) -> None:
    """Write the values of `count` rows from `first` on, if any were asked for.

    `out` is `outputs.values`. Numba removes a branch on None only if it tests an argument.
    """
    if out is not None and out.size:
        sums = _finish(outputs.output, scores, n_classes, top)
        if outputs.totals.size:
            store(outputs.totals, first, sums)
        _write_tile(scores, n_classes, first, count, out, outputs.pitch)


@helper
def _write_tile(
    scores: Array, n_classes: int, first: int, count: int, out: Array, pitch: int
) -> None:
    """Copy a tile to the rows from `first` on. `pitch` is the column stride, or 0 if row-major."""
    like = zeros(scores, TILE_BYTES)
    width = lanes(like)
    if pitch:
        for k in range(n_classes):
            fetch(out, k * pitch + first + 2 * width, like)
            store_some(out, k * pitch + first, count, load(scores, k * width, like))
        return
    whole = count - count % SQUARE
    for i in range(0, whole, SQUARE):
        for start in range(0, n_classes, SQUARE):
            k = min(start, n_classes - SQUARE)  # The last square overlaps the one before it.
            to = (first + i) * n_classes + k
            transpose_square(scores, k * width + i, width, SQUARE, out, to, n_classes)
    for i in range(whole, count):
        for k in range(n_classes):
            out[(first + i) * n_classes + k] = scores[k * width + i]


class Destination:
    """The results for n rows: as a kernel writes them (`outputs`), and as `scored`."""

    def __init__(self, output: Output, n: int, n_classes: int, out: Array | None) -> None:
        """`out` is column-major, or else C-contiguous with at least SQUARE classes."""
        best = np.empty(round_up(n, TILE_BYTES // 4), np.int32)
        if out is None:
            rows = 0 if output is Output.LABELS else n
            out = np.empty((rows, n_classes), order=reducing_order(n_classes))
        elif out.shape != (n, n_classes):
            raise IndexError(f"The output has the shape {out.shape}, not {(n, n_classes)}.")
        totals = np.empty(len(best) if output is Output.ARGMAX_AND_NORMALIZER else 0, out.dtype)
        if n_classes >= SQUARE and out.strides[1] == out.itemsize:
            self.outputs = Outputs(int(output), best, out.ravel(), 0, totals)
        else:
            # The kernel reaches the other columns from the first.
            pitch = out.strides[1] // out.itemsize
            self.outputs = Outputs(int(output), best, out[:, 0], pitch, totals)
        self.scored = Scored(best[:n], out, totals[:n])


@kernel
def _softmax(values: Array, n: int, n_classes: int, tile: Array) -> None:
    like = zeros(tile, TILE_BYTES)
    for first in range(0, n, lanes(like)):
        count = min(lanes(like), n - first)
        for k in range(n_classes):
            store(tile, k * lanes(like), load_some(values, k * n + first, count, like))
        top = top_two(tile, n_classes)[0]
        _finish(Output.POSTERIORS.value, tile, n_classes, top)
        _write_tile(tile, n_classes, first, count, values, n)


def softmax(scores: Array) -> Array:
    """The softmax of each row, in place if possible. Without AVX-512, NumPy's exp is slow."""
    scores, (n, n_classes) = np.asfortranarray(scores, np.float64), scores.shape
    (tile,) = scratch((n_classes * TILE_BYTES // 8, np.float64))
    _softmax(scores.ravel("F"), n, n_classes, tile)
    return scores
