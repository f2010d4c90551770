"""`preprocess="power"` and `preprocess="snv"`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import discrim
from discrim import DataError

RNG = np.random.default_rng(0)
y = np.arange(900) % 3
LATENT = RNG.normal(size=(900, 3)) + np.eye(3)[y] * 2
SKEWED = np.exp(1.5 * LATENT)


def test_power_undoes_a_lognormal_skew_in_any_unit():
    best = discrim.cross_validate(LATENT, y, "lda").accuracy
    assert discrim.cross_validate(SKEWED, y, "lda").accuracy < best - 0.1
    assert discrim.cross_validate(SKEWED, y, "lda", preprocess="power").accuracy > best - 0.01
    rescaled = SKEWED * [1e-9, 1, 1e12]
    first, second = (discrim.fit(X, y, "lda", preprocess="power") for X in (SKEWED, rescaled))
    assert_allclose(first.predict_proba(SKEWED), second.predict_proba(rescaled), atol=1e-9)


def test_power_is_that_of_scipy_and_leaves_gaussian_classes_alone():
    X = np.column_stack([LATENT[:, 0] + 9 * (y == 0), SKEWED[:, 1], -np.exp(LATENT[:, 2] / 2)])
    (step,) = discrim.fit(X, y, "lda", preprocess="power").preprocess
    assert_allclose(step.power[:2], [1, 0], atol=0.11)
    assert step.power[2] > 1.3
    scaled = (X - step.origin) / step.unit
    expected = np.column_stack(list(map(stats.yeojohnson, scaled.T, step.power)))
    assert_allclose(step.transform(X), stats.zscore(expected), atol=1e-9)
    assert_allclose(step.inverse(step.transform(X)), X, rtol=1e-8)


def test_the_density_after_a_power_integrates_to_one_and_matches_the_samples():
    model = discrim.fit(np.exp(LATENT[:, :1] / 2), y, "qda", preprocess="power")
    grid = np.linspace(-5, 80, 20_000)
    cdf = integrate.cumulative_trapezoid(np.exp(model.log_density(grid[:, None])), grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    drawn = model.sample(2000, seed=0)[0][:, 0]
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, cdf)).pvalue > 0.01


@pytest.mark.parametrize("preprocess", ["power", "snv"])
def test_an_iterator_of_frames_gives_the_same_model(preprocess):
    frame = pd.DataFrame(SKEWED, columns=list("abc")).assign(site=["u", "v"] * 450)
    batches = ((frame[i : i + 200], y[i : i + 200]) for i in range(0, 900, 200))
    options = {"method": "lda", "shrinkage": 0.1, "preprocess": preprocess}
    whole, streamed = discrim.fit(frame, y, **options), discrim.fit(batches, **options)
    assert whole.derived.names[2:] == (f"{preprocess}(c)", "site=v")
    restored = pickle.loads(pickle.dumps(streamed))
    assert_allclose(restored.predict_proba(frame), whole.predict_proba(frame), atol=1e-9)


def test_snv_is_each_row_standardized_so_gain_and_offset_do_not_matter():
    spectra = RNG.normal(size=(900, 12)) + np.sin(np.arange(12) * (1 + y[:, None]))
    standardized = stats.zscore(spectra, axis=1, ddof=1)
    expected = discrim.fit(standardized, y, "diagonal").predict_proba(standardized)
    model = discrim.fit(spectra, y, "diagonal", preprocess="snv")
    distorted = spectra * RNG.uniform(0.5, 2, (900, 1)) + RNG.normal(size=(900, 1))
    assert_allclose(model.predict_proba(distorted), expected, atol=1e-9)
    assert not model.design_matrix(np.full((1, 12), 0.1)).dense().any()


def test_refusals():
    model = discrim.fit(SKEWED, y, "diagonal", preprocess="snv")
    for call, words in [
        (lambda: model.log_density(SKEWED), "no density"),
        (lambda: model.sample(2), "cannot be inverted"),
        (
            lambda: model.predict([[1, np.inf, 2]]),
            r"infinite value, inf, at row 0, column 'snv\(x2",
        ),
        (lambda: discrim.update(model, SKEWED, y), "Fit all the rows together"),
        (lambda: discrim.fit(SKEWED[:, :2], y, "lda", preprocess="snv"), "at least three"),
        (
            lambda: discrim.fit(model.moments, method="diagonal", preprocess="power"),
            "needs the rows",
        ),
    ]:
        with pytest.raises(DataError, match=words):
            call()
