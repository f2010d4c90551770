"""Calibration on the training rows themselves, each scored by a fit without it."""

from dataclasses import replace

import numpy as np

from discrim.data.sources import row_weights
from discrim.densities.typicality import DistanceCalibration
from discrim.fitting.fixed import fit_fixed
from discrim.model.model import Model
from discrim.resampling.folds import Fold, TrainingSet
from discrim.util.arrays import Array

#: Few distinct rows that stand for many are drawn out to at most this many a class.
_MOST_DRAWN = 2000


def calibrate_out_of_fold(model: Model, data: TrainingSet) -> Model:
    """The model, with the distances of held-out rows under fits of its settings to the others."""
    model.classifier.require("distances")
    folds, moments = data.require_folds(), data.moments("diagonal")
    settings = replace(model.settings.with_options(rank=None), priors="equal")

    def own_distances(fold: Fold) -> tuple[Array, Array, Array]:
        fitted, rows = fit_fixed(settings, fold.training), fold.validation
        distances = fitted.classifier.own_distances(fitted.design_matrix(rows.X), rows.y.values)
        return distances, fold.positions[rows.y.values], row_weights(rows)

    if not (found := folds.map_scorable(own_distances)):
        return model
    distances, codes, weights = map(np.concatenate, zip(*found, strict=True))
    # Sorting leaves no trace of which row each distance came from.
    order = np.lexsort((distances, codes))
    present, starts = np.unique(codes[order], return_index=True)
    drawn = []
    for k, rows in zip(present, np.split(order, starts[1:]), strict=True):
        count = len(rows)
        if not folds.is_sample:
            n_scored = moments.counts[k] * weights[rows].sum() / folds.class_weights[k]
            count = min(round(n_scored), max(count, _MOST_DRAWN))
        drawn.append(_quantiles(distances[rows], weights[rows], max(count, 1)))
    codes = np.repeat(present, list(map(len, drawn)))
    return model.with_policy(distances=DistanceCalibration(np.concatenate(drawn), codes))


def _quantiles(ordered: Array, weights: Array, count: int) -> Array:
    """`count` values, evenly spaced by weight. Equal weights give the values themselves."""
    levels = (np.arange(count) + 0.5) / count * weights.sum()
    return np.asarray(ordered[np.cumsum(weights).searchsorted(levels)])
