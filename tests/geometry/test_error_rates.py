from math import log

import numpy as np
import pytest
from scipy import integrate, stats

import discrim
from discrim import DataError, bayes_error, expected_error, from_gaussians
from discrim.geometry.chi_square import probability_positive

from support import blobs, quiet_fit

EXERCISE = [[2, 3], [6, 5]], [[2, 1], [1, 2]]


def close(rate, expected, most):
    return abs(rate.value - expected) <= rate.tolerance <= most


def test_the_exercise():
    truth = from_gaussians(*EXERCISE)
    assert close(bayes_error(truth), 0.078649603525143, 1e-12)
    assert close(
        expected_error(discrim.from_templates(EXERCISE[0]), truth), 0.090724603860710, 1e-12
    )
    assert float(bayes_error(truth.with_priors([0.8, 0.2]))) == pytest.approx(
        0.058290462794, abs=1e-12
    )
    assert str(bayes_error(truth)) == "0.0786496"


def test_costs_change_the_expected_error_but_not_the_bayes_error():
    truth = from_gaussians(*EXERCISE)
    wary = truth.with_costs([[0, 4], [1, 0]])
    assert bayes_error(wary) == bayes_error(truth)
    tails = stats.norm.sf((2 + np.array([1, -1]) * log(2)) / 2**0.5)
    assert close(expected_error(wary, truth), tails.mean(), 1e-12)


@pytest.mark.parametrize("d", [1, 2, 3, 10, 200])
@pytest.mark.parametrize("ratio", [1 + 1e-6, 2, 1e6])
def test_concentric_spheres_follow_the_chi_square(d, ratio):
    radius = d * log(ratio) / (1 - 1 / ratio)
    expected = (stats.chi2.sf(radius, d) + stats.chi2.cdf(radius / ratio, d)) / 2
    assert close(bayes_error(from_gaussians(np.zeros((2, d)), [1, ratio])), expected, 1e-8)


def chance_in_one_variable(square, slope, constant):
    if square == 0:
        return stats.norm.cdf(constant / abs(slope))
    discriminant = slope**2 - 4 * square * constant
    if discriminant <= 0:
        return float(square > 0)
    half = -(slope + np.copysign(discriminant**0.5, slope)) / 2
    between = abs(stats.norm.cdf(half / square) - stats.norm.cdf(constant / half))
    return 1 - between if square > 0 else between


def test_the_generalized_chi_square_in_one_variable():
    rng = np.random.default_rng(0)
    for square, slope, constant in rng.normal(size=(120, 3)) * 10 ** rng.uniform(-6, 2, (120, 3)):
        chance, error = probability_positive(np.array([square]), np.array([slope]), constant)
        assert chance == pytest.approx(chance_in_one_variable(square, slope, constant), abs=1e-10)
        assert error < 1e-9


@pytest.mark.parametrize(
    ("squares", "slopes", "constant"),
    [
        ([1, -1], [0, 0], 0),
        ([1, 0], [0.5, 2], -1),
        ([-0.3, 1e-8], [1, 1e-3], 0.4),
        ([2, -0.01], [3, 1], 1),
    ],
)
def test_the_generalized_chi_square_in_two_variables(squares, slopes, constant):
    def given(z):
        rest = constant + z * (squares[1] * z + slopes[1])
        return np.exp(-z * z / 2) * chance_in_one_variable(squares[0], slopes[0], rest)

    kinks = np.roots([squares[1], slopes[1], constant - slopes[0] ** 2 / (4 * squares[0])]).real
    total = integrate.quad(given, -9, 9, points=kinks[abs(kinks) < 9], epsabs=1e-11, epsrel=0)[0]
    chance = probability_positive(np.array(squares, float), np.array(slopes, float), constant)[0]
    assert chance == pytest.approx(total / np.sqrt(2 * np.pi), abs=1e-10)


def test_a_tiny_error_keeps_its_relative_precision():
    chance = probability_positive(np.ones(3), np.zeros(3), -300)[0]
    assert chance == pytest.approx(stats.chi2.sf(300, 3), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("variances", "priors"),
    [(1, [0.3, 0.7]), (1, None), ([1, 2], [1, 2]), ([1, 2], [1, 9]), ([1, 2], [1, 0])],
)
def test_a_rule_that_always_gives_one_class_errs_by_the_other_prior(variances, priors):
    model = from_gaussians(np.zeros((2, 2)), variances, priors)
    assert close(bayes_error(model), model.priors.min(), 1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_the_sampled_tolerance_covers_the_truth(seed):
    """Between means on a line, the thresholds are the midpoints."""
    model = from_gaussians([[0, 0, 0], [2, 0, 0], [5, 0, 0]], 1)
    expected = 2 / 3 * (stats.norm.sf(1) + stats.norm.sf(1.5))
    for rate in (
        bayes_error(model, samples=1 << 14, seed=seed),
        expected_error(model, model, samples=1 << 14, seed=seed),
    ):
        assert close(rate, expected, 2e-3)
    assert bayes_error(model, samples=999, seed=seed) == bayes_error(model, samples=999, seed=seed)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "qda"},
        {"method": "least-squares"},
        {"method": "minimum-distance", "metric": "manhattan"},
    ],
)
def test_the_expected_error_is_the_share_of_mistakes(n_classes, options):
    X, y = blobs(n_classes=n_classes, apart=0.8)
    truth, model = (
        quiet_fit(X, y, "qda", priors=np.arange(1, n_classes + 1)),
        quiet_fit(X[:40], y[:40], **options),
    )
    rows, labels = truth.sample(40_000, seed=0)
    rate = expected_error(model, truth, samples=1 << 14)
    assert rate.value == pytest.approx(np.mean(model.predict(rows) != labels), abs=0.012)
    assert rate.value > bayes_error(truth, samples=1 << 14).value


def test_the_error_survives_shift_and_units():
    X, y = blobs(n_classes=2)
    units = np.array([1e-6, 1, 1e3, 1e6])
    expected = bayes_error(quiet_fit(X, y, "qda")).value
    assert bayes_error(quiet_fit((X + 1e6) * units, y, "qda")).value == pytest.approx(
        expected, abs=1e-8
    )


def test_features_and_classes_are_matched_by_name():
    truth = from_gaussians(*EXERCISE, classes=["a", "b"], features=["u", "v"])
    swapped = from_gaussians([[5, 6], [3, 2]], EXERCISE[1], classes=["b", "a"], features=["v", "u"])
    assert close(expected_error(swapped, truth), 0.078649603525143, 1e-12)
    alone = from_gaussians([3, 5], 2, classes=["a", "b"], features=["v"])
    assert close(expected_error(alone, truth), stats.norm.sf(0.5**0.5), 1e-12)
    for arguments, words in [
        ((truth, alone), "lacks column 'u'"),
        ((from_gaussians(*EXERCISE), truth), "no class 'a'"),
        ((from_gaussians([0, 1], 1), from_gaussians(*EXERCISE)), "1 feature,"),
        ((truth, discrim.from_templates(EXERCISE[0])), "no probability model"),
    ]:
        with pytest.raises(DataError, match=words):
            expected_error(*arguments)
    with pytest.raises(DataError, match="samples must be"):
        bayes_error(truth, samples=0)
