"""Typicality: the chance that a true member of a class lies at least this far from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from discrim.inputs.arrays import Array, Frozen
from discrim.model.gaussians import Gaussians

#: With this many held-out rows of its own, a class can reject at the 1% level.
ENOUGH_ROWS = 100
#: Squared distances at which each tail is tabulated, to rule classes out without computing it.
_GRID = np.concatenate([[0], np.geomspace(1e-3, 1e7, 510), [np.inf]])


class Tails(NamedTuple):
    """Groups of classes that share a distribution, and each group's tail probability."""

    members: list[Array]
    functions: list[Callable[[Array], Array]]
    #: What each class's squared distance is multiplied by first.
    scales: Array
    #: The least typicality that a row can get.
    least: float = 0.0

    def each(self, squares: Array) -> Array:
        """The n × K typicalities of squared distances."""
        result = squares * self.scales
        for members, tail in zip(self.members, self.functions, strict=True):
            result[:, members] = tail(result[:, members])
        return result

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
    from scipy.special import chdtrc, fdtrc

    r = len(gaussians.used)

    def tail(dof: float, squares: Array) -> Array:
        if np.isinf(dof):
            return np.asarray(chdtrc(r, squares))
        return np.asarray(fdtrc(r, dof - r + 1, squares * ((dof - r + 1) / (dof * r))))

    distinct = np.unique(gaussians.dof)
    members = [np.flatnonzero(gaussians.dof == dof) for dof in distinct]
    return Tails(members, [partial(tail, dof) for dof in distinct], gaussians.leverage)


@dataclass(frozen=True, eq=False)
class Calibration(Frozen):
    """The squared distances of held-out rows from their own classes."""

    squares: Array  # (n,)
    owners: Array  # (n,): positions among the classes

    def tails(self, n_classes: int) -> Tails:
        """Conformal p-values, (1 + rows at least as far) / (1 + rows), valid for any distribution.

        A class with enough rows has its own. The others share theirs, or all rows if those are
        still too few, so the level holds for them together rather than for each.
        """
        counts = np.bincount(self.owners, minlength=n_classes)
        members = [np.array([k]) for k in np.flatnonzero(counts >= ENOUGH_ROWS)]
        samples = [self.squares[self.owners == k] for (k,) in members]
        if (small := counts < ENOUGH_ROWS).any():
            members.append(np.flatnonzero(small))
            theirs = self.squares[small[self.owners]]
            samples.append(theirs if len(theirs) >= ENOUGH_ROWS else self.squares)
        functions: list[Callable[[Array], Array]] = [partial(_rank, np.sort(s)) for s in samples]
        return Tails(members, functions, np.ones(n_classes), 1 / (1 + min(map(len, samples))))


def _rank(ordered: Array, squares: Array) -> Array:
    # The margin keeps a distance that equals a held-out one from falling behind it by rounding.
    return np.asarray(1 - ordered.searchsorted(squares * (1 - 1e-9)) / (1 + len(ordered)))
