import io
import string
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import discrim
from discrim import DataError, from_gaussians, from_templates
from discrim.backends.scoring import compute_scores
from discrim.geometry.sections import CrossSection
from discrim.geometry.surfaces import surfaces
from discrim.plotting.palette import appearances, class_colors

from support import ROOT, blobs, quiet_fit

EXERCISE = [[2, 3], [6, 5]], [[2, 1], [1, 2]]
COSTS = [[0, 1, 9], [1, 0, 1], [5, 1, 0]]


def drawn(model, X=None, y=None, **options):
    return discrim.plot(model, X, y, Figure(), **options)


def parts(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def segments(ax):
    """The drawn boundary, as n × 2 ends × 2."""
    points = np.concatenate(
        [np.empty((0, 2)), *(line.get_xydata() for line in parts(ax, "boundary"))]
    )
    pairs = np.stack([points[:-1], points[1:]], axis=1)
    return pairs[np.isfinite(pairs).all(axis=(1, 2))]


def length(ax):
    return np.linalg.norm(np.diff(segments(ax), axis=1), axis=2).sum()


def painted(ax, n_classes, step=5):
    """The centers of some cells, and the class whose color each has."""
    (image,) = parts(ax, "regions")
    left, right, bottom, top = image.get_extent()
    pixels = np.asarray(image.get_array())[::step, ::step, :3] / 255
    ticks = (np.arange(len(image.get_array()))[::step] + 0.5) / len(image.get_array())
    centers = np.stack(
        np.meshgrid(left + (right - left) * ticks, bottom + (top - bottom) * ticks), -1
    )
    tints = 1 - 0.18 * (1 - np.array([to_rgb(color) for color in class_colors(n_classes)]))
    gaps, classes = KDTree(tints).query(pixels.reshape(-1, 3))
    assert gaps.max() < 0.005
    return centers, classes.reshape(centers.shape[:2])


def random_model(seed):
    rng = np.random.default_rng(seed)
    n_classes = [2, 3, 4, 6, 14][seed % 5]
    X, y = blobs(12, 2, n_classes, seed, apart=rng.uniform(0.3, 3))
    units = [np.ones(2), np.array([1e-9, 1e9]), 10 ** rng.uniform(-3, 3, 2)][seed % 3]
    X = (X + (1e6 if seed % 4 == 0 else 0)) * units
    method = ["qda", "lda", "naive-bayes", "qda", "least-squares", "qda"][seed % 6]
    return quiet_fit(X, y, method), X, y


def assert_drawn_as_predicted(ax, model, tolerance):
    centers, classes = painted(ax, len(model.classes))
    assert_array_equal(classes.ravel(), model.predict(centers.reshape(-1, 2)))
    low, size = centers[0, 0], centers[-1, -1] - centers[0, 0]
    # On a boundary the two best classes tie, and none is better.
    decision_scores = np.sort(
        compute_scores(
            model.classifier.decision_rule, model.design_matrix(segments(ax).reshape(-1, 2))
        ),
        axis=1,
    )
    assert_allclose(decision_scores[:, -1], decision_scores[:, -2], atol=tolerance, rtol=0)
    # Wherever the color changes, a curve passes close by.
    ends = (segments(ax) - low) / size
    steps = np.ceil(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) * 500).astype(int) + 1
    along = np.concatenate([np.linspace(*pair, n) for pair, n in zip(ends, steps, strict=True)])
    changes = np.concatenate(
        [
            centers[1:][classes[1:] != classes[:-1]],
            centers[:, 1:][classes[:, 1:] != classes[:, :-1]],
        ]
    )
    assert KDTree(along).query((changes - low) / size)[0].max() < 1.3 / len(centers)


@pytest.mark.parametrize("seed", range(15))
def test_curves_lie_on_the_boundary_and_colors_equal_predict(seed):
    model, X, y = random_model(seed)
    assert_drawn_as_predicted(drawn(model, X, y), model, 1e-6)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "euclidean"])
