"""A bounded, uniform sample of any source's rows, which takes no pass of its own over them."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from discrim.data.labels import Labels
from discrim.data.matrix import Matrix
from discrim.data.sources import Batch, Source, concatenate_batches
from discrim.moments import Moments, add_moments, rotate_factor
from discrim.resampling.splitter import mixed
from discrim.util.arrays import Array, is_sparse, on_device, to_host

#: With so many rows, the rate of rejection at a level of 1% has a standard error of 0.16%.
_MOST_ROWS, _FEWEST_ROWS = 4096, 128
#: The most cells of dense rows, and of sparse rows once they are made dense.
_MOST_CELLS, _MOST_SPARSE_CELLS = 1 << 20, 1 << 27


class _Sample(NamedTuple):
    """The rows with the least keys, of a source in which each row has a uniform random key."""

    rows: Batch
    keys: Array


def _sample_size(X: Matrix) -> int:
    """The most rows that a sample keeps."""
    cells = _MOST_SPARSE_CELLS if is_sparse(X.values) else _MOST_CELLS
    return min(max(cells // X.shape[1], _FEWEST_ROWS), _MOST_ROWS)


def sampled_rows(batch: Batch) -> Batch:
    """A copy on the host of the rows of positive weight, or of one from each of many equal runs."""
    if batch.weights is None:
        return _copied(batch, _positions(len(batch), _sample_size(batch.X)))
    counted = np.flatnonzero(batch.weights)
    return _copied(batch, counted[_positions(len(counted), _sample_size(batch.X))])


def _copied(batch: Batch, positions: Array) -> Batch:
    """Some rows, on the host, in memory of their own."""
    rows = batch[positions]
    X = replace(rows.X, values=to_host(rows.X.values)) if on_device(rows.X.values) else rows.X
    groups = rows.groups and Labels(rows.groups.decoded())
    return Batch(X, Labels(rows.y.decoded()), rows.weights, groups)


class SampleSummary(NamedTuple):
    """The moments of the batches so far, and their sample."""

    moments: Moments
    sample: _Sample

    @classmethod
    def of(cls, accumulate: Callable[[Batch], Moments], batch: Batch) -> "SampleSummary":
        """The summary of one batch."""
        moments = accumulate(batch)
        return cls(moments, _sample_of(batch, moments.means.sum() + batch.X.start))

    def join(self, other: "SampleSummary") -> "SampleSummary":
        """The summary of both sets of batches."""
        moments = add_moments(self.moments, other.moments)
        return SampleSummary(moments, _join_samples(self.sample, other.sample))

    def finish(self) -> tuple[Moments, Batch]:
        """The moments as a user may get them, and the sampled rows."""
        return rotate_factor(self.moments), self.sample.rows


def moments_and_sample(
    source: Source, accumulate: Callable[[Batch], Moments]
) -> tuple[Moments, Batch]:
    """In one pass, the sum of the moments that `accumulate` gives for each batch, and a sample."""
    return source.reduce(partial(SampleSummary.of, accumulate), SampleSummary.join).finish()


def _sample_of(batch: Batch, salt: float) -> _Sample:
    """`salt` is any number that differs between batches."""
    rows = sampled_rows(batch)
    n = len(batch) if batch.weights is None else np.count_nonzero(batch.weights)
    start = np.float64(salt).view(np.uint64)
    return _Sample(rows, _uniform(start + np.arange(len(rows), dtype=np.uint64)) * len(rows) / n)


def _join_samples(a: _Sample, b: _Sample) -> _Sample:
    """The sample of two sources together."""
    keys = np.concatenate([a.keys, b.keys])
    kept = np.sort(np.argsort(keys, kind="stable")[: _sample_size(a.rows.X)])
    if kept[-1] < len(a.keys):
        return a
    rows = concatenate_batches([a.rows, b.rows])
    return _Sample(rows if len(kept) == len(keys) else rows[kept], keys[kept])


@lru_cache(maxsize=8)
def _positions(n: int, size: int) -> Array:
    """A fixed stride could fall in step with the classes, so each row's offset is random."""
    if n <= size:
        return np.arange(n)
    edges = np.arange(size + 1) * n // size
    offsets = _uniform(np.arange(1, size + 1, dtype=np.uint64)) * np.diff(edges)
    return np.asarray(edges[:-1] + offsets.astype(np.intp))


def _uniform(words: Array) -> Array:
    return np.asarray((mixed(words) >> 11) / 2.0**53)
