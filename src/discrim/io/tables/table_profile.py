"""What reading has found in the training files, and the notes and warnings on it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import polars as pl

from discrim.data.labels import Labels
from discrim.data.predictors import FEWEST_COUNTED
from discrim.errors import DataError, Keyword, Note, Part
from discrim.io.tables.cells import MARKS, as_text
from discrim.io.tables.column_profile import ColumnProfile
from discrim.io.tables.roles import ResolvedColumns, TableSchema, missing_marks_notes
from discrim.io.tables.sheet import Block, Sheet
from discrim.util.arrays import Array
from discrim.util.limits import MAX_CLASSES, check_classes
from discrim.util.text import counted, listing, plural

#: How many of the rows that were left out a message lists.
_LISTED = 10
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average|mittelwert|moyenne):?", re.IGNORECASE)


@dataclass
class RowCounts:
    """How many rows have a value in each of some columns, and which do not."""

    n_kept: int = 0
    n_missing: int = 0
    #: The file, number and an empty column of the first rows that lack a value.
    places: list[tuple[str, int, str]] = field(default_factory=list)
    #: How many rows lack each column.
    lacking: Counter[str] = field(default_factory=Counter)
    #: The labels of the rows that are kept.
    labels: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls, file: str, block: Block, gaps: Mapping[str, Array], labels: Labels | None
    ) -> tuple["RowCounts", Array]:
        """The counts of a block whose columns have these gaps, and the mask of its kept rows."""
        kept = np.ones(len(block.rows), dtype=bool)
        for gap in gaps.values():
            kept &= ~gap
        places = [
            (file, int(block.rows[i]), next(name for name, gap in gaps.items() if gap[i]))
            for i in np.flatnonzero(~kept)[:_LISTED]
        ]
        lacking = +Counter({name: int(gap.sum()) for name, gap in gaps.items()})
        used = set() if labels is None else set(_counted(labels[kept]))
        return cls(int(kept.sum()), int((~kept).sum()), places, lacking, used), kept

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.n_kept + other.n_kept,
            self.n_missing + other.n_missing,
            (self.places + other.places)[:_LISTED],
            self.lacking + other.lacking,
            self.labels | other.labels,
        )

    def note(self, several_files: bool) -> str:
        """The note on the rows that were left out."""
        rows = [f"{row} of {file}" if several_files else str(row) for file, row, _ in self.places]
        more = f" and {self.n_missing - len(rows):,} more" if self.n_missing > len(rows) else ""
        columns = [name for name, _ in self.lacking.most_common()]
        text = (
            f"Left out {self.n_missing:,} of {self.n_kept + self.n_missing:,} rows for a missing "
            f"value in {listing('column', columns)}: {plural('row', self.n_missing)} "
            f"{', '.join(rows)}{more}."
        )
        return Note("rows-left-out", text, subjects=columns)

    def refusal(self) -> DataError:
        """The error for a caller who allows no missing cell."""
        file, row, column = self.places[0]
        return DataError(
            f"Row {row} of {file} has a missing value in column {column!r}, and ",
            Keyword("missing", "error"),
            f" allows none. In all there are {counted(self.n_missing, 'incomplete row')}.",
        )


def _counted(labels: Labels) -> Counter[str]:
    names = np.asarray(labels.dictionary)
    counts = np.bincount(labels.values, minlength=len(names)).tolist()
    return Counter({name: n for name, n in zip(names, counts, strict=True) if name and n})


@dataclass
class TableProfile:
    """What has been seen of the data. It holds no rows."""

    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    #: How many rows have each label.
    labels: Counter[str] = field(default_factory=Counter)
    #: The rows that have a label, and any weight and group; and those that have every number too.
    labeled: RowCounts = field(default_factory=RowCounts)
    complete: RowCounts = field(default_factory=RowCounts)
    notes: list[str] = field(default_factory=list)

    def count_labels(self, labels: Labels) -> None:
        """Take in the labels of some rows."""
        self.labels.update(_counted(labels))

    def add(self, other: "TableProfile") -> None:
        """Take in the profile of later rows."""
        for name, profile in other.columns.items():
            known = self.columns.get(name)
            self.columns[name] = profile if known is None else known + profile
        self.labels.update(other.labels)
        if len(self.labels) > MAX_CLASSES:
            check_classes(np.array(list(self.labels), dtype=object))
        self.labeled += other.labeled
        self.complete += other.complete
        self.notes += [note for note in dict.fromkeys(other.notes) if note not in self.notes]

    def plain_columns(self, names: Iterable[str]) -> frozenset[str]:
        """Those of some columns that have shown nothing but plain numbers."""
        return frozenset(
            name for name in names if name in self.columns and self.columns[name].is_plain
        )

    def mark_notes(self, schema: TableSchema) -> list[str]:
        """The note on marks that were taken as missing, if there are any."""
        marks = {name: self.columns[name].marks for name in schema.features}
        for name in schema.categorical:
            marks[name] = frozenset(mark for mark in marks[name] if mark.lower() in MARKS)
        return missing_marks_notes({name: found for name, found in marks.items() if found})

    def warnings(self, counts: RowCounts, schema: TableSchema, roles: ResolvedColumns) -> list[str]:
        """Warnings about what was read, if the rows of `counts` are used."""
        warnings = [*case_warnings(self.labels), *_typo_warnings(self.labels)]
        for name in sorted(schema.categorical):
            levels = self.columns[name].levels
            # Single letters in both cases are codes, and are meant to differ.
            words = [level for level in (levels and levels.counts) or () if len(level) > 1]
            warnings += case_warnings(words, name)
        warnings += self.row_warnings(counts, roles)
        rising = [name for name in schema.numeric if _always_rises(self.columns[name])]
        if rising and not roles.chosen:
            text = (
                f"Kept {listing('column', rising)}, whose whole numbers rise in every row. If "
                "that is a row identifier and no measurement, leave it out with "
            )
            warnings.append(Note("rising-column", text, Keyword("exclude"), ".", subjects=rising))
        return warnings

    def row_warnings(self, counts: RowCounts, roles: ResolvedColumns) -> list[Note]:
        """Warnings about the rows that `counts` leaves out."""
        warnings = []
        if counts.n_kept and (lost := sorted(self.labels.keys() - counts.labels)):
            text = f"No row is complete in {listing('class', lost)}, so none was used."
            warnings.append(Note("class-lost", text, subjects=lost))
        if counts.n_missing > counts.n_kept:
            warnings.append(_most_rows_warning(counts, roles))
        return warnings


def _always_rises(profile: ColumnProfile) -> bool:
    stats = profile.integers
    return stats is not None and stats.rises == stats.pairs >= FEWEST_COUNTED // 2


def _most_rows_warning(counts: RowCounts, roles: ResolvedColumns) -> Note:
    name, count = counts.lacking.most_common(1)[0]
    remedy: list[Part] = ["use ", Keyword("missing", "use"), ", or leave that column out with "]
    remedy.append(Keyword("exclude"))
    if name == roles.label:
        remedy = ["write the label in every row: a merged cell fills only its first"]
    text = f"Most rows were left out, {count:,} of them for a missing value in column {name!r}. "
    return Note("most-rows-missing", text, "To keep them, ", *remedy, ".", subjects=[name])


def case_warnings(labels: Iterable[str], column: str | None = None) -> list[str]:
    """Warnings about labels, or a column's levels, that differ only in letter case or form."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[_caseless(label)].append(label)
    warnings: list[str] = []
    for same in (same for same in spellings.values() if len(same) > 1):
        way = "letter case" if len({label.casefold() for label in same}) == 1 else "letter form"
        which = f"{listing('level', same)} of {column!r}" if column else listing("label", same)
        text = f"The {which} differ only in {way}, yet count as distinct."
        warnings.append(Note("similar-labels", text, subjects=same))
    return warnings[:_LISTED]


