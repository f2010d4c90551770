"""Labels on a GPU, sought first in float16, which its tensor cores multiply ten times faster.

As on the host, rows whose winner is within the rounding bound are scored again in float64.
The bound assumes that products are summed in float32, which `_product` ensures.
"""

from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from discrim.engine import portable
from discrim.engine.asks import Ask, Scored
from discrim.engine.forms import Form, Quadratic, block_cells
from discrim.engine.rounding import bound_terms, rounding_bound
from discrim.inputs.arrays import AnyArray, Array, beside, library_of, namespace
from discrim.inputs.matrix import Matrix, spans

#: Rows and offsets below this size, in deviations, give sums that float16 can hold.
_LARGEST = 1e4
#: Both operands, a partial sum and the result are rounded, each by half of epsilon, in two scores.
_SLOPE = 5 * float(np.finfo(np.float16).eps)
#: Tensor cores need rows of a multiple of this many numbers.
_ALIGNMENT = 8


class _Halved(NamedTuple):
    center: Array
    sensitivity: Array
    #: Takes (x − center) ∘ sensitivity, a 1 and zeros to the scores or the white coordinates.
    matrix: Array
    bias: Array


def _halved(form: Form) -> _Halved | None:
    if "halves" not in form.layouts:
        form.layouts["halves"], scales = None, form.sensitivity
        if portable.is_product(form) and form.suits_float32:
            center = form.center.astype(np.float32)
            matrix = portable.product_matrix(form, center.astype(np.float64))
            if np.abs(matrix[-1]).max() < _LARGEST:
                matrix[:-1] /= np.where(scales > 0, scales, 1)[:, None]
                matrix = np.pad(matrix, ((0, -len(matrix) % _ALIGNMENT), (0, 0)))
                scales, bias = scales.astype(np.float32), form.bias.astype(np.float32)
                form.layouts["halves"] = _Halved(center, scales, matrix.astype(np.float16), bias)
    return form.layouts["halves"]  # type: ignore[no-any-return]


def can_score(form: Form) -> bool:
    """Whether the form is one product, of numbers that float16 can hold."""
    return _halved(form) is not None


def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """As many bytes as the portable engine's blocks have."""
    return 4 * portable.rows_per_block(form, values, ask)


def score(form: Form, X: Matrix, rows: slice, ask: Ask) -> Scored:
    """Each row's best class, or DOUBTFUL."""
    block = X.block(rows)
    xp, key = namespace(block), ("halves", type(block), str(block.device))
    if key not in form.layouts:
        form.layouts[key] = _Halved(*(beside(part, block) for part in _halved(form) or ()))
    with np.errstate(all="ignore"):
        scores, size = _rough_scores(form, form.layouts[key], block)
        each, best = xp.arange(block.shape[0], device=block.device), xp.argmax(scores, axis=1)
        top = xp.astype(scores[each, best], xp.float32)
        scores[each, best] = -np.inf
        slope, ceiling, curved = bound_terms(form, np.float32)
        # The added 1 covers float16's underflow.
        bound = rounding_bound(size, top, _SLOPE + 2 * slope, ceiling + 1, curved)
        certain = (top - xp.max(scores, axis=1) > bound) & (size < _LARGEST**2)
    (doubtful,) = xp.nonzero(~certain)
    for part in spans(doubtful.shape[0], portable.rows_per_block(form, block, ask)):
        again = Matrix(block[doubtful[part]])
        best[doubtful[part]] = portable.score(form, again, slice(None), ask).best
    return Scored(best)


def _rough_scores(form: Form, halved: _Halved, block: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The n × K scores, and each row's squared size."""
    xp, (n, d) = namespace(block), block.shape
    scaled = (block if block.dtype == xp.float32 else portable.as_float64(block)) - halved.center
    scaled *= halved.sensitivity
    rows = xp.empty((n, halved.matrix.shape[0]), dtype=xp.float16, device=block.device)
    rows[:, :d], rows[:, d:] = scaled, 1
    size = xp.linalg.vector_norm(scaled, axis=1) ** 2
    if not isinstance(form, Quadratic):
        return _product(rows, halved.matrix), size
    r = len(form.used)
    runs = spans(halved.matrix.shape[1], r * max(1, 16 * block_cells(block) // (n * r)))
    parts = (xp.reshape(_product(rows, halved.matrix[:, run]), (n, -1, r)) for run in runs)
    return halved.bias - 0.5 * xp.concat([_squared_lengths(part) for part in parts], axis=1), size


def _product(rows: AnyArray, matrix: AnyArray) -> AnyArray:
    """The product of two float16 matrices, summed in float32.

    CuPy and NumPy always sum so. By default PyTorch may add partial sums in the result's dtype,
    so it is asked for a float32 result. Its global settings are left alone.
    """
    if library_of(rows) != "torch":
        return rows @ matrix
    torch = import_module("torch")
    with torch.autocast(rows.device.type, enabled=False):
        # This form needs PyTorch 2.8, a GPU, and that float16 accumulation was not asked for.
        with suppress(TypeError, RuntimeError):
            return torch.mm(rows, matrix, out_dtype=torch.float32)
        return rows.float() @ matrix.float()


def _squared_lengths(white: AnyArray) -> AnyArray:
    xp = namespace(white)
    return xp.linalg.vector_norm(xp.astype(white, xp.float32, copy=False), axis=-1) ** 2
