"""One pass that leaves all that cross-validation needs: each fold's moments, and held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from discrim.engine.encoding import Encoded, encode
from discrim.engine.sums import Scatter
from discrim.fitting.keys import EVERY_FOLD, dealt_folds, hashed_folds, row_keys, untied
from discrim.inputs.arrays import Array, is_sparse, to_host
from discrim.inputs.labels import Labels, join_labels, search_classes
from discrim.inputs.matrix import Matrix
from discrim.inputs.sources import Batch, Source, has_rows, no_rows
from discrim.inputs.threads import parallel_map
from discrim.moments import Moments, add_drafts, check_same_width, draft, finished, summarize

T = TypeVar("T")

N_FOLDS = 5

#: How much scatter to keep for so many rows, features and classes. It may only fall as they grow.
ScatterChoice: TypeAlias = Callable[[int, int, int], Scatter]


class Fold(NamedTuple):
    """Moments to fit to, and rows that they do not include."""

    training: Moments
    X: Matrix
    truth: Array  # positions in `training.classes`
    #: Each row's share of its class's held-out weight, over all folds.
    shares: Array
    #: The position of each of `training.classes` among all classes.
    positions: Array


@dataclass(frozen=True, eq=False)
class Folded:
    """The moments of all rows, and what it takes to cross-validate on them."""

    moments: Moments
    held: Batch
    folds: Array  # of the held rows
    #: Each fold's draft moments, or None if all rows are held, to be summed when needed.
    parts: list[Moments | None] | None

    @property
    def n_held(self) -> float:
        """The number of observations that errors are measured on."""
        return float(self.moments.sizes.sum() if self.parts is None else len(self.held))

    def map(self, function: Callable[[Fold], T]) -> list[T]:
        """The function of each fold that can be judged.

        A row whose class is absent from training is left out.
        """
        encoded = encode(self.held.y, self.held.X)
        weights = np.ones(len(self.held)) if self.held.weights is None else self.held.weights
        owners = search_classes(self.moments.classes, encoded.classes)[encoded.codes]
        shares = weights / np.maximum(np.bincount(owners, weights), 1e-300)[owners]

        def of_fold(fold: int) -> T | None:
            inside = np.where(self.folds == EVERY_FOLD, 1 / N_FOLDS, self.folds == fold)
            training = self._training(fold, weights * (1 - inside), encoded)
            if training is None or len(training.classes) < 2:
                return None
            positions = np.searchsorted(self.moments.classes, training.classes)
            rows = np.flatnonzero(inside * weights * np.isin(owners, positions))
            truth, held = np.searchsorted(positions, owners[rows]), (shares * inside)[rows]
            return (
                function(Fold(training, self.held.X.take(rows), truth, held, positions))
                if len(rows)
                else None
            )

        # Threads do not repay small folds, and large matrices would multiply the memory.
        n_classes, d = self.moments.means.shape
        if len(self.held) * d * n_classes > 1 << 18 and n_classes * d * d < 1 << 24:
            results = parallel_map(of_fold, range(N_FOLDS), uses_blas=True)
        else:
            results = [of_fold(fold) for fold in range(N_FOLDS)]
        return [result for result in results if result is not None]

    def _training(self, fold: int, weights: Array, encoded: Encoded) -> Moments | None:
        if self.parts is not None:
            return _total(self.parts[:fold] + self.parts[fold + 1 :])
        others = replace(self.held, weights=weights)
        return draft(others, self.moments.scatter, encoded) if has_rows(others) else None


def held_limit(values: Any, n_classes: int) -> int:
    """The most rows that are held out for judging."""
    width = 1 if is_sparse(values) else values.shape[1]
    return int(np.clip(min((1 << 22) // width, (1 << 20) // n_classes), 1000, 20_000))


def split(source: Source, scatter: ScatterChoice, seed: int) -> Folded:
    """Fold a source. The result is the same however the rows are cut into batches."""
    if isinstance(source, Batch):
        if not has_rows(source):
            raise no_rows()
        if len(source) <= held_limit(source.X.values, 1) or source.groups is not None:
            encoded = encode(source.y, source.X)
            folds = dealt_folds(source, encoded, N_FOLDS, seed)
            if len(source) <= held_limit(source.X.values, len(encoded.classes)):
                kept = scatter(len(source), source.X.shape[1], len(encoded.classes))
                return Folded(summarize(source, kept, encoded), source, folds, None)
            if source.groups is not None:
                return _finish(_partial(source, scatter, seed, folds), seed)
    whole = source.reduce(partial(_partial, scatter=scatter, seed=seed), partial(_joined, scatter))
    return _finish(whole, seed)


class _Partial(NamedTuple):
    """Each fold's moments so far, and the distinct rows with the least keys in each class."""

    parts: list[Moments | None]
    held: Batch
    folds: Array
    keys: Array
    n_rows: int
    #: Whether every distinct row is still held.
    complete: bool


