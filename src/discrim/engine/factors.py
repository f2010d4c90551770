"""Covariance factors: stacks of G matrices R with R Rᵀ = Σ⁻¹, so that z R is white.

G is 1 where the classes share a covariance, else the number of classes. Methods that take
`which`, a slice of the stack, work on rows of shape (..., g, n, r) for g matrices at once.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from discrim.inputs.arrays import AnyArray, Array, Frozen

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Diagonal(Frozen):
    """Σ = diag(1 / scales²)."""

    scales: Array  # (G, r)

    def __len__(self) -> int:
        return int(self.scales.shape[0])

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        """z R."""
        return rows * self.scales[which, None, :]

    def transposed(self, white: Array, which: slice = EVERY) -> Array:
        """y Rᵀ, which after `whiten` gives z Σ⁻¹."""
        return np.asarray(self.whiten(white, which))

    def color(self, white: Array, which: slice = EVERY) -> Array:
        """y R⁻¹, the inverse of `whiten`."""
        return np.asarray(white / self.scales[which, None, :])

    def untransposed(self, weights: Array, which: slice = EVERY) -> Array:
        """w R⁻ᵀ, the inverse of `transposed`."""
        return self.color(weights, which)

    def log_determinants(self) -> Array:
        """ln |Σ| for each matrix."""
        return np.asarray(-2 * np.log(self.scales).sum(axis=1))

    def marginal(self, columns: Array) -> "Diagonal":
        """The factors of the covariances of some columns."""
        return Diagonal(self.scales[:, columns])

    def sensitivity(self) -> Array:
        """s such that ‖|z| |R|‖ ≤ ‖z ∘ s‖ for every z and R: how rounding in z reaches z R."""
        return np.asarray(self.scales.max(axis=0))


@dataclass(frozen=True, eq=False)
class Triangular(Frozen):
    """R upper triangular: the inverse of Σ's Cholesky factor."""

    matrices: Array  # (G, r, r)

    @classmethod
    def of(cls, covariances: Array) -> "Triangular":
        """Factorize a stack. Raises LinAlgError unless every matrix is positive definite."""
        return cls(invert_upper(np.linalg.cholesky(covariances, upper=True)))

    def __len__(self) -> int:
        return int(self.matrices.shape[0])

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        """z R."""
        several = isinstance(rows, np.ndarray) and rows.ndim > 1 and rows.shape[-2] > 1
        if several and rows.strides[-2] < rows.strides[-1]:
            return (self.matrices[which].mT @ rows.mT).mT  # The result stays laid by column.
        return rows @ self.matrices[which, :, :]

    def transposed(self, white: Array, which: slice = EVERY) -> Array:
        """y Rᵀ."""
        return np.asarray(white @ self.matrices[which].mT)

    def color(self, white: Array, which: slice = EVERY) -> Array:
        """y R⁻¹."""
        return np.asarray(white @ invert_upper(self.matrices[which].copy()))

    def untransposed(self, weights: Array, which: slice = EVERY) -> Array:
        """w R⁻ᵀ."""
        return np.asarray(weights @ invert_upper(self.matrices[which].copy()).mT)

    def log_determinants(self) -> Array:
        """ln |Σ| for each matrix."""
        return np.asarray(-2 * np.log(self.matrices.diagonal(0, 1, 2)).sum(axis=1))

    def marginal(self, columns: Array) -> "Triangular":
        """The factors of the covariances of some columns."""
        return self.combined(np.eye(self.matrices.shape[1])[:, columns])

    def combined(self, terms: Array) -> "Triangular":
        """The factors of the covariances of z·terms."""
        # QR of the root, rather than Cholesky of its square, keeps nearly flat directions.
        upper = np.asarray(np.linalg.qr(invert_upper(self.matrices.copy()) @ terms, "r"))
        return Triangular(invert_upper(upper * np.sign(upper.diagonal(0, 1, 2))[:, :, None]))

    def sensitivity(self) -> Array:
        """See `Diagonal.sensitivity`. Uses ‖A‖₂² ≤ ‖AᵀA‖∞ for A = |R| with its rows scaled."""
        lengths = np.sqrt(np.vecdot(self.matrices, self.matrices).max(axis=0))
        gain = 0.0
        for matrix in self.matrices:
            size = np.abs(matrix)
            gain = max(gain, ((size.sum(axis=1) / lengths**2) @ size).max(initial=0))
        return np.asarray(lengths * np.sqrt(gain))


@dataclass(frozen=True, eq=False)
class LowRank(Frozen):
    """Σ = diag(1 / scales²) + FᵀF, with F = mixᵀ basis. No r × r matrix is ever formed.

    `mix` is rotated so that the rows of F ∘ scales are orthogonal, with squared lengths `gains`.
    All the matrices of a stack share one basis.
    """

    scales: Array  # (G, r)
    basis: Array  # (m, r)
    mix: Array  # (G, m, m)
    gains: Array  # (G, m)

    @classmethod
    def of(cls, scales: Array, basis: Array, mix: Array) -> "LowRank":
        """The factors for any `mix`."""
        grams = np.stack([(scaled := basis * row) @ scaled.T for row in scales])
        gains, rotations = np.linalg.eigh(mix.mT @ grams @ mix)
        return cls(scales, basis, mix @ rotations, np.maximum(gains, 0))

    def __len__(self) -> int:
        return int(self.scales.shape[0])

    def _power(self, rows: AnyArray, which: slice, amounts: AnyArray) -> AnyArray:
        """Scaled rows plus `amounts` of their parts along the low-rank directions."""
        scales, mix = self.scales[which, None, :], self.mix[which, :, :]
        along = ((rows * scales) @ self.basis.mT @ mix) * amounts[:, None, :]
        return rows + (along @ mix.mT @ self.basis) * scales

    def _root(self, rows: AnyArray, which: slice) -> AnyArray:
        return self._power(rows, which, 1 / (1 + np.sqrt(1 + self.gains[which])))

    def _inverse_root(self, rows: AnyArray, which: slice) -> AnyArray:
        roots = (1 + self.gains[which, :]) ** 0.5
        return self._power(rows, which, -1 / (roots * (roots + 1)))

    def whiten(self, rows: AnyArray, which: slice = EVERY) -> AnyArray:
        """z R."""
        return self._inverse_root(rows * self.scales[which, None, :], which)

    def transposed(self, white: Array, which: slice = EVERY) -> Array:
        """y Rᵀ."""
        return np.asarray(self._inverse_root(white, which) * self.scales[which, None, :])

    def color(self, white: Array, which: slice = EVERY) -> Array:
        """y R⁻¹."""
        return np.asarray(self._root(white, which) / self.scales[which, None, :])

    def untransposed(self, weights: Array, which: slice = EVERY) -> Array:
        """w R⁻ᵀ."""
        return np.asarray(self._root(weights / self.scales[which, None, :], which))

    def log_determinants(self) -> Array:
        """ln |Σ| for each matrix."""
        return np.asarray(np.log1p(self.gains).sum(axis=1) - 2 * np.log(self.scales).sum(axis=1))

    def marginal(self, columns: Array) -> "LowRank":
        """The factors of the covariances of some columns."""
        return LowRank.of(self.scales[:, columns], self.basis[:, columns], self.mix)

    def sensitivity(self) -> Array:
        """See `Diagonal.sensitivity`."""
        return np.asarray(self.scales.max(axis=0) * (1 + len(self.basis)))


Factors: TypeAlias = Diagonal | Triangular | LowRank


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