def test_templates_get_regions_under_any_metric(metric):
    model = from_templates(np.random.default_rng(0).normal(size=(5, 2)), metric)
    assert_drawn_as_predicted(drawn(model), model, 1e-5)


@pytest.mark.parametrize("costs", [COSTS, [[0, 5, 5], [1, 0, 1], [2, 2, 0]]])
def test_regions_follow_costs(costs):
    model = quiet_fit(*blobs(d=2), "qda").with_costs(costs)
    assert_drawn_as_predicted(drawn(model), model, 1e-4)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (from_gaussians([[-1, 0], [1, 0]], 1), 8),
        (from_gaussians([[-1, -1], [1, 1]], 1), 8 * 2**0.5),
        (from_gaussians([[-1, 0], [1, 0], [1, 0]], 1), 8),
        (from_gaussians([[-1, 0], [1, 0], [0, 3]], 1, [1, 1, 0]), 8),
        (from_gaussians([[1, 0], [-1, 0], [0, 1], [0, -1]], 1), 16 * 2**0.5),
        (from_gaussians(np.zeros((2, 2)), [1, 2]), 4 * np.pi * np.log(2) ** 0.5),
        (from_gaussians(np.zeros((2, 2)), [np.diag([2, 1]), np.diag([1, 2])]), 16 * 2**0.5),
        (from_gaussians(np.zeros((2, 2)), [np.eye(2), np.diag([4, 1])], [1, 2]), 0),
        (from_gaussians(np.zeros((2, 2)), 1), 0),
        (discrim.from_boundary(np.eye(2), [-0.6, 0], 0.09 - 1e-6), 2e-3 * np.pi),
        (from_templates([[-1, 0], [1, 0]], "manhattan"), 8 * (1 - 1 / 512)),
    ],
)
def test_each_boundary_is_drawn_exactly_once(model, expected):
    assert length(drawn(model, limits=[(-4, 4), (-4, 4)])) == pytest.approx(expected, rel=1e-3)


def test_guides_of_the_exercise():
    ax = drawn(from_gaussians(*EXERCISE), guides=True)
    assert_allclose(segments(ax)[..., 0], 4)
    means, bisector = (line.get_xydata() for line in parts(ax, "guide"))
    assert_allclose(means, EXERCISE[0])
    assert_allclose(bisector @ [2, 1], 12)
    (arrow,) = parts(ax, "normal")
    assert_allclose([*arrow.xyann, *arrow.xy], [4, 4, 2, 4])
    assert ax.get_aspect() == 1


def test_ellipses_lie_two_deviations_out():
    model = quiet_fit(*blobs(d=2), "qda")
    (ellipses,) = parts(drawn(model), "ellipses")
    for k, ellipse in zip(range(3), ellipses.get_segments(), strict=True):
        assert_allclose(model.distances(ellipse)[:, k], 2)


def test_one_feature_gives_densities_and_exact_thresholds():
    model = from_gaussians([0, 1], [1e-8, 4], [0.3, 0.7])
    ax, exact = drawn(model), discrim.boundary(model)
    places = [line.get_xdata()[0] for line in parts(ax, "boundary")]
    assert_allclose(places, exact.center + np.array([-1, 1]) * exact.axes, rtol=1e-8)
    assert len(parts(ax, "regions")) == 3
    x, heights = parts(ax, "density")[0].get_data()
    assert np.trapezoid(heights[abs(x) < 6e-4], x[abs(x) < 6e-4]) == pytest.approx(0.3, abs=1e-3)


def test_surfaces_lie_on_the_boundary_and_have_its_area():
    sphere = discrim.from_boundary(np.eye(3), np.zeros(3), -0.5)
    (found,) = surfaces(CrossSection(sphere, np.zeros(3), np.eye(3)))
    a, b, c = found.triangles.transpose(1, 0, 2)
    assert_allclose((found.triangles**2).sum(axis=2), 0.5, atol=1e-7)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(
        2 * np.pi, rel=0.01
    )
    model = quiet_fit(*blobs(d=3), "lda")
    corners = np.concatenate(
        [s.triangles for s in surfaces(CrossSection(model, np.zeros(3), 4 * np.eye(3)))]
    )
    scores = np.sort(model.scores(4 * corners.reshape(-1, 3)), axis=1)
    assert_allclose(scores[:, -1], scores[:, -2], atol=1e-5)


