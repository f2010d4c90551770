"""Scenes and maps as xarray's DataArrays, located by rioxarray."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from discrim.errors import DataError, require
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.legend import Legend
from discrim.util.arrays import Array


class ArrayRaster:
    """A DataArray, with as much of a rasterio dataset's interface as scenes use."""

    files: tuple[str, ...] = ()
    gcps, rpcs = ((), None), None

    def __init__(self, array: Any) -> None:
        rioxarray = require("rioxarray", "xarray")
        self.name = "the DataArray" if array.name is None else str(array.name)
        try:
            spatial = array.rio.y_dim, array.rio.x_dim
        except rioxarray.exceptions.MissingSpatialDimensionError as error:
            raise DataError(
                f"A scene needs the dimensions y and x, but {self.name} has {array.dims}. "
                "Name them with rio.set_spatial_dims."
            ) from error
        self.transform, self.crs = array.rio.transform(recalc=True), array.rio.crs
        self.array = array = array.transpose(..., *spatial)
        self.height, self.width = array.shape[-2:]
        self.count = array.size // (self.height * self.width)
        self.indexes = range(1, self.count + 1)
        self.dtypes = [str(array.dtype).replace("bool", "uint8")] * self.count
        self.nodatavals = [array.rio.nodata] * self.count
        self.colorinterp = [ColorInterp.undefined] * self.count
        self.mask_flag_enums = [[MaskFlags.all_valid]] * self.count
        chunk_height = array.chunks[-2][0] if array.chunks else 1
        self.block_shapes = [(chunk_height, 1)] * self.count
        self.descriptions = self._names()
        self.scales = self._by_band("scales") or [array.attrs.get("scale_factor", 1)] * self.count
        self.offsets = self._by_band("offsets") or [array.attrs.get("add_offset", 0)] * self.count

    def _names(self) -> list[str | None]:
        leading = [self.array[dim].values for dim in self.array.dims[:-2]]
        if len(leading) > 1 or (leading and leading[0].dtype.kind not in "iu"):
            return [
                " ".join(str(labels[i]) for labels, i in zip(leading, place, strict=True))
                for place in np.ndindex(self.array.shape[:-2])
            ]
        if self.count > 1:
            return self._by_band("long_name") or [None] * self.count
        name = self.array.name or self.array.attrs.get("long_name")
        return [name] if isinstance(name, str) else self._by_band("long_name") or [None]

    def _by_band(self, attribute: str) -> list[Any]:
        """An attribute's entry for each band. It lists the file's bands, whichever are selected."""
        entries = self.array.attrs.get(attribute)
        if np.ndim(entries) != 1:
            return []
        numbers = np.atleast_1d(self.array.coords.get("band", 0))
        numbered = numbers.dtype.kind in "iu" and len(numbers) == self.count
        if numbered and numbers.min() >= 1 and numbers.max() <= len(entries):
            return [entries[number - 1] for number in numbers]
        return list(entries) if len(entries) == self.count else []

    @property
    def is_lazy(self) -> bool:
        """Whether Dask holds the values."""
        return self.array.chunks is not None

    def tags(self, *arguments: Any, **options: Any) -> dict[str, str]:
        """An array has none of GDAL's metadata."""
        return {}

    def plane(self, index: int) -> Any:
        """One band, counted from 1, with its values still unread."""
        return self.array.variable[np.unravel_index(index - 1, self.array.shape[:-2])]

    def read(self, indexes: Sequence[int], window: Window, out: Array) -> None:
        """Copy a window of some bands into `out`."""
        part = self.array.variable[(..., *window.toslices())].values
        out[:] = part.reshape(-1, *part.shape[-2:])[np.subtract(indexes, 1)]

    def copied(self, stack: ExitStack) -> Any:
        """The array as a GDAL dataset in memory, which GDAL can warp."""
        dataset = stack.enter_context(rasterio.MemoryFile())
        shape = (self.count, self.height, self.width)
        with dataset.open(
            "GTiff", *shape[::-1], self.crs, self.transform, self.dtypes[0], self.nodatavals[0]
        ) as copy:
            copy.write(self.array.values.reshape(shape).astype(self.dtypes[0]))
        return stack.enter_context(dataset.open())


def as_data_array(codes: Any, grid: Grid, legend: Legend, like: Any) -> Any:
    """A map as a DataArray on `grid`, with the coordinates of the dataset `like` if it has any."""
    require("rioxarray", "xarray")
    import xarray

    if isinstance(like, ArrayRaster):
        dims = like.array.dims[-2:]
        coords = {dim: like.array[dim].variable for dim in dims if dim in like.array.coords}
    else:
        dims, (a, b, west, d, e, north) = ("y", "x"), grid.transform[:6]
        y, x = np.arange(grid.height) + 0.5, np.arange(grid.width) + 0.5
        # The coordinates of a rotated grid are in its transform alone.
        coords = {} if b or d else {"y": north + e * y, "x": west + a * x}
    attrs = {"class_codes": list(legend.names), "class_names": list(legend.names.values())}
    array = xarray.DataArray(codes, coords, dims, "class", attrs)
    array.rio.set_spatial_dims(*dims[::-1], inplace=True)
    array.rio.write_nodata(legend.nodata, inplace=True)
    if grid.crs:
        array.rio.write_crs(grid.crs, inplace=True)
    return array.rio.write_transform(grid.transform, inplace=True)
