"""`read_areas`: the pixels of a scene that lie in training areas."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from discrim.data.dataset import Dataset, LabeledRows, Origin
from discrim.data.units import Units, conversions
from discrim.errors import DataError, Keyword, Note, Part, warn
from discrim.io.rasters.bands import chosen_bands, feature_names, paired_bands
from discrim.io.rasters.files import as_list
from discrim.io.rasters.label_files import open_layer
from discrim.io.rasters.layers import LayerOptions
from discrim.io.rasters.masks import is_band_name, mask_band, masked, with_edge_fill, without_mask
from discrim.io.rasters.pixels import Band
from discrim.io.rasters.scene import Scene, SceneLike, WindowCallback
from discrim.io.rasters.training import TrainingPixels, gather, open_scenes
from discrim.util.arrays import Array
from discrim.util.limits import check_classes
from discrim.util.text import counted, listing

if TYPE_CHECKING:
    import polars as pl

_REASONS = {
    "nodata": "lack a band",
    "masked": "the mask excludes",
    "overlap": "lie in areas of two classes",
}


@dataclass(frozen=True, eq=False)
class Areas(Dataset):
    """Training pixels, row by row of the scene. `fit` takes the whole object.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> discrim.fit(areas, "qda").priors
    array([0.25, 0.25, 0.25, 0.25])
    """

    #: A column for each band. It holds the complete pixels, in the bands' own types. If fewer
    #: than half are complete, it holds the incomplete ones too, with NaN for missing values.
    X: "pl.DataFrame" = field(repr=False)
    y: Array
    #: A number for each pixel's polygon, point or connected patch. Folds keep each together.
    groups: Array = field(repr=False)
    #: Each pixel's scene, and where it lies in that scene, all counted from 0.
    scenes: Array = field(repr=False)
    rows: Array = field(repr=False)
    columns: Array = field(repr=False)
    #: How many covered pixels lack a band ("nodata"), are "masked", or lie in two classes.
    left_out: dict[str, int]
    notes: tuple[str, ...]
    #: How each band is stored, and its wavelength in nanometers if all of those are known.
    units: dict[str, Units] = field(repr=False)
    wavelengths: tuple[float, ...] | None = field(repr=False)
    #: The same with the incomplete pixels that `X` leaves out, for fits that use them.
    with_incomplete: "Areas | None" = field(default=None, repr=False)
    #: The sizes of training areas say nothing of the classes' shares of the scene.
    priors: str = "equal"

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the bands."""
        return tuple(self.X.columns)

    def _labeled_rows(self) -> LabeledRows:
        def places(pixels: Array) -> list[str]:
            return [f"{self.rows[i]}, {self.columns[i]}" for i in pixels]

        origin = Origin(
            notes=self.notes,
            id_heading="pixel's row, column",
            ids=places,
            is_scene=True,
            units=self.units,
            wavelengths=self.wavelengths,
        )
        has_nan = any(band.dtype.is_float() and band.is_nan().any() for band in self.X)
        return LabeledRows(
            self.X,
            self.y,
            groups=self.groups,
            priors=self.priors,
            origin=origin,
            with_incomplete=self.with_incomplete._labeled_rows() if self.with_incomplete else None,
            # Where clouds happened to lie is no evidence of what is beneath them.
            options={"missing": "use", "missing_flags": False} if has_nan else None,
        )


