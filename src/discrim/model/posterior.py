"""From scores to posteriors. Each function may overwrite its argument."""

import numpy as np

from discrim.engine.forms import reducing_order
from discrim.inputs.arrays import AnyArray, namespace


def softmax(scores: AnyArray) -> AnyArray:
    """exp(scores), with each row scaled to sum to 1."""
    xp, scores = namespace(scores), _by_column(scores)
    scores -= xp.max(scores, axis=1, keepdims=True)
    shares = np.exp(scores, out=scores) if xp is np else xp.exp(scores)
    shares *= 1 / xp.sum(shares, axis=1, keepdims=True)
    return shares


def log_softmax(scores: AnyArray) -> AnyArray:
    """The logarithm of `softmax`, which stays exact where that underflows."""
    xp, scores = namespace(scores), _by_column(scores)
    scores -= xp.max(scores, axis=1, keepdims=True)
    scores -= xp.log(xp.sum(xp.exp(scores), axis=1, keepdims=True))
    return scores


def log_sum_exp(scores: AnyArray) -> AnyArray:
    """ln Σ exp(scores) for each row."""
    xp, scores = namespace(scores), _by_column(scores)
    top = xp.max(scores, axis=1, keepdims=True)
    return top[:, 0] + xp.log(xp.sum(xp.exp(scores - top), axis=1))


def _by_column(scores: AnyArray) -> AnyArray:
    """NumPy reduces many short rows far faster if the columns are contiguous."""
    short_rows = isinstance(scores, np.ndarray) and reducing_order(scores.shape[1]) == "F"
    return (
        np.asfortranarray(scores) if short_rows and not scores[:, :1].flags.contiguous else scores
    )
