"""Fewer rows than features: the same answers as with matrices, which are never formed."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import discrim

from support import blobs, oracle_posterior, quiet_fit

CASES = [
    ("lda", {}),
    ("lda", {"shrinkage": "auto", "rank": 1}),
    ("qda", {}),
    ("qda", {"shrinkage": "auto"}),
    ("rda", {"pooling": 0.4, "shrinkage": 0.2}),
]


def as_matrices(moments):
    rows = [moments.factor[moments.factor_class == k] for k in range(len(moments.classes))]
    return replace(
        moments, matrices=np.array([r.T @ r for r in rows]), factor=None, factor_class=None
    )


@pytest.mark.parametrize(("method", "options"), CASES)
@pytest.mark.parametrize("spoiled", [False, True])
def test_wide_equals_dense(method, options, spoiled):
    X, y = blobs(8, 60, apart=0.2)
    if spoiled:
        X[:, 3], X[:, 5], X[y == 1, 7], X[:, 9] = 0.7, y == 2, 1, 1e8 * X[:, 9]
    moments, new = (
        discrim.Moments.of(X, y),
        X + np.random.default_rng(0).normal(size=X.shape) * X.std(axis=0) * (np.arange(60) != 5),
    )
    wide, dense = (quiet_fit(m, method, **options) for m in (moments, as_matrices(moments)))
    assert moments.matrices is None
    assert wide.notes == dense.notes
    assert_allclose(wide.predict_proba(new), dense.predict_proba(new), atol=1e-7)
    assert_allclose(wide.log_density(new), dense.log_density(new), rtol=1e-8)
    assert_allclose(
        wide.estimate.covariance(1) / np.outer(*[X.std(axis=0) + 1] * 2),
        dense.estimate.covariance(1) / np.outer(*[X.std(axis=0) + 1] * 2),
        atol=1e-9,
    )
    new[:, ::4] = np.nan
    assert_allclose(wide.classify(new).probability, dense.classify(new).probability, atol=1e-7)


def test_wide_equals_the_definition():
    X, y = blobs(8, 60, apart=0.1)
    new = blobs(8, 60, apart=0.1, seed=1)[0]
    model = discrim.fit(X, y, "rda", pooling=0.7, shrinkage=0.9)
    assert_allclose(
        model.predict_proba(new),
        oracle_posterior(X, y, "rda", new, pooling=0.7, shrinkage=0.9),
        atol=1e-10,
    )


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_wide_only_by_copies_of_columns(method):
    X, y = blobs(9)
    wide = X @ np.hstack([np.eye(4), np.random.default_rng(0).normal(size=(4, 50))])
    assert_allclose(
        quiet_fit(wide, y, method).predict_proba(wide), oracle_posterior(X, y, method), atol=1e-8
    )


def test_wide_ridge():
    X, y = blobs(8, 60)
    centered = X - X.mean(axis=0)
    weights = np.linalg.solve(centered.T @ centered + 3 * np.eye(60), centered.T @ np.eye(3)[y])
    assert_allclose(
        discrim.fit(X, y, "least-squares", ridge=3).discriminants.w, weights.T, atol=1e-12
    )


@pytest.mark.parametrize("method", ["lda", "qda", "rda", "auto", "least-squares"])
def test_no_square_matrix_is_formed(method, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(24) % 2
    X = rng.normal(size=(24, 8000)) + y[:, None]
    tracemalloc.start()
    discrim.save(quiet_fit(X, y, method), tmp_path / "wide.npz")
    assert (discrim.load(tmp_path / "wide.npz").classify(X).label == y).all()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8000**2 * 8 / 10


def _batches(X, y):
    return [(X[i : i + 10], y[i : i + 10]) for i in range(0, len(y), 10)]


@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize(
    "summed",
    [
        discrim.Moments.of,
        lambda X, y: sum(discrim.Moments.of(*batch) for batch in _batches(X, y)),
        lambda X, y: discrim.fit(X, y, "rda").moments,
        lambda X, y: discrim.fit(_batches(X, y), method="qda").moments,
        lambda X, y: discrim.fit(_batches(X, y), method="auto").moments,
        lambda X, y: discrim.update(discrim.fit(X[:12], y[:12], "lda"), X[12:], y[12:]).moments,
    ],
)
def test_the_factor_holds_no_training_row(summed):
    X, y = blobs(8, 60)
    moments = summed(X, y)
    assert np.abs(np.corrcoef(moments.factor, X - moments.means[y])[:21, 21:]).max() < 0.99
    own = moments.factor[moments.factor_class == 0]
    assert_allclose(np.triu(own @ own.T, 1), 0, atol=1e-9)


@pytest.mark.parametrize(("method", "d"), [("naive-bayes", 5), ("qda", 5), ("qda", 60)])
def test_the_root_along_some_directions(method, d):
    X, y = blobs(8, d)
    X[:, 4] = X[:, 0] - X[:, 1]
    gaussians, weights = quiet_fit(X, y, method).estimate, blobs(1, d, 2)[0].T
    root = gaussians.root_along(weights, 1)
    assert_allclose(root.T @ root, weights.T @ gaussians.covariance(1) @ weights)
