"""`fit_table`: a fit to files of any size, in memory that does not grow with their rows."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from discrim.backends.dispatch import expecting_bytes
from discrim.data.dataset import Dataset, LabeledRows, Origin
from discrim.data.sources import Batch, Source, as_batch, has_rows
from discrim.errors import DataError, Keyword, warn
from discrim.fitting.fit import fit
from discrim.fitting.merging import update as update_model
from discrim.io.tables.opening import Paths, Progress, total_bytes
from discrim.io.tables.reading import all_rows, joined
from discrim.io.tables.roles import Column, ColumnSpec
from discrim.io.tables.sheet import Layout
from discrim.io.tables.training import Files, Rows, training_files
from discrim.model.model import Model, as_model
from discrim.settings import Settings, as_settings
from discrim.util.arrays import Array
from discrim.util.text import listing

T = TypeVar("T")


@dataclass(frozen=True)
class TableFit:
    """A model, and what its fit used of the files.

    Examples
    --------
    >>> found = discrim.fit_table("examples/wine.csv", "cultivar", "lda")
    >>> found.n_rows, found.n_missing
    (178, 0)
    """

    model: Model
    label: str | None
    #: How many rows were used, and how many were left out for a missing value.
    n_rows: int
    n_missing: int
    #: The reason for each column that was left out.
    left_out: dict[str, str]
    #: How the files were read and what was left out, in words.
    notes: tuple[str, ...]


def fit_table(
    path: Paths,
    label: Column | None = None,
    method: str | None = None,
    *,
    update: Any = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> TableFit:
    """Fit a classifier to tables, a block at a time. The perceptron and `exact` hold every row.

    Parameters
    ----------
    path : path or list of paths
        As for `read_table`.
    label : str or int, optional
        The column of classes.
    method : str, optional
        As for `fit`. The default is "auto".
    update : Model, optional
        A model to add these rows to. It keeps its features and settings.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers each take whole files.
    progress : callable, optional
        As for `read_table`.
    **options
        Those of `read_table` and of `fit`.

    Returns
    -------
    TableFit
        The model, and what was used of the files.

    Examples
    --------
    >>> found = discrim.fit_table("examples/wine.csv", "cultivar", "lda")
    >>> found.model.method
    'lda'
    """
    spec = ColumnSpec(label, **_taken(options, ColumnSpec))
    layout = Layout(**_taken(options, Layout))
    missing = None if update is None else options.pop("missing", None)
    if update is None:
        settings = as_settings(method or "auto", **options)
    else:
        if method or any(options.values()) or spec.categorical or spec.groups is not None:
            raise DataError("An update keeps the model's settings, so it takes no method options.")
        update = as_model(update)
        spec = replace(spec, inputs=update.inputs)
        settings = update.settings
        missing = missing or ("use" if update.takes_missing else None)
    text = update is not None and update.classes.dtype.kind in "OU"
    with training_files(
        path,
        spec,
        layout,
        missing or settings["missing"],
        text_labels=text,
        scheduler=scheduler,
        progress=progress,
    ) as files:
        if files.reader.roles.label is None:
            raise _no_label(files)
        with expecting_bytes(total_bytes(files.paths)), _blaming_missing_rows(files):
            if update is None:
                model = _fit(files, settings, options)
            else:
                model = update_model(update, _Streamed.of(files))
    counts, roles, schema = files.counts, files.reader.roles, files.reader.schema
    warn(files.profile.warnings(counts, schema, roles))
    return TableFit(
        model, roles.label, counts.n_kept, counts.n_missing, schema.left_out, files.notes(counts)
    )


def _taken(options: dict[str, Any], kind: type) -> dict[str, Any]:
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _no_label(files: Files) -> DataError:
    if files.paths[0].suffix.lower() == ".npy":
        return DataError("Name the array's file of labels with ", Keyword("labels"), ".")
    columns = listing("column", files.reader.roles.columns, 20)
    return DataError(
        "Name the column of classes with ", Keyword("label"), f". The table has {columns}."
    )


@contextmanager
def _blaming_missing_rows(files: Files) -> Iterator[None]:
    """A fit's refusal speaks of the rows that it got. If those were few, name the others."""
    try:
        yield
    except DataError as error:
        if not 0 < files.counts.n_kept < files.counts.n_missing:
            raise
        raise DataError(*error.args, " ", files.counts.note(len(files.paths) > 1)) from error


def _fit(files: Files, settings: Settings, options: dict[str, Any]) -> Model:
    """Fit the rows as one batch if they are few or the method needs them all, else by blocks."""
    options = options | {"method": settings.method}
    if files.small or settings.spec.needs_rows:
        features, *others = joined(all_rows(files))
        return fit(_InFiles(as_batch(features.for_model(), *others), files), **options)
    return fit(_InFiles(_Streamed.of(files), files), **options)


@dataclass(frozen=True)
class _InFiles(Dataset):
    """The rows of some files, which messages name by their numbers there."""

    source: Source
    files: Files

    def _labeled_rows(self) -> LabeledRows:
        return LabeledRows(self.source, origin=Origin(id_heading="file row", ids=self._numbers))

    def _numbers(self, positions: Array) -> Array:
        """This reads the files again, which only a fit that has found a stray cell needs."""
        return np.concatenate(self.files.fold(_row_numbers, operator.add))[positions]


def _row_numbers(rows: Rows) -> list[Array]:
    return [rows.block.rows]


@dataclass(frozen=True)
class _Streamed:
    """Files as a source of batches."""

    files: Files
    #: Whether any column is categorical, or may yet prove to be.
    has_levels: bool

    @classmethod
    def of(cls, files: Files) -> "_Streamed":
        return cls(files, bool(files.reader.schema.categorical) or files.reader.may_find_levels)

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        names = self.files.reader.roles.model_names
        summary = self.files.fold(partial(_summarize, summarize, names), combine)
        if (late := self.files.reader.schema.categorical) and not self.has_levels:
            columns = listing("column", sorted(late))
            raise DataError(
                f"The first rows have no categories in {columns}, but later rows do. Name that in ",
                Keyword("categorical"),
                " or in ",
                Keyword("exclude"),
                ".",
            )
        return summary


def _summarize(
    summarize: Callable[[Batch], T], names: Sequence[str] | None, rows: Rows
) -> T | None:
    batch = as_batch(rows.X.for_model(names), rows.y, rows.weights, rows.groups)
    return summarize(batch) if has_rows(batch) else None
