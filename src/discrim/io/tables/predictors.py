"""The rules of `data.predictors` applied to profiles, with those that only files need."""

import re
from collections import Counter

from discrim.data.predictors import (
    DATES,
    EMPTY,
    are_subjects,
    integer_reason,
    is_identifier_name,
    levels_reason,
    name_words,
)
from discrim.io.tables.cells import is_number
from discrim.io.tables.column_profile import FEW_VALUES, ColumnProfile

#: Why a model that takes only numbers leaves a column out.
TEXT = "text"

_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|datum)( .*)?")
#: The years 1950 to 2100 as a spreadsheet's serial days and as yyyymmdd, and Unix time from 1980.
_DATE_NUMBERS = ((18_264, 73_051), (19_500_101, 21_000_101), (3e8, 4.2e9))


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


def may_prove_categorical(name: str, profile: ColumnProfile) -> bool:
    """Whether a column whose first rows have this profile may be a categorical predictor."""
    if profile.values is None or is_identifier_name(name):
        return False
    return reason_to_leave_out(name, profile, unnamed=False) != DATES


def marks_subjects(name: str, profile: ColumnProfile) -> bool:
    """Whether a column tells which rows are of one subject."""
    levels = profile.levels
    if levels is None or not levels.repeats or not (profile.integers or is_categorical(profile)):
        return False
    if levels.counts is None:
        return is_identifier_name(name)
    if not is_identifier_name(name) and (
        not is_categorical(profile) or _text_reason(name, profile)
    ):
        return False
    return are_subjects(name, levels.counts, profile.n_rows, levels.classes)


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
    return integer_reason(name, profile.integers, is_index=unnamed and name == "column 1")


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
    if len(counts) == 1 and counts.total() >= profile.n_rows:
        return "the same in every row"
    if reason := levels_reason(name, counts, profile.n_rows, declared=profile.declared):
        return reason
    if profile.values is None and profile.integers is None and not profile.declared:
        return "a mixture of measurements and text"
    return None
