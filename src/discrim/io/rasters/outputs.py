"""The files of a map, which appear together and complete, or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError

from discrim.errors import DataError
from discrim.io.atomic import check_not_input, replacing_together
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.legend import Legend
from discrim.io.rasters.scene import TILE, Scene

#: Files beside a raster that GDAL or a GIS takes to describe it: names and statistics, overviews,
#: a mask and an attribute table.
_SIDECARS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".aux", ".msk", ".msk.ovr", ".vat.dbf")


def check_outputs(paths: Mapping[str, Path], inputs: Sequence[str]) -> None:
    """Refuse outputs of the wrong format, and those that would replace an input or each other."""
    seen: dict[Path, str] = {}
    for role, path in paths.items():
        suffixes = (".png",) if role == "preview" else (".tif", ".tiff")
        if path.suffix.lower() not in suffixes:
            raise DataError(f"Cannot write the {role} to {path}: name a {suffixes[0]} file.")
        if (other := seen.setdefault(path.resolve(), role)) != role:
            raise DataError(f"The {other} and the {role} are both {path}. Give each its own file.")
        for changed in (path, *_sidecars(path)):
            check_not_input(changed, inputs)


def _sidecars(path: Path) -> list[Path]:
    return [Path(f"{name}{suffix}") for name in (path, path.resolve()) for suffix in _SIDECARS]


@contextmanager
def staged(paths: Mapping[str, Path], legend: Legend, grid: Grid) -> Iterator[dict[str, Path]]:
    """A temporary path for each output. They take their places only once all are written."""
    obsolete = [sidecar for path in paths.values() for sidecar in _sidecars(path)]
    crs = None if _geotiff_holds(grid.crs) else grid.crs
    described = [role for role in paths if role == "map" or (crs and role != "preview")]
    # The sidecars arrive last, so that at no moment do they stand beside an old raster.
    targets = [*paths.values(), *(Path(f"{paths[role]}.aux.xml") for role in described)]
    with replacing_together(targets, obsolete) as temporaries:
        for role, sidecar in zip(described, temporaries[len(paths) :], strict=True):
            _write_sidecar(sidecar, crs, legend.names if role == "map" else {})
        yield dict(zip(paths, temporaries, strict=False))


def _geotiff_holds(crs: Any) -> bool:
    """Whether GeoTIFF's keys can express a coordinate system. GDAL puts others in a sidecar."""
    with rasterio.MemoryFile() as file:
        file.open("GTiff", 1, 1, 1, crs, rasterio.Affine.scale(2), "uint8").close()
        with file.open() as probe:
            return len(probe.files) == 1


def _write_sidecar(path: Path, crs: Any, names: Mapping[int, str]) -> None:
    """Write the .aux.xml from which GDAL, and so QGIS, reads names and a coordinate system."""
    root = ElementTree.Element("PAMDataset")
    if crs:
        ElementTree.SubElement(root, "SRS").text = crs.to_wkt(version="WKT2_2019")
    if names:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        categories = ElementTree.SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            ElementTree.SubElement(categories, "Category").text = names.get(code)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def profile(scene: Scene, dtype: Any, nodata: float) -> dict[str, Any]:
    """The settings of a tiled, compressed GeoTIFF of one band on the scene's grid."""
    grid, first = scene.grid, scene.finest
    gcps, gcp_crs = first.gcps
    if not grid.transform.is_identity:
        placement = {"transform": grid.transform, "crs": grid.crs}
    else:
        placement = {"gcps": gcps, "crs": gcp_crs or grid.crs}
    return placement | {
        "driver": "GTiff",
        "height": grid.height,
        "width": grid.width,
        "count": 1,
        "dtype": dtype,
        "nodata": nodata,
        "rpcs": first.rpcs,
        "tiled": True,
        "blockxsize": TILE,
        "blockysize": TILE,
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
    }


@contextmanager
def creating(path: Path, shown: Path, role: str, scene: Scene, legend: Legend) -> Iterator[Any]:
    """The map, or a raster of one measure, open for writing at `path` and checked once closed."""
    kind = (legend.codes.dtype, legend.nodata) if role == "map" else (np.float32, np.nan)
    try:
        with rasterio.open(path, "w", **profile(scene, *kind)) as raster:
            raster.set_band_description(1, "class" if role == "map" else role)
            if role == "map" and not legend.is_signed:
                raster.write_colormap(1, legend.colors)
            yield raster
        _check_complete(path)
    except RasterioIOError as error:
        raise OSError(
            f"Cannot write {shown}: check that its folder is writable and has room. "
            f"GDAL says: {error.__cause__ or error}"
        ) from error
    finally:
        # GDAL's sidecar of the draft. `staged` has written the one that is kept.
        Path(f"{path}.aux.xml").unlink(missing_ok=True)


def _check_complete(path: Path) -> None:
    """GDAL writes tiles from other threads and on closing, where a full disk raises nothing."""
    size = path.stat().st_size
    with rasterio.open(path) as raster:
        for (row, column), _ in raster.block_windows(1):
            start, length = (
                int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not (length and start + length <= size):
                raise RasterioIOError("the file is incomplete.")
