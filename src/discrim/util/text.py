"""Users' names and numbers, as messages and terminals show them."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that a terminal shows it as text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """Indented lines of a table, with the first column to the left and the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    first, *rest = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ("  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in cells)
    return [line.rstrip() for line in lines]


def quoted(name: object) -> str:
    """A label or column name as a message shows it."""
    if isinstance(name, np.datetime64):
        return str(name)
    return repr(name.item() if isinstance(name, np.generic) else name)


def plural(noun: str, count: float = 2) -> str:
    """The form of a noun that goes with a count."""
    return noun if count == 1 else noun + ("es" if noun.endswith("s") else "s")


def counted(count: int, noun: str) -> str:
    """Words such as "1 row" or "1,200 classes"."""
    return f"{count:,} {plural(noun, count)}"


def listing(noun: str, names: Sequence[Any] | np.ndarray, most: int = 6) -> str:
    """Words such as "column 'a'" or "classes 1, 2, 3 and 40 more"."""
    shown = ", ".join(quoted(name) for name in names[:most])
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{plural(noun, len(names))} {shown}{rest}"


def columns_named(indices: Sequence[int] | np.ndarray, names: Sequence[str] | None) -> str:
    """A listing of columns: by name where they have names, else by position from 0."""
    return listing("column", indices if names is None else [names[j] for j in indices])
