"""Identities that hold for any data, with fixed settings."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import discrim

from support import blobs, oracle_posterior, quiet_fit

datasets = st.builds(
    blobs, st.integers(15, 40), st.integers(1, 6), st.integers(2, 5), st.integers(0, 9999)
)
generators = st.integers(0, 9999).map(np.random.default_rng)
shares = st.floats(0, 1).map(lambda value: round(value, 3))

affine = st.sampled_from(
    [{"method": "lda"}, {"method": "qda"}, {"method": "least-squares"}]
) | st.builds(dict, method=st.just("rda"), pooling=shares, shrinkage=st.just(0))
unit_free = (
    affine
    | st.builds(dict, method=st.sampled_from(["diagonal", "naive-bayes"]))
    | st.builds(dict, method=st.sampled_from(["lda", "qda"]), shrinkage=shares | st.just("auto"))
)
fixed = unit_free | st.builds(
    dict, method=st.sampled_from(["isotropic", "shrunken-centroids", "minimum-distance"])
)


def margins(model, X):
    scores = model.scores(X)
    return scores - scores.mean(axis=1, keepdims=True)


def assert_same_under(change, X, y, settings):
    after = margins(quiet_fit(change(X), y, **settings), change(X))
    assert_allclose(after, margins(quiet_fit(X, y, **settings), X), atol=1e-6, rtol=1e-6)


@given(datasets, fixed, generators)
def test_invariance_to_shift(data, settings, rng):
    shift = 1e5 * rng.normal(size=data[0].shape[1])
    assert_same_under(lambda X: X + shift, *data, settings)


@given(datasets, unit_free, generators)
def test_invariance_to_units(data, settings, rng):
    units = 10 ** rng.uniform(-9, 9, data[0].shape[1])
    assert_same_under(lambda X: X * units, *data, settings)


@given(datasets, affine, generators)
def test_invariance_to_affine_maps(data, settings, rng):
    d = data[0].shape[1]
    matrix = np.linalg.qr(rng.normal(size=(d, d)))[0] @ np.triu(rng.uniform(0.5, 2, (d, d)))
    assert_same_under(lambda X: X @ matrix + 3, *data, settings)


@given(datasets, fixed, generators)
def test_invariance_to_row_order_and_relabeling(data, settings, rng):
    X, y = data
    rows, names = rng.permutation(len(y)), rng.permutation(y.max() + 1)
    after = margins(quiet_fit(X[rows], names[y[rows]], **settings), X)
    assert_allclose(after[:, names], margins(quiet_fit(X, y, **settings), X), atol=1e-8)


@given(
    st.builds(blobs, st.integers(2, 9), st.integers(1, 30)),
    generators,
    st.sampled_from(["pooled", "per-class"]),
)
def test_merging_is_associative_and_commutative(data, rng, scatter):
    X, y = data
    cuts = np.sort(rng.choice(np.arange(1, len(y)), 2, replace=False))
    a, b, c = (
        discrim.Moments.of(X[rows], y[rows], scatter=scatter)
        for rows in np.split(np.arange(len(y)), cuts)
    )
    whole = discrim.Moments.of(X, y, scatter=scatter)
    for merged in ((a + b) + c, a + (b + c), sum([c, a, b])):
        assert_array_equal(merged.counts, whole.counts)
        assert_allclose(merged.means, whole.means, atol=1e-12)
        assert_allclose(merged.scatter_diag, whole.scatter_diag, atol=1e-11)
        assert_allclose(merged.within(), (X - whole.means[y]).T @ (X - whole.means[y]), atol=1e-11)


@given(datasets, fixed, generators)
def test_weights_equal_repeats(data, settings, rng):
    X, y = data
    counts = rng.integers(0, 4, len(y))
    repeated = quiet_fit(X.repeat(counts, axis=0), y.repeat(counts), **settings)
    assert_allclose(
        margins(quiet_fit(X, y, sample_weight=counts, **settings), X),
        margins(repeated, X),
        atol=1e-7,
        rtol=1e-6,
    )


@given(datasets, shares, shares)
def test_rda_is_its_definition(data, pooling, shrinkage):
    model = quiet_fit(*data, "rda", pooling=pooling, shrinkage=shrinkage)
    expected = oracle_posterior(*data, "rda", pooling=pooling, shrinkage=shrinkage)
    assert_allclose(model.predict_proba(data[0]), expected, atol=1e-9)


@given(generators, st.integers(1, 5), st.integers(2, 4))
def test_each_method_is_the_next_where_the_data_has_its_structure(rng, d, n_classes):
    noise = rng.normal(size=(30, d))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * 5
    means, y = rng.normal(size=(n_classes, 1, d)), np.repeat(range(n_classes), 30)
    for cloud, methods in [
        (noise, ["qda", "lda"]),
        (white * rng.uniform(0.5, 2, d), ["qda", "lda", "naive-bayes", "diagonal"]),
        (white, ["qda", "diagonal", "isotropic", "minimum-distance"]),
    ]:
        X = (means + cloud).reshape(-1, d)
        first, *others = (discrim.fit(X, y, method).predict_proba(X) for method in methods)
        for posterior in others:
            assert_allclose(posterior, first, atol=1e-9)


@given(datasets)
def test_mahalanobis_minimum_distance_is_lda_with_equal_priors(data):
    X, y = (part[5:] for part in data)
    nearest = discrim.fit(X, y, "minimum-distance", metric="mahalanobis")
    assert_allclose(
        nearest.predict_proba(X), discrim.fit(X, y, "lda", priors="equal").predict_proba(X)
    )
    assert_array_equal(nearest.predict(X), nearest.distances(X).argmin(axis=1))
