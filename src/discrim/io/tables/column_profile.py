"""What each column holds. The profile of blocks adds up, so decisions rest on every row."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from discrim.io.tables.cells import Numbers, as_text, stray_cell
from discrim.io.tables.sheet import Block, Sheet
from discrim.util.arrays import Array

#: Fewer rows than this may count up by chance.
_FEWEST_COUNTED = 10
#: Names that are an identifier's, given whole numbers.
_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|identifier)|id .*|unnamed 0|index level \d+"
    r"|(sample|subject|patient|specimen|participant|record|case|row|obs|observation|serial)"
    r"( ?(id|no|nr|num|number|index|code|#))?"
)
#: Names that are an identifier's if no value repeats: NO is also a gas, and an index is measured.
_PERHAPS_IDENTIFIER = re.compile(r"(.* )?(no|nr|number|code|key|#)|index|idx|num")


COUNTS = "counts the rows"
ORDERED = "in order within rows that are sorted by class, as a sample number is"


class WithinClassSteps(NamedTuple):
    """The steps from a row to the next of the same class: counts, and their total length."""

    pairs: int
    rises: int
    falls: int
    length: float


@dataclass(frozen=True, slots=True)
class IntegerStats:
    """A column of whole numbers."""

    low: float
    high: float
    total: float
    #: How many rows follow another, and how many of those are one more or one less, or are more.
    pairs: int
    ups: int
    downs: int
    rises: int
    repeats: bool
    within: WithinClassSteps
    #: The least and greatest number of characters, and whether any cell has a leading zero.
    shortest: int = 0
    longest: int = 0
    padded: bool = False

    def __add__(self, other: "IntegerStats") -> "IntegerStats":
        return IntegerStats(
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            self.pairs + other.pairs,
            self.ups + other.ups,
            self.downs + other.downs,
            self.rises + other.rises,
            self.repeats or other.repeats,
            WithinClassSteps._make(a + b for a, b in zip(self.within, other.within, strict=True)),
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            self.padded or other.padded,
        )


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """One column's cells: how many are numbers, nearly numbers and words."""

    numbers: int = 0
    almost: int = 0
    words: int = 0
    #: A message about the first cell that is neither missing nor a number.
    stray: str | None = None
    #: None unless there are numbers and all are whole.
    run: IntegerStats | None = None

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        runs = [part.run for part in (self, other) if part.numbers]
        return ColumnProfile(
            self.numbers + other.numbers,
            self.almost + other.almost,
            self.words + other.words,
            self.stray or other.stray,
            self.run + other.run if self.run and other.run else runs[0] if len(runs) == 1 else None,
        )

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells with letters or digits are numbers, or nearly so."""
        return self.numbers + self.almost >= max(self.words, 1)

    @property
    def needs_spelling(self) -> bool:
        """Whether it may yet prove to be a code of fixed width, which only its text can show."""
        return self.run is not None and self.run.shortest == self.run.longest > 3

    @property
    def always_rises(self) -> bool:
        """Whether it holds whole numbers that grow from each row to the next."""
        return self.run is not None and self.run.rises == self.run.pairs >= _FEWEST_COUNTED // 2

    def identifier(self, name: str, unnamed_first: bool) -> str | None:
        """Why the column identifies rows, if it does."""
        if (run := self.run) is None or (run.high - run.low < 2 and self.numbers > 2):
            return None
        words = " ".join(
            re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))
        ).lower()
        if _IDENTIFIER.fullmatch(words) or (
            _PERHAPS_IDENTIFIER.fullmatch(words) and not run.repeats
        ):
            return "named like a row identifier"
        if unnamed_first:
            return "an unnamed index"
        if run.padded and run.shortest > 1:
            return "codes with leading zeros"
        return COUNTS if self._counts(run) else ORDERED if self._is_ordered(run) else None

    def _is_ordered(self, run: IntegerStats) -> bool:
        """Classes come in stretches, and the numbers move one way through each, in its own range.

        A measurement that was sorted within each class covers the same ground again for each.
        """
        within = run.within
        return (
            self.numbers >= _FEWEST_COUNTED
            and within.pairs >= 0.75 * max(run.pairs, 1)
            and max(within.rises, within.falls) >= 0.9 * within.pairs
            and within.length <= run.high - run.low
        )

    def _counts(self, run: IntegerStats) -> bool:
        """Nearly always a step of one, or else 1 to n in any order. Years are a measurement."""
        n = self.numbers
        if n < _FEWEST_COUNTED or 1900 <= run.low <= run.high <= 2100:
            return False
        shuffled = run.low in (0, 1) and run.high - run.low + 1 == n and not run.repeats
        complete = shuffled and math.isclose(run.total, n * (run.low + run.high) / 2)
        return complete or max(run.ups, run.downs) >= 0.8 * max(run.pairs, 1)


def profile_columns(
    sheet: Sheet, block: Block, columns: Sequence[str], numbers: Numbers, classes: Array | None
) -> dict[str, ColumnProfile]:
    """The profile of one block, whose `columns` were read as `numbers`.

    `classes` has a code for each row's label, if there are labels.
    """
    found = {}
    counts = len(block.rows) - np.isnan(numbers.values).sum(axis=0)
    fractions = np.fmax.reduce(np.abs(np.modf(numbers.values[:64])[0]), axis=0, initial=0)
    for j, name in enumerate(columns):
        maybe_whole = counts[j] and not fractions[j]
        cells = block.frame.get_column(name)
        run = _run(numbers.values[:, j], cells, classes) if maybe_whole else None
        found[name] = ColumnProfile(int(counts[j]), run=run)
        if (strays := numbers.strays.get(j)) is not None:
            message = stray_cell(sheet, block, name, strays.first)
            found[name] = ColumnProfile(int(counts[j]), strays.almost, strays.words, message, run)
    return found


def _run(values: Array, cells: pl.Series, classes: Array | None) -> IntegerStats | None:
    present = ~np.isnan(values)
    values = values[present]
    low, high = float(values.min()), float(values.max())
    if not (low > -1e30 and high < 1e30 and np.array_equal(values, np.rint(values))):
        return None
    steps = np.diff(values)
    ups, downs, rises = (int(np.count_nonzero(m)) for m in (steps == 1, steps == -1, steps > 0))
    crowded = high - low + 1 < len(values)
    repeats = crowded or (rises < len(steps) and not np.diff(np.sort(values)).all())
    inner = steps[:0] if classes is None else steps[np.diff(classes[present]) == 0]
    up, down = (int(np.count_nonzero(m)) for m in (inner > 0, inner < 0))
    within = WithinClassSteps(len(inner), up, down, float(np.abs(inner).sum()))
    run = IntegerStats(
        low, high, float(values.sum()), len(steps), ups, downs, rises, bool(repeats), within
    )
    if cells.dtype != pl.String:
        return run
    digits = as_text(cells).str.strip_chars()
    digits = digits.filter(digits.str.contains(r"^[0-9]+$"))
    if len(digits) < len(values):
        return run
    lengths = digits.str.len_bytes().to_numpy()
    padded = bool((digits.str.starts_with("0").to_numpy() & (lengths > 1)).any())
    return replace(run, shortest=int(lengths.min()), longest=int(lengths.max()), padded=padded)
