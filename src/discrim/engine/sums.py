"""What an accumulation pass is asked for, and what it gives."""

from typing import Literal, NamedTuple, TypeAlias

from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix

#: How much scatter to keep: each class's diagonal, the pooled matrix too, or each class's matrix.
Scatter: TypeAlias = Literal["diagonal", "pooled", "per-class"]


def matrix_count(scatter: Scatter, n_classes: int) -> int:
    """How many d × d matrices that much scatter takes."""
    return {"diagonal": 0, "pooled": 1, "per-class": n_classes}[scatter]


class Tally(NamedTuple):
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
