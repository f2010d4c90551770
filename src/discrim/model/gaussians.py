"""Gaussian classes: their distances, densities, samples, canonical axes and Bayes rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from discrim.engine.asks import Ask
from discrim.engine.factors import Diagonal, Factors, Triangular
from discrim.engine.forms import Expanded, Linear, Quadratic, median_center, squared_norms
from discrim.engine.scoring import scores_of
from discrim.inputs.arrays import AnyArray, Array, Frozen
from discrim.inputs.matrix import Matrix
from discrim.model.flatness import independent_columns
from discrim.model.priors import log_priors
from discrim.moments import weighted_mean


class Canonical(NamedTuple):
    """The axes that best separate the class means. A row's scores are (x − center) axes."""

    center: Array  # (d,): the mean of the class means, by class size
    axes: Array  # (d, L), each of unit variance within classes
    variances: Array  # (L,): the variance of the class means along each axis


@dataclass(frozen=True, eq=False)
class Gaussians(Frozen):
    """K Gaussians in d features, of which r are in use. The rest are constant or redundant."""

    means: Array  # (K, d)
    used: Array  # (r,)
    #: One factor if the covariance is shared, else K.
    factors: Factors
    #: The classes' shares in the canonical axes, up to a constant.
    weights: Array  # (K,)
    #: The degrees of freedom of each covariance: infinite if it is known, and None if its
    #: distances follow no known distribution.
    dof: Array | None = None  # (K,)
    #: What turns a squared distance into Hotelling's T².
    leverage: Array | None = None  # (K,)
    #: Columns that are combinations of those in use, and the r × f coefficients.
    redundant: Array | None = None
    completion: Array | None = None

    @property
    def shared(self) -> bool:
        """Whether all classes have one covariance."""
        return len(self.factors) == 1

    def _factor_of(self, k: int) -> slice:
        return slice(0, 1) if self.shared else slice(k, k + 1)

    def whiten(self, offsets: Array, k: int = 0) -> Array:
        """Offsets (n, d) in coordinates (n, r) where class k's covariance is the identity."""
        return np.asarray(self.factors.whiten(offsets[None, :, self.used], self._factor_of(k))[0])

    def color(self, white: Array, k: int = 0) -> Array:
        """The inverse of `whiten`: white rows (n, r) as offsets (n, d) in class k."""
        offsets = self._widened(self.factors.color(white[None], self._factor_of(k))[0])
        if self.completion is not None:
            offsets[:, self.redundant] = offsets[:, self.used] @ self.completion
        return offsets

    def solve(self, offsets: Array, k: int = 0) -> Array:
        """Rows (n, d) times class k's inverse covariance, which is zero for columns not in use."""
        return self.weights_of(self.whiten(offsets, k), k)

    def root_along(self, weights: Array, k: int = 0) -> Array:
        """A, (r, m), with AᵀA = weightsᵀ Σ_k weights for weights (d, m), and no r × r matrix."""
        on_used = weights[self.used]
        if self.completion is not None:
            on_used = on_used + self.completion @ weights[self.redundant]
        return np.asarray(self.factors.untransposed(on_used.T[None], self._factor_of(k))[0].T)

    def covariance(self, k: int = 0) -> Array:
        """Class k's d × d covariance."""
        root = self.color(np.eye(len(self.used)), k)
        return root.T @ root

    def weights_of(self, white: Array, k: int = 0) -> Array:
        """Weights (n, r) on white coordinates, as weights (n, d) on the features."""
        return self._widened(self.factors.transposed(white[None], self._factor_of(k))[0])

    def _widened(self, rows: Array) -> Array:
        if len(self.used) == self.means.shape[1]:
            return rows
        result = np.zeros((len(rows), self.means.shape[1]))
        result[:, self.used] = rows
        return result

    def marginal(self, present: Array) -> "Gaussians":
        """The Gaussians of the columns in the mask `present`. The others go out of use."""
        kept = np.flatnonzero(present[self.used])
        used, factors = self.used[kept], self.factors.marginal(kept)
        if self.completion is not None and isinstance(self.factors, Triangular):
            # A redundant column that is present can stand in for one that is not.
            columns = np.concatenate([self.used, np.asarray(self.redundant)])
            terms = np.hstack([np.eye(len(self.used)), self.completion])[:, present[columns]]
            root = self.factors.color(np.eye(len(self.used))[None], slice(0, 1))[0] @ terms
            chosen = independent_columns(root / np.linalg.norm(root, axis=0))
            chosen = chosen[np.argsort(columns[present[columns]][chosen])]
            used, factors = (
                columns[present[columns]][chosen],
                self.factors.combined(terms[:, chosen]),
            )
        return replace(self, used=used, factors=factors, redundant=None, completion=None)

    def rule(self, priors: Array) -> Linear | Quadratic:
        """The Bayes rule, with scores ln p(x | k) + ln P_k up to a constant for each row."""
        if self._linear is not None:
            return replace(self._linear, bias=self._linear.bias + log_priors(priors))
        bias = log_priors(priors) - 0.5 * self.factors.log_determinants()
        return Quadratic(self.means, self.used, self.factors, bias)

    @cached_property
    def _linear(self) -> Linear | None:
        """−½ of the squared distances, less their common part, if that is linear and accurate."""
        if not self.shared:
            return None
        center = median_center(self.means)
        white = self.whiten(self.means - center)
        squares = squared_norms(white)
        if squares.max() > 1e8 and _crowded(white[squares > 1e8]):
            return None
        return Linear(center, np.ascontiguousarray(self.weights_of(white).T), -0.5 * squares)

    @cached_property
    def distance_form(self) -> Quadratic:
        """The form whose scores are −½ of the squared Mahalanobis distances."""
        parts = self.means, self.used, self.factors, np.zeros(len(self.means))
        as_cheap = isinstance(self.factors, Diagonal) and len(self.means) < 4
        if as_cheap or self._linear is None:
            return Quadratic(*parts)
        common = Quadratic(self._linear.center[None], self.used, self.factors, np.zeros(1))
        return Expanded(*parts, self._linear, common)

    def squared_distances(self, X: Matrix) -> AnyArray:
        """The n × K squared Mahalanobis distances."""
        return scores_of(self.distance_form, X, Ask.SQUARES)

    def log_normalizers(self) -> Array:
        """The log density of each class at its own mean."""
        logs = -0.5 * (self.factors.log_determinants() + len(self.used) * np.log(2 * np.pi))
        return np.asarray(np.broadcast_to(logs, len(self.means)))

    @cached_property
    def canonical(self) -> Canonical:
        """Fisher's axes, for a shared covariance.

        On each axis, the first class whose mean is clear of the center scores below zero.
        """
        shares = self.weights / self.weights.sum()
        center = weighted_mean(self.means, self.weights)
        between = np.sqrt(shares)[:, None] * self.whiten(self.means - center)
        left, values, right = np.linalg.svd(between, full_matrices=False)
        count = min(len(self.means) - 1, len(self.used))
        left = left[:, :count]
        signs = -np.sign(left[np.argmax(np.abs(left) > 1e-6, axis=0), np.arange(count)])
        axes = self.weights_of(right[:count] * signs[:, None]).T
        center.flags.writeable = axes.flags.writeable = False
        return Canonical(center, axes, values[:count] ** 2)

    def projected(self, rank: int) -> "Gaussians":
        """These Gaussians, with their means moved into the span of the first canonical axes."""
        center, axes, _ = self.canonical
        if rank >= axes.shape[1]:
            return self
        offsets, leading = self.means - center, axes[:, :rank]
        scores = offsets @ leading
        # Σ·axes, found from the means themselves: their covariance is Σ A Λ Aᵀ Σ.
        back = np.linalg.lstsq(
            scores * self.weights[:, None] ** 0.5, offsets * self.weights[:, None] ** 0.5
        )[0]
        return replace(self, means=center + scores @ back, dof=None, leverage=None)


def _crowded(white: Array) -> bool:
    """Whether two of these far means are too close for a linear rule's rounding to part them."""
    lengths = squared_norms(white)
    order = np.argsort(lengths)
    white, lengths = white[order], lengths[order]
    reach = 1e3 + 1e-12 * lengths
    # Close means have close lengths, so each is compared with a short run of those after it.
    ends = np.searchsorted(lengths, (np.sqrt(lengths) + np.sqrt(reach)) ** 2)
    return any(
        (squared_norms(white[k + 1 : end] - white[k]) < reach[k]).any()
        for k, end in enumerate(ends)
    )
