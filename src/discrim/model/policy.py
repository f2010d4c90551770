"""The decision policy, which alone turns an estimate's scores into posteriors and labels.

Its answers are rules. The softmax of `posterior_rule` is the posterior, and the argmax of
`decision_rule` is the label. Backends, boundaries and figures all work from those two.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from discrim.densities.base import Estimate
from discrim.densities.typicality import DistanceCalibration
from discrim.graph import Node
from discrim.model.priors import log_of
from discrim.rules.base import ComposedRule, Rule
from discrim.rules.posterior import softmax
from discrim.util.arrays import AnyArray, Array, namespace, row_maxima, to_device_like
from discrim.util.records import Record, Sizes, ensure


@dataclass(frozen=True, eq=False)
class ProbabilityCalibration(Record, tag="ProbabilityCalibration"):
    """A monotone map from scores to log posteriors, fitted to held-out rows.

    A score that lies Δ below the row's greatest becomes −c ln(1 + Δ / c) / T. T is a temperature.
    The logarithm tames the large gaps that a Gaussian gives in tails where real data is heavier.
    """

    temperature: float
    #: 1 / c. Zero leaves the temperature alone.
    compression: float
    #: The priors under which it was fitted. Others act on its result, by Bayes' rule.
    priors: Annotated[Array, "nonnegative K"]

    def _check(self, sizes: Sizes) -> None:
        ensure(0 < self.temperature < np.inf and 0 <= self.compression < np.inf, "out of range")
        ensure(self.priors.any(), "no priors")

    def log_odds(self, gaps: AnyArray) -> AnyArray:
        """The calibrated log odds of classes whose scores differ by these non-negative gaps."""
        if not self.compression:
            return gaps / self.temperature
        return namespace(gaps).log1p(gaps * self.compression) / (
            self.compression * self.temperature
        )

    def lower(self, gaps: Node) -> Node:
        """`log_odds`, as a graph for export."""
        if not self.compression:
            return gaps / self.temperature
        return (gaps * self.compression).log1p() / (self.compression * self.temperature)

    def gap(self, log_odds: float) -> float:
        """The inverse of `log_odds`, with its sign."""
        size = abs(log_odds) * self.temperature
        if self.compression and size < np.inf:
            size = math.expm1(min(size * self.compression, 300)) / self.compression
        return math.copysign(size, log_odds)


@dataclass(frozen=True, eq=False)
class CalibratedRule(ComposedRule):
    """Calibrated log posteriors, up to a constant for each row."""

    calibration: ProbabilityCalibration
    #: ln of the priors in use over those of the calibration.
    log_ratios: Array

    def link(self, scores: AnyArray) -> AnyArray:
        gaps = row_maxima(scores) - scores
        return to_device_like(self.log_ratios, scores) - self.calibration.log_odds(gaps)

    def lower(self, x: Node) -> Node:
        scores = self.base.lower(x).named("scores")
        return -self.calibration.lower(scores.max() - scores) + self.log_ratios


@dataclass(frozen=True, eq=False)
class ExpectedCostRule(ComposedRule):
    """Minus the expected cost of each decision, from log posteriors."""

    costs: Array

    def link(self, scores: AnyArray) -> AnyArray:
        return softmax(scores) @ to_device_like(-self.costs, scores)

    def lower(self, x: Node) -> Node:
        return self.base.lower(x).softmax() @ -self.costs


@dataclass(frozen=True, eq=False)
class DecisionPolicy(Record, tag="DecisionPolicy"):
    """Priors, costs, and the calibration of probabilities and of typicality."""

    priors: Annotated[Array, "nonnegative K"]
    #: With the true class down the rows.
    costs: Annotated[Array, "real K K"] | None = None
    probabilities: ProbabilityCalibration | None = None
    distances: DistanceCalibration | None = None

    def _check(self, sizes: Sizes) -> None:
        ensure(abs(self.priors.sum() - 1) < 1e-9, "priors do not sum to 1")

    def posterior_rule(self, estimate: Estimate) -> Rule:
        """The rule whose softmax is the posterior."""
        if self.probabilities is None:
            return estimate.rule(log_of(self.priors))
        reference = self._reference_priors
        log_ratios = log_of(self.priors / np.where(reference > 0, reference, 1))
        return CalibratedRule(estimate.rule(log_of(reference)), self.probabilities, log_ratios)

    def decision_rule(self, estimate: Estimate) -> Rule:
        """The rule whose argmax is the label. It is the estimate's own kind wherever it can be."""
        if (log_priors := self.equivalent_log_priors()) is not None:
            return estimate.rule(log_priors)
        posterior = self.posterior_rule(estimate)
        return posterior if self.costs is None else ExpectedCostRule(posterior, self.costs)

    def equivalent_log_priors(self, pair: tuple[int, int] | None = None) -> Array | None:
        """The log priors under which the estimate's own rule decides as this policy does, if any.

        With `pair`, it need only decide so between those two classes, taken alone.
        """
        weights = np.ones(1) if self.costs is None else _error_costs(self.costs)
        if weights is None or not (priors := weights * self.priors).any():
            return None
        if self.probabilities is None:
            return log_of(priors)
        calibration, reference = self.probabilities, self._reference_priors
        log_priors, possible = log_of(reference * (priors > 0)), priors > 0
        shifts = np.log(np.divide(priors, reference, out=np.ones(len(priors)), where=possible))
        if not calibration.compression or np.ptp(shifts[possible]) < 1e-12:
            return np.asarray(log_priors + calibration.temperature * shifts)
        if pair is None and len(priors) > 2:
            return None
        a, b = pair or (0, 1)
        log_priors[a] += calibration.gap(shifts[a] - shifts[b])
        return log_priors

    @property
    def _reference_priors(self) -> Array:
        """Those of the calibration. A class that it ruled out takes its present prior."""
        assert self.probabilities is not None
        return np.where(self.probabilities.priors > 0, self.probabilities.priors, self.priors)


def _error_costs(costs: Array) -> Array | None:
    """What each true class pays for an error, if that is the same for all its errors.

    Then costs are only factors on the priors, as they always are among two classes.
    """
    regrets = costs - costs.diagonal()[:, None]
    errors = regrets[~np.eye(len(costs), dtype=bool)].reshape(len(costs), -1)
    uniform = (errors == errors[:, :1]).all() and errors.min() >= 0 and errors.any()
    return errors[:, 0] if uniform else None
