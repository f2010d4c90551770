"""`read_areas`: the pixels of a scene that lie in training areas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from rasterio.windows import Window

from discrim.data.dataset import Dataset, LabeledRows, Origin
from discrim.data.labels import sort_classes
from discrim.errors import DataError, Keyword, warn
from discrim.io.atomic import PathLike
from discrim.io.rasters.bands import chosen_bands
from discrim.io.rasters.patches import patches, unlabeled_value
from discrim.io.rasters.scene import Progress, Scene, SceneLike, is_raster, open_scene
from discrim.util.arrays import Array
from discrim.util.limits import check_classes, check_memory
from discrim.util.text import listing

if TYPE_CHECKING:
    import polars as pl

#: Gives the covered pixels of a window, a mark for each, and whether two classes cover it.
_Cover: TypeAlias = Callable[[Window], tuple[Array, Array, Array]]

#: What a covered pixel costs beside its bands, at the peak: places, marks, labels and groups.
_BYTES_PER_PIXEL = 100


@dataclass(frozen=True, eq=False)
class Areas(Dataset):
    """Training pixels, row by row of the scene. `fit` takes the whole object.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> discrim.fit(areas, "qda").priors
    array([0.25, 0.25, 0.25, 0.25])
    """

    #: A column for each band, in the band's own type.
    X: "pl.DataFrame" = field(repr=False)
    y: Array
    #: A number for each pixel's polygon, point or connected patch. Folds keep each together.
    groups: Array = field(repr=False)
    #: Where each pixel lies in the scene, counted from 0.
    rows: Array = field(repr=False)
    columns: Array = field(repr=False)
    #: How many covered pixels lack a band ("nodata"), or lie in two classes ("overlap").
    left_out: dict[str, int]
    notes: tuple[str, ...]
    #: The sizes of training areas say nothing of the classes' shares of the scene.
    priors: str = "equal"

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the bands."""
        return tuple(self.X.columns)

    def _labeled_rows(self) -> LabeledRows:
        def places(pixels: Array) -> list[str]:
            return [f"{self.rows[i]}, {self.columns[i]}" for i in pixels]

        origin = Origin(None, self.notes, "pixel's row, column", places, is_scene=True)
        return LabeledRows(self.X, self.y, None, self.groups, self.priors, origin)


class _Pixels(NamedTuple):
    """Every covered pixel, usable or not."""

    places: Array  # row · width + column, ascending
    marks: Array
    contested: Array
    valid: Array
    values: Array  # pixels × bands


def read_areas(
    scene: SceneLike,
    areas: PathLike,
    label: str | None = None,
    *,
    all_touched: bool = False,
    layer: str | None = None,
    features: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
    nodata: float | None = None,
    progress: Progress | None = None,
) -> Areas:
    """Read the pixels of a scene that lie in training areas.

    Whatever is left out raises a `DataWarning`, and stays in the result's `notes`.

    Parameters
    ----------
    scene : path or list of paths
        Anything that rasterio opens, or a list with a file for each band.
    areas : path
        Polygons or points in any coordinate system (GeoJSON, GeoPackage, shapefile), or a
        raster of labels on the scene's grid.
    label : str, optional
        The field that holds each feature's class.
    all_touched : bool, default False
        Take every pixel that a polygon touches, not only those whose center it holds.
    layer : str, optional
        The layer to read, in a file that has several.
    features : sequence of str or int, optional
        The bands to use, by name or by number from 1. The default is all.
    exclude : sequence of str or int, optional
        Bands to leave out.
    nodata : float, optional
        A value that marks missing pixels, beside what the files declare.
    progress : callable, optional
        Is called with the number of windows done, and of all windows.

    Returns
    -------
    Areas
        It unpacks as X, y, and serves wherever they do.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> areas.features
    ('blue', 'green', 'red', 'nir')
    """
    from discrim.io.rasters.shapes import layers_of

    notes: list[str] = []
    with open_scene(scene, nodata, beside=[areas]) as whole:
        bands = chosen_bands(whole.names, features, exclude)
        opened = whole.select(list(bands.values()))
        if layers_of(areas):
            found = _from_shapes(opened, areas, label, layer, all_touched, progress, notes)
        else:
            _check_label_raster(areas, label=label, layer=layer, all_touched=all_touched)
            found = _from_labels(opened, areas, progress, notes)
        result = _usable(opened, list(bands), *found, notes)
    warn(result.notes)
    return result


def _from_shapes(
    scene: Scene,
    path: PathLike,
    label: str | None,
    layer: str | None,
    all_touched: bool,
    progress: Progress | None,
    notes: list[str],
) -> tuple[_Pixels, Array, Array, Array]:
    """The covered pixels, the classes, and each pixel's class and group."""
    from discrim.io.rasters.shapes import read_shapes

    shapes = read_shapes(path, label, layer, scene.grid, notes)
    pixels = _gather(scene, lambda window: shapes.burn(window, all_touched), progress)
    if pixels is None:
        raise DataError(
            f"The areas of {path} hold the center of no pixel: they miss the scene, or "
            "are too small. For small ones, use ",
            Keyword("all_touched", True),
            ".",
        )
    if idle := len(shapes.codes) - len(np.unique(pixels.marks)):
        notes.append(
            f"No pixel comes from {idle:,} of the {len(shapes.codes):,} areas: they lie outside "
            "the scene, between pixel centers, or within another area."
        )
    return pixels, shapes.classes, shapes.codes[pixels.marks], pixels.marks


