"""From scores to posteriors. A caller that has `top`, the (n, 1) row maxima, saves a pass."""

import numpy as np

from discrim.rules.arithmetic import reducing_order
from discrim.util.arrays import AnyArray, namespace, row_maxima, row_sums


def softmax(scores: AnyArray, top: AnyArray = None) -> AnyArray:
    """exp(scores), with each row scaled to sum to 1. It may overwrite the scores."""
    gaps = _below_top(scores, top)
    odds = np.exp(gaps, out=gaps) if isinstance(gaps, np.ndarray) else namespace(gaps).exp(gaps)
    odds *= 1 / row_sums(odds)
    return odds


def log_softmax(scores: AnyArray, top: AnyArray = None) -> AnyArray:
    """The logarithm of `softmax`, exact where that underflows. It may overwrite the scores."""
    xp, gaps = namespace(scores), _below_top(scores, top)
    gaps -= xp.log(row_sums(xp.exp(gaps)))
    return gaps


def totals(scores: AnyArray, top: AnyArray = None) -> AnyArray:
    """Σ exp(scores − top) for each row: the inverse of its greatest posterior."""
    gaps = scores - (row_maxima(scores) if top is None else top)
    return row_sums(namespace(scores).exp(gaps))[:, 0]


def log_sum_exp(scores: AnyArray) -> AnyArray:
    """ln Σ exp(scores) for each row."""
    top = row_maxima(scores := _by_column(scores))
    return top[:, 0] + namespace(scores).log(totals(scores, top))


def _below_top(scores: AnyArray, top: AnyArray) -> AnyArray:
    scores = _by_column(scores)
    scores -= row_maxima(scores) if top is None else top
    return scores


def _by_column(scores: AnyArray) -> AnyArray:
    """NumPy reduces many short rows far faster if the columns are contiguous."""
    short_rows = isinstance(scores, np.ndarray) and reducing_order(scores.shape[1]) == "F"
    return (
        np.asfortranarray(scores) if short_rows and scores.strides[0] != scores.itemsize else scores
    )
