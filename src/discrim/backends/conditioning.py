"""Conditioning Gaussians on the observed cells of a row, with no new model for each pattern.

Fill a row's missing cells M with any values, and let g = (P (x − μ))_M for the precision matrix P.
Then the conditional mean of those cells is x_M − g P_MM⁻¹, and their conditional covariance is
P_MM⁻¹. The squared distance in the observed cells is that of the filled row less g P_MM⁻¹ gᵀ, and
the log determinant of their covariance is ln |Σ| + ln |P_MM|. So a row that lacks m features costs
one m × m factorization for each covariance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from discrim.data.matrix import gen_batches
from discrim.util.arrays import Array

#: The cells of the largest temporary array.
_CELLS = 1 << 19


class Precisions(NamedTuple):
    """K Gaussians in d features, as conditioning reads them."""

    #: (d,): what missing cells are filled with.
    center: Array
    #: (G, d, d), with G = 1 or K. A feature that is not in use has a row of the identity.
    matrices: Array
    #: (K, d): P_k (μ_k − center).
    offsets: Array


class Marginalized(NamedTuple):
    """Filled rows, and what takes their results to those of the observed cells alone."""

    filled: Array  # (n, d)
    #: (n, K): what to subtract from the squared distances.
    reductions: Array
    #: (n, G): what to add to the log determinants.
    log_determinants: Array


def by_count(absent: Array, width: int) -> Iterator[tuple[Array, Array]]:
    """Runs of rows that lack equally many features, m, each with its (n, m) missing columns."""
    counts = np.count_nonzero(absent, axis=1)
    for m in np.unique(counts[counts > 0]).tolist():
        rows = np.flatnonzero(counts == m)
        for run in gen_batches(len(rows), max(1, _CELLS // (m * max(m, width)))):
            yield rows[run], np.nonzero(absent[rows[run]])[1].reshape(-1, m)


@np.errstate(invalid="ignore", over="ignore")  # Scoring the filled rows reports such cells.
def marginalize(gaussians: Precisions, rows: Array) -> Marginalized:
    """The corrections for rows in which NaN is a missing cell."""
    center, matrices, offsets = gaussians
    absent = np.isnan(rows)
    filled = np.where(absent, center, rows)
    reductions = np.zeros((len(rows), len(offsets)))
    log_determinants = np.zeros((len(rows), len(matrices)))
    groups, centered = list(by_count(absent, len(offsets))), filled - center
    for g, precision in enumerate(matrices):
        classes = slice(None) if len(matrices) == 1 else slice(g, g + 1)
        products = centered @ precision
        for members, columns in groups:
            blocks = precision[columns[:, :, None], columns[:, None, :]]
            gradients = products[members[:, None], columns, None] - offsets[classes].T[columns]
            lower = np.linalg.cholesky(blocks)
            white = _forward_substitution(lower, gradients)
            reductions[members, classes] = np.einsum("nmk,nmk->nk", white, white)
            log_determinants[members, g] = 2 * np.log(lower.diagonal(0, 1, 2)).sum(axis=1)
    return Marginalized(filled, reductions, log_determinants)


def _forward_substitution(lower: Array, right: Array) -> Array:
    """L⁻¹B for stacks of small matrices, in place. NumPy has no triangular solver."""
    for i in range(lower.shape[1]):
        right[:, i] -= np.einsum("nj,njk->nk", lower[:, i, :i], right[:, :i])
        right[:, i] /= lower[:, i, i, None]
    return right


def condition(precision: Array, offsets: Array, weights: Array) -> Array:
    """Put the conditional means in the missing cells of `offsets`, which are rows less their mean.

    Returns the weighted sum of the rows' d × d conditional covariances.
    """
    absent, d = np.isnan(offsets), len(precision)
    offsets[absent] = 0
    needed = np.flatnonzero(absent.any(axis=0))
    products, total = offsets @ precision[:, needed], np.zeros(d * d)
    for members, positions in by_count(absent[:, needed], 1):
        columns = needed[positions]
        cells = columns[:, :, None] * d + columns[:, None, :]
        blocks = precision.ravel()[cells]
        covariances = 1 / blocks if columns.shape[1] == 1 else np.linalg.inv(blocks)
        gradients = products[members[:, None], positions]
        offsets[members[:, None], columns] = -np.einsum("nij,nj->ni", covariances, gradients)
        total += np.bincount(
            cells.ravel(), (covariances * weights[members, None, None]).ravel(), d * d
        )
    return total.reshape(d, d)
