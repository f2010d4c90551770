"""Opening rasters with GDAL."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from discrim.errors import DataError
from discrim.io.atomic import PathLike
from discrim.io.rasters.arrays import ArrayRaster
from discrim.io.rasters.network import network_options
from discrim.util.arrays import library_of
from discrim.util.text import listing
from discrim.util.threads import thread_count

#: GDAL's own default, 5% of the machine's memory, would fill with blocks that are read once.
CACHE_BYTES = 1 << 26
_ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin")


@contextmanager
def gdal_settings(sources: Sequence[Any] = ()) -> Iterator[None]:
    """A bounded block cache, threads for compression, and no network for local sources."""
    with (
        rasterio.Env(
            GDAL_CACHEMAX=CACHE_BYTES,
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
    """Whether GDAL opens this as a raster. A table of x, y and z does not count as one."""
    try:
        with gdal_settings([path]), rasterio.open(_data_file(path)) as dataset:
            return bool(dataset.driver != "XYZ" or Path(path).suffix.lower() == ".xyz")
    except RasterioIOError:
        return False


def as_list(given: Any) -> list[Any]:
    """Several sources as they are, or one source alone. An xarray Dataset gives its variables."""
    if library_of(given) == "xarray":
        return list(given.data_vars.values()) if hasattr(given, "data_vars") else [given]
    single = isinstance(given, str) or hasattr(given, "shape") or not hasattr(given, "__iter__")
    return [given] if single else list(given)


def open_raster(source: Any, stack: ExitStack) -> Any:
    """The dataset of a path, a DataArray or an open dataset. `stack` closes what is opened here."""
    dataset = source
    if isinstance(source, str | os.PathLike):
        with reading(source):
            dataset = stack.enter_context(rasterio.open(_data_file(source)))
    elif library_of(source) == "xarray":
        dataset = ArrayRaster(source)
    elif not hasattr(source, "read_masks"):
        raise DataError(
            "A scene is a raster file, a list of band files or a DataArray, not "
            f"{type(source).__name__}. For other pixels in memory, use fit and predict."
        )
    if not dataset.count:
        raise DataError(
            f"{dataset.name} has no bands of its own, but "
            f"{listing('subdataset', dataset.subdatasets)}. Give those that you want as its files."
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise DataError(f"{dataset.name} holds complex numbers. Convert them to amplitudes.")
    return dataset


def _data_file(path: PathLike) -> PathLike:
    """The file that an ENVI header describes, since GDAL does not open the header itself."""
    if (header := Path(path)).suffix.lower() != ".hdr":
        return path
    return next(filter(Path.is_file, map(header.with_suffix, _ENVI_SUFFIXES)), path)
