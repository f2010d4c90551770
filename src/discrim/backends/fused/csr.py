"""Kernels over the stored values of a CSR matrix."""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import (
    aligned_zeros,
    helper,
    kernel,
    read_only,
    round_up,
    routine,
    scratch,
)
from discrim.backends.fused.epilogue import (
    TILE_BYTES,
    Destination,
    Outputs,
    certain,
    top_two,
    write_output,
)
from discrim.backends.fused.simd import (
    convert,
    if_greater,
    lanes,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from discrim.backends.fused.strided import LANE_BYTES, LANES, WIDE_BYTES, transpose
from discrim.backends.outputs import DISTANCE_OUTPUTS, Output, Scored
from discrim.rules.error_bound import AMBIGUOUS
from discrim.util.arrays import Array

#: Without centering, terms this much larger than a score leave it too few digits.
_MOST_CANCELLATION = 1e6
#: How many stored values ahead the weights of their columns are prefetched.
_AHEAD = 16


class CsrArrays(NamedTuple):
    """A CSR matrix, whose indices `inputs.matrix.as_matrix` has validated."""

    data: Array
    indices: Array
    indptr: Array


class _CsrBuffers(NamedTuple):
    """One thread's work arrays for a tile of rows."""

    row_major_scores: Array
    squared_norms: Array
    scores: Array


def csr_arrays(matrix: Any, rows: slice | None = None) -> CsrArrays:
    """The arrays of a SciPy CSR matrix, or of a run of its rows."""
    indptr = matrix.indptr if rows is None else matrix.indptr[rows.start : rows.stop + 1]
    parts = matrix.data, matrix.indices, indptr
    return CsrArrays._make(read_only(np.ascontiguousarray(part)) for part in parts)


@helper
def fetch_row(data: Array, indices: Array, indptr: Array, row: int) -> None:
    """Prefetch a row's stored values."""
    for at in range(indptr[row], indptr[row + 1] + LANES, LANES):
        prefetch(data, at)
        prefetch(indices, at)


@kernel
def add_stored(
    matrix: CsrArrays,
    rows: Array,
    codes: Array,
    weights: Array,
    pivots: Array,
    sums: Array,
) -> None:
    """Add each stored value's 1, w, w z and w z², with z = x − pivot, to `sums`, (K, d, 4)."""
    data, indices, indptr = matrix
    for i, row in enumerate(rows):
        fetch_row(data, indices, indptr, rows[min(i + 4, rows.size - 1)])
        pivot, class_sums, weight = pivots[codes[row]], sums[codes[row]], weights[row]
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            j = np.uintp(indices[at])
            offset = data[at] - pivot[j]
            class_sums[j, 0] += 1
            class_sums[j, 1] += weight
            class_sums[j, 2] += weight * offset
            class_sums[j, 3] += weight * offset * offset


@helper
def _add_terms(row: Any, k: int, sums: Any) -> Any:
    """Add a row's terms to the sums from k on. Returns those and the row's scaled squared norm.

    `row` holds the arguments of `sum_rows`, with the bounds of one row's stored values.
    """
    data, indices, start, stop, ahead, lines, on_squares, length = row
    squared_norm, last = 0.0, np.uintp(indices.size - 1)
    for at in range(np.uintp(start), np.uintp(stop)):
        upcoming = indices[min(at + np.uintp(ahead), last)] * length + k
        for j in range(0, lanes(sums), LANES):
            prefetch(lines, upcoming + j)
        value, line = data[at], indices[at] * length
        squared_norm += (value * lines[np.uintp(line)]) ** 2
        slopes = load(lines, line + 1 + k, sums)
        if on_squares.size:
            slopes = multiply_add(load(on_squares, line + 1 + k, sums), value, slopes)
        sums = multiply_add(slopes, value, sums)
    return sums, squared_norm


@routine
def sum_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    ahead: Any,
    lines: Array,
    on_squares: Array,
    length: int,
    at_origin: Array,
    count: int,
    sums: Array,
    stride: Any,
    squared_norms: Array,
) -> None:
    """For some rows x, write `count` sums at_origin + x·weights + x²·on_squares, `stride` apart.

    Each column has a line of `length` numbers: a factor, and then its weights. `squared_norms`
    gets each row's ‖x ∘ factors‖². The lines of the stored values `ahead` are prefetched.
    """
    for i in range(indptr.size - 1):
        row, k = (data, indices, indptr[i], indptr[i + 1], ahead, lines, on_squares, length), 0
        while count - k > 2 * LANES:
            wide, squared_norms[i] = _add_terms(row, k, load(at_origin, k, zeros(sums, WIDE_BYTES)))
            store(sums, i * stride + k, wide)
            k += lanes(wide)
        while count - k > 2:
            narrow, squared_norms[i] = _add_terms(
                row, k, load(at_origin, k, zeros(sums, LANE_BYTES))
            )
            store(sums, i * stride + k, narrow)
            k += lanes(narrow)
        if k < count:
            pair, squared_norms[i] = _add_terms(row, k, load(at_origin, k, zeros(sums, 16)))
            store(sums, i * stride + k, pair)


