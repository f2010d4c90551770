"""Leave-one-out and k-fold cross-validation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from discrim.engine.choice import softmax
from discrim.engine.encoding import encode
from discrim.evaluation.downdates import Downdate, closed_form, removal
from discrim.evaluation.refits import Trial, distinct_notes
from discrim.evaluation.result import Evaluation
from discrim.evaluation.selection import check_selection
from discrim.fitting.keys import dealt_folds
from discrim.inputs.arrays import Array, is_dask
from discrim.inputs.errors import DataError, warn
from discrim.inputs.labels import Labels
from discrim.inputs.matrix import spans
from discrim.inputs.sources import Batch, as_batch, has_rows
from discrim.inputs.threads import parallel_map, serial_blas
from discrim.methods.table import METHODS, as_settings
from discrim.model.settings import Settings

#: The most rows that leave-one-out fits anew, one by one.
MAX_REFITS = 20_000
#: A row with more than this share of the scatter in some direction is refitted.
_GREATEST_SHARE = 0.999
#: Scores this close, for their size, differ by the rounding of a closed form: they are a tie.
_TIE = 1e-12


def leave_one_out(
    X: Any,
    y: Any,
    method: str = "auto",
    *,
    priors: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Evaluation:
    """Predict each row from a fit to all the others, under the priors of the whole data.

    Unshrunk lda and qda, minimum distance, isotropic, diagonal, naive Bayes and least squares have
    a closed form. Other methods, and rows whose removal calls for a remedy, are fitted anew, up to
    20,000 times. A row is left out with all its weight. The arguments are those of `fit`.
    """
    settings, batch = as_settings(method, priors, **options), rows_in_memory(X, y, sample_weight)
    result = one_by_one(Trial.begin(settings, batch, priors, fixed_priors=True), MAX_REFITS)
    if result is None:
        raise DataError(
            f"Leave-one-out of {settings} has no closed form for these {len(batch):,} rows, and "
            f"would take more than {MAX_REFITS:,} fits. Use cross_validate."
        )
    warn(result.notes)
    return result


def cross_validate(
    X: Any,
    y: Any,
    method: str = "auto",
    *,
    folds: int = 5,
    groups: Any = None,
    select: bool | Mapping[str, Any] = False,
    seed: int = 0,
    priors: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Evaluation:
    """Predict each fold of the rows from a fit to the others, tuning and selection included.

    Args:
        folds: How many. Each class is shuffled and dealt evenly among them. With fewer rows or
            groups than this, each is a fold.
        groups: Labels of rows that are not independent. A group stays in one fold.
        select: Choose features by `stepwise` inside each fold: True, or a mapping of its options.
        seed: Seeds the folds, and the method if it takes a seed.

    The other arguments are those of `fit`.
    """
    check_folds(folds, seed)
    settings = seeded_settings(method, priors, seed, options)
    batch = rows_in_memory(X, y, sample_weight, groups)
    trial = Trial.begin(settings, batch, priors, select=check_selection(select))
    result = by_folds(trial, folds, seed)
    warn(result.notes)
    return result


def check_folds(folds: Any, seed: Any) -> None:
    """Refuse a number of folds, or a seed, that cannot be used."""
    for name, value, least in (("folds", folds, 2), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise DataError(f"{name} must be a whole number from {least}, not {value!r}.")


def seeded_settings(method: str, priors: Any, seed: int, options: Mapping[str, Any]) -> Settings:
    """Checked settings, with the seed of the folds if the method takes one."""
    settings = as_settings(method, priors, **options)
    return replace(settings, seed=seed) if seed and "seed" in METHODS[method].options else settings


def rows_in_memory(X: Any, y: Any, weights: Any = None, groups: Any = None) -> Batch:
    """The rows to evaluate on, which are read more than once."""
    if y is None or is_dask(X):
        raise DataError(
            "Evaluation needs all its rows in memory, as X and y. "
            "Of batches or a Dask collection, give a sample."
        )
    return _without_weightless_classes(as_batch(X, y, weights, groups))


def _without_weightless_classes(batch: Batch) -> Batch:
    """A fit has no class whose weights are all zero. Its rows join another, and count for nothing.

    So they keep their places, and are predicted like any row of weight zero.
    """
    if batch.weights is None or batch.weights.all() or not has_rows(batch):
        return batch
    classes, codes, _ = encode(batch.y, batch.X)
    present = np.bincount(codes, batch.weights) > 0
    return replace(batch, y=Labels(np.where(present[codes], codes, present.argmax()), classes))


def one_by_one(trial: Trial, most_refits: int) -> Evaluation | None:
    """Leave-one-out without warnings, or None if it would take more fits than allowed."""
    form = trial.model and closed_form(trial.model)
    if form and not form.by_class and trial.posterior is not None:
        # The closed forms give their scores class by class, so this spares a transposition.
        trial = replace(trial, posterior=np.empty_like(trial.posterior, order="F"))
    places = _downdate(trial, form) if form else np.arange(len(trial.index))
    if len(places) > most_refits:
        return None
    if len(places):
        trial.refit(list((places if trial.judged is None else trial.judged[places])[:, None]))
    return _result(trial, "leave-one-out")


def by_folds(trial: Trial, n_folds: int, seed: int, unit: str = "group") -> Evaluation:
    """Cross-validation without warnings. `unit` is the word for a group."""
    batch, groups = trial.batch, None
    if batch.groups is None:
        folds = _stratified(trial.codes, n_folds, seed)
    else:
        groups = encode(batch.groups, batch.X, "group").codes
        folds = dealt_folds(batch, encode(batch.y, batch.X), n_folds, seed)
    counts = np.bincount(folds)
    if len(counts) < 2:
        raise DataError(f"All rows are in one {unit}, so none can be held out. Give at least two.")
    trial.refit(np.split(_sorting(folds), np.cumsum(counts)[:-1]))
    scheme = f"{len(counts):,}-fold cross-validation" + ("" if groups is None else f" by {unit}")
    return _result(trial, scheme, groups, folds)


def _sorting(codes: Array) -> Array:
    """A stable order. NumPy sorts 16 bits by radix, in linear time."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")


