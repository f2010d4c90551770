"""What a report is made of. Tables hold numbers, and are worded only when they are shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from discrim.inputs.errors import aligned, printable
from discrim.io.json_values import plain

#: The most rows of a table, and the most classes or axes across it.
MOST_ROWS, MOST_ACROSS = 30, 12


class Column(NamedTuple):
    """A heading, and how its cells are worded: "text", "class", or a format of `worded`."""

    heading: Any
    kind: str = "number"


@dataclass(frozen=True)
class Table:
    """Rows of plain values. The first cell of a row names it."""

    name: str
    caption: str
    columns: Sequence[Column]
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
        columns: Sequence[Column],
        rows: Iterable[Iterable[Any]],
        total: int = 0,
        most: int = MOST_ROWS,
    ) -> "Table":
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
        return aligned([list(headings), *(list(map(worded, row, kinds)) for row in self.rows)])


class Picture(NamedTuple):
    """A description, and a function that draws on a Matplotlib Figure when the page is made."""

    description: str
    draw: Callable[[Any], object]


@dataclass(frozen=True)
class Section:
    """One topic: sentences, then a picture and tables."""

    text: Sequence[str]
    tables: Sequence[Table] = ()
    #: The numbers that the sentences quote, for programs.
    values: dict[str, Any] = field(default_factory=dict)
    picture: Picture | None = None
    #: Sentences that are shown as a list.
    points: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        """The sentences, the values and the tables, by name."""
        tables = {table.name: table.to_dict() for table in self.tables}
        return {"text": [*self.text, *self.points], **plain(self.values), **tables}


def worded(value: Any, kind: str = "number") -> str:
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


def counted(n: int, noun: str) -> str:
    """Words such as "1 row" or "1,200 classes"."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def series(names: Iterable[Any]) -> str:
    """Words such as "a, b and c"."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last
