"""Delimited text. Polars parses each chunk, against the columns that the first rows show."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from discrim.errors import DataError, Keyword
from discrim.io.tables.cells import is_number
from discrim.io.tables.chunks import MAX_LINE_BYTES, Chunks, too_long, wrong_encoding
from discrim.io.tables.header import SAMPLE_ROWS, TextRows, locate
from discrim.io.tables.sheet import Block, Dialect, Layout, Sheet, check_width

_SEPARATORS = (",", ";", "\t", "|", " ")
#: A file up to this size is small enough to hold whole.
_SMALL_BYTES = 1 << 24
#: Wide rows fill the sample sooner, down to this many.
_FEWEST_SAMPLE_ROWS = 12
_SAMPLE_CHARACTERS = 1 << 18
#: Polars would take a chunk that starts so for compressed, or drop its first character.
_MAGIC = (b"x", b"(", b"\x1f", b"\xef")


class TextSheet(Sheet):
    """A CSV, TSV or space-separated file."""

    def __init__(self, path: Path, layout: Layout, hints: Collection[str]) -> None:
        super().__init__(path, layout)
        self._chunks = Chunks(path, layout.encoding)
        self._has_na = False
        try:
            head = self._head()
            stated = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', head, re.IGNORECASE)
            head = "\n" + head[stated.end() :] if stated else head
            given = layout.separator or (stated and stated[1])
            self._separator = _named_separator(given) if given else _find_separator(head)
            check_width(_most_cells(head, self._separator), self.name)
            sample = _sample(head, self._separator, (layout.header or 0) + SAMPLE_ROWS)
            self._grid = locate(self.name, layout, sample, hints)
            self._set_header(self._grid.header)
        except BaseException:
            self.close()
            raise
        self.notation = replace(self.notation, semicolons=self._separator == ";")

    @property
    def done(self) -> float | None:
        """The share of the file that has been read, if that is known."""
        return self._chunks.done

    @property
    def notes(self) -> list[str]:
        """How the file has been read so far."""
        return [*self._chunks.notes, *super().notes]

    @property
    def dialect(self) -> Dialect:
        """The file's own, as far as it has been read."""
        encoding = self._chunks.encoding or "utf-8"
        decimal = self.notation.decimal or "."
        return Dialect(self._separator, self._chunks.newline, encoding, decimal)

    def read_once(self) -> None:
        """Stop keeping what a pipe gives."""
        self._chunks.stop_keeping()

    def close(self) -> None:
        """Delete what was kept of a pipe."""
        self._chunks.close()

    def _head(self) -> str:
        """The first lines: enough for any titles, the header and some rows."""
        head, lines = b"", (self.layout.header or 0) + _FEWEST_SAMPLE_ROWS
        for chunk in self._chunks:
            head += chunk
            if head.count(b"\n") > lines or len(head) > 2 * MAX_LINE_BYTES:
                break
        size = None if self._chunks.compressed else self._chunks.size
        self.small = (len(head) < _SAMPLE_CHARACTERS) if size is None else size <= _SMALL_BYTES
        end = max(_SAMPLE_CHARACTERS, len(head) - len(head.split(b"\n", lines)[-1]) - 1)
        return self._decoded(head[: head.find(b"\n", end) + 1 or None])

    def _decoded(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise wrong_encoding(self.name, self._chunks.encoding) from error

    def _blocks(self) -> Iterator[Block]:
        row = 1
        for chunk in self._whole_rows():
            # Polars would take 1.234 for a fraction whatever the file's decimal mark.
            points = (self.notation.decimal or ("," if self.notation.semicolons else ".")) == "."
            numeric = self._numeric if points and row >= self._grid.first else ()
            frame = self._parse(chunk, row, numeric)
            block, notes = self._grid.cut(Block(frame, np.arange(row, row + frame.height)))
            self._notes += [note for note in notes if note not in self._notes]
            yield block
            row += frame.height

    def _whole_rows(self) -> Iterator[bytes]:
        """The chunks, cut again where a quoted cell runs over a line end."""
        start = rb"[ \t\n]" if self._separator == " " else re.escape(self._separator.encode())
        quoted = re.compile(rb"(?:\A|(?<=\n)|(?<=" + start + rb')) *"(?:[^"]|"")*+("?)')
        rest = b""
        for chunk in self._chunks:
            chunk = self._with_ditto_marks_quoted(rest + chunk)
            cut = _end_of_rows(chunk, quoted) if b'"' in chunk else len(chunk)
            chunk, rest = chunk[:cut], chunk[cut:]
            if len(rest) > MAX_LINE_BYTES:
                raise too_long(self.name)
            if chunk:
                yield chunk
        if rest:
            line = rest[:60].decode(errors="replace").splitlines()[0]
            raise DataError(f"A quote in {self.name} is never closed, in the row {line!r}.")

    def _with_ditto_marks_quoted(self, chunk: bytes) -> bytes:
        """A lone quote in a row that is otherwise whole is a cell, and opens no quoted text.

        Taken for a quote, it would swallow every row down to the next one.
        """
        if b'"' not in chunk or self._separator == " ":
            return chunk
        separator = re.escape(self._separator.encode())
        lone = re.compile(rb'"(?<![^%b\n]")(?![^%b\r\n])' % (separator, separator))
        parts, done, width = [], 0, len(self._grid.fields)
        for mark in _lone_quotes(chunk, self._separator):
            start, stop = chunk.rfind(b"\n", 0, mark) + 1, chunk.find(b"\n", mark)
            if start < done or chunk.count(b'"', done, start) % 2:
                continue
            line, below = chunk[start:stop], chunk[stop + 1 : chunk.find(b"\n", stop + 1)]
            counts = [text.count(self._separator.encode()) + 1 for text in (line, below or line)]
            quoted = lone.sub(b'""""', line)
            if 1 < width == counts[0] <= counts[1] and not quoted.count(b'"') % 2:
                parts += [chunk[done:start], quoted]
                done = stop
        return b"".join([*parts, chunk[done:]]) if parts else chunk

    def _parse(self, chunk: bytes, row: int, numeric: Collection[str]) -> pl.DataFrame:
        """Try the quickest way first: numbers as numbers, then all as text, then row by row."""
        loose_quotes = b'"' in chunk and f'{self._separator} "'.encode() in chunk
        if self._separator != " " and not loose_quotes:
            if numeric:
                with suppress(pl.exceptions.PolarsError):
                    return self._read(chunk, self._separator, numeric)
                self._has_na = True
            with suppress(pl.exceptions.PolarsError):
                return self._read(chunk, self._separator, ())
        return self._read(self._regular(chunk, row), ",", ())

    def _read(self, chunk: bytes, separator: str, numeric: Collection[str]) -> pl.DataFrame:
        padded = chunk.startswith(_MAGIC)
        schema = {name: pl.Float64 if name in numeric else pl.String for name in self._grid.fields}
        frame = pl.read_csv(
            b"\n" + chunk if padded else chunk,
            has_header=False,
            separator=separator,
            schema=schema,
            missing_columns="insert",
            null_values=dict.fromkeys(numeric, "NA") if numeric and self._has_na else None,
            raise_if_empty=False,
        )
        return frame.slice(1) if padded else frame

    def _regular(self, chunk: bytes, first: int) -> bytes:
        """Rows with loose quotes, runs of spaces or extra separators, rewritten as strict CSV."""
        text, width = io.StringIO(), len(self._grid.fields)
        writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
        try:
            for row, cells in enumerate(_split(self._decoded(chunk), self._separator), first):
                outside = row >= self._grid.first and any(map(str.strip, cells[width:]))
                if outside and not self.layout.skipped(np.array([row]))[0]:
                    raise self._grid.too_many_cells(row)
                writer.writerow(cells[:width])
        except csv.Error as error:
            raise DataError(f"Cannot read {self.name} from row {first} on: {error}.") from error
        return text.getvalue().encode()


def _lone_quotes(chunk: bytes, separator: str) -> list[int]:
    """The positions of quotes that stand between separators or line ends. A chunk ends a line."""
    characters = np.frombuffer(chunk, np.uint8)
    is_edge = np.isin(np.arange(256), list(f"{separator}\r\n".encode()))
    quotes = np.flatnonzero(characters == ord('"'))
    lone = is_edge[characters[quotes - 1]] & is_edge[characters[quotes + 1]]
    return list(quotes[lone].tolist())


def _end_of_rows(chunk: bytes, quoted: re.Pattern[bytes]) -> int:
    """Where the last whole row ends."""
    if not chunk.count(b'"') % 2:
        return len(chunk)
    cells = list(quoted.finditer(chunk))
    if not cells or cells[-1][1]:
        return len(chunk)
    cut = len(chunk)
    for cell in reversed(cells):
        if cell.end() < cut:
            break
        cut = chunk.rfind(b"\n", 0, cell.start()) + 1
    return cut


def _split(text: str, separator: str) -> Iterator[list[str]]:
    lines: Iterable[str] = io.StringIO(text, newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    spaced = separator == " " or f'{separator} "' in text
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced)


def _sample(head: str, separator: str, n_rows: int) -> TextRows:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(_split(head, separator), n_rows))
    return rows


