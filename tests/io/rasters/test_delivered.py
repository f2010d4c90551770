"""Scenes as they are delivered: their units, fill, masks, resolutions, gaps and metadata."""

import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from shapely import box
from typer.testing import CliRunner

import discrim
from discrim import DataError, DataWarning, classify_raster, read_areas
from discrim.cli.app import app

from support import quiet_fit

WEST, NORTH = 500_000, 5_000_000


def grid(size, west=WEST):
    return rasterio.Affine(size, 0, west, 0, -size, NORTH)


def coarser(plane, factor):
    return plane[::factor, ::factor]


def finer(plane, factor):
    return plane.repeat(factor, axis=0).repeat(factor, axis=1)


def codes_of(model, values):
    labels = model.predict(values.reshape(len(values), -1).T)
    return labels.reshape(values.shape[1:])


@pytest.fixture
def stored(land, write):
    """Writes the scene with a declared scale and offset."""

    def stored(name, values, scale=1, offset=0, **profile):
        with rasterio.open(write(name, values, land.names, **profile), "r+") as raster:
            raster.scales, raster.offsets = [scale] * 3, [offset] * 3
        return raster.name

    return stored


@pytest.fixture
def encodings(land, stored):
    return {
        "old": stored("old.tif", land.values, 1e-4),
        "new": stored("new.tif", land.values + 1000, 1e-4, -0.1),
        "reflectance": stored("reflectance.tif", (land.values * 1e-4).astype("float32")),
    }


@pytest.mark.parametrize("trained", ["old", "new", "reflectance"])
def test_scenes_are_converted_to_the_units_of_training(
    encodings, labels, mapped, tmp_path, trained
):
    areas = read_areas(encodings[trained], labels)
    discrim.save(discrim.fit(areas, "qda"), tmp_path / "model.npz")
    model = discrim.load(tmp_path / "model.npz")
    for scene in encodings.values():
        assert np.array_equal(mapped(scene, model).ravel(), model.predict(areas.X))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_stored_values_that_lost_their_scale_stay(land, encodings, stored, labels, mapped, dtype):
    bare = stored("bare.tif", land.values.astype(dtype))
    for trained, scene in [(encodings["old"], bare), (bare, encodings["old"])]:
        model = discrim.fit(read_areas(trained, labels), "qda")
        with pytest.warns(DataWarning, match="used as they are"):
            assert np.array_equal(mapped(scene, model), land.codes)


def test_units_survive_merge_and_update(land, encodings, labels, mapped):
    old, new = (read_areas(encodings[name], labels) for name in ("old", "new"))
    model = discrim.fit(old, "lda")
    for joined in (discrim.update(model, new), discrim.merge([model, model])):
        assert np.allclose(joined.means, model.means)
        assert np.array_equal(mapped(encodings["new"], joined), codes_of(model, land.values))
    with pytest.raises(DataError, match="different scales or offsets"):
        discrim.merge([model, discrim.fit(new, "lda")])


@pytest.mark.parametrize("method", ["minimum-distance", "qda", "least-squares"])
def test_a_scene_in_other_units_is_never_mapped_silently(land, write, mapped, method):
    scene = write("shifted.tif", land.values + 3000, land.names)
    with pytest.warns(DataWarning, match="scale and offset"):
        mapped(scene, quiet_fit(land.X, land.y, method))


@pytest.mark.parametrize("border", [np.s_[:9], np.s_[10:30, -2:], np.tri(40, 60, -30, bool)])
@pytest.mark.parametrize(("dtype", "fill"), [("uint16", 0), ("int16", -9999), ("uint16", 65535)])
def test_fill_at_the_edge_is_no_land_cover(land, write, labels, mapped, border, dtype, fill):
    values, filled = land.values.astype(dtype), np.zeros((40, 60), bool)
    filled[border] = True
    values[:, filled] = fill
    scene = write("bordered.tif", values, land.names)
    with pytest.warns(DataWarning, match=f"hold {fill} in every band"):
        assert np.array_equal(mapped(scene), np.where(filled, 255, land.codes))
    with pytest.warns(DataWarning):
        assert read_areas(scene, labels).left_out["nodata"] == filled.sum()
    assert (mapped(scene, nodata=np.nan) != 255).all()


