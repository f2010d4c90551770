import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import discrim
from discrim.estimators import base

from support import blobs

FIXED = [
    discrim.MinimumDistanceClassifier(),
    discrim.MinimumDistanceClassifier("manhattan"),
    discrim.NaiveBayes(),
    discrim.LinearDiscriminant(),
    discrim.LinearDiscriminant("diagonal"),
    discrim.LinearDiscriminant(shrinkage="auto"),
    discrim.QuadraticDiscriminant(),
    discrim.RegularizedDiscriminant(0.5, 0.1),
    discrim.LeastSquaresClassifier(),
]
ALL = [
    *FIXED,
    discrim.RegularizedDiscriminant(),
    discrim.AutoDiscriminant(),
    discrim.FlexibleDiscriminant(),
    discrim.MixtureDiscriminant(),
    discrim.Perceptron(),
]
quietly = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


@quietly
@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@quietly
@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_inside_meta_estimators(estimator):
    X, y = blobs(apart=3)
    for wrapped in (
        make_pipeline(StandardScaler(), clone(estimator)),
        BaggingClassifier(estimator, n_estimators=3, random_state=0),
        CalibratedClassifierCV(estimator, cv=2),
    ):
        assert pickle.loads(pickle.dumps(wrapped.fit(X, y))).score(X, y) > 0.9


@pytest.mark.parametrize(
    "labels",
    [np.asarray, list, np.float32, lambda y: y > 0, lambda y: y.astype(str), pd.Categorical]
    + [lambda y, t=t: pd.Series(y.astype(str), dtype=t) for t in (object, "string")],
)
def test_score_is_the_accuracy(labels, backend):
    X, y = blobs(apart=1)
    estimator, weights = discrim.LinearDiscriminant().fit(X, labels(y)), np.arange(len(y))
    for rows in (y >= 0, y == 1):
        truth = labels(y[rows])
        hits = estimator.predict(X[rows]) == np.asarray(truth)
        assert estimator.score(X[rows], truth) == hits.mean()
        assert_allclose(
            estimator.score(X[rows], truth, weights[rows]), np.average(hits, weights=weights[rows])
        )


def test_score_counts_an_unknown_class_as_missed_and_refuses_unlike_labels():
    X, y = blobs(apart=50)
    estimator = discrim.LinearDiscriminant().fit(X, y)
    assert estimator.score(X, np.where(y == 0, 9, y)) == np.mean(y != 0)
    for labels, words in (
        (y.astype(str), "string and number"),
        (y + 0.5, "continuous"),
        (np.where(y == 0, np.nan, y), "missing"),
        (y[1:], "inconsistent numbers"),
    ):
        with pytest.raises(ValueError, match=words):
            estimator.score(X, labels)


