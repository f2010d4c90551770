"""`read_table`: a whole table in memory."""

from dataclasses import dataclass
from operator import iadd
from typing import Any

import numpy as np
import polars as pl

from discrim.data.dataset import Dataset, LabeledRows, Origin
from discrim.data.labels import Labels
from discrim.errors import warn
from discrim.io.tables.cells import as_text
from discrim.io.tables.files import Files, training_files
from discrim.io.tables.opening import Paths, Progress
from discrim.io.tables.roles import EMPTY, Column, ColumnList, ColumnSpec
from discrim.io.tables.sheet import Layout
from discrim.io.tables.training import Rows
from discrim.util.arrays import Array
from discrim.util.text import listing


@dataclass(frozen=True, eq=False, repr=False)
class Table(Dataset):
    """The usable rows of a table. It unpacks as `X, y`.

    Examples
    --------
    >>> table = discrim.read_table("examples/wine.csv", label="cultivar")
    >>> discrim.fit(table, "lda").classes.tolist()
    ['A', 'B', 'C']
    """

    #: The features: a Polars frame, or an array for a .npy file.
    X: Any
    #: The labels: integers if all are whole numbers, else text. None if no column was named.
    y: Any
    features: tuple[str, ...]
    label: str | None
    weights: Array | None
    groups: Array | None
    #: Each row's identifier: from the column `id_column`, or else its row number.
    ids: Array
    id_column: str | None
    #: Each row's number in its file, as a spreadsheet counts.
    rows: Array
    #: The reason for each column that was left out.
    left_out: dict[str, str]
    #: How many rows were left out for a missing value.
    n_missing: int
    #: How the file was read and what was left out, in words.
    notes: tuple[str, ...]

    def _labeled_rows(self) -> LabeledRows:
        origin = Origin(self.label, self.notes, self.id_column or "file row", self.ids.take)
        return LabeledRows(self.X, self.y, self.weights, self.groups, origin=origin)

    def __repr__(self) -> str:
        head = f"Table of {len(self.rows):,} rows, with {listing('feature', self.features)}"
        return "\n".join([head, *self.notes])


def read_table(
    path: Paths,
    label: Column | None = None,
    *,
    features: ColumnList | None = None,
    exclude: ColumnList | None = None,
    weights: Column | None = None,
    groups: Column | None = None,
    progress: Progress | None = None,
    **layout: Any,
) -> Table:
    """Read features and labels from CSV, TSV or text (gzipped too), xlsx, Parquet or .npy.

    A column goes by its name, in any letter case, or by its number from 1. Rows that lack a
    label or a feature are left out, and the result's `notes` say so.

    Parameters
    ----------
    path : path or list of paths
        A file, several files with the same columns, or "-" for standard input.
    label : str or int, optional
        The column of classes.
    features : str, int or list, optional
        The feature columns. The default is the numeric ones, less row identifiers.
    exclude : str, int or list, optional
        Columns to leave out.
    weights : str or int, optional
        A column that says how many times each row counts.
    groups : str or int, optional
        A column that marks rows which are not independent.
    progress : callable, optional
        Called with how many files have been read, in fractions too, and their number.
    **layout
        What the file itself does not settle: `sheet`, `encoding`, `separator`, `decimal`,
        `header` (its row from 1, or 0 for none), `skip` (row numbers) and `labels` (the label
        file of a .npy array).

    Returns
    -------
    Table
        It unpacks as X, y, and serves wherever they do.

    Examples
    --------
    >>> table = discrim.read_table("examples/wine.csv", label="cultivar")
    >>> table.X.shape
    (178, 13)
    """
    request = ColumnSpec(label, features, exclude, weights, groups)
    with training_files(path, request, Layout(**layout), progress=progress) as files:
        table = _table(files, all_rows(files))
    warn(files.warnings)
    return table


def all_rows(files: Files) -> list[Rows]:
    """Every block, with only those of its own columns that are not features."""
    return files.fold(
        lambda rows: [rows._replace(block=rows.block.without(files.reader.schema.features))], iadd
    )


def joined(parts: list[Any]) -> Any:
    """The labels, groups or weights of several blocks as one array, or None if there are none."""
    if parts[0] is None:
        return None
    return np.concatenate([p.decoded() if isinstance(p, Labels) else p for p in parts])


def _table(files: Files, parts: list[Rows]) -> Table:
    schema, first = files.reader.schema, parts[0].X
    X: Any = np.concatenate([part.X.values for part in parts])
    if first.names is None:
        X = X.astype(np.float32) if np.all(first.is_float32) else X
    else:
        types = (pl.Float32 if single else pl.Float64 for single in np.ravel(first.is_float32))
        X = pl.DataFrame(list(map(pl.Series, first.names, X.T, types)))
    y, weights, groups = (joined([part[i] for part in parts]) for i in (1, 2, 3))
    rows = np.concatenate([part.block.rows for part in parts])
    id_column, ids = _identifiers(files, parts)
    return Table(
        X,
        y,
        schema.features,
        files.reader.roles.label,
        weights,
        groups,
        ids,
        id_column,
        rows,
        schema.left_out,
        files.profile.n_missing,
        tuple(files.notes),
    )


def _identifiers(files: Files, parts: list[Rows]) -> tuple[str | None, Array]:
    """The first spare column that tells the rows apart, or else the row numbers."""
    roles, schema = files.reader.roles, files.reader.schema
    for name in parts[0].block.frame.columns:
        if name in (roles.label, roles.weights) or schema.left_out.get(name) == EMPTY:
            continue
        cells = pl.concat([as_text(part.block.frame.get_column(name)) for part in parts])
        cells = cells.str.strip_chars().fill_null("")
        measured = cells.str.contains(r"^-?[0-9]*[.,][0-9]+$").any()
        if not measured and cells.n_unique() >= 0.95 * len(cells):
            return name, cells.to_numpy()
    if len(files.paths) == 1:
        return None, np.concatenate([part.block.rows for part in parts])
    return None, np.array([f"{p.file}:{row}" for p in parts for row in p.block.rows], dtype=object)
