"""Labeled rows from files, a block at a time, here or on a cluster.

The first rows propose a schema, and every later block checks it. If the whole of the data calls
for another, as when a column only seemed to count rows, the files are read a second time.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from discrim.data.labels import Labels
from discrim.data.sources import no_rows
from discrim.errors import DataError, Keyword
from discrim.io.tables.cells import read_labels, whole
from discrim.io.tables.column_profile import profile_columns
from discrim.io.tables.features import Features, read_features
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
from discrim.io.tables.predictors import may_prove_categorical
from discrim.io.tables.roles import ColumnSpec, ResolvedColumns, TableSchema, infer_schema
from discrim.io.tables.sheet import Block, Layout, Sheet
from discrim.io.tables.table_profile import RowCounts, TableProfile, check_sums, totals_row
from discrim.util.arrays import Array
from discrim.util.text import listing

T = TypeVar("T")

#: How many rows propose the schema.
_FIRST_ROWS = 2000


class Rows(NamedTuple):
    """The usable rows of a block."""

    X: Features
    y: Labels | None
    weights: Array | None
    groups: Labels | None
    #: The block that they came from, and its file.
    block: Block
    file: str

    def where(self, kept: Array) -> "Rows":
        """The rows in a mask."""
        if kept.all():
            return self
        return Rows(
            self.X.take(kept),
            None if self.y is None else self.y[kept],
            None if self.weights is None else self.weights[kept],
            None if self.groups is None else self.groups[kept],
            self.block.where(kept),
            self.file,
        )


@dataclass
class Scan(Generic[T]):
    """The profile of some files, and the summary of their rows under a schema."""

    profile: TableProfile = field(default_factory=TableProfile)
    summary: T | None = None

    def add(self, other: "Scan[T]", combine: Callable[[T, T], T]) -> None:
        """Take in later rows."""
        self.profile.add(other.profile)
        if other.summary is not None:
            known = self.summary
            self.summary = other.summary if known is None else combine(known, other.summary)


@dataclass(frozen=True)
class Reader:
    """How each file of one training set is read. It travels to a cluster's workers."""

    layout: Layout
    hints: tuple[str, ...]
    roles: ResolvedColumns
    #: Whether labels stay text whatever they spell, to match a model's classes.
    text_labels: bool
    #: Whether rows that lack a feature are passed on.
    keep_incomplete: bool
    schema: TableSchema = field(default_factory=TableSchema)
    #: Once every row has confirmed the schema, the features that hold nothing but plain numbers.
    confirmed: frozenset[str] | None = None
    #: Whether later rows may show a column to be categorical.
    may_find_levels: bool = False

    @classmethod
    def start(
        cls, sheet: Sheet, spec: ColumnSpec, *, text_labels: bool, keep_incomplete: bool
    ) -> "Reader":
        """The reader whose schema the first rows of the first file propose."""
        roles = ResolvedColumns.of(spec, sheet)
        layout = replace(sheet.layout, keep_codes=sheet.layout.keep_codes or sheet.only_features)
        reader = cls(layout, tuple(spec.hints), roles, text_labels, keep_incomplete)
        block = next(sheet.blocks())
        first = Block(block.frame[:_FIRST_ROWS], block.rows[:_FIRST_ROWS])
        profile, _ = reader._read(sheet, first)
        spare = tuple(name for name in roles.spare if profile.columns[name].levels)
        untyped = [name for name in roles.candidates if first.frame[name].dtype == pl.String]
        undecided = any(may_prove_categorical(name, profile.columns[name]) for name in untyped)
        roles = replace(roles, spare=spare)
        return replace(reader, roles=roles, may_find_levels=undecided).revised(profile)

    def revised(self, profile: TableProfile) -> "Reader":
        """This reader, with the schema that the profile supports."""
        schema = infer_schema(self.roles, profile.columns, keep_codes=self.layout.keep_codes)
        whole_labels = not self.text_labels and all(whole(t) is not None for t in profile.labels)
        return replace(self, schema=replace(schema, whole_labels=whole_labels))

    def open(self, path: Path) -> closing[Sheet]:
        """One of the files."""
        return closing(open_sheet(path, self.layout, self.hints, self.roles.inputs))

    def scan_path(
        self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T], path: Path
    ) -> Scan[T]:
        """Open a file and scan it."""
        with self.open(path) as sheet:
            return self.scan(summarize, combine, sheet)

    def scan(
        self,
        summarize: Callable[[Rows], T | None],
        combine: Callable[[T, T], T],
        sheet: Sheet,
        advance: Callable[[], None] = lambda: None,
    ) -> Scan[T]:
        """Profile every block of a file, and summarize its rows while the schema allows that."""
        scan, tail, numeric = Scan[T](), list[Block](), self.schema.numeric
        sums, last = np.zeros(len(numeric)), None
        for block in self._aligned(sheet, scan.profile):
            profile, rows = self._read(sheet, block)
            if rows is not None and self.confirmed is None:
                sums += rows.X.numbers.sum(axis=0)
                last = int(rows.block.rows[-1]), rows.X.numbers[-1].copy()
            scan.add(Scan(profile, None if rows is None else summarize(rows)), combine)
            sheet.expect_numbers(self.confirmed or scan.profile.plain_columns(numeric))
            tail = [*tail[-1:], block.without(numeric)]
            advance()
        if total := totals_row(sheet, tail):
            raise DataError(total)
        if last is not None:
            check_sums(sheet, *last, sums, scan.profile.labeled.n_kept)
        scan.profile.add(TableProfile(notes=sheet.notes))
        return scan

    def _aligned(self, sheet: Sheet, profile: TableProfile) -> Iterator[Block]:
        """The blocks, with the first file's column names."""
        roles = self.roles
        if tuple(sheet.columns) == roles.columns:
            return sheet.blocks()
        own = dict(zip(roles.columns, sheet.find(roles.columns), strict=True))
        needed = [roles.label, roles.weights, roles.groups, *self.schema.features]
        if absent := [name for name in needed if name and not own[name]]:
            raise DataError(
                f"{sheet.name} lacks {listing('column', absent)}, which the first file has."
            )
        taken = set(own.values())
        if extra := [name for name in sheet.columns if name not in taken]:
            profile.notes.append(f"Left out {listing('column', extra)}: not in the first file.")
        return map(partial(_renamed, own), sheet.blocks())

    def _read(self, sheet: Sheet, block: Block) -> tuple[TableProfile, Rows | None]:
        """A block's profile, and its usable rows if it has any and the schema can read them."""
        roles, schema, profile = self.roles, self.schema, TableProfile()
        labels = None
        if roles.label is not None:
            labels = read_labels(block.frame.get_column(roles.label), sheet.notation)
            profile.count_labels(labels)
        names = [*roles.candidates, *roles.spare] if self.confirmed is None else schema.numeric
        numbers = sheet.numbers(block, names)
        if self.confirmed is None:
            profile.columns = profile_columns(sheet, block, names, numbers, labels)
        y = _as_whole(labels) if labels is not None and schema.whole_labels else labels
        if schema.fault or not schema.features or (y is None and labels is not None):
            return profile, None
        position = {name: j for j, name in enumerate(names)}
        wanted = [position[name] for name in schema.numeric]
        values = numbers.values if names == schema.numeric else numbers.values[:, wanted]
        levels = {name: roles.categorical.get(name, ()) for name in schema.categorical}
        X = read_features(sheet, block, schema.features, values, levels)
        X = X.without_codes(schema.missing_codes)
        rows = Rows(
            X, y, self._weights(sheet, block), self._groups(sheet, block), block, sheet.name
        )
        return profile, self._usable(rows, labels, profile)

    def _usable(self, rows: Rows, labels: Labels | None, profile: TableProfile) -> Rows | None:
        """The rows that are passed on. The profile is told which lack what."""
        roles = self.roles
        parts = {roles.label: labels, roles.weights: rows.weights, roles.groups: rows.groups}
        gaps = {name: _gaps(part) for name, part in parts.items() if name and part is not None}
        profile.labeled, labeled = RowCounts.of(rows.file, rows.block, gaps, labels)
        profile.complete, complete = RowCounts.of(rows.file, rows.block, gaps | rows.X.gaps, labels)
        kept = labeled if self.keep_incomplete else complete
        return rows.where(kept) if kept.any() else None

    def _groups(self, sheet: Sheet, block: Block) -> Labels | None:
        name = self.schema.groups
        return None if name is None else read_labels(block.frame.get_column(name), sheet.notation)

    def _weights(self, sheet: Sheet, block: Block) -> Array | None:
        if self.roles.weights is None:
            return None
        weights = sheet.require_numbers(block, [self.roles.weights]).values[:, 0]
        if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
            raise DataError(
                f"Row {block.rows[bad[0]]} of {sheet.name} has the weight {weights[bad[0]]:g}. "
                "Weights must be finite and not negative."
            )
        return weights


