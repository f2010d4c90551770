"""What shapes and rasters of labels have in common: each gives some pixels of a grid a class."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np
from rasterio.windows import Window

from discrim.io.rasters.grid import Grid
from discrim.util.arrays import Array


class Covered(NamedTuple):
    """The pixels of a window that a layer labels."""

    #: Their positions in the window, row by row.
    pixels: Array
    #: For each, the number of a shape that covers it, or the raster's value.
    marks: Array
    #: Whether shapes of two classes cover it.
    contested: Array


Cover: TypeAlias = Callable[[Window], Covered]


class LabelLayer(Protocol):
    """One file of training areas or of reference labels."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def kind(self) -> Literal["points", "polygons", "raster"]:
        """What it is made of."""

    @property
    def strata(self) -> Array | None:
        """For validation points, the class on the map that each was drawn from."""

    def cover(self, grid: Grid) -> Cover | None:
        """The function that gives the pixels that it labels, or None if it misses the grid."""

    def refuse(self, grid: Grid) -> NoReturn:
        """Raise the reason why it labels no pixel of the grid."""

    def labels(self, marks: Array) -> tuple[Array, Array]:
        """The sorted classes, and the position among them of each mark's class."""

    def groups(self, marks: Array, places: Array, width: int) -> Array:
        """A number for the area of each pixel. `places` are row · width + column, ascending."""

    def notes(self, marks: Array) -> list[str]:
        """What was left out, given the marks of all the pixels that were found."""


class LayerOptions(NamedTuple):
    """How to read polygons and points."""

    label: str | None = None
    layer: str | None = None
    all_touched: bool = False
    #: The class of every shape in the file, in place of a field.
    only_class: Any = None
    #: Whether the file is one of several, so that its name may be its class.
    is_one_of_several: bool = False


def class_names(values: Array, names: dict[int, str]) -> Array:
    """The class of each value of a raster: its name, or the value if that is all that it has."""
    values = plainest(values)
    named = [names.get(value, str(value)) for value in values.tolist()]
    return values if named == list(map(str, values.tolist())) else np.array(named)


def plainest(classes: Array) -> Array:
    """Text as text, and whole numbers as integers: a field or raster often holds them as reals."""
    if classes.dtype.kind == "O":
        return classes.astype(str)
    whole = (
        classes.dtype.kind == "f" and (np.abs(classes) < 2**53).all() and not (classes % 1).any()
    )
    return classes.astype(np.int64) if whole or classes.dtype.kind == "i" else classes
