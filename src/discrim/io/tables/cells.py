"""What cells mean: missing values, numbers with either decimal mark, and labels."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from discrim.data.labels import Labels, as_labels
from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.sheet import Block, Sheet, tidy
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE

#: In lower case, without surrounding spaces.
MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>")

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
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+(e\+[0-9]{2})?)?")


class ParseFailures(NamedTuple):
    """A column's cells that are neither missing nor numbers."""

    #: The place of the first in its block.
    first: int
    #: How many are nearly numbers, and how many are words. The rest are marks, such as "?".
    almost: int
    words: int


class Numbers(NamedTuple):
    """Some columns of a block, as numbers."""

    #: n × d, and NaN where a cell is missing or is no number.
    values: Array
    #: By the position of the column.
    strays: dict[int, ParseFailures]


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


def read_numbers(sheet: Sheet, block: Block, columns: Sequence[str]) -> Numbers:
    """Parse columns. Text is parsed as one long series, so that width costs little."""
    series = [block.frame.get_column(name) for name in columns]
    values, texts = np.empty((len(columns), len(block.rows))), []
    nested = {}
    for j, column in enumerate(series):
        if column.dtype == pl.Float64:
            values[j] = column.to_numpy()
        elif is_typed_number(column.dtype):
            values[j] = column.alias("").cast(pl.Float64).to_numpy()
        elif column.dtype.is_nested():
            values[j], nested[j] = np.nan, ParseFailures(0, 0, len(column))
        else:
            texts.append(j)
    if not texts or not len(block.rows):
        return Numbers(values.T, nested if len(block.rows) else {})
    cells = pl.concat([as_text(series[j]) for j in texts], rechunk=True)
    parsed, strays, odd = _parse(sheet, cells)
    values[texts] = parsed.reshape(len(texts), -1)
    owners, rows = np.array(texts)[strays // len(block.rows)], strays % len(block.rows)
    almost = odd.str.contains(_ALMOST_NUMBER).to_numpy() if len(odd) else np.zeros(0, bool)
    words = ~almost & odd.str.contains(r"\w").to_numpy()
    n_almost, n_words = (np.bincount(owners, kind).astype(int).tolist() for kind in (almost, words))
    firsts = zip(*np.unique(owners, return_index=True), strict=True)
    found = {int(j): ParseFailures(int(rows[i]), n_almost[j], n_words[j]) for j, i in firsts}
    return Numbers(values.T, nested | found)


def _parse(sheet: Sheet, cells: pl.Series) -> tuple[Array, Array, pl.Series]:
    """The value of each cell, and the positions and texts of those that are stray."""
    cells = cells.str.strip_chars().fill_null("")
    sheet.decimal = sheet.decimal or _decimal_mark(cells, sheet.dialect.separator)
    plain = _with_point(cells, sheet.decimal).cast(pl.Float64, strict=False)
    values, failed = plain.to_numpy(writable=True), plain.is_null().arg_true()
    failed = failed.filter(~cells.gather(failed).str.to_lowercase().is_in(MISSING))
    if len(failed):
        ungrouped = _ungrouped(cells.gather(failed), sheet.decimal, bool(sheet.layout.decimal))
        values[failed.to_numpy()] = ungrouped.to_numpy()
        failed = failed.filter(ungrouped.is_null())
    return values, failed.to_numpy().astype(np.intp), cells.gather(failed)


def _decimal_mark(cells: pl.Series, separator: str) -> str | None:
    """The mark that most of the unmistakable fractions have, or None while there are none.

    1.234 is unmistakable too, except between semicolons, which go with decimal commas.
    """
    telling = cells.filter(~cells.str.contains(_EITHER_WAY))
    commas, points = (
        int(
            telling.str.contains(
                rf"^[+\-−]?[0-9]*({other}[0-9]{{3}})*{mark}[0-9]+{_EXPONENT}$"
            ).sum()
        )
        for mark, other in ((",", r"\."), (r"\.", ","))
    )
    if commas or points:
        return "," if commas > points else "."
    return "." if separator != ";" and cells.str.contains(r"^[+-]?[0-9]+\.[0-9]+$").any() else None


def _with_point(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Cells as Polars parses them. A mark that is not the decimal one makes the parse fail."""
    if decimal == ",":
        return cells.str.replace_many([",", "."], [".", ","])
    if decimal is None:
        return cells.str.replace(_EITHER_WAY, "?")
    return cells


def _ungrouped(cells: pl.Series, decimal: str | None, stated: bool) -> pl.Series:
    """Numbers with a typographic minus or grouped thousands. 1,234 needs a stated decimal mark."""
    cells = cells.str.replace("−", "-", literal=True)
    if not stated:
        other = "." if decimal == "," else ","
        cells = cells.str.replace(rf"^[+-]?[1-9][0-9]{{0,2}}[{other}][0-9]{{3}}$", "?")
    cells = _with_point(cells, decimal)
    grouped = cells.str.contains(r"^[+-]?[1-9][0-9]{0,2}([,'’ \xa0\u202f][0-9]{3})+(\.[0-9]+)?$")
    bare = cells.str.replace_all(r"[,'’ \xa0\u202f]", "").zip_with(grouped, cells)
    return bare.cast(pl.Float64, strict=False)


def stray_cell(sheet: Sheet, block: Block, column: str, row: int) -> str:
    """Words on a cell that is no number, and on how to mend it. `row` is its place in the block."""
    cell = (as_text(block.frame.get_column(column).slice(row, 1))[0] or "").strip()
    number = block.rows[row]
    found = f"Row {number} of {sheet.name} has {cell[:60]!r} in column {column!r}"
    if re.match(_EITHER_WAY, cell) and not sheet.layout.decimal:
        return Note(
            "stray-cell",
            f"{found}. Its mark may be a decimal mark or may group thousands. Give the "
            "decimal mark, a point or a comma, with ",
            Keyword("decimal"),
            ".",
        )
    if re.fullmatch(NUMBER, cell):
        return Note(
            "stray-cell",
            f"{found}, but the decimal mark is {sheet.decimal or '.'!r}. Correct the "
            "cell, or give the mark with ",
            Keyword("decimal"),
            ".",
        )
    return Note(
        "stray-cell",
        f"{found}, where a number belongs. Correct the cell, or empty it if the value "
        "is missing. If the row holds units, totals or a note, pass over it with ",
        Keyword("skip", int(number)),
        ".",
    )


def require_numbers(sheet: Sheet, block: Block, columns: Sequence[str]) -> Array:
    """The n × d values of columns in which every cell must be a number or missing."""
    numbers = read_numbers(sheet, block, columns)
    if numbers.strays:
        row, j = min((strays.first, j) for j, strays in numbers.strays.items())
        raise DataError(stray_cell(sheet, block, columns[j], row))
    return numbers.values


def check_range(sheet: Sheet, block: Block, columns: Sequence[str], values: Array) -> None:
    """Refuse infinite and absurd values, by the file's own row number."""
    ends = (extreme.reduce(values, None, initial=0) for extreme in (np.fmax, np.fmin))
    if max(map(abs, ends)) > MAX_MAGNITUDE:
        i, j = np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0]
        raise DataError(
            f"Row {block.rows[i]} of {sheet.name} has {values[i, j]:g} in column "
            f"{columns[j]!r}. Values must lie within ±{MAX_MAGNITUDE:g}: correct it, or "
            "use ",
            Keyword("skip", int(block.rows[i])),
            ".",
        )


def read_labels(column: pl.Series) -> Labels:
    """A column as a dictionary of tidy texts, in which a missing label is ""."""
    labels = as_labels(as_text(column).fill_null(""))
    assert labels.dictionary is not None
    texts = ["" if (text := tidy(raw)).lower() in MISSING else text for raw in labels.dictionary]
    return Labels(labels.values, np.array(texts, dtype=object))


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
    true_classes = {text.lower(): known[text] for text in ("True", "False") if text in known}

    def spelled(text: str) -> Any:
        if text in known:
            return known[text]
        number: float | None = whole(text)
        if number is None and re.fullmatch(r"-?[0-9]*[.,][0-9]+", text):
            number = float(text.replace(",", "."))
        return true_classes.get(text.lower(), numbers.get(number, text))

    return list(map(spelled, texts))
