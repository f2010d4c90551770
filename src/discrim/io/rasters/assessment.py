"""`assess`: a map against reference labels."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from discrim.errors import DataError, Note, warn
from discrim.evaluation.area import Assessment
from discrim.io.rasters.label_files import open_layer
from discrim.io.rasters.layers import LabelLayer, LayerOptions
from discrim.io.rasters.legend import REJECTED_NAME
from discrim.io.rasters.maps import Strata, open_map
from discrim.io.rasters.training import read_covered
from discrim.util.arrays import Array
from discrim.util.limits import check_memory
from discrim.util.text import counted, listing

#: A reference that labels this share of the map's pixels is a census.
_CENSUS = 0.95


def assess(
    map: Any, reference: Any, label: str | None = None, *, layer: str | None = None
) -> Assessment:
    """Estimate a map's accuracy, and the area of each class adjusted for the map's errors.

    Parameters
    ----------
    map : path, ClassMap or DataArray
        A raster of classes, from `classify_raster` or from another program.
    reference : path, GeoDataFrame or DataArray
        The true classes, by name or by the map's codes: points, polygons or a raster. For valid
        intervals, label the points that `sample_map` draws.
    label : str, optional
        The field that holds each feature's true class.
    layer : str, optional
        The layer to read, in a file that has several.

    Returns
    -------
    Assessment
        The confusion matrix, the accuracies and the areas, with 95% intervals.

    Warns
    -----
    DataWarning
        If the reference is not a probability sample, or leaves a class unsampled.

    References
    ----------
    P. Olofsson et al., "Good practices for estimating area and assessing accuracy of land change",
    *Remote Sensing of Environment* 148 (2014), 42–57.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> discrim.assess("map.tif", "reference.tif").classes.tolist()
    ['crops', 'forest', 'town', 'water']
    """
    with open_map(map, beside=[reference]) as strata, ExitStack() as stack:
        labels = open_layer(reference, LayerOptions(label, layer), stack)
        stratum, marks, counts = _cross_tabulate(strata, labels).T
    stratum, counts, notes = stratum.astype(np.intp), counts.astype(np.int64), []
    marks = marks if labels.kind == "raster" else marks.astype(np.intp)
    notes += labels.notes(marks)
    if not (mapped := stratum < len(strata.values)).any():
        raise DataError(f"Every pixel that {labels.name} labels is nodata on the map.")
    if not mapped.all() and labels.kind != "raster":
        notes.append(
            f"Left out {counted(counts[~mapped].sum(), 'reference pixel')}, where the map has "
            "nodata or the reference has two classes."
        )
    stratum, marks, counts = stratum[mapped], marks[mapped], counts[mapped]
    true_classes, codes = labels.labels(marks)
    classes, columns = _matched(strata, true_classes, notes)
    check_memory(64 * len(classes) ** 2, f"{len(classes):,} classes", "Check the labels.")
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (stratum, columns[codes]), counts)
    pixels, hectares = (
        np.pad(sizes, (0, len(classes) - len(sizes))) for sizes in (strata.pixels, strata.hectares)
    )
    design = "census" if counts.sum() >= _CENSUS * pixels.sum() else "probability"
    if design != "census" and (fault := _design_fault(labels, marks, strata.classes[stratum])):
        design = "purposive"
        notes.append(Note("not-a-probability-sample", fault))
    if len(scarce := classes[confusion.sum(axis=1) < np.minimum(pixels, 2)]):
        notes.append(
            f"Fewer than two reference pixels lie in the mapped {listing('class', scarce)}, so the "
            "intervals allow for the worst case there. Label points in every class of the map."
        )
    warn(notes)
    return Assessment(classes, confusion, pixels, hectares, design, tuple(notes))


def _cross_tabulate(strata: Strata, labels: LabelLayer) -> Array:
    """Rows of a stratum, a mark of the layer, and how many pixels have both."""
    scene, n_strata, tables = strata.scene, len(strata.values), []
    cover = labels.cover(scene.grid)
    for window in scene.windows():
        if cover is None or not len((covered := cover(window)).pixels):
            continue
        stratum = strata.of(read_covered(scene, window, covered)[0])
        stratum[covered.contested] = n_strata
        marks = np.unique(covered.marks)
        cells = np.searchsorted(marks, covered.marks) * (n_strata + 1) + stratum
        cells, counts = np.unique(cells, return_counts=True)
        mark, stratum = np.divmod(cells, n_strata + 1)
        tables.append(np.column_stack([stratum, marks[mark], counts]))
    if not tables:
        labels.refuse(scene.grid)
    return np.concatenate(tables)


def _matched(strata: Strata, true_classes: Array, notes: list[str]) -> tuple[Array, Array]:
    """The classes of both sides, and the position among them of each of the reference's.

    A reference class is the map's class of that name, or else of that code.
    """
    classes, names = strata.classes.tolist(), list(map(str, strata.classes.tolist()))
    legend = {str(code): name for code, name in strata.legend.items()}
    known = {name.casefold(): name for name in (*legend.values(), *names)}
    columns, unknown = [], []
    for label in true_classes.tolist():
        name = str(label)
        if name not in names and name not in legend.values():
            name = known.get(name.casefold()) or legend.get(name, "")
        if not name:
            unknown.append(label)
            name = str(label)
        if name not in names:
            names.append(name)
            classes.append(label if name == str(label) else name)
        columns.append(names.index(name))
    if len(unknown) == len(true_classes):
        own = [name for name in strata.classes.tolist() if name != REJECTED_NAME]
        raise DataError(
            f"The reference has {listing('class', unknown)}, and the map has "
            f"{listing('class', own)}. Label the reference with the map's names or codes."
        )
    if unknown:
        notes.append(
            f"The map has no {listing('class', unknown)}, so every such reference pixel counts "
            "as an error. If that is a misspelling, correct it."
        )
    return np.array(classes), np.array(columns)


def _design_fault(labels: LabelLayer, marks: Array, mapped: Array) -> str | None:
    """Why the reference is not a random sample within the map's classes, if that can be seen."""
    if labels.kind != "points":
        return (
            f"{labels.name} labels chosen parts of the map, so it is not a probability sample. The "
            "accuracies and areas may be biased, and their intervals are too narrow, since "
            "neighboring pixels are not independent. For valid estimates, draw a sample of points."
        )
    drawn_from = labels.strata
    if drawn_from is not None and (drawn_from[marks].astype(str) != mapped.astype(str)).any():
        return (
            f"The points of {labels.name} were drawn from the classes of another map, so they are "
            "not a probability sample within this one's. The accuracies and areas may be biased."
        )
    return None