def test_grid_search_in_two_processes():
    X, y = blobs()
    grid = {"pooling": [0.0, 1.0], "shrinkage": [0.0, 1.0]}
    two, one = (
        GridSearchCV(discrim.RegularizedDiscriminant(), grid, n_jobs=n).fit(X, y) for n in (2, 1)
    )
    assert_array_equal(two.cv_results_["mean_test_score"], one.cv_results_["mean_test_score"])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_equal_scikit_learns(n_classes):
    X, y = blobs(n_classes=n_classes)
    X, y = X[:170], y[:170]
    ours = discrim.LinearDiscriminant(unbiased=False).fit(X, y)
    theirs = LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    for name in (
        "classes_",
        "coef_",
        "intercept_",
        "means_",
        "priors_",
        "covariance_",
        "explained_variance_ratio_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    assert_allclose(abs(ours.scalings_), abs(theirs.scalings_))
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    quadratic = QuadraticDiscriminantAnalysis(store_covariance=True).fit(X, y)
    assert_allclose(
        discrim.QuadraticDiscriminant(unbiased=False).fit(X, y).covariance_, quadratic.covariance_
    )


def test_set_output_and_components():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcd"), index=range(5, 305))
    scores = (
        discrim.LinearDiscriminant(n_components=1)
        .set_output(transform="pandas")
        .fit_transform(frame, y)
    )
    assert list(scores) == ["lineardiscriminant0"]
    assert scores.index[0] == 5


@quietly
@pytest.mark.parametrize("estimator", FIXED, ids=repr)
def test_partial_fit_equals_one_fit_and_builds_once(estimator, monkeypatch):
    X, y = blobs()
    builds, build = [], base.fit_moments
    monkeypatch.setattr(base, "fit_moments", lambda *parts: builds.append(1) or build(*parts))
    stepwise = clone(estimator)
    for rows in np.array_split(np.argsort(-y), 40):
        stepwise.partial_fit(X[rows], y[rows])
    assert_allclose(
        stepwise.decision_function(X), clone(estimator).fit(X, y).decision_function(X), atol=1e-9
    )
    stepwise.predict(X)
    assert len(builds) == 1


def test_promised_classes_have_columns_before_they_come():
    X, y = blobs()
    estimator = discrim.LinearDiscriminant(priors=[0.2, 0.3, 0.5])
    estimator.partial_fit(X[y != 1], y[y != 1], classes=[0, 1, 2])
    assert_array_equal(estimator.predict_proba(X).max(axis=0) > 0, [True, False, True])
    with pytest.raises(ValueError, match="class 7"):
        estimator.partial_fit(X[:1], [7])
    assert_allclose(estimator.partial_fit(X[y == 1], y[y == 1]).priors_, [0.2, 0.3, 0.5])


def test_a_class_without_weight_keeps_its_column():
    X, y = blobs()
    estimator = discrim.NaiveBayes(priors=[0.2, 0.5, 0.3]).fit(X, y, sample_weight=y != 1)
    assert_array_equal(estimator.predict_proba(X).max(axis=0) > 0, [True, False, True])


def test_perceptron_learns_across_batches():
    X, y = blobs(apart=6)
    estimator = (
        discrim.Perceptron().partial_fit(X[y == 2], y[y == 2]).partial_fit(X[y > 0], y[y > 0])
    )
    for rows in np.array_split(np.tile(np.arange(300), 5), 50):
        estimator.partial_fit(X[rows], y[rows])
    assert estimator.score(X, y) == 1


def test_settings_rule_methods_out():
    assert not hasattr(discrim.MinimumDistanceClassifier("cosine"), "predict_proba")
    assert not hasattr(discrim.RegularizedDiscriminant(pooling=0.5), "partial_fit")
    assert not hasattr(discrim.AutoDiscriminant(), "partial_fit")


def test_a_batch_of_no_weight_changes_nothing():
    X, y = blobs()
    estimator = discrim.NaiveBayes().fit(X, y)
    expected = estimator.predict_proba(X)
    estimator.partial_fit(X[:5] + 9, y[:5], sample_weight=np.zeros(5))
    assert_allclose(estimator.predict_proba(X), expected)


def raw_table():
    X, y = blobs(apart=3)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["site"] = pd.Categorical(np.array(["north", "south", "west"])[np.arange(len(y)) // 7 % 3])
    return frame, y


@quietly
@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_categories_are_coded_and_missing_cells_are_taken_as_the_tags_say(estimator):
    frame, y = raw_table()
    assert clone(estimator).fit(frame, y).score(frame, y) > 0.85
    frame.iloc[::9, 1] = np.nan
    if not get_tags(estimator).input_tags.allow_nan:
        with pytest.raises(ValueError, match="NaN"):
            clone(estimator).fit(frame, y)
    tolerant = clone(estimator).set_params(missing="use").fit(frame, y)
    assert get_tags(tolerant).input_tags.allow_nan
    assert tolerant.score(frame, y) > 0.85
    assert_array_equal(tolerant.decision_function(frame).argmax(axis=1), tolerant.predict(frame))


@quietly
@pytest.mark.parametrize(
    "option",
    [{"robust": True}, {"preprocess": "power"}, {"calibrate": True}, {"missing": "use"}],
    ids=str,
)
def test_a_shared_parameter_means_what_it_does_in_fit(option):
    X, y = blobs(apart=1)
    X[:5] += 30
    estimator = discrim.QuadraticDiscriminant(**option).fit(X, y)
    assert_allclose(estimator.predict_proba(X), discrim.fit(X, y, "qda", **option).predict_proba(X))
    assert not hasattr(estimator, "partial_fit")


@quietly
def test_batches_of_a_frame_with_categories_equal_one_fit():
    frame, y = raw_table()
    batched = discrim.LinearDiscriminant()
    for rows in np.array_split(np.arange(len(y)), 3):
        batched.partial_fit(frame.iloc[rows], y[rows])
    whole = discrim.LinearDiscriminant().fit(frame, y)
    assert_allclose(batched.predict_proba(frame), whole.predict_proba(frame), atol=1e-9)


def test_the_perceptron_refuses_batches_with_categories():
    with pytest.raises(ValueError, match="new levels"):
        discrim.Perceptron().partial_fit(*raw_table())


@quietly
@pytest.mark.parametrize("preprocess", [None, "power"])
@pytest.mark.parametrize("names", [list("abcde"), range(5, 10)], ids=["text", "numbers"])
def test_importances_follow_the_columns_of_the_frame(preprocess, names):
    frame, _ = raw_table()
    y = (frame["site"] == "west") ^ (frame["b"] > frame["b"].median())
    frame.iloc[::9, 0] = np.nan
    estimator = discrim.FlexibleDiscriminant(preprocess=preprocess)
    importances = estimator.fit(frame.set_axis(names, axis=1), y).feature_importances_
    assert set(np.argsort(importances)[-2:]) == {1, 4}
    assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("missing", [None, "use"])
def test_the_coefficients_give_the_decision_function(missing):
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 4)) + y[:, None] ** 2
    fitted = discrim.LinearDiscriminant(missing=missing).fit(X, y)
    assert_allclose(fitted.decision_function(X), X @ fitted.coef_.T + fitted.intercept_, atol=1e-9)
