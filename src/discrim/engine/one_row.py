"""One row's best class in a few microseconds, which leaves time for only a few NumPy calls."""

import math
from collections.abc import Callable

import numpy as np

from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Quadratic, multiplications
from discrim.engine.portable import is_product, product_matrix
from discrim.engine.rounding import DOUBTFUL, bound_terms, rounding_bound
from discrim.inputs.arrays import Array

#: Up to this many multiplications, a second copy of the factors is cheap to keep.
_SMALL = 1 << 20


def best_of_one(form: Form) -> Callable[[Array], int]:
    """A function from one row to its best class, or DOUBTFUL."""
    center, scores_of = form.center, _scorer(form)
    sensitivity, terms = form.most_sensitive, bound_terms(form, np.float64)

    def best(row: Array) -> int:
        offset = row - center
        size = float(np.vdot(offset, offset)) * sensitivity
        if not size < 1e200:
            return DOUBTFUL
        scores = scores_of(row, offset)
        leader = int(scores.argmax())
        top, scores[leader] = scores.item(leader), -math.inf
        certain = top - scores.item(scores.argmax()) > rounding_bound(size, top, *terms)
        return leader if certain else DOUBTFUL

    return best


def _scorer(form: Form) -> Callable[[Array, Array], Array]:
    """A function from a row, and its offset from the form's center, to its scores."""
    bias = form.bias
    if isinstance(form, Linear):
        weights = form.weights
        return lambda _, offset: offset.dot(weights) + bias
    if isinstance(form, Quadratic) and isinstance(factors := form.factors, Diagonal):
        means, halves = form.means, np.zeros(form.means.shape)
        halves[:, form.used] = 0.5 * factors.scales**2
        return lambda row, _: bias - np.vecdot(np.square(row - means), halves)
    if isinstance(form, Quadratic) and is_product(form) and multiplications(form) < _SMALL:
        product, minus_half = product_matrix(form, form.center), np.full(len(form.used), -0.5)
        matrix, at_center, shape = product[:-1], product[-1], (len(bias), len(form.used))

        def scores(_: Array, offset: Array) -> Array:
            white = offset.dot(matrix) + at_center
            return (white * white).reshape(shape).dot(minus_half) + bias  # type: ignore[no-any-return]

        return scores
    return lambda row, _: form.evaluate(row[None])[0]
