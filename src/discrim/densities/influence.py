"""How much nearer a training row is to its class than it would be under a fit without it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from discrim.util.arrays import Array
from discrim.util.records import Record

#: A row that alone spans a direction has a leverage of 1. Without it the fit would take a remedy,
#: so its distance is large but finite. Shrinkage lowers this bound in proportion.
_LEAST_REMAINDER = 1e-4


@dataclass(frozen=True, eq=False)
class Influence(Record, tag="Influence"):
    """How a row enters its class's covariance Σ = (1 − γ) B + γ diag(B).

    A row that lies u from the mean adds `fractions` · uᵀu to B. Leaving it out is a change of rank
    one, so its squared distance grows by 1 / (1 − leverage), by Sherman and Morrison. The diagonal
    part grows likewise, column by column. That is exact for γ = 0 and γ = 1, and close between.
    """

    #: (1 − α) / ν_k + α / ν, for the pooling α and the divisors ν.
    fractions: Annotated[Array, "nonnegative K"]
    #: γ, for each class.
    shrinkage: Annotated[Array, "nonnegative K"]
    #: The variances behind diag(B), for all classes or for each. None for Σ = σ²I.
    variances: Annotated[Array, "positive V r"] | None

    def diagonal_gain(self, k: int, offsets: Array, solved: Array, loss: Array) -> Array:
        """What rows of class k gain in squared distance, as diag(B) loses `loss` · u².

        `offsets` are their u, (m, r), and `solved` their u Σ⁻¹.
        """
        assert self.variances is not None
        lost = (loss * self.shrinkage[k] * self.fractions[k])[:, None] * offsets**2
        # The diagonal of Σ⁻¹ is at most 1 / (γ diag(B)), and near that where this term matters.
        remainders = self._remainder(
            k, lost / (self.shrinkage[k] * self.variances[k % len(self.variances)])
        )
        return np.asarray((lost * solved**2 / remainders).sum(axis=1))

    def growth(
        self, k: int, squared_distances: Array, weights: Array, loss: Array, r: int
    ) -> Array:
        """Factors on the squared distances of rows of class k, as B loses `loss` · uᵀu."""
        along = 1 / max(r, 1) if self.variances is None else 1 - self.shrinkage[k]
        leverage = along * self.fractions[k] * loss * squared_distances
        return np.asarray(
            self._remainder(k, self.fractions[k] * weights) / self._remainder(k, leverage)
        )

    def _remainder(self, k: int, leverage: Array) -> Array:
        return np.asarray(np.maximum(1 - leverage, _LEAST_REMAINDER * (self.shrinkage[k] or 1)))