def test_zeros_that_do_not_reach_the_edge_are_data(land, write, mapped):
    land.values[:, 5:20, 5:15] = 0
    assert (mapped(write("dark.tif", land.values, land.names)) != 255).all()


def test_what_gdal_masks_is_masked(land, write, labels, mapped):
    outside = land.truth == 0
    values = np.where(outside, 7, land.values).astype("int16")
    alpha = write("alpha.tif", np.stack([*values, 32767 * ~outside]).astype("int16"))
    listed = write("listed.tif", values)
    with rasterio.open(alpha, "r+") as first, rasterio.open(listed, "r+") as second:
        first.colorinterp = [ColorInterp.gray, *[ColorInterp.undefined] * 2, ColorInterp.alpha]
        second.update_tags(NODATA_VALUES="7 7 7")
    model = discrim.fit(land.X, land.y, "qda")
    for scene in (alpha, listed):
        assert np.array_equal(mapped(scene, model), np.where(outside, 255, land.codes))
        with pytest.warns(DataWarning):
            assert read_areas(scene, labels).X.shape == (1600, 3)


@pytest.mark.parametrize(
    "crs",
    [
        "+proj=eqearth +lon_0=11 +datum=WGS84",
        "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +R=6371229",
    ],
)
def test_a_coordinate_system_that_geotiff_cannot_hold_is_kept(land, write, tmp_path, crs):
    transform = rasterio.Affine(0.1, 0, 5, 0, -0.1, 9)
    scene = write("custom.tif", land.values, land.names, crs=crs, transform=transform)
    outputs = [tmp_path / "map.tif", tmp_path / "p.tif"]
    classify_raster(land.model, scene, outputs[0], probability=outputs[1])
    for path in outputs:
        with rasterio.open(path) as made, rasterio.open(scene) as source:
            assert made.crs
            assert made.crs == source.crs
    assert set(discrim.sample_map(outputs[0])["mapped"]) == set(land.model.classes)


@pytest.mark.parametrize(
    ("crs", "size", "west", "north"),
    [
        ("EPSG:3413", 20_000, -3e6, 2.5e6),
        ("EPSG:3031", 2000, 1e6, 2e6),
        ("+proj=geos +h=35785831 +lon_0=0 +datum=WGS84", 12_000, -1e6, 4.2e6),
    ],
)
def test_continental_areas_equal_geodesic_ones(land, write, tmp_path, crs, size, west, north):
    pyproj = pytest.importorskip("pyproj")
    values = land.model.means[land.truth].transpose(2, 0, 1).repeat(5, axis=1).repeat(5, axis=2)
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    scene = write("wide.tif", values, land.names, crs=crs, transform=transform)
    found = classify_raster(land.model, scene, tmp_path / "map.tif")
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    for k, hectares in enumerate(found.hectares):
        stripe = box(west + 100 * k * size, north - 200 * size, west + 100 * (k + 1) * size, north)
        outline = to_degrees.transform(*stripe.segmentize(size / 4).exterior.xy)
        area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*outline)
        assert hectares == pytest.approx(abs(area) / 1e4, rel=1e-4)


def test_a_full_disk_is_measured_though_its_corners_are_in_space(land, write, tmp_path):
    pyproj = pytest.importorskip("pyproj")
    crs, size = "+proj=geos +h=35785831 +lon_0=0 +datum=WGS84", 55_000
    values = np.zeros((3, 200, 200), "uint16")
    values[:, 40:160, 40:160] = land.model.means[0][:, None, None]
    transform = rasterio.Affine(size, 0, -100 * size, 0, -size, 100 * size)
    scene = write("disk.tif", values, land.names, crs=crs, transform=transform, nodata=0)
    outline = box(*size * np.array([-60, -60, 60, 60])).segmentize(size / 4).exterior.xy
    degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*outline)
    area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*degrees)
    found = classify_raster(land.model, scene, tmp_path / "map.tif")
    assert found.hectares[0] == pytest.approx(abs(area) / 1e4, rel=1e-4)


