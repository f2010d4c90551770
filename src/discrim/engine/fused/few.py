"""The scoring kernel for a linear form of a few classes on long row-major rows.

Transposing such rows would cost more than scoring them. So here the lanes of a vector are
columns, and only the scores are gathered into a tile.
"""

from typing import Any

import numpy as np

from discrim.engine.forms import Form, Linear
from discrim.engine.fused.answers import TILE_BYTES, certain, deliver, leaders
from discrim.engine.fused.cells import fetch, load_some, per_line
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
#: as transposing this many columns. Narrow registers make both dearer.
_MOST_CLASSES, _COLUMNS_PER_PAIR = (6, 24) if REGISTER_BYTES == 64 else (2, 48)
#: How far ahead of a row memory is fetched, in cache lines.
_AHEAD = 64


def suits(form: Form) -> bool:
    """Whether this kernel is the quicker one for the form."""
    n_classes, d = len(form.bias), len(form.center)
    few = n_classes <= _MOST_CLASSES and d >= _COLUMNS_PER_PAIR * round_up(n_classes, 2) // 2
    return few and isinstance(form, Linear)


def by_class(form: Any, layout: Layout) -> tuple[Array, Array]:
    """The center, and the sensitivity followed by each class's weights, in whole vectors."""
    key = ("by class", layout.center.dtype, layout.bias.dtype)
    if key not in form.layouts:
        d, n_lines = len(form.center), 1 + round_up(layout.n_classes, 2)
        width = round_up(d, REGISTER_BYTES // layout.bias.itemsize)
        center, lines = aligned_zeros(width, key[1]), aligned_zeros(n_lines * width, key[2])
        center[:d] = layout.center
        lines.reshape(-1, width)[: 1 + layout.n_classes, :d] = form.sensitivity, *form.weights.T
        form.layouts[key] = center, lines
    return form.layouts[key]  # type: ignore[no-any-return]


@helper
def _pair(cells: Array, at: int, d: int, center: Array, lines: Array, k: int) -> Any:
    """A row's squared size, and its products with the weights of classes k and k + 1."""
    size = first = second = zeros(lines, REGISTER_BYTES)
    for j in range(0, d, lanes(size)):
        fetch(cells, at + j + _AHEAD * per_line(cells), size)
        values = convert(load_some(cells, at + j, d - j, size), center)
        offsets = convert(values - load(center, j, size), lines)
        scaled = offsets * load(lines, j, size)
        size = multiply_add(scaled, scaled, size)
        first = multiply_add(offsets, load(lines, (k + 1) * center.size + j, size), first)
        second = multiply_add(offsets, load(lines, (k + 2) * center.size + j, size), second)
    return total(size), total(first), total(second)


@kernel
def score_few(
    cells: Array,
    n: int,
    d: int,
    row_step: int,
    n_classes: int,
    center: Array,
    lines: Array,
    intercepts: Array,
    slope: float,
    ceiling: float,
    sizes: Array,
    scores: Array,
    ask: int,
    best: Array,
    out: Array | None,
    pitch: int,
    totals: Array,
) -> None:
    """Write each row's best class, and its values if there is an `out`."""
    like = zeros(scores, TILE_BYTES)
    width = lanes(like)
    for first in range(0, n, width):
        count = min(width, n - first)
        for i in range(count):
            for k in range(0, n_classes, 2):
                sizes[i], one, other = _pair(cells, (first + i) * row_step, d, center, lines, k)
                scores[np.uintp(k * width + i)] = one + intercepts[np.uintp(k)]
                scores[np.uintp((k + 1) * width + i)] = other + intercepts[np.uintp(k + 1)]
        leading = leaders(scores, n_classes)
        found = certain(ask, load(sizes, 0, like), leading, slope, ceiling, False)
        store(best, first, convert(found, best))
        if out is not None and out.size:
            deliver(ask, scores, n_classes, leading[0], first, count, out, pitch, totals)
