"""Screening features one by one: which are constant, overall or in a class, and their rounding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from discrim.data.matrix import EPSILON_64
from discrim.errors import DataError, Note
from discrim.moments import Moments
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.text import listing

#: A column with zero variance in every class gets this fraction of the least gap between class
#: means as its standard deviation.
_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class FeatureVariances:
    """The r columns in use, and their variances."""

    moments: Moments  # of these columns alone
    used: Array  # (r,): their positions among all d
    divisors: Array  # (K,)
    class_variances: Array  # (K, r)
    zero_variance: Array  # (K, r): where a class has no variance, though another has
    floor: Array  # (r,): the variance given to a column in which no class has any
    rounding: Array  # (K, r): the variance that the input's rounding can account for
    notes: tuple[Note, ...] = ()

    @cached_property
    def divisor(self) -> float:
        """The pooled divisor, or 1 where every class has one row and there is nothing to divide."""
        return float(self.divisors.sum()) or 1.0

    @cached_property
    def dof(self) -> Array:
        """Each class's degrees of freedom."""
        return self.moments.sizes - 1

    @property
    def pooled_variances(self) -> Array:
        """The diagonal of the pooled covariance."""
        return np.asarray(self.pool(self.class_variances) + self.floor)

    def pool(self, variances: Array) -> Array:
        """The average over classes, by their divisors."""
        return np.asarray(self.divisors @ variances / self.divisor)

    def tolerance(self, variances: Array, rounding: Array) -> Array:
        """The variances at or below which a direction is singular, given all the rounding."""
        relative = EPSILON_64 * (8 * len(self.used) + 2 * float(self.moments.counts.sum()) ** 0.5)
        return np.asarray(rounding + relative * variances)

    def select(self, kept: Array) -> "FeatureVariances":
        """Some of these columns."""
        return replace(
            self,
            moments=self.moments.select(kept),
            used=self.used[kept],
            class_variances=self.class_variances[:, kept],
            zero_variance=self.zero_variance[:, kept],
            floor=self.floor[kept],
            rounding=self.rounding[:, kept],
        )

    def measured(self, which: Array) -> Array:
        """The positions of those among some columns that are not indicators, and merit a note."""
        positions = np.arange(len(self.used))[which]
        return np.asarray(positions[~self.moments.schema.is_indicator[positions]])

    def names(self, which: Array) -> list[Any]:
        """The names, or else the positions, of some columns, given by a mask or by position."""
        names = self.moments.features or self.used.tolist()
        return [names[j] for j in np.arange(len(names))[which]]

    def listing(self, which: Array) -> str:
        """Words for some of these columns."""
        return listing("column", self.names(which))


def screen_features(moments: Moments, unbiased: bool = True) -> FeatureVariances:
    """Drop the constant columns, and give a small variance to those constant within every class."""
    divisors, (_, d) = moments.divisors(unbiased), moments.means.shape
    variances = moments.scatter_diag / (divisors + (divisors <= 0))[:, None]
    squared_means = moments.means**2
    resolution = np.maximum(4 * EPSILON_64, moments.epsilon / 2) ** 2 * squared_means
    zero = variances <= resolution
    rounding = np.minimum(4 * moments.epsilon**2 * squared_means, variances / 16)
    columns = FeatureVariances(
        moments, np.arange(d), divisors, variances, zero, np.zeros(d), rounding
    )
    if not np.count_nonzero(zero | (variances <= MAX_MAGNITUDE**-2)):
        return columns
    ranges, in_every_class = np.ptp(moments.means, axis=0), zero.all(axis=0)
    if (tiny := (ranges > 0) & (ranges**2 + variances.max(axis=0) <= MAX_MAGNITUDE**-2)).any():
        raise DataError(
            f"The values of {columns.listing(tiny)} vary by less than {1 / MAX_MAGNITUDE:g}, "
            "which is too little to square. Rescale them."
        )
    columns = replace(columns, zero_variance=zero & ~in_every_class)
    constant = in_every_class & (ranges**2 <= 4 * resolution.max(axis=0))
    if (separating := in_every_class & ~constant).any():
        columns = _with_floor(columns, separating)
    if not constant.any():
        return columns
    if len(noted := columns.measured(constant)):
        text = f"Ignored {columns.listing(noted)}: constant in the training rows."
        note = Note("constant-column", text, subjects=columns.names(noted))
        columns = replace(columns, notes=(*columns.notes, note))
    return columns.select(np.flatnonzero(~constant))


def _with_floor(columns: FeatureVariances, separating: Array) -> FeatureVariances:
    """Give a variance to the columns that differ between classes, but within none."""
    means, floor = columns.moments.means[:, separating], np.zeros(len(separating))
    if columns.dof.any():
        gaps = np.diff(np.sort(means, axis=0), axis=0)
        least = np.where(gaps > 1e-9 * np.ptp(means, axis=0), gaps, np.inf).min(axis=0)
        floor[separating] = (_FLOOR * least) ** 2
        if not len(noted := columns.measured(separating)):
            return replace(columns, floor=floor)
        note = Note(
            "separating-column",
            f"Every class has zero variance in {columns.listing(noted)}, yet the "
            "classes differ there. This is likely a leak of the label: leave it out unless new "
            "rows will have it too.",
            subjects=columns.names(noted),
        )
    else:
        floor[separating] = means.var(axis=0)
        note = Note(
            "one-row-classes",
            "Every class has one row, so the variance within classes is unknown. The variance "
            "between them stands in for it, and the probabilities mean little.",
        )
    return replace(columns, floor=floor, notes=(note,))
