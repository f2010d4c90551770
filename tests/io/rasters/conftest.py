"""Small scenes and training areas, written into the test's own folder."""

from types import SimpleNamespace

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely

import discrim
from discrim.io.rasters import scene as scene_module

CRS = "EPSG:32633"
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)


@pytest.fixture
def write(tmp_path):
    """Writes bands × rows × columns, or one band, as a raster."""

    def write(name, values, names=None, **profile):
        values = values[None] if values.ndim == 2 else values
        count, height, width = values.shape
        profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM} | profile
        with rasterio.open(
            tmp_path / name, "w", count=count, height=height, width=width, dtype=values.dtype,
            **profile,
        ) as raster:  # fmt: skip
            raster.write(values)
            if names:
                raster.descriptions = names
        return tmp_path / name

    return write


@pytest.fixture
def draw(tmp_path):
    """Writes shapes, given in (column, row), with their labels in the field "class"."""

    def draw(name, shapes, labels, crs=CRS, transform=TRANSFORM, field="class", **options):
        def placed(points):
            xs, ys = rasterio.transform.xy(transform, *points.T[::-1], offset="ul")
            return np.column_stack(rasterio.warp.transform(CRS, crs or CRS, xs, ys))

        outlines = shapely.to_wkb(shapely.transform(shapes, placed))
        labels = np.array(labels, object if isinstance(labels[0], str) else None)
        pyogrio.raw.write(
            str(tmp_path / name), outlines, [labels], [field], geometry_type="Unknown", crs=crs,
            **options,
        )  # fmt: skip
        return tmp_path / name

    return draw


@pytest.fixture
def read():
    """Reads a raster's first band."""

    def read(path):
        with rasterio.open(path) as raster:
            return raster.read(1)

    return read


@pytest.fixture
def land(write):
    """A scene of three overlapping classes in stripes, and a model fitted to its named bands."""
    import polars as pl

    rng = np.random.default_rng(0)
    truth = np.repeat([[0, 1, 2]], 20, axis=1).repeat(40, axis=0)
    means = np.array([[500, 560, 500], [700, 700, 790], [900, 820, 860]])
    values = (means[:, truth] + 30 * rng.normal(size=(3, 40, 60))).astype(np.uint16)
    names = ["B2", "B3", "B10"]
    X, y = values.reshape(3, -1).T, np.array(["crops", "forest", "water"])[truth.ravel()]
    model = discrim.fit(pl.DataFrame(X, schema=names), y, "qda")
    return SimpleNamespace(
        path=write("scene.tif", values, names, nodata=0),
        values=values, names=names, truth=truth, means=means, X=X, y=y, model=model,
        codes=1 + np.searchsorted(model.classes, model.predict(X)).reshape(truth.shape),
    )  # fmt: skip


@pytest.fixture
def mapped(land, read, tmp_path):
    def mapped(scene, model=land.model, **options):
        discrim.classify_raster(model, scene, tmp_path / "map.tif", **options)
        return read(tmp_path / "map.tif")

    return mapped


@pytest.fixture
def labels(land, write):
    return write("labels.tif", land.truth.astype("uint8") + 1, nodata=0)


@pytest.fixture
def small_windows(monkeypatch):
    """Windows of 16 × 16 pixels, so that a small scene has many."""
    monkeypatch.setattr(scene_module, "TILE", 16)
    monkeypatch.setattr(scene_module, "WINDOW_PIXELS", 1)
    monkeypatch.setattr(scene_module, "_TALLEST_BLOCK", 16)