def test_three_features_give_a_box_unless_the_axes_are_flat():
    X, y = blobs(d=3)
    model = quiet_fit(X, y, "lda")
    assert parts(drawn(model, X, y), "surfaces")[0].axes.name == "3d"
    assert (
        discrim.plot(model, X, y, Figure().subplots()).get_xlabel().startswith("Canonical axis 1")
    )


def test_the_canonical_plane_of_three_classes_loses_nothing():
    X, y = blobs(d=6)
    model = quiet_fit(X, y, "lda", priors=[1, 2, 5])
    ax = drawn(model, X, y)
    for k, rows in enumerate(parts(ax, "rows")):
        assert_allclose(rows.get_offsets(), model.transform(X[y == k]), atol=1e-10)
    centers, classes = painted(ax, 3)
    lifted = model.canonical.center + centers.reshape(-1, 2) @ np.linalg.pinv(model.canonical.axes)
    assert_array_equal(classes.ravel(), model.predict(lifted))


@pytest.mark.parametrize("method", ["lda", "qda"])
@pytest.mark.parametrize("features", [None, [3, "x1"]])
def test_a_projection_shows_the_rule_of_the_projected_classes(method, features):
    X, y = blobs(d=6, n_classes=5)
    model = quiet_fit(X, y, method)
    ax = drawn(model, X, y, features=features)
    seen = model.transform(X)[:, :2] if features is None else X[:, [3, 0]]
    assert_drawn_as_predicted(ax, quiet_fit(seen, y, method), 1e-8)
    assert parts(ax, "caption")[0].get_text().startswith("Projection: the rule given")


def test_a_slice_shows_predict_and_says_that_it_is_one():
    X, y = blobs()
    model = quiet_fit(X, y, "qda")
    ax = drawn(model, features=[2, 1], at=X[0])
    centers, classes = painted(ax, 3)
    rows = np.tile(X[0], (classes.size, 1))
    rows[:, [2, 1]] = centers.reshape(-1, 2)
    assert_array_equal(classes.ravel(), model.predict(rows))
    assert "slice" in parts(ax, "caption")[0].get_text()


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("method", ["naive-bayes", "perceptron", "shrunken-centroids"])
@pytest.mark.parametrize("apart", [0, 2])
def test_the_rows_are_within_the_limits(d, method, apart):
    X, y = blobs(20, d, 2, apart=apart)
    X = np.concatenate([X, X]) if apart == 0 else X  # Equal means have no canonical axis.
    y = np.concatenate([y, 1 - y]) if apart == 0 else y
    options = {"threshold": 1} if method == "shrunken-centroids" else {}
    ax = drawn(quiet_fit(X, y, method, **options), X, y)
    points = np.concatenate([rows.get_offsets() for rows in parts(ax, "rows")])
    assert len(points) == len(X)
    assert (abs(ax.transLimits.transform(points) - 0.5) < 0.5).all()


def test_many_rows_are_sampled_and_a_rare_class_is_kept():
    model = from_gaussians([[0, 0], [3, 0]], 1)
    X, y = model.sample([30_000, 7], seed=0)
    ax = drawn(model, X, y, max_points=500)
    common, rare = (len(rows.get_offsets()) for rows in parts(ax, "rows"))
    assert (400 < common < 600, rare) == (True, 7)
    assert parts(ax, "caption")[0].get_text() == f"A sample of {common + 7} of 30,007 rows"


def test_a_series_gives_the_slice_by_name():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = quiet_fit(frame, y, "qda")
    named, plain = (drawn(model, features=["a", "b"], at=at) for at in (frame.iloc[0][::-1], X[0]))
    assert_array_equal(segments(named), segments(plain))


