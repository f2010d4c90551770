"""Folds, honesty on noise, and the measures of agreement."""

import warnings

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import discrim

from support import blobs, quiet_fit


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", discrim.DataWarning)
        return discrim.cross_validate(*arguments, **options)


@pytest.mark.parametrize(
    ("method", "options"),
    [("lda", {}), ("qda", {"priors": [3, 1, 1]}), ("auto", {}), ("rda", {"pooling": 0.5})],
)
def test_each_fold_is_predicted_by_a_fit_to_the_others(method, options):
    X, y = blobs(21, apart=0.6)
    result = discrim.cross_validate(X, y, method, folds=3, **options)
    for fold in range(3):
        held = result.folds == fold
        model = discrim.fit(X[~held], y[~held], method, **options)
        assert np.bincount(y[held]).tolist() == [7, 7, 7]
        np.testing.assert_allclose(result.posterior[held], model.predict_proba(X[held]), atol=1e-9)
        assert (result.predicted[held] == model.predict(X[held])).all()


@pytest.mark.parametrize("shape", [(3000, 4), (20, 600)])
def test_folds_of_larger_data_are_merged_from_moments(shape):
    X, y = blobs(*shape, apart=0.1)
    result = discrim.cross_validate(X, y, "qda", shrinkage=0.5)
    for fold in range(5):
        held = result.folds == fold
        model = discrim.fit(X[~held], y[~held], "qda", shrinkage=0.5)
        np.testing.assert_allclose(result.posterior[held], model.predict_proba(X[held]), atol=1e-8)


def test_selection_happens_inside_each_fold():
    X, y = blobs(30, 8, apart=0.4)
    result = discrim.cross_validate(X, y, "qda", select={"max_features": 2})
    for fold, columns in enumerate(result.selected):
        held = result.folds == fold
        assert columns.tolist() == discrim.stepwise(X[~held], y[~held], max_features=2).features
        model = quiet_fit(X[~held][:, columns], y[~held], "qda")
        np.testing.assert_allclose(result.posterior[held], model.predict_proba(X[held][:, columns]))


def test_with_nothing_selected_the_priors_decide():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.repeat([0, 1], [10, 30])
    result = discrim.cross_validate(X, y, "lda", select={"enter": 1e-9})
    np.testing.assert_allclose(result.posterior, np.tile([0.25, 0.75], (40, 1)))


def test_on_noise_accuracy_is_chance_unless_selection_comes_first():
    y, found = np.arange(40) % 2, []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(40, 300))
        chosen = discrim.stepwise(X, y, max_features=5).columns
        found.append([
            quietly(X, y, "auto").accuracy,
            quietly(X, y, "lda", select={"max_features": 5}).accuracy,
            quietly(X[:, chosen], y, "lda").accuracy,
        ])  # fmt: skip
    tuned, inside, outside = np.mean(found, axis=0)
    assert abs(tuned - 0.5) < 0.08
    assert abs(inside - 0.5) < 0.08
    assert outside > 0.8


def test_groups_stay_together_so_repeated_measures_do_not_flatter():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    X, y = rng.normal(size=(40, 40))[subjects] + 0.1 * rng.normal(size=(400, 40)), subjects % 2
    grouped = discrim.cross_validate(X, y, "lda", groups=subjects)
    low, high = grouped.interval
    assert (np.ptp(grouped.folds.reshape(40, 10), axis=1) == 0).all()
    assert discrim.cross_validate(X, y, "lda").accuracy > 0.9
    assert low < 0.5 < high
    assert high - low > 0.2  # 400 independent rows would give 0.1


def test_equal_rows_of_discrete_data_are_separate_observations():
    y = np.arange(200) % 2
    X = (y ^ (np.arange(200) % 20 < 2))[:, None]
    assert discrim.cross_validate(X, y, "lda").accuracy == 0.9


def test_a_class_in_one_group_is_reported():
    X, y = blobs(20)
    groups = np.where(y == 2, 99, np.arange(60) % 6)
    with pytest.warns(discrim.DataWarning, match="All rows of class 2"):
        result = discrim.cross_validate(X, y, "lda", groups=groups, priors="equal")
    assert result.recall[2] == 0


