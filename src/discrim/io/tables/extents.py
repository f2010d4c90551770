"""How far a workbook's sheets reach, found before they are loaded.

fastexcel allocates every cell from A1 to the farthest, and ends the process if that fails. One
stray cell in a file of a kilobyte can so take many gigabytes.
"""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from discrim.errors import DataError

#: What a damaged archive raises. Such a file is left for fastexcel to judge.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError, RuntimeError)

#: A sheet is read into a full rectangle. A larger one than this must be filled to this share.
_FREE_CELLS, _LEAST_SHARE = 1 << 21, 0.02
_MOST_EMPTY_COLUMNS = 1000

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
#: The record types of [MS-XLSB] for a row's header, and for cells with a value or a formula.
_ROW_RECORD, _CELL_RECORDS = 0, range(2, 12)


@dataclass
class Extent:
    """The filled cells of a sheet. Rows and columns count from 1."""

    #: How many the file stores. A run of equal cells that is stored once counts once.
    n_filled: int = 0
    last_row: int = 0
    columns: set[int] = field(default_factory=set)

    def add(self, row: int, column: int) -> None:
        """Count one cell."""
        self.n_filled += 1
        self.last_row = max(self.last_row, row)
        self.columns.add(column)

    @property
    def fault(self) -> str | None:
        """Words on a sheet that is far larger than its content, or None if it is not."""
        width = max(self.columns, default=0)
        dense = self.last_row * width <= max(_FREE_CELLS, self.n_filled / _LEAST_SHARE)
        if dense and width - len(self.columns) <= _MOST_EMPTY_COLUMNS:
            return None
        return (
            f"has only {self.n_filled:,} filled cells, yet they reach row {self.last_row:,} and "
            f"column {_letters(width)}. Delete the stray cells, or copy the table to a new sheet."
        )


def check_extents(data: bytes, name: str) -> None:
    """Refuse an .ods, .xls or .xlsb workbook if any of its sheets is far larger than its content.

    The first two are loaded with all their sheets at once. For .xlsx, see `xlsx.prepared`.
    """
    for title, extent in _extents(data):
        if extent.fault:
            raise DataError(f"The sheet {title!r} of {name} {extent.fault}")


def _extents(data: bytes) -> Iterator[tuple[str, Extent]]:
    """Each sheet's title and extent. The format goes by content, as it does in fastexcel."""
    if data.startswith(_XLS_SIGNATURE):
        yield from _of_xls(data)
        return
    with suppress(*DAMAGE, ValueError, struct.error), zipfile.ZipFile(io.BytesIO(data)) as book:
        for part in book.namelist():
            folder, _, file_name = part.rpartition("/")
            if part == "content.xml":
                with book.open(part) as file:
                    yield from _of_ods(file)
            elif folder == "xl/worksheets" and file_name.startswith("sheet") and ".bin" in part:
                with book.open(part) as file:
                    yield file_name.removesuffix(".bin"), _of_xlsb(file)


def _of_ods(file: IO[bytes]) -> Iterator[tuple[str, Extent]]:
    extent, row = Extent(), 0
    for _, element in ElementTree.iterparse(file):
        if element.tag == f"{_TABLE}table-row":
            row, column = row + int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element:
                first = column + 1
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if _VALUE_TYPE in cell.attrib or len(cell):
                    extent.add(row, column)
                    extent.columns.update(range(first, min(column, _FREE_CELLS)))
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), extent
            extent, row = Extent(), 0


def _of_xls(data: bytes) -> Iterator[tuple[str, Extent]]:
    import xlrd

    # xlrd has no one class of error for a damaged file, which is left for fastexcel to judge.
    with suppress(Exception):
        book = xlrd.open_workbook(file_contents=data, ragged_rows=True, logfile=io.StringIO())
        for sheet in book.sheets():
            extent = Extent()
            for i in range(sheet.nrows):
                for j, kind in enumerate(sheet.row_types(i)):
                    if kind != xlrd.XL_CELL_EMPTY:
                        extent.add(i + 1, j + 1)
            yield sheet.name, extent


def _of_xlsb(file: IO[bytes]) -> Extent:
    """A record is a type, a length and a body. A row's or a cell's body starts with its index."""
    extent, row = Extent(), 0
    while (kind := _varint(file)) is not None:
        body = file.read(_varint(file) or 0)
        if kind == _ROW_RECORD:
            row = struct.unpack_from("<I", body)[0] + 1
        elif kind in _CELL_RECORDS:
            extent.add(row, struct.unpack_from("<I", body)[0] + 1)
    return extent


def _varint(file: IO[bytes]) -> int | None:
    """A number in groups of seven bits, the lowest first, or None at the end of the file."""
    number, shift = 0, 0
    while byte := file.read(1):
        number, shift = number | (byte[0] & 0x7F) << shift, shift + 7
        if byte[0] < 0x80:
            return number
    return None


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
