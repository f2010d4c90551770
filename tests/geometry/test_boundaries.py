import tracemalloc
from decimal import Decimal, localcontext
from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import special_ortho_group

import discrim
from discrim import DataError, boundary, from_boundary, from_gaussians

from support import GAUSSIAN, blobs, oracle_log_joint, quiet_fit

EXERCISE = [[2, 3], [6, 5]], [[2, 1], [1, 2]]
I2 = np.eye(2)

#: The kind, then the diagonal of W, w and w0.
QUADRICS = [
    ("hyperplane", [0, 0, 0], [1, 2, 3], 1),
    ("parallel-hyperplanes", [1], [0], -1),
    ("parallel-hyperplanes", [1, 0, 0], [1, 0, 0], -1),
    ("intersecting-hyperplanes", [1, -2], [0, 0], 0),
    ("intersecting-hyperplanes", [1, -1, 0], [2, 0, 0], 1),
    ("sphere", [1, 1, 1], [2, 0, 0], -1),
    ("ellipsoid", [1, 2], [0, 1], -1),
    ("ellipsoid", [-1, -2, -2], [0, 0, 0], 1),
    ("paraboloid", [1, 0], [0, 1], 0),
    ("paraboloid", [1, 2, 0], [0, 0, 1], 0),
    ("paraboloid", [1, -2, 0], [1, 0, 1], 3),
    ("hyperboloid", [1, -1], [0, 0], 1),
    ("hyperboloid", [1, 1, -1], [0, 0, 0], -1),
    ("hyperboloid", [1, 1, -1], [0, 0, 0], 1),
    ("cone", [1, 2, -1], [0, 0, 2], -1),
    ("cylinder", [1, 2, 0], [0, 0, 0], -1),
    ("cylinder", [1, -2, 0], [0, 0, 0], -1),
    ("cylinder", [1, 0, 0], [0, 1, 1], 0),
    ("cylinder", [1, 1, -1, 0], [0, 0, 0, 0], 0),
    ("degenerate", [1, 2], [2, 0], 1),
    ("degenerate", [-1, 0, 0], [0, 0, 0], 0),
    ("empty", [1, 2], [0, 0], 1),
    ("empty", [0, 0], [0, 0], -1),
    ("everywhere", [0, 0], [0, 0], 0),
]
SURFACES = [case for case in QUADRICS if case[0] not in ("empty", "everywhere")]


def of_quadric(diagonal, w, w0):
    return from_boundary(np.diag(diagonal), w, w0)


def moved(model, matrix, shift=0.0):
    """The model of x matrix + shift."""
    covariances = [matrix.T @ model.estimate.covariance(k) @ matrix for k in (0, 1)]
    return from_gaussians(model.means @ matrix + shift, covariances, model.priors)


def rotation(d, seed):
    return special_ortho_group.rvs(d, random_state=seed) if d > 1 else np.eye(1)


def test_the_exercise_has_a_vertical_boundary():
    model = from_gaussians(*EXERCISE)
    assert_allclose(model.discriminants.w, [[1 / 3, 4 / 3], [7 / 3, 4 / 3]])
    assert_allclose(model.discriminants.w0, np.array([-7 / 3, -31 / 3]) + log(0.5))
    line = boundary(model, 0, 1)
    assert (line.kind, str(line)) == ("hyperplane", "line: -2 x1 + 8 = 0")
    assert_allclose([*line.w, line.w0, *line.x0, *line.normal], [-2, 0, 8, 4, 4, -1, 0])
    assert not line.W.any()
    assert line.center is line.axes is None
    assert_allclose(line.distance([[1, 7], [6, 0]]), [3, -2])
    assert_allclose(line.nearest([[1, 7]]), [[4, 7]])


