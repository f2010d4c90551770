"""A picture of a map, with its legend."""

from pathlib import Path

import numpy as np
import rasterio
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discrim.io.rasters.legend import Legend
from discrim.io.rasters.summary import ClassMap
from discrim.util.arrays import Array

#: The picture's longer side, in pixels.
_SIDE = 1200
_DPI = 150
_MOST_ENTRIES = 30
_LONGEST_NAME = 40
_NODATA_COLOR = (255, 255, 255)


def draw_preview(map_path: Path, path: Path, legend: Legend, found: ClassMap) -> None:
    """Write a PNG of the map at `map_path`, resampled by nearest pixel so that no colors blend."""
    with rasterio.open(map_path) as raster:
        scale = _SIDE / max(raster.shape)
        height, width = (max(1, round(side * scale)) for side in raster.shape)
        codes = raster.read(1, out_shape=(height, width))
        if raster.transform.e > 0 and raster.crs:
            codes = codes[::-1]  # Its first row is the southernmost.
    colors = legend.colors | {legend.nodata: _NODATA_COLOR}
    figure = Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    axes.imshow(_painted(codes, colors), interpolation="nearest", aspect="auto")
    entries, title = _entries(legend, found)
    fills = (f"#{bytes(colors[code]).hex()}" for code in entries)
    patches = [Patch(facecolor=fill, edgecolor="0.3") for fill in fills]
    box = axes.legend(
        patches,
        [""] * len(patches),
        title=title,
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
    )
    # Set afterwards, a name is shown as it is: a leading underscore hides nothing.
    for text, words in zip(box.get_texts(), entries.values(), strict=True):
        text.set(text=words, parse_math=False, usetex=False)
    figure.savefig(path, format="png", dpi=_DPI, bbox_inches="tight", facecolor="white")


def _painted(codes: Array, colors: dict[int, tuple[int, ...]]) -> Array:
    table = np.zeros((256**codes.itemsize, 3), np.uint8)
    table[list(colors)] = list(colors.values())
    return np.asarray(table[codes])


def _entries(legend: Legend, found: ClassMap) -> tuple[dict[int, str], str | None]:
    """The words beside each code's color, and a title if some classes had to be left out."""
    largest = np.sort(np.argsort(-found.pixels, kind="stable")[:_MOST_ENTRIES])
    counts = dict(zip(found.codes[largest].tolist(), found.pixels[largest].tolist(), strict=True))
    if legend.rejected is not None:
        counts[legend.rejected] = found.rejected_pixels
    names, total = legend.names, max(1, int(found.pixels.sum()) + found.rejected_pixels)
    entries = {code: f"{_short(names[code])}  {n / total:.1%}" for code, n in counts.items()}
    if found.nodata_pixels:
        entries[legend.nodata] = "nodata"
    cut = len(largest) < len(found.codes)
    return entries, f"The largest {len(largest)} of {len(found.codes):,} classes" if cut else None


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
