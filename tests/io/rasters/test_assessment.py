"""Stratified samples of a map, and the estimates of its accuracy and areas."""

import json

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from typer.testing import CliRunner

import discrim
from discrim import Assessment, DataError, DataWarning, assess, sample_map
from discrim.cli.app import app
from discrim.io.rasters.sampling import allocate

#: The example of Olofsson et al. (2014), section 5.
PIXELS = np.array([200_000, 150_000, 3_200_000, 6_450_000])
SAMPLE = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])


def centers(rows, columns):
    return shapely.points(np.asarray(columns) + 0.5, np.asarray(rows) + 0.5)


@pytest.fixture
def made(land, tmp_path):
    return discrim.classify_raster(land.model, land.path, tmp_path / "map.tif")


def test_the_example_of_olofsson_et_al(write, draw):
    transform = rasterio.Affine(30, 0, 450_000, 0, -30, 5_000_000)
    codes = np.repeat(np.arange(1, 5, dtype="uint8"), PIXELS).reshape(2500, 4000)
    starts = np.cumsum(PIXELS) - PIXELS
    places = np.concatenate(
        [s + 11 * np.arange(n) for s, n in zip(starts, SAMPLE.sum(1), strict=True)]
    )
    labels = np.repeat(np.tile([1, 2, 3, 4], 4), SAMPLE.ravel())
    points = draw("points.gpkg", centers(*np.divmod(places, 4000)), labels, transform=transform)
    found = assess(write("change.tif", codes, transform=transform), points, "class")
    assert np.array_equal(found.confusion, SAMPLE)
    assert found.hectares.round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert found.hectares_margin.round().tolist() == [6158, 3756, 15_510, 16_282]
    assert found.users_accuracy == pytest.approx(SAMPLE.diagonal() / SAMPLE.sum(axis=1))
    assert found.accuracy == pytest.approx(found.users_accuracy @ PIXELS / PIXELS.sum())
    assert "21,158 ± 6,158" in str(found)


def test_the_margins_are_those_of_repeated_samples():
    rng, classes, sizes = np.random.default_rng(0), np.arange(4), SAMPLE.sum(axis=1)
    rates = (SAMPLE + 10) / (sizes + 40)[:, None]
    draws = [
        Assessment(classes, rng.multinomial(sizes, rates), PIXELS, PIXELS * 0.09)
        for _ in range(1500)
    ]
    for name in ("accuracy", "users_accuracy", "producers_accuracy", "hectares"):
        deviation = np.std([getattr(found, name) for found in draws], axis=0)
        margin = np.mean([getattr(found, f"{name}_margin") for found in draws], axis=0)
        assert margin == pytest.approx(1.96 * deviation, rel=0.08)


def test_a_census_gives_the_true_areas(land, made, labels):
    found = assess(made, labels)
    assert found.classes.tolist() == ["crops", "forest", "water"]
    assert found.accuracy == pytest.approx(np.mean(land.codes == land.truth + 1))
    assert found.hectares == pytest.approx([8, 8, 8])
    assert (found.design, found.hectares_margin.tolist()) == ("census", [0, 0, 0])


def test_polygons_are_no_probability_sample(made, draw):
    shapes = [shapely.box(x, 0, x + 9, 9) for x in (0, 20, 40)]
    with pytest.warns(DataWarning, match="not a probability sample"):
        found = assess(made, draw("a.gpkg", shapes, ["Crops", "forest", "water"]))
    assert found.confusion.sum(axis=0).tolist() == [81, 81, 81]
    assert "not a probability sample" in str(found)


def test_unsampled_and_unknown_classes_are_named_and_keep_the_total(made, draw):
    points = centers([1, 2, 3, 4], [3, 3, 30, 30])
    with pytest.warns(DataWarning) as caught:
        found = assess(made, draw("a.gpkg", points, ["crops", "marsh", "forest", "forest"]))
    assert ["'marsh'" in str(caught[0].message), "'water'" in str(caught[1].message)] == [True] * 2
    crops, forest, water = made.hectares
    assert found.hectares == pytest.approx([crops / 2, forest, water, crops / 2])
    assert found.hectares_margin[2] >= 0.97 * water
    with pytest.raises(DataError, match="map's names or codes"):
        assess(made, draw("b.gpkg", points, [7, 7, 8, 8]))


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("name", ["points.gpkg", "points.geojson"])
def test_points_lie_in_their_strata_and_assess_the_map_once_labeled(land, made, tmp_path, name):
    path = tmp_path / name
    result = CliRunner().invoke(app, f"sample {made.path} --per-class 40 -o {path}".split())
    assert result.exit_code == 0, result.output
    with pytest.raises(DataError, match="both a geometry and a label"):
        assess(made, path)
    points = sample_map(made, per_class=40)
    rows, columns = points["row", "column"].to_numpy().T
    assert np.array_equal(land.model.classes[land.codes[rows, columns] - 1], points["mapped"])
    meta, _, outlines, fields = pyogrio.raw.read(path)
    fields[2] = land.model.classes[land.truth[rows, columns]].astype(object)
    pyogrio.raw.write(
        path, outlines, fields, meta["fields"], crs=meta["crs"], geometry_type="Point"
    )
    found = json.loads(CliRunner().invoke(app, f"assess {made.path} {path} --json".split()).stdout)
    expected = np.zeros((3, 3), int)
    np.add.at(expected, (land.codes[rows, columns] - 1, land.truth[rows, columns]), 1)
    assert (found["confusion"], found["design"]) == (expected.tolist(), "probability")
    assert expected.sum(axis=1).tolist() == [40, 40, 40]
    with pytest.raises(DataError, match="holds labeled points"):
        sample_map(made, path)
    other = discrim.classify_raster(land.model.with_priors([0, 0.5, 0.5]), land.path, made.path)
    with pytest.warns(DataWarning, match="another map"):
        assess(other, path)


@pytest.mark.usefixtures("small_windows")
def test_every_pixel_of_a_class_is_equally_likely(write):
    codes = np.tri(20, 20, dtype="uint8")
    path, hits = write("map.tif", codes, nodata=0), np.zeros((20, 20))
    for seed in range(40):
        rows, columns = sample_map(path, size=105, seed=seed)["row", "column"].to_numpy().T
        assert len(set(zip(rows, columns, strict=True))) == 105
        hits[rows, columns] += 1
    assert not hits[codes == 0].any()
    assert hits[codes == 1].var() == pytest.approx(40 * 0.25, rel=0.3)


@pytest.mark.parametrize(
    ("pixels", "size", "expected"),
    [
        (PIXELS, 640, [50, 50, 179, 361]),
        ([10, 1000, 3000], 410, [10, 100, 300]),
        ([5, 10**6, 10**3], 30, [5, 15, 10]),
        ([5, 7], 500, [5, 7]),
    ],
)
def test_allocation_is_proportional_above_a_floor(pixels, size, expected):
    assert allocate(np.array(pixels), size).tolist() == expected