def _caseless(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _typo_warnings(labels: Counter[str]) -> list[str]:
    """Warnings about labels of a row or two that are nearly the same as a far commoner one."""
    warnings: list[str] = []
    for rare in [label for label, count in labels.items() if count <= 2][: 10 * _LISTED]:
        digits = re.findall(r"\d+", rare)
        common = {
            _caseless(label): label
            for label, count in labels.items()
            if count >= 5 * labels[rare] and re.findall(r"\d+", label) == digits
        }
        close = get_close_matches(_caseless(rare), common, 1, 0.8)
        if close and close[0] != _caseless(rare):
            meant = common[close[0]]
            text = (
                f"The label {rare!r} has only {counted(labels[rare], 'row')}, and may be a typo "
                f"for {meant!r}, which has {labels[meant]:,}. They count as distinct."
            )
            warnings.append(Note("similar-labels", text, subjects=[rare, meant]))
    return warnings[:_LISTED]


def check_sums(sheet: Sheet, row: int, values: Array, sums: Array, n_rows: int) -> None:
    """Refuse a last row whose `values` are the totals of the others, and so half of `sums`."""
    telling = n_rows > 5 and np.count_nonzero(values) > 1
    if telling and np.allclose(2 * values, sums, rtol=1e-6, atol=0):
        raise DataError(
            f"Row {row} of {sheet.name} holds the sums of the rows above it. Pass over it with ",
            Keyword("skip", int(row)),
            ".",
        )


def totals_row(sheet: Sheet, tail: list[Block]) -> str | None:
    """A message on a row near the end that alone is called a total or a mean, if there is one.

    "Average" is also an ordinary grade, so it counts only as its row's one piece of text.
    """
    rows = np.concatenate([block.rows for block in tail])
    texts = {
        name: pl.concat([as_text(block.frame.get_column(name)) for block in tail])
        for name, dtype in tail[-1].frame.schema.items()
        if dtype == pl.String
    }
    for i in range(max(len(rows) - 4, 1), len(rows)):
        filled = {name: word for name in texts if (word := (texts[name][i] or "").strip())}
        n_words = sum(any(map(str.isalpha, word)) for word in filled.values())
        for name, word in filled.items():
            telling = _TOTAL.fullmatch(word) or (_MEAN.fullmatch(word) and n_words == 1)
            if telling and (texts[name] == texts[name][i]).sum() == 1:
                return Note(
                    "totals-row",
                    f"Row {rows[i]} of {sheet.name} has {word!r} in column {name!r}, so it seems "
                    "to sum up the others. Pass over it with ",
                    Keyword("skip", int(rows[i])),
                    ", or move it up if it is a sample.",
                )
    return None
