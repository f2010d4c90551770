"""Passes over CSR matrices whose cost follows the stored values, not rows × columns."""

from typing import Any

import numpy as np

from discrim.engine import portable
from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Quadratic
from discrim.engine.rounding import DOUBTFUL
from discrim.engine.sums import Sums, Tally
from discrim.inputs.arrays import Array

#: Without centering, terms this much larger than a score leave it too few digits.
_MOST_CANCELLATION = 1e6


def accumulate(tally: Tally) -> Sums:
    """Diagonal sums. Each absent value is a zero, which lies at −pivot."""
    from discrim.engine.fused.compiler import read_only
    from discrim.engine.fused.stored import add_stored

    X, codes, weights, pivots, _ = tally
    weights = np.ones(len(codes)) if weights is None else weights
    sums = np.zeros((*pivots.shape, 4))
    parts = X.values.data, X.values.indices, X.values.indptr, codes, weights, pivots
    arguments = [*(read_only(np.ascontiguousarray(part)) for part in parts), sums]
    add_stored(*arguments)
    stored, stored_weight, first, second = np.moveaxis(sums, 2, 0)
    counts = np.bincount(codes[weights > 0], minlength=len(pivots))
    totals = np.bincount(codes, weights, len(pivots))
    absent = np.where(stored == counts[:, None], 0, totals[:, None] - stored_weight)
    nothing = np.empty((0, 0, 0))
    return Sums(counts, totals, first - absent * pivots, second + absent * pivots**2, nothing)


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
        best = portable.leaders(form, scores, terms**2, with_scores)
        if with_scores:
            best[terms > _MOST_CANCELLATION * (1 + np.abs(scores.max(axis=1)))] = DOUBTFUL
    return best, scores
