"""Comparing candidates by their held-out margins: the true class's score less its best rival's.

Probabilities are calibrated after tuning, so a candidate must not lose for mere overconfidence.
Each is therefore measured by the Brier score of its margins after their own best calibration.
A histogram of the margins suffices for that, and histograms add over folds.
"""

from functools import cache

import numpy as np

from discrim.util.arrays import Array

#: Bin b holds the margins near _UNIT · sinh(b / _PER_E), from −_HALF to _HALF. Only ties are in 0.
_UNIT, _PER_E, _HALF = 0.01, 10, 200
_N_BINS = 2 * _HALF + 1
_TEMPERATURES = 2.0 ** (np.arange(-24, 73) / 6)
_COMPRESSIONS = (1e-9, 1 / 16, 1.0)


def margin_histograms(scores: Array, y_true: Array, weights: Array) -> Array:
    """The histograms (S, bins) of scores (S, K, n), which are overwritten. NaN gives NaN."""
    own_class = np.s_[:, y_true, np.arange(len(y_true))]
    own = scores[own_class]
    scores[own_class] = -np.inf
    with np.errstate(invalid="ignore"):
        margins = own - scores.max(axis=1)
    failed = np.isnan(margins[:, weights > 0]).any(axis=1)
    margins[np.isnan(margins)] = 0
    bins = np.sign(margins) * np.clip(np.rint(np.arcsinh(abs(margins) / _UNIT) * _PER_E), 1, _HALF)
    cells = bins.astype(np.intp) + _HALF + _N_BINS * np.arange(len(scores))[:, None]
    totals = np.bincount(cells.ravel(), np.tile(weights, len(scores)), len(scores) * _N_BINS)
    return np.where(failed[:, None], np.nan, totals.reshape(len(scores), _N_BINS))


def error_rates(histograms: Array) -> Array:
    """The fraction of negative margins. A tie counts as half an error."""
    wrong = histograms[:, :_HALF].sum(axis=1) + histograms[:, _HALF] / 2
    return np.asarray(wrong / histograms.sum(axis=1))


def brier_scores(histograms: Array, n_rows: float) -> Array:
    """The least Brier score of the choice between the true class and its rival, over calibrations.

    Targets are smoothed as in `fit_probability_calibration`, so that candidates without an error
    are still told apart by how narrowly they avoided one.
    """
    smoothed = histograms + histograms[:, ::-1] / (n_rows + 1)
    return np.asarray((smoothed @ _losses()).min(axis=1) / smoothed.sum(axis=1))


@cache
def _losses() -> Array:
    """The loss of each bin, under each calibration."""
    margins = _UNIT * np.sinh(np.arange(-_HALF, _HALF + 1) / _PER_E)
    links = np.column_stack(
        [np.sign(margins) * np.log1p(abs(margins) * c) / c for c in _COMPRESSIONS]
    )
    log_odds = (links[:, :, None] / _TEMPERATURES).reshape(_N_BINS, -1)
    return np.asarray((1 - np.tanh(log_odds / 2)) ** 2 / 2)
