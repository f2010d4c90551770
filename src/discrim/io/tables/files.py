"""The files of one training set, read here or on a cluster until their plan is settled."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from discrim.inputs.errors import DataError, warn
from discrim.inputs.sources import no_rows
from discrim.io.tables.findings import Findings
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
from discrim.io.tables.plan import Request
from discrim.io.tables.sheet import Layout, Sheet
from discrim.io.tables.training import Reader, Rows, Scan

T = TypeVar("T")
R = TypeVar("R")


class _Revised(Exception):
    """The whole of the data calls for another plan than its first rows did."""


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
        self.paths, self.reader, self.findings = paths, reader, Findings()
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
        notes = self.findings.notes + self.reader.plan.notes
        if self.findings.n_missing:
            notes.append(self.findings.missing_note(len(self.paths) > 1))
        return notes

    def settle(self, job: Callable[[], R]) -> R:
        """Run a job that calls `fold`, and run it again if the plan had to change."""
        for _ in range(3):
            try:
                result = job()
            except _Revised:
                continue
            except DataError as error:
                if not 0 < self.findings.n_rows < self.findings.n_missing:
                    raise
                # The fit speaks of the few rows that it got, and the cause lies in the others.
                note = self.findings.missing_note(len(self.paths) > 1)
                raise DataError(f"{error} {note}") from error
            warn(self.findings.doubts(self.reader.plan, self.reader.roles))
            return result
        raise DataError("The files changed while they were being read.")

    def fold(self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T]) -> T:
        """Summarize each block's rows, and combine the summaries in order."""
        total = Scan[T]()
        for scan in self._scans(summarize, combine):
            total.add(scan, combine)
        before, self.findings = self.reader.plan, total.findings
        self.reader = self.reader.revised(total.findings)
        if not any(found.numbers or found.stray for found in total.findings.evidence.values()):
            raise DataError(f"There are no rows with features in {self.paths[0]}.")
        if self.reader.plan.fault:
            raise DataError(self.reader.plan.fault)
        if self.reader.plan != before:
            raise _Revised
        if total.summary is None and total.findings.n_rows:
            raise no_rows()
        if total.summary is None:
            note = total.findings.missing_note(len(self.paths) > 1)
            raise DataError(f"No row is complete. {note} Leave sparse columns out with --exclude.")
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
    request: Request,
    layout: Layout,
    *,
    text_labels: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Files]:
    """Open the files. The first stays open, and so do pipes, which cannot be opened twice."""
    paths = as_paths(data)
    if layout.labels is not None and len(paths) > 1:
        raise DataError("--labels goes with one array. Fit each, and merge the models.")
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


def _start(request: Request, layout: Layout, text_labels: bool, path: Path) -> Reader:
    with closing(open_sheet(path, layout, request.hints)) as sheet:
        return Reader.start(sheet, request, text_labels)
