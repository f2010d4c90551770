"""What must be known of a workbook, or mended in it, before fastexcel loads it.

fastexcel allocates every cell from A1 to the farthest, and ends the process if that fails. One
stray cell in a file of a kilobyte can so take many gigabytes. It also loses the text of some cells.
"""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from discrim.errors import DataError

#: What a damaged archive raises. Such a file is left for fastexcel to report.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError, RuntimeError)

#: A sheet is read into a full rectangle. A larger one than this must be filled to this share.
_FREE_CELLS, _LEAST_SHARE = 1 << 21, 0.02
_MOST_EMPTY_COLUMNS = 1000

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
#: The record types of [MS-XLSB] for a row's header, and for cells with a value or a formula.
_ROW_RECORD, _CELL_RECORDS = 0, range(2, 12)

_CHUNK_BYTES = 1 << 22
#: The column and row of a cell that has content, and not just a format.
_FILLED = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})([0-9]{1,10})"[^<>]*+(?<!/)>(?!</)')
_ERROR = re.compile(rb'\st="e"(?=[^<>]*+>)')
_OTHER_ATTRIBUTES = rb'(?:\s(?!t=)\w+="[^"]*")*+'
#: A number cell with a whole number of more digits than a float is sure to keep.
_LONG = re.compile(rb'(<c%b)(?:\st="n")?(%b><v>-?[0-9]{16,}<)' % ((_OTHER_ATTRIBUTES,) * 2))
_MAY_BE_LONG = re.compile(rb"<v>-?[0-9]{16}")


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
        """The end of a message on a sheet that is far larger than its content, or None."""
        width = max(self.columns, default=0)
        dense = self.last_row * width <= max(_FREE_CELLS, self.n_filled / _LEAST_SHARE)
        if dense and width - len(self.columns) <= _MOST_EMPTY_COLUMNS:
            return None
        return (
            f"has only {self.n_filled:,} filled cells, yet they reach row {self.last_row:,} and "
            f"column {_letters(width)}. Delete the stray cells, or copy the table to a new sheet."
        )


def prepared(data: bytes, name: str) -> tuple[bytes, dict[str, str]]:
    """The workbook as fastexcel should get it, and why any of its sheets cannot be loaded.

    An .ods, .xls or .xlsb workbook is refused if any sheet is far larger than its content, since
    the first two are loaded with all their sheets at once.
    """
    for title, extent in _extents(data):
        if extent.fault:
            raise DataError(f"The sheet {title!r} of {name} {extent.fault}")
    return (_in_unicode(data), {}) if data.startswith(_XLS_SIGNATURE) else _prepared_xlsx(data)


def _in_unicode(data: bytes) -> bytes:
    """An .xls workbook that declares the code page 1200, if it is of Excel 97 or later.

    Its text is Unicode whatever it declares, but fastexcel would decode it by the declared page.
    """
    if (start := data.find(b"\x09\x08\x10\x00\x00\x06\x05\x00")) < 0:
        return data
    record = data.find(b"\x42\x00\x02\x00", start, start + 512)
    return data if record < 0 else data[: record + 4] + struct.pack("<H", 1200) + data[record + 6 :]


def _extents(data: bytes) -> Iterator[tuple[str, Extent]]:
    """Each sheet's title and extent. The format goes by content, as it does in fastexcel."""
    if data.startswith(_XLS_SIGNATURE):
        yield from _of_xls(data)
        return
    with suppress(*_DAMAGE, ValueError, struct.error), zipfile.ZipFile(io.BytesIO(data)) as book:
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

    # xlrd has no one class of error for a damaged file, which is left for fastexcel to report.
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


def _prepared_xlsx(data: bytes) -> tuple[bytes, dict[str, str]]:
    """The workbook with error cells and long integers as text, and why any sheets cannot load.

    fastexcel reads #DIV/0! as an empty cell, and rounds an identifier of 18 digits. Other formats
    and damaged files are left for it to report.
    """
    faults: dict[str, str] = {}
    with suppress(*_DAMAGE), zipfile.ZipFile(io.BytesIO(data)) as book:
        retyped = set()
        for title, part in _parts(book).items():
            fault, needs_text = _scan_sheet(_chunks(book, part))
            if fault:
                faults[title] = fault
            if needs_text:
                retyped.add(part)
        if retyped:
            data = _with_text_cells(book, retyped)
    return data, faults


def _parts(book: zipfile.ZipFile) -> dict[str, str]:
    """The member of the archive that holds each sheet."""
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    return {
        sheet.attrib["name"]: "xl/" + targets[value].lstrip("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id") and value
    }


def _chunks(book: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A member's bytes, cut between cells, or at least between tags."""
    rest = b""
    with book.open(part) as file:
        while data := file.read(_CHUNK_BYTES):
            cut = max(data.rfind(b"<c "), 0) or max(data.rfind(b"<"), 0)
            yield rest + data[:cut]
            rest = data[cut:]
    yield rest


def _scan_sheet(chunks: Iterator[bytes]) -> tuple[str | None, bool]:
    """The fault of a sheet's extent, if it has one, and whether cells must become text."""
    extent, needs_text = Extent(), False
    for chunk in chunks:
        if cells := _FILLED.findall(chunk):
            extent.columns.update(map(_number, {column for column, _ in cells}))
            extent.last_row = max(extent.last_row, int(cells[-1][1]))
            extent.n_filled += len(cells)
        needs_text = needs_text or b't="e"' in chunk or bool(_MAY_BE_LONG.search(chunk))
    return extent.fault, needs_text and not extent.fault


def _number(column: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column)))


def _with_text_cells(book: zipfile.ZipFile, parts: set[str]) -> bytes:
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as mended:
        for part in dict.fromkeys(book.namelist()):
            with mended.open(part, "w", force_zip64=True) as file:
                for chunk in _chunks(book, part):
                    file.write(_as_text(chunk) if part in parts else chunk)
    return copy.getvalue()


def _as_text(chunk: bytes) -> bytes:
    return _LONG.sub(rb'\1 t="str"\2', _ERROR.sub(b' t="str"', chunk))
