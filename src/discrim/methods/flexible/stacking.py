"""Scoring fits on held-out rows, and combining them by stacking (Wolpert, 1992)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.optimize import minimize

from discrim.methods.flexible.sample import Split
from discrim.resampling.splitter import EVERY_FOLD
from discrim.resampling.strata import with_class_totals
from discrim.util.arrays import Array

#: The penalty, in units of log likelihood, that draws the stacking weights toward each other.
_EQUALITY_PENALTY = 10.0
#: The weak penalty on the weight of the log proportions, which may be nearly equal.
_INTERCEPT_PENALTY = 0.1


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The labels of the validation rows of some splits, in order."""

    codes: Array
    #: They add up to the number of observations. Only a tie counts for more than one.
    weights: Array
    n_classes: int

    @classmethod
    def of(cls, splits: Sequence[Split], proportions: Array) -> "HeldOutRows":
        """The rows of these splits, with each class weighted as in the whole data."""
        codes = np.concatenate([split.validation.codes for split in splits])
        weights = np.concatenate([split.validation.weights for split in splits])
        tied = np.concatenate([split.validation.folds for split in splits]) == EVERY_FOLD
        size = np.where(tied, weights, 1).sum()
        weights = with_class_totals(weights, codes, proportions)
        return cls(codes, weights * size / weights.sum(), len(proportions))

    @cached_property
    def _targets(self) -> Array:
        """K × n weighted indicators. One observation is spread evenly, so no fit is infinite."""
        smoothing = 1 / (1 + self.weights.sum())
        indicators = np.arange(self.n_classes)[:, None] == self.codes
        return np.asarray(np.where(indicators, 1 - smoothing, 0) + smoothing / self.n_classes)

    def _loss(self, scores: Array) -> tuple[float, Array]:
        """The log loss of K × n scores under softmax, and its gradient."""
        scores = scores - scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        losses = np.log(totals) - (self._targets * scores).sum(axis=0)
        return float(losses @ self.weights), (odds / totals - self._targets) * self.weights

    def _combine(self, terms: Array, penalty: Array, least: Array) -> tuple[float, Array]:
        """The least log loss of Σ w_j terms_j, plus wᵀ penalty w, and its w, each above `least`."""
        flat, size = terms.reshape(len(terms), -1), self.weights.sum()

        def objective(w: Array) -> tuple[float, Array]:
            loss, gradient = self._loss((w @ flat).reshape(terms.shape[1:]))
            slope = flat @ gradient.ravel() + 2 * penalty @ w
            return (loss + w @ penalty @ w) / size, slope / size

        start, bounds = np.full(len(terms), 1 / len(terms)), [(low, np.inf) for low in least]
        found = minimize(objective, start, jac=True, bounds=bounds, tol=1e-6)
        return float(found.fun), found.x

    def calibrated_loss(self, scores: Array) -> tuple[float, float]:
        """The mean log loss of n × K scores at their best temperature, and its reciprocal."""
        centered = np.ascontiguousarray(scores.T) - scores.mean(axis=1)
        unit = np.sqrt(np.mean(centered**2)) + 1e-9
        loss, slope = self._combine(centered[None] / unit, np.zeros((1, 1)), np.zeros(1))
        return loss, float(slope[0] / unit)

    def stack(self, members: Sequence[Array], log_proportions: Array) -> tuple[Array, float]:
        """The non-negative weights of the members' n × K scores, and that of the log proportions.

        The last corrects the intercepts, which least squares gets wrong for rare classes.
        """
        slopes = np.array([self.calibrated_loss(scores)[1] for scores in members])
        terms = [slope * scores.T for slope, scores in zip(slopes, members, strict=True)]
        terms.append(np.broadcast_to(log_proportions[:, None], terms[0].shape))
        penalty = _EQUALITY_PENALTY * np.pad(np.eye(len(members)) - 1 / len(members), (0, 1))
        penalty[-1, -1] = _INTERCEPT_PENALTY
        least = np.append(np.zeros(len(members)), -np.inf)
        _, weights = self._combine(np.array(terms), penalty, least)
        return weights[:-1] * slopes, float(weights[-1])


def descend(loss: Callable[[int], float], start: int, n_candidates: int) -> int:
    """The position of a local minimum, by steps downhill from `start`."""
    loss = cache(loss)
    for step in (-1, 1):
        position = start
        # A gain within rounding is none, so that equivalent data give the same choice.
        while 0 <= position + step < n_candidates and loss(position + step) < loss(position) - 1e-6:
            position += step
        if position != start:
            break
    return position
