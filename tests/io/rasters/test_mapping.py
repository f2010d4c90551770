"""Maps: their values, legends and areas, and that they are written whole or not at all."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from matplotlib.image import imread
from rasterio.control import GroundControlPoint

import discrim
from discrim import DataError, DataWarning, classify_raster

from support import quiet_fit


@pytest.fixture
def out(tmp_path):
    return tmp_path / "map.tif"


def category_names(path):
    categories = ElementTree.parse(f"{path}.aux.xml").iter("Category")
    return {code: category.text for code, category in enumerate(categories) if category.text}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("method", ["minimum-distance", "lda", "qda", "least-squares", "costs"])
def test_the_map_equals_classify_and_nodata_stays_nodata(land, write, read, out, method):
    model = quiet_fit(land.X, land.truth.ravel(), "qda" if method == "costs" else method)
    if method == "costs":
        model = model.with_costs([[0, 1, 9], [5, 0, 1], [1, 3, 0]])
    land.values[0, :20, :20] = land.values[:, 30] = 0
    decisions = model.classify(np.where(land.X > 0, land.X, np.nan))
    expected = np.where(decisions.index < 0, 255, decisions.index).reshape(40, 60)
    assert (expected[30] == 255).all()
    steps = []
    scene = write("holes.tif", land.values, nodata=0)
    found = classify_raster(model, scene, out, progress=lambda *step: steps.append(step))
    assert np.array_equal(read(out), expected)
    assert [*found.pixels, found.nodata_pixels] == np.unique_counts(expected).counts.tolist()
    assert steps == [(done, 12) for done in range(1, 13)]


def test_the_map_is_a_tiled_paletted_geotiff_on_the_grid(land, out):
    classify_raster(land.model, land.path, out)
    with rasterio.open(out) as made, rasterio.open(land.path) as scene:
        assert (made.shape, made.crs, made.transform) == (scene.shape, scene.crs, scene.transform)
        assert (made.block_shapes, made.compression.name) == ([(256, 256)], "deflate")
        assert (made.dtypes, made.nodata) == (("uint8",), 255)
        assert len({made.colormap(1)[code] for code in (1, 2, 3, 255)}) == 4
        assert [np.argmax(made.colormap(1)[code][:3]) for code in (2, 3)] == [1, 2]  # green, blue
    assert category_names(out) == {1: "crops", 2: "forest", 3: "water"}


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL's programs are not installed")
def test_gdal_reads_the_names_as_text(land, out):
    names = ["<a> & b", "c\x1bd", "łąka"]
    model = discrim.fit(land.X, np.array(names)[land.truth.ravel()], "lda")
    classify_raster(model, land.path, out, reject=0.01)
    info = subprocess.run(["gdalinfo", "-json", out], capture_output=True, check=True).stdout
    categories = json.loads(info)["bands"][0]["categories"]
    assert categories[:4] == ["", "<a> & b", "c\\x1bd", "łąka"]
    assert categories[254] == "rejected"


@pytest.mark.parametrize(
    ("labels", "codes", "dtype", "spare"),
    [
        ([0, 7, 255], [0, 7, 255], "uint8", (254, 253)),
        ([0.0, 311.0, 65535.0], [0, 311, 65535], "uint16", (65534, 65533)),
        (["11", "42", "9"], [11, 42, 9], "uint8", (255, 254)),
        (["01", "1", "2"], [1, 2, 3], "uint8", (255, 254)),
        ([0.5, 1.0, 2.0], [1, 2, 3], "uint8", (255, 254)),
        ([1, 2, 70_000], [1, 2, 3], "uint8", (255, 254)),
    ],
)
def test_whole_labels_are_the_codes_where_they_fit(land, read, out, labels, codes, dtype, spare):
    model = discrim.fit(land.X, np.array(labels)[land.truth.ravel()], "qda")
    found = classify_raster(model, land.path, out, max_distance=1e9)
    assert read(out).dtype == dtype
    assert np.array_equal(read(out), np.array(codes)[land.codes - 1])
    assert (found.nodata_code, found.rejected_code) == spare
    assert [category_names(out)[code] for code in codes] == list(map(str, labels))


def test_negative_labels_keep_their_values(land, read, out, tmp_path):
    model = discrim.fit(land.X, land.truth.ravel() - 1, "qda")
    with pytest.warns(DataWarning, match="no color table"):
        classify_raster(model, land.path, out, preview=tmp_path / "map.png")
    assert np.array_equal(read(out), land.codes - 2)


def test_many_classes_are_counted_and_drawn(land, read, out, tmp_path):
    model = discrim.from_templates(land.X[::8], classes=[f"c{k:03}" for k in range(300)])
    found = classify_raster(model, land.path, out, preview=tmp_path / "map.png")
    expected = np.searchsorted(model.classes, model.predict(land.X))
    assert np.array_equal(read(out).ravel(), expected + 1)
    assert np.array_equal(found.pixels, np.bincount(expected))


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("limit", [{"reject": 0.05}, {"max_distance": 2.5}])
def test_rejection_and_measures_equal_classify(land, write, read, out, tmp_path, limit):
    land.values[:, 5], land.values[1, 16:32], land.values[:, 30:] = 9000, 0, 0
    valid = land.values.any(axis=0)
    paths = {role: tmp_path / f"{role}.tif" for role in ("probability", "typicality", "distance")}
    scene = write("cloudy.tif", land.values, land.names, nodata=0)
    found = classify_raster(land.model, scene, out, **limit, **paths)
    decisions = land.model.classify(np.where(land.X > 0, land.X, np.nan)[valid.ravel()], **limit)
    rejected = decisions.status == "rejected"
    assert np.array_equal(read(out)[valid], np.where(rejected, 254, decisions.index + 1))
    assert (read(out)[5] == 254).all()
    assert (read(out)[~valid] == 255).all()
    assert found.rejected_pixels == rejected.sum() > 60
    for role, path in paths.items():
        assert np.allclose(read(path)[valid], getattr(decisions, role))
        assert np.isnan(read(path)[~valid]).all()


def test_a_calibrated_model_rejects_what_classify_does(land, out, small_windows):
    model = land.model.calibrated(land.X[::40], land.y[::40])
    found = classify_raster(model, land.path, out, reject=0.2, typicality=out.with_name("t.tif"))
    with rasterio.open(out.with_name("t.tif")) as typicality:
        assert 0 < found.rejected_pixels == np.count_nonzero(typicality.read() < np.float32(0.2))


def zone_hectares(south, north, degrees):
    """The area of the WGS 84 ellipsoid between two parallels, over so many degrees of longitude."""
    b, e = 6_356_752.314245, 0.0818191908426
    sines = np.sin(np.radians([south, north]))
    zones = b**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e)
    return (zones[1] - zones[0]) * np.radians(degrees) / 1e4


def mercator_hectares(south, north, width):
    parallels = np.arctan(np.sinh(np.array([south, north]) / 6_378_137))
    return zone_hectares(*np.degrees(parallels), np.degrees(width / 6_378_137))


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(
    ("crs", "size", "west", "north", "hectares"),
    [
        ("EPSG:32633", 30, 500_000, 5e6, 2400 * 0.09),
        ("EPSG:2264", 100, 2e6, 7e5, 2400 * (120_000 / 3937) ** 2 / 1e4),
        ("EPSG:4326", 0.1, 177, 62, zone_hectares(58, 62, 6)),
        ("EPSG:3857", 100, 0, 8e6, mercator_hectares(8e6 - 4000, 8e6, 6000)),
        (None, 1, 5, 5, np.nan),
    ],
)
def test_areas_are_true_on_the_ground(land, write, out, crs, size, west, north, hectares):
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    scene = write("placed.tif", land.values, land.names, crs=crs, transform=transform)
    found = classify_raster(land.model, scene, out)
    assert found.hectares.sum() == pytest.approx(hectares, rel=1e-5, nan_ok=True)
    assert ("hectares" in str(found)) == (crs is not None)


def test_control_points_carry_over(land, write, out):
    points = [GroundControlPoint(r, c, 100 * c, -100 * r) for r, c in [(0, 0), (0, 60), (40, 0)]]
    scene = write("raw.tif", land.values, land.names, gcps=points, transform=None)
    classify_raster(land.model, scene, out)
    with rasterio.open(out) as made:
        assert [(point.x, point.y) for point in made.gcps[0]] == [(0, 0), (6000, 0), (0, -4000)]


def test_the_preview_has_the_colors_of_the_map(land, out, tmp_path):
    names = np.array(["$\\broken{$", "_hidden", "z" * 500])
    model = discrim.fit(land.X, names[land.truth.ravel()], "qda")
    found = classify_raster(model, land.path, out, preview=tmp_path / "map.png")
    picture = (255 * imread(tmp_path / "map.png")[..., :3]).round()
    with rasterio.open(out) as made:
        seen = np.array([(picture == made.colormap(1)[k][:3]).all(axis=2).sum() for k in (1, 2, 3)])
    assert np.allclose(seen / seen.sum(), found.pixels / 2400, atol=0.005)
    assert picture.shape[1] < 2200


def test_no_stale_sidecar_describes_a_new_map(land, out, tmp_path):
    for name in ("map.tif.aux.xml", "map.tif.ovr", "map.tif.msk", "p.tif.aux.xml"):
        (tmp_path / name).write_text("stale")
    classify_raster(land.model, land.path, out, probability=tmp_path / "p.tif")
    assert set(contents(tmp_path)) == {"scene.tif", "map.tif", "map.tif.aux.xml", "p.tif"}
    assert category_names(out)[1] == "crops"


@pytest.mark.usefixtures("small_windows")
def test_a_failure_midway_leaves_the_old_files(land, write, out, tmp_path):
    classify_raster(land.model, land.path, out)
    cut = write("cut.tif", land.values, tiled=True, blockxsize=16, blockysize=16)
    cut.write_bytes(cut.read_bytes()[:-3000])
    before = contents(tmp_path)
    model = discrim.fit(land.X, land.truth.ravel(), "lda")
    with pytest.raises(DataError, match=r"Cannot read .*cut\.tif"):
        classify_raster(model, cut, out, distance=tmp_path / "d.tif")
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_old_files(land, out, tmp_path):
    resource = pytest.importorskip("resource")
    classify_raster(land.model, land.path, out)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*d\.tif"):
            classify_raster(land.model, land.path, out, distance=tmp_path / "d.tif")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_bad_requests_are_refused_before_anything_is_written(land, out, tmp_path):
    machine, before = quiet_fit(land.X, land.y, "least-squares"), contents(tmp_path)
    for model, target, options, message in [
        (land.model, land.path, {}, "overwrite the input"),
        (land.model, out, {"distance": land.path}, "overwrite the input"),
        (land.model, out, {"probability": out}, "its own file"),
        (land.model, tmp_path / "map.csv", {}, r"name a \.tif"),
        (land.model, out, {"preview": tmp_path / "absent" / "a.png"}, "folder does not exist"),
        (land.model, out, {"reject": 5}, "between 0 and 1"),
        (machine, out, {"probability": tmp_path / "p.tif"}, "no probabilities"),
    ]:
        with pytest.raises(DataError, match=message):
            classify_raster(model, land.path, target, **options)
    assert contents(tmp_path) == before


def test_a_map_that_cannot_be_replaced_keeps_its_sidecar(land, tmp_path, monkeypatch):
    out, replace = tmp_path / "map.tif", type(tmp_path).replace
    discrim.classify_raster(land.model, land.path, out)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def refusing(source, destination):
        if destination == out:
            raise PermissionError(13, "Access is denied", str(source))
        return replace(source, destination)

    monkeypatch.setattr(type(tmp_path), "replace", refusing)
    with pytest.raises(PermissionError) as caught:
        discrim.classify_raster(land.model, land.path, out, reject=0.01)
    assert caught.value.filename == str(out)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
