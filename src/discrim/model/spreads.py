"""Stacks of G covariances on their way to being factorized: as matrices, or wide.

Both kinds answer the same questions, so the statistics above them are written once.
Amounts such as `pooling` and `shrinkage` hold one number for each matrix of the stack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from discrim.engine.factors import LowRank, Triangular
from discrim.inputs.arrays import Array
from discrim.inputs.limits import check_memory
from discrim.model.columns import Columns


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
class Dense:
    """Covariance matrices."""

    matrices: Array  # (G, r, r)

    @property
    def variances(self) -> Array:
        """The diagonals, (G, r)."""
        return self.matrices.diagonal(0, 1, 2)

    def plus(self, variances: Array) -> "Dense":
        """With more on the diagonal."""
        if not np.count_nonzero(variances):
            return self
        matrices = self.matrices.copy()
        np.einsum("gjj->gj", matrices)[...] += variances
        return Dense(matrices)

    def blended(self, pooled: "Spread", pooling: Array) -> "Dense":
        """(1 − α) Σ_k + α Σ."""
        assert isinstance(pooled, Dense)
        if not pooling.any():
            return self
        share = pooling[:, None, None]
        return Dense((1 - share) * self.matrices + share * pooled.matrices)

    def shrunk(self, shrinkage: Array) -> "Dense":
        """(1 − γ) Σ + γ diag(Σ)."""
        if not shrinkage.any():
            return self
        matrices = self.matrices * (1 - shrinkage)[:, None, None]
        np.einsum("gjj->gj", matrices)[...] = self.variances
        return Dense(matrices)

    def _scaled(self, variances: Array) -> Array:
        scales = variances**-0.5
        return np.asarray(self.matrices * scales[:, :, None] * scales[:, None, :])

    def correlation_squares(self) -> Array:
        """The sum of the squared correlations, (G,)."""
        return np.asarray((self._scaled(self.variances) ** 2).sum(axis=(1, 2)))

    def spectrum(self) -> Spectrum:
        """Of the correlations."""
        values, vectors = np.linalg.eigh(self._scaled(self.variances))
        return Spectrum(values, lambda rows: rows @ vectors, values.shape[1])

    def directions(self, noise: Array) -> tuple[Array, Array | None]:
        """Of one matrix in units of its noise: the directions that vary, and the flat ones."""
        values, vectors = np.linalg.eigh(self._scaled(noise[None])[0])
        return vectors.T[values > 1], vectors.T[values <= 1]

    def factorize(self, noise: Array) -> tuple[Triangular, Array]:
        """The factors, and which matrices are singular. Those have a placeholder as factor."""
        try:
            factors = Triangular.of(self.matrices)
        except np.linalg.LinAlgError:
            if len(self.matrices) == 1:
                return Triangular(np.eye(noise.shape[1])[None]), np.array([True])
            each = [
                Dense(m[None]).factorize(n[None]) for m, n in zip(self.matrices, noise, strict=True)
            ]
            return Triangular(np.concatenate([f.matrices for f, _ in each])), np.concatenate(
                [s for _, s in each]
            )
        # The trace of the inverse bounds its greatest eigenvalue, so few need a closer look.
        singular = ~(np.vecdot(np.vecdot(factors.matrices, factors.matrices), noise) < 1)
        if np.count_nonzero(singular):
            scaled = Dense(self.matrices[singular])._scaled(noise[singular])
            singular[singular] = np.linalg.eigvalsh(scaled)[:, 0] <= 1
        return factors, singular


@dataclass(frozen=True, eq=False)
class Wide:
    """Covariances diag(diagonal) + basisᵀ diag(shares) basis, with fewer rows than columns."""

    diagonal: Array  # (G, r)
    basis: Array  # (m, r)
    shares: Array  # (G, m)

    @cached_property
    def variances(self) -> Array:
        """The diagonals, (G, r)."""
        return np.asarray(self.diagonal + self.shares @ self.basis**2)

    def blended(self, pooled: "Spread", pooling: Array) -> "Wide":
        """(1 − α) Σ_k + α Σ."""
        assert isinstance(pooled, Wide)
        share = pooling[:, None]
        diagonal = (1 - share) * self.diagonal + share * pooled.diagonal
        return Wide(diagonal, self.basis, (1 - share) * self.shares + share * pooled.shares)

    def shrunk(self, shrinkage: Array) -> "Wide":
        """(1 − γ) Σ + γ diag(Σ)."""
        share = shrinkage[:, None]
        diagonal = (1 - share) * self.diagonal + share * self.variances
        return Wide(diagonal, self.basis, (1 - share) * self.shares)

    def _factors(self, variances: Array) -> LowRank:
        mix = np.sqrt(self.shares)[:, :, None] * np.eye(len(self.basis))
        return LowRank.of(variances**-0.5, self.basis, mix)

    def correlation_squares(self) -> Array:
        """The sum of the squared correlations, (G,)."""
        explained = 1 - self.diagonal / self.variances
        squares = (self._factors(self.variances).gains ** 2).sum(axis=1)
        return np.asarray(squares + (1 - explained**2).sum(axis=1))

    def spectrum(self) -> Spectrum:
        """Of the correlations' low-rank part."""
        factors = self._factors(self.variances)
        return Spectrum(
            factors.gains,
            lambda rows: (rows * factors.scales[:, None]) @ self.basis.T @ factors.mix,
            self.basis.shape[1],
        )

    def directions(self, noise: Array) -> tuple[Array, Array | None]:
        """Of one matrix in units of its noise: the directions that vary. The rest are too many."""
        factors = self._factors(noise[None])
        varying = factors.gains[0] > 1
        unit = factors.mix[0].T[varying] / np.sqrt(factors.gains[0, varying, None])
        return unit @ self.basis * factors.scales, None

    def factorize(self, noise: Array) -> tuple[LowRank, Array]:
        """The factors, and which matrices are singular. Those have a placeholder as factor."""
        singular = self.diagonal.min(axis=1) <= 0
        if singular.any():
            return LowRank(
                noise, self.basis[:0], self.shares[:, :0, None], self.shares[:, :0]
            ), singular
        return self._factors(self.diagonal), singular


