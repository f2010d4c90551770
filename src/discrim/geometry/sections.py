"""A model's decisions on a line, plane or box through its feature space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discrim.backends.scoring import compute_scores
from discrim.data.matrix import Matrix, gen_batches
from discrim.geometry.roots import in_range
from discrim.model.model import Model
from discrim.rules.base import PolynomialRule
from discrim.util.arrays import Array

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class CrossSection:
    """The points `origin` + u `basis`, for u in the window [−1, 1]ᵐ.

    Working in u keeps the arithmetic the same whatever the units and offsets of the features.
    """

    model: Model
    origin: Array  # (d,)
    basis: Array  # (m, d)

    @cached_property
    @in_range()
    def quadratic_forms(self) -> Array | None:
        """H, K × (m + 1) × (m + 1), such that class k scores [1, u] H_k [1, u]ᵀ + `bias`_k.

        None if the decisions do not come from linear or quadratic scores.
        """
        return None if self._rule is None else self._rule.restricted(self.origin, self.basis)

    @property
    def _rule(self) -> PolynomialRule | None:
        return self.model.classifier.decision_rule.polynomial()

    @cached_property
    def bias(self) -> Array:
        """The constant of each score. It is −∞ for a class that can never be chosen."""
        rule = self._rule
        if rule is None or self.quadratic_forms is None:
            return np.zeros(len(self.model.classes))
        # A tie goes to the first class, so a later copy of it has no region and no boundary.
        scores = np.column_stack([self.quadratic_forms.reshape(len(rule.bias), -1), rule.bias])
        firsts = np.unique(scores, axis=0, return_index=True)[1]
        return np.where(np.isin(np.arange(len(scores)), firsts), rule.bias, -np.inf)

    def decision_scores(self, u: Array) -> Array:
        """For points (n, m), the n × K numbers whose first greatest is the decision."""
        if self.quadratic_forms is None:
            blocks = gen_batches(max(1, len(u)), max(1, _BLOCK_CELLS // len(self.origin)))
            rows = (Matrix(self.origin + u[block] @ self.basis) for block in blocks)
            return np.concatenate(
                [compute_scores(self.model.classifier.decision_rule, block) for block in rows]
            )
        lifted = np.vstack([np.ones(len(u)), u.T])
        products = (lifted[:, None] * lifted).reshape(len(lifted) ** 2, len(u))
        # Laid by class, as NumPy reduces short rows slowly.
        decision_scores = (self.quadratic_forms.reshape(len(self.quadratic_forms), -1) @ products).T
        decision_scores += self.bias
        return np.asarray(decision_scores)

    def decide(self, u: Array) -> Array:
        """The position of the class chosen at each point."""
        blocks = gen_batches(max(1, len(u)), max(1, _BLOCK_CELLS // len(self.bias)))
        return np.concatenate([self.decision_scores(u[block]).argmax(axis=1) for block in blocks])

    def regions(self, size: int) -> Array:
        """The decisions at the centers of size × size cells of a plane. Rows follow u₂."""
        ticks = cell_centers(size)
        if self.quadratic_forms is None:
            points = np.stack(np.meshgrid(ticks, ticks), axis=-1)
            return self.decide(points.reshape(-1, 2)).reshape(size, size)
        # On a grid, a score is a product of three small matrices: powers, coefficients, powers.
        powers = np.vander(ticks, 3, increasing=True)
        best, chosen = np.full((size, size), -np.inf), np.zeros((size, size), np.int32)
        for k in np.flatnonzero(np.isfinite(self.bias)):
            (c, x, y), (_, xx, xy), (_, _, yy) = self.quadratic_forms[k]
            terms = np.array([[c + self.bias[k], 2 * x, xx], [2 * y, 2 * xy, 0], [yy, 0, 0]])
            scores = powers @ terms @ powers.T
            chosen[scores > best] = k
            np.maximum(best, scores, out=best)
        return chosen


def cell_centers(size: int) -> Array:
    """The centers of `size` equal cells that cover [−1, 1]."""
    return np.asarray((2 * np.arange(size) + 1) / size - 1)
