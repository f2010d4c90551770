"""What a report is made of. Tables hold numbers, and are worded only when they are shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from discrim.io.json_values import plain
from discrim.util.text import aligned, printable

#: The most rows of a table, and the most classes or axes across it.
MOST_ROWS, MOST_ACROSS = 30, 12


class TableColumn(NamedTuple):
    """A heading, and how its cells are worded: "text", "class", or a format of `format_value`."""

    heading: Any
    kind: str = "number"


@dataclass(frozen=True)
class ReportTable:
    """Rows of plain values. The first cell of a row names it."""

    name: str
    caption: str
    columns: Sequence[TableColumn]
    rows: Sequence[Sequence[Any]]
    #: How many rows there were, before the table was cut short.
    total: int
    #: A row to stress.
    marked: int | None = None

    @classmethod
    def of(
        cls,
        name: str,
        caption: str,
        columns: Sequence[TableColumn],
        rows: Iterable[Iterable[Any]],
        total: int = 0,
        most: int = MOST_ROWS,
    ) -> "ReportTable":
        """The first `most` of `total` rows. The others are never computed."""
        shown = [list(row) for row in islice(rows, most)]
        return cls(name, caption, columns, plain(shown), max(total, len(shown)))

    def to_dict(self) -> dict[str, Any]:
        """The headings and rows, and how many rows there are in all."""
        headings = plain([column.heading for column in self.columns])
        return {"columns": headings, "rows": self.rows, "total_rows": self.total}

    def to_text(self) -> list[str]:
        """Aligned lines."""
        headings, kinds = zip(*self.columns, strict=True)
        return aligned(
            [list(headings), *(list(map(format_value, row, kinds)) for row in self.rows)]
        )


class Picture(NamedTuple):
    """A description, and a function that draws on a Matplotlib Figure when the page is made."""

    description: str
    draw: Callable[[Any], object]


@dataclass(frozen=True)
class Section:
    """One topic: sentences, then a picture and tables."""

    text: Sequence[str]
    tables: Sequence[ReportTable] = ()
    #: The numbers that the sentences quote, for programs.
    values: dict[str, Any] = field(default_factory=dict)
    picture: Picture | None = None
    #: Sentences that are shown as a list.
    points: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        """The sentences, the values and the tables, by name."""
        tables = {table.name: table.to_dict() for table in self.tables}
        return {"text": [*self.text, *self.points], **plain(self.values), **tables}


def format_value(value: Any, kind: str = "number") -> str:
    """A cell as a "number", "count", "percent" or "p", or in a format like ".3f"."""
    if value is None:
        return "–"
    if kind in ("text", "class") or isinstance(value, str):
        return printable(value)
    if kind == "percent":
        # Neither one error nor one success in a million may round away.
        return ">99.9%" if 0.9995 <= value < 1 else "<0.1%" if 0 < value < 5e-4 else f"{value:.1%}"
    if kind == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if (kind == "count" and value == int(value)) or (kind == "number" and 1e3 <= abs(value) < 1e12):
        return f"{value:,.0f}"
    return format(value + 0.0, {"number": "#.4g", "count": ".4g"}.get(kind, kind))


def p_is(p: float) -> str:
    """Words such as "p = 0.032" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def series(names: Iterable[Any]) -> str:
    """Words such as "a, b and c"."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last
