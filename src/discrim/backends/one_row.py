"""One row's best class in a few microseconds, which leaves time for only a few NumPy calls."""

import math
from collections.abc import Callable

import numpy as np

from discrim.backends.portable import is_product, product_matrix
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.error_bound import AMBIGUOUS, bound_terms, rounding_bound
from discrim.rules.factors import Diagonal
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import Array

#: Up to this many multiplications, a second copy of the factors is cheap to keep.
_SMALL = 1 << 20


def one_row_predictor(rule: PrimitiveRule) -> Callable[[Array], int]:
    """A function from one row to its best class, or AMBIGUOUS."""
    center, score_row = rule.center, _scorer(rule)
    sensitivity, terms = rule.most_sensitive, bound_terms(rule, np.float64)

    def best(row: Array) -> int:
        offset = row - center
        squared_norm = float(np.vdot(offset, offset)) * sensitivity
        if not squared_norm < 1e200:
            return AMBIGUOUS
        scores = score_row(row, offset)
        y_pred = int(scores.argmax())
        top, scores[y_pred] = scores.item(y_pred), -math.inf
        certain = top - scores.item(scores.argmax()) > rounding_bound(squared_norm, top, *terms)
        return y_pred if certain else AMBIGUOUS

    return best


def _scorer(rule: PrimitiveRule) -> Callable[[Array, Array], Array]:
    """A function from a row, and its offset from the rule's center, to its scores."""
    bias = rule.bias
    if isinstance(rule, LinearRule):
        weights = rule.weights
        return lambda _, offset: offset.dot(weights) + bias
    if isinstance(rule, QuadraticRule) and isinstance(factors := rule.factors, Diagonal):
        means, halves = rule.means, np.zeros(rule.means.shape)
        halves[:, rule.used] = 0.5 * factors.scales**2
        return lambda row, _: bias - np.vecdot(np.square(row - means), halves)
    if isinstance(rule, QuadraticRule) and is_product(rule) and rule.multiplications < _SMALL:
        product, minus_half = product_matrix(rule, rule.center), np.full(len(rule.used), -0.5)
        matrix, at_center, shape = product[:-1], product[-1], (len(bias), len(rule.used))

        def scores(_: Array, offset: Array) -> Array:
            white = offset.dot(matrix) + at_center
            return (white * white).reshape(shape).dot(minus_half) + bias  # type: ignore[no-any-return]

        return scores
    return lambda row, _: rule.evaluate(row[None])[0]