def _check_label_raster(path: PathLike, **options: object) -> None:
    if not is_raster(path):
        cause = "it holds neither shapes nor a raster" if Path(path).exists() else "no such file"
        raise DataError(
            f"Cannot read the areas {path}: {cause}. Give polygons or points as GeoJSON, "
            "GeoPackage or shapefile, or a raster of labels."
        )
    if given := [name for name, value in options.items() if value]:
        raise DataError(
            f"{path} is a raster, whose values are the labels. Leave out "
            f"{listing('option', given)}: only polygons and points take that."
        )


def _from_labels(
    scene: Scene, path: PathLike, progress: Progress | None, notes: list[str]
) -> tuple[_Pixels, Array, Array, Array]:
    """The covered pixels, the classes, and each pixel's class and group."""
    with open_scene(path, beside=[dataset.name for dataset in scene.datasets]) as labels:
        background, zeros = unlabeled_value(labels, scene), []

        def cover(window: Window) -> tuple[Array, Array, Array]:
            (values,), valid = labels.read(window)
            blank = valid & (values == background) if background is not None else np.False_
            zeros.append(np.count_nonzero(blank))
            pixels = np.flatnonzero(valid & ~blank)
            return pixels, values[pixels], np.zeros(len(pixels), bool)

        pixels = _gather(scene, cover, progress)
    if pixels is None:
        raise DataError(f"{path} labels no pixel: all are its nodata value, or 0 if it has none.")
    if any(zeros):
        notes.append(
            f"{path} declares no nodata value, so its {sum(zeros):,} pixels of 0 were taken as "
            "unlabeled. If 0 is a class, declare another value as nodata."
        )
    classes, codes = sort_classes(pixels.marks)
    check_classes(classes, len(codes))
    return pixels, classes, codes, patches(pixels.places, codes, scene.grid.width)


def _gather(scene: Scene, cover: _Cover, progress: Progress | None) -> _Pixels | None:
    """Read the covered pixels, and of each window only the box about them."""
    windows, parts, n_pixels = scene.windows(), [], 0
    each = _BYTES_PER_PIXEL + 3 * len(scene.bands) * scene.dtype.itemsize
    for done, window in enumerate(windows, 1):
        pixels, marks, contested = cover(window)
        if len(pixels):
            n_pixels += len(pixels)
            check_memory(n_pixels * each, f"{n_pixels:,} training pixels", "Use smaller areas.")
            rows, columns = np.divmod(pixels, window.width)
            rows, columns = rows + window.row_off, columns + window.col_off
            top, left = int(rows.min()), int(columns.min())
            box = Window(left, top, int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
            values, valid = scene.read(box)
            inside = (rows - top) * box.width + columns - left
            places = rows * scene.grid.width + columns
            parts.append(_Pixels(places, marks, contested, valid[inside], values.T[inside]))
        if progress:
            progress(done, len(windows))
    if not parts:
        return None
    order = np.argsort(np.concatenate([part.places for part in parts]), kind="stable")
    return _Pixels(*(np.concatenate(pieces)[order] for pieces in zip(*parts, strict=True)))


def _usable(
    scene: Scene,
    names: list[str],
    pixels: _Pixels,
    classes: Array,
    codes: Array,
    groups: Array,
    notes: list[str],
) -> Areas:
    """The pixels that have every band and one class, with notes on the others."""
    import polars as pl

    kept, classes = pixels.valid & ~pixels.contested, _plainest(classes)
    left_out = {
        "nodata": int(np.count_nonzero(~pixels.valid)),
        "overlap": int(np.count_nonzero(pixels.valid & pixels.contested)),
    }
    reasons = {"nodata": "lack a band", "overlap": "lie in areas of two classes"}
    counted = " and ".join(f"{n:,} that {reasons[why]}" for why, n in left_out.items() if n)
    if not kept.any():
        raise DataError(f"The areas hold no usable pixel, only {counted}. Draw them elsewhere.")
    if counted:
        notes.append(f"Of the {len(kept):,} pixels in the areas, left out {counted}.")
    if len(lost := classes[np.bincount(codes[kept], minlength=len(classes)) == 0]):
        notes.append(
            f"No usable pixel is left of {listing('class', lost)}, which no map will show."
        )
    bands = zip(names, pixels.values[kept].T, scene.bands, strict=True)
    X = pl.DataFrame({name: values.astype(band.dtype) for name, values, band in bands})
    rows, columns = np.divmod(pixels.places[kept], scene.grid.width)
    return Areas(X, classes[codes[kept]], groups[kept], rows, columns, left_out, tuple(notes))


def _plainest(classes: Array) -> Array:
    """Text as text, and whole numbers as integers: a field or raster often holds them as reals."""
    if classes.dtype.kind == "O":
        return classes.astype(str)
    whole = classes.dtype.kind == "f" and np.abs(classes).max() < 2**53 and not (classes % 1).any()
    return classes.astype(np.int64) if whole or classes.dtype.kind == "i" else classes
