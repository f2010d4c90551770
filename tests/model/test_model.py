import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import discrim
from discrim import DataError

from support import GAUSSIAN, blobs, oracle_gaussians, oracle_log_joint, quiet_fit

SIGMA = [[2, 1], [1, 2]]


def test_discriminants_of_two_classes_with_one_covariance():
    found = discrim.from_gaussians([[2, 3], [6, 5]], SIGMA).discriminants
    assert_allclose(found.w, [[1 / 3, 4 / 3], [7 / 3, 4 / 3]])
    assert_allclose([g.w0 for g in found], np.log(0.5) - np.array([7, 31]) / 3)
    assert not found[1].W.any()


@pytest.mark.parametrize(
    ("method", "options"),
    [(m, {}) for m in [*GAUSSIAN, "least-squares", "perceptron"]] + [("lda", {"rank": 1})],
)
def test_discriminants_give_the_scores(method, options):
    X, y = blobs()
    model = quiet_fit(X + 5, y, method, **options)
    values = np.column_stack(
        [np.sum(X @ W * X, axis=1) + X @ w + w0 for W, w, w0 in model.discriminants]
    )
    assert_allclose(np.diff(values), np.diff(model.scores(X)), atol=1e-9)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("method", GAUSSIAN)
@pytest.mark.parametrize("n_classes", [3, 40])
def test_distances_and_density(method, n_classes):
    X, y = blobs(20, n_classes=n_classes)
    model, (means, covariances, priors) = discrim.fit(X, y, method), oracle_gaussians(X, y, method)
    expected = np.hstack(
        [
            cdist(X, [m], "mahalanobis", VI=np.linalg.inv(c))
            for m, c in zip(means, covariances, strict=True)
        ]
    )
    assert_allclose(model.distances(X), expected, rtol=1e-9)
    assert model.distances(model.means).diagonal().max() < 1e-13
    assert_allclose(
        model.log_density(X), logsumexp(oracle_log_joint(X, means, covariances, priors), axis=1)
    )


@pytest.mark.parametrize("method", ["lda", "qda", "least-squares"])
def test_canonical_scores_are_white_within_and_ordered_between(method):
    X, y = (part[:333] for part in blobs(d=6, n_classes=4))
    scores = quiet_fit(X, y, method).transform(X)
    means = np.array([scores[y == k].mean(axis=0) for k in range(4)])
    within, between = scores - means[y], means[y].T @ means[y]
    assert_allclose(within.T @ within / (len(y) - 4), np.eye(3), atol=1e-10)
    assert_allclose(between, np.diag(np.sort(np.diag(between))[::-1]), atol=1e-8)
    assert (means[0] < 0).all()


def test_priors_move_only_the_scores():
    X, y = blobs()
    model = discrim.fit(X, y, "lda")
    other = model.with_priors({2: 7, 0: 1, 1: 2})
    assert_allclose(other.scores(X) - model.scores(X), np.tile(np.log([0.3, 0.6, 2.1]), (300, 1)))
    assert_array_equal(other.transform(X), model.transform(X))
    assert_allclose(other.scores(X), discrim.fit(X, y, "lda", priors=[1, 2, 7]).scores(X))


