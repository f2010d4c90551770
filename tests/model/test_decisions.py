import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import discrim
from discrim import DataError

from support import blobs, oracle_gaussians, quiet_fit

TRUTH = discrim.from_gaussians(20 * np.eye(3, 5), [np.eye(5), 4 * np.eye(5), np.eye(5) + 1])


def own_typicality(model, X, y):
    return model.typicality(X)[np.arange(len(y)), y]


def test_known_gaussians_use_chi_square():
    X, _ = TRUTH.sample(50, seed=0)
    assert_allclose(TRUTH.typicality(X), stats.chi2.sf(TRUTH.distances(X) ** 2, 5))


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_typicality_of_a_small_fit_is_uniform(method, unbiased):
    truth = TRUTH if method == "qda" else discrim.from_gaussians(TRUTH.means, np.eye(5) + 1)
    values = np.concatenate(
        [
            own_typicality(
                quiet_fit(*truth.sample([8, 15, 12], seed), method, unbiased=unbiased),
                *truth.sample(15, 9999 + seed),
            )
            for seed in range(400)
        ]
    )
    assert 0.005 < np.mean(values < 0.01) < 0.016
    assert stats.kstest(values, "uniform").statistic < 0.03


def test_calibration_holds_its_level_for_heavy_tails():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 40_000)
    X = 30 * y[:, None] + rng.standard_t(3, (len(y), 4)) * (1 + y[:, None])
    for method, options in [("naive-bayes", {}), ("minimum-distance", {"metric": "manhattan"})]:
        model = discrim.fit(X[:500], y[:500], method, **options)
        moments = discrim.Moments.of(X[:500], y[:500])
        with pytest.raises(DataError, match="saw no rows to calibrate"):
            discrim.fit(moments, method=method, **options).classify(X, reject=0.01)
        for calibrated in (
            model.calibrated(X[500:10_000], y[500:10_000]),
            discrim.fit(X[:10_000], y[:10_000], method, **options),
        ):
            rejected = own_typicality(calibrated, X[10_000:], y[10_000:]) < 0.01
            assert_allclose(
                np.bincount(y[10_000:], rejected) / np.bincount(y[10_000:]), 0.01, atol=0.006
            )


def test_auto_keeps_its_level_whatever_it_chooses():
    rates = []
    for seed in range(15):
        model = discrim.fit(*TRUTH.sample([50] * 3, seed))
        rates.append(
            np.mean(
                model.classify(TRUTH.sample(2000, 99 + seed)[0], reject=0.02).status == "rejected"
            )
        )
        assert model.classify([[50.0] * 5], reject=0.02).status == ["rejected"]
    assert 0.005 < np.mean(rates) < 0.025


@pytest.mark.parametrize("n_rare", [8, 30, 99])
def test_a_rare_wide_class_keeps_the_level(n_rare):
    truth = discrim.from_gaussians(30 * np.eye(3, 6), [1, 1, 9])
    members, rates = truth.sample([0, 0, 2000], 99)[0], []
    for seed in range(10):
        model = discrim.fit(*truth.sample([300, 300, n_rare], seed), "diagonal", calibrate=True)
        rates.append(np.mean(model.classify(members, reject=0.02).status == "rejected"))
        assert model.classify([[90.0] * 6], reject=0.02).status == ["rejected"]
    assert np.mean(rates) < 0.025
    with pytest.raises(DataError, match="none of classes 0, 1"):
        model.calibrated(members, [2] * 2000)


def test_calibration_follows_the_weights():
    X, y = TRUTH.sample([400] * 3, 0)
    weights = np.where(TRUTH.distances(X).min(axis=1) > 2.8, 20, 1)
    model = discrim.fit(X, y, "naive-bayes", sample_weight=weights, calibrate=True)
    assert 0.02 < np.average(own_typicality(model, X, y) < 0.1, weights=weights) < 0.11


def test_a_class_that_is_ruled_out_vouches_for_no_row():
    assert TRUTH.with_priors([0, 1, 1]).classify(TRUTH.means, reject=0.01).status.tolist() == [
        "rejected",
        "ok",
        "ok",
    ]


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("present", [[1, 2, 3, 4], [2, 3, 4], [0, 1, 3], [0, 1, 3, 4]])
def test_a_redundant_column_stands_in_for_a_missing_one(method, present):
    X, y = blobs()
    X = np.c_[X, X[:, 0] + X[:, 1]]
    decisions = quiet_fit(X, y, method).classify(np.where(np.isin(range(5), present), X, np.nan))
    assert_allclose(
        decisions.probability,
        quiet_fit(X[:, present], y, method).predict_proba(X[:, present]).max(axis=1),
    )