Spread: TypeAlias = Dense | Wide


def pooled_spread(columns: Columns, ridge: float = 0.0) -> Spread:
    """The pooled covariance, as a stack of one. `ridge` is added to the scatter's diagonal."""
    moments, added = columns.moments, columns.floor + ridge / columns.divisor
    if moments.factor is None:
        return Dense(moments.within()[None] / columns.divisor).plus(added)
    shares = np.full((1, len(moments.factor)), 1 / columns.divisor)
    return Wide(added[None], moments.factor, shares)


def class_spreads(columns: Columns, which: slice | Array) -> Spread:
    """The covariances of some classes. That of a class with one row is zero."""
    moments, divisors = columns.moments, columns.divisors[which]
    inverse = 1 / np.where(divisors > 0, divisors, 1)
    if moments.matrices is not None:
        return Dense(moments.matrices[which] * inverse[:, None, None]).plus(columns.floor)
    assert moments.factor is not None
    check_memory(
        32.0 * len(inverse) * len(moments.factor) ** 2,
        f"A covariance for each of {len(inverse):,} classes",
        "With so few rows in each, use lda or naive-bayes.",
    )
    owned = np.arange(len(moments.classes))[which, None] == moments.owners
    return Wide(np.tile(columns.floor, (len(inverse), 1)), moments.factor, owned * inverse[:, None])


def oracle_shrinkage(spread: Spread, dof: Array) -> Array:
    """The OAS estimate (Chen, Wiesel, Eldar and Hero, 2010) for each correlation matrix."""
    r, squares = spread.variances.shape[1], spread.correlation_squares()
    below = (dof + 1 - 2 / r) * (squares - r)
    return np.asarray(np.clip(((1 - 2 / r) * squares + r * r) / np.maximum(below, 1e-9), 1e-8, 1))
