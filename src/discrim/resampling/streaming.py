"""Folds of any source in one pass: the moments of each fold, and a bounded sample of its rows.

The sample holds the distinct rows with the least hashes in each class. So samples merge, and the
result is the same however the rows are cut into batches.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from discrim.backends.encoding import encode, with_class_codes
from discrim.data.labels import Labels
from discrim.data.matrix import Matrix
from discrim.data.sources import Batch, Source, concatenate_batches, has_rows, row_weights
from discrim.errors import DataError
from discrim.moments import Moments, rotate_factor, sum_moments
from discrim.registry import Scatter
from discrim.resampling.folds import Folds, Imputation, TrainingSet
from discrim.resampling.sample import SampleSummary
from discrim.resampling.splitter import (
    hashed_folds,
    row_hashes,
    split_tied_hashes,
    stratified_folds,
)
from discrim.resampling.strata import class_codes
from discrim.util.arrays import Array, is_sparse, to_host

N_FOLDS = 5

#: How much scatter to keep for so many rows, features and classes. It may only fall as they grow.
ScatterChoice: TypeAlias = Callable[[int, int, int], Scatter]


def sample_limit(X: Matrix, n_classes: int) -> int:
    """The most rows that are kept for validation."""
    width = 1 if is_sparse(X.values) else X.shape[1]
    return int(np.clip(min((1 << 22) // width, (1 << 20) // n_classes), 1000, 20_000))


def with_folds(data: TrainingSet, scatter: ScatterChoice, seed: int) -> TrainingSet:
    """The training set, with its moments and its folds."""
    if data.source is None:
        raise DataError(
            "Tuning and calibration need held-out rows, and moments hold none. Name a method with "
            "fixed settings: lda, qda, or rda with both pooling and shrinkage."
        )
    moments, folds = _split(data.source, scatter, seed, data.imputation)
    folds = replace(folds, imputation=data.imputation)
    return replace(data, known_moments=moments, folds=folds)


def with_sample(data: TrainingSet, scatter: Scatter, seed: int) -> TrainingSet:
    """The training set, ready to give a sample, or with its folds if its rows have groups."""
    assert data.source is not None
    choice = partial(constant_scatter, scatter)
    if isinstance(data.source, Batch):
        return data if data.source.groups is None else with_folds(data, choice, seed)
    summarize = partial(_summarize_any, scatter, seed, data.imputation)
    summary = data.source.reduce(summarize, partial(_join, choice))
    if isinstance(summary, SampleSummary):
        moments, sample = summary.finish()
        return replace(data, known_moments=moments, sample=sample)
    moments, folds = _finish(summary, seed)
    return replace(data, known_moments=moments, folds=replace(folds, imputation=data.imputation))


def constant_scatter(scatter: Scatter, n: int, d: int, n_classes: int) -> Scatter:
    """With its first argument bound, the `ScatterChoice` that ignores the sizes."""
    return scatter


def _summarize_any(
    scatter: Scatter, seed: int, imputation: Imputation, batch: Batch
) -> "SampleSummary | _Summary":
    """Whether a stream has groups is known only once it is read."""
    if batch.groups is None:
        return SampleSummary.of(partial(imputation.moments, scatter=scatter), batch)
    return _summarize(batch, partial(constant_scatter, scatter), seed, imputation)


def _join(
    scatter: ScatterChoice, a: "SampleSummary | _Summary", b: "SampleSummary | _Summary"
) -> "SampleSummary | _Summary":
    if isinstance(a, SampleSummary) and isinstance(b, SampleSummary):
        return a.join(b)
    if isinstance(a, _Summary) and isinstance(b, _Summary):
        return _combine(scatter, a, b)
    raise DataError("Some batches have groups, and others do not. Give them to all or to none.")


def _split(
    source: Source, scatter: ScatterChoice, seed: int, imputation: Imputation
) -> tuple[Moments, Folds]:
    if isinstance(source, Batch) and has_rows(source):
        (n, d), grouped = source.X.shape, source.groups is not None
        if n <= sample_limit(source.X, 1) or grouped:
            rows = with_class_codes(source)
            n_classes = len(np.asarray(rows.y.dictionary))
            assignment = stratified_folds(rows, N_FOLDS, seed)
            if n <= sample_limit(source.X, n_classes):
                moments = imputation.moments_of(rows, scatter(n, d, n_classes))
                return moments, _folds(rows, moments, assignment)
            if grouped:
                return _finish(_summarize(source, scatter, seed, imputation, assignment), seed)
    summarize = partial(_summarize, scatter=scatter, seed=seed, imputation=imputation)
    return _finish(source.reduce(summarize, partial(_combine, scatter)), seed)


def _folds(
    rows: Batch, moments: Moments, assignment: Array, parts: list[Moments | None] | None = None
) -> Folds:
    """Folds whose labels are positions among the classes of `moments`."""
    rows = replace(rows, y=Labels(class_codes(rows, moments.classes), moments.classes))
    return Folds(rows, assignment, N_FOLDS, moments.scatter, parts)


class _Summary(NamedTuple):
    """Each fold's moments so far, and the sample."""

    fold_moments: list[Moments | None]
    sample: Batch
    assignment: Array
    hashes: Array
    n_rows: int
    #: Whether the sample still holds every distinct row.
    complete: bool


