"""`fit_table`: a fit to files of any size, in memory that does not grow with their rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from discrim.backends.dispatch import expecting_bytes
from discrim.data.sources import Batch, as_batch, has_rows
from discrim.errors import DataError, Keyword, warn
from discrim.fitting.fit import check_uses_groups, fit
from discrim.fitting.merging import update as update_model
from discrim.io.tables.files import Files, training_files
from discrim.io.tables.opening import Paths, Progress, total_bytes
from discrim.io.tables.reading import all_rows, joined
from discrim.io.tables.roles import Column, ColumnSpec, misplaced
from discrim.io.tables.sheet import Layout, folded
from discrim.io.tables.training import Rows
from discrim.model.model import Model, as_model
from discrim.settings import Settings, as_settings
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
    request = ColumnSpec(label, **_taken(options, ColumnSpec))
    layout = Layout(**_taken(options, Layout))
    if update is None:
        settings = as_settings(method or "auto", **options)
        if request.groups is not None:
            check_uses_groups(settings)
    else:
        if method or any(options.values()) or request.groups is not None:
            raise DataError("An update keeps the model's settings, so it takes no method options.")
        update = as_model(update)
        request = replace(request, features=request.features or update.features)
    text = update is not None and update.classes.dtype.kind in "OU"
    with training_files(
        path, request, layout, text_labels=text, scheduler=scheduler, progress=progress
    ) as files:
        if files.reader.roles.label is None:
            raise _no_label(files)
        with expecting_bytes(total_bytes(files.paths)), _blaming_missing_rows(files):
            model = _fit(files, settings, options) if update is None else _update(update, files)
    warn(files.warnings)
    found, (roles, schema) = files.profile, (files.reader.roles, files.reader.schema)
    return TableFit(
        model, roles.label, found.n_rows, found.n_missing, schema.left_out, (*files.notes,)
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
        if not 0 < files.profile.n_rows < files.profile.n_missing:
            raise
        raise DataError(
            *error.args, " ", files.profile.missing_note(len(files.paths) > 1)
        ) from error


def _fit(files: Files, settings: Settings, options: dict[str, Any]) -> Model:
    hold = files.small or settings.spec.needs_rows
    return fit(
        _one_batch(all_rows(files)) if hold else _Streamed(files), method=settings.method, **options
    )


def _update(model: Model, files: Files) -> Model:
    columns, features = files.reader.schema.features, model.features
    if features is None or len(features) != len(columns):
        return update_model(model, _Streamed(files))
    return update_model(model, _Streamed(files, _matched(columns, features)))


def _matched(columns: Sequence[str], features: Sequence[str]) -> dict[str, int]:
    """Each feature's position among as many columns: by name, or in order if names differ."""
    exact = {name: j for j, name in enumerate(columns)}
    loose = {folded(name): j for name, j in exact.items()}
    found = {name: exact.get(name, loose.get(folded(name), -1)) for name in features}
    if sorted(found.values()) == list(range(len(columns))):
        return found
    if crossed := misplaced(columns, features):
        raise DataError(
            f"The features given are not all the model's, so they go by position, but the model "
            f"has {listing('column', crossed)} in another position. Give them in the order of "
            f"its {listing('feature', features, 12)}."
        )
    return {name: j for j, name in enumerate(features)}


def _one_batch(parts: list[Rows]) -> Batch:
    X = replace(parts[0].X, values=np.concatenate([part.X.values for part in parts]))
    return as_batch(X, *(joined([part[i] for part in parts]) for i in (1, 2, 3)))


@dataclass(frozen=True)
class _Streamed:
    """Files as a source of batches."""

    files: Files
    #: The features of the batches, each with its position among the files' own.
    positions: dict[str, int] | None = None

    def reduce(self, summarize: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        return self.files.fold(partial(_summarize, summarize, self.positions), combine)


def _summarize(
    summarize: Callable[[Batch], T], positions: dict[str, int] | None, rows: Rows
) -> T | None:
    X = rows.X
    if positions is not None:
        order = list(positions.values())
        single = np.asarray(X.is_float32)[order]
        X = replace(X, values=X.values[:, order], names=tuple(positions), is_float32=single)
    batch = as_batch(X, rows.y, rows.weights, rows.groups)
    return summarize(batch) if has_rows(batch) else None
