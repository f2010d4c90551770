"""Discriminant functions in the user's coordinates: g_k(x) = xᵀWx + wᵀx + w0."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from discrim.engine.forms import Linear
from discrim.inputs.arrays import Array, Frozen
from discrim.inputs.labels import class_positions
from discrim.inputs.limits import check_memory
from discrim.model.gaussians import Gaussians
from discrim.model.priors import log_priors


class Discriminant(NamedTuple):
    """One class's g(x) = xᵀWx + wᵀx + w0."""

    W: Array
    w: Array
    w0: float


@dataclass(frozen=True, eq=False)
class Discriminants(Frozen):
    """Every class's coefficients, stacked. Index it by position, or by a text label, for one."""

    classes: Array
    w: Array  # (K, d)
    w0: Array  # (K,)
    _curved: Gaussians | None = field(default=None, repr=False)

    @classmethod
    def of_gaussians(cls, classes: Array, gaussians: Gaussians, priors: Array) -> "Discriminants":
        """The textbook's: w = Σ⁻¹μ and w0 = −½ μᵀΣ⁻¹μ + ln P, less ½ ln |Σ_k| if that varies."""
        means = gaussians.means
        w0 = log_priors(priors)
        if gaussians.shared:
            w = gaussians.solve(means)
            return cls(classes, w, w0 - 0.5 * np.vecdot(w, means))
        w = np.concatenate([gaussians.solve(mean[None], k) for k, mean in enumerate(means)])
        w0 -= 0.5 * (np.vecdot(w, means) + gaussians.factors.log_determinants())
        return cls(classes, w, w0, gaussians)

    @classmethod
    def of_linear(cls, classes: Array, rule: Linear) -> "Discriminants":
        """Those of a linear machine."""
        return cls(classes, rule.weights.T, rule.bias - rule.center @ rule.weights)

    @cached_property
    def W(self) -> Array:
        """The K × d × d quadratic terms, −½Σ_k⁻¹. They are zero for a linear rule."""
        n_classes, d = self.w.shape
        if self._curved is None:
            return np.broadcast_to(0.0, (n_classes, d, d))
        check_memory(16.0 * n_classes * d * d, "The quadratic terms", "Use scores(X) instead.")
        return np.stack([-0.5 * self._curved.solve(np.eye(d), k) for k in range(n_classes)])

    def __len__(self) -> int:
        return len(self.w0)

    def __getitem__(self, which: Any) -> Discriminant:
        k = (
            which
            if isinstance(which, int | np.integer)
            else class_positions(self.classes, [which])[0]
        )
        return Discriminant(self.W[k], self.w[k], float(self.w0[k]))

    def __iter__(self) -> Iterator[Discriminant]:
        return (self[k] for k in range(len(self)))
