"""Files whose columns have types: Parquet, and NumPy arrays with a file of labels."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.inputs.matrix import spans
from discrim.io.tables.header import column_names
from discrim.io.tables.sheet import BLOCK_CELLS, Block, Layout, Sheet, check_width
from discrim.io.tables.text import TextSheet


class _Sliced(Sheet):
    """A table of known shape, any run of whose rows can be read."""

    def _set_shape(self, n_rows: int, header: list[str]) -> None:
        check_width(len(header), self.name)
        if not header:
            raise DataError(f"{self.name} is empty.")
        self._n_rows, self.columns = n_rows, column_names(header, self)
        self.small = n_rows * len(header) <= BLOCK_CELLS

    def _slice(self, rows: slice) -> pl.DataFrame:
        raise NotImplementedError

    def _blocks(self, numeric: Collection[str]) -> Iterator[Block]:
        size = max(256, BLOCK_CELLS // len(self.columns))
        for rows in spans(self._n_rows, size) or [slice(0, 0)]:
            frame = self._slice(rows)
            frame.columns = self.columns
            self.done = rows.stop / self._n_rows if self._n_rows else 1
            yield Block(frame, np.arange(rows.start, rows.stop) + 1)


class ParquetSheet(_Sliced):
    """A Parquet file."""

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        path.stat()
        with self._reading():
            self._scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            n_rows = self._scan.select(pl.len()).collect().item()
            self._set_shape(n_rows, self._scan.collect_schema().names())

    def _slice(self, rows: slice) -> pl.DataFrame:
        with self._reading():
            return self._scan.slice(rows.start, rows.stop - rows.start).collect()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"Cannot read {self.name} as Parquet: {reason}") from error


class ArraySheet(_Sliced):
    """A .npy file of rows by features. Its labels, if any, become a last column."""

    named, positional = False, True

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        values = _mapped(path)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise DataError(
                f"{path} must hold numbers, rows by features, not {values.dtype} of shape "
                f"{values.shape}."
            )
        self._labels = None if layout.labels is None else _labels(Path(layout.labels), len(values))
        self.label = None if self._labels is None else "label"
        check_width(values.shape[1], self.name)
        self._set_shape(len(values), [""] * values.shape[1] + ["label"] * bool(self.label))

    def _slice(self, rows: slice) -> pl.DataFrame:
        # Mapping the file afresh lets the pages of earlier blocks go.
        values = _mapped(self.path)[rows]
        dtype = np.float32 if values.dtype.char == "f" else np.float64
        frame = pl.from_numpy(np.array(values, dtype, order="F"), orient="row")
        return frame if self._labels is None else frame.hstack([self._labels[rows]])


def _mapped(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise DataError(f"Cannot read {path} as a NumPy array: {error}.") from error


def _labels(path: Path, n_rows: int) -> pl.Series:
    """Labels from a .npy file, or from one column of text with or without a header."""
    if path.suffix.lower() == ".npy":
        values = _mapped(path)
        labels = pl.Series(np.array(values, str if values.dtype.kind in "SV" else None).ravel())
    else:
        with closing(TextSheet(path, Layout(header=0, separator="\x1f"), ())) as sheet:
            labels = pl.concat([block.frame.to_series() for block in sheet.blocks()])
        titled = len(labels) == n_rows + 1 and labels[0] not in labels[1:]
        labels = labels[1:] if titled else labels
    if len(labels) != n_rows:
        raise DataError(f"{path} has {len(labels):,} labels for {n_rows:,} rows.")
    return labels.alias("label")
