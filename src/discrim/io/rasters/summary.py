"""What a map holds: the pixels and the area of each class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from discrim.io.rasters.grid import Grid
from discrim.io.rasters.ground import constant_area, pixel_areas
from discrim.io.rasters.legend import Legend
from discrim.util.arrays import Array
from discrim.util.text import aligned, counted

_HECTARE = 1e4
#: Up to this many codes, a vectorized comparison for each is quicker than one `bincount`.
_FEW_CODES = 24


@dataclass(frozen=True, eq=False, repr=False)
class ClassMap:
    """What `classify_raster` wrote. It prints as a table of the mapped area of each class.

    Mapped areas count every misclassified pixel. `assess` estimates the true areas.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> int(result.pixels.sum()) + result.nodata_pixels
    120000
    """

    path: Path
    classes: Array
    #: The pixel value of each class.
    codes: Array
    pixels: Array
    #: NaN if the scene has no coordinate system.
    hectares: Array
    nodata_code: int
    nodata_pixels: int
    #: How many of those the mask excluded.
    masked_pixels: int
    #: How many pixels lacked some bands, and were decided from the others.
    partial_pixels: int
    #: None if no rejection was asked for.
    rejected_code: int | None
    rejected_pixels: int
    rejected_hectares: float
    #: The scene's band for each of the model's features.
    bands: tuple[str, ...]
    notes: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        """Give the results for programs.

        Returns
        -------
        dict
            Plain values. A share is of the pixels that have data.

        Examples
        --------
        >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
        >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
        >>> len(result.to_dict()['classes'])
        4
        """
        total = max(1, int(self.pixels.sum()) + self.rejected_pixels)

        def entry(code: int, pixels: int, hectares: float) -> dict[str, Any]:
            return {"code": code, "pixels": pixels, "share": pixels / total, "hectares": hectares}

        parts = (self.classes, self.codes, self.pixels, self.hectares)
        rows = zip(*(part.tolist() for part in parts), strict=True)
        return {
            "map": str(self.path),
            "bands": list(self.bands),
            "classes": [{"class": label} | entry(*rest) for label, *rest in rows],
            "rejected": None
            if self.rejected_code is None
            else entry(self.rejected_code, self.rejected_pixels, self.rejected_hectares),
            "nodata": {"code": self.nodata_code, "pixels": self.nodata_pixels},
            "masked_pixels": self.masked_pixels,
            "partial_pixels": self.partial_pixels,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        found = self.to_dict()
        rows = [["class", "code", "pixels", "share", "mapped hectares"]]
        rows += [_cells(entry["class"], entry) for entry in found["classes"]]
        if found["rejected"]:
            rows.append(_cells("(rejected)", found["rejected"]))
        rows.append(["(nodata)", str(self.nodata_code), f"{self.nodata_pixels:,}", "", ""])
        shown = -1 if np.isnan(self.hectares).any() else None
        lines = aligned([row[:shown] for row in rows])
        if self.masked_pixels:
            lines.append(f"The mask excluded {counted(self.masked_pixels, 'pixel')}.")
        if self.partial_pixels:
            partial = counted(self.partial_pixels, "pixel")
            lines.append(f"{partial} lacked some bands, and the other bands decided.")
        return "\n".join(lines)


def _cells(name: object, entry: dict[str, Any]) -> list[str]:
    formats = {"code": "d", "pixels": ",", "share": ".1%", "hectares": ",.2f"}
    return [str(name), *(format(entry[key], spec) for key, spec in formats.items())]


class Census:
    """Counts the pixels and the ground area of some codes of a map, window by window."""

    def __init__(self, codes: Array, grid: Grid) -> None:
        self._codes, self._grid, self._pixel_area = codes, grid, constant_area(grid)
        self.pixels = np.zeros(len(codes), np.int64)
        self.hectares = np.zeros(len(codes))

    def add(self, window: Window, plane: Array) -> None:
        """Count a window of the map, whose type has at most 16 bits."""
        if len(self._codes) <= _FEW_CODES:
            counts = np.array([np.count_nonzero(plane == code) for code in self._codes.tolist()])
        else:
            counts = self._sums(plane)
        self.pixels += counts
        if self._pixel_area is not None:
            self.hectares += counts * (self._pixel_area / _HECTARE)
            return
        wanted = np.isin(plane, self._codes, kind="table")
        for block, areas in pixel_areas(self._grid, window, wanted):
            self.hectares += self._sums(plane[block.toslices()], areas.ravel()) / _HECTARE

    def _sums(self, plane: Array, weights: Array | None = None) -> Array:
        unsigned = f"u{plane.itemsize}"
        bins = self._codes.astype(plane.dtype).view(unsigned)
        sums = np.bincount(plane.ravel().view(unsigned), weights, int(bins.max()) + 1)
        return np.asarray(sums[bins])

    def class_map(
        self,
        path: Path,
        legend: Legend,
        n_masked: int,
        n_partial: int,
        bands: list[str],
        notes: list[str],
    ) -> ClassMap:
        """The summary of a map whose codes were those of `legend.names`."""
        k = len(legend.codes)
        return ClassMap(
            path,
            legend.classes,
            legend.codes,
            self.pixels[:k],
            self.hectares[:k],
            legend.nodata,
            self._grid.height * self._grid.width - int(self.pixels.sum()),
            n_masked,
            n_partial,
            legend.rejected,
            int(self.pixels[k:].sum()),
            float(self.hectares[k:].sum()),
            tuple(bands),
            tuple(notes),
        )
