"""Values as people type them after an option."""

from collections.abc import Iterable
from numbers import Real
from typing import Annotated, Any

from typer import Option

from discrim.errors import DataError
from discrim.registry import Values

Costs = Annotated[
    str | None,
    Option(
        metavar="MATRIX",
        help='Decide by least expected cost, such as "0,1;5,0". '
        "Each row is a true class, in sorted order.",
    ),
]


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
    """The numbers of "1,2.5,1/3"."""
    try:
        return [_number(part) for part in text.split(",")]
    except (ValueError, ZeroDivisionError):
        raise DataError(
            f"{option} takes numbers or fractions with commas between them, not {text!r}."
        ) from None


def _number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator) if slash else float(text)


def matrix(text: str, option: str) -> list[list[float]]:
    """The rows of "1,2;3,4"."""
    return [numbers(row, option) for row in text.split(";")]


def costs(text: str | None) -> list[list[float]] | None:
    """The matrix of `--costs`, if it was given."""
    return None if text is None else matrix(text, "--costs")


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
