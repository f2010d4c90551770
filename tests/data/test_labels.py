"""Labels keep their exact values when their types differ."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrim
from discrim.data.labels import as_labels, join_labels

from support import blobs, quiet_fit

#: Neighbors of this integer all round to the same float64.
LARGE = 2**60
X, CODES = blobs(60, n_classes=4, apart=3)
LABELS = LARGE + CODES
BATCHES = [(X[:120], LABELS[:120].astype(np.int64)), (X[120:], LABELS[120:].astype(np.uint64))]


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (np.int64([-1, LARGE + 1]), np.uint64([LARGE + 2]), np.int64),
        (np.int8([1]), np.uint64([2**64 - 1]), np.uint64),
        (np.int64([-1]), np.uint64([2**64 - 1]), object),
        (np.int64([LARGE + 1]), np.float64([2]), np.int64),
        (np.int64([2**63 - 1]), np.float32([0.5]), object),
        (np.int64([1]), np.float64([0.5]), np.float64),
    ],
)
def test_numbers_are_joined_exactly(first, second, dtype):
    expected = first.tolist() + second.tolist()
    from_scalars = as_labels([*first, *second]).values
    for joined in (join_labels([first, second]), from_scalars, as_labels(expected).values):
        assert joined.tolist() == expected
        assert joined.dtype == dtype


@pytest.mark.parametrize("method", ["lda", "qda", "auto", "least-squares"])
def test_signed_and_unsigned_batches_equal_one_fit(method):
    model, expected = quiet_fit(iter(BATCHES), method=method), quiet_fit(X, LABELS, method)
    assert model.classes.tolist() == [LARGE + k for k in range(4)]
    assert_allclose(model.scores(X), expected.scores(X), atol=1e-8)


def test_signed_and_unsigned_models_merge_and_save(tmp_path):
    merged = discrim.merge([discrim.fit(*batch, "lda") for batch in BATCHES])
    discrim.save(merged, tmp_path / "merged.npz")
    model = discrim.load(tmp_path / "merged.npz")
    assert model.predict(X).tolist() == discrim.fit(X, LABELS, "lda").predict(X).tolist()


def test_unsigned_labels_are_found_among_signed_classes():
    seen = CODES != 1
    estimator = discrim.LinearDiscriminant().partial_fit(
        X[seen], LABELS[seen].astype(np.uint64), classes=np.unique(LABELS)
    )
    posterior = estimator.predict_proba(X)
    assert_array_equal(posterior[:, 1], 0)
    expected = discrim.fit(X[seen], CODES[seen], "lda").predict_proba(X)
    assert_allclose(posterior[:, [0, 2, 3]], expected, atol=1e-12)


def test_files_with_signed_and_unsigned_labels(tmp_path):
    paths = [tmp_path / "signed.parquet", tmp_path / "unsigned.parquet"]
    for path, (rows, labels) in zip(paths, BATCHES, strict=True):
        pl.from_numpy(rows, list("abcd")).with_columns(kind=labels).write_parquet(path)
    assert [int(label) for label in discrim.read_table(paths, "kind").y] == LABELS.tolist()
