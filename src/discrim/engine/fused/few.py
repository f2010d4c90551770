"""The scoring kernel for a linear rule with few classes on long row-major rows.

Transposing such rows would cost more than scoring them. So here the lanes of a vector are
columns, and only the scores are gathered into a tile.
"""

from typing import Any, NamedTuple

import numpy as np

from discrim.engine.forms import Form, Linear
from discrim.engine.fused.answers import TILE_BYTES, Outputs, certain, deliver, leaders
from discrim.engine.fused.cells import Block, fetch, load_some, per_line
from discrim.engine.fused.compiler import aligned_zeros, helper, kernel, round_up
from discrim.engine.fused.layouts import Layout
from discrim.engine.fused.vectors import (
    REGISTER_BYTES,
    convert,
    lanes,
    load,
    multiply_add,
    store,
    total,
    zeros,
)
from discrim.inputs.arrays import Array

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
    slope: float
    ceiling: float


def suits(form: Form) -> bool:
    """Whether this kernel is the faster one for the rule."""
    n_classes, d = len(form.bias), len(form.center)
    few = n_classes <= _MOST_CLASSES and d >= _COLUMNS_PER_PAIR * round_up(n_classes, 2) // 2
    return few and isinstance(form, Linear)


def by_class(form: Any, layout: Layout) -> RowMajorRule:
    """Pack a linear rule for this kernel, in the precision of `layout`."""
    key = ("by class", layout.center.dtype, layout.bias.dtype)
    if key not in form.layouts:
        d, n_lines = len(form.center), 1 + round_up(layout.n_classes, 2)
        width = round_up(d, REGISTER_BYTES // layout.bias.itemsize)
        center, lines = aligned_zeros(width, key[1]), aligned_zeros(n_lines * width, key[2])
        center[:d] = layout.center
        lines.reshape(-1, width)[: 1 + layout.n_classes, :d] = form.sensitivity, *form.weights.T
        form.layouts[key] = RowMajorRule(
            layout.n_classes, center, lines, layout.intercepts, layout.slope, layout.ceiling
        )
    return form.layouts[key]  # type: ignore[no-any-return]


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
    block: Block, rule: RowMajorRule, squared_norms: Array, scores: Array, outputs: Outputs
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
        top_two, squared_norm = leaders(scores, n_classes), load(squared_norms, 0, like)
        y_pred = certain(outputs.ask, squared_norm, top_two, rule.slope, rule.ceiling, False)
        store(outputs.best, first, convert(y_pred, outputs.best))
        deliver(outputs, outputs.values, scores, n_classes, top_two[0], first, count)
