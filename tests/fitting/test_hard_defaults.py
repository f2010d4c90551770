"""`auto` and the remedies on data that misleads: rare levels, few rows, dead columns, spectra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import discrim
from discrim.covariance.shrinkage_path import ShrinkagePath
from discrim.data.matrix import as_matrix

from support import blobs, data_file

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


def one_hot(n, seed, n_rare=0):
    """Thirty factors of four levels. The first rows of class 0 have a fifth in half of them."""
    shares = np.random.default_rng(0).dirichlet(np.full(4, 8), (3, 30))
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    levels = (rng.random((n, 30, 1)) > shares.cumsum(axis=2)[y]).sum(axis=2)
    levels[: 3 * n_rare : 3][rng.random((n_rare, 30)) < 0.5] = 4
    return np.eye(5)[levels].reshape(n, -1), y


def test_auto_delivers_the_error_that_it_claims():
    train, test = one_hot(1200, 1, n_rare=2), one_hot(6000, 2)
    model = discrim.fit(*train)
    assert 1 - accuracy(model, *test) == pytest.approx(model.info.held_out_error.error, abs=0.025)
    assert accuracy(model, *test) > accuracy(discrim.fit(*train, "lda"), *test) - 0.01


@pytest.mark.parametrize("pooling", [0.5, 1])
def test_the_path_equals_the_fit_on_collinear_columns(pooling):
    (X, y), new = one_hot(300, 1, n_rare=2), one_hot(9, 2)[0]
    path = ShrinkagePath(discrim.Moments.of(X, y), as_matrix(new), True)
    model = discrim.fit(X, y, "rda", pooling=pooling, shrinkage=0.1)
    found = softmax(path.scores(pooling, np.array([0.1]))[0].T, axis=1)
    assert_allclose(found, model.predict_proba(new), atol=1e-8)


def test_the_claimed_error_on_noise_is_that_of_chance():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    claims = [discrim.fit(rng.normal(size=(40, 30)), y).info.held_out_error for _ in range(15)]
    assert np.mean([claim.error for claim in claims]) > 0.44


def test_auto_chooses_alike_however_grouped_rows_are_cut():
    (X, y), groups = blobs(120, apart=0.5), np.arange(360) // 3
    parts = [(X[i::4], y[i::4], None, groups[i::4]) for i in range(4)]
    assert discrim.fit(parts).ranking == discrim.fit(X, y, groups=groups).ranking


@pytest.fixture(scope="module")
def intents():
    """Training and test rows of ten classes of sentence embeddings, with three dead columns."""
    with np.load(data_file("wide/banking77.npz")) as file:
        X, y, train = file["X"], file["y"], file["split"] == "train"
    kept = np.isin(y, np.unique(y)[::8])
    return X[kept & train], y[kept & train], X[kept & ~train], y[kept & ~train]


@pytest.mark.parametrize("n", [2, 3])
def test_few_rows_do_as_well_as_the_nearest_mean_and_claim_nothing(intents, n):
    X, y, *test = intents
    rows = np.concatenate([np.flatnonzero(y == label)[:n] for label in np.unique(y)[:6]])
    test = [part[np.isin(test[1], y[rows])] for part in test]
    model, nearest = (discrim.fit(X[rows], y[rows], m) for m in ("auto", "minimum-distance"))
    assert accuracy(model, *test) > accuracy(nearest, *test) - 0.03
    assert "erred" not in repr(model)


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes", "least-squares", "perceptron"])
def test_dead_columns_get_no_weight(intents, method):
    X, y, new, labels = intents
    model = discrim.fit(X, y, method)
    low, step = new.min(axis=1, keepdims=True), np.ptp(new, axis=1, keepdims=True) / 255
    for changed in (new + 1e-9, low + step * np.round((new - low) / step)):
        assert accuracy(model, changed, labels) > accuracy(model, new, labels) - 0.01


def test_a_telling_column_in_tiny_units_is_not_dead():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 40))
    X[:, 3] = 1e-9 * (X[:, 3] + 6 * y)
    assert accuracy(discrim.fit(X, y, "lda"), X, y) > 0.98


@pytest.mark.parametrize("method", ["lda", "qda", "auto"])
def test_directions_that_hold_only_decimal_rounding_get_no_weight(method):
    X, y = blobs(60, 6, apart=2)
    X = (X - X.mean(axis=1, keepdims=True)) / 10
    model = discrim.fit(X.round(8), y, method)
    assert_array_equal(model.predict(X.round(4)), model.predict(X.round(8)))


@pytest.mark.parametrize("method", ["lda", "auto"])
def test_spectra_get_the_slight_shrinkage_that_they_need(method):
    frame = pd.read_csv(data_file("studies/mayonnaise.csv.gz"))
    y, groups = frame.pop("oil.type"), frame.pop("sample")
    assert discrim.cross_validate(frame, y, method, groups=groups).accuracy > 0.96


def test_a_singular_class_does_not_bias_the_others():
    frame = pd.read_csv(data_file("studies/fruit.csv.gz"))
    y = frame.pop("cultivar")
    assert discrim.cross_validate(frame, y, "qda").accuracy > 0.9


def test_auto_on_hyperspectral_pixels():
    with np.load(data_file("wide/indian_pines.npz")) as file:
        X, y, train = file["X"], file["y"], file["split"] == "train"
    decisions = discrim.fit(X[train], y[train]).classify(X[~train], reject=0.01)
    assert np.mean(decisions.label == y[~train]) > 0.74
    assert abs(np.mean(decisions.probability - (decisions.label == y[~train]))) < 0.06
    assert np.mean(decisions.status == "rejected") < 0.015
