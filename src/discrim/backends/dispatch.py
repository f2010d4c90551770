"""Which backend runs a pass.

The fused backend is several times faster, but loading Numba takes half a second, and compiling a
kernel for the first time takes several. Most single jobs are shorter than that on the portable
backend. So Numba is loaded only once the process has done, or is about to do, enough work to repay
it. From then on it gets every host array that is large enough for the difference to be felt.

Labels are the same on either backend. Sums and scores may differ in their last digits.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, cast

import numpy as np

from discrim.backends import (
    compiled,
    conditioning,
    fallback,
    gpu_float16,
    indicators,
    portable,
    sparse,
)
from discrim.backends.outputs import Output, Scorer
from discrim.backends.sums import AccumulationInput, Sums
from discrim.data.matrix import Matrix
from discrim.rules import posterior
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.factors import LowRank
from discrim.rules.quadratic import SharedCovarianceDistance
from discrim.util.arrays import Array, is_sparse, on_device, on_gpu

#: Work is counted in the time that the portable backend takes over one cell, about a nanosecond.
FUSED_WORK = 1 << 18
FUSED_WORK_FOR_LABELS = 1 << 10
#: A row costs about as much as this many more cells, whatever its length.
_ROW_OVERHEAD = 8
#: Beyond this width a tile of rows outgrows the cache.
_WIDEST_TILE = 8192
#: The fused backend scores whole tiles of rows.
_FEWEST_ROWS = 4
#: With fewer rows a GPU is idle at any precision.
_FEWEST_FLOAT16_ROWS = 4096

#: Numba is loaded once the passes that it could have taken add up to this much work. More calls
#: may follow, so this is less than the work that repays it where the whole job is known.
LOADING_WORK, LOADING_WORK_OF_A_JOB = 1 << 27, 1 << 30
_work_so_far = 0.0
_BYTES_A_CELL = 8
_job_cells: ContextVar[float | None] = ContextVar("job_cells", default=None)


class Accumulator(Protocol):
    """A backend that sums rows by class."""

    def accumulate(self, request: AccumulationInput, /) -> Sums:
        """Sum the rows by class."""


class DenseBackend(Scorer[PrimitiveRule], Accumulator, Protocol):
    """A backend for dense rows, which also reads frames and labels."""

    def read(self, X: Matrix, rows: slice, /) -> Any:
        """Some rows, as one block."""

    def factorize(self, values: Array, /) -> tuple[Array, Array]:
        """The first row that holds each distinct value, and each row's position among those."""

    def renumber(self, codes: Array, numbers: Array, /) -> Array:
        """`numbers[codes]`, which may overwrite `codes`."""


@contextmanager
def expecting_bytes(n_bytes: float) -> Iterator[None]:
    """Say how large the files are whose blocks the passes inside will get.

    An array may be one of many to come, but here the whole job is known, and can be weighed.
    """
    token = _job_cells.set(n_bytes / _BYTES_A_CELL)
    try:
        yield
    finally:
        _job_cells.reset(token)


def _by_work(values: Any, more_per_row: float = 0, labels_only: bool = False) -> DenseBackend:
    n, d = values.shape
    per_row = d + _ROW_OVERHEAD + more_per_row
    least = FUSED_WORK_FOR_LABELS if labels_only else FUSED_WORK
    if n * per_row < least or on_device(values) or is_sparse(values) or fallback.failure:
        return portable
    if fallback.KERNEL_PACKAGE in sys.modules:
        return compiled
    if (cells := _job_cells.get()) is not None:
        return (
            compiled if max(n, cells / max(d, 1)) * per_row >= LOADING_WORK_OF_A_JOB else portable
        )
    global _work_so_far
    _work_so_far += n * per_row
    return compiled if _work_so_far >= LOADING_WORK else portable


def for_rows(rows: Any) -> DenseBackend:
    """The backend that reads a frame's `rows`, or finds the distinct values among their labels."""
    return _by_work(rows)


def softmax(scores: Array) -> Array:
    """The posteriors of n × K scores on the host, which may be overwritten."""
    return np.asarray(
        compiled.softmax(scores) if _by_work(scores) is compiled else posterior.softmax(scores)
    )


def marginalize(gaussians: conditioning.Precisions, rows: Array) -> conditioning.Marginalized:
    """The corrections for rows in which NaN is a missing cell."""
    d = rows.shape[1]
    if _by_work(rows, len(gaussians.matrices) * (100 + d * d / 16)) is compiled:
        return compiled.marginalize(gaussians, rows)
    return conditioning.marginalize(gaussians, rows)


def for_sums(request: AccumulationInput) -> Accumulator:
    """The backend that accumulates."""
    if request.scatter == "diagonal" and is_sparse(request.X.values):
        return sparse
    backend = _by_work(request.X.values, request.X.shape[1] + 2 * _ROW_OVERHEAD)
    if indicators.applies_to(request.X.values):
        count = compiled.count_levels if backend is compiled else indicators.count
        return indicators.Counting(backend.accumulate, count)
    return backend


def for_scores(rule: PrimitiveRule, values: Any, output: Output) -> Scorer[PrimitiveRule]:
    """The backend that scores."""
    n, d = values.shape
    if not isinstance(values, np.ndarray):
        if isinstance(rule, LinearRule) and indicators.applies_to(values):
            return cast(Scorer[PrimitiveRule], indicators)
        if is_sparse(values) and sparse.can_score(rule):
            return sparse
        if (
            output is Output.LABELS
            and n >= _FEWEST_FLOAT16_ROWS
            and on_gpu(values)
            and gpu_float16.can_score(rule)
        ):
            return gpu_float16
    if (work := rule.prepared(_work_per_row)) is None or d > _WIDEST_TILE or n < _FEWEST_ROWS:
        return portable
    return _by_work(values, work, labels_only=output is Output.LABELS)


def _work_per_row(rule: PrimitiveRule) -> float | None:
    """What the portable backend spends on a row's scores, or None if no kernel gives them."""
    factors, n_classes, d = getattr(rule, "factors", None), len(rule.bias), len(rule.center)
    if isinstance(factors, LowRank) or callable(getattr(rule, "metric", None)):
        return None
    passes = {LinearRule: 0, SharedCovarianceDistance: 1}.get(type(rule), n_classes)
    return 3 * n_classes + 1.5 * passes * d + rule.multiplications / 16
