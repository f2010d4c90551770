"""The map of a scene that Dask holds, as a Dask array."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from discrim.io.rasters.arrays import ArrayRaster
from discrim.io.rasters.labeling import PixelClassifier
from discrim.io.rasters.pixels import Band, as_pixels
from discrim.io.rasters.scene import Scene
from discrim.io.rasters.smoothing import majority
from discrim.util.arrays import Array


def is_lazy(scene: Scene) -> bool:
    """Whether every band is a DataArray's, and Dask holds some."""
    datasets = [band.dataset for band in scene.bands]
    return all(isinstance(d, ArrayRaster) for d in datasets) and any(d.is_lazy for d in datasets)


def lazy_map(scene: Scene, classifier: PixelClassifier, radius: int) -> Any:
    """The map's codes, in the scene's chunks."""
    import dask.array as da

    values = da.stack([band.dataset.plane(band.index).data for band in scene.bands])
    values, legend = values.rechunk({0: -1}), classifier.legend
    arguments, excludes = [values], None
    if scene.mask is not None:
        arguments.append(da.asarray(_mask_values(scene.mask.raster)).rechunk(values.chunks[1:]))
        excludes = scene.mask.excludes
    # Tasks outlive the open datasets, and may run in other processes.
    bands = [replace(band, dataset=None) for band in scene.bands]
    classify = partial(_classify_chunk, classifier, bands, scene.fill, excludes)
    meta = np.empty((0, 0), legend.codes.dtype)
    codes = da.map_blocks(classify, *arguments, drop_axis=0, meta=meta)
    if not radius:
        return codes
    smooth = partial(majority, codes=legend.codes, radius=radius)
    return codes.map_overlap(smooth, depth=radius, boundary=legend.nodata, meta=meta)


def _mask_values(mask: Scene) -> Any:
    band, (height, width) = mask.bands[0], (mask.grid.height, mask.grid.width)
    if isinstance(band.dataset, ArrayRaster):
        return band.dataset.plane(band.index).data
    return mask.values(Window(0, 0, width, height)).reshape(height, width)


def _classify_chunk(
    classifier: PixelClassifier,
    bands: list[Band],
    fill: float | None,
    excludes: Callable[[Array], Array] | None,
    values: Array,
    mask: Array | None = None,
) -> Array:
    masked = None if excludes is None or mask is None else excludes(mask.ravel())
    pixels = as_pixels(values.reshape(len(values), -1), bands, fill, masked)
    return classifier(pixels)["map"].reshape(values.shape[1:])
