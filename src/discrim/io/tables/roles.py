"""Which column plays which part: what the caller asks, and what the profile decides."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.column_profile import COUNTS, ORDERED, ColumnProfile
from discrim.io.tables.sheet import Sheet, folded
from discrim.util.text import listing

Column = str | int
ColumnList = Column | Iterable[Column]

TEXT, EMPTY = "text", "empty"


@dataclass(frozen=True)
class ColumnSpec:
    """Columns as the caller names them. See `read_table`."""

    label: Column | None = None
    features: ColumnList | None = None
    exclude: ColumnList | None = None
    weights: Column | None = None
    groups: Column | None = None

    @property
    def hints(self) -> list[str]:
        """Names that the header should have."""
        named = [self.label, self.weights, self.groups]
        for names in (self.features, self.exclude):
            named += [names] if isinstance(names, str | int | None) else names
        texts = [name for name in named if isinstance(name, str)]
        return [p for text in texts for p in {text, *text.split(",")} if not p.strip().isdecimal()]


@dataclass(frozen=True)
class ResolvedColumns:
    """The request, in the first file's own column names."""

    label: str | None
    weights: str | None
    groups: str | None
    #: The columns that may be features, and whether the caller chose them.
    candidates: tuple[str, ...]
    chosen: bool
    #: The columns with no name, in a file that names its others.
    unnamed: frozenset[str]
    #: Every column of the file.
    columns: tuple[str, ...]

    @classmethod
    def of(cls, request: ColumnSpec, sheet: Sheet) -> "ResolvedColumns":
        """Look up what the request names."""
        label = _one(sheet, request.label, "label") or sheet.label
        weights = _one(sheet, request.weights, "weights")
        groups = _one(sheet, request.groups, "groups")
        chosen = None if request.features is None else sheet.choose(request.features)
        if label in (chosen or ()) or (label and label in (weights, groups)):
            raise DataError(f"Column {label!r} holds the labels, so it can play no other part.")
        barred = set(() if request.exclude is None else sheet.choose(request.exclude))
        if chosen is None:
            barred |= {name for name in (label, weights, groups) if name}
        candidates = tuple(name for name in chosen or sheet.columns if name not in barred)
        numbered = (name for j, name in enumerate(sheet.columns, 1) if name == f"column {j}")
        unnamed = frozenset(numbered if sheet.named else ())
        fixed = chosen is not None or sheet.positional
        return cls(label, weights, groups, candidates, fixed, unnamed, tuple(sheet.columns))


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


def _one(sheet: Sheet, wanted: Column | None, option: str) -> str | None:
    if wanted is None:
        return None
    if len(found := sheet.choose(wanted)) > 1:
        raise DataError(Keyword(option), f" takes one column, not {wanted!r}.")
    return found[0]


@dataclass(frozen=True)
class TableSchema:
    """How rows are read. Two plans are equal if they give the same rows."""

    features: tuple[str, ...]
    whole_labels: bool
    #: Why no rows can be read, if so.
    fault: str | None = None
    #: The reason for each candidate that is not a feature.
    left_out: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def notes(self) -> list[str]:
        """What was left out, in words."""
        names = defaultdict(list)
        for name, reason in self.left_out.items():
            names[reason].append(name)
        return [f"Left out {listing('column', names[why], 12)}: {why}." for why in names]


def infer_schema(
    roles: ResolvedColumns, column_profiles: Mapping[str, ColumnProfile], whole_labels: bool
) -> TableSchema:
    """The schema that the profile so far supports."""
    n_rows = max((found.numbers + found.words for found in column_profiles.values()), default=0)
    reasons = {
        name: reason
        for name in (() if roles.chosen else roles.candidates)
        if (reason := _reason(name, column_profiles[name], name in roles.unnamed, n_rows))
    }
    features = tuple(name for name in roles.candidates if name not in reasons)
    counters = [name for name, reason in reasons.items() if reason in (COUNTS, ORDERED)]
    if not features and len(counters) == 1:
        features = (counters[0],)
        del reasons[counters[0]]
    schema = TableSchema(features, whole_labels, None, reasons)
    fault = next(
        (column_profiles[name].stray for name in features if column_profiles[name].stray), None
    )
    if fault and not roles.chosen:
        fault = Note("stray-cell", fault, " To leave the column out, use ", Keyword("exclude"), ".")
    if not features:
        said = " ".join(["No column can serve as a feature.", *schema.notes])
        fault = Note(
            "infer-schema",
            f"{said} Name the features with ",
            Keyword("features"),
            ", or the separator with ",
            Keyword("separator"),
            ".",
        )
    return TableSchema(features, whole_labels, fault, reasons)


def _reason(name: str, column_profiles: ColumnProfile, unnamed: bool, n_rows: int) -> str | None:
    if not column_profiles.is_numeric:
        return TEXT if column_profiles.stray else EMPTY
    if unnamed and 2 * column_profiles.numbers < n_rows:
        return "no name and few cells, like notes beside the table"
    return column_profiles.identifier(name, unnamed and name == "column 1")
