"""Two things about an xlsx file that fastexcel does not tell: its extent and some cells' text."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree

from discrim.io.tables.extents import DAMAGE, Extent

_CHUNK_BYTES = 1 << 22
#: The column and row of a cell that has content, and not just a format.
_FILLED = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})([0-9]{1,10})"[^<>]*+(?<!/)>(?!</)')
_ERROR = re.compile(rb'\st="e"(?=[^<>]*+>)')
_OTHER_ATTRIBUTES = rb'(?:\s(?!t=)\w+="[^"]*")*+'
#: A number cell with a whole number of more digits than a float is sure to keep.
_LONG = re.compile(rb'(<c%b)(?:\st="n")?(%b><v>-?[0-9]{16,}<)' % ((_OTHER_ATTRIBUTES,) * 2))
_MAY_BE_LONG = re.compile(rb"<v>-?[0-9]{16}")


def prepared(data: bytes) -> tuple[bytes, dict[str, str]]:
    """The workbook with error cells and long integers as text, and why any sheets cannot load.

    fastexcel reads #DIV/0! as an empty cell, and rounds an identifier of 18 digits. Other formats
    and damaged files are left for it to judge.
    """
    faults: dict[str, str] = {}
    with suppress(*DAMAGE), zipfile.ZipFile(io.BytesIO(data)) as book:
        retyped = set()
        for title, part in _parts(book).items():
            fault, needs_text = _survey(_chunks(book, part))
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


def _survey(chunks: Iterator[bytes]) -> tuple[str | None, bool]:
    """Words on a sheet that is far larger than its content, and whether cells must become text."""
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
