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
#: Few decimals may be exact, as in half points. So a decimal step accounts for at most this
#: fraction of a column's variance.
_MOST_DECIMAL_ROUNDING = 1e-4
#: Columns share a unit if nine in ten of their standard deviations are within this factor of the
#: median.
_SAME_UNIT = 10
#: Among at least this many columns that share a unit, one with less than this fraction of the
#: median standard deviation is dead.
MANY_COLUMNS, _DEAD = 32, 1e-5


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
    """Drop constant and dead columns. Give a small variance to those constant in every class."""
    return _without_dead_columns(_without_constant_columns(moments, unbiased))


def share_a_unit(variances: Array) -> bool:
    """Whether columns of these positive variances seem to be in one unit, as an embedding's are."""
    ratios = np.abs(np.log(variances / _middle(variances))) / 2
    return bool(np.count_nonzero(ratios < np.log(_SAME_UNIT)) >= 0.9 * len(ratios))


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _without_dead_columns(columns: FeatureVariances) -> FeatureVariances:
    """Drop columns that hardly vary beside many others of one unit, like a network's dead units.

    Their weights would be so large that the least noise in new rows would decide the class. A
    column that separates the classes better than all the others is taken to have its own unit.
    """
    if len(columns.used) < MANY_COLUMNS:
        return columns
    within = columns.pooled_variances
    if within.min() > _DEAD**2 * within.max():
        return columns
    between = (columns.moments.between() ** 2).sum(axis=0) / columns.moments.weights.sum()
    total = within + between
    dead = total < _DEAD**2 * _middle(total)
    if not (dead.any() and share_a_unit(total)):
        return columns
    # The margin allows for chance, by which a dead column is sometimes the best.
    dead &= between / within <= 2 * (between / within)[~dead].max()
    if not dead.any():
        return columns
    text = (
        f"Ignored {columns.listing(dead)}: nearly constant, with less than {_DEAD:g} of the "
        "standard deviation of the other columns."
    )
    note = Note("constant-column", text, subjects=columns.names(dead))
    return replace(columns, notes=(*columns.notes, note)).select(np.flatnonzero(~dead))


def _without_constant_columns(moments: Moments, unbiased: bool) -> FeatureVariances:
    divisors, (_, d) = moments.divisors(unbiased), moments.means.shape
    variances = moments.scatter_diag / (divisors + (divisors <= 0))[:, None]
    squared_means = moments.means**2
    resolution = np.maximum(4 * EPSILON_64, moments.epsilon / 2) ** 2 * squared_means
    zero = variances <= resolution
    rounding = np.minimum(4 * moments.epsilon**2 * squared_means, variances / 16)
    if moments.step is not None:
        # Rounding to a step adds the variance step² / 12, which a sample may somewhat exceed.
        rounding += np.minimum(moments.step**2 / 8, _MOST_DECIMAL_ROUNDING * variances)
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
