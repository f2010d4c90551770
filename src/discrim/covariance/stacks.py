"""Stacks of G covariances on their way to being factorized: dense, or diagonal plus low rank.

Both kinds answer the same questions, so the statistics above them are written once.
Amounts such as `pooling` and `shrinkage` hold one number for each matrix of the stack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from discrim.covariance.screening import FeatureVariances
from discrim.rules.factors import LowRank, Triangular
from discrim.util.arrays import Array
from discrim.util.limits import check_memory


class Spectrum(NamedTuple):
    """One eigendecomposition of a stack of correlation matrices C, good for every shrinkage γ.

    For standardized u, with p = `project(u)` and (a, b) = `inverse(γ)`:
    u ((1 − γ)C + γI)⁻¹ uᵀ = Σ a p² + b ‖u‖².
    """

    values: Array  # (G, m)
    project: Callable[[Array], Array]
    width: int

    def shrunk(self, shrinkage: Array) -> Array:
        """The eigenvalues at each shrinkage, (G, m, S)."""
        return np.asarray((1 - shrinkage) * self.values[:, :, None] + shrinkage)

    def inverse(self, shrinkage: Array) -> tuple[Array, Array]:
        """a, (G, m, S), and b, (S,)."""
        if self.values.shape[1] == self.width:
            return 1 / self.shrunk(shrinkage), 0 * shrinkage
        return (shrinkage - 1) / (shrinkage * self.shrunk(shrinkage)), 1 / shrinkage

    def log_determinants(self, shrinkage: Array) -> Array:
        """(G, S)."""
        rest = self.width - self.values.shape[1]
        logs = np.log(self.shrunk(shrinkage)).sum(axis=1)
        return np.asarray(logs + rest * np.log(shrinkage) if rest else logs)


@dataclass(frozen=True, eq=False)
class DenseCovariance:
    """Covariance matrices."""

    matrices: Array  # (G, r, r)

    @property
    def variances(self) -> Array:
        """The diagonals, (G, r)."""
        return self.matrices.diagonal(0, 1, 2)

    def plus(self, variances: Array) -> "DenseCovariance":
        """These matrices, with variances added to their diagonals."""
        if not np.count_nonzero(variances):
            return self
        matrices = self.matrices.copy()
        np.einsum("gjj->gj", matrices)[...] += variances
        return DenseCovariance(matrices)

    def blended(self, pooled: "CovarianceStack", pooling: Array) -> "DenseCovariance":
        """(1 − α) Σ_k + α Σ."""
        assert isinstance(pooled, DenseCovariance)
        if not pooling.any():
            return self
        weight = pooling[:, None, None]
        return DenseCovariance((1 - weight) * self.matrices + weight * pooled.matrices)

    def shrunk(self, shrinkage: Array) -> "DenseCovariance":
        """(1 − γ) Σ + γ diag(Σ)."""
        if not shrinkage.any():
            return self
        matrices = self.matrices * (1 - shrinkage)[:, None, None]
        np.einsum("gjj->gj", matrices)[...] = self.variances
        return DenseCovariance(matrices)

    def _scaled(self, variances: Array) -> Array:
        scales = variances**-0.5
        return np.asarray(self.matrices * scales[:, :, None] * scales[:, None, :])

    def sum_squared_correlations(self) -> Array:
        """The sum of the squared correlations, (G,)."""
        return np.asarray((self._scaled(self.variances) ** 2).sum(axis=(1, 2)))

    def spectrum(self) -> Spectrum:
        """The eigendecomposition of the correlation matrices."""
        values, vectors = np.linalg.eigh(self._scaled(self.variances))
        return Spectrum(values, lambda rows: rows @ vectors, values.shape[1])

    def range_and_null_space(self, tolerance: Array) -> tuple[Array, Array | None]:
        """Orthonormal bases, for one matrix in units of its tolerance."""
        values, vectors = np.linalg.eigh(self._scaled(tolerance[None])[0])
        return vectors.T[values > 1], vectors.T[values <= 1]

    def factorize(self, tolerance: Array) -> tuple[Triangular, Array]:
        """The factors, and which matrices are singular. Those have a placeholder as factor."""
        try:
            factors = Triangular.of(self.matrices)
        except np.linalg.LinAlgError:
            if len(self.matrices) == 1:
                return Triangular(np.eye(tolerance.shape[1])[None]), np.array([True])
            each = [
                DenseCovariance(m[None]).factorize(t[None])
                for m, t in zip(self.matrices, tolerance, strict=True)
            ]
            matrices = np.concatenate([factor.matrices for factor, _ in each])
            return Triangular(matrices), np.concatenate([singular for _, singular in each])
        # The trace of the inverse bounds its greatest eigenvalue, so few need a closer look.
        singular = ~(np.vecdot(np.vecdot(factors.matrices, factors.matrices), tolerance) < 1)
        if np.count_nonzero(singular):
            scaled = DenseCovariance(self.matrices[singular])._scaled(tolerance[singular])
            singular[singular] = np.linalg.eigvalsh(scaled)[:, 0] <= 1
        return factors, singular


@dataclass(frozen=True, eq=False)
class LowRankCovariance:
    """Covariances diag(diagonal) + basisᵀ diag(weights) basis, with fewer rows than columns."""

    diagonal: Array  # (G, r)
    basis: Array  # (m, r)
    weights: Array  # (G, m)

    @cached_property
    def variances(self) -> Array:
        """The diagonals, (G, r)."""
        return np.asarray(self.diagonal + self.weights @ self.basis**2)

    def blended(self, pooled: "CovarianceStack", pooling: Array) -> "LowRankCovariance":
        """(1 − α) Σ_k + α Σ."""
        assert isinstance(pooled, LowRankCovariance)
        weight = pooling[:, None]
        diagonal = (1 - weight) * self.diagonal + weight * pooled.diagonal
        return LowRankCovariance(
            diagonal, self.basis, (1 - weight) * self.weights + weight * pooled.weights
        )

    def shrunk(self, shrinkage: Array) -> "LowRankCovariance":
        """(1 − γ) Σ + γ diag(Σ)."""
        weight = shrinkage[:, None]
        diagonal = (1 - weight) * self.diagonal + weight * self.variances
        return LowRankCovariance(diagonal, self.basis, (1 - weight) * self.weights)

    def _factors(self, variances: Array) -> LowRank:
        roots = np.sqrt(self.weights)[:, :, None] * np.eye(len(self.basis))
        return LowRank.of(variances**-0.5, self.basis, roots)

    def sum_squared_correlations(self) -> Array:
        """The sum of the squared correlations, (G,)."""
        explained = 1 - self.diagonal / self.variances
        squares = (self._factors(self.variances).eigenvalues ** 2).sum(axis=1)
        return np.asarray(squares + (1 - explained**2).sum(axis=1))

    def spectrum(self) -> Spectrum:
        """The eigendecomposition of the correlation matrices' low-rank part."""
        factors = self._factors(self.variances)
        return Spectrum(
            factors.eigenvalues,
            lambda rows: (rows * factors.scales[:, None]) @ self.basis.T @ factors.rotation,
            self.basis.shape[1],
        )

    def range_and_null_space(self, tolerance: Array) -> tuple[Array, Array | None]:
        """Likewise, but the null space is too large to give."""
        factors = self._factors(tolerance[None])
        varying = factors.eigenvalues[0] > 1
        unit = factors.rotation[0].T[varying] / np.sqrt(factors.eigenvalues[0, varying, None])
        return unit @ self.basis * factors.scales, None

    def factorize(self, tolerance: Array) -> tuple[LowRank, Array]:
        """The factors, and which matrices are singular. Those have a placeholder as factor."""
        singular = self.diagonal.min(axis=1) <= 0
        if singular.any():
            return LowRank(
                tolerance, self.basis[:0], self.weights[:, :0, None], self.weights[:, :0]
            ), singular
        return self._factors(self.diagonal), singular


