"""Which columns are predictors, by their names and profiles."""

import math
import re
from collections import Counter
from itertools import pairwise

from discrim.io.tables.cells import is_number
from discrim.io.tables.column_profile import (
    FEW_VALUES,
    ColumnProfile,
    IntegerStats,
    is_identifier_name,
    name_words,
)

#: Reasons to leave a column out that other code asks for.
EMPTY, TEXT, DATES = "empty", "text", "dates or times"
COUNTS = "counts the rows"
ORDERED = "in order within rows that are sorted by class, as a sample number is"
SERIAL = (
    "whole numbers that never repeat, in a separate range for each class, as a serial number is"
)

#: Fewer rows than this may count up by chance.
FEWEST_COUNTED = 10
#: Fewer subjects than this could not fill the folds.
_FEWEST_GROUPS = 8
#: Names that are an identifier's if no value repeats: NO is also a gas, and an index is measured.
_PERHAPS_IDENTIFIER = re.compile(r"(.* )?(no|nr|number|code|key|#)|index|idx|num")
_REMARKS = re.compile(r"(.* )?(notes?|remarks?|comments?)")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|datum)( .*)?")
#: The years 1950 to 2100 as a spreadsheet's serial days and as yyyymmdd, and Unix time from 1980.
_DATE_NUMBERS = ((18_264, 73_051), (19_500_101, 21_000_101), (3e8, 4.2e9))
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|(19|20)\d\d(-0\d|-1[0-2]|q\d)"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?"
    r"|-?\d+:\d\d(:[\d.]+)?( ?[ap]m)?",
    re.IGNORECASE,
)


def is_categorical(profile: ColumnProfile) -> bool:
    """Whether a column holds categories or other text, and not numbers with some stray cells.

    Among numbers, texts are levels only if both are few and both recur, as in 2, 3, 4, 5more. So
    a typing error never turns a numeric column into a categorical one.
    """
    if profile.declared or not (profile.stray and profile.is_numeric):
        return profile.declared or profile.stray is not None
    if profile.values is None or profile.levels is None or profile.levels.counts is None:
        return False
    texts = [count for text, count in profile.levels.counts.items() if not is_number(text)]
    return (
        0 < len(texts) <= FEW_VALUES
        and sum(texts) >= max(2 * len(texts), 0.01 * profile.n_rows)
        and profile.numbers >= 2 * len(profile.values)
    )


def marks_subjects(name: str, profile: ColumnProfile) -> bool:
    """Whether a column tells which rows are of one subject.

    It is an identifier that repeats, or a text whose many levels each lie within one class.
    """
    levels, named = profile.levels, is_identifier_name(name)
    if levels is None or not levels.repeats or not (profile.integers or is_categorical(profile)):
        return False
    if levels.counts is None:
        return named
    n_classes = 0 if levels.classes is None else len(set(levels.classes.values()))
    if len(levels.counts) < max(_FEWEST_GROUPS, 2 * n_classes):
        return False
    if named:
        return 2 * levels.counts.total() > profile.n_rows
    return n_classes > 1 and is_categorical(profile) and not _text_reason(name, profile)


def reason_to_leave_out(name: str, profile: ColumnProfile, *, unnamed: bool) -> str | None:
    """Why a column is no predictor, or None if it is one. `unnamed` is for a gap in the header."""
    if is_categorical(profile):
        return _text_reason(name, profile)
    if not profile.is_numeric:
        return EMPTY
    if unnamed and 2 * profile.numbers < profile.n_rows:
        return "no name and few cells, like notes beside the table"
    if _is_numbered_date(name, profile):
        return DATES
    if profile.integers is None:
        return None
    return _integer_reason(name, profile.integers, unnamed and name == "column 1")


def _is_numbered_date(name: str, profile: ColumnProfile) -> bool:
    """Whether a column is named as a date, and holds one of the usual ways to number dates."""
    if profile.extremes is None or not _DATE_NAME.fullmatch(name_words(name)):
        return False
    low, high, _ = profile.extremes.others
    return any(first <= low and high <= last for first, last in _DATE_NUMBERS)


def _text_reason(name: str, profile: ColumnProfile) -> str | None:
    counts = profile.levels.counts if profile.levels else Counter[str]()
    if counts is None:
        return "too many distinct values for categories"
    n_filled = counts.total()
    if not n_filled:
        return EMPTY
    if len(counts) == 1 and n_filled >= profile.n_rows:
        return "the same in every row"
    if 10 * sum(count for text, count in counts.items() if _DATE.fullmatch(text)) >= 9 * n_filled:
        return DATES
    if not profile.declared and (
        5 * n_filled < profile.n_rows or _REMARKS.fullmatch(name_words(name))
    ):
        return "remarks, or text that is mostly empty"
    # The share of cells that occur once is Good's estimate of how often a new level is unseen.
    if 2 * sum(count == 1 for count in counts.values()) > n_filled:
        return "mostly unique, like identifiers or free text"
    if is_identifier_name(name) and len(counts) >= _FEWEST_GROUPS:
        return "named like a row identifier"
    if profile.values is None and profile.integers is None and not profile.declared:
        return "a mixture of measurements and text"
    return None


def _integer_reason(name: str, stats: IntegerStats, unnamed_first: bool) -> str | None:
    low, high, size = stats.span
    if high - low < 2 < size:
        return None
    perhaps = _PERHAPS_IDENTIFIER.fullmatch(name_words(name)) and not stats.repeats
    if is_identifier_name(name) or perhaps:
        return "named like a row identifier"
    if unnamed_first:
        return "an unnamed index"
    if stats.padded and stats.shortest > 1:
        return "codes with leading zeros"
    if size < FEWEST_COUNTED:
        return None
    tests = ((COUNTS, _counts_rows), (ORDERED, _is_ordered), (SERIAL, _is_serial))
    return next((reason for reason, holds in tests if holds(stats)), None)


def _counts_rows(stats: IntegerStats) -> bool:
    """Nearly always a step of one, or else 1 to n in any order.

    Years are a measurement, and so are the few levels through which a factorial design cycles.
    """
    low, high, size = stats.span
    if 1900 <= low <= high <= 2100 or high - low + 1 < FEWEST_COUNTED:
        return False
    shuffled = low in (0, 1) and high - low + 1 == size and not stats.repeats
    complete = shuffled and math.isclose(stats.total, size * (low + high) / 2)
    return complete or max(stats.ups, stats.downs) >= 0.8 * max(stats.pairs, 1)


def _is_ordered(stats: IntegerStats) -> bool:
    """Classes come in stretches, and the numbers move one way through each, in its own range.

    A measurement that was sorted within each class covers the same ground again for each.
    """
    within = stats.within
    return (
        within.pairs >= 0.75 * max(stats.pairs, 1)
        and max(within.rises, within.falls) >= 0.9 * within.pairs
        and within.length <= stats.span.high - stats.span.low
    )


def _is_serial(stats: IntegerStats) -> bool:
    """Numbers that were issued class by class, whatever the order of the rows.

    A measurement may separate the classes too. But its values tie by chance where they are dense,
    and where they are sparse its classes do not lie end to end.
    """
    spans = sorted(stats.by_class.values())
    gaps = [later.low - earlier.high for earlier, later in pairwise(spans)]
    if stats.repeats or not gaps or min(gaps) <= 0 or stats.span.size < 10 * len(spans):
        return False
    expected_ties = sum(math.comb(size, 2) / (high - low + 1) for low, high, size in spans)
    spacing = (stats.span.high - stats.span.low) / stats.span.size
    return expected_ties >= 4 or sum(gaps) <= 4 * spacing * len(gaps)