def test_the_sample_is_fair_to_rows_simulated_from_a_common_seed():
    model = from_gaussians([[0, 0], [3, 0]], 1)
    ax = drawn(model, *model.sample(20_000, seed=0), max_points=1000)
    assert [len(rows.get_offsets()) for rows in parts(ax, "rows")] == pytest.approx(
        [500, 500], abs=80
    )


def test_names_stay_text():
    names = ["$5 and $6", r"$\bad{$", "_under"]
    model = from_gaussians(np.eye(3)[:, :2], 1, classes=names, features=["$a^$", "<b>"])
    ax, out = drawn(model), io.StringIO()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(out, format="svg")
    assert all(f">{name}</text>" in out.getvalue() for name in [*names, "$a^$", "&lt;b&gt;"])


def test_26_classes_are_named_at_their_means():
    means, letters = np.random.default_rng(0).normal(size=(26, 2)), list(string.ascii_lowercase)
    assert [
        text.get_text() for text in drawn(from_gaussians(means, 1, classes=letters)).texts
    ] == letters
    ax = drawn(from_gaussians(means, 1, classes=[f"class {c}" for c in letters]))
    assert (ax.texts[25].get_text(), ax.get_legend().get_texts()[25].get_text()) == (
        "26",
        "26  class z",
    )


def test_the_palette_keeps_26_colors_apart_for_color_blind_readers():
    seen = appearances(255 * np.array([to_rgb(color) for color in class_colors(26)]))
    assert min(KDTree(colors).query(colors, 2)[0][:, 1].min() for colors in seen) > 0.04
    assert class_colors(300)[:4] == class_colors(4)
    assert len(set(class_colors(256))) == 256


