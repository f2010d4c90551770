"""Scenes: their formats, their missing pixels, and the pairing of their bands with a model's."""

import numpy as np
import polars as pl
import pytest
import rasterio

import discrim
from discrim import DataError, DataWarning, read_areas
from discrim.io.rasters.bands import band_names, paired_bands


def test_band_files_mix_types_and_nodata_values_in_any_order(land, write, mapped):
    kinds = [("float32", -9999.9), ("int16", -32768), ("uint16", 65535)]
    files = []
    for row, (name, (dtype, nodata)) in enumerate(zip(land.names, kinds, strict=True)):
        band = land.values[row].astype(dtype)
        band[row] = nodata
        if dtype == "float32":
            band[3], band[4], band[5] = np.nan, np.inf, -3.4e38
        files.append(write(f"LC08_2020_SR_{name}.TIF", band, nodata=nodata))
    values = land.values.astype(float)
    values[[0, 1, 2, 0, 0, 0], range(6)] = np.nan
    expected = 1 + land.model.classify(values.reshape(3, -1).T).index.reshape(40, 60)
    assert np.array_equal(mapped(files[::-1]), expected)


def test_a_model_of_band_files_classifies_their_stack(land, write, labels, mapped):
    files = [write(f"T33_B{n:02}_10m.tif", land.values[j]) for j, n in [(2, 10), (0, 2), (1, 3)]]
    model = discrim.fit(read_areas(files, labels), method="qda")
    assert model.features == ("B10", "B2", "B3")
    assert np.array_equal(mapped(land.path, model), land.codes)


def test_an_unused_band_is_passed_over_with_its_nodata(land, write, mapped):
    values = np.concatenate([np.zeros_like(land.values[:1]), land.values[::-1]])
    scene = write("more.tif", values, ["QA", *land.names[::-1]], nodata=0)
    assert np.array_equal(mapped(scene), land.codes)


def test_unnamed_bands_keep_their_places_when_some_are_left_out(land, write, labels, mapped):
    scene = write("plain.tif", land.values)
    model = discrim.fit(read_areas(scene, labels, exclude=[2]), method="lda")
    assert model.features == ("band #1 of 3", "band #3 of 3")
    assert np.array_equal(mapped(scene, model).ravel(), model.predict(land.X[:, [0, 2]]))
    with pytest.raises(DataError, match="has 2 bands, but the model expects 3"):
        mapped(write("fewer.tif", land.values[:2]), model)


def test_bands_say_what_names_cannot(land, write, mapped):
    scene = write("other.tif", land.values[::-1], ["B7", "B5", "B3"])
    with pytest.raises(DataError, match="lacks bands 'B2', 'B10'"):
        mapped(scene)
    assert np.array_equal(mapped(scene, bands=["B3", "b05", 1]), land.codes)
    for bands, message in [([1, 2], "not 2"), ([1, 2, 4], "no band '4'"), ([1, 1, 2], "twice")]:
        with pytest.raises(DataError, match=message):
            mapped(scene, bands=bands)


def test_order_pairs_bands_only_with_a_warning(land, write, mapped):
    with pytest.warns(DataWarning, match="'band #3' as 'B10'"):
        assert np.array_equal(mapped(write("plain.tif", land.values)), land.codes)


@pytest.mark.parametrize(
    ("features", "names", "n_files"),
    [
        (["B1", "B2"], ["B3", "B4"], 1),
        (["red", "nir"], ["green", "red"], 1),
        (["B1", "B2"], ["20", "10"], 2),
        (["B10", "B2"], ["band #1", "band #2"], 1),
        (None, ["B10", "B2"], 2),
        (None, ["a", "b", "c"], 1),
        (["B1", "b01"], ["B1", "B2"], 1),
    ],
)
def test_doubtful_pairings_are_refused(features, names, n_files):
    with pytest.raises(DataError, match="`bands"):
        paired_bands(features, 2, names, n_files)


@pytest.mark.parametrize(
    ("files", "descriptions", "names"),
    [
        (["x_red_2020.tif", "x_nir_2020.tif"], [[None], [None]], ["red", "nir"]),
        (["T_B8A_20m.jp2", "T_B02_10m.jp2"], [["Layer_1"], ["Layer_1"]], ["B8A", "B2"]),
        (["may/ndvi.tif", "june/ndvi.tif"], [[None], [None]], ["may", "june"]),
        (["may.tif", "dem.tif"], [["red", None], [None]], ["may red", "may 2", "dem"]),
        (["a.tif"], [["red", None]], ["red", "band #2"]),
        (["a.tif"], [["red", "red"]], ["band #1", "band #2"]),
    ],
)
def test_bands_are_named_by_what_tells_them_apart(files, descriptions, names):
    assert band_names(files, descriptions) == names


@pytest.mark.parametrize(
    "change",
    [
        {"transform": rasterio.Affine(10, 0, 500_005, 0, -10, 5_000_000)},
        {"transform": rasterio.Affine(20, 0, 500_000, 0, -20, 5_000_000)},
        {"crs": "EPSG:32634"},
    ],
)
def test_grids_that_differ_are_refused_by_name(land, write, mapped, change):
    files = [write("B2.tif", land.values[0]), write("B3.tif", land.values[1], **change)]
    with pytest.raises(DataError, match=r"B3\.tif differs from that of .*B2\.tif"):
        mapped(files)


def test_other_formats_and_open_datasets_are_scenes(land, write, mapped):
    assert np.array_equal(
        mapped(write("a.dat", land.values, land.names, driver="ENVI")), land.codes
    )
    with rasterio.open(land.path) as dataset:
        assert np.array_equal(mapped(dataset), land.codes)
        assert not dataset.closed
    with pytest.raises(DataError, match="not ndarray"):
        mapped(land.values)


def test_a_mask_band_and_an_undeclared_fill_are_nodata(land, write, mapped):
    land.values[:, 7] = 1
    scene = write("masked.tif", land.values, land.names)
    with rasterio.open(scene, "r+") as raster:
        raster.write_mask(land.truth != 1)
    land.codes[7] = land.codes[land.truth == 1] = 255
    assert np.array_equal(mapped(scene, nodata=1), land.codes)


def test_transparency_is_a_mask_but_infrared_tagged_as_alpha_is_a_band(land, write, labels):
    colors = (land.values // 8).astype("uint8")
    opacity = np.where(land.truth == 0, 0, 255).astype("uint8")
    with pytest.warns(DataWarning):
        areas = read_areas(write("rgba.tif", np.stack([*colors, opacity])), labels)
    assert (areas.X.shape, areas.left_out["nodata"]) == ((1600, 3), 800)
    colors[0, 0] = 0
    scene = write("rgbn.tif", np.stack([*colors, colors[0]]))
    with rasterio.open(scene) as raster:
        assert raster.colorinterp[3].name == "alpha"
    assert read_areas(scene, labels).X.shape == (2400, 4)


def test_a_table_model_finds_its_bands(land, mapped):
    model = discrim.fit(
        pl.DataFrame(land.X[:, ::-1], schema=["b10", "Band 3", "b2"]), land.y, "qda"
    )
    assert np.array_equal(mapped(land.path, model), land.codes)
