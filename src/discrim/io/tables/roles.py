"""Which column plays which part: what the caller asks for, and what the profiles then decide."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from discrim.data.predictors import COUNTERS
from discrim.data.schema import Schema
from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.cells import folded
from discrim.io.tables.column_profile import ColumnProfile
from discrim.io.tables.predictors import (
    TEXT,
    is_categorical,
    marks_subjects,
    reason_to_leave_out,
)
from discrim.io.tables.sheet import Sheet
from discrim.util.text import listing

Column = str | int
ColumnList = Column | Iterable[Column]

GROUPS = "taken as the groups"


@dataclass(frozen=True)
class ColumnSpec:
    """Columns as the caller names them. See `read_table`."""

    label: Column | None = None
    features: ColumnList | None = None
    exclude: ColumnList | None = None
    weights: Column | None = None
    groups: Column | None = None
    categorical: ColumnList | None = None
    #: The columns of a model that the rows are for.
    inputs: Schema | None = None

    @property
    def hints(self) -> list[str]:
        """Names that the header should have."""
        named = [self.label, self.weights, self.groups]
        for names in (self.features, self.exclude, self.categorical):
            named += [names] if isinstance(names, str | int | None) else names
        texts = [name for name in named if isinstance(name, str)]
        return [p for text in texts for p in {text, *text.split(",")} if not p.strip().isdecimal()]


@dataclass(frozen=True)
class ResolvedColumns:
    """A `ColumnSpec` in the first file's own column names."""

    label: str | None
    weights: str | None
    groups: str | None
    #: The columns that may be features, and whether they all are.
    candidates: tuple[str, ...]
    chosen: bool
    #: Other columns that may mark subjects.
    spare: tuple[str, ...]
    #: The columns that must be categorical, each with the levels that a model already has.
    categorical: dict[str, Sequence[str]]
    inputs: Schema | None
    #: The columns with no name, in a file that names its others.
    unnamed: frozenset[str]
    #: Every column of the file.
    columns: tuple[str, ...]

    @classmethod
    def of(cls, spec: ColumnSpec, sheet: Sheet) -> "ResolvedColumns":
        """Look up the columns that the caller names."""
        label = _one(sheet, spec.label, "label") or sheet.label
        weights = _one(sheet, spec.weights, "weights")
        groups = _one(sheet, spec.groups, "groups")
        inputs = spec.inputs
        wanted = inputs.features if inputs and spec.features is None else spec.features
        chosen, excluded = _some(sheet, wanted), set(_some(sheet, spec.exclude))
        categorical: dict[str, Sequence[str]] = dict.fromkeys(_some(sheet, spec.categorical), ())
        if label in chosen or (label and label in (weights, groups)):
            raise DataError(f"Column {label!r} holds the labels, so it can play no other part.")
        barred = excluded | {label, weights, groups}
        free = [name for name in sheet.columns if name not in barred]
        candidates = [name for name in chosen if name not in excluded] if chosen else free
        if inputs and inputs.features and len(candidates) == inputs.n_features:
            candidates = _in_model_order(candidates, inputs.features)
        if inputs and len(candidates) == inputs.n_features:
            categorical = known_levels(candidates, inputs)
        taken = set(candidates)
        numbered = (name for j, name in enumerate(sheet.columns, 1) if name == f"column {j}")
        return cls(
            label,
            weights,
            groups,
            tuple(candidates),
            chosen=bool(chosen) or sheet.only_features,
            spare=() if groups or inputs else tuple(name for name in free if name not in taken),
            categorical=categorical,
            inputs=inputs,
            unnamed=frozenset(numbered if sheet.header.named else ()),
            columns=tuple(sheet.columns),
        )

    @property
    def model_names(self) -> tuple[str, ...] | None:
        """What the model that the rows are for calls the features, if it has names for them."""
        names = self.inputs.features if self.inputs else None
        return names if names and len(names) == len(self.candidates) else None


def _one(sheet: Sheet, wanted: Column | None, option: str) -> str | None:
    if len(found := _some(sheet, wanted)) > 1:
        raise DataError(Keyword(option), f" takes one column, not {wanted!r}.")
    return found[0] if found else None


def _some(sheet: Sheet, wanted: ColumnList | None) -> list[str]:
    return [] if wanted is None else sheet.choose(wanted)


def known_levels(columns: Sequence[str], inputs: Schema) -> dict[str, Sequence[str]]:
    """The levels of those `columns` that a model, in whose order they are, takes as categorical."""
    pairs = zip(columns, inputs.levels or (), strict=False)
    return {name: levels for name, levels in pairs if levels is not None}


def _in_model_order(columns: Sequence[str], features: Sequence[str]) -> list[str]:
    """The column for each of a model's features: by name, or in order if the names differ."""
    exact, loose = set(columns), {folded(name): name for name in columns}
    found = [name if name in exact else loose.get(folded(name), "") for name in features]
    if set(found) == exact:
        return found
    if crossed := misplaced(columns, features):
        raise DataError(
            f"The features given are not all the model's, so they go by position, but the model "
            f"has {listing('column', crossed)} in another position. Give them in the order of "
            f"its {listing('feature', features, 12)}."
        )
    return list(columns)


def misplaced(columns: Sequence[str], features: Sequence[str]) -> list[str]:
    """The columns that have the name of a model's feature, but not its position.

    The names that a table without a header gets, such as "column 2", identify nothing.
    """
    known = set(map(folded, features))
    return [
        name
        for name, feature in zip(columns, features, strict=False)
        if folded(name) in known and folded(name) != folded(feature)
        if not re.fullmatch(r"column \d+", name)
    ]