@pytest.mark.parametrize(
    "costs",
    [[[0, 1, 9], [4, 0, 1], [1, 30, 0]], [[0, 5, 5], [1, 0, 1], [3, 3, 1]], np.zeros((3, 3))],
)
def test_costs_give_the_least_expected_cost(costs):
    X, y = blobs(apart=0.7)
    model = discrim.fit(X, y, "qda")
    costly, expected = model.with_costs(costs), (model.predict_proba(X) @ costs).argmin(axis=1)
    assert_array_equal(costly.predict(X), expected)
    assert_array_equal(costly.classify(X).label, expected)
    assert_array_equal(costly.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
def test_samples_follow_the_model(method):
    model = discrim.fit(*blobs(), method, priors=[0.2, 0.3, 0.5])
    X, y = model.sample(100_000, seed=1)
    assert_allclose(np.bincount(y) / len(y), model.priors, atol=0.01)
    assert_allclose(X[y == 2].mean(axis=0), model.means[2], atol=0.03)
    assert_allclose(np.cov(X[y == 2].T), oracle_gaussians(*blobs(), method)[1][2], atol=0.04)
    assert_array_equal(X, model.sample(100_000, seed=1)[0])
    assert np.bincount(model.sample([2, 0, 5])[1]).tolist() == [2, 0, 5]


def test_parameters_follow_their_classes_into_sorted_order():
    model = discrim.from_gaussians([0, 10], [1, 4], priors=[0.9, 0.1], classes=["b", "a"])
    assert model.classes.tolist() == ["a", "b"]
    assert_allclose(model.priors, [0.1, 0.9])
    assert_allclose(model.distances([[2]]), [[4, 2]])
    assert discrim.from_templates([[0, 0], [5, 5]], classes=[9, 3]).predict([[1, 1]]) == [9]


@pytest.mark.parametrize(
    ("means", "covariance", "words"),
    [
        ([[0, 0], [1, 1]], [[1, 2], [2, 1]], "positive definite"),
        ([[0, 0], [1, 1]], [SIGMA, [[1, 1], [1, 1]]], "class 1 is not positive"),
        ([[0, 0], [1, 1]], [[2, 1], [0, 2]], "symmetric"),
        ([[0, 0], [1, 1]], np.eye(3), "2 × 2"),
        ([[0, 0]], SIGMA, "two classes"),
        ([[0, np.nan], [1, 1]], SIGMA, "means"),
        ([[0], [1, 1]], SIGMA, "means"),
    ],
)
def test_bad_parameters(means, covariance, words):
    with pytest.raises(DataError, match=words):
        discrim.from_gaussians(means, covariance)


def test_a_function_as_the_metric():
    X, y = blobs()
    model = discrim.fit(X, y, "minimum-distance", metric=lambda a, b: np.sum(np.abs(a - b) ** 3))
    expected = cdist(X, model.means, "minkowski", p=3) ** 3
    assert_allclose(model.distances(X), expected)
    assert_array_equal(model.predict(X), expected.argmin(axis=1))


def test_a_rule_without_probabilities_invents_none():
    X, y = blobs()
    for model in (discrim.fit(X, y, "least-squares"), discrim.from_templates(X[:3])):
        for call in (model.predict_proba, model.log_density, model.with_priors, model.sample):
            with pytest.raises(DataError, match="no probability model"):
                call(X)
        assert np.isnan(model.classify(X).probability).all()


def test_a_model_is_immutable_and_pickles_without_its_caches(backend):
    X, y = blobs()
    model = discrim.fit(X, y, "qda")
    size = len(pickle.dumps(model))
    model.classify(X, reject=0.01)
    assert len(pickle.dumps(model)) < 1.2 * size
    assert_array_equal(pickle.loads(pickle.dumps(model)).scores(X), model.scores(X))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.priors = None
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(model)).means[0] = 0


def test_no_rows_give_empty_answers():
    model, nothing = discrim.fit(*blobs(), "lda"), np.empty((0, 4))
    for name, shape in [
        ("predict", (0,)),
        ("predict_proba", (0, 3)),
        ("typicality", (0, 3)),
        ("log_density", (0,)),
    ]:
        assert getattr(model, name)(nothing).shape == shape
    assert len(model.classify(nothing).to_frame()) == 0


def test_the_summary_shows_labels_as_text():
    X, y = blobs()
    text = str(discrim.fit(X, np.array(["a", "b\x1b[2J", "c"])[y], "lda", shrinkage=0.5))
    assert text.startswith("lda (shrinkage 0.5): 3 classes, 4 features, fitted on 300 rows")
    assert r"b\x1b[2J" in text
