"""Rejection holds its level by default: on real tables, on few Gaussian rows, however fitted."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import discrim

from support import blobs, data_file, quiet_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


def rate(model, X, level=0.01):
    return np.mean(model.classify(X, reject=level).status == "rejected")


def assert_holds(model, X):
    """No more than 1.5% are rejected at 1%, give or take the sampling error of the rows."""
    assert rate(model, X) * len(X) <= stats.binom.ppf(0.975, len(X), 0.015)


@cache
def halves(name):
    X, y, _ = table(name)
    train, test = np.array_split(np.random.default_rng(0).permutation(len(y)), 2)
    return X[train], y[train], X[test]


@pytest.mark.parametrize("name", ["wine", "digits", "satellite_train"])
@pytest.mark.parametrize("method", ["auto", "lda", "qda", "naive-bayes", "minimum-distance"])
def test_real_tables(name, method):
    X, y, members = halves(name)
    model = discrim.fit(X, y, method)
    assert_holds(model, members)
    assert rate(model, X[:5] + 1000 * X.std(axis=0) * (-1) ** np.arange(X.shape[1])) == 1


@pytest.mark.parametrize("method", ["auto", "lda"])
def test_more_genes_than_rows(method):
    # With so few rows, one split says little, so each row is held out once.
    (X, y, _), folds = table("khan_train"), np.random.default_rng(0).permutation(63) % 7
    rates = [
        rate(discrim.fit(X[folds != k], y[folds != k], method), X[folds == k]) for k in range(7)
    ]
    assert np.mean(rates) * len(y) <= stats.binom.ppf(0.975, len(y), 0.015)


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("way", ["batches", "dask", "merge", "update", "file"])
def test_every_way_of_fitting(method, way):
    X, y, members = halves("satellite_train")
    parts = [(X[i::8], y[i::8]) for i in range(8)]
    if way == "batches":
        model = discrim.fit(iter(parts), method=method)
    elif way == "dask":
        model = discrim.fit(pytest.importorskip("dask.array").from_array(X, (500, -1)), y, method)
    elif way == "merge":
        model = discrim.merge(discrim.fit(X[i::2], y[i::2], method) for i in (0, 1))
    elif way == "update":
        model = discrim.fit(*parts[0], method)
        for part in parts[1:]:
            model = discrim.update(model, *part)
    else:
        model = pickle.loads(pickle.dumps(discrim.fit(X, y, method)))
    assert_holds(model, members)
    assert rate(model, members, 0.1) > 0.02
    assert rate(discrim.fit(model.moments, method=method), members) > 0.03


def test_pixels_of_areas_that_the_fit_did_not_see():
    folder = data_file("rasters/landsat5_amazon")
    areas = discrim.read_areas(folder / "scene.tif", folder / "training.geojson", label="class")
    (X, y), groups = map(np.asarray, areas), np.unique(areas.groups, return_inverse=True)[1]
    rejected = 0
    for fold in range(6):
        test = groups % 6 == fold
        model = discrim.fit(X[~test], y[~test], "qda", groups=groups[~test])
        rejected += rate(model, X[test]) * test.sum()
    assert rejected / len(y) < 0.015


@pytest.mark.parametrize(
    ("method", "options"),
    [("qda", {}), ("lda", {"shrinkage": 0.3}), ("diagonal", {}), ("minimum-distance", {})],
)
def test_twelve_gaussian_rows_a_class(method, options):
    truth = discrim.from_gaussians(40 * np.eye(3, 4), 1)
    members = truth.sample(1500, 999)[0]
    fits = (quiet_fit(*truth.sample([12] * 3, seed), method, **options) for seed in range(120))
    assert 0.005 < np.mean([rate(model, members) for model in fits]) < 0.015


@pytest.mark.parametrize("method", ["lda", "qda", "diagonal", "naive-bayes", "isotropic"])
def test_the_closed_form_equals_refits(method):
    X, y = blobs(10, 3)
    refits = (discrim.fit(np.delete(X, i, 0), np.delete(y, i), method) for i in range(len(y)))
    expected = [model.distances(X[[i]])[0, y[i]] ** 2 for i, model in enumerate(refits)]
    found = discrim.fit(X, y, method).policy.distances.squared_distances
    assert_allclose(np.sort(found), np.sort(expected), rtol=1e-9)


def test_copies_of_a_row_are_left_out_together():
    X, y = blobs(20, 8)
    once, copied = (
        discrim.fit(np.repeat(X, n, 0), np.repeat(y, n), "qda", unbiased=False) for n in (1, 3)
    )
    found, expected = (model.policy.distances.squared_distances for model in (copied, once))
    assert_allclose(found, expected, rtol=1e-9)


def test_classes_in_step_with_the_rows_are_all_sampled():
    y = np.arange(40_960) % 10
    model = discrim.fit(np.random.default_rng(0).normal(size=(len(y), 2)), y, "lda")
    assert np.bincount(model.policy.distances.codes).min() > 300


def test_the_rows_may_change_after_the_fit_and_no_pickle_holds_them():
    X, y = blobs()
    expected = discrim.fit(X, y, "lda").typicality(X)
    model = discrim.fit(rows := X.copy(), y, "lda")
    rows[:] = 0
    assert X[7].tobytes() not in pickle.dumps(model) + pickle.dumps(model.policy)
    assert_allclose(model.typicality(X), expected)


def test_unknown_intents_are_found_as_well_as_by_the_relative_mahalanobis_distance():
    from sklearn.metrics import roc_auc_score

    with np.load(data_file("wide/banking77.npz")) as file:
        X, y, train = file["X"], file["y"], file["split"] == "train"
    known = np.isin(y, np.random.default_rng(0).permutation(np.unique(y))[15:])
    rows, members, new = X[train & known], X[~train & known], X[~train]
    model, is_known = discrim.fit(rows, y[train & known]), known[~train]
    assert_holds(model, members)
    live = X.std(axis=0) > 1e-5
    offsets = (new - rows.mean(axis=0))[:, live].astype(float)
    background = np.vecdot(offsets @ np.linalg.pinv(np.cov(rows[:, live].T), 1e-10), offsets)
    nearest = discrim.fit(rows, y[train & known], "lda").distances(new).min(axis=1) ** 2
    found = roc_auc_score(is_known, model.typicality(new).max(axis=1))
    assert found > roc_auc_score(is_known, background - nearest) - 0.005


def test_distinct_ratings_are_not_taken_for_copies():
    X, y = np.random.default_rng(0).integers(1, 6, (600, 12)), np.arange(600) % 2
    assert len(np.unique(X, axis=0)) == 600
    found = discrim.fit(X, y, "lda").policy.distances.squared_distances
    assert len(np.unique(found)) == 600
