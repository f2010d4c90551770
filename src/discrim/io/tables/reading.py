"""`read_table`: a whole table in memory."""

from dataclasses import dataclass, replace
from operator import iadd
from typing import Any

import numpy as np
import polars as pl

from discrim.data.dataset import Dataset, LabeledRows, Origin
from discrim.data.labels import Labels
from discrim.data.predictors import EMPTY
from discrim.data.schema import Schema
from discrim.errors import Note, warn
from discrim.io.tables.cells import as_text
from discrim.io.tables.features import concatenate_features
from discrim.io.tables.opening import Paths, Progress
from discrim.io.tables.roles import Column, ColumnList, ColumnSpec
from discrim.io.tables.sheet import Layout
from discrim.io.tables.table_profile import RowCounts
from discrim.io.tables.training import Files, Rows, training_files
from discrim.registry import OPTIONS
from discrim.util.arrays import Array
from discrim.util.text import listing


@dataclass(frozen=True, eq=False, repr=False)
class Table(Dataset):
    """The usable rows of a table. It unpacks as `X, y`.

    `X` and `y` hold the complete rows, which every method takes. Pass the table itself to `fit` or
    `report`, and a method that can use incomplete rows gets those too.

    Examples
    --------
    >>> table = discrim.read_table("examples/wine.csv", label="cultivar")
    >>> discrim.fit(table, "lda").classes.tolist()
    ['A', 'B', 'C']
    """

    #: The features: a Polars frame of numeric and categorical columns, or a .npy file's array.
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
    #: The table with the rows that lack some number as well, or None if there are no such rows.
    with_incomplete: "Table | None" = None
    #: The warnings for whoever takes the complete rows and leaves the others.
    _warnings: tuple[Note, ...] = ()

    def _labeled_rows(self) -> LabeledRows:
        origin = Origin(self.label, self.notes, self.id_column or "file row", self.ids.take)
        rows = LabeledRows(
            self.X, self.y, self.weights, self.groups, origin=origin, notes=self._warnings
        )
        if self.with_incomplete is None:
            return rows
        return rows._replace(with_incomplete=self.with_incomplete._labeled_rows())

    def __repr__(self) -> str:
        head = f"Table of {len(self.rows):,} rows, with {listing('feature', self.features)}"
        lines = [head, *self.notes]
        if self.with_incomplete is not None:
            n_rows = len(self.with_incomplete.rows)
            lines.append(f"A method that can use incomplete rows gets {n_rows:,} rows.")
        return "\n".join(lines)


def read_table(
    path: Paths,
    label: Column | None = None,
    *,
    features: ColumnList | None = None,
    exclude: ColumnList | None = None,
    weights: Column | None = None,
    groups: Column | None = None,
    categorical: ColumnList | None = None,
    missing: str | None = None,
    inputs: Schema | None = None,
    progress: Progress | None = None,
    **layout: Any,
) -> Table:
    """Read features and labels from a table in a file.

    The formats are delimited text (gzipped too), workbooks, Parquet, SPSS, Stata, SAS, ARFF, libsvm
    and .npy. A column goes by its name, in any letter case, or by its number from 1. The result's
    `notes` say which columns and rows were left out.

    Parameters
    ----------
    path : path or list of paths
        A file, several files with the same columns, or "-" for standard input.
    label : str or int, optional
        The column of classes.
    features : str, int or list, optional
        The feature columns. The default is all but identifiers, dates, remarks and free text.
    exclude : str, int or list, optional
        Columns to leave out.
    weights : str or int, optional
        A column that says how many times each row counts.
    groups : str or int, optional
        A column that marks rows which are not independent. The default is an identifier that
        repeats, if there is one.
    categorical : str, int or list, optional
        Columns to take as categorical, whatever they hold.
    missing : {"use", "drop", "error"}, optional
        Whether rows that lack a number are kept with NaN, left out or refused. By default they are
        left out of `X` and `y`, but reach a fit to the table itself if its method can use them.
    inputs : Schema, optional
        A model's `inputs`. The features are then that model's, numeric or categorical as there.
    progress : callable, optional
        Called with how many files have been read, in fractions too, and their number.
    **layout
        What the file itself does not settle: `sheet`, `encoding`, `separator`, `decimal`,
        `header` (its row from 1, or 0 for none), `skip` (row numbers), `labels` (a file with one
        label for each row), `transpose` (the samples are columns), `na` (more marks of a missing
        cell) and `keep_codes` (numbers such as -999 are never missing).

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
    if missing is not None:
        OPTIONS["missing"].values.checked("missing", missing)
    spec = ColumnSpec(label, features, exclude, weights, groups, categorical, inputs)
    with training_files(path, spec, Layout(**layout), missing or "use", progress=progress) as files:
        parts = all_rows(files)
    table, counts = _table(files, parts, files.counts), files.counts
    profile, roles = files.profile, files.reader.roles
    warnings = profile.warnings(counts, files.reader.schema, roles)
    if missing is None and profile.complete.n_kept < counts.n_kept:
        complete = _table(files, [part.where(part.X.complete) for part in parts], profile.complete)
        deferred = [w for w in profile.row_warnings(profile.complete, roles) if w not in warnings]
        table = replace(complete, with_incomplete=table, _warnings=tuple(deferred))
    warn(warnings)
    return table


def all_rows(files: Files) -> list[Rows]:
    """Every block, with only those of its own columns that are not features."""
    return files.fold(
        lambda rows: [rows._replace(block=rows.block.without(files.reader.schema.features))], iadd
    )


def joined(parts: list[Rows]) -> list[Any]:
    """The features, labels, weights and groups of several blocks, with None for absent ones."""

    def column(pieces: list[Any]) -> Array | None:
        if pieces[0] is None:
            return None
        return np.concatenate([p.decoded() if isinstance(p, Labels) else p for p in pieces])

    features, *others = (list(pieces) for pieces in zip(*parts, strict=True))
    return [concatenate_features(features), *map(column, others[:3])]


def _table(files: Files, parts: list[Rows], counts: RowCounts) -> Table:
    roles, schema = files.reader.roles, files.reader.schema
    features, y, weights, groups = joined(parts)
    if features.positional and not features.categories:
        X = features.numbers.astype(np.float32) if features.is_float32.all() else features.numbers
    else:
        X = features.to_frame(roles.model_names)
    id_column, ids = _identifiers(files, parts)
    return Table(
        X,
        y,
        roles.model_names or schema.features,
        roles.label,
        weights,
        groups,
        ids,
        id_column,
        rows=np.concatenate([part.block.rows for part in parts]),
        left_out=schema.left_out,
        n_missing=counts.n_missing,
        notes=files.notes(counts),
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
