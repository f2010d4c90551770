"""When a winner found in floating point is certain, and how the rest are rescored.

A pass scores rows in whatever precision and order is fastest, and marks a row as ambiguous if a
rival lies within the rounding bound of its top score. Ambiguous rows are scored again here, each
on its own, so that a label never depends on dtype, backend, chunking or threads.
"""

from typing import Any

import numpy as np

from discrim.data.matrix import EPSILON_32, EPSILON_64
from discrim.rules.base import PrimitiveRule
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import Array

#: A pass gives this in place of a class for an ambiguous row, or one that is not finite.
AMBIGUOUS = -1
#: A row of a smaller squared norm than this is finite, and so are its scores.
LARGEST_SIZE = 1e300
#: Scores that differ by less than this fraction of their terms are an exact tie.
_TIE = 2 * EPSILON_64


def bound_terms(rule: PrimitiveRule, precision: type) -> tuple[float, float, bool]:
    """The `rtol`, `atol` and `is_quadratic` of `rounding_bound` for a rule."""
    # In float64 the bound also covers the rounding of `rescore_float64`, and its ties.
    epsilon = EPSILON_32 if precision is np.float32 else 4 * EPSILON_64
    is_quadratic = isinstance(rule, QuadraticRule)
    # The constant covers float32 underflow.
    atol = 1e-12 + (abs(rule.bias.item(rule.bias.argmax())) if is_quadratic else 0)
    return 2 * (len(rule.center) + 4) * epsilon, atol, is_quadratic


def rounding_bound(
    squared_norm: Any, top: Any, rtol: float, atol: float, is_quadratic: bool
) -> Any:
    """The most by which rounding can have moved the top score and a true rival apart.

    `squared_norm` is ‖(x − center) ∘ sensitivity‖². A dot product of d terms errs by at most d·u
    times the sum of their magnitudes (u is half of epsilon), which that norm bounds. A quadratic
    rule multiplies this by the whitened distance, at most √(2·magnitude) for a class that can win.
    The bound is NaN or infinite for a row that is not finite, so no comparison with it holds.

    This runs on arrays in the portable backend, and on vectors in the fused one.
    """
    norm, magnitude = squared_norm**0.5, abs(top) + atol
    if is_quadratic:
        norm = norm * ((magnitude * 2.0) ** 0.5 + norm * rtol)
    return (norm + magnitude) * rtol


def rescore_float64(rule: PrimitiveRule, rows: Array) -> Array:
    """Float64 scores in an order of summation that no other row affects.

    Scores that tie but for the last bits are made equal, so the first of them wins.
    """
    alone = np.ascontiguousarray(rows)[:, None, :]
    scores = rule.evaluate(alone)[:, 0]
    slack = _TIE * rule.magnitudes(alone, scores[:, None])[:, 0]
    each, best = np.arange(len(rows)), scores.argmax(axis=1)
    top = scores[each, best, None]
    tied = (top - scores <= slack + slack[each, best, None]) & np.isfinite(scores)
    return np.asarray(np.where(tied, top, scores))