@pytest.mark.filterwarnings("ignore:Found .* stray value")  # The t distribution draws some.
@pytest.mark.parametrize("dof", [3, 1000])
def test_few_rows_keep_a_small_level_and_still_reject(dof):
    def draw(n, seed):
        y = np.arange(n) % 2
        return np.random.default_rng(seed).standard_t(dof, (n, 3)) + 40 * y[:, None], y

    models = [discrim.fit(*draw(30, seed), "diagonal", calibrate=True) for seed in range(60)]
    members = draw(2000, 99)[0]
    assert np.mean([m.classify(members, reject=0.01).status == "rejected" for m in models]) < 0.011
    for model in models:
        decisions = model.classify([[500.0, -500, 0]], reject=0.01)
        assert decisions.status == ["rejected"]
        assert decisions.typicality < 0.01


def test_classify_reports_the_greatest_typicality():
    X, y = (part[:250] for part in blobs())
    model = discrim.fit(X, y, "qda")
    rows = 3 * np.random.default_rng(0).normal(size=(5000, 4))
    decisions, expected = model.classify(rows, reject=0.05), model.typicality(rows).max(axis=1)
    assert_allclose(decisions.typicality, expected, rtol=1e-12)
    assert_array_equal(decisions.status == "rejected", expected < 0.05)
    assert_array_equal(
        model.classify(rows, max_distance=4).status == "rejected",
        model.distances(rows).min(axis=1) > 4,
    )


def test_top_classes_come_best_first():
    X, y = blobs(n_classes=6)
    model = discrim.fit(X, y, "lda", priors=[0, 1, 1, 0, 1, 1])
    decisions, posterior = model.classify(X, top=6), model.predict_proba(X)
    assert_array_equal(decisions.label, np.argsort(-posterior, axis=1, kind="stable"))
    assert_allclose(decisions.probability, -np.sort(-posterior, axis=1))
    assert model.classify(X, top=2).to_frame().columns[3:] == [
        "status",
        "predicted_2",
        "probability_2",
    ]


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes", "isotropic"])
def test_missing_features_are_marginalized_exactly(method):
    X, y = blobs()
    rows = np.where(np.random.default_rng(0).random((60, 4)) < 0.4, np.nan, X[:60])
    rows[0] = np.nan
    decisions = discrim.fit(X, y, method).classify(rows)
    means, covariances, _ = oracle_gaussians(X, y, method)
    for i, present in enumerate(~np.isnan(rows)):
        assert decisions.status[i] == {0: "missing", 4: "ok"}.get(present.sum(), "partial")
        if present.any():
            densities = np.array(
                [
                    stats.multivariate_normal.pdf(
                        rows[i, present], m[present], c[np.ix_(present, present)]
                    )
                    for m, c in zip(means, covariances, strict=True)
                ]
            )
            assert decisions.label[i] == densities.argmax()
            assert decisions.probability[i] == pytest.approx(densities.max() / densities.sum())
    assert decisions.label[0] is None
    assert decisions.to_frame().row(0) == (None, None, None, "missing")


def test_typicality_of_a_partial_row_is_that_of_a_fit_to_its_features():
    X, y = blobs()
    whole, fewer = (
        discrim.fit(discrim.Moments.of(X[:, kept], y), method="qda")
        for kept in (slice(None), [0, 2, 3])
    )
    decisions = whole.classify(np.where([0, 1, 0, 0], np.nan, X))
    assert_allclose(decisions.typicality, fewer.classify(X[:, [0, 2, 3]]).typicality)


@pytest.mark.parametrize("n_absent", [1, 3])
def test_partial_rows_are_rejected_at_the_calibrated_level(n_absent):
    truth = discrim.from_gaussians(30 * np.eye(3, 5, 2) + np.arange(3)[:, None] * 30, 1)
    model, members = discrim.fit(*truth.sample(4000, 0), "qda"), truth.sample(10_000, 1)[0]
    members[:, :n_absent] = np.nan
    rate = np.mean(model.classify(members, reject=0.05).status == "rejected")
    assert rate == pytest.approx(0.05, abs=0.015)


def test_a_linear_machine_cannot_decide_an_incomplete_row():
    X, y = blobs()
    model = discrim.fit(X, y, "least-squares")
    assert model.classify([X[0], [np.nan, 0, 0, 0]]).status.tolist() == ["ok", "missing"]
    with pytest.raises(DataError, match="infinite.*row 1"):
        model.classify([X[0], [np.inf, 0, 0, 0]])
