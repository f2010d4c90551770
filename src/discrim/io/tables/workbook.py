"""One sheet of a workbook, with its cells as text, so that it reads as its CSV export would."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.cells import as_text
from discrim.io.tables.header import SAMPLE_ROWS, CellGrid, locate
from discrim.io.tables.sheet import CELL, Block, Layout, Sheet
from discrim.io.tables.workbook_checks import prepared
from discrim.util.text import listing

#: A workbook stores a duration as a time so long after its epoch, which is in 1900 or 1904.
_NEAR_EPOCH = r"^(1899|1900|1904)-[0-9-]{5} [0-9:.]+$"


class WorkbookSheet(Sheet):
    """The sheet that is named, or else the first with a table that has the expected columns."""

    small = True
    _cells: pl.DataFrame
    _grid: CellGrid
    _sheet: fastexcel.ExcelSheet

    def __init__(self, path: Path, layout: Layout, hints: Collection[str]) -> None:
        super().__init__(path, layout)
        data, self._faults = prepared(path.read_bytes(), self.name)
        try:
            self._book = fastexcel.read_excel(data)
            title = self._title(hints)
            self._load(title, hints)
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise DataError(
                f"Cannot read {path} as a workbook ({reason}). Save it again as .xlsx with no "
                "password, or rename it to .csv if it is text."
            ) from error
        self._durations = self._duration_columns()
        self._cells = _as_exported(self._cells, self._read_as("float"))
        for name, durations in self._durations.items():
            texts = as_text(durations).zip_with(
                durations.is_not_null(), self._cells[name].alias("")
            )
            self._cells.replace_column(self._cells.get_column_index(name), texts.alias(name))
        if layout.decimal == ",":
            self._cells = _with_commas(self._cells, self._read_as("boolean"))
        if layout.sheet is None and len(self._book.sheet_names) > 1:
            text = f"Read the sheet {title!r} of {path}. "
            self._notes.append(Note("sheet", text, Keyword("sheet"), " names another."))

    def _title(self, hints: Collection[str]) -> str:
        titles = self._book.sheet_names
        if (wanted := self.layout.sheet) is not None:
            known = {str(number): title for number, title in enumerate(titles, 1)}
            known |= {title.casefold(): title for title in titles}
            if str(wanted).casefold() not in known:
                raise DataError(f"{self.name} has {listing('sheet', titles, 20)}, not {wanted!r}.")
            return known[str(wanted).casefold()]
        merits = dict.fromkeys(titles, (False, 0, False))
        for title in titles if len(titles) > 1 else ():
            with suppress(DataError, fastexcel.FastExcelError):
                self._load(title, hints)
                visible = self._sheet.visible == "visible"
                found = sum(map(bool, self.find(hints)))
                merits[title] = (visible, found, min(self._cells.shape) > 1)
        best = max(merits, key=merits.__getitem__)
        # A sheet that cannot be loaded may be the one that is meant, so no other stands in for it.
        rivals = titles[: titles.index(best)] if merits[best][1] else titles
        return next((title for title in rivals if title in self._faults), best)

    def _load(self, title: str, hints: Collection[str]) -> None:
        if title in self._faults:
            raise DataError(f"The sheet {title!r} of {self.name} {self._faults[title]}")
        self._sheet = self._book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        self._cells = self._sheet.to_polars()
        sample = self._cells.head((self.layout.header or 0) + SAMPLE_ROWS).fill_null("").rows()
        self._grid = locate(self.name, self.layout, sample, hints)
        self._set_header(self._grid.header)
        self._cells.columns = self._grid.fields

    def _read_as(self, dtype: fastexcel.DType) -> pl.DataFrame:
        """The cells that convert to a type. Numbers convert to any, and "12" to a float."""
        sheet = self._book.load_sheet(self._sheet.name, header_row=None, skip_rows=0, dtypes=dtype)
        cells = sheet.to_polars()
        cells.columns = self._grid.fields
        return cells

    def _duration_columns(self) -> dict[str, pl.Series]:
        """The columns whose times all lie within a year of the epoch, as durations.

        fastexcel does not tell a duration from a date. Either way, the stored number is kept.
        """
        names = [c.name for c in self._cells if c.alias("").str.contains(_NEAR_EPOCH).any()]
        cells = self._read_as("duration") if names else self._cells
        columns = {name: cells.get_column(name).alias("") for name in names}
        return {name: c for name, c in columns.items() if (c <= timedelta(366)).all()}

    def _blocks(self) -> Iterator[Block]:
        self._done = 1
        block, notes = self._grid.cut(Block(self._cells, np.arange(1, self._cells.height + 1)))
        self._notes += [note for note in notes if note not in self._notes]
        yield block

    def for_workbook(self, block: Block) -> pl.DataFrame:
        """Each cell with the type that it has here, since one column may mix them."""
        dtypes: tuple[fastexcel.DType, ...] = ("float", "boolean", "datetime")
        readings = [self._read_as(dtype)[block.rows - 1] for dtype in dtypes]
        columns, none = {}, pl.Series(dtype=pl.Duration("ms")).clear(self._cells.height)
        for text in block.frame.iter_columns():
            duration = self._durations.get(text.name, none).gather(block.rows - 1)
            others = (reading[text.name].alias("") for reading in readings)
            columns[text.name] = _typed(text.alias(""), duration, *others)
        return pl.DataFrame(columns)


def _as_exported(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """Undo fastexcel's spelling: nine decimals at most, true for TRUE, a time with every date."""
    # As one long series, so that width costs little.
    text, number = (pl.concat([c.alias("") for c in f], rechunk=True) for f in (texts, numbers))
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    boolean = (text.is_in(["true", "false"]) & number.is_not_null()).fill_null(False)
    text = number.cast(pl.String).zip_with(rounded, text.str.to_uppercase().zip_with(boolean, text))
    text = text.str.replace(r"^1899-12-31 ([0-9:.]+)$|^([0-9-]{10}) 00:00:00$", "$1$2")
    n = texts.height
    return pl.DataFrame({name: text.slice(j * n, n) for j, name in enumerate(texts.columns)})


def _with_commas(texts: pl.DataFrame, booleans: pl.DataFrame) -> pl.DataFrame:
    """True numbers with the mark of the typed ones, lest 1.234 be taken for 1234."""
    columns = {}
    for column, boolean in zip(texts, booleans, strict=True):
        text = column.alias("")
        commas = text.str.replace(".", ",", literal=True)
        columns[column.name] = commas.zip_with(boolean.alias("").is_not_null(), text)
    return pl.DataFrame(columns)


def _typed(
    text: pl.Series, duration: pl.Series, number: pl.Series, boolean: pl.Series, date: pl.Series
) -> pl.Series:
    """Text converts to neither a Boolean nor a date, whatever it spells."""
    cells = pl.DataFrame(
        {"number": number, "boolean": boolean, "duration": duration, "date": date, "text": text}
    )
    is_boolean, is_date = pl.col("boolean").is_not_null(), pl.col("date").is_not_null()
    is_number = is_boolean & ~pl.col("text").is_in(["TRUE", "FALSE"])
    typed = pl.struct(
        pl.when(is_number).then("number"),
        pl.when(is_boolean).then("boolean"),
        "duration",
        pl.when(is_date & pl.col("text").str.contains("^[0-9]{4}-")).then("date"),
        "text",
    )
    return cells.select(typed.cast(CELL)).to_series()
