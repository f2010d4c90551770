"""Where a raster's pixels lie on the ground, and how large they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError

from discrim.errors import DataError
from discrim.util.arrays import Array

#: Grids are the same if their corners agree within this share of a pixel. That allows for
#: rounded coordinates, and for two spellings of one coordinate system.
_SAME_PLACE = 0.1
#: A projection that distorts areas by less than this is measured on the map, as a GIS does.
_TRUE_AREA = 0.01
_EARTH_CENTERED = "EPSG:4978"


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
        return cls(
            dataset.name, dataset.height, dataset.width, dataset.transform, dataset.crs or None
        )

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
        """The (column, row) of n × 2 points in `crs`. All NaN if they cannot be reprojected."""
        if crs and self.crs and crs != self.crs:
            points = _reprojected(points, crs, self.crs)
        return _apply(~self.transform, points)

    @property
    def corners(self) -> Array:
        """The four corners, as (column, row)."""
        return np.array([[x, y] for y in (0, self.height) for x in (0, self.width)], float)

    def bounds(self, crs: Any) -> Array:
        """West, south, east and north in `crs`."""
        corners = self.coordinates(self.corners)
        if crs and self.crs and crs != self.crs:
            corners = _reprojected(corners, self.crs, crs)
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)])

    def require_same(self, other: "Grid") -> None:
        """Refuse a grid whose pixels are not this one's."""
        apart = self.pixels(other.coordinates(other.corners), other.crs) - self.corners
        if (other.height, other.width) != (self.height, self.width) or not (
            np.abs(apart).max() <= _SAME_PLACE
        ):
            raise DataError(
                f"The grid of {other.name} differs from that of {self.name}: it has {other}, "
                f"against {self}. Resample them to one grid, for example with gdalwarp."
            )

    @cached_property
    def pixel_area(self) -> float | None:
        """Square meters in a pixel: None if that varies over the grid, NaN if it is unknown."""
        if self.crs is None:
            return np.nan
        if not self.crs.is_projected:
            return None
        on_map = float(abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2)
        distortion = np.abs(self.ground_areas(self.corners) / on_map - 1)
        return None if distortion.max() > _TRUE_AREA else on_map

    def ground_areas(self, centers: Array) -> Array:
        """Square meters on the ellipsoid of the pixels about n × 2 centers, as (column, row).

        Each is the cross product of the pixel's two axes in space, which needs no special case
        at a pole or the antimeridian.
        """
        steps = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
        ends = self.coordinates((steps[:, None] + centers).reshape(-1, 2))
        in_space = _reprojected(np.pad(ends, ((0, 0), (0, 1))), self.crs, _EARTH_CENTERED)
        right, left, below, above = in_space.reshape(4, -1, 3)
        return np.asarray(np.linalg.norm(np.cross(right - left, below - above), axis=1))


def crs_name(crs: Any) -> str:
    """A coordinate system as a message shows it."""
    if not crs:
        return "no coordinate system"
    return ":".join(code) if (code := crs.to_authority()) else "a custom coordinate system"


def _apply(transform: Any, points: Array) -> Array:
    a, b, c, d, e, f = transform[:6]
    x, y = points.T
    return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def _reprojected(points: Array, source: Any, target: Any) -> Array:
    try:
        moved = np.column_stack(warp.transform(source, target, *points.T))
    except (CPLE_BaseError, CRSError):
        return np.full(points.shape, np.nan)
    return np.where(np.isfinite(moved), moved, np.nan)
