"""Gaussians on rows with missing cells: their marginal densities, and conditional moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from discrim.backends import dispatch, indicators
from discrim.backends.conditioning import Marginalized, Precisions, condition
from discrim.backends.scoring import compute_scores
from discrim.data.indicators import Indicators
from discrim.data.matrix import Matrix
from discrim.densities.base import Density
from discrim.densities.given_levels import GivenLevels
from discrim.densities.typicality import DistanceDistribution
from discrim.rules.arithmetic import median_center
from discrim.rules.base import ComposedRule, Rule
from discrim.rules.factors import Diagonal, Factors, LowRank
from discrim.rules.posterior import softmax
from discrim.util.arrays import AnyArray, Array

#: A correction of this size would cancel six digits of a squared distance.
_LARGEST_CORRECTION = 1e6
#: The most cells of precision matrices that are kept beside the factors.
_MOST_CELLS = 1 << 27


@dataclass(frozen=True, eq=False)
class Conditioning:
    """The parameters of `Gaussians`, arranged for rows in which NaN is a missing cell."""

    means: Array
    used: Array
    factors: Factors

    @cached_property
    def center(self) -> Array:
        """What missing cells are filled with before the corrections."""
        return median_center(self.means)

    @cached_property
    def accurate(self) -> Array:
        """The features whose absence `marginalize` corrects for with no loss of accuracy."""
        d = self.means.shape[1]
        if isinstance(self.factors, Diagonal):
            diagonal = self._diagonal
        elif isinstance(self.factors, LowRank) or len(self.factors) * d * d > _MOST_CELLS:
            return np.zeros(d, dtype=bool)
        else:
            diagonal = self.precisions.matrices.diagonal(0, 1, 2) * self._in_use
        squares = (self.means - self.center) ** 2 + self._variances
        return np.asarray((squares * diagonal).max(axis=0) < _LARGEST_CORRECTION)

    def marginalize(self, rows: Array) -> Marginalized:
        """The filled rows, and the corrections that leave their missing cells out."""
        if not isinstance(self.factors, Diagonal):
            return dispatch.marginalize(self.precisions, rows)
        absent, diagonal = np.isnan(rows), self._diagonal
        counted = absent.astype(np.float64)
        return Marginalized(
            np.where(absent, self.center, rows),
            counted @ ((self.means - self.center) ** 2 * diagonal).T,
            counted @ np.log(np.where(self._in_use, diagonal, 1)).T,
        )

    def complete(self, rows: Array, k: int, weights: Array) -> Array:
        """Put class k's conditional means in the missing cells of the rows, in place.

        Returns the weighted sum of their conditional covariances, or of the variances alone if the
        features are uncorrelated.
        """
        g, absent = k % len(self.factors), np.isnan(rows)
        if isinstance(self.factors, Diagonal):
            np.copyto(rows, self.means[k], where=absent)
            return np.asarray(weights @ absent * self._variances[g])
        offsets = rows - self.means[k]
        total = condition(self.precisions.matrices[g], offsets, weights)
        np.copyto(rows, offsets + self.means[k], where=absent)
        return np.asarray(total * self._in_use)

    def given_levels(self, X: Matrix, k: int = 0) -> GivenLevels | None:
        """Class k's conditioning by look-ups, if the rows are many and have categorical columns."""
        if isinstance(self.factors, Diagonal | LowRank) or not indicators.applies_to(X.values):
            return None
        key = g, step = k % len(self.factors), X.values.step
        if key not in self._given_levels:
            self._given_levels[key] = GivenLevels(self.precisions.matrices[g], self.means, step)
        return self._given_levels[key]

    @cached_property
    def _given_levels(self) -> dict[tuple[int, Indicators], GivenLevels]:
        return {}

    def expected(self, rows: Array, posteriors: Array) -> Array:
        """The conditional means of the missing cells, averaged over the classes."""
        if len(self.factors) == 1:
            # Under one covariance they are linear in the class mean.
            means = posteriors @ self.means
            offsets = rows - means
            if not isinstance(self.factors, Diagonal):
                condition(self.precisions.matrices[0], offsets, np.zeros(len(rows)))
            return np.asarray(means + np.nan_to_num(offsets))
        total = np.zeros(rows.shape)
        for k, weights in enumerate(posteriors.T):
            completed = rows.copy()
            self.complete(completed, k, weights)
            total += weights[:, None] * completed
        return total

    @cached_property
    def precisions(self) -> Precisions:
        """The inverse covariances, in all d features."""
        d, unused = self.means.shape[1], np.flatnonzero(~self._in_use)
        roots = self.factors.whiten(np.eye(len(self.used))[None])
        matrices = np.zeros((len(roots), d, d))
        matrices[:, self.used[:, None], self.used] = roots @ roots.mT
        offsets = ((self.means - self.center)[:, None, :] @ matrices)[:, 0]
        matrices[:, unused, unused] = 1
        return Precisions(self.center, matrices, offsets)

    @cached_property
    def _in_use(self) -> Array:
        return np.isin(np.arange(self.means.shape[1]), self.used)

    @cached_property
    def _diagonal(self) -> Array:
        """The precisions of uncorrelated features."""
        return self._widened(self.factors.whiten(np.ones((1, 1, len(self.used))))[:, 0] ** 2)

    @cached_property
    def _variances(self) -> Array:
        if isinstance(self.factors, Diagonal):
            return self._widened(self.factors.scales**-2)
        return self._widened((self.factors.unwhiten(np.eye(len(self.used))[None]) ** 2).sum(axis=1))

    def _widened(self, values: Array) -> Array:
        result = np.zeros((len(values), self.means.shape[1]))
        result[:, self.used] = values
        return result


