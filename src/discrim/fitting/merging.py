"""Joining fitted models, and adding rows to one, through their moments."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from discrim.data.categories import code_like
from discrim.data.dataset import as_source, in_units, labeled_rows
from discrim.data.schema import Schema, Transform
from discrim.data.sources import Batch, Source, has_rows, map_batches, rereadable
from discrim.data.units import Units, conversions
from discrim.errors import DataError, Keyword, MissingValue, Unsupported, warn
from discrim.fitting.calibration import joined_probabilities
from discrim.fitting.fit import fit
from discrim.fitting.pipeline import fit_moments
from discrim.fitting.typicality import joined_distances
from discrim.model.model import Model, as_model
from discrim.moments import Moments, batch_moments
from discrim.preprocessing.expectation import expected_moments
from discrim.preprocessing.missing import dropped_rows_note, is_incomplete
from discrim.registry import Scatter
from discrim.resampling.sample import moments_and_sample
from discrim.settings import Settings
from discrim.util.arrays import Array, is_dask
from discrim.util.text import listing


def merge(models: Iterable[Any], method: str | None = None, **options: Any) -> Model:
    """Join models into the one that a fit to all their rows gives.

    Parameters
    ----------
    models : iterable of Model or fitted estimators
        They must have equal settings, unless `method` is given.
    method : str, optional
        The method of the result. It and its options replace the models' own, priors and costs too.
    **options
        As for `fit`.

    Returns
    -------
    Model
        The model of all the rows.

    Examples
    --------
    >>> parts = [discrim.fit(X[i::2], y[i::2], "lda") for i in (0, 1)]
    >>> bool(np.allclose(discrim.merge(parts).means, discrim.fit(X, y, "lda").means))
    True
    """
    parts = [as_model(model) for model in models]
    if not parts:
        raise DataError("There are no models to merge.")
    units, first = _common_units(parts), parts[0]
    if any(map(_has_flags, parts)):
        if any(part.derived != first.derived for part in parts):
            raise Unsupported(
                "The models have indicators for different levels or missing cells, so their "
                "moments do not add. Update one with the other's rows."
            )
        merged = merge([part.without_preprocessing() for part in parts], method, **options)
        return replace(merged, inputs=first.inputs, preprocess=first.preprocess + merged.preprocess)
    moments = reduce(Moments.__add__, map(_additive_moments, parts))
    if method is not None:
        merged = fit(moments, method=method, **options).with_units(units)
        if not all(step.additive for step in merged.preprocess):
            return merged
        return _calibrated(merged, parts)
    if options:
        raise DataError(f"Options such as {next(iter(options))} need a method beside them.")
    for other in parts[1:]:
        if _terms(other) != _terms(parts[0]):
            raise DataError(
                f"The models' settings differ: {_described(parts[0])} against {_described(other)}. "
                "Name the method of the merged model with ",
                Keyword("method"),
                ".",
            )
    return _calibrated(_refit(parts[0], moments), parts).with_units(units)


def update(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None) -> Model:
    """Add rows to a model, new classes included.

    Parameters
    ----------
    model : Model or fitted estimator
        Its settings are kept, and not tuned again.
    X, y, sample_weight
        The new rows, as for `fit`.

    Returns
    -------
    Model
        The model that those settings give on the old rows and the new together.

    Examples
    --------
    >>> model = discrim.fit(X[:100], y[:100], "lda")
    >>> discrim.update(model, X[100:], y[100:]).classes.tolist()
    ['setosa', 'versicolor', 'virginica']
    """
    model = as_model(model)
    if isinstance(X, Moments):
        updated = _refit(model, _additive_moments(model) + X)
        return _calibrated(updated, [model]).with_units(model.inputs.units)
    rows = labeled_rows(X, y, sample_weight).under("use" if model.takes_missing else None)
    rows = in_units(rows, model.inputs.units)
    X = model.inputs.select(rows.X) if rows.y is not None and not is_dask(rows.X) else rows.X
    source = as_source(X, rows.y, rows.weights)
    warn(rows.notes)
    if _has_flags(model):
        return _update_derived(model, source)
    updated = model
    for stage in _in_stages(model, source):
        updated = _with_rows(updated, stage)
    return updated


def _in_stages(model: Model, source: Source) -> list[Source]:
    """The rows to add, as the model's option `missing` has it.

    Complete rows in memory go first, since only they can bring a new class or level.
    """
    if model.settings["missing"] == "drop":
        count = rereadable(source).reduce(partial(_count_incomplete, model), operator.add)
        if count:
            warn([dropped_rows_note(count)])
            return [map_batches(source, partial(_complete, model))]
    elif model.takes_missing and isinstance(source, Batch) and len(source):
        incomplete = _is_incomplete(model, source)
        if incomplete.any():
            parts = source[np.flatnonzero(~incomplete)], source[np.flatnonzero(incomplete)]
            return [part for part in parts if has_rows(part)] or [source]
    return [source]


def _is_incomplete(model: Model, batch: Batch) -> Array:
    return is_incomplete(_matched(model, batch))


def _count_incomplete(model: Model, batch: Batch) -> int:
    return int(_is_incomplete(model, batch).sum())


def _complete(model: Model, batch: Batch) -> Batch:
    return batch[np.flatnonzero(~_is_incomplete(model, batch))]


def _with_rows(model: Model, source: Source) -> Model:
    known = _additive_moments(model)
    step: Transform | None
    source, step, notes = code_like(source, model.inputs)
    warn(notes)
    if step is not None and _has_no_new_level(step.inputs, model.inputs):
        # Rows that lack some levels still need the model's indicators, to be completed under it.
        source, step = map_batches(source, partial(_matched, model)), model.preprocess[0]
    added, sample = moments_and_sample(source, partial(_coded_moments, model, step, known.scatter))
    updated = _refit(model, known + added)
    sample = replace(sample, X=updated.design_matrix(sample.X))
    if updated.takes_missing and updated.classifier.has("density"):
        sample = replace(sample, X=updated.classifier.density("").observed().completed(sample.X))
    return _calibrated(updated, [model], (added, sample)).with_units(model.inputs.units)


def _has_no_new_level(new: Schema, known: Schema) -> bool:
    pairs = zip(new.levels or (), known.levels or (), strict=True)
    return all(set(found or ()) <= set(levels or ()) for found, levels in pairs)


def _matched(model: Model, batch: Batch) -> Batch:
    return replace(batch, X=model.inputs.match(batch.X))


def _has_flags(model: Model) -> bool:
    """Whether indicators of absence are all that keeps a model's steps from being additive."""
    fixed = [step for step in model.preprocess if not step.additive]
    return len(fixed) == 1 and fixed[0].only_flags