def _finish(summary: _Summary, seed: int) -> tuple[Moments, Folds]:
    total, sample = sum_moments(summary.fold_moments), summary.sample
    assert total is not None
    moments = rotate_factor(total)
    if summary.complete:
        return moments, _folds(sample, moments, stratified_folds(sample, N_FOLDS, seed))
    return moments, _folds(sample, moments, summary.assignment, summary.fold_moments)


def _summarize(
    batch: Batch,
    scatter: ScatterChoice,
    seed: int,
    imputation: Imputation,
    assignment: Array | None = None,
) -> _Summary:
    encoded, (n, d) = encode(batch.y, batch.X), batch.X.shape
    limit = sample_limit(batch.X, len(encoded.classes))
    hashes, repeated = split_tied_hashes(row_hashes(batch, encoded, seed), limit)
    if assignment is None:
        assignment = hashed_folds(batch, hashes, N_FOLDS, seed)
    weights, kept = row_weights(batch), scatter(n, d, len(encoded.classes))
    folds = (replace(batch, weights=weights * (assignment == fold)) for fold in range(N_FOLDS))
    moments = [
        imputation.moments(fold, kept, encoded) if has_rows(fold) else None for fold in folds
    ]
    rows, weights = _distinct(hashes, weights) if repeated else (np.flatnonzero(weights), weights)
    if not (complete := len(rows) <= limit):
        rows = rows[_least_hashes(batch.X, hashes[rows], encoded.codes[rows])]
    values = batch.X.block(rows)
    sample = Batch(
        replace(batch.X, values=values if is_sparse(values) else to_host(values), start=0),
        Labels(batch.y[rows].decoded()),
        weights[rows],
        batch.groups and Labels(batch.groups[rows].decoded()),
    )
    return _Summary(moments, sample, assignment[rows], hashes[rows], n, complete)


def _distinct(hashes: Array, weights: Array) -> tuple[Array, Array]:
    """One row for each hash that has any weight, and each row's total weight for its hash."""
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    totals = np.bincount(inverse, weights)
    return first[totals > 0], totals[inverse]


def _least_hashes(X: Matrix, hashes: Array, codes: Array) -> Array:
    """An equal quota of each class."""
    counts = np.bincount(codes)
    n_classes = int(np.count_nonzero(counts))
    quota = max(1, sample_limit(X, n_classes) // n_classes)
    # Hashes are uniform, so sorting only those below a generous guess nearly always suffices.
    low = hashes / 2.0**64 <= ((2 * quota + 30) / np.maximum(counts, 1))[codes]
    short = np.bincount(codes[low], minlength=len(counts)) < np.minimum(counts, quota)
    rows = np.flatnonzero(low | short[codes] if short.any() else low)
    rows = rows[np.lexsort((hashes[rows], codes[rows]))]
    ranks = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    return rows[ranks < quota]


def _combine(scatter: ScatterChoice, a: _Summary, b: _Summary) -> _Summary:
    sample, n_rows = concatenate_batches([a.sample, b.sample]), a.n_rows + b.n_rows
    classes, codes, _ = encode(sample.y, sample.X)
    kept = scatter(n_rows, sample.X.shape[1], len(classes))
    moments = [
        sum_moments([part and part.with_scatter(kept) for part in pair])
        for pair in zip(a.fold_moments, b.fold_moments, strict=True)
    ]
    hashes = np.concatenate([a.hashes, b.hashes])
    assignment = np.concatenate([a.assignment, b.assignment])
    rows, weights = _distinct(hashes, row_weights(sample))
    complete = a.complete and b.complete and len(rows) <= sample_limit(sample.X, len(classes))
    if not complete:
        rows = rows[_least_hashes(sample.X, hashes[rows], codes[rows])]
    sample = replace(sample, weights=weights)[rows]
    return _Summary(moments, sample, assignment[rows], hashes[rows], n_rows, complete)
