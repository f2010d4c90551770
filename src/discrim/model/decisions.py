"""Decisions: a status for every row, with top classes, missing features and rejection."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from discrim.backends.scoring import argmax_with_normalizer, compute_scores, predict_labels
from discrim.data.matrix import Matrix, gen_batches
from discrim.model.classifier import Classifier, Rejection
from discrim.model.incomplete import group_rows
from discrim.registry import integer
from discrim.util.arrays import Array, is_sparse, row_minima
from discrim.util.threads import parallel_map

if TYPE_CHECKING:
    import polars as pl

STATUSES = np.array(["ok", "rejected", "partial", "missing"])
OK, REJECTED, PARTIAL, MISSING = range(4)
_UNDECIDED = -1, np.nan, np.nan, np.nan, MISSING
MEASURES = ("probability", "typicality", "distance")


@dataclass(frozen=True, eq=False)
class Decisions:
    """What `Model.classify` found for each row.

    With `top` above 1, `label`, `index` and `probability` have the shape (n_samples, top).

    Attributes
    ----------
    index : ndarray of shape (n_samples,)
        The position of each label among the classes, or −1 for the status "missing".
    probability : ndarray of shape (n_samples,)
        The posterior of each label. NaN if the rule has no probabilities.
    typicality : ndarray of shape (n_samples,)
        The greatest typicality over the classes. NaN if the model has none.
    distance : ndarray of shape (n_samples,)
        The distance to the nearest class. NaN for a linear machine.

    Examples
    --------
    >>> decisions = discrim.from_gaussians([0, 2], 1).classify([[0], [9]], reject=0.01)
    >>> decisions.label.tolist(), decisions.status.tolist()
    ([0, 1], ['ok', 'rejected'])
    """

    classes: Array
    index: Array
    probability: Array
    typicality: Array
    distance: Array
    #: The position of each status in STATUSES.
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
        """Put the decisions in a data frame.

        Returns
        -------
        polars.DataFrame
            The label, probability, typicality and status, and then any runners-up.

        Examples
        --------
        >>> discrim.from_gaussians([0, 2], 1).classify([[0]]).to_frame().columns
        ['predicted', 'probability', 'typicality', 'status']
        """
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


class ClassifyOptions(NamedTuple):
    """What `Model.classify` was asked for. Whatever is not among the `measures` is left as NaN."""

    reject: float | None = None
    top: int = 1
    max_distance: float | None = None
    measures: Collection[str] = MEASURES


def classify_rows(
    classifier: Classifier, classes: Array, X: Matrix, options: ClassifyOptions
) -> Decisions:
    """`Model.classify`, for rows of derived features."""
    top = min(integer(1).checked("top", options.top), len(classes))
    options, (n, d) = options._replace(top=top), X.shape
    whole = Rejection.of(classifier, options.reject, options.max_distance)
    shape = (n,) if top == 1 else (n, top)
    columns: tuple[Array, ...] = (
        np.empty(shape, np.intp),
        np.empty(shape),
        np.empty(n),
        np.empty(n),
        np.empty(n, np.int8),
    )

    by_count = options.reject is not None or "typicality" in options.measures

    def fill(block: slice) -> None:
        groups = group_rows(classifier, X.part(block), by_count=by_count)
        for rows, marginal, values, is_empty in groups:
            if marginal is None or is_empty:
                found: tuple[Any, ...] = _UNDECIDED
            elif marginal is classifier:
                found = _decide(whole, values, options, OK)
            else:
                rejection = Rejection.of(marginal, options.reject, options.max_distance)
                found = _decide(rejection, values, options, PARTIAL)
            for column, entries in zip(columns, found, strict=True):
                column[block][rows] = entries

    width = len(classes) + (0 if is_sparse(X.values) else d // 4)
    parallel_map(fill, gen_batches(n, min(1 << 15, max(512, (1 << 18) // width))), uses_blas=True)
    return Decisions(classes, *columns)


def mark_filled_rows(decisions: Decisions, X: Matrix) -> None:
    """Give their statuses to the rows of X whose missing cells were filled in by preprocessing."""
    n, d = X.shape
    for block in gen_batches(n, max(1, (1 << 19) // d)):
        absent, status = np.isnan(X.dense(block)), decisions.status_code[block]
        status[absent.any(axis=1) & (status == OK)] = PARTIAL
        empty = block.start + np.flatnonzero(absent.all(axis=1))
        for field, value in zip(fields(decisions)[1:], _UNDECIDED, strict=True):
            getattr(decisions, field.name)[empty] = value


def _decide(
    rejection: Rejection, X: Matrix, options: ClassifyOptions, status: Any
) -> tuple[Any, ...]:
    """The arrays of `Decisions` for complete rows. One value may stand for a column."""
    classifier = rejection.classifier
    index, probability, scores = _choose(classifier, X, options)
    typicality: Any = np.nan
    distance: Any = np.nan
    squared = None
    if classifier.has("distances") and {"distance", "typicality"} & set(options.measures):
        if scores is not None:
            squared = classifier.estimate.recover_distances(classifier.posterior_rule, scores)
        if squared is None:
            squared = classifier.estimate.squared_distances(X)
        if not classifier.policy.priors.all():
            squared[:, classifier.policy.priors == 0] = np.inf
        if "distance" in options.measures:
            distance = np.sqrt(row_minima(squared)[:, 0])
        if "typicality" in options.measures and classifier.distance_distribution is not None:
            typicality = classifier.distance_distribution.greatest_p_value(squared)
    if rejection.limits:
        status = np.where(rejection.rejects(X, squared), REJECTED, status)
    return index, probability, typicality, distance, status


def _choose(
    classifier: Classifier, X: Matrix, options: ClassifyOptions
) -> tuple[Array, Any, Array | None]:
    """The best classes of each row, their posteriors, and the scores behind those if any."""
    rule, top = classifier.decision_rule, options.top
    if "probability" not in options.measures or not classifier.has("probabilities"):
        if top == 1:
            return predict_labels(rule, X, np.arange(rule.n_outputs)), np.nan, None
        return _ranked(compute_scores(rule, X), top), np.nan, None
    best, scores, normalizers = argmax_with_normalizer(classifier.posterior_rule, X)
    if classifier.policy.costs is None and top == 1:
        return best, 1 / normalizers, scores
    index = _ranked(scores if classifier.policy.costs is None else compute_scores(rule, X), top)
    gaps = np.take_along_axis(scores, np.column_stack([best, index]), axis=1)
    probability = np.exp(gaps[:, 1:] - gaps[:, :1]) / normalizers[:, None]
    kept = np.s_[:, 0] if top == 1 else np.s_[:]
    return index[kept], probability[kept], scores


def _ranked(scores: Array, top: int) -> Array:
    """The positions of the first `top` classes of each row."""
    # A class that is ruled out still ranks above one that is already taken.
    scores = np.maximum(scores, np.finfo(np.float64).min, order="C")
    index = np.empty((len(scores), top), np.intp)
    for place in range(top):
        index[:, place] = scores.argmax(axis=1)
        scores[np.arange(len(scores)), index[:, place]] = -np.inf
    return index
