"""What a map holds: the pixels and the area of each class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from discrim.io.rasters.grid import Grid
from discrim.io.rasters.legend import Legend
from discrim.util.arrays import Array
from discrim.util.text import aligned

_HECTARE = 1e4
#: Up to this many codes, a vectorized comparison for each is quicker than one `bincount`.
_FEW_CODES = 24


@dataclass(frozen=True, eq=False, repr=False)
class ClassMap:
    """What `classify_raster` wrote. It prints as a table of the area of each class.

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
    #: None if no rejection was asked for.
    rejected_code: int | None
    rejected_pixels: int
    rejected_hectares: float
    #: The scene's band for each of the model's features.
    bands: tuple[str, ...]
    notes: tuple[str, ...]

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
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        found = self.to_dict()
        rows = [["class", "code", "pixels", "share", "hectares"]]
        rows += [_cells(entry["class"], entry) for entry in found["classes"]]
        if found["rejected"]:
            rows.append(_cells("(rejected)", found["rejected"]))
        rows.append(["(nodata)", str(self.nodata_code), f"{self.nodata_pixels:,}", "", ""])
        shown = -1 if np.isnan(self.hectares).any() else None
        return "\n".join(aligned([row[:shown] for row in rows]))


def _cells(name: object, entry: dict[str, Any]) -> list[str]:
    formats = {"code": "d", "pixels": ",", "share": ".1%", "hectares": ",.2f"}
    return [str(name), *(format(entry[key], spec) for key, spec in formats.items())]


class Census:
    """Counts the pixels and the area of each code, window by window."""

    def __init__(self, legend: Legend, grid: Grid) -> None:
        self._legend, self._grid = legend, grid
        self._codes = np.array(list(legend.names), legend.codes.dtype)
        self._pixels = np.zeros(len(self._codes), np.int64)
        self._areas = np.zeros(len(self._codes))

    def add(self, window: Window, plane: Array) -> None:
        """Count a window of the map."""
        counts = self._counts(plane)
        self._pixels += counts
        if self._grid.pixel_area is not None:
            self._areas += counts * self._grid.pixel_area
            return
        # In degrees or in Mercator, a pixel's area follows its row.
        rows = window.row_off + 0.5 + np.arange(window.height)
        centers = np.column_stack([np.full(len(rows), window.col_off + window.width / 2), rows])
        self._areas += self._grid.ground_areas(centers) @ [self._counts(row) for row in plane]

    def _counts(self, values: Array) -> Array:
        if len(self._codes) <= _FEW_CODES:
            return np.array([np.count_nonzero(values == code) for code in self._codes])
        unsigned = f"u{values.itemsize}"
        counts = np.bincount(values.view(unsigned).ravel(), minlength=256**values.itemsize)
        return np.asarray(counts[self._codes.view(unsigned)])

    def result(self, path: Path, bands: list[str], notes: list[str]) -> ClassMap:
        """The findings, once every window is counted."""
        legend, hectares, k = self._legend, self._areas / _HECTARE, len(self._legend.codes)
        return ClassMap(
            path,
            legend.classes,
            legend.codes,
            self._pixels[:k],
            hectares[:k],
            legend.nodata,
            self._grid.height * self._grid.width - int(self._pixels.sum()),
            legend.rejected,
            int(self._pixels[k:].sum()),
            float(hectares[k:].sum()),
            tuple(bands),
            tuple(notes),
        )
