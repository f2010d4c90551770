import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import discrim
from discrim.covariance.shrinkage_path import ShrinkagePath
from discrim.data.matrix import as_matrix

from support import blobs, quiet_fit

CORRELATED = 0.1 * np.eye(6) + 0.9


@pytest.mark.parametrize("d", [5, 50])
@pytest.mark.parametrize("pooling", [0, 0.5, 1])
def test_a_path_equals_one_fit_for_each_shrinkage(d, pooling):
    X, y = blobs(12, d, apart=0.2)
    X[y == 0, 1] = 2
    new, shrinkages = blobs(5, d, seed=1, apart=0.2)[0], np.array([0, 0.01, 0.5, 0.9])
    path = ShrinkagePath(discrim.Moments.of(X, y), as_matrix(new), True).scores(pooling, shrinkages)
    assert np.isnan(path[0]).any() == (d == 50)
    for scores, shrinkage in list(zip(path, shrinkages, strict=True))[d == 50 :]:
        model = quiet_fit(X, y, "rda", pooling=pooling, shrinkage=shrinkage)
        assert_allclose(softmax(scores.T, axis=1), model.predict_proba(new), atol=1e-9)


@pytest.mark.parametrize(
    ("covariance", "expected"),
    [(CORRELATED, {"lda"}), ([CORRELATED, np.eye(6)], {"qda"}), (np.eye(6), {"diagonal"})],
)
def test_auto_finds_the_structure(covariance, expected):
    truth = discrim.from_gaussians([np.zeros(6), np.eye(6)[0]], covariance)
    model = discrim.fit(*truth.sample(4000, seed=0))
    assert model.method in expected
    assert model.ranking[0].method == model.method


def test_auto_claims_no_more_than_it_delivers():
    truth = discrim.from_gaussians([np.zeros(20), np.full(20, 1.1)], 0.1 * np.eye(20) + 0.9)
    X, y = truth.sample(5000, seed=99)

    def overclaim(method):
        fits = (discrim.fit(*truth.sample(200, seed), method) for seed in range(10))
        return np.mean([(d := model.classify(X)).probability - (d.label == y) for model in fits])

    assert overclaim("auto") < 0.05
    assert overclaim("naive-bayes") > 0.2


def test_tuning_follows_the_priors():
    X, y = blobs(apart=0.5)
    assert (
        discrim.fit(X, y, priors=[0.98, 0.01, 0.01]).ranking[0].error
        < 0.03
        < discrim.fit(X, y).ranking[0].error
    )


def test_rda_tunes_only_what_is_not_given():
    X, y = blobs()
    assert {c.pooling for c in discrim.fit(X, y, "rda", pooling=0.3).ranking} == {0.3}
    assert {c.shrinkage for c in discrim.fit(X, y, "rda", shrinkage="auto").ranking} == {"auto"}
    with pytest.raises(discrim.DataError, match="moments hold none"):
        discrim.fit(discrim.Moments.of(X, y), method="rda", pooling=0.3)


@pytest.mark.parametrize("copies", [False, True])
def test_copies_and_groups_stay_in_one_fold(copies):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 30))[subject], subject % 2
    if copies:
        assert quiet_fit(X, y).ranking[0].error > 0.25
    else:
        X += 0.05 * rng.normal(size=X.shape)
        assert (
            quiet_fit(X, y).ranking[0].error
            < 0.05
            < 0.25
            < quiet_fit(X, y, groups=subject).ranking[0].error
        )


def test_large_data_gives_one_choice_however_it_is_cut():
    X, y = blobs(9000, apart=0.5)
    y[np.flatnonzero(y == 2)[30:]] = 1
    whole = discrim.fit(X, y)
    streamed = discrim.fit((X[i : i + 4000], y[i : i + 4000]) for i in range(0, len(y), 4000))
    assert_allclose([c[3:] for c in streamed.ranking], [c[3:] for c in whole.ranking], atol=1e-9)
    fixed = discrim.fit(X, y, whole.method, **whole.settings.options)
    assert_allclose(streamed.scores(X), fixed.scores(X), atol=1e-9)
    assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def ratings(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, n)
    return np.clip(np.round(0.8 * rng.normal(size=(n, 2)) + 2 + 1.5 * y[:, None]), 1, 5), y


def zero_inflated(n, seed):
    X, y = blobs(n // 2, 2, 2)
    return X * (np.random.default_rng(seed).random((n, 1)) > 0.3), y


@pytest.mark.parametrize("draw", [ratings, zero_inflated])
@pytest.mark.parametrize("n", [2000, 60_000])
def test_ties_are_separate_observations(draw, n):
    X, y = draw(n, 0)
    for seed in range(3):
        model = discrim.fit(X, y, seed=seed, calibrate=True)
        assert model.ranking[0].error == pytest.approx(np.mean(model.predict(X) != y), abs=0.015)
        assert np.mean(model.classify(X, reject=0.01).status == "rejected") < 0.015


def test_ratings_give_one_choice_however_they_are_cut():
    X, y = ratings(30_000, 0)
    whole, streamed = (
        discrim.fit(X, y),
        discrim.fit(zip(np.split(X, 100), np.split(y, 100), strict=True)),
    )
    assert streamed.ranking == whole.ranking


@pytest.mark.parametrize(("n_classes", "tried"), [(3, True), (600, False)])
def test_costly_candidates_are_passed_over(n_classes, tried):
    # A full covariance for each of 600 classes, in each fold, is beyond the budget of `auto`.
    X, y = blobs(3000 // n_classes, 100, n_classes)
    model = quiet_fit(X, y)
    correlated = [c for c in model.ranking if c.shrinkage != 1]
    assert any(c.pooling == 1 for c in correlated)
    assert any(c.pooling < 1 for c in correlated) == tried
    assert np.mean(model.predict(X) != y) < 0.01
