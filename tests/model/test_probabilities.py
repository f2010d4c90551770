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
