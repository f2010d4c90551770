"""Which fold a row belongs to. Copies of a row, and rows of one group, always share a fold."""

import zlib

import numpy as np

from discrim.engine.encoding import Encoded, encode
from discrim.inputs.arrays import Array, is_sparse
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.sources import Batch
from discrim.inputs.threads import parallel_map

#: Distinct rows are put in order by this many columns before they are shuffled.
_ORDERING_COLUMNS = 4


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


def row_keys(X: Matrix, encoded: Encoded, seed: int) -> Array:
    """A hash of each row and its label, the same however the rows are stored or split."""
    n, d = X.shape
    multipliers = _mixed(np.arange(1, d + 1, dtype=np.uint64)) | 1
    if is_sparse(X.values):
        running = np.cumsum(_words(X.values.data) * multipliers[X.values.indices])
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), running])[X.values.indptr])
    else:
        blocks = spans(n, max(1, (1 << 16) // d))
        sums = np.concatenate(parallel_map(lambda r: _words(X.dense(r)) @ multipliers, blocks))
    return _mixed(sums + _label_keys(encoded, seed))


def hashed_folds(batch: Batch, keys: Array, n_folds: int, seed: int) -> Array:
    """Folds that need no other batch to be known. Large data is balanced by chance alone."""
    if batch.groups is not None:
        keys = _label_keys(encode(batch.groups, batch.X, "group"), seed)
    return np.asarray((keys % np.uint64(n_folds)).astype(np.intp))


def dealt_folds(batch: Batch, encoded: Encoded, n_folds: int, seed: int) -> Array:
    """Stratified folds: each class's groups, or distinct rows, are shuffled and dealt in turn.

    The result depends on neither the order of the rows nor the units of the columns.
    """
    if batch.groups is not None:
        _, units, first = encode(batch.groups, batch.X, "group")
        order = np.arange(len(first))
    else:
        keys = row_keys(batch.X, encoded, 0)
        _, first, units = np.unique(keys, return_index=True, return_inverse=True)
        order = np.lexsort(_leading_columns(batch.X)[first].T[::-1])
    if batch.weights is not None:
        order = order[np.bincount(units, batch.weights)[order] > 0]
    order = np.random.default_rng(seed).permutation(order)
    order = order[np.argsort(encoded.codes[first[order]], kind="stable")]
    folds = np.zeros(len(first), np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]


def _leading_columns(X: Matrix) -> Array:
    n, d = X.shape
    if is_sparse(X.values):
        return Matrix(X.values[:, :_ORDERING_COLUMNS]).dense()
    blocks = spans(n, max(1, (1 << 20) // d))
    return np.concatenate([X.dense(rows)[:, :_ORDERING_COLUMNS].copy() for rows in blocks])
