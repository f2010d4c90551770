"""Labeled rows from files, a block at a time.

The first block proposes a schema, and every later block checks it. If the whole of the data calls
for another, as when a column only seemed to count rows, the files are read a second time.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from discrim.data.labels import Labels
from discrim.data.matrix import Matrix
from discrim.errors import DataError
from discrim.io.tables.cells import check_range, read_labels, read_numbers, require_numbers, whole
from discrim.io.tables.column_profile import ColumnProfile, profile_columns
from discrim.io.tables.opening import open_sheet
from discrim.io.tables.roles import ColumnSpec, ResolvedColumns, TableSchema, infer_schema
from discrim.io.tables.sheet import Block, Layout, Sheet
from discrim.io.tables.table_profile import TableProfile, check_sums, totals_row
from discrim.util.arrays import Array
from discrim.util.text import listing

T = TypeVar("T")


class Rows(NamedTuple):
    """The usable rows of a block."""

    X: Matrix
    y: Labels | None
    weights: Array | None
    groups: Labels | None
    #: The block that they came from, and its file.
    block: Block
    file: str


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
    schema: TableSchema
    #: Whether labels stay text whatever they spell, to match a model's classes.
    text_labels: bool

    @classmethod
    def start(cls, sheet: Sheet, request: ColumnSpec, text_labels: bool) -> "Reader":
        """The reader whose schema the first rows of the first file propose."""
        roles = ResolvedColumns.of(request, sheet)
        reader = cls(sheet.layout, tuple(request.hints), roles, TableSchema((), False), text_labels)
        block = next(sheet.blocks())
        profile, _, _ = reader._profile(sheet, Block(block.frame[:2000], block.rows[:2000]))
        return reader.revised(profile)

    def revised(self, profile: TableProfile) -> "Reader":
        """This reader, with the schema that the profile support."""
        whole_labels = not self.text_labels and all(whole(t) is not None for t in profile.labels)
        return replace(self, schema=infer_schema(self.roles, profile.column_profiles, whole_labels))

    def scan_path(
        self, summarize: Callable[[Rows], T | None], combine: Callable[[T, T], T], path: Path
    ) -> Scan[T]:
        """Open a file and scan it."""
        with closing(open_sheet(path, self.layout, self.hints)) as sheet:
            return self.scan(summarize, combine, sheet)

    def scan(
        self,
        summarize: Callable[[Rows], T | None],
        combine: Callable[[T, T], T],
        sheet: Sheet,
        advance: Callable[[], None] = lambda: None,
    ) -> Scan[T]:
        """Survey every block of a file, and summarize its rows while the schema allows that."""
        scan, tail = Scan[T](), list[Block]()
        sums, last = np.zeros(len(self.schema.features)), None
        for block in self._aligned(sheet):
            profile, values, labels = self._profile(sheet, block)
            rows = self._rows(sheet, block, profile, values, labels)
            scan.add(Scan(profile, None if rows is None else summarize(rows)), combine)
            if rows is not None:
                sums += rows.X.values.sum(axis=0)
                last = int(rows.block.rows[-1]), rows.X.values[-1].copy()
            seen = scan.profile.column_profiles
            sheet.expect_numbers(name for name in self.schema.features if _is_plain(seen[name]))
            tail = [*tail[-1:], block.without(self.schema.features)]
            advance()
        if total := totals_row(sheet, tail):
            raise DataError(total)
        if last is not None:
            check_sums(sheet, *last, sums, scan.profile.n_rows)
        scan.profile.add(TableProfile(notes=sheet.notes))
        return scan

    def _aligned(self, sheet: Sheet) -> Iterator[Block]:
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
            sheet.notes.append(f"Left out {listing('column', extra)}: not in the first file.")
        return map(partial(_renamed, own), sheet.blocks())

    def _profile(self, sheet: Sheet, block: Block) -> tuple[TableProfile, Array, Labels | None]:
        candidates = self.roles.candidates
        numbers = read_numbers(sheet, block, candidates)
        if self.roles.label is None:
            return (
                TableProfile(profile_columns(sheet, block, candidates, numbers, None)),
                numbers.values,
                None,
            )
        labels = read_labels(block.frame.get_column(self.roles.label))
        profile = TableProfile(profile_columns(sheet, block, candidates, numbers, labels.values))
        profile.labels = set(np.asarray(labels.dictionary)) - {""}
        return profile, numbers.values, labels

    def _rows(
        self,
        sheet: Sheet,
        block: Block,
        profile: TableProfile,
        values: Array,
        labels: Labels | None,
    ) -> Rows | None:
        """The block's complete rows, or None if it has none or shows the schema to be wrong."""
        features, roles = self.schema.features, self.roles
        y = labels if labels is None or not self.schema.whole_labels else _as_whole(labels)
        if self.schema.fault or (y is None and labels is not None):
            return None
        if features != roles.candidates:
            place = {name: j for j, name in enumerate(roles.candidates)}
            values = values[:, [place[name] for name in features]]
        weights = self._weights(sheet, block)
        groups = read_labels(block.frame.get_column(roles.groups)) if roles.groups else None
        parts = {roles.label: labels, roles.weights: weights, roles.groups: groups}
        for j, name in enumerate(features):
            if profile.column_profiles[name].numbers < len(values):
                parts[name] = values[:, j]
        gaps = {name: _gaps(part) for name, part in parts.items() if name and part is not None}
        kept = profile.complete_rows(sheet, block, gaps, labels)
        if not kept.any():
            return None
        check_range(sheet, block, features, values)
        single = np.array([block.frame.get_column(n).dtype == pl.Float32 for n in features])
        rows = slice(None) if kept.all() else kept
        X = Matrix(values[rows], None if sheet.positional else features, single)
        others: list[Any] = [None if part is None else part[rows] for part in (y, weights, groups)]
        return Rows(X, others[0], others[1], others[2], block.where(kept), sheet.name)

    def _weights(self, sheet: Sheet, block: Block) -> Array | None:
        if self.roles.weights is None:
            return None
        weights = require_numbers(sheet, block, [self.roles.weights])[:, 0]
        if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
            raise DataError(
                f"Row {block.rows[bad[0]]} of {sheet.name} has the weight {weights[bad[0]]:g}. "
                "Weights must be finite and not negative."
            )
        return weights


def _is_plain(column_profiles: ColumnProfile) -> bool:
    return (
        column_profiles.numbers > 0
        and not column_profiles.stray
        and not column_profiles.needs_spelling
    )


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
