"""NumPy arrays, with a file of labels."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from discrim.data.matrix import gen_batches
from discrim.errors import DataError
from discrim.io.tables.header import column_names
from discrim.io.tables.sheet import BLOCK_CELLS, Block, Layout, Sheet, check_width
from discrim.io.tables.text import TextSheet
from discrim.util.arrays import Array


class ArraySheet(Sheet):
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
        header = [""] * values.shape[1] + ["label"] * bool(self.label)
        if not header:
            raise DataError(f"{self.name} is empty.")
        self._n_rows, self.columns = len(values), column_names(header, self)
        self.small = len(values) * len(header) <= BLOCK_CELLS

    def _blocks(self) -> Iterator[Block]:
        size = max(256, BLOCK_CELLS // len(self.columns))
        for rows in gen_batches(self._n_rows, size) or [slice(0, 0)]:
            frame = self._slice(rows)
            frame.columns = self.columns
            self.done = rows.stop / self._n_rows if self._n_rows else 1
            yield Block(frame, np.arange(rows.start, rows.stop) + 1)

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
