"""Array arithmetic that the rules share, laid out as NumPy runs it fastest."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from discrim.data.matrix import gen_batches
from discrim.util.arrays import AnyArray, Array, namespace, on_gpu, to_device_like

T = TypeVar("T")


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


def rule_to_device(record: T, like: AnyArray) -> T:
    """A rule, or its factors, with its arrays on the device that holds `like`."""
    if isinstance(like, np.ndarray):
        return record
    if isinstance(record, np.ndarray):
        return to_device_like(record, like)  # type: ignore[no-any-return]
    if is_dataclass(record) and not isinstance(record, type):
        return replace(
            record,
            **{f.name: rule_to_device(getattr(record, f.name), like) for f in fields(record)},
        )
    return record


def measure_offsets(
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
        for which in gen_batches(points.shape[0], step)
    ]
    return (parts[0] if len(parts) == 1 else xp.concat(parts, axis=-2)).mT
