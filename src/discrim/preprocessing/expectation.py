"""EM for Gaussian classes with missing cells (Dempster, Laird and Rubin, 1977)."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from discrim.backends import indicators
from discrim.backends.encoding import Encoded
from discrim.covariance.estimation import Shrinkage, Structure, estimate_gaussians
from discrim.data.labels import Labels
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch, has_rows, row_weights
from discrim.densities.gaussian import Gaussians
from discrim.moments import Moments, add_moments, batch_moments, sum_moments
from discrim.registry import Scatter
from discrim.resampling.folds import Imputation
from discrim.resampling.strata import class_codes, class_members
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: Enough shrinkage to invert the covariance of collinear columns, and too little to bias the rest.
LEAST_SHRINKAGE = 1e-7
_BLOCK_CELLS = 1 << 22


def expected_moments(
    gaussians: Gaussians, classes: Array, batch: Batch, scatter: Scatter
) -> Moments:
    """The expected moments of a batch, given its observed cells and its labels: EM's E-step.

    Columns beyond those of the Gaussians must be complete, and are not conditioned on.
    """
    (n, d), codes = batch.X.shape, class_codes(batch, classes)
    coded = replace(batch, y=Labels(codes, classes), groups=None)
    if gaussians.conditioning.given_levels(batch.X) and n >= d:
        blocks = (coded[rows] for rows in gen_batches(n, _BLOCK_CELLS // 16))
        parts = (_given_levels(gaussians, rows, scatter) for rows in blocks if has_rows(rows))
        return reduce(add_moments, parts)
    n_blocks = -(-n // max(4 * d, _BLOCK_CELLS // d))
    blocks = (coded[rows] for rows in gen_batches(n, -(-n // n_blocks)))
    total = sum_moments(_of_block(gaussians, rows, scatter) for rows in blocks if has_rows(rows))
    assert total is not None
    return total


def _of_block(gaussians: Gaussians, batch: Batch, scatter: Scatter) -> Moments:
    values, weights = batch.X.dense(slice(0, len(batch))), row_weights(batch)
    n_classes, d = gaussians.means.shape
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1) & (weights > 0))
    if not len(incomplete):
        return batch_moments(replace(batch, X=replace(batch.X, values=values)), scatter)
    values, codes = values.copy(), batch.y.values
    present = np.flatnonzero(np.bincount(codes, weights, n_classes))
    members, covariances = class_members(codes[incomplete], n_classes), []
    for k in present.tolist():
        rows = incomplete[members[k]]
        completed = values[rows, :d]
        covariances.append(gaussians.conditioning.complete(completed, k, weights[rows]))
        values[rows, :d] = completed
    moments = batch_moments(replace(batch, X=replace(batch.X, values=values)), scatter)
    return _with_more_scatter(moments, np.stack(covariances), np.arange(d))


def _given_levels(gaussians: Gaussians, batch: Batch, scatter: Scatter) -> Moments:
    """`_of_block`, for rows with categorical columns, whose moments are counts."""
    if not indicators.applies_to(batch.X.values):
        return _of_block(gaussians, batch, scatter)
    (codes, numbers), weights = indicators.codes_and_numbers(batch.X), row_weights(batch)
    n_classes, x = len(gaussians.means), batch.X.values.step.numeric[1]
    incomplete = np.flatnonzero(np.isnan(numbers).any(axis=0) & (weights > 0))
    members = class_members(batch.y.values[incomplete], n_classes)

    def complete(k: int) -> Array:
        given, rows = gaussians.conditioning.given_levels(batch.X, k), incomplete[members[k]]
        assert given is not None
        total = given.complete(completed := numbers.T[rows], codes[:, rows], k, weights[rows])
        numbers.T[rows] = completed
        return total * np.isin(x, gaussians.used)

    present = np.flatnonzero(np.bincount(batch.y.values, weights, n_classes)).tolist()
    covariances = np.stack(parallel_map(complete, present, uses_blas=True))
    moments = batch_moments(replace(batch, X=indicators.with_numbers(batch.X, numbers)), scatter)
    return _with_more_scatter(moments, covariances, x)


def _with_more_scatter(moments: Moments, extra: Array, columns: Array) -> Moments:
    """Add each class's matrix, or its diagonal, to the scatter of some columns."""
    is_diagonal = extra.ndim == 2
    diagonal = moments.scatter_diag.copy()
    diagonal[:, columns] += extra if is_diagonal else extra.diagonal(0, 1, 2)
    if moments.factor is not None and moments.factor_class is not None:
        # A factor has no room for more rank, so its columns are stretched to the right variances.
        before, after = moments.scatter_diag, diagonal
        if moments.scatter == "pooled":
            before, after = before.sum(axis=0, keepdims=True), after.sum(axis=0, keepdims=True)
        ratios = np.divide(after, before, out=np.ones(before.shape), where=before > 0)
        factor = moments.factor * np.sqrt(ratios)[moments.factor_class]
        stretched = moments.scatter_diag * ratios
        return replace(moments, factor=factor, scatter_diag=stretched)
    if moments.matrices is None:
        return replace(moments, scatter_diag=diagonal)
    matrices = moments.matrices.copy()
    extra = extra if moments.scatter == "per-class" else extra.sum(axis=0, keepdims=True)
    if is_diagonal:
        matrices[:, columns, columns] += extra
    else:
        matrices[:, columns[:, None], columns] += extra
    return replace(moments, scatter_diag=diagonal, matrices=matrices)


@dataclass(frozen=True, eq=False)
class Imputer(Imputation):
    """The Gaussians under which missing cells are completed, and the model that EM refits."""

    classes: Array
    gaussians: Gaussians
    structure: Structure
    pooling: float
    shrinkage: Shrinkage

    def expectation(self, batch: Batch) -> Moments:
        """The E-step."""
        full: Scatter = "pooled" if self.pooling == 1 else "per-class"
        return self.moments(batch, full if self.structure == "full" else "diagonal")

    def maximization(self, moments: Moments) -> "Imputer":
        """The M-step."""
        structure = self.structure if moments.factor is None else "diagonal"
        found = estimate_gaussians(moments, structure, self.pooling, self.shrinkage, unbiased=False)
        return replace(self, gaussians=found.gaussians)

    def moments(self, batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
        """The expected moments of a batch."""
        if encoded is not None:
            batch = replace(batch, y=Labels(encoded.codes, encoded.classes))
        return expected_moments(self.gaussians, self.classes, batch, scatter)

    def filled(self, X: Matrix) -> Matrix:
        """The rows with their missing cells predicted from the others, and not from the label."""
        values, d = X.dense().copy(), self.gaussians.means.shape[1]
        values[:, :d] = self.gaussians.observed().completed(Matrix(values[:, :d])).values
        return replace(X, values=values)
