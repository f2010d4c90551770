"""What a report is made of. Tables hold all their numbers, and are shortened only for display."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from discrim.io.json_values import plain
from discrim.util.arrays import Array
from discrim.util.text import aligned, printable

#: The most rows of a table that are displayed, and the most classes or axes across it.
MOST_ROWS, MOST_ACROSS = 30, 12
#: A column that would need more decimals, or more digits before the point, gets exponents.
_MOST_DECIMALS = 14


class TableColumn(NamedTuple):
    """A heading, its cells, and their kind: "text", "class", or a kind of `format_value`."""

    heading: Any
    values: Any
    kind: str = "number"

    @property
    def is_text(self) -> bool:
        """Whether it is aligned to the left."""
        return self.kind in ("text", "class")

    def formatted(self) -> list[str]:
        """The cells as text, all with one number of decimals."""
        values, kind = plain(self.values), self.kind
        if kind in ("number", "count"):
            sizes = np.abs([v for v in values if v and not isinstance(v, str)] or [1])
            if kind == "count" and not (sizes % 1).any():
                kind = ",.0f"
            else:
                # Four digits of the greatest, and up to three more for the sake of the least.
                smallest = np.clip(sizes.min() * 10, sizes.max() / 1e3, sizes.max())
                kind = decimal_format(smallest / 1e3, sizes.max())
        return [format_value(value, kind) for value in values]


@dataclass(frozen=True, eq=False)
class ReportTable:
    """Columns of equal length. The first names the rows."""

    name: str
    columns: Sequence[TableColumn]
    caption: str = ""
    #: How much of it is displayed.
    most_rows: int = MOST_ROWS
    most_columns: int = MOST_ACROSS + 1
    #: The positions of the rows to display if there are too many, where those are not the first.
    preferred: Array | None = None
    #: Whether it holds equations, which are displayed with all their terms or not at all.
    is_equation: bool = False
    #: A row to stress.
    marked: int | None = None

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def headings(self) -> list[Any]:
        """As plain values."""
        return [plain(column.heading) for column in self.columns]

    @property
    def rows(self) -> list[list[Any]]:
        """Every row, as plain values."""
        return [list(row) for row in zip(*(plain(c.values) for c in self.columns), strict=True)]

    @cached_property
    def excerpt(self) -> "ReportTable":
        """The part that is displayed."""
        shown = np.arange(min(len(self), self.most_rows))
        if self.is_equation and (len(shown) < len(self) or len(self.columns) > self.most_columns):
            shown = shown[:0]
        elif len(shown) < len(self) and self.preferred is not None:
            shown = self.preferred[: self.most_rows]
        columns = [
            column._replace(values=[column.values[i] for i in shown])
            for column in self.columns[: self.most_columns]
        ]
        return replace(self, columns=columns)

    @property
    def omission(self) -> str:
        """A sentence on what the excerpt leaves out, if anything."""
        excerpt = self.excerpt
        if self.is_equation and not len(excerpt):
            return f"These equations, of {len(self):,} terms each, are too large to print whole."
        sizes = [
            (len(excerpt), len(self), "rows"),
            (len(excerpt.columns) - 1, len(self.columns) - 1, "columns"),
        ]
        cuts = [f"{shown} of {total:,} {noun}" for shown, total, noun in sizes if shown < total]
        return f"{series(cuts)} are shown." if cuts else ""

    def cells(self) -> list[tuple[str, ...]]:
        """The rows as text."""
        return list(zip(*(column.formatted() for column in self.columns), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """The headings and every row."""
        return {"columns": self.headings, "rows": self.rows, "total_rows": len(self)}

    def to_text(self) -> list[str]:
        """The excerpt, as aligned lines."""
        lines = aligned([self.excerpt.headings, *self.excerpt.cells()])
        return [*lines, f"  {self.omission}"] if self.omission else lines


def columns_of(headings: Iterable[Any], matrix: Array, kind: str) -> list[TableColumn]:
    """The columns of a matrix, all of one kind."""
    return [TableColumn(*pair, kind) for pair in zip(headings, matrix.T, strict=True)]


class Picture(NamedTuple):
    """A description, and a function that draws on a Matplotlib Figure when the page is made."""

    description: str
    draw: Callable[[Any], object]
    #: In inches. A small figure keeps its text legible at a phone's width.
    size: tuple[float, float] = (5.4, 4.0)


@dataclass(frozen=True)
class Section:
    """One topic: sentences, then pictures and tables."""

    text: Sequence[str]
    tables: Sequence[ReportTable] = ()
    #: The numbers that the sentences quote, for programs.
    values: dict[str, Any] = field(default_factory=dict)
    pictures: Sequence[Picture] = ()
    #: Sentences that are shown as a list.
    points: Sequence[str] = ()
    #: Whether it is detail, which the page shows only on request and in print.
    folded: bool = True

    def to_dict(self) -> dict[str, Any]:
        """The sentences, the values and the tables, by name."""
        tables = {table.name: table.to_dict() for table in self.tables}
        return {"text": [*self.text, *self.points], **plain(self.values), **tables}


def decimal_format(resolution: float, greatest: float, separator: str = ",") -> str:
    """The format that shows differences of `resolution` in numbers up to `greatest`."""
    decimals = max(0, -math.floor(math.log10(resolution)))
    if decimals <= _MOST_DECIMALS and greatest < 10.0**_MOST_DECIMALS:
        return f"z{separator}.{decimals}f"
    digits = math.ceil(math.log10(max(greatest, resolution)) - math.log10(resolution))
    return f".{min(max(digits, 2), 16)}e"


def format_value(value: Any, kind: str = "#.4g") -> str:
    """A value as "text", a "percent" or a "p" value, or in a format like ".3f"."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if kind in ("text", "class") or isinstance(value, str):
        return printable(value)
    if kind == "percent":
        # Neither one error nor one success in a million may round away.
        return ">99.9%" if 0.9995 <= value < 1 else "<0.1%" if 0 < value < 5e-4 else f"{value:.1%}"
    if kind == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return format(value + 0.0, kind)


def percent(value: float) -> str:
    """Words such as "97.5%"."""
    return format_value(value, "percent")


def p_is(p: float) -> str:
    """Words such as "p = 0.032" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def series(names: Iterable[Any]) -> str:
    """Words such as "a, b and c"."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last
