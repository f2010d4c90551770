"""The graph of operations that a model is lowered to, for export.

A `Node` stands for a small matrix that is computed for one row of data. Its shape is
(groups, width): a row of d features is (1, d), and its offsets from K means are (K, d).
Arithmetic broadcasts as in NumPy, so a `lower` method reads much like the array code beside it:

    squared_distances = ((x - means) @ factors).square().sum()

NaN is a missing value, and a comparison with it is false. Both branches of `where` may be computed,
and a database raises an error where IEEE arithmetic gives NaN or infinity. So keep the arguments
of `log`, `sqrt` and division in their domains on both branches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from discrim.util.arrays import Array

Operation: TypeAlias = Literal[
    "input", "constant",
    # Element by element.
    "add", "subtract", "multiply", "divide", "negative", "abs", "square", "sqrt",
    "exp", "expm1", "log", "log1p", "greater", "equal", "isnan", "isfinite", "where",
    # Along the width.
    "take", "concatenate", "matmul", "sum", "max", "argmax", "softmax",
]  # fmt: skip
Operand: TypeAlias = "Node | Array | float"


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on earlier nodes. A comparison serves only as the condition of `where`."""

    operation: Operation
    arguments: tuple["Node", ...]
    shape: tuple[int, int]
    #: The values of a constant, the positions of `take`, or the (G, p, q) matrices of `matmul`.
    data: Any = None
    #: What generated code calls the result. It is an identifier of ours, never a user's text.
    name: str = ""

    # An array on the left of an operator then leaves the operation to the node.
    __array_ufunc__ = None

    @property
    def width(self) -> int:
        """The length of each group."""
        return self.shape[1]

    def named(self, name: str) -> "Node":
        """The same value, under a name for generated code."""
        return replace(self, name=name)

    def __add__(self, other: Operand) -> "Node":
        return elementwise("add", self, other)

    def __radd__(self, other: Operand) -> "Node":
        return elementwise("add", other, self)

    def __sub__(self, other: Operand) -> "Node":
        return elementwise("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Node":
        return elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> "Node":
        return elementwise("multiply", self, other)

    def __rmul__(self, other: Operand) -> "Node":
        return elementwise("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Node":
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Node":
        return elementwise("divide", other, self)

    def __neg__(self) -> "Node":
        return elementwise("negative", self)

    def __abs__(self) -> "Node":
        return elementwise("abs", self)

    def __gt__(self, other: Any) -> "Node":
        return elementwise("greater", self, other)

    def __lt__(self, other: Any) -> "Node":
        return elementwise("greater", other, self)

    def __matmul__(self, matrices: Array) -> "Node":
        """Each group times one (p, q) matrix, or times its own of a stack (G, p, q)."""
        stack = np.asarray(matrices, np.float64)
        stack = stack if stack.ndim == 3 else stack[None]
        groups, _ = np.broadcast_shapes(self.shape, stack.shape[:2])
        return Node("matmul", (self,), (groups, stack.shape[2]), stack)

    def equals(self, other: Operand) -> "Node":
        """The condition that the elements are equal."""
        return elementwise("equal", self, other)

    def isnan(self) -> "Node":
        """The condition that an element is missing."""
        return elementwise("isnan", self)

    def isfinite(self) -> "Node":
        """The condition that an element is neither missing nor infinite."""
        return elementwise("isfinite", self)

    def square(self) -> "Node":
        """x²."""
        return elementwise("square", self)

    def sqrt(self) -> "Node":
        """√x."""
        return elementwise("sqrt", self)

    def exp(self) -> "Node":
        """eˣ."""
        return elementwise("exp", self)

    def expm1(self) -> "Node":
        """eˣ − 1, accurate near zero."""
        return elementwise("expm1", self)

    def log(self) -> "Node":
        """ln x."""
        return elementwise("log", self)

    def log1p(self) -> "Node":
        """ln(1 + x), accurate near zero."""
        return elementwise("log1p", self)

    def clip(self, low: "Operand | None" = None, high: "Operand | None" = None) -> "Node":
        """The elements, limited to a range. A missing one stays missing."""
        capped = self if high is None else where(self > high, high, self)
        return capped if low is None else where(self < low, low, capped)

    def take(self, positions: Array | Sequence[int]) -> "Node":
        """Some elements of a single group. A matrix of positions gives a group for each row."""
        table = np.atleast_2d(np.asarray(positions, np.intp))
        if np.array_equal(table, [np.arange(self.width)]):
            return self
        return Node("take", (self,), (table.shape[0], table.shape[1]), table)

    def put(self, positions: Array, values: "Node") -> "Node":
        """A single group, with other values at some positions, which are in ascending order."""
        if len(positions) == self.width:
            return values
        sources = np.arange(self.width)
        sources[positions] = self.width + np.arange(len(positions))
        return concatenate([self, values]).take(sources)

    def sum(self) -> "Node":
        """The sum of each group, as one group: (G, w) becomes (1, G)."""
        return Node("sum", (self,), (1, self.shape[0]))

    def max(self) -> "Node":
        """The greatest of each group, as one group: (G, w) becomes (1, G)."""
        return Node("max", (self,), (1, self.shape[0]))

    def argmax(self) -> "Node":
        """The position of the first greatest element. It serves only to choose the label."""
        return Node("argmax", (self,), (1, 1))

    def softmax(self) -> "Node":
        """The exponentials of a single group, scaled to sum to 1."""
        return Node("softmax", (self,), self.shape)


def input_row(n_features: int) -> Node:
    """The row of data. A categorical column holds the position of its level."""
    return Node("input", (), (1, n_features))


def as_node(value: Operand) -> Node:
    """A node as it is, or a constant: a number, a vector, or a matrix of groups."""
    if isinstance(value, Node):
        return value
    values = np.atleast_2d(np.asarray(value, np.float64))
    return Node("constant", (), (values.shape[0], values.shape[1]), values)


def elementwise(operation: Operation, *operands: Operand) -> Node:
    """An operation on the elements of its operands, which are broadcast together."""
    arguments = tuple(map(as_node, operands))
    groups, width = np.broadcast_shapes(*(argument.shape for argument in arguments))
    return Node(operation, arguments, (groups, width))


def where(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    """One of two values for each element, by a comparison."""
    return elementwise("where", condition, if_true, if_false)


def concatenate(parts: Sequence[Node]) -> Node:
    """Single groups, end to end. Empty ones are left out."""
    kept = tuple(part for part in parts if part.width)
    if len(kept) == 1:
        return kept[0]
    return Node("concatenate", kept, (1, sum(part.width for part in kept)))
