"""Values as people type them after an option."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from discrim.errors import DataError
from discrim.registry import Values


def number_or_word(text: str | None) -> float | str | None:
    """A number if the text is one. The library judges any other word."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def typed(value: Any, values: Values) -> Any:
    """An option's value as Python takes it. The library checks it."""
    if values.type is list:
        return [name.strip() for names in value for name in names.split(",")]
    return number_or_word(value) if values.type is str else value


def numbers(text: str, option: str) -> list[float]:
    """The numbers of "1,2,3"."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise DataError(f"{option} takes numbers with commas between them, not {text!r}.") from None


def matrix(text: str, option: str) -> list[list[float]]:
    """The rows of "1,2;3,4"."""
    return [numbers(row, option) for row in text.split(";")]


def label(text: str, labels: Iterable[Any]) -> Any:
    """A typed class name, in the type of `labels`: 2 among numbers, but "2" among texts."""
    example, text = next(iter(labels), text), text.strip()
    if type(example).__name__ == "bool":
        return {"true": True, "false": False}.get(text.lower(), text)
    if not isinstance(example, Real):
        return text
    return int(text) if text.removeprefix("-").isdecimal() else number_or_word(text)


def priors(text: str | None, labels: Iterable[Any]) -> str | list[float] | dict[Any, float] | None:
    """The priors of "equal", "0.2,0.8" or "a=0.2,b=0.8"."""
    if text is None or text == "equal":
        return text
    if "=" not in text:
        return numbers(text, "--priors")
    pairs = [part.rpartition("=") for part in text.split(",")]
    given = {label(name, labels): numbers(value, "--priors")[0] for name, _, value in pairs}
    if len(given) < len(pairs):
        raise DataError(f"--priors names a class twice in {text!r}.")
    return given
