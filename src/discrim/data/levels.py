"""Categorical columns: their levels as text, and each row's position among those."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from discrim.errors import DataError
from discrim.util.arrays import Array
from discrim.util.text import quoted

#: The level of an empty cell.
EMPTY = ""
#: The level that stands for all the rare ones of a column, and for any that training never saw.
OTHER = "(other)"
#: Booleans as frames, files and arrays spell them.
_BOOLEANS = {"false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}


class Levels(NamedTuple):
    """What the codes in a column of a `Matrix` stand for. `len(names)` codes an unseen level."""

    names: tuple[str, ...]
    #: Plain text may yet prove to be numbers or remarks. Dates are not read.
    kind: Literal["text", "category", "date"] = "category"


class Indicator(NamedTuple):
    """A derived feature that is 1 where a column has a level, and 0 elsewhere."""

    column: str
    level: str
    #: The other level, if the column has just two. That one has no indicator of its own.
    opposite: str | None = None

    @property
    def name(self) -> str:
        """Its name in equations, reports and figures."""
        return f"{self.column}={self.level or '(empty)'}"


def level_of(value: Any) -> str:
    """A cell as text. 3, 3.0 and " 3" are one level."""
    if isinstance(value, float | np.floating):
        return EMPTY if value != value else str(int(value) if value.is_integer() else value)
    return EMPTY if value is None else str(value).strip()


def number_of(level: str) -> float | None:
    """The finite number that a level spells, if it does."""
    try:
        number = float(level)
    except ValueError:
        return None
    return number if np.isfinite(number) and "_" not in level else None


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """The distinct levels: numbers by value, then text, then the pooled and the empty level."""

    def key(level: str) -> tuple[int, float, str]:
        number = number_of(level) if level[-1:].isdigit() else None
        return {OTHER: 2, EMPTY: 3}.get(level, int(number is None)), number or 0.0, level

    return tuple(sorted(set(levels), key=key))


def coded(codes: Array, values: Sequence[Any]) -> tuple[Array, tuple[str, ...]]:
    """Positions among `values`, where −1 is an empty cell, as positions among sorted levels."""
    texts = [level_of(value) for value in values]
    if has_empty := len(codes) > 0 and codes.min() < 0:
        texts.append(EMPTY)
    levels = sorted_levels(texts)
    if has_empty or tuple(texts) != levels:
        position = {level: code for code, level in enumerate(levels)}
        codes = _looked_up([position[text] for text in texts], codes)
    return codes, levels


def _looked_up(table: list[int], codes: Array) -> Array:
    """`table[codes]`, in the narrowest signed type."""
    return np.array(table, np.min_scalar_type(-max(table, default=0) - 1)).take(codes)


def coded_numbers(column: Array) -> tuple[Array, tuple[str, ...]]:
    """A numeric column's codes and levels."""
    values, codes = np.unique(column, return_inverse=True)
    return coded(codes, list(values))


def recoded(codes: Array, levels: Sequence[str], wanted: Sequence[str]) -> Array:
    """Codes among `levels`, as codes among `wanted`."""
    if tuple(levels) == tuple(wanted):
        return codes
    position = {level: code for code, level in enumerate(wanted)}
    default = position.get(OTHER, len(wanted))
    if set(wanted) <= {"False", "True", EMPTY}:
        spellings = {level: _BOOLEANS.get(level.lower()) for level in levels}
        levels = [
            level if (value := spellings[level]) is None else str(bool(value)) for level in levels
        ]
    return _looked_up([*(position.get(level, default) for level in levels), default], codes)


def as_numbers(codes: Array, levels: Levels, column: str, start: int) -> Array:
    """The numbers that a column's levels spell. Its first row is number `start`."""
    if levels.kind == "date":
        raise DataError(f"Column {quoted(column)} must hold numbers, but it holds dates or times.")
    numbers = [
        _BOOLEANS.get(level.lower(), number_of(level)) if level else np.nan
        for level in levels.names
    ]
    if (bad := np.array([number is None for number in numbers], dtype=bool)[codes]).any():
        row = int(bad.argmax())
        raise DataError(
            f"Column {quoted(column)} must hold numbers, but row {start + row} (counted from 0) "
            f"has {quoted(levels.names[codes[row]])}. Correct it, or make the cell empty."
        )
    return np.asarray(np.array(numbers, dtype=np.float64)[codes])
