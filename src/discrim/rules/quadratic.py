"""Quadratic discriminant functions, in portable array code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discrim.graph import Node
from discrim.rules.arithmetic import measure_offsets, median_center, squared_norms
from discrim.rules.base import LinearRule, PolynomialRule
from discrim.rules.factors import Diagonal, Factors, Triangular
from discrim.util.arrays import AnyArray, Array, namespace, to_device_like, to_host

#: A sum that is less than this fraction of its terms has lost too many digits.
CANCELLED = 1e-5
#: Beyond this many features, a copy of a shared covariance for each class is too slow to apply.
_WIDEST_SHARED = 24


@dataclass(frozen=True, eq=False)
class QuadraticRule(PolynomialRule):
    """g_k(x) = bias_k − ½‖(x − means_k)[used] R_k‖²."""

    means: Array  # (K, d)
    used: Array  # (r,)
    factors: Factors
    bias: Array  # (K,)

    @property
    def multiplications(self) -> int:
        d = self.means.shape[1]
        return self.means.size * (2 + d // 2 if isinstance(self.factors, Triangular) else 2)

    def restricted(self, origin: Array, basis: Array) -> Array:
        rows = np.stack([np.vstack([origin - mean, basis]) for mean in self.means])
        white = self.factors.whiten(rows[:, :, self.used])
        return np.asarray(-0.5 * white @ white.mT)

    def hyperplane(self, a: int, b: int, origin: Array) -> tuple[Array, float] | None:
        if len(self.factors) > 1:
            return None
        first, second = self.means[a], self.means[b]
        w = np.zeros(len(first))
        white = self.factors.whiten((first - second)[None, None, self.used])
        w[self.used] = self.factors.apply_transpose(white)[0, 0]
        return w, float(self.bias[a] - self.bias[b]) + (origin - first + (origin - second)) @ w / 2

    @cached_property
    def center(self) -> Array:
        return median_center(self.means)

    @cached_property
    def sensitivity(self) -> Array:
        """s such that ‖|z| |R_k|‖ ≤ ‖z ∘ s‖ for each class."""
        bound = np.zeros(self.means.shape[1])
        bound[self.used] = self.factors.sensitivity()
        return bound

    def evaluate(self, rows: AnyArray) -> AnyArray:
        xp, means = namespace(rows), self.means
        if self.used.shape[0] < means.shape[1]:
            rows, means = xp.take(rows, self.used, axis=-1), xp.take(means, self.used, axis=1)

        def squared_distances(offsets: AnyArray, which: slice) -> AnyArray:
            which = which if len(self.factors) > 1 else slice(None)
            return squared_norms(self.factors.whiten(offsets, which))

        return self.bias - 0.5 * measure_offsets(squared_distances, rows, means)

    def lower(self, x: Node) -> Node:
        offsets = (x.take(self.used) - self.means[:, self.used]).named("offsets")
        whitened = self.factors.lower(offsets).named("whitened")
        return -0.5 * whitened.square().sum().named("squared_distances") + self.bias

    def with_reject_class(self, limits: Array) -> "QuadraticRule | None":
        """From a rule of distances, one whose extra class wins where each is beyond its limit.

        A class scores half its limit less its squared distance, and the extra one always scores 0.
        None if that rule would be slower than the distances themselves.
        """
        factors = self.factors
        quick = len(factors) > 1 or len(self.used) <= _WIDEST_SHARED
        if not (isinstance(factors, Diagonal) or (isinstance(factors, Triangular) and quick)):
            return None
        own = factors.scales if isinstance(factors, Diagonal) else factors.matrices
        stack = np.zeros((len(limits) + 1, *own.shape[1:]))
        stack[:-1] = own
        means, bias = (
            np.vstack([self.means, self.center]),
            np.append(np.minimum(limits, 1e300) / 2, 0),
        )
        return QuadraticRule(means, self.used, type(factors)(stack), bias)

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        return np.asarray(np.abs(self.bias) + np.abs(scores))


@dataclass(frozen=True, eq=False)
class SharedCovarianceDistance(QuadraticRule):
    """−½ of the squared distances under one covariance, at the cost of one distance a row.

    They are `linear_part`, plus `common`: that for its center. The sum cancels for a row that is
    much nearer to a class than to the center, and then that one distance is computed directly.
    """

    linear_part: LinearRule
    common: QuadraticRule

    @property
    def multiplications(self) -> int:
        return self.linear_part.multiplications + self.common.multiplications

    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores of rows of shape (n, d)."""
        common, scores = self.common.evaluate(rows), self.linear_part.evaluate(rows)
        scores += common
        cancelled = scores > CANCELLED * common
        if not namespace(scores).count_nonzero(cancelled):
            return scores
        xp, corrected = namespace(rows), to_host(scores)
        places, classes = xp.nonzero(cancelled)
        offsets = xp.take(rows, places, axis=0) - xp.take(self.means, classes, axis=0)
        white = self.factors.whiten(xp.take(offsets, self.used, axis=1)[None, ...])
        corrected[to_host(places), to_host(classes)] = -0.5 * to_host(squared_norms(white))[0]
        return to_device_like(corrected, scores)

    def lower(self, x: Node) -> Node:
        """The row is whitened once, and compared with the whitened means."""
        center = self.linear_part.center[self.used]
        means: Array = self.factors.whiten((self.means[:, self.used] - center)[None])[0]
        whitened = self.factors.lower(x.take(self.used) - center).named("whitened")
        return -0.5 * (whitened - means).square().sum().named("squared_distances")
