"""Finding the table among a file's first rows: its header, below any titles, and its columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.cells import MISSING, NUMBER, as_text
from discrim.io.tables.sheet import Block, Sheet, check_width, folded, tidy
from discrim.util.text import listing

#: The header must lie within this many rows of the top, unless its row is given.
SAMPLE_ROWS = 200

TextRows = Sequence[Sequence[str]]
is_number = re.compile(NUMBER).fullmatch


@dataclass(frozen=True)
class CellGrid:
    """Where a table lies among rows of cells."""

    #: The number of its first row.
    first: int
    #: The name of each cell of a row. Those not among `columns` lie outside the table.
    fields: list[str]
    columns: list[str]

    def cut(self, block: Block, sheet: Sheet) -> Block:
        """The table's part of a block of whole rows, without the blank ones."""
        block = block.where(block.rows >= self.first)
        if len(self.fields) > len(self.columns):
            outside = block.without(self.columns).frame
            beyond = block.rows[~_blank(outside) & ~sheet.layout.skipped(block.rows)]
            if len(beyond):
                raise too_many_cells(sheet, int(beyond[0]))
            block = block.without(outside.columns)
        return block.where(~_blank(block.frame))


def too_many_cells(sheet: Sheet, row: int) -> DataError:
    """The refusal of a row that is longer than the header."""
    return DataError(
        f"Row {row} of {sheet.name} has a cell outside the table's "
        f"{len(sheet.columns):,} columns. Put quotes around a cell that holds the "
        "separator, give the header's row with ",
        Keyword("header"),
        ", or pass over this row with ",
        Keyword("skip", int(row)),
        ".",
    )


def _blank(frame: pl.DataFrame) -> np.ndarray:
    blank = np.ones(frame.height, dtype=bool)
    for column in frame.iter_columns():
        if not blank.any():
            break
        if column.dtype == pl.String:
            blank &= (as_text(column).str.strip_chars() == "").fill_null(True).to_numpy()
        else:
            blank &= column.alias("").is_null().to_numpy()
    return blank


def locate(sheet: Sheet, sample: TextRows, hints: Collection[str]) -> CellGrid:
    """Find the table in a sheet's first rows, and give the sheet its columns.

    `hints` are names that the caller expects in the header.
    """
    skipped = sheet.layout.skipped(np.arange(1, len(sample) + 1))
    rows = [
        [] if skip else [c.strip() for c in row] for row, skip in zip(sample, skipped, strict=True)
    ]
    if not any(map(any, rows)):
        raise DataError(f"{sheet.name} is empty.")
    check_width(max(map(len, rows)), sheet.name)
    top, sheet.named = _top(sheet, rows, {folded(hint) for hint in hints})
    if (titles := sum(map(any, rows[:top]))) and sheet.layout.header is None:
        above = f"{titles} row{'s' * (titles > 1)} of titles"
        sheet.notes.append(f"The table starts in row {top + 1}, below {above}.")
    if not sheet.named and sheet.layout.header is None:
        sheet.notes.append(
            Note(
                "locate",
                "Found no header, so the columns go by number. ",
                Keyword("header"),
                " overrules that.",
            )
        )
    body = [row for row in rows[top + sheet.named :] if any(row)]
    header = _aligned(rows[top], body) if sheet.named else [""] * _common(map(len, body))
    filled = [j for j, name in enumerate(header) if name or any(_cell(row, j) for row in body)]
    if not filled:
        raise DataError(
            f"Found no table in {sheet.name}. Give its header's row with ", Keyword("header"), "."
        )
    start, stop = filled[0], filled[-1] + 1
    sheet.columns = column_names(header[start:stop], sheet)
    fields = [f" outside {j}" for j in range(max(map(len, [header, *body])))]
    fields[start:stop] = sheet.columns
    return CellGrid(top + sheet.named + 1, fields, sheet.columns)


def column_names(header: Sequence[str], sheet: Sheet) -> list[str]:
    """Distinct names: "column 3" for an unnamed third column, and "a (2)" for a second "a"."""
    names = [" ".join(tidy(name).split()) or f"column {j}" for j, name in enumerate(header, 1)]
    taken, seen = set(names), Counter[str]()
    for j, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            names[j] = f"{name} ({seen[name]})"
            while names[j] in taken:
                names[j] += "+"
            taken.add(names[j])
    if repeated := [name for name, count in seen.items() if count > 1]:
        sheet.notes.append(f"The header repeats {listing('name', repeated)}: numbered the repeats.")
    return names


def _cell(row: Sequence[str], j: int) -> str:
    return row[j] if j < len(row) else ""


def _common(values: Iterable[int]) -> int:
    return max(((count, value) for value, count in Counter(values).items()), default=(0, 0))[1]


def _aligned(header: Sequence[str], body: TextRows) -> Sequence[str]:
    """NumPy's savetxt starts a header with #, and R's write.table has no cell for row names."""
    if header[0] == "#" and body and all(len(row) == len(header) - 1 for row in body):
        return header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    longer = bool(body) and all(len(row) == len(header) + 1 for row in body)
    distinct = len({row[0] for row in body}) == len(body)
    return ["", *header] if longer and distinct and any(row[-1] for row in body) else header


def _top(sheet: Sheet, rows: TextRows, hints: set[str]) -> tuple[int, bool]:
    """The position of the table's top row, and whether that is a header."""
    if (given := sheet.layout.header) is not None:
        if given > len(rows) or (given and not any(rows[given - 1])):
            raise DataError(f"Row {given} of {sheet.name} is empty, so it cannot be the header.")
        return max(given - 1, 0), given > 0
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
            if cell.lower() not in MISSING:
                votes[j] += 1 if is_number(cell) else -1
    return sorted(j for j, vote in votes.items() if vote > 0)


def _is_data(row: Sequence[str], numeric: list[int], width: int) -> bool:
    cells = [cell for j in numeric if (cell := _cell(row, j)).lower() not in MISSING]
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