@dataclass(frozen=True)
class TableSchema:
    """How rows are read. Two schemas are equal if they give the same rows."""

    features: tuple[str, ...] = ()
    categorical: frozenset[str] = frozenset()
    groups: str | None = None
    #: The numbers that stand for a missing value in each column that has any.
    missing_codes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    whole_labels: bool = False
    #: Why no rows can be read, if so.
    fault: str | None = None
    #: The reason for each candidate that is not a feature.
    left_out: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def numeric(self) -> list[str]:
        """The features that are not categorical."""
        return [name for name in self.features if name not in self.categorical]

    @property
    def notes(self) -> list[str]:
        """What was left out, and what was taken as missing."""
        columns = defaultdict(list)
        for name, reason in self.left_out.items():
            columns[reason].append(name)
        notes = [_left_out_note(names, reason) for reason, names in columns.items()]
        return notes + missing_codes_notes(self.missing_codes)


def _left_out_note(names: list[str], reason: str) -> str:
    columns = listing("column", names, 12)
    if reason != GROUPS:
        return Note("left-out", f"Left out {columns}: {reason}.", subjects=names)
    return Note(
        "inferred-groups",
        f"Took {columns} as the groups, since it marks rows of one subject. They are held out "
        "together. To treat the rows as independent, use ",
        Keyword("exclude", names[0]),
        ".",
        subjects=names,
    )


def missing_codes_notes(codes: Mapping[str, Sequence[float]]) -> list[str]:
    """The note on codes that were taken as missing, if there are any."""
    if not codes:
        return []
    shown = ", ".join(f"{code:.10g}" for code in sorted(set().union(*codes.values())))
    text = (
        f"Took {shown} as missing in {listing('column', list(codes))}, being a customary code "
        "that lies far from the other values. To keep such values, use "
    )
    return [Note("missing-code", text, Keyword("keep_codes", True), ".", subjects=codes)]


def missing_marks_notes(marks: Mapping[str, Iterable[str]]) -> list[str]:
    """The note on marks such as "?" that were taken as missing, if there are any."""
    if not marks:
        return []
    shown = ", ".join(map(repr, sorted(set().union(*marks.values()))))
    text = f"Took {shown} as missing in {listing('column', list(marks))}."
    return [Note("missing-mark", text, subjects=marks)]


def infer_schema(
    roles: ResolvedColumns, profiles: Mapping[str, ColumnProfile], *, keep_codes: bool
) -> TableSchema:
    """The schema that the profiles support."""
    left_out = _left_out(roles, profiles)
    features = tuple(name for name in roles.candidates if name not in left_out)
    categorical = frozenset(
        name
        for name in features
        if name in roles.categorical or (roles.inputs is None and is_categorical(profiles[name]))
    )
    numeric = {name: profiles[name] for name in features if name not in categorical}
    codes = {name: p.extremes.far_codes for name, p in numeric.items() if p.extremes}
    return TableSchema(
        features,
        categorical,
        roles.groups or next((name for name, why in left_out.items() if why == GROUPS), None),
        {} if keep_codes else {name: found for name, found in codes.items() if found},
        fault=_stray_fault(numeric, roles) if features else _no_features(left_out),
        left_out=left_out,
    )


def _left_out(roles: ResolvedColumns, profiles: Mapping[str, ColumnProfile]) -> dict[str, str]:
    optional = [] if roles.chosen else roles.candidates
    undecided = [name for name in optional if name not in roles.categorical]
    reasons = {}
    for name in undecided:
        if roles.inputs is not None and profiles[name].stray and not profiles[name].is_numeric:
            reasons[name] = TEXT  # A model without names takes only numbers.
        elif reason := reason_to_leave_out(name, profiles[name], unnamed=name in roles.unnamed):
            reasons[name] = reason
    subjects = [n for n in (*undecided, *roles.spare) if marks_subjects(n, profiles[n])]
    reasons |= {name: "marks subjects" for name in subjects if name in undecided}
    if subjects and roles.groups is None:
        # Where one such column is nested in another, the coarser holds out more.
        reasons[min(subjects, key=lambda name: _n_levels(profiles[name]))] = GROUPS
    counters = [name for name, why in reasons.items() if why in COUNTERS]
    if len(counters) == 1 and reasons.keys() >= set(roles.candidates):
        del reasons[counters[0]]  # It is all that there is to classify by.
    return reasons


def _n_levels(profile: ColumnProfile) -> int:
    return (
        len(profile.levels.counts) if profile.levels and profile.levels.counts else profile.n_rows
    )


def _stray_fault(numeric: Mapping[str, ColumnProfile], roles: ResolvedColumns) -> str | None:
    stray = next((profile.stray for profile in numeric.values() if profile.stray), None)
    if stray is None or roles.inputs is not None:
        return stray
    return Note(
        "stray-cell",
        stray,
        " If the column holds categories, name it in ",
        Keyword("categorical"),
        ". To leave it out, use ",
        Keyword("exclude"),
        ".",
    )


def _no_features(left_out: dict[str, str]) -> str:
    return Note(
        "no-features",
        "No column can serve as a feature. ",
        *(Note("left-out", note, " ") for note in TableSchema(left_out=left_out).notes),
        "Name the features with ",
        Keyword("features"),
        ", or the separator with ",
        Keyword("separator"),
        ".",
    )
