"""A scene: the bands of one or more files on one grid, read window by window."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from discrim.data.matrix import gen_batches
from discrim.errors import DataError
from discrim.io.atomic import PathLike
from discrim.io.rasters.bands import band_names
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.network import network_options
from discrim.util.arrays import Array
from discrim.util.text import listing
from discrim.util.threads import thread_count

#: A file that GDAL opens, a dataset that rasterio has open, or a sequence of either.
SceneLike: TypeAlias = PathLike | Sequence[Any] | Any
#: Is told how many windows are done, and how many there are.
Progress: TypeAlias = Callable[[int, int], object]

#: The side of the tiles that are written. Windows are made of whole tiles.
TILE = 256
WINDOW_PIXELS = 1 << 22
_WINDOW_BYTES = 1 << 26
_TALLEST_BLOCK = 1024
#: GDAL's own default, 5% of the machine's memory, would fill with blocks that are read once.
_CACHE_BYTES = 1 << 27
_MOST_CACHE_BYTES = 1 << 31
#: Software marks missing floats with float32's extremes, rounded in more ways than one.
_FLOAT_FILL = 3e38


@dataclass(frozen=True, eq=False)
class Band:
    """A band of an open dataset."""

    dataset: Any
    index: int  # from 1
    name: str
    #: The values that mark a missing pixel.
    fills: tuple[float, ...]
    #: The number of the dataset's alpha band, if it has a true one.
    alpha: int | None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values in the file."""
        return np.dtype(str(self.dataset.dtypes[self.index - 1]))

    def strike_missing(self, values: Array, valid: Array) -> None:
        """Clear `valid` where `values`, perhaps of a wider type than the band's, are missing."""
        if self.dtype.kind == "f":
            valid &= np.abs(values) < np.float32(_FLOAT_FILL)
        for fill in self.fills:
            if self.dtype.kind == "f" and abs(fill) < _FLOAT_FILL:
                valid &= values != self.dtype.type(fill)
            elif self.dtype.kind != "f" and float(fill).is_integer() and values.min() <= fill:
                valid &= values != int(fill)

    def masks(self, window: Window) -> Iterator[Array]:
        """The alpha band and the mask band, where the file has them: 0 is missing."""
        if self.alpha is not None:
            yield self.dataset.read(self.alpha, window=window)
        flags = set(self.dataset.mask_flag_enums[self.index - 1])
        if flags <= {MaskFlags.per_dataset}:
            yield self.dataset.read_masks(self.index, window=window)


