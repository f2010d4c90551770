"""The perceptron's weights during training, laid out for the dense or the sparse epoch."""

from typing import Any

import numpy as np

from discrim.engine.fused.cells import LANES, flat
from discrim.engine.fused.compiler import aligned_zeros, read_only, round_up
from discrim.engine.fused.epochs import ALONG, BIAS, DRIFT, dense_epoch, sparse_epoch
from discrim.engine.fused.stored import padded
from discrim.inputs.arrays import Array, is_sparse


class Learner:
    """A linear machine in training. A mistake adds rate·u to the true class and takes it from
    the best rival, and does the same to their biases with rate·bias_rate."""

    def __init__(
        self, epoch: Any, rows: tuple[Any, ...], state: tuple[Any, ...], row_cost: int
    ) -> None:
        self._epoch, self._rows, self._state = epoch, rows, state
        self._time, self._call_rows = 0, max(1, (1 << 27) // row_cost)

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number. Gives the mistakes."""
        mistakes, n = 0, len(self._rows[-1])
        for done in range(0, n, self._call_rows):
            count, row = min(self._call_rows, n - done), (first + done * stride) % n
            mistakes += self._epoch(*self._rows, row, stride, count, self._time, *self._state)
            self._time += count
        return mistakes

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The d × K weights on x − center and the biases: the last, or their average."""
        return self._less_history(averaged / self._time)

    def _less_history(self, share: float) -> tuple[Array, Array]:
        raise NotImplementedError


class _DenseLearner(Learner):
    """Holds each class's weights on u, padded to whole vectors, and then the biases."""

    def __init__(
        self, values: Array, codes: Array, start: Array, center: Array, scales: Array, rates: Any
    ) -> None:
        n_classes, width = len(start), round_up(len(center), LANES)
        self._scales, self._shape = scales, (n_classes, width)
        self._weights, self._history = (aligned_zeros(n_classes * (width + 1)) for _ in range(2))
        matrix, biases = self._parts(self._weights)
        matrix[:], biases[:] = start[:, :-1], start[:, -1]
        wide_center, wide_scales, unit = (aligned_zeros(width) for _ in range(3))
        wide_center[: len(center)], wide_scales[: len(center)] = center, scales
        state = wide_center, wide_scales, self._weights, self._history, unit, np.zeros(n_classes)
        super().__init__(dense_epoch, (*flat(values), codes), (*rates, *state), n_classes * width)

    def _less_history(self, share: float) -> tuple[Array, Array]:
        matrix, biases = self._parts(self._weights - share * self._history)
        return (matrix * self._scales).T, biases

    def _parts(self, packed: Array) -> tuple[Array, Array]:
        matrix, biases = packed[: -self._shape[0]], packed[-self._shape[0] :]
        return matrix.reshape(self._shape)[:, : len(self._scales)], biases


class _SparseLearner(Learner):
    """Here u = x ∘ scales + origin, whose second term is dense.

    So a class's weights on u are held as w + drift·origin, with w·origin kept up to date. Each
    column has a line: scale², scale·origin, scale·w for each class that learns, and the history
    of those.
    """

    def __init__(
        self, values: Any, codes: Array, start: Array, center: Array, scales: Array, rates: Any
    ) -> None:
        n_classes, origin = len(start), -center * scales
        learning = (start[int(n_classes == 2) :, :-1] * scales).T
        table = np.column_stack([scales**2, scales * origin, learning, 0 * learning])
        lines = padded(table)
        self._table = lines[: table.size].reshape(table.shape)
        self._classes = np.zeros((n_classes, 5))
        self._classes[:, ALONG], self._classes[:, BIAS] = start[:, :-1] @ origin, start[:, -1]
        rows = *map(read_only, (values.data, values.indices, values.indptr)), codes
        work = *(padded(np.zeros(n_classes + 1)) for _ in range(2)), np.zeros(n_classes)
        state = *rates, float(origin @ origin), lines, self._classes, *work
        super().__init__(sparse_epoch, rows, state, 64 * n_classes)

    def _less_history(self, share: float) -> tuple[Array, Array]:
        drift, biases = (
            self._classes[:, at] - share * self._classes[:, at + 1] for at in (DRIFT, BIAS)
        )
        matrix = np.outer(self._table[:, 1], drift)
        last, history = np.hsplit(self._table[:, 2:], 2)
        matrix[:, -last.shape[1] :] += last - share * history
        return matrix, biases


def new_learner(
    values: Any,
    codes: Array,
    start: Array,
    center: Array,
    scales: Array,
    rates: tuple[float, float],
) -> Learner:
    """A learner for these rows. `start` holds the K × (d + 1) first weights on u, biases last."""
    kind = _SparseLearner if is_sparse(values) else _DenseLearner
    start = start - start[0] if len(start) == 2 else start
    return kind(values, read_only(codes), start, center, scales, rates)
