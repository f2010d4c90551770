"""Fits to all rows but some, and their predictions of those left out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from discrim.engine.encoding import encode
from discrim.engine.posterior import softmax
from discrim.engine.sums import Scatter
from discrim.evaluation.selection import select_columns
from discrim.fitting.build import build, check_two_classes
from discrim.fitting.fit import fit_source
from discrim.fitting.folds import split
from discrim.fitting.tuning import affordable_scatter, tune
from discrim.inputs.arrays import Array, is_sparse, to_host
from discrim.inputs.errors import DataError, listing
from discrim.inputs.labels import Labels
from discrim.inputs.limits import check_classes, check_memory
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.sources import Batch, has_rows, no_rows
from discrim.methods.table import METHODS, needs_tuning, scatter_for
from discrim.model.model import Model
from discrim.model.priors import as_priors
from discrim.model.settings import Settings
from discrim.moments import Moments, summarize

#: How a note from the fit to a fold begins.
IN_A_FOLD = "With some rows held out: "
#: Up to this size, reading the rows again for each fold is quicker than merging moments.
_FEW_CELLS = 1 << 15


@dataclass(eq=False)
class Trial:
    """A method on trial: the rows, and the held-out predictions that have been made so far."""

    settings: Settings
    #: The values of its labels are positions in `classes`.
    batch: Batch
    classes: Array
    #: Priors for every fit, or None if each takes its own default.
    priors: Array | None
    #: The fit to all the rows, unless it would have to be tuned or selected.
    model: Model | None
    #: The rows to predict, in order, if not all.
    judged: Array | None
    #: The options of stepwise selection, if each fit selects its columns.
    select: Mapping[str, Any] | None
    index: Array
    posterior: Array | None
    selected: list[Array] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def begin(
        cls,
        settings: Settings,
        batch: Batch,
        priors: Any,
        judged: Array | None = None,
        select: Mapping[str, Any] | None = None,
        *,
        fixed_priors: bool = False,
    ) -> "Trial":
        """Check the rows as a fit would, and make room for the predictions."""
        if not has_rows(batch):
            raise no_rows()
        if settings.method == "exact":
            raise DataError("exact needs all its rows, so none can be held out. Use least-squares.")
        encoded = encode(batch.y, batch.X)
        fixed = select is None and not needs_tuning(settings)
        moments = summarize(batch, scatter_for(settings) if fixed else "diagonal", encoded)
        check_classes(moments.classes, int(moments.sizes.sum()))
        check_two_classes(moments)
        model = None
        if METHODS[settings.method].needs_rows:
            model = fit_source(settings, batch) if fixed else None
        elif fixed:
            model = build(settings, moments, priors, batch)
        given = "equal" if settings.priors == "equal" else priors
        chances = as_priors(given, moments.classes, moments.weights)
        n = len(batch) if judged is None else len(judged)
        trial = cls(
            settings, replace(batch, y=Labels(encoded.codes, encoded.classes)),
            moments.classes, chances if fixed_priors or given is not None else None, model, judged,
            select, np.zeros(n, np.int32), _room_for_posterior(settings, n, len(chances)),
        )  # fmt: skip
        trial.notes += model.notes if model else ()
        return trial

    @property
    def codes(self) -> Array:
        """Each row's position in `classes`."""
        return self.batch.y.values

    def refit(self, folds: Sequence[Array]) -> None:
        """Predict the rows of each fold from a fit to all the other rows."""
        lost = np.zeros(len(self.classes), dtype=bool)
        scatter = scatter_for(self.settings) if self._from_moments else "diagonal"
        trainings = _trainings(self.batch, folds, scatter if self.select is None else "pooled")
        for held, moments in zip(folds, trainings, strict=True):
            if moments is None:
                raise no_rows()
            present = np.searchsorted(self.classes, moments.classes)
            if len(present) < len(lost):
                lost[np.setdiff1d(np.arange(len(lost)), present)] = True
            self._predict(held, moments, present)
        if lost.any():
            self.notes.append(
                f"All rows of {listing('class', self.classes[lost])} were held out at once, so "
                "they count as errors. A class needs two rows, or two groups, to be judged."
            )

    @property
    def _from_moments(self) -> bool:
        return self.model is not None and not METHODS[self.settings.method].needs_rows

    def _predict(self, held: Array, moments: Moments, present: Array) -> None:
        priors: Any = None if self.priors is None else self.priors[present]
        priors = "equal" if priors is not None and not priors.any() else priors
        X: Matrix | None = self.batch.X
        if self.select is not None:
            self.selected.append(select_columns(moments, **self.select).columns)
            X = _columns(self.batch.X, self.selected[-1])
        rows = held if self.judged is None else np.intersect1d(held, self.judged)
        places = rows if self.judged is None else np.searchsorted(self.judged, rows)
        if X is None or len(present) == 1:
            # With nothing to tell apart, or nothing to tell it by, the priors decide.
            chances = as_priors(priors, moments.classes, moments.weights)
            self._keep(places, present, chances.argmax(), chances)
            return
        model = self._fit(X, held, moments, priors)
        self.notes += [IN_A_FOLD + note for note in model.notes]
        for part in _blocks(X, len(rows), len(present)):
            scores = to_host(model.scores(X.take(rows[part])))
            best = scores.argmax(axis=1)
            self._keep(places[part], present, best, softmax(scores) if model.gaussians else None)

    def _keep(self, places: Array, present: Array, best: Any, posterior: Array | None) -> None:
        self.index[places] = present[best]
        if self.posterior is not None and len(present) == len(self.classes):
            self.posterior[places] = posterior
        elif self.posterior is not None:
            self.posterior[places] = 0
            self.posterior[places[:, None], present] = posterior

    def _fit(self, X: Matrix, held: Array, moments: Moments, priors: Any) -> Model:
        settings = self.settings
        if settings.rank is not None:
            settings = replace(
                settings, rank=min(settings.rank, len(moments.classes) - 1, X.shape[1])
            )
        if self._from_moments:
            return build(settings, moments, priors)
        kept = np.ones(len(self.batch)) if self.batch.weights is None else self.batch.weights.copy()
        kept[held] = 0
        rows = replace(self.batch, X=X)
        if METHODS[settings.method].needs_rows:
            return fit_source(settings, rows[np.flatnonzero(kept)])
        rows, scatter = replace(rows, weights=kept), scatter_for(settings)
        if not needs_tuning(settings):
            return build(settings, summarize(rows, scatter), priors)
        choice = affordable_scatter if settings.method == "auto" else lambda *_: scatter
        return tune(settings, split(rows, choice, settings.seed or 0), priors)


