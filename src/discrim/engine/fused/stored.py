"""Kernels over the stored values of a CSR matrix."""

from typing import Any

import numpy as np

from discrim.engine.asks import Ask, Scored
from discrim.engine.fused.answers import TILE_BYTES, Destination, certain, deliver, leaders
from discrim.engine.fused.cells import LANE_BYTES, LANES, WIDE_BYTES, transpose
from discrim.engine.fused.compiler import (
    aligned_zeros,
    helper,
    kernel,
    read_only,
    round_up,
    routine,
    scratch,
)
from discrim.engine.fused.vectors import (
    convert,
    if_greater,
    lanes,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from discrim.engine.rounding import DOUBTFUL
from discrim.inputs.arrays import Array

#: Without centering, terms this much larger than a score leave it too few digits.
_MOST_CANCELLATION = 1e6
#: How many stored values ahead their columns' numbers are fetched.
_AHEAD = 16


@helper
def fetch_row(data: Array, indices: Array, starts: Array, row: int) -> None:
    """Start to fetch a row's stored values."""
    for at in range(starts[row], starts[row + 1] + LANES, LANES):
        prefetch(data, at)
        prefetch(indices, at)


@kernel
def add_stored(
    data: Array,
    indices: Array,
    starts: Array,
    rows: Array,
    codes: Array,
    weights: Array,
    pivots: Array,
    sums: Array,
) -> None:
    """Add each stored value's 1, w, w z and w z², with z = x − pivot, to `sums`, (K, d, 4)."""
    for i, row in enumerate(rows):
        fetch_row(data, indices, starts, rows[min(i + 4, rows.size - 1)])
        pivot, own, weight = pivots[codes[row]], sums[codes[row]], weights[row]
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            j = np.uintp(indices[at])
            offset = data[at] - pivot[j]
            own[j, 0] += 1
            own[j, 1] += weight
            own[j, 2] += weight * offset
            own[j, 3] += weight * offset * offset


@helper
def _add_terms(row: Any, k: int, sums: Any) -> Any:
    """Add a row's terms to the sums from k on. Gives those, and the row's size.

    `row` holds the arguments of `sum_rows`, with the bounds of one row's stored values.
    """
    data, indices, start, stop, ahead, lines, on_squares, length = row
    size, last = 0.0, np.uintp(indices.size - 1)
    for at in range(np.uintp(start), np.uintp(stop)):
        coming = indices[min(at + np.uintp(ahead), last)] * length + k
        for j in range(0, lanes(sums), LANES):
            prefetch(lines, coming + j)
        value, line = data[at], indices[at] * length
        size += (value * lines[np.uintp(line)]) ** 2
        slopes = load(lines, line + 1 + k, sums)
        if on_squares.size:
            slopes = multiply_add(load(on_squares, line + 1 + k, sums), value, slopes)
        sums = multiply_add(slopes, value, sums)
    return sums, size


@routine
def sum_rows(
    data: Array,
    indices: Array,
    starts: Array,
    ahead: Any,
    lines: Array,
    on_squares: Array,
    length: int,
    at_origin: Array,
    count: int,
    sums: Array,
    step: Any,
    sizes: Array,
) -> None:
    """For some rows x, write `count` sums at_origin + x·weights + x²·on_squares, `step` apart.

    Each column has a line of `length` numbers: a factor, and then its weights. `sizes` gets each
    row's ‖x ∘ factors‖². Meanwhile the lines of the stored values `ahead` further on are fetched.
    """
    for i in range(starts.size - 1):
        row, k = (data, indices, starts[i], starts[i + 1], ahead, lines, on_squares, length), 0
        while count - k > 2 * LANES:
            many, sizes[i] = _add_terms(row, k, load(at_origin, k, zeros(sums, WIDE_BYTES)))
            store(sums, i * step + k, many)
            k += lanes(many)
        while count - k > 2:
            few, sizes[i] = _add_terms(row, k, load(at_origin, k, zeros(sums, LANE_BYTES)))
            store(sums, i * step + k, few)
            k += lanes(few)
        if k < count:
            two, sizes[i] = _add_terms(row, k, load(at_origin, k, zeros(sums, 16)))
            store(sums, i * step + k, two)


@kernel
def _score_stored(
    data: Array,
    indices: Array,
    starts: Array,
    lines: Array,
    on_squares: Array,
    at_origin: Array,
    n_classes: int,
    origin_size: float,
    slope: float,
    ceiling: float,
    curved: bool,
    by_row: Array,
    sizes: Array,
    scores: Array,
    ask: int,
    best: Array,
    out: Array,
    pitch: int,
    totals: Array,
) -> None:
    """Score a tile's worth of rows one by one, and then transpose them into a tile."""
    like = zeros(scores, TILE_BYTES)
    form = (lines, on_squares, n_classes + 1, at_origin, n_classes)
    n, width, step = starts.size - 1, lanes(like), by_row.size // lanes(like)
    for first in range(0, n, width):
        count = min(width, n - first)
        some = starts[first : first + count + 1]
        sum_rows(data, indices, some, np.intp(_AHEAD), *form, by_row, step, sizes)
        transpose(by_row, 0, step, count, n_classes, scores, width, 0)
        if curved and not on_squares.size:
            common = load(sizes, 0, like) * -0.5
            for at in range(0, n_classes * width, width):
                store(scores, at, load(scores, at, like) + common)
        leading = leaders(scores, n_classes)
        height, terms = abs(leading[0]) + 1.0, load(sizes, 0, like) ** 0.5 + origin_size
        doubt = terms * terms * (1 / _MOST_CANCELLATION) - abs(leading[0])
        if curved:
            terms = multiply_add(terms * terms, (height**0.5) ** -1.0, terms)
        found = certain(ask, terms * terms, leading, slope, ceiling, curved)
        if out.size:
            # Scores need digits only down to a small share of 1, but distances have no such unit.
            doubt = doubt if ask > Ask.VALUES.value else terms - height * _MOST_CANCELLATION
            found = if_greater(doubt, 0.0, DOUBTFUL, found)
            deliver(ask, scores, n_classes, leading[0], first, count, out, pitch, totals)
        store(best, first, convert(found, best))


def padded(values: Array) -> Array:
    """The values in a row, then room for the last vector that `sum_rows` reads of them."""
    result = aligned_zeros(values.size + WIDE_BYTES // 8 * bool(values.size))
    result[: values.size].reshape(values.shape)[...] = values
    return result


def score_stored(matrix: Any, rows: slice, form: Any, ask: Ask, out: Array | None) -> Scored:
    """Score a run of rows by a `sparse.AboutOrigin`."""
    width, n_classes = TILE_BYTES // 8, form.n_classes
    parts = matrix.data, matrix.indices, matrix.indptr[rows.start : rows.stop + 1]
    room = width * (round_up(n_classes, LANES) + WIDE_BYTES // 8)
    to = Destination(ask, rows.stop - rows.start, n_classes, out)
    arguments: list[Any] = [read_only(np.ascontiguousarray(part)) for part in parts]
    arguments += *form, *scratch((room, np.float64), (width, np.float64), (room, np.float64))
    arguments += int(ask), to.best, to.cells, to.pitch, to.totals
    _score_stored(*arguments)
    return to.scored
