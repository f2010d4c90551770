"""Finding the table among a file's first rows: its header, below any titles, and its columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.cells import MISSING, NUMERIC_MARKS, as_text, folded, is_number
from discrim.io.tables.sheet import Block, Header, Layout, check_width, column_names
from discrim.util.arrays import Array
from discrim.util.text import counted

#: The header must lie within this many rows of the top, unless its row is given.
SAMPLE_ROWS = 200

_ABSENT = frozenset(MISSING + NUMERIC_MARKS)

TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class CellGrid:
    """Where a table lies among rows of cells."""

    #: What messages call the file, and the caller's layout.
    name: str
    layout: Layout
    header: Header
    #: The number of its first row.
    first: int
    #: The name of each cell of a row. Those not among `columns` lie outside the table.
    fields: list[str]
    columns: list[str]

    def cut(self, block: Block) -> tuple[Block, list[str]]:
        """The table's part of a block of whole rows, without blank ones, and notes on it."""
        block = block.where(block.rows >= self.first)
        if len(self.fields) > len(self.columns):
            outside = block.without(self.columns).frame
            beyond = block.rows[~_blank(outside) & ~self.layout.skipped(block.rows)]
            if len(beyond):
                raise self.too_many_cells(int(beyond[0]))
            block = block.without(outside.columns)
        block = block.where(~_blank(block.frame))
        if not (headers := self._repeated_headers(block.frame)).any():
            return block, []
        note = f"{self.name} holds tables one below another. Passed over their headers and titles."
        return block.where(~headers), [Note("stacked-tables", note)]

    def _repeated_headers(self, frame: pl.DataFrame) -> Array:
        """The rows that repeat the header, with the titles directly above them."""
        names = {j: cell for j, cell in enumerate(self.header.cells) if cell}
        same = np.full(frame.height, len(names) > 1 and not all(map(is_number, names.values())))
        for j, name in names.items():
            if not same.any() or (cells := frame.to_series(j)).dtype != pl.String:
                return np.zeros(frame.height, dtype=bool)
            same &= (as_text(cells).str.strip_chars() == name).fill_null(False).to_numpy()
        for i in np.flatnonzero(same).tolist():
            while i and sum(bool(cell and cell.strip()) for cell in frame.row(i - 1)) == 1:
                same[i := i - 1] = True
        return same

    def too_many_cells(self, row: int) -> DataError:
        """The refusal of a row that is longer than the header."""
        return DataError(
            f"Row {row} of {self.name} has a cell outside the table's {len(self.columns):,} "
            "columns. Put quotes around a cell that holds the separator, give the header's row "
            "with ",
            Keyword("header"),
            ", or pass over this row with ",
            Keyword("skip", int(row)),
            ".",
        )


def _blank(frame: pl.DataFrame) -> Array:
    blank = np.ones(frame.height, dtype=bool)
    for column in frame.iter_columns():
        if not blank.any():
            break
        if column.dtype == pl.String:
            blank &= (as_text(column).str.strip_chars() == "").fill_null(True).to_numpy()
        else:
            blank &= column.alias("").is_null().to_numpy()
    return blank


def locate(name: str, layout: Layout, sample: TextRows, hints: Collection[str]) -> CellGrid:
    """Find the table in a file's first rows. `hints` are names that its header should have."""
    skipped = layout.skipped(np.arange(1, len(sample) + 1))
    rows = [
        [] if skip else [c.strip() for c in row] for row, skip in zip(sample, skipped, strict=True)
    ]
    if not any(map(any, rows)):
        raise DataError(f"{name} is empty.")
    check_width(max(map(len, rows)), name)
    if (given := layout.header) is None:
        top, named = _top(rows, {folded(hint) for hint in hints})
    elif given > len(rows) or (given and not any(rows[given - 1])):
        raise DataError(f"Row {given} of {name} is empty, so it cannot be the header.")
    else:
        top, named = max(given - 1, 0), given > 0
    below = top + 1 if named else top
    body = [row for row in rows[below:] if any(row)]
    cells = _aligned(rows[top], body) if named else [""] * _common(map(len, body))
    filled = [j for j, cell in enumerate(cells) if cell or any(_cell(row, j) for row in body)]
    if not filled:
        raise DataError(
            f"Found no table in {name}. Give its header's row with ", Keyword("header"), "."
        )
    table = slice(filled[0], filled[-1] + 1)
    header = Header(cells[table], named, _notes(rows[:top], named) if given is None else ())
    fields = [f" outside {j}" for j in range(max(map(len, [cells, *body])))]
    fields[table] = columns = column_names(header.cells)
    return CellGrid(name, layout, header, below + 1, fields, columns)


