"""The nearest template, under a metric that gives no polynomial."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from discrim.errors import Unsupported
from discrim.graph import Node
from discrim.rules.arithmetic import measure_offsets, median_center
from discrim.rules.base import PrimitiveRule
from discrim.util.arrays import AnyArray, Array, namespace

Metric: TypeAlias = str | Callable[[Array, Array], float]


@dataclass(frozen=True, eq=False)
class NearestRule(PrimitiveRule):
    """g_k(x) = −distance(x, templates_k), by "manhattan", "chebyshev" or a function."""

    templates: Array  # (K, d)
    metric: Metric

    @property
    def multiplications(self) -> int:
        return 2 * self.templates.size

    @cached_property
    def center(self) -> Array:
        return median_center(self.templates)

    @cached_property
    def bias(self) -> Array:
        return np.zeros(len(self.templates))

    @cached_property
    def sensitivity(self) -> Array:
        """s such that ‖z‖₁ ≤ ‖z ∘ s‖."""
        return np.full_like(self.center, np.sqrt(len(self.center)))

    def evaluate(self, rows: AnyArray) -> AnyArray:
        if callable(self.metric):
            return -np.vectorize(self.metric, [float], signature="(d),(d)->()")(
                rows[..., None, :], self.templates
            )
        xp = namespace(rows)
        gather = xp.sum if self.metric == "manhattan" else xp.max
        return -measure_offsets(
            lambda offsets, _: gather(abs(offsets), axis=-1), rows, self.templates
        )

    def lower(self, x: Node) -> Node:
        if callable(self.metric):
            raise Unsupported(
                "A model whose metric is a function cannot be exported. Use a named one."
            )
        gaps = abs(x - self.templates)
        return -(gaps.sum() if self.metric == "manhattan" else gaps.max()).named("distances")

    def paired_distances(self, rows: Array, points: Array) -> Array:
        """The distance from each row to its own point."""
        if callable(self.metric):
            return np.array([self.metric(*pair) for pair in zip(rows, points, strict=True)], float)
        order = 1 if self.metric == "manhattan" else np.inf
        return np.asarray(np.linalg.norm(rows - points, order, axis=1))

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        return np.abs(scores)