@pytest.mark.parametrize("method", ["lda", "auto"])
def test_a_remedy_is_warned_of_once(method):
    X, y = blobs(20)
    with pytest.warns(discrim.DataWarning, match="constant") as caught:
        result = discrim.cross_validate(np.column_stack([X, np.ones(60)]), y, method)
    assert len(caught) == len(result.notes) == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_measures_match_scikit_learn(weighted):
    X, codes = blobs(40, apart=0.5)
    X, y = X[:100], np.array(["c", "a", "b"])[codes[:100]]
    weights = np.arange(100.0) % 4 if weighted else None
    result = discrim.cross_validate(X, y, "least-squares", sample_weight=weights)

    def theirs(measure, **options):
        return pytest.approx(measure(y, result.predicted, sample_weight=weights, **options))

    assert result.posterior is None
    assert result.accuracy == theirs(metrics.accuracy_score)
    assert result.balanced_accuracy == theirs(metrics.balanced_accuracy_score)
    assert result.kappa == theirs(metrics.cohen_kappa_score)
    assert result.confusion == theirs(metrics.confusion_matrix)
    assert result.recall == theirs(metrics.recall_score, average=None)
    assert result.precision == theirs(metrics.precision_score, average=None)


@pytest.mark.parametrize("apart", [0.5, 50])
def test_the_interval_is_wilsons(apart):
    result = discrim.cross_validate(*blobs(30, apart=apart), "lda")
    expected = binomtest(90 - len(result.misclassified), 90).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(tuple(expected))
    assert f"5-fold cross-validation of 90 rows: accuracy {result.accuracy:.1%}" in repr(result)


def test_the_seed_fixes_the_folds():
    first, again, other = (discrim.cross_validate(*blobs(), "lda", seed=s) for s in (1, 1, 2))
    assert (first.folds == again.folds).all()
    assert (first.folds != other.folds).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be an integer from 2"),
        ({"groups": np.zeros(300)}, "one group"),
        ({"groups": np.zeros(3)}, "groups has 3 values"),
        ({"select": {"most": 3}}, "select takes"),
        ({"select": {"enter": 0.5}}, "enter ≤ remove"),
        ({"pooling": 0.5}, "does not apply"),
        ({"sample_weight": 1.0 * (blobs()[1] > 1)}, "all of one class"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(discrim.DataError, match=message):
        discrim.cross_validate(*blobs(), "lda", **options)


@pytest.mark.parametrize("evaluate", [discrim.cross_validate, discrim.leave_one_out])
def test_a_missing_value_is_named_by_its_row(evaluate):
    X, y = blobs()
    X[217, 2] = np.nan
    with pytest.raises(discrim.DataError, match="row 217, column 2"):
        evaluate(X, y, missing="error")


@pytest.mark.parametrize("method", ["lda", "naive-bayes", "least-squares"])
def test_a_class_of_weight_zero_is_dropped_as_fit_drops_it(method):
    X, y = blobs()
    kept = y > 0
    found = discrim.leave_one_out(X, y, method, sample_weight=1.0 * kept)
    expected = discrim.leave_one_out(X[kept], y[kept], method)
    assert found.classes.tolist() == [1, 2]
    assert repr(found) == repr(expected)
    np.testing.assert_array_equal(found.confusion, expected.confusion)
    np.testing.assert_array_equal(found.misclassified, np.flatnonzero(kept)[expected.misclassified])
    whole = discrim.fit(X[kept], y[kept], method)
    np.testing.assert_array_equal(found.predicted[~kept], whole.predict(X[~kept]))
    by_folds = discrim.cross_validate(X, y, method, sample_weight=1.0 * kept)
    assert by_folds.confusion.sum(axis=1).tolist() == np.bincount(y)[1:].tolist()


@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize("method", ["lda", "auto"])
def test_copies_of_a_row_share_a_fold(method):
    noise = np.random.default_rng(0).normal(size=(40, 30)).repeat(5, axis=0)
    result = discrim.cross_validate(noise, (np.arange(40) % 2).repeat(5), method)
    assert not np.ptp(result.folds.reshape(40, 5), axis=1).any()
    assert result.accuracy < 0.7