def test_priors_move_x0_along_the_line_of_means_and_past_a_mean():
    line = boundary(from_gaussians(*EXERCISE, [0.8, 0.2]))
    assert_allclose([line.w0, *line.x0], [8 + log(4), 4 + log(2), 4 + log(2) / 2])
    line = boundary(from_gaussians(*EXERCISE, [0.99, 0.01]))
    assert_allclose(line.x0, [6.29755993, 5.14877996], atol=1e-8)


def test_the_line_with_normal_2_1_through_1_1():
    line = boundary(from_gaussians([[2, 1.5], [0, 0.5]], 1))
    assert line.equation() == "2 x1 + x2 - 3 = 0"
    assert_allclose(line.x0, [1, 1])


@pytest.mark.parametrize(
    ("mean", "variances", "priors", "kind", "text"),
    [
        ([0, 0], [2, 2], None, "sphere", "circle: -0.25 x1² - 0.25 x2² + 0.693147 = 0"),
        ([0, 0], [2, 2], [1 / 3, 2 / 3], "degenerate", "point, touched with no change of class"),
        ([0, 0], [2, 2], [0.1, 0.9], "empty", "empty: class 1 outscores class 0 at every point"),
        (
            [0, 0],
            [4, 1],
            [1 / 3, 2 / 3],
            "degenerate",
            "line, touched with no change of class: -0.375 x1² = 0",
        ),
        ([0, 2], [4, 1], None, "paraboloid", "parabola: -0.375 x1² - 2 x2 + 2.69315 = 0"),
    ],
)
def test_the_conics_with_known_equations(mean, variances, priors, kind, text):
    found = boundary(from_gaussians([[0, 0], mean], [I2, np.diag(variances)], priors))
    assert found.kind == kind
    assert str(found).startswith(text)


def test_exact_values_of_the_conics():
    circle = boundary(from_gaussians([[0, 0], [0, 0]], [1, 2]))
    assert_allclose(circle.axes**2, [4 * log(2)] * 2)
    assert_array_equal(circle.center, [0, 0])
    assert_allclose(circle.distance([[0, 0], [3, 4]]), np.sqrt(4 * log(2)) - np.array([0, 5]))
    parabola = boundary(from_gaussians([[0, 0], [0, 2]], [I2, np.diag([4, 1])]))
    assert_allclose(
        [*parabola.W.ravel(), *parabola.w, parabola.w0], [-3 / 8, 0, 0, 0, 0, -2, 2 + log(2)]
    )
    assert parabola.center is parabola.x0 is None
    lines = boundary(from_gaussians([[0, 0], [0, 0]], [np.diag([2, 1]), np.diag([1, 2])]))
    assert str(lines) == "two intersecting lines: 0.25 x1² - 0.25 x2² = 0"
    assert_allclose(
        lines.distance([[1, 1], [2, -2], [0, 0], [2, 0]]), [0, 0, 0, 2**0.5], atol=1e-14
    )


@pytest.mark.parametrize("method", [*GAUSSIAN, "minimum-distance", "least-squares"])
def test_the_function_is_the_difference_of_scores(method):
    X, y = blobs()
    model = quiet_fit(X, np.array(list("pqr"))[y], method)
    found, scores = boundary(model, "r", "p"), model.scores(X)
    assert found.classes == ("r", "p")
    assert_allclose(found(X), scores[:, 2] - scores[:, 0], atol=1e-11)
    assert_allclose(np.vecdot(X @ found.W + found.w, X) + found.w0, found(X), atol=1e-11)
    assert_allclose(found(found.nearest(X)), 0, atol=1e-10)
    assert found.nearest(X[:0]).shape == (0, 4)


@pytest.mark.parametrize(("kind", "diagonal", "w", "w0"), QUADRICS)
def test_the_kind_survives_rotation_shift_and_units(kind, diagonal, w, w0):
    model, d, rng = of_quadric(diagonal, w, w0), len(w), np.random.default_rng(0)
    assert boundary(model).kind == boundary(model, 1, 0).kind == kind
    for seed, unit in enumerate([1e-6, 1e-3, 1, 1e3, 1e6] * 2):
        turn, shift = rotation(d, seed), rng.normal(size=d) * (1e9 if seed > 4 else 10)
        assert boundary(moved(model, turn * unit, shift * unit)).kind == kind
        units = 10.0 ** rng.permutation(np.linspace(-6, 6, d))
        stretched = boundary(moved(model, turn * units, shift * units))
        assert stretched.kind == kind.replace("sphere", "ellipsoid")


