"""The perceptron's epoch. Each update depends on the last, so there is no portable twin.

Rows are standardized as they are read, to u = (x − center) ∘ scales. Beside the weights, the
kernels keep `history`, the sum of every update times the time at which it was made, from which
the average of the weights over time follows.
"""

from typing import Any

import numpy as np

from discrim.engine.fused.cells import LANE_BYTES, LANES, flat, load_some
from discrim.engine.fused.compiler import aligned_zeros, helper, kernel, read_only, round_up
from discrim.engine.fused.vectors import convert, load, multiply_add, prefetch, store, total, zeros
from discrim.inputs.arrays import Array, is_sparse

#: How many rows ahead memory is fetched.
AHEAD = 12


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


@kernel
def _dense_epoch(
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
            products = like
            for j in range(0, width, LANES):
                products = multiply_add(
                    load(unit, j, like), load(weights, k * width + j, like), products
                )
            scores[k] = total(products) + weights[biases + k]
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
def _sparse_epoch(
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
    origin: Array,
    scales: Array,
    weights: Array,
    history: Array,
    drift: Array,
    scores: Array,
) -> int:
    """Here u = x ∘ scales + origin, whose second term is dense.

    So class k's weights are held as weights_k + drift[k, 0]·origin, and its history likewise with
    drift[k, 1]. drift[k, 2] keeps weights_k·origin. A column's weights lie together.
    """
    width, mistakes, length = origin.size, 0, 0.0
    biases, fixed = scores.size * width, _fixed_classes(scores)
    for j in range(width):
        length += origin[j] ** 2
    for step in range(time, time + count):
        along = second = 0.0
        for k in range(scores.size):
            scores[k] = weights[biases + k] + drift[k, 2]
        coming = _next_row(row, stride, codes.size)
        prefetch(starts, _next_row(coming, stride, codes.size))
        for at in range(starts[coming], starts[coming + 1], LANES):
            prefetch(data, at)
            prefetch(indices, at)
        for at in range(starts[row], starts[row + 1]):
            column = np.uintp(indices[np.uintp(at)])
            value, own = (
                data[np.uintp(at)] * scales[column],
                weights[column * np.uintp(scores.size) :],
            )
            along += value * origin[column]
            if fixed:
                second += value * own[1]
                continue
            prefetch(weights, indices[min(at + AHEAD, indices.size - 1)] * scores.size)
            for k in range(scores.size):
                scores[k] += value * own[k]
        scores[1] += second
        for k in range(scores.size):
            scores[k] += drift[k, 0] * (along + length)
        truth: Any = np.intp(codes[row])
        rival = _rival(scores, truth)
        if rival >= 0:
            mistakes += 1
            for k, change in ((truth, rate), (rival, -rate)):
                if k < fixed:
                    continue
                for at in range(starts[row], starts[row + 1]):
                    column = np.uintp(indices[np.uintp(at)])
                    cell, value = (
                        np.uintp(np.intp(column) * scores.size + k),
                        data[np.uintp(at)] * scales[column],
                    )
                    weights[cell] += change * value
                    history[cell] += change * value * step
                drift[k, 0] += change
                drift[k, 1] += change * step
                drift[k, 2] += change * along
                weights[biases + k] += change * bias_rate
                history[biases + k] += change * bias_rate * step
        row = coming
    return mistakes


class Learner:
    """A linear machine in training. A mistake adds rate·u to the true class and takes it from
    the best rival, and does the same to their biases with rate·bias_rate."""

    def __init__(
        self,
        values: Any,
        codes: Array,
        start: Array,
        center: Array,
        scales: Array,
        rates: tuple[float, float],
    ) -> None:
        """`start` holds the K × (d + 1) first weights, with the biases last."""
        self._n_classes, self._d = len(start), len(center)
        self._order: Any = "F" if is_sparse(values) else "C"
        width = round_up(self._d, LANES)
        self._weights, self._history = (aligned_zeros(len(start) * (width + 1)) for _ in range(2))
        matrix, biases = self._parts(self._weights)
        start = start - start[0] if len(start) == 2 else start
        matrix[:], biases[:] = start[:, :-1], start[:, -1]
        self._drift, self._origin, self._time = np.zeros((len(start), 3)), -center * scales, 0
        self._drift[:, 2] = matrix @ self._origin
        padded = np.zeros((3, width))
        padded[:, : self._d] = center, scales, self._origin
        if is_sparse(values):
            self._epoch: Any = _sparse_epoch
            self._rows: Any = (
                *map(read_only, (values.data, values.indices, values.indptr, codes)),
            )
            shift, scratch = padded[2], self._drift
        else:
            self._epoch, self._rows = _dense_epoch, (*flat(values), read_only(codes))
            shift, scratch = padded[0], aligned_zeros(width)
        self._state = (
            *rates,
            shift,
            padded[1],
            self._weights,
            self._history,
            scratch,
            np.zeros(len(start)),
        )
        self._n = len(codes)
        self._call_rows = max(1, (1 << 27) // (len(start) * (64 if is_sparse(values) else width)))

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number. Gives the mistakes."""
        mistakes = 0
        for done in range(0, self._n, self._call_rows):
            count, row = min(self._call_rows, self._n - done), (first + done * stride) % self._n
            mistakes += self._epoch(*self._rows, row, stride, count, self._time, *self._state)
            self._time += count
        return mistakes

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The K × d weights on standardized rows and the biases: the last, or their average."""
        share = averaged / self._time
        matrix, biases = self._parts(self._weights - share * self._history)
        drift = self._drift[:, 0] - share * self._drift[:, 1]
        return matrix + np.outer(drift, self._origin), biases

    def _parts(self, packed: Array) -> tuple[Array, Array]:
        matrix = packed[: -self._n_classes].reshape((self._n_classes, -1), order=self._order)
        return matrix[:, : self._d], packed[-self._n_classes :]