def distinct_notes(notes: Sequence[str]) -> tuple[str, ...]:
    """The first note of each kind. Fits to other rows repeat it with other names and numbers."""
    kinds: dict[tuple[str, ...], str] = {}
    for note in notes:
        wording = re.sub(r"'.*?'|\b(columns?|class(es)?|more)\b", "", note.removeprefix(IN_A_FOLD))
        kinds.setdefault(tuple(re.findall("[a-z]{4,}", wording)), note)
    return tuple(kinds.values())


def _room_for_posterior(settings: Settings, n: int, n_classes: int) -> Array | None:
    gaussian = "unbiased" in METHODS[settings.method].options
    if not gaussian or settings.metric not in (None, "euclidean", "mahalanobis"):
        return None
    what = f"The probabilities of {n:,} rows in {n_classes:,} classes"
    check_memory(8.0 * n * n_classes, what, "Evaluate a sample of the rows.")
    return np.empty((n, n_classes))


def _blocks(X: Matrix, n: int, n_classes: int = 0) -> list[slice]:
    """Runs of n rows that are small enough to copy out of X, with their scores."""
    return spans(n, max(256, (1 << 22) // (n_classes + (1 if is_sparse(X.values) else X.shape[1]))))


def _columns(X: Matrix, columns: Array) -> Matrix | None:
    if not len(columns):
        return None
    blocks = spans(X.shape[0], max(1, (1 << 20) // X.shape[1]))
    return Matrix(
        np.concatenate([X.dense(rows)[:, columns] for rows in blocks]),
        X.names and tuple(X.names[j] for j in columns),
        np.broadcast_to(X.single, X.shape[1])[columns],
    )


def _trainings(batch: Batch, folds: Sequence[Array], scatter: Scatter) -> Iterator[Moments | None]:
    """For each fold, the moments of all the other rows, or None if none of them counts.

    Moments are only ever added, since subtracting would leave rounding where a column has become
    constant. Halving the folds shares the sums, so each row is read log₂(folds) times.
    """

    if len(batch) * batch.X.shape[1] <= _FEW_CELLS:
        every = np.arange(len(batch))
        return (_plus(batch, scatter, None, np.delete(every, held)) for held in folds)

    def halve(folds: Sequence[Array], others: Moments | None) -> Iterator[Moments | None]:
        if len(folds) == 1:
            yield others
            return
        first, second = folds[: len(folds) // 2], folds[len(folds) // 2 :]
        yield from halve(first, _plus(batch, scatter, others, np.concatenate(second)))
        yield from halve(second, _plus(batch, scatter, others, np.concatenate(first)))

    never_held = np.ones(len(batch), dtype=bool)
    never_held[np.concatenate(folds)] = False
    return halve(folds, _plus(batch, scatter, None, np.flatnonzero(never_held)))


def _plus(batch: Batch, scatter: Scatter, moments: Moments | None, rows: Array) -> Moments | None:
    for block in _blocks(batch.X, len(rows)):
        if has_rows(part := batch[rows[block]]):
            more = summarize(part, scatter)
            moments = more if moments is None else moments + more
    return moments
