"""What cells mean: missing values, numbers with either decimal mark, and labels."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from discrim.data.labels import Labels, as_labels
from discrim.util.arrays import Array

#: In lower case, without surrounding spaces.
MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>")
_ERROR_VALUES = ("#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
#: Further marks of a missing cell in any column. Unlike those above, they draw a note.
MARKS = ("?", ".", *_ERROR_VALUES)
#: Among numbers these are marks too. Elsewhere they can be a class or a level.
NUMERIC_MARKS = (*MARKS, "-", "--", "–", "—", "..", "n.d.", "n.d", "nd", "n.a.", "null")

_EXPONENT = r"([eE][+-]?[0-9]+)?"
#: A number as any country writes it.
NUMBER = (
    rf"[+\-−]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+){_EXPONENT}"
    r"|[1-9][0-9]{0,2}([.,'’ \xa0\u202f][0-9]{3})+([.,][0-9]+)?)"
)
#: A number with a unit or a bound. Such a column is measured, so it must not pass as text.
_ALMOST_NUMBER = (
    rf"^[<>≤≥~$€£']?\s*{NUMBER}(\s*[%€°]|\s[\pL°/²³]{{1,5}})?$|^-?[0-9]+[.,][0-9]+[\pL°/²³]{{1,5}}$"
)
#: A number whose one mark may be a decimal mark or may group thousands.
EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
is_number = re.compile(NUMBER).fullmatch
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+(e\+[0-9]{2})?)?")


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers and its missing cells."""

    #: The decimal mark, once it is known, and whether the caller stated it.
    decimal: str | None = None
    stated: bool = False
    #: Whether semicolons separate the cells, as they do where the decimal mark is a comma.
    semicolons: bool = False
    #: The caller's own marks of a missing cell, in lower case.
    na: tuple[str, ...] = ()

    @property
    def na_values(self) -> list[float]:
        """The caller's marks that are numbers. They match by value, so -9 matches -9.0."""
        return [float(mark) for mark in self.na if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+", mark)]


class ParseFailures(NamedTuple):
    """A column's cells that are neither missing nor numbers."""

    #: The position of the first in its block.
    first: int
    #: How many are nearly numbers, and how many are words. Any others are signs, such as "+".
    almost: int
    words: int


class Numbers(NamedTuple):
    """Some columns of a block, as numbers."""

    #: n × d, and NaN where a cell is missing or is no number.
    values: Array
    #: By the position of the column: its stray cells, and the `NUMERIC_MARKS` that it holds.
    failures: dict[int, ParseFailures]
    marks: dict[int, frozenset[str]]
    #: The notation, with any decimal mark that these cells have shown.
    notation: Notation


def tidy(text: str) -> str:
    """A name or label with composed accents, and without the spaces around it."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    """A name with its letter case, spaces and underscores evened out."""
    return " ".join(tidy(text).casefold().replace("_", " ").split())


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as text. It loses its name, as Polars takes * or ^a$ for a pattern."""
    if isinstance(column.dtype, pl.Extension):
        return _extension_text(column.alias(""), column.dtype)
    if column.dtype == pl.Duration:
        return pl.Series([None if t is None else _elapsed(t) for t in column], dtype=pl.String)
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        texts = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(texts, dtype=pl.String)
    return column.alias("").cast(pl.String)


def _extension_text(column: pl.Series, dtype: pl.Extension) -> pl.Series:
    """pandas' periods and intervals as pandas prints them, and other types as they are stored."""
    stored = column.ext.storage()
    if dtype.ext_name() not in ("pandas.period", "pandas.interval"):
        return as_text(stored)
    details = json.loads(dtype.ext_metadata() or "{}")
    if dtype.ext_name() == "pandas.interval":
        opening = "[" if details["closed"] in ("left", "both") else "("
        closing = "]" if details["closed"] in ("right", "both") else ")"
        left, right = (as_text(stored.struct.field(end)) for end in ("left", "right"))
        return opening + left + ", " + right + closing
    try:
        from pandas import Period
    except ImportError:  # The word keeps a period's ordinal from being taken for a measurement.
        return f"period {details['freq']} " + as_text(stored)
    names = {n: str(Period(ordinal=n, freq=details["freq"])) for n in stored.drop_nulls().unique()}
    return pl.Series([names.get(n) for n in stored], dtype=pl.String)


def _elapsed(duration: timedelta) -> str:
    """A duration as a spreadsheet shows and reads it, such as 36:00:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' * (duration < timedelta())}{hours:02}{str(rest)[1:]}"


def is_typed_number(dtype: pl.DataType) -> bool:
    """Whether a column holds numbers as they are, with no parsing."""
    return dtype.is_numeric() or dtype == pl.Boolean


def parse_numbers(columns: Sequence[pl.Series], n_rows: int, notation: Notation) -> Numbers:
    """Parse columns. Text is parsed as one long series, so that width costs little."""
    values = np.empty((len(columns), n_rows))
    found, texts = Numbers(values.T, {}, {}, notation), []
    for j, column in enumerate(columns if n_rows else ()):
        if column.dtype == pl.Float64:
            values[j] = column.to_numpy()
        elif is_typed_number(column.dtype):
            values[j] = column.alias("").cast(pl.Float64).to_numpy()
        elif column.dtype.is_nested():
            values[j], found.failures[j] = np.nan, ParseFailures(0, 0, n_rows)
        else:
            texts.append(j)
    if texts:
        cells = pl.concat([as_text(columns[j]) for j in texts], rechunk=True)
        cells = cells.str.strip_chars().fill_null("")
        notation = replace(notation, decimal=notation.decimal or _decimal_mark(cells, notation))
        parsed, failed = _parse(cells, notation)
        values[texts] = parsed.reshape(len(texts), -1)
        failures, marks = _by_column(failed, np.array(texts), n_rows)
        found = Numbers(values.T, found.failures | failures, marks, notation)
    if notation.na_values:
        values[np.isin(values, notation.na_values)] = np.nan
    return found


class _Unparsed(NamedTuple):
    """Cells that are not numbers: their positions, and their texts as codes of distinct ones."""

    positions: Array
    codes: Array
    texts: pl.Series


def _parse(cells: pl.Series, notation: Notation) -> tuple[Array, _Unparsed]:
    """The value of each cell, and the cells that are neither numbers nor plainly missing."""
    plain = _with_point(cells, notation.decimal).cast(pl.Float64, strict=False)
    values, positions = plain.to_numpy(writable=True), plain.is_null().arg_true().to_numpy()
    # Each distinct text is examined once, so a column of categories costs little.
    failed = cells.gather(positions)
    texts = failed.unique()
    codes = failed.cast(pl.Enum(texts)).to_physical().to_numpy()
    missing = texts.str.to_lowercase().is_in([*MISSING, *notation.na]).to_numpy()
    grouped = np.where(missing, np.nan, _ungrouped(texts, notation).to_numpy())
    values[positions] = grouped[codes]
    kept = (np.isnan(grouped) & ~missing)[codes]
    return values, _Unparsed(positions[kept].astype(np.intp), codes[kept], texts)


def _by_column(
    failed: _Unparsed, columns: Array, n_rows: int
) -> tuple[dict[int, ParseFailures], dict[int, frozenset[str]]]:
    """The stray cells and the marks of each of the `columns`, which were parsed end to end."""
    is_mark = failed.texts.str.to_lowercase().is_in(NUMERIC_MARKS).to_numpy()
    is_almost = failed.texts.str.contains(_ALMOST_NUMBER).to_numpy()
    is_word = failed.texts.str.contains(r"\w").to_numpy() & ~is_almost
    edges = np.searchsorted(failed.positions, np.arange(len(columns) + 1) * n_rows)
    failures, marks = {}, {}
    for i in np.flatnonzero(np.diff(edges)):
        own, j = slice(edges[i], edges[i + 1]), int(columns[i])
        marked = is_mark[failed.codes[own]]
        if marked.any():
            marks[j] = frozenset(failed.texts.gather(np.unique(failed.codes[own][marked])))
        if not marked.all():
            first, stray = failed.positions[own][marked.argmin()], failed.codes[own][~marked]
            counts = int(is_almost[stray].sum()), int(is_word[stray].sum())
            failures[j] = ParseFailures(int(first % n_rows), *counts)
    return failures, marks


def _decimal_mark(cells: pl.Series, notation: Notation) -> str | None:
    """The mark that most of the unmistakable fractions have, or None while there are none.

    1.234 is unmistakable too, except between semicolons, which go with decimal commas.
    """
    cells = cells.filter(cells.str.contains_any([".", ","]))
    telling = cells.filter(~cells.str.contains(EITHER_WAY))

    def count(mark: str, other: str) -> int:
        fraction = rf"^[+\-−]?[0-9]*({other}[0-9]{{3}})*{mark}[0-9]+{_EXPONENT}$"
        return int(telling.str.contains(fraction).sum())

    commas, points = count(",", r"\."), count(r"\.", ",")
    if commas or points:
        return "," if commas > points else "."
    has_points = cells.str.contains(r"^[+-]?[0-9]+\.[0-9]+$").any()
    return "." if has_points and not notation.semicolons else None


def _with_point(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Cells as Polars parses them. A mark that is not the decimal one makes the parse fail."""
    if decimal == ",":
        return cells.str.replace_many([",", "."], [".", ","])
    if decimal is None:
        return cells.str.replace(EITHER_WAY, "?")
    return cells


def _ungrouped(cells: pl.Series, notation: Notation) -> pl.Series:
    """Numbers with a typographic minus or grouped thousands. 1,234 needs a stated decimal mark."""
    cells = cells.str.replace("−", "-", literal=True)
    if not notation.stated:
        other = "." if notation.decimal == "," else ","
        cells = cells.str.replace(rf"^[+-]?[1-9][0-9]{{0,2}}[{other}][0-9]{{3}}$", "?")
    cells = _with_point(cells, notation.decimal)
    grouped = cells.str.contains(r"^[+-]?[1-9][0-9]{0,2}([,'’ \xa0\u202f][0-9]{3})+(\.[0-9]+)?$")
    bare = cells.str.replace_all(r"[,'’ \xa0\u202f]", "").zip_with(grouped, cells)
    return bare.cast(pl.Float64, strict=False)


def read_labels(column: pl.Series, notation: Notation, kept: Iterable[str] = ()) -> Labels:
    """A column as codes of distinct tidy texts, among which a missing cell is "".

    The texts that are `kept` are not missing, even if they are among the usual marks.
    """
    labels = as_labels(as_text(column).fill_null(""))
    marks = {*MISSING, *MARKS}.difference(map(str.lower, kept)).union(notation.na)
    numbers = notation.na_values

    def spelled(cell: str) -> str:
        text = tidy(cell)
        return "" if text.lower() in marks or (numbers and whole(text) in numbers) else text

    return _respelled(labels, spelled)


def read_levels(column: pl.Series, notation: Notation, known: Sequence[str] = ()) -> Labels:
    """A categorical column, in which 3.0 is 3, and TRUE is True, however a file spells them.

    A cell that spells one of the `known` levels, in any letter case, is given as that level is.
    """
    exact, loose = set(known), {_level(level).casefold(): level for level in known}

    def spelled(cell: str) -> str:
        level = cell if cell in exact else _level(cell)
        return level if level in exact else loose.get(level.casefold(), level)

    return _respelled(read_labels(column, notation, known), spelled)


def _level(text: str) -> str:
    if (number := whole(text)) is not None:
        return str(number)
    return text.capitalize() if text.lower() in ("true", "false") else tidy(text)


def _respelled(labels: Labels, spelled: Callable[[str], str]) -> Labels:
    """The labels in a new spelling, with one code for those that then agree."""
    codes: dict[str, int] = {}
    new = [codes.setdefault(spelled(text), len(codes)) for text in np.asarray(labels.dictionary)]
    values = labels.values if len(codes) == len(new) else np.array(new)[labels.values]
    return Labels(values, np.array(list(codes), dtype=object))


def as_series(levels: Labels) -> pl.Series:
    """A categorical column as a frame holds it: text, with null for a missing cell."""
    texts = [text or None for text in np.asarray(levels.dictionary)]
    return pl.Series(texts, dtype=pl.String).gather(levels.values)


def whole(text: str) -> int | None:
    """The whole number that a label spells: 3 for "3" or "3.0", but None for "03"."""
    if not _WHOLE.fullmatch(text):
        return None
    number = Decimal(text)
    return int(number) if abs(number) < 10**18 and number == int(number) else None


def as_classes(texts: Iterable[str], classes: Array) -> list[Any]:
    """Labels read from a file, each as the class that it spells, or unchanged if there is none."""
    known = {tidy(str(label)): label for label in classes.tolist()}
    numbers: dict[Any, Any] = {
        label: label for label in classes.tolist() if isinstance(label, int | float)
    } | {number: label for text, label in known.items() if (number := whole(text)) is not None}
    booleans = {text.lower(): known[text] for text in ("True", "False") if text in known}

    def spelled(text: str) -> Any:
        if text in known:
            return known[text]
        number: float | None = whole(text)
        if number is None and re.fullmatch(r"-?[0-9]*[.,][0-9]+", text):
            number = float(text.replace(",", "."))
        return booleans.get(text.lower(), numbers.get(number, text))

    return list(map(spelled, texts))
