"""Training pixels from polygons, points and label rasters."""

import json

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from shapely import MultiPoint, MultiPolygon, Point, Polygon, box, contains_xy

import discrim
from discrim import DataError, DataWarning, read_areas

SQUARES = [box(2, 3, 12, 9), box(5, 20, 18, 35), box(22, 10, 38, 19), box(45, 1, 50, 39)]
LABELS = ["crops", "crops", "forest", "water"]


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:3857"), ("a.shp", "EPSG:32633")],
)
@pytest.mark.usefixtures("small_windows")
def test_pixels_are_those_whose_centers_lie_inside(land, draw, name, crs):
    ring = Point(45, 20).buffer(12.3).difference(Point(45, 20).buffer(4.4))
    shapes = [Polygon([(1.2, 2.1), (30.7, 6.3), (9.4, 37.8)]), ring]
    areas = read_areas(land.path, draw(name, shapes, ["b", "a"], crs), "class")
    rows, columns = np.indices(land.truth.shape)
    b, a = (contains_xy(shape, columns + 0.5, rows + 0.5) for shape in shapes)
    assert np.array_equal((areas.rows, areas.columns), np.nonzero(a | b))
    assert np.array_equal(areas.X, land.values[:, a | b].T)
    assert np.array_equal(areas.y, np.where(a, "a", "b")[a | b])
    assert areas.features == ("B2", "B3", "B10")
    assert np.asarray(areas.X).dtype == np.uint16


def test_a_rotated_grid_is_burnt_in_its_own_pixels(land, write, draw):
    turned = rasterio.Affine(8, 6, 500_000, 6, -8, 5_000_000)
    scene = write("turned.tif", land.values, transform=turned)
    areas = read_areas(scene, draw("a.gpkg", SQUARES[:1], ["a"], transform=turned))
    assert np.array_equal(areas.X, land.values[:, 3:9, 2:12].reshape(3, -1).T)


def test_all_touched_takes_what_centers_miss(land, draw):
    path = draw("a.gpkg", [box(3.6, 3.6, 4.4, 4.4)], ["a"])
    with pytest.raises(DataError, match="all_touched"):
        read_areas(land.path, path)
    assert len(read_areas(land.path, path, all_touched=True).y) == 4


def test_each_polygon_and_each_point_is_a_group(land, draw):
    shapes = [MultiPolygon(SQUARES[:2]), MultiPoint([(30.2, 4.9), (31.5, 4.5)]), Point(50.1, 8.8)]
    areas = read_areas(land.path, draw("a.gpkg", shapes, [1, 2, 2]))
    assert sorted(np.bincount(areas.groups)) == [1, 1, 1, 60, 195]
    points = np.column_stack([areas.rows, areas.columns])[areas.y == 2]
    assert points.tolist() == [[4, 30], [4, 31], [8, 50]]


def test_nodata_and_contested_pixels_are_left_out_and_counted(land, write, draw):
    land.values[1, 0] = 0
    scene = write("holes.tif", land.values, nodata=0)
    # The second "a" shares pixels with the first, which count once, and it hides no "b".
    shapes = [box(0, 0, 10, 10), box(8, 5, 20, 10), box(5, 5, 12, 10), box(30, 0, 35, 1)]
    with pytest.warns(DataWarning) as caught:
        areas = read_areas(scene, draw("a.gpkg", shapes, ["a", "b", "a", "cloud"]))
    assert areas.left_out == {"nodata": 15, "overlap": 20}
    assert [np.count_nonzero(areas.y == name) for name in "ab"] == [80, 40]
    assert areas.notes == tuple(str(warning.message) for warning in caught)
    assert "class 'cloud'" in areas.notes[-1]


def test_features_without_a_label_or_outside_are_reported(land, draw):
    shapes = [*SQUARES, box(900, 900, 910, 910)]
    with pytest.warns(DataWarning) as caught:
        areas = read_areas(land.path, draw("a.gpkg", shapes, [1, np.nan, 2, 3, 3]))
    assert "1 of the 5 features" in str(caught[0].message)
    assert "1 of the 4 areas" in str(caught[1].message)
    assert areas.y.dtype.kind == "i"
    assert len(areas.y) == 60 + 144 + 190