@pytest.mark.usefixtures("small_windows")
def test_bands_are_resampled_to_the_finest_grid_in_use(land, write, labels, mapped):
    factors = {"B10": 4, "B2": 1, "B3": 2}
    planes = {n: coarser(land.values[land.names.index(n)], f) for n, f in factors.items()}
    files = [
        write(f"T_{n}_{f}0m.tif", planes[n], transform=grid(10 * f)) for n, f in factors.items()
    ]
    expected = np.array([finer(planes[name], factor) for name, factor in factors.items()])
    areas = read_areas(files, labels)
    assert np.array_equal(areas.X, expected.reshape(3, -1).T)
    model = discrim.fit(areas, "lda")
    assert np.array_equal(mapped(files, model), codes_of(model, expected))
    model = discrim.fit(read_areas(files, labels, features=["B3", "B10"]), "lda")
    at_20 = np.array([planes["B3"], finer(planes["B10"], 2)])
    assert np.array_equal(mapped(files, model), codes_of(model, at_20))


def test_a_coarse_band_that_falls_short_is_missing_there(land, write, labels):
    files = [
        write("B2.tif", land.values[0]),
        write("B3.tif", land.values[1, :40:4, :56:4], transform=grid(40)),
    ]
    with pytest.warns(DataWarning):
        areas = read_areas(files, labels)
    assert (areas.left_out["nodata"], areas.columns.max()) == (160, 55)


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(
    ("name", "clear", "excluded", "options"),
    [
        ("clouds.tif", [0], [1], {}),
        ("clouds.tif", [0], [255], {}),
        ("T33_SCL_20m.tif", [2, 4, 5, 6, 7, 11], [0, 1, 3, 8, 9, 10], {}),
        ("LC08_QA_PIXEL.TIF", [21824, 21952, 30048], [1, 21826, 22280, 23888, 54596], {}),
        ("fmask.tif", [0, 1, 3], [2, 4], {"mask_values": [2, 4]}),
    ],
)
def test_a_mask_applies_to_training_and_maps(
    land, write, labels, mapped, name, clear, excluded, options
):
    values = np.random.default_rng(0).choice(clear + excluded, (20, 30)).astype("uint16")
    cloudy = finer(np.isin(values, excluded), 2)
    options = {"mask": write(name, values, transform=grid(20)), **options}
    assert np.array_equal(mapped(land.path, **options), np.where(cloudy, 255, land.codes))
    areas = read_areas(land.path, labels, **options)
    assert np.array_equal(areas.X, land.values[:, ~cloudy].T)
    assert areas.left_out["masked"] == cloudy.sum()


def test_a_mask_without_a_telling_name_is_known_by_its_values(land, write, mapped):
    for values, kind in [([4, 9, 6], "scene classification"), ([21824, 22280, 21952], "Landsat")]:
        mask = write("mask.tif", np.array(values, "uint16")[land.truth])
        with pytest.warns(DataWarning, match=kind):
            assert np.array_equal(mapped(land.path, mask=mask) == 255, land.truth == 1)
    with pytest.raises(DataError, match="mask_values"):
        mapped(land.path, mask=write("mask.tif", np.array([0, 2, 4], "uint8")[land.truth]))


def test_a_mask_among_the_bands_is_no_feature(land, write, labels, mapped):
    quality = np.where(np.indices((40, 60))[0] < 5, 9, 4).astype("uint16")
    stack = write("stack.tif", np.stack([*land.values, quality]), [*land.names, "SCL"])
    files = [write(f"T_{n}.tif", v) for n, v in zip(land.names, land.values, strict=True)]
    files.append(write("T_SCL.tif", quality))
    for scene, mask in [(stack, "SCL"), (files, files[-1])]:
        assert read_areas(scene, labels, mask=mask).features == tuple(land.names)
        assert np.array_equal(mapped(scene, mask=mask), np.where(quality == 9, 255, land.codes))
    with pytest.raises(DataError, match="overwrite the input"):
        classify_raster(land.model, land.path, files[-1], mask=files[-1])


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_a_pixel_is_decided_from_the_bands_that_it_has(land, write, mapped, method):
    model, values = discrim.fit(land.X, land.y, method), land.values.copy()
    values[1, :10] = values[:, 39] = 0
    others = discrim.fit(land.X[:, [0, 2]], land.y, method)
    expected = np.vstack([codes_of(others, values[[0, 2], :10]), codes_of(model, values[:, 10:39])])
    codes = mapped(write("gaps.tif", values, nodata=0), model)
    assert np.array_equal(model.classes[codes[:39] - 1], expected)
    assert (codes[39] == 255).all()


