"""A boundary in words: the everyday name of its kind, and its equation as text or LaTeX."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from discrim.geometry.quadrics import Kind
from discrim.util.arrays import Array
from discrim.util.text import printable

#: Names in 1, 2, 3 and more dimensions. The last serves all higher ones.
_NAMES: dict[Kind, tuple[str, ...]] = {
    "hyperplane": ("point", "line", "plane", "hyperplane"),
    "parallel-hyperplanes": (
        "two points",
        "two parallel lines",
        "two parallel planes",
        "two parallel hyperplanes",
    ),
    "intersecting-hyperplanes": (
        "",
        "two intersecting lines",
        "two intersecting planes",
        "two intersecting hyperplanes",
    ),
    "sphere": ("", "circle", "sphere", "hypersphere"),
    "ellipsoid": ("", "ellipse", "ellipsoid"),
    "paraboloid": ("", "parabola", "paraboloid"),
    "hyperboloid": ("", "hyperbola", "hyperboloid"),
}
_FLATS = ("point", "line", "plane", "flat")

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"}\backslash\text{", "^": r"}\hat{\ }\text{", "~": r"}\sim\text{"}
)


def everyday_name(kind: Kind, d: int, rank: int) -> str:
    """What the kind is called in d dimensions, where W has this rank."""
    if kind == "degenerate":
        return f"{_FLATS[min(d - rank, 3)]}, touched with no change of class"
    names = _NAMES.get(kind, (kind,))
    return names[min(d, len(names)) - 1]


class Polynomial(NamedTuple):
    """zᵀWz + wᵀz + w0, for z = x − shift. W is None if it is zero."""

    W: Array | None
    w: Array
    w0: float
    shift: Array


def equation(
    polynomial: Polynomial, names: Sequence[str] | None, digits: int, most: int | None, latex: bool
) -> str:
    """The polynomial set equal to zero, with no more than `most` terms before its constant."""
    W, w, w0, shift = polynomial
    rows, columns = np.nonzero(np.triu(W)) if W is not None else (np.empty(0, int),) * 2
    linear = np.flatnonzero(w)

    def variable(j: int) -> str:
        return _variable(j, names, float(shift[j]), latex)

    terms = []
    for i, j in zip(rows[:most], columns[:most], strict=True):
        assert W is not None
        square = variable(i) + ("^2" if latex else "²")
        product = [square] if i == j else [variable(i), variable(j)]
        terms.append(_term(W[i, j] * len(product), product, digits, latex))
    room = None if most is None else most - len(terms)
    terms += [_term(w[j], [variable(j)], digits, latex) for j in linear[:room]]
    if left := len(rows) + len(linear) - len(terms):
        terms.append(r"+ \cdots" if latex else f"+ … ({left:,} more terms)")
    if w0 or not terms:
        terms.append(_term(w0, [], digits, latex))
    text = " ".join(terms)
    return f"{text[2:] if text[0] == '+' else '-' + text[2:]} = 0"


def _variable(j: int, names: Sequence[str] | None, shift: float, latex: bool) -> str:
    if names is None:
        name = f"x_{{{j + 1}}}" if latex else f"x{j + 1}"
    elif latex:
        name = rf"\text{{{printable(names[j]).translate(_ESCAPES)}}}".replace(r"\text{}", "")
    else:
        name = names[j] if names[j].isidentifier() else f"[{printable(names[j])}]"
    return f"({name} {_term(-shift, [], 16, latex)})" if shift else name


def _term(coefficient: float, factors: list[str], digits: int, latex: bool) -> str:
    """A sign, a space and a product."""
    number = f"{abs(coefficient):.{digits}g}"
    if latex and "e" in number:
        mantissa, exponent = number.split("e")
        number = rf"{mantissa} \times 10^{{{int(exponent)}}}"
    elif latex and number == "inf":
        number = r"\infty"
    parts = factors if factors and number == "1" else [number, *factors]
    return ("- " if coefficient < 0 else "+ ") + (r"\," if latex else " ").join(parts)
