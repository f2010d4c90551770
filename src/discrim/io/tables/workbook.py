"""One sheet of a workbook, with its cells as text, so that it reads as its CSV export would."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from discrim.inputs.errors import DataError, listing
from discrim.io.tables.header import SAMPLE_ROWS, Grid, locate
from discrim.io.tables.sheet import Block, Layout, Sheet


class WorkbookSheet(Sheet):
    """The sheet that is named, or else the first with a table that has the expected columns."""

    small = True
    _cells: pl.DataFrame
    _grid: Grid

    def __init__(self, path: Path, layout: Layout, hints: Collection[str]) -> None:
        super().__init__(path, layout)
        try:
            book = fastexcel.read_excel(path.read_bytes())
            title = self._title(book, hints)
            self.notes.clear()
            self._load(book, title, hints)
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise DataError(f"Cannot read {path} as a workbook: {reason}") from error
        self._cells = _with_all_digits(self._cells, _cells(book, title, "float"))
        self._cells.columns = self._grid.fields
        if layout.sheet is None and len(book.sheet_names) > 1:
            self.notes.append(f"Read the sheet {title!r} of {path}. --sheet names another.")

    def _title(self, book: fastexcel.ExcelReader, hints: Collection[str]) -> str:
        titles = book.sheet_names
        if (wanted := self.layout.sheet) is not None:
            known = {str(number): title for number, title in enumerate(titles, 1)}
            known |= {title.casefold(): title for title in titles}
            if str(wanted).casefold() not in known:
                raise DataError(f"{self.name} has {listing('sheet', titles, 20)}, not {wanted!r}.")
            return known[str(wanted).casefold()]
        merits = dict.fromkeys(titles, (False, 0, False))
        for title in titles if len(titles) > 1 else ():
            with suppress(DataError, fastexcel.FastExcelError):
                visible = book.load_sheet(title, n_rows=1).visible == "visible"
                self._load(book, title, hints)
                found = sum(map(bool, self.find(hints)))
                merits[title] = (visible, found, min(self._cells.shape) > 1)
        return max(merits, key=merits.__getitem__)

    def _load(self, book: fastexcel.ExcelReader, title: str, hints: Collection[str]) -> None:
        self._cells = _cells(book, title, "string")
        sample = self._cells.head((self.layout.header or 0) + SAMPLE_ROWS).fill_null("").rows()
        self._grid = locate(self, sample, hints)

    def _blocks(self, numeric: Collection[str]) -> Iterator[Block]:
        self.done = 1
        yield self._grid.cut(Block(self._cells, np.arange(1, self._cells.height + 1)), self)


def _cells(book: fastexcel.ExcelReader, title: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _with_all_digits(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """A number that is read as text is rounded to nine decimals. Spell those out in full."""
    columns = []
    for text, number in zip(texts.iter_columns(), numbers.iter_columns(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text).alias(text.name))
    return pl.DataFrame(columns)
