"""Decisions: a status for every row, with top classes, missing features and rejection."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from discrim.engine import choice
from discrim.engine.scoring import best_classes, verdicts
from discrim.inputs.arrays import Array, is_sparse, on_device, row_minima
from discrim.inputs.errors import DataError
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map

if TYPE_CHECKING:
    import polars as pl

    from discrim.model.model import Model

STATUSES = np.array(["ok", "rejected", "partial", "missing"])
OK, REJECTED, PARTIAL, MISSING = range(4)
_UNDECIDED = -1, np.nan, np.nan, np.nan, MISSING
MEASURES = ("probability", "typicality", "distance")


@dataclass(frozen=True, eq=False)
class Decisions:
    """What `Model.classify` found for each row. With `top` above 1, classes fill n × top arrays."""

    classes: Array
    #: The position of each label in `classes`, or −1 for a row with the status "missing".
    index: Array
    #: The posterior of each label. NaN if the rule has no probabilities.
    probability: Array
    #: The greatest typicality over the classes. NaN if the model needs calibration.
    typicality: Array
    #: The distance to the nearest class. NaN for a linear machine.
    distance: Array
    #: The position of each status in ("ok", "rejected", "partial", "missing").
    status_code: Array

    @property
    def label(self) -> Array:
        """The chosen class, also of a rejected row. None for a row with the status "missing"."""
        if (self.index >= 0).all():
            return self.classes[self.index]
        return np.append(self.classes.astype(object), np.array([None]))[self.index]

    @property
    def status(self) -> Array:
        """ "ok", "rejected", "partial" (decided from the features present) or "missing"."""
        return STATUSES[self.status_code]

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame: predicted, probability, typicality and status, then any runners-up."""
        import polars as pl

        def chosen(values: Array, index: Array) -> pl.Series:
            if values.dtype.kind == "O":
                plain = all(isinstance(value, str | int | float | date) for value in values)
                series = pl.Series([value if plain else str(value) for value in values])
            else:
                series = pl.Series(values)
            return series.gather(pl.Series(index).replace(-1, None))

        index, probability = (np.atleast_2d(part.T) for part in (self.index, self.probability))
        columns = {
            "predicted": chosen(self.classes, index[0]),
            "probability": pl.Series(probability[0], nan_to_null=True),
            "typicality": pl.Series(self.typicality, nan_to_null=True),
            "status": chosen(STATUSES, self.status_code),
        }
        for place in range(1, len(index)):
            columns[f"predicted_{place + 1}"] = chosen(self.classes, index[place])
            columns[f"probability_{place + 1}"] = pl.Series(probability[place], nan_to_null=True)
        return pl.DataFrame(columns)


