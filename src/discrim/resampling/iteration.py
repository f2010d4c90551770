"""Moments taken again with new weights: the loop behind missing cells, robust fits and mixtures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol, Self, TypeVar

import numpy as np

from discrim.backends.encoding import encode
from discrim.backends.portable import rows_by_class
from discrim.data.labels import Labels, search_classes
from discrim.data.sources import Batch, Source, concatenate_batches
from discrim.moments import Moments, add_moments
from discrim.util.arrays import Array

#: 2⁶⁴ over the golden ratio. Its multiples spread evenly, whatever the period of the rows.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Parameters(Protocol):
    """The current parameters of an iteration such as EM."""

    def expectation(self, batch: Batch, /) -> Moments:
        """The moments of a batch, reweighted or completed under these parameters."""

    def maximization(self, moments: Moments, /) -> Self:
        """The next parameters, from the sum of those moments."""


P = TypeVar("P", bound=Parameters)


def iterate(source: Source, start: P, max_passes: int, tolerance: float) -> tuple[P, Moments]:
    """Alternate the two steps, and return the last parameters with the moments that gave them.

    It stops once a pass changes the moments by less than `tolerance`, in standard deviations.
    """
    moments = source.reduce(start.expectation, add_moments)
    parameters = start.maximization(moments)
    for _ in range(max_passes - 1):
        previous, moments = moments, source.reduce(parameters.expectation, add_moments)
        parameters = parameters.maximization(moments)
        if _change(previous, moments) < tolerance:
            break
    return parameters, moments


def _change(before: Moments, after: Moments) -> float:
    """The greatest move of a mean or of a standard deviation, relative to the pooled one."""
    if before.means.shape != after.means.shape:
        return np.inf
    old, new = (np.sqrt(m.scatter_diag / m.weights[:, None]) for m in (before, after))
    moves = np.maximum(np.abs(after.means - before.means), np.abs(new - old)).max(axis=0)
    scales = np.sqrt(after.scatter_diag.sum(axis=0) / after.weights.sum())
    return float((moves[scales > 0] / scales[scales > 0]).max(initial=0))


def class_codes(batch: Batch, classes: Array) -> Array:
    """The position of each row's label among the classes. Rows of no weight may take any."""
    if batch.y.dictionary is classes:
        return np.asarray(batch.y.values)
    own, codes, _ = encode(batch.y, batch.X)
    return np.asarray(search_classes(classes, own).clip(max=len(classes) - 1)[codes])


def class_members(codes: Array, n_classes: int, weights: Array | None = None) -> list[Array]:
    """The positions of each class's rows of positive weight."""
    order, edges = rows_by_class(codes, weights, n_classes, codes)
    return np.split(order, edges[1:])[:-1]


def class_sample(source: Source, quota: Callable[[int, int], int]) -> tuple[Batch, bool]:
    """At most `quota(n_classes, n_features)` rows of each class, and whether that is all of them.

    The rows are dense float64, and their labels are positions among the sorted classes. They are
    chosen by their places in the source, so no seed is involved.
    """
    sample, _, is_whole = source.reduce(partial(_draw, quota), partial(_join, quota))
    classes, codes, _ = encode(sample.y, sample.X)
    return replace(sample, y=Labels(codes, classes)), is_whole


_Drawn = tuple[Batch, Array, bool]


def _draw(quota: Callable[[int, int], int], batch: Batch, keys: Array | None = None) -> _Drawn:
    """The rows of least key in each class, their keys, and whether no row was passed over."""
    classes, codes, _ = encode(batch.y, batch.X)
    if keys is None:
        keys = np.arange(batch.X.start, batch.X.start + len(batch), dtype=np.uint64) * _GOLDEN
    size = quota(len(classes), batch.X.shape[1])
    members = class_members(codes, len(classes), batch.weights)
    chosen = [
        rows if len(rows) <= size else rows[np.argpartition(keys[rows], size)[:size]]
        for rows in members
    ]
    rows = np.sort(np.concatenate(chosen))
    batch.X.check(values := batch.X.dense(rows), rows, missing_ok=True)
    sample = Batch(
        replace(batch.X, values=values, start=0),
        Labels(classes[codes[rows]]),
        None if batch.weights is None else batch.weights[rows],
    )
    return sample, keys[rows], len(rows) == sum(map(len, members))


def _join(quota: Callable[[int, int], int], a: _Drawn, b: _Drawn) -> _Drawn:
    both = concatenate_batches([a[0], b[0]])
    sample, keys, is_whole = _draw(quota, both, np.concatenate([a[1], b[1]]))
    return sample, keys, is_whole and a[2] and b[2]


def positions_where(source: Source, mask: Callable[[Batch], Array]) -> Array:
    """The positions in the whole source of the rows that `mask` marks in each batch."""
    return source.reduce(partial(_marked, mask), _appended)[1]


def _marked(mask: Callable[[Batch], Array], batch: Batch) -> tuple[int, Array]:
    return len(batch), np.flatnonzero(mask(batch))


def _appended(a: tuple[int, Array], b: tuple[int, Array]) -> tuple[int, Array]:
    return a[0] + b[0], np.append(a[1], a[0] + b[1])
