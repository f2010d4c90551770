"""Passes over indicators that never form them: their sums are counts, and their scores look-ups.

A slot is a level of a categorical column. Each column has one more, for an unseen level.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple, cast

import numpy as np

from discrim.backends.outputs import Output, Scored, finish
from discrim.backends.sums import AccumulationInput, Sums, check_indices
from discrim.data.frames import column_rows
from discrim.data.indicators import Indicators
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.schema import DerivedRows
from discrim.rules.base import LinearRule
from discrim.rules.error_bound import AMBIGUOUS
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

_BLOCK_ROWS = 1 << 14
#: Scores this close, for the size of their terms, are computed again from the indicators.
_NEAR_TIE = 1e-12
#: Below this many cells, forming the indicators is quicker.
_FEWEST_CELLS = 1 << 16


class Counts(NamedTuple):
    """Weighted sums by slot, in one group of rows or in one for each class."""

    by_class: Array  # (K, T): Σ w
    numeric: Array  # (G, T, p): Σ w (x − pivot), of the numeric columns
    pairs: Array  # (G, T, T): Σ w, of a slot with one of a later column


class CodedBlock(NamedTuple):
    """Some rows to count."""

    codes: Array  # (F, n) int32
    starts: Array  # (F,): each column's first slot
    numbers: Array  # (p, n)
    pivots: Array  # (K, p)
    classes: Array  # (n,)
    weights: Array  # (n,)


def applies_to(values: Any) -> bool:
    """Whether these rows are indicators, and many enough."""
    is_coded = isinstance(values, DerivedRows) and isinstance(values.step, Indicators)
    return is_coded and values.shape[0] * values.shape[1] >= _FEWEST_CELLS


def count(block: CodedBlock, counts: Counts) -> None:
    """Add some rows to the counts."""
    kept = slice(None) if block.weights.all() else np.flatnonzero(block.weights)
    slots, classes = block.codes[:, kept] + block.starts[:, None], block.classes[kept]
    weights, (n_groups, n_slots, _) = block.weights[kept], counts.numeric.shape
    in_class = slots + classes.astype(np.intp) * n_slots
    for own in in_class:
        np.add.at(counts.by_class.ravel(), own, weights)
    if not n_groups:
        return
    in_group = in_class if n_groups > 1 else slots
    for j, column in enumerate(block.numbers):
        offsets = (column[kept] - block.pivots[classes, j]) * weights
        totals = sum(np.bincount(own, offsets, n_groups * n_slots) for own in in_group)
        counts.numeric[:, :, j] += np.reshape(totals, (n_groups, n_slots))
    for first, second in combinations(range(len(slots)), 2):
        np.add.at(counts.pairs.ravel(), in_group[first] * n_slots + slots[second], weights)


class Counting(NamedTuple):
    """Accumulates indicators, given a backend's sums of numeric rows and its `count`."""

    accumulate_dense: Callable[[AccumulationInput], Sums]
    count_levels: Callable[[CodedBlock, Counts], None]

    def accumulate(self, request: AccumulationInput) -> Sums:
        """Sum the rows by class."""
        step, raw = request.X.values.step, request.X.values.X
        starts = np.cumsum([0, *(factor.n_levels + 1 for factor in step.factors)])
        inputs, outputs = step.numeric
        columns = raw.columns()
        # Without numeric columns, a column of codes serves to count the rows.
        numbers = column_rows([columns[j] for j in inputs] or columns[:1])
        pivots = request.pivots[:, outputs] if len(inputs) else np.zeros((len(request.pivots), 1))
        names = tuple(step.inputs.names[j] for j in inputs) or None
        X = Matrix(numbers, names, start=raw.start)
        # This also checks the class codes.
        sums = self.accumulate_dense(request._replace(X=X, pivots=np.ascontiguousarray(pivots)))
        if np.isnan(sums.second).any():
            request.X.check_all()
        counts = self._counts(request, step, starts)
        if counts.by_class[:, starts[1:] - 1].any():  # Unseen levels have fractional indicators.
            return self.accumulate_dense(request)
        return _assembled(request, step, starts, counts, sums)

    def _counts(self, request: AccumulationInput, step: Indicators, starts: Array) -> Counts:
        raw, (inputs, outputs) = request.X.values.X, step.numeric
        n, n_slots, n_groups = raw.shape[0], starts[-1], request.n_matrices
        pivots = np.ascontiguousarray(request.pivots[:, outputs])

        def of_run(run: slice) -> Counts:
            counts = Counts(
                np.zeros((len(pivots), n_slots)),
                np.zeros((n_groups, n_slots, len(inputs))),
                np.zeros((n_groups, n_slots, n_slots)),
            )
            for first in range(run.start, run.stop, _BLOCK_ROWS):
                rows = slice(first, min(first + _BLOCK_ROWS, run.stop))
                codes, numbers = codes_and_numbers(request.X.part(rows))
                weights = (
                    np.ones(codes.shape[1]) if request.weights is None else request.weights[rows]
                )
                classes = np.ascontiguousarray(request.codes[rows], np.int32)
                block = CodedBlock(
                    codes, starts[:-1], numbers, pivots, classes, np.ascontiguousarray(weights)
                )
                self.count_levels(block, counts)
            return counts

        n_runs = 8 if n_groups * n_slots**2 < 1 << 20 else 1
        parts = parallel_map(of_run, gen_batches(n, max(_BLOCK_ROWS, -(-n // n_runs))))
        return Counts(*(reduce(np.add, sums) for sums in zip(*parts, strict=True)))


def codes_and_numbers(X: Matrix) -> tuple[Array, Array]:
    """Copies of the codes behind indicators, (F, n), and of the numeric columns, (p, n)."""
    step, raw = X.values.step, X.values.X
    columns = raw.columns()
    codes = np.array([columns[factor.column] for factor in step.factors], np.int32)
    for own, factor in zip(codes, step.factors, strict=True):
        check_indices(own, factor.n_levels + 1, "level")
    numbers = np.array([columns[j] for j in step.numeric[0]], np.float64)
    return codes, numbers.reshape(-1, raw.shape[0])


def with_numbers(X: Matrix, numbers: Array) -> Matrix:
    """The same indicators beside other numeric columns, (p, n)."""
    step, raw = X.values.step, X.values.X
    columns = raw.columns()
    for j, column in zip(step.numeric[0], numbers, strict=True):
        columns[j] = column
    return cast(Matrix, step.apply(replace(raw, values=column_rows(columns))))


def _assembled(
    request: AccumulationInput, step: Indicators, starts: Array, counts: Counts, numeric: Sums
) -> Sums:
    """The sums about the pivots, from the counts and the sums of the numeric columns."""
    (n_classes, d), x, p = request.pivots.shape, step.numeric[1], len(step.numeric[1])
    z = np.flatnonzero(step.outputs.is_indicator)
    pairs = zip(starts, step.factors, strict=False)
    slots = np.concatenate([start + np.arange(f.first, f.n_levels) for start, f in pairs])
    pivots, present = request.pivots[:, z], counts.by_class[:, slots]
    # Summed within each column, so that a level that a class always has is absent exactly never.
    totals = np.add.reduceat(counts.by_class, starts[:-1], axis=1)
    absent = totals[:, starts.searchsorted(slots, side="right") - 1] - present
    first, second = np.empty((2, n_classes, d))
    first[:, x], second[:, x] = numeric.first[:, :p], numeric.second[:, :p]
    first[:, z] = present * (1 - pivots) - absent * pivots
    second[:, z] = present * (1 - pivots) ** 2 + absent * pivots**2
    products = np.empty((request.n_matrices, d, d))
    for g, matrix in enumerate(products):
        own = slice(g, g + 1) if request.scatter == "per-class" else slice(None)
        together = counts.pairs[g][np.ix_(slots, slots)]
        together = together + together.T
        together -= np.vstack([pivots[own], present[own]]).T @ np.vstack(
            [first[own, z], pivots[own]]
        )
        np.fill_diagonal(together, second[own, z].sum(axis=0))
        cross = counts.numeric[g, slots] - pivots[own].T @ first[own, x]
        matrix[np.ix_(z, z)], matrix[np.ix_(x, x)] = together, numeric.products[g, :p, :p]
        matrix[np.ix_(z, x)], matrix[np.ix_(x, z)] = cross, cross.T
    return numeric._replace(first=first, second=second, products=products)


class _Tables(NamedTuple):
    """A linear rule's terms."""

    #: For each categorical column, each class's term for each slot.
    levels: list[Array]
    #: The rule of the numeric columns, with all the constants.
    numeric: LinearRule
    #: A bound on the size of the terms that do not depend on the numeric columns.
    size: float


def level_terms(step: Indicators, weights: Array) -> list[Array]:
    """For each categorical column, its indicators times their rows of `weights`, in each slot."""
    return [
        np.vstack(
            [np.zeros((first, weights.shape[1])), weights[own], step.unseen[own] @ weights[own]]
        )
        for _, own, first, _ in step.factors
    ]


def _tables(rule: LinearRule, step: Indicators) -> _Tables:
    x, z = step.numeric[1], step.outputs.is_indicator
    levels = [np.ascontiguousarray(terms.T) for terms in level_terms(step, rule.weights)]
    bias = rule.bias - rule.center[z] @ rule.weights[z]
    size = sum(np.abs(table).max() for table in levels) + np.abs(bias[np.isfinite(bias)]).max()
    numeric = replace(rule, center=rule.center[x], weights=rule.weights[x], bias=bias)
    return _Tables(levels, numeric, float(size))


def rows_per_block(rule: LinearRule, values: Any, output: Output) -> int:
    """How many rows to pass to `score` at once."""
    return max(1024, (1 << 17) // (rule.n_outputs + len(values.step.numeric[0]) // 4))


@np.errstate(over="ignore", invalid="ignore")
def score(
    rule: LinearRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Score some rows: a product for the numeric columns, and a look-up for each of the others."""
    step = X.values.step
    tables, (codes, numbers) = rule.prepared(_tables, step), codes_and_numbers(X.part(rows))
    numbers -= tables.numeric.center[:, None]
    scores = tables.numeric.weights.T @ numbers
    scores += tables.numeric.bias[:, None]
    for table, own in zip(tables.levels, codes, strict=True):
        scores += table.take(own, axis=1, mode="clip")
    sizes = np.abs(tables.numeric.weights).max(axis=1) @ np.abs(numbers, out=numbers) + tables.size
    leading = scores >= scores.max(axis=0) - _NEAR_TIE * sizes
    # A row that is not finite has no leader, or is too large.
    is_clear = (leading.sum(axis=0, dtype=np.int32) == 1) & (sizes < 1e100)
    best = (leading * np.arange(len(scores), dtype=np.int32)[:, None]).max(axis=0)
    best[~is_clear] = AMBIGUOUS
    return finish(output, best, scores.T)