def _notes(above: TextRows, named: bool) -> list[str]:
    notes = []
    if titles := sum(map(any, above)):
        text = (
            f"The table starts in row {len(above) + 1}, below {counted(titles, 'row')} of titles."
        )
        notes.append(Note("titles", text))
    if not named:
        text = "Found no header, so the columns go by number. "
        notes.append(Note("no-header", text, Keyword("header"), " overrules that."))
    return list(notes)


def _cell(row: Sequence[str], j: int) -> str:
    return row[j] if j < len(row) else ""


def _common(values: Iterable[int]) -> int:
    return max(((count, value) for value, count in Counter(values).items()), default=(0, 0))[1]


def _aligned(header: Sequence[str], body: TextRows) -> Sequence[str]:
    """The header, with one cell for each column.

    NumPy's savetxt starts a header with #. A header that is one cell short has no name for its
    row names, as in R's write.table, or for the text that stands before or after the numbers.
    """
    if header[0] == "#" and body and all(len(row) == len(header) - 1 for row in body):
        return header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    if not (all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)):
        return header
    numeric, first = _numeric_columns(body), [row[0] for row in body]
    distinct = len(set(first)) == len(first)
    if 0 not in numeric or (distinct and all(map(str.isdecimal, first))):
        return ["", *header] if distinct or len(header) in numeric else header
    return header if len(header) in numeric else [*header, ""]


def _top(rows: TextRows, hints: set[str]) -> tuple[int, bool]:
    """The position of the table's top row, and whether that is a header."""
    sizes = [sum(map(bool, row)) for row in rows]
    filled = [i for i, size in enumerate(sizes) if size]
    numeric = _numeric_columns([rows[i] for i in filled[len(filled) // 2 :][-20:]])
    width = _common([sizes[i] for i in filled])
    wide = [i for i in filled if 2 * sizes[i] > width or (sizes[i] == 1 and rows[i][0] == "")]
    matches = {
        i: sum(folded(c.removeprefix("# ")) in hints for c in rows[i] if not is_number(c))
        for i in wide[:30]
    }
    if any(matches.values()):
        return max(matches, key=lambda i: (matches[i], sizes[i])), True
    data = next((i for i in filled if _is_data(rows[i], numeric, width)), None)
    above = [i for i in wide if data is None or i < data]
    if data is not None and _names_are_numbers(rows[data], rows[data + 1 :], numeric, hints):
        return data, True
    if not above:
        return data or 0, False
    # Titles usually stand apart from the header, and units directly below it.
    fullest = max(sizes[i] for i in above)
    best = [i for i in above if sizes[i] == fullest]
    return next((b for a, b in reversed(list(pairwise(best))) if b > a + 1 and data), best[0]), True


def _numeric_columns(rows: TextRows) -> list[int]:
    votes = Counter[int]()
    for row in rows:
        for j, cell in enumerate(row):
            if cell.lower() not in _ABSENT:
                votes[j] += 1 if is_number(cell) else -1
    return sorted(j for j, vote in votes.items() if vote > 0)


def _is_data(row: Sequence[str], numeric: list[int], width: int) -> bool:
    cells = [cell for j in numeric if (cell := _cell(row, j)).lower() not in _ABSENT]
    numbers = sum(bool(is_number(cell)) for cell in cells)
    words = sum(any(map(str.isalnum, cell)) for cell in cells)
    return 2 * numbers > words and 2 * sum(map(bool, row)) > width


def _names_are_numbers(
    row: Sequence[str], below: TextRows, numeric: list[int], hints: set[str]
) -> bool:
    """Whether a row of numbers is a header: pandas' 0, 1, 2, or the wavelengths of spectra."""
    cells = [cell for j in numeric if is_number(cell := _cell(row, j))]
    if len(cells) >= 2 and len(hints) >= 2 and hints <= set(map(folded, row)):
        return True
    if len(cells) < 3 or not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in cells):
        return False
    steps = np.diff(np.array(cells, dtype=float))
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    texts = {(j, cell) for j, cell in enumerate(row) if cell and not is_number(cell)}
    if any(_cell(other, j) == cell for other in below for j, cell in texts):
        return False
    if cells == list(map(str, range(len(cells)))):
        return not all(_cell(r, j).isdecimal() for r in below if any(r) for j in numeric)
    # A long ordered row is an axis, unless the rows below are ordered too.
    following = [_cell(r, j) for r in below[:1] for j in numeric]
    values = pl.Series(following, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    return len(cells) >= 10 and not (np.diff(values) * steps[0] > 0).all()
