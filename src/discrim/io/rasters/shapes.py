"""Training polygons and points: read, moved to the scene's pixels, and burnt."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.windows import Window

from discrim.data.labels import missing_labels, sort_classes
from discrim.errors import DataError, Keyword, require
from discrim.io.atomic import PathLike
from discrim.io.rasters.grid import Grid, crs_name
from discrim.io.rasters.network import vector_network
from discrim.io.tables.cells import folded, tidy
from discrim.io.tables.table_profile import case_warnings
from discrim.util.arrays import Array
from discrim.util.text import listing, quoted

pyogrio, shapely = require("pyogrio", "raster"), require("shapely", "raster")

#: Shapely's type numbers from this one on are of geometries that have parts.
_FIRST_MULTIPART = 4


@dataclass(frozen=True, eq=False)
class Shapes:
    """Single polygons and points, in the order of their classes."""

    #: In units of pixels: x is the column, and y the row.
    geometries: Array
    classes: Array
    #: Each geometry's position in `classes`.
    codes: Array

    @cached_property
    def _tree(self) -> Any:
        return shapely.STRtree(self.geometries)

    def burn(self, window: Window, all_touched: bool) -> tuple[Array, Array, Array]:
        """The covered pixels of a window, a shape of each, and whether two classes cover it."""
        (top, bottom), (left, right) = window.toranges()
        near = np.sort(self._tree.query(shapely.box(left, top, right, bottom)))
        if not len(near):
            return near, near, near.astype(bool)
        numbered = [(shapely.geometry.mapping(self.geometries[i]), int(i)) for i in near]
        # The last shape burnt wins, so the two orders give a pixel's greatest and least class.
        last, first = (
            rasterize(
                shapes,
                (window.height, window.width),
                fill=-1,
                dtype="int32",
                transform=Affine.translation(left, top),
                all_touched=all_touched,
            ).ravel()
            for shapes in (numbered, numbered[::-1])
        )
        pixels = np.flatnonzero(first >= 0)
        return pixels, first[pixels], self.codes[first[pixels]] != self.codes[last[pixels]]


def layers_of(path: PathLike) -> list[str]:
    """The layers that have geometry. There are none in a file that is not a vector file."""
    try:
        with vector_network(pyogrio, path):
            return [name for name, kind in pyogrio.list_layers(str(path)) if kind is not None]
    except pyogrio.errors.DataSourceError:
        return []


def read_shapes(
    path: PathLike, label: str | None, layer: str | None, grid: Grid, notes: list[str]
) -> Shapes:
    """The labeled shapes of a vector file. A multipart feature gives a shape for each part."""
    geometries, labels, crs = _features(path, label, _one_layer(path, layer))
    usable = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
    usable &= ~missing_labels(labels)
    if labels.dtype.kind == "O":
        labels = np.array([tidy(v) if isinstance(v, str) else v for v in labels], dtype=object)
        usable &= labels != ""
    if not usable.any():
        raise DataError(f"No feature of {path} has both a geometry and a label.")
    if not usable.all():
        notes.append(
            f"Left out {np.count_nonzero(~usable):,} of the {len(usable):,} features of {path}, "
            "for want of a label or a geometry."
        )
    if crs is None and grid.crs is not None:
        notes.append(f"{path} states no coordinate system, so it was taken to be the scene's.")
    classes, codes = sort_classes(labels[usable])
    notes += case_warnings(map(str, classes))
    order = np.argsort(codes, kind="stable")
    geometries, codes = geometries[usable][order], codes[order]
    while (shapely.get_type_id(geometries) >= _FIRST_MULTIPART).any():
        geometries, owners = shapely.get_parts(geometries, return_index=True)
        codes = codes[owners]
    return Shapes(_on_grid(geometries, crs, grid, path), classes, codes)


def _one_layer(path: PathLike, layer: str | None) -> str:
    layers = layers_of(path)
    if layer is None and len(layers) == 1:
        return layers[0]
    if layer is None or layer not in layers:
        raise DataError(
            f"{path} has {listing('layer', layers, 15)}. Name one with ", Keyword("layer"), "."
        )
    return layer


def _features(path: PathLike, label: str | None, layer: str) -> tuple[Array, Array, Any]:
    """Each feature's geometry and label, and their coordinate system."""
    try:
        with vector_network(pyogrio, path):
            meta, _, outlines, columns = pyogrio.raw.read(str(path), layer=layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise DataError(f"Cannot read the areas {path}: {error}") from error
    fields = list(meta["fields"])
    if not len(outlines) or not fields:
        raise DataError(f"{path} has no labeled features. Draw areas, with a field for the class.")
    alike = [field for field in fields if label is not None and folded(field) == folded(label)]
    label = alike[0] if len(alike) == 1 else label
    if label not in fields and (label is not None or len(fields) > 1):
        lacking = "" if label is None else f"no field {quoted(label)}, only "
        raise DataError(
            f"{path} has {lacking}{listing('field', fields, 15)}. Name the one that holds "
            "the classes with ",
            Keyword("label"),
            ".",
        )
    labels = columns[0 if label is None else fields.index(label)]
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    return shapely.from_wkb(outlines, on_invalid="fix"), labels, crs


def _on_grid(geometries: Array, crs: Any, grid: Grid, path: PathLike) -> Array:
    """The geometries in units of pixels. Refuses them if all miss the grid."""
    # A ring of three points has no inside.
    flat = (shapely.get_dimensions(geometries) == 2) & (shapely.get_num_coordinates(geometries) < 4)
    moved = _moved(np.where(flat, shapely.Point(), geometries), crs, grid)
    if moved is None:
        # A file that spans the globe has places that the scene's projection cannot hold.
        near = shapely.intersects(shapely.envelope(geometries), shapely.box(*grid.bounds(crs)))
        moved = _moved(np.where(near & ~flat, geometries, shapely.Point()), crs, grid)
    frame = shapely.box(0, 0, grid.width, grid.height)
    if moved is not None and len(shapely.STRtree(moved).query(frame)):
        return moved
    raise DataError(
        f"The areas of {path} miss the scene. They span "
        f"{_extent(*shapely.total_bounds(geometries))} in {crs_name(crs)}, and {grid.name} spans "
        f"{_extent(*grid.bounds(grid.crs))} in {crs_name(grid.crs)}. Check "
        "that they belong together, and that each states its true coordinate system."
    )


def _moved(geometries: Array, crs: Any, grid: Grid) -> Array | None:
    pixels = grid.pixels(shapely.get_coordinates(geometries), crs)
    return shapely.set_coordinates(geometries, pixels) if np.isfinite(pixels).all() else None


def _extent(west: float, south: float, east: float, north: float) -> str:
    return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g}"
