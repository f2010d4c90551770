"""The generalized chi-square distribution: that of a quadratic function of Gaussian variables.

For Q = Σ λz² + Σ βz + c in independent standard normal z, the moment generating function is
M(s) = exp(cs + Σ β²s² / 2(1 − 2λs)) / Π √(1 − 2λs), and P(Q > 0) = Im ∫ M(s) / s ds / π, along any
path that leaves the real axis upward between 0 and the first pole. Straight up, as in Imhof's
formula, the integrand oscillates and hardly decays in one or two dimensions. The path here starts
at the saddle point and follows the steepest descent, where it does neither.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss

from discrim.geometry.roots import bisect_positive
from discrim.util.arrays import Array

#: The path ends where M has fallen by this factor.
_NEGLIGIBLE = 1e-13
_MOST_STEPS = 400


def probability_positive(eigenvalues: Array, slopes: Array, constant: float) -> tuple[float, float]:
    """P(Q > 0) for λ = eigenvalues, β = slopes and c = constant, and an estimate of its error."""
    deviation = np.sqrt(2 * eigenvalues @ eigenvalues + slopes @ slopes)
    if deviation == 0:
        return float(constant > 0), 0.0
    # Integrating the smaller tail keeps its relative precision.
    sign = 1 if constant + eigenvalues.sum() <= 0 else -1
    scale = sign / deviation
    tail, error = _Transform(scale * eigenvalues, (scale * slopes) ** 2, scale * constant).tail()
    return (tail if sign > 0 else 1 - tail), error


@dataclass(frozen=True, eq=False)
class _Transform:
    """M, for a Q of unit variance."""

    eigenvalues: Array
    variances: Array  # β²
    constant: float

    def log(self, s: Array) -> Array:
        """ln M(s)."""
        column = s[..., None]
        rest = 1 - 2 * self.eigenvalues * column
        terms = self.variances * column**2 / rest - np.log(rest)
        return np.asarray(self.constant * s + terms.sum(axis=-1) / 2)

    def slope(self, s: Array) -> Array:
        """The derivative of ln(M(s) / s)."""
        column = s[..., None]
        rest = 1 - 2 * self.eigenvalues * column
        terms = (self.eigenvalues + self.variances * column * (1 + rest) / (2 * rest)) / rest
        return np.asarray(self.constant + terms.sum(axis=-1) - 1 / s)

    def path(self, saddle: Array) -> Array:
        """The corners of a polygon that descends from the saddle, within 60° of upright."""
        rest = 1 - 2 * self.eigenvalues * saddle
        bend = (2 * self.eigenvalues**2 / rest**2 + self.variances / rest**3).sum() + 1 / saddle**2
        corners, floor = [saddle + 0j, saddle + 0.5j / np.sqrt(bend)], self.log(saddle)
        while len(corners) < _MOST_STEPS:
            s = corners[-1]
            if self.log(s).real < floor + np.log(_NEGLIGIBLE):
                break
            slope = self.slope(s)
            tilt = np.angle(1j * slope.conj()).clip(-np.pi / 3, np.pi / 3)
            corners.append(s + 1j * np.exp(1j * tilt) * np.minimum(0.6 * s.imag, 3 / abs(slope)))
        return np.concatenate(corners)

    def tail(self) -> tuple[float, float]:
        """P(Q > 0), and its difference from a coarser rule plus the size of what was left out."""
        pole = (1 - 1e-9) / max(2 * self.eigenvalues.max(), 1e-14)
        saddle = bisect_positive(lambda s: self.slope(s) < 0, np.array([1e-300]), np.array([pole]))
        if self.log(saddle) < -700:  # Chernoff's bound
            return 0.0, 0.0
        corners, sums = self.path(saddle), []
        for order in (8, 16):
            nodes, weights = leggauss(order)
            halves = np.diff(corners)[:, None] / 2
            s = corners[:-1, None] + halves * (nodes + 1)
            sums.append((np.exp(self.log(s)) / s * halves * weights).imag.sum() / np.pi)
        left_out = np.exp(self.log(corners[-1:]).real[0])
        return float(np.clip(sums[1], 0, 1)), float(abs(sums[1] - sums[0]) + left_out)
