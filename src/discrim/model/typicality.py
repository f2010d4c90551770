"""Typicality: the chance that a true member of a class lies at least this far from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from discrim.inputs.arrays import Array, Frozen
from discrim.model.gaussians import Gaussians

#: With this many held-out rows of its own, a class can reject at the 1% level.
ENOUGH_ROWS = 100
#: Squared distances at which each tail is tabulated, to rule classes out without computing it.
_GRID = np.concatenate([[0], np.geomspace(1e-3, 1e7, 510), [np.inf]])


class _Hotelling(NamedTuple):
    """The tail of T² in r features, as an F. With infinite degrees of freedom it is χ²."""

    r: int
    dof: float

    @property
    def _to_f(self) -> tuple[float, float]:
        below = self.dof - self.r + 1
        return below, below / (self.dof * self.r)

    def __call__(self, squares: Array) -> Array:
        from scipy.special import chdtrc, fdtrc

        if np.isinf(self.dof):
            return np.asarray(chdtrc(self.r, squares))
        below, factor = self._to_f
        return np.asarray(fdtrc(self.r, below, squares * factor))

    def limit(self, level: float) -> float:
        """The value beyond which the tail is below `level`."""
        from scipy.special import chdtri, fdtri

        if np.isinf(self.dof):
            return float(chdtri(self.r, level))
        below, factor = self._to_f
        # The lower tail of the reciprocal keeps its digits at tiny levels.
        return float(1 / fdtri(below, self.r, level) / factor)


class _Ranks(NamedTuple):
    """The conformal p-value: (1 + held-out rows at least as far) / (1 + held-out rows).

    Ranks end at the farthest row, where a few rows could reject nothing at a small level. Beyond
    it the value falls as 1 / distance², the heaviest tail short of an infinite variance.
    """

    ordered: Array

    def __call__(self, squares: Array) -> Array:
        n, last = len(self.ordered), self.ordered[-1]
        decay = np.divide(last, squares, out=np.ones(squares.shape), where=squares > last)
        return np.asarray(decay * (1 + n - self.ordered.searchsorted(squares)) / (1 + n))

    def limit(self, level: float) -> float:
        """The value beyond which the tail is below `level`."""
        n = len(self.ordered)
        if tolerated := int(np.count_nonzero(np.arange(1, n + 1) / (1 + n) < level)):
            return float(self.ordered[-tolerated])
        return float(self.ordered[-1] / (level * (1 + n)))


class Tails(NamedTuple):
    """Groups of classes that share a distribution, and each group's tail probability."""

    members: list[Array]
    functions: list[_Hotelling | _Ranks]
    #: What each class's squared distance is multiplied by first.
    scales: Array

    def each(self, squares: Array) -> Array:
        """The n × K typicalities of squared distances."""
        result = squares * self.scales
        for members, tail in zip(self.members, self.functions, strict=True):
            result[:, members] = tail(result[:, members])
        return result

    def beyond(self, squares: Array, level: float) -> Array:
        """Which rows have a typicality below `level` for every class."""
        limits = np.empty(len(self.scales))
        for members, tail in zip(self.members, self.functions, strict=True):
            limits[members] = tail.limit(level)
        return np.asarray((squares > limits / self.scales).all(axis=1))

    def greatest(self, squares: Array) -> Array:
        """Each row's greatest typicality."""
        scaled = (squares * self.scales).T
        nearest = [scaled[members].min(axis=0) for members in self.members]
        pairs = list(zip(self.functions, nearest, strict=True))
        if len(pairs) == 1 or len(squares) < 4 * len(_GRID):
            return np.asarray(np.max([tail(values) for tail, values in pairs], axis=0))
        tables = [tail(_GRID) for tail in self.functions]
        cells = [_grid_cells(values) for values in nearest]
        result = np.max([t[c + 1] for t, c in zip(tables, cells, strict=True)], axis=0)
        for (tail, values), table, cell in zip(pairs, tables, cells, strict=True):
            rows = np.flatnonzero(table[cell] > result)
            result[rows] = np.maximum(result[rows], tail(values[rows]))
        return np.asarray(result)


def _grid_cells(values: Array) -> Array:
    """The last point of the grid at or below each value."""
    steps = np.log(np.maximum(values, 1e-9) / _GRID[1]) / np.log(_GRID[2] / _GRID[1])
    return np.asarray(np.clip(steps + 1, 0, len(_GRID) - 2).astype(np.intp))


def formula_tails(gaussians: Gaussians) -> Tails | None:
    """χ² for known Gaussians, and Hotelling's T² as an F for an unshrunk fit."""
    if gaussians.dof is None or gaussians.leverage is None:
        return None
    distinct = np.unique(gaussians.dof)
    members = [np.flatnonzero(gaussians.dof == dof) for dof in distinct]
    return Tails(
        members, [_Hotelling(len(gaussians.used), dof) for dof in distinct], gaussians.leverage
    )


@dataclass(frozen=True, eq=False)
class Calibration(Frozen):
    """The squared distances of held-out rows from their own classes."""

    squares: Array  # (n,)
    owners: Array  # (n,): positions among the classes

    def tails(self, n_classes: int) -> Tails:
        """Conformal p-values, which hold for any distribution.

        A class with enough rows has its own. The others share theirs, so the level holds for them
        together rather than for each. If they are still too few beside large classes, they borrow
        the shape of the large classes' distances, at a generous estimate of their own scale.
        """
        counts, scales = np.bincount(self.owners, minlength=n_classes), np.ones(n_classes)
        own = np.split(self.squares[np.argsort(self.owners)], np.cumsum(counts)[:-1])
        large, small = (np.flatnonzero(m) for m in (counts >= ENOUGH_ROWS, counts < ENOUGH_ROWS))
        members, samples = [np.array([k]) for k in large], [own[k] for k in large]
        if len(large) and len(small) and counts[small].sum() < ENOUGH_ROWS:
            medians = [_positive(np.median(sample)) for sample in samples]
            samples.append(np.concatenate([s / m for s, m in zip(samples, medians, strict=True)]))
            scales[small] = [1 / _positive(_high_median(own[k], max(medians))) for k in small]
        elif len(small):
            samples.append(np.concatenate([own[k] for k in small]))
        members += [small] if len(small) else []
        # The margin keeps a distance that equals a held-out one from passing it by rounding.
        ranks: list[_Hotelling | _Ranks] = [_Ranks(np.sort(s) * (1 + 1e-9)) for s in samples]
        return Tails(members, ranks, scales)


def _high_median(squares: Array, otherwise: float) -> float:
    """Two standard errors above the median of a few rows. For very few, at least `otherwise`."""
    if len(squares) < 5:
        return float(squares.max(initial=otherwise))
    return float(np.quantile(squares, 0.5 + len(squares) ** -0.5))


def _positive(value: float) -> float:
    return float(value) or 1.0
