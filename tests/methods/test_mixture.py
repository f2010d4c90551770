"""Mixture discriminant analysis, against SciPy's densities and scikit-learn's EM."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import discrim


def checkerboard(n=800, seed=0):
    """Two classes of two clusters each, on opposite corners of a square, and a noisy column."""
    rng, corners = np.random.default_rng(seed), np.arange(n) % 4
    X = rng.normal(size=(n, 3)) @ [[1, 0.4, 0.5], [0, 1, 0], [0, 0, 1]]
    X[:, :2] += 6 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])[corners]
    return X, corners % 2


@cache
def fitted():
    return discrim.fit(*checkerboard(), "mixture")


def class_log_densities(model, row):
    """ln p(x | k) in the cells that are present, by SciPy."""
    mixtures, seen = model.estimate, ~np.isnan(row)
    parts = mixtures.components
    logs = np.log(mixtures.proportions) + [
        multivariate_normal(mean[seen], parts.covariance(c)[seen][:, seen]).logpdf(row[seen])
        for c, mean in enumerate(parts.means)
    ]
    return np.array([logsumexp(logs[mixtures.owners == k]) for k in range(2)])


def test_the_number_of_components_is_tuned():
    X, y = checkerboard(4000, seed=1)
    assert fitted().settings.components == 2
    assert np.mean(fitted().predict(X) == y) > 0.985


def test_it_repeats_for_a_seed_and_from_its_settings():
    X, y = checkerboard()
    again = discrim.fit(X, y, "mixture", **fitted().settings.options)
    assert_array_equal(again.scores(X), fitted().scores(X))
    first, second = (discrim.fit(X, y, "mixture", components=5, seed=3) for _ in range(2))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_densities_and_scores_are_exact_also_for_incomplete_rows(backend):
    X, model = checkerboard(40, seed=2)[0], fitted()
    X[::2, 0] = X[::3, 2] = np.nan
    X[1] = 500
    logs = np.array([class_log_densities(model, row) for row in X])
    assert_allclose(model.log_density(X), logsumexp(logs, axis=1, b=model.priors))
    assert_allclose(np.diff(model.scores(X)), np.diff(logs), atol=1e-8)
    uncalibrated = model.with_policy(probabilities=None)
    assert_allclose(uncalibrated.predict_proba(X), softmax(logs, axis=1), atol=1e-9)
    assert set(model.classify(X).status[::2]) == {"partial"}


def test_the_likelihood_is_that_of_scikit_learn():
    from sklearn.mixture import GaussianMixture

    (X, y), (new, labels) = checkerboard(6000), checkerboard(4000, seed=1)
    model = discrim.fit(X, y, "mixture", components=2)
    peer = GaussianMixture(2, random_state=0).fit(X[y == 0])
    ours = model.with_priors([1, 0]).log_density(new[labels == 0]).mean()
    assert ours > peer.score(new[labels == 0]) - 0.002


def test_samples_come_from_the_components():
    X, y = fitted().sample(4000, seed=0)
    truth = discrim.Moments.of(*checkerboard())
    assert_allclose(discrim.Moments.of(X, y).means, truth.means, atol=0.25)
    assert np.mean(fitted().predict(X) == y) > 0.985


def test_rejection_holds_its_level_and_finds_the_gap_between_components():
    rejected = fitted().classify(checkerboard(4000, seed=1)[0], reject=0.05).status == "rejected"
    assert 0.025 < rejected.mean() < 0.075
    assert fitted().typicality([[3, 3, 0]]).max() < 0.05


def test_it_fits_incomplete_rows_in_batches_and_is_saved(tmp_path):
    (X, y), (new, labels) = checkerboard(), checkerboard(1000, seed=1)
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    batches = ((X[i : i + 200], y[i : i + 200]) for i in range(0, 800, 200))
    model = discrim.fit(batches, method="mixture", components=2)
    discrim.save(model, tmp_path / "model.npz")
    assert_array_equal(discrim.load(tmp_path / "model.npz").scores(X), model.scores(X))
    assert np.mean(model.predict(new) == labels) > 0.98


def test_cross_validation_and_selection():
    X, y = checkerboard(200)
    assert discrim.cross_validate(X, y, "mixture", components=2, folds=3).accuracy > 0.95
    X[:, 2] += 5 * y
    assert discrim.fit(X, y, "mixture", components=2, select=True).info.selected[0] == 2


def test_few_rows_ties_and_wide_data():
    rng, y = np.random.default_rng(1), np.arange(40) % 2
    wide = rng.normal(size=(40, 300)) + y[:, None]
    assert_array_equal(discrim.fit(wide[:20], y[:20], "mixture").predict(wide[20:]), y[20:])
    tied = np.column_stack([y + np.arange(40) // 20 * 0.1, np.arange(40) % 3])
    assert_array_equal(discrim.fit(tied, y, "mixture", components=50).predict(tied), y)


def test_what_cannot_apply_is_refused_with_the_reason():
    model = fitted()
    with pytest.raises(discrim.DataError, match="neither linear nor quadratic"):
        _ = model.discriminants
    with pytest.raises(discrim.DataError, match="Fit all the rows together"):
        discrim.merge([model, model])
