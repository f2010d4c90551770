"""Drawing rows from Gaussian classes."""

from typing import Any

import numpy as np

from discrim.engine.portable import rows_by_class
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.inputs.matrix import spans
from discrim.inputs.threads import parallel_map
from discrim.model.gaussians import Gaussians


def classes_of(n: Any, priors: Array, rng: np.random.Generator) -> Array:
    """The class of each row, for a total `n` or a count for each class."""
    counts = np.asarray(n)
    if counts.dtype.kind not in "iu" or counts.shape not in ((), priors.shape) or counts.min() < 0:
        raise DataError(f"n must be a count, or {len(priors)} counts, not {n!r}.")
    if counts.ndim:
        return np.repeat(np.arange(len(counts)), counts)
    return np.asarray(rng.choice(len(priors), int(counts), p=priors))


def rows_of(gaussians: Gaussians, codes: Array, rng: np.random.Generator) -> Array:
    """A row from each of these classes."""
    n_classes, d = gaussians.means.shape
    white = rng.standard_normal((len(codes), len(gaussians.used)))
    X = white if white.shape[1] == d else np.empty((len(codes), d))
    if gaussians.shared:
        groups = [np.arange(len(codes))]
    else:
        order, edges = rows_by_class(codes, None, n_classes, codes)
        groups = np.split(order, edges[1:-1])

    def fill(task: tuple[int, Array]) -> None:
        k, rows = task
        means = gaussians.means.take(codes[rows], axis=0)
        X[rows] = gaussians.color(white.take(rows, axis=0), k) + means

    size = max(8 * d, (1 << 17) // d)
    tasks = [(k, rows[run]) for k, rows in enumerate(groups) for run in spans(len(rows), size)]
    if white.size < 1 << 17:
        for task in tasks:
            fill(task)
    else:
        parallel_map(fill, tasks, uses_blas=True)
    return X
