import pickle

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss

import discrim
from discrim.methods.flexible import basis, fit, members, sample
from discrim.rules.kernel import SMOOTHING, KernelMetric

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


def checkerboard(n, seed=0, noise_columns=0):
    """Three classes in diagonal bands of squares, with equal means and no Bayes error."""
    X = np.random.default_rng(seed).uniform(0, 3, (n, 2 + noise_columns))
    return X, X[:, :2].astype(int).sum(axis=1) % 3


def gaussians(n, seed):
    """Two classes, and their true posteriors."""
    truth = discrim.from_gaussians([[0, 0], [1.5, 0]], [1, 2], priors=[0.7, 0.3])
    X, y = truth.sample(n, seed)
    return X, y, truth.predict_proba(X)


@pytest.fixture(scope="module")
def board():
    X, y = checkerboard(500, noise_columns=2)
    return discrim.fit(X, y, "flexible"), X, y


@pytest.fixture
def small_basis(monkeypatch):
    """Limits under which a few hundred rows go through the moments of the basis."""
    monkeypatch.setattr(sample, "MOST_TRAINING_ROWS", 150)
    for module in (basis, fit):
        monkeypatch.setattr(module, "MOST_CENTERS", 250)


def test_it_learns_what_no_quadric_can_and_names_the_columns_that_matter(board):
    model, X, y = board
    X_new, y_new = checkerboard(2000, 1, noise_columns=2)
    assert np.mean(discrim.fit(X, y, "qda").predict(X_new) == y_new) < 0.7
    assert np.mean(model.predict(X_new) == y_new) > 0.9
    assert model.importances["x1"] + model.importances["x2"] > 0.9
    assert sum(model.importances.values()) == pytest.approx(1)


def test_the_regression_is_kernel_ridge_and_its_gradients_are_its_derivatives():
    X, y = checkerboard(60)
    weights = np.random.default_rng(0).uniform(0.5, 2, 60)
    rows = sample.Sample(X, y, weights, y, y)
    metric = KernelMetric(np.array([1.0, 2.0]), np.array([[1.0, 0.5], [0.0, 1.0]]))
    expansion = members._System(sample.Split(rows, rows), metric, np.full(3, 1 / 3)).solve(0.1)
    gram = 1 / (1 + np.sqrt(cdist(*[expansion.centers] * 2, "sqeuclidean") + SMOOTHING))
    oracle = KernelRidge(alpha=0.1, kernel="precomputed")
    oracle.fit(gram, np.eye(3)[y] - 1 / 3, weights / weights.mean())
    assert_allclose(expansion.evaluate(X), oracle.predict(gram), atol=1e-9)
    steps = 1e-6 * np.eye(2)[:, None]
    slopes = (expansion.evaluate(X + steps) - expansion.evaluate(X - steps)).T.reshape(-1, 2)
    assert_allclose(members._gradients(expansion, 0), slopes / np.linalg.norm(slopes), atol=1e-6)


def test_probabilities_are_nearly_the_true_posteriors():
    X, y, _ = gaussians(800, 0)
    X_new, y_new, posteriors = gaussians(5000, 1)
    found = discrim.fit(X, y, "flexible").predict_proba(X_new)
    assert log_loss(y_new, found) < log_loss(y_new, posteriors) + 0.02


@pytest.mark.parametrize("kind", ["plain", "copies", "groups"])
@pytest.mark.parametrize("n", [100, 400], ids=["exact", "moments"])
def test_random_labels_give_no_confidence(kind, n, small_basis):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(n, 20)), np.arange(n) % 2, None
    if kind != "plain":
        X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    if kind == "groups":
        X, groups = X + rng.normal(0, 0.01, X.shape), np.tile(np.arange(n), 2)
    model = discrim.fit(X, y, "flexible", groups=groups)
    assert model.predict_proba(rng.normal(size=(500, 20))).max(axis=1).mean() < 0.62


@pytest.mark.parametrize("n", [120, 600], ids=["exact", "moments"])
def test_a_weight_counts_as_copies_in_any_order(n, small_basis):
    X, y = checkerboard(n)
    weights = np.random.default_rng(0).integers(0, 4, n)
    copies = np.random.default_rng(1).permutation(np.repeat(np.arange(n), weights))
    weighted = discrim.fit(X, y, "flexible", sample_weight=weights)
    repeated = discrim.fit(X[copies], y[copies], "flexible")
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_ties_are_observations_and_not_copies():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]] * 2, [90, 10, 10, 90, 10, 90, 90, 10], axis=0)
    model = discrim.fit(X, np.repeat([0, 1], 200), "flexible")
    assert_allclose(model.predict_proba([[0, 0], [0, 1]])[:, 0], [0.9, 0.1], atol=0.02)


