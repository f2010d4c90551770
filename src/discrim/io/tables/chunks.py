"""A text file or a pipe, gzipped or not, as chunks of whole lines in UTF-8."""

import codecs
import gzip
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.sheet import display_name

MAX_LINE_BYTES = 1 << 24
#: The first chunk is small because all its cells are examined as text.
FIRST_BYTES = 1 << 18
CHUNK_BYTES = 1 << 24

#: Among all the encodings that it knows, a detector garbles about half of Western tables.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_LONE_RETURN = re.compile(rb"\r(?!\n)")


class Chunks:
    """Iterable more than once. So is a pipe: what it gave is kept in a temporary file."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self.name = path, display_name(path)
        self.encoding = _codec(encoding)
        self.newline = "\n"
        self.compressed = False
        #: The share of the file that has been read, if that is known, and how it was decoded.
        self.done: float | None = None
        self.notes: list[str] = []
        self.size = path.stat().st_size if str(path) != "-" and path.is_file() else None
        self._pipe = self._lines() if self.size is None else None
        self._replay, self._sizes = True, list[int]()
        self._kept = tempfile.SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115

    def __iter__(self) -> Iterator[bytes]:
        if self._pipe is None:
            yield from self._lines()
            return
        self._kept.seek(0)
        for size in self._sizes:
            yield self._kept.read(size)
        for chunk in self._pipe:
            if self._replay:
                self._sizes.append(self._kept.write(chunk))
            yield chunk

    def stop_keeping(self) -> None:
        """Keep no more of a pipe: the next reading is the last."""
        self._replay = False

    def close(self) -> None:
        """Delete what was kept."""
        self._kept.close()

    def _lines(self) -> Iterator[bytes]:
        rest, first = b"", True
        for data in self._utf8():
            data = rest + (data.removeprefix(codecs.BOM_UTF8) if first else data)
            if first and (end := re.search(rb"\r\n?|\n", data)):
                self.newline = end[0].decode()
            # A final return may be the first half of a line end.
            cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            data, rest, first = data[:cut], data[cut:], False
            data = _LONE_RETURN.sub(b"\n", data) if b"\r" in data else data
            if len(rest) > MAX_LINE_BYTES or _has_long_line(data):
                raise too_long(self.name)
            if data:
                yield data
        if rest := rest.rstrip(b"\r\x1a"):
            yield _LONE_RETURN.sub(b"\n", rest) + b"\n"

    def _utf8(self) -> Iterator[bytes]:
        """UTF-8 passes untouched, as Polars checks it. ASCII leaves the encoding open."""
        decoder = None
        try:
            for number, data in enumerate(self._bytes()):
                if self.encoding is None and not (number and data.isascii()):
                    self.encoding = self._detect(data)
                if self.encoding in (None, "utf-8", "utf-8-sig"):
                    yield data
                    continue
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(data).encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            raise wrong_encoding(self.name, self.encoding) from error

    def _detect(self, data: bytes) -> str | None:
        import chardet

        found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
        if found is None:
            raise DataError(
                f"{self.name} is not a text table. Other formats need their extension, "
                "such as .xlsx, .parquet, .sav or .npy."
            )
        if _codec(found) == "cp1252":
            text = f"Read {self.name} as Windows-1252. If letters look wrong, give "
            self.notes.append(Note("encoding", text, Keyword("encoding"), "."))
        return None if found == "ascii" else _codec(found)

    def _bytes(self) -> Iterator[bytes]:
        with ExitStack() as stack:
            piped = str(self._path) == "-"
            if piped and sys.stdin is None:
                raise DataError("Standard input is closed. Name a file to read.")
            raw = sys.stdin.buffer if piped else stack.enter_context(self._path.open("rb"))
            if not hasattr(raw, "peek"):
                raw = BufferedReader(raw)
            self.compressed = cast(BufferedReader, raw).peek(2).startswith(b"\x1f\x8b")
            file = cast(IO[bytes], gzip.GzipFile(fileobj=raw) if self.compressed else raw)
            size = FIRST_BYTES
            try:
                while data := file.read(size):
                    data += file.readline(FIRST_BYTES)
                    self.done = raw.tell() / self.size if self.size else None
                    yield data
                    size = CHUNK_BYTES
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise DataError(f"{self.name} is a cut or damaged gzip file.") from error


def _has_long_line(data: bytes) -> bool:
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        if not (start := data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1):
            return True
    return False


def _codec(name: str | None) -> str | None:
    try:
        "".encode(name or "ascii")
    except (LookupError, UnicodeError):
        raise DataError(f"There is no encoding {name!r}. Try one such as cp1250.") from None
    return name and codecs.lookup(name).name


def wrong_encoding(name: str, encoding: str | None) -> DataError:
    """The refusal of bytes that the encoding does not have."""
    return DataError(
        f"{name} is not valid {encoding or 'utf-8'} text. Name its encoding with ",
        Keyword("encoding"),
        ", or save it as UTF-8.",
    )


def too_long(name: str) -> DataError:
    """The refusal of an overlong row."""
    return DataError(
        f"{name} has a row longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
        "Check that it is a table, and that every quote is closed."
    )
