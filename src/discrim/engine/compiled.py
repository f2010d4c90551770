"""The entry points of the fused engine, each paired with its portable fallback.

Importing this module does not import Numba. The first call does.
"""

from typing import Any, Protocol

import numpy as np

from discrim.engine import portable, posterior
from discrim.engine.asks import Ask, Scored
from discrim.engine.fallback import falls_back_to
from discrim.engine.forms import Form
from discrim.engine.portable_perceptron import PortableLearner
from discrim.engine.sums import Sums, Tally, check_indices
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix


class Learner(Protocol):
    """A perceptron in training."""

    def epoch(self, first: int, stride: int) -> int:
        """Visit the rows first, first + stride, ... modulo their number, and count the errors."""

    def weights(self, averaged: bool) -> tuple[Array, Array]:
        """The d × K weights on x − center and the biases: the latest, or their average."""


@falls_back_to(portable.accumulate)
def accumulate(tally: Tally) -> Sums:
    """Sum the rows by class."""
    from discrim.engine import fused

    return fused.accumulate(tally)


@falls_back_to(portable.rows_per_block)
def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """How many rows to pass to `score` at once."""
    from discrim.engine import fused

    return fused.rows_per_block(form, values, ask)


@falls_back_to(portable.score_in_blocks)
def score(form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None) -> Scored:
    """Score some rows."""
    from discrim.engine import fused

    return fused.score(form, X, rows, ask, out)


@falls_back_to(posterior.softmax)
def softmax(scores: Array) -> Array:
    """The posteriors of n × K scores, which may be overwritten."""
    from discrim.engine import fused

    return fused.softmax(scores)


@falls_back_to(portable.read)
def read(X: Matrix, rows: slice) -> Any:
    """Some rows, as one block."""
    from discrim.engine import fused

    return fused.read(X, rows)


@falls_back_to(lambda X: np.ascontiguousarray(X.block(slice(None))))
def row_major(X: Matrix) -> Array:
    """A row-major copy of a column-major array or a data frame."""
    from discrim.engine.fused import gathering

    return gathering.row_major(X)


@falls_back_to(portable.factorize)
def factorize(values: Array) -> tuple[Array, Array]:
    """The first row that holds each distinct value, and each row's position among those."""
    from discrim.engine import fused

    return fused.factorize(values)


@falls_back_to(portable.renumber)
def renumber(codes: Array, numbers: Array) -> Array:
    """`numbers[codes]`, which may overwrite `codes`."""
    from discrim.engine import fused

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
    from discrim.engine.fused import learners

    return learners.new_learner(values, codes, start, center, scales, rates)
