"""The perceptron's epoch. Each update depends on the last, so it runs on one thread.

Rows are standardized as they are read, to u = (x − center) ∘ scales. Beside the weights, the
kernels keep `history`, the sum of every update times the time at which it was made, from which
the average of the weights over time follows.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import helper, kernel
from discrim.backends.fused.csr import CsrArrays, fetch_row, sum_rows
from discrim.backends.fused.simd import (
    convert,
    lanes,
    load,
    multiply_add,
    prefetch,
    store,
    total,
    zeros,
)
from discrim.backends.fused.strided import LANE_BYTES, LANES, WIDE_BYTES, StridedBlock, load_some
from discrim.util.arrays import Array

#: How many rows ahead memory is prefetched.
AHEAD = 12
#: What the sparse kernel keeps of each class. The drift and the bias are followed by their history.
ALONG, DRIFT, BIAS = 0, 1, 3


class Schedule(NamedTuple):
    """The rows to visit, first, first + stride, ... modulo their number, and the learning rates."""

    first: int
    stride: int
    n_steps: int
    #: How many rows were visited before these.
    time: int
    rate: float
    bias_rate: float


class DenseState(NamedTuple):
    """The perceptron on dense rows. Each vector of features is padded to a multiple of LANES."""

    center: Array
    scales: Array
    #: Each class's weights on u, and then the biases.
    weights: Array
    history: Array
    #: Work arrays for one row.
    standardized: Array
    scores: Array


class SparseState(NamedTuple):
    """The perceptron on sparse rows. See `learners._SparseLearner`."""

    origin_squared_norm: float
    #: The values of each column, and those of each class.
    lines: Array
    classes: Array
    #: The initial value of `sums`, which is zero.
    initial_sums: Array
    #: Work arrays for one row.
    sums: Array
    scores: Array


@helper
def _rival(scores: Array, y_true: int) -> int:
    """The best other class if it scores at least as high as the true one, else −1."""
    rival, highest = -1, scores[y_true]
    for k in range(scores.size):
        beats = (k != y_true) & (scores[k] >= highest)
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
def _dot(u: Array, weights: Array, at: int) -> Any:
    """The product of a row with the weights from `at` on."""
    wide, narrow = zeros(u, WIDE_BYTES), zeros(u, LANE_BYTES)
    whole = u.size - u.size % lanes(wide) if u.size > 2 * lanes(wide) else 0
    for j in range(0, whole, lanes(wide)):
        wide = multiply_add(load(u, j, wide), load(weights, at + j, wide), wide)
    for j in range(whole, u.size, LANES):
        narrow = multiply_add(load(u, j, narrow), load(weights, at + j, narrow), narrow)
    return total(narrow) + total(wide) if whole else total(narrow)


@kernel
def dense_epoch(block: StridedBlock, codes: Array, schedule: Schedule, state: DenseState) -> int:
    """Train on the scheduled rows of a dense block. Returns the number of errors."""
    X, n, d, row_stride, column_stride = block
    row, stride, n_steps, time, rate, bias_rate = schedule
    center, scales, weights, history, u, scores = state
    like, width, n_errors = zeros(weights, LANE_BYTES), u.size, 0
    biases, upcoming = scores.size * width, (row + AHEAD * stride) % n
    n_fixed = _fixed_classes(scores)
    for step in range(time, time + n_steps):
        prefetch(codes, upcoming)
        if column_stride == 1:
            for j in range(0, d, LANES):
                prefetch(X, upcoming * row_stride + j)
                values = convert(load_some(X, row * row_stride + j, d - j, like), u)
                store(u, j, (values - load(center, j, like)) * load(scales, j, like))
            prefetch(X, upcoming * row_stride + d - 1)
        else:
            for j in range(d):
                prefetch(X, upcoming + j * column_stride)
                u[j] = (X[row + j * column_stride] - center[j]) * scales[j]
        for k in range(n_fixed, scores.size):
            scores[k] = _dot(u, weights, k * width) + weights[biases + k]
        y_true: Any = np.intp(codes[row])
        rival = _rival(scores, y_true)
        if rival >= 0:
            n_errors += 1
            for k, change in ((y_true, rate), (rival, -rate)):
                if k < n_fixed:
                    continue
                for j in range(0, width, LANES):
                    at, values = k * width + j, load(u, j, like)
                    store(weights, at, multiply_add(values, change, load(weights, at, like)))
                    store(history, at, multiply_add(values, change * step, load(history, at, like)))
                weights[biases + k] += change * bias_rate
                history[biases + k] += change * bias_rate * step
        row, upcoming = _next_row(row, stride, n), _next_row(upcoming, stride, n)
    return n_errors


@kernel
def sparse_epoch(matrix: CsrArrays, codes: Array, schedule: Schedule, state: SparseState) -> int:
    """Train on the scheduled rows of a CSR matrix. Returns the number of errors."""
    data, indices, indptr = matrix
    row, stride, n_steps, time, rate, bias_rate = schedule
    origin_squared_norm, lines, classes, initial_sums, sums, scores = state
    n, n_errors, n_fixed = codes.size, 0, _fixed_classes(scores)
    n_sums, upcoming = 1 + scores.size - n_fixed, (row + AHEAD // 2 * stride) % n
    terms = lines, initial_sums[:0], 2 * n_sums, initial_sums, n_sums
    for step in range(time, time + n_steps):
        following, start, stop = _next_row(row, stride, n), indptr[row], indptr[row + 1]
        prefetch(indptr, _next_row(upcoming, stride, n))
        prefetch(codes, upcoming)
        fetch_row(data, indices, indptr, upcoming)
        row_indptr, ahead = indptr[row : row + 2], indptr[following] - start
        sum_rows(data, indices, row_indptr, ahead, *terms, sums, np.intp(0), sums[-1:])
        dot_origin = sums[0]
        for k in range(n_fixed, scores.size):
            of_class = classes[k]
            drift = of_class[DRIFT] * (dot_origin + origin_squared_norm)
            scores[k] = sums[1 + k - n_fixed] + drift + of_class[ALONG] + of_class[BIAS]
        y_true: Any = np.intp(codes[row])
        rival = _rival(scores, y_true)
        if rival >= 0:
            n_errors += 1
            for k, change in ((y_true, rate), (rival, -rate)):
                if k < n_fixed:
                    continue
                for at in range(np.uintp(start), np.uintp(stop)):
                    line = indices[at] * 2 * n_sums
                    amount = change * data[at] * lines[np.uintp(line)]
                    lines[np.uintp(line + 2 + k - n_fixed)] += amount
                    lines[np.uintp(line + 1 + n_sums + k - n_fixed)] += amount * step
                of_class = classes[k]
                of_class[ALONG] += change * dot_origin
                for at, amount in ((DRIFT, change), (BIAS, change * bias_rate)):
                    of_class[at] += amount
                    of_class[at + 1] += amount * step
        row, upcoming = following, _next_row(upcoming, stride, n)
    return n_errors