@pytest.mark.parametrize(("kind", "diagonal", "w", "w0"), SURFACES)
def test_nearest_points_carry_a_certificate_of_global_optimality(kind, diagonal, w, w0):
    """p is nearest to x if f(p) = 0, x − p = t∇f(p), and I + 2tW is positive semidefinite."""
    d, rng = len(w), np.random.default_rng(1)
    upright = np.concatenate([np.zeros((1, d)), 0.1 * np.eye(d), -3 * np.eye(d), 1e-9 * np.eye(d)])
    for turn in (np.eye(d), rotation(d, 3)):
        found = boundary(moved(of_quadric(diagonal, w, w0), turn))
        center = 0 if found.center is None else found.center
        X = np.concatenate([upright @ turn + center, 3 * rng.normal(size=(40, d))])
        points, distances = found.nearest(X), found.distance(X)
        assert_allclose(found(points), 0, atol=1e-12)
        assert_allclose(np.linalg.norm(X - points, axis=1), abs(distances), atol=1e-12)
        assert (distances * found(X) > -1e-20).all()
        slopes = 2 * points @ found.W + found.w
        if kind == "degenerate":
            assert_allclose(
                (X - points) @ (np.eye(d) - np.linalg.pinv(found.W, 1e-9) @ found.W), 0, atol=1e-12
            )
            continue
        clear = np.linalg.norm(slopes, axis=1) > 1e-4
        t = distances[clear] / np.linalg.norm(slopes[clear], axis=1)
        assert_allclose((X - points)[clear], t[:, None] * slopes[clear], atol=1e-10)
        assert (1 + 2 * np.outer(t, np.linalg.eigvalsh(found.W)) > -1e-9).all()


@pytest.mark.parametrize(("kind", "diagonal", "w", "w0"), QUADRICS)
def test_the_kind_survives_close_correlations(kind, diagonal, w, w0):
    matrix = np.logspace(-2, 2, len(w))[:, None] * rotation(len(w), 0)
    found = boundary(moved(of_quadric(diagonal, w, w0), matrix))
    assert found.kind == kind.replace("sphere", "ellipsoid")


def test_geometry_beyond_float64_is_refused():
    with pytest.raises(DataError, match="orders of magnitude"):
        discrim.bayes_error(from_gaussians([1, 2], [1e250, 1]))


def test_distances_from_the_center_and_axis_of_an_ellipse():
    ellipse = boundary(of_quadric([1 / 25, 1 / 9], [0, 0], -1))
    assert_allclose(ellipse.axes, [5, 3])
    assert_allclose(ellipse.directions, I2, atol=1e-15)
    # Inside the evolute, the nearest points leave the axis: d² = b² (1 − x² / (a² − b²)).
    expected = [-3, -3 * (1 - 4 / 16) ** 0.5, -1, 1e9 - 5]
    assert_allclose(ellipse.distance([[0, 0], [2, 0], [4, 0], [1e9, 0]]), expected, rtol=1e-13)
    assert_allclose(ellipse.nearest([[1e9, 0]]), [[5, 0]], atol=1e-12)


def test_an_axis_that_a_hyperbola_does_not_cross_is_negative():
    assert_allclose(boundary(of_quadric([-1 / 9, 1 / 4], [0, 0], -1)).axes, [2, -3])