def _renamed(own: dict[str, str | None], block: Block) -> Block:
    nothing = pl.repeat(None, len(block.rows), dtype=pl.String, eager=True)
    columns = {name: block.frame.get_column(its) if its else nothing for name, its in own.items()}
    return Block(pl.DataFrame(columns), block.rows)


def _as_whole(labels: Labels) -> Labels | None:
    """The labels as integers, or None if some are not."""
    numbers = [whole(text) if text else 0 for text in np.asarray(labels.dictionary)]
    return None if None in numbers else Labels(labels.values, np.array(numbers, np.int64))


def _gaps(part: Labels | Array) -> Array:
    if isinstance(part, Labels):
        return np.asarray((np.asarray(part.dictionary) == "")[part.values])
    return np.asarray(np.isnan(part))


@dataclass
class Files:
    """The files of one training set. Build one with `training_files`."""

    paths: list[Path]
    reader: Reader
    #: The option `missing`.
    missing: str | None
    #: The files that stay open, by position.
    held: dict[int, Sheet]
    cluster: Cluster | None
    progress: Progress | None
    profile: TableProfile = field(default_factory=TableProfile)

    @property
    def small(self) -> bool:
        """Whether all the rows are known to fit comfortably in memory."""
        return 0 in self.held and self.held[0].small and total_bytes(self.paths[1:]) <= 1 << 22

    @property
    def counts(self) -> RowCounts:
        """How many rows were passed on, and which were left out."""
        return self.profile.labeled if self.reader.keep_incomplete else self.profile.complete

    def notes(self, counts: RowCounts) -> tuple[str, ...]:
        """How the files were read, and what was left out."""
        schema = self.reader.schema
        notes = [*self.profile.notes, *schema.notes, *self.profile.mark_notes(schema)]
        return (*notes, counts.note(len(self.paths) > 1)) if counts.n_missing else tuple(notes)

    def fold(self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T]) -> T:
        """Summarize each block's rows, and combine the summaries in order.

        The schema that the first rows propose is nearly always right, so one pass both confirms it
        and summarizes. Where the whole of the data calls for another, the pass is repeated.
        """
        for _ in range(3):
            total = Scan[T]()
            for scan in self._scans(summarize, combine):
                total.add(scan, combine)
            if self.reader.confirmed is not None or self._confirms(total.profile):
                break
        else:
            raise DataError("The files changed while they were being read.")
        note = self.counts.note(len(self.paths) > 1)
        if total.summary is None and self.counts.n_kept:
            raise no_rows()
        if total.summary is None and not self.profile.labeled.n_kept:
            raise DataError(f"No row can be used. {note}")
        if total.summary is None:
            remedies = Keyword("missing", "use"), ", or leave sparse columns out with "
            raise DataError(f"No row is complete. {note} Use ", *remedies, Keyword("exclude"), ".")
        return total.summary

    def _confirms(self, profile: TableProfile) -> bool:
        """Take the schema that all the rows support, and say whether they were read by it."""
        assumed = self.reader.schema
        self.profile, self.reader = profile, self.reader.revised(profile)
        if not any(column.numbers or column.stray for column in profile.columns.values()):
            raise DataError(f"There are no rows with features in {self.paths[0]}.")
        if (schema := self.reader.schema).fault:
            raise DataError(schema.fault)
        if schema != assumed:
            return False
        if self.missing == "error" and profile.complete.n_missing:
            raise profile.complete.refusal()
        self.reader = replace(self.reader, confirmed=profile.plain_columns(schema.numeric))
        return True

    def _scans(
        self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T]
    ) -> Iterator[Scan[T]]:
        reader = self.reader
        if self.cluster is not None:
            task = partial(reader.scan_path, summarize, combine)
            yield from self.cluster.map(task, self.paths, self.progress)
            return
        for number, path in enumerate(self.paths):
            with ExitStack() as stack:
                sheet = self.held.get(number) or stack.enter_context(reader.open(path))
                advance = partial(report, self.progress, sheet, number, len(self.paths))
                yield reader.scan(summarize, combine, sheet, advance)


