"""The pipeline of every fit: preprocess, tune, estimate and calibrate. It raises no warnings."""

from dataclasses import replace
from functools import partial
from typing import Any

from discrim.data.schema import derive
from discrim.data.sources import Batch, rereadable
from discrim.densities.typicality import DeferredCalibration, DistanceCalibration
from discrim.errors import MissingValue
from discrim.fitting.budget import affordable_scatter
from discrim.fitting.calibration import calibrate_probabilities, out_of_fold_distances
from discrim.fitting.fixed import fit_fixed, preprocessed
from discrim.fitting.typicality import leave_one_out_distances
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.preprocessing.missing import handle_missing
from discrim.preprocessing.strays import find_strays
from discrim.registry import Scatter, resolve
from discrim.resampling.folds import COMPLETE, TrainingSet
from discrim.resampling.streaming import ScatterChoice, with_folds, with_sample
from discrim.settings import Settings, most_scatter


def fit_model(
    settings: Settings, data: TrainingSet, priors: Any = None, *, typicality: bool = True
) -> Model:
    """Fit checked settings to a training set. The warnings are in the model's `notes`.

    A model that will reject nothing, as in a fold of evaluation, needs no `typicality`.
    """
    missing, has_rows = settings["missing"], data.source is not None
    tolerant = missing in ("use", "drop") and has_rows
    if data.source is not None and (tolerant or not settings.spec.additive):
        rereadable(data.source)
    data = preprocessed(settings, data, supervised=False)
    if tolerant and missing == "use" and not settings.spec.has_density:
        data = handle_missing(settings, data)
    typicality = typicality and has_rows
    try:
        summarized = _summarized(settings, data, typicality)
    except MissingValue:
        # The first pass has stopped at a missing cell. Complete rows are never searched for one.
        if not tolerant:
            raise
        summarized = _summarized(settings, handle_missing(settings, data), typicality)
    summarized = _checked_for_strays(settings, data, summarized, typicality)
    model = _fit_summarized(settings, summarized, priors, typicality)
    return replace(model, takes_missing=True) if missing == "use" else model


def _summarized(settings: Settings, data: TrainingSet, typicality: bool) -> TrainingSet:
    """The training set after its first pass: with its moments, and any folds or sample."""
    if settings.spec.tune or settings["calibrate"]:
        return with_folds(data, scatter_choice(settings), settings["seed"])
    if typicality:
        data = with_sample(data, settings.scatter, settings["seed"])
    return replace(data, known_moments=data.moments(settings.scatter))


def _checked_for_strays(
    settings: Settings, data: TrainingSet, summarized: TrainingSet, typicality: bool
) -> TrainingSet:
    """`summarized`, made again without any stray cells, or with a warning of them.

    An adaptive method with no density is one whose own scaling tames them.
    """
    spec = settings.spec
    repairs = spec.has_density and (spec.adaptive or settings["robust"])
    warns = typicality and not spec.adaptive
    if not (repairs or warns) or (strays := find_strays(data, summarized)) is None:
        return summarized
    if repairs:
        return _summarized(
            settings, handle_missing(settings, strays.removed_from(data)), typicality
        )
    note = strays.warning(data.origin, can_be_robust="robust" in spec.options)
    return replace(summarized, notes=(*summarized.notes, note))


def _fit_summarized(settings: Settings, data: TrainingSet, priors: Any, typicality: bool) -> Model:
    calibrate, tune = settings["calibrate"], settings.spec.tune
    if calibrate:
        settings = settings.with_options(calibrate=None)
    model: Model = (resolve(tune) if tune else fit_fixed)(settings, data, priors)
    if calibrate and not model.classifier.has("probabilities"):
        model.classifier.require("distances", "probabilities or typicality to calibrate")
    elif calibrate and model.policy.probabilities is None:
        model = calibrate_probabilities(model, data.require_folds())
    return _with_typicality(model, data) if typicality else model


def fit_moments(settings: Settings, moments: Moments, priors: Any = None) -> Model:
    """Fit checked settings to moments alone."""
    return fit_model(settings, TrainingSet(None, moments), priors)


def scatter_choice(settings: Settings) -> ScatterChoice:
    """How much scatter the folds keep. `auto` keeps as much as it can afford."""
    return partial(_scatter_for, settings)


def _scatter_for(settings: Settings, n: int, d: int, n_classes: int) -> Scatter:
    spec = settings.spec
    own = affordable_scatter(n, d, n_classes) if spec.chooses_method else spec.scatter
    return most_scatter(own, *(step.scatter for step in settings.steps))


def _with_typicality(model: Model, data: TrainingSet) -> Model:
    """The model with its distances calibrated, unless it has none or its method has done so."""
    if model.policy.distances is not None or not model.classifier.has("distances"):
        return model
    if model.moments is None or model.moments.counts.max() < 2:
        return model
    folds = data.folds
    if folds and folds.rows.groups is not None and (found := out_of_fold_distances(model, folds)):
        return model.with_policy(distances=found)
    sample = TrainingSet(data.sampled(), imputation=data.imputation)
    compute = partial(_sample_distances, model, sample, len(data.preprocess))
    return model.with_policy(distances=DeferredCalibration(compute))


def _sample_distances(model: Model, sample: TrainingSet, n_steps: int) -> DistanceCalibration:
    """The calibration from a sample of training rows, to which the first steps have been applied.

    The closed form knows nothing of selection, iteration or remedies. Those matter with few rows,
    so where the sample holds them all, its folds are fitted anew.
    """
    rows, later_steps = sample.source, model.preprocess[n_steps:]
    assert model.moments is not None
    assert isinstance(rows, Batch)
    X = derive(later_steps, sample.imputation.filled(rows.X))
    found, holds = leave_one_out_distances(model, replace(rows, X=X))
    is_whole = len(rows) >= model.moments.counts.sum()
    if is_whole and (later_steps or not model.settings.spec.additive or not holds):
        folds = with_folds(sample, scatter_choice(model.settings), 0).require_folds()
        if refitted := out_of_fold_distances(model, folds):
            return refitted
    return replace(found, complete=sample.imputation is COMPLETE)