@pytest.mark.parametrize(("kind", "diagonal", "w", "w0"), SURFACES)
def test_distances_survive_a_shift_and_mixed_units(kind, diagonal, w, w0):
    d, rng = len(w), np.random.default_rng(2)
    model, X = of_quadric(diagonal, w, w0), rng.normal(size=(20, d))
    shifted = boundary(moved(model, np.eye(d), 1e9))
    assert_allclose(shifted.distance(X + 1e9), boundary(model).distance(X), atol=2e-6)
    for seed in range(4):
        matrix = rotation(d, seed) * 10.0 ** rng.permutation(np.linspace(-6, 6, d))
        found = boundary(moved(model, matrix))
        points = found.nearest(X @ matrix)
        assert (abs(found(points)) < 1e-8 * (1 + abs(found(X @ matrix)))).all()


def test_a_far_shift_keeps_the_printed_equation_usable():
    line = boundary(from_gaussians(np.array(EXERCISE[0]) + 1e9, EXERCISE[1]))
    assert line.equation() == "-2 (x1 - 1000000000) + 8 = 0"
    assert_allclose(line.x0 - 1e9, [4, 4], atol=1e-6)


def test_a_class_a_million_times_tighter_than_the_other():
    found = boundary(from_gaussians([[0.0], [1.0]], [1, 1e-12]))
    with localcontext(prec=50):
        # (x − 1)² / v − x² = −ln v
        v = Decimal("1e-12")
        half = ((v - v * (1 - v) * v.ln()).sqrt()) / (1 - v)
    assert found.name == "two points"
    assert_allclose(found.axes, [float(half)], rtol=1e-9)


def test_far_crowded_classes_with_a_shared_covariance():
    means = np.array([[0, 0], [1, 0], [2, 0], [1e8, 0], [1e8 + 2, 2]])
    line = boundary(from_gaussians(means, 1), 3, 4)
    assert_allclose([*line.w, *line.x0], [-2, -2, 1e8 + 1, 1])


def test_costs_move_the_boundary_as_they_move_the_decisions():
    model = from_gaussians(*EXERCISE).with_costs([[0, 4], [1, 0]])
    assert_allclose(boundary(model).w0, 8 + log(4))
    X = model.sample(300, seed=0)[0]
    assert_array_equal(boundary(model)(X) < 0, model.predict(X))


@pytest.mark.parametrize("covariance", [1, [1, 2, 3]])
def test_a_class_of_prior_zero_has_an_empty_boundary(covariance):
    model = from_gaussians([[0, 0], [1, 1], [2, 0]], covariance, [0, 1, 0])
    found = boundary(model, 0, 1)
    assert (found.kind, found.w0, found.center) == ("empty", -np.inf, None)
    assert_array_equal(found.distance([[0, 0]]), [-np.inf])
    with pytest.raises(DataError, match="no nearest point: class 1 outscores class 0"):
        found.nearest([[0, 0]])
    with pytest.raises(DataError, match="Neither of classes 0, 2"):
        boundary(model, 0, 2)


def test_a_constant_column_makes_a_cylinder():
    X, y = blobs(d=2, n_classes=2)
    found = boundary(quiet_fit(np.column_stack([X, np.full(len(X), 0.7)]), y, "qda"))
    assert found.kind == "cylinder"
    expected = boundary(quiet_fit(X, y, "qda")).distance(X)
    assert_allclose(found.distance(np.column_stack([X, y])), expected, atol=1e-10)


