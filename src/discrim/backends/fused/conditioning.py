"""The corrections for missing cells, one row at a time. `backends.conditioning` has the algebra."""

import math

import numpy as np

from discrim.backends.conditioning import Marginalized, Precisions
from discrim.backends.fused.compiler import helper, kernel, read_only, reordering
from discrim.util.arrays import Array


@reordering
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@helper
def _fill(row: Array, center: Array, filled: Array, centered: Array, columns: Array) -> int:
    """Fill one row, center it, and list its missing columns. Returns their number."""
    for j in range(row.size):
        filled[j] = center[j] if math.isnan(row[j]) else row[j]
    for j in range(row.size):
        centered[j] = filled[j] - center[j]
    m = np.uintp(0)
    for j in range(row.size):
        columns[m] = j
        m += np.uintp(math.isnan(row[j]))
    return np.intp(m)  # type: ignore[return-value]


@helper
def _cholesky(precision: Array, columns: Array, m: int, lower: Array) -> float:
    """Factorize the block of the missing columns, and return its log determinant.

    The diagonal of `lower` gets the reciprocals of the factor's.
    """
    log_determinant, product = 0.0, 1.0
    for a in range(m):
        for b in range(a + 1):
            value = precision[columns[a], columns[b]]
            for c in range(b):
                value -= lower[a, c] * lower[b, c]
            if b < a:
                lower[a, b] = value * lower[b, b]
                continue
            lower[a, a] = 1 / math.sqrt(value)
            # One logarithm serves many pivots, while their product stays in range.
            if 1e-100 < value < 1e100 and 1e-100 < product < 1e100:
                product *= value
            else:
                log_determinant, product = log_determinant + math.log(product), value
    return log_determinant + math.log(product)


@kernel
def _marginalize(
    rows: Array,
    center: Array,
    precision: Array,
    offsets: Array,
    filled: Array,
    reductions: Array,
    log_determinants: Array,
    work: tuple[Array, Array, Array, Array],
) -> None:
    """For one covariance, and the K classes that have it. `offsets` is d × K."""
    centered, columns, lower, white = work
    for i in range(len(rows)):
        m = _fill(rows[i], center, filled[i], centered, columns)
        if m == 0:
            continue
        log_determinants[i] = _cholesky(precision, columns, m, lower)
        totals = reductions[i]
        for a in range(m):
            gradient, own, offset = (
                _dot(precision[columns[a]], centered),
                white[a],
                offsets[columns[a]],
            )
            for k in range(own.size):
                own[k] = gradient - offset[k]
            for b in range(a):
                factor, earlier = lower[a, b], white[b]
                for k in range(own.size):
                    own[k] -= factor * earlier[k]
            for k in range(own.size):
                own[k] *= lower[a, a]
                totals[k] += own[k] * own[k]


def marginalize(gaussians: Precisions, rows: Array) -> Marginalized:
    """The corrections for rows in which NaN is a missing cell."""
    center, matrices, offsets = (read_only(np.ascontiguousarray(part)) for part in gaussians)
    rows, (n, d) = read_only(np.ascontiguousarray(rows, np.float64)), rows.shape
    if center.shape != (d,) or matrices.shape[1:] != (d, d) or offsets.shape[1] != d:
        raise IndexError(f"The rows have {d} features, and the Gaussians {len(center)}.")
    n_sharing = len(offsets) // len(matrices)
    offsets = read_only(np.ascontiguousarray(offsets.reshape(len(matrices), n_sharing, d).mT))
    filled, reductions = np.empty((n, d)), np.zeros((len(matrices), n, n_sharing))
    log_determinants = np.zeros((len(matrices), n))
    work = np.empty(d), np.empty(d, np.uintp), np.empty((d, d)), np.empty((d, n_sharing))
    for g, precision in enumerate(matrices):
        _marginalize(
            rows, center, precision, offsets[g], filled, reductions[g], log_determinants[g], work
        )
    return Marginalized(
        filled, reductions[0] if len(matrices) == 1 else reductions[:, :, 0].T, log_determinants.T
    )
