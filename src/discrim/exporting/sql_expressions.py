"""A graph as scalar SQL expressions, in stages: each stage may name the columns of earlier ones.

NULL stands for NaN. Databases disagree on infinity, so a large number stands for it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from discrim.errors import Unsupported
from discrim.exporting.rewriting import COMPARISONS, Outputs, in_order
from discrim.graph import Node
from discrim.util.arrays import Array

#: PostgreSQL allows 1,664 columns in a SELECT, and SQLite 2,000, the table's own included.
MAX_COLUMNS = 1500
#: Beyond this many terms, planning the query takes a database many seconds.
MAX_TERMS = 100_000
_INFINITY = 1e200
#: The most operands of one sum or call. SQLite limits the depth of expressions, and arguments.
_FAN_IN = 50

_FORMATS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "(- {})",
    "abs": "ABS({})",
    "square": "POWER({}, 2)",
    "sqrt": "SQRT({})",
    "log": "LN({})",
    "greater": "{} > {}",
    "equal": "{} = {}",
    "isnan": "{} IS NULL",
    "isfinite": "{} IS NOT NULL",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
}


@dataclass(frozen=True, eq=False)
class Scalar:
    """One SQL expression: a format with a field for each operand, or plain text if it has none."""

    text: str
    operands: tuple["Scalar", ...] = ()
    #: The stem of its column's name, should it be needed twice. Without one it is written out.
    name: str = ""
    #: Whether it reads the table, which only the first stage can.
    reads_table: bool = False


def number(value: float) -> Scalar:
    """A literal. Without its exponent, some databases would read it as a decimal."""
    if np.isnan(value):
        return Scalar("NULL")
    text = repr(float(np.clip(value, -_INFINITY, _INFINITY)))
    return Scalar(text if "e" in text else f"{text}e0")


def scalar_outputs(outputs: Outputs, row: Sequence[Scalar], greatest: str) -> dict[str, Array]:
    """The elements of each output. `greatest` is the dialect's function for a maximum."""
    nodes = in_order(outputs.values())
    n_terms = sum(
        np.count_nonzero(node.data) * node.shape[0] // len(node.data)
        if node.operation == "matmul"
        else node.shape[0] * node.width
        for node in nodes
    )
    if n_terms > MAX_TERMS:
        raise _too_large(f"{n_terms:,} terms, where the limit is {MAX_TERMS:,}")
    values: dict[Node, Array] = {}
    for node in nodes:
        operands = [values[argument] for argument in node.arguments]
        elements = row if node.operation == "input" else _elements(node, operands, greatest)
        values[node] = np.array(list(elements), dtype=object).reshape(node.shape)
    return {name: values[node][0] for name, node in outputs.items()}


def _elements(node: Node, operands: list[Array], greatest: str) -> Iterable[Scalar]:
    name = node.name or node.operation
    match node.operation:
        case "constant":
            return map(number, node.data.ravel())
        case "take":
            return list(operands[0][0, node.data.ravel()])
        case "concatenate":
            return list(np.hstack(operands)[0])
        case "sum":
            return [sum_of(group, name) for group in operands[0].tolist()]
        case "max":
            return [_max_of(group, greatest, name) for group in operands[0].tolist()]
        case "argmax":
            scores = operands[0][0].tolist()
            cases = " ".join(f"WHEN {{}} THEN {k}" for k in range(len(scores)))
            return [
                Scalar(f"CASE {{}} {cases} END", (_max_of(scores, greatest, name), *scores), name)
            ]
        case "matmul":
            rows = np.broadcast_to(operands[0], (node.shape[0], node.data.shape[1]))
            matrices = np.broadcast_to(node.data, (node.shape[0], *node.data.shape[1:]))
            pairs = zip(rows, matrices, strict=True)
            return [sum_of(_products(row, w), name) for row, matrix in pairs for w in matrix.T]
    # PostgreSQL raises an error where a result underflows, so exp stops at 5e-131.
    formats = _FORMATS | {"exp": f"EXP({greatest}({{}}, -300e0))"}
    name = "" if node.operation in COMPARISONS else name
    columns = (np.broadcast_to(operand, node.shape).ravel() for operand in operands)
    return [Scalar(formats[node.operation], each, name) for each in zip(*columns, strict=True)]


def _products(row: Array, weights: Array) -> list[Scalar]:
    terms = [Scalar("{} * {}", (number(weights[j]), row[j])) for j in np.flatnonzero(weights)]
    return terms or [number(0)]


def sum_of(terms: Sequence[Scalar], name: str) -> Scalar:
    """The sum of any number of terms."""
    return _combined(terms, lambda n: "(" + " + ".join(["{}"] * n) + ")", name)


def _max_of(terms: Sequence[Scalar], greatest: str, name: str) -> Scalar:
    return _combined(terms, lambda n: f"{greatest}(" + ", ".join(["{}"] * n) + ")", name)


def _combined(terms: Sequence[Scalar], template: Callable[[int], str], name: str) -> Scalar:
    if len(terms) > _FAN_IN:
        runs = (terms[start : start + _FAN_IN] for start in range(0, len(terms), _FAN_IN))
        return _combined([_combined(run, template, name) for run in runs], template, name)
    return Scalar(template(len(terms)) if len(terms) > 1 else "({})", tuple(terms), name)


class Stages:
    """Expressions for some results, in which whatever is needed twice is a column of a stage."""

    #: How deeply expressions may nest. The parser of SQLite has a small stack.
    MAX_DEPTH = 6

    def __init__(self, results: Sequence[Scalar], prefix: str) -> None:
        self._prefix = prefix
        self._uses: Counter[Scalar] = Counter()
        self._taken: Counter[str] = Counter()
        self._written: dict[Scalar, tuple[str, int, int]] = {}
        self._stages: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for result in results:
            self._count(result)
        self.results = [self._write(result)[0] for result in results]
        #: For each stage, the expression of each new column by its name.
        self.stages = [self._stages[stage] for stage in sorted(self._stages)]
        if (n_columns := self._taken.total()) > MAX_COLUMNS:
            raise _too_large(f"{n_columns:,} columns, where the limit is {MAX_COLUMNS:,}")

    def _count(self, scalar: Scalar) -> None:
        self._uses[scalar] += 1
        if self._uses[scalar] == 1 or not scalar.name:
            for operand in scalar.operands:
                self._count(operand)

    def _write(self, scalar: Scalar) -> tuple[str, int, int]:
        """The text, the number of stages that must come before it, and its depth."""
        if scalar not in self._written:
            text, stage, depth = scalar.text, 0, 0
            if scalar.operands:
                texts, stages, depths = zip(*map(self._write, scalar.operands), strict=True)
                text, stage, depth = text.format(*texts), max(stages), max(depths) + 1
            is_unwieldy = self._uses[scalar] > 1 or depth >= self.MAX_DEPTH
            if scalar.reads_table or (scalar.name and is_unwieldy):
                self._taken[scalar.name] += 1
                column = f"{self._prefix}{scalar.name}_{self._taken[scalar.name]}"
                self._stages[stage][column] = text
                text, stage, depth = column, stage + 1, 0
            self._written[scalar] = text, stage, depth
        return self._written[scalar]


def _too_large(size: str) -> Unsupported:
    return Unsupported(
        f"This model is too large for SQL: its query would have {size}. Export it to ONNX, C or "
        "JavaScript, or fit a smaller model, such as lda on fewer columns."
    )