def test_frequent_rows_of_a_small_grid_get_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (20_000, 4))
    y = rng.random(len(X)) < np.where((X[:, 0] + X[:, 1]) % 2, 0.9, 0.1)
    posteriors = discrim.fit(X, y, "flexible").predict_proba(X[:1000])
    assert posteriors.max(axis=1).mean() == pytest.approx(0.9, abs=0.015)


def test_large_weights_on_ratings_are_not_taken_for_ties():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (580, 12)), np.arange(580) % 2
    model = discrim.fit(X[:80], y[:80], "flexible", sample_weight=np.full(80, 1000))
    assert model.predict_proba(X[80:]).max(axis=1).mean() < 0.62
    assert np.mean(model.classify(X[80:], reject=0.05).status == "rejected") < 0.1


def test_rejection_holds_its_level_with_far_more_columns_than_rows():
    X, y = np.random.default_rng(0).normal(size=(460, 1500)), np.arange(460) % 2
    typicality = discrim.fit(X[:60], y[:60], "flexible").typicality(X[60:])
    assert np.mean(typicality[np.arange(400), y[60:]] < 0.05) < 0.1


def test_calibrate_changes_nothing_and_an_iterator_needs_no_other_option(small_basis):
    X, y = checkerboard(300)
    other = discrim.fit(iter([(X, y)]), method="flexible", calibrate=True, missing="error")
    assert_allclose(other.predict_proba(X), discrim.fit(X, y, "flexible").predict_proba(X), 1e-3)


def test_rows_beyond_the_basis_still_count(small_basis):
    X, y = checkerboard(4000)
    X_new, y_new = checkerboard(4000, 1)
    few, many = (discrim.fit(X[:n], y[:n], "flexible") for n in (250, 4000))
    errors = [np.mean(model.predict(X_new) != y_new) for model in (few, many)]
    assert errors[1] < 0.5 * errors[0]
    assert max(len(e.centers) for e in many.estimate.functions.expansions) == 250


@pytest.mark.parametrize("form", ["list", "iterator", "dask"])
def test_batches_give_the_model_of_all_the_rows(form, small_basis):
    X, y = checkerboard(900)
    batches = list(zip(np.array_split(X, 4), np.array_split(y, 4), strict=True))
    if form == "dask":
        da = pytest.importorskip("dask.array")
        model = discrim.fit(da.from_array(X, (250, 2)), da.from_array(y, 250), "flexible")
    else:
        model = discrim.fit(batches if form == "list" else iter(batches), method="flexible")
    whole = discrim.fit(X, y, "flexible")
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-4)


def test_priors_and_costs_act_by_bayes_rule(board):
    model, X, y = board
    priors, costs = np.array([0.7, 0.2, 0.1]), np.array([[0, 1, 9], [4, 0, 1], [1, 2, 0]])
    expected = softmax(model.predict_log_proba(X) + np.log(priors / model.priors), axis=1)
    for other in (model.with_priors(priors), discrim.fit(X, y, "flexible", priors=priors)):
        assert_allclose(other.predict_proba(X), expected, atol=1e-9)
        assert_array_equal(other.predict(X), expected.argmax(axis=1))
        assert_array_equal(other.with_costs(costs).predict(X), (expected @ costs).argmin(axis=1))
    assert 0 not in model.with_priors([0, 1, 1]).predict(X)


def test_rejection_holds_its_level_and_finds_the_hole_in_a_ring():
    def rings(n, seed):
        rng = np.random.default_rng(seed)
        y, directions = np.arange(n) % 2, rng.normal(size=(n, 2))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return directions * rng.normal(3 + 2 * y, 0.15)[:, None], y

    model, (X, y) = discrim.fit(*rings(1000, 0), "flexible"), rings(5000, 1)
    assert np.mean(model.typicality(X)[np.arange(len(y)), y] < 0.05) == pytest.approx(
        0.05, abs=0.02
    )
    status = model.classify([[0, 0], [3, 0], [1e100, 0]], reject=0.01).status
    assert status.tolist() == ["rejected", "ok", "rejected"]


def test_the_canonical_scores_of_new_rows_have_about_unit_variance_within_classes(board):
    model, X, _ = board
    assert_allclose(model.transform(X).mean(axis=0), 0, atol=1e-9)
    X, y = checkerboard(3000, 1, noise_columns=2)
    scores = model.transform(X)
    means = np.array([scores[y == k].mean(axis=0) for k in range(3)])
    assert_allclose(np.cov((scores - means[y]).T), np.eye(2), atol=0.3)


def test_the_units_of_a_column_do_not_matter():
    X, y = checkerboard(200)
    other = X * [1e-6, 1e9] + [5, -1e10]
    found = discrim.fit(other, y, "flexible").predict_proba(other)
    assert_allclose(found, discrim.fit(X, y, "flexible").predict_proba(X), atol=1e-4)


