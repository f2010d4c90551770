"""The three forms of scoring function, with their arithmetic in portable array code.

`evaluate` takes float64 rows of shape (..., n, d) and gives scores of shape (..., n, K).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from discrim.engine.factors import Factors, Triangular
from discrim.inputs.arrays import AnyArray, Array, Frozen, beside, namespace, on_gpu, to_host
from discrim.inputs.matrix import Matrix, spans

T = TypeVar("T")
Metric: TypeAlias = str | Callable[[Array, Array], float]

#: A sum that is less than this share of its terms has lost too many digits.
CANCELLED = 1e-5


def squared_norms(rows: AnyArray) -> AnyArray:
    """The sum of squares along the last axis."""
    if isinstance(rows, np.ndarray):
        return np.einsum("...j,...j->...", rows, rows)
    return namespace(rows).linalg.vector_norm(rows, axis=-1) ** 2


def block_cells(like: AnyArray) -> int:
    """How many numbers a temporary should hold: a cache's worth, or enough to fill a GPU."""
    return 1 << (15 if isinstance(like, np.ndarray) else 26 if on_gpu(like) else 17)


def reducing_order(n_classes: int) -> Literal["C", "F"]:
    """The layout in which NumPy reduces rows of scores fastest. Short rows are slow."""
    return "F" if n_classes < 128 else "C"


