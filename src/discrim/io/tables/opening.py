"""From paths to open sheets, here or on a cluster's workers."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from discrim.data.schema import Schema
from discrim.errors import DataError, Keyword, require
from discrim.io.atomic import PathLike
from discrim.io.tables.rearranged import LabeledSheet, TransposedSheet
from discrim.io.tables.sheet import PARQUET, Layout, Sheet, member_files
from discrim.io.tables.text import TextSheet
from discrim.io.tables.typed import (
    STATISTICAL,
    ArffSheet,
    ArraySheet,
    LibsvmSheet,
    StatisticalSheet,
)
from discrim.util.threads import as_worker

T = TypeVar("T")

Paths = PathLike | Iterable[PathLike]
#: Told how many files have been read, in fractions too, and how many there are if that is known.
Progress = Callable[[float, float | None], None]

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LIBSVM = (".svm", ".libsvm", ".svmlight")


def as_paths(data: Paths) -> list[Path]:
    """One path or several, as a list."""
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    if not paths:
        raise DataError("There are no files to read.")
    return paths


def total_bytes(paths: Sequence[Path]) -> int:
    """The size of the files. A pipe counts as nothing."""
    files = (file for path in paths for file in member_files(path))
    return sum(file.stat().st_size for file in files if file.is_file())


@cache
def _first_reader() -> int:
    """The process that first read a table. A forked child inherits its parent's answer."""
    return os.getpid()


def open_sheet(
    path: Path, layout: Layout, hints: Collection[str] = (), inputs: Schema | None = None
) -> Sheet:
    """Open a table by its extension.

    `hints` are names that are expected in its header, and `inputs` the columns of a model that
    the table is for.
    """
    if _first_reader() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had read a table, and Polars, which reads "
            "tables, would hang in it. Start processes with the 'spawn' method: "
            "multiprocessing.get_context('spawn')."
        )
    hints = [*hints, *((inputs and inputs.features) or ())]
    if layout.transpose:
        with closing(_open_format(path, layout, (), None)) as original:
            sheet: Sheet = TransposedSheet(original, hints)
    else:
        sheet = _open_format(path, layout, hints, inputs)
    return sheet if layout.labels is None else LabeledSheet(sheet, Path(layout.labels))


def _open_format(
    path: Path, layout: Layout, hints: Collection[str], inputs: Schema | None
) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        from discrim.io.tables.workbook import WorkbookSheet

        return WorkbookSheet(path, layout, hints)
    if layout.sheet is not None:
        raise DataError(Keyword("sheet"), f" is for workbooks, and {path} is not one.")
    if suffix in PARQUET or path.is_dir():
        from discrim.io.tables.parquet import ParquetSheet

        return ParquetSheet(path, layout, inputs)
    if suffix in STATISTICAL:
        return StatisticalSheet(path, layout, inputs)
    if suffix in _LIBSVM:
        return LibsvmSheet(path, layout, inputs)
    if suffix == ".arff":
        return ArffSheet(path, layout)
    if suffix == ".mat":
        raise DataError(
            f"{path} is a MATLAB file, which holds variables and not one table. Save the table as "
            "CSV with writetable, or load it with scipy.io.loadmat and pass the arrays to fit."
        )
    return ArraySheet(path, layout) if suffix == ".npy" else TextSheet(path, layout, hints)


def report(progress: Progress | None, sheet: Sheet, number: int, n_files: int) -> None:
    """Say how far the reading has come, within the file of this number from 0."""
    if progress is not None:
        progress(number + (sheet.done or 0), None if sheet.done is None else n_files)


class Cluster:
    """A Dask scheduler's workers, which must see the files under the same absolute paths."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(
        self, task: Callable[[Path], T], paths: Sequence[Path], progress: Progress | None = None
    ) -> Iterator[T]:
        """The task's result for each file, in order. Few results wait at any time."""
        ahead = 2 * max(sum(self._client.nthreads().values()), 1)
        waiting: deque[Any] = deque()
        for number in range(len(paths)):
            for path in paths[number + len(waiting) : number + ahead]:
                waiting.append(self._client.submit(_work, task, path.absolute(), pure=False))
            result = waiting.popleft().result()
            if isinstance(result, DataError | OSError):
                raise result
            yield result
            if progress is not None:
                progress(number + 1, len(paths))


def _work(task: Callable[[Path], T], path: Path) -> T | Exception:
    """Bad input comes back as a value: a raised error would be logged with users' data in it."""
    try:
        with as_worker():
            return task(path)
    except (DataError, OSError) as error:
        return error


@contextmanager
def connected(address: str | None, paths: Sequence[Path]) -> Iterator[Cluster | None]:
    """The cluster at an address, or None for no address."""
    if address is None:
        yield None
        return
    if Path("-") in paths:
        raise DataError("Workers cannot read standard input. Name files that they can see.")
    try:
        client = require("distributed", "dask").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield Cluster(client)
