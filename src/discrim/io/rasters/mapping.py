"""`classify_raster`: from a scene to a map, file to file."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from rasterio.windows import Window

from discrim.backends.scoring import predict_labels
from discrim.data.matrix import gen_batches
from discrim.errors import DataError, warn
from discrim.io.atomic import PathLike
from discrim.io.rasters.bands import paired_bands, positions
from discrim.io.rasters.legend import Legend
from discrim.io.rasters.outputs import check_outputs, creating, staged
from discrim.io.rasters.scene import Progress, Scene, SceneLike, open_scene
from discrim.io.rasters.summary import Census, ClassMap
from discrim.model.classifier import Rejection
from discrim.model.decisions import MEASURES, REJECTED, ClassifyOptions, classify_rows
from discrim.model.model import Model, as_model
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: A window of each output, by its role: "map", or the name of a measure.
_Planes: TypeAlias = dict[str, Array]

#: `Decisions` take some 40 bytes a pixel, so a window is decided in parts.
_DECIDED_AT_ONCE = 1 << 17


def classify_raster(
    model: Any,
    scene: SceneLike,
    out: PathLike,
    *,
    reject: float | None = None,
    max_distance: float | None = None,
    probability: PathLike | None = None,
    typicality: PathLike | None = None,
    distance: PathLike | None = None,
    preview: PathLike | None = None,
    bands: Sequence[str | int] | None = None,
    nodata: float | None = None,
    progress: Progress | None = None,
) -> ClassMap:
    """Classify every pixel of a scene, and write the map as a GeoTIFF on the scene's grid.

    A pixel that lacks any of the model's bands is nodata in every output. The result holds the
    code and the area of each class.

    Parameters
    ----------
    model : Model or fitted estimator
        A Model or a fitted estimator. Its features are matched to the bands by name.
    scene : path or list of paths
        Anything that rasterio opens, or a list with a file for each band.
    out : path
        The map. The names of its classes go beside it, in `out` + ".aux.xml".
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
        A value that marks missing pixels, beside what the files declare.
    progress : callable, optional
        Is called with the number of windows done, and of all windows.

    Returns
    -------
    ClassMap
        The code and the area of each class.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> result.codes.tolist()
    [1, 2, 3, 4]
    """
    model = as_model(model)
    given = (out, probability, typicality, distance, preview)
    roles = zip(("map", *MEASURES, "preview"), given, strict=True)
    paths = {role: Path(path) for role, path in roles if path is not None}
    judge = _Judge.of(model, reject, max_distance, [role for role in paths if role in MEASURES])
    with open_scene(scene, nodata) as whole:
        check_outputs(paths, whole.files)
        opened, notes = _for_model(whole, model, bands)
        if judge.legend.is_signed:
            notes.append(
                "A GeoTIFF has no colors or names for negative values, so this map has its labels "
                "as values but no color table. For one, label the classes from 0 up, or by name."
            )
        warn(notes)
        with staged(paths, judge.legend) as drafts:
            census = _write(opened, judge, drafts, paths, progress)
            found = census.result(paths["map"], opened.names, notes)
            if "preview" in drafts:
                from discrim.io.rasters.preview import draw_preview

                draw_preview(drafts["map"], drafts["preview"], judge.legend, found)
    return found


def _for_model(
    scene: Scene, model: Model, bands: Sequence[str | int] | None
) -> tuple[Scene, list[str]]:
    """The scene's bands in the order of the model's features, and notes on how they were paired."""
    if bands is None:
        order, notes = paired_bands(
            model.features, model.n_features, scene.names, len(scene.datasets)
        )
        return scene.select(order), notes
    if len(order := positions(bands, scene.names)) != model.n_features:
        raise DataError(
            f"The model has {model.n_features:,} features, so it needs that many bands, "
            f"not {len(order):,}."
        )
    return scene.select(order), []


@dataclass(frozen=True, eq=False)
class _Judge:
    """Turns pixels into the values of each output."""

    model: Model
    legend: Legend
    reject: float | None
    max_distance: float | None
    measures: list[str]

    @classmethod
    def of(
        cls, model: Model, reject: float | None, max_distance: float | None, measures: list[str]
    ) -> "_Judge":
        """Refuses what the model cannot give, before anything is read or written."""
        if "probability" in measures:
            model.classifier.require("probabilities")
        if "typicality" in measures:
            model.classifier.require_typicality()
        if "distance" in measures:
            model.classifier.require("distances")
        legend = Legend.of(model.classes, rejecting=(reject, max_distance) != (None, None))
        if legend.rejected is not None:
            model.classify(model.means[:1], reject, max_distance=max_distance)
        return cls(model, legend, reject, max_distance, measures)

    def __call__(self, values: Array, valid: Array) -> _Planes:
        """Each output's values for the bands × pixels `values`."""
        if valid.all():
            return self._decide(values.T)
        fills = dict.fromkeys(self.measures, np.nan) | {"map": self.legend.nodata}
        if values.dtype.kind != "f" and 2 * np.count_nonzero(valid) > len(valid):
            # Any integer can be scored, which costs less than copying most of the window.
            planes = self._decide(values.T)
            for role, plane in planes.items():
                plane[~valid] = fills[role]
            return planes
        planes = {}
        for role, decided in self._decide(np.array([band[valid] for band in values]).T).items():
            planes[role] = np.full(len(valid), fills[role], decided.dtype)
            planes[role][valid] = decided
        return planes

    @cached_property
    def _rejection(self) -> Rejection:
        return Rejection.of(self.model.classifier, self.reject, self.max_distance)

    def _decide(self, X: Array) -> _Planes:
        model, codes = self.model, self.legend.codes
        if not self.measures:
            pixels = model.design_matrix(X)
            labels = predict_labels(model.classifier.decision_rule, pixels, codes)
            if self._rejection.limits:
                labels[self._rejection.rejects(pixels)] = self.legend.rejected
            return {"map": labels}
        options = ClassifyOptions(self.reject, 1, self.max_distance, self.measures)
        planes = {role: np.empty(len(X), np.float32) for role in self.measures}
        labels = np.empty(len(X), codes.dtype)

        def fill(rows: slice) -> None:
            decisions = classify_rows(
                model.classifier, model.classes, model.design_matrix(X[rows]), options
            )
            labels[rows] = codes[decisions.index]
            if self.legend.rejected is not None:
                labels[rows][decisions.status_code == REJECTED] = self.legend.rejected
            for role in self.measures:
                planes[role][rows] = getattr(decisions, role)

        parallel_map(fill, gen_batches(len(X), _DECIDED_AT_ONCE))
        return planes | {"map": labels}


