"""The report's tables as a workbook, each whole and on a sheet of its own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from discrim.errors import DataError
from discrim.reporting.parts import ReportTable

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
#: A spreadsheet's numbers hold integers exactly only up to 15 digits.
_GREATEST_INTEGER = 10**15
_NUMBER_FORMATS = {"percent": "0.0%", "p": "0.000"}


def write_workbook(path: Path, summary: Sequence[str], tables: Mapping[str, ReportTable]) -> None:
    """Write a sheet of sentences, and then each table under its key."""
    from xlsxwriter import Workbook

    for name, table in tables.items():
        if len(table) >= _SHEET_ROWS or len(table.columns) > _SHEET_COLUMNS:
            raise DataError(
                f"The table {name!r} has {len(table):,} rows and {len(table.columns):,} columns, "
                "which is more than a sheet holds. The report's JSON has it whole."
            )
    # Users' text is never a formula or a link.
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with path.open("wb") as file, Workbook(file, options) as book:
        sheet = book.add_worksheet("summary")
        sheet.set_column(0, 0, 110, book.add_format({"text_wrap": True}))
        sheet.write_column(0, 0, summary)
        for name, table in tables.items():
            _write_table(book, name, table)


def _write_table(book: Any, name: str, table: ReportTable) -> None:
    sheet = book.add_worksheet(name)
    formats = {kind: book.add_format({"num_format": f}) for kind, f in _NUMBER_FORMATS.items()}
    for j, column in enumerate(table.columns):
        width = max(24 if j == 0 else 12, min(len(str(column.heading)) + 2, 32))
        sheet.set_column(j, j, width, formats.get(column.kind))
    sheet.freeze_panes(1, 1)
    _write_row(sheet, 0, table.headings, book.add_format({"bold": True}))
    for i, row in enumerate(table.rows, 1):
        _write_row(sheet, i, row)


def _write_row(sheet: Any, i: int, cells: Iterable[Any], style: Any = None) -> None:
    for j, cell in enumerate(cells):
        if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= _GREATEST_INTEGER):
            sheet.write_string(i, j, str(cell), style)
        elif cell is not None:
            sheet.write(i, j, cell, style)
