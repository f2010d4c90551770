"""From a tile of scores to what was asked for. The dense and the sparse kernel both end here.

A tile holds one vector for each class, whose lanes are rows.
"""

import math
from typing import Any

import numpy as np

from discrim.engine.asks import Ask, Scored
from discrim.engine.forms import reducing_order
from discrim.engine.fused.cells import fetch, load_some, store_some
from discrim.engine.fused.compiler import helper, kernel, round_up, scratch
from discrim.engine.fused.vectors import (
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
from discrim.engine.rounding import DOUBTFUL, LARGEST_SIZE, rounding_bound
from discrim.inputs.arrays import Array

#: The outputs of a product that are summed at once.
GROUP = 4
#: The bytes of one vector of a tile.
TILE_BYTES = REGISTER_BYTES * SUM_REGISTERS // GROUP
assert TILE_BYTES % (8 * SQUARE) == 0, "Transposes write whole squares of float64 into a tile."

#: Added to a number, this leaves its nearest whole number, plus float64's bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
#: ln 2 in two parts, of which the first has exact multiples.
_LOG_2, _LOG_2_REST = 0.693145751953125, 1.4286068203094173e-06
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
#: Below this, an exponential is not a normal float64.
_UNDERFLOW = -708.0

_rounding_bound = helper(rounding_bound)


@helper
def _exp(x: Any) -> Any:
    """eˣ for x ≤ 0, as 2ᵐ eʳ with |r| ≤ ½ ln 2, to within two units of the last place."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER)
    whole = rounded - _ROUNDER
    rest = multiply_add(whole, -_LOG_2_REST, multiply_add(whole, -_LOG_2, x))
    series = splat(_SERIES[0], x)
    for i in range(1, len(_SERIES)):
        series = multiply_add(series, rest, _SERIES[i])
    return if_greater(x, _UNDERFLOW, series * as_exponent(rounded), 0.0)


@helper
def leaders(scores: Array, n_classes: int) -> Any:
    """Each row's top score, its runner-up and its best class."""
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
def certain(ask: int, size: Any, leading: Any, slope: float, ceiling: float, curved: bool) -> Any:
    """Each row's best class, or DOUBTFUL."""
    top, second, best = leading
    if ask >= Ask.VALUES.value:
        return if_greater(LARGEST_SIZE, size + abs(top), best, DOUBTFUL)
    bound = _rounding_bound(size, top, slope, ceiling, curved)
    return if_greater(top - bound, second, best, DOUBTFUL)


@helper
def _finish(ask: int, scores: Array, n_classes: int, top: Any) -> Any:
    """Overwrite the scores as `asks.finish` would. Gives the totals."""
    totals = zeros(scores, TILE_BYTES)
    vectors = range(0, n_classes * lanes(top), lanes(top))
    if Ask.VERDICTS.value <= ask <= Ask.LOG_POSTERIORS.value:
        for at in vectors:
            gap = load(scores, at, top) - top
            share = _exp(gap)
            totals = totals + share
            if ask != Ask.VERDICTS.value:
                store(scores, at, share if ask == Ask.POSTERIORS.value else gap)
    if ask == Ask.LOG_POSTERIORS.value:
        logs = logarithm(totals)
        for at in vectors:
            store(scores, at, load(scores, at, top) - logs)
    elif ask == Ask.POSTERIORS.value or ask > Ask.VALUES.value:
        gain = splat(1.0 if ask == Ask.MAGNITUDES.value else 2.0, top)
        gain = totals**-1.0 if ask == Ask.POSTERIORS.value else gain
        for at in vectors:
            value = abs(load(scores, at, top) * gain)
            store(scores, at, value**0.5 if ask == Ask.DISTANCES.value else value)
    return totals


@helper
def deliver(
    ask: int,
    scores: Array,
    n_classes: int,
    top: Any,
    first: int,
    count: int,
    out: Array,
    pitch: int,
    totals: Array,
) -> None:
    """Write the values of `count` rows from `first` on: by columns `pitch` apart, else by rows."""
    width = lanes(top)
    sums = _finish(ask, scores, n_classes, top)
    if totals.size:
        store(totals, first, sums)
    if pitch:
        for k in range(n_classes):
            fetch(out, k * pitch + first + 2 * width, top)
            store_some(out, k * pitch + first, count, load(scores, k * width, top))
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
    """The arrays into which a kernel writes its answers for n rows."""

    def __init__(self, ask: Ask, n: int, n_classes: int, out: Array | None) -> None:
        """`out` is laid by column, or else by rows of at least SQUARE classes."""
        self.best = np.empty(round_up(n, TILE_BYTES // 4), np.int32)
        self.totals = np.empty(len(self.best) if ask is Ask.VERDICTS else 0)
        if out is None:
            rows = 0 if ask is Ask.LABELS else n
            out = np.empty((rows, n_classes), order=reducing_order(n_classes))
        by_row = n_classes >= SQUARE and out.strides[1] == out.itemsize
        #: All the rows, or else the first column, from which the others lie `pitch` apart.
        self.cells = out.ravel() if by_row else out[:, 0]
        self.pitch = 0 if by_row else out.strides[1] // out.itemsize
        self.scored = Scored(self.best[:n], out, self.totals[:n])


@kernel
def _softmax(cells: Array, n: int, n_classes: int, tile: Array) -> None:
    like = zeros(tile, TILE_BYTES)
    for first in range(0, n, lanes(like)):
        count = min(lanes(like), n - first)
        for k in range(n_classes):
            store(tile, k * lanes(like), load_some(cells, k * n + first, count, like))
        top = leaders(tile, n_classes)[0]
        deliver(Ask.POSTERIORS.value, tile, n_classes, top, first, count, cells, n, tile[:0])


def softmax(scores: Array) -> Array:
    """Posteriors in place of scores that no form gave. Without AVX-512, NumPy's exp is slow."""
    scores, (n, n_classes) = np.asfortranarray(scores, np.float64), scores.shape
    (tile,) = scratch((n_classes * TILE_BYTES // 8, np.float64))
    _softmax(scores.ravel("F"), n, n_classes, tile)
    return scores
