"""Root finding for many equations at once, and a guard on the range of the arithmetic."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from discrim.errors import DataError
from discrim.util.arrays import Array


@contextmanager
def in_range() -> Iterator[None]:
    """Refuse where float64 overflows, rather than give an infinite or undefined answer."""
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            yield
    except FloatingPointError as error:
        raise DataError(
            "The means and variances span too many orders of magnitude for their geometry to fit "
            "in float64. Check their exponents, or rescale the features."
        ) from error


def bisect(
    holds: Callable[[Array], Array], inside: Array, outside: Array, steps: int = 44
) -> Array:
    """The last place on the way from `inside` to `outside` at which a condition holds.

    The ends are n numbers or n points, and `holds` gives n flags.
    """
    for _ in range(steps):
        middle = inside + (outside - inside) / 2
        held = holds(middle).reshape(-1, *[1] * (middle.ndim - 1))
        inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
    return inside


def bisect_positive(holds: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """`bisect` to the last bit, for positive numbers of any magnitude.

    Positive floats are ordered as their bit patterns are, so 63 halvings of those suffice.
    """
    first, last = inside.view(np.int64), outside.view(np.int64)
    for _ in range(63):
        middle = first + (last - first) // 2
        held = holds(middle.view(np.float64))
        first, last = np.where(held, middle, first), np.where(held, last, middle)
    return first.view(np.float64)


def quadratic_root(a: Array, b: Array, c: Array, sign: Array | float) -> tuple[Array, Array]:
    """The root of at² + bt + c at which the slope has this sign, and the size of that slope.

    Neither cancels, and a may be zero. Where there is no such root, it is not finite.
    """
    with np.errstate(all="ignore"):
        slope = np.sqrt(b * b - 4 * a * c)
        root = np.where(sign * b > 0, -2 * c / (b + sign * slope), (sign * slope - b) / (2 * a))
    return root, slope