def test_drawing_on_a_figure_touches_no_global_state():
    script = """
import sys, discrim
from discrim.plotting.palette import class_colors
assert "matplotlib" not in sys.modules
import matplotlib, matplotlib.figure
before = [*dict.items(matplotlib.rcParams)]
discrim.plot(discrim.from_gaussians([[0, 0], [1, 1]], 1), ax=matplotlib.figure.Figure())
assert "matplotlib.pyplot" not in sys.modules and [*dict.items(matplotlib.rcParams)] == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"X": [[np.nan] * 4]}, "missing value"),
        ({"X": np.zeros((2, 4)), "y": [0, 7]}, "no class 7"),
        ({"X": np.zeros((2, 4)), "y": [0]}, "lengths"),
        ({"y": [0]}, "give X too"),
        ({"features": ["mass"]}, "no feature 'mass'"),
        ({"features": [0, 0]}, "different features"),
        ({"at": [0, 0, 0, 0]}, "name some with features"),
        ({"limits": [(1, 0), (0, 1)]}, "limits must be"),
        ({"guides": ["arrow"]}, "The guides are"),
        ({"guides": True}, "model of two features"),
        ({"pair": (0, 1)}, "guides"),
        ({"max_points": 0}, "max_points"),
        ({"ax": "left"}, "ax must be"),
    ],
)
def test_refusals_name_their_cause_and_draw_nothing(options, words):
    figure = Figure()
    with pytest.raises(DataError, match=words):
        discrim.plot(quiet_fit(*blobs(), "lda"), **{"ax": figure} | options)
    assert not figure.axes


def test_the_borders_of_many_classes_lie_within_a_cell_of_the_true_ones():
    centers = np.indices((20, 20)).reshape(2, -1).T.astype(float)
    model = discrim.from_gaussians(centers, [np.eye(2)])
    ax = discrim.plot(model, centers, model.classes, Figure(), limits=[(0, 19), (0, 19)])
    (line,) = (line for line in ax.lines if line.get_gid() == "boundary")
    sides = line.get_xydata().reshape(-1, 3, 2)[:, :2]
    # The true borders are the 2 × 19 lines at half-integers, each 512 cells long.
    assert len(sides) == 2 * 19 * 512
    assert abs(sides % 1 - 0.5).max(axis=1).min(axis=1).max() <= 19 / 512
    assert len(ax.collections) == 2


def test_many_classes_of_three_features_are_drawn_on_a_plane():
    model = discrim.from_gaussians(np.random.default_rng(0).normal(size=(201, 3)), [np.eye(3)])
    assert discrim.plot(model, ax=Figure()).name != "3d"
    with pytest.raises(discrim.DataError, match="can show 200 classes"):
        discrim.plot(model, ax=Figure(), features=[0, 1, 2])


def test_many_classes_on_a_line_share_three_artists():
    means = np.arange(400.0)[:, None]
    model = discrim.from_gaussians(means, [np.eye(1)])
    ax = discrim.plot(model, means, model.classes, Figure())
    regions, _, _ = ax.collections
    starts = [path.vertices[:, 0].min() for path in regions.get_paths()]
    np.testing.assert_allclose(starts[1:], np.arange(399) + 0.5, atol=1e-6)


def test_a_rare_class_has_a_histogram_as_large_as_the_other():
    y = np.arange(3000) < 30
    X = np.random.default_rng(0).normal(size=(3000, 5)) + y[:, None]
    model = quiet_fit(X, y, "lda")
    for members, histogram in zip((~y, y), parts(drawn(model, X, y), "histogram"), strict=True):
        heights, edges, _ = histogram.get_data()
        counts = np.histogram(
            model.transform(X[members]), edges + np.linspace(-1e-9, 1e-9, len(edges))
        )[0]
        assert_allclose(heights, counts / members.sum())


def test_any_two_canonical_axes_with_loadings():
    X, y = blobs(d=5, n_classes=4)
    model = quiet_fit(X, y, "lda")
    ax, scores = drawn(model, X, y, axes=(3, 1), loadings=True), model.transform(X)[:, [2, 0]]
    assert_allclose(parts(ax, "rows")[0].get_offsets(), scores[y == 0], atol=1e-9)
    residuals = pd.DataFrame(np.column_stack([X, scores]))
    expected = (residuals - residuals.groupby(y).transform("mean")).corr().to_numpy()[:5, 5:]
    expected = expected[np.argsort(-np.hypot(*expected.T))]
    tips = np.array([arrow.xy for arrow in parts(ax, "loadings")])
    assert_allclose(tips / np.linalg.norm(tips), expected / np.linalg.norm(expected))
    with pytest.raises(DataError, match="numbers from 1 to 3"):
        drawn(model, axes=(0, 1))


@pytest.mark.parametrize("seed", range(6))
def test_the_legend_covers_no_row(seed):
    X, y = blobs(d=2, seed=seed)
    X = np.random.default_rng(seed).uniform(size=X.shape) if seed % 2 else X
    ax = discrim.plot(quiet_fit(X, y, "lda"), X, y, Figure(layout="constrained"))
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().count_contains(ax.transData.transform(X))


def test_a_missing_cell_is_drawn_at_its_expected_value():
    X, y = blobs(n_classes=2, d=2)
    model = quiet_fit(X, y, "lda", missing="use")
    row, (a, b) = [[1.5, np.nan]], np.cov((X - model.means[y]).T)[0]
    by_class = model.means[:, 1] + b / a * (1.5 - model.means[:, 0])
    (points,) = parts(drawn(model, row), "rows")
    assert_allclose(points.get_offsets(), [[1.5, model.predict_proba(row)[0] @ by_class]])


@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize("method", ["auto", "mixture", "flexible"])
def test_a_raw_table_is_drawn_as_its_rows_and_labels(method):
    table = discrim.read_table(ROOT / "examples/loans.csv", "outcome", missing="use")
    model = discrim.fit(table, method=method)
    images = [io.BytesIO(), io.BytesIO()]
    drawn(model, table).figure.savefig(images[0], format="raw")
    drawn(model, table.X, table.y).figure.savefig(images[1], format="raw")
    assert images[0].getvalue() == images[1].getvalue()
