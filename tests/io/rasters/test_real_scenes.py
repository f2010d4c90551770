"""Two Landsat scenes and a cloudy series, against GRASS's extraction and against `classify`."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio

import discrim
from discrim import DataWarning, classify_raster, read_areas
from discrim.io.rasters.sampling import allocate

from support import data_file

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


def band_files(folder):
    return sorted(path for path in (folder / "bands").iterdir() if path.suffix.lower() == ".tif")


@pytest.mark.parametrize(
    ("areas", "options"),
    [
        ("landsat96_labelled_pixels.tif", {}),
        ("landsat96_polygons.shp", {"label": "id", "all_touched": True}),
    ],
)
def test_north_carolina_pixels_equal_those_of_grass(areas, options):
    folder = data_file("rasters/landsat7_nc")
    grass = np.loadtxt(folder / "extracted_pixels.txt", skiprows=1)
    for scene in (folder / "scene.tif", band_files(folder)):
        with pytest.warns(DataWarning, match="class 2"):
            found = read_areas(scene, folder / areas, **options)
        assert np.array_equal(np.column_stack([found.y, found.X]), grass[:, 2:])


@pytest.mark.parametrize(("name", "n_pixels"), [("landsat5_amazon", 4410), ("landsat7_nc", 1911)])
def test_polygons_labels_stack_and_band_files_give_one_map(name, n_pixels, read, tmp_path):
    folder = data_file(f"rasters/{name}")
    stack, files = folder / "scene.tif", band_files(folder)
    drawn = read_areas(stack, folder / "training.geojson", "class_id")
    burnt = read_areas(files, folder / "labels.tif")
    assert len(drawn.y) == n_pixels
    assert np.array_equal(drawn.X, burnt.X)
    assert np.array_equal(drawn.y, burnt.y)
    with rasterio.open(stack) as scene:
        values = scene.read(masked=True)
    valid = ~np.ma.getmaskarray(values).all(axis=0)
    rows = values.astype(float).filled(np.nan)[:, valid].T
    for areas, scene in [(drawn, files), (burnt, stack)]:
        model = discrim.fit(areas, method="qda")
        classify_raster(model, scene, tmp_path / "map.tif")
        codes = read(tmp_path / "map.tif")
        assert np.array_equal(codes[valid], model.classify(rows).label)
        assert (codes[~valid] == 255).all()


@pytest.mark.parametrize("method", ["auto", "lda"])
def test_a_cloudy_series_is_mapped_from_the_dates_that_each_pixel_has(method, read, tmp_path):
    folder = data_file("rasters/ndvi_series")
    areas = read_areas(folder / "scene.tif", folder / "training.gpkg", "LULC_NAME")
    model = discrim.fit(areas, method)
    found = classify_raster(model, folder / "scene.tif", tmp_path / "map.tif")
    assert (found.nodata_pixels, found.partial_pixels) == (0, 101 * 100)
    mapped = model.classes[read(tmp_path / "map.tif")[areas.rows, areas.columns] - 1]
    assert np.array_equal(mapped, model.predict(areas.X))
    recalls = [np.mean(mapped[areas.y == name] == name) for name in model.classes]
    assert min(recalls) > 1 / len(model.classes)


def test_intervals_cover_the_areas_of_a_real_land_register(tmp_path):
    folder = data_file("rasters/ndvi_series")
    scene, register = folder / "scene.tif", folder / "training.gpkg"
    areas = read_areas(scene, register, "LULC_NAME", features=[1, 2, 3, 4])
    made = classify_raster(discrim.fit(areas, "lda"), scene, tmp_path / "map.tif")
    census = discrim.assess(made, register, "LULC_NAME")
    rng, sizes = np.random.default_rng(0), allocate(census.mapped_pixels, 500)
    covered = []
    for _ in range(1000):
        strata = zip(census.confusion, sizes, strict=True)
        confusion = np.array([rng.multivariate_hypergeometric(*stratum) for stratum in strata])
        found = replace(census, confusion=confusion, design="probability")
        covered.append(np.abs(found.hectares - census.hectares) <= found.hectares_margin)
    common = census.shares > 0.01
    assert np.mean(covered, axis=0)[common] == pytest.approx(0.95, abs=0.04)
