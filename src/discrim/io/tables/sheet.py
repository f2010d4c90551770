"""What every format becomes: named columns, read in blocks of numbered rows."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword, Note, Part
from discrim.io.atomic import PathLike
from discrim.io.tables.cells import (
    EITHER_WAY,
    Notation,
    Numbers,
    as_text,
    folded,
    is_number,
    parse_numbers,
    tidy,
)
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.text import listing

PARQUET = (".parquet", ".pq")
MAX_COLUMNS = 100_000
#: Typed files are read in blocks of about this many cells.
BLOCK_CELLS = 1 << 21
#: A workbook's cell on its way to another workbook. Its value is the first field that is not null.
CELL = pl.Struct(
    {
        "number": pl.Float64,
        "boolean": pl.Boolean,
        "duration": pl.Duration("ms"),
        "date": pl.Datetime("ms"),
        "text": pl.String,
    }
)


@dataclass(frozen=True)
class Layout:
    """What the caller says about how a table is written. See `read_table`."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    skip: str | int | Sequence[str | int] | None = None
    labels: PathLike | None = None
    transpose: bool = False
    na: str | float | Sequence[str | float] | None = None
    keep_codes: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(Keyword("decimal"), f" must be . or , and not {self.decimal!r}.")
        if self.header is not None and self.header < 0:
            raise DataError(
                Keyword("header"), f" must be a row from 1, or 0 for none, not {self.header}."
            )

    @property
    def notation(self) -> Notation:
        """What the caller says of numbers and missing cells."""
        marks = tuple(str(mark).strip().lower() for mark in _listed(self.na))
        return Notation(self.decimal, self.decimal is not None, na=marks)

    def skipped(self, rows: Array) -> Array:
        """Which of these row numbers are to be passed over."""
        parts = [part for item in _listed(self.skip) for part in str(item).split(",")]
        runs = []
        for part in parts:
            if not (run := re.fullmatch(r" *(\d{1,18})(?:-(\d{1,18}))? *", part)):
                raise DataError(Keyword("skip"), f" takes rows such as 2,153 or 2-4, not {part!r}.")
            runs.append((int(run[1]), int(run[2] or run[1])))
        mask = np.isin(rows, [first for first, last in runs if first == last])
        for first, last in runs:
            if first < last:
                mask |= (rows >= first) & (rows <= last)
        return mask


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if np.isscalar(given) else list(given)


@dataclass(frozen=True)
class Dialect:
    """How a text table is spelled. A separator " " stands for any run of spaces and tabs."""

    separator: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    decimal: str = "."


class Block(NamedTuple):
    """Some rows, and their numbers as a spreadsheet counts them: from 1, header included."""

    frame: pl.DataFrame
    rows: Array

    def where(self, kept: Array) -> "Block":
        """The rows in a mask."""
        return self if kept.all() else Block(self.frame[np.flatnonzero(kept)], self.rows[kept])

    def without(self, columns: Iterable[str]) -> "Block":
        """The other columns. Polars' `drop` would read a name such as ^a$ as a pattern."""
        barred = set(columns)
        kept = [column for column in self.frame.iter_columns() if column.name not in barred]
        return Block(pl.DataFrame(kept), self.rows)


class Header(NamedTuple):
    """The top of a table."""

    #: Its cells as they are written. They are empty where the file names no column.
    cells: Sequence[str]
    #: Whether the file gives the columns their names.
    named: bool = True
    #: How it was found.
    notes: Sequence[str] = ()


