"""Covariance factors: stacks of G matrices R with R Rᵀ = Σ⁻¹, so that z R is white.

G is 1 where the classes share a covariance, else the number of classes. Methods that take
`which`, a slice of the stack, work on rows of shape (..., g, n, r) for g matrices at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from discrim.graph import Node
from discrim.util.arrays import AnyArray, Array
from discrim.util.records import Record, Sizes, ensure

EVERY = slice(None)


class Factors(Record, ABC):
    """What every kind of factor can do."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        """z R."""

    @abstractmethod
    def lower(self, offsets: Node) -> Node:
        """`whiten`, as a graph for export. Each group of offsets takes its own matrix."""

    @abstractmethod
    def unwhiten(self, white: Array, which: slice = EVERY) -> Array:
        """y R⁻¹."""

    @abstractmethod
    def apply_transpose(self, white: Array, which: slice = EVERY) -> Array:
        """y Rᵀ, which after `whiten` gives z Σ⁻¹."""

    @abstractmethod
    def solve_transpose(self, weights: Array, which: slice = EVERY) -> Array:
        """w R⁻ᵀ."""

    @abstractmethod
    def log_determinants(self) -> Array:
        """ln |Σ| for each matrix."""

    @abstractmethod
    def marginal(self, columns: Array) -> "Factors":
        """The factors of the covariances of some columns."""

    @abstractmethod
    def sensitivity(self) -> Array:
        """s such that ‖|z| |R|‖ ≤ ‖z ∘ s‖ for every z and R: how rounding in z reaches z R."""

    @abstractmethod
    def pair_averages(self) -> Iterator["Factors"]:
        """For each matrix but the last, the factors of its average with each later one."""

    @abstractmethod
    def pair_traces(self) -> Array:
        """tr(Σ_a Σ_b⁻¹), with a down the rows."""

    def _check(self, sizes: Sizes) -> None:
        ensure(len(self) in (1, sizes["K"]), "wrong number of covariances")


@dataclass(frozen=True, eq=False)
class Diagonal(Factors, tag="Diagonal"):
    """Σ = diag(1 / scales²)."""

    scales: Annotated[Array, "positive G r"]

    def __len__(self) -> int:
        return int(self.scales.shape[0])

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        return rows * self.scales[which, None, :]

    def lower(self, offsets: Node) -> Node:
        return offsets * self.scales

    def apply_transpose(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(self.whiten(white, which))

    def unwhiten(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(white / self.scales[which, None, :])

    def solve_transpose(self, weights: Array, which: slice = EVERY) -> Array:
        return self.unwhiten(weights, which)

    def log_determinants(self) -> Array:
        return np.asarray(-2 * np.log(self.scales).sum(axis=1))

    def take(self, which: slice) -> "Diagonal":
        """Some of the stack."""
        return Diagonal(self.scales[which])

    def marginal(self, columns: Array) -> "Diagonal":
        return Diagonal(self.scales[:, columns])

    def sensitivity(self) -> Array:
        return np.asarray(self.scales.max(axis=0))

    def pair_averages(self) -> Iterator["Diagonal"]:
        halves = self.scales**-2 / 2
        return (Diagonal((halves[a] + halves[a + 1 :]) ** -0.5) for a in range(len(self) - 1))

    def pair_traces(self) -> Array:
        return np.asarray(self.scales**-2 @ self.scales.T**2)


@dataclass(frozen=True, eq=False)
class Triangular(Factors, tag="Triangular"):
    """R upper triangular: the inverse of Σ's Cholesky factor."""

    matrices: Annotated[Array, "real G r r"]

    def _check(self, sizes: Sizes) -> None:
        super()._check(sizes)
        ensure((self.matrices.diagonal(0, 1, 2) > 0).all(), "not a Cholesky factor")
        ensure(not any(np.tril(matrix, -1).any() for matrix in self.matrices), "not triangular")

    @classmethod
    def of(cls, covariances: Array) -> "Triangular":
        """Factorize a stack. Raises LinAlgError unless every matrix is positive definite."""
        return cls(invert_upper(np.linalg.cholesky(covariances, upper=True)))

    def __len__(self) -> int:
        return int(self.matrices.shape[0])

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        several = isinstance(rows, np.ndarray) and rows.ndim > 1 and rows.shape[-2] > 1
        if several and rows.strides[-2] < rows.strides[-1]:
            return (self.matrices[which].mT @ rows.mT).mT  # The result stays laid by column.
        return rows @ self.matrices[which, :, :]

    def lower(self, offsets: Node) -> Node:
        return offsets @ self.matrices

    def apply_transpose(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(white @ self.matrices[which].mT)

    def unwhiten(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(white @ invert_upper(self.matrices[which].copy()))

    def solve_transpose(self, weights: Array, which: slice = EVERY) -> Array:
        return np.asarray(weights @ invert_upper(self.matrices[which].copy()).mT)

    def log_determinants(self) -> Array:
        return np.asarray(-2 * np.log(self.matrices.diagonal(0, 1, 2)).sum(axis=1))

    def take(self, which: slice) -> "Triangular":
        """Some of the stack."""
        return Triangular(self.matrices[which])

    def marginal(self, columns: Array) -> "Triangular":
        return self.combined(np.eye(self.matrices.shape[1])[:, columns])

    def combined(self, terms: Array) -> "Triangular":
        """The factors of the covariances of z·terms."""
        # QR of the root, rather than Cholesky of its square, keeps directions of tiny variance.
        upper = np.asarray(np.linalg.qr(invert_upper(self.matrices.copy()) @ terms, "r"))
        return Triangular(invert_upper(upper * np.sign(upper.diagonal(0, 1, 2))[:, :, None]))

    def sensitivity(self) -> Array:
        # ‖A‖₂² ≤ ‖AᵀA‖∞, for A = |R| with its rows scaled.
        lengths = np.sqrt(np.vecdot(self.matrices, self.matrices).max(axis=0))
        gain = 0.0
        for matrix in self.matrices:
            size = np.abs(matrix)
            gain = max(gain, ((size.sum(axis=1) / lengths**2) @ size).max(initial=0))
        return np.asarray(lengths * np.sqrt(gain))

    def pair_averages(self) -> Iterator["Triangular"]:
        halves = self._covariances() / 2
        return (Triangular.of(halves[a] + halves[a + 1 :]) for a in range(len(self) - 1))

    def pair_traces(self) -> Array:
        precisions = (self.matrices @ self.matrices.mT).reshape(len(self), -1)
        return np.asarray(self._covariances().reshape(len(self), -1) @ precisions.T)

    def _covariances(self) -> Array:
        roots = invert_upper(self.matrices.copy())
        return np.asarray(roots.mT @ roots)


@dataclass(frozen=True, eq=False)
class LowRank(Factors, tag="LowRank"):
    """Σ = diag(1 / scales²) + FᵀF, with F = rotationᵀ basis. No r × r matrix is ever formed.

    `rotation` is chosen so that the rows of F ∘ scales are orthogonal, with squared lengths
    `eigenvalues`. All the matrices of a stack share one basis.
    """

    scales: Annotated[Array, "positive G r"]
    basis: Annotated[Array, "real m r"]
    rotation: Annotated[Array, "real G m m"]
    eigenvalues: Annotated[Array, "nonnegative G m"]

    @classmethod
    def of(cls, scales: Array, basis: Array, rotation: Array) -> "LowRank":
        """The factors for any `rotation`."""
        grams = np.stack([(scaled := basis * row) @ scaled.T for row in scales])
        eigenvalues, rotations = np.linalg.eigh(rotation.mT @ grams @ rotation)
        return cls(scales, basis, rotation @ rotations, np.maximum(eigenvalues, 0))

    def __len__(self) -> int:
        return int(self.scales.shape[0])

    def _power(self, rows: AnyArray, which: slice, amounts: AnyArray) -> AnyArray:
        """Scaled rows plus `amounts` of their parts along the low-rank directions."""
        scales, rotation = self.scales[which, None, :], self.rotation[which, :, :]
        along = ((rows * scales) @ self.basis.mT @ rotation) * amounts[:, None, :]
        return rows + (along @ rotation.mT @ self.basis) * scales

    def _root(self, rows: AnyArray, which: slice) -> AnyArray:
        return self._power(rows, which, 1 / (1 + np.sqrt(1 + self.eigenvalues[which])))

    def _inverse_root(self, rows: AnyArray, which: slice) -> AnyArray:
        roots = (1 + self.eigenvalues[which, :]) ** 0.5
        return self._power(rows, which, -1 / (roots * (roots + 1)))

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        return self._inverse_root(rows * self.scales[which, None, :], which)

    def lower(self, offsets: Node) -> Node:
        scaled = offsets * self.scales
        if not self.eigenvalues.size:
            return scaled
        roots = np.sqrt(1 + self.eigenvalues)
        along: Node = (scaled * self.scales) @ self.basis.T @ self.rotation / (roots * (roots + 1))
        return scaled - (along @ self.rotation.mT @ self.basis) * self.scales

    def apply_transpose(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(self._inverse_root(white, which) * self.scales[which, None, :])

    def unwhiten(self, white: Array, which: slice = EVERY) -> Array:
        return np.asarray(self._root(white, which) / self.scales[which, None, :])

    def solve_transpose(self, weights: Array, which: slice = EVERY) -> Array:
        return np.asarray(self._root(weights / self.scales[which, None, :], which))

    def log_determinants(self) -> Array:
        return np.asarray(
            np.log1p(self.eigenvalues).sum(axis=1) - 2 * np.log(self.scales).sum(axis=1)
        )

    def marginal(self, columns: Array) -> "LowRank":
        return LowRank.of(self.scales[:, columns], self.basis[:, columns], self.rotation)

    def sensitivity(self) -> Array:
        return np.asarray(self.scales.max(axis=0) * (1 + len(self.basis)))

    def pair_averages(self) -> Iterator["LowRank"]:
        for a, diagonal in enumerate(Diagonal(self.scales).pair_averages()):
            both = np.broadcast_arrays(self.rotation[a], self.rotation[a + 1 :])
            yield LowRank.of(diagonal.scales, self.basis, np.concatenate(both, axis=2) / 2**0.5)

    def pair_traces(self) -> Array:
        precisions, roots = self.scales**2, self.rotation.mT @ self.basis
        explained = np.einsum("gmj,gm->gj", roots**2, 1 / (1 + self.eigenvalues)) * precisions
        low_rank = [(self.whiten(root[None]) ** 2).sum(axis=(1, 2)) for root in roots]
        return np.asarray((1 / precisions) @ (precisions * (1 - explained)).T + low_rank)


def invert_upper(upper: Array) -> Array:
    """Invert a stack of upper triangular matrices in place, by halves.

    NumPy has no triangular solver, and importing SciPy's would double a small command's time.
    """
    size = upper.shape[-1]
    if size <= 32:
        upper[...] = np.linalg.inv(upper)
        return upper
    half = size // 2
    first, last = invert_upper(upper[:, :half, :half]), invert_upper(upper[:, half:, half:])
    np.negative(first @ upper[:, :half, half:] @ last, out=upper[:, :half, half:])
    return upper


def independent_columns(rows: Array) -> Array:
    """Columns that span the others, all of length about 1: each time, the first not negligible."""
    residuals, chosen = rows.copy(), []
    for _ in range(len(rows)):
        norms = np.einsum("ij,ij->j", residuals, residuals)
        if norms.max() < 1e-12:
            break
        j = int(np.argmax(norms > 1e-3 * norms.max()))
        chosen.append(j)
        residuals -= np.outer(residuals[:, j] / norms[j], residuals[:, j] @ residuals)
    return np.array(chosen, dtype=np.intp)
