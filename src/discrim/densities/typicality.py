"""Typicality: the probability that a true member of a class lies at least this far from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from discrim.densities.hotelling import Hotelling
from discrim.util.arrays import Array, row_minima
from discrim.util.records import Record, Sizes, ensure

#: With this many held-out rows of its own, a class can reject at the 1% level.
ENOUGH_ROWS = 100
#: How many of the farthest held-out rows give the scale of the tail beyond them.
_TAIL_ROWS = 5
_TINY = 1e-150
#: Squared distances at which each tail is tabulated, to rule classes out without computing it.
_GRID = np.concatenate([[0], np.geomspace(1e-3, 1e7, 1022), [np.inf]])


@dataclass(frozen=True, eq=False)
class ConformalPValue:
    """The conformal p-value: (1 + held-out rows at least as far) / (1 + held-out rows).

    Ranks end at the farthest row, where a few rows could reject nothing at a small level. At t
    times its squared distance, the value falls by (1 + ln t / S)⁻ᵏ. S sums the logarithms of the
    k farthest rows over the next, as in Hill (1975). That predicts a Pareto tail of unknown index.
    """

    ordered: Array

    def __call__(self, distances: Array) -> Array:
        n, last = len(self.ordered), self.ordered[-1]
        p_values = (1 + n - self.ordered.searchsorted(distances)) / (1 + n)
        if (beyond := distances > last).any():
            p_values[beyond] *= self._decay(distances[beyond] / max(last, _TINY))
        return np.asarray(p_values)

    def limit(self, level: float) -> float:
        """The value beyond which the tail is below `level`."""
        n = len(self.ordered)
        if tolerated := int(np.count_nonzero(np.arange(1, n + 1) / (1 + n) < level)):
            return float(self.ordered[-tolerated])
        decay, (k, total) = level * (1 + n), self._log_excess
        ratio = min(math.exp(min(total * (decay ** (-1 / k) - 1), 700)), 1 / decay)
        return float(self.ordered[-1]) * ratio

    def _decay(self, ratios: Array) -> Array:
        """No tail is taken to be heavier than 1 / t, at which the variance is infinite."""
        k, total = self._log_excess
        return np.asarray(np.minimum((1 + np.log(ratios) / total) ** -k, 1 / ratios))

    @cached_property
    def _log_excess(self) -> tuple[int, float]:
        """k and S. S is kept clear of zero, where the farthest rows are tied."""
        k = min(_TAIL_ROWS, len(self.ordered))
        logs = np.log(np.maximum(np.append(0, self.ordered[-k - 1 :])[-k - 1 :], _TINY))
        return k, max(float((logs - logs[0]).sum()), 0.01 * k)


@dataclass(frozen=True, eq=False)
class DistanceDistribution:
    """Groups of classes that share a distribution, and each group's tail probability."""

    members: list[Array]
    tails: Sequence[Hotelling | ConformalPValue]
    #: What each class's squared distance is multiplied by first.
    scales: Array
    _limits: dict[float, Array] = field(default_factory=dict)

    def p_values(self, distances: Array) -> Array:
        """The n × K typicalities of squared distances."""
        result = distances * self.scales
        for members, tail in zip(self.members, self.tails, strict=True):
            result[:, members] = tail(result[:, members])
        return result

    def limits(self, level: float) -> Array:
        """For each class, the squared distance beyond which its typicality is below `level`."""
        if (limits := self._limits.get(level)) is None:
            limits = np.empty(len(self.scales))
            for members, tail in zip(self.members, self.tails, strict=True):
                limits[members] = tail.limit(level) / self.scales[members]
            self._limits.clear()
            self._limits[level] = limits
        return limits

    def greatest_p_value(self, distances: Array) -> Array:
        """Each row's greatest typicality."""
        scaled = distances * self.scales
        nearest = row_minima(scaled)[:, 0]
        if len(self.tails) == 1:
            return self.tails[0](nearest)
        # Only the classes that are about as near as the nearest can have it.
        near = scaled <= np.maximum(self._cutoffs[_grid_cells(nearest)], nearest)[:, None]
        indices, result = np.flatnonzero(near.T[self._order]), np.zeros(len(scaled))
        cuts = indices.searchsorted(self._edges * len(scaled))
        positions, rows = np.divmod(indices, len(scaled))
        values = scaled[rows, self._order[positions]]
        for group in np.flatnonzero(cuts[:-1] < cuts[1:]).tolist():
            run = slice(cuts[group], cuts[group + 1])
            values[run] = self.tails[group](values[run])
        np.maximum.at(result, rows, values)
        return result

    @cached_property
    def _order(self) -> Array:
        return np.concatenate(self.members)

    @cached_property
    def _edges(self) -> Array:
        return np.asarray(np.cumsum([0, *map(len, self.members)]))

    @cached_property
    def _cutoffs(self) -> Array:
        """For each cell of the grid, where every tail falls below any value that one has in it."""
        tables = np.array([tail(_GRID) for tail in self.tails])
        highest = np.minimum.accumulate(tables.max(axis=0))
        ends = np.searchsorted(-highest, -tables.min(axis=0)[1:])
        return np.asarray(_GRID.take(np.maximum(ends, np.arange(1, len(_GRID))), mode="clip"))