class Sheet(ABC):
    """An open table. Columns of text files and workbooks come as text, exactly as typed.

    Only a sheet's own methods change it. The functions that it calls return what they find.
    """

    header: Header
    #: Distinct names for the cells of the header.
    columns: list[str]
    #: Whether the columns are known by position alone, as an array's are.
    positional = False
    #: Whether the format holds nothing but features and labels, so that nothing is left out.
    only_features = False
    #: The column that holds the labels when the caller names none.
    label: str | None = None
    #: Whether all the rows are known to fit comfortably in memory.
    small = False

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self.name = display_name(path)
        self.notation = layout.notation
        self._done: float | None = None
        self._notes: list[str] = []
        self._numeric: frozenset[str] = frozenset()

    @property
    def done(self) -> float | None:
        """The share of the file that has been read, if that is known."""
        return self._done

    @property
    def notes(self) -> list[str]:
        """How the file has been read so far."""
        repeated = [name for name, n in Counter(_tidy_names(self.header.cells)).items() if n > 1]
        numbered = f"The header repeats {listing('name', repeated)}: numbered the repeats."
        return [*self.header.notes, *([numbered] if repeated else []), *self._notes]

    def _set_header(self, header: Header) -> None:
        check_width(len(header.cells), self.name)
        if not header.cells:
            raise DataError(f"{self.name} is empty.")
        self.header, self.columns = header, column_names(header.cells)

    @abstractmethod
    def _blocks(self) -> Iterator[Block]:
        """Every row below the header."""

    def expect_numbers(self, columns: Iterable[str]) -> None:
        """Let the rest of this pass give these columns already parsed, which is quicker."""
        self._numeric = frozenset(columns)

    def blocks(self) -> Iterator[Block]:
        """The rows from the top, in at least one block."""
        self._numeric = frozenset()
        for block in self._blocks():
            yield block.where(~self.layout.skipped(block.rows)) if self.layout.skip else block

    def numbers(self, block: Block, columns: Sequence[str]) -> Numbers:
        """Some columns as numbers. The first decimal mark that shows holds for the whole file."""
        series = [block.frame.get_column(name) for name in columns]
        numbers = parse_numbers(series, len(block.rows), self.notation)
        self.notation = numbers.notation
        return numbers

    def require_numbers(self, block: Block, columns: Sequence[str]) -> Numbers:
        """Columns in which every cell must be a number or missing."""
        numbers = self.numbers(block, columns)
        if numbers.failures:
            row, j = min((failures.first, j) for j, failures in numbers.failures.items())
            raise DataError(self.stray_cell(block, columns[j], row))
        return numbers

    def stray_cell(self, block: Block, column: str, row: int) -> str:
        """A message on a cell that is no number. `row` is its position in the block."""
        cell = (as_text(block.frame.get_column(column).slice(row, 1))[0] or "").strip()
        found = f"Row {block.rows[row]} of {self.name} has {cell[:60]!r} in column {column!r}"
        if re.match(EITHER_WAY, cell) and not self.notation.stated:
            cause = ". Its mark may be a decimal mark or may group thousands. Give the decimal "
            remedy: list[Part] = ["mark, a point or a comma, with ", Keyword("decimal")]
        elif is_number(cell):
            cause = f", but the decimal mark is {self.notation.decimal or '.'!r}. "
            remedy = ["Correct the cell, or give the mark with ", Keyword("decimal")]
        else:
            cause = ", where a number belongs. Correct the cell. If it marks a missing value, "
            remedy = ["say so with ", Keyword("na"), ". If the row holds units, totals or a note, "]
            remedy += ["pass over it with ", Keyword("skip", int(block.rows[row]))]
        return Note("stray-cell", found, cause, *remedy, ".", subjects=[column])

    def check_range(self, block: Block, columns: Sequence[str], values: Array) -> None:
        """Refuse infinite and absurd values, by the file's own row number."""
        ends = (extreme.reduce(values, None, initial=0) for extreme in (np.fmax, np.fmin))
        if max(map(abs, ends)) > MAX_MAGNITUDE:
            i, j = np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0]
            raise DataError(
                f"Row {block.rows[i]} of {self.name} has {values[i, j]:g} in column "
                f"{columns[j]!r}. Values must lie within ±{MAX_MAGNITUDE:g}: correct it, or use ",
                Keyword("skip", int(block.rows[i])),
                ".",
            )

    @property
    def dialect(self) -> Dialect:
        """How to spell a text table that is derived from this one."""
        return Dialect()

    def for_workbook(self, block: Block) -> pl.DataFrame:
        """Some of a block's columns, as they are to be written to a workbook."""
        return block.frame

    def read_once(self) -> None:  # noqa: B027
        """Promise that `blocks` is called only once more, so that a pipe need not be kept."""

    def close(self) -> None:  # noqa: B027
        """Release whatever is held open."""

    def find(self, wanted: Iterable[str]) -> list[str | None]:
        """The column of each name: spelled the same, or else the only one in any letter case."""
        exact, counts = set(self.columns), Counter(map(folded, self.columns))
        loose = {key: name for name in self.columns if counts[key := folded(name)] == 1}
        return [name if name in exact else loose.get(folded(name)) for name in wanted]

    def choose(self, wanted: str | int | Iterable[str | int]) -> list[str]:
        """The columns that a caller means by names, numbers from 1, or lists such as "a,b,4-7"."""
        given = [str(wanted)] if isinstance(wanted, str | int) else list(map(str, wanted))
        parts = [
            part
            for text, name in zip(given, self.find(given), strict=True)
            for part in ([text] if name else text.split(","))
        ]
        chosen = [
            column
            for part, name in zip(parts, self.find(parts), strict=True)
            for column in ([name] if name else self._several(part))
        ]
        return list(dict.fromkeys(chosen))

    def _several(self, text: str) -> list[str]:
        """The columns of a list column's name, a range of names, or a range of positions."""
        if parts := [name for name in self.columns if is_element(name, text)]:
            return parts
        if run := re.fullmatch(r" *(\d{1,9}(?:\.\d+)?)-(\d{1,9}(?:\.\d+)?) *", text):
            low, high = float(run[1]), float(run[2])
            axis = {c: float(c) for c in self.columns if re.fullmatch(r"\d+(\.\d+)?", c)}
            within = [name for name, value in axis.items() if low <= value <= high]
            # Names that are numbers, as wavelengths are, win over positions where they can.
            spanned = within and min(axis.values()) <= low and high <= max(axis.values())
            if spanned or (within and high > len(self.columns)):
                return within
        run = re.fullmatch(r" *(\d{1,9})(?:-(\d{1,9}))? *", text)
        if run and 1 <= int(run[1]) <= int(run[2] or run[1]) <= len(self.columns):
            return self.columns[int(run[1]) - 1 : int(run[2] or run[1])]
        raise DataError(f"{self.name} has no column {text!r}. ", self.contents())

    def contents(self) -> str:
        """A sentence on which columns there are."""
        if self.header.named:
            return f"It has {listing('column', self.columns, most=20)}."
        return Note(
            "contents",
            "It has no header, so its columns go by number, from 1 to "
            f"{len(self.columns):,}. If it does have one, give its row with ",
            Keyword("header"),
            ".",
        )


