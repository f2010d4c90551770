"""The calibration of probabilities, and how priors and costs act on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import discrim
from discrim.model.calibration import fit_probability_calibration

from support import blobs


def probabilities(calibration, scores):
    return softmax(-calibration.log_odds(scores.max(axis=1, keepdims=True) - scores), axis=1)


@pytest.mark.parametrize(("temperature", "compression"), [(1, 0), (5, 0), (0.5, 0), (1, 0.25)])
def test_a_planted_map_is_recovered(temperature, compression):
    rng = np.random.default_rng(0)
    logits = 2.5 * rng.normal(size=(20_000, 4))
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    gaps = temperature * (logits.max(axis=1, keepdims=True) - logits)
    scores = -np.expm1(compression * gaps) / compression if compression else -gaps
    found = fit_probability_calibration(scores, codes, None, np.full(4, 0.25))
    assert_allclose(probabilities(found, scores), softmax(logits, axis=1), atol=0.02)


@pytest.mark.parametrize("n", [4, 40, 4000])
@pytest.mark.parametrize("gap", [100.0, 1e9])
def test_rows_without_an_error_give_the_rule_of_succession(n, gap):
    codes = np.arange(n) % 2
    scores = gap * np.eye(2)[codes]
    found = fit_probability_calibration(scores, codes, None, np.full(2, 0.5))
    assert 1 - probabilities(found, scores)[0, 0] == pytest.approx(1 / (n + 2), rel=0.5)


def test_scores_that_are_always_wrong_give_even_odds_in_the_same_order():
    codes = np.arange(200) % 2
    scores = 50 * np.eye(2)[1 - codes]
    found = fit_probability_calibration(scores, codes, None, np.full(2, 0.5))
    assert 0.5 < probabilities(found, scores)[0, 1] < 0.51


def test_costs_given_to_fit_are_those_of_with_costs():
    (X, y), costs = blobs(apart=0.5), [[0, 1, 9], [1, 0, 1], [5, 2, 0]]
    expected = discrim.fit(X, y, "lda").with_costs(costs).predict(X)
    assert_array_equal(discrim.fit(X, y, "lda", costs=costs).predict(X), expected)
    moments = discrim.Moments.of(X, y)
    assert_array_equal(discrim.fit(moments, method="lda", costs=costs).predict(X), expected)


def overconfident(n_classes, seed=0):
    """A calibrated naive Bayes model of heavy-tailed, repeated columns, and new rows."""
    rng, y = np.random.default_rng(seed), np.arange(6000) % n_classes
    X = np.tile(rng.standard_t(3, (6000, 2)) + 1.5 * np.c_[y, y % 2], 3)
    return discrim.fit(X[:3000], y[:3000], "diagonal", calibrate=True), X[3000:], y[3000:]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_calibration_makes_confidence_match_accuracy_and_keeps_the_labels(n_classes):
    model, X, y = overconfident(n_classes)
    raw, labels = model.with_policy(probabilities=None), model.predict(X)
    assert raw.predict_proba(X).max(axis=1).mean() > np.mean(labels == y) + 0.08
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(
        np.mean(labels == y), abs=0.03
    )
    assert_array_equal(labels, raw.predict(X))
    assert_array_equal(labels, model.predict_proba(X).argmax(axis=1))
    terms = model.discriminants
    assert_array_equal(labels, (X @ terms.w.T + terms.w0).argmax(axis=1))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_priors_and_costs_act_on_the_calibrated_probabilities(n_classes):
    model, X, _ = overconfident(n_classes)
    priors, posteriors = np.arange(1.0, n_classes + 1) ** 2, model.predict_proba(X)
    expected = posteriors * priors / (posteriors @ priors)[:, None]
    shifted = model.with_priors(priors)
    assert_allclose(shifted.predict_proba(X), expected, atol=1e-12)
    assert_array_equal(shifted.predict(X), expected.argmax(axis=1))
    assert_array_equal(shifted.classify(X).label, expected.argmax(axis=1))
    costs = np.random.default_rng(0).uniform(1, 9, (n_classes,) * 2) * (1 - np.eye(n_classes))
    assert_array_equal(model.with_costs(costs).predict(X), (posteriors @ costs).argmin(axis=1))


def test_the_boundary_and_the_coefficients_follow_priors_set_after_calibration():
    model, X, _ = overconfident(2)
    model = model.with_priors([1, 4])
    terms = model.discriminants
    w, constant = terms.w[1] - terms.w[0], terms.w0[1] - terms.w0[0]
    on_boundary = X[:20] - np.outer((X[:20] @ w + constant) / (w @ w), w)
    assert_allclose(model.predict_proba(on_boundary), 0.5, atol=1e-9)
    assert_allclose(discrim.boundary(model, 0, 1)(on_boundary), 0, atol=1e-9)


def test_merging_and_updating_keep_the_calibration():
    (first, X, y), second = overconfident(4), overconfident(4, seed=1)[0]
    for model in discrim.merge([first, second]), discrim.update(first, X, y):
        assert np.abs(model.predict_proba(X) - first.predict_proba(X)).mean() < 0.02
        confidence = model.predict_proba(X).max(axis=1).mean()
        assert confidence == pytest.approx(np.mean(model.predict(X) == y), abs=0.03)