def read_areas(
    scene: SceneLike,
    areas: Any,
    label: str | None = None,
    *,
    mask: Any = None,
    mask_values: Sequence[int] | None = None,
    all_touched: bool = False,
    layer: str | None = None,
    features: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
    nodata: float | None = None,
    progress: WindowCallback | None = None,
) -> Areas:
    """Read the pixels of a scene that lie in training areas.

    Whatever is left out raises a `DataWarning`, and stays in the result's `notes`.

    Parameters
    ----------
    scene : path, DataArray or list
        Anything that rasterio opens, a list with a file for each band, or rioxarray's array. For
        several scenes, a list of such lists. They are converted to the units of the first.
    areas : path, GeoDataFrame, list or mapping
        Polygons or points in any coordinate system (GeoJSON, GeoPackage, shapefile), or a raster
        of labels. Or a list of those, or a mapping from each class to its file.
    label : str, optional
        The field that holds each feature's class.
    mask : path, str, DataArray or list, optional
        Pixels to leave out, as for `classify_raster`. For several scenes, one for each.
    mask_values : sequence of int, optional
        The values of `mask` that exclude a pixel, in place of the usual ones.
    all_touched : bool, default False
        Take every pixel that a polygon touches, not only those whose center it holds.
    layer : str, optional
        The layer to read, in a file that has several.
    features : sequence of str or int, optional
        The bands to use, by name or by number from 1. The default is all but an ENVI file's bad
        bands.
    exclude : sequence of str or int, optional
        Bands to leave out.
    nodata : float, optional
        A value that marks missing pixels, in addition to what the files declare. Without it, fill
        is recognized along the scene's edge.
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
    from discrim.io.tables.table_profile import case_warnings

    sources = list(areas.values()) if isinstance(areas, Mapping) else as_list(areas)
    only_classes = list(areas) if isinstance(areas, Mapping) else [None] * len(sources)
    masks = list(mask) if isinstance(mask, list | tuple) else [mask]
    if not sources:
        raise DataError("There are no training areas. Give polygons, points or a label raster.")
    notes: list[str] = []
    with ExitStack() as stack:
        wholes = open_scenes(scene, nodata, [*sources, *masks], stack)
        masks = _one_for_each(masks, len(wholes))
        wholes = [without_mask(*pair) for pair in zip(wholes, masks, strict=True)]
        orders = _band_orders(wholes, masks[0], features, exclude, notes)
        scenes = [
            masked(whole.select(order), whole, own, mask_values, notes)
            for whole, order, own in zip(wholes, orders, masks, strict=True)
        ]
        if nodata is None:
            scenes = [with_edge_fill(selected, notes) for selected in scenes]
        options = LayerOptions(label, layer, all_touched, None, len(sources) > 1)
        layers = [
            open_layer(source, options._replace(only_class=name), stack)
            for source, name in zip(sources, only_classes, strict=True)
        ]
        pixels, classes = gather(scenes, layers, progress, notes)
    if any(found.kind == "raster" for found in layers):
        check_classes(classes, len(pixels.codes))
    notes += case_warnings(map(str, classes))
    bands = _to_first_units(pixels, scenes)
    result = _as_areas(pixels, classes, bands, len(wholes[0].bands), masks[0] is not None, notes)
    warn(result.notes)
    return result


def _one_for_each(masks: list[Any], n_scenes: int) -> list[Any]:
    """A mask for each scene. One name of a band, or no mask, serves them all."""
    if len(masks) == 1 and (masks[0] is None or is_band_name(masks[0])):
        return masks * n_scenes
    if len(masks) != n_scenes:
        given = f": there are {counted(n_scenes, 'scene')} and {counted(len(masks), 'mask')}."
        raise DataError("Give each scene one ", Keyword("mask"), given)
    return masks


def _band_orders(
    scenes: list[Scene],
    mask: Any,
    features: Sequence[str | int] | None,
    exclude: Sequence[str | int] | None,
    notes: list[str],
) -> list[list[int]]:
    """The positions in each scene of the bands to train on, which the first scene names."""
    first = scenes[0]
    bad = [j for j, band in enumerate(first.bands) if band.is_bad]
    orders = [chosen_bands(first.names, features, exclude, [*bad, mask_band(first, mask)])]
    if bad and features is None:
        names = listing("band", [first.names[j] for j in bad])
        notes.append(f"Left out {names}, on the bad band list of {first.grid.name}.")
    wanted = feature_names([first.names[j] for j in orders[0]], len(first.bands))
    for scene in scenes[1:]:
        order, remarks = paired_bands(wanted, len(wanted), scene.names, len(scene.datasets))
        orders.append([j for j in order if j is not None])
        notes += remarks
    return orders


def _to_first_units(pixels: TrainingPixels, scenes: list[Scene]) -> list[Band]:
    """Convert the pixels of the other scenes in place. Gives the bands that all now share."""
    names, bands = scenes[0].names, scenes[0].bands
    if len(scenes) == 1:
        return bands
    members = [pixels.scenes == i for i in range(len(scenes))]
    units = [
        _units(names, scene.bands, pixels.values[own])
        for scene, own in zip(scenes, members, strict=True)
    ]
    for own, source in zip(members[1:], units[1:], strict=True):
        if (found := conversions(names, source, units[0])) is not None:
            pixels.values[own] = pixels.values[own] * found[0] + found[1]
    return [replace(band, dtype=pixels.values.dtype) for band in bands]


def _units(names: Sequence[str], bands: Sequence[Band], values: Array) -> dict[str, Units]:
    return {n: band.units(own) for n, band, own in zip(names, bands, values.T, strict=True)}


def _as_areas(
    pixels: TrainingPixels,
    classes: Array,
    bands: list[Band],
    n_bands: int,
    has_mask: bool,
    notes: list[str],
) -> Areas:
    """The usable pixels, with notes on the others."""
    present = ~np.isnan(pixels.values) & ~pixels.masked[:, None]
    if present.any() and not (alive := present.any(axis=0)).all():
        dead = listing("band", [bands[j].name for j in np.flatnonzero(~alive)])
        notes.append(f"Left out {dead}, which no training pixel has a value in.")
        bands, present = [bands[j] for j in np.flatnonzero(alive)], present[:, alive]
        pixels = pixels._replace(values=pixels.values[:, alive])
    usable = present.any(axis=1) & ~pixels.contested
    complete = usable & present.all(axis=1)
    names = feature_names([band.name for band in bands], n_bands)

    def areas_of(kept: Array) -> Areas:
        left_out = _left_out(pixels, kept, has_mask)
        remarks = [*notes, *_left_out_notes(left_out, pixels.codes, kept, usable, classes)]
        part, centers = pixels.take(kept), tuple(b.wavelength for b in bands if b.wavelength)
        return Areas(
            _frame(names, bands, part.values),
            classes[part.codes],
            part.groups,
            part.scenes,
            part.rows,
            part.columns,
            left_out,
            tuple(remarks),
            _units(names, bands, part.values),
            centers if len(centers) == len(bands) else None,
        )

    n_incomplete = int(np.count_nonzero(usable & ~complete))
    if not n_incomplete or n_incomplete > np.count_nonzero(complete):
        return areas_of(usable)
    return replace(areas_of(complete), with_incomplete=areas_of(usable))


def _left_out(pixels: TrainingPixels, kept: Array, has_mask: bool) -> dict[str, int]:
    overlap = pixels.contested & ~pixels.masked
    reasons = {"nodata": ~(kept | overlap | pixels.masked), "overlap": overlap}
    if has_mask:
        reasons["masked"] = pixels.masked
    return {reason: int(np.count_nonzero(flags)) for reason, flags in reasons.items()}


def _left_out_notes(
    left_out: dict[str, int], codes: Array, kept: Array, usable: Array, classes: Array
) -> list[str]:
    """Notes on the pixels and classes that are lost. Refuses areas of which nothing is kept."""
    reasons = " and ".join(f"{n:,} that {_REASONS[why]}" for why, n in left_out.items() if n)
    if not kept.any():
        raise DataError(f"The areas hold no usable pixel, only {reasons}. Draw them elsewhere.")
    notes: list[str] = []
    if left_out["nodata"] or left_out["overlap"]:  # What a mask excludes, the user asked for.
        parts: list[Part] = [f"Of the {len(kept):,} pixels in the areas, left out {reasons}."]
        if n_incomplete := int(np.count_nonzero(usable & ~kept)):
            parts += [
                f" The methods auto, mixture and flexible do train on the {n_incomplete:,} that "
                "have other bands, as any method does with ",
                Keyword("missing", "use"),
                ".",
            ]
        notes.append(Note("pixels-left-out", *parts))
    in_kept, in_usable = (np.isin(np.arange(len(classes)), codes[rows]) for rows in (kept, usable))
    if len(lost := classes[in_usable & ~in_kept]):
        notes.append(
            f"Every pixel of {listing('class', lost)} lacks some band, so only a fit that uses "
            "incomplete pixels will know it."
        )
    if len(lost := classes[~in_usable]):
        notes.append(
            f"No usable pixel is left of {listing('class', lost)}, which no map will show."
        )
    return notes


def _frame(names: Sequence[str], bands: Sequence[Band], values: Array) -> "pl.DataFrame":
    import polars as pl

    columns = zip(names, bands, values.T, strict=True)
    return pl.DataFrame(
        {name: own if np.isnan(own).any() else own.astype(b.dtype) for name, b, own in columns}
    )
