"""Parquet: one file, or a folder of them partitioned as `column=value`.

Arrow does the reading. Polars' reader stops at 2³² rows, and panics on time zones such as +05:30.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from discrim.errors import DataError
from discrim.io.tables.header import column_names
from discrim.io.tables.sheet import BLOCK_CELLS, Block, Layout, Sheet, check_width, member_files
from discrim.util.text import listing

#: How Hive, Spark and pandas name the partition of missing values.
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
#: A time zone that is given as an offset, and not in whole hours. Polars has no such zones.
_FRACTIONAL_OFFSET = re.compile(r"[+-]\d\d:?(?!00)\d\d")
_BUFFER_BYTES = 1 << 16


class ParquetSheet(Sheet):
    """The rows of every file, in the order of their paths. Partition columns come last, as text."""

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        self._files = member_files(path)
        if not self._files:
            raise DataError(f"{path} is a folder with no Parquet files. Name the tables in it.")
        self._n_rows, headers = 0, []
        for file in self._files:
            with _opened(file) as parquet:
                self._n_rows += parquet.metadata.num_rows
                names = parquet.schema_arrow.names
            headers.append(names + list(self._partition(file, names)))
            if odd := sorted(set(headers[-1]) ^ set(headers[0])):
                raise DataError(f"{self._files[0]} and {file} differ in {listing('column', odd)}.")
        self._header = headers[0]
        check_width(len(self._header), self.name)
        if not self._header:
            raise DataError(f"{self.name} is empty.")
        self.columns = column_names(self._header, self)
        self.small = self._n_rows * len(self.columns) <= BLOCK_CELLS

    def _partition(self, file: Path, stored: Collection[str]) -> dict[str, str | None]:
        """The values that a file's folders give to the columns that it does not store."""
        folders = file.relative_to(self.path).parts[:-1]
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        return {
            name: None if value == _MISSING_PARTITION else value
            for name, value in pairs
            if name not in stored
        }

    def _blocks(self) -> Iterator[Block]:
        start = 0
        for frame in self._frames():
            frame.columns, stop = self.columns, start + frame.height
            self.done = stop / self._n_rows if self._n_rows else 1
            yield Block(frame, np.arange(start, stop) + 1)
            start = stop

    def _frames(self) -> Iterator[pl.DataFrame]:
        """Blocks of full size, so that the first is a fair sample even where files are small."""
        size, height, waiting = max(256, BLOCK_CELLS // len(self.columns)), 0, []
        for file in self._files:
            with _opened(file) as parquet:
                batches = parquet.iter_batches(size) if parquet.metadata.num_rows else []
                for batch in batches if self._n_rows else [parquet.schema_arrow.empty_table()]:
                    waiting.append(self._frame(pa.table(batch), file))
                    if (height := height + len(batch)) >= size:
                        yield self._joined(waiting)
                        height, waiting = 0, []
        if waiting:
            yield self._joined(waiting)

    def _joined(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        try:
            return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise DataError(f"The files of {self.name} differ in a column's type.") from error

    def _frame(self, table: Any, file: Path) -> pl.DataFrame:
        """An Arrow table with its partition columns, in the first file's order."""
        for name, value in self._partition(file, table.column_names).items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        if table.column_names != self._header:
            table = table.select(self._header)
        for j, field in enumerate(table.schema):
            if _FRACTIONAL_OFFSET.fullmatch(getattr(field.type, "tz", None) or ""):
                in_utc = table.column(j).cast(pa.timestamp(field.type.unit, "UTC"))
                table = table.set_column(j, field.name, in_utc)
        # Polars needs distinct names, which Parquet does not.
        return pl.DataFrame(table.rename_columns([str(j) for j in range(table.num_columns)]))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (
            OSError,
            pa.ArrowException,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"Cannot read {path} as Parquet: {reason}") from error
