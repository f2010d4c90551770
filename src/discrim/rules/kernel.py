"""The rule of flexible discriminant analysis: sums of radial functions of the normal scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from discrim.data.matrix import gen_batches
from discrim.graph import Node, where
from discrim.rules.base import Rule
from discrim.util.arrays import Array
from discrim.util.records import Record, Sizes, ensure

#: Added to every squared distance, so that the root is smooth and rounding is harmless at zero.
SMOOTHING = 1e-5
#: Standardized values are clipped here, so that their squares stay finite.
LARGEST_Z = 1e100
#: The kernel is taken for this many centers at a time, so that its values stay in the cache.
_CENTERS_PER_TILE = 256


def squared_distances(rows: Array, centers: Array, offset: float = 0.0) -> Array:
    """‖row − center‖² + offset for every pair, from one matrix product."""
    return np.asarray(_lifted_rows(rows) @ _lifted_centers(centers, offset).T)


def _lifted_rows(rows: Array) -> Array:
    norms = np.square(rows).sum(axis=-1, keepdims=True)
    return np.concatenate([rows, norms, np.ones_like(norms)], axis=-1)


def _lifted_centers(centers: Array, offset: float) -> Array:
    norms = np.square(centers).sum(axis=1)
    return np.column_stack([-2 * centers, np.ones(len(centers)), norms + offset])


def kernel(rows: Array, centers: Array) -> Array:
    """1 / (1 + ‖row − center‖) for every pair.

    Like the Laplace kernel it is positive definite and has a cusp, but it needs no exponential.
    """
    return _radial(squared_distances(rows, centers, SMOOTHING))


def _radial(values: Array) -> Array:
    """The kernel of smoothed squared distances, in place."""
    np.sqrt(values, out=values)
    values += 1
    return np.asarray(np.divide(1, values, out=values))


@dataclass(frozen=True, eq=False)
class NormalScores(Record, tag="NormalScores"):
    """An increasing map of each column: its normal score, plus its softly clipped z-score.

    The first is interpolated between knots, and undoes skew. The second, gain · asinh(z / 2), keeps
    the gaps between clusters, and still grows beyond the knots.
    """

    means: Annotated[Array, "real d"]
    scales: Annotated[Array, "positive d"]
    #: As z-scores, in ascending order. A column of few values repeats them.
    knots: Annotated[Array, "real d q"]
    scores: Annotated[Array, "real d q"]
    gains: Annotated[Array, "nonnegative d"]

    def _check(self, sizes: Sizes) -> None:
        ensure(sizes["q"] and (np.diff(self.knots) >= 0).all(), "knots out of order")

    def standardized(self, rows: Array) -> Array:
        """The z-scores."""
        with np.errstate(over="ignore"):
            return np.asarray(np.clip((rows - self.means) / self.scales, -LARGEST_Z, LARGEST_Z))

    def transform(self, rows: Array) -> Array:
        """The mapped rows."""
        z = self.standardized(rows)
        mapped = self.gains * np.arcsinh(z / 2)
        for j, (knots, scores) in enumerate(zip(self.knots, self.scores, strict=True)):
            mapped[..., j] += np.interp(z[..., j], knots, scores)
        return np.asarray(mapped)

    def lower_standardized(self, x: Node) -> Node:
        """`standardized`, as a graph. The huge scale of a constant column becomes a factor of 0."""
        return ((x - self.means) * np.where(self.scales < 1e200, 1 / self.scales, 0)).named("z")

    def lower(self, x: Node) -> Node:
        """`transform`, as a graph for export. The interpolation is a sum over its segments."""
        z = self.lower_standardized(x)
        half = abs(z) / 2
        asinh = (half + (1 + half.square()).sqrt()).log() * where(z < 0, -self.gains, self.gains)
        starts, ends = self.knots[:, :-1], self.knots[:, 1:]
        slopes = np.diff(self.scores) / np.where(ends > starts, ends - starts, np.inf)
        by_column = z.take(np.arange(z.width)[:, None])
        rises: Node = (by_column.clip(starts, ends) - starts) * slopes
        mapped: Node = asinh + rises.sum() + self.scores[:, 0]
        return mapped.named("normal_scores")


@dataclass(frozen=True, eq=False)
class KernelMetric(Record, tag="KernelMetric"):
    """The distance ‖(u − v) ∘ scales · axes‖. Without axes it only weighs the columns."""

    scales: Annotated[Array, "nonnegative d"]
    axes: Annotated[Array, "real d r"] | None = None

    def embed(self, rows: Array) -> Array:
        """Coordinates in which the distance is Euclidean."""
        scaled = rows * self.scales
        return np.asarray(scaled if self.axes is None else scaled @ self.axes)

    def gradients(self, embedded: Array) -> Array:
        """Gradients with respect to the columns, from those with respect to the coordinates."""
        return np.asarray((embedded if self.axes is None else embedded @ self.axes.T) * self.scales)


@dataclass(frozen=True, eq=False)
class KernelExpansion(Record, tag="KernelExpansion"):
    """f(u) = Σ_j coefficients_j / (1 + the distance from u to center j)."""

    metric: KernelMetric
    #: In the metric's coordinates.
    centers: Annotated[Array, "real m r"]
    coefficients: Annotated[Array, "real m K"]

    def _check(self, sizes: Sizes) -> None:
        ensure(sizes["m"], "no centers")
        ensure(self.metric.embed(self.metric.scales).shape == (sizes["r"],), "wrong centers")

    @cached_property
    def _tiles(self) -> list[tuple[Array, Array]]:
        lifted = _lifted_centers(self.centers, SMOOTHING)
        tiles = gen_batches(len(lifted), _CENTERS_PER_TILE)
        return [(lifted[tile].T, self.coefficients[tile]) for tile in tiles]

    def evaluate(self, rows: Array) -> Array:
        """The functions at rows of normal scores."""
        lifted = _lifted_rows(self.metric.embed(rows))
        return np.asarray(sum(_radial(lifted @ tile) @ coef for tile, coef in self._tiles))

    def lower(self, x: Node) -> Node:
        """`evaluate`, as a graph for export."""
        scaled, axes = x * self.metric.scales, self.metric.axes
        embedded = (scaled if axes is None else scaled @ axes).named("embedded")
        distances = ((embedded - self.centers).square().sum() + SMOOTHING).sqrt()
        return (1 / (1 + distances)).named("kernel") @ self.coefficients

    def scaled(self, factor: float) -> "KernelExpansion":
        """A multiple of the functions."""
        return replace(self, coefficients=factor * self.coefficients)


@dataclass(frozen=True, eq=False)
class KernelRule(Rule, tag="KernelRule"):
    """g(x) = u weights + bias + Σ expansions(u), where u holds the normal scores of x."""

    normal_scores: NormalScores
    weights: Annotated[Array, "real d K"]
    bias: Annotated[Array, "log K"]
    expansions: tuple[KernelExpansion, ...]

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    def evaluate(self, rows: Array) -> Array:
        mapped = self.normal_scores.transform(rows)
        scores = mapped @ self.weights + self.bias
        for expansion in self.expansions:
            scores += expansion.evaluate(mapped)
        return np.asarray(scores)

    def lower(self, x: Node) -> Node:
        mapped = self.normal_scores.lower(x)
        terms = (expansion.lower(mapped) for expansion in self.expansions)
        return sum(terms, start=mapped @ self.weights) + self.bias

    def projected(self, center: Array, axes: Array) -> "KernelRule":
        """The rule whose scores are (g − center) axes."""
        expansions = (replace(e, coefficients=e.coefficients @ axes) for e in self.expansions)
        bias = (self.bias - center) @ axes
        return KernelRule(self.normal_scores, self.weights @ axes, bias, tuple(expansions))
