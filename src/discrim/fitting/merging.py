"""Joining fitted models, and adding rows to one, through their moments."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from discrim.fitting.build import build
from discrim.inputs.errors import DataError, listing, warn
from discrim.methods.table import as_settings
from discrim.model.model import Model, as_model
from discrim.moments import Moments


def merge(models: Iterable[Any], method: str | None = None, **options: Any) -> Model:
    """The model that one fit to all the models' rows gives.

    The models must have equal settings, unless a `method` and its options are given. Those
    then replace the models' own, their priors and costs too.
    """
    parts = [as_model(model) for model in models]
    if not parts:
        raise DataError("There are no models to merge.")
    moments = reduce(add, map(_moments_of, parts))
    if method is not None:
        model = build(as_settings(method, **options), moments, options.get("priors"))
        warn(model.notes)
        return model
    if options:
        raise DataError(f"Options such as {next(iter(options))} need a method beside them.")
    for other in parts[1:]:
        if (theirs := _terms(other)) != (ours := _terms(parts[0])):
            raise DataError(
                f"The models' settings differ: {ours} against {theirs}. "
                "Name the method for the merged model (-m on the command line)."
            )
    return _refit(parts[0], moments)


def update(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None) -> Model:
    """The model that its own settings give on its rows and these together, new classes included."""
    model = as_model(model)
    known = _moments_of(model)
    if not isinstance(X, Moments):
        rows = model.rows(X) if y is not None and not hasattr(X, "dask") else X
        X = Moments.of(rows, y, sample_weight, scatter=known.scatter)
    return _refit(model, known + X)


def _moments_of(model: Model) -> Moments:
    if model.moments is None:
        raise DataError(
            "A model built from parameters has no moments, so rows cannot be added to it."
        )
    return model.moments


def _terms(model: Model) -> str:
    priors = (
        np.round(model.priors, 12).tolist()
        if model.settings.priors == "given"
        else model.settings.priors
    )
    costs = "" if model.costs is None else f" and costs {model.costs.tolist()}"
    return f"{model.settings} with priors {priors}{costs}"


def _refit(model: Model, moments: Moments) -> Model:
    given = model.settings.priors == "given"
    if len(moments.classes) > len(model.classes) and (given or model.costs is not None):
        new = [label for label in moments.classes if label not in model.classes]
        raise DataError(
            f"The model's {'priors' if given else 'costs'} have no value for "
            f"{listing('class', new)}. Drop them first, by with_priors(None) or "
            "with_costs(None), and set new ones after."
        )
    result = replace(
        build(model.settings, moments, model.priors if given else None), costs=model.costs
    )
    if model.calibration is not None:
        note = "The calibration of typicality was dropped, as it belonged to the earlier fit."
        result = replace(result, notes=(*result.notes, note))
    warn(result.notes)
    return result
