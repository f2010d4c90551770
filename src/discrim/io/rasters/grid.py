"""Where a raster's pixels lie on the ground."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError
from rasterio.errors import CRSError

from discrim.errors import DataError
from discrim.util.arrays import Array

#: Grids are the same if their corners agree within this share of a pixel. That allows for
#: rounded coordinates, and for two spellings of one coordinate system.
_SAME_PLACE = 0.1


@dataclass(frozen=True, eq=False)
class Grid:
    """A raster's size, its affine transform and its coordinate system, which may be None."""

    name: str
    height: int
    width: int
    transform: Any
    crs: Any

    @classmethod
    def of(cls, dataset: Any) -> "Grid":
        """The grid of an open dataset."""
        name = getattr(dataset, "src_dataset", dataset).name
        return cls(name, dataset.height, dataset.width, dataset.transform, dataset.crs or None)

    def __str__(self) -> str:
        a, b, west, d, e, north = self.transform[:6]
        return (
            f"{self.height:,} rows by {self.width:,} columns of {np.hypot(a, d):g} by "
            f"{np.hypot(b, e):g}, from ({west:.10g}, {north:.10g}) in {crs_name(self.crs)}"
        )

    def coordinates(self, pixels: Array) -> Array:
        """The (x, y) of n × 2 places given as (column, row)."""
        return _apply(self.transform, pixels)

    def pixels(self, points: Array, crs: Any) -> Array:
        """The (column, row) of n × 2 points in `crs`. NaN where they cannot be reprojected."""
        if crs and self.crs and crs != self.crs:
            points = reprojected(points, crs, self.crs)
        return _apply(~self.transform, points)

    @property
    def corners(self) -> Array:
        """The four corners, as (column, row)."""
        return np.array([[x, y] for y in (0, self.height) for x in (0, self.width)], float)

    @property
    def bounds(self) -> Array:
        """West, south, east and north."""
        corners = self.coordinates(self.corners)
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)])

    def _corners_of(self, other: "Grid") -> Array:
        """The other's corners, in this grid's pixels."""
        return self.pixels(other.coordinates(other.corners), other.crs)

    def has_pixels_of(self, other: "Grid") -> bool:
        """Whether the two grids are the same."""
        apart = np.abs(self._corners_of(other) - self.corners).max()
        return (other.height, other.width) == (self.height, self.width) and apart <= _SAME_PLACE

    def covers(self, other: "Grid") -> bool:
        """Whether the other grid lies within this one."""
        corners = self._corners_of(other)
        return bool(corners.min() > -1e-3 and (corners < self.corners[-1] + 1e-3).all())

    def has_footprint_of(self, other: "Grid") -> bool:
        """Whether the grids are the same, or are two resolutions of the same ground.

        Grids of two resolutions that were clipped to one region differ by up to a coarse pixel.
        """
        corners = self._corners_of(other)
        ratio = np.linalg.norm(corners[1] - corners[0]) / other.width
        tolerance = _SAME_PLACE + (0 if abs(ratio - 1) < 0.01 else max(ratio, 1))
        return bool(np.abs(corners - self.corners).max() <= tolerance)

    def require_footprint(self, other: "Grid") -> None:
        """Refuse a grid that is neither this one nor another resolution of it."""
        if not self.has_footprint_of(other):
            raise DataError(
                f"The grid of {other.name} differs from that of {self.name}: it has {other}, "
                f"against {self}. Their pixels may differ in size, but they must cover the same "
                "ground. If they belong together, warp them to one grid, as with gdalwarp."
            )


def crs_name(crs: Any) -> str:
    """A coordinate system as a message shows it."""
    if not crs:
        return "no coordinate system"
    return ":".join(code) if (code := crs.to_authority()) else "a custom coordinate system"


def _apply(transform: Any, points: Array) -> Array:
    a, b, c, d, e, f = transform[:6]
    x, y = points.T
    return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def reprojected(points: Array, source: Any, target: Any) -> Array:
    """Points in another coordinate system, with NaN for those that it cannot hold."""
    try:
        moved = np.column_stack(warp.transform(source, target, *points.T))
    except (CPLE_NotSupportedError, CRSError):
        return np.full(points.shape, np.nan)
    except CPLE_BaseError:
        # One such point fails the whole call.
        if len(points) == 1:
            return np.full(points.shape, np.nan)
        return np.vstack([reprojected(half, source, target) for half in np.array_split(points, 2)])
    return np.where(np.isfinite(moved), moved, np.nan)
