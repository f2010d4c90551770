"""Stepwise selection of features by Wilks' Λ, from moments."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from discrim.engine.forms import squared_norms
from discrim.evaluation.statistics import FTests, eigenvalues, f_tests, to_remove
from discrim.fitting.build import check_two_classes
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError, aligned, warn
from discrim.model.columns import Columns, judge_columns
from discrim.model.estimation import estimate
from discrim.model.gaussians import Gaussians
from discrim.moments import Moments

#: A column enters only if this share of its variance is not explained by those already in.
_TOLERANCE = 1e-3


class Step(NamedTuple):
    """A feature that entered or left, its partial F and p, and Wilks' Λ afterward."""

    action: Literal["enter", "remove"]
    feature: str | int
    F: float
    p: float
    wilks: float


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `stepwise` chose."""

    #: In their order of entry: names, or positions if the columns have no names.
    features: list[str | int]
    #: Their positions.
    columns: Array
    steps: tuple[Step, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        rows = [
            [f"{action:6} {feature}", f"{F:.2f}", f"{p:.2g}", f"{wilks:.4g}"]
            for action, feature, F, p, wilks in self.steps
        ]
        table = aligned([["step", "F", "p", "Wilks"], *rows]) if rows else []
        return "\n".join([f"stepwise: {len(self.features):,} chosen", *table])


def stepwise(
    X: Any,
    y: Any = None,
    *,
    enter: float = 0.05,
    remove: float = 0.10,
    max_features: int | None = None,
    sample_weight: Any = None,
) -> Selection:
    """Add the feature that lowers Wilks' Λ most, and drop any that has become needless, in turn.

    Args:
        X: Anything that `fit` takes, a `Moments` too.
        enter: A feature enters if the p-value of its partial F is at most this.
        remove: A feature leaves if that p-value has risen above this.
        max_features: The default is (n − K) / 2, past which the covariance is poorly estimated.

    Each p-value is the least of many, so it flatters, as does any accuracy measured on the same
    rows afterward. `cross_validate(..., select=True)` selects inside its folds.
    """
    check_selection({"enter": enter, "remove": remove, "max_features": max_features})
    if not isinstance(X, Moments):
        X = Moments.of(X, y, sample_weight, scatter="pooled")
    elif y is not None or sample_weight is not None:
        raise DataError("Moments hold no rows, so y and sample_weight do not apply.")
    check_two_classes(X)
    selection = select_columns(X, enter, remove, max_features)
    warn(selection.notes)
    return selection


def check_selection(select: Any) -> Mapping[str, Any] | None:
    """The options of a selection, given as a flag or a mapping, or None for no selection."""
    if select is None or isinstance(select, bool):
        return {} if select else None
    if not isinstance(select, Mapping) or set(select) - {"enter", "remove", "max_features"}:
        raise DataError(
            f"select must be True, or a mapping of enter, remove and max_features, not {select!r}."
        )
    enter, remove = select.get("enter", 0.05), select.get("remove", 0.10)
    numbers = isinstance(enter, Real) and isinstance(remove, Real)
    if not (numbers and 0 < float(enter) <= float(remove) <= 1):
        raise DataError(
            "enter and remove are p-values, with 0 < enter ≤ remove ≤ 1, "
            f"but they are {enter!r} and {remove!r}."
        )
    most = select.get("max_features")
    if most is not None and not (isinstance(most, Integral) and int(most) >= 1):
        raise DataError(f"max_features must be a whole number from 1, not {most!r}.")
    return select


def select_columns(
    moments: Moments, enter: float = 0.05, remove: float = 0.10, max_features: int | None = None
) -> Selection:
    """`stepwise`, with checked options and without warnings."""
    notes: list[str] = []
    columns = judge_columns(moments.thinned("pooled"), True, notes)
    dof = float(columns.dof.sum()) if len(moments.classes) > 1 else 0
    most = min(len(columns.used), int(dof), max_features or max(1, int(dof // 2)))
    names = [moments.features[j] if moments.features else j for j in columns.used.tolist()]
    subset, steps, seen = _Subset(columns, []), [], {frozenset[int]()}
    while move := subset.weakest(remove) or (len(subset.chosen) < most and subset.strongest(enter)):
        chosen = [j for j in subset.chosen if j != move[0]]
        entered = len(chosen) == len(subset.chosen)
        if (key := frozenset(subset.chosen) ^ {move[0]}) in seen:
            break
        seen.add(key)
        subset = _Subset(columns, [*chosen, move[0]] if entered else chosen)
        steps.append(
            Step("enter" if entered else "remove", names[move[0]], *move[1:], subset.wilks)
        )
    features = [names[j] for j in subset.chosen]
    return Selection(features, columns.used[subset.chosen], tuple(steps), tuple(notes))


class _Subset:
    """Some chosen columns. A move is a column, with its partial F and p."""

    def __init__(self, columns: Columns, chosen: list[int]) -> None:
        self.columns, self.chosen = columns, chosen
        self.moments = columns.moments.select(np.array(chosen, np.intp))
        self.gaussians = estimate(self.moments).gaussians if chosen else None

    @property
    def wilks(self) -> float:
        if self.gaussians is None:
            return 1.0
        return float(np.prod(1 / (1 + eigenvalues(self.gaussians, self.moments))))

    def weakest(self, level: float) -> tuple[int, float, float] | None:
        if self.gaussians is None:
            return None
        tests = to_remove(self.gaussians, self.moments)
        j = tests.F.argmin()
        move = self.chosen[tests.columns[j]], float(tests.F[j]), float(tests.p[j])
        return move if tests.p[j] > level else None

    def strongest(self, level: float) -> tuple[int, float, float] | None:
        tests = self._to_enter()
        if not len(tests.columns) or tests.p[j := tests.F.argmax()] > level:
            return None
        return int(tests.columns[j]), float(tests.F[j]), float(tests.p[j])

    def _to_enter(self) -> FTests:
        """Analysis of covariance of every other column, with the chosen ones as covariates."""
        columns = self.columns
        variances = columns.pool(columns.own) + columns.floor
        between = columns.moments.between() / columns.divisor**0.5
        left, gained = variances, squared_norms(between.T)
        if self.gaussians is not None:
            left, gained = self._adjusted(self.gaussians, variances, between)
        free = left > _TOLERANCE * variances
        free[self.chosen] = False
        dof = float(columns.dof.sum()) - len(self.chosen)
        return f_tests(np.flatnonzero(free), gained[free] / left[free], len(between), dof)

    def _adjusted(self, chosen: Gaussians, variances: Array, between: Array) -> tuple[Array, Array]:
        """Each column's variance within and between classes, after regression on those chosen."""
        moments = self.columns.moments
        if moments.factor is None:
            cross = moments.within()[:, self.chosen]
        else:
            cross = moments.factor.T @ moments.factor[:, self.chosen]
        slopes = chosen.whiten(cross / self.columns.divisor)
        white = chosen.whiten(between[:, self.chosen])
        residuals = between.T - slopes @ white.T
        # Woodbury's identity gives the total scatter's part without subtracting large numbers.
        axes, values, _ = np.linalg.svd(white, full_matrices=False)
        along = residuals @ axes
        gained = squared_norms(residuals - along @ axes.T) + along**2 @ (1 / (1 + values**2))
        return variances - squared_norms(slopes), gained