@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize("method", ["auto", "lda", "mixture", "flexible"])
def test_a_series_with_no_complete_pixel_is_fitted_and_mapped(land, write, draw, mapped, method):
    values = land.values.copy()
    np.put_along_axis(values, np.random.default_rng(0).integers(3, size=(1, 40, 60)), 0, axis=0)
    corners = [(x, y) for x in (0, 20, 40) for y in range(0, 40, 8)]
    squares = [box(x, y, x + 20, y + 8) for x, y in corners]
    scene = write("series.tif", values, nodata=0)
    areas = read_areas(scene, draw("a.gpkg", squares, [1 + x // 20 for x, _ in corners]))
    model = discrim.fit(areas, method)
    codes = mapped(scene, model)
    assert np.array_equal(codes.ravel(), model.predict(areas.X))
    squares = (values[:, None] - land.means[:, :, None, None]) ** 2 * (values[:, None] > 0)
    bayes_accuracy = np.mean(squares.sum(axis=0).argmin(axis=0) == land.truth)
    assert np.mean(codes == land.truth + 1) > bayes_accuracy - 0.02


def test_incomplete_pixels_train_the_fits_that_use_them(land, write, labels):
    land.values[1, :10] = 0
    with pytest.warns(DataWarning):
        areas = read_areas(write("gaps.tif", land.values, nodata=0), labels)
    assert quiet_fit(areas, "lda").moments.counts.sum() == 1800
    assert quiet_fit(areas, "lda", missing="use").moments.counts.sum() == 2400


def test_a_cloud_over_one_class_is_no_evidence_of_it(land, write, draw, mapped):
    training, later = land.values.copy(), land.values.copy()
    training[1, :30, :20] = later[1, :, 20:40] = 0
    corners = [(x, y) for x in (0, 20, 40) for y in range(0, 40, 8)]
    squares = [box(x, y, x + 20, y + 8) for x, y in corners]
    polygons = draw("a.gpkg", squares, [1 + x // 20 for x, _ in corners])
    with pytest.warns(DataWarning):
        model = discrim.fit(read_areas(write("training.tif", training, nodata=0), polygons))
    codes = mapped(write("later.tif", later, nodata=0), model)
    expected = discrim.fit(land.X[:, [0, 2]], land.truth.ravel() + 1, "lda")
    assert np.mean(codes[:, 20:40] == codes_of(expected, land.values[[0, 2], :, 20:40])) > 0.9


def test_a_dead_band_is_left_out(land, write, labels, mapped):
    scene = write("dead.tif", np.stack([0 * land.values[0], *land.values]), nodata=0)
    with pytest.warns(DataWarning, match="Left out band 'band #1'"):
        areas = read_areas(scene, labels)
    assert np.array_equal(areas.X, land.X)
    assert np.array_equal(mapped(scene, discrim.fit(areas, "qda")), land.codes)


def test_a_band_that_the_model_ignores_need_not_match(land, write, labels, mapped):
    values = np.stack([*land.values, np.ones_like(land.values[0])])
    model = quiet_fit(read_areas(write("first.tif", values, [*land.names, None]), labels), "qda")
    renamed = write("second.tif", values, [*land.names, "Band 4"])
    assert np.array_equal(mapped(renamed, model), land.codes)
    assert np.array_equal(mapped(land.path, model), land.codes)


def test_envi_headers_are_honored(land, write, mapped, tmp_path):
    noise = np.random.default_rng(0).integers(1, 999, (1, 40, 60), "uint16")
    write("cube.img", np.vstack([land.values, noise]), driver="ENVI")
    write("roi.img", np.array([3, 1, 0], "uint8")[land.truth], driver="ENVI")
    cube, roi = tmp_path / "cube.hdr", tmp_path / "roi.hdr"
    spectral = (
        "bbl = {1,1,1,0}\nwavelength = {0.49,0.56,0.842,1.38}\nwavelength units = Micrometers"
    )
    cube.write_text(f"{cube.read_text()}{spectral}\n")
    roi.write_text(f"{roi.read_text()}class names = {{Unclassified, wood, unused, field}}\n")
    with pytest.warns(DataWarning, match="bad band list"):
        areas = read_areas(cube, roi)
    assert areas.wavelengths == pytest.approx((490, 560, 842))
    assert np.array_equal(areas.X, land.values[:, land.truth < 2].T)
    assert np.array_equal(areas.y, np.array(["field", "wood"])[land.truth[land.truth < 2]])
    model = discrim.fit(areas, "lda")
    assert np.array_equal(model.classes[mapped(cube, model) - 1], codes_of(model, land.values))


def test_the_command_reads_a_scene_in_an_archive(land, read, tmp_path):
    with zipfile.ZipFile(tmp_path / "scenes.zip", "w") as archive:
        archive.write(land.path, "s.tif")
    discrim.save(land.model, tmp_path / "model.npz")
    scene, out = f"/vsizip/{tmp_path}/scenes.zip/s.tif", tmp_path / "map.tif"
    result = CliRunner().invoke(app, ["predict", f"{tmp_path}/model.npz", scene, "-o", str(out)])
    assert result.exit_code == 0, result.output
    assert np.array_equal(read(out), land.codes)


def test_several_scenes_train_one_model_in_the_units_of_the_first(land, stored, draw, labels):
    west = stored("west.tif", land.values, 1e-4)
    east = stored("east.tif", land.values + 1000, 1e-4, -0.1, transform=grid(10, WEST + 600))
    polygons = draw("a.gpkg", [box(0, 0, 9, 9), box(100, 0, 109, 9)], ["crops", "water"])
    areas = read_areas([west, east], polygons)
    expected = np.hstack([land.values[:, :9, left : left + 9].reshape(3, -1) for left in (0, 40)])
    assert np.allclose(areas.X, expected.T)
    assert np.array_equal(areas.scenes, areas.y == "water")
    # The pixels of one polygon share a fold, whichever date they are of.
    later = stored("later.tif", land.values + 1000, 1e-4, -0.1)
    dates = read_areas([[west], [later]], draw("b.gpkg", [box(0, 0, 9, 9)], ["crops"]))
    assert (len(dates.y), len(set(dates.groups))) == (162, 1)
    with pytest.raises(DataError, match="2 scenes and 1 mask"):
        read_areas([west, east], polygons, mask=labels)


def test_files_of_areas_add_up(land, draw, tmp_path):
    fields = draw("fields.gpkg", [box(0, 0, 10, 10), box(20, 0, 30, 10)], ["crops", "forest"])
    lakes = draw("lakes.gpkg", [box(28, 0, 50, 10)], ["water"])
    with pytest.warns(DataWarning, match="20 that lie in areas of two classes"):
        areas = read_areas(land.path, [fields, lakes], "class")
    assert np.unique_counts(areas.y).counts.tolist() == [100, 80, 200]
    assert len(set(areas.groups)) == 3
    lakes = draw("lakes.gpkg", [box(40, 0, 50, 10)], ["water"])
    assert set(read_areas(land.path, {"dry": fields, "wet": lakes}).y) == {"dry", "wet"}
    line = f"fit {land.path} --areas {fields} --areas {lakes} -m lda -o {tmp_path}/m.npz"
    assert CliRunner().invoke(app, line.split()).exit_code == 0
    assert discrim.load(tmp_path / "m.npz").classes.tolist() == ["crops", "forest", "water"]


def test_a_file_with_no_field_of_classes_is_named_for_its_class(land, draw):
    files = [
        draw(f"{name}.shp", [box(x, 0, x + 9, 9)], [0], field="id")
        for name, x in [("crops", 0), ("water", 45)]
    ]
    assert set(read_areas(land.path, files).y) == {"crops", "water"}
