"""What an accumulation pass is asked for, and what it gives."""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple

import numpy as np

from discrim.data.matrix import Matrix, first_out_of_range, gen_batches
from discrim.errors import DataError
from discrim.registry import Scatter
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE

_SMALLEST_NORMAL = float(np.finfo(np.float64).smallest_normal)


def matrix_count(scatter: Scatter, n_classes: int) -> int:
    """How many d × d matrices that much scatter takes."""
    return {"diagonal": 0, "pooled": 1, "per-class": n_classes}[scatter]


class AccumulationInput(NamedTuple):
    """Rows to sum by class. A row of zero weight is passed over."""

    X: Matrix
    codes: Array  # (n,) int32
    weights: Array | None  # (n,)
    pivots: Array  # (K, d): a row of each class
    scatter: Scatter

    @property
    def n_matrices(self) -> int:
        """How many d × d sums are asked for."""
        return matrix_count(self.scatter, len(self.pivots))


class Sums(NamedTuple):
    """Float64 sums by class over z = x − pivot."""

    counts: Array  # (K,): rows of positive weight
    weights: Array  # (K,): Σ w
    first: Array  # (K, d): Σ w z
    second: Array  # (K, d): Σ w z ∘ z
    products: Array  # (n_matrices, d, d): Σ w zᵀz


def check_indices(indices: Array, size: int, what: str) -> None:
    """Raise IndexError unless every index lies in range(size). Kernels check none themselves."""
    if (position := first_out_of_range(indices, size)) is not None:
        raise IndexError(f"The {what} {indices[position]} is not between 0 and {size - 1}.")


def checked(accumulate: Callable[[AccumulationInput], Sums]) -> Callable[[AccumulationInput], Sums]:
    """Decorate an accumulation pass with the checks of its input and of float64's range."""

    @wraps(accumulate)
    def call(request: AccumulationInput) -> Sums:
        _check_shapes(request)
        check_indices(request.codes, len(request.pivots), "class code")
        sums = accumulate(request)
        _check_magnitudes(request, sums)
        if request.weights is not None:
            _check_class_weights(sums)
        return sums

    return call


def _check_shapes(request: AccumulationInput) -> None:
    n_weights = len(request.codes if request.weights is None else request.weights)
    if request.X.shape != (len(request.codes), request.pivots.shape[1]) or n_weights != len(
        request.codes
    ):
        raise IndexError(
            f"Rows of shape {request.X.shape} do not match {len(request.codes)} class codes, "
            f"{n_weights} weights and pivots of shape {request.pivots.shape}."
        )


def _check_magnitudes(request: AccumulationInput, sums: Sums) -> None:
    """Refuse a value beyond MAX_MAGNITUDE. The rows are read again only if the sums allow one."""
    X, weights = request.X, request.weights
    least_weight = 1.0 if weights is None else float(weights.min(where=weights > 0, initial=np.inf))
    # Each term w z² is at most its sum, which bounds z = x − pivot.
    farthest = (abs(float(sums.second.max(initial=0))) / least_weight) ** 0.5
    if float(np.abs(request.pivots).max(initial=0)) + farthest > MAX_MAGNITUDE:
        for run in gen_batches(X.shape[0], max(1, (1 << 20) // X.shape[1])):
            counted = slice(None) if weights is None else weights[run] > 0
            rows = np.arange(run.start, run.stop)[counted]
            X.check(X.dense(run)[counted], rows, missing_ok=True)


def _check_class_weights(sums: Sums) -> None:
    """Refuse a class whose total weight is subnormal, since its sums have lost their digits."""
    least = sums.weights.min(where=sums.weights > 0, initial=np.inf)
    if least < _SMALLEST_NORMAL:
        raise DataError(
            f"The weights of a class sum to {least:.3g}, which is too small to compute with in "
            "float64. Multiply the weights by a constant, or set those to zero."
        )
