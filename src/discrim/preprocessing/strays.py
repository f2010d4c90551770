"""Stray cells: the few values, such as a slipped decimal point, that dominate a column's variance.

A column's tail is extrapolated from its median and its 90th percentile, so skew is not taken for a
stray. Each test is costlier than the last, and most fits end at the first, which reads 256 rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from discrim.data.dataset import Origin
from discrim.data.labels import search_classes
from discrim.data.matrix import gen_batches
from discrim.data.schema import Schema, Transform
from discrim.data.sources import Batch, Source, can_reread, row_weights, transform_batches
from discrim.errors import Keyword, Note
from discrim.moments import Moments
from discrim.preprocessing.medians import class_medians
from discrim.resampling.folds import TrainingSet
from discrim.resampling.strata import class_sample
from discrim.util.arrays import Array, is_sparse
from discrim.util.text import columns_named, counted

_FEWEST_ROWS = 20
#: Of Gaussian cells, 38% lie within half a standard deviation. This many do once strays have more
#: than doubled the variance.
_CROWDED = 0.55
#: A stray lies at least this many times as far out as the 90th percentile of the deviations.
_LEAST_RATIO = 6
_CELLS_NAMED = 3


@dataclass(frozen=True, eq=False)
class _Fences(Transform):
    """Makes the cells beyond its bounds missing. It serves a fit, and no model keeps it."""

    inputs: Schema
    columns: Array
    low: Array
    high: Array

    @property
    def outputs(self) -> Schema:
        return self.inputs

    def beyond(self, cells: Array) -> Array:
        """A mask of the strays, among cells of the fenced columns."""
        return np.asarray((cells < self.low) | (cells > self.high))

    def transform(self, rows: Array) -> Array:
        result, cells = rows.copy(), rows[:, self.columns]
        result[:, self.columns] = np.where(self.beyond(cells), np.nan, cells)
        return result


class Strays(NamedTuple):
    """Stray cells, in the order of their rows."""

    fences: _Fences
    rows: Array
    columns: Array
    values: Array

    def removed_from(self, data: TrainingSet) -> TrainingSet:
        """The training set with these cells missing, and their rows among its outliers."""
        assert data.source is not None
        outliers = np.union1d(data.info.get("outliers", self.rows), self.rows)
        return replace(
            data,
            source=transform_batches(data.source, self.fences),
            known_moments=None,
            folds=None,
            notes=(*data.notes, self.note(data.origin, "Such a cell was treated as missing.")),
            info=data.info | {"outliers": outliers},
        )

    def warning(self, origin: Origin, can_be_robust: bool) -> Note:
        """The note of a method that keeps the textbook's answer."""
        text = "Such a cell dominates the variance of its column. Correct it, or fit "
        if can_be_robust:
            return self.note(origin, text, "with ", Keyword("robust", True), ".")
        return self.note(origin, text, "the method auto.")

    def note(self, origin: Origin, *consequence: str | Keyword) -> Note:
        """A note that names the first few cells."""
        names = self.fences.inputs.features
        rows, columns, values = (part[:_CELLS_NAMED] for part in self[1:])
        word = "row" if origin.id_heading == Origin.id_heading else origin.id_heading
        cells = [
            f"{value:g} at {word} {row}, {columns_named([column], names)}"
            for row, column, value in zip(origin.ids(rows), columns, values, strict=True)
        ]
        if (rest := len(self.rows) - len(cells)) > 0:
            cells.append(f"and {rest:,} more")
        text = (
            f"Found {counted(len(self.rows), 'stray value')}, far beyond the rest of the column: "
            f"{'; '.join(cells)}{' (counted from 0)' if word == 'row' else ''}. "
        )
        subjects = [names[j] if names else j for j in np.unique(self.columns)]
        return Note("stray-cell", text, *consequence, subjects=subjects)


def find_strays(data: TrainingSet, summarized: TrainingSet) -> Strays | None:
    """The strays of a training set. `summarized` is that set with its moments, and any flags."""
    source, moments = data.source, summarized.known_moments
    if source is None or moments is None or moments.counts.sum() < _FEWEST_ROWS:
        return None
    sample = source if isinstance(source, Batch) else summarized.sample
    if sample is None and summarized.folds is not None:
        sample = summarized.folds.rows
    if sample is None or is_sparse(sample.X.values) or not can_reread(source):
        return None
    if not len(columns := _suspects(sample, moments)):
        return None
    # Unlike every nth row, this sample has rows of every class.
    rows, _ = class_sample(source, _quota)
    fences = _fences(rows.X.dense(), rows.y.values, columns, moments)
    schema = Schema(rows.X.shape[1], rows.X.names, indicators=rows.X.indicators)
    return _beyond(replace(fences, inputs=schema), source, moments) if len(fences.columns) else None


