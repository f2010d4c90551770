"""Data frames of pandas, Polars and Arrow, read as numbers without a copy of the whole."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError, listing

#: Up to this many cells, one copy is quicker than converting block by block.
_COPY_CELLS = 1 << 20


class FrameRows:
    """A frame that gives NumPy blocks when it is indexed by a slice or by row numbers."""

    def __init__(self, frame: nw.DataFrame[Any], dtype: np.dtype[Any]) -> None:
        self._frame = frame
        self.dtype = dtype
        self.shape = frame.shape

    def __getitem__(self, rows: slice | Array) -> Array:
        if self._frame.implementation.is_pandas():
            block = self._frame.to_native().iloc[rows]
            return np.asarray(block.to_numpy(dtype=self.dtype, na_value=np.nan))
        return np.asarray(self._frame[rows].to_numpy(), dtype=self.dtype)

    def part(self, rows: slice) -> "FrameRows":
        """Some of the rows, still unconverted."""
        return FrameRows(self._frame[rows], self.dtype)


def read_frame(
    data: Any, wanted: Sequence[str] | None
) -> tuple[Array | FrameRows, tuple[str, ...] | None, Array]:
    """A frame's values, its column names, and which columns are float32.

    With `wanted`, those columns are taken by name and any others are passed over.
    """
    columns = list(data.column_names if hasattr(data, "column_names") else data.columns)
    if len(set(columns)) < len(columns):
        repeated = [name for name, count in Counter(columns).items() if count > 1]
        raise DataError(f"X has {listing('column', repeated)} more than once. Rename them.")
    frame = nw.from_native(data, eager_only=True)
    names = None if columns == list(range(len(columns))) else tuple(map(str, columns))
    if names is not None and wanted is not None and names != tuple(wanted):
        frame, names = frame[:, positions_of(wanted, names)], tuple(wanted)
    frame, single = _numeric(frame)
    return _values(frame, single), names, single


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column stands among `names`."""
    position = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position]:
        raise DataError(f"The data lacks {listing('column', absent)}, which the model uses.")
    return [position[name] for name in wanted]


def _numeric(frame: nw.DataFrame[Any]) -> tuple[nw.DataFrame[Any], Array]:
    """Refuse columns that are not numbers, and cast those that NumPy has no type for."""
    if frame.implementation.is_pandas():
        dtypes = list(frame.to_native().dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(dtypes)):
            return frame, np.array([dtype.char == "f" for dtype in dtypes], dtype=bool)
    schema = frame.schema
    odd = [name for name, kind in schema.items() if not (kind.is_float() or kind.is_integer())]
    if text := [name for name in odd if schema[name] not in (nw.Boolean, nw.Decimal)]:
        raise DataError(
            f"Features must be numbers, unlike {listing('column', text)}. "
            "Leave such columns out, or encode them."
        )
    if odd:
        frame = frame.with_columns(nw.col(odd).cast(nw.Float64))
    return frame, np.array([kind == nw.Float32 for kind in schema.values()], dtype=bool)


def _values(frame: nw.DataFrame[Any], single: Array) -> Array | FrameRows:
    rows = FrameRows(frame, np.dtype(np.float32 if single.all() else np.float64))
    if 0 in rows.shape:
        return np.empty(rows.shape, rows.dtype)
    if frame.implementation.is_pandas():
        native = frame.to_native()
        # A frame that is one block of memory gives views, of its first rows as of the whole.
        if np.may_share_memory(native.iloc[:2].to_numpy(), native.iloc[:2].to_numpy()):
            return np.asarray(native.to_numpy()) if native.shape[1] > 1 else rows[:]
    return rows[:] if rows.shape[0] * rows.shape[1] <= _COPY_CELLS else rows