@dataclass(frozen=True, eq=False)
class Scene:
    """Bands on one grid."""

    datasets: list[Any]
    bands: list[Band]
    grid: Grid

    @property
    def names(self) -> list[str]:
        """The bands' names, which are distinct."""
        return [band.name for band in self.bands]

    @property
    def files(self) -> list[str]:
        """Every file that is read, such as the sources of a virtual raster."""
        return [file for dataset in self.datasets for file in dataset.files]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds every band's values."""
        return np.result_type(*{band.dtype for band in self.bands})

    def select(self, positions: Sequence[int]) -> "Scene":
        """These bands, in this order. The others are never read."""
        return replace(self, bands=[self.bands[j] for j in positions])

    def windows(self) -> list[Window]:
        """Windows that cover the grid: whole tiles, as tall as the file's blocks or taller."""
        first = self.bands[0]
        budget = min(WINDOW_PIXELS, _WINDOW_BYTES // (len(self.bands) * self.dtype.itemsize))
        block_height = min(first.dataset.block_shapes[first.index - 1][0], _TALLEST_BLOCK)
        step = -(-block_height // TILE) * TILE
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

    def read(self, window: Window) -> tuple[Array, Array]:
        """The window's values, bands × pixels, and which pixels have every band."""
        values = np.empty((len(self.bands), window.height, window.width), self.dtype)
        valid, start = np.ones(values.shape[1:], bool), 0
        # One call for the bands of a file, so that interleaved blocks are decoded once.
        for (dataset, _), run in groupby(self.bands, lambda band: (band.dataset, band.dtype)):
            bands = list(run)
            part, start = values[start : start + len(bands)], start + len(bands)
            with reading(dataset.name):
                dataset.read([band.index for band in bands], window=window, out=part)
                for mask in bands[0].masks(window):
                    valid &= mask != 0
            for band, plane in zip(bands, part, strict=True):
                band.strike_missing(plane, valid)
        return values.reshape(len(values), -1), valid.ravel()


@contextmanager
def gdal_settings(sources: Sequence[Any]) -> Iterator[None]:
    """A bounded block cache, threads for compression, and no network for local sources."""
    with (
        rasterio.Env(
            GDAL_CACHEMAX=_CACHE_BYTES,
            GDAL_NUM_THREADS=str(thread_count()),
            **network_options(sources),
        ),
        warnings.catch_warnings(),
    ):
        # A plain image is a scene too.
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn GDAL's failure to read a file into a DataError."""
    try:
        yield
    except RasterioIOError as error:
        raise DataError(f"Cannot read {name} as a raster: {error.__cause__ or error}") from error


def is_raster(path: PathLike) -> bool:
    """Whether GDAL opens this as a raster. It also would a table of x, y and z, which is none."""
    try:
        with gdal_settings([path]), rasterio.open(path) as dataset:
            return bool(dataset.driver != "XYZ" or Path(path).suffix.lower() == ".xyz")
    except RasterioIOError:
        return False


@contextmanager
def open_scene(
    given: SceneLike, nodata: float | None = None, *, beside: Sequence[PathLike] = ()
) -> Iterator[Scene]:
    """The scene, open. `nodata` marks missing pixels beside what the files declare.

    `beside` names other files that are read while it is open, as one of them may be remote.
    """
    several = isinstance(given, Iterable) and not isinstance(given, str | np.ndarray)
    sources = list(cast(Iterable[Any], given)) if several else [given]
    with gdal_settings([*sources, *beside]), ExitStack() as stack:
        datasets = [_opened(source, stack) for source in sources]
        if not datasets:
            raise DataError("The scene has no files. Give a raster, or one file for each band.")
        grid = Grid.of(datasets[0])
        for dataset in datasets[1:]:
            grid.require_same(Grid.of(dataset))
        files = [dataset.name for dataset in datasets]
        if repeated := sorted({file for file in files if files.count(file) > 1}):
            raise DataError(f"The scene has {listing('file', repeated)} twice. Give each once.")
        parts = [_bands(dataset, nodata) for dataset in datasets]
        names = iter(band_names(files, [[band.name for band in part] for part in parts]))
        bands = [replace(band, name=next(names)) for part in parts for band in part]
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_cache_bytes(datasets)))
        yield Scene(datasets, bands, grid)


def _cache_bytes(datasets: list[Any]) -> int:
    """Room also for the blocks under one tile, lest each window decode a large strip again."""
    shared = sum(
        max(height, TILE) * width * np.dtype(dtype).itemsize
        for dataset in datasets
        for (height, width), dtype in zip(dataset.block_shapes, dataset.dtypes, strict=True)
    )
    return int(min(_CACHE_BYTES + shared, _MOST_CACHE_BYTES))


def _opened(source: Any, stack: ExitStack) -> Any:
    dataset = source
    if isinstance(source, str | os.PathLike):
        with reading(source):
            dataset = stack.enter_context(rasterio.open(source))
    elif not hasattr(source, "read_masks"):
        raise DataError(
            f"A scene is a raster file or a list of band files, not {type(source).__name__}. "
            "For pixels in memory, use fit and predict."
        )
    if not dataset.count:
        raise DataError(
            f"{dataset.name} has no bands of its own, but "
            f"{listing('subdataset', dataset.subdatasets)}. Give those that you want as its files."
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise DataError(f"{dataset.name} holds complex numbers. Convert them to amplitudes.")
    return dataset


def _bands(dataset: Any, nodata: float | None) -> list[Band]:
    alpha = _alpha(dataset)
    described = zip(dataset.indexes, dataset.descriptions, dataset.nodatavals, strict=True)
    return [
        Band(dataset, index, name or "", tuple(v for v in (own, nodata) if v is not None), alpha)
        for index, name, own in described
        if index != alpha
    ]


def _alpha(dataset: Any) -> int | None:
    """The number of the band that holds transparency, if one does.

    GDAL tags the fourth of four byte bands as alpha unless told otherwise, so near infrared often
    bears the tag. True transparency is told by its values: mostly opaque where it is not clear.
    """
    if dataset.count == 1 or dataset.colorinterp[-1] != ColorInterp.alpha:
        return None
    with reading(dataset.name):
        sample = dataset.read(dataset.count, out_shape=(32, TILE))
    opaque = np.count_nonzero((sample == 255) | (sample == np.uint16(65535)))
    return int(dataset.count) if 2 * opaque >= np.count_nonzero(sample) else None