@contextmanager
def training_files(
    data: Paths,
    spec: ColumnSpec,
    layout: Layout,
    missing: str | None,
    *,
    text_labels: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Files]:
    """Open the files. The first stays open, and so do pipes, which cannot be opened twice."""
    paths = as_paths(data)
    if layout.labels is not None and len(paths) > 1:
        raise DataError(Keyword("labels"), " goes with one table. Fit each, and merge the models.")
    start = partial(
        Reader.start, spec=spec, text_labels=text_labels, keep_incomplete=missing == "use"
    )
    with connected(scheduler, paths) as cluster, ExitStack() as stack:
        held = {
            number: stack.enter_context(closing(open_sheet(path, layout, spec.hints, spec.inputs)))
            for number, path in enumerate(paths)
            if cluster is None and (number == 0 or not path.is_file())
        }
        if cluster is None:
            reader = start(held[0])
        else:
            (reader,) = cluster.map(partial(_start_on_worker, start, spec, layout), paths[:1])
        yield Files(paths, reader, missing, held, cluster, progress)


def _start_on_worker(
    start: Callable[[Sheet], Reader], spec: ColumnSpec, layout: Layout, path: Path
) -> Reader:
    with closing(open_sheet(path, layout, spec.hints, spec.inputs)) as sheet:
        return start(sheet)