def display_name(path: Path) -> str:
    """What messages call a file."""
    return "standard input" if str(path) == "-" else str(path)


def column_names(header: Sequence[str]) -> list[str]:
    """Distinct names: "column 3" for an unnamed third column, and "a (2)" for a second "a"."""
    names = _tidy_names(header)
    taken, seen = set(names), Counter[str]()
    for j, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            names[j] = f"{name} ({seen[name]})"
            while names[j] in taken:
                names[j] += "+"
            taken.add(names[j])
    return names


def _tidy_names(header: Sequence[str]) -> list[str]:
    return [" ".join(tidy(name).split()) or f"column {j}" for j, name in enumerate(header, 1)]


def is_element(name: str, list_column: str) -> bool:
    """Whether a column is one element of a list column, as "vector[3]" is of "vector"."""
    return name.endswith("]") and folded(name.rpartition("[")[0]) == folded(list_column)


def member_files(path: Path) -> list[Path]:
    """A file itself, or the Parquet files beneath a folder, less its hidden and marker files."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in PARQUET and file.is_file()
        if not any(
            part.startswith((".", "_")) and "=" not in part for part in file.relative_to(path).parts
        )
    )


def check_width(n_columns: int, name: str) -> None:
    """Refuse a table that is too wide."""
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass wider data to discrim.fit as an array."
        )
