"""`classify_raster`: from a scene to a map, window by window."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from rasterio.windows import Window

from discrim.errors import DataError, Keyword, warn
from discrim.io.atomic import PathLike
from discrim.io.rasters.arrays import as_data_array
from discrim.io.rasters.labeling import PixelClassifier, band_order
from discrim.io.rasters.lazy import is_lazy, lazy_map
from discrim.io.rasters.masks import masked, with_edge_fill, without_mask
from discrim.io.rasters.outputs import check_outputs, creating, staged
from discrim.io.rasters.pixels import Pixels
from discrim.io.rasters.scene import Scene, SceneLike, WindowCallback, open_scene
from discrim.io.rasters.smoothing import StreamingMajority, filter_radius
from discrim.io.rasters.summary import Census, ClassMap
from discrim.model.decisions import MEASURES, ClassifyOptions
from discrim.model.model import as_model
from discrim.util.arrays import Array

#: A window of one output: its role ("map", or the name of a measure), its place and its values.
_Piece: TypeAlias = tuple[str, Window, Array]

#: About so many pixels are compared with the training pixels.
_SAMPLE_SIZE = 2000


def classify_raster(
    model: Any,
    scene: SceneLike,
    out: PathLike | None = None,
    *,
    mask: Any = None,
    mask_values: Sequence[int] | None = None,
    smooth: int | None = None,
    reject: float | None = None,
    max_distance: float | None = None,
    probability: PathLike | None = None,
    typicality: PathLike | None = None,
    distance: PathLike | None = None,
    preview: PathLike | None = None,
    bands: Sequence[str | int] | None = None,
    nodata: float | None = None,
    progress: WindowCallback | None = None,
) -> Any:
    """Classify every pixel of a scene, into a GeoTIFF or a DataArray on the scene's grid.

    The bands are resampled to the finest of their grids, and converted to the scale and offset of
    the model's training scene. A pixel that lacks some bands is decided from the others.

    Parameters
    ----------
    model : Model or fitted estimator
        Its features are matched to the bands by name.
    scene : path, list of paths or DataArray
        Anything that rasterio opens, a list with a file for each band, or rioxarray's array.
    out : path, optional
        The map. The names of its classes go beside it, in `out` + ".aux.xml".
    mask : path, str or DataArray, optional
        Pixels to leave as nodata: a raster that is nonzero on them, Sentinel-2's SCL, Landsat's
        QA_PIXEL, or the name of such a band of the scene.
    mask_values : sequence of int, optional
        The values of `mask` that exclude a pixel, in place of the usual ones.
    smooth : int, optional
        The width of a majority filter, an odd number of pixels.
    reject : float, optional
        Reject pixels whose typicality is below this level, such as 0.01.
    max_distance : float, optional
        Reject pixels that are farther than this from every class.
    probability : path, optional
        A GeoTIFF for the posterior of each pixel's class.
    typicality : path, optional
        A GeoTIFF for each pixel's greatest typicality.
    distance : path, optional
        A GeoTIFF for each pixel's distance to the nearest class.
    preview : path, optional
        A PNG for a picture of the map, with a legend.
    bands : sequence of str or int, optional
        The band for each of the model's features, by name or by number from 1.
    nodata : float, optional
        A value that marks missing pixels, in addition to what the files declare. Without it, fill
        is recognized along the scene's edge.
    progress : callable, optional
        Is called with the number of windows done, and of all windows.

    Returns
    -------
    ClassMap or xarray.DataArray
        With `out`, the code and the mapped area of each class. Without, the map's codes, which are
        lazy if Dask holds the scene; the attributes `class_codes` and `class_names` are its legend.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> result.codes.tolist()
    [1, 2, 3, 4]
    """
    model, radius = as_model(model), filter_radius(smooth)
    given = (out, probability, typicality, distance, preview)
    roles = zip(("map", *MEASURES, "preview"), given, strict=True)
    paths = {role: Path(path) for role, path in roles if path is not None}
    if paths and out is None:
        raise DataError(Keyword(next(iter(paths))), " is written beside a map, so name its file.")
    measures = [role for role in paths if role in MEASURES]
    classifier = PixelClassifier.of(model, ClassifyOptions(reject, 1, max_distance, measures))
    notes: list[str] = []
    with open_scene(scene, nodata, beside=[mask]) as opened:
        whole = without_mask(opened, mask)
        whole.require_one_footprint()
        order = band_order(whole, model, bands, notes)
        selected = whole.select([j for j in order if j is not None])
        selected = masked(selected, whole, mask, mask_values, notes)
        check_outputs(paths, selected.files)
        if nodata is None:
            selected = with_edge_fill(selected, notes)
        mapper = _Mapper(selected, classifier.for_scene(selected, order, notes), radius, progress)
        return mapper.to_files(paths, notes) if paths else mapper.to_array(notes)


class _Mapper:
    """One pass over a scene: read, classify, smooth, count and write."""

    def __init__(
        self,
        scene: Scene,
        classifier: PixelClassifier,
        radius: int,
        progress: WindowCallback | None,
    ) -> None:
        self._scene, self._classifier, self._radius = scene, classifier, radius
        self._progress, self._legend = progress, classifier.legend
        self._shape = scene.grid.height, scene.grid.width
        self._filter = StreamingMajority(self._shape, self._legend.codes, radius)
        self._census = Census(np.array(list(self._legend.names)), scene.grid)
        self._sample: list[Array] = []
        self._n_masked = self._n_partial = 0

    def to_files(self, paths: Mapping[str, Path], notes: list[str]) -> ClassMap:
        """Write the outputs, which replace older files only once all are complete."""
        scene, legend = self._scene, self._legend
        if legend.is_signed:
            notes.append(
                "A GeoTIFF has no colors or names for negative values, so this map has its labels "
                "as values but no color table. For one, label the classes from 0 up, or by name."
            )
        warn(notes)
        with staged(paths, legend, scene.grid) as drafts:
            with ExitStack() as stack:
                rasters = {
                    role: stack.enter_context(creating(drafts[role], path, role, scene, legend))
                    for role, path in paths.items()
                    if role != "preview"
                }
                notes = notes + self._run(
                    lambda role, window, plane: rasters[role].write(plane[None], window=window)
                )
            counts = self._n_masked, self._n_partial
            found = self._census.class_map(paths["map"], legend, *counts, scene.names, notes)
            if "preview" in drafts:
                from discrim.io.rasters.preview import draw_preview

                draw_preview(drafts["map"], drafts["preview"], legend, found)
        return found

    def to_array(self, notes: list[str]) -> Any:
        """The map as a DataArray."""
        warn(notes)
        if is_lazy(self._scene):
            codes = lazy_map(self._scene, self._classifier, self._radius)
        else:
            codes = np.empty(self._shape, self._legend.codes.dtype)
            self._run(lambda _, window, plane: np.copyto(codes[window.toslices()], plane))
        return as_data_array(codes, self._scene.grid, self._legend, self._scene.finest)

    def _run(self, write: Callable[[str, Window, Array], object]) -> list[str]:
        """Pass every piece of the outputs to `write`. Gives the warnings that it raises."""
        windows = self._scene.windows()
        with closing(self._overlapped(windows)) as results:
            for done, pieces in enumerate(results, 1):
                for piece in pieces:
                    write(*piece)
                if self._progress:
                    self._progress(done, len(windows))
        warn(notes := self._classifier.mismatch_notes(np.hstack(self._sample)))
        return notes

    def _overlapped(self, windows: list[Window]) -> Generator[list[_Piece], None, None]:
        """Each window's pieces, computed in another thread while this one reads and writes.

        The datasets stay on one thread, and two windows at most are in memory.
        """
        with ThreadPoolExecutor(1) as worker:
            pending = worker.submit(self._process, windows[0], self._scene.read(windows[0]))
            for window in windows[1:]:
                following = worker.submit(self._process, window, self._scene.read(window))
                yield pending.result()
                pending = following
            yield pending.result()

    def _process(self, window: Window, pixels: Pixels) -> list[_Piece]:
        planes = self._classifier(pixels)
        self._observe(pixels, planes["map"])
        planes = {role: plane.reshape(window.height, -1) for role, plane in planes.items()}
        codes = planes.pop("map")
        finished = self._filter.push(window, codes) if self._radius else [(window, codes)]
        for piece in finished:
            self._census.add(*piece)
        measures = [(role, window, plane) for role, plane in planes.items()]
        return [("map", *piece) for piece in finished] + measures

    def _observe(self, pixels: Pixels, codes: Array) -> None:
        """Count the masked and the incomplete pixels, and keep a sample of those with data."""
        if pixels.masked is not None:
            self._n_masked += int(np.count_nonzero(pixels.masked))
        if any(flags is not None for flags in pixels.missing):
            decided = codes != self._legend.nodata
            self._n_partial += int(np.count_nonzero(pixels.incomplete & decided))
        step = 1 + self._shape[0] * self._shape[1] // _SAMPLE_SIZE
        chosen = step * np.flatnonzero(~pixels.empty[::step])
        if not len(chosen) and not pixels.empty.all():
            chosen = pixels.empty.argmin(axis=0, keepdims=True)
        self._sample.append(pixels.take(chosen).with_nan())
