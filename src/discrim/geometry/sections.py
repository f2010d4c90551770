"""A model's decisions on a line, plane or box through its feature space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discrim.engine.forms import Linear, Quadratic
from discrim.geometry.roots import in_range
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix, spans
from discrim.model.model import Model

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Section:
    """The points `origin` + u `basis`, for u in the window [−1, 1]ᵐ.

    Working in u keeps the arithmetic the same whatever the units and offsets of the features.
    """

    model: Model
    origin: Array  # (d,)
    basis: Array  # (m, d)

    @cached_property
    @in_range()
    def forms(self) -> Array | None:
        """H, K × (m + 1) × (m + 1), such that class k scores [1, u] H_k [1, u]ᵀ + `bias`_k.

        None if the decisions do not come from linear or quadratic scores.
        """
        rule, size = self.model.decision_rule, len(self.basis) + 1
        forms = np.zeros((len(self.model.classes), size, size))
        if isinstance(rule, Linear):
            terms = np.vstack([self.origin - rule.center, self.basis / 2]) @ rule.weights
            forms[:, 0, :] = forms[:, :, 0] = terms.T
            return forms
        if not isinstance(rule, Quadratic):
            return None
        rows = np.stack([np.vstack([self.origin - mean, self.basis]) for mean in rule.means])
        white = rule.factors.whiten(rows[:, :, rule.used])
        return np.asarray(-0.5 * white @ white.mT)

    @cached_property
    def bias(self) -> Array:
        """The constant of each score. It is −∞ for a class that can never be chosen."""
        rule = self.model.decision_rule
        if rule is None or self.forms is None:
            return np.zeros(len(self.model.classes))
        # A tie goes to the first class, so a later copy of it has no region and no boundary.
        scores = np.column_stack([self.forms.reshape(len(rule.bias), -1), rule.bias])
        firsts = np.unique(scores, axis=0, return_index=True)[1]
        return np.where(np.isin(np.arange(len(scores)), firsts), rule.bias, -np.inf)

    def merits(self, u: Array) -> Array:
        """For points (n, m), the n × K numbers whose first greatest is the decision."""
        if self.forms is None:
            blocks = spans(max(1, len(u)), max(1, _BLOCK_CELLS // len(self.origin)))
            rows = (Matrix(self.origin + u[block] @ self.basis) for block in blocks)
            return np.concatenate([self.model.merits(block) for block in rows])
        lifted = np.vstack([np.ones(len(u)), u.T])
        products = (lifted[:, None] * lifted).reshape(len(lifted) ** 2, len(u))
        # Laid by class, as NumPy reduces short rows slowly.
        merits = (self.forms.reshape(len(self.forms), -1) @ products).T
        merits += self.bias
        return np.asarray(merits)

    def decide(self, u: Array) -> Array:
        """The position of the class chosen at each point."""
        blocks = spans(max(1, len(u)), max(1, _BLOCK_CELLS // len(self.bias)))
        return np.concatenate([self.merits(u[block]).argmax(axis=1) for block in blocks])

    def regions(self, size: int) -> Array:
        """The decisions at the centers of size × size cells of a plane. Rows follow u₂."""
        ticks = cell_centers(size)
        if self.forms is None:
            points = np.stack(np.meshgrid(ticks, ticks), axis=-1)
            return self.decide(points.reshape(-1, 2)).reshape(size, size)
        # On a grid, a score is a product of three small matrices: powers, coefficients, powers.
        powers = np.vander(ticks, 3, increasing=True)
        best, chosen = np.full((size, size), -np.inf), np.zeros((size, size), np.int32)
        for k in np.flatnonzero(np.isfinite(self.bias)):
            (c, x, y), (_, xx, xy), (_, _, yy) = self.forms[k]
            terms = np.array([[c + self.bias[k], 2 * x, xx], [2 * y, 2 * xy, 0], [yy, 0, 0]])
            scores = powers @ terms @ powers.T
            chosen[scores > best] = k
            np.maximum(best, scores, out=best)
        return chosen


def cell_centers(size: int) -> Array:
    """The centers of `size` equal cells that cover [−1, 1]."""
    return np.asarray((2 * np.arange(size) + 1) / size - 1)
