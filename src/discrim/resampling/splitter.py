"""Which fold a row belongs to.

Rows of one group share a fold, and so do copies of a row, as resampling makes them. Ties are
another matter: in ratings or counts, equal rows are separate observations, and holding out all
of them at once would leave a hole in the class.
"""

import zlib
from functools import partial

import numpy as np

from discrim.backends import indicators
from discrim.backends.encoding import Encoded, encode
from discrim.backends.portable import rows_by_class
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch
from discrim.util.arrays import Array, is_sparse
from discrim.util.threads import parallel_map

#: Distinct rows are put in order by this many columns before they are shuffled.
_ORDERING_COLUMNS = 4
#: Fewer equal rows than this are taken for copies.
_FEWEST_TIED = 5
#: The fold of tied rows, an equal share of whose weight lies in every fold.
EVERY_FOLD = -1
#: The fold of rows that are never held out.
NO_FOLD = -2
#: Beyond this many distinct rows, they are left in the order of their hashes.
_MOST_ORDERED = 20_000


def mixed(words: Array) -> Array:
    """SplitMix64's finalizer: every bit of a word reaches every bit of the result."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return np.asarray(words ^ (words >> 31))


def _words(values: Array) -> Array:
    """The bits of float64 values, with zero as 0 and the high bits folded into the low."""
    words = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    words ^= words >> 32
    return np.asarray(words)


def _label_hashes(encoded: Encoded, seed: int) -> Array:
    texts = (f"{seed} {label}".encode(errors="replace") for label in encoded.classes.tolist())
    return mixed(np.array([zlib.crc32(text) for text in texts], np.uint64))[encoded.codes]


def row_hashes(batch: Batch, encoded: Encoded, seed: int) -> Array:
    """A hash of each row with its label and group, the same however rows are stored or split."""
    X = batch.X
    n, d = X.shape
    multipliers = mixed(np.arange(1, d + 1, dtype=np.uint64)) | 1
    if is_sparse(X.values):
        running = np.cumsum(_words(X.values.data) * multipliers[X.values.indices])
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), running])[X.values.indptr])
    elif indicators.applies_to(X.values):
        hashed = partial(_hashed_levels, multipliers)
        sums = np.concatenate(parallel_map(hashed, [X.part(r) for r in gen_batches(n, 1 << 15)]))
    else:
        blocks = gen_batches(n, max(1, (1 << 16) // d))
        sums = np.concatenate(parallel_map(lambda r: _words(X.dense(r)) @ multipliers, blocks))
    if batch.groups is not None:
        sums += mixed(_group_hashes(batch, seed))
    return mixed(sums + _label_hashes(encoded, seed))


def _hashed_levels(multipliers: Array, X: Matrix) -> Array:
    """`_words(X.dense()) @ multipliers` for indicators, by a look-up for each column."""
    step = X.values.step
    (codes, numbers), one = indicators.codes_and_numbers(X), _words(np.ones(1))
    sums = multipliers[step.numeric[1]] @ _words(numbers)
    for own, (_, features, first, _) in zip(codes, step.factors, strict=True):
        terms = np.pad(one * multipliers[features], (first, 1))
        terms[-1] = _words(step.unseen[features]) @ multipliers[features]
        sums += terms.take(own)
    return np.asarray(sums)


def _group_hashes(batch: Batch, seed: int) -> Array:
    assert batch.groups is not None
    return _label_hashes(encode(batch.groups, batch.X, "group"), seed)


def split_tied_hashes(hashes: Array, most_distinct: int) -> tuple[Array, bool]:
    """The hashes, and whether any repeat. Among many distinct rows, each tied row gets its own."""
    ordered = np.sort(hashes)
    n_distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    span = _FEWEST_TIED - 1
    if most_distinct < n_distinct < len(hashes):
        rows = np.flatnonzero(np.isin(hashes, ordered[span:][ordered[span:] == ordered[:-span]]))
        hashes = hashes.copy()
        hashes[rows] = mixed(hashes[rows] + hashes.sum() + rows.astype(np.uint64))
    return hashes, bool(n_distinct < len(hashes))


def hashed_folds(batch: Batch, hashes: Array, n_folds: int, seed: int) -> Array:
    """Folds that need no other batch to be known. Large data is balanced by chance alone."""
    hashes = hashes if batch.groups is None else _group_hashes(batch, seed)
    return np.asarray((hashes % np.uint64(n_folds)).astype(np.intp))


def stratified_folds(batch: Batch, n_folds: int, seed: int, *, whole_rows: bool = False) -> Array:
    """Each class's groups, or distinct rows, are shuffled and dealt among the folds in turn.

    Without groups, ties get EVERY_FOLD, or with `whole_rows` are dealt one by one. Up to 20,000
    distinct rows, the result depends on neither the order of the rows nor the columns' scales.
    """
    encoded = encode(batch.y, batch.X)
    if batch.groups is None:
        units, first, tied = _distinct_rows(batch, encoded)
    else:
        units = encode(batch.groups, batch.X, "group").codes
        first = _row_of_first_class(units, encoded.codes, batch.weights)
        tied = np.zeros(len(first), dtype=bool)
    weights = np.bincount(units, batch.weights)
    if whole_rows and len(rows := np.flatnonzero(tied[units])):
        units[rows] = len(first) + np.arange(len(rows))
        first = np.concatenate([first, rows])
        weights = np.bincount(units, batch.weights)
        tied = np.zeros(len(first), dtype=bool)
    order = np.random.default_rng(seed).permutation(np.flatnonzero((weights > 0) & ~tied))
    folds = np.where(tied, EVERY_FOLD, 0)
    folds[order] = dealt_folds(encoded.codes[first[order]], n_folds)
    return folds[units]


def dealt_folds(codes: Array, n_folds: int) -> Array:
    """The fold of each row, if they are dealt among the folds in turn, class by class."""
    order, _ = rows_by_class(codes, None, int(codes.max(initial=0)) + 1, codes)
    folds = np.empty(len(codes), np.intp)
    folds[order] = np.arange(len(codes)) % n_folds
    return folds


def _row_of_first_class(units: Array, codes: Array, weights: Array | None) -> Array:
    """For each group, a row of its first class, which does not depend on the order of the rows."""
    codes = codes if weights is None else np.where(weights > 0, codes, codes.max() + 1)
    keys = np.full(units.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(keys, units, codes.astype(np.int64) * len(units) + np.arange(len(units)))
    return keys % len(units)


def _distinct_rows(batch: Batch, encoded: Encoded) -> tuple[Array, Array, Array]:
    """Each row's number among the distinct rows, one row for each number, and which are ties."""
    hashes = row_hashes(batch, encoded, 0)
    _, units = np.unique(hashes, return_inverse=True)
    first = np.empty(units.max() + 1, np.intp)
    first[units] = np.arange(len(units))
    weights = np.bincount(units, batch.weights)
    tied = np.zeros(len(first), dtype=bool)
    if len(first) > _MOST_ORDERED and weights.max() < _FEWEST_TIED:
        return units, first, tied
    leading, counted = _leading_columns(batch.X)[first], weights > 0
    tied[counted] = _ties(leading[counted], weights[counted], encoded.codes[first[counted]])
    if len(first) > _MOST_ORDERED:
        return units, first, tied
    order = np.lexsort(leading.T[::-1])
    return np.argsort(order)[units], first[order], tied[order]


def _ties(leading: Array, weights: Array, codes: Array) -> Array:
    """Which distinct rows are ties: common, and either of recurring values or outstanding."""
    common = (weights >= _FEWEST_TIED) & (weights > 0.01 * np.bincount(codes, weights)[codes])
    if not common.any():
        return np.asarray(common)
    counts = (
        np.unique(column, return_inverse=True, return_counts=True)[1:] for column in leading.T
    )
    recurring = np.all([count[which] > 1 for which, count in counts], axis=0)
    return np.asarray(common & (recurring | (weights > 10 * np.median(weights))))


def _leading_columns(X: Matrix) -> Array:
    n, d = X.shape
    if is_sparse(X.values):
        return Matrix(X.values[:, :_ORDERING_COLUMNS]).dense()
    blocks = gen_batches(n, max(1, (1 << 20) // d))
    return np.concatenate([X.dense(rows)[:, :_ORDERING_COLUMNS].copy() for rows in blocks])