def centered(rows: AnyArray, center: AnyArray) -> AnyArray:
    """rows − center, in float64. NumPy is slow along short rows, so those are laid by column."""
    if not isinstance(rows, np.ndarray):
        return rows - center
    order: Any = "F" if rows.ndim == 2 and rows.shape[1] < min(16, len(rows) // 16) else "K"
    offsets = rows.astype(np.float64, order)
    offsets -= center
    return offsets


def median_center(points: Array) -> Array:
    """The column-wise median. A far class would drag the mean away from all the others."""
    ordered, n = np.sort(points, axis=0), len(points)
    return np.asarray(ordered[n // 2] / 2 + ordered[(n - 1) // 2] / 2)


def moved(record: T, like: AnyArray) -> T:
    """A form, or its factors, with its arrays on the device that holds `like`."""
    if isinstance(like, np.ndarray):
        return record
    if isinstance(record, np.ndarray):
        return beside(record, like)  # type: ignore[no-any-return]
    if is_dataclass(record) and not isinstance(record, type):
        return replace(
            record, **{f.name: moved(getattr(record, f.name), like) for f in fields(record)}
        )
    return record


class _Cached(Frozen):
    """Somewhere for an engine to keep its own layout of a form. It is never pickled."""

    @cached_property
    def layouts(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def suits_float32(self: Any) -> bool:
        """Whether the form's numbers lie well inside float32's range."""
        scales = self.sensitivity[self.sensitivity > 0]
        reach = max(np.abs(self.center).max(), scales.max(initial=0), 1 / scales.min(initial=1))
        return bool(reach < 1e15)

    @cached_property
    def most_sensitive(self: Any) -> float:
        """The greatest sensitivity, squared: ‖z ∘ sensitivity‖² is at most ‖z‖² times this."""
        greatest = float(self.sensitivity.max(initial=0))
        return greatest * greatest

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "layouts"}


@dataclass(frozen=True, eq=False)
class Linear(_Cached):
    """g(x) = (x − center) weights + bias."""

    center: Array  # (d,)
    weights: Array  # (d, K)
    bias: Array  # (K,)

    @cached_property
    def sensitivity(self) -> Array:
        """s such that |z|·|w| ≤ ‖z ∘ s‖ for each class's w, in any units."""
        largest = np.abs(self.weights).max(axis=1, initial=0)
        relative = self.weights / np.where(largest > 0, largest, 1)[:, None]
        return np.asarray(largest * np.sqrt(squared_norms(relative.T).max(initial=0)))

    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores of the rows."""
        return self.of_offsets(centered(rows, self.center))

    def of_offsets(self, offsets: AnyArray) -> AnyArray:
        """The scores of rows less the center."""
        if isinstance(offsets, np.ndarray) and offsets.ndim == 2:
            scores = np.matmul(offsets, self.weights, order=reducing_order(len(self.bias)))
        else:
            scores = offsets @ self.weights
        scores += self.bias
        return scores

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        """The size of the terms that were summed into each score."""
        return np.asarray(np.abs(rows - self.center) @ np.abs(self.weights) + np.abs(scores))


@dataclass(frozen=True, eq=False)
class Quadratic(_Cached):
    """g_k(x) = bias_k − ½‖(x − means_k)[used] R_k‖²."""

    means: Array  # (K, d)
    used: Array  # (r,)
    factors: Factors
    bias: Array  # (K,)

    @cached_property
    def center(self) -> Array:
        """A point among the means."""
        return median_center(self.means)

    @cached_property
    def sensitivity(self) -> Array:
        """s such that ‖|z| |R_k|‖ ≤ ‖z ∘ s‖ for each class."""
        spread = np.zeros(self.means.shape[1])
        spread[self.used] = self.factors.sensitivity()
        return spread

    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores of the rows."""
        xp, means = namespace(rows), self.means
        if self.used.shape[0] < means.shape[1]:
            rows, means = xp.take(rows, self.used, axis=-1), xp.take(means, self.used, axis=1)

        def squared_distances(offsets: AnyArray, which: slice) -> AnyArray:
            which = which if len(self.factors) > 1 else slice(None)
            return squared_norms(self.factors.whiten(offsets, which))

        return self.bias - 0.5 * _per_class(squared_distances, rows, means)

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        """The size of the terms that were summed into each score."""
        return np.asarray(np.abs(self.bias) + np.abs(scores))


@dataclass(frozen=True, eq=False)
class Expanded(Quadratic):
    """−½ of the squared distances under one covariance, at the cost of one distance a row.

    They are `linear`, plus `common`: that for its center. The sum cancels for a row that is much
    nearer to a class than to the center, and then that one distance is computed directly.
    """

    linear: Linear
    common: Quadratic

    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores of rows of shape (n, d)."""
        common, scores = self.common.evaluate(rows), self.linear.evaluate(rows)
        scores += common
        cancelled = scores > CANCELLED * common
        if not namespace(scores).count_nonzero(cancelled):
            return scores
        xp, mended = namespace(rows), to_host(scores)
        places, classes = xp.nonzero(cancelled)
        offsets = xp.take(rows, places, axis=0) - xp.take(self.means, classes, axis=0)
        white = self.factors.whiten(xp.take(offsets, self.used, axis=1)[None, ...])
        mended[to_host(places), to_host(classes)] = -0.5 * to_host(squared_norms(white))[0]
        return beside(mended, scores)


@dataclass(frozen=True, eq=False)
class Nearest(_Cached):
    """g_k(x) = −distance(x, templates_k), by "manhattan", "chebyshev" or a function."""

    templates: Array  # (K, d)
    metric: Metric

    @cached_property
    def center(self) -> Array:
        """A point among the templates."""
        return median_center(self.templates)

    @cached_property
    def bias(self) -> Array:
        """Zero for each class."""
        return np.zeros(len(self.templates))

    @cached_property
    def sensitivity(self) -> Array:
        """s such that ‖z‖₁ ≤ ‖z ∘ s‖."""
        return np.full_like(self.center, np.sqrt(len(self.center)))

    def evaluate(self, rows: AnyArray) -> AnyArray:
        """The scores of the rows."""
        if callable(self.metric):
            return -np.vectorize(self.metric, [float], signature="(d),(d)->()")(
                rows[..., None, :], self.templates
            )
        xp = namespace(rows)
        gather = xp.sum if self.metric == "manhattan" else xp.max
        return -_per_class(lambda offsets, _: gather(abs(offsets), axis=-1), rows, self.templates)

    def magnitudes(self, rows: Array, scores: Array) -> Array:
        """The size of the terms that were summed into each score."""
        return np.abs(scores)


Form: TypeAlias = Linear | Quadratic | Nearest


def check_width(form: Form, X: Matrix) -> None:
    """Raise IndexError unless the rows have the form's features. Kernels rely on that."""
    if X.shape[1] != len(form.center):
        raise IndexError(f"The rows have {X.shape[1]} features, and the rule {len(form.center)}.")


def multiplications(form: Form) -> int:
    """About how many multiply-adds a row's scores take."""
    if isinstance(form, Expanded):
        return multiplications(form.linear) + multiplications(form.common)
    d, triangular = len(form.center), isinstance(getattr(form, "factors", None), Triangular)
    return len(form.bias) * d * (1 if isinstance(form, Linear) else 2 + triangular * d // 2)


def _per_class(
    measure: Callable[[AnyArray, slice], AnyArray], rows: AnyArray, points: AnyArray
) -> AnyArray:
    """Measure the offsets of the rows from each point, for as many points at once as fit."""
    xp = namespace(rows)
    step = max(1, block_cells(rows) // max(1, math.prod(rows.shape)))
    if xp is np:
        # NumPy is slow along short runs.
        rows = np.asarray(rows, order="F" if rows.shape[-1] < min(32, rows.shape[-2]) else "C")
    parts = [
        measure(rows[..., None, :, :] - points[which, None, :], which)
        for which in spans(points.shape[0], step)
    ]
    return (parts[0] if len(parts) == 1 else xp.concat(parts, axis=-2)).mT
