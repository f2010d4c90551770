"""Bands and their pixels: the stored values, and which of them are missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from discrim.data.units import Units
from discrim.util.arrays import Array

#: Software marks missing floats with float32's extremes, rounded in more ways than one.
_FLOAT_FILL = 3e38


@dataclass(frozen=True, eq=False)
class Band:
    """A band of an open dataset."""

    dataset: Any
    index: int  # from 1
    name: str
    dtype: np.dtype[Any]
    #: The values that mark a missing pixel.
    nodata: tuple[float, ...]
    #: The number of the dataset's alpha band, if it has a true one.
    alpha: int | None
    scale: float
    offset: float
    #: In nanometers.
    wavelength: float | None
    #: Whether the file lists it among its bad bands.
    is_bad: bool

    def is_nodata(self, values: Array) -> Array | None:
        """Where `values`, perhaps of a wider type than the band's, are missing. None if nowhere.

        This is GDAL's nodata mask, but GDAL would read the band again to give it.
        """
        if self.dtype.kind == "f":
            found = [~(np.abs(values) < np.float32(_FLOAT_FILL))]
            found += [values == self.dtype.type(v) for v in self.nodata if abs(v) < _FLOAT_FILL]
        else:
            found = [values == int(v) for v in self.nodata if float(v).is_integer()]
        return union([flags for flags in found if flags.any()])

    def units(self, values: Array) -> Units:
        """How the band is stored, given some of its values with NaN for missing ones."""
        present = values[~np.isnan(values)]
        magnitude = float(np.abs(present).mean(dtype=float)) if present.size else 0.0
        return Units(self.scale, self.offset, magnitude)


@dataclass(frozen=True, eq=False)
class Pixels:
    """The values of some pixels, and which of them are missing."""

    #: Bands × pixels.
    values: Array
    #: For each band, the pixels that lack it, or None if none does.
    missing: list[Array | None]
    #: The pixels that a cloud or quality mask excludes, or None if there is no mask.
    masked: Array | None = None

    @cached_property
    def incomplete(self) -> Array:
        """The pixels that are masked or lack any band."""
        return self._flags([*self.missing, self.masked])

    @cached_property
    def empty(self) -> Array:
        """The pixels that are masked or lack every band."""
        lacking = [flags for flags in self.missing if flags is not None]
        if len(lacking) < len(self.missing):
            return self._flags([self.masked])
        return self._flags([reduce(np.logical_and, lacking), self.masked])

    def _flags(self, parts: list[Array | None]) -> Array:
        found = union(parts)
        return np.zeros(self.values.shape[1], bool) if found is None else found

    def take(self, pixels: Array) -> "Pixels":
        """The pixels at some positions."""
        *missing, masked = (None if f is None else f[pixels] for f in (*self.missing, self.masked))
        return Pixels(self.values.take(pixels, axis=1), missing, masked)

    def with_nan(self) -> Array:
        """The values as floats, with NaN for the missing ones."""
        values = self.values.astype(np.result_type(self.values, np.float32))
        for plane, flags in zip(values, self.missing, strict=True):
            if flags is not None:
                plane[flags] = np.nan
        return values


def as_pixels(
    values: Array, bands: Sequence[Band], fill: float | None, masked: Array | None
) -> Pixels:
    """Bands × pixels, with nodata marked. A pixel that holds `fill` in every band lacks all."""
    missing = [band.is_nodata(plane) for band, plane in zip(bands, values, strict=True)]
    if fill is not None and (filled := values[0] == fill).any():
        for plane in values[1:]:
            filled &= plane == fill
        missing = [union([flags, filled]) for flags in missing]
    return Pixels(values, missing, masked)


def union(parts: Sequence[Array | None]) -> Array | None:
    """The pixels that any part flags. None stands for no pixel."""
    given = [flags for flags in parts if flags is not None]
    return reduce(np.logical_or, given) if given else None
