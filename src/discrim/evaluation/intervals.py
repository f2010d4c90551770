"""95% intervals for means and proportions of rows that may be weighted, or clustered in groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from discrim.util.arrays import Array

#: The 97.5% point of the standard normal distribution.
NORMAL_QUANTILE = 1.959963984540054


class IntervalEstimate(NamedTuple):
    """A value, and the limits of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """How much each row counts, and which rows are not independent."""

    #: Frequencies.
    weights: Array
    #: Each row's group, numbered from 0. None if the rows are independent.
    groups: Array | None = None

    def within(self, mask: Array) -> "SampleDesign":
        """The design of some of the rows."""
        return SampleDesign(self.weights[mask], None if self.groups is None else self.groups[mask])

    @cached_property
    def size(self) -> float:
        """The number of observations. A row of fractional weight is still one."""
        return max(float(self.weights.sum()), float(np.count_nonzero(self.weights)))

    @cached_property
    def n_independent(self) -> float:
        """The number of groups, or of observations if there are no groups."""
        if self.groups is None:
            return self.size
        return float(np.count_nonzero(np.bincount(self.groups, self.weights)))

    @property
    def quantile(self) -> float:
        """The normal quantile, or Student's on G − 1 degrees of freedom for G groups."""
        if self.groups is None:
            return NORMAL_QUANTILE
        from scipy.special import stdtrit

        return float(stdtrit(max(self.n_independent - 1, 1), 0.975))

    def variance(self, values: Array, strata: Array) -> float:
        """The variance of the sum, over strata, of the mean of `values` in each.

        It is the greater of that for independent rows and the cluster-robust estimate.
        """
        totals = np.bincount(strata, self.weights)
        sizes = np.maximum(totals, np.bincount(strata, self.weights > 0))
        shares = self.weights / np.where(totals > 0, totals, 1)[strata]
        deviations = values - np.bincount(strata, shares * values)[strata]
        variances = np.bincount(strata, shares * deviations**2) / np.maximum(sizes - 1, 1)
        return max(float(variances.sum()), self._between_groups(shares * deviations))

    def effective_size(self, successes: Array) -> tuple[float, float]:
        """How many independent rows a proportion rests on, and the quantile of its interval.

        With groups, that is p(1 − p) over the cluster-robust variance of p (Korn and Graubard).
        Where p is 0 or 1, nothing shows how alike a group's rows are, and each group counts once.
        """
        if self.groups is None:
            return self.size, NORMAL_QUANTILE
        p, total = self._mean(successes), self.weights.sum()
        if p in (0, 1) or self.n_independent < 2:
            return self.n_independent, NORMAL_QUANTILE
        clustered = self._between_groups(self.weights * (successes - p) / total)
        return p * (1 - p) / max(clustered, p * (1 - p) / self.size), self.quantile

    def proportion(self, successes: Array) -> IntervalEstimate:
        """The proportion of true entries, with Wilson's interval. NaN if there are no rows."""
        if not self.size:
            return IntervalEstimate(np.nan, np.nan, np.nan)
        return wilson(self._mean(successes), *self.effective_size(successes))

    def _mean(self, successes: Array) -> float:
        return float(self.weights[successes].sum() / self.weights.sum())

    def _between_groups(self, residuals: Array) -> float:
        if self.groups is None:
            return 0.0
        sums, count = np.bincount(self.groups, residuals), max(self.n_independent, 2)
        return count / (count - 1) * float(sums @ sums)


def wilson(p: float, n: float, z: float = NORMAL_QUANTILE) -> IntervalEstimate:
    """Wilson's score interval for a proportion p of n trials."""
    middle, margin = p + z * z / (2 * n), z * (p * (1 - p) / n + (z / (2 * n)) ** 2) ** 0.5
    low, high = ((middle + side * margin) / (1 + z * z / n) for side in (-1, 1))
    return IntervalEstimate(p, float(np.clip(low, 0, p)), float(np.clip(high, p, 1)))


def predictive_value(
    prior: float, true_rate: IntervalEstimate, false_rate: IntervalEstimate
) -> IntervalEstimate:
    """P(class | called so) by Bayes' rule, from the rates of that call in the class and outside.

    The likelihood ratio's limits are recovered from those of the two rates (Donner and Zou's
    MOVER-R), so they exist even where a rate is zero.
    """
    likelihoods = np.array(
        [
            (true_rate.value, false_rate.value),
            (_lowest_ratio(true_rate, false_rate), 1),
            (1, _lowest_ratio(false_rate, true_rate)),
        ]
    )
    joint = likelihoods * [prior, 1 - prior]
    with np.errstate(invalid="ignore"):
        return IntervalEstimate(*(joint[:, 0] / joint.sum(axis=1)).tolist())


def _lowest_ratio(top: IntervalEstimate, bottom: IntervalEstimate) -> float:
    """The root r of (a − r b)² = (a − a_low)² + r² (b_high − b)² that lies below a / b."""
    constant = top.low * (2 * top.value - top.low)
    if not constant > 0:
        return 0.0
    product, leading = top.value * bottom.value, bottom.high * (2 * bottom.value - bottom.high)
    return float(constant / (product + np.sqrt(max(product**2 - constant * leading, 0))))
