"""The units of a scene's bands, which a model remembers so that other scenes can be converted."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from discrim.util.arrays import Array


class Units(NamedTuple):
    """How a band is stored: its physical value is `scale` × stored value + `offset`."""

    scale: float
    offset: float
    #: The mean absolute stored value.
    magnitude: float

    @property
    def is_declared(self) -> bool:
        """Whether the file states a scale or an offset. GDAL gives 1 and 0 if it does not."""
        return (self.scale, self.offset) != (1, 0)

    def conversion_to(self, target: "Units") -> tuple[float, float]:
        """The gain and the shift that turn stored values into those of `target`.

        If only one side declares its units, the other holds either physical values or stored
        ones whose metadata was lost. Those differ by orders of magnitude, which tells them apart.
        """
        gain, shift = self.scale / target.scale, (self.offset - target.offset) / target.scale
        if self.is_declared != target.is_declared and self.magnitude > 0 and target.magnitude > 0:
            converted = self.magnitude * abs(gain) + abs(shift)
            as_stored, as_converted = (
                abs(math.log(size / target.magnitude)) for size in (self.magnitude, converted)
            )
            if as_stored < as_converted:
                return 1.0, 0.0
        return gain, shift


def conversions(
    names: Sequence[str], source: Mapping[str, Units] | None, target: Mapping[str, Units] | None
) -> tuple[Array, Array] | None:
    """The gain and the shift of each named column, or None if no value would change."""
    source, target = source or {}, target or {}
    pairs = [
        source[name].conversion_to(target[name]) if name in source and name in target else (1, 0)
        for name in names
    ]
    gains, shifts = np.array(pairs, float).T
    return None if np.allclose(gains, 1) and np.allclose(shifts, 0) else (gains, shifts)