def _total(parts: list[Moments | None]) -> Moments | None:
    present = [part for part in parts if part is not None]
    return reduce(add_drafts, present) if present else None


def _finish(whole: _Partial, seed: int) -> Folded:
    total = _total(whole.parts)
    assert total is not None
    moments, held = finished(total), whole.held
    if whole.complete:
        return Folded(moments, held, dealt_folds(held, encode(held.y, held.X), N_FOLDS, seed), None)
    return Folded(moments, held, whole.folds, whole.parts)


def _partial(
    batch: Batch, scatter: ScatterChoice, seed: int, folds: Array | None = None
) -> _Partial:
    encoded, (n, d) = encode(batch.y, batch.X), batch.X.shape
    limit = held_limit(batch.X.values, len(encoded.classes))
    keys, repeated = untied(row_keys(batch, encoded, seed), limit)
    folds = hashed_folds(batch, keys, N_FOLDS, seed) if folds is None else folds
    weights = np.ones(n) if batch.weights is None else batch.weights
    kept = scatter(n, d, len(encoded.classes))
    members = (replace(batch, weights=weights * (folds == fold)) for fold in range(N_FOLDS))
    parts = [draft(rows, kept, encoded) if has_rows(rows) else None for rows in members]
    rows, weights = _distinct(keys, weights) if repeated else (np.flatnonzero(weights), weights)
    if not (complete := len(rows) <= limit):
        rows = rows[_least_keys(batch, keys[rows], encoded.codes[rows])]
    values = batch.X.block(rows)
    held = Batch(
        replace(batch.X, values=values if is_sparse(values) else to_host(values), start=0),
        Labels(batch.y[rows].decoded()),
        weights[rows],
        batch.groups and Labels(batch.groups[rows].decoded()),
    )
    return _Partial(parts, held, folds[rows], keys[rows], n, complete)


def _distinct(keys: Array, weights: Array) -> tuple[Array, Array]:
    """One row for each key that has any weight, and each row's total weight for its key."""
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(numbers, weights)
    return first[totals > 0], totals[numbers]


def _least_keys(batch: Batch, keys: Array, codes: Array) -> Array:
    """An equal quota of each class."""
    counts = np.bincount(codes)
    n_classes = int(np.count_nonzero(counts))
    quota = max(1, held_limit(batch.X.values, n_classes) // n_classes)
    # Keys are uniform, so sorting only those below a generous guess nearly always suffices.
    near = keys / 2.0**64 <= ((2 * quota + 30) / np.maximum(counts, 1))[codes]
    short = np.bincount(codes[near], minlength=len(counts)) < np.minimum(counts, quota)
    rows = np.flatnonzero(near | short[codes] if short.any() else near)
    rows = rows[np.lexsort((keys[rows], codes[rows]))]
    places = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    return rows[places < quota]


def _joined(scatter: ScatterChoice, a: _Partial, b: _Partial) -> _Partial:
    held, n_rows = _stacked(a.held, b.held), a.n_rows + b.n_rows
    classes, codes, _ = encode(held.y, held.X)
    kept = scatter(n_rows, held.X.shape[1], len(classes))
    parts = [
        _total([part and part.thinned(kept) for part in pair])
        for pair in zip(a.parts, b.parts, strict=True)
    ]
    keys, folds = np.concatenate([a.keys, b.keys]), np.concatenate([a.folds, b.folds])
    rows, weights = _distinct(keys, np.asarray(held.weights))
    complete = a.complete and b.complete and len(rows) <= held_limit(held.X.values, len(classes))
    if not complete:
        rows = rows[_least_keys(held, keys[rows], codes[rows])]
    return _Partial(
        parts, replace(held, weights=weights)[rows], folds[rows], keys[rows], n_rows, complete
    )


def _stacked(a: Batch, b: Batch) -> Batch:
    assert a.weights is not None
    assert b.weights is not None
    check_same_width(a.X.shape[1], b.X.shape[1])
    if is_sparse(a.X.values) and is_sparse(b.X.values):
        from scipy.sparse import vstack

        values = vstack([a.X.values, b.X.values], format="csr")
    else:
        values = np.concatenate([to_host(a.X.values), to_host(b.X.values)])
    return Batch(
        Matrix(values, a.X.names or b.X.names, a.X.single | b.X.single),
        Labels(join_labels([a.y.values, b.y.values])),
        np.concatenate([a.weights, b.weights]),
        a.groups and b.groups and Labels(join_labels([a.groups.values, b.groups.values])),
    )
