"""What reading has found in the training files, and the words for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from discrim.data.labels import Labels
from discrim.errors import DataError, Keyword, Note, Part
from discrim.io.tables.cells import as_text
from discrim.io.tables.column_profile import ColumnProfile
from discrim.io.tables.roles import ResolvedColumns, TableSchema
from discrim.io.tables.sheet import Block, Sheet
from discrim.util.arrays import Array
from discrim.util.limits import MAX_CLASSES, check_classes
from discrim.util.text import listing

#: How many of the rows that were left out a message lists.
_LISTED = 10
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average|mittelwert|moyenne):?", re.IGNORECASE)


@dataclass
class TableProfile:
    """What has been seen of the data. It holds no rows."""

    column_profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    #: The labels of all rows, and of those that were used.
    labels: set[str] = field(default_factory=set)
    used_labels: set[str] = field(default_factory=set)
    n_rows: int = 0
    n_missing: int = 0
    #: The file and number of the first rows that were left out, and what they all lacked.
    missing: list[tuple[str, int]] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "TableProfile") -> None:
        """Take in the profile of later rows."""
        for name, profile in other.column_profiles.items():
            known = self.column_profiles.get(name)
            self.column_profiles[name] = profile if known is None else known + profile
        self.labels |= other.labels
        self.used_labels |= other.used_labels
        if len(self.labels) > MAX_CLASSES:
            check_classes(np.array(list(self.labels), dtype=object))
        self.n_rows += other.n_rows
        self.n_missing += other.n_missing
        self.missing = (self.missing + other.missing)[:_LISTED]
        self.lacking += other.lacking
        self.notes += [note for note in dict.fromkeys(other.notes) if note not in self.notes]

    def complete_rows(
        self, sheet: Sheet, block: Block, gaps: dict[str, Array], labels: Labels | None
    ) -> Array:
        """Which rows of a block have no gap in any column. The others are put on record."""
        kept = np.ones(len(block.rows), dtype=bool)
        for name, gap in gaps.items():
            kept &= ~gap
            self.lacking[name] = int(gap.sum())
        self.n_rows = int(kept.sum())
        self.n_missing = len(kept) - self.n_rows
        self.missing = [(sheet.name, int(row)) for row in block.rows[~kept][:_LISTED]]
        if labels is not None:
            self.used_labels = set(
                np.asarray(labels.dictionary)[np.bincount(labels.values[kept]).nonzero()]
            )
        return kept

    def missing_note(self, several_files: bool) -> str:
        """Words on the rows that were left out."""
        places = [f"{row} of {file}" if several_files else str(row) for file, row in self.missing]
        more = f" and {self.n_missing - len(places):,} more" * (self.n_missing > len(places))
        columns = listing("column", [name for name, _ in self.lacking.most_common()])
        return (
            f"Left out {self.n_missing:,} of {self.n_rows + self.n_missing:,} rows for a missing "
            f"value in {columns}: row{'s' * (self.n_missing > 1)} {', '.join(places)}{more}."
        )

    def doubts(self, schema: TableSchema, roles: ResolvedColumns) -> list[str]:
        """Warnings about what was read."""
        doubts = case_doubts(self.labels)
        if lost := sorted(self.labels - self.used_labels):
            doubts.append(f"No row is complete in {listing('class', lost)}, so none was used.")
        if self.n_missing > self.n_rows:
            name, count = self.lacking.most_common(1)[0]
            remedy: list[Part] = ["leave that column out with ", Keyword("exclude")]
            if name == roles.label:
                remedy = ["write the label in every row: a merged cell fills only its first"]
            text = (
                f"Most rows were left out, {count:,} of them for a missing value in "
                f"column {name!r}. "
            )
            doubts.append(Note("most-rows-missing", text, "To keep them, ", *remedy, "."))
        rising = [name for name in schema.features if self.column_profiles[name].always_rises]
        if rising and not roles.chosen:
            doubts.append(
                Note(
                    "doubts",
                    f"Kept {listing('column', rising)}, whose whole numbers rise in every row. If "
                    "that is a row identifier and no measurement, leave it out with ",
                    Keyword("exclude"),
                    ".",
                )
            )
        return doubts


def case_doubts(labels: Iterable[str]) -> list[str]:
    """Warnings about distinct labels that differ only in letter case."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold()].append(label)
    return [
        f"The {listing('label', same)} differ only in letter case, yet count as distinct."
        for same in spellings.values()
        if len(same) > 1
    ][:_LISTED]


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
    """Words on a row near the end that is alone in being called a total or a mean, if any is.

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
