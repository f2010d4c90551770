import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

import discrim
from discrim import DataError, DataWarning
from discrim.methods import perceptron

from support import blobs, quiet_fit


def difference(model, X):
    return np.diff(model.scores(X))[:, 0]


@pytest.mark.parametrize("ridge", [0, 25.0])
@pytest.mark.parametrize("far", [0, 1e5])
def test_least_squares_is_regression_on_indicators(ridge, far):
    X, y = blobs(n_classes=4)
    X[y == 3] += far
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    expected = Ridge(ridge, solver="svd").fit(X, np.eye(4)[y], weights).predict(X)
    assert_allclose(
        quiet_fit(X, y, "least-squares", ridge=ridge, sample_weight=weights).scores(X),
        expected,
        atol=1e-8,
    )


def test_two_class_least_squares_fits_plus_and_minus_one():
    X, y = (part[:150] for part in blobs(n_classes=2))
    design = np.c_[np.ones(len(y)), X]
    assert_allclose(
        difference(discrim.fit(X, y, "least-squares"), X),
        design @ np.linalg.lstsq(design, 2.0 * y - 1)[0],
    )


@pytest.mark.parametrize("method", ["exact", "least-squares"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1, 1e6)])
def test_one_row_more_than_features_is_fitted_exactly(method, scale, shift):
    X, y = scale * np.random.default_rng(0).normal(size=(5, 4)) + shift, np.array([0, 1, 1, 0, 1])
    assert_allclose(difference(discrim.fit(X, y, method), X), 2 * y - 1, atol=1e-7)


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [
        ([[0, 0], [1, 1], [2, 2]], [0, 1, 1], "affinely independent.*only 1 of 2"),
        (np.array([[0, 0], [0.1, 0.3], [0.2, 0.6]]) + 1e6, [0, 1, 1], "affinely independent"),
        ([[0, 5], [1, 5], [3, 5]], [0, 1, 1], "affinely independent"),
        ([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 1, 1, 0], "3 rows for 2 features, but there are 4"),
        ([[0, 0], [1, 0], [0, 1]], [0, 1, 2], "two classes"),
    ],
)
def test_exact_says_what_is_wrong(X, y, words):
    with pytest.raises(DataError, match=words):
        discrim.fit(X, y, "exact")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("apart", "epochs"), [(2.0, 500), (0.3, 6)])
def test_the_perceptron_is_the_rule_as_taught(order, apart, epochs):
    X, y = blobs(30, 11, 2, apart=apart)
    start = 0.01 * np.random.default_rng(3).standard_normal((2, 12))
    w, history, errors = start[1] - start[0], [], []
    while len(errors) < epochs and errors[-1:] != [0]:
        errors.append(0)
        for x, d in zip(X, 2 * y - 1, strict=True):
            if d * (w[:-1] @ x + w[-1]) <= 0:
                w, errors[-1] = w + 0.3 * d * np.append(x, 2.5), errors[-1] + 1
            history.append(w)
    w = np.mean(history, axis=0) if errors[-1] else w
    options = {"rate": 0.3, "bias_rate": 2.5, "max_epochs": epochs, "standardize": False, "seed": 3}
    model = quiet_fit(np.asarray(X, order=order), y, "perceptron", **options)
    assert model.epoch_errors.tolist() == errors
    assert_allclose(difference(model, X), X @ w[:-1] + w[-1])


@pytest.mark.parametrize("n_classes", [2, 3, 20])
def test_the_perceptron_learns_the_same_however_the_rows_lie(n_classes, monkeypatch):
    X, y = blobs(11, 77, n_classes, apart=0.05)
    X[np.abs(X) < 0.5] = 0
    first, *others = (
        quiet_fit(rows, y, "perceptron", max_epochs=3) for rows in (X, X.copy("F"), csr_array(X))
    )
    monkeypatch.setattr(perceptron, "has_room_for", lambda _: False)
    for model in (*others, quiet_fit(X.copy("F"), y, "perceptron", max_epochs=3)):
        assert model.epoch_errors.tolist() == first.epoch_errors.tolist()
        assert_allclose(model.scores(X), first.scores(X), atol=1e-9)


def test_the_perceptron_keeps_good_weights_on_sorted_overlapping_classes():
    X, y = blobs(1000, apart=0.8)
    X, y = X[np.argsort(y)], np.sort(y)
    with pytest.warns(DataWarning, match="did not converge"):
        model = discrim.fit(X, y, "perceptron")
    assert np.mean(model.predict(X) == y) > np.mean(discrim.fit(X, y, "lda").predict(X) == y) - 0.02


def test_the_standardized_perceptron_ignores_units():
    X, y = blobs(apart=3)
    units = np.array([2.0**-30, 1, 2.0**30, 4])
    plain, scaled = quiet_fit(X, y, "perceptron"), quiet_fit(X * units, y, "perceptron")
    assert_array_equal(plain.epoch_errors, scaled.epoch_errors)
    assert_allclose(scaled.discriminants.w * units, plain.discriminants.w)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("knn", {}, "no method 'knn'"),
        ("qda", {"rank": 1}, "rank does not apply to qda. It is for lda"),
        ("lda", {"shrinkag": 1}, "no option 'shrinkag'"),
        ("lda", {"shrinkage": 1.5}, "from 0 to 1"),
        ("lda", {"shrinkage": np.nan}, "from 0 to 1"),
        ("lda", {"rank": 3}, "at most 2"),
        ("lda", {"sample_weight": -np.ones(300)}, "not negative"),
        ("minimum-distance", {"priors": [1, 2, 3]}, "priors does not apply"),
        ("minimum-distance", {"metric": "hamming"}, "metric must be"),
        ("least-squares", {"priors": "equal"}, "priors does not apply"),
        ("perceptron", {"sample_weight": np.ones(300)}, "no sample_weight"),
    ],
)
def test_an_option_that_does_not_apply_is_an_error(method, options, words):
    with pytest.raises(DataError, match=words):
        discrim.fit(*blobs(), method, **options)
