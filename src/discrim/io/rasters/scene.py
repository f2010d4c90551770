"""A scene: the bands of one or more files, read window by window on one grid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol, TypeAlias

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from discrim.data.matrix import gen_batches
from discrim.errors import DataError
from discrim.io.atomic import PathLike
from discrim.io.rasters.arrays import ArrayRaster
from discrim.io.rasters.bands import band_names
from discrim.io.rasters.files import CACHE_BYTES, as_list, gdal_settings, open_raster, reading
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.metadata import alpha_band, bad_bands, wavelength
from discrim.io.rasters.pixels import Band, Pixels, as_pixels, union
from discrim.util.arrays import Array
from discrim.util.text import listing

#: A file that GDAL opens, a dataset that rasterio has open, a DataArray, or a sequence of those.
SceneLike: TypeAlias = PathLike | Sequence[Any] | Any

#: The side of the tiles that are written. Windows are made of whole tiles.
TILE = 256
WINDOW_PIXELS = 1 << 22
_WINDOW_BYTES = 1 << 25
_TALLEST_BLOCK = 1024
_MOST_CACHE_BYTES = 1 << 31
#: GDAL warps only between coordinate systems, so grids that have none borrow one.
_ANY_CRS = "EPSG:3857"


class WindowCallback(Protocol):
    """Is called with the number of windows done, and of all windows."""

    def __call__(self, done: int, total: int, /) -> object: ...


class Mask(Protocol):
    """A cloud or quality mask on a scene's grid."""

    @property
    def raster(self) -> "Scene":
        """Its one band."""

    @property
    def excludes(self) -> Callable[[Array], Array]:
        """From its values to whether each pixel is excluded."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Some bands. `select` puts them on one grid, on which they can be read."""

    datasets: list[Any]
    bands: list[Band]
    #: Closes whatever is opened for the scene.
    stack: ExitStack
    #: An undeclared value that marks a missing pixel where every band holds it.
    fill: float | None = None
    mask: Mask | None = None

    @cached_property
    def finest(self) -> Any:
        """The first of the bands' datasets that have the most pixels."""
        return max((band.dataset for band in self.bands), key=lambda d: d.height * d.width)

    @cached_property
    def grid(self) -> Grid:
        """The finest grid of the bands."""
        return Grid.of(self.finest)

    @property
    def names(self) -> list[str]:
        """The bands' names, which are distinct."""
        return [band.name for band in self.bands]

    @property
    def files(self) -> list[str]:
        """Every file that is read, such as the sources of a virtual raster."""
        own = [file for dataset in self.datasets for file in dataset.files]
        return own + (self.mask.raster.files if self.mask else [])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds every band's values."""
        return np.result_type(*{band.dtype for band in self.bands})

    def require_one_footprint(self) -> None:
        """Refuse files that cover different ground, whether their bands are in use or not."""
        for dataset in self.datasets[1:]:
            Grid.of(self.datasets[0]).require_footprint(Grid.of(dataset))

    def select(self, positions: Sequence[int], grid: Grid | None = None) -> "Scene":
        """These bands, in this order, on `grid` or on their finest. The others are never read."""
        chosen = replace(self, bands=[self.bands[j] for j in positions])
        grid = grid or chosen.grid
        changes: dict[Any, dict[str, Any]] = {}
        for band in chosen.bands:
            if band.dataset not in changes:
                changes[band.dataset] = _resampled(band, grid, self.stack)
        return replace(self, bands=[replace(b, **changes[b.dataset]) for b in chosen.bands])

    def windows(self) -> list[Window]:
        """Windows that cover the grid: whole tiles, as tall as the file's blocks or taller."""
        budget = min(WINDOW_PIXELS, _WINDOW_BYTES // (len(self.bands) * self.dtype.itemsize))
        block_height = max(band.dataset.block_shapes[band.index - 1][0] for band in self.bands)
        step = -(-min(block_height, _TALLEST_BLOCK) // TILE) * TILE
        # Small windows overlap their stages better, so only a wide scene takes the whole budget.
        height = max(1, budget // 4 // (step * self.grid.width)) * step
        width = max(1, budget // (height * TILE)) * TILE
        if height * self.grid.width <= budget:
            width = self.grid.width
        return [
            Window.from_slices(rows, columns)
            for rows in gen_batches(self.grid.height, height)
            for columns in gen_batches(self.grid.width, width)
        ]

    def values(self, window: Window) -> Array:
        """A window's stored values, bands × pixels."""
        values = np.empty((len(self.bands), window.height, window.width), self.dtype)
        start = 0
        # One call for the bands of a file, so that interleaved blocks are decoded once.
        for (dataset, _), run in groupby(self.bands, lambda band: (band.dataset, band.dtype)):
            indexes = [band.index for band in run]
            with reading(dataset.name):
                dataset.read(indexes, window=window, out=values[start : start + len(indexes)])
            start += len(indexes)
        return values.reshape(len(values), -1)

    def read(self, window: Window) -> Pixels:
        """A window's pixels, row by row."""
        masked = self.mask.excludes(self.mask.raster.values(window)[0]) if self.mask else None
        pixels = as_pixels(self.values(window), self.bands, self.fill, masked)
        missing = zip(pixels.missing, _transparent(self.bands, window), strict=True)
        return replace(pixels, missing=[union(pair) for pair in missing])


def _transparent(bands: Sequence[Band], window: Window) -> Iterator[Array | None]:
    """For each band, the pixels that its alpha band or GDAL's mask band marks as missing."""
    shared: dict[Any, Array | None] = {}
    for band in bands:
        dataset, flags = band.dataset, band.dataset.mask_flag_enums[band.index - 1]
        if dataset not in shared or not flags:  # With no flag, each band has its own mask.
            found = []
            with reading(dataset.name):
                # GDAL's mask takes alpha only as the second or fourth band, and of unsigned type.
                if band.alpha is not None:
                    found.append(dataset.read(band.alpha, window=window).ravel() == 0)
                if not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags):
                    found.append(dataset.read_masks(band.index, window=window).ravel() == 0)
            shared[dataset] = union([mask for mask in found if mask.any()])
        yield shared[dataset]


def _resampled(band: Band, grid: Grid, stack: ExitStack) -> dict[str, Any]:
    """The fields of a band that change as its dataset is warped to `grid`, by nearest neighbor."""
    dataset, own = band.dataset, Grid.of(band.dataset)
    grid.require_footprint(own)
    if grid.has_pixels_of(own):
        return {}
    if isinstance(dataset, ArrayRaster):
        dataset = dataset.copied(stack)
    # The warp marks what it has no source for by nodata, or else in an alpha band.
    is_opaque = dataset.mask_flag_enums[0] == [MaskFlags.all_valid] and band.alpha is None
    needs_alpha = dataset.nodata is None and not (is_opaque and own.covers(grid))
    add_alpha = needs_alpha and ColorInterp.alpha not in dataset.colorinterp
    warped = WarpedVRT(
        dataset,
        src_crs=own.crs or grid.crs or _ANY_CRS,
        crs=grid.crs or own.crs or _ANY_CRS,
        transform=grid.transform,
        height=grid.height,
        width=grid.width,
        add_alpha=add_alpha,
    )
    return {
        "dataset": stack.enter_context(warped),
        "alpha": warped.count if add_alpha else band.alpha,
    }


@contextmanager
def open_scene(
    given: SceneLike, nodata: float | None = None, *, beside: Sequence[Any] = ()
) -> Iterator[Scene]:
    """The scene, open. `nodata` marks missing pixels in addition to what the files declare.

    `beside` names other files that are read while it is open, as one of them may be remote.
    """
    sources = as_list(given)
    others = [source for source in beside if source is not None]
    with gdal_settings([*sources, *others]), ExitStack() as stack:
        scene = scene_of([open_raster(source, stack) for source in sources], stack, nodata)
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_cache_bytes(scene.datasets)))
        yield scene


def scene_of(datasets: list[Any], stack: ExitStack, nodata: float | None = None) -> Scene:
    """The scene of all the bands of some open datasets."""
    if not datasets:
        raise DataError("The scene has no files. Give a raster, or one file for each band.")
    files = [dataset.name for dataset in datasets if dataset.files]
    if repeated := sorted({file for file in files if files.count(file) > 1}):
        raise DataError(f"The scene has {listing('file', repeated)} twice. Give each once.")
    parts = [_bands(dataset, nodata) for dataset in datasets]
    descriptions = [[band.name for band in part] for part in parts]
    names = iter(band_names([dataset.name for dataset in datasets], descriptions))
    return Scene(datasets, [replace(b, name=next(names)) for part in parts for b in part], stack)


def _cache_bytes(datasets: list[Any]) -> int:
    """Room also for the blocks under one tile, lest each window decode a large strip again."""
    shared = sum(
        max(height, TILE) * width * np.dtype(dtype).itemsize
        for dataset in datasets
        for (height, width), dtype in zip(dataset.block_shapes, dataset.dtypes, strict=True)
    )
    return int(min(CACHE_BYTES + shared, _MOST_CACHE_BYTES))


def _bands(dataset: Any, nodata: float | None) -> list[Band]:
    alpha, bad = alpha_band(dataset), bad_bands(dataset)
    described = zip(
        dataset.descriptions, dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets,
        strict=True,
    )  # fmt: skip
    return [
        Band(
            dataset,
            index,
            name or "",
            np.dtype(str(dtype)),
            tuple(value for value in (declared, nodata) if value is not None),
            alpha,
            float(scale or 1),
            float(offset),
            wavelength(dataset, index),
            index in bad,
        )
        for index, (name, dtype, declared, scale, offset) in enumerate(described, 1)
        if index != alpha
    ]
