"""Ordinary data that other tools refuse or silently get wrong, under default settings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits

import discrim
from discrim import DataError, DataWarning

from support import GAUSSIAN, blobs, oracle_posterior, quiet_fit

pytestmark = pytest.mark.usefixtures("backend")

UNIT_FREE = [
    ("diagonal", {}),
    ("naive-bayes", {}),
    ("lda", {}),
    ("lda", {"shrinkage": "auto"}),
    ("qda", {}),
    ("qda", {"shrinkage": 0.3}),
    ("rda", {"pooling": 0.5, "shrinkage": 0.1}),
    ("auto", {}),
]
BAYES = [*GAUSSIAN, "shrunken-centroids", "rda", "auto"]
ALL = [*BAYES, "minimum-distance", "least-squares", "perceptron"]


def posterior(X, y, method, **options):
    return quiet_fit(X, y, method, **options).predict_proba(X)


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize("method", BAYES)
def test_a_large_offset(method):
    X, y = blobs()
    assert_allclose(
        discrim.fit(X + 1.7e9, y, method).predict_proba(X + 1.7e9),
        posterior(X, y, method),
        atol=1e-5,
    )


@pytest.mark.parametrize(("method", "options"), UNIT_FREE)
@pytest.mark.parametrize("units", [[1e9, 1, 1, 1], [0.01] * 4, [1e-12, 1e12, 1, 3]])
def test_units(method, options, units):
    X, y = blobs()
    model = discrim.fit(X * units, y, method, **options)
    assert_allclose(model.predict_proba(X * units), posterior(X, y, method, **options), atol=1e-10)


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_breast_cancer_gets_the_textbook_answer(method):
    X, y = load_breast_cancer(return_X_y=True)
    expected = oracle_posterior(X / X.std(axis=0), y, method)
    assert_allclose(discrim.fit(X, y, method).predict_proba(X), expected, atol=1e-8)


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes", "auto"])
def test_digits(method):
    X, y = load_digits(return_X_y=True)
    with pytest.warns(DataWarning) as raised:
        model = discrim.fit(X[::2], y[::2], method)
    assert tuple(str(warning.message) for warning in raised) == model.notes
    assert accuracy(model, X[1::2], y[1::2]) > (0.85 if method == "naive-bayes" else 0.93)


def test_many_float32_rows_far_from_zero():
    X, y = blobs(100_000)
    X = (10_000 + 20 * X).astype(np.float32)
    model = discrim.fit(X, y, "qda")
    assert_allclose(model.means[1], X[y == 1].astype(float).mean(axis=0), rtol=1e-13)
    assert_array_equal(model.predict(X), oracle_posterior(X, y, "qda").argmax(axis=1))


@pytest.mark.parametrize("method", [*BAYES, "minimum-distance", "least-squares"])
@pytest.mark.parametrize("jitter", [0, 1e-16])
def test_a_constant_column_is_ignored(method, jitter):
    X, y = blobs()
    constant = 0.7 + jitter * np.random.default_rng(0).integers(-1, 2, len(y))
    with pytest.warns(DataWarning, match="column 4: constant"):
        model = discrim.fit(np.c_[X, constant], y, method)
    plain = quiet_fit(X, y, method)
    assert_allclose(model.scores(np.c_[X, 50 * X[:, 0]]), plain.scores(X), atol=1e-9)


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_column_that_is_a_sum_of_others(method, offset, dtype):
    X, y = blobs()
    X = (X + (offset if dtype == "f8" else offset / 1e4)).astype(dtype)
    wider = np.c_[X, X[:, 0] + X[:, 2]]
    with pytest.warns(DataWarning, match="column 4: a linear combination"):
        model = discrim.fit(wider, y, method)
    assert_allclose(model.predict_proba(wider), posterior(X, y, method), atol=1e-9)
    drawn, _ = model.sample(5, seed=0)
    assert_allclose(drawn[:, 4], drawn[:, 0] + drawn[:, 2], atol=1e-4)


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("d", [4, 32])
def test_float32_rows_that_sum_to_zero(method, d):
    X, y = blobs(d=d, apart=2 / d)
    X = X.astype(np.float32)
    X -= X.mean(axis=1, keepdims=True)
    assert_allclose(posterior(X, y, method), oracle_posterior(X[:, :-1], y, method), atol=1e-9)


@pytest.mark.parametrize("method", ["lda", "qda", "least-squares", "auto"])
@pytest.mark.parametrize(("noise", "dtype"), [(0.1, "f8"), (0, "f8"), (0.1, "f4")])
def test_signal_in_a_tiny_difference(method, noise, dtype):
    X, y = blobs(n_classes=2, apart=0)
    X[:, 1] = X[:, 0] + 1e-5 * (y + noise * X[:, 1])
    X = X.astype(dtype)
    assert accuracy(quiet_fit(X, y, method), X, y) == 1


@pytest.mark.parametrize("method", GAUSSIAN)
@pytest.mark.parametrize("far", [1e5, 1e8])
@pytest.mark.parametrize("which", [0, 2])
def test_one_far_class_leaves_the_others_apart(method, far, which):
    X, y = blobs()
    X[y == which] += far
    assert_allclose(
        discrim.fit(X, y, method).predict_proba(X), oracle_posterior(X, y, method), atol=1e-6
    )


@pytest.mark.parametrize("method", ["lda", "isotropic", "qda"])
def test_two_far_pairs_of_classes(method):
    X, y = blobs(n_classes=4)
    X[y >= 2] += 1e8
    assert_allclose(
        discrim.fit(X, y, method).predict_proba(X), oracle_posterior(X, y, method), atol=1e-6
    )


@pytest.mark.parametrize("method", BAYES)
@pytest.mark.parametrize("fill", [-9999, 1e8, -3.4e38])
def test_a_float32_class_of_fill_values(method, fill):
    X, y = blobs(apart=3)
    X[y == 2] = fill
    X = X.astype(np.float32)
    assert accuracy(quiet_fit(X, y, method), X, y) > 0.97


@pytest.mark.parametrize("method", [m for m in BAYES if m != "isotropic"])
def test_a_column_equal_to_the_label(method):
    X, y = blobs(apart=0.2)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(code=y)
    with pytest.warns(DataWarning, match="column 'code'.*leak"):
        model = discrim.fit(frame, y, method)
    assert accuracy(model, frame, y) == 1


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_a_combination_equal_to_the_label(method):
    X, y = blobs(apart=0.2)
    X = np.c_[X, X[:, 1] + y]
    with pytest.warns(DataWarning) as raised:
        model = discrim.fit(X, y, method)
    assert "columns 1, 4" in str(raised[0].message)
    assert accuracy(model, X, y) == 1


def _flat(X, y):
    X[y == 1, 2] = 0.3
    return X, y


def _collinear(X, y):
    X[y == 1, 2] = X[y == 1, 0]
    return X, y


def _keeping(count):
    return lambda X, y: (X[keep := (y != 1) | (np.cumsum(y == 1) <= count)], y[keep])


@pytest.mark.parametrize("spoil", [_flat, _collinear, _keeping(3), _keeping(1)])
def test_a_singular_class_is_shrunk_toward_the_pooled_covariance(spoil):
    X, y = spoil(*blobs(apart=4))
    with pytest.warns(DataWarning, match="covariance of class 1 is singular") as raised:
        model = discrim.fit(X, y, "qda")
    scatters = [np.cov(X[y == k].T, ddof=0) * np.sum(y == k) for k in range(3)]
    dof = np.sum(y == 1) - 1
    share = min(4 / (4 + dof), 0.5) if dof else 1
    expected = (1 - share) * scatters[1] / max(dof, 1) + share * sum(scatters) / (len(y) - 3)
    assert len(raised) == 1
    assert_allclose(model.estimate.covariance(1), expected, atol=1e-12)
    # The other classes are blended alike, unless the class has no covariance at all.
    share = share if dof else 0
    expected = (1 - share) * np.cov(X[y == 0].T) + share * sum(scatters) / (len(y) - 3)
    assert_allclose(model.estimate.covariance(0), expected)


@pytest.mark.parametrize("method", BAYES)
@pytest.mark.parametrize("spoil", [_flat, _keeping(3), _keeping(1)])
def test_no_class_is_ever_dropped(method, spoil):
    X, y = spoil(*blobs(apart=6))
    assert accuracy(quiet_fit(X, y, method), X[y == 1], 1) == 1


@pytest.mark.parametrize("method", [m for m in ALL if m != "shrunken-centroids"])
def test_one_row_in_every_class(method):
    X = np.array([[0.0, 1, 5], [4, 1, 2], [1, 7, 3]])
    assert_array_equal(quiet_fit(X, [0, 1, 2], method).predict(X), [0, 1, 2])


def _scarce(n, d):
    rng = np.random.default_rng(0)
    y = np.arange(n + 2000) % 2
    X = rng.normal(size=(len(y), d)) + 5 * y[:, None] / np.sqrt(d)
    return X[:n], y[:n], X[n:], y[n:]


@pytest.mark.parametrize("method", ["lda", "qda", "least-squares"])
def test_more_features_than_rows_shrinks(method):
    X, y, *test = _scarce(40, 100)
    with pytest.warns(DataWarning) as raised:
        model = discrim.fit(X, y, method)
    assert "shrunk" in str(raised[0].message)
    assert accuracy(model, *test) > 0.93


def test_barely_more_rows_than_features():
    X, y, *test = _scarce(52, 50)
    with pytest.warns(DataWarning, match='shrinkage="auto"'):
        textbook = discrim.fit(X, y, "lda")
    assert_allclose(
        textbook.predict_proba(test[0]), oracle_posterior(X, y, "lda", test[0]), atol=1e-6
    )
    assert accuracy(discrim.fit(X, y), *test) > 0.96


@pytest.mark.parametrize("method", ["isotropic", "diagonal", "lda", "shrunken-centroids"])
def test_equal_means_give_the_priors(method):
    half = np.random.default_rng(0).normal(size=(30, 4))
    X, y = np.vstack([half, -half, half[:10], -half[:10]]), np.repeat([0, 1], [60, 20])
    assert_allclose(discrim.fit(X, y, method).predict_proba(X), np.tile([0.75, 0.25], (80, 1)))


@pytest.mark.parametrize("method", BAYES)
def test_nothing_but_constants_gives_the_priors(method):
    X, y = np.ones((40, 2)), np.repeat([0, 1], [10, 30])
    assert_allclose(posterior(X, y, method), np.tile([0.25, 0.75], (40, 1)))


@pytest.mark.parametrize("method", ALL)
def test_refusals(method):
    X, y = blobs()
    for rows, labels, words in [
        (X, 0 * y, "one class"),
        (X[:0], y[:0], "no rows"),
        (X[:, :0], y, "no features"),
        (np.where(X > 3, np.inf, X), y, "infinite"),
        (X * 1e200, y, "too large"),
        (X, y[1:], "300 rows, but y has 299"),
        (X, X[:, 0], "measurement"),
        (X[:, 0], y, "two dimensions"),
        (X.astype(str), y, "real numbers"),
    ]:
        with pytest.raises(DataError, match=words):
            discrim.fit(rows, labels, method)


def test_a_far_row_of_negligible_weight():
    X, y = blobs()
    model = discrim.fit(
        np.vstack([[1e9] * 4, X]), [0, *y], "qda", sample_weight=[1e-40] + [1] * 300
    )
    assert_allclose(model.moments.matrices, discrim.Moments.of(X, y).matrices)


@pytest.mark.parametrize("method", ["qda", "auto"])
def test_wide_and_constant(method):
    assert_allclose(posterior(np.zeros((4, 40)), [0, 0, 1, 1], method), 0.5)


def test_priors():
    X, y = blobs()
    assert_allclose(discrim.fit(X, y, "lda", priors=[0.333] * 3).priors, 1 / 3)
    for method in ("lda", "qda", "auto"):
        model = discrim.fit(X, y, method, priors=[0, 0.5, 0.5])
        assert 0 not in model.predict(X)
        assert (model.predict_proba(X)[:, 0] == 0).all()
    for priors in (
        [-0.1, 0.6, 0.5],
        [np.nan, 0.5, 0.5],
        [0.5, 0.5],
        [0, 0, 0],
        {0: 1, 1: 1},
        "flat",
    ):
        with pytest.raises(DataError, match="priors"):
            discrim.fit(X, y, "lda", priors=priors)


@pytest.mark.parametrize("method", BAYES)
def test_weights(method):
    X, y = blobs()
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = discrim.fit(X.repeat(counts, axis=0), y.repeat(counts), method)
    assert_allclose(
        posterior(X, y, method, sample_weight=counts), repeated.predict_proba(X), atol=1e-10
    )
    shares = np.full(len(y), 1 / len(y))
    assert_allclose(
        posterior(X, y, method, sample_weight=shares), posterior(X, y, method), atol=1e-10
    )


@pytest.mark.parametrize("method", BAYES)
@pytest.mark.parametrize("size", [1, 7, 100])
def test_any_chunks_with_late_classes(method, size):
    X, y = blobs(40)
    order = np.argsort(-y)
    chunks = ((X[order[i : i + size]], y[order[i : i + size]]) for i in range(0, len(y), size))
    assert_allclose(
        discrim.fit(chunks, method=method).predict_proba(X), posterior(X, y, method), atol=1e-10
    )


@pytest.mark.parametrize("method", GAUSSIAN)
@pytest.mark.parametrize("far", [1e3, 1e9, 1e30])
def test_rows_far_from_every_class(method, far):
    X, y = blobs()
    model = discrim.fit(X, y, method)
    scores, logs = model.scores(X * far), model.predict_log_proba(X * far)
    assert_allclose(model.predict_proba(X * far).sum(axis=1), 1)
    assert_allclose(np.diff(logs), np.diff(scores), rtol=1e-6)
    assert logs.min() < -1000
    assert_array_equal(model.predict(X * far), logs.argmax(axis=1))


def test_the_same_near_tie_row_gets_one_label():
    X, y = blobs(d=23, n_classes=2)
    model = discrim.fit(X, y, "lda")
    middle = np.tile(model.means.mean(axis=0), (200, 1))
    for rows in (middle, middle.astype(np.float32), np.asfortranarray(middle)):
        assert set(model.predict(rows)) == {model.predict(rows[:1])[0]}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: y + 0.5,
        lambda y: y > 0,
        lambda y: pd.Categorical(np.array(["b", "a"])[y], ["b", "unused", "a"]),
        lambda y: pd.Series(y * 5, dtype="Int64"),
        lambda y: pd.Series(np.array(["nan", "None"])[y]),
        lambda y: pl.Series(np.array(["b", "a"])[y]).cast(pl.Categorical),
        lambda y: np.datetime64("2020-01-01") + y,
    ],
)
def test_labels_round_trip(wrap):
    X, y = blobs(n_classes=2, apart=30)
    assert discrim.fit(X, wrap(y), "lda").predict(X).tolist() == np.asarray(wrap(y)).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        [1.0, 2.0, np.nan, 1.0],
        ["a", "b", np.nan, "a"],
        ["a", "b", None, "a"],
        pd.Series(["a", "b", None, "a"]),
        pd.Series([1, 2, None, 1], dtype="Int64"),
        pd.Series([True, False, None, True], dtype="boolean"),
        pd.Categorical(["a", "b", None, "a"]),
        pl.Series(["a", "b", None, "a"]),
        pl.Series([1, 2, None, 1]),
        np.ma.masked_equal([1, 2, 3, 1], 3),
    ],
)
def test_a_missing_label_is_reported(labels):
    with pytest.raises(DataError, match="label is missing.*row 2"):
        discrim.fit(np.eye(4), labels, "lda")


def test_masked_means_missing():
    X, y = blobs()
    masked = np.ma.masked_array(X, np.arange(X.size).reshape(X.shape) == 21)
    with pytest.raises(DataError, match="missing.*row 5, column 1"):
        discrim.fit(masked, y, "lda")
    with pytest.raises(DataError, match="sample_weight is nan at row 5"):
        discrim.fit(X, y, "lda", sample_weight=masked[:, 1] * 0 + 1)
    assert discrim.fit(X, y, "lda").classify(masked).status[4:7].tolist() == ["ok", "partial", "ok"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_perceptron_far_from_the_origin(n_classes):
    X, y = blobs(n_classes=n_classes, apart=8)
    assert accuracy(discrim.fit(X + 1e6, y, "perceptron"), X + 1e6, y) == 1
    with pytest.warns(DataWarning, match="did not converge"):
        discrim.fit(X + 1e6, y, "perceptron", standardize=False)


def test_least_squares_warns_of_a_masked_class():
    X, y = blobs(apart=0)
    X += 8 * y[:, None]
    with pytest.warns(DataWarning, match="masks class 1"):
        model = discrim.fit(X, y, "least-squares")
    design = np.c_[np.ones(len(y)), X]
    assert_allclose(model.scores(X), design @ np.linalg.lstsq(design, np.eye(3)[y])[0], atol=1e-10)


def test_masking_is_found_among_rows_of_zero_weight():
    X, y = blobs(apart=0, n_classes=4)
    with pytest.warns(DataWarning, match="masks class 1"):
        discrim.fit(X + 8 * y[:, None], y, "least-squares", sample_weight=y < 3)


def test_covariances_beyond_memory_are_refused_before_they_are_allocated():
    X = np.broadcast_to(np.float32(1), (400_000, 200_000))
    with pytest.raises(DataError, match="GB of memory.*diagonal"):
        discrim.fit(X, np.arange(len(X)) % 2, "qda")
