"""What every format becomes: named columns, read in blocks of numbered rows."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword, Note
from discrim.io.atomic import PathLike
from discrim.util.arrays import Array
from discrim.util.text import listing

PARQUET = (".parquet", ".pq")
MAX_COLUMNS = 100_000
#: Typed files are read in blocks of about this many cells.
BLOCK_CELLS = 1 << 21
#: A workbook's cell on its way to another workbook. Its value is the first field that is not null.
CELL = pl.Struct(
    {
        "number": pl.Float64,
        "truth": pl.Boolean,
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
    skip: str | int | Sequence[int] | None = None
    labels: PathLike | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(Keyword("decimal"), f" must be . or , and not {self.decimal!r}.")
        if self.header is not None and self.header < 0:
            raise DataError(
                Keyword("header"), f" must be a row from 1, or 0 for none, not {self.header}."
            )

    def skipped(self, rows: Array) -> Array:
        """Which of these row numbers are to be passed over."""
        if not isinstance(self.skip, str):
            return np.isin(rows, [] if self.skip is None else self.skip)
        mask = np.zeros(len(rows), dtype=bool)
        for part in self.skip.split(","):
            if not (run := re.fullmatch(r" *(\d{1,18})(?:-(\d{1,18}))? *", part)):
                raise DataError(
                    Keyword("skip"), f" takes rows such as 2,153 or 2-4, not {self.skip!r}."
                )
            mask |= (rows >= int(run[1])) & (rows <= int(run[2] or run[1]))
        return mask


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


class Sheet(ABC):
    """An open table. Columns of text files and workbooks come as text, exactly as typed."""

    columns: list[str]
    #: Whether the file gives the columns their names.
    named = True
    #: Whether the columns are known by position alone, as an array's are.
    positional = False
    #: The column that holds the labels when the caller names none.
    label: str | None = None
    #: Whether all the rows are known to fit comfortably in memory.
    small = False

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self.name = "standard input" if str(path) == "-" else str(path)
        #: The decimal mark, once it is known.
        self.decimal = layout.decimal
        #: The share of the file that has been read, if that is known.
        self.done: float | None = None
        self.notes: list[str] = []
        self._numeric: frozenset[str] = frozenset()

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
            for column in ([name] if name else self._numbered(part))
        ]
        return list(dict.fromkeys(chosen))

    def _numbered(self, text: str) -> list[str]:
        run = re.fullmatch(r" *(\d{1,9})(?:-(\d{1,9}))? *", text)
        if run and 1 <= int(run[1]) <= int(run[2] or run[1]) <= len(self.columns):
            return self.columns[int(run[1]) - 1 : int(run[2] or run[1])]
        raise DataError(f"{self.name} has no column {text!r}. ", self.contents())

    def contents(self) -> str:
        """A sentence on which columns there are."""
        if self.named:
            return f"It has {listing('column', self.columns, most=20)}."
        return Note(
            "contents",
            "It has no header, so its columns go by number, from 1 to "
            f"{len(self.columns):,}. If it does have one, give its row with ",
            Keyword("header"),
            ".",
        )


def tidy(text: str) -> str:
    """A name or label with composed accents, and without the spaces around it."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    """A name with its letter case, spaces and underscores evened out."""
    return " ".join(tidy(text).casefold().replace("_", " ").split())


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
