"""Robust fits beside R's rrcov, and stray cells."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrim

#: The test accuracy of Linda and QdaCov, from rrcov 1.7-2 with set.seed(1), on `spoiled(kind)`.
RRCOV = {
    "clean": (0.891, 0.973),
    "gross": (0.891, 0.972),
    "cluster": (0.848, 0.967),
    "label": (0.899, 0.971),
}


def gaussians():
    """900 training rows and 5,100 test rows, of three classes with covariances of their own."""
    rng, y = np.random.default_rng(0), np.arange(6000) % 3
    roots, means = rng.normal(size=(3, 8, 8)) * 0.25 + np.eye(8), rng.normal(size=(3, 8)) * 1.2
    X = np.einsum("ni,nij->nj", rng.normal(size=(6000, 8)), roots[y]) + means[y]
    return X[:900], y[:900], X[900:], y[900:]


def spoiled(kind):
    """The training rows with a fifth of them spoiled, and the positions of those."""
    (X, y, _, _), rng = gaussians(), np.random.default_rng(0)
    bad = rng.permutation(len(y))[: len(y) // 5]
    if kind == "gross":
        X[bad] += rng.normal(size=X[bad].shape) * 10 * X.std(axis=0)
    elif kind == "cluster":
        offsets = 4 * rng.choice([-1, 1], 8) + 0.3 * rng.normal(size=X[bad].shape)
        X[bad] = X.mean(axis=0) + X.std(axis=0) * offsets
    elif kind == "label":
        y[bad] = (y[bad] + 1) % 3
    return X, y, np.sort(bad)


def accuracy(model):
    _, _, X, y = gaussians()
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize("kind", RRCOV)
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_a_fifth_of_bad_rows_costs_under_a_point_as_in_rrcov(kind, method):
    found = accuracy(discrim.fit(*spoiled(kind)[:2], method, robust=True))
    assert found > RRCOV[kind][method == "qda"] - 0.01
    assert found > accuracy(discrim.fit(*gaussians()[:2], method)) - 0.01


def test_the_fit_is_the_classical_one_without_the_outliers():
    X, y, bad = spoiled("gross")
    model = pickle.loads(pickle.dumps(discrim.fit(X, y, "qda", robust=True)))
    assert np.isin(bad, model.outliers).all()
    assert len(model.outliers) < len(bad) + 0.02 * len(y)
    classical = discrim.fit(np.delete(X, model.outliers, 0), np.delete(y, model.outliers), "qda")
    assert_allclose(model.predict_proba(X), classical.predict_proba(X), atol=1e-9)


def test_batches_and_dask_find_the_same_outliers():
    dask_array = pytest.importorskip("dask.array")
    X, y, _ = spoiled("cluster")
    expected = discrim.fit(X, y, "lda", robust=True).outliers
    batches = ((X[i : i + 100], y[i : i + 100]) for i in range(0, 900, 100))
    assert_array_equal(discrim.fit(batches, method="lda", robust=True).outliers, expected)
    lazy = dask_array.from_array(X, chunks=(300, 8))
    assert_array_equal(discrim.fit(lazy, y, "lda", robust=True).outliers, expected)


def test_rows_beyond_the_sample_are_screened_alike():
    _, _, X, y = gaussians()
    X[::5] += 30
    outliers = discrim.fit(X, y, "qda", robust=True).outliers
    assert np.isin(np.arange(0, len(X), 5), outliers).all()
    assert len(outliers) < 0.22 * len(X)


def test_wide_data():
    rng, y = np.random.default_rng(1), np.arange(60) % 2
    X = rng.normal(size=(60, 500)) + 0.6 * y[:, None]
    X[:6] *= 5
    y[6:12] = 1 - y[6:12]
    model = discrim.fit(X, y, "lda", shrinkage="auto", robust=True)
    assert_array_equal(model.outliers[:12], np.arange(12))
    assert len(model.outliers) <= 14


def test_categories_and_missing_cells():
    pl = pytest.importorskip("polars")
    (X, y, bad), rng = spoiled("cluster"), np.random.default_rng(2)
    X[rng.random(X.shape) < 0.1] = np.nan
    site = rng.choice(["north", "south", "rare"], len(y), p=[0.5, 0.47, 0.03])
    frame = pl.DataFrame(X).with_columns(site=pl.Series(site))
    outliers = discrim.fit(frame, y, "qda", robust=True, missing="use").outliers
    assert np.isin(bad, outliers).all()
    assert len(outliers) < len(bad) + 0.03 * len(y)


def test_a_robust_fit_is_never_treated_as_a_function_of_moments():
    X, y, bad = spoiled("gross")
    model = discrim.fit(X, y, "lda", robust=True)
    for attempt in (
        lambda: discrim.merge([model, model]),
        lambda: discrim.update(model, X, y),
        lambda: discrim.fit(model.moments, method="lda", robust=True),
    ):
        with pytest.raises(discrim.DataError, match="robust"):
            attempt()
    rejected = model.classify(gaussians()[2], reject=0.05).status == "rejected"
    assert 0.03 < rejected.mean() < 0.08
    assert (model.classify(X[bad], reject=0.05).status == "rejected").all()


def test_leave_one_out_refits_a_robust_model():
    X, y = (part[:45] for part in spoiled("gross")[:2])
    found = discrim.leave_one_out(X[:, :3], y, "lda", robust=True)
    for i in (0, 7):
        without = discrim.fit(np.delete(X[:, :3], i, 0), np.delete(y, i), "lda", robust=True)
        expected = without.with_priors("equal").predict_proba(X[i : i + 1, :3])
        assert_allclose(found.posterior[i], expected[0], atol=1e-9)


def with_slipped_decimal(factor):
    X, y, _, _ = gaussians()
    X[17, 2] = (X[17, 2] + 20) * factor - 20
    return X, y


@pytest.mark.parametrize("factor", [10, 100, 1e6])
def test_auto_treats_a_stray_cell_as_missing(factor):
    with pytest.warns(discrim.DataWarning, match="row 17, column 2.*treated as missing"):
        model = discrim.fit(*with_slipped_decimal(factor))
    assert model.outliers.tolist() == [17]
    assert model.moments.counts.sum() == 900
    assert accuracy(model) > accuracy(discrim.fit(*gaussians()[:2])) - 0.005


def test_auto_is_not_misled_by_many_stray_cells():
    (X, y, _, _), rng = gaussians(), np.random.default_rng(3)
    X[rng.random(X.shape) < 0.02] *= 100
    with pytest.warns(discrim.DataWarning, match="stray values"):
        assert accuracy(discrim.fit(X, y)) > accuracy(discrim.fit(*gaussians()[:2])) - 0.01


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_classical_method_keeps_a_stray_cell_and_names_it(in_batches):
    X, y = with_slipped_decimal(100)
    data = ([(X[:10], y[:10]), (X[10:], y[10:])],) if in_batches else (X, y)
    with pytest.warns(discrim.DataWarning, match="row 17, column 2.*robust=True"):
        model = discrim.fit(*data, method="lda")
    assert_allclose(model.means[2], X[y == 2].mean(axis=0))


def test_a_stray_cell_is_found_among_many_rows():
    rng, y = np.random.default_rng(4), np.arange(100_000) % 2
    X = rng.normal(size=(100_000, 3))
    X[77_777, 1] = 999_999
    with pytest.warns(discrim.DataWarning, match="999999 at row 77777, column 1"):
        discrim.fit(X, y, "lda")


def test_skew_and_rare_classes_are_not_strays():
    rng, y = np.random.default_rng(5), np.minimum(np.arange(1000) // 490, 2)
    skewed = [rng.lognormal(0, 1.2, 1000), rng.exponential(size=1000), rng.standard_t(4, 1000)]
    far, sparse = rng.normal(size=1000) * np.where(y == 2, 100, 1), rng.poisson(0.05, 1000) * 50.0
    model = discrim.fit(np.column_stack([*skewed, far, sparse]), y)
    assert model.outliers.size == 0


def test_a_stray_cell_of_a_file_is_named_by_its_row_there(tmp_path):
    X, y = with_slipped_decimal(100)
    X[3, 0] = np.nan
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.column_stack([X, y]), "%g", ",", header="a,b,c,d,e,f,g,h,y", comments="")
    for fit in (
        lambda: discrim.fit_table(path, "y", "lda"),
        lambda: discrim.fit(discrim.read_table(path, "y")),
    ):
        with pytest.warns(discrim.DataWarning, match="file row 19, column 'c'"):
            fit()