def _write(
    scene: Scene,
    judge: _Judge,
    drafts: dict[str, Path],
    paths: dict[str, Path],
    progress: Progress | None,
) -> Census:
    """Write the rasters at their draft paths, and count the map's pixels."""
    census, windows = Census(judge.legend, scene.grid), scene.windows()

    def counted(window: Window, values: Array, valid: Array) -> _Planes:
        planes = judge(values, valid)
        census.add(window, planes["map"].reshape(window.height, window.width))
        return planes

    with ExitStack() as stack:
        rasters = {
            role: stack.enter_context(
                creating(drafts[role], paths[role], role, scene, judge.legend)
            )
            for role in ("map", *judge.measures)
        }
        judged = stack.enter_context(closing(_overlapped(scene, windows, counted)))
        for done, (window, planes) in enumerate(zip(windows, judged, strict=True), 1):
            shape = (window.height, window.width)
            for role, plane in planes.items():
                rasters[role].write(plane.reshape(1, *shape), window=window)
            if progress:
                progress(done, len(windows))
    return census


def _overlapped(
    scene: Scene, windows: list[Window], judge: Callable[[Window, Array, Array], _Planes]
) -> Generator[_Planes, None, None]:
    """Each window's outputs, judged in another thread while this one reads and writes.

    GDAL stays on one thread, and two windows at most are in memory.
    """
    with ThreadPoolExecutor(1) as worker:
        pending = worker.submit(judge, windows[0], *scene.read(windows[0]))
        for window in windows[1:]:
            ready, pending = pending, worker.submit(judge, window, *scene.read(window))
            yield ready.result()
        yield pending.result()
