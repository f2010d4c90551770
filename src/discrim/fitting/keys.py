"""Which fold a row belongs to.

Rows of one group share a fold, and so do copies of a row, as resampling makes them. Ties are
another matter: in ratings or counts, equal rows are separate observations, and holding out all
of them at once would leave a hole in the class.
"""

import zlib

import numpy as np

from discrim.engine.encoding import Encoded, encode
from discrim.inputs.arrays import Array, is_sparse
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.sources import Batch
from discrim.inputs.threads import parallel_map

#: Distinct rows are put in order by this many columns before they are shuffled.
_ORDERING_COLUMNS = 4
#: Fewer equal rows than this are taken for copies.
_FEWEST_TIED = 5
#: The fold of tied rows, an equal share of whose weight lies in every fold.
EVERY_FOLD = -1


def _mixed(words: Array) -> Array:
    """SplitMix64's finalizer: every bit of a word reaches every bit of the result."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return np.asarray(words ^ (words >> 31))


def _words(values: Array) -> Array:
    """The bits of float64 values, with zero as 0 and the high bits folded into the low."""
    words = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    words ^= words >> 32
    return np.asarray(words)


def _label_keys(encoded: Encoded, seed: int) -> Array:
    texts = (f"{seed} {label}".encode(errors="replace") for label in encoded.classes.tolist())
    return _mixed(np.array([zlib.crc32(text) for text in texts], np.uint64))[encoded.codes]


def row_keys(batch: Batch, encoded: Encoded, seed: int) -> Array:
    """A hash of each row with its label and group, the same however rows are stored or split."""
    X = batch.X
    n, d = X.shape
    multipliers = _mixed(np.arange(1, d + 1, dtype=np.uint64)) | 1
    if is_sparse(X.values):
        running = np.cumsum(_words(X.values.data) * multipliers[X.values.indices])
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), running])[X.values.indptr])
    else:
        blocks = spans(n, max(1, (1 << 16) // d))
        sums = np.concatenate(parallel_map(lambda r: _words(X.dense(r)) @ multipliers, blocks))
    if batch.groups is not None:
        sums += _mixed(_group_keys(batch, seed))
    return _mixed(sums + _label_keys(encoded, seed))


def _group_keys(batch: Batch, seed: int) -> Array:
    assert batch.groups is not None
    return _label_keys(encode(batch.groups, batch.X, "group"), seed)


def untied(keys: Array, most_distinct: int) -> tuple[Array, bool]:
    """The keys, and whether any repeat. Among many distinct rows, each tied row gets its own."""
    ordered = np.sort(keys)
    n_distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    span = _FEWEST_TIED - 1
    if most_distinct < n_distinct < len(keys):
        rows = np.flatnonzero(np.isin(keys, ordered[span:][ordered[span:] == ordered[:-span]]))
        keys = keys.copy()
        keys[rows] = _mixed(keys[rows] + keys.sum() + rows.astype(np.uint64))
    return keys, bool(n_distinct < len(keys))


def hashed_folds(batch: Batch, keys: Array, n_folds: int, seed: int) -> Array:
    """Folds that need no other batch to be known. Large data is balanced by chance alone."""
    keys = keys if batch.groups is None else _group_keys(batch, seed)
    return np.asarray((keys % np.uint64(n_folds)).astype(np.intp))


def dealt_folds(batch: Batch, encoded: Encoded, n_folds: int, seed: int) -> Array:
    """Stratified folds: each class's groups, or distinct rows, are shuffled and dealt in turn.

    Without groups, ties get EVERY_FOLD. The result depends on neither the order of the rows nor
    the scale of the columns.
    """
    if batch.groups is not None:
        _, units, first = encode(batch.groups, batch.X, "group")
    else:
        keys = row_keys(batch, encoded, 0)
        _, first, units = np.unique(keys, return_index=True, return_inverse=True)
    weights, owners = np.bincount(units, batch.weights), encoded.codes[first]
    order, folds = np.flatnonzero(weights), np.zeros(len(first), np.intp)
    if batch.groups is None:
        leading = _leading_columns(batch.X)[first[order]]
        dealt = ~_ties(leading, weights[order], owners[order])
        folds[order[~dealt]] = EVERY_FOLD
        order = order[dealt][np.lexsort(leading[dealt].T[::-1])]
    order = np.random.default_rng(seed).permutation(order)
    order = order[np.argsort(owners[order], kind="stable")]
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]


def _ties(leading: Array, weights: Array, owners: Array) -> Array:
    """Which distinct rows are ties: common, and either of recurring values or outstanding."""
    common = (weights >= _FEWEST_TIED) & (weights > 0.01 * np.bincount(owners, weights)[owners])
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
    blocks = spans(n, max(1, (1 << 20) // d))
    return np.concatenate([X.dense(rows)[:, :_ORDERING_COLUMNS].copy() for rows in blocks])
