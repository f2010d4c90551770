"""Calibrating typicality on the training rows themselves, each judged by a fit without it."""

from dataclasses import replace

import numpy as np

from discrim.fitting.build import build
from discrim.fitting.folds import Fold, Folded
from discrim.inputs.arrays import Array, to_host
from discrim.model.model import Model
from discrim.model.typicality import Calibration

#: Few distinct rows that stand for many are drawn out to at most this many a class.
_MOST_DRAWN = 2000


def calibrated_out_of_fold(model: Model, folded: Folded) -> Model:
    """The model, with the distances of held-out rows under fits of its settings to the others."""
    model.require_distances()
    settings = replace(model.settings, priors="equal", rank=None)

    def own_distances(fold: Fold) -> tuple[Array, Array, Array]:
        each = to_host(build(settings, fold.training).squared_distances(fold.X))
        return each[np.arange(len(each)), fold.truth], fold.positions[fold.truth], fold.shares

    if not (found := folded.map(own_distances)):
        return model
    squares, owners, shares = map(np.concatenate, zip(*found, strict=True))
    # Sorting leaves no trace of which row each distance came from.
    order = np.lexsort((squares, owners))
    present, starts = np.unique(owners[order], return_index=True)
    drawn = []
    for k, rows in zip(present, np.split(order, starts[1:]), strict=True):
        judged = (
            folded.moments.counts[k] * shares[rows].sum() if folded.parts is None else len(rows)
        )
        drawn.append(
            _quantiles(squares[rows], shares[rows], min(round(judged), max(len(rows), _MOST_DRAWN)))
        )
    calibration = Calibration(np.concatenate(drawn), np.repeat(present, list(map(len, drawn))))
    return replace(model, calibration=calibration)


def _quantiles(ordered: Array, weights: Array, count: int) -> Array:
    """`count` values, evenly spaced by weight. Equal weights give the values themselves."""
    levels = (np.arange(max(count, 1)) + 0.5) / max(count, 1) * weights.sum()
    return np.asarray(ordered[np.cumsum(weights).searchsorted(levels)])
