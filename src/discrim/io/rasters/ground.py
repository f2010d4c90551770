"""The area of pixels on the ground."""

from collections.abc import Iterator

import numpy as np
from rasterio.windows import Window

from discrim.io.rasters.grid import Grid, reprojected
from discrim.util.arrays import Array

#: A projection that distorts areas by less than this is measured on the map, as a GIS does.
_TRUE_AREA = 0.01
#: Areas are interpolated over a block in which they depart this little from a plane.
_NEARLY_LINEAR = 2e-4
#: Blocks of up to this many pixels are measured pixel by pixel.
_SMALL_BLOCK = 256
_LARGE_BLOCK = 1 << 18
_EARTH_CENTERED = "EPSG:4978"


def constant_area(grid: Grid) -> float | None:
    """Square meters in a pixel: None if that varies over the grid, NaN if it is unknown."""
    if grid.crs is None:
        return np.nan
    areas = _lattice_areas(grid, Window(0, 0, grid.width, grid.height), 5)
    if not grid.crs.is_projected:
        return np.nan if np.isnan(areas).all() else None
    on_map = float(abs(grid.transform.determinant) * grid.crs.linear_units_factor[1] ** 2)
    is_true = np.isnan(areas).all() or (np.abs(areas / on_map - 1) <= _TRUE_AREA).all()
    return on_map if is_true else None


def pixel_areas(grid: Grid, window: Window, wanted: Array) -> Iterator[tuple[Window, Array]]:
    """Blocks of a window that hold a `wanted` pixel, with the square meters of their pixels.

    A block is halved until its areas can be interpolated from nine of its pixels.
    """
    blocks = [Window(0, 0, window.width, window.height)]
    while blocks:
        block = blocks.pop()
        if not wanted[block.toslices()].any():
            continue
        left, top, width, height = block.flatten()
        placed = Window(window.col_off + left, window.row_off + top, width, height)
        if width * height <= _SMALL_BLOCK:
            rows, columns = np.ogrid[placed.toslices()]
            yield block, np.nan_to_num(_areas_at(grid, rows, columns))
        elif width * height <= _LARGE_BLOCK and _is_smooth(
            nodes := _lattice_areas(grid, placed, 3)
        ):
            yield block, _quadratic_basis(height) @ nodes @ _quadratic_basis(width).T
        elif width >= height:
            half = width // 2
            blocks += [
                Window(left, top, half, height),
                Window(left + half, top, width - half, height),
            ]
        else:
            half = height // 2
            blocks += [
                Window(left, top, width, half),
                Window(left, top + half, width, height - half),
            ]


def _is_smooth(nodes: Array) -> bool:
    bends = np.abs([np.diff(nodes, 2, axis=0).ravel(), np.diff(nodes, 2, axis=1).ravel()])
    return bool(bends.max() <= _NEARLY_LINEAR * nodes.min())


def _quadratic_basis(size: int) -> Array:
    """The weights of a block's first, middle and last pixel in the value of each pixel."""
    t = np.linspace(-1, 1, size)
    return np.column_stack([t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2])


def _lattice_areas(grid: Grid, window: Window, size: int) -> Array:
    rows, columns = (np.linspace(start, stop - 1, size) for start, stop in window.toranges())
    return _areas_at(grid, rows[:, None], columns)


def _areas_at(grid: Grid, rows: Array, columns: Array) -> Array:
    """Square meters on the ellipsoid of some pixels, or NaN for one that is off the Earth.

    Each is the cross product of the pixel's two axes in space, which needs no special case at a
    pole or the antimeridian.
    """
    centers = np.stack(np.broadcast_arrays(columns + 0.5, rows + 0.5), axis=-1)
    steps = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
    ends = grid.coordinates((steps[:, None, None] + centers).reshape(-1, 2))
    in_space = reprojected(np.pad(ends, ((0, 0), (0, 1))), grid.crs, _EARTH_CENTERED)
    right, left, below, above = in_space.reshape(4, *centers.shape[:2], 3)
    return np.asarray(np.linalg.norm(np.cross(right - left, below - above), axis=-1))
