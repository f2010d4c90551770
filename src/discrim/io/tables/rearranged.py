"""Tables whose samples are columns, and tables whose labels are in another file."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from discrim.errors import DataError
from discrim.io.tables.cells import as_text, is_typed_number
from discrim.io.tables.header import SAMPLE_ROWS, locate
from discrim.io.tables.sheet import Block, Dialect, Layout, Sheet, check_width
from discrim.io.tables.text import TextSheet
from discrim.io.tables.typed import mapped_array


class TransposedSheet(Sheet):
    """The columns of another table as rows, which are numbered as those columns are.

    The layout's `header` and `skip` count the rows of the file itself.
    """

    small = True

    def __init__(self, original: Sheet, hints: Collection[str]) -> None:
        super().__init__(original.path, original.layout)
        self.positional = self.only_features = original.positional
        frames, height = [], 0
        for block in original.blocks():
            check_width(height := height + block.frame.height, f"{self.name}, once transposed,")
            frames.append(block.frame)
        frame, named = pl.concat(frames), original.header.named
        if named or not all(map(is_typed_number, frame.dtypes)):
            top = ([cell] if named else [] for cell in original.header.cells)
            columns = (
                pl.concat([pl.Series(cell, dtype=pl.String), as_text(column)])
                for cell, column in zip(top, frame.iter_columns(), strict=True)
            )
            frame = pl.DataFrame(dict(zip(map(str, range(frame.width)), columns, strict=True)))
        if frame.is_empty():
            raise DataError(f"{self.name} is empty.")
        self._cells = frame.transpose()
        sample = [[str(cell or "") for cell in row] for row in self._cells.head(SAMPLE_ROWS).rows()]
        layout = Layout(header=0 if self.positional else None)
        self._grid = locate(
            self.name, layout, [["0"] * height] if self.positional else sample, hints
        )
        self._set_header(self._grid.header)
        self._cells.columns = self._grid.fields
        self.notation, self._dialect, self._done = original.notation, original.dialect, 1

    @property
    def dialect(self) -> Dialect:
        """That of the file."""
        return replace(self._dialect, decimal=self.notation.decimal or ".")

    def blocks(self) -> Iterator[Block]:
        """The rows, in one block. Those of the file that are skipped have already gone."""
        return self._blocks()

    def _blocks(self) -> Iterator[Block]:
        yield self._grid.cut(Block(self._cells, np.arange(1, self._cells.height + 1)))[0]


class LabeledSheet(Sheet):
    """Another table with a last column of labels: one for each row, skipped rows included."""

    def __init__(self, table: Sheet, labels: Path) -> None:
        super().__init__(table.path, table.layout)
        self._table, self.notation = table, table.notation
        self.positional, self.only_features = table.positional, table.only_features
        try:
            self._labels = _read_labels(labels, sum(len(b.rows) for b in table._blocks()))
            self._set_header(table.header._replace(cells=[*table.header.cells, "label"]))
        except BaseException:
            self.close()
            raise
        self.label, self.small = self.columns[-1], table.small

    @property
    def done(self) -> float | None:
        """That of the table."""
        return self._table.done

    @property
    def notes(self) -> list[str]:
        """Those of the table."""
        return self._table.notes

    @property
    def dialect(self) -> Dialect:
        """That of the table."""
        return replace(self._table.dialect, decimal=self.notation.decimal or ".")

    def expect_numbers(self, columns: Iterable[str]) -> None:
        """Let the table parse these columns, unless that would misread decimal commas."""
        self._table.expect_numbers(columns if self.notation.decimal == "." else ())

    def close(self) -> None:
        """Close the table."""
        self._table.close()

    def blocks(self) -> Iterator[Block]:
        """The rows from the top. In a transposed table, no more of them are to be skipped."""
        return self._blocks() if self.layout.transpose else super().blocks()

    def _blocks(self) -> Iterator[Block]:
        self._table.expect_numbers(())
        start = 0
        for block in self._table._blocks():
            labels = self._labels.slice(start, len(block.rows)).alias(self.columns[-1])
            yield Block(block.frame.hstack([labels]), block.rows)
            start += len(block.rows)


def _read_labels(path: Path, n_rows: int) -> pl.Series:
    """Labels from a .npy file, or from one column of text with or without a header."""
    if path.suffix.lower() == ".npy":
        values = mapped_array(path)
        labels = pl.Series(np.array(values, str if values.dtype.kind in "SV" else None).ravel())
    else:
        with closing(TextSheet(path, Layout(header=0, separator="\x1f"), ())) as sheet:
            labels = pl.concat([block.frame.to_series() for block in sheet.blocks()])
        titled = len(labels) == n_rows + 1 and labels[0] not in labels[1:]
        labels = labels[1:] if titled else labels
    if len(labels) != n_rows:
        raise DataError(f"{path} has {len(labels):,} labels for {n_rows:,} rows.")
    return labels