def test_areas_that_miss_the_scene_are_refused(land, draw, tmp_path):
    with pytest.raises(DataError, match=r"miss the scene.*EPSG:32633"):
        read_areas(land.path, draw("far.gpkg", [box(900, 900, 910, 910)], ["a"]))
    # A GeoJSON file is in degrees unless it says otherwise.
    (tmp_path / "meters.geojson").write_text(
        '{"type": "Feature", "properties": {"class": 1},'
        ' "geometry": {"type": "Point", "coordinates": [500055, 4999955]}}'
    )
    with pytest.raises(DataError, match=r"miss the scene.*EPSG:4326"):
        read_areas(land.path, tmp_path / "meters.geojson")


def test_places_beyond_the_projection_and_empty_rings_do_not_stop_the_rest(land, draw):
    path = draw("a.geojson", SQUARES, LABELS, "EPSG:4326")
    collection = json.loads(path.read_text())
    a, b, *_ = collection["features"][0]["geometry"]["coordinates"][0]
    collection["features"] += [
        {"type": "Feature", "properties": {"class": "water"}, "geometry": geometry}
        for geometry in (
            {"type": "Point", "coordinates": [105, 0]},
            {"type": "Polygon", "coordinates": [[a, b, a]]},
        )
    ]
    path.write_text(json.dumps(collection))
    with pytest.warns(DataWarning, match="2 of the 6 areas"):
        assert len(read_areas(land.path, path).y) == 60 + 195 + 144 + 190


def test_a_wrong_field_layer_or_file_is_named(land, draw, tmp_path):
    path = draw("a.gpkg", SQUARES, LABELS, layer="spring")
    with pytest.raises(DataError, match="no field 'kind', only field 'class'"):
        read_areas(land.path, path, "kind")
    draw("a.gpkg", SQUARES[:1], LABELS[:1], layer="fall")
    with pytest.raises(DataError, match="layers 'spring', 'fall'"):
        read_areas(land.path, path)
    assert len(read_areas(land.path, path, layer="fall").y) == 60
    with pytest.raises(DataError, match="no such file"):
        read_areas(land.path, tmp_path / "absent.gpkg")
    with pytest.raises(DataError, match="3 bands, but a raster of labels has one"):
        read_areas(land.path, land.path)


def test_a_fit_has_equal_priors_and_folds_by_polygon(land, draw):
    areas = read_areas(land.path, draw("a.gpkg", SQUARES, LABELS))
    for method in ("qda", "minimum-distance"):
        assert np.allclose(discrim.fit(areas, method=method).priors, 1 / 3)
    grouped = discrim.fit(areas.X, areas.y, priors="equal", groups=areas.groups)
    assert discrim.fit(areas).ranking == grouped.ranking
    assert grouped.ranking != discrim.fit(*areas, priors="equal").ranking


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("density", [0.3, 0.7, 1])
def test_groups_of_a_label_raster_are_its_connected_patches(land, write, density):
    rng = np.random.default_rng(1)
    labels = np.where(rng.random((40, 60)) < density, rng.integers(0, 2, (40, 60)), 9)
    areas = read_areas(land.path, write("labels.tif", labels.astype("uint8"), nodata=9))
    assert np.array_equal(areas.y, labels[labels != 9])
    assert np.array_equal(areas.X, land.values[:, labels != 9].T)
    zeros, ones = (ndimage.label(labels == k, np.ones((3, 3)))[0] for k in (0, 1))
    expected = (zeros - ones)[labels != 9]
    pairs = set(zip(expected, areas.groups, strict=True))
    assert len(pairs) == len(set(expected)) == len(set(areas.groups))


def test_zero_is_unlabelled_where_a_label_raster_declares_no_nodata(land, write):
    path = write("labels.tif", land.truth.astype("uint8"))
    with pytest.warns(DataWarning, match="800 pixels of 0"):
        assert set(read_areas(land.path, path).y) == {1, 2}
    with pytest.raises(DataError, match="Leave out option 'label'"):
        read_areas(land.path, path, "class")


def test_a_label_raster_on_another_grid_is_refused(land, write):
    with pytest.raises(DataError, match=r"labels\.tif differs from that of .*scene\.tif"):
        read_areas(land.path, write("labels.tif", np.ones((40, 59), "uint8")))


def test_labels_and_their_field_are_read_as_a_tables_are(land, draw):
    path = draw("a.gpkg", SQUARES, ["crops", "crops ", "Crops", "water"])
    with pytest.warns(DataWarning, match="'Crops', 'crops' differ only in letter case"):
        assert set(read_areas(land.path, path, "CLASS").y) == {"Crops", "crops", "water"}
