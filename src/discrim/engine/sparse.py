"""Passes over CSR matrices whose cost follows the stored values, not rows × columns."""

from typing import Any

import numpy as np

from discrim.engine import portable
from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Quadratic
from discrim.engine.rounding import DOUBTFUL
from discrim.engine.sums import Sums, Tally
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import spans

#: Without centering, terms this much larger than a score leave it too few digits.
_MOST_CANCELLATION = 1e6


def accumulate(tally: Tally) -> Sums:
    """Diagonal sums. Each absent value is a zero, which lies at −pivot."""
    X, codes, weights, pivots, _ = tally
    n, n_classes = len(codes), len(pivots)
    weights = np.ones(n) if weights is None else weights
    stored, stored_weight, first, second = (np.zeros(pivots.size) for _ in range(4))
    for rows in spans(n, max(1, n * (1 << 20) // max(1, X.values.nnz))):
        block = X.values if rows.stop - rows.start == n else X.block(rows)
        lengths = np.diff(block.indptr)
        cells = np.repeat(codes[rows].astype(np.intp) * pivots.shape[1], lengths) + block.indices
        each = np.repeat(weights[rows], lengths)
        offsets = np.where(each > 0, block.data - pivots.ravel()[cells], 0)
        for total, terms in (
            (stored, np.sign(each)),
            (stored_weight, each),
            (first, each * offsets),
            (second, each * offsets**2),
        ):
            np.add.at(total, cells, terms)
    counts = np.bincount(codes[weights > 0], minlength=n_classes)
    totals = np.bincount(codes, weights, n_classes)
    absent = totals[:, None] - stored_weight.reshape(pivots.shape)
    absent[stored.reshape(pivots.shape) == counts[:, None]] = 0
    return Sums(
        counts,
        totals,
        first.reshape(pivots.shape) - absent * pivots,
        second.reshape(pivots.shape) + absent * pivots**2,
        np.empty((0, 0, 0)),
    )


def can_score(form: Form) -> bool:
    """Whether the form is a sum of one term for each column."""
    return isinstance(form, Linear) or (
        isinstance(form, Quadratic) and isinstance(form.factors, Diagonal)
    )


def rows_per_block(form: Form, values: Any, with_scores: bool) -> int:
    """Few enough rows to bound their scores and their stored values."""
    return max(1, (1 << 20) // (len(form.bias) + values.nnz // max(1, values.shape[0])))


def _expanded(form: Form) -> tuple[Array | None, Array, Array, float]:
    """Weights on x² and on x, the scores at the origin, and the origin's size."""
    at_origin = form.evaluate(np.zeros((1, len(form.center))))[0]
    size = float(np.linalg.norm(form.center * form.sensitivity))
    if isinstance(form, Linear):
        return None, np.ascontiguousarray(form.weights), at_origin, size
    assert isinstance(form, Quadratic)
    assert isinstance(form.factors, Diagonal)
    precisions = np.zeros(form.means.shape[::-1])
    precisions[form.used] = form.factors.scales.T**2
    size += float(np.linalg.norm(form.means * form.sensitivity, axis=1).max())
    return -0.5 * precisions, precisions * form.means.T, at_origin, size


def score(form: Form, block: Any, with_scores: bool) -> tuple[Array, Array]:
    """Each row's best class, or DOUBTFUL, and the n × K scores."""
    if "sparse" not in form.layouts:
        form.layouts["sparse"] = _expanded(form)
    on_squares, on_values, at_origin, origin_size = form.layouts["sparse"]
    with np.errstate(all="ignore"):
        values = block.astype(np.float64, copy=False)
        squares = type(values)((values.data**2, values.indices, values.indptr), values.shape)
        scores = values @ on_values + at_origin
        terms = np.sqrt(squares @ form.sensitivity**2) + origin_size
        if on_squares is not None:
            scores += squares @ on_squares
            terms = terms + terms**2 / np.sqrt(1 + np.abs(scores.max(axis=1)))
        best = portable.leaders(form, scores, terms**2)
        if with_scores:
            best[terms > _MOST_CANCELLATION * (1 + np.abs(scores.max(axis=1)))] = DOUBTFUL
    return best, scores
