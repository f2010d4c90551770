"""A graph as plain loops over flat arrays, in the syntax that C and JavaScript share."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from discrim.exporting.rewriting import COMPARISONS, Outputs, count_uses, in_order
from discrim.graph import Node
from discrim.util.arrays import Array

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "greater": ">"}
#: Operations that need a loop of their own. The others become expressions inside one.
_LOOPS = frozenset(["matmul", "sum", "max", "argmax", "concatenate"])


@dataclass(frozen=True)
class Syntax:
    """Where the two languages differ."""

    #: What declares a loop's counter.
    counter: str
    equals: str
    #: The function for each of the other elementwise operations.
    functions: dict[str, str]
    literal: Callable[[float], str]
    #: The format that makes a real number of a counter.
    to_real: str
    #: What the names of constant tables begin with.
    prefix: str = ""


class Loops:
    """The statements that compute a graph from the array `x`, with what they need declared."""

    def __init__(self, outputs: Outputs, syntax: Syntax) -> None:
        self.syntax = syntax
        #: The constants, by name. Those of integers hold positions.
        self.tables: dict[str, Array] = {}
        #: The length of each working array, by name.
        self.arrays: dict[str, int] = {}
        self.statements: list[str] = []
        self._names: dict[Node, str] = {}
        self._table_names: dict[Node, str] = {}
        self._taken: Counter[str] = Counter()

        nodes, uses = in_order(outputs.values()), count_uses(outputs)
        repeated = {a for node in nodes for a in node.arguments if _reads_repeatedly(node, a)}
        results = {node: f"out_{name}" for name, node in outputs.items()}
        for node in nodes:
            if node.operation == "input":
                self._names[node] = "x"
            elif node.operation == "constant" or node.operation in COMPARISONS:
                continue
            elif node in results or node.operation in _LOOPS or uses[node] > 1 or node in repeated:
                self._store(node, results.get(node) or self._new_name(node.name or node.operation))

    def _new_name(self, stem: str) -> str:
        self._taken[stem] += 1
        return f"{stem}_{self._taken[stem]}"

    def _table(self, node: Node, stem: str, values: Array) -> str:
        if node not in self._table_names:
            self._table_names[node] = name = self.syntax.prefix + self._new_name(stem)
            self.tables[name] = values.ravel()
        return self._table_names[node]

    def _element(self, node: Node, g: str, j: str) -> str:
        """An expression for element j of group g. An axis of length 1 is broadcast."""
        place = _place(node.shape, g, j)
        if node in self._names:
            return f"{self._names[node]}[{place}]"
        if node.operation == "constant":
            if len(np.unique(node.data)) == 1:
                return self.syntax.literal(node.data[0, 0])
            return f"{self._table(node, 'constants', node.data)}[{place}]"
        if node.operation == "take":
            first = int(node.data[0, 0])
            if node.data.size == 1:
                position = str(first)
            elif (np.diff(node.data.ravel()) == 1).all():
                position = f"{first} + {place}" if first else place
            else:
                position = f"{self._table(node, 'positions', node.data)}[{place}]"
            return self._element(node.arguments[0], "0", position)
        return self._formula(node, [self._element(a, g, j) for a in node.arguments])

    def _formula(self, node: Node, operands: list[str]) -> str:
        if operator := (_OPERATORS | {"equal": self.syntax.equals}).get(node.operation):
            return f"({operands[0]} {operator} {operands[1]})"
        if node.operation == "where":
            return "({} ? {} : {})".format(*operands)
        if node.operation == "negative":
            return f"(- {operands[0]})"
        return f"{self.syntax.functions[node.operation]}({_bare(operands[0])})"

    def _store(self, node: Node, name: str) -> None:
        self.arrays[name] = node.shape[0] * node.width
        if node.operation == "matmul":
            self.statements += self._product(node, name)
        elif node.operation == "concatenate":
            start = 0
            for part in node.arguments:
                self.statements += self._assignment(part, name, start)
                start += part.width
        elif node.operation in _LOOPS:
            self.statements += self._reduction(node, name)
        else:
            self.statements += self._assignment(node, name)
        self._names[node] = name

    def _assignment(self, node: Node, name: str, start: int = 0) -> list[str]:
        place = _place(node.shape, "g", "j")
        if start:
            place = str(start) if place == "0" else f"{start} + {place}"
        statement = f"{name}[{place}] = {_bare(self._element(node, 'g', 'j'))};"
        return self._for("g", node.shape[0], self._for("j", node.width, [statement]))

    def _reduction(self, node: Node, name: str) -> list[str]:
        (source,) = node.arguments
        groups, width = source.shape
        result = f"{name}[{_place((1, groups), '0', 'g')}]"
        term, zero = _bare(self._element(source, "g", "j")), self.syntax.literal(0)
        if node.operation == "sum":
            start, step = zero, f"{result} += {term};"
        elif node.operation == "max":
            start, step = self.syntax.literal(-np.inf), f"{result} = {self._max(result, term)};"
        else:
            rival, best = self._element(source, "0", "j"), self._element(source, "0", "k")
            search = self._for("j", width, [f"if ({rival} > {best}) k = j;"], "1", always=True)
            found = f"{result} = {self.syntax.to_real.format('k')};"
            return _block("", [f"{self.syntax.counter} k = 0;", *search, found])
        return self._for("g", groups, [f"{result} = {start};", *self._for("j", width, [step])])

    def _max(self, first: str, second: str) -> str:
        return f"{self.syntax.functions['max']}({first}, {second})"

    def _product(self, node: Node, name: str) -> list[str]:
        """The inner loop runs over the outputs, so it vectorizes. A triangle is stored packed."""
        (source,), (n_matrices, p, q) = node.arguments, node.data.shape
        is_triangular = p == q > 1 and not np.tril(node.data, -1).any()
        values = node.data[:, *np.triu_indices(p)] if is_triangular else node.data
        table = self._table(node, "triangle" if is_triangular else "matrix", values)
        result = f"{name}[{_place(node.shape, 'g', 'j')}]"
        offset = f"g * {values[0].size}" if n_matrices > 1 else "0"
        step = f"{result} += {self._element(source, 'g', 'k')} * {table}[row + j];"
        advance = f"row += {q - 1} - k, k++" if is_triangular else f"row += {q}, k++"
        inner = self._for("j", q, [step], "k" if is_triangular else "0", always=True)
        outer = f"for ({self.syntax.counter} k = 0, row = {offset}; k < {p}; {advance})"
        clear = self._for("j", q, [f"{result} = {self.syntax.literal(0)};"])
        return self._for("g", node.shape[0], clear + _block(outer, inner))

    def _for(
        self, counter: str, stop: int, body: list[str], start: str = "0", *, always: bool = False
    ) -> list[str]:
        if stop == 1 and not always:
            return body
        head = f"for ({self.syntax.counter} {counter} = {start}; {counter} < {stop}; {counter}++)"
        return _block(head, body)


def _reads_repeatedly(node: Node, argument: Node) -> bool:
    """Whether an operation reads its argument's elements more than once, or out of order."""
    if node.operation in ("sum", "max", "concatenate"):
        return False
    return node.operation in ("matmul", "argmax", "take") or argument.shape != node.shape


def _place(shape: tuple[int, int], g: str, j: str) -> str:
    groups, width = shape
    if groups == 1:
        return j if width > 1 else "0"
    return f"{g} * {width} + {j}" if width > 1 else g


def _bare(expression: str) -> str:
    """An expression without the parentheses that `_formula` puts around the whole of it."""
    return expression[1:-1] if expression.startswith("(") else expression


def _block(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(body), "}"]


def indented(lines: Iterable[str]) -> list[str]:
    """The lines, one level deeper."""
    return [f"    {line}" if line else "" for line in lines]


def number_rows(numbers: Iterable[str]) -> list[str]:
    """Numbers with commas, as indented lines."""
    return indented(textwrap.wrap(", ".join(numbers), 96, break_on_hyphens=False))
