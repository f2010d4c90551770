"""Parquet: one file, or a folder of them partitioned as `column=value`.

Arrow does the reading. Polars' reader stops at 2³² rows, and panics on time zones such as +05:30.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from discrim.data.schema import Schema
from discrim.errors import DataError
from discrim.io.tables.sheet import (
    BLOCK_CELLS,
    Block,
    Header,
    Layout,
    Sheet,
    is_element,
    member_files,
)
from discrim.util.text import listing

#: How Hive, Spark and pandas name the partition of missing values.
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
#: A time zone that is given as an offset, and not in whole hours. Polars has no such zones.
_FRACTIONAL_OFFSET = re.compile(r"[+-]\d\d:?(?!00)\d\d")
_BUFFER_BYTES = 1 << 16


class ParquetSheet(Sheet):
    """The rows of every file, in the order of their paths. Partition columns come last, as text.

    A column of vectors becomes one column for each element, unless `inputs` has no use for it.
    """

    def __init__(self, path: Path, layout: Layout, inputs: Schema | None) -> None:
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
        self._stored = headers[0]
        self._lengths = _vector_lengths(self._files, inputs.features if inputs else None)
        elements = {name: [f"{name}[{j}]" for j in range(n)] for name, n in self._lengths.items()}
        self._set_header(Header([c for name in self._stored for c in elements.get(name, [name])]))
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
            self._done = stop / self._n_rows if self._n_rows else 1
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
        if table.column_names != self._stored:
            table = table.select(self._stored)
        for j, field in enumerate(table.schema):
            if _FRACTIONAL_OFFSET.fullmatch(getattr(field.type, "tz", None) or ""):
                in_utc = table.column(j).cast(pa.timestamp(field.type.unit, "UTC"))
                table = table.set_column(j, field.name, in_utc)
        # Polars needs distinct names, which Parquet does not.
        frame = pl.DataFrame(table.rename_columns([str(j) for j in range(table.num_columns)]))
        if not self._lengths:
            return frame
        pairs = zip(self._stored, frame.iter_columns(), strict=True)
        columns = (part for name, column in pairs for part in self._elements(name, column))
        return pl.DataFrame({str(j): column for j, column in enumerate(columns)})

    def _elements(self, name: str, column: pl.Series) -> list[pl.Series]:
        """The columns of a column of vectors. Any other column stands for itself."""
        if (length := self._lengths.get(name)) is None:
            return [column]
        inner = cast(pl.List, column.dtype).inner
        try:
            vectors = column.cast(pl.Array(inner, length))
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f"The lists in column {name!r} of {self.name} do not all have {length:,} values."
            ) from error
        return vectors.arr.to_struct().struct.unnest().get_columns()


def _vector_lengths(files: Sequence[Path], features: Sequence[str] | None) -> dict[str, int]:
    """The list columns whose first rows hold numbers, equally many in each, and how many."""
    with _opened(files[0]) as parquet:
        names = [
            field.name
            for field in parquet.schema_arrow
            if _is_list_of_numbers(field.type)
            if not features or any(is_element(feature, field.name) for feature in features)
        ]
        first = next(parquet.iter_batches(256, columns=names), None) if names else None
    if first is None:
        return {}
    sizes = {name: pl.Series(first[name].value_lengths()).drop_nulls().unique() for name in names}
    return {name: size[0] for name, size in sizes.items() if len(size) == 1 and size[0] > 1}


def _is_list_of_numbers(kind: Any) -> bool:
    types = pa.types
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(
        is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))
    )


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
