"""Stepwise selection of features by Wilks' Λ, from moments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from discrim.covariance.estimation import estimate_gaussians
from discrim.covariance.partial_f import FTests, canonical_eigenvalues, f_tests, to_remove
from discrim.covariance.screening import FeatureVariances, screen_features
from discrim.data.dataset import as_source, labeled_rows
from discrim.data.identifiers import without_identifiers
from discrim.data.matrix import EPSILON_64
from discrim.data.schema import Schema, Transform
from discrim.densities.gaussian import Gaussians
from discrim.errors import DataError, warn
from discrim.graph import Node, where
from discrim.moments import Moments, check_two_classes, coded_moments
from discrim.registry import integer
from discrim.resampling.folds import TrainingSet
from discrim.rules.arithmetic import squared_norms
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.records import Sizes, ensure
from discrim.util.text import aligned

#: A column enters only if this share of its variance is not explained by those already in.
_TOLERANCE = 1e-3


class SelectionStep(NamedTuple):
    """A feature that entered or left, its partial F and p, and Wilks' Λ afterward."""

    action: Literal["enter", "remove"]
    feature: str | int
    F: float
    p: float
    wilks: float


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `stepwise` chose.

    Examples
    --------
    >>> discrim.stepwise(X, y, max_features=2).columns
    array([2, 1])
    """

    #: In their order of entry: names, or positions if the columns have no names.
    features: list[str | int]
    #: Their positions.
    columns: Array
    steps: tuple[SelectionStep, ...]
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
    """Select features stepwise: add the one that lowers Wilks' Λ most, and drop any made needless.

    Parameters
    ----------
    X, y
        Anything that `fit` takes.
    enter : float, default 0.05
        A feature enters if the p-value of its partial F is at most this.
    remove : float, default 0.10
        A feature leaves if that p-value has risen above this.
    max_features : int, optional
        The default is (n − K) / 2, past which the covariance is poorly estimated.
    sample_weight : array-like of shape (n_samples,), optional
        As for `fit`.

    Returns
    -------
    Selection
        The features, and the steps that led to them.

    Notes
    -----
    The p-values are not adjusted for selection, so they are biased toward significance, as is any
    accuracy measured on the same rows. ``cross_validate(..., select=True)`` selects in each fold.

    Examples
    --------
    >>> step = discrim.stepwise(X, y).steps[0]
    >>> step.action, step.feature, round(step.wilks, 4)
    ('enter', 2, 0.0586)
    """
    check_selection({"enter": enter, "remove": remove, "max_features": max_features})
    if not isinstance(X, Moments):
        rows = labeled_rows(X, y, sample_weight)
        source, notes = without_identifiers(rows, as_source(rows.X, rows.y, rows.weights))
        warn(rows.notes + notes)
        X = coded_moments(source, "pooled")
    elif y is not None or sample_weight is not None:
        raise DataError("Moments hold no rows, so y and sample_weight do not apply.")
    check_two_classes(X)
    selection = select_columns(X, enter, remove, max_features)
    warn(selection.notes)
    return selection


@dataclass(frozen=True, eq=False)
class ColumnSelection(Transform, tag="ColumnSelection"):
    """Keeps some columns. With none to keep it gives one constant, so that the priors decide."""

    inputs: Schema
    columns: Annotated[Array, "count r"]

    def _check(self, sizes: Sizes) -> None:
        ensure((self.columns < self.inputs.n_features).all(), "columns out of range")

    @cached_property
    def outputs(self) -> Schema:
        if not len(self.columns):
            return Schema(1, ("(no feature selected)",))
        return self.inputs.take(self.columns)

    def transform(self, rows: Array) -> Array:
        return rows[:, self.columns] if len(self.columns) else np.ones((len(rows), 1))

    def lower(self, x: Node) -> Node:
        # Even the constant is a function of the row, so that a batch gets one for each.
        return x.take(self.columns) if len(self.columns) else where(x.take([0]).isnan(), 1, 1)


def select(settings: Settings, data: TrainingSet) -> TrainingSet:
    """The step behind the option `select`."""
    options = {} if settings["select"] is True else settings["select"]
    check_selection(options)
    # What tuning can afford is in the moments already.
    moments = data.moments(settings.scatter if settings.spec.fit else "pooled")
    columns = select_columns(moments, **options).columns
    step = ColumnSelection(moments.schema, columns)
    if len(columns):
        selected = replace(moments.select(columns), features=step.outputs.features)
    else:
        selected = _of_a_constant(moments, step.outputs.features)
    data = data.transformed(step, selected)
    return replace(data, info=data.info | {"selected": columns})


def _of_a_constant(moments: Moments, features: tuple[str, ...] | None) -> Moments:
    """The moments of a column of ones, given a unit variance so that it needs no remedy."""
    n_classes = len(moments.classes)
    scatter = np.maximum(moments.divisors(), 0)[:, None]
    return Moments(
        moments.classes,
        features,
        "per-class",
        moments.counts,
        moments.weights,
        means=np.ones((n_classes, 1)),
        scatter_diag=scatter,
        epsilon=np.full(1, EPSILON_64),
        matrices=scatter[:, :, None],
    )


def check_selection(select: Mapping[str, Any]) -> None:
    """Refuse options that stepwise selection cannot use."""
    if set(select) - {"enter", "remove", "max_features"}:
        raise DataError(f"select takes enter, remove and max_features; got {select!r}.")
    enter, remove = select.get("enter", 0.05), select.get("remove", 0.10)
    numbers = isinstance(enter, Real) and isinstance(remove, Real)
    if not (numbers and 0 < float(enter) <= float(remove) <= 1):
        raise DataError(
            "enter and remove are p-values, with 0 < enter ≤ remove ≤ 1, "
            f"but they are {enter!r} and {remove!r}."
        )
    if select.get("max_features") is not None:
        integer(1).checked("max_features", select["max_features"])


def select_columns(
    moments: Moments, enter: float = 0.05, remove: float = 0.10, max_features: int | None = None
) -> Selection:
    """`stepwise`, with checked options and without warnings."""
    columns = screen_features(moments.with_scatter("pooled"))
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
            SelectionStep("enter" if entered else "remove", names[move[0]], *move[1:], subset.wilks)
        )
    features = [names[j] for j in subset.chosen]
    return Selection(features, columns.used[subset.chosen], tuple(steps), columns.notes)


class _Subset:
    """Some chosen columns. A move is a column, with its partial F and p."""

    def __init__(self, columns: FeatureVariances, chosen: list[int]) -> None:
        self.columns, self.chosen = columns, chosen
        self.moments = columns.moments.select(np.array(chosen, np.intp))
        self.gaussians = estimate_gaussians(self.moments).gaussians if chosen else None

    @property
    def wilks(self) -> float:
        if self.gaussians is None:
            return 1.0
        return float(np.prod(1 / (1 + canonical_eigenvalues(self.gaussians, self.moments))))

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
        variances = columns.pooled_variances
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
        cross = self.columns.moments.cross_scatter(np.array(self.chosen)).T
        slopes = chosen.whiten(cross / self.columns.divisor)
        white = chosen.whiten(between[:, self.chosen])
        residuals = between.T - slopes @ white.T
        # Woodbury's identity gives the total scatter's part without subtracting large numbers.
        axes, values, _ = np.linalg.svd(white, full_matrices=False)
        along = residuals @ axes
        gained = squared_norms(residuals - along @ axes.T) + along**2 @ (1 / (1 + values**2))
        return variances - squared_norms(slopes), gained
