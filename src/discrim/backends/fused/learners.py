"""The perceptron's weights during training, laid out for the dense or the sparse epoch."""

from typing import Any

import numpy as np

from discrim.backends.fused.compiler import aligned_zeros, read_only, round_up
from discrim.backends.fused.csr import csr_arrays, padded
from discrim.backends.fused.epochs import (
    ALONG,
    BIAS,
    DRIFT,
    DenseState,
    Schedule,
    SparseState,
    dense_epoch,
    sparse_epoch,
)
from discrim.backends.fused.strided import LANES, flat
from discrim.backends.sums import check_indices
from discrim.util.arrays import Array, is_sparse


class FusedLearner:
    """A perceptron in training.

    An error adds rate·u to the weights of the true class and subtracts it from those of the best
    rival. It does the same to their biases with rate·bias_rate.
    """

    def __init__(
        self, epoch: Any, X: Any, codes: Array, state: Any, rates: Any, row_cost: int
    ) -> None:
        self._epoch, self._X, self._codes, self._state = epoch, X, codes, state
        self._rates = tuple(map(float, rates))
        # Calls are kept short enough for Ctrl-C.
        self._time, self._rows_per_call = 0, max(1, (1 << 27) // row_cost)
        # An empty call compiles the kernel, while a failure can still fall back to NumPy.
        self._train(0, 0, 0)

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number, and count the errors."""
        n_errors, n = 0, len(self._codes)
        for done in range(0, n, self._rows_per_call):
            n_steps = min(self._rows_per_call, n - done)
            n_errors += self._train((first + done * stride) % n, stride % n, n_steps)
        return n_errors

    def _train(self, first: int, stride: int, n_steps: int) -> int:
        schedule = Schedule(first, stride, n_steps, self._time, *self._rates)
        self._time += n_steps
        return int(self._epoch(self._X, self._codes, schedule, self._state))

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The d × K weights on x − center and the biases: the last, or their average."""
        return self._less_history(averaged / self._time)

    def _less_history(self, fraction: float) -> tuple[Array, Array]:
        raise NotImplementedError


class _DenseLearner(FusedLearner):
    """Holds each class's weights on u, padded to whole vectors, and then the biases."""

    def __init__(
        self, values: Array, codes: Array, start: Array, center: Array, scales: Array, rates: Any
    ) -> None:
        n_classes, width = len(start), round_up(len(center), LANES)
        self._scales, self._shape = scales, (n_classes, width)
        self._weights, self._history = (aligned_zeros(n_classes * (width + 1)) for _ in range(2))
        matrix, biases = self._parts(self._weights)
        matrix[:], biases[:] = start[:, :-1], start[:, -1]
        padded_center, padded_scales, standardized = (aligned_zeros(width) for _ in range(3))
        padded_center[: len(center)], padded_scales[: len(center)] = center, scales
        state = DenseState(
            center=padded_center,
            scales=padded_scales,
            weights=self._weights,
            history=self._history,
            standardized=standardized,
            scores=np.zeros(n_classes),
        )
        super().__init__(dense_epoch, flat(values), codes, state, rates, n_classes * width)

    def _less_history(self, fraction: float) -> tuple[Array, Array]:
        matrix, biases = self._parts(self._weights - fraction * self._history)
        return (matrix * self._scales).T, biases

    def _parts(self, packed: Array) -> tuple[Array, Array]:
        matrix, biases = packed[: -self._shape[0]], packed[-self._shape[0] :]
        return matrix.reshape(self._shape)[:, : len(self._scales)], biases


class _SparseLearner(FusedLearner):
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
        state = SparseState(
            origin_squared_norm=float(origin @ origin),
            lines=lines,
            classes=self._classes,
            initial_sums=padded(np.zeros(n_classes + 1)),
            sums=padded(np.zeros(n_classes + 1)),
            scores=np.zeros(n_classes),
        )
        super().__init__(sparse_epoch, csr_arrays(values), codes, state, rates, 64 * n_classes)

    def _less_history(self, fraction: float) -> tuple[Array, Array]:
        drift, biases = (
            self._classes[:, at] - fraction * self._classes[:, at + 1] for at in (DRIFT, BIAS)
        )
        matrix = np.outer(self._table[:, 1], drift)
        last, history = np.hsplit(self._table[:, 2:], 2)
        matrix[:, -last.shape[1] :] += last - fraction * history
        return matrix, biases


def new_learner(
    values: Any,
    codes: Array,
    start: Array,
    center: Array,
    scales: Array,
    rates: tuple[float, float],
) -> FusedLearner:
    """A learner for these rows. `start` holds the K × (d + 1) initial weights, biases last."""
    if values.shape != (len(codes), len(center)):
        raise IndexError(f"The rows have shape {values.shape}, not {(len(codes), len(center))}.")
    check_indices(codes, len(start), "class code")
    kind = _SparseLearner if is_sparse(values) else _DenseLearner
    start = start - start[0] if len(start) == 2 else start
    return kind(values, read_only(codes), start, center, scales, rates)
