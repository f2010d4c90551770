"""What every rule is, and the simplest one: linear discriminant functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar, cast

import numpy as np

from discrim.data.matrix import Matrix
from discrim.errors import Unsupported
from discrim.graph import Node
from discrim.rules.arithmetic import centered, reducing_order, squared_norms
from discrim.util.arrays import AnyArray, Array
from discrim.util.records import Record

T = TypeVar("T")


class Rule(Record, ABC):
    """Discriminant functions g_k. A row goes to the first class of greatest score."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """How many scores a row gets."""

    @abstractmethod
    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores, (..., n, K), of float64 rows, (..., n, d). Passes over data use a backend."""

    def lower(self, x: Node) -> Node:
        """`evaluate` for one row, as a graph for export."""
        raise Unsupported(f"The scores of a {type(self).__name__} cannot be exported.")

    def polynomial(self) -> "PolynomialRule | None":
        """This rule, if it is linear or quadratic."""
        return None

    def linear(self) -> "LinearRule | None":
        """This rule, if it is linear."""
        return None


class PrimitiveRule(Rule):
    """A rule that the backends compute directly, with a bound on their rounding error."""

    if TYPE_CHECKING:

        @property
        def center(self) -> Array:
            """A point among the classes, about which rows are scored."""

        @property
        def bias(self) -> Array:
            """The constant term of each score."""

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    @property
    @abstractmethod
    def multiplications(self) -> int:
        """About how many multiply-adds a row's scores take."""

    @cached_property
    @abstractmethod
    def sensitivity(self) -> Array:
        """For each feature, a bound on how strongly rounding in it reaches the scores."""

    @abstractmethod
    def magnitudes(self, rows: Array, scores: Array) -> Array:
        """The size of the terms that were summed into each score."""

    @cached_property
    def suits_float32(self) -> bool:
        """Whether the rule's numbers lie well inside float32's range."""
        scales = self.sensitivity[self.sensitivity > 0]
        largest = max(np.abs(self.center).max(), scales.max(initial=0), 1 / scales.min(initial=1))
        return bool(largest < 1e15)

    @cached_property
    def most_sensitive(self) -> float:
        """The greatest sensitivity, squared: ‖z ∘ sensitivity‖² is at most ‖z‖² times this."""
        greatest = float(self.sensitivity.max(initial=0))
        return greatest * greatest

    def check_width(self, X: Matrix) -> None:
        """Raise IndexError unless the rows have the rule's features. Kernels rely on that."""
        if X.shape[1] != len(self.center):
            raise IndexError(
                f"The rows have {X.shape[1]} features, and the rule {len(self.center)}."
            )

    def prepared(self, prepare: Callable[..., T], *arguments: Any, key: Hashable = None) -> T:
        """`prepare(self, *arguments)`, computed once: a backend's own layout of the numbers.

        `key` stands for arguments that cannot be hashed.
        """
        key = (prepare, key or arguments)
        if key not in self._prepared:
            self._prepared[key] = prepare(self, *arguments)
        return cast(T, self._prepared[key])

    @cached_property
    def _prepared(self) -> dict[Hashable, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}


@dataclass(frozen=True, eq=False)
class ComposedRule(Rule):
    """A function of another rule's scores. Backends compute the base, and then apply the link."""

    base: Rule

    @property
    def n_outputs(self) -> int:
        return self.base.n_outputs

    @abstractmethod
    def link(self, scores: AnyArray) -> AnyArray:
        """This rule's scores from the base's, which may be overwritten."""

    def evaluate(self, rows: AnyArray) -> AnyArray:
        return self.link(self.base.evaluate(rows))

    def compose(self, X: Matrix, score: Callable[[Rule, Matrix], AnyArray]) -> AnyArray:
        """The scores of a block of rows, given a backend's way to `score` the base."""
        return self.link(score(self.base, X))


class PolynomialRule(PrimitiveRule):
    """A rule of degree one or two, whose boundaries are quadrics."""

    def polynomial(self) -> Self:
        return self

    @abstractmethod
    def restricted(self, origin: Array, basis: Array) -> Array:
        """H, (K, m + 1, m + 1), such that g_k(origin + u basis) = [1, u] H_k [1, u]ᵀ + bias_k."""

    @abstractmethod
    def hyperplane(self, a: int, b: int, origin: Array) -> tuple[Array, float] | None:
        """w and c with g_a − g_b = (x − origin) w + c, if the classes share any quadratic term."""


@dataclass(frozen=True, eq=False)
class LinearRule(PolynomialRule, tag="Linear"):
    """g(x) = (x − center) weights + bias."""

    center: Annotated[Array, "real d"]
    weights: Annotated[Array, "real d K"]
    bias: Annotated[Array, "log K"]

    def linear(self) -> Self:
        return self

    @property
    def multiplications(self) -> int:
        return self.weights.size

    def restricted(self, origin: Array, basis: Array) -> Array:
        forms = np.zeros((self.n_outputs, len(basis) + 1, len(basis) + 1))
        terms = np.vstack([origin - self.center, basis / 2]) @ self.weights
        forms[:, 0, :] = forms[:, :, 0] = terms.T
        return forms

    def hyperplane(self, a: int, b: int, origin: Array) -> tuple[Array, float]:
        w = self.weights[:, a] - self.weights[:, b]
        return w, float(self.bias[a] - self.bias[b]) + (origin - self.center) @ w

    @cached_property
    def sensitivity(self) -> Array:
        """s such that |z|·|w| ≤ ‖z ∘ s‖ for each class's w, in any units."""
        largest = np.abs(self.weights).max(axis=1, initial=0)
        relative = self.weights / np.where(largest > 0, largest, 1)[:, None]
        return np.asarray(largest * np.sqrt(squared_norms(relative.T).max(initial=0)))

    def evaluate(self, rows: AnyArray) -> AnyArray:
        return self.of_offsets(centered(rows, self.center))

    def lower(self, x: Node) -> Node:
        return ((x - self.center).named("centered") @ self.weights).named("linear") + self.bias

    def of_offsets(self, offsets: AnyArray) -> AnyArray:
        """The scores of rows less the center."""
        if isinstance(offsets, np.ndarray) and offsets.ndim == 2:
            scores = np.matmul(offsets, self.weights, order=reducing_order(len(self.bias)))
        else:
            scores = offsets @ self.weights
        scores += self.bias
        return scores

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        return np.asarray(np.abs(rows - self.center) @ np.abs(self.weights) + np.abs(scores))