def _quota(n_classes: int, d: int) -> int:
    return max(50, min(8192, (1 << 21) // d) // n_classes)


def _pooled_variances(moments: Moments) -> Array:
    return np.asarray(moments.scatter_diag.sum(axis=0) / moments.weights.sum())


def _suspects(sample: Batch, moments: Moments) -> Array:
    """The columns whose variance is far greater than a few of their cells account for."""
    values, codes = _every_nth(sample, 256, moments.classes)
    d = values.shape[1]
    offsets = values - moments.means[codes, :d]
    n_near = np.count_nonzero(offsets**2 < _pooled_variances(moments)[:d] / 4, axis=0)
    crowded = n_near > _CROWDED * np.count_nonzero(np.isfinite(offsets), axis=0)
    if not crowded.any():
        return np.flatnonzero(crowded)
    values, codes = _every_nth(sample, max(256, min(4096, (1 << 20) // d)), moments.classes)
    columns = np.flatnonzero(crowded & ~moments.schema.is_indicator[:d])
    return _fences(values, codes, columns, moments).columns if len(columns) else columns


def _beyond(fences: _Fences, source: Source, moments: Moments) -> Strays | None:
    _, positions, places, cells = source.reduce(partial(_cells_beyond, fences), _joined)
    # Only where they hold most of the scatter are such cells worth the name.
    excess = (cells - (fences.low + fences.high)[places] / 2) ** 2
    scatter = np.bincount(places, excess, len(fences.columns)) / moments.counts.sum()
    dominant = scatter > _pooled_variances(moments)[fences.columns] / 2
    if not (kept := dominant[places]).any():
        return None
    fewer = _Fences(
        fences.inputs, *(a[dominant] for a in (fences.columns, fences.low, fences.high))
    )
    return Strays(fewer, positions[kept], fences.columns[places[kept]], cells[kept])


def _every_nth(batch: Batch, size: int, classes: Array) -> tuple[Array, Array]:
    """About so many rows of positive weight, and the positions of their classes."""
    rows = np.arange(len(batch)) if len(batch) <= size else np.arange(size) * len(batch) // size
    if batch.weights is not None:
        rows = rows[batch.weights[rows] > 0]
    codes = search_classes(classes, batch.y[rows].decoded()).clip(max=len(classes) - 1)
    return batch.X.dense(rows), codes


def _fences(values: Array, codes: Array, columns: Array, moments: Moments) -> _Fences:
    """Bounds for those of the columns whose variance is twice that of the cells within them."""
    values, n_classes = values[:, columns], codes.max(initial=0) + 1
    medians = class_medians(values, codes, n_classes)
    deviations = np.abs(values - medians[codes])
    pooled = class_medians(deviations, 0 * codes, 1)[0]
    # A column that is mostly one value has no scale to judge the others by.
    scales = np.maximum(
        class_medians(deviations, codes, n_classes), np.where(pooled, pooled, np.inf)
    )
    ordered = np.sort(deviations / scales[codes], axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    ratios = np.maximum(ordered[(0.9 * (counts - 1)).astype(int), np.arange(len(columns))], 1)
    reach = scales * ratios * np.maximum(ratios**2, _LEAST_RATIO)
    low, high = (medians - reach).min(axis=0), (medians + reach).max(axis=0)
    inside = (values >= low) & (values <= high)
    own = (np.where(inside, deviations, 0) ** 2).sum(axis=0) / np.maximum(inside.sum(axis=0), 1)
    whole = _pooled_variances(moments)[columns]
    kept = (pooled > 0) & (counts >= _FEWEST_ROWS) & (whole > 2 * own)
    return _Fences(moments.schema, columns[kept], low[kept], high[kept])


#: A number of rows, and the rows, the places among the fenced columns and the values of strays.
_Cells = tuple[int, Array, Array, Array]


def _cells_beyond(fences: _Fences, batch: Batch) -> _Cells:
    found, weights = [], row_weights(batch)
    for block in gen_batches(len(batch), max(64, (1 << 19) // batch.X.shape[1])):
        cells = batch.X.dense(block)[:, fences.columns]
        rows, places = np.nonzero(fences.beyond(cells) & (weights[block, None] > 0))
        found.append((block.start + rows, places, cells[rows, places]))
    rows, places, values = map(np.concatenate, zip(*found, strict=True))
    return len(batch), rows, places, values


def _joined(a: _Cells, b: _Cells) -> _Cells:
    return a[0] + b[0], np.append(a[1], a[0] + b[1]), np.append(a[2], b[2]), np.append(a[3], b[3])
