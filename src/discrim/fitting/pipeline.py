"""The pipeline of every fit: preprocess, tune, estimate and calibrate. It raises no warnings."""

from dataclasses import replace
from functools import partial
from typing import Any

from discrim.data.sources import rereadable
from discrim.errors import MissingValue
from discrim.fitting.calibration import calibrate_out_of_fold
from discrim.fitting.fixed import fit_fixed, preprocessed
from discrim.fitting.tuning import affordable_scatter
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.preprocessing.missing import handle_missing
from discrim.registry import Scatter, resolve
from discrim.resampling.folds import TrainingSet
from discrim.resampling.streaming import ScatterChoice, with_folds
from discrim.settings import Settings, most_scatter


def fit_model(settings: Settings, data: TrainingSet, priors: Any = None) -> Model:
    """Fit checked settings to a training set. The warnings are in the model's `notes`."""
    missing = settings["missing"]
    tolerant = missing in ("use", "drop") and data.source is not None
    if tolerant and data.source is not None:
        rereadable(data.source)
    data = preprocessed(settings, data, supervised=False)
    if tolerant and missing == "use" and not settings.spec.has_density:
        data = handle_missing(settings, data)
    try:
        model = _fit_preprocessed(settings, data, priors)
    except MissingValue:
        # The first pass has stopped at a missing cell. Complete rows are never searched for one.
        if not tolerant:
            raise
        model = _fit_preprocessed(settings, handle_missing(settings, data), priors)
    return replace(model, takes_missing=True) if missing == "use" else model


def _fit_preprocessed(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    calibrate, tune = settings["calibrate"], settings.spec.tune
    if calibrate:
        settings = settings.with_options(calibrate=None)
    if not (tune or calibrate):
        return fit_fixed(settings, data, priors)
    data = with_folds(data, scatter_choice(settings), settings["seed"])
    model: Model = (
        resolve(tune)(settings, data, priors) if tune else fit_fixed(settings, data, priors)
    )
    if calibrate or model.classifier.distance_distribution is None:
        model = calibrate_out_of_fold(model, data)
    return model


def fit_moments(settings: Settings, moments: Moments, priors: Any = None) -> Model:
    """Fit checked settings to moments alone."""
    return fit_model(settings, TrainingSet(None, moments), priors)


def scatter_choice(settings: Settings) -> ScatterChoice:
    """How much scatter the folds keep. `auto` keeps as much as it can afford."""
    return partial(_scatter_for, settings)


def _scatter_for(settings: Settings, n: int, d: int, n_classes: int) -> Scatter:
    own = settings.spec.scatter if settings.spec.fit else affordable_scatter(n, d, n_classes)
    return most_scatter(own, *(step.scatter for step in settings.steps))
