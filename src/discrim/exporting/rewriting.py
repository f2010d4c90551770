"""Walking and rewriting graphs. A printer first rewrites the operations that its target lacks."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from discrim.graph import Node, where

Outputs: TypeAlias = Mapping[str, Node]
#: Gives an equivalent of a node, or the node itself.
Rewrite: TypeAlias = Callable[[Node], Node]

#: The operations whose results are conditions, and not numbers.
COMPARISONS = frozenset(["greater", "equal", "isnan", "isfinite"])
#: Below this size, four terms of the series of log1p and expm1 are exact to 2e-13.
_SERIES_LIMIT = 1e-3


def in_order(roots: Iterable[Node]) -> list[Node]:
    """The nodes that these depend on, and themselves, each after its arguments."""
    seen: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in seen:
            for argument in node.arguments:
                visit(argument)
            seen[node] = None

    for root in roots:
        visit(root)
    return list(seen)


def count_uses(outputs: Outputs) -> Counter[Node]:
    """How often each node is an argument or an output."""
    uses = Counter(argument for node in in_order(outputs.values()) for argument in node.arguments)
    return uses + Counter(outputs.values())


def rewritten(outputs: Outputs, *rewrites: Rewrite) -> Outputs:
    """The graph after each rewrite in turn has been applied to every node, inputs first."""
    for rewrite in rewrites:
        new: dict[Node, Node] = {}
        for node in in_order(outputs.values()):
            result = rewrite(replace(node, arguments=tuple(new[a] for a in node.arguments)))
            new[node] = result
        outputs = {name: new[node] for name, node in outputs.items()}
    return outputs


def simplified(outputs: Outputs) -> Outputs:
    """The graph without operations that change nothing, and with equal nodes merged."""
    known: dict[Hashable, Node] = {}

    def merge(node: Node) -> Node:
        data = None if node.data is None else (node.data.shape, node.data.tobytes())
        return known.setdefault((node.operation, node.arguments, node.shape, data), node)

    return rewritten(outputs, _drop_identity, merge)


def _drop_identity(node: Node) -> Node:
    if node.operation in ("sum", "max") and node.arguments[0].shape == (1, 1):
        return node.arguments[0]
    identity = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(node.operation)
    if identity is None:
        return node
    left, right = node.arguments
    is_identity = right.operation == "constant" and (right.data == identity).all()
    return left if is_identity and left.shape == node.shape else node


def expand_softmax(node: Node) -> Node:
    """Softmax by its definition. The greatest score is subtracted, so nothing overflows."""
    if node.operation != "softmax":
        return node
    (scores,) = node.arguments
    odds = (scores - scores.max().named("top_score")).exp().named("odds")
    return (odds / odds.sum().named("total_odds")).named(node.name)


def expand_log1p_and_expm1(node: Node) -> Node:
    """Both from `log` and `exp`, with a series where those would lose the digits."""
    if node.operation not in ("log1p", "expm1"):
        return node
    (x,) = node.arguments
    small = x.clip(-_SERIES_LIMIT, _SERIES_LIMIT)
    if node.operation == "log1p":
        series, direct = 1 - small * (1 / 2 - small * (1 / 3 - small / 4)), (1 + x).log()
    else:
        series, direct = 1 + small * (1 / 2 + small * (1 / 6 + small / 24)), x.exp() - 1
    return where(abs(x) < _SERIES_LIMIT, small * series, direct)


def split_centers(node: Node) -> Node:
    """Subtract a constant as two float32 numbers, so that a center far from 0 keeps its digits."""
    if node.operation != "subtract" or node.arguments[1].operation != "constant":
        return node
    left, center = node.arguments[0], node.arguments[1].data
    is_centered = any(earlier.operation == "subtract" for earlier in in_order([left]))
    if is_centered or not np.isfinite(center).all():
        return node
    leading = center.astype(np.float32).astype(np.float64)
    result: Node = left - leading - (center - leading)
    return result.named(node.name)


def distances_by_product(node: Node) -> Node:
    """Squared distances to many points as ‖x‖² − 2 x·p + ‖p‖², where float64 can afford that.

    A runtime that works on whole tables would otherwise hold every offset of every row at once.
    """
    match node:
        case Node("sum", (Node("square", (Node("subtract", (x, Node("constant") as points)),)),)):
            center = points.data.mean(axis=0)
            offsets = points.data - center
            norms = np.square(offsets).sum(axis=1)
            if x.shape == (1, points.width) and len(norms) >= 16 and norms.max() < 1e6:
                centered: Node = x - center
                squares: Node = centered @ (-2 * offsets.T) + norms + centered.square().sum()
                return abs(squares)
    return node


def fold_centers(node: Node) -> Node:
    """(x − c) W + b as x W + (b − c W). It saves a pass over x, and loses digits far from 0."""
    match node:
        case Node("matmul", (Node("subtract", (x, Node("constant", (), (1, _), center))),)):
            shifted: Node = x @ node.data + -(center @ node.data)[:, 0]
            return shifted
        case Node("add", (Node("add", (x, Node("constant") as first)), Node("constant") as second)):
            summed: Node = x + (first.data + second.data)
            return summed
    return node
