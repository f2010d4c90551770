"""DataArrays and GeoDataFrames, and signature plots."""

import dask
import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from matplotlib.figure import Figure
from shapely import box

import discrim
from discrim import DataError, classify_raster, read_areas


def test_pixels_by_bands_are_matched_by_name(land):
    pixels = xarray.DataArray(land.X, {"band": land.names}, ("pixel", "band"))
    reordered = pixels.isel(band=[2, 0, 1])
    for given in (reordered, reordered.T):
        assert np.array_equal(land.model.predict(given), land.model.predict(land.X))
    assert discrim.fit(reordered, land.y, "lda").features == ("B10", "B2", "B3")
    with pytest.raises(DataError, match="lacks column 'B10'"):
        land.model.predict(pixels.assign_coords(band=["B2", "B3", "B4"]))


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"chunks": {"x": 25, "y": 16}}])
def test_a_data_array_gives_the_map_of_its_file(land, write, mapped, options):
    land.values[:, :3], land.values[1, 9] = 0, 0
    path = write("gaps.tif", land.values, land.names, nodata=0)
    transform = rasterio.Affine(20, 0, 500_000, 0, -20, 5_000_000)
    mask = write("clouds.tif", np.eye(20, 30, dtype="uint8"), transform=transform)
    expected = mapped(path, smooth=3, reject=0.01, mask=mask)
    scene = rioxarray.open_rasterio(path, **options).sel(band=[3, 1, 2])
    for given in (mask, rioxarray.open_rasterio(mask)):
        codes = classify_raster(land.model, scene, smooth=3, reject=0.01, mask=given)
        assert dask.is_dask_collection(codes) == ("chunks" in options)
        assert np.array_equal(codes, expected)
    assert (codes.rio.crs, codes.rio.transform()) == (scene.rio.crs, scene.rio.transform())
    assert (codes.rio.nodata, codes.class_names) == (255, ["crops", "forest", "water", "rejected"])
    assert np.array_equal(mapped(scene, smooth=3, reject=0.01, mask=mask), expected)


def test_a_file_gives_a_data_array_and_a_dataset_is_a_scene(land, labels):
    codes = classify_raster(land.model, land.path)
    scene = rioxarray.open_rasterio(land.path).assign_coords(band=land.names).to_dataset("band")
    assert np.array_equal(codes, land.codes)
    assert np.array_equal(codes.x, scene.x)
    assert np.array_equal(classify_raster(land.model, scene), land.codes)
    assert discrim.assess(codes, labels).classes.tolist() == ["crops", "forest", "water"]


def test_a_geodataframe_gives_the_areas_of_its_file(land, draw):
    path = draw("a.gpkg", [box(2, 3, 12, 9), box(45, 1, 50, 39)], ["crops", "water"])
    frame = geopandas.read_file(path).to_crs(4326)
    scene = rioxarray.open_rasterio(land.path, chunks=20)
    found, expected = read_areas(scene, frame, "class"), read_areas(land.path, path)
    assert found.X.equals(expected.X)
    assert np.array_equal(found.y, expected.y)


def test_signatures_show_every_class_at_the_wavelengths_of_the_sensor(land, write):
    files = [
        write(f"T33UUP_20240615T100031_{name}_10m.tif", plane)
        for name, plane in zip(["B11", "B02", "B08"], land.values, strict=True)
    ]
    classes = 1 + np.indices((40, 60), "uint8")[1] // 2
    areas = read_areas(files, write("labels.tif", classes, nodata=0))
    ax = discrim.plot_signatures(areas, ax=Figure().add_subplot())
    assert len(ax.lines) == len(ax.get_legend().get_texts()) == 30
    x, y = ax.lines[-1].get_data()
    assert list(x) == [490, 842, 1610]
    assert np.allclose(y, land.values[[1, 2, 0], :, 58:].mean(axis=(1, 2)))
