"""Which backend runs a pass.

The fused backend is several times faster, but loading Numba takes about half a second. So it gets
host arrays that are large enough for the difference to be felt. The portable backend gets the
rest: small inputs, arrays on a device, and the scores of very wide ones.

The backends round differently, so sums and scores are assigned from the input alone, and the same
call always gives the same bits. Labels are the same on either, so once Numba is loaded they go to
the fused backend at any size.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from discrim.backends import compiled, fallback, gpu_float16, portable, sparse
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
FUSED_WORK_ONCE_LOADED = 1 << 10
#: A row costs about as much as this many more cells, whatever its length.
_ROW_OVERHEAD = 8
#: Beyond this width a tile of rows outgrows the cache.
_WIDEST_TILE = 8192
#: The fused backend scores whole tiles of rows.
_FEWEST_ROWS = 4
#: With fewer rows a GPU is idle at any precision.
_FEWEST_FLOAT16_ROWS = 4096

#: The work after which a whole job has repaid the loading of Numba.
_LOADING_WORK = 1 << 30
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


def _by_work(values: Any, more_per_row: float = 0, same_bits: bool = False) -> DenseBackend:
    (n, d), least = values.shape, FUSED_WORK
    if same_bits and fallback.KERNEL_PACKAGE in sys.modules:
        least = FUSED_WORK_ONCE_LOADED
    elif (cells := _job_cells.get()) is not None:
        n, least = max(n, cells / max(d, 1)), _LOADING_WORK
    if n * (d + _ROW_OVERHEAD + more_per_row) < least or on_device(values) or is_sparse(values):
        return portable
    return compiled if fallback.failure is None else portable


def for_rows(rows: Any) -> DenseBackend:
    """The backend that reads a frame's `rows`, or finds the distinct values among their labels."""
    return _by_work(rows)


def softmax(scores: Array) -> Array:
    """The posteriors of n × K scores on the host, which may be overwritten."""
    return np.asarray(
        compiled.softmax(scores) if _by_work(scores) is compiled else posterior.softmax(scores)
    )


def for_sums(request: AccumulationInput) -> Accumulator:
    """The backend that accumulates."""
    if request.scatter == "diagonal" and is_sparse(request.X.values):
        return sparse
    return _by_work(request.X.values, request.X.shape[1] + 2 * _ROW_OVERHEAD)


def for_scores(rule: PrimitiveRule, values: Any, output: Output) -> Scorer[PrimitiveRule]:
    """The backend that scores."""
    n, d = values.shape
    if not isinstance(values, np.ndarray):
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
    return _by_work(values, work, same_bits=output is Output.LABELS)


def _work_per_row(rule: PrimitiveRule) -> float | None:
    """What the portable backend spends on a row's scores, or None if no kernel gives them."""
    factors, n_classes, d = getattr(rule, "factors", None), len(rule.bias), len(rule.center)
    if isinstance(factors, LowRank) or callable(getattr(rule, "metric", None)):
        return None
    passes = {LinearRule: 0, SharedCovarianceDistance: 1}.get(type(rule), n_classes)
    return 3 * n_classes + 1.5 * passes * d + rule.multiplications / 16
