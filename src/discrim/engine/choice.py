"""Which engine runs a pass. The choice rests on the input alone, and changes no result.

The fused engine is several times faster, but loading Numba takes half a second. So it gets
host arrays that are large enough for the difference to be felt. The portable engine gets the
rest: small inputs, arrays on a device, and very wide ones, where BLAS is already at the floor.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

from discrim.engine import portable, sparse
from discrim.engine.factors import LowRank, Triangular
from discrim.engine.forms import Form, Nearest, Quadratic
from discrim.engine.sums import Tally
from discrim.inputs.arrays import is_sparse, on_device

FUSED_CELLS = 1 << 18
FUSED_PRODUCTS = 1 << 26
#: A row costs about as much as this many more columns, whatever its length.
_ROW_OVERHEAD = 8
#: Beyond these widths a kernel's buffers outgrow the cache.
_WIDEST_SCATTER = 1024
_WIDEST_TILE = 8192
#: The fused engine scores whole tiles of rows.
_FEWEST_ROWS = 16


def _by_size(values: Any, products_per_cell: float) -> ModuleType:
    n, d = values.shape
    large = n * (d + _ROW_OVERHEAD) >= FUSED_CELLS or n * d * products_per_cell >= FUSED_PRODUCTS
    if not large or on_device(values) or is_sparse(values):
        return portable
    return import_module("discrim.engine.fused")


def for_labels(rows: Any) -> ModuleType:
    """The engine that finds the distinct values among the labels of `rows`."""
    return _by_size(rows, 0)


def for_sums(tally: Tally) -> ModuleType:
    """The engine that accumulates."""
    if tally.scatter == "diagonal":
        return sparse if is_sparse(tally.X.values) else _by_size(tally.X.values, 0)
    return portable if tally.X.shape[1] > _WIDEST_SCATTER else _by_size(tally.X.values, 0)


def for_scores(form: Form, values: Any) -> ModuleType:
    """The engine that scores."""
    n, d = values.shape
    if is_sparse(values) and sparse.can_score(form):
        return sparse
    factors = form.factors if isinstance(form, Quadratic) else None
    custom = isinstance(form, Nearest) and callable(form.metric)
    if custom or isinstance(factors, LowRank) or d > _WIDEST_TILE or n < _FEWEST_ROWS:
        return portable
    return _by_size(values, len(form.bias) * (d if isinstance(factors, Triangular) else 1))
