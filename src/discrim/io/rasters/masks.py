"""Pixels that are no land cover: those under a cloud or quality mask, and undeclared fill."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.windows import Window

from discrim.errors import DataError, Keyword, Note
from discrim.io.rasters.bands import find_band
from discrim.io.rasters.files import open_raster
from discrim.io.rasters.scene import Scene, scene_of
from discrim.util.arrays import Array

#: Sentinel-2's scene classification: no data, defective, cloud shadow, cloud of medium and of
#: high probability, and cirrus.
_SCL_EXCLUDED = (0, 1, 3, 8, 9, 10)
_SCL_LAST = 11
#: Landsat's QA_PIXEL bits: fill, dilated cloud, cirrus, cloud and cloud shadow.
_QA_BITS = 0b11111
#: Every value of QA_PIXEL but fill sets a bit of confidence, so it is at least this.
_QA_LEAST = 1 << 12
#: The edge holds fill if a run of its pixels has this many equal values, counting every band.
_FILL_RUN = 16
#: The left and right edges are sampled, since in a file of strips they span every block.
_SIDE_SAMPLES, _SIDE_LENGTH = 8, 64


@dataclass(frozen=True, eq=False)
class QualityMask:
    """One band on a scene's grid, and the rule that tells which of its values exclude a pixel."""

    raster: Scene
    excludes: Callable[[Array], Array]


def without_mask(scene: Scene, mask: Any) -> Scene:
    """The scene less the mask's own file, which a pattern such as *.jp2 includes."""
    if not isinstance(mask, str | os.PathLike):
        return scene
    others = [d for d in scene.datasets if Path(d.name).resolve() != Path(mask).resolve()]
    if not 0 < len(others) < len(scene.datasets):
        return scene
    names = iter(scene_of(others, scene.stack).names)
    bands = [replace(band, name=next(names)) for band in scene.bands if band.dataset in others]
    return Scene(others, bands, scene.stack)


def is_band_name(mask: Any) -> bool:
    """Whether a mask is given as the name of a band, such as "SCL", and not as a file."""
    return isinstance(mask, str) and not Path(mask).exists() and not PurePath(mask).suffix


def mask_band(scene: Scene, mask: Any) -> int | None:
    """The position of the scene's band that `mask` names, if it names one."""
    return find_band(mask, scene.names) if is_band_name(mask) else None


def masked(
    scene: Scene, whole: Scene, mask: Any, mask_values: Sequence[int] | None, notes: list[str]
) -> Scene:
    """The selected bands `scene` under a mask, which may be one of the bands of `whole`."""
    if mask is None:
        if mask_values is not None:
            raise DataError(Keyword("mask_values"), " needs a ", Keyword("mask"), ".")
        return scene
    source, position = whole, mask_band(whole, mask)
    if position is None:
        source, position = scene_of([open_raster(mask, scene.stack)], scene.stack), 0
        if len(source.bands) != 1:
            raise DataError(
                f"{source.grid.name} has {len(source.bands):,} bands, but a mask has one."
            )
    if mask_values is None:
        rule = _mask_rule(source.select([position]), notes)
    else:
        rule = partial(_is_among, tuple(mask_values))
    return replace(scene, mask=QualityMask(source.select([position], scene.grid), rule))


def _mask_rule(mask: Scene, notes: list[str]) -> Callable[[Array], Array]:
    """Tell the kind of mask by its name, or else by its values."""
    name, band = mask.grid.name, mask.bands[0]
    words = f"{PurePath(name).stem} {band.name}"
    if re.search(r"(?<![a-z])scl(?![a-z])", words, re.I):
        return partial(_is_among, _SCL_EXCLUDED)
    if re.search(r"qa_?pixel", words, re.I):
        return _has_qa_flag
    sample = np.concatenate([np.unique(mask.values(window)[0, ::7]) for window in mask.windows()])
    values = np.unique(sample[np.isfinite(sample)])
    if not len(nonzero := values[values != 0]):
        return _is_nonzero
    if nonzero.min() > 0 and nonzero.max() <= _SCL_LAST and (nonzero.max() > 4 or values.min() > 1):
        notes.append(f"By its values, {name} was read as Sentinel-2's scene classification.")
        return partial(_is_among, _SCL_EXCLUDED)
    if ((nonzero == 1) | (nonzero >= _QA_LEAST)).all() and 1 < nonzero.max() < 65_535:
        notes.append(f"By its values, {name} was read as Landsat's QA_PIXEL band.")
        return _has_qa_flag
    if np.count_nonzero(~np.isin(nonzero, band.nodata)) <= 1:
        return _is_nonzero
    raise DataError(
        f"The mask {name} holds {len(values):,} values from {values[0]:g} to {values[-1]:g}. It is "
        "neither a plain mask, with 0 for clear pixels, nor Sentinel-2's SCL or Landsat's "
        "QA_PIXEL. List the values to exclude with ",
        Keyword("mask_values"),
        ".",
    )


def _is_among(excluded: tuple[int, ...], values: Array) -> Array:
    # For a few values, comparisons are many times quicker than `numpy.isin`.
    found = np.isnan(values)
    for value in excluded:
        found |= values == value
    return np.asarray(found)


def _has_qa_flag(values: Array) -> Array:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=1).astype(np.uint16)
    return np.asarray((values & _QA_BITS) != 0)


def _is_nonzero(values: Array) -> Array:
    return np.asarray(values != 0)


def with_edge_fill(scene: Scene, notes: list[str]) -> Scene:
    """The scene, with a customary fill value marked as missing if it runs along the edge."""
    limits = np.iinfo(scene.dtype) if scene.dtype.kind in "iu" else None
    customary = [0, -9999, *([limits.min, limits.max] if limits else [-32768])]
    run = max(2, -(-_FILL_RUN // len(scene.bands)))
    edges = [scene.values(window) for window in _edges(scene.grid.height, scene.grid.width)]
    for fill in customary:
        if all(fill in band.nodata for band in scene.bands):
            continue
        filled = [(values == fill).all(axis=0) for values in edges if values.shape[1] >= run]
        if any(sliding_window_view(flags, run).all(axis=1).any() for flags in filled):
            text = (
                f"Pixels that hold {fill} in every band reach the edge of {scene.grid.name}, so "
                "they were taken as fill and left out. If they are land cover, give "
            )
            notes.append(Note("edge-fill", text, Keyword("nodata", float("nan")), "."))
            return replace(scene, fill=fill)
    return scene


def _edges(height: int, width: int) -> Iterator[Window]:
    for row in (0, height - 1):
        yield Window(0, row, width, 1)
    length = min(height, _SIDE_LENGTH)
    for row in np.unique(np.linspace(0, height - length, _SIDE_SAMPLES, dtype=int)).tolist():
        for column in (0, width - 1):
            yield Window(column, row, 1, length)