def test_a_wide_linear_rule_forms_no_square_matrix():
    X = np.random.default_rng(0).normal(size=(12, 50_000))
    model = quiet_fit(X, np.arange(12) % 2, "lda")
    tracemalloc.start()
    found = boundary(model)
    assert found.W.shape == (50_000, 50_000)
    assert "more terms" in str(found)
    assert_allclose(found(found.nearest(X[:2])), 0, atol=1e-8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e7
    with pytest.raises(DataError, match="limited to 4,000"):
        boundary(quiet_fit(X, np.arange(12) % 2, "naive-bayes"))


def test_names_stay_text_in_equations():
    from matplotlib.mathtext import MathTextParser

    names = ["mass", "a_b $ 5% {x}^~\\"]
    model = from_gaussians([[0, 0], [1, 1e-7]], [I2, 2 * I2], features=names)
    assert boundary(model).equation(3) == (
        f"-0.25 mass² - 0.25 [{names[1]}]² - 0.5 mass - 5e-08 [{names[1]}] + 0.943 = 0"
    )
    assert r"5 \times 10^{-8}\,\text{a\_b \$ 5\% \{x\}}" in boundary(model).latex()
    plain = boundary(from_gaussians(*EXERCISE, features=["a b", "c"])).latex()
    assert plain == r"-2\,\text{a b} + 8 = 0"
    assert MathTextParser("path").parse(f"${plain}$").width > 0


def test_refusals_name_their_cause():
    three = from_gaussians([0, 1, 2], 1)
    for arguments, words in [
        ((three,), "Name two of the classes 0, 1, 2"),
        ((three, 1, 1), "two different classes"),
        ((three, 0, "b"), "no class 'b'"),
        ((three.with_costs([[0, 1, 2], [1, 0, 1], [5, 1, 0]]), 0, 1), "not quadrics"),
        ((discrim.from_templates(I2, "manhattan"),), "no single equation"),
    ]:
        with pytest.raises(DataError, match=words):
            boundary(*arguments)
    with pytest.raises(DataError, match="missing value"):
        boundary(from_gaussians([0, 1], [1, 2])).distance([[np.nan]])


@pytest.mark.parametrize("seed", range(40))
def test_from_boundary_gives_a_positive_multiple_of_any_quadric(seed):
    rng = np.random.default_rng(seed)
    d = int(rng.choice([1, 2, 3, 5, 60]))
    root = rng.normal(size=(d, rng.integers(0, d + 1)))
    units, size = (
        10.0 ** rng.uniform(-6, 6, d) if seed % 2 else np.ones(d),
        10 ** rng.uniform(-9, 9),
    )
    W = size * (root * rng.choice([-1, 1, 1], root.shape[1])) @ root.T / np.outer(units, units)
    w, w0 = size * rng.normal(size=d) / units, size * rng.normal() * 10 ** rng.uniform(-3, 3)
    model, X = from_boundary(W, w, w0), rng.normal(size=(30, d)) * units
    covariances = [model.estimate.covariance(k) / np.outer(units, units) for k in (0, 1)]
    scores = oracle_log_joint(X / units, model.means / units, covariances, model.priors)
    ratios = (scores[:, 0] - scores[:, 1]) / (np.vecdot(X @ W + w, X) + w0)
    assert ratios[0] > 0
    assert_allclose(ratios, ratios[0], rtol=1e-6)
    assert model.priors.min() > 1e-8


def test_from_boundary_keeps_a_small_circle_far_from_the_origin():
    circle = boundary(from_boundary(I2, [-2e6, 0], 1e12 - 1))
    assert circle.kind == "sphere"
    assert_allclose([*circle.center, *circle.axes], [1e6, 0, 1, 1])


@pytest.mark.parametrize(
    "arguments",
    [(I2, [1, 2, 3], 0), (I2, [1, np.nan], 0), ("a", [1], 0), (1, [1, 1], 0), (0, [], 0)],
)
def test_from_boundary_refuses_bad_coefficients(arguments):
    with pytest.raises(DataError, match="W"):
        from_boundary(*arguments)


@pytest.mark.parametrize("method", GAUSSIAN)
@pytest.mark.parametrize("shift", [0, 1000])
def test_means_that_differ_only_by_rounding_have_no_boundary(method, shift):
    X, y = blobs()
    rows = X[y == 0] + shift
    X, y = np.vstack([rows, rows[::-1]]), np.repeat([0, 1], len(rows))
    model = quiet_fit(X, y, method)
    assert boundary(model).kind == "everywhere"
    assert boundary(model.with_priors([0.3, 0.7])).kind == "empty"
