"""What a map's pixel values mean: their codes, names and colors."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from discrim.errors import DataError
from discrim.plotting.palette import land_cover_colors
from discrim.util.arrays import Array
from discrim.util.text import printable

#: Room for every class, with two codes to spare.
_MOST_CLASSES = 65_534
REJECTED_NAME = "rejected"
_REJECTED_COLOR = (0, 0, 0)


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
        return names if self.rejected is None else names | {self.rejected: REJECTED_NAME}

    @property
    def colors(self) -> dict[int, tuple[int, ...]]:
        """The red, green and blue, from 0 to 255, of each code but nodata."""
        shades = (tuple(bytes.fromhex(color[1:])) for color in land_cover_colors(self.classes))
        colors = dict(zip(self.codes.tolist(), shades, strict=True))
        return colors if self.rejected is None else colors | {self.rejected: _REJECTED_COLOR}


def _whole_numbers(classes: Array) -> list[int]:
    """The labels as distinct integers, or nothing. Text such as "42" counts, as fields hold it."""
    numbers = [_whole_number(label) for label in classes.tolist()]
    whole = [number for number in numbers if number is not None]
    return whole if len(set(whole)) == len(classes) and classes.dtype.kind not in "mM" else []


def _whole_number(label: Any) -> int | None:
    if isinstance(label, str):
        return int(label) if re.fullmatch(r"-?[0-9]{1,5}", label) else None
    return int(label) if isinstance(label, int | float) and label % 1 == 0 else None