@dataclass(frozen=True, eq=False)
class MarginalRule(ComposedRule):
    """The Bayes rule of some Gaussians in the observed cells, from their rule for complete rows."""

    conditioning: Conditioning

    def link(self, scores: AnyArray) -> AnyArray:
        """A complete row needs no correction."""
        return scores

    def compose(self, X: Matrix, score: Callable[[Rule, Matrix], AnyArray]) -> AnyArray:
        if len(self.conditioning.factors) == 1 and (given := self.conditioning.given_levels(X)):
            X, incomplete, found = given.marginalize(X)
            scores = score(self.base, X)
            scores[incomplete] += (found.reductions - found.log_determinants) / 2
            return scores
        filled, reductions, log_determinants = self.conditioning.marginalize(X.dense())
        return score(self.base, replace(X, values=filled)) + (reductions - log_determinants) / 2

    def evaluate(self, rows: AnyArray) -> AnyArray:
        return self.compose(Matrix(rows), compute_scores)


class _Gaussians(Protocol):
    """What `ObservedGaussians` needs of `Gaussians`."""

    @property
    def conditioning(self) -> Conditioning: ...
    def rule(self, log_priors: Array) -> Rule: ...
    def mahalanobis(self, X: Matrix) -> AnyArray: ...


class ObservedGaussians(Density):
    """Gaussians that answer each row from its observed cells."""

    def __init__(
        self,
        whole: Density,
        conditioning: Conditioning,
        deciding: _Gaussians,
        measuring: _Gaussians,
        n_absent: int,
    ) -> None:
        """The rule is that of `deciding`, and the distances are those of `measuring`."""
        self.means, self.weights, self.used = whole.means, whole.weights, whole.used
        self._whole, self._deciding, self._measuring = whole, deciding, measuring
        self._conditioning, self._n_absent = conditioning, n_absent

    def rule(self, log_priors: Array) -> MarginalRule:
        return MarginalRule(self._deciding.rule(log_priors), self._deciding.conditioning)

    def posteriors(self, rows: Array) -> Array:
        """The probability of each class, with the class proportions as priors."""
        return np.asarray(softmax(self.rule(np.log(self.weights)).evaluate(rows)))

    def squared_distances(self, X: Matrix) -> Array:
        filled, reductions, _ = self._measuring.conditioning.marginalize(X.dense())
        return np.asarray(
            np.maximum(self._measuring.mahalanobis(replace(X, values=filled)) - reductions, 0)
        )

    def log_densities(self, X: Matrix) -> Array:
        filled, reductions, log_determinants = self._conditioning.marginalize(rows := X.dense())
        constants = np.isnan(rows[:, self.used]).sum(axis=1, keepdims=True) * np.log(2 * np.pi)
        corrections = (reductions - log_determinants + constants) / 2
        return np.asarray(self._whole.log_densities(replace(X, values=filled)) + corrections)

    def completed(self, X: Matrix) -> Matrix:
        values = X.dense().copy()
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(rows := values[incomplete]):
            means = self._conditioning.expected(rows, self.posteriors(rows))
            values[incomplete] = np.where(np.isnan(rows), means, rows)
        return replace(X, values=values)

    def distance_distribution(self) -> DistanceDistribution | None:
        # It depends on the number of features alone.
        fewer = replace(cast(Any, self._whole), used=self.used[self._n_absent :])
        return cast(Density, fewer).distance_distribution()

    def marginal(self, present: Array) -> Density:
        return self._whole.marginal(present)

    def sample(self, codes: Array, rng: np.random.Generator) -> Array:
        return self._whole.sample(codes, rng)