@kernel
def _score_stored(matrix: CsrArrays, rule: Any, buffers: _CsrBuffers, outputs: Outputs) -> None:
    """Score rows one by one by a `sparse.AboutOrigin`, and transpose the scores into tiles."""
    data, indices, indptr = matrix
    row_major, squared_norms, scores = buffers
    n_classes, output, like = rule.n_classes, outputs.output, zeros(scores, TILE_BYTES)
    terms = rule.lines, rule.on_squares, n_classes + 1, rule.at_origin, n_classes
    n, width, stride = indptr.size - 1, lanes(like), row_major.size // lanes(like)
    for first in range(0, n, width):
        count = min(width, n - first)
        tile_indptr = indptr[first : first + count + 1]
        sum_rows(
            data, indices, tile_indptr, np.intp(_AHEAD), *terms, row_major, stride, squared_norms
        )
        transpose(row_major, 0, stride, count, n_classes, scores, width, 0)
        if rule.is_quadratic and not rule.on_squares.size:
            common = load(squared_norms, 0, like) * -0.5
            for at in range(0, n_classes * width, width):
                store(scores, at, load(scores, at, like) + common)
        best_two = top_two(scores, n_classes)
        top = abs(best_two[0])
        norm = load(squared_norms, 0, like) ** 0.5 + rule.origin_size
        cancellation = norm * norm * (1 / _MOST_CANCELLATION) - top
        if rule.is_quadratic:
            norm = multiply_add(norm * norm, ((top + 1.0) ** 0.5) ** -1.0, norm)
        y_pred = certain(output, norm * norm, best_two, rule.rtol, rule.atol, rule.is_quadratic)
        if output != Output.LABELS.value:
            # Scores need an absolute accuracy well below 1, and distances a relative one.
            if output not in DISTANCE_OUTPUTS:
                cancellation = norm - (top + 1.0) * _MOST_CANCELLATION
            y_pred = if_greater(cancellation, 0.0, AMBIGUOUS, y_pred)
            write_output(outputs, outputs.values, scores, n_classes, best_two[0], first, count)
        store(outputs.best, first, convert(y_pred, outputs.best))


def padded(values: Array) -> Array:
    """The flattened values, with padding for the last vector that `sum_rows` loads."""
    result = aligned_zeros(values.size + WIDE_BYTES // 8 * bool(values.size))
    result[: values.size].reshape(values.shape)[...] = values
    return result


def score_stored(matrix: Any, rows: slice, rule: Any, output: Output, out: Array | None) -> Scored:
    """Score a run of rows by a `sparse.AboutOrigin`."""
    width, n_classes = TILE_BYTES // 8, rule.n_classes
    n_scores = width * (round_up(n_classes, LANES) + WIDE_BYTES // 8)
    buffers = scratch((n_scores, np.float64), (width, np.float64), (n_scores, np.float64))
    destination = Destination(output, rows.stop - rows.start, n_classes, out)
    _score_stored(csr_arrays(matrix, rows), rule, _CsrBuffers(*buffers), destination.outputs)
    return destination.scored
