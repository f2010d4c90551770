"""Labeled polygons and points: read, moved to a scene's pixels, and rasterized."""

from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any, Literal, NoReturn

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.windows import Window

from discrim.data.labels import missing_labels, sort_classes
from discrim.errors import DataError, Keyword, require
from discrim.io.atomic import PathLike
from discrim.io.rasters.grid import Grid, crs_name
from discrim.io.rasters.layers import Cover, Covered, LayerOptions, plainest
from discrim.io.rasters.network import vector_network
from discrim.io.tables.cells import folded, tidy
from discrim.util.arrays import Array, library_of
from discrim.util.text import listing, quoted

pyogrio, shapely = require("pyogrio", "raster"), require("shapely", "raster")

#: The fields of a file of validation points: the map's class, and the one to be filled in.
MAPPED_FIELD, REFERENCE_FIELD = "mapped", "class"
#: Shapely's type numbers from this one on are of geometries that have parts.
_FIRST_MULTIPART = 4


@dataclass(frozen=True, eq=False)
class Shapes:
    """A `LabelLayer` of single polygons and points, in the order of their classes."""

    name: str
    geometries: Array
    crs: Any
    classes: Array
    #: Each geometry's position in `classes`.
    codes: Array
    #: For validation points, the class on the map that each was drawn from.
    strata: Array | None
    all_touched: bool
    remarks: list[str]

    @property
    def kind(self) -> Literal["points", "polygons"]:
        return "polygons" if shapely.get_dimensions(self.geometries).any() else "points"

    def cover(self, grid: Grid) -> Cover | None:
        if self.crs is None and grid.crs is not None:
            text = f"{self.name} states no coordinate system, so it was taken to be the scene's."
            self.remarks.append(text)
        tree = self._on(grid)
        return None if tree is None else partial(self._rasterize, tree)

    def _on(self, grid: Grid) -> Any:
        """An index of the geometries in units of pixels, or None if they all miss the grid."""
        points, owners = shapely.get_coordinates(self.geometries, return_index=True)
        pixels = grid.pixels(points, self.crs)
        moved = shapely.set_coordinates(self.geometries.copy(), np.nan_to_num(pixels))
        # A file that spans the globe has places that the scene's projection cannot hold.
        moved[owners[np.isnan(pixels).any(axis=1)]] = None
        tree = shapely.STRtree(moved)
        return tree if len(tree.query(shapely.box(0, 0, grid.width, grid.height))) else None

    def _rasterize(self, tree: Any, window: Window) -> Covered:
        (top, bottom), (left, right) = window.toranges()
        near = np.sort(tree.query(shapely.box(left, top, right, bottom)))
        if not len(near):
            return Covered(near, near, near.astype(bool))
        numbered = [(shapely.geometry.mapping(tree.geometries[i]), int(i)) for i in near]
        # The last shape drawn wins, so the two orders give a pixel's greatest and least class.
        last, first = (
            rasterize(
                shapes,
                (window.height, window.width),
                fill=-1,
                dtype="int32",
                transform=Affine.translation(left, top),
                all_touched=self.all_touched,
            ).ravel()
            for shapes in (numbered, numbered[::-1])
        )
        pixels = np.flatnonzero(first >= 0)
        return Covered(pixels, first[pixels], self.codes[first[pixels]] != self.codes[last[pixels]])

    def refuse(self, grid: Grid) -> NoReturn:
        if self._on(grid) is not None:
            raise DataError(
                f"The areas of {self.name} hold the center of no pixel: they miss the scene, or "
                "are too small. For small ones, use ",
                Keyword("all_touched", True),
                ".",
            )
        raise DataError(
            f"The areas of {self.name} miss the scene. They span "
            f"{_extent(*shapely.total_bounds(self.geometries))} in {crs_name(self.crs)}, and "
            f"{grid.name} spans {_extent(*grid.bounds)} in {crs_name(grid.crs)}. Check "
            "that they belong together, and that each states its true coordinate system."
        )

    def labels(self, marks: Array) -> tuple[Array, Array]:
        return self.classes, self.codes[marks]

    def groups(self, marks: Array, places: Array, width: int) -> Array:
        return marks

    def notes(self, marks: Array) -> list[str]:
        notes = list(dict.fromkeys(self.remarks))
        if idle := len(self.codes) - len(np.unique(marks)):
            notes.append(
                f"No pixel comes from {idle:,} of the {len(self.codes):,} areas of {self.name}: "
                "they lie outside the scene, between pixel centers, or within another area."
            )
        return notes


def _extent(west: float, south: float, east: float, north: float) -> str:
    return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g}"


