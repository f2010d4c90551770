"""`fit`: from any source of rows, or from moments, to a Model."""

from functools import partial
from typing import Any

from discrim.engine.sums import Scatter
from discrim.fitting.build import build
from discrim.fitting.calibration import calibrated_out_of_fold
from discrim.fitting.folds import split
from discrim.fitting.tuning import affordable_scatter, tune
from discrim.inputs.errors import DataError, warn
from discrim.inputs.limits import check_classes
from discrim.inputs.sources import Batch, Source, TrainingSet, as_source
from discrim.methods.table import METHODS, as_settings, needs_tuning, scatter_for
from discrim.methods.task import needs_rows
from discrim.model.model import Model
from discrim.model.settings import Settings
from discrim.moments import Moments, moments_of


def fit(
    X: Any,
    y: Any = None,
    method: str = "auto",
    *,
    priors: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    calibrate: bool = False,
    **options: Any,
) -> Model:
    """Fit a classifier.

    Args:
        X: Rows by features: an array, a data frame, a sparse matrix, a PyTorch or CuPy array or
            a Dask collection. Or, without `y`, a `Moments`, an iterable of (X, y) batches, or
            the result of `read_areas`.
        y: One label for each row.
        method: "auto", "minimum-distance", "isotropic", "diagonal", "shrunken-centroids",
            "naive-bayes", "lda", "qda", "rda", "least-squares", "exact" or "perceptron".
        priors: A sequence in the order of the sorted classes, a mapping by label, or "equal".
            The default is each class's share of the rows.
        sample_weight: Frequencies: a whole weight counts as that many copies of the row.
        groups: Labels of rows that are not independent. Folds keep each group together.
        calibrate: Set typicality from out-of-fold distances. A tuned fit does so by itself where
            no formula holds.
        **options: The method's own options, and `unbiased=False` for the divisors n and n_k.

    Each remedy that the data needs raises a `DataWarning`, and stays in the model's `notes`.
    """
    if isinstance(y, str) and y in METHODS:
        y, method = None, y
    if y is None and isinstance(X, TrainingSet):
        if priors is None and method in METHODS and "priors" in METHODS[method].options:
            priors = X.priors
        if groups is None and (calibrate or needs_tuning(as_settings(method, priors, **options))):
            groups = X.groups
        X, y = X.X, X.y
    settings = as_settings(method, priors, **options)
    if isinstance(X, Moments):
        if calibrate or any(part is not None for part in (y, sample_weight, groups)):
            raise DataError(
                "Moments hold no rows, so y, sample_weight, groups and calibrate do not apply."
            )
        model = build(settings, X, priors)
    else:
        if groups is not None and not (calibrate or needs_tuning(settings)):
            raise DataError(
                "groups shape the folds of tuning or calibration, and this fit has neither."
            )
        model = fit_source(settings, as_source(X, y, sample_weight, groups), priors, calibrate)
    warn(model.notes)
    return model


def fit_source(
    settings: Settings, source: Source, priors: Any = None, calibrate: bool = False
) -> Model:
    """Fit in one pass over a source, without raising warnings."""
    rows = source if isinstance(source, Batch) else None
    if METHODS[settings.method].needs_rows:
        if rows is None:
            raise needs_rows(settings.method)
        if rows.weights is not None:
            raise DataError(f"{settings.method} takes no sample_weight. Use least-squares.")
    if not (calibrate or needs_tuning(settings)):
        moments = moments_of(source, scatter_for(settings))
        check_classes(moments.classes, int(moments.sizes.sum()))
        return build(settings, moments, priors, rows)
    scatter = (
        affordable_scatter if settings.method == "auto" else partial(_fixed, scatter_for(settings))
    )
    folded = split(source, scatter, settings.seed or 0)
    check_classes(folded.moments.classes, int(folded.moments.sizes.sum()))
    model = (
        tune(settings, folded, priors)
        if needs_tuning(settings)
        else build(settings, folded.moments, priors, rows)
    )
    if calibrate or (model.gaussians and model.gaussians.dof is None):
        return calibrated_out_of_fold(model, folded)
    return model


def _fixed(scatter: Scatter, *_: int) -> Scatter:
    return scatter
