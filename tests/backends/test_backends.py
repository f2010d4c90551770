"""Both backends against one naive float64 oracle."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import discrim
from discrim.backends import dispatch, portable
from discrim.backends.outputs import Output
from discrim.data import sources

from support import blobs, oracle_posterior, quiet_fit

pytestmark = pytest.mark.usefixtures("backend")

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "inside rows": lambda X: np.pad(X, 3)[3:-3, 3:-3],
    "inside columns": lambda X: np.asfortranarray(np.pad(X, 3))[3:-3, 3:-3],
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}


def check_against_oracle(X, y, methods=("lda", "qda", "naive-bayes")):
    for method in methods:
        model, expected = quiet_fit(X, y, method), oracle_posterior(X, y, method)
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)
        assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n", "d", "n_classes"),
    [(21, 1, 2), (43, 3, 3), (32, 8, 4), (77, 13, 5), (150, 70, 2), (9, 2, 37), (170, 75, 5)],
)
def test_odd_sizes_and_layouts(n, d, n_classes, layout):
    X, y = blobs(n, d, n_classes, apart=1 / d)
    check_against_oracle(LAYOUTS[layout](X), y)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1", "u2", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_dtypes_give_what_float64_gives(dtype, order):
    X, y = blobs(101, 11, apart=0.3)
    scaled = {
        "u1": np.clip(30 * X + 128, 0, 255),
        "u2": 3000 * X + 40000,
        "i8": 1e6 * X,
        "?": X > 0,
    }
    check_against_oracle(scaled.get(dtype, X).astype(dtype, order=order), y)


@pytest.mark.parametrize("scatter", ["diagonal", "pooled", "per-class"])
def test_weighted_moments(scatter):
    X, y = blobs(333, 11)
    weights = np.random.default_rng(1).choice([0, 0.5, 2.25], len(y))
    moments = discrim.Moments.of(X, y, weights, scatter=scatter)
    scatters = [
        np.cov(X[y == k].T, aweights=weights[y == k], ddof=0) * weights[y == k].sum()
        for k in range(3)
    ]
    assert_array_equal(moments.counts, np.bincount(y[weights > 0]))
    assert_allclose(moments.means[2], np.average(X[y == 2], axis=0, weights=weights[y == 2]))
    assert_allclose(moments.scatter_diag, [np.diag(s) for s in scatters])
    if scatter != "diagonal":
        assert_allclose(
            moments.matrices, scatters if scatter == "per-class" else [sum(scatters)], atol=1e-9
        )


@pytest.mark.parametrize(("n", "d", "n_classes"), [(150_000, 5, 3), (120, 100, 20), (300, 261, 3)])
def test_threads_change_no_bit(n, d, n_classes, monkeypatch):
    X, y = blobs(n, d, n_classes, apart=1 / d)
    results = []
    for count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        model = quiet_fit(X, y, "qda")
        results.append((model.moments.matrices, model.predict(X), model.scores(X)))
    for one, two in zip(*results, strict=True):
        assert_array_equal(one, two)
    assert_array_equal(results[0][1], oracle_posterior(X, y, "qda").argmax(axis=1))


@pytest.mark.parametrize("scatter", ["pooled", "per-class"])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_number_of_threads_shares_a_wide_matrix(threads, scatter, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(threads), raising=False)
    X, y = blobs(250, 643, 3)
    scatters = np.array([249 * np.cov(X[y == k].T) for k in range(3)])
    expected = scatters if scatter == "per-class" else scatters.sum(axis=0, keepdims=True)
    assert_allclose(discrim.Moments.of(X, y, scatter=scatter).matrices, expected, atol=1e-9)


def test_arrays_cut_into_batches(monkeypatch):
    monkeypatch.setattr(sources, "_BATCH_ROWS", 37)
    check_against_oracle(*blobs())


@pytest.mark.parametrize(
    ("metric", "name"),
    [("manhattan", "cityblock"), ("chebyshev",) * 2, ("cosine",) * 2, ("euclidean",) * 2],
)
def test_metrics(metric, name):
    X, y = blobs(67, 9, 5, apart=0.3)
    model = discrim.fit(X, y, "minimum-distance", metric=metric)
    expected = cdist(X, model.means, name)
    assert_allclose(model.distances(X), expected, atol=1e-12)
    assert_array_equal(model.predict(X), expected.argmin(axis=1))


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_a_hair_from_the_boundary_get_their_float64_labels(method, dtype):
    X, y = blobs(200, 12, 2, apart=0.5)
    model = discrim.fit(X, y, method)
    labels = model.predict(X)
    low, high = X[labels == 0][:150], X[labels == 1][:150]
    for _ in range(36):
        middle = (low + high) / 2
        first = oracle_posterior(X, y, method, middle)[:, :1] > 0.5
        low, high = np.where(first, middle, low), np.where(first, high, middle)
    near = np.vstack([low, high]).astype(dtype)
    expected = oracle_posterior(X, y, method, near)
    clear = np.abs(expected[:, 0] - 0.5) > 1e-13
    assert clear.mean() > 0.9
    assert np.abs(expected - 0.5).max() < 1e-4
    assert_array_equal(model.predict(near)[clear], expected.argmax(axis=1)[clear])
    assert_array_equal(model.predict(near), [model.predict(row[None])[0] for row in near])
    assert_array_equal(model.predict(near), model.predict_log_proba(near).argmax(axis=1))


@pytest.mark.parametrize("near_share", [0.05, 1])
@pytest.mark.parametrize(("d", "dtype"), [(24, "f8"), (61, "f4"), (200, "f4")])
def test_many_classes_keep_their_float64_labels_at_every_margin(d, dtype, near_share, monkeypatch):
    """Margins from 1e-9 to 1 cross the bound of each precision in which labels are sought."""
    monkeypatch.setattr("discrim.backends.fused.scores.INT16_SPEEDUP", 2.0)
    rng = np.random.default_rng(d)
    means, n = rng.normal(size=(37, d)), 3000
    a, b = means[rng.integers(18, size=n)], means[rng.integers(18, 37, size=n)]
    margins = np.where(rng.random(n) < near_share, 10 ** rng.uniform(-9, 0, n), 1)[:, None]
    X = ((a + b) / 2 + margins * rng.choice([-0.5, 0.5], (n, 1)) * (a - b)).astype(dtype)
    X[:3] = np.median(means, axis=0) + np.c_[[0, 1e-22, 1e12]]
    X[3, 0] = 3e4
    expected = (X.astype(float) @ means.T - 0.5 * (means**2).sum(axis=1)).argmax(axis=1)
    assert_array_equal(discrim.from_templates(means).predict(X), expected)


@pytest.mark.parametrize("n_classes", [2, 7, 8, 13, 131])
@pytest.mark.parametrize("n", [19, 41_003])
def test_posteriors_and_distances_of_every_layout_of_result(n, n_classes):
    rng = np.random.default_rng(n_classes)
    means, X = rng.normal(size=(n_classes, 3)), rng.normal(size=(n, 3)) * rng.gamma(1, 30, (n, 1))
    X[:2] = means[:2]
    model, distances = discrim.from_gaussians(means, np.eye(3)), cdist(X, means)
    logs = log_softmax(X @ means.T - 0.5 * (means**2).sum(axis=1), axis=1)
    assert_allclose(model.predict_log_proba(X), logs, rtol=1e-12, atol=1e-11)
    assert_allclose(model.predict_proba(X), np.exp(logs), rtol=1e-11, atol=1e-300)
    assert_allclose(model.distances(X), distances, rtol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 9, 17, 41, 130])
@pytest.mark.parametrize("method", ["diagonal", "naive-bayes"])
def test_sparse_rows_score_as_dense_ones(method, n_classes):
    X, y = blobs(23, 12, n_classes, apart=0.3)
    model = discrim.fit(X, y, method)
    X[np.abs(X) < 1] = X[5] = 0
    for call in (model.predict, model.predict_proba, model.predict_log_proba, model.distances):
        assert_allclose(call(csr_array(X)), call(X), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("method", ["diagonal", "naive-bayes", "perceptron", "auto"])
def test_a_sparse_cell_stored_in_parts_is_their_sum(method):
    y = np.arange(300) % 3
    X = csr_array(np.random.default_rng(0).poisson(1 + y[:, None], (300, 8)) * 1.0)
    quiet_fit(X, y, method).predict(X)
    X.indices //= 2
    stored, dense = X.indices.copy(), X.toarray()
    model, expected = quiet_fit(X, y, method), quiet_fit(dense, y, method)
    assert_allclose(model.scores(X), expected.scores(dense), atol=1e-8)
    assert_allclose(model.classify(X).distance, expected.classify(dense).distance, atol=1e-8)
    assert_array_equal(X.indices, stored)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_sparse_distances_keep_their_digits_in_any_unit(unit):
    rng = np.random.default_rng(0)
    templates = unit * (1e4 + rng.normal(size=(5, 6)))
    X = templates.repeat(4, axis=0) + 0.1 * unit * rng.normal(size=(20, 6))
    found = discrim.from_templates(templates).distances(csr_array(X))
    assert_allclose(found, cdist(X, templates), rtol=1e-8)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_an_exact_tie_goes_to_the_first_class(metric):
    centers = np.array([[0, 0], [2, 0], [0, 4], [6, 6], [9, 1]])
    X = (centers[:, None] + [[1, 0], [-1, 0], [0, 3], [0, -3]]).reshape(-1, 2)
    model = discrim.fit(X, np.repeat(range(5), 4), "minimum-distance", metric=metric)
    grid = np.mgrid[-5:15, -5:15].reshape(2, -1).T
    name = {"euclidean": "sqeuclidean", "manhattan": "cityblock"}.get(metric, metric)
    assert_array_equal(model.predict(grid), cdist(grid, centers, name).argmin(axis=1))


@pytest.mark.parametrize("unit", [1e-100, 1e-25, 1e25, 1e100])
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_units_beyond_float32(unit, method):
    X, y = blobs()
    assert_array_equal(
        discrim.fit(X * unit, y, method).predict(X * unit),
        oracle_posterior(X, y, method).argmax(axis=1),
    )


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "missing"), (-np.inf, "infinite")])
def test_a_bad_cell_is_found_even_in_an_ignored_column(method, value, words):
    X, y = blobs()
    X[:, 2] = 1
    model = quiet_fit(X, y, method)
    X[211, 2] = value
    for call in (
        model.predict,
        model.predict_proba,
        model.distances,
        lambda X: discrim.fit(X, y, method),
    ):
        with pytest.raises(discrim.DataError, match=f"{words}.*row 211, column 2"):
            call(X)


@pytest.mark.parametrize(
    "names",
    [
        [7, -3, 2**40],
        [0.5, -0.0, 1.5],
        ["b", "a", "a long name"],
        [b"x", b"y", b"z"],
        [True, False, True],
    ],
)
@pytest.mark.parametrize("as_objects", [False, True])
def test_labels_are_sorted_and_keep_their_type(names, as_objects):
    X, codes = blobs(apart=30)
    y = np.array(names)[codes].astype(object) if as_objects else np.array(names)[codes]
    model = discrim.fit(X, y, "naive-bayes")
    assert model.classes.tolist() == sorted(set(names))
    assert model.predict(X).dtype == y.dtype
    assert_array_equal(model.predict(X), y)


def test_more_distinct_objects_than_the_hash_table_holds():
    y = np.array([f"class {i % 3}" for i in range(20_000)], dtype=object)
    moments = discrim.Moments.of(np.arange(20_000)[:, None] % 3, y)
    assert_array_equal(moments.means.ravel(), [0, 1, 2])


def test_the_engine_under_test_is_the_one_that_runs(backend):
    X, y = blobs()
    chosen = dispatch.for_scores(
        discrim.fit(X, y, "qda").classifier.decision_rule, X, Output.LABELS
    )
    assert (chosen is portable) == (backend == "portable")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "n_classes"), [(1, 2), (1, 9), (37, 3), (64, 8), (5, 131)])
def test_posteriors_of_given_scores(n, n_classes, order):
    scores = np.random.default_rng(n).normal(1e4, 200, (n, n_classes))
    scores[0, 1] = -np.inf
    assert_allclose(dispatch.softmax(scores.copy(order)), softmax(scores, 1), 1e-12, 1e-300)
