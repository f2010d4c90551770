"""The gap between two quadratic scores: its normal form, and the kind of surface where it is zero.

The kind is judged in coordinates where one class is white and the other is diagonal. Those do not
change under rotation, shift or a change of units, so neither does the judgment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from discrim.data.matrix import EPSILON_64
from discrim.densities.gaussian import Gaussians
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import Array

Kind: TypeAlias = Literal[
    "hyperplane", "parallel-hyperplanes", "intersecting-hyperplanes", "sphere", "ellipsoid",
    "paraboloid", "hyperboloid", "cone", "cylinder", "degenerate", "empty", "everywhere",
]  # fmt: skip

#: A term is zero if it is below this fraction of the terms that it was computed from.
TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Quadric:
    """f(x) = Σ curvatures t² + Σ slopes t + constant, in the coordinates t = (x − origin) frame.

    Terms within rounding of zero are exactly zero.
    """

    origin: Array  # (d,)
    frame: Array  # (d, r)
    curvatures: Array  # (r,)
    slopes: Array  # (r,)
    constant: float
    #: The point at which the curved terms are stationary, and the value of f there.
    center: Array  # (d,)
    level: float

    @classmethod
    def between(cls, rule: QuadraticRule, a: int, b: int) -> "Quadric":
        """g_a − g_b, expanded about the mean of the class for which that cancels least."""
        classes = Gaussians(rule.means, rule.used, rule.factors, np.ones(len(rule.means)))
        apart = (rule.means[a] - rule.means[b])[None]
        lengths = [np.linalg.norm(classes.whiten(apart, k)) for k in (a, b)]
        own, other, sign = (a, b, 1) if lengths[1] <= lengths[0] else (b, a, -1)
        root = classes.unwhiten(np.eye(len(rule.used)), own)
        rotation, ratios, back = np.linalg.svd(classes.whiten(root, other))
        # In t, the gap is bias − ½‖t‖² + ½‖ratios ∘ t + offset‖².
        offset = back @ classes.whiten(sign * apart, other)[0]
        bias = float(rule.bias[own] - rule.bias[other])
        size = float(np.linalg.norm(offset))
        rounding = (
            2 * EPSILON_64 * np.linalg.norm(rule.means[own] * rule.sensitivity * (apart != 0))
        )
        frame = classes.feature_coef(rotation.T, own).T
        tolerance = _tolerance(root, frame)
        linear = abs(ratios - 1) <= tolerance
        curvatures = np.where(linear, 0, (ratios**2 - 1) / 2)
        slopes = ratios * offset
        if np.linalg.norm(slopes[linear]) <= tolerance * size + rounding:
            slopes[linear] = 0
        middle = np.divide(-slopes, 2 * curvatures, out=np.zeros_like(slopes), where=~linear)
        # Completing the squares in closed form keeps the large terms from cancelling.
        parts = np.where(linear, offset**2 / 2, middle * offset / (2 * ratios))
        error = tolerance * (1 + abs(parts).sum()) + rounding * np.linalg.norm(middle)
        level = bias + parts.sum()
        return cls(
            rule.means[own], frame, sign * curvatures, sign * slopes,
            sign * (bias + size**2 / 2), rule.means[own] + middle @ rotation.T @ root,
            0.0 if abs(level) <= error else sign * float(level),
        )  # fmt: skip

    @cached_property
    def curved(self) -> Array:
        """Which coordinates have a square term."""
        return np.asarray(self.curvatures != 0)

    @property
    def central(self) -> bool:
        """Whether f is symmetric about `center`."""
        return not self.slopes[~self.curved].any()

    @cached_property
    def kind(self) -> Kind:
        """The kind, but for spheres: those are "ellipsoid" here, as units decide between them."""
        rank, d = int(self.curved.sum()), len(self.origin)
        signs = set(np.sign(self.curvatures[self.curved]))
        if not self.central:
            return "hyperplane" if rank == 0 else "paraboloid" if rank == d - 1 else "cylinder"
        if self.level == 0:
            if len(signs) < 2:
                return "degenerate" if rank else "everywhere"
            return "intersecting-hyperplanes" if rank == 2 else "cone" if rank == d else "cylinder"
        if -np.sign(self.level) not in signs:
            return "empty"
        if rank == 1:
            return "parallel-hyperplanes"
        return "cylinder" if rank < d else "ellipsoid" if len(signs) == 1 else "hyperboloid"


def _tolerance(root: Array, frame: Array) -> float:
    """TOLERANCE, or more where close correlations magnify the rounding of a covariance."""
    inflation = np.linalg.norm(np.linalg.norm(root, axis=0)[:, None] * frame) ** 2
    return float(np.clip(16 * EPSILON_64 * inflation, TOLERANCE, 1e-6))