CovarianceStack: TypeAlias = DenseCovariance | LowRankCovariance


def pooled_covariance(columns: FeatureVariances, ridge: float = 0.0) -> CovarianceStack:
    """The pooled covariance, as a stack of one. `ridge` is added to the scatter's diagonal."""
    moments, added = columns.moments, columns.floor + ridge / columns.divisor
    if moments.factor is None:
        return DenseCovariance(moments.within()[None] / columns.divisor).plus(added)
    weights = np.full((1, len(moments.factor)), 1 / columns.divisor)
    return LowRankCovariance(added[None], moments.factor, weights)


def class_covariances(columns: FeatureVariances, which: slice | Array) -> CovarianceStack:
    """The covariances of some classes. That of a class with one row is zero."""
    moments, divisors = columns.moments, columns.divisors[which]
    inverse = 1 / np.where(divisors > 0, divisors, 1)
    if moments.matrices is not None:
        return DenseCovariance(moments.matrices[which] * inverse[:, None, None]).plus(columns.floor)
    assert moments.factor is not None
    check_memory(
        32.0 * len(inverse) * len(moments.factor) ** 2,
        f"A covariance for each of {len(inverse):,} classes",
        "With so few rows in each, use lda or naive-bayes.",
    )
    members = np.arange(len(moments.classes))[which, None] == moments.factor_class
    return LowRankCovariance(
        np.tile(columns.floor, (len(inverse), 1)), moments.factor, members * inverse[:, None]
    )


def oas_shrinkage(stack: CovarianceStack, dof: Array) -> Array:
    """The OAS estimate (Chen, Wiesel, Eldar and Hero, 2010) for each correlation matrix."""
    r, squares = stack.variances.shape[1], stack.sum_squared_correlations()
    below = (dof + 1 - 2 / r) * (squares - r)
    return np.asarray(np.clip(((1 - 2 / r) * squares + r * r) / np.maximum(below, 1e-9), 1e-8, 1))