def _grid_cells(values: Array) -> Array:
    """The last point of the grid at or below each value."""
    steps = np.log(np.maximum(values, 1e-9) / _GRID[1]) / np.log(_GRID[2] / _GRID[1])
    return np.asarray(np.minimum(np.maximum(steps + 1, 0), len(_GRID) - 2).astype(np.intp))


@dataclass(frozen=True, eq=False)
class DistanceCalibration(Record, tag="Calibration"):
    """The squared distances of held-out rows from their own classes."""

    squared_distances: Annotated[Array, "nonnegative n"]
    codes: Annotated[Array, "class n"]
    #: Whether each is a training row's distance under a fit that lacks only that row.
    leave_one_out: bool = False
    #: Whether the rows are known to have had no missing cell.
    complete: bool = False

    def _check(self, sizes: Sizes) -> None:
        ensure(sizes["n"], "empty")

    def allows(self, formula: DistanceDistribution) -> bool:
        """Whether these rows are too few to replace a formula, and do not contradict it.

        A contradiction is too many small p-values, by a one-sided test at about 10%.
        """
        if not self.leave_one_out or np.bincount(self.codes).max() >= ENOUGH_ROWS:
            return False
        p_values = np.ones(len(self.codes))
        for members, tail in zip(formula.members, formula.tails, strict=True):
            rows = np.isin(self.codes, members)
            if isinstance(tail, Hotelling) and tail.dof > tail.r:
                scaled = self.squared_distances[rows] * formula.scales[self.codes[rows]]
                p_values[rows] = Hotelling(tail.r, tail.dof - 1)(scaled)
        levels = np.array([0.1 / len(p_values), 0.01, 0.05])
        found, expected = (p_values < levels[:, None]).sum(axis=1), levels * len(p_values)
        return bool((found <= expected + 1.3 * np.sqrt(expected)).all())

    def in_fewer_features(self, r: int, n_observed: int) -> "DistanceCalibration":
        """The distances that such rows would have in some of their r standardized features.

        Each keeps its quantile, as by Wilson and Hilferty's cube roots for χ². Heavier tails come
        out too long, so fewer rows are rejected.
        """
        medians = np.ones(self.codes.max() + 1)
        for k in np.unique(self.codes):
            medians[k] = _positive(np.median(self.squared_distances[self.codes == k]))
        center, new_center = 1 - 2 / (9 * r), 1 - 2 / (9 * n_observed)
        scales = medians[self.codes] / center**3
        roots = (np.cbrt(self.squared_distances / scales) - center) * (r / n_observed) ** 0.5
        distances = np.maximum(roots + new_center, 0) ** 3 * scales * n_observed / r
        return DistanceCalibration(np.minimum(distances, self.squared_distances), self.codes)

    def distribution(self, n_classes: int) -> DistanceDistribution:
        """Conformal p-values, which hold for any distribution.

        A class with enough rows has its own. The others share theirs, so the level holds for them
        together rather than for each. If they are still too few beside large classes, they borrow
        the shape of the large classes' distances, at a generous estimate of their own scale.
        """
        counts, scales = np.bincount(self.codes, minlength=n_classes), np.ones(n_classes)
        own = np.split(self.squared_distances[np.argsort(self.codes)], np.cumsum(counts)[:-1])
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
        tails = [ConformalPValue(np.sort(s) * (1 + 1e-9)) for s in samples]
        return DistanceDistribution(members, tails, scales)


class DeferredCalibration(DistanceCalibration):
    """A calibration that is computed when it is first read, as most models never reject a row.

    Until then it holds a sample of rows. A file or a pickle gets only the distances.
    """

    def __init__(self, compute: Callable[[], DistanceCalibration]) -> None:
        vars(self)["_compute"] = compute

    def __getattribute__(self, name: str) -> Any:
        if name in DistanceCalibration.__dataclass_fields__:
            return getattr(self.resolved(), name)
        return super().__getattribute__(name)

    def resolved(self) -> DistanceCalibration:
        """The calibration itself. The rows are released."""
        result: DistanceCalibration = vars(self)["_compute"]()
        vars(self)["_compute"] = lambda: result
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return DistanceCalibration, tuple(getattr(self, own.name) for own in fields(self))


# A file knows it by its parent's tag.
DeferredCalibration.tag = DistanceCalibration.tag


def _high_median(distances: Array, otherwise: float) -> float:
    """Two standard errors above the median of a few rows. For very few, at least `otherwise`."""
    if len(distances) < 5:
        return float(distances.max(initial=otherwise))
    return float(np.quantile(distances, 0.5 + len(distances) ** -0.5))


def _positive(value: float) -> float:
    return float(value) or 1.0
