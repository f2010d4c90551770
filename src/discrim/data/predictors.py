"""What is no predictor: identifiers, dates, remarks and free text, in files and frames alike."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from discrim.data.integers import IntegerStats

#: Reasons to leave a column out that other code asks for.
EMPTY, DATES = "empty", "dates or times"
COUNTS = "counts the rows"
ORDERED = "in order within rows that are sorted by class, as a sample number is"
SERIAL = (
    "whole numbers that never repeat, in a separate range for each class, as a serial number is"
)
#: The reasons that rest on a column's numbers alone.
COUNTERS = COUNTS, ORDERED, SERIAL

#: Fewer rows than this may count up by chance.
FEWEST_COUNTED = 10
#: A level of a sparse column is a flag, and no remark, from this many rows on average.
_FEWEST_FLAGGED = 10
#: Fewer subjects than this could not fill the folds.
_FEWEST_GROUPS = 8
#: Names that are an identifier's if no value repeats: NO is also a gas, and an index is measured.
_PERHAPS_IDENTIFIER = re.compile(r"(.* )?(no|nr|number|code|key|#)|index|idx|num")
_REMARKS = re.compile(r"(.* )?(notes?|remarks?|comments?)")
_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|identifier)|id .*|unnamed 0|index level \d+"
    r"|(sample|subject|patient|specimen|participant|record|case|row|obs|observation|serial)"
    r"( ?(id|no|nr|num|number|index|code|#))?"
)
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|(19|20)\d\d(-0\d|-1[0-2]|q\d)"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?"
    r"|-?\d+:\d\d(:[\d.]+)?( ?[ap]m)?",
    re.IGNORECASE,
)


def name_words(name: str) -> str:
    """A column's name as words in lower case: "patient id" for "PatientID" or "patient_id"."""
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).lower()


def is_identifier_name(name: str) -> bool:
    """Whether a name is that of an identifier of rows or subjects."""
    return bool(_IDENTIFIER.fullmatch(name_words(name)))


def levels_reason(name: str, counts: Counter[str], n_rows: int, *, declared: bool) -> str | None:
    """Why a column of text is no predictor, or None if it is one.

    `counts` has the rows of each level but the empty one. A column that is `declared` categorical
    by its type is left out only if its levels could tell nothing about new rows.
    """
    n_filled = counts.total()
    if not n_filled:
        return EMPTY
    if not declared:
        if 10 * sum(n for text, n in counts.items() if _DATE.fullmatch(text)) >= 9 * n_filled:
            return DATES
        is_sparse = n_filled < min(n_rows / 5, _FEWEST_FLAGGED * len(counts))
        if is_sparse or _REMARKS.fullmatch(name_words(name)):
            return "remarks, or text that is mostly empty"
    # The share of cells that occur once is Good's estimate of how often a new level is unseen.
    if len(counts) > 2 and 2 * sum(n == 1 for n in counts.values()) > n_filled:
        return "mostly unique, like identifiers or free text"
    if not declared and is_identifier_name(name) and len(counts) >= _FEWEST_GROUPS:
        return "named like a row identifier"
    return None


def are_subjects(
    name: str, counts: Counter[str], n_rows: int, classes: Mapping[str, object] | None
) -> bool:
    """Whether a column's values, with these counts, tell which rows are of one subject.

    It is an identifier that repeats, or its many levels each lie within one class. `classes` has
    the class of each level if they do.
    """
    n_classes = len(set(classes.values())) if classes else 0
    if not max(_FEWEST_GROUPS, 2 * n_classes) <= len(counts) < counts.total():
        return False
    return 2 * counts.total() > n_rows if is_identifier_name(name) else n_classes > 1


def integer_reason(name: str, stats: IntegerStats, *, is_index: bool = False) -> str | None:
    """Why a column of whole numbers is no predictor, or None if it is one."""
    low, high, size = stats.span
    if high - low < 2 < size:
        return None
    perhaps = _PERHAPS_IDENTIFIER.fullmatch(name_words(name)) and not stats.repeats
    if is_identifier_name(name) or perhaps:
        return "named like a row identifier"
    if is_index:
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
