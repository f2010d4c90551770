"""`fit_table`: a fit to files of any size, in memory that does not grow with their rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from discrim.engine.choice import one_pass_over
from discrim.fitting.fit import fit
from discrim.fitting.merging import update as update_model
from discrim.inputs.errors import DataError, listing
from discrim.inputs.sources import Batch, as_batch, has_rows
from discrim.io.tables.cells import whole
from discrim.io.tables.files import Files, training_files
from discrim.io.tables.opening import Paths, Progress, total_bytes
from discrim.io.tables.plan import Column, Request, misplaced
from discrim.io.tables.reading import all_rows, joined
from discrim.io.tables.sheet import Layout, folded
from discrim.io.tables.training import Rows
from discrim.methods.table import METHODS, as_settings, needs_tuning
from discrim.model.model import Model, as_model

T = TypeVar("T")


@dataclass(frozen=True)
class TableFit:
    """A model, and what its fit used of the files."""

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
    calibrate: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> TableFit:
    """Fit a classifier to tables, a block at a time. The perceptron and `exact` hold every row.

    Args:
        path: As for `read_table`.
        label: The column of classes.
        method: As for `fit`. The default is "auto".
        update: A model to add these rows to. It keeps its features and settings.
        calibrate: As for `fit`.
        scheduler: The address of a Dask scheduler, whose workers each take whole files.
        progress: As for `read_table`.
        **options: Those of `read_table`, `priors`, and the method's own.
    """
    request = Request(label, **_taken(options, Request))
    layout = Layout(**_taken(options, Layout))
    if update is None:
        job = _fit_job(method or "auto", request, calibrate, options)
    else:
        if method or calibrate or options or request.groups is not None:
            raise DataError("An update keeps the model's settings, so it takes no method options.")
        update = as_model(update)
        request = replace(request, features=request.features or update.features)
        job = partial(_update, update)
    text = update is not None and update.classes.dtype.kind in "OU"
    with training_files(
        path, request, layout, text_labels=text, scheduler=scheduler, progress=progress
    ) as files:
        if files.reader.roles.label is None:
            raise _no_label(files)
        with one_pass_over(total_bytes(files.paths)):
            model = files.settle(partial(job, files))
    found, (roles, plan) = files.findings, (files.reader.roles, files.reader.plan)
    return TableFit(
        model, roles.label, found.n_rows, found.n_missing, plan.left_out, (*files.notes,)
    )


def _taken(options: dict[str, Any], kind: type) -> dict[str, Any]:
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _no_label(files: Files) -> DataError:
    if files.paths[0].suffix.lower() == ".npy":
        return DataError("Name the array's file of labels with --labels.")
    columns = listing("column", files.reader.roles.columns, 20)
    return DataError(f"Name the column of classes with --label. The table has {columns}.")


def _fit_job(
    method: str, request: Request, calibrate: bool, options: dict[str, Any]
) -> Callable[[Files], Model]:
    """Check the settings before any file is read."""
    settings = as_settings(method, **options)
    if request.groups is not None and not (calibrate or needs_tuning(settings)):
        raise DataError("--groups shapes the folds of auto, rda or --calibrate, and this has none.")

    def job(files: Files) -> Model:
        given = dict(options)
        if isinstance(priors := given.get("priors"), Mapping) and files.reader.plan.whole_labels:
            given["priors"] = {_as_number(name): value for name, value in priors.items()}
        hold = files.small or METHODS[method].needs_rows
        source = _one_batch(all_rows(files)) if hold else _Streamed(files)
        return fit(source, method=method, calibrate=calibrate, **given)

    return job


def _as_number(label: Any) -> Any:
    return label if (number := whole(str(label))) is None else number


def _update(model: Model, files: Files) -> Model:
    columns, features = files.reader.plan.features, model.features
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
        single = np.asarray(X.single)[order]
        X = replace(X, values=X.values[:, order], names=tuple(positions), single=single)
    batch = as_batch(X, rows.y, rows.weights, rows.groups)
    return summarize(batch) if has_rows(batch) else None
