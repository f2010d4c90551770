"""Labels on a GPU, sought first in float16, which its tensor cores multiply ten times faster.

As on the host, rows whose winner is within the rounding bound are scored again in float64.
The bound assumes that products are summed in float32, which `_product` ensures.
"""

from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from discrim.backends import portable
from discrim.backends.outputs import Output, Scored
from discrim.data.matrix import Matrix, gen_batches
from discrim.rules.arithmetic import block_cells
from discrim.rules.base import PrimitiveRule
from discrim.rules.error_bound import bound_terms, rounding_bound
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import AnyArray, Array, device_key, library_of, namespace, to_device_like

#: Rows and offsets below this size, in deviations, give sums that float16 can hold.
_LARGEST = 1e4
#: Both operands, a partial sum and the result are rounded, each by half of epsilon, in two scores.
_RTOL = 5 * float(np.finfo(np.float16).eps)
#: Tensor cores need rows of a multiple of this many numbers.
_ALIGNMENT = 8


class Float16Weights(NamedTuple):
    center: Array
    sensitivity: Array
    #: Takes (x − center) ∘ sensitivity, a 1 and zeros to the scores or the white coordinates.
    matrix: Array
    bias: Array


def _float16_weights(rule: PrimitiveRule) -> Float16Weights | None:
    if not (portable.is_product(rule) and rule.suits_float32):
        return None
    center, scales = rule.center.astype(np.float32), rule.sensitivity
    matrix = portable.product_matrix(rule, center.astype(np.float64))
    if np.abs(matrix[-1]).max() >= _LARGEST:
        return None
    matrix[:-1] /= np.where(scales > 0, scales, 1)[:, None]
    matrix = np.pad(matrix, ((0, -len(matrix) % _ALIGNMENT), (0, 0))).astype(np.float16)
    return Float16Weights(center, scales.astype(np.float32), matrix, rule.bias.astype(np.float32))


def _on_device(rule: PrimitiveRule, like: AnyArray) -> Float16Weights:
    return Float16Weights(
        *(to_device_like(part, like) for part in rule.prepared(_float16_weights) or ())
    )


def can_score(rule: PrimitiveRule) -> bool:
    """Whether the rule is one product, of numbers that float16 can hold."""
    return rule.prepared(_float16_weights) is not None


def rows_per_block(rule: PrimitiveRule, values: Any, output: Output) -> int:
    """As many bytes as the portable backend's blocks have."""
    return 4 * portable.rows_per_block(rule, values, output)


def score(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Each row's best class, or AMBIGUOUS."""
    block = X.block(rows)
    xp, weights = namespace(block), rule.prepared(_on_device, block, key=device_key(block))
    with np.errstate(all="ignore"):
        scores, size = _rough_scores(rule, weights, block)
        each, best = xp.arange(block.shape[0], device=block.device), xp.argmax(scores, axis=1)
        top = xp.astype(scores[each, best], xp.float32)
        scores[each, best] = -np.inf
        rtol, atol, is_quadratic = bound_terms(rule, np.float32)
        # The added 1 covers float16's underflow.
        bound = rounding_bound(size, top, _RTOL + 2 * rtol, atol + 1, is_quadratic)
        certain = (top - xp.max(scores, axis=1) > bound) & (size < _LARGEST**2)
    (ambiguous,) = xp.nonzero(~certain)
    for part in gen_batches(ambiguous.shape[0], portable.rows_per_block(rule, block, output)):
        again = Matrix(block[ambiguous[part]])
        best[ambiguous[part]] = portable.score(rule, again, slice(None), output).best
    return Scored(best)


def _rough_scores(
    rule: PrimitiveRule, weights16: Float16Weights, block: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """The n × K scores, and each row's squared size."""
    xp, (n, d) = namespace(block), block.shape
    scaled = (block if block.dtype == xp.float32 else portable.as_float64(block)) - weights16.center
    scaled *= weights16.sensitivity
    rows = xp.empty((n, weights16.matrix.shape[0]), dtype=xp.float16, device=block.device)
    rows[:, :d], rows[:, d:] = scaled, 1
    size = xp.linalg.vector_norm(scaled, axis=1) ** 2
    if not isinstance(rule, QuadraticRule):
        return _product(rows, weights16.matrix), size
    r = len(rule.used)
    runs = gen_batches(weights16.matrix.shape[1], r * max(1, 16 * block_cells(block) // (n * r)))
    parts = (xp.reshape(_product(rows, weights16.matrix[:, run]), (n, -1, r)) for run in runs)
    return weights16.bias - 0.5 * xp.concat(
        [_squared_lengths(part) for part in parts], axis=1
    ), size


def _product(rows: AnyArray, matrix: AnyArray) -> AnyArray:
    """The product of two float16 matrices, summed in float32.

    CuPy and NumPy always sum so. By default PyTorch may add partial sums in the result's dtype,
    so it is asked for a float32 result. Its global settings are left alone.
    """
    if library_of(rows) != "torch":
        return rows @ matrix
    torch = import_module("torch")
    with torch.autocast(rows.device.type, enabled=False):
        # This rule needs PyTorch 2.8, a GPU, and that float16 accumulation was not asked for.
        with suppress(TypeError, RuntimeError):
            return torch.mm(rows, matrix, out_dtype=torch.float32)
        return rows.float() @ matrix.float()


def _squared_lengths(white: AnyArray) -> AnyArray:
    xp = namespace(white)
    return xp.linalg.vector_norm(xp.astype(white, xp.float32, copy=False), axis=-1) ** 2
