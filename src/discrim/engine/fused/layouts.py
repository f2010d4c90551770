"""Forms, in the order and precision in which the scoring kernel reads them."""

from typing import NamedTuple

import numpy as np

from discrim.engine.factors import Diagonal, Triangular
from discrim.engine.forms import Expanded, Form, Linear, Nearest, Quadratic
from discrim.engine.fused.answers import GROUP
from discrim.engine.fused.compiler import round_up
from discrim.engine.rounding import bound_terms
from discrim.inputs.arrays import Array

NO_DISTANCES, TRIANGULAR, DIAGONAL, MANHATTAN, CHEBYSHEV = range(5)
_NOTHING = np.empty(0, np.intp)


class Layout(NamedTuple):
    """A form as distances, as a linear part, or as a linear part plus one distance for all."""

    n_classes: int
    center: Array
    sensitivity: Array
    #: Which kind of distances.
    kind: int
    factors: Array
    #: What each sum of the distances starts from.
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


def layout_of(form: Form, precision: type, centering: type) -> Layout:
    """The form's numbers in `precision`, about a center that `centering` holds exactly."""
    key = (precision, centering)
    if key not in form.layouts:

        def cast(*parts: Array) -> list[Array]:
            return [np.array(part, precision, order="C").ravel() for part in parts]

        center: Array = form.center.astype(centering)
        curved, linear = (form.common, form.linear) if isinstance(form, Expanded) else (form, form)
        with np.errstate(over="ignore"):
            kind, factors, offsets, depths, bias = _distances(curved, center, precision)
            form.layouts[key] = Layout._make(
                [len(form.bias), center, *cast(form.sensitivity), kind, *cast(factors, offsets)]
                + [depths, *cast(bias, *_linear(linear, center, precision))]
                + [*bound_terms(form, precision)]
            )
    return form.layouts[key]  # type: ignore[no-any-return]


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
