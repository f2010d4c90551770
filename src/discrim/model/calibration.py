"""Fitting the map from scores to calibrated probabilities, by penalized maximum likelihood."""

from typing import NamedTuple

import numpy as np

from discrim.model.policy import ProbabilityCalibration
from discrim.resampling.strata import with_class_totals
from discrim.util.arrays import Array

#: The values of 1 / c that are tried, from a temperature alone to a nearly logarithmic map.
_COMPRESSIONS = (0.0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1.0, 4.0)
#: The penalty on β = 1 / T is this multiple of β − ln β, which is least at T = 1.
_PENALTY = 0.25
#: The gain in log likelihood that each parameter must bring, as under Akaike's criterion.
_LEAST_GAIN = 1.0
#: A larger gap counts as this one. A class that a fold lacks has an infinite gap.
_LARGEST_GAP = 1e12


class _Rows(NamedTuple):
    """Held-out rows. Their gaps are K × n, since NumPy is slow over short rows."""

    gaps: Array
    own: Array
    #: The gap of the best class other than the row's own.
    rival: Array
    weights: Array


def fit_probability_calibration(
    scores: Array, codes: Array, weights: Array | None, priors: Array
) -> ProbabilityCalibration:
    """The calibration of least log loss on held-out rows.

    `scores` are n × K log posteriors under `priors`, up to a constant for each row, and may be −∞.
    `codes` are the positions of the true classes. Each class counts as much as its prior, however
    many of its rows are here.

    As in Platt (1999), the targets are smoothed: one row's weight in all is moved to the best wrong
    class. So n rows without an error give probabilities near 1 − 1/n, and not 1.
    """
    rows = _held_out_rows(scores, codes, weights, priors)
    if not len(rows.own):
        return ProbabilityCalibration(1.0, 0.0, priors)
    # The loss is unimodal in the compression, so the search stops once it has risen twice.
    fits: list[tuple[float, float, float]] = []
    beta = 1.0
    for compression in _COMPRESSIONS:
        loss, beta = _best_slope(rows, ProbabilityCalibration(1.0, compression, priors), beta)
        fits.append((loss + _LEAST_GAIN * (2 if compression else 1), 1 / beta, compression))
        if len(fits) > 3 and fits[-3][0] < fits[-2][0] < fits[-1][0]:
            break
    unchanged, _ = _best_slope(rows, ProbabilityCalibration(1.0, 0.0, priors), 1.0, n_steps=1)
    _, temperature, compression = min([*fits, (unchanged, 1.0, 0.0)])
    return ProbabilityCalibration(temperature, compression, priors)


def _held_out_rows(scores: Array, codes: Array, weights: Array | None, priors: Array) -> _Rows:
    """The rows whose class could have been chosen, and had a rival."""
    weights = np.ones(len(codes)) if weights is None else weights
    usable = np.isfinite(scores[np.arange(len(codes)), codes]) & (priors[codes] > 0)
    usable &= (weights > 0) & (np.isfinite(scores).sum(axis=1) > 1)
    scores, codes, weights = scores[usable], codes[usable], weights[usable]
    size = max(weights.sum(), len(weights))
    weights = with_class_totals(weights, codes, priors)
    gaps = np.minimum(scores.max(axis=1) - scores.T, _LARGEST_GAP, dtype=np.float64, order="C")
    is_own = np.arange(len(priors))[:, None] == codes
    own, rival = gaps[codes, np.arange(len(codes))], np.where(is_own, np.inf, gaps).min(axis=0)
    return _Rows(gaps, own, rival, weights * size / (weights.sum() or 1))


def _best_slope(
    rows: _Rows, link: ProbabilityCalibration, beta: float, n_steps: int = 60
) -> tuple[float, float]:
    """The least penalized loss, and its β = 1 / T, by Newton's method in ln β from `beta`."""
    gaps, weights = link.log_odds(rows.gaps), rows.weights
    smoothing = 1 / (weights.sum() + 2)
    targets = (1 - smoothing) * link.log_odds(rows.own) + smoothing * link.log_odds(rows.rival)
    target = float(weights @ targets) + _PENALTY
    low, high = 0.0, np.inf
    for _ in range(n_steps):
        odds = np.exp(np.maximum(-beta * gaps, -100))
        totals = odds.sum(axis=0)
        loss = beta * target + weights @ np.log(totals) - _PENALTY * np.log(beta)
        odds *= gaps
        means = odds.sum(axis=0) / totals
        variances = np.einsum("kn,kn->n", odds, gaps) / totals - means**2
        # At the optimum the expected gap equals the target. It falls as β grows.
        expected = weights @ means + _PENALTY / beta
        slope = (beta * (weights @ variances) + _PENALTY / beta) / expected
        step = float(np.clip(np.log(expected / target) / slope, -3, 3))
        if abs(step) < 1e-4:
            break
        low, high = (beta, high) if step > 0 else (low, beta)
        beta *= float(np.exp(step))
        if not low < beta < high:
            beta = float(np.sqrt(low * high))
    return float(loss), beta
