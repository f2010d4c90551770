"""The estimate of flexible discriminant analysis: log posteriors, and no density."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.base import Canonical, Capability, Estimate
from discrim.graph import Node
from discrim.rules.base import LinearRule, Rule
from discrim.rules.kernel import KernelRule, squared_distances
from discrim.util.arrays import AnyArray, Array, on_device, to_device_like
from discrim.util.records import Sizes, ensure

#: A squared distance below this is rounding, and counts as this.
LEAST_SQUARED_DISTANCE = 1e-9


@dataclass(frozen=True, eq=False)
class KernelMachine(Estimate, tag="KernelMachine"):
    """Discriminant functions on a kernel basis.

    The distance to a class is that to its nearest prototype, in z-scores. Neither the learned
    metrics nor the normal scores enter it, since they hide what is unusual about a row.
    """

    capabilities = frozenset[Capability](["probabilities", "distances"])

    means: Annotated[Array, "real K d"]
    #: The log likelihoods, up to a constant for each row.
    functions: KernelRule
    #: The canonical scores are (functions − score_center) score_axes.
    score_center: Annotated[Array, "real K"]
    score_axes: Annotated[Array, "real K L"]
    #: Each class's mean of the canonical scores, and the variance of those means on each axis.
    score_means: Annotated[Array, "real K L"]
    score_variances: Annotated[Array, "nonnegative L"]
    #: Training rows as z-scores, in order of class.
    prototypes: Annotated[Array, "real p d"]
    prototype_counts: Annotated[Array, "count K"]

    def _check(self, sizes: Sizes) -> None:
        counts = self.prototype_counts
        ensure(counts.min() > 0 and counts.sum() == sizes["p"], "wrong prototypes")
        ensure(np.isfinite(self.functions.bias).all(), "wrong functions")

    def rule(self, log_priors: Array) -> KernelRule:
        return replace(self.functions, bias=self.functions.bias + log_priors)

    def canonical_space(self) -> tuple[Rule, Estimate]:
        return self._canonical_space

    @cached_property
    def _canonical_space(self) -> tuple[Rule, Estimate]:
        # The axes span all that varies among the contrasts of the functions, so they invert.
        center, axes = self.score_center, self.score_axes
        functions = LinearRule(np.zeros(axes.shape[1]), np.linalg.pinv(axes), center)
        machine = _CanonicalMachine(self.score_means, self.score_variances, functions)
        return self.functions.projected(center, axes), machine

    def squared_distances(self, X: Matrix) -> AnyArray:
        result = np.empty((X.shape[0], len(self.means)))
        starts = np.cumsum(self.prototype_counts) - self.prototype_counts
        for rows in gen_batches(len(result), 512):
            X.check(values := X.dense(rows), range(rows.start, rows.stop))
            z = self.functions.normal_scores.standardized(values)
            result[rows] = np.minimum.reduceat(squared_distances(z, self.prototypes), starts, 1)
        result = np.maximum(result, LEAST_SQUARED_DISTANCE)
        return to_device_like(result, X.values) if on_device(X.values) else result

    def lower(self, x: Node) -> Node:
        z = self.functions.normal_scores.lower_standardized(x)
        counts = self.prototype_counts[:, None]
        # A class with fewer prototypes than the others repeats its last.
        members = np.cumsum(counts, 0) - counts + np.minimum(np.arange(counts.max()), counts - 1)
        closeness = -(z - self.prototypes).square().sum()
        return (-closeness.take(members).max()).clip(LEAST_SQUARED_DISTANCE)

    def describe(self) -> list[str]:
        sizes = [len(self.prototypes), *(len(e.centers) for e in self.functions.expansions)]
        return [f"holds training rows: up to {max(sizes):,} are the centers of each basis"]


@dataclass(frozen=True, eq=False)
class _CanonicalMachine(Estimate):
    """A `KernelMachine` as a linear function of its canonical scores, for figures."""

    capabilities = frozenset[Capability](["probabilities"])

    means: Array
    variances: Array
    functions: LinearRule

    def rule(self, log_priors: Array) -> LinearRule:
        return replace(self.functions, bias=self.functions.bias + log_priors)

    def canonical(self) -> Canonical:
        return Canonical(self.functions.center, np.eye(len(self.variances)), self.variances)
