"""Rows by class: their codes, their members, their weights, and a bounded sample of each class."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from discrim.backends.encoding import encode
from discrim.backends.portable import rows_by_class
from discrim.data.labels import Labels, search_classes
from discrim.data.sources import Batch, Source, concatenate_batches
from discrim.util.arrays import Array

#: 2⁶⁴ over the golden ratio. Its multiples spread evenly, whatever the period of the rows.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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


def with_class_totals(weights: Array, codes: Array, totals: Array) -> Array:
    """The weights, rescaled so that each class that has any weight has its given total."""
    sums = np.bincount(codes, weights, len(totals))
    return np.asarray(weights * (totals / np.where(sums > 0, sums, np.inf))[codes])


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
