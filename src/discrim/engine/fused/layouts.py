"""Packing a rule's parameters in the order and precision in which the scoring kernel reads them."""

from typing import Any, NamedTuple

import numpy as np

from discrim.engine.factors import Diagonal, Triangular
from discrim.engine.forms import Expanded, Form, Linear, Nearest, Quadratic
from discrim.engine.fused.answers import GROUP
from discrim.engine.fused.compiler import round_up
from discrim.engine.rounding import bound_terms
from discrim.engine.sums import check_indices
from discrim.inputs.arrays import Array

NO_DISTANCES, TRIANGULAR, DIAGONAL, MANHATTAN, CHEBYSHEV = range(5)
#: The greatest int16, less room for float32's own rounding.
INT16_RANGE = 32700.0
_NOTHING = np.empty(0, np.intp)


class Layout(NamedTuple):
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
    slope: float
    ceiling: float
    curved: bool


def layout_of(form: Form, single: bool, single_center: bool) -> Layout:
    """The rule's parameters in float32 or float64, about a center that is exact in one of those."""
    key, precision = (single, single_center), np.float32 if single else np.float64
    if key not in form.layouts:
        _check_shapes(form)

        def cast(part: Array) -> Array:
            return np.array(part, precision, order="C").ravel()

        center: Array = form.center.astype(np.float32 if single_center else np.float64)
        metric, linear = (form.common, form.linear) if isinstance(form, Expanded) else (form, form)
        with np.errstate(over="ignore"):
            kind, factors, offsets, depths, bias = _distances(metric, center, precision)
            weights, intercepts = _linear(linear, center, precision)
            slope, ceiling, is_quadratic = bound_terms(form, precision)
            form.layouts[key] = Layout(
                n_classes=len(form.bias),
                center=center,
                sensitivity=cast(form.sensitivity),
                kind=kind,
                factors=cast(factors),
                offsets=cast(offsets),
                depths=depths,
                bias=cast(bias),
                weights=cast(weights),
                intercepts=cast(intercepts),
                slope=slope,
                ceiling=ceiling,
                curved=is_quadratic,
            )
    return form.layouts[key]  # type: ignore[no-any-return]


def _check_shapes(form: Form) -> None:
    """Raise IndexError unless the rule's arrays agree. The kernel derives its indices from them."""
    n_classes, n_features = len(form.bias), len(form.center)
    if isinstance(form, Linear):
        consistent = form.weights.shape == (n_features, n_classes)
    elif isinstance(form, Quadratic):
        check_indices(form.used, n_features, "used column")
        consistent = len(form.means) == n_classes and bool((np.diff(form.used) > 0).all())
    else:
        consistent = True
    if not consistent:
        raise IndexError("The rule's arrays differ in size, or its used columns are not sorted.")


def rounded_weights(form: Any) -> tuple[Array, Array, float]:
    """Quantize a linear rule: the columns' scales, the weights as int16 pairs, and the error.

    A scaled row u, and each class's weights over the scales, w, with ‖w‖ ≤ 1, are scaled to
    the norm INT16_RANGE and rounded, so no sum overflows. In units of ‖u‖ / INT16_RANGE, the
    row's rounding moves u·w by at most ½‖w‖₁, and that of w by its norm. A margin moves twice that.
    """
    if "rounded" not in form.layouts:
        d = len(form.center)
        scales = np.pad(form.sensitivity, (0, d % 2))
        unit = np.pad(form.weights, ((0, d % 2), (0, 0))) / np.where(scales > 0, scales, 1)[:, None]
        rounded = np.rint(unit * INT16_RANGE)
        weight_errors = np.linalg.norm(unit * INT16_RANGE - rounded, axis=0)
        error = float(
            2
            * (weight_errors + np.abs(rounded).sum(axis=0) / (2 * INT16_RANGE)).max()
            / INT16_RANGE
        )
        paired = _grouped(rounded, np.int16).reshape(len(scales) // 2, 2, -1, GROUP)
        packed = paired.transpose(2, 0, 3, 1).ravel().view(np.int32)
        form.layouts["rounded"] = scales.astype(np.float32), packed, error
    return form.layouts["rounded"]  # type: ignore[no-any-return]


def _grouped(matrix: Array, precision: type) -> Array:
    """The last axis, padded with zeros to whole groups and split: (..., groups, GROUP)."""
    padded: Array = np.zeros((*matrix.shape[:-1], round_up(matrix.shape[-1], GROUP)), precision)
    padded[..., : matrix.shape[-1]] = matrix
    return padded.reshape(*matrix.shape[:-1], padded.shape[-1] // GROUP, GROUP)


def _linear(form: Form, center: Array, precision: type) -> tuple[Array, Array]:
    if not isinstance(form, Linear):
        return _NOTHING, _NOTHING
    weights = _grouped(form.weights, precision).swapaxes(0, 1)
    return weights, _grouped(form.evaluate(center), precision)


def _distances(
    form: Form, center: Array, precision: type
) -> tuple[int, Array, Array, Array, Array]:
    if isinstance(form, Linear):
        return NO_DISTANCES, _NOTHING, _NOTHING, _NOTHING, _NOTHING
    if isinstance(form, Nearest):
        kind = MANHATTAN if form.metric == "manhattan" else CHEBYSHEV
        return kind, _NOTHING, center - form.templates, _NOTHING, form.bias
    if isinstance(form.factors, Diagonal):
        scales = np.zeros(form.means.shape)
        scales[:, form.used] = form.factors.scales
        return DIAGONAL, scales, (center - form.means) * scales, _NOTHING, form.bias
    return TRIANGULAR, *_triangles(form, center, precision), form.bias


def _triangles(form: Quadratic, center: Array, precision: type) -> tuple[Array, Array, Array]:
    assert isinstance(form.factors, Triangular)
    n_classes, r = len(form.means), len(form.used)
    offsets = form.factors.whiten((center - form.means)[:, None, form.used])
    depths = form.used[np.minimum(np.arange(GROUP, r + GROUP, GROUP), r) - 1] + 1
    factors = np.zeros((n_classes, depths.sum(), GROUP), precision)
    for group, at in enumerate(np.cumsum(depths) - depths):
        part = form.factors.matrices[:, : (group + 1) * GROUP, group * GROUP : (group + 1) * GROUP]
        factors[:, at + form.used[: part.shape[1]], : part.shape[2]] = part
    return factors, _grouped(offsets, precision), depths
