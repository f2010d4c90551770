"""The files of one training set, read here or on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from discrim.data.sources import no_rows
from discrim.errors import DataError, Keyword
from discrim.io.tables.opening import (
    Cluster,
    Paths,
    Progress,
    as_paths,
    connected,
    open_sheet,
    report,
    total_bytes,
)
from discrim.io.tables.roles import ColumnSpec
from discrim.io.tables.sheet import Layout, Sheet
from discrim.io.tables.table_profile import TableProfile
from discrim.io.tables.training import Reader, Rows, Scan

T = TypeVar("T")


class Files:
    """Training files. Build one with `training_files`."""

    def __init__(
        self,
        paths: list[Path],
        reader: Reader,
        held: dict[int, Sheet],
        cluster: Cluster | None,
        progress: Progress | None,
    ) -> None:
        self.paths, self.reader, self.profile = paths, reader, TableProfile()
        self._held, self._cluster, self._progress = held, cluster, progress

    @property
    def small(self) -> bool:
        """Whether all the rows are known to fit comfortably in memory."""
        if 0 not in self._held:
            return False
        return self._held[0].small and total_bytes(self.paths[1:]) <= 1 << 22

    @property
    def notes(self) -> list[str]:
        """How the files were read, and what was left out."""
        notes = self.profile.notes + self.reader.schema.notes
        if self.profile.n_missing:
            notes.append(self.profile.missing_note(len(self.paths) > 1))
        return notes

    @property
    def warnings(self) -> list[str]:
        """What was doubtful in the files."""
        return self.profile.doubts(self.reader.schema, self.reader.roles)

    def fold(self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T]) -> T:
        """Summarize each block's rows, and combine the summaries in order.

        The schema that the first rows suggest is nearly always right, so one pass both confirms it
        and summarizes. Where the whole of the data calls for another, the pass is repeated.
        """
        for _ in range(3):
            assumed, total = self.reader.schema, Scan[T]()
            for scan in self._scans(summarize, combine):
                total.add(scan, combine)
            self.profile, self.reader = total.profile, self.reader.revised(total.profile)
            if not any(
                found.numbers or found.stray for found in self.profile.column_profiles.values()
            ):
                raise DataError(f"There are no rows with features in {self.paths[0]}.")
            if self.reader.schema.fault:
                raise DataError(self.reader.schema.fault)
            if self.reader.schema == assumed:
                break
        else:
            raise DataError("The files changed while they were being read.")
        if total.summary is None and self.profile.n_rows:
            raise no_rows()
        if total.summary is None:
            note = self.profile.missing_note(len(self.paths) > 1)
            raise DataError(
                f"No row is complete. {note} Leave sparse columns out with ",
                Keyword("exclude"),
                ".",
            )
        return total.summary

    def _scans(
        self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T]
    ) -> Iterator[Scan[T]]:
        reader = self.reader
        if self._cluster is not None:
            task = partial(reader.scan_path, summarize, combine)
            yield from self._cluster.map(task, self.paths, self._progress)
            return
        for number, path in enumerate(self.paths):
            with ExitStack() as stack:
                sheet = self._held.get(number) or stack.enter_context(
                    closing(open_sheet(path, reader.layout, reader.hints))
                )
                advance = partial(report, self._progress, sheet, number, len(self.paths))
                yield reader.scan(summarize, combine, sheet, advance)


@contextmanager
def training_files(
    data: Paths,
    request: ColumnSpec,
    layout: Layout,
    *,
    text_labels: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Files]:
    """Open the files. The first stays open, and so do pipes, which cannot be opened twice."""
    paths = as_paths(data)
    if layout.labels is not None and len(paths) > 1:
        raise DataError(Keyword("labels"), " goes with one array. Fit each, and merge the models.")
    with connected(scheduler, paths) as cluster, ExitStack() as stack:
        held = {
            number: stack.enter_context(closing(open_sheet(path, layout, request.hints)))
            for number, path in enumerate(paths)
            if cluster is None and (number == 0 or not path.is_file())
        }
        if cluster is None:
            reader = Reader.start(held[0], request, text_labels)
        else:
            (reader,) = cluster.map(partial(_start, request, layout, text_labels), paths[:1])
        yield Files(paths, reader, held, cluster, progress)


def _start(request: ColumnSpec, layout: Layout, text_labels: bool, path: Path) -> Reader:
    with closing(open_sheet(path, layout, request.hints)) as sheet:
        return Reader.start(sheet, request, text_labels)
