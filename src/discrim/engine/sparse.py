"""Passes over CSR matrices whose cost follows the stored values, not rows × columns."""

from typing import Any, NamedTuple

import numpy as np

from discrim.engine import portable
from discrim.engine.asks import Ask, Scored
from discrim.engine.factors import Diagonal
from discrim.engine.fallback import falls_back_to
from discrim.engine.forms import Form, Linear, Quadratic, check_width
from discrim.engine.rounding import bound_terms
from discrim.engine.sums import Sums, Tally, checked
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map

#: Fewer stored values than this are summed before a thread has woken.
_SHARED_VALUES = 1 << 17


@falls_back_to(portable.accumulate)
@checked
def accumulate(tally: Tally) -> Sums:
    """Diagonal sums. Each absent value is a zero, which lies at −pivot."""
    from discrim.engine.fused.compiler import read_only
    from discrim.engine.fused.stored import add_stored, csr_arrays

    X, codes, weights, pivots, _ = tally
    order, edges = portable.rows_by_class(codes, weights, len(pivots), pivots)
    weights = np.ones(len(codes)) if weights is None else weights
    matrix = csr_arrays(X.values)
    codes, weights, pivots = (read_only(np.ascontiguousarray(a)) for a in (codes, weights, pivots))
    sums = np.zeros((*pivots.shape, 4))

    # Class by class, the sums stay in the cache and no two threads share any.
    def add(classes: slice) -> None:
        rows = order[edges[classes.start] : edges[classes.stop]]
        add_stored(matrix, rows, codes, weights, pivots, sums)

    step = len(pivots) if len(matrix.data) < _SHARED_VALUES else max(1, len(pivots) // 16)
    parallel_map(add, spans(len(pivots), step))
    stored, stored_weight, first, second = np.moveaxis(sums, 2, 0)
    counts, totals = np.diff(edges), np.bincount(codes, weights, len(pivots))
    absent = np.where(stored == counts[:, None], 0, totals[:, None] - stored_weight)
    nothing = np.empty((0, 0, 0))
    return Sums(counts, totals, first - absent * pivots, second + absent * pivots**2, nothing)


def can_score(form: Form) -> bool:
    """Whether the form is a sum of one term for each column."""
    return isinstance(form, Linear) or (
        isinstance(form, Quadratic) and isinstance(form.factors, Diagonal)
    )


def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """Enough rows to dwarf the cost of a call, and few enough to share among threads."""
    n, n_classes = values.shape[0], len(form.bias)
    cost = (4 + values.nnz // max(1, n)) * (n_classes + 8)
    return max(1, min(max(n // 8, (1 << 21) // cost), (1 << 26) // cost))


@falls_back_to(portable.score_in_blocks)
def score(form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None) -> Scored:
    """Score some rows in float64, where they lie."""
    from discrim.engine.fused.stored import score_stored

    check_width(form, X)
    if "sparse" not in form.layouts:
        form.layouts["sparse"] = _about_origin(form)
    return score_stored(X.values, rows, form.layouts["sparse"], ask, out)


class AboutOrigin(NamedTuple):
    """A form as x·weights + x²·on_squares + at_origin, so that absent values add nothing."""

    #: For each column, its sensitivity and then its K weights.
    lines: Array
    #: In the same places as the weights. It is empty if the form is linear, or if the classes share
    #: their scales: those are then the sensitivity, so the term is −½ of the row's size.
    on_squares: Array
    at_origin: Array
    n_classes: int
    origin_size: float
    slope: float
    ceiling: float
    curved: bool


def _about_origin(form: Form) -> AboutOrigin:
    from discrim.engine.fused.stored import padded

    at_origin = form.evaluate(np.zeros((1, len(form.center))))[0]
    size = float(np.linalg.norm(form.center * form.sensitivity))
    on_squares = np.empty(0)
    if isinstance(form, Linear):
        weights = form.weights
    else:
        assert isinstance(form, Quadratic)
        assert isinstance(form.factors, Diagonal)
        precisions = np.zeros(form.means.shape[::-1])
        precisions[form.used] = form.factors.scales.T**2
        size += float(np.linalg.norm(form.means * form.sensitivity, axis=1).max())
        weights = precisions * form.means.T
        if len(form.factors) > 1:
            on_squares = np.pad(-0.5 * precisions, ((0, 0), (1, 0)))
    parts = map(padded, (np.column_stack([form.sensitivity, weights]), on_squares, at_origin))
    return AboutOrigin._make([*parts, len(at_origin), size, *bound_terms(form, np.float64)])
