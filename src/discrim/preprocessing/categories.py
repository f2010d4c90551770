"""The step that codes categorical columns. It runs first, in every fit."""

from dataclasses import replace

from discrim.data.categories import MAX_INDICATORS, code_categories
from discrim.data.indicators import Indicators, columns_behind
from discrim.data.levels import OTHER
from discrim.data.sources import Batch
from discrim.errors import Note
from discrim.resampling.folds import TrainingSet
from discrim.settings import Settings
from discrim.util.text import listing

#: Methods with a matrix for each class, or with all their rows at once, afford fewer indicators.
_FEWER_INDICATORS = 400


def categories(settings: Settings, data: TrainingSet) -> TrainingSet:
    """Leave out the columns that are no predictors, and turn categories into indicators."""
    source, spec = data.source, settings.spec
    if data.preprocess or (isinstance(source, Batch) and source.X.indicators):
        return data
    if source is None:
        return _from_moments(data)
    is_costly = spec.needs_rows or (spec.fit is not None and spec.scatter == "per-class")
    limit = _FEWER_INDICATORS if is_costly else MAX_INDICATORS
    coded, step, notes = code_categories(source, settings["categorical"] or (), limit)
    if coded is source:
        return data
    data = replace(data, source=coded, known_moments=None, folds=None, notes=data.notes + notes)
    return data if step is None else data.transformed(step)


def _from_moments(data: TrainingSet) -> TrainingSet:
    """Moments of indicators know their columns and levels, so their model takes those columns."""
    moments = data.known_moments
    if moments is None or moments.indicators is None:
        return data
    step = Indicators(columns_behind(moments.schema), moments.grand_mean)
    if step.outputs != moments.schema:
        return data
    if pooled := [z.column for z in moments.indicators if z and z.level == OTHER]:
        text = (
            f"The rare levels of {listing('column', pooled)} were pooled in each part of the rows "
            "by itself, so the result may differ from one fit to all of them."
        )
        data = replace(data, notes=(*data.notes, Note("levels-pooled", text, subjects=pooled)))
    return data.transformed(step, moments)
