"""Classes that are mixtures of Gaussians (Hastie and Tibshirani, 1996)."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, cast

import numpy as np

from discrim.data.matrix import Matrix
from discrim.densities.base import Density
from discrim.graph import Node, concatenate
from discrim.rules.mixture import MixtureRule
from discrim.util.arrays import AnyArray, Array, namespace, to_device_like
from discrim.util.records import OWN_SIZES, Sizes, ensure
from discrim.util.text import counted


@dataclass(frozen=True, eq=False)
class Mixtures(Density, tag="Mixtures"):
    """A mixture for each class. A row is as far from a class as from its nearest component."""

    means: Annotated[Array, "real K d"]
    weights: Annotated[Array, "positive K"]
    #: The components of all the classes, class by class. Their weights are their sizes.
    components: Annotated[Density, OWN_SIZES]
    #: The class of each component.
    owners: Annotated[Array, "class C"]

    def _check(self, sizes: Sizes) -> None:
        ensure(self.components.means.shape == (sizes["C"], sizes["d"]), "wrong components")
        ensure("gaussians" in self.components.capabilities, "wrong components")
        ensure((np.diff(self.owners) >= 0).all(), "components out of order")
        ensure(len(np.unique(self.owners)) == sizes["K"], "a class has no component")

    @classmethod
    def of(cls, components: Density, owners: Array) -> "Mixtures":
        """The mixtures of some components, which are sorted by their classes."""
        weights = np.bincount(owners, components.weights)
        shares = (owners == np.arange(len(weights))[:, None]) * components.weights
        offsets = shares @ (components.means - components.means[0]) / weights[:, None]
        return cls(components.means[0] + offsets, weights, components, owners)

    @property
    def used(self) -> Array:  # type: ignore[override]
        """The positions of the columns in use."""
        return self.components.used

    @cached_property
    def edges(self) -> tuple[int, ...]:
        """Where the components of each class start, and where the last ones end."""
        return tuple(np.searchsorted(self.owners, np.arange(len(self.means) + 1)).tolist())

    @cached_property
    def proportions(self) -> Array:
        """Each component's share of its class."""
        return np.asarray(self.components.weights / self.weights[self.owners])

    def rule(self, log_priors: Array) -> MixtureRule:
        return MixtureRule(self.components.rule(np.log(self.proportions)), self.edges, log_priors)

    def log_densities(self, X: Matrix) -> AnyArray:
        logs = self.components.log_densities(X)
        return self._unweighted.link(logs + to_device_like(np.log(self.proportions), logs))

    @cached_property
    def _unweighted(self) -> MixtureRule:
        return self.rule(np.zeros(len(self.means)))

    def squared_distances(self, X: Matrix) -> AnyArray:
        each = self.components.squared_distances(X)
        xp = namespace(each)
        return xp.stack([xp.min(each[:, a:b], axis=1) for a, b in pairwise(self.edges)]).T

    def lower(self, x: Node) -> Node:
        negated = (-self.components.lower(x)).named("negated_distances")
        return -concatenate([negated.take(range(a, b)).max() for a, b in pairwise(self.edges)])

    def marginal(self, present: Array) -> "Mixtures":
        return replace(self, components=self.components.marginal(present))

    def observed(self, n_absent: int = 0) -> "Mixtures":
        return replace(self, components=self.components.observed(n_absent))

    @property
    def marginalizable(self) -> Array:
        return self.components.marginalizable

    def completed(self, X: Matrix) -> Matrix:
        return self.components.completed(X)

    def sample(self, codes: Array, rng: np.random.Generator) -> Array:
        # The proportions of each class sum to 1, so class k spans k to k + 1 of their running sum.
        chosen = np.cumsum(self.proportions).searchsorted(codes + rng.random(len(codes)))
        edges = np.array(self.edges)
        return self.components.sample(chosen.clip(edges[codes], edges[codes + 1] - 1), rng)

    def describe(self) -> list[str]:
        counts = np.diff(self.edges)
        low, high = cast(tuple[int, int], (counts.min(), counts.max()))
        return [f"{f'{low} to ' if low < high else ''}{counted(high, 'Gaussian')} for each class"]
