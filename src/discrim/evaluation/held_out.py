"""Held-out predictions: from fits to the other folds, or from the closed forms of leave-one-out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np

from discrim.backends import dispatch
from discrim.backends.encoding import Encoded, encode
from discrim.backends.portable import rows_by_class
from discrim.data.labels import Labels
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch, Source, has_rows, no_rows, row_weights
from discrim.errors import DataError, MissingValue, Note, Unsupported
from discrim.evaluation.copies import dependent_rows
from discrim.evaluation.downdates import Downdate, removal
from discrim.evaluation.result import Evaluation
from discrim.fitting.pipeline import fit_model
from discrim.fitting.request import FitRequest, check_rank
from discrim.model.model import Model
from discrim.model.priors import as_costs, as_priors
from discrim.moments import Moments, check_two_classes
from discrim.preprocessing.missing import complete_rows, dropped_rows_note
from discrim.registry import Scatter, resolve
from discrim.resampling.folds import COMPLETE, Fold, Folds, Imputation, TrainingSet
from discrim.resampling.splitter import NO_FOLD, stratified_folds
from discrim.util.arrays import Array, to_host
from discrim.util.limits import check_memory
from discrim.util.text import listing
from discrim.util.threads import parallel_map

#: A row with more than this fraction of the scatter in some direction is refitted.
_GREATEST_LEVERAGE = 0.999
#: Scores this close, for their size, differ only by the rounding of a closed form.
_CLOSED_FORM_ROUNDING = 1e-12


def rows_in_memory(source: Source) -> Batch:
    """The rows to evaluate on, with labels that are positions among their classes.

    A fit has no class whose weights are all zero. The rows of such a class join another, where
    they keep their places and count for nothing.
    """
    if not isinstance(source, Batch):
        raise DataError(
            "Evaluation needs all its rows in memory, as X and y. "
            "Of batches or a Dask collection, give a sample."
        )
    if not has_rows(source):
        raise no_rows()
    classes, codes, _ = encode(source.y, source.X)
    if source.weights is not None and not (present := np.bincount(codes, source.weights) > 0).all():
        classes, codes = classes[present], np.maximum(np.cumsum(present) - 1, 0)[codes]
    return replace(source, y=Labels(codes, classes))


class CrossValidator:
    """Evaluates one method on some rows. It raises no warnings."""

    def __init__(self, request: FitRequest, test_indices: Array | None = None) -> None:
        """`test_indices` are the rows to predict, in order, if not all."""
        self.request = request
        self.settings, self.origin, spec = request.settings, request.origin, request.settings.spec
        if not spec.can_hold_out:
            raise DataError(
                f"{self.settings} needs all its rows, so none can be held out. Use least-squares."
            )
        if self.settings["calibrate"] and not spec.has_probabilities:
            # It would calibrate only rejection, which is not evaluated.
            self.settings = self.settings.with_options(calibrate=None)
        self.rows, self.test_indices = rows_in_memory(request.source), test_indices
        self.scatter: Scatter = "diagonal" if spec.tune else self.settings.scatter
        self.imputation = COMPLETE
        self.notes: list[Note] = []
        self.moments = self._first_pass()
        check_two_classes(self.moments)
        #: The fit to all the rows, unless it would have to be tuned, calibrated or preprocessed.
        self.model = None
        is_costly = spec.tune or self.settings["calibrate"] or self.settings.steps
        if not is_costly and self.imputation is COMPLETE:
            data = TrainingSet(self.rows, self.moments, check_labels=True)
            self.model = fit_model(self.settings, data, request.priors, typicality=False)
            check_rank(self.model)
        priors = "equal" if self.settings.priors == "equal" else request.priors
        self.priors = as_priors(priors, self.moments.classes, self.moments.weights)
        self.costs = None
        if request.costs is not None:
            if not spec.has_probabilities:
                raise Unsupported(f"{self.settings} has no probabilities to weigh costs by.")
            self.costs = as_costs(request.costs, self.moments.classes)

    def _first_pass(self) -> Moments:
        """The moments. Incomplete rows are dropped here, or left for each fit to complete."""
        data = TrainingSet(self.rows, check_labels=True)
        try:
            return data.moments(self.scatter)
        except MissingValue:
            if self.settings["missing"] not in ("use", "drop"):
                raise
        if self.settings["missing"] == "drop":
            complete = complete_rows(self.rows)
            self.notes.append(dropped_rows_note(len(self.rows) - len(complete)))
            self.rows = rows_in_memory(complete)
        else:
            self.imputation = _LeftToEachFit()
        return replace(data, source=self.rows, imputation=self.imputation).moments(self.scatter)

    @cached_property
    def units(self) -> Array | None:
        """Each row's group or set of copies, or None if the rows are independent."""
        return dependent_rows(self.rows)

    def k_fold(self, n_folds: int, seed: int) -> Evaluation:
        """Each fold takes its own default priors."""
        rows, unit = self.rows, self.origin.group
        assignment = stratified_folds(rows, n_folds, seed, whole_rows=True)
        if self.units is not None and _splits_a_unit(assignment, self.units):
            # The splitter took copies of discrete rows for ties.
            assignment = stratified_folds(replace(rows, groups=Labels(self.units)), n_folds, seed)
        if (n_folds := int(assignment.max()) + 1) < 2:
            raise self._one_group()
        found, priors = (
            self._empty_predictions("C"),
            None if self.settings.priors == "shares" else self.priors,
        )
        self._refit(found, assignment, n_folds, priors)
        scheme = f"{n_folds:,}-fold cross-validation"
        return self._evaluation(
            found, scheme if rows.groups is None else f"{scheme} by {unit}", assignment
        )

    def leave_one_out(
        self, most_refits: int, *, closed_form_only: bool = False
    ) -> Evaluation | None:
        """Leave out each row, with its group or its copies. None if that takes too many fits.

        Every fit takes the priors of the whole data.
        """
        grouped, closed_form = self.rows.groups is not None, self.settings.spec.leave_one_out
        downdate = None
        if closed_form and self.model and not grouped:
            # The closed forms do not know that indicators may share their scatter among classes.
            is_linear = self.model.classifier.score_rule.linear() is not None
            if is_linear or self.model.derived.indicators is None:
                downdate = resolve(closed_form)(self.model.without_preprocessing())
        if closed_form_only and not downdate:
            return None
        if downdate and self.units is not None:
            return self._leave_copies_out(self.units, most_refits)
        # The closed forms give their scores class by class, so "F" spares a transposition.
        found = self._empty_predictions("F" if downdate and not downdate.by_class else "C")
        pending = self._downdate(found, downdate) if downdate else np.arange(len(found.index))
        if len(pending):
            units = np.arange(len(self.rows)) if self.units is None else self.units
            held = np.unique(units[self._rows_at(pending)])
            if len(held) > most_refits:
                return None
            if grouped and not np.ptp(units):
                raise self._one_group()
            assignment = np.where(np.isin(units, held), np.searchsorted(held, units), NO_FOLD)
            self._refit(found, assignment, len(held), self.priors)
        return self._evaluation(found, self._leave_one_out_scheme)

    @property
    def _leave_one_out_scheme(self) -> str:
        if self.rows.groups is not None:
            return f"leave-one-{self.origin.group}-out"
        return "leave-one-out" if self.units is None else "leave-one-out with copies"

    def _leave_copies_out(self, units: Array, most_refits: int) -> Evaluation | None:
        """A row with all its copies is one row of their total weight, which has a closed form."""
        _, first, units = np.unique(units, return_index=True, return_inverse=True)
        weights = row_weights(self.rows)
        first[units[weights > 0]] = np.flatnonzero(weights > 0)
        distinct = replace(self.rows[first], weights=np.bincount(units, weights))
        tested, places = np.unique(self._tested(units), return_inverse=True)
        validator = CrossValidator(self.request._replace(source=distinct), tested)
        validator.units = None
        if (result := validator.leave_one_out(most_refits)) is None:
            return None
        posterior = None if result.posterior is None else result.posterior[places]
        found = _Predictions(result.index[places], posterior)
        return replace(
            self._evaluation(found, self._leave_one_out_scheme),
            data_notes=(*self.notes, *result.data_notes),
            fold_notes=result.fold_notes,
        )

    def _one_group(self) -> DataError:
        return DataError(
            f"All rows are in one {self.origin.group}, so none can be held out. Give at least two."
        )

    def _empty_predictions(self, order: Literal["C", "F"]) -> "_Predictions":
        n, n_classes = len(self._tested(self.rows.y.values)), len(self.priors)
        found = _Predictions(np.zeros(n, np.int32))
        if self.settings.spec.has_probabilities:
            what = f"The probabilities of {n:,} rows in {n_classes:,} classes"
            check_memory(8.0 * n * n_classes, what, "Evaluate a sample of the rows.")
            found.posterior = np.zeros((n, n_classes), order=order)
        return found

    def _refit(
        self, found: "_Predictions", assignment: Array, n_folds: int, priors: Array | None
    ) -> None:
        """Predict each fold's rows. Those of a class that its training set lacks are errors."""
        lost = np.zeros(len(self.priors), dtype=bool)

        def predict(fold: Fold) -> bool:
            lost[np.setdiff1d(np.arange(len(lost)), fold.positions)] = True
            X, places = fold.validation.X, fold.indices
            if self.test_indices is not None:
                tested = np.flatnonzero(np.isin(places, self.test_indices))
                X, places = X.take(tested), np.searchsorted(self.test_indices, places[tested])
            if len(fold.positions) == 1:
                found.store(places, fold.positions, 0, 1.0)
                return True
            own: Any = None if priors is None else priors[fold.positions]
            training = fold.training
            if self.imputation is not COMPLETE:
                training = TrainingSet(training.source)
            own = own if own is None or own.any() else "equal"
            model = fit_model(self.settings, training, own, typicality=False)
            found.fold_notes += model.info.notes
            if model.info.selected is not None:
                found.selected.append(model.info.selected)
            found.store(places, fold.positions, *_labels_and_posteriors(model, X))
            return True

        folds = Folds(self.rows, assignment, n_folds, self.scatter, imputation=self.imputation)
        if len(folds.map(predict, threads=False)) < n_folds:
            raise no_rows()
        if lost.any():
            classes = self.moments.classes[lost]
            text = (
                f"All rows of {listing('class', classes)} were held out at once, so they count as "
                "errors. A class needs two rows, or two groups, to be evaluated."
            )
            found.notes.append(Note("class-held-out", text, subjects=classes))

    def _downdate(self, found: "_Predictions", downdate: Downdate) -> Array:
        """Fill in what the closed form can, and give the places of the rows that it cannot."""
        model, codes = cast(Model, self.model), self._tested(self.rows.y.values)
        order = (
            rows_by_class(codes, None, len(self.priors), codes)[0] if downdate.by_class else None
        )
        pending = np.empty(len(codes), dtype=bool)

        @np.errstate(all="ignore")
        def fill(block: slice) -> None:
            places = block if order is None else order[block]
            rows = self.rows[self._rows_at(places)]
            X = model.design_matrix(rows.X)
            scores, leverage = downdate.scores(X, removal(model, rows.y.values, rows.weights))
            if found.posterior is not None:
                scores += np.log(self.priors)
            top = scores.max(axis=1, keepdims=True)
            found.index[places] = _first_true(scores >= top - _CLOSED_FORM_ROUNDING * np.abs(top))
            pending[places] = ~((leverage < _GREATEST_LEVERAGE) & np.isfinite(top[:, 0]))
            if found.posterior is not None:
                found.posterior[places] = dispatch.softmax(scores)

        width = len(self.priors) + model.derived.n_features
        blocks = gen_batches(len(codes), max(64, (1 << (17 if downdate.by_class else 19)) // width))
        parallel_map(fill, blocks, uses_blas=True)
        return np.flatnonzero(pending)

    def _rows_at(self, places: Any) -> Any:
        return places if self.test_indices is None else self.test_indices[places]

    def _tested(self, values: Any) -> Any:
        """The test rows' entries of something that has one for each row, or is None."""
        return values if self.test_indices is None or values is None else values[self.test_indices]

    def _evaluation(
        self, found: "_Predictions", scheme: str, folds: Array | None = None
    ) -> Evaluation:
        weights = self._tested(self.rows.weights)
        notes = (*self.notes, *(self.model.info.notes if self.model else ()), *found.notes)
        if self.costs is not None:
            found.index = (found.posterior @ self.costs).argmin(axis=1).astype(np.int32)
        return Evaluation(
            classes=self.moments.classes,
            scheme=scheme,
            y_true=self._tested(self.rows.y.values).copy(),
            index=found.index,
            posterior=found.posterior,
            weights=None if weights is None else weights.copy(),
            groups=self._tested(self.units),
            folds=self._tested(folds),
            selected=tuple(found.selected),
            data_notes=notes,
            fold_notes=_new_notes(found.fold_notes, notes),
            priors=None if self.request.priors is None else self.priors,
            costs=self.costs,
        )


@dataclass
class _Predictions:
    """The predictions of the test rows so far, and what their fits found."""

    index: Array
    posterior: Array | None = None
    selected: list[Array] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    fold_notes: list[Note] = field(default_factory=list)

    def store(self, places: Array, positions: Array, best: Any, posterior: Any) -> None:
        """Enter predictions among the classes at `positions`."""
        self.index[places] = positions[best]
        if self.posterior is None:
            return
        if len(positions) == self.posterior.shape[1]:
            self.posterior[places] = posterior
        else:
            self.posterior[places] = 0
            self.posterior[places[:, None], positions] = posterior


class _LeftToEachFit(Imputation):
    """For incomplete rows, which each fit completes itself. These moments only count classes."""

    def moments(self, batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
        zeros = Matrix(np.zeros((len(batch), 1)))
        return super().moments(replace(batch, X=zeros), "diagonal", encoded)


def _splits_a_unit(assignment: Array, units: Array) -> bool:
    last = np.empty(units.max() + 1, assignment.dtype)
    last[units] = assignment
    return bool((last[units] != assignment).any())


def _labels_and_posteriors(model: Model, X: Matrix) -> tuple[Array, Array | None]:
    """The positions of the labels among the model's classes, and the posteriors if it has any."""
    best = to_host(replace(model, classes=np.arange(len(model.classes))).predict(X))
    return best, to_host(model.predict_proba(X)) if model.classifier.has("probabilities") else None


def _new_notes(fold_notes: Iterable[Note], known: Iterable[Note]) -> tuple[Note, ...]:
    """The notes of folds that say something new: of another kind, or of another column or class."""
    new, seen = [], {(note.code, subject) for note in known for subject in ("", *note.subjects)}
    for note in fold_notes:
        if not (topics := {(note.code, subject) for subject in ("", *note.subjects)}) <= seen:
            seen |= topics
            new.append(Note(note.code, "With some rows held out: ", note, subjects=note.subjects))
    return tuple(new)


def _first_true(mask: Array) -> Array:
    """The first true column of each row, or 0. NumPy's argmax is slow along short rows."""
    countdown = np.arange(mask.shape[1], 0, -1, dtype=np.min_scalar_type(mask.shape[1]))
    ahead = (mask * countdown).max(axis=1)
    return np.asarray((mask.shape[1] - ahead) * (ahead > 0))
