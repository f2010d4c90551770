"""Opening a file of labels. In a raster of labels, each connected patch is one area."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
from rasterio.windows import Window

from discrim.data.labels import sort_classes
from discrim.errors import DataError
from discrim.io.rasters.files import is_raster, open_raster
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.layers import Cover, Covered, LabelLayer, LayerOptions, class_names
from discrim.io.rasters.metadata import category_names
from discrim.io.rasters.patches import patches
from discrim.io.rasters.scene import Scene, scene_of
from discrim.util.arrays import Array, library_of
from discrim.util.text import listing

_ACCEPTED = "Give polygons or points as GeoJSON, GeoPackage or shapefile, or a raster of labels."


def open_layer(source: Any, options: LayerOptions, stack: ExitStack) -> LabelLayer:
    """The layer of a vector file, a GeoDataFrame, a raster of labels or a DataArray."""
    from discrim.io.rasters.shapes import layers_of, read_shapes

    is_path = isinstance(source, str | os.PathLike)
    if library_of(source) == "geopandas" or (is_path and layers_of(source)):
        return read_shapes(source, options)
    if is_path and not is_raster(source):
        cause = "it holds neither shapes nor a raster" if Path(source).exists() else "no such file"
        raise DataError(f"Cannot read the areas {source}: {cause}. {_ACCEPTED}")
    if not (is_path or library_of(source) == "xarray" or hasattr(source, "read_masks")):
        raise DataError(f"Cannot read areas from a {type(source).__name__}. {_ACCEPTED}")
    raster = scene_of([open_raster(source, stack)], stack)
    if options.only_class is not None:
        raise DataError(f"{raster.grid.name} is a raster, whose values are its classes.")
    given = [name for name in ("label", "layer", "all_touched") if getattr(options, name)]
    if given and not options.is_one_of_several:
        raise DataError(
            f"{raster.grid.name} is a raster, whose values are the labels. Leave out "
            f"{listing('option', given)}: only polygons and points take that."
        )
    if len(raster.bands) != 1:
        raise DataError(
            f"{raster.grid.name} has {len(raster.bands):,} bands, but a raster of labels has one. "
            "The scene comes first, and then the areas."
        )
    return LabelRaster(raster, category_names(raster.datasets[0]))


@dataclass(frozen=True, eq=False)
class LabelRaster:
    """A raster of labels. If it declares no nodata, 0 marks the unlabeled pixels."""

    raster: Scene
    #: The class of each value, where the file names them.
    names: dict[int, str]
    #: How many pixels of 0 each window had.
    _zeros: list[int] = field(default_factory=list)
    kind: Literal["raster"] = "raster"
    strata: None = None

    @property
    def name(self) -> str:
        return self.raster.grid.name

    def cover(self, grid: Grid) -> Cover | None:
        if not grid.has_footprint_of(self.raster.grid):
            return None
        raster = self.raster.select([0], grid)

        def covered(window: Window) -> Covered:
            found = raster.read(window)
            labeled, values = ~found.incomplete, found.values[0]
            if not raster.bands[0].nodata:
                self._zeros.append(int(np.count_nonzero(labeled & (values == 0))))
                labeled &= values != 0
            pixels = np.flatnonzero(labeled)
            return Covered(pixels, values[pixels], np.zeros(len(pixels), bool))

        return covered

    def refuse(self, grid: Grid) -> NoReturn:
        grid.require_footprint(self.raster.grid)
        raise DataError(
            f"{self.name} labels no pixel: all are its nodata value, or 0 if it has none."
        )

    def labels(self, marks: Array) -> tuple[Array, Array]:
        values, codes = sort_classes(marks)
        classes, positions = sort_classes(class_names(values, self.names))
        return classes, positions[codes]

    def groups(self, marks: Array, places: Array, width: int) -> Array:
        return patches(places, sort_classes(marks)[1], width)

    def notes(self, marks: Array) -> list[str]:
        if not any(self._zeros) or self.names.get(0, "").casefold() == "unclassified":
            return []
        return [
            f"{self.name} declares no nodata value, so its {sum(self._zeros):,} pixels of 0 were "
            "taken as unlabeled. If 0 is a class, declare another value as nodata."
        ]