def test_a_raw_table_with_categories_and_missing_cells():
    rng = np.random.default_rng(0)
    size, shape = rng.normal(size=600), rng.choice(["round", "long", "thin"], 600)
    y = (size > 0) ^ (shape == "round")
    other = np.where(rng.random(600) < 0.2, np.nan, rng.normal(size=600))
    frame = pl.DataFrame({"size": size, "shape": shape, "other": other})
    model = discrim.fit(frame[:400], y[:400], "flexible")
    assert np.mean(model.predict(frame[400:]) == y[400:]) > 0.95
    assert list(model.importances)[2:] == ["other"]


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0.0], [1.0]], [0, 1]),
        ([[0.0], [0.1], [5.0], [5.1], [9.0]], [0, 0, 1, 1, 2]),
        (np.repeat(np.eye(2), 5, axis=0), np.repeat([0, 1], 5)),
        (
            np.kron(np.eye(2), np.ones((4, 300))) + np.sin(np.arange(4800)).reshape(8, -1) / 9,
            [0] * 4 + [1] * 4,
        ),
    ],
    ids=["two rows", "a class of one", "two points", "wide"],
)
def test_the_least_data_is_fitted(X, y):
    model = discrim.fit(X, y, "flexible")
    assert_array_equal(model.predict(X)[:4], y[:4])
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert np.isfinite(model.transform(X)).all()


def test_classes_of_one_group_each_are_validated_by_rows(small_basis):
    X, y = checkerboard(400)
    with pytest.warns(discrim.DataWarning, match="tuned on held-out rows"):
        model = discrim.fit(X, y, "flexible", groups=y)
    assert model.classify([X[0], [99, 99]], reject=0.05).status.tolist() == ["ok", "rejected"]


@pytest.mark.parametrize("seed", range(3))
def test_few_groups_of_unequal_sizes_lose_no_class(seed, small_basis):
    rng = np.random.default_rng(seed)
    class_of_group = np.array([0, 1, 1, 2, 2, 3, 3, 3, 4])
    groups = np.repeat(np.arange(9), rng.integers(20, 120, 9))
    y = class_of_group[groups]
    X, X_new = 5 * np.eye(5)[y] + rng.normal(size=(2, len(y), 5))
    right = discrim.fit(X, y, "flexible", groups=groups, seed=seed).predict(X_new) == y
    assert (np.bincount(y, right) / np.bincount(y)).min() > 0.9


def test_constant_columns_give_the_priors():
    model = discrim.fit(np.ones((40, 2)), np.arange(40) % 4 == 0, "flexible")
    assert_allclose(model.predict_proba([[1, 1], [7, 7]]), [[0.75, 0.25]] * 2, atol=0.02)


def test_the_file_holds_the_whole_model_and_the_summary_owns_up_to_its_rows(board, tmp_path):
    model, X, _ = board
    discrim.save(model, tmp_path / "model.discrim")
    for other in (discrim.load(tmp_path / "model.discrim"), pickle.loads(pickle.dumps(model))):
        for answer in ("predict_proba", "transform", "typicality"):
            assert_allclose(getattr(other, answer)(X), getattr(model, answer)(X), atol=1e-9)
        assert "holds training rows" in repr(other)


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda m, X, y: discrim.boundary(m, 0, 1), "no single equation"),
        (lambda m, X, y: m.discriminants, "neither linear nor quadratic"),
        (lambda m, X, y: m.canonical, "transform gives"),
        (lambda m, X, y: m.sample(3), "does not model each class as a density"),
        (lambda m, X, y: discrim.merge([m, m]), "Fit all the rows together"),
        (lambda m, X, y: discrim.update(m, X, y), "Fit all the rows together"),
        (lambda m, X, y: discrim.fit(X, y, "flexible", select=True), "metric weighs the columns"),
        (lambda m, X, y: discrim.fit(m.moments, method="flexible"), "moments hold none"),
        (lambda m, X, y: discrim.fit(X, y, "lda").importances, "learns no metric"),
    ],
)
def test_what_cannot_apply_is_refused_with_the_reason(board, ask, reason):
    with pytest.raises(discrim.DataError, match=reason):
        ask(*board)


def test_two_columns_are_drawn_in_their_own_coordinates_and_more_on_canonical_axes(board):
    plt.switch_backend("agg")
    X, y = checkerboard(150)
    model = discrim.fit(X, y, "flexible")
    ax = discrim.plot(model, X, y)
    points = np.concatenate(
        [line.get_xydata() for line in ax.lines if line.get_gid() == "boundary"]
    )
    posteriors = np.sort(model.predict_proba(points[np.isfinite(points[:, 0])]))
    assert ax.get_xlabel() == "x1"
    assert np.quantile(posteriors[:, 2] - posteriors[:, 1], 0.9) < 0.02
    assert discrim.plot(*board).get_xlabel().startswith("Canonical axis 1")
    plt.close("all")
