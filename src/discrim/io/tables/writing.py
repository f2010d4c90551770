"""Writing a table in blocks: CSV in a given dialect, xlsx or Parquet, whole or not at all."""

import codecs
import gzip
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from discrim.errors import DataError
from discrim.io.atomic import replacing
from discrim.io.tables.cells import NUMBER, as_text, is_typed_number
from discrim.io.tables.sheet import CELL, PARQUET, Dialect
from discrim.util.text import printable

_TEXT = (".csv", ".tsv", ".txt")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = rf"^\s*({NUMBER}%?|[+-])?\s*$"


def output_format(path: Path | None) -> str:
    """The extension that decides the format, less any .gz. None is standard output."""
    if path is None:
        return ""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _TEXT and path.suffix.lower() not in (".xlsx", *PARQUET):
        raise DataError(
            f"Cannot tell the format of {path}. End its name with .csv, .tsv or .txt (and .gz to "
            "compress those), .xlsx or .parquet."
        )
    return suffix


def write_table(frames: Iterable[pl.DataFrame], path: Path | None, dialect: Dialect) -> list[str]:
    """Write one or more frames with the same columns, and return notes on what had to change."""
    suffix = output_format(path)
    if dialect.separator == " " or suffix == ".tsv":
        dialect = replace(dialect, separator="," if suffix == ".csv" else "\t")
    if path is None:
        if sys.stdout is None:
            raise DataError("Standard output is closed. Name a file for the rows.")
        dialect = replace(dialect, encoding="utf-8")
        return _write_text(frames, sys.stdout.buffer, dialect, to_terminal=sys.stdout.isatty())
    with replacing(path) as temporary, ExitStack() as stack:
        if suffix == ".xlsx":
            return _write_workbook(iter(frames), temporary)
        if suffix in PARQUET:
            return _write_parquet(frames, temporary)
        file: Any = stack.enter_context(temporary.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        return _write_text(frames, file, dialect)


def _write_text(
    frames: Iterable[pl.DataFrame], file: Any, dialect: Dialect, *, to_terminal: bool = False
) -> list[str]:
    encoder, n_guarded = codecs.getincrementalencoder(dialect.encoding)(), 0
    for number, frame in enumerate(frames):
        columns = [_defused(column) for column in frame.iter_columns()]
        names, n_names = _defused(pl.Series(frame.columns))
        n_guarded += sum(count for _, count in columns) + n_names * (number == 0)
        safe = _unnamed(column for column, _ in columns)
        parts = [pl.DataFrame([names.to_list()], orient="row"), safe] if number == 0 else [safe]
        for part in parts:
            shown = _unnamed(map(_printable, part.iter_columns())) if to_terminal else part
            text = shown.write_csv(
                include_header=False,
                separator=dialect.separator,
                line_terminator=dialect.newline,
                decimal_comma=dialect.decimal == ",",
            )
            try:
                file.write(encoder.encode(text))
            except UnicodeEncodeError as error:
                raise DataError(
                    f"The input's encoding, {dialect.encoding}, has no "
                    f"{error.object[error.start]!r}. Write .xlsx or .parquet instead."
                ) from error
    file.flush()
    note = (
        f"Put an apostrophe before cells that a spreadsheet would run as formulas: {n_guarded:,}."
    )
    return [note] if n_guarded else []


def _defused(column: pl.Series) -> tuple[pl.Series, int]:
    """Text that a spreadsheet would run, with an apostrophe before it, and how much there was."""
    if is_typed_number(column.dtype):
        return column, 0
    column = as_text(column).replace("", None)
    risky = column.str.contains(_FORMULA).fill_null(False)
    if risky.any():
        risky &= ~column.str.contains(_HARMLESS).fill_null(False)
        column = ("'" + column).zip_with(risky, column)
    return column, int(risky.sum())


def _printable(column: pl.Series) -> pl.Series:
    """Text with its control characters spelled out, so that a terminal does not act on them."""
    if column.dtype != pl.String or not column.str.contains(r"\p{C}").any():
        return column
    return pl.Series([cell and printable(cell) for cell in column], dtype=pl.String)


def _unnamed(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)})


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Polars cannot append to a file, so blocks wait in parts that it then streams into one."""
    with tempfile.TemporaryDirectory(prefix=path.name, dir=path.parent) as folder:
        parts = []
        try:
            for number, frame in enumerate(frames):
                parts.append(Path(folder, f"{number}.parquet"))
                frame.write_parquet(parts[-1], compression="lz4")
            scans = [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]
            pl.concat(scans, how="vertical_relaxed").sink_parquet(path)
        except pl.exceptions.PolarsError as error:
            raise DataError(f"Cannot write the Parquet file: {error}") from error
    return []


def _write_workbook(frames: Iterator[pl.DataFrame], path: Path) -> list[str]:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix=path.name, dir=path.parent) as folder:
        options = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True}
        try:
            with xlsxwriter.Workbook(path, options) as book:
                _fill(book, frames)
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise DataError(f"Cannot write the workbook: {error}") from error
    return []


def _fill(book: Any, frames: Iterator[pl.DataFrame]) -> None:
    """Write each cell by its type, so that no text is taken for a formula, link or number."""
    sheet, first, row = book.add_worksheet(), next(frames), 0
    day, instant = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    elapsed = book.add_format({"num_format": "[h]:mm:ss"})
    sheet.freeze_panes(1, 0)
    for frame in chain([pl.DataFrame([first.columns], orient="row"), first], frames):
        if row + frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise DataError(
                f"A sheet holds at most {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. "
                "Write .csv or .parquet instead."
            )
        for cells in _unnamed(map(_for_workbook, frame.iter_columns())).iter_rows():
            for j, cell in enumerate(map(_value, cells)):
                if isinstance(cell, str):
                    _write_string(sheet, row, j, cell)
                elif isinstance(cell, datetime):
                    sheet.write_datetime(
                        row, j, _serial(cell), day if cell.time() == time() else instant
                    )
                    # A date in too narrow a column shows as ####.
                    sheet.set_column(j, j, 19)
                elif isinstance(cell, timedelta):
                    sheet.write_number(row, j, _Exact(cell / timedelta(days=1)), elapsed)
                elif isinstance(cell, float):
                    sheet.write_number(row, j, _Exact(cell))
                elif cell is not None:
                    sheet.write(row, j, cell)
            row += 1


class _Exact(float):
    """A float that XlsxWriter writes in full. It would round a plain one to 16 digits."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _serial(moment: datetime) -> datetime | timedelta:
    """XlsxWriter takes a moment of 1 January 1900 for a time of day, and would lose the day."""
    return moment - datetime(1899, 12, 31) if moment.date() == date(1900, 1, 1) else moment


def _value(cell: Any) -> Any:
    if isinstance(cell, dict):
        return next((value for value in cell.values() if value is not None), None)
    return cell


def _write_string(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > _CELL_CHARACTERS:
        raise DataError(
            f"A sheet's cell holds at most {_CELL_CHARACTERS:,} characters. Write .csv instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for markup of its own, and write it unescaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    elif text:
        sheet.write_string(row, column, text)


def _for_workbook(column: pl.Series) -> pl.Series:
    """A spreadsheet shows 15 digits, so exact numbers that have more go as text."""
    if column.dtype.is_integer() or column.dtype.is_decimal():
        text = as_text(column)
        digits = text.str.replace(r"(\.[0-9]*?)0+$", "$1").str.replace_all(r"^[-0.]+|\.", "")
        return text if (digits.str.len_bytes() > 15).any() else column
    if column.dtype == pl.Duration:
        # A spreadsheet cannot show a negative duration.
        return as_text(column) if (column.alias("") < timedelta()).any() else column
    return column if is_typed_number(column.dtype) or column.dtype == CELL else as_text(column)
