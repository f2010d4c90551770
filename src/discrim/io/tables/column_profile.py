"""What each column holds. The profiles of blocks add up, so decisions rest on every row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl

from discrim.data.integers import IntegerStats, Span, integer_stats
from discrim.data.labels import Labels
from discrim.data.predictors import is_identifier_name
from discrim.io.tables.cells import Notation, Numbers, as_text, read_levels
from discrim.io.tables.sheet import Block, Sheet
from discrim.util.arrays import Array

T = TypeVar("T", "Extremes", "IntegerStats", "LevelCounts")

#: The most distinct texts that are counted in a column.
MAX_LEVELS = 50_000
#: A column that mixes numbers and texts is categorical only with at most this many of each.
FEW_VALUES = 12
#: The numbers that customarily stand for a missing value.
MISSING_CODES = frozenset(
    {-9.0, -99.9, -999.9, -9999.9, 999.9, 9999.9}
    | {sign * (10.0**digits - 1) for digits in range(2, 9) for sign in (1, -1)}
)
#: A code is compared with at least this many values of its column.
FEWEST_BESIDE_CODE = 10
_HEAD_ROWS = 64


@dataclass(frozen=True, slots=True)
class Extremes:
    """A column's `MISSING_CODES`, if any is its least or greatest value, and the other values."""

    others: Span
    codes: frozenset[float] = frozenset()

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(self.others.joined(other.others), self.codes | other.codes)

    @property
    def far_codes(self) -> tuple[float, ...]:
        """The codes that cannot be measurements.

        They lie more than twice the other values' range away from them, or are -99 or less where
        nothing else is negative. The small code -9 counts only where nothing else is negative.
        """
        low, high, size = self.others
        if size < FEWEST_BESIDE_CODE or low == high:
            return ()

        def is_far(code: float) -> bool:
            distant = max(low - code, code - high) > 2 * (high - low)
            return (distant or code <= -99) if low >= 0 else (distant and code != -9)

        return tuple(filter(is_far, sorted(self.codes)))


@dataclass(frozen=True, slots=True)
class LevelCounts:
    """A column's cells as texts."""

    #: How many rows have each text. None if there are more than `MAX_LEVELS`.
    counts: Counter[str] | None
    #: Whether any text is known to occur twice.
    repeats: bool
    #: The class of each text, if every text lies within one class.
    classes: dict[str, str] | None = None

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        repeats = self.repeats or other.repeats
        if self.counts is None or other.counts is None:
            return LevelCounts(None, repeats)
        counts, classes = self.counts + other.counts, None
        if len(counts) > MAX_LEVELS:
            return LevelCounts(None, repeats)
        if self.classes is not None and other.classes is not None:
            merged = self.classes | other.classes
            classes = merged if self.classes.items() <= merged.items() else None
        return LevelCounts(counts, counts.total() > len(counts), classes)


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """One column's cells."""

    #: How many there are, and how many are numbers, nearly numbers and words.
    n_rows: int = 0
    numbers: int = 0
    almost: int = 0
    words: int = 0
    #: A message about the first cell that is neither missing nor a number.
    stray: str | None = None
    #: The marks of a missing cell that draw a note.
    marks: frozenset[str] = frozenset()
    #: The distinct numbers, if they are at most `FEW_VALUES`.
    values: frozenset[float] | None = frozenset()
    extremes: Extremes | None = None
    #: None unless there are numbers and all are whole.
    integers: IntegerStats | None = None
    #: Only for a column that holds text or is named like an identifier.
    levels: LevelCounts | None = None
    #: Whether the file's own type for it is categorical.
    declared: bool = False

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        all_whole = all(part.integers or not part.numbers for part in (self, other))
        values = None if self.values is None or other.values is None else self.values | other.values
        return ColumnProfile(
            self.n_rows + other.n_rows,
            self.numbers + other.numbers,
            self.almost + other.almost,
            self.words + other.words,
            self.stray or other.stray,
            self.marks | other.marks,
            None if values is None or len(values) > FEW_VALUES else values,
            _sum(self.extremes, other.extremes),
            _sum(self.integers, other.integers) if all_whole else None,
            _sum(self.levels, other.levels),
            self.declared or other.declared,
        )

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells with letters or digits are numbers, or nearly so."""
        return self.numbers + self.almost >= max(self.words, 1)

    @property
    def is_plain(self) -> bool:
        """Whether later rows may be parsed as numbers at once, as their text could show no more.

        Codes of a fixed width may yet show a leading zero.
        """
        whole = self.integers
        fixed_width = whole is not None and whole.shortest == whole.longest > 3
        return self.numbers > 0 and not (self.stray or self.marks or fixed_width)


def _sum(first: T | None, second: T | None) -> T | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def profile_columns(
    sheet: Sheet, block: Block, names: Sequence[str], numbers: Numbers, labels: Labels | None
) -> dict[str, ColumnProfile]:
    """The profiles of one block's columns, which were read as `numbers`."""
    values, n_rows = numbers.values, len(block.rows)
    counts = (n_rows - np.isnan(values).sum(axis=0)).tolist()
    lows = np.fmin.reduce(values, axis=0, initial=np.inf).tolist()
    highs = np.fmax.reduce(values, axis=0, initial=-np.inf).tolist()
    # The first rows rule out, for most columns, that they are whole numbers or have few values.
    head = np.sort(values[:_HEAD_ROWS], axis=0)
    fractional = np.fmax.reduce(np.abs(np.modf(head)[0]), axis=0, initial=0) > 0
    varied = (head[1:] > head[:-1]).sum(axis=0) >= FEW_VALUES
    profiles = {}
    for j, name in enumerate(names):
        cells, failures = block.frame.get_column(name), numbers.failures.get(j)
        declared = cells.dtype in (pl.Categorical, pl.Enum, pl.Boolean)
        has_levels = failures or declared or is_identifier_name(name)
        span, maybe_whole = Span(lows[j], highs[j], counts[j]), counts[j] and not fractional[j]
        profiles[name] = ColumnProfile(
            n_rows,
            counts[j],
            almost=failures.almost if failures else 0,
            words=failures.words if failures else 0,
            stray=sheet.stray_cell(block, name, failures.first) if failures else None,
            marks=numbers.marks.get(j, frozenset()),
            values=None if varied[j] else _few_values(values[:, j]),
            extremes=extremes(values[:, j], span),
            integers=_integer_stats(values[:, j], span, cells, labels) if maybe_whole else None,
            levels=_level_counts(cells, sheet.notation, labels) if has_levels else None,
            declared=declared,
        )
    return profiles


