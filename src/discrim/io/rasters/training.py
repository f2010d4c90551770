"""The training pixels of one or more scenes, under one or more layers of labels."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from discrim.data.labels import join_labels, sort_classes
from discrim.errors import DataError
from discrim.io.rasters.files import as_list
from discrim.io.rasters.grid import Grid
from discrim.io.rasters.layers import Cover, Covered, LabelLayer
from discrim.io.rasters.pixels import Pixels
from discrim.io.rasters.scene import Scene, WindowCallback, open_scene, scene_of
from discrim.util.arrays import Array
from discrim.util.limits import check_memory

#: What a covered pixel costs beside its bands, at the peak: places, marks, labels and groups.
_BYTES_PER_PIXEL = 120


class TrainingPixels(NamedTuple):
    """Every covered pixel, usable or not."""

    #: Pixels × bands, with NaN for missing values.
    values: Array
    masked: Array
    #: Whether areas of two classes cover it.
    contested: Array
    scenes: Array
    rows: Array
    columns: Array
    #: Positions among the classes. Until those are known, the layer's marks.
    codes: Array
    groups: Array

    def take(self, pixels: Array) -> "TrainingPixels":
        """The pixels at some positions, or under a mask."""
        return TrainingPixels(*(field[pixels] for field in self))


def _joined(parts: Sequence[TrainingPixels]) -> TrainingPixels:
    """The parts' pixels, by scene, row and column."""
    pixels = TrainingPixels(*map(np.concatenate, zip(*parts, strict=True)))
    return pixels.take(np.lexsort((pixels.columns, pixels.rows, pixels.scenes)))


def open_scenes(
    given: Any, nodata: float | None, beside: Sequence[Any], stack: ExitStack
) -> list[Scene]:
    """The scenes of a list of lists, or of files of several bands that cover different ground."""
    sources = as_list(given)
    if any(isinstance(source, list | tuple) for source in sources):
        beside = [*beside, *(file for source in sources for file in as_list(source))]
        return [stack.enter_context(open_scene(s, nodata, beside=beside)) for s in sources]
    whole = stack.enter_context(open_scene(sources, nodata, beside=beside))
    footprints: list[list[Any]] = []
    for dataset in whole.datasets:
        grid = Grid.of(dataset)
        same = [files for files in footprints if Grid.of(files[0]).has_footprint_of(grid)]
        if same:
            same[0].append(dataset)
        else:
            footprints.append([dataset])
    scenes = [scene_of(files, stack, nodata) for files in footprints]
    if len({frozenset(scene.names) for scene in scenes}) == 1 and len(scenes[0].bands) > 1:
        return scenes
    whole.require_one_footprint()
    return [whole]


def gather(
    scenes: Sequence[Scene],
    layers: Sequence[LabelLayer],
    progress: WindowCallback | None,
    notes: list[str],
) -> tuple[TrainingPixels, Array]:
    """Every pixel that the layers cover, once, and the sorted classes."""
    reader = _Reader(len(layers) * sum(len(scene.windows()) for scene in scenes), progress)
    parts: list[TrainingPixels] = []
    labels: list[Array] = []
    n_groups = 0
    for layer in layers:
        found = [reader.read(scene, i, layer.cover(scene.grid)) for i, scene in enumerate(scenes)]
        if not any(found):
            layer.refuse(scenes[0].grid)
        pixels = _joined([part for windows in found for part in windows])
        notes += layer.notes(pixels.codes)
        classes, codes = layer.labels(pixels.codes)
        # Scenes are laid one below the other, with a row between, so that patches do not join.
        height, width = pixels.rows.max() + 2, int(pixels.columns.max()) + 1
        places = (pixels.scenes * height + pixels.rows) * width + pixels.columns
        groups = n_groups + layer.groups(pixels.codes, places, width)
        parts.append(pixels._replace(codes=codes + sum(map(len, labels)), groups=groups))
        labels.append(classes)
        n_groups = int(groups.max()) + 1
    if unused := [s for i, s in enumerate(scenes) if all((p.scenes != i).all() for p in parts)]:
        raise DataError(f"No training area lies in {unused[0].grid.name}. Leave that scene out.")
    if any(own.dtype.kind == "U" for own in labels):
        labels = [own.astype(str) for own in labels]
    classes, positions = sort_classes(join_labels(labels))
    pixels = parts[0] if len(parts) == 1 else _joined(parts)
    return _without_repeats(pixels._replace(codes=positions[pixels.codes])), classes


def _without_repeats(pixels: TrainingPixels) -> TrainingPixels:
    """Each pixel once. One that two layers give different classes is contested."""
    changes = np.diff([pixels.scenes, pixels.rows, pixels.columns]).any(axis=0)
    if len(first := np.flatnonzero(np.r_[True, changes])) == len(pixels.codes):
        return pixels
    least, greatest = (f.reduceat(pixels.codes, first) for f in (np.minimum, np.maximum))
    contested = np.logical_or.reduceat(pixels.contested, first) | (least != greatest)
    return pixels.take(first)._replace(contested=contested)


def read_covered(scene: Scene, window: Window, covered: Covered) -> tuple[Pixels, Array, Array]:
    """The covered pixels of a window, with their rows and columns. Only their box is read."""
    rows, columns = np.divmod(covered.pixels, window.width)
    rows, columns = rows + window.row_off, columns + window.col_off
    top, left = int(rows.min()), int(columns.min())
    box = Window(left, top, int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
    return scene.read(box).take((rows - top) * box.width + columns - left), rows, columns


class _Reader:
    """Reads covered pixels, and keeps count of the windows and of the memory."""

    def __init__(self, n_windows: int, progress: WindowCallback | None) -> None:
        self._n_windows, self._progress = n_windows, progress
        self._done = self._n_pixels = 0

    def read(self, scene: Scene, number: int, cover: Cover | None) -> list[TrainingPixels]:
        parts = []
        for window in scene.windows():
            if cover and len((covered := cover(window)).pixels):
                parts.append(self._part(scene, number, window, covered))
            self._done += 1
            if self._progress:
                self._progress(self._done, self._n_windows)
        return parts

    def _part(self, scene: Scene, number: int, window: Window, covered: Covered) -> TrainingPixels:
        self._n_pixels += len(covered.pixels)
        each = _BYTES_PER_PIXEL + 3 * len(scene.bands) * max(4, scene.dtype.itemsize)
        what = f"{self._n_pixels:,} training pixels"
        check_memory(self._n_pixels * each, what, "Use smaller areas.")
        pixels, rows, columns = read_covered(scene, window, covered)
        masked = np.zeros(len(rows), bool) if pixels.masked is None else pixels.masked
        numbers, marks = np.full(len(rows), number), covered.marks
        return TrainingPixels(
            pixels.with_nan().T, masked, covered.contested, numbers, rows, columns, marks, marks
        )
