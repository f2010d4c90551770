"""AUC, losses, diagnostic measures and cutoffs, against R's pROC and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from sklearn import metrics

import discrim

from support import blobs, cancer, proc, table

R = proc()


@pytest.fixture(scope="module")
def result():
    return discrim.leave_one_out(*cancer(), "lda")


def of_scores(scores, y, **fields):
    posterior = np.column_stack([expit(-scores), expit(scores)])
    return discrim.Evaluation(
        np.arange(2), "test", y, posterior.argmax(axis=1), posterior, **fields
    )


def test_auc_and_delongs_interval_are_those_of_proc(result):
    assert_allclose(cancer()[0].sum(axis=0), R["cancer"]["column_sums"], rtol=1e-12)
    assert_allclose(result.auc, R["cancer"]["auc"], rtol=1e-12)
    assert_allclose(result.auc_interval, R["cancer"]["auc_interval"], rtol=1e-12)
    fpr, tpr, _ = result.roc()
    assert_allclose(np.trapezoid(tpr, fpr), R["cancer"]["auc"], rtol=1e-12)


def test_the_auc_of_three_classes_is_that_of_proc():
    X, y, _ = table("iris")
    found = discrim.leave_one_out(X[:, :2], y, "lda")
    # Equal rows of different classes get slightly different probabilities, so there are no ties.
    assert found.auc == pytest.approx(R["iris"]["sepal_auc"], abs=1e-12)


@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        ("youden", {}),
        ("sensitivity_90", {"sensitivity": 0.9}),
        ("specificity_95", {"specificity": 0.95}),
    ],
)
def test_cutoffs_are_those_of_proc_and_a_model_keeps_them(result, name, criterion, tmp_path):
    (X, y), cutoff, expected = cancer(), result.cutoff(**criterion), R["cancer"][name]
    assert (cutoff.positive, cutoff.threshold) == (
        "malignant",
        pytest.approx(expected["threshold"]),
    )
    fixed = result.cutoff(threshold=cutoff.threshold)
    assert fixed.sensitivity == pytest.approx(expected["sensitivity"])
    assert fixed.specificity == pytest.approx(expected["specificity"])
    discrim.save(discrim.fit(X, y, "lda").with_costs(cutoff.costs), tmp_path / "model.npz")
    model = discrim.load(tmp_path / "model.npz")
    above = model.predict_proba(X)[:, 1] > cutoff.threshold
    np.testing.assert_array_equal(model.predict(X) == "malignant", above)


def test_intervals_of_a_diagnosis_are_those_of_r(result):
    for name, interval in result.diagnosis().intervals.items():
        assert_allclose(interval, R["cancer"]["intervals"][name], rtol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_measures_match_scikit_learn(n_classes, weighted):
    X, y = (part[:150] for part in blobs(100, 2, n_classes, apart=0.7))
    weights = np.arange(150) % 4 if weighted else np.ones(150, int)
    found = discrim.cross_validate(X, y, "lda", sample_weight=weights if weighted else None)
    y, posterior = y.repeat(weights), found.posterior.repeat(weights, axis=0)
    scores = posterior[:, 1] if n_classes == 2 else posterior
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovo"))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, posterior))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, scores))
    precision, recall, _ = found.precision_recall(1)
    expected = metrics.average_precision_score(y == 1, posterior[:, 1])
    assert np.diff(recall, prepend=0) @ precision == pytest.approx(expected)
    repeated = discrim.Evaluation(found.classes, "", y, posterior.argmax(axis=1), posterior)
    assert found.auc_interval == pytest.approx(repeated.auc_interval)


def test_the_interval_of_many_classes_is_the_jackknifes():
    found = discrim.cross_validate(*blobs(25, 2, apart=0.7), "lda")
    areas = np.array([replace(found, weights=1.0 * (np.arange(75) != i)).auc for i in range(75)])
    variance = sum(24 * areas[found.y_true == k].var() for k in range(3))
    assert np.ptp(found.auc_interval) == pytest.approx(2 * 1.959964 * variance**0.5)


def test_perfect_separation_of_few_rows_is_not_certainty():
    found = of_scores(np.arange(10.0) - 4.5, np.arange(10) // 5)
    assert (found.auc, found.auc_interval) == (1, pytest.approx((5 / (5 + 1.959964**2), 1)))


def test_predictive_values_follow_the_priors():
    found = discrim.leave_one_out(*cancer(), "lda", priors={"malignant": 0.05, "benign": 0.95})
    specificity, sensitivity = found.recall
    ppv = 0.05 * sensitivity / (0.05 * sensitivity + 0.95 * (1 - specificity))
    npv = 0.95 * specificity / (0.95 * specificity + 0.05 * (1 - sensitivity))
    diagnosis = found.diagnosis()
    assert (diagnosis.npv, diagnosis.ppv) == pytest.approx((npv, ppv))
    assert found.predictive_values == pytest.approx([npv, ppv])
    assert found.expected_cost == pytest.approx(1 - found.recall @ [0.95, 0.05])


def test_intervals_cover_the_truth_under_priors_and_in_groups():
    rng, y, priors = np.random.default_rng(0), np.arange(120) % 2, np.array([0.9, 0.1])
    rate, groups, covered = ndtr(1), np.arange(120) % 40, []
    ppv = 0.1 * rate / (0.1 * rate + 0.9 * (1 - rate))
    for _ in range(300):
        alone = of_scores(rng.normal(size=120) + 2 * y - 1, y, priors=priors)
        noise = 0.8 * rng.normal(size=40)[groups] + 0.6 * rng.normal(size=120)
        grouped = of_scores(noise + y - 0.5, y, groups=groups)
        intervals = alone.diagnosis().intervals["ppv"], grouped.auc_interval
        truths = ppv, ndtr(0.5**0.5)
        covered.append([a <= t <= b for (a, b), t in zip(intervals, truths, strict=True)])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


def test_choosing_a_cutoff_on_noise_does_not_flatter_it():
    rng, y, indices = np.random.default_rng(0), np.arange(60) % 2, []
    for _ in range(60):
        found = of_scores(rng.normal(size=60), y)
        cutoff, (fpr, tpr, _) = found.cutoff(), found.roc()
        indices.append([cutoff.sensitivity + cutoff.specificity - 1, (tpr - fpr).max()])
    cross_fitted, apparent = np.mean(indices, axis=0)
    assert abs(cross_fitted) < 0.05 < 0.1 < apparent


def test_costs_give_bayes_threshold_for_either_class(result):
    costs = [[0, 1], [9, 0]]
    assert result.cutoff(costs=costs).threshold == pytest.approx(0.1)
    assert result.cutoff(costs=costs, positive="benign").threshold == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 90}, "sensitivity must be above 0 and at most 1"),
        ({"sensitivity": 0.9, "specificity": 0.9}, "each set the cutoff"),
        ({"sensitivity": 0.9, "costs": [[0, 1], [1, 0]]}, "each set the cutoff"),
        ({"costs": [[1, 0], [0, 1]]}, "must cost more"),
        ({"positive": "sick"}, "'sick'"),
    ],
)
def test_bad_criteria_are_refused(result, options, message):
    with pytest.raises(discrim.DataError, match=message):
        result.cutoff(**options)


def test_what_an_evaluation_lacks_is_refused_with_the_reason():
    with pytest.raises(discrim.DataError, match="needs two classes"):
        discrim.leave_one_out(*blobs(), "lda").cutoff()
    with pytest.raises(discrim.DataError, match="name the one that is positive"):
        discrim.leave_one_out(*blobs(), "lda").roc()
    with pytest.raises(discrim.DataError, match="no probabilities"):
        discrim.leave_one_out(*cancer(), "least-squares").roc()


@pytest.mark.parametrize("evaluate", [discrim.leave_one_out, discrim.cross_validate])
def test_costs_decide_each_row_as_a_model_with_them_does(evaluate):
    (X, y), costs = blobs(15, 2, apart=0.5), np.array([[0, 1, 8], [2, 0, 1], [1, 5, 0]])
    found = evaluate(X, y, "lda", costs=costs, priors="equal")
    folds = np.arange(45) if found.folds is None else found.folds
    for held in folds == np.unique(folds)[:, None]:
        model = discrim.fit(X[~held], y[~held], "lda", priors="equal").with_costs(costs)
        np.testing.assert_array_equal(found.predicted[held], model.predict(X[held]))
    assert found.expected_cost == pytest.approx(costs[y, found.predicted].mean())
    with pytest.raises(discrim.DataError, match="no probabilities"):
        evaluate(X, y, "least-squares", costs=costs)
