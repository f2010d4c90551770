"""Passes over CSR matrices whose cost follows the stored values, not rows × columns."""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends import portable
from discrim.backends.fallback import falls_back_to
from discrim.backends.outputs import Output, Scored
from discrim.backends.sums import AccumulationInput, Sums, checked
from discrim.data.matrix import Matrix, gen_batches
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.error_bound import bound_terms
from discrim.rules.factors import Diagonal
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: Fewer stored values than this are summed before a thread has woken.
_SHARED_VALUES = 1 << 17


@falls_back_to(portable.accumulate)
@checked
def accumulate(request: AccumulationInput) -> Sums:
    """Diagonal sums. Each absent value is a zero, which lies at −pivot."""
    from discrim.backends.fused.compiler import read_only
    from discrim.backends.fused.csr import add_stored, csr_arrays

    X, codes, weights, pivots, _ = request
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
    parallel_map(add, gen_batches(len(pivots), step))
    stored, stored_weight, first, second = np.moveaxis(sums, 2, 0)
    counts, totals = np.diff(edges), np.bincount(codes, weights, len(pivots))
    absent = np.where(stored == counts[:, None], 0, totals[:, None] - stored_weight)
    nothing = np.empty((0, 0, 0))
    return Sums(counts, totals, first - absent * pivots, second + absent * pivots**2, nothing)


def can_score(rule: PrimitiveRule) -> bool:
    """Whether the rule is a sum of one term for each column."""
    return isinstance(rule, LinearRule) or (
        isinstance(rule, QuadraticRule) and isinstance(rule.factors, Diagonal)
    )


def rows_per_block(rule: PrimitiveRule, values: Any, output: Output) -> int:
    """Enough rows to dwarf the cost of a call, and few enough to share among threads."""
    n, n_classes = values.shape[0], len(rule.bias)
    cost = (4 + values.nnz // max(1, n)) * (n_classes + 8)
    return max(1, min(max(n // 8, (1 << 21) // cost), (1 << 26) // cost))


@falls_back_to(portable.score_in_blocks)
def score(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Score some rows in float64, where they lie."""
    from discrim.backends.fused.csr import score_stored

    rule.check_width(X)
    return score_stored(X.values, rows, rule.prepared(_about_origin), output, out)


class AboutOrigin(NamedTuple):
    """A rule as x·weights + x²·on_squares + at_origin, so that absent values add nothing."""

    #: For each column, its sensitivity and then its K weights.
    lines: Array
    #: In the same places as the weights. It is empty if the rule is linear, or if the classes share
    #: their scales: those are then the sensitivity, so the term is −½ of the row's size.
    on_squares: Array
    at_origin: Array
    n_classes: int
    origin_size: float
    rtol: float
    atol: float
    is_quadratic: bool


def _about_origin(rule: PrimitiveRule) -> AboutOrigin:
    from discrim.backends.fused.csr import padded

    at_origin = rule.evaluate(np.zeros((1, len(rule.center))))[0]
    size = float(np.linalg.norm(rule.center * rule.sensitivity))
    on_squares = np.empty(0)
    if isinstance(rule, LinearRule):
        weights = rule.weights
    else:
        assert isinstance(rule, QuadraticRule)
        assert isinstance(rule.factors, Diagonal)
        precisions = np.zeros(rule.means.shape[::-1])
        precisions[rule.used] = rule.factors.scales.T**2
        size += float(np.linalg.norm(rule.means * rule.sensitivity, axis=1).max())
        weights = precisions * rule.means.T
        if len(rule.factors) > 1:
            on_squares = np.pad(-0.5 * precisions, ((0, 0), (1, 0)))
    parts = map(padded, (np.column_stack([rule.sensitivity, weights]), on_squares, at_origin))
    return AboutOrigin._make([*parts, len(at_origin), size, *bound_terms(rule, np.float64)])
