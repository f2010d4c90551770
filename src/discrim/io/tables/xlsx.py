"""Two things about an xlsx file that fastexcel does not tell: its extent and its error cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree

#: A sheet is read into a full rectangle. A larger one than this must be filled to this share.
_FREE_CELLS, _LEAST_SHARE = 1 << 21, 0.02
_MOST_EMPTY_COLUMNS = 1000
_CHUNK_BYTES = 1 << 22
#: The column and row of a cell that has content, and not just a format.
_FILLED = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})([0-9]{1,10})"[^<>]*+(?<!/)>(?!</)')
_ERROR = re.compile(rb'\st="e"(?=[^<>]*+>)')


def prepared(data: bytes) -> tuple[bytes, dict[str, str]]:
    """The workbook with its error cells as text, and why any sheets must not be loaded.

    fastexcel reads #DIV/0! as an empty cell. It also allocates every cell up to the farthest, and
    ends the process if that fails. Other formats and damaged files are left for it to judge.
    """
    faults: dict[str, str] = {}
    damage = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError)
    with suppress(*damage, RuntimeError), zipfile.ZipFile(io.BytesIO(data)) as book:
        with_errors = set()
        for title, part in _parts(book).items():
            fault, has_errors = _survey(_chunks(book, part))
            if fault:
                faults[title] = fault
            if has_errors:
                with_errors.add(part)
        if with_errors:
            data = _errors_as_text(book, with_errors)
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
    """A member's bytes, cut between tags."""
    rest = b""
    with book.open(part) as file:
        while data := file.read(_CHUNK_BYTES):
            cut = max(data.rfind(b"<"), 0)
            yield rest + data[:cut]
            rest = data[cut:]
    yield rest


def _survey(chunks: Iterator[bytes]) -> tuple[str | None, bool]:
    """Words on a sheet that is far larger than its content, and whether it has error cells."""
    columns, last_row, n_filled, has_errors = set[bytes](), 0, 0, False
    for chunk in chunks:
        if cells := _FILLED.findall(chunk):
            columns.update(column for column, _ in cells)
            last_row, n_filled = max(last_row, int(cells[-1][1])), n_filled + len(cells)
        has_errors = has_errors or b't="e"' in chunk
    last_column = max(columns, key=_number, default=b"")
    width = _number(last_column)
    dense = last_row * width <= max(_FREE_CELLS, n_filled / _LEAST_SHARE)
    if dense and width - len(columns) <= _MOST_EMPTY_COLUMNS:
        return None, has_errors
    return (
        f"has only {n_filled:,} filled cells, yet they reach row {last_row:,} and column "
        f"{last_column.decode()}. Delete the stray cells, or copy the table to a new sheet."
    ), False


def _number(column: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column)))


def _errors_as_text(book: zipfile.ZipFile, parts: set[str]) -> bytes:
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as mended:
        for part in dict.fromkeys(book.namelist()):
            with mended.open(part, "w", force_zip64=True) as file:
                for chunk in _chunks(book, part):
                    file.write(_ERROR.sub(b' t="str"', chunk) if part in parts else chunk)
    return copy.getvalue()