def classify(
    model: "Model",
    X: Matrix,
    reject: float | None,
    top: int,
    max_distance: float | None,
    measures: Collection[str] = MEASURES,
) -> Decisions:
    """See `Model.classify`. Whatever is not among the `measures` is left as NaN."""
    _check(model, reject, top, max_distance)
    (n, d), n_classes = X.shape, len(model.classes)
    wishes = _Wishes(reject, min(top, n_classes), max_distance, measures)
    shape = (n,) if wishes.top == 1 else (n, wishes.top)
    whole: list[Any] = [
        np.empty(shape, np.intp),
        np.empty(shape),
        np.empty(n),
        np.empty(n),
        np.empty(n, np.int8),
    ]

    def fill(block: slice) -> None:
        for rows, part, values in _by_pattern(model, X.part(block)):
            found = _UNDECIDED if part is None else wishes.decide(part, values, part is model)
            for column, entries in zip(whole, found, strict=True):
                column[block][rows] = entries

    width = n_classes + (0 if is_sparse(X.values) else d // 4)
    parallel_map(fill, spans(n, min(1 << 15, max(512, (1 << 18) // width))), uses_blas=True)
    return Decisions(model.classes, *whole)


class _Wishes(NamedTuple):
    """What `classify` was asked for."""

    reject: float | None
    top: int
    max_distance: float | None
    measures: Collection[str]

    def decide(self, model: "Model", X: Matrix, complete: bool) -> tuple[Any, ...]:
        """The arrays of `Decisions` for rows without holes. One value may stand for a column."""
        index, probability, scores = self._choose(model, X)
        typicality: Any = np.nan
        distance: Any = np.nan
        status: Any = OK if complete else PARTIAL
        wants_distance = self.max_distance or "distance" in self.measures
        if model.has_distances and (wants_distance or self.reject or "typicality" in self.measures):
            squares, tails = model.squared_distances(X, scores), model.tails
            if not model.priors.all():
                # A class that is never chosen cannot vouch for a row.
                squares[:, model.priors == 0] = np.inf
            if wants_distance:
                distance = np.sqrt(row_minima(squares)[:, 0])
            if self.max_distance:
                status = np.where(distance > self.max_distance, REJECTED, status)
            if tails is not None and "typicality" in self.measures:
                typicality = tails.greatest(squares)
            if tails is not None and self.reject:
                beyond = (squares > tails.limits(self.reject)).all(axis=1)
                status = np.where(beyond, REJECTED, status)
        return index, probability, typicality, distance, status

    def _choose(self, model: "Model", X: Matrix) -> tuple[Array, Any, Array | None]:
        """The first classes of each row, their posteriors, and the scores if they were needed."""
        with_probability = "probability" in self.measures and model.gaussians is not None
        if self.top == 1 and not with_probability and model.decision_rule is not None:
            return best_classes(model.decision_rule, X, np.arange(len(model.classes))), np.nan, None
        best, scores, totals = verdicts(model.rule, X)
        if self.top == 1 and model.costs is None:
            return best, 1 / totals, scores
        index = _ranked(scores if model.costs is None else model.merits(X), self.top)
        gaps = np.take_along_axis(scores, np.column_stack([best, index]), axis=1)
        probability = np.exp(gaps[:, 1:] - gaps[:, :1]) / totals[:, None]
        kept = np.s_[:, 0] if self.top == 1 else np.s_[:]
        return index[kept], probability[kept] if with_probability else np.nan, scores


def _check(model: "Model", reject: Any, top: Any, max_distance: Any) -> None:
    if not isinstance(top, int | np.integer) or top < 1:
        raise DataError(f"top must be a whole number from 1, not {top!r}.")
    if max_distance is not None:
        model.require_distances()
        if not (isinstance(max_distance, Real) and float(max_distance) > 0):
            raise DataError(f"max_distance must be positive, not {max_distance!r}.")
    if reject is None:
        return
    if not (isinstance(reject, Real) and 0 < float(reject) < 1):
        raise DataError(f"reject must be a level between 0 and 1, such as 0.01, not {reject!r}.")
    model.require_tails()


def _by_pattern(
    model: "Model", X: Matrix
) -> Iterator[tuple[slice | Array, "Model | None", Matrix]]:
    """Rows that lack the same features, each with the model that can decide them.

    All incomplete rows come first with no model, and then again if there is one.
    """
    n, d = X.shape
    if is_sparse(X.values):
        holed = np.repeat(np.arange(n), np.diff(X.values.indptr))[~np.isfinite(X.values.data)]
    else:
        if on_device(X.values):
            X = replace(X, values=X.dense())
        elif not isinstance(X.values, np.ndarray):
            X = replace(X, values=choice.for_rows(X.values).read(X, slice(None)))
        whole = X.values.dtype.kind != "f" or np.isfinite(X.values).all()
        holed = np.empty(0) if whole else np.flatnonzero(~np.isfinite(X.values).all(axis=1))
    if not len(holed):
        yield slice(None), model, X
        return
    yield (holed := np.unique(holed)), None, X
    if len(complete := np.delete(np.arange(n), holed)):
        yield complete, model, X.take(complete)
    for part in spans(len(holed), max(1, (1 << 20) // d)):
        X.check(values := X.dense(holed[part]), holed[part], missing_ok=True)
        for rows, marginal, filled in _marginals(model, values):
            yield holed[part][rows], marginal, filled


def _marginals(model: "Model", values: Array) -> Iterator[tuple[Array, "Model", Matrix]]:
    """Incomplete rows by pattern. Those that no model can decide are left out."""
    if (gaussians := model.gaussians) is None:
        return
    absent = np.isnan(values)
    filled = np.where(absent, model.rule.center, values)
    _, numbers = np.unique(np.packbits(absent, axis=1), axis=0, return_inverse=True)
    for rows in np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1]):
        lacking = absent[rows[0], gaussians.used]
        if not lacking.any():
            yield rows, model, Matrix(filled[rows])
        elif not lacking.all():
            yield rows, model.marginal(~absent[rows[0]]), Matrix(filled[rows])


def _ranked(merits: Array, top: int) -> Array:
    """The positions of the first `top` classes of each row."""
    # A class that is ruled out still ranks above one that is already taken.
    merits = np.maximum(merits, np.finfo(np.float64).min, order="C")
    index = np.empty((len(merits), top), np.intp)
    for place in range(top):
        index[:, place] = merits.argmax(axis=1)
        merits[np.arange(len(merits)), index[:, place]] = -np.inf
    return index
