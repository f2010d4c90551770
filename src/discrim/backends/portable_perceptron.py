"""The perceptron in plain NumPy, one row at a time, for when its kernels cannot be compiled."""

from typing import Any

import numpy as np

from discrim.data.matrix import Matrix, gen_batches
from discrim.rules.arithmetic import block_cells
from discrim.util.arrays import Array


class PortableLearner:
    """Makes the same updates as `fused.learners`. See `compiled.new_learner` for the arguments."""

    def __init__(
        self,
        values: Any,
        codes: Array,
        start: Array,
        center: Array,
        scales: Array,
        rates: tuple[float, float],
    ) -> None:
        self._X, self._codes = Matrix(values), codes
        self._center, self._scales = center, scales
        self._rate, self._bias_rate = rates
        # Of two classes, the first keeps a score of zero.
        self._n_fixed = int(len(start) == 2)
        self._weights = start - start[0] if self._n_fixed else start.copy()
        #: The sum of each update times its step number, from which the average follows.
        self._history = np.zeros_like(self._weights)
        self._step = 0

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number, and count the errors."""
        n_samples, n_features = self._X.shape
        n_errors = 0
        for run in gen_batches(n_samples, max(1, block_cells(self._center) // n_features)):
            start = (first + run.start * stride) % n_samples
            rows = (start + stride * np.arange(run.stop - run.start)) % n_samples
            standardized = (self._X.dense(rows) - self._center) * self._scales
            for row, y_true in zip(standardized, self._codes[rows].tolist(), strict=True):
                n_errors += self._visit(row, y_true)
                self._step += 1
        return n_errors

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The d × K weights on x − center and the biases: the latest, or their average."""
        weights = self._weights - averaged / self._step * self._history
        return (weights[:, :-1] * self._scales).T, weights[:, -1]

    def _visit(self, row: Array, y_true: int) -> bool:
        """Update the weights if a rival class scores at least as high, and say whether one did."""
        scores = self._weights[:, :-1] @ row + self._weights[:, -1]
        true_score, scores[y_true] = scores[y_true], -np.inf
        rival = len(scores) - 1 - int(scores[::-1].argmax())  # A tie goes to the last class.
        if scores[rival] < true_score:
            return False
        update = self._rate * np.append(row, self._bias_rate)
        for k, change in ((y_true, update), (rival, -update)):
            if k >= self._n_fixed:
                self._weights[k] += change
                self._history[k] += change * self._step
        return True
