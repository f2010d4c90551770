"""Which engine runs a pass.

The fused engine is several times faster, but loading Numba takes about half a second. So it gets
host arrays that are large enough for the difference to be felt. The portable engine gets the
rest: small inputs, arrays on a device, and the scores of very wide ones.

The engines round differently, so sums and scores are assigned from the input alone, and the same
call always gives the same bits. Labels are the same on either, so once Numba is loaded they go to
the fused engine at any size.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np

from discrim.engine import compiled, fallback, halves, portable, posterior, sparse
from discrim.engine.asks import Ask
from discrim.engine.factors import LowRank
from discrim.engine.forms import Expanded, Form, Linear, multiplications
from discrim.engine.sums import Tally
from discrim.inputs.arrays import Array, is_sparse, on_device, on_gpu

#: Work is counted in the time that the portable engine takes over one cell, about a nanosecond.
FUSED_WORK = 1 << 18
FUSED_WORK_ONCE_LOADED = 1 << 10
#: A row costs about as much as this many more cells, whatever its length.
_ROW_OVERHEAD = 8
#: Beyond this width a tile of rows outgrows the cache.
_WIDEST_TILE = 8192
#: The fused engine scores whole tiles of rows.
_FEWEST_ROWS = 4
#: With fewer rows a GPU is idle at any precision.
_FEWEST_HALVED = 4096

#: The work after which a whole job has repaid the loading of Numba.
_LOADING_WORK = 1 << 30
_BYTES_A_CELL = 8
_job_cells: ContextVar[float | None] = ContextVar("job_cells", default=None)


@contextmanager
def one_pass_over(n_bytes: float) -> Iterator[None]:
    """Say how large the files are whose blocks the passes inside will get.

    An array may be one of many to come, but here the whole job is known, and can be weighed.
    """
    token = _job_cells.set(n_bytes / _BYTES_A_CELL)
    try:
        yield
    finally:
        _job_cells.reset(token)


def _by_work(values: Any, more_per_row: float = 0, same_bits: bool = False) -> ModuleType:
    (n, d), least = values.shape, FUSED_WORK
    if same_bits and fallback.KERNEL_PACKAGE in sys.modules:
        least = FUSED_WORK_ONCE_LOADED
    elif (cells := _job_cells.get()) is not None:
        n, least = max(n, cells / max(d, 1)), _LOADING_WORK
    if n * (d + _ROW_OVERHEAD + more_per_row) < least or on_device(values) or is_sparse(values):
        return portable
    return compiled if fallback.failure is None else portable


def for_rows(rows: Any) -> ModuleType:
    """The engine that reads a frame's `rows`, or finds the distinct values among their labels."""
    return _by_work(rows)


def softmax(scores: Array) -> Array:
    """The posteriors of n × K scores on the host, which may be overwritten."""
    engine = posterior if _by_work(scores) is portable else compiled
    return np.asarray(engine.softmax(scores))


def for_sums(tally: Tally) -> ModuleType:
    """The engine that accumulates."""
    if tally.scatter == "diagonal" and is_sparse(tally.X.values):
        return sparse
    return _by_work(tally.X.values, tally.X.shape[1] + 2 * _ROW_OVERHEAD)


def for_scores(form: Form, values: Any, ask: Ask) -> ModuleType:
    """The engine that scores."""
    n, d = values.shape
    if not isinstance(values, np.ndarray):
        if is_sparse(values) and sparse.can_score(form):
            return sparse
        if ask is Ask.LABELS and n >= _FEWEST_HALVED and on_gpu(values) and halves.can_score(form):
            return halves
    if "work" not in form.layouts:
        form.layouts["work"] = _work_per_row(form)
    if form.layouts["work"] is None or d > _WIDEST_TILE or n < _FEWEST_ROWS:
        return portable
    return _by_work(values, form.layouts["work"], same_bits=ask is Ask.LABELS)


def _work_per_row(form: Form) -> float | None:
    """What the portable engine spends on a row's scores, or None if no kernel gives them."""
    factors, n_classes, d = getattr(form, "factors", None), len(form.bias), len(form.center)
    if isinstance(factors, LowRank) or callable(getattr(form, "metric", None)):
        return None
    passes = 0 if isinstance(form, Linear) else 1 if isinstance(form, Expanded) else n_classes
    return 3 * n_classes + 1.5 * passes * d + multiplications(form) / 16
