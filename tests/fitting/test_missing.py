"""Fits from incomplete rows, against EM written out row by row, and answers for such rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal

import discrim


def incomplete(n=300, d=4, rate=0.2, seed=0):
    """Three correlated classes. Column 1 is missing more often where column 0 is high."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    X = rng.normal(size=(n, d)) @ (np.eye(d) + 0.6) + rng.normal(size=(3, d))[y]
    holes = X.copy()
    holes[:, 2:][rng.random((n, d - 2)) < rate] = np.nan
    holes[rng.random(n) < 2 * rate / (1 + np.exp(-X[:, 0])), 1] = np.nan
    return holes, y, X


def textbook_em(X, y, pooled):
    """Maximum-likelihood means and covariances, by the regression of each row's missing cells."""
    d, sizes = X.shape[1], np.bincount(y)
    means = np.array([np.nanmean(X[y == k], axis=0) for k in range(3)])
    covariances = np.array([np.eye(d)] * 3)
    for _ in range(70):
        first, second = np.zeros((3, d)), np.zeros((3, d, d))
        for row, k in zip(X, y, strict=True):
            m, S, x = np.isnan(row), covariances[k], row.copy()
            if m.any():
                slopes = np.linalg.solve(S[~m][:, ~m], S[~m][:, m])
                x[m] = means[k, m] + (row - means[k])[~m] @ slopes
                second[k][np.ix_(m, m)] += S[m][:, m] - S[m][:, ~m] @ slopes
            first[k] += x
            second[k] += np.outer(x, x)
        means = first / sizes[:, None]
        covariances = second / sizes[:, None, None] - means[:, :, None] * means[:, None]
        if pooled:
            covariances[:] = np.average(covariances, axis=0, weights=sizes)
    return means, covariances


def covariances_of(model):
    return np.array([model.estimate.covariance(k) for k in range(len(model.classes))])


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_means_and_covariances_are_those_of_maximum_likelihood(method):
    X, y, _ = incomplete(150)
    model = discrim.fit(X, y, method, missing="use", unbiased=False)
    means, covariances = textbook_em(X, y, pooled=method == "lda")
    assert_allclose(model.means, means, atol=1e-5)
    assert_allclose(covariances_of(model), covariances, atol=1e-4)
    assert model.moments.counts.sum() == 150


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_large_fit_is_unbiased_where_dropping_rows_is_not():
    X, y, complete = incomplete(30_000, rate=0.4)
    truth = discrim.fit(complete, y, "lda")
    used, dropped = (discrim.fit(X, y, "lda", missing=word) for word in ("use", "drop"))
    assert_allclose(used.means, truth.means, atol=0.04)
    assert_allclose(covariances_of(used), covariances_of(truth), atol=0.05)
    assert np.abs(dropped.means - truth.means).max() > 0.3


@pytest.mark.parametrize("method", ["lda", "qda", "diagonal", "naive-bayes"])
def test_incomplete_rows_get_the_marginal_densities(method, backend):
    X, y, complete = incomplete(90, d=6, rate=0.4)
    model = discrim.fit(complete, y, method, missing="use")
    covariances = covariances_of(model)
    logs = np.array(
        [
            [
                multivariate_normal(model.means[k, seen], covariances[k][seen][:, seen]).logpdf(
                    row[seen]
                )
                for k in range(3)
            ]
            for row, seen in zip(X, ~np.isnan(X), strict=True)
        ]
    )
    assert_allclose(model.predict_proba(X), softmax(logs, axis=1), atol=1e-10)
    assert_allclose(model.log_density(X), np.log(np.exp(logs).mean(axis=1)))
    assert_array_equal(model.predict(X), logs.argmax(axis=1))
    assert_array_equal(model.classify(X).label, logs.argmax(axis=1))


@pytest.mark.parametrize("method", ["lda", "qda", "minimum-distance"])
def test_distances_are_those_of_a_fit_without_the_columns(method):
    _, y, X = incomplete()
    holes = X.copy()
    holes[:, [1, 3]] = np.nan
    model, smaller = discrim.fit(X, y, method, missing="use"), discrim.fit(X[:, ::2], y, method)
    assert_allclose(model.distances(holes), smaller.distances(X[:, ::2]))


def test_a_row_with_no_cells_gets_the_priors_and_the_mean_score():
    X, y, _ = incomplete()
    model, empty = discrim.fit(X, y, "lda", missing="use"), np.full((1, 4), np.nan)
    assert_allclose(model.with_priors([1, 2, 7]).predict_proba(empty), [[0.1, 0.2, 0.7]])
    assert_allclose(model.transform(empty), 0, atol=1e-9)
    assert model.classify(empty).status.tolist() == ["missing"]


def test_classical_methods_refuse_by_default_and_auto_on_request():
    X, y, complete = incomplete()
    for arguments in ({"method": "lda"}, {"missing": "error"}):
        with pytest.raises(discrim.DataError, match="missing value"):
            discrim.fit(X, y, **arguments)
        with pytest.raises(discrim.DataError, match="missing value"):
            discrim.fit(complete, y, **arguments).predict(X)


