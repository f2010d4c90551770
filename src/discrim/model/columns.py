"""Judging columns one by one: which are constant, which are flat in a class, and their rounding."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError, columns_named
from discrim.inputs.limits import MAX_MAGNITUDE
from discrim.inputs.matrix import EPSILON_64
from discrim.moments import Moments

#: A column with no spread within classes gets this share of the gap between them as its deviation.
_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Columns:
    """The r columns in use, and their variances."""

    moments: Moments  # of these columns alone
    used: Array  # (r,): their positions among all d
    divisors: Array  # (K,)
    own: Array  # (K, r): each class's variances
    flat: Array  # (K, r): where a class has no spread, though another has
    floor: Array  # (r,): the variance given to a column in which no class has spread
    rounding: Array  # (K, r): the variance that the input's rounding can account for

    @cached_property
    def divisor(self) -> float:
        """The pooled divisor, or 1 where every class has one row and there is nothing to divide."""
        return float(self.divisors.sum()) or 1.0

    @cached_property
    def dof(self) -> Array:
        """Each class's degrees of freedom."""
        return self.moments.sizes - 1

    def pool(self, variances: Array) -> Array:
        """The average over classes, by their divisors."""
        return np.asarray(self.divisors @ variances / self.divisor)

    def noise(self, variances: Array, rounding: Array) -> Array:
        """The variances at or below which a direction is flat: the input's rounding and ours."""
        relative = EPSILON_64 * (8 * len(self.used) + 2 * float(self.moments.counts.sum()) ** 0.5)
        return np.asarray(rounding + relative * variances)

    def select(self, kept: Array) -> "Columns":
        """Some of these columns."""
        return Columns(
            self.moments.select(kept), self.used[kept], self.divisors,
            self.own[:, kept], self.flat[:, kept], self.floor[kept], self.rounding[:, kept],
        )  # fmt: skip

    def named(self, which: Array) -> str:
        """A listing of some of these columns, given by a mask or by position."""
        names = self.moments.features
        if names is None:
            return columns_named(self.used[which], None)
        return columns_named(np.arange(len(names))[which], names)


def judge_columns(moments: Moments, unbiased: bool, notes: list[str]) -> Columns:
    """Drop the constant columns, and give a small variance to those flat in every class."""
    divisors, (_, d) = moments.divisors(unbiased), moments.means.shape
    own = moments.squares / (divisors + (divisors <= 0))[:, None]
    squared_means = moments.means**2
    resolution = np.maximum(4 * EPSILON_64, moments.epsilon / 2) ** 2 * squared_means
    flat = own <= resolution
    rounding = np.minimum(4 * moments.epsilon**2 * squared_means, own / 16)
    floor = np.zeros(d)
    columns = Columns(moments, np.arange(d), divisors, own, flat, floor, rounding)
    if not np.count_nonzero(flat | (own <= MAX_MAGNITUDE**-2)):
        return columns
    everywhere = flat.all(axis=0)
    columns = replace(columns, flat=flat & ~everywhere)
    ranges = np.ptp(moments.means, axis=0)
    if (tiny := (ranges > 0) & (ranges**2 + own.max(axis=0) <= MAX_MAGNITUDE**-2)).any():
        raise DataError(
            f"The values of {columns.named(tiny)} vary by less than {1 / MAX_MAGNITUDE:g}, "
            "which is too little to square. Rescale them."
        )
    constant = everywhere & (ranges**2 <= 4 * resolution.max(axis=0))
    if (telling := everywhere & ~constant).any():
        floor[telling] = _floor(columns, telling, notes)
    if constant.any():
        notes.append(f"Ignored {columns.named(constant)}: constant in the training rows.")
        return columns.select(np.flatnonzero(~constant))
    return columns


def _floor(columns: Columns, telling: Array, notes: list[str]) -> Array:
    means = columns.moments.means[:, telling]
    if not columns.dof.any():
        notes.append(
            "Every class has one row, so the spread within classes is unknown. The spread "
            "between them stands in for it, and the probabilities mean little."
        )
        return np.asarray(means.var(axis=0))
    notes.append(
        f"No class has any spread in {columns.named(telling)}, yet the classes differ there. "
        "This is likely a leak of the label: leave it out unless new rows will have it too."
    )
    gaps, ranges = np.diff(np.sort(means, axis=0), axis=0), np.ptp(means, axis=0)
    least = np.where(gaps > 1e-9 * ranges, gaps, np.inf).min(axis=0)
    return np.asarray((_FLOOR * least) ** 2)
