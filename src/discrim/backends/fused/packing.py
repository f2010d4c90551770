"""Packing a rule's parameters in the order and precision in which the scoring kernel reads them."""

from typing import Any, NamedTuple

import numpy as np

from discrim.backends.fused.compiler import round_up
from discrim.backends.fused.epilogue import GROUP
from discrim.backends.sums import check_indices
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.error_bound import bound_terms
from discrim.rules.factors import Diagonal, Triangular
from discrim.rules.nearest import NearestRule
from discrim.rules.quadratic import QuadraticRule, SharedCovarianceDistance
from discrim.util.arrays import Array

NO_DISTANCES, TRIANGULAR, DIAGONAL, MANHATTAN, CHEBYSHEV = range(5)
#: The greatest int16, less room for float32's own rounding.
INT16_RANGE = 32700.0
_NOTHING = np.empty(0, np.intp)


class PackedRule(NamedTuple):
    """A packed rule: distances, a linear part, or a linear part plus one distance for all."""

    n_classes: int
    center: Array
    sensitivity: Array
    #: Which kind of distances.
    kind: int
    factors: Array
    #: The initial value of each whitened coordinate or difference.
    offsets: Array
    #: For triangular factors, the columns that each group of outputs depends on.
    depths: Array
    bias: Array
    #: The linear part, in groups of classes.
    weights: Array
    intercepts: Array
    rtol: float
    atol: float
    is_quadratic: bool


def packed_rule(rule: PrimitiveRule, single: bool, single_center: bool) -> PackedRule:
    """The rule's parameters in float32 or float64, about a center that is exact in one of those."""
    precision = np.float32 if single else np.float64
    _check_shapes(rule)

    def cast(part: Array) -> Array:
        return np.array(part, precision, order="C").ravel()

    center: Array = rule.center.astype(np.float32 if single_center else np.float64)
    metric, linear = (
        (rule.common, rule.linear_part)
        if isinstance(rule, SharedCovarianceDistance)
        else (rule, rule)
    )
    with np.errstate(over="ignore"):
        kind, factors, offsets, depths, bias = _distances(metric, center, precision)
        weights, intercepts = _linear(linear, center, precision)
        rtol, atol, is_quadratic = bound_terms(rule, precision)
        return PackedRule(
            n_classes=len(rule.bias),
            center=center,
            sensitivity=cast(rule.sensitivity),
            kind=kind,
            factors=cast(factors),
            offsets=cast(offsets),
            depths=depths,
            bias=cast(bias),
            weights=cast(weights),
            intercepts=cast(intercepts),
            rtol=rtol,
            atol=atol,
            is_quadratic=is_quadratic,
        )


def _check_shapes(rule: PrimitiveRule) -> None:
    """Raise IndexError unless the rule's arrays agree. The kernel derives its indices from them."""
    n_classes, n_features = len(rule.bias), len(rule.center)
    if isinstance(rule, LinearRule):
        consistent = rule.weights.shape == (n_features, n_classes)
    elif isinstance(rule, QuadraticRule):
        check_indices(rule.used, n_features, "used column")
        consistent = len(rule.means) == n_classes and bool((np.diff(rule.used) > 0).all())
    else:
        consistent = True
    if not consistent:
        raise IndexError("The rule's arrays differ in size, or its used columns are not sorted.")


def quantized_weights(rule: Any) -> tuple[Array, Array, float]:
    """Quantize a linear rule: the columns' scales, the weights as int16 pairs, and the error.

    A scaled row u, and each class's weights over the scales, w, with ‖w‖ ≤ 1, are scaled to
    the norm INT16_RANGE and rounded, so no sum overflows. In units of ‖u‖ / INT16_RANGE, the
    row's rounding moves u·w by at most ½‖w‖₁, and that of w by its norm. A margin moves twice that.
    """
    d = len(rule.center)
    scales = np.pad(rule.sensitivity, (0, d % 2))
    unit = np.pad(rule.weights, ((0, d % 2), (0, 0))) / np.where(scales > 0, scales, 1)[:, None]
    rounded = np.rint(unit * INT16_RANGE)
    weight_errors = np.linalg.norm(unit * INT16_RANGE - rounded, axis=0)
    error = float(
        2 * (weight_errors + np.abs(rounded).sum(axis=0) / (2 * INT16_RANGE)).max() / INT16_RANGE
    )
    paired = _grouped(rounded, np.int16).reshape(len(scales) // 2, 2, -1, GROUP)
    packed = paired.transpose(2, 0, 3, 1).ravel().view(np.int32)
    return scales.astype(np.float32), packed, error


def _grouped(matrix: Array, precision: type) -> Array:
    """The last axis, padded with zeros to whole groups and split: (..., groups, GROUP)."""
    padded: Array = np.zeros((*matrix.shape[:-1], round_up(matrix.shape[-1], GROUP)), precision)
    padded[..., : matrix.shape[-1]] = matrix
    return padded.reshape(*matrix.shape[:-1], padded.shape[-1] // GROUP, GROUP)


def _linear(rule: PrimitiveRule, center: Array, precision: type) -> tuple[Array, Array]:
    if not isinstance(rule, LinearRule):
        return _NOTHING, _NOTHING
    weights = _grouped(rule.weights, precision).swapaxes(0, 1)
    return weights, _grouped(rule.evaluate(center), precision)


def _distances(
    rule: PrimitiveRule, center: Array, precision: type
) -> tuple[int, Array, Array, Array, Array]:
    if isinstance(rule, LinearRule):
        return NO_DISTANCES, _NOTHING, _NOTHING, _NOTHING, _NOTHING
    if isinstance(rule, NearestRule):
        kind = MANHATTAN if rule.metric == "manhattan" else CHEBYSHEV
        return kind, _NOTHING, center - rule.templates, _NOTHING, rule.bias
    assert isinstance(rule, QuadraticRule)
    if isinstance(rule.factors, Diagonal):
        scales = np.zeros(rule.means.shape)
        scales[:, rule.used] = rule.factors.scales
        return DIAGONAL, scales, (center - rule.means) * scales, _NOTHING, rule.bias
    return TRIANGULAR, *_triangles(rule, center, precision), rule.bias


def _triangles(rule: QuadraticRule, center: Array, precision: type) -> tuple[Array, Array, Array]:
    assert isinstance(rule.factors, Triangular)
    n_classes, r = len(rule.means), len(rule.used)
    offsets = rule.factors.whiten((center - rule.means)[:, None, rule.used])
    depths = rule.used[np.minimum(np.arange(GROUP, r + GROUP, GROUP), r) - 1] + 1
    factors = np.zeros((n_classes, depths.sum(), GROUP), precision)
    for group, at in enumerate(np.cumsum(depths) - depths):
        part = rule.factors.matrices[:, : (group + 1) * GROUP, group * GROUP : (group + 1) * GROUP]
        factors[:, at + rule.used[: part.shape[1]], : part.shape[2]] = part
    return factors, _grouped(offsets, precision), depths
