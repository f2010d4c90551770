"""The columns of a frame that identify rows or subjects, and so would give the class away."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from discrim.data.categories import numbered_labels
from discrim.data.dataset import LabeledRows, Origin
from discrim.data.frames import column_names, numbered_names
from discrim.data.integers import Span, integer_stats
from discrim.data.labels import Labels
from discrim.data.levels import EMPTY, Levels, coded_numbers
from discrim.data.predictors import (
    are_subjects,
    integer_reason,
    is_identifier_name,
    levels_reason,
)
from discrim.data.schema import columns_at
from discrim.data.sources import Batch, Source
from discrim.errors import Keyword, Note
from discrim.util.arrays import Array, library_of
from discrim.util.text import quoted

#: So many first rows rule out, for most columns, that they are identifiers.
_FIRST_ROWS = 2000


def without_identifiers(
    given: LabeledRows, rows: Source, categorical: Collection[str | int] = ()
) -> tuple[Source, tuple[Note, ...]]:
    """The rows that were read from a frame, less its identifiers, and a note on each of those.

    A column that marks subjects becomes the groups, unless the rows have some. A column of a
    floating-point type is a measurement, and one that is named in `categorical` is a predictor.
    """
    # The reader of a table or a scene has already chosen its columns.
    if not isinstance(rows, Batch) or given.origin != Origin():
        return rows, ()
    names = rows.X.names
    if (
        not names
        or set(names) == set(numbered_names(len(names)))
        or given.y is None
        or not len(rows)
    ):
        return rows, ()
    integers, levels = _integer_columns(given.X), rows.X.levels or (None,) * len(names)
    suspects = [j for j, name in enumerate(names) if levels[j] or name in integers]
    suspects = [j for j in suspects if j not in categorical and names[j] not in categorical]
    if not suspects:
        return rows, ()
    reasons, subjects = _identifiers(rows, suspects)
    kept = [j for j in range(len(names)) if j not in reasons and j not in subjects]
    if len(kept) in (0, len(names)):
        return rows, ()
    notes = [_serial_note(names[j], reason) for j, reason in reasons.items()]
    # Where one such column is nested in another, the coarser holds out more.
    for j in sorted(subjects, key=lambda j: subjects[j].max()):
        notes.append(_subjects_note(names[j], are_groups=rows.groups is None))
        if rows.groups is None:
            rows = replace(rows, groups=Labels(subjects[j]))
    return replace(rows, X=columns_at(rows.X, kept, tuple(names[j] for j in kept))), tuple(notes)


def _integer_columns(frame: Any) -> set[str]:
    library = library_of(frame)
    if library not in ("pandas", "polars", "pyarrow"):
        return set()
    dtypes = list(frame.schema.types if library == "pyarrow" else frame.dtypes)
    whole = {dtype for dtype in set(dtypes) if str(dtype).lower().startswith(("int", "uint"))}
    pairs = zip(column_names(frame), dtypes, strict=True) if whole else ()
    return {str(name) for name, dtype in pairs if dtype in whole}


def _identifiers(rows: Batch, suspects: list[int]) -> tuple[dict[int, str], dict[int, Array]]:
    """The reason for each serial number, and each row's subject in each column that has them."""
    names, first = rows.X.names or (), rows[slice(0, _FIRST_ROWS)]
    levels, first_columns = rows.X.levels or (None,) * len(names), first.X.columns()
    first_labels = numbered_labels(first.y)[0]

    def is_doubtful(j: int) -> bool:
        column = first_columns[j]
        if levels[j]:
            return is_identifier_name(names[j]) or _class_codes(column, first_labels) is not None
        return is_identifier_name(names[j]) or bool(np.diff(np.sort(column)).all())

    reasons: dict[int, str] = {}
    subjects: dict[int, Array] = {}
    if not (suspects := list(filter(is_doubtful, suspects))):
        return reasons, subjects
    columns, (y, classes) = rows.X.columns(), numbered_labels(rows.y)
    labels = Labels(y, np.arange(len(classes)).astype(str))
    for j in suspects:
        if (found := _subjects(names[j], columns[j], levels[j], y)) is not None:
            subjects[j] = found
        elif not levels[j] and (reason := _serial_reason(names[j], columns[j], labels)):
            reasons[j] = reason
    return reasons, subjects


def _class_codes(codes: Array, y: Array) -> Array | None:
    """The class of each level, if every level lies within one class."""
    codes = codes.astype(np.intp)
    classes = np.zeros(codes.max() + 1, np.intp)
    classes[codes] = y
    return classes if np.array_equal(classes[codes], y) else None


def _subjects(name: str, column: Array, levels: Levels | None, y: Array) -> Array | None:
    """Each row's subject, if the column marks subjects. A row with an empty cell is its own."""
    if levels is None and not is_identifier_name(name):
        return None
    codes, texts = coded_numbers(column) if levels is None else (column, levels.names)
    codes = codes.astype(np.intp)
    sizes = zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)
    counts = Counter({text: size for text, size in sizes if text and size})
    is_declared = levels is None or levels.kind != "text"
    if not is_identifier_name(name) and levels_reason(name, counts, len(y), declared=is_declared):
        return None
    filled, classes = np.array([text != EMPTY for text in texts])[codes], None
    if counts and (found := _class_codes(codes[filled], y[filled])) is not None:
        classes = {texts[code]: found[code] for code in np.unique(codes[filled])}
    if not are_subjects(name, counts, len(y), classes):
        return None
    return np.where(filled, codes, len(texts) - 1 + np.cumsum(~filled))


def _serial_reason(name: str, column: Array, labels: Labels) -> str | None:
    values = column.astype(np.float64)
    if not len(present := values[~np.isnan(values)]):
        return None
    stats = integer_stats(values, Span(present.min(), present.max(), len(present)), labels)
    return integer_reason(name, stats) if stats else None


def _serial_note(name: str, reason: str) -> Note:
    text = (
        f"Left out column {quoted(name)}: {reason}. If it is a measurement, give it a "
        "floating-point type."
    )
    return Note("not-a-predictor", text, subjects=[name])


def _subjects_note(name: str, *, are_groups: bool) -> Note:
    text = f"Left out column {quoted(name)}, which marks rows of one subject."
    if are_groups:
        text = (
            f"Took column {quoted(name)} as the groups, since it marks rows of one subject. They "
            "are held out together."
        )
    remedy = " To make it a predictor, name it in ", Keyword("categorical"), "."
    return Note(
        "inferred-groups" if are_groups else "not-a-predictor", text, *remedy, subjects=[name]
    )