def test_drop_equals_the_fit_to_the_complete_rows():
    X, y, _ = incomplete()
    kept = ~np.isnan(X).any(axis=1)
    with pytest.warns(discrim.DataWarning, match=f"Left out {(~kept).sum()} rows"):
        model = discrim.fit(zip(X[:, None], y[:, None], strict=True), method="lda", missing="drop")
    assert_allclose(model.means, discrim.fit(X[kept], y[kept], "lda").means)


@pytest.mark.parametrize("method", ["auto", "lda", "qda", "least-squares"])
def test_absence_that_tells_the_class_is_used(method):
    rng = np.random.default_rng(1)
    y, X = np.arange(800) % 2, rng.normal(size=(800, 4))
    X[rng.random(800) < np.where(y, 1, 0.1), 1:3] = np.nan
    model = pickle.loads(pickle.dumps(discrim.fit(X[:400], y[:400], method, missing="use")))
    assert np.mean(model.predict(X[400:]) == y[400:]) > 0.92
    assert model.notes == ()


def test_batches_iterators_and_dask_agree_with_one_array():
    dask_array = pytest.importorskip("dask.array")
    X, y, complete = incomplete()
    X[:100] = complete[:100]
    batches = [(X[i : i + 50], y[i : i + 50]) for i in range(0, 300, 50)]
    expected = discrim.fit(X, y).predict_proba(X)
    for source in (batches, iter(batches)):
        assert_allclose(discrim.fit(source).predict_proba(X), expected, atol=1e-8)
    lazy = dask_array.from_array(X, chunks=(100, 4))
    assert_allclose(discrim.fit(lazy, y).predict_proba(lazy).compute(), expected, atol=1e-8)


def test_cross_validation_sees_no_label_in_the_completed_cells():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(120, 30)), np.arange(120) % 2
    X[rng.random(X.shape) < 0.4] = np.nan
    assert discrim.cross_validate(X, y, folds=3).accuracy < 0.65
    assert discrim.fit(X, y).ranking[0].error > 0.25


def test_wide_rows_and_empty_columns():
    rng = np.random.default_rng(3)
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 100)) + 0.7 * y[:, None]
    X[rng.random(X.shape) < 0.1] = X[:, 5] = np.nan
    with pytest.warns(discrim.DataWarning, match="column 5"):
        model = discrim.fit(X[:40], y[:40])
    assert np.mean(model.predict(X[40:]) == y[40:]) > 0.9


def test_merged_and_updated_fits_come_close_to_the_fit_of_all_rows():
    X, y, _ = incomplete(3000)
    whole, first, second = (
        discrim.fit(X[rows], y[rows], "qda", missing="use")
        for rows in (np.s_[:], np.s_[:1500], np.s_[1500:])
    )
    for joined in (discrim.merge([first, second]), discrim.update(first, X[1500:], y[1500:])):
        assert_allclose(joined.means, whole.means, atol=0.03)
        assert np.mean(joined.predict(X) == whole.predict(X)) > 0.98
    assert len(discrim.update(first, X, y + 1).classes) == len(first.classes) + 1
    holes = np.isnan(X).any(axis=1)
    with pytest.raises(discrim.DataError, match="new class"):
        discrim.update(first, X[holes], y[holes] + 1)


def test_filled_rows_have_the_statuses_of_marginalized_ones():
    X, y, complete = incomplete()
    rows = np.array([complete[0], [0, np.nan, 1, 1], [np.nan] * 4])
    decisions = discrim.fit(X, y, "least-squares", missing="use").classify(rows)
    assert decisions.status.tolist() == ["ok", "partial", "missing"]


def test_an_infinite_cell_among_missing_ones_is_named(backend):
    X, y, _ = incomplete()
    model = discrim.fit(X, y, "qda", missing="use")
    X[250, :2] = np.inf, np.nan
    for call in (model.predict, model.distances, model.classify, lambda X: discrim.fit(X, y)):
        with pytest.raises(discrim.DataError, match="infinite value, inf, at row 250, column 0"):
            call(X)


def test_a_model_with_indicators_of_absence_is_updated_and_merged():
    pl = pytest.importorskip("polars")
    rng, y = np.random.default_rng(4), np.arange(900) % 2
    X = rng.normal(size=(900, 2))
    X[rng.random(900) < np.where(y, 0.9, 0.1), 1] = np.nan
    frame = pl.DataFrame(X).with_columns(site=pl.Series(rng.choice(["a", "b", "c"], 900)))
    whole, first, second = (
        discrim.fit(frame[rows], y[rows], "lda", missing="use")
        for rows in (np.s_[:], np.s_[:450], np.s_[450:])
    )
    assert whole.derived.names[-1] == "column_1=(missing)"
    for joined in (discrim.merge([first, second]), discrim.update(first, frame[450:], y[450:])):
        reopened = pickle.loads(pickle.dumps(joined))
        assert_allclose(reopened.predict_proba(frame), whole.predict_proba(frame), atol=0.02)


@pytest.mark.parametrize("evaluate", [discrim.cross_validate, discrim.leave_one_out])
def test_evaluation_tells_of_the_rows_that_it_drops(evaluate):
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    X[:7, 0] = np.nan
    with pytest.warns(discrim.DataWarning, match="Left out 7 rows"):
        assert evaluate(X, y, "lda", missing="drop").n_rows == 53
