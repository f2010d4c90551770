"""A majority filter, for a whole map or for one that arrives window by window."""

from numbers import Integral

import numpy as np
from rasterio.windows import Window

from discrim.data.matrix import gen_batches
from discrim.errors import DataError, Keyword
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: So many pixels are filtered at a time, which keeps the temporaries in the cache.
_BLOCK_PIXELS = 1 << 18
_WIDEST = 99


def filter_radius(width: object) -> int:
    """The radius of a filter of this width, which must be odd. None stands for no filter."""
    if width is None:
        return 0
    if not (isinstance(width, Integral) and int(width) % 2 and 1 <= int(width) <= _WIDEST):
        raise DataError(
            Keyword("smooth"),
            f" must be an odd number of pixels up to {_WIDEST}, such as 3; got {width!r}.",
        )
    return int(width) // 2


def majority(plane: Array, codes: Array, radius: int, rows: slice = slice(None)) -> Array:
    """Some rows of a map, each pixel with the commonest of `codes` in the square about it.

    Other values neither vote nor change. In a tie a pixel keeps its class if that is among the
    commonest, and otherwise takes the first of them.
    """
    start, stop, _ = rows.indices(len(plane))
    result = plane[start:stop].copy()

    def smooth(block: slice) -> None:
        top, bottom = start + block.start - radius, start + block.stop + radius
        margins = (max(0, -top), max(0, bottom - len(plane))), (radius, radius)
        _vote(plane[max(0, top) : bottom], margins, codes, radius, result[block])

    height = max(4 * radius, _BLOCK_PIXELS // plane.shape[1], 1)
    parallel_map(smooth, gen_batches(stop - start, height))
    return result


def _vote(
    near: Array, margins: tuple[tuple[int, int], ...], codes: Array, radius: int, out: Array
) -> None:
    """Filter the rows `out` in place, from the map `near` them and the `margins` that it lacks.

    Each class gives a pixel one integer key: its votes, then a bit for the pixel's own class, then
    the class's precedence. The greatest key names the winner, so a class costs a few byte-wide
    operations. SciPy's filters, which compute in float64, take many times as long.
    """
    size, own_bit = 2 * radius + 1, 1 << (len(codes) - 1).bit_length()
    dtype = np.min_scalar_type(2 * own_bit * (size * size + 1) - 1)
    best, is_class = np.zeros(out.shape, dtype), np.zeros(out.shape, bool)
    member = np.zeros(np.add(out.shape, 2 * radius), bool)
    (top, _), (left, _) = margins
    inside = member[top : top + len(near), left : left + near.shape[1]]
    own = member[radius : radius + out.shape[0], radius : radius + out.shape[1]]
    for precedence, code in enumerate(codes[::-1]):
        if not np.equal(near, code, out=inside).any():
            continue
        key = _moving_sum(_moving_sum(member.view(np.uint8), size, dtype).T, size, dtype).T
        key += key
        key += own.view(np.uint8)
        key *= own_bit
        key += precedence
        np.maximum(best, key, out=best)
        is_class |= own
    changed = np.flatnonzero(is_class & (best & own_bit == 0))
    out.ravel()[changed] = codes[::-1][best.ravel()[changed] & (own_bit - 1)]


def _moving_sum(values: Array, size: int, dtype: np.dtype[np.generic]) -> Array:
    """The sum of each run of `size` rows."""
    n = len(values) - size + 1
    total = np.add(values[:n], values[1 : n + 1], dtype=dtype)
    for shift in range(2, size):
        total += values[shift : n + shift]
    return np.asarray(total)


class StreamingMajority:
    """Filters a map whose windows arrive row by row. The result equals that of the whole map."""

    def __init__(self, shape: tuple[int, int], codes: Array, radius: int) -> None:
        self._shape, self._codes, self._radius = shape, codes, radius
        #: The unfiltered rows that are still needed, and the number of the first.
        self._rows, self._top = np.empty((0, shape[1]), codes.dtype), 0
        self._row_of_windows: list[Array] = []
        self._waiting: list[slice] = []

    def push(self, window: Window, plane: Array) -> list[tuple[Window, Array]]:
        """Take a window. Gives the filtered strips whose neighbors are now all known."""
        (height, width), radius = self._shape, self._radius
        self._row_of_windows.append(plane)
        if window.col_off + window.width < width:
            return []
        self._rows = np.vstack([self._rows, np.hstack(self._row_of_windows)])
        self._row_of_windows.clear()
        self._waiting.append(window.toslices()[0])
        known, ready = self._waiting[-1].stop, []
        while self._waiting and min(self._waiting[0].stop + radius, height) <= known:
            strip = self._waiting.pop(0)
            rows = slice(strip.start - self._top, strip.stop - self._top)
            filtered = majority(self._rows, self._codes, radius, rows)
            ready.append((Window.from_slices(strip, (0, width)), filtered))
            done = max(0, rows.stop - radius)
            self._rows, self._top = self._rows[done:], self._top + done
        return ready
