"""A Model from fixed settings: what every fold of tuning and calibration repeats."""

from typing import Any, cast

from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.model.priors import as_priors
from discrim.moments import check_two_classes
from discrim.preprocessing.categories import categories
from discrim.registry import resolve
from discrim.resampling.folds import TrainingSet
from discrim.settings import Settings
from discrim.util.threads import blas_for


def preprocessed(settings: Settings, data: TrainingSet, *, supervised: bool) -> TrainingSet:
    """The training set after the settings' supervised steps, or after their other steps."""
    if not supervised:
        data = categories(settings, data)
    for step in settings.steps:
        if step.supervised == supervised:
            data = resolve(step.function)(settings, data)
    return data


def fit_fixed(settings: Settings, data: TrainingSet, priors: Any = None) -> Model:
    """Fit the supervised steps and then the method, with nothing left to tune."""
    data, spec = preprocessed(settings, data, supervised=True), settings.spec
    moments = data.moments(spec.scatter)
    check_two_classes(moments)
    priors = as_priors(
        "equal" if settings.priors == "equal" else priors, moments.classes, moments.weights
    )
    (n_classes, d), n = moments.means.shape, moments.counts.sum()
    # Threads would share out one factorization at a time.
    with blas_for(0 if spec.scatter == "diagonal" else (min(d, n) + n_classes) * d * d):
        return cast(Model, resolve(spec.fit)(Task(settings, data, moments, priors)))
