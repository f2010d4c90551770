"""The error and the warning that discrim raises, and helpers that word them."""

import importlib
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from sys import _getframe
from types import ModuleType
from typing import Any

import numpy as np

_PACKAGE = str(Path(__file__).parents[1])


class DataError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """Something in the data that needed a remedy, or that makes the result doubtful."""


def warn(notes: Iterable[str]) -> None:
    """Raise each note as a DataWarning, attributed to the first caller outside discrim."""
    for note in notes:
        frame, level = _getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame, level = frame.f_back, level + 1
        warnings.warn(note, DataWarning, stacklevel=level)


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


def listing(noun: str, names: Sequence[Any] | np.ndarray, most: int = 6) -> str:
    """Words such as "column 'a'" or "classes 1, 2, 3 and 40 more"."""
    shown = ", ".join(quoted(name) for name in names[:most])
    if len(names) == 1:
        return f"{noun} {shown}"
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{noun}{'es' if noun.endswith('s') else 's'} {shown}{rest}"


def columns_named(indices: Sequence[int] | np.ndarray, names: Sequence[str] | None) -> str:
    """A listing of columns: by name where they have names, else by position from 0."""
    return listing("column", indices if names is None else [names[j] for j in indices])


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from discrim's extra {extra!r}. "
            f'In a clone of discrim, run: pip install ".[{extra}]"'
        ) from error
