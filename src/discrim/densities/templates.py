"""One template for each class, under a metric, with no probability model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from discrim.backends.outputs import Output
from discrim.backends.scoring import compute_scores
from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.base import Capability, Estimate
from discrim.densities.gaussian import Gaussians
from discrim.errors import DataError
from discrim.graph import Node, where
from discrim.rules.arithmetic import squared_norms
from discrim.rules.base import LinearRule, Rule
from discrim.rules.nearest import Metric, NearestRule
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import AnyArray, Array, namespace
from discrim.util.records import Sizes, ensure
from discrim.util.text import listing
from discrim.util.threads import parallel_map


def templates_under(metric: Metric, points: Array, classes: Array) -> Estimate:
    """The estimate whose rule chooses the nearest of the points."""
    if metric == "euclidean":
        return EuclideanTemplates(points)
    if metric != "cosine":
        return MetricTemplates(points, metric)
    if (zero := ~points.any(axis=1)).any():
        raise DataError(
            f"The cosine metric needs a direction, but the template of "
            f"{listing('class', classes[zero])} is zero. Use another metric."
        )
    return CosineTemplates(points)


@dataclass(frozen=True, eq=False)
class Templates(Estimate):
    """Points to measure distances from."""

    capabilities = frozenset[Capability](["distances"])

    means: Annotated[Array, "real K d"]

    def own_scores(self, rows: Array, templates: Array) -> Array:
        """Each row's score for a template of its own, as leave-one-out moves them."""
        raise NotImplementedError


class EuclideanTemplates(Templates, tag="EuclideanTemplates"):
    """The nearest template is a linear rule."""

    @cached_property
    def _spheres(self) -> Gaussians:
        return Gaussians.spherical(self.means)

    def rule(self, log_priors: Array) -> Rule:
        return self._spheres.rule(np.zeros(len(self.means)))

    def distance_rule(self) -> QuadraticRule:
        return self._spheres.mahalanobis_rule


@dataclass(frozen=True, eq=False)
class MetricTemplates(Templates, tag="MetricTemplates"):
    """The score is minus the distance, by "manhattan", "chebyshev" or a function of two rows."""

    metric: Any

    def _check(self, sizes: Sizes) -> None:
        ensure(callable(self.metric) or self.metric in ("manhattan", "chebyshev"), "unknown metric")

    @cached_property
    def _rule(self) -> NearestRule:
        return NearestRule(self.means, self.metric)

    def rule(self, log_priors: Array) -> Rule:
        return self._rule

    def distances(self, X: Matrix, dtype: type = np.float64) -> AnyArray:
        return compute_scores(self._rule, X, Output.METRIC_DISTANCES, dtype)

    def lower(self, x: Node) -> Node:
        return self._rule.lower(x).square()

    def own_scores(self, rows: Array, templates: Array) -> Array:
        return -self._rule.paired_distances(rows, templates)


class CosineTemplates(Templates, tag="CosineTemplates"):
    """The least angle is a linear rule through the origin. The distance is 1 − cos θ."""

    @cached_property
    def _rule(self) -> LinearRule:
        n_classes, d = self.means.shape
        directions = np.ascontiguousarray(self.means.T / np.linalg.norm(self.means, axis=1))
        return LinearRule(np.zeros(d), directions, np.zeros(n_classes))

    @cached_property
    def _origin(self) -> Gaussians:
        return Gaussians.spherical(np.zeros((1, self.means.shape[1])))

    def rule(self, log_priors: Array) -> Rule:
        return self._rule

    def distances(self, X: Matrix, dtype: type = np.float64) -> AnyArray:
        """They are 1 for a row of zeros."""
        projections = compute_scores(self._rule, X, Output.PROJECTION, dtype)
        xp, norms = namespace(projections), self._origin.distances(X, dtype)
        factors = -1 / xp.where(norms > 0, norms, xp.ones_like(norms))
        if xp is not np:
            return abs(projections * factors + 1)

        def finish(rows: slice) -> None:
            part = projections[rows]
            part *= factors[rows]
            part += 1
            np.abs(part, out=part)

        parallel_map(finish, gen_batches(len(norms), max(256, (1 << 16) // len(self.means))))
        return projections

    def lower(self, x: Node) -> Node:
        norm = x.square().sum().sqrt()
        return (1 - self._rule.lower(x) / where(norm > 0, norm, 1)).square()

    def own_scores(self, rows: Array, templates: Array) -> Array:
        """NaN where a template has lost nearly all its length, and so its direction."""
        norms = np.linalg.norm(templates, axis=1)
        lost = norms**2 <= 1e-3 * squared_norms(self.means).min()
        return np.asarray(np.vecdot(rows, templates) / np.where(lost, np.nan, norms))
