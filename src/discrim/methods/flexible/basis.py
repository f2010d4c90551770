"""Least squares on a bounded kernel basis, from one pass of moments over all the rows.

This is the Nyström method: for basis functions Φ at some centers, with kernel matrix C among those,
the coefficients solve (ΦᵀWΦ + ridge C) a = ΦᵀWY. The sums add over batches and partitions.
"""

import operator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from discrim.data.matrix import gen_batches
from discrim.data.sources import Batch, row_weights
from discrim.methods.flexible.members import (
    RIDGES,
    KernelMember,
    centered_indicators,
    solve_positive,
)
from discrim.methods.flexible.sample import Sample, unit_keys
from discrim.methods.flexible.stacking import HeldOutRows, descend
from discrim.methods.task import Task
from discrim.resampling.splitter import EVERY_FOLD
from discrim.resampling.strata import class_codes
from discrim.rules.kernel import KernelExpansion, KernelMetric, NormalScores, kernel
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map, thread_count

#: The most functions in a basis. Up to this many distinct rows, each is a center.
MOST_CENTERS = 2000
_ROWS_PER_BLOCK = 256
#: So many rows repay the copying that each product into the sums takes.
_ROWS_PER_PRODUCT = 2048
#: Each thread has sums of its own, of 64 MB.
_MOST_THREADS = 8


@dataclass(frozen=True, eq=False)
class _Accumulator:
    """Sums [Φ Y]ᵀ W [Φ Y], apart for the training rows and for the validation rows."""

    normal_scores: NormalScores
    metric: KernelMetric
    centers: Array
    classes: Array
    proportions: Array
    #: Rows with these keys are validation rows, or are not independent of them.
    held_keys: Array

    def __call__(self, batch: Batch) -> Array:
        """The two matrices."""
        codes, weights = class_codes(batch, self.classes), row_weights(batch)
        held = np.isin(unit_keys(batch), self.held_keys)

        def gram(rows: Array) -> Array:
            size = len(self.centers) + len(self.classes)
            total = np.zeros((size, size))
            for block in gen_batches(len(rows), _ROWS_PER_PRODUCT):
                part = rows[block]
                design = self._design(batch.X.dense(part), codes[part])
                design *= np.sqrt(weights[part])[:, None]
                total += design.T @ design
            return total

        n_threads = min(thread_count(), _MOST_THREADS)
        sums = []
        for chosen in (~held, held):
            shares = np.array_split(np.flatnonzero(chosen & (weights > 0)), n_threads)
            sums.append(sum(parallel_map(gram, shares, uses_blas=True)))
        return np.array(sums)

    def _design(self, values: Array, codes: Array) -> Array:
        basis = kernel(self.metric.embed(self.normal_scores.transform(values)), self.centers)
        return np.hstack([basis, centered_indicators(codes, self.proportions)])


def choose_centers(
    expansion: KernelExpansion, candidates: Sample, proportions: Array, count: int
) -> Array:
    """Centers in the expansion's metric, drawn so as to favor the rows that it fits worst.

    A row's coefficient in the exact solution is proportional to its residual, so the basis loses
    least by omitting the rows that are already fitted well.
    """
    blocks = gen_batches(len(candidates.X), _ROWS_PER_BLOCK)
    fitted = parallel_map(lambda b: expansion.evaluate(candidates.X[b]), blocks, uses_blas=True)
    residuals = centered_indicators(candidates.codes, proportions) - np.concatenate(fitted)
    sizes = np.linalg.norm(residuals, axis=1)
    sizes += 0.3 * sizes.mean() + 1e-12  # Every region keeps some centers.
    # The rows are in random order, so their ranks serve as uniform draws in priority sampling.
    draws = np.arange(1, len(sizes) + 1)
    chosen = np.argsort(draws / sizes**2)[:count]
    return expansion.metric.embed(candidates.X[chosen])


def refit_to_all_rows(
    member: KernelMember,
    task: Task,
    normal_scores: NormalScores,
    sample: Sample,
    validation: Sample,
    held_out: HeldOutRows,
) -> KernelMember:
    """The member's metric on a larger basis, fitted to every row of the task.

    The ridge and the held-out scores come from the sums without the validation rows.
    """
    moments, source = task.moments, task.data.source
    assert source is not None
    proportions = moments.weights / moments.weights.sum()
    held_keys = validation.keys[validation.folds != EVERY_FOLD]
    start = member.expansions[-1]
    candidates = sample.take(~np.isin(sample.keys, held_keys))
    centers = choose_centers(start, candidates, proportions, min(MOST_CENTERS, len(sample.X) // 2))
    accumulate = _Accumulator(
        normal_scores, start.metric, centers, moments.classes, proportions, held_keys
    )
    training, held = source.reduce(accumulate, operator.add)
    m = len(centers)
    mean_weight = task.data.require_folds().class_weights.sum() / len(sample.codes)
    penalty = mean_weight * kernel(centers, centers)
    validation_basis = kernel(start.metric.embed(validation.X), centers)

    def solve(sums: Array, ridge: int) -> Array:
        matrix = sums[:m, :m] + RIDGES[ridge] * penalty
        # Centers that nearly coincide would make the matrix singular in floating point.
        matrix.flat[:: m + 1] += 1e-14 * matrix.trace()
        return solve_positive(matrix, sums[:m, m:])

    @cache
    def validate(ridge: int) -> tuple[float, Array]:
        scores = validation_basis @ solve(training, ridge) + proportions
        return held_out.calibrated_loss(scores)[0], scores

    ridge = descend(lambda ridge: validate(ridge)[0], member.ridge, len(RIDGES))
    loss, scores = validate(ridge)
    expansion = replace(start, centers=centers, coefficients=solve(training + held, ridge))
    return KernelMember([expansion], ridge, scores, loss)
