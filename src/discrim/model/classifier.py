"""The classifier inside a Model: an estimate of the classes under a decision policy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, cast

import numpy as np

from discrim.backends.scoring import predict_labels
from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.base import Capability, Density, Estimate
from discrim.densities.gaussian import Gaussians
from discrim.densities.typicality import DistanceCalibration, DistanceDistribution
from discrim.errors import DataError, Unsupported
from discrim.graph import Node, concatenate, where
from discrim.model.policy import DecisionPolicy
from discrim.model.priors import log_of
from discrim.rules.base import Rule
from discrim.rules.posterior import log_sum_exp
from discrim.util.arrays import AnyArray, Array, namespace, on_device, to_device_like, to_host
from discrim.util.threads import parallel_map


@dataclass(frozen=True, eq=False)
class Classifier:
    """Answers for rows of derived features that are already checked. Classes go by position."""

    estimate: Estimate
    policy: DecisionPolicy
    #: What messages call it.
    name: object
    #: For rows with missing cells: the classifier of whole rows, and how many features remain.
    whole: "Classifier | None" = None
    n_observed: int = 0
    _by_count: dict[int, DistanceDistribution] = field(default_factory=dict, init=False)
    _observed: dict[int, "Classifier"] = field(default_factory=dict, init=False)

    def has(self, capability: Capability) -> bool:
        """Whether the estimate declares a capability."""
        return capability in self.estimate.capabilities

    def require(self, capability: Capability, purpose: str | None = None) -> None:
        """Refuse, with the reason, unless the estimate has a capability."""
        if self.has(capability):
            return
        lacks = "is a rule with no probability model"
        if self.has("probabilities"):
            kind = "one Gaussian" if self.has("density") else "a density"
            lacks = f"does not model each class as {kind}"
        raise Unsupported(
            f"{self.name} {lacks}, so it has no {purpose or capability}. "
            "Use its scores, or a Gaussian method such as lda."
        )

    def density(self, purpose: str) -> Density:
        """The estimate, which must be a density."""
        self.require("density", purpose)
        return cast(Density, self.estimate)

    def gaussians(self, purpose: str = "covariance") -> Gaussians:
        """The estimate, which must be one Gaussian for each class."""
        self.require("gaussians", purpose)
        return cast(Gaussians, self.estimate)

    @cached_property
    def posterior_rule(self) -> Rule:
        """The rule whose softmax is the posterior."""
        return self.policy.posterior_rule(self.estimate)

    @cached_property
    def decision_rule(self) -> Rule:
        """The rule whose argmax is the label."""
        if self.policy.costs is None and self.policy.probabilities is None:
            return self.posterior_rule
        return self.policy.decision_rule(self.estimate)

    @cached_property
    def score_rule(self) -> Rule:
        """The rule whose argmax is the likeliest class, whatever the costs."""
        if self.policy.costs is None:
            return self.decision_rule
        return replace(self.policy, costs=None).decision_rule(self.estimate)

    @cached_property
    def distance_distribution(self) -> DistanceDistribution | None:
        """The distribution of true members' distances, if it is known."""
        if (self.whole or self)._uses_formula:
            return self.estimate.distance_distribution()
        return (self.whole or self)._calibrated_distribution(self.n_observed)

    @cached_property
    def _uses_formula(self) -> bool:
        formula, calibration = self.estimate.distance_distribution(), self.policy.distances
        return calibration is None or (formula is not None and calibration.allows(formula))

    def _calibrated_distribution(self, n_observed: int) -> DistanceDistribution:
        """That of rows with so many features, or with all of them for 0."""
        if n_observed not in self._by_count:
            calibration = cast(DistanceCalibration, self.policy.distances)
            if n_observed and calibration.complete and self._weighs_features_alike:
                r = len(self.gaussians().used)
                calibration = calibration.in_fewer_features(r, n_observed)
            self._by_count[n_observed] = calibration.distribution(len(self.policy.priors))
        return self._by_count[n_observed]

    @property
    def _weighs_features_alike(self) -> bool:
        influence = self.gaussians().influence if self.has("gaussians") else None
        return influence is not None and influence.variances is not None

    def require_typicality(self) -> DistanceDistribution:
        """The `distance_distribution`, or an error that says how to get one."""
        self.require("distances")
        if self.distance_distribution is None:
            raise Unsupported(
                f"No formula gives the typicality of {self.name}, and it saw no rows to calibrate "
                "on. Fit it to the rows, or give some to its calibrated method."
            )
        return self.distance_distribution

    def typicality(self, X: Matrix) -> AnyArray:
        """The n × K typicalities."""
        distribution = self.require_typicality()

        def of_block(rows: Matrix) -> AnyArray:
            distances = self.estimate.squared_distances(rows)
            return to_device_like(distribution.p_values(to_host(distances)), distances)

        return self.in_blocks(X, of_block)

    def log_density(self, X: Matrix) -> AnyArray:
        """ln Σ P_k p(x | k) for each row."""
        density = self.density("density")

        def of_block(rows: Matrix) -> AnyArray:
            logs = density.log_densities(rows)
            return log_sum_exp(logs + to_device_like(log_of(self.policy.priors), logs))

        return self.in_blocks(X, of_block)

    def own_distances(self, X: Matrix, codes: Array) -> Array:
        """Each row's squared distance from the class that `codes` gives it."""

        def of_block(rows: Matrix) -> Array:
            first, n = rows.start - X.start, rows.shape[0]
            return to_host(self.estimate.squared_distances(rows))[
                np.arange(n), codes[first : first + n]
            ]

        return np.asarray(self.in_blocks(X, of_block))

    def marginal(self, present: Array) -> "Classifier":
        """The classifier of the features in the mask `present`."""
        density = self.density("answer for missing features").marginal(present)
        return replace(self, estimate=density, whole=self, n_observed=len(density.used))

    def observed(self, n_absent: int) -> "Classifier":
        """The classifier of rows that each lack so many of the features in use."""
        if n_absent not in self._observed:
            density = self.density("answer for missing features")
            estimate, n_observed = density.observed(n_absent), len(density.used) - n_absent
            found = replace(self, estimate=estimate, whole=self, n_observed=n_observed)
            self._observed[n_absent] = found
        return self._observed[n_absent]

    def in_blocks(self, X: Matrix, function: Callable[[Matrix], AnyArray]) -> AnyArray:
        """Apply a function that has n × K temporaries to few enough rows at a time."""
        blocks = gen_batches(X.shape[0], max(1024, (1 << 18) // len(self.policy.priors)))
        if len(blocks) <= 1:
            return function(X)
        if on_device(X.values):
            parts = [function(X.part(rows)) for rows in blocks]
            return namespace(parts[0]).concat(parts)
        first = function(X.part(blocks[0]))
        result = np.empty_like(first, shape=(X.shape[0], *first.shape[1:]))

        def fill(rows: slice) -> None:
            result[rows] = function(X.part(rows)) if rows.start else first

        parallel_map(fill, blocks, uses_blas=True)
        return result


@dataclass(frozen=True, eq=False)
class Rejection:
    """The statement of rejection: for some list of limits, a row is beyond every class's limit."""

    classifier: Classifier
    #: One row of K squared distances for each criterion.
    limits: list[Array]

    @classmethod
    def of(cls, classifier: Classifier, level: Any, max_distance: Any) -> "Rejection":
        """Reject below a level of typicality, or beyond a distance. Either may be None."""
        limits, possible = [], classifier.policy.priors > 0
        if max_distance is not None:
            classifier.require("distances")
            if not (isinstance(max_distance, Real) and float(max_distance) > 0):
                raise DataError(f"max_distance must be positive; got {max_distance!r}.")
            limits.append(np.full(len(possible), min(float(max_distance), 1e150) ** 2))
        if level is not None:
            if not (isinstance(level, Real) and 0 < float(level) < 1):
                raise DataError(
                    f"reject must be a level between 0 and 1, such as 0.01; got {level!r}."
                )
            limits.append(classifier.require_typicality().limits(float(level)))
        # A class that is never chosen cannot accept a row.
        return cls(classifier, [np.where(possible, limit, -np.inf) for limit in limits])

    def rejects(self, X: Matrix, squared_distances: Array | None = None) -> Array:
        """Which rows are rejected. Give their distances, if those are at hand."""
        rejected = np.zeros(X.shape[0], dtype=bool)
        for limits, rule in zip(self.limits, self._rules, strict=True):
            if squared_distances is not None:
                rejected |= (squared_distances > limits).all(axis=1)
            elif rule is not None:
                rejected |= predict_labels(rule, X, np.arange(len(limits) + 1) == len(limits))
            else:
                rejected |= self.classifier.in_blocks(X, partial(self._beyond, limits))
        return rejected

    def lower(self, x: Node) -> Node:
        """`rejects` for one row, as a graph for export: 1 if it is rejected, and otherwise 0."""
        distances = self.classifier.estimate.lower(x)
        accepted = [where(distances > limits, 0, 1).max() for limits in self.limits]
        return (1 - concatenate(accepted)).max()

    def _beyond(self, limits: Array, X: Matrix) -> Array:
        return np.asarray((self.classifier.estimate.squared_distances(X) > limits).all(axis=1))

    @cached_property
    def _rules(self) -> list[Rule | None]:
        """Where it can be, each criterion as a rule: labels are far quicker than distances."""
        distance = self.classifier.estimate.distance_rule()
        return [distance and distance.with_reject_class(limits) for limits in self.limits]
