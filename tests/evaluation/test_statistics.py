"""The classical tests and stepwise selection, against determinants and published values."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import f_oneway

import discrim
from discrim.evaluation.statistics import box_m, canonical_analysis, member_typicality, univariate

from support import blobs, mass, table


def wilks(X, y, columns):
    X = X[:, list(columns)]
    within = np.concatenate([X[y == k] - X[y == k].mean(axis=0) for k in set(y)])
    total = X - X.mean(axis=0)
    return np.linalg.det(within.T @ within) / np.linalg.det(total.T @ total)


def partial_f(X, y, others, j):
    n_classes = len(set(y))
    ratio = wilks(X, y, others) / wilks(X, y, [*others, j]) - 1
    return ratio * (len(y) - n_classes - len(others)) / (n_classes - 1)


def test_iris():
    moments = discrim.Moments.of(*table("iris")[:2])
    found, box = canonical_analysis(moments), box_m(moments)
    assert found.overall.value == pytest.approx(0.02343863, abs=1e-8)
    assert found.eigenvalues == pytest.approx([32.1919, 0.2854], abs=1e-4)
    assert (box.M, box.chi_square, box.dof) == pytest.approx((146.663, 140.943, 20), abs=1e-3)


@pytest.mark.parametrize("name", ["vowel", "satellite", "digits_nonconstant"])
def test_wilks_matches_r(name):
    reference = mass(name)
    X, y, _ = table(reference["train_file"].removesuffix(".csv"))
    value, F, dof, p = canonical_analysis(discrim.Moments.of(X, y)).overall
    expected = [reference["wilks"][key] for key in ("lambda", "approx_f", "df1", "df2", "p_value")]
    np.testing.assert_allclose([value, F, *dof, p], expected, rtol=1e-7)


def test_f_tests_and_coefficients_follow_their_definitions():
    X, y = (part[:80] for part in blobs(30, 4, apart=0.5))
    moments = discrim.Moments.of(X, y)
    alone, found = univariate(moments), canonical_analysis(moments)
    expected = f_oneway(*(X[y == k] for k in range(3)))
    np.testing.assert_allclose([alone.F, alone.p], expected)
    removal = [partial_f(X, y, set(range(4)) - {j}, j) for j in range(4)]
    np.testing.assert_allclose(found.to_remove.F, removal)
    within = X - moments.means[y]
    scores = within / np.sqrt((within**2).sum(axis=0) / 77) @ found.standardized
    np.testing.assert_allclose(scores.T @ scores / 77, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(found.structure, np.corrcoef(within.T, scores.T)[:4, 4:])
    assert np.prod(1 - found.correlations**2) == pytest.approx(wilks(X, y, range(4)))


def test_units_constants_sums_and_equal_weights_change_no_test():
    X, y = blobs(30)
    padded = np.column_stack([X * [1e9, 1, 1e-6, 1], np.ones(90), X[:, 1] + X[:, 3]])
    plain, other = discrim.Moments.of(X, y), discrim.Moments.of(padded, y, np.full(90, 1 / 90))
    for name in ("columns", "eigenvalues", "chi_square", "standardized", "structure"):
        ours, theirs = (getattr(canonical_analysis(m), name) for m in (other, plain))
        np.testing.assert_allclose(ours, theirs)
    np.testing.assert_allclose(box_m(other), box_m(plain))


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_a_members_typicality_is_that_of_a_fit_without_it(method, unbiased):
    X, y = blobs(15, 3)
    model, rest = (discrim.fit(X[i:], y[i:], method, unbiased=unbiased) for i in (0, 1))
    found = member_typicality(model.estimate, model.moments.sizes, model.design_matrix(X), y)
    assert found[0] == pytest.approx(rest.typicality(X[:1])[0, y[0]])


def test_what_the_data_cannot_support_says_why():
    X, y = blobs(4, 5)
    for test, rows, reason in (
        (box_m, X, "more rows than the 5 features"),
        (canonical_analysis, blobs(4, 30)[0], "at least 33 rows"),
        (canonical_analysis, np.column_stack([X, y]), "zero variance in column 5"),
        (univariate, 0 * X, "No feature varies"),
    ):
        with pytest.raises(discrim.DataError, match=reason):
            test(discrim.Moments.of(rows, y))


@pytest.mark.parametrize("shape", [(30, 8), (8, 40)])
def test_each_step_is_the_best_by_determinants(shape):
    X, y = blobs(*shape, apart=0.4)
    found, chosen = discrim.stepwise(X, y, max_features=5), []
    assert len(found.steps) > 2
    for action, j, F, _, value in found.steps:
        if action == "enter":
            free = set(range(X.shape[1])) - set(chosen)
            assert j == min(free, key=lambda other: wilks(X, y, [*chosen, other]))
        others = [other for other in chosen if other != j]
        chosen = [*others, j] if action == "enter" else others
        assert (F, value) == pytest.approx((partial_f(X, y, others, j), wilks(X, y, chosen)))
    assert found.features == chosen


def test_a_feature_that_later_ones_explain_is_removed():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    a, b = rng.normal(size=(2, 4000)) + y
    frame = pl.DataFrame({"a": a, "b": b, "sum": a + b + 0.6 * rng.normal(size=4000), "copy": a})
    found = discrim.stepwise(discrim.Moments.of(frame, y))
    assert [found.steps[i][:2] for i in (0, -1)] == [("enter", "sum"), ("remove", "sum")]
    assert sorted(found.columns % 3) == [0, 1]
    assert "remove sum" in repr(found)


def test_stepwise_takes_a_leak_first_and_says_so():
    X, y = blobs(20)
    with pytest.warns(discrim.DataWarning, match="leak"):
        assert discrim.stepwise(np.column_stack([X, y]), y).features[0] == 4