def extremes(values: Array, span: Span) -> Extremes:
    """The extremes of a column, whose values have this span."""
    if span.low not in MISSING_CODES and span.high not in MISSING_CODES:
        return Extremes(span)
    coded = np.isin(values, list(MISSING_CODES))
    others = values[~coded & ~np.isnan(values)]
    span = Span(others.min(initial=np.inf), others.max(initial=-np.inf), len(others))
    return Extremes(span, frozenset(np.unique(values[coded]).tolist()))


def _few_values(values: Array) -> frozenset[float] | None:
    distinct = pl.Series(values).unique().drop_nans()
    return frozenset(distinct) if len(distinct) <= FEW_VALUES else None


def _level_counts(cells: pl.Series, notation: Notation, labels: Labels | None) -> LevelCounts:
    if cells.dtype.is_nested():
        return LevelCounts(None, repeats=False)
    texts = as_text(cells)
    if (n_distinct := texts.drop_nulls().n_unique()) > MAX_LEVELS:
        return LevelCounts(None, repeats=n_distinct < texts.count())
    levels = read_levels(texts, notation)
    names = np.asarray(levels.dictionary)
    counts = Counter(dict(zip(names, np.bincount(levels.values).tolist(), strict=True)))
    del counts[""]
    classes = None if labels is None else _class_of_levels(levels, labels)
    return LevelCounts(counts, counts.total() > len(counts), classes)


def _class_of_levels(levels: Labels, labels: Labels) -> dict[str, str] | None:
    names, classes = np.asarray(levels.dictionary), np.asarray(labels.dictionary)
    known = (names != "")[levels.values] & (classes != "")[labels.values]
    level_codes, class_codes = levels.values[known], labels.values[known]
    last = np.full(len(names), -1)
    last[level_codes] = class_codes
    if (last[level_codes] != class_codes).any():
        return None
    return dict(zip(names[last >= 0], classes[last[last >= 0]], strict=True))


def _integer_stats(
    values: Array, span: Span, cells: pl.Series, labels: Labels | None
) -> IntegerStats | None:
    stats = integer_stats(values, span, labels)
    return _with_spelling(stats, cells) if stats and cells.dtype == pl.String else stats


def _with_spelling(stats: IntegerStats, cells: pl.Series) -> IntegerStats:
    digits = as_text(cells).str.strip_chars()
    digits = digits.filter(digits.str.contains(r"^[0-9]+$"))
    if len(digits) < stats.span.size:
        return stats
    lengths = digits.str.len_bytes().to_numpy()
    padded = bool((digits.str.starts_with("0").to_numpy() & (lengths > 1)).any())
    return replace(stats, shortest=int(lengths.min()), longest=int(lengths.max()), padded=padded)