def layers_of(path: PathLike) -> list[str]:
    """The layers that have geometry. There are none in a file that is not a vector file."""
    try:
        with vector_network(pyogrio, path):
            return [name for name, kind in pyogrio.list_layers(str(path)) if kind is not None]
    except pyogrio.errors.DataSourceError:
        return []


def read_shapes(source: Any, options: LayerOptions) -> Shapes:
    """The labeled shapes of a file or a GeoDataFrame. A multipart feature gives one a part."""
    is_frame = library_of(source) == "geopandas"
    name = "the GeoDataFrame" if is_frame else str(source)
    geometries, fields, crs = (
        _of_frame(source) if is_frame else read_features(source, options.layer)
    )
    if not len(geometries):
        raise DataError(f"{name} has no labeled features. Draw areas, with a field for the class.")
    labels = _labels(name, fields, len(geometries), options)
    usable = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries) | is_blank(labels))
    if not usable.any():
        raise DataError(f"No feature of {name} has both a geometry and a label.")
    remarks = []
    if not usable.all():
        remarks.append(
            f"Left out {np.count_nonzero(~usable):,} of the {len(usable):,} features of {name}, "
            "which lack a label or a geometry."
        )
    classes, codes = sort_classes(plainest(labels[usable]))
    order = np.argsort(codes, kind="stable")
    features, codes = np.flatnonzero(usable)[order], codes[order]
    geometries = geometries[features]
    while (shapely.get_type_id(geometries) >= _FIRST_MULTIPART).any():
        geometries, owners = shapely.get_parts(geometries, return_index=True)
        features, codes = features[owners], codes[owners]
    # A ring of three points has no inside.
    is_ring = shapely.get_dimensions(geometries) == 2
    geometries[is_ring & (shapely.get_num_coordinates(geometries) < 4)] = shapely.Point()
    strata = fields[MAPPED_FIELD][features] if MAPPED_FIELD in fields else None
    return Shapes(name, geometries, crs, classes, codes, strata, options.all_touched, remarks)


def is_blank(labels: Array) -> Array:
    """Which labels are missing or empty."""
    return np.asarray(missing_labels(labels) | (labels.astype(str) == ""))


def read_features(path: PathLike, layer: str | None) -> tuple[Array, dict[str, Array], Any]:
    """The geometries of a vector file, the values of each field, and the coordinate system."""
    layers = layers_of(path)
    if layer not in layers and (layer is not None or len(layers) > 1):
        raise DataError(
            f"{path} has {listing('layer', layers, 15)}. Name one with ", Keyword("layer"), "."
        )
    try:
        with vector_network(pyogrio, path):
            meta, _, outlines, columns = pyogrio.raw.read(
                str(path), layer=layer or layers[0], force_2d=True
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise DataError(f"Cannot read the areas {path}: {error}") from error
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    fields = dict(zip(meta["fields"], columns, strict=True))
    return shapely.from_wkb(outlines, on_invalid="fix"), fields, crs


def _of_frame(frame: Any) -> tuple[Array, dict[str, Array], Any]:
    table = frame.drop(columns=frame.geometry.name) if hasattr(frame, "columns") else {}
    fields = {str(name): np.asarray(column) for name, column in table.items()}
    crs = CRS.from_wkt(frame.crs.to_wkt()) if frame.crs else None
    return shapely.force_2d(frame.geometry.to_numpy()), fields, crs


def _labels(name: str, fields: dict[str, Array], n: int, options: LayerOptions) -> Array:
    """The class of each of a file's `n` features."""
    if options.only_class is not None:
        return np.full(n, options.only_class)
    if (label := options.label) is None:
        candidates = [f for f in fields if folded(f) not in ("id", "fid", MAPPED_FIELD)]
        named = [field for field in candidates if folded(field) == REFERENCE_FIELD]
        if options.is_one_of_several and len(candidates) != 1 and not named:
            return np.full(n, PurePath(name).stem)
        alike = candidates or list(fields)
        alike = named if named and options.is_one_of_several else alike
    else:
        alike = [label] if label in fields else [f for f in fields if folded(f) == folded(label)]
    if len(alike) != 1:
        lacking = "" if label is None else f"no field {quoted(label)}, only "
        found = lacking + listing("field", list(fields), 15) if fields else "no fields"
        raise DataError(
            f"{name} has {found}. Name the one that holds the classes with ", Keyword("label"), "."
        )
    if (labels := fields[alike[0]]).dtype.kind not in "OU":
        return labels
    return np.array([tidy(v) if isinstance(v, str) else v for v in labels.tolist()], dtype=object)
