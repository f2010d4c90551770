"""The scoring kernel for a linear rule with few classes on long row-major rows.

Transposing such rows would cost more than scoring them. So here the lanes of a vector are
columns, and only the scores are gathered into a tile.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import aligned_zeros, helper, kernel, round_up
from discrim.backends.fused.epilogue import TILE_BYTES, Outputs, certain, top_two, write_output
from discrim.backends.fused.packing import PackedRule
from discrim.backends.fused.simd import (
    REGISTER_BYTES,
    convert,
    lanes,
    load,
    multiply_add,
    store,
    total,
    zeros,
)
from discrim.backends.fused.strided import StridedBlock, fetch, load_some, per_line
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.util.arrays import Array

#: Each pair of classes takes a pass over the row, and then a sum of lanes that costs about as much
#: as transposing this many columns. Narrow registers make both slower.
_MOST_CLASSES, _COLUMNS_PER_PAIR = (6, 24) if REGISTER_BYTES == 64 else (2, 48)
#: How far ahead of a row memory is prefetched, in cache lines.
_AHEAD = 64


class RowMajorRule(NamedTuple):
    """A linear rule with each class's weights contiguous, padded to whole vectors."""

    n_classes: int
    center: Array
    #: The sensitivity, and then the weights of each class. Each is as long as `center`.
    lines: Array
    intercepts: Array
    rtol: float
    atol: float


def is_faster_for(rule: PrimitiveRule) -> bool:
    """Whether this kernel is the faster one for the rule."""
    n_classes, d = len(rule.bias), len(rule.center)
    few = n_classes <= _MOST_CLASSES and d >= _COLUMNS_PER_PAIR * round_up(n_classes, 2) // 2
    return few and isinstance(rule, LinearRule)


def by_class(rule: Any, layout: PackedRule) -> RowMajorRule:
    """Pack a linear rule for this kernel, in the precision of `layout`."""
    d, n_lines = len(rule.center), 1 + round_up(layout.n_classes, 2)
    width = round_up(d, REGISTER_BYTES // layout.bias.itemsize)
    center, lines = (
        aligned_zeros(width, layout.center.dtype),
        aligned_zeros(n_lines * width, layout.bias.dtype),
    )
    center[:d] = layout.center
    lines.reshape(-1, width)[: 1 + layout.n_classes, :d] = rule.sensitivity, *rule.weights.T
    return RowMajorRule(
        layout.n_classes, center, lines, layout.intercepts, layout.rtol, layout.atol
    )


@helper
def _pair(row_values: Array, at: int, d: int, center: Array, lines: Array, k: int) -> Any:
    """A row's scaled squared norm, and its products with the weights of classes k and k + 1."""
    squared_norm = first = second = zeros(lines, REGISTER_BYTES)
    for j in range(0, d, lanes(squared_norm)):
        fetch(row_values, at + j + _AHEAD * per_line(row_values), squared_norm)
        values = convert(load_some(row_values, at + j, d - j, squared_norm), center)
        offsets = convert(values - load(center, j, squared_norm), lines)
        scaled = offsets * load(lines, j, squared_norm)
        squared_norm = multiply_add(scaled, scaled, squared_norm)
        first = multiply_add(offsets, load(lines, (k + 1) * center.size + j, squared_norm), first)
        second = multiply_add(offsets, load(lines, (k + 2) * center.size + j, squared_norm), second)
    return total(squared_norm), total(first), total(second)


@kernel
def score_few(
    block: StridedBlock, rule: RowMajorRule, squared_norms: Array, scores: Array, outputs: Outputs
) -> None:
    """Write each row's best class and its values. `squared_norms` and `scores` are work arrays."""
    values, d, n_classes = block.values, block.n_features, rule.n_classes
    like = zeros(scores, TILE_BYTES)
    width = lanes(like)
    for first in range(0, block.n_samples, width):
        count = min(width, block.n_samples - first)
        for i in range(count):
            at = (first + i) * block.row_stride
            for k in range(0, n_classes, 2):
                squared_norms[i], one, other = _pair(values, at, d, rule.center, rule.lines, k)
                scores[np.uintp(k * width + i)] = one + rule.intercepts[np.uintp(k)]
                scores[np.uintp((k + 1) * width + i)] = other + rule.intercepts[np.uintp(k + 1)]
        best_two, squared_norm = top_two(scores, n_classes), load(squared_norms, 0, like)
        y_pred = certain(outputs.output, squared_norm, best_two, rule.rtol, rule.atol, False)
        store(outputs.best, first, convert(y_pred, outputs.best))
        write_output(outputs, outputs.values, scores, n_classes, best_two[0], first, count)