def _update_derived(model: Model, source: Source) -> Model:
    """Add rows to the model of the derived features. It keeps its indicators and its levels."""
    source = map_batches(source, partial(_derived, model))
    updated = update(model.without_preprocessing(), source)
    return replace(updated, inputs=model.inputs, preprocess=model.preprocess)


def _derived(model: Model, batch: Batch) -> Batch:
    return replace(batch, X=model.design_matrix(batch.X))


def _coded_moments(model: Model, step: Transform | None, scatter: Scatter, batch: Batch) -> Moments:
    """Missing cells are completed under the model, which is one step of incremental EM."""
    batch = batch if step is None else replace(batch, X=step.apply(batch.X))
    try:
        return batch_moments(batch, scatter)
    except MissingValue:
        if not (model.takes_missing and model.classifier.has("gaussians")):
            raise
    same_levels = step is None or step.outputs == model.derived
    if not (same_levels and np.isin(batch.y.decoded(), model.classes).all()):
        raise Unsupported(
            "Missing cells are completed under the model, so only complete rows can bring a new "
            "class or level. Add such rows first, or fit all the rows together."
        )
    return expected_moments(model.classifier.gaussians(), model.classes, batch, scatter)


def _calibrated(
    model: Model, parts: list[Model], new: tuple[Moments, Batch] | None = None
) -> Model:
    """The model of some parts' rows and of any new ones, with the calibrations carried over."""
    if all(part.settings == model.settings for part in parts):
        model = model.with_policy(probabilities=joined_probabilities(model, parts))
    if not model.classifier.has("distances"):
        return model
    return model.with_policy(distances=joined_distances(model, parts, new))


def _additive_moments(model: Model) -> Moments:
    if model.moments is None:
        raise Unsupported(
            "A model built from parameters has no moments, so rows cannot be added to it."
        )
    if model.settings.spec.tune and not model.settings.spec.additive:
        raise Unsupported(
            f"{model.method} is tuned on its rows, and its moments do not determine it, so rows "
            "cannot be added to it. Fit all the rows together: batches and Dask take any number."
        )
    if model.settings["robust"]:
        raise Unsupported(
            "Which rows are outliers depends on all the others, so a robust fit cannot be merged "
            "or updated. Fit all the rows together, in batches if they are many."
        )
    if not all(step.additive for step in model.preprocess):
        raise Unsupported(
            f"The moments of {model.settings} are those of its preprocessed features, so rows "
            "cannot be added to them. Fit all the rows together."
        )
    return model.moments


def _common_units(models: list[Model]) -> dict[str, Units] | None:
    """The units of the models' training scenes, which must agree."""
    recorded = [model.inputs.units for model in models if model.inputs.units]
    if any(conversions(list(units), units, recorded[0]) for units in recorded):
        raise DataError(
            "The models were fitted to scenes with different scales or offsets, so their moments "
            "do not add. Update one model with the other's training areas, which converts them."
        )
    return recorded[0] if recorded else None


def _terms(model: Model) -> tuple[Settings, Any, Any]:
    """All that two models must share to be merged."""
    given = model.settings.priors == "given"
    priors = np.round(model.priors, 12).tolist() if given else model.settings.priors
    return model.settings, priors, None if model.costs is None else model.costs.tolist()


def _described(model: Model) -> str:
    settings, priors, costs = _terms(model)
    return f"{settings} with priors {priors}" + ("" if costs is None else f" and costs {costs}")


def _refit(model: Model, moments: Moments) -> Model:
    given = model.settings.priors == "given"
    if len(moments.classes) > len(model.classes) and (given or model.costs is not None):
        new = [label for label in moments.classes if label not in model.classes]
        raise DataError(
            f"The model's {'priors' if given else 'costs'} have no value for "
            f"{listing('class', new)}. Drop them first, by with_priors(None) or "
            "with_costs(None), and set new ones after."
        )
    result = fit_moments(model.settings, moments, model.priors if given else None)
    warn(result.notes)
    return replace(result, takes_missing=model.takes_missing).with_policy(costs=model.costs)
