"""What a command says. Findings go to standard output, and all else to standard error."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TextIO

import typer

from discrim.errors import DataError, DataWarning, Keyword, render_message
from discrim.io.json_values import plain


def as_flag(keyword: Keyword) -> str:
    """A keyword argument, as it is typed on the command line."""
    flag = "--" + keyword.name.replace("_", "-")
    return flag if keyword.value is None or keyword.value is True else f"{flag} {keyword.value}"


def _for_terminal(message: object) -> str:
    """A message, note or error, with the keywords in it spelled as flags."""
    return render_message(
        message.args if isinstance(message, DataError | DataWarning) else [message], as_flag
    )


def _safe(text: object) -> str:
    from discrim.util.text import printable

    return "\n".join(map(printable, _for_terminal(text).split("\n")))


def tell(text: object) -> None:
    """Print a message on standard error."""
    if sys.stderr is not None:  # `print` would fall back on standard output.
        print(_safe(text), file=sys.stderr)


def print_text(text: object) -> None:
    """Print results on standard output, with control characters spelled out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(_safe(text).encode(encoding, "backslashreplace").decode(encoding))


def print_json(results: Any) -> None:
    """Print results as strict JSON: arrays become lists, and NaN and infinity become null."""
    print(json.dumps(plain(results), indent=2))


def check_output(output: Path | None, inputs: Sequence[Path | None]) -> None:
    """Refuse an output that has no folder or is an input. Standard output is checked as well."""
    from discrim.io.atomic import STANDARD_STREAM, check_not_input

    check_not_input(STANDARD_STREAM, inputs)
    if output is None:
        return
    if not output.resolve().parent.is_dir():
        raise DataError(f"Cannot write {output}: its folder does not exist.")
    check_not_input(output, inputs)


def is_terminal(stream: TextIO | None) -> bool:
    """Whether a standard stream is a terminal. One that is closed is None."""
    return stream is not None and stream.isatty()


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float | None], None]]:
    """A function of (done, total) that draws a bar, on a terminal and while work remains."""
    bar: Any = None

    def advance(done: float, total: float | None) -> None:
        nonlocal bar
        if bar is None and done != total and is_terminal(sys.stderr):
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(description)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each warning as one line, and bad input as one message and status 1."""

    @wraps(command)
    def call(*arguments: Any, **options: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", DataWarning)
                warnings.showwarning = lambda message, *_, **__: tell(
                    f"warning: {_for_terminal(message)}"
                )
                command(*arguments, **options)
            if sys.stdout is not None:
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader has all that it wants. Python would fail again in its last flush.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            raise typer.Exit(141) from None
        except (DataError, OSError, ImportError, MemoryError) as error:
            tell(f"error: {_worded(error)}")
            raise typer.Exit(1) from None

    return call


def _worded(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return _for_terminal(error) or "There is not enough memory."
