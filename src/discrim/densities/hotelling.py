"""The distribution of true members' squared distances from a Gaussian class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discrim.util.arrays import Array

#: SciPy takes up to 400 ns a value. Many values are therefore read from a table of polynomials in
#: the distance, which give the tail's logarithm to about 1e-10, or better with few features.
_CELLS, _TERMS = 512, 6
#: The table ends this many deviations beyond a typical member's distance.
_DEVIATIONS = 12


@dataclass(frozen=True, eq=False)
class Hotelling:
    """The tail of T² in r features, as an F. With infinite degrees of freedom it is χ²."""

    r: int
    dof: float

    def __call__(self, squares: Array) -> Array:
        if squares.size < _CELLS * _TERMS or not self.r:
            return self._direct(squares)
        places = np.minimum(np.sqrt(squares) / self._step, _CELLS)
        cells = places.astype(np.intp)
        beyond = cells == _CELLS
        places -= cells
        logs = self._table[0].take(cells, mode="clip")
        for coefficients in self._table[1:]:
            logs *= places
            logs += coefficients.take(cells, mode="clip")
        tails = np.exp(np.minimum(logs, 0, out=logs), out=logs)
        tails[beyond] = self._direct(squares[beyond])
        return np.asarray(tails)

    def limit(self, level: float) -> float:
        """The value beyond which the tail is below `level`."""
        from scipy.special import chdtri, fdtri

        if np.isinf(self.dof):
            return float(chdtri(self.r, level))
        below, factor = self._to_f
        # The lower tail of the reciprocal keeps its digits at tiny levels.
        return float(1 / fdtri(below, self.r, level) / factor)

    def _direct(self, squares: Array) -> Array:
        from scipy.special import chdtrc, fdtrc

        if self.dof == np.inf:
            return np.asarray(chdtrc(self.r, squares))
        below, factor = self._to_f
        return np.asarray(fdtrc(self.r, below, squares * factor))

    @property
    def _to_f(self) -> tuple[float, float]:
        below = self.dof - self.r + 1
        return below, below / (self.dof * self.r)

    @cached_property
    def _step(self) -> float:
        stretch = 1 if self.dof == np.inf else self.dof / self._to_f[0]
        return float((self.r**0.5 + _DEVIATIONS) * stretch**0.5 / _CELLS)

    @cached_property
    def _table(self) -> Array:
        """A column for each cell: its polynomial through Chebyshev points, highest term first."""
        points = 0.5 + 0.5 * np.cos(np.pi * (np.arange(_TERMS) + 0.5) / _TERMS)
        distances = (np.arange(_CELLS) + points[:, None]) * self._step
        return np.linalg.solve(np.vander(points), np.log(self._direct(distances**2)))
