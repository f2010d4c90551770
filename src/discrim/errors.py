"""Errors, warnings and notes. Each is rendered last, for Python or for the command line."""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

_PACKAGE = str(Path(__file__).parent)


class Keyword(NamedTuple):
    """A keyword argument that a message names. The command line shows it as a flag."""

    name: str
    value: str | float | bool | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"`{self.name}={value}`"


#: A piece of a message.
Part: TypeAlias = str | Keyword


class Note(str):
    """A remark on the data. It is a string, in Python's wording, that keeps its parts.

    Code tells notes apart by `code` and `subjects`, and never by their text.
    """

    #: The kind of note, such as "constant-column".
    code: str
    #: The columns or classes that it concerns.
    subjects: tuple[str, ...]
    parts: tuple[Part, ...]

    def __new__(cls, code: str, *parts: Part, subjects: Iterable[object] = ()) -> Self:
        note = super().__new__(cls, render_message(parts))
        note.code, note.parts, note.subjects = code, parts, tuple(map(str, subjects))
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.code, *self.parts


def render_message(parts: Iterable[object], spell: Callable[[Keyword], str] = str) -> str:
    """The text of a message, with each keyword as `spell` writes it."""

    def text(part: object) -> str:
        if isinstance(part, Note):
            return render_message(part.parts, spell)
        return spell(part) if isinstance(part, Keyword) else str(part)

    return "".join(map(text, parts))


class DataError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     discrim.fit([[1.0], [2.0]], ["a", "a"], "lda")
    ... except discrim.DataError as error:
    ...     print(error)
    The rows are all of one class, 'a'. A classifier needs rows of at least two.
    """

    def __str__(self) -> str:
        return render_message(self.args)


class MissingValue(DataError):
    """A missing cell, met by a pass that takes only complete rows."""


class Unsupported(DataError):
    """A question that this model, or this data, has no answer to."""


class DataWarning(UserWarning):
    """Something in the data that needed a remedy, or that makes the result doubtful.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=discrim.DataWarning):
    ...     model = discrim.fit([[1, 7], [2, 7], [4, 7], [6, 7]], [0, 0, 1, 1], "lda")
    >>> print(*model.notes)
    Ignored column 1: constant in the training rows.
    """


def warn(notes: Iterable[str]) -> None:
    """Raise each note as a DataWarning, attributed to the first caller outside discrim."""
    for note in notes:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame, level = frame.f_back, level + 1
        warnings.warn(DataWarning(note), stacklevel=level)


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from discrim's extra {extra!r}. "
            f'In a clone of discrim, run: pip install ".[{extra}]"'
        ) from error
