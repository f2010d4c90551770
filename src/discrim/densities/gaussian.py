"""Gaussian classes: their distances, densities, samples, canonical axes and Bayes rule."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from discrim.backends.outputs import Output
from discrim.backends.portable import rows_by_class
from discrim.backends.scoring import compute_scores
from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.base import Canonical, Density, Discriminants
from discrim.densities.hotelling import Hotelling
from discrim.densities.incomplete import Conditioning, ObservedGaussians
from discrim.densities.influence import Influence
from discrim.densities.typicality import DistanceDistribution
from discrim.moments import weighted_mean
from discrim.rules.arithmetic import median_center, squared_norms
from discrim.rules.base import LinearRule, PolynomialRule, Rule
from discrim.rules.factors import Diagonal, Factors, Triangular, independent_columns
from discrim.rules.quadratic import QuadraticRule, SharedCovarianceDistance
from discrim.util.arrays import AnyArray, Array, to_device_like
from discrim.util.records import Sizes, ensure
from discrim.util.threads import parallel_map


@dataclass(frozen=True, eq=False)
class Gaussians(Density, tag="Gaussians"):
    """K Gaussians in d features, of which r are in use. The rest are constant or collinear."""

    capabilities = Density.capabilities | {"gaussians"}

    means: Annotated[Array, "real K d"]
    used: Annotated[Array, "column r"]
    #: One factor if the covariance is shared, else K.
    factors: Factors
    weights: Annotated[Array, "positive K"]
    #: The degrees of freedom of each covariance, which are infinite if it is known.
    dof: Annotated[Array, "dof K"] | None = None
    #: What turns a squared distance into Hotelling's T².
    t2_scale: Annotated[Array, "positive K"] | None = None
    #: Columns that are linear combinations of those in use, and their coefficients.
    collinear: Annotated[Array, "column f"] | None = None
    collinear_coef: Annotated[Array, "real r f"] | None = None
    #: How a training row enters the covariances, if they were estimated.
    influence: Influence | None = None

    def _check(self, sizes: Sizes) -> None:
        ensure((self.dof is None) == (self.t2_scale is None), "incomplete")
        ensure((self.collinear is None) == (self.collinear_coef is None), "incomplete")

    @classmethod
    def spherical(cls, means: Array) -> "Gaussians":
        """Gaussians whose covariance is the identity, so that their distances are Euclidean."""
        n_classes, d = means.shape
        return Gaussians(means, np.arange(d), Diagonal(np.ones((1, d))), np.ones(n_classes))

    @property
    def shared(self) -> bool:
        """Whether all classes have one covariance."""
        return len(self.factors) == 1

    @property
    def unregularized(self) -> bool:
        """Whether the covariances are known or plain sample ones, so that sampling theory holds."""
        return self.dof is not None

    def _factor_of(self, k: int) -> slice:
        return slice(0, 1) if self.shared else slice(k, k + 1)

    def whiten(self, offsets: Array, k: int = 0) -> Array:
        """Offsets (n, d) in coordinates (n, r) where class k's covariance is the identity."""
        return np.asarray(self.factors.whiten(offsets[None, :, self.used], self._factor_of(k))[0])

    def unwhiten(self, white: Array, k: int = 0) -> Array:
        """The inverse of `whiten`: white rows (n, r) as offsets (n, d) in class k."""
        offsets = self._widened(self.factors.unwhiten(white[None], self._factor_of(k))[0])
        if self.collinear_coef is not None:
            offsets[:, self.collinear] = offsets[:, self.used] @ self.collinear_coef
        return offsets

    def solve(self, offsets: Array, k: int = 0) -> Array:
        """Rows (n, d) times class k's inverse covariance, which is zero for columns not in use."""
        return self.feature_coef(self.whiten(offsets, k), k)

    def root_along(self, coef: Array, k: int = 0) -> Array:
        """A, (r, m), with AᵀA = coefᵀ Σ_k coef for coefficients (d, m), and no r × r matrix."""
        on_used = coef[self.used]
        if self.collinear_coef is not None:
            on_used = on_used + self.collinear_coef @ coef[self.collinear]
        return np.asarray(self.factors.solve_transpose(on_used.T[None], self._factor_of(k))[0].T)

    def covariance(self, k: int = 0) -> Array:
        """Class k's d × d covariance."""
        root = self.unwhiten(np.eye(len(self.used)), k)
        return root.T @ root

    def precision(self, k: int = 0) -> Array:
        """Class k's d × d inverse covariance."""
        return self.solve(np.eye(self.means.shape[1]), k)

    def feature_coef(self, white: Array, k: int = 0) -> Array:
        """Coefficients (n, r) on white coordinates, as coefficients (n, d) on the features."""
        return self._widened(self.factors.apply_transpose(white[None], self._factor_of(k))[0])

    def _widened(self, rows: Array) -> Array:
        if len(self.used) == self.means.shape[1]:
            return rows
        result = np.zeros((len(rows), self.means.shape[1]))
        result[:, self.used] = rows
        return result

    def marginal(self, present: Array) -> Self:
        kept = np.flatnonzero(present[self.used])
        used, factors = self.used[kept], self.factors.marginal(kept)
        if self.collinear_coef is not None and isinstance(self.factors, Triangular):
            # A collinear column that is present can stand in for one that is not.
            identity = np.eye(len(self.used))
            columns = np.concatenate([self.used, np.asarray(self.collinear)])
            terms = np.hstack([identity, self.collinear_coef])[:, present[columns]]
            columns = columns[present[columns]]
            root = self.factors.unwhiten(identity[None], slice(0, 1))[0] @ terms
            chosen = independent_columns(root / np.linalg.norm(root, axis=0))
            chosen = chosen[np.argsort(columns[chosen])]
            used, factors = columns[chosen], self.factors.combined(terms[:, chosen])
        return replace(self, used=used, factors=factors, collinear=None, collinear_coef=None)

    def observed(self, n_absent: int = 0) -> ObservedGaussians:
        return ObservedGaussians(self, self.conditioning, self, self, n_absent)

    @cached_property
    def marginalizable(self) -> Array:
        result = self.conditioning.accurate.copy()
        if self.collinear_coef is not None and result.any():
            # A collinear column can stand in for these, which only `marginal` knows.
            sizes = (
                np.abs(self.collinear_coef) * np.sqrt(self.covariance().diagonal())[self.used, None]
            )
            result[self.used[(sizes > 1e-9 * sizes.max(axis=0)).any(axis=1)]] = False
        return result

    @cached_property
    def conditioning(self) -> Conditioning:
        """The parameters, arranged for rows with missing cells."""
        return Conditioning(self.means, self.used, self.factors)

    def rule(self, log_priors: Array) -> PolynomialRule:
        """The Bayes rule, with scores ln p(x | k) + ln P_k up to a constant for each row."""
        if self._linear is not None:
            return replace(self._linear, bias=self._linear.bias + log_priors)
        bias = log_priors - 0.5 * self.factors.log_determinants()
        return QuadraticRule(self.means, self.used, self.factors, bias)

    def discriminants(self, classes: Array, log_priors: Array) -> Discriminants:
        """The textbook's: w = Σ⁻¹μ and w0 = −½ μᵀΣ⁻¹μ + ln P, less ½ ln |Σ_k| if that varies."""
        if self.shared:
            w = self.solve(self.means)
            return Discriminants(classes, w, log_priors - 0.5 * np.vecdot(w, self.means))
        w = np.concatenate([self.solve(mean[None], k) for k, mean in enumerate(self.means)])
        w0 = log_priors - 0.5 * (np.vecdot(w, self.means) + self.factors.log_determinants())
        return Discriminants(classes, w, w0, self.precision)

    @cached_property
    def _linear(self) -> LinearRule | None:
        """−½ of the squared distances, less their common part, if that is linear and accurate."""
        if not self.shared:
            return None
        center = median_center(self.means)
        white = self.whiten(self.means - center)
        norms = squared_norms(white)
        if norms.max() > 1e8 and _too_close(white[norms > 1e8]):
            return None
        return LinearRule(center, np.ascontiguousarray(self.feature_coef(white).T), -0.5 * norms)

    @cached_property
    def mahalanobis_rule(self) -> QuadraticRule:
        """The rule whose scores are −½ of the squared Mahalanobis distances."""
        parts = self.means, self.used, self.factors, np.zeros(len(self.means))
        as_cheap = isinstance(self.factors, Diagonal) and len(self.means) < 4
        if as_cheap or self._linear is None:
            return QuadraticRule(*parts)
        common = QuadraticRule(self._linear.center[None], self.used, self.factors, np.zeros(1))
        return SharedCovarianceDistance(*parts, self._linear, common)

    def distance_rule(self) -> QuadraticRule:
        return self.mahalanobis_rule

    def mahalanobis(self, X: Matrix) -> AnyArray:
        """The n × K squared Mahalanobis distances."""
        return compute_scores(self.mahalanobis_rule, X, Output.SQUARED_DISTANCES)

    def recover_distances(self, rule: Rule, scores: Array) -> Array | None:
        quadratic = rule.polynomial()
        if self.shared or quadratic is None or not np.isfinite(quadratic.bias).all():
            return None
        return np.asarray(np.abs(2 * (quadratic.bias - scores)))

    def distance_distribution(self) -> DistanceDistribution | None:
        """χ² for known Gaussians, and Hotelling's T² for an unregularized fit."""
        if self.dof is None or self.t2_scale is None:
            return None
        distinct = np.unique(self.dof)
        members = [np.flatnonzero(self.dof == dof) for dof in distinct]
        tails = [Hotelling(len(self.used), dof) for dof in distinct]
        return DistanceDistribution(members, tails, self.t2_scale)

    def log_normalizers(self) -> Array:
        """The log density of each class at its own mean."""
        logs = -0.5 * (self.factors.log_determinants() + len(self.used) * np.log(2 * np.pi))
        return np.asarray(np.broadcast_to(logs, len(self.means)))

    def log_densities(self, X: Matrix) -> AnyArray:
        distances = self.mahalanobis(X)
        return to_device_like(self.log_normalizers(), distances) - 0.5 * distances

    def sample(self, codes: Array, rng: np.random.Generator) -> Array:
        n_classes, d = self.means.shape
        white = rng.standard_normal((len(codes), len(self.used)))
        X = white if white.shape[1] == d else np.empty((len(codes), d))
        if self.shared:
            groups = [np.arange(len(codes))]
        else:
            order, edges = rows_by_class(codes, None, n_classes, codes)
            groups = np.split(order, edges[1:-1])

        def fill(task: tuple[int, Array]) -> None:
            k, rows = task
            means = self.means.take(codes[rows], axis=0)
            X[rows] = self.unwhiten(white.take(rows, axis=0), k) + means

        size = max(8 * d, (1 << 17) // d)
        tasks = [
            (k, rows[run]) for k, rows in enumerate(groups) for run in gen_batches(len(rows), size)
        ]
        if white.size < 1 << 17:
            for task in tasks:
                fill(task)
        else:
            parallel_map(fill, tasks, uses_blas=True)
        return X

    def canonical(self) -> Canonical | None:
        return self.fisher_axes if self.shared else None

    @cached_property
    def fisher_axes(self) -> Canonical:
        """All the canonical axes, for a shared covariance.

        On each axis, the first class whose mean is clear of the center scores below zero.
        """
        proportions = self.weights / self.weights.sum()
        center = weighted_mean(self.means, self.weights)
        between = np.sqrt(proportions)[:, None] * self.whiten(self.means - center)
        left, values, right = np.linalg.svd(between, full_matrices=False)
        count = min(len(self.means) - 1, len(self.used))
        left = left[:, :count]
        signs = -np.sign(left[np.argmax(np.abs(left) > 1e-6, axis=0), np.arange(count)])
        axes = self.feature_coef(right[:count] * signs[:, None]).T
        center.flags.writeable = axes.flags.writeable = False
        return Canonical(center, axes, values[:count] ** 2)

    def fields(self) -> dict[str, Any]:
        """The keywords that build these Gaussians, or a variant of them."""
        return {field.name: getattr(self, field.name) for field in fields(Gaussians)}


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducedRank(Gaussians, tag="ReducedRank"):
    """Reduced-rank LDA. Only the first canonical axes decide, while distances use every feature."""

    rank: int
    #: The class means, moved into the span of those axes.
    projected_means: Annotated[Array, "real K d"]

    @classmethod
    def of(cls, gaussians: Gaussians, rank: int) -> "ReducedRank":
        """Reduce Gaussians with a shared covariance."""
        center, axes, _ = gaussians.fisher_axes
        means = gaussians.means
        if rank < axes.shape[1]:
            offsets, roots = means - center, gaussians.weights[:, None] ** 0.5
            scores = offsets @ axes[:, :rank]
            # Σ·axes, found from the means themselves: their covariance is Σ A Λ Aᵀ Σ.
            means = center + scores @ np.linalg.lstsq(scores * roots, offsets * roots)[0]
        return cls(**gaussians.fields(), rank=rank, projected_means=means)

    def _check(self, sizes: Sizes) -> None:
        super()._check(sizes)
        ensure(self.rank > 0 and self.shared, "wrong rank")

    @cached_property
    def _projected(self) -> Gaussians:
        return Gaussians(self.projected_means, self.used, self.factors, self.weights)

    def rule(self, log_priors: Array) -> PolynomialRule:
        return self._projected.rule(log_priors)

    def observed(self, n_absent: int = 0) -> ObservedGaussians:
        return ObservedGaussians(self, self.conditioning, self._projected, self, n_absent)

    def discriminants(self, classes: Array, log_priors: Array) -> Discriminants:
        return self._projected.discriminants(classes, log_priors)

    def canonical(self) -> Canonical:
        center, axes, variances = self.fisher_axes
        return Canonical(center, axes[:, : self.rank], variances[: self.rank])


class NearestCentroid(Gaussians, tag="NearestCentroid"):
    """Isotropic Gaussians whose distances are Euclidean, in the features' own units."""

    @classmethod
    def of(cls, gaussians: Gaussians) -> "NearestCentroid":
        """Measure the distances of isotropic Gaussians so."""
        return cls(**replace(gaussians, influence=None).fields())

    @cached_property
    def _euclidean(self) -> Gaussians:
        return Gaussians(
            self.means, self.used, Diagonal(np.ones((1, len(self.used)))), self.weights
        )

    def distance_rule(self) -> QuadraticRule:
        return self._euclidean.mahalanobis_rule

    def observed(self, n_absent: int = 0) -> ObservedGaussians:
        return ObservedGaussians(self, self.conditioning, self, self._euclidean, n_absent)


def _too_close(white: Array) -> bool:
    """Whether two of these far means are too close for a linear rule's rounding to separate."""
    norms = squared_norms(white)
    order = np.argsort(norms)
    white, norms = white[order], norms[order]
    tolerance = 1e3 + 1e-12 * norms
    # Close means have close norms, so each is compared with a short run of those after it.
    ends = np.searchsorted(norms, (np.sqrt(norms) + np.sqrt(tolerance)) ** 2)
    return any(
        (squared_norms(white[k + 1 : end] - white[k]) < tolerance[k]).any()
        for k, end in enumerate(ends)
    )
