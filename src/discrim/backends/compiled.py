"""The entry points of the fused backend, each paired with its portable fallback.

Importing this module does not import Numba. The first call does.
"""

from typing import Any, Protocol

import numpy as np

from discrim.backends import conditioning, indicators, portable
from discrim.backends.fallback import falls_back_to
from discrim.backends.outputs import Output, Scored
from discrim.backends.portable_perceptron import PortableLearner
from discrim.backends.sums import AccumulationInput, Sums, check_indices
from discrim.data.matrix import Matrix
from discrim.rules import posterior
from discrim.rules.base import PrimitiveRule
from discrim.util.arrays import Array


class Learner(Protocol):
    """A perceptron in training."""

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number, and count the errors."""

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The d × K weights on x − center and the biases: the latest, or their average."""


@falls_back_to(portable.accumulate)
def accumulate(request: AccumulationInput) -> Sums:
    """Sum the rows by class."""
    from discrim.backends import fused

    return fused.accumulate(request)


@falls_back_to(indicators.count)
def count_levels(block: indicators.CodedBlock, counts: indicators.Counts) -> None:
    """Add some rows to the counts of their levels."""
    from discrim.backends.fused import counting

    counting.count(block, counts)


@falls_back_to(portable.rows_per_block)
def rows_per_block(rule: PrimitiveRule, values: Any, output: Output) -> int:
    """How many rows to pass to `score` at once."""
    from discrim.backends import fused

    return fused.rows_per_block(rule, values, output)


@falls_back_to(portable.score_in_blocks)
def score(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Score some rows."""
    from discrim.backends import fused

    return fused.score(rule, X, rows, output, out)


@falls_back_to(posterior.softmax)
def softmax(scores: Array) -> Array:
    """The posteriors of n × K scores, which may be overwritten."""
    from discrim.backends import fused

    return fused.softmax(scores)


@falls_back_to(conditioning.marginalize)
def marginalize(gaussians: conditioning.Precisions, rows: Array) -> conditioning.Marginalized:
    """The corrections for rows in which NaN is a missing cell."""
    from discrim.backends.fused.conditioning import marginalize

    return marginalize(gaussians, rows)


@falls_back_to(portable.read)
def read(X: Matrix, rows: slice) -> Any:
    """Some rows, as one block."""
    from discrim.backends import fused

    return fused.read(X, rows)


@falls_back_to(lambda X: np.ascontiguousarray(X.block(slice(None))))
def row_major(X: Matrix) -> Array:
    """A row-major copy of a column-major array or a data frame."""
    from discrim.backends.fused import gathering

    return gathering.row_major(X)


@falls_back_to(portable.factorize)
def factorize(values: Array) -> tuple[Array, Array]:
    """The first row that holds each distinct value, and each row's position among those."""
    from discrim.backends import fused

    return fused.factorize(values)


@falls_back_to(portable.renumber)
def renumber(codes: Array, numbers: Array) -> Array:
    """`numbers[codes]`, which may overwrite `codes`."""
    from discrim.backends import fused

    check_indices(codes, len(numbers), "class code")
    return fused.renumber(codes, numbers)


@falls_back_to(PortableLearner)
def new_learner(
    values: Any,
    codes: Array,
    start: Array,
    center: Array,
    scales: Array,
    rates: tuple[float, float],
) -> Learner:
    """A perceptron for the rows `values`, which it standardizes as (x − center) ∘ scales.

    `start` holds the K × (d + 1) initial weights, with the biases last. `rates` are the learning
    rate and the factor by which that of the biases differs from it.
    """
    from discrim.backends.fused import learners

    return learners.new_learner(values, codes, start, center, scales, rates)
