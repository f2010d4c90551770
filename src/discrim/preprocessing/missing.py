"""The step that fits from incomplete rows, and flags the columns whose absence tells the class."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np

from discrim.backends import indicators
from discrim.backends.scoring import compute_scores
from discrim.covariance.estimation import Shrinkage, Structure
from discrim.data.levels import Indicator
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.schema import Schema, Transform
from discrim.data.sources import Batch, map_batches, row_weights
from discrim.densities.gaussian import Gaussians
from discrim.errors import Note
from discrim.graph import Node, concatenate, where
from discrim.preprocessing.expectation import LEAST_SHRINKAGE, Imputer
from discrim.resampling.folds import TrainingSet
from discrim.resampling.iteration import iterate
from discrim.resampling.strata import class_codes, class_members, class_sample
from discrim.rules.factors import Diagonal
from discrim.rules.posterior import softmax
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.records import Sizes, ensure
from discrim.util.text import counted
from discrim.util.threads import parallel_map

#: The level at which any absence is taken to tell the class, over all columns together.
_FLAG_LEVEL = 0.01
#: Beyond this many features, missing cells are completed without the correlations.
_MOST_CORRELATED = 2000
#: EM's most passes and its tolerance: for a textbook method, and for one that regularizes anyway.
_EXACT, _ROUGH = (500, 1e-7), (30, 1e-3)


@dataclass(frozen=True, eq=False)
class MissingFlags(Transform, tag="MissingFlags"):
    """Appends an indicator of absence for some columns."""

    inputs: Schema
    flagged: Annotated[Array, "count flags"]
    #: The value for each column's missing cells. None leaves them to a density's marginals.
    fill: Annotated[Array, "real columns"] | None = None

    def _check(self, sizes: Sizes) -> None:
        d = self.inputs.n_features
        ensure((self.flagged < d).all() and sizes.get("columns", d) == d, "wrong columns")

    @cached_property
    def outputs(self) -> Schema:
        if not len(self.flagged):
            return self.inputs
        names = list(self.inputs.names)
        marks = list(self.inputs.indicators or [None] * len(names))
        for j in self.flagged:
            marks.append(flag := Indicator(names[j], "(missing)", ""))
            name = flag.name
            while name in names:
                name += "'"
            names.append(name)
        return Schema(len(names), tuple(names), indicators=tuple(marks))

    @property
    def only_flags(self) -> bool:
        return self.fill is None

    def transform(self, rows: Array) -> Array:
        absent = np.isnan(rows)
        values = rows if self.fill is None else np.where(absent, self.fill, rows)
        return np.hstack([values, absent[:, self.flagged]]) if len(self.flagged) else values

    def lower(self, x: Node) -> Node:
        values = x if self.fill is None else where(x.isnan(), self.fill, x)
        if not len(self.flagged):
            return values
        return concatenate([values, where(x.take(self.flagged).isnan(), 1, 0)])

    def inverse(self, rows: Array) -> Array:
        return rows[:, : self.inputs.n_features]


def handle_missing(settings: Settings, data: TrainingSet) -> TrainingSet:
    """The training set with its incomplete rows dropped, filled in, or completed by EM."""
    data = replace(data, known_moments=None, folds=None)
    if settings["missing"] == "drop":
        return _dropped(data)
    return _by_em(settings, data) if settings.spec.has_density else _by_means(settings, data)


def _blocks(batch: Batch) -> list[slice]:
    return gen_batches(len(batch), max(64, (1 << 20) // batch.X.shape[1]))


def is_incomplete(batch: Batch) -> Array:
    """Which rows have a missing cell."""
    return np.concatenate([np.isnan(batch.X.dense(rows)).any(axis=1) for rows in _blocks(batch)])


def _count_incomplete(batch: Batch) -> int:
    return int(np.count_nonzero(is_incomplete(batch) & (row_weights(batch) > 0)))


def complete_rows(batch: Batch) -> Batch:
    """The rows that have no missing cell."""
    return batch[np.flatnonzero(~is_incomplete(batch))]


def dropped_rows_note(count: int, noun: str = "row") -> Note:
    """The note that incomplete rows were left out."""
    return Note("dropped-rows", f"Left out {counted(count, noun)} with missing values.")


def _dropped(data: TrainingSet) -> TrainingSet:
    assert data.source is not None
    count = data.source.reduce(_count_incomplete, operator.add)
    note = dropped_rows_note(count)
    return replace(data, source=map_batches(data.source, complete_rows), notes=(*data.notes, note))


class _ColumnSums(NamedTuple):
    """Weighted sums over the observed cells of each column."""

    schema: Schema
    weights: Array
    values: Array
    n_missing: Array

    @classmethod
    def of(cls, batch: Batch) -> "_ColumnSums":
        sums, weights = np.zeros((3, batch.X.shape[1])), row_weights(batch)
        for rows in _blocks(batch):
            values, w = batch.X.dense(rows), weights[rows]
            batch.X.check(values[w > 0], np.flatnonzero(w) + rows.start, missing_ok=True)
            present = np.isfinite(values)
            sums += w @ present, w @ np.where(present, values, 0), np.sign(w) @ ~present
        return cls(Schema(batch.X.shape[1], batch.X.names, indicators=batch.X.indicators), *sums)

    def plus(self, other: "_ColumnSums") -> "_ColumnSums":
        return _ColumnSums(self.schema, *np.add(self[1:], other[1:]))


def _by_means(settings: Settings, data: TrainingSet) -> TrainingSet:
    """For a method with no density: the column's mean, and a flag that lets it learn any other."""
    assert data.source is not None
    sums = data.source.reduce(_ColumnSums.of, _ColumnSums.plus)
    seen = sums.weights > 0
    means = np.divide(sums.values, sums.weights, out=np.zeros(len(seen)), where=seen)
    flagged = np.flatnonzero((sums.n_missing > 0) & seen & settings["missing_flags"])
    return data.transformed(MissingFlags(sums.schema, flagged, means))


