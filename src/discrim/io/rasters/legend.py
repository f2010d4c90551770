"""What a map's pixel values mean: their codes, names and colors."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from discrim.errors import DataError
from discrim.plotting.palette import class_colors
from discrim.util.arrays import Array
from discrim.util.text import printable

#: Room for every class, with two codes to spare.
_MOST_CLASSES = 65_534
_REJECTED_COLOR = (0, 0, 0)
#: Names of classes, and the place in the palette of the color that readers expect of them.
_CUSTOMARY = {r"^(open.)?water": 0, r"^(forest|tree|wood)": 2}


@dataclass(frozen=True, eq=False)
class Legend:
    """A code for each class, one for nodata, and one for rejected pixels if any can be."""

    classes: Array
    #: In the type of the map's pixels.
    codes: Array
    nodata: int
    rejected: int | None

    @classmethod
    def of(cls, classes: Array, rejecting: bool) -> "Legend":
        """Whole-number labels as their own codes where they fit 16 bits, and otherwise 1 to K.

        Nodata is the type's greatest free value, and rejected the next.
        """
        if len(classes) > _MOST_CLASSES:
            raise DataError(
                f"The model has {len(classes):,} classes, and a map holds {_MOST_CLASSES:,}."
            )
        for values in (_whole_numbers(classes), list(range(1, len(classes) + 1))):
            for kind in (np.iinfo("uint8"), np.iinfo("uint16"), np.iinfo("int16")):
                fits = values and kind.min <= min(values) and max(values) <= kind.max
                if fits and len(values) + 2 <= 1 << kind.bits:
                    taken = set(values)
                    free = (code for code in range(kind.max, kind.min - 1, -1) if code not in taken)
                    nodata, rejected = islice(free, 2)
                    codes = np.array(values, kind.dtype)
                    return cls(classes, codes, nodata, rejected if rejecting else None)
        raise AssertionError("the numbers from 1 always fit")

    @property
    def is_signed(self) -> bool:
        """Whether codes can be negative. GDAL has names and colors only for codes from 0."""
        return self.codes.dtype.kind == "i"

    @property
    def names(self) -> dict[int, str]:
        """The name of each code but nodata."""
        names = dict(zip(self.codes.tolist(), map(printable, self.classes), strict=True))
        return names if self.rejected is None else names | {self.rejected: "rejected"}

    @property
    def colors(self) -> dict[int, tuple[int, ...]]:
        """The red, green and blue, from 0 to 255, of each code but nodata."""
        shades = (tuple(bytes.fromhex(color[1:])) for color in _map_colors(self.classes))
        colors = dict(zip(self.codes.tolist(), shades, strict=True))
        return colors if self.rejected is None else colors | {self.rejected: _REJECTED_COLOR}

    def write_names(self, path: Path) -> None:
        """Write the .aux.xml from which GDAL, and so QGIS, reads the name of each code."""
        names, root = self.names, ElementTree.Element("PAMDataset")
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        categories = ElementTree.SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            ElementTree.SubElement(categories, "Category").text = names.get(code)
        ElementTree.ElementTree(root).write(path, encoding="utf-8")


def _map_colors(classes: Array) -> list[str]:
    """The palette, with its blue moved to water and its green to forest, as maps are read."""
    palette = class_colors(max(len(classes), max(_CUSTOMARY.values()) + 1))
    taken: dict[int, int] = {}
    for words, place in _CUSTOMARY.items():
        named = (k for k, label in enumerate(classes) if re.search(words, str(label).lower()))
        if (k := next((k for k in named if k not in taken), None)) is not None:
            taken[k] = place
    others = (color for place, color in enumerate(palette) if place not in taken.values())
    return [palette[taken[k]] if k in taken else next(others) for k in range(len(classes))]


def _whole_numbers(classes: Array) -> list[int]:
    """The labels as distinct integers, or nothing. Text such as "42" counts, as fields hold it."""
    numbers = [_whole_number(label) for label in classes.tolist()]
    whole = [number for number in numbers if number is not None]
    return whole if len(set(whole)) == len(classes) and classes.dtype.kind not in "mM" else []


def _whole_number(label: Any) -> int | None:
    if isinstance(label, str):
        return int(label) if re.fullmatch(r"-?[0-9]{1,5}", label) else None
    return int(label) if isinstance(label, int | float) and label % 1 == 0 else None
