"""A finished map, ours or another program's, read as strata for sampling and assessment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.windows import Window

from discrim.errors import DataError
from discrim.io.rasters.layers import class_names
from discrim.io.rasters.metadata import category_names
from discrim.io.rasters.pixels import Pixels
from discrim.io.rasters.scene import Scene, open_scene
from discrim.io.rasters.summary import Census
from discrim.util.arrays import Array

_MOST_STRATA = 1000


@dataclass(frozen=True, eq=False)
class Strata:
    """The values that occur in a map, each with its class and its mapped size."""

    scene: Scene
    #: Ascending.
    values: Array
    classes: Array
    pixels: Array
    hectares: Array
    #: The class of each value that the map's legend names, whether it occurs or not.
    legend: dict[int, str]

    def of(self, pixels: Pixels) -> Array:
        """Each pixel's position in `values`. Nodata gets the position after the last."""
        return _positions(self.values, pixels)


def _positions(values: Array, pixels: Pixels) -> Array:
    positions: Array = np.searchsorted(values, pixels.values[0]).astype(np.uint16)
    positions[pixels.incomplete] = len(values)
    return positions


@contextmanager
def open_map(source: Any, beside: Sequence[Any] = ()) -> Iterator[Strata]:
    """The strata of a map, which stays open."""
    with open_scene(source, beside=beside) as scene:
        if len(scene.bands) != 1:
            raise DataError(
                f"{scene.grid.name} has {len(scene.bands):,} bands, but a map of classes has one."
            )
        values = _distinct_values(scene)
        census = Census(np.arange(len(values)), scene.grid)
        for window in scene.windows():
            census.add(window, _plane(values, scene, window))
        legend = category_names(scene.datasets[0])
        classes = class_names(values, legend)
        yield Strata(scene, values, classes, census.pixels, census.hectares, legend)


def _plane(values: Array, scene: Scene, window: Window) -> Array:
    return _positions(values, scene.read(window)).reshape(window.height, window.width)


def _distinct_values(scene: Scene) -> Array:
    values = np.empty(0, scene.dtype)
    for window in scene.windows():
        pixels = scene.read(window)
        values = np.union1d(values, np.unique(pixels.values[0][~pixels.incomplete]))
        if len(values) > _MOST_STRATA:
            raise DataError(
                f"{scene.grid.name} holds over {_MOST_STRATA:,} different values, too many for "
                "the strata of a sample. Give a map of classes."
            )
    if not len(values):
        raise DataError(f"Every pixel of {scene.grid.name} is nodata.")
    return values