def _quota(n_classes: int, d: int) -> int:
    return max(2 * d, min(20_000, (1 << 21) // d) // n_classes)


def _by_em(settings: Settings, data: TrainingSet) -> TrainingSet:
    """EM converges on a bounded sample first, so that few passes over all the rows are left."""
    source = data.source
    assert source is not None
    sample, is_whole = class_sample(source, _quota)
    start = starting_imputer(settings, sample)
    max_passes, tolerance = _EXACT if is_whole and start.shrinkage != "auto" else _ROUGH
    if settings.spec.adaptive:
        max_passes, tolerance = _ROUGH
    imputer, moments = iterate(sample, start, max_passes, tolerance)
    if not is_whole:
        imputer, moments = iterate(source, imputer, 1, 0)
        # A tenth of a standard error.
        imputer, moments = iterate(source, imputer, max_passes, 0.1 / moments.counts.min() ** 0.5)
    if not settings["missing_flags"]:
        return replace(data, imputation=imputer)
    rows = sample if is_whole else source
    scores: Array = rows.reduce(partial(_flag_scores, imputer), operator.add)
    if len(flagged := _informative(scores)):
        data = data.transformed(MissingFlags(moments.schema, flagged))
    return replace(data, imputation=imputer)


def starting_imputer(settings: Settings, sample: Batch) -> Imputer:
    """Uncorrelated Gaussians from the observed cells, and the model that the rows can support.

    That is the method's own wherever its likelihood has a maximum. With too few rows it has none,
    and the covariance is pooled or shrunk.
    """
    values, classes = sample.X.dense(), np.asarray(sample.y.dictionary)
    present, weights, d = ~np.isnan(values), row_weights(sample), values.shape[1]
    members = class_members(sample.y.values, len(classes))
    # Offsets from an observed cell keep a constant column exact.
    pivot = np.nan_to_num(values[present.argmax(axis=0), np.arange(d)])
    offsets = np.where(present, values - pivot, 0)
    totals = np.stack([weights[rows] @ present[rows] for rows in members])
    sums = np.stack([weights[rows] @ offsets[rows] for rows in members])
    overall = np.maximum(totals.sum(axis=0), 1e-300)
    means = np.where(totals > 0, sums / np.maximum(totals, 1e-300), sums.sum(axis=0) / overall)
    variances = weights @ ((offsets - means[sample.y.values]) * present) ** 2 / overall
    used = np.flatnonzero(variances > 1e-300)
    factors = Diagonal(variances[None, used] ** -0.5)
    gaussians = Gaussians(pivot + means, used, factors, np.bincount(sample.y.values, weights))

    n_rows = np.bincount(sample.y.values)
    n_complete = np.bincount(sample.y.values, present.all(axis=1))
    n_rows, n_complete = np.append(n_rows, n_rows.sum()), np.append(n_complete, n_complete.sum())
    *each_suffices, all_suffice = (n_rows >= 10 * d) | (n_complete > 2 * d)
    correlated = settings.scatter != "diagonal" and d <= min(len(values), _MOST_CORRELATED)
    structure: Structure = "full" if correlated else "diagonal"
    shrinkage: Shrinkage = LEAST_SHRINKAGE if all_suffice else "auto"
    if correlated:
        separate = all(each_suffices)
    else:
        separate = bool((np.stack([present[rows].sum(axis=0) for rows in members]) > 4).all())
    separate &= not settings.spec.shares_covariance
    return Imputer(classes, gaussians, structure, 0.0 if separate else 1.0, shrinkage)


def _flag_scores(imputer: Imputer, batch: Batch) -> Array:
    """Sums of w, and of each class's w r and w r², with r the residual of its posterior.

    They are over the rows that lack each column, and in a last row over all of them.
    """
    codes, weights = class_codes(batch, imputer.classes), row_weights(batch)
    rule = imputer.gaussians.observed().rule(np.log(imputer.gaussians.weights))

    def of_block(block: slice) -> Array:
        sums = np.zeros((batch.X.shape[1] + 1, 1 + 2 * len(imputer.classes)))
        X, rows = batch.X.part(block), block.start + np.flatnonzero(weights[block])
        X = X if len(rows) == X.shape[0] else Matrix(batch.X.dense(rows))
        residuals = -softmax(rule.compose(X, compute_scores))
        residuals[np.arange(len(rows)), codes[rows]] += 1
        terms = np.hstack([np.ones((len(rows), 1)), residuals, residuals**2]) * weights[rows, None]
        if indicators.applies_to(X.values):
            sums[X.values.step.numeric[1]] += np.isnan(indicators.codes_and_numbers(X)[1]) @ terms
        else:
            sums[:-1] += np.isnan(X.dense()).T @ terms
        sums[-1] += terms.sum(axis=0)
        return sums

    return np.asarray(sum(parallel_map(of_block, _blocks(batch), uses_blas=True)))


def _informative(sums: Array) -> Array:
    """The columns whose absence predicts the class beyond what the observed cells do.

    This is the score test of adding the flag to a logistic regression. Cells that are missing at
    random do not pass it, even if they are missing more often in some classes. Of columns that are
    always missing together, only the first is flagged.
    """
    rates = sums[:-1, :1] / sums[-1, 0]
    candidates = np.flatnonzero((rates > 0) & (rates < 1 - 1e-12))
    if not len(candidates):
        return candidates
    first, second = np.split(sums[:, 1:], 2, axis=1)
    scores = (first[:-1] - rates * first[-1])[candidates]
    variances = ((1 - 2 * rates) * second[:-1] + rates**2 * second[-1])[candidates]
    n_tests = len(candidates) * (first.shape[1] if first.shape[1] > 2 else 1)
    critical = NormalDist().inv_cdf(1 - _FLAG_LEVEL / (2 * n_tests))
    # One more squared residual keeps rounding from counting where every row is certain.
    significant = candidates[(scores**2 > critical**2 * (variances + 0.25)).any(axis=1)]
    distinct = np.unique(sums[significant].astype(np.float32), axis=0, return_index=True)[1]
    return np.asarray(significant[np.sort(distinct)])
