"""The perceptron's epoch. Each update depends on the last, so there is no portable twin.

Rows are standardized as they are read, to u = (x − center) ∘ scales. Beside the weights, the
kernels keep `history`, the sum of every update times the time at which it was made, from which
the average of the weights over time follows.
"""

from typing import Any

import numpy as np

from discrim.engine.fused.cells import LANE_BYTES, LANES, WIDE_BYTES, load_some
from discrim.engine.fused.compiler import helper, kernel
from discrim.engine.fused.stored import fetch_row, sum_rows
from discrim.engine.fused.vectors import (
    convert,
    lanes,
    load,
    multiply_add,
    prefetch,
    store,
    total,
    zeros,
)
from discrim.inputs.arrays import Array

#: How many rows ahead memory is fetched.
AHEAD = 12
#: What the sparse kernel keeps of each class. The drift and the bias are followed by their history.
ALONG, DRIFT, BIAS = 0, 1, 3


@helper
def _rival(scores: Array, truth: int) -> int:
    """The best other class if it scores at least as high as the true one, else −1."""
    rival, highest = -1, scores[truth]
    for k in range(scores.size):
        beats = (k != truth) & (scores[k] >= highest)
        rival, highest = k if beats else rival, scores[k] if beats else highest
    return rival


@helper
def _fixed_classes(scores: Array) -> int:
    """Of two classes, the first keeps a score of zero, so that the second's is f(x)."""
    return 1 if scores.size == 2 else 0


@helper
def _next_row(row: int, stride: int, n: int) -> int:
    return row + stride - n * (row + stride >= n)


@helper
def _dot(unit: Array, weights: Array, at: int) -> Any:
    """The product of a row with the weights from `at` on."""
    wide, narrow = zeros(unit, WIDE_BYTES), zeros(unit, LANE_BYTES)
    whole = unit.size - unit.size % lanes(wide) if unit.size > 2 * lanes(wide) else 0
    for j in range(0, whole, lanes(wide)):
        wide = multiply_add(load(unit, j, wide), load(weights, at + j, wide), wide)
    for j in range(whole, unit.size, LANES):
        narrow = multiply_add(load(unit, j, narrow), load(weights, at + j, narrow), narrow)
    return total(narrow) + total(wide) if whole else total(narrow)


@kernel
def dense_epoch(
    cells: Array,
    n: int,
    d: int,
    row_step: int,
    column_step: int,
    codes: Array,
    row: int,
    stride: int,
    count: int,
    time: int,
    rate: float,
    bias_rate: float,
    center: Array,
    scales: Array,
    weights: Array,
    history: Array,
    unit: Array,
    scores: Array,
) -> int:
    like, width, mistakes = zeros(weights, LANE_BYTES), unit.size, 0
    biases, coming = scores.size * width, (row + AHEAD * stride) % n
    fixed = _fixed_classes(scores)
    for step in range(time, time + count):
        prefetch(codes, coming)
        if column_step == 1:
            for j in range(0, d, LANES):
                prefetch(cells, coming * row_step + j)
                values = convert(load_some(cells, row * row_step + j, d - j, like), unit)
                store(unit, j, (values - load(center, j, like)) * load(scales, j, like))
            prefetch(cells, coming * row_step + d - 1)
        else:
            for j in range(d):
                prefetch(cells, coming + j * column_step)
                unit[j] = (cells[row + j * column_step] - center[j]) * scales[j]
        for k in range(fixed, scores.size):
            scores[k] = _dot(unit, weights, k * width) + weights[biases + k]
        truth: Any = np.intp(codes[row])
        rival = _rival(scores, truth)
        if rival >= 0:
            mistakes += 1
            for k, change in ((truth, rate), (rival, -rate)):
                if k < fixed:
                    continue
                for j in range(0, width, LANES):
                    at, values = k * width + j, load(unit, j, like)
                    store(weights, at, multiply_add(values, change, load(weights, at, like)))
                    store(history, at, multiply_add(values, change * step, load(history, at, like)))
                weights[biases + k] += change * bias_rate
                history[biases + k] += change * bias_rate * step
        row, coming = _next_row(row, stride, n), _next_row(coming, stride, n)
    return mistakes


@kernel
def sparse_epoch(
    data: Array,
    indices: Array,
    starts: Array,
    codes: Array,
    row: int,
    stride: int,
    count: int,
    time: int,
    rate: float,
    bias_rate: float,
    length: float,
    lines: Array,
    classes: Array,
    nothing: Array,
    sums: Array,
    scores: Array,
) -> int:
    """See `learners._SparseLearner`. `length` is that of the origin, squared."""
    n, mistakes, fixed = codes.size, 0, _fixed_classes(scores)
    n_sums, coming = 1 + scores.size - fixed, (row + AHEAD // 2 * stride) % n
    form = lines, nothing[:0], 2 * n_sums, nothing, n_sums
    for step in range(time, time + count):
        following, start, stop = _next_row(row, stride, n), starts[row], starts[row + 1]
        prefetch(starts, _next_row(coming, stride, n))
        prefetch(codes, coming)
        fetch_row(data, indices, starts, coming)
        only, ahead = starts[row : row + 2], starts[following] - start
        sum_rows(data, indices, only, ahead, *form, sums, np.intp(0), sums[-1:])
        along = sums[0]
        for k in range(fixed, scores.size):
            own = classes[k]
            scores[k] = sums[1 + k - fixed] + own[DRIFT] * (along + length) + own[ALONG] + own[BIAS]
        truth: Any = np.intp(codes[row])
        rival = _rival(scores, truth)
        if rival >= 0:
            mistakes += 1
            for k, change in ((truth, rate), (rival, -rate)):
                if k < fixed:
                    continue
                for at in range(np.uintp(start), np.uintp(stop)):
                    line = indices[at] * 2 * n_sums
                    amount = change * data[at] * lines[np.uintp(line)]
                    lines[np.uintp(line + 2 + k - fixed)] += amount
                    lines[np.uintp(line + 1 + n_sums + k - fixed)] += amount * step
                own = classes[k]
                own[ALONG] += change * along
                for at, amount in ((DRIFT, change), (BIAS, change * bias_rate)):
                    own[at] += amount
                    own[at + 1] += amount * step
        row, coming = following, _next_row(coming, stride, n)
    return mistakes