def _most_cells(head: str, separator: str) -> int:
    if separator == " " or '"' in head:
        return 0
    return max(line.count(separator) for line in head.split("\n")) + 1


def _named_separator(name: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(name, name)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise DataError(
            Keyword("separator"), f" must be one ASCII character, tab or space, not {name!r}."
        )
    return separator


def _find_separator(head: str) -> str:
    """The separator that gives the most even rows and the most numbers. Ties go to the first."""
    if re.fullmatch(r"[^,;\t|\n]*[^\W\d][^,;\t|\n]*\n(\s*-?[0-9]++(,[0-9]+)?\r?\n)++\s*", head):
        return ";"  # One column, whose only commas are decimal ones.
    # Tabs that align columns come in runs, as spaces do.
    present = [sep for sep in _SEPARATORS if sep in head or (sep == " " and "\t\t" in head)]
    if "\t" in head and len({line.count("\t") for line in head.split("\n")[-40:] if line}) == 1:
        present = [sep for sep in present if sep != " "]
    scores = {sep: _score(_sample(head[:_SAMPLE_CHARACTERS], sep, 60), sep) for sep in present}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best) else ","


def _score(rows: TextRows, separator: str) -> float:
    rows = [row for row in rows if row]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    if width < 2:
        return 0
    cells = [c for row in rows[-20:] for c in map(str.strip, row[:100]) if c]
    numbers = sum(bool(is_number(cell)) for cell in cells)
    # Spaces occur within text too. Cut at those, a row leaves its true separators in the cells.
    uncut = [cell for cell in cells if separator == " " and re.search("[,;|]", cell)]
    n_uncut = sum(not is_number(cell) for cell in uncut)
    return widths[width] / len(rows) + (numbers - n_uncut) / max(len(cells), 1)