def _stratified(codes: Array, n_folds: int, seed: int) -> Array:
    """Deal rows, not distinct rows: in discrete data, equal rows are separate observations."""
    order = np.random.default_rng(seed).permutation(len(codes))
    folds = np.empty(len(codes), np.int32)
    folds[order[_sorting(codes[order])]] = np.arange(len(codes)) % min(n_folds, len(codes))
    return folds


def _downdate(trial: Trial, form: Downdate) -> Array:
    """Fill in what the closed form can, and give the places of the rows that it cannot."""
    model, batch, judged = trial.model, trial.batch, trial.judged
    assert model is not None
    order = _sorting(_of(judged, trial.codes)) if form.by_class else None
    doubtful = np.empty(len(trial.index), dtype=bool)

    def fill(block: slice) -> None:
        places = block if order is None else order[block]
        rows = batch[places if judged is None else judged[places]]
        with np.errstate(all="ignore"):
            scores, share = form.scores(rows.X, removal(model, rows.y.values, rows.weights))
            if trial.posterior is not None:
                scores += np.log(model.priors)
            top = scores.max(axis=1, keepdims=True)
            trial.index[places] = _first_true(scores >= top - _TIE * np.abs(top))
            doubtful[places] = ~((share < _GREATEST_SHARE) & np.isfinite(top[:, 0]))
            if trial.posterior is not None:
                trial.posterior[places] = softmax(scores)

    width = len(trial.classes) + batch.X.shape[1]
    blocks = spans(len(doubtful), max(64, (1 << (17 if form.by_class else 19)) // width))
    if len(blocks) == 1:
        fill(blocks[0])
    else:
        with serial_blas():
            parallel_map(fill, blocks)
    return np.flatnonzero(doubtful)


def _first_true(mask: Array) -> Array:
    """The first true column of each row, or 0. NumPy's argmax is slow along short rows."""
    countdown = np.arange(mask.shape[1], 0, -1, dtype=np.min_scalar_type(mask.shape[1]))
    ahead = (mask * countdown).max(axis=1)
    return np.asarray((mask.shape[1] - ahead) * (ahead > 0))


def _of(judged: Array | None, values: Any) -> Any:
    """The entries for the judged rows of something that has one a row, or is None."""
    return values if judged is None or values is None else values[judged]


def _result(
    trial: Trial, scheme: str, groups: Array | None = None, folds: Array | None = None
) -> Evaluation:
    judged, weights = trial.judged, trial.batch.weights
    return Evaluation(
        trial.classes, scheme, _of(judged, trial.codes).copy(), trial.index, trial.posterior,
        None if weights is None else _of(judged, weights).copy(), _of(judged, groups),
        _of(judged, folds), tuple(trial.selected), distinct_notes(trial.notes),
    )  # fmt: skip
