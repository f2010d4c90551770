"""Data frames of pandas, Polars and Arrow, read as numbers without a copy of the whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from discrim.errors import DataError
from discrim.util.arrays import Array, library_of
from discrim.util.text import listing

#: Up to this many cells, one copy is quicker than converting block by block.
_COPY_CELLS = 1 << 19
#: Wider frames are copied too if they have fewer rows than this, as each column costs a call.
_COPY_ROWS = 8192


class FrameRows:
    """A pandas or Polars frame that gives NumPy blocks when it is indexed by rows."""

    def __init__(self, frame: Any, dtype: np.dtype[Any]) -> None:
        self._frame, self.dtype, self.shape = frame, dtype, frame.shape

    def __getitem__(self, rows: slice | Array) -> Array:
        whole = isinstance(rows, slice) and rows == slice(None)
        part = self._frame if whole else self.part(rows)._frame
        if library_of(part) == "pandas":
            return np.asarray(part.to_numpy(self.dtype, na_value=np.nan))
        return np.asarray(part.to_numpy(), self.dtype)

    def part(self, rows: slice | Array) -> "FrameRows":
        """Some of the rows, still unconverted."""
        return FrameRows(getattr(self._frame, "iloc", self._frame)[rows], self.dtype)


@dataclass(frozen=True, eq=False)
class ColumnRows:
    """A run of the rows of separate NumPy columns. It is indexed like `FrameRows`."""

    columns: list[Array]
    #: A floating type that holds every column.
    dtype: np.dtype[Any]
    rows: range
    #: Whether kernels can read the columns where they lie.
    plain: bool
    #: What a backend has found out about the columns.
    prepared: dict[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.rows), len(self.columns)

    def __getitem__(self, rows: slice | Array) -> Array:
        run = slice(self.rows.start, self.rows.stop)
        return np.array([column[run][rows] for column in self.columns], self.dtype).T

    def part(self, rows: slice) -> "ColumnRows":
        """A run of these rows."""
        return ColumnRows(self.columns, self.dtype, self.rows[rows], self.plain, self.prepared)

    def __reduce__(self) -> tuple[Any, ...]:
        # What is prepared holds addresses, which mean nothing to a copy.
        return ColumnRows, (self.columns, self.dtype, self.rows, self.plain)


FrameValues: TypeAlias = Array | FrameRows | ColumnRows


def _separate(columns: list[Array]) -> ColumnRows:
    dtypes = {column.dtype for column in columns}
    plain = all(dtype.isnative and dtype.char not in "eg" for dtype in dtypes)
    plain = plain and all(c.flags.c_contiguous and c.flags.aligned for c in columns)
    return ColumnRows(columns, np.result_type(np.float32, *dtypes), range(len(columns[0])), plain)


def column_names(data: Any) -> list[Any]:
    """The names of a frame's columns."""
    names = data.column_names if library_of(data) == "pyarrow" else data.columns
    return list(names.tolist() if hasattr(names, "tolist") else names)


def read_frame(
    data: Any, wanted: Sequence[str] | None
) -> tuple[FrameValues, tuple[str, ...] | None, Array]:
    """A frame's values, its column names, and which columns are float32.

    With `wanted`, those columns are taken by name and any others are passed over. An empty
    `wanted` stands for columns without names, so columns named 0, 1, ... are put in that order.
    """
    columns = column_names(data)
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"X has {listing('column', repeated)} more than once. Rename them.")
    numbered = numbered_names(len(names)) if "0" in names or not names else ()
    unnamed = columns == list(range(len(columns)))
    if wanted is not None and not wanted and set(names) == set(numbered):
        wanted, unnamed = numbered, True
    positions = None
    if wanted and names != tuple(wanted) and (not unnamed or set(wanted) <= set(names)):
        positions, names = positions_of(wanted, names), tuple(wanted)
    values, single = (_from_pandas if hasattr(data, "iloc") else _from_arrow)(data, positions)
    return values, None if unnamed and names == numbered else names, single


def numbered_names(count: int) -> tuple[str, ...]:
    """The names that pandas gives to columns that have none."""
    return tuple(map(str, range(count)))


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column stands among `names`."""
    position = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position]:
        raise DataError(f"The data lacks {listing('column', absent)}, which the model uses.")
    return [position[name] for name in wanted]


def _is_small(frame: Any) -> bool:
    n, d = frame.shape
    # pandas takes longer to hand out a column than to copy four times that many values.
    dear = hasattr(frame, "iloc") and n < 4 * _COPY_ROWS and n * d <= 64 * _COPY_CELLS
    return bool(n * d <= _COPY_CELLS or n < _COPY_ROWS or dear)


def _refuse_text(names: Sequence[Any], numeric: Sequence[bool]) -> None:
    if text := [name for name, is_number in zip(names, numeric, strict=True) if not is_number]:
        raise DataError(
            f"Features must be numbers, unlike {listing('column', text)}. "
            "Leave such columns out, or encode them."
        )


def _from_pandas(frame: Any, positions: list[int] | None) -> tuple[FrameValues, Array]:
    frame = frame if positions is None else frame.iloc[:, positions]
    dtypes = frame.dtypes.tolist()
    if np.dtype(object) in set(dtypes):
        frame = frame.infer_objects()
        dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    if any(dtype.kind not in "biuf" for dtype in kinds):
        _refuse_text(column_names(frame), [dtype.kind in "biuf" for dtype in dtypes])
    is_single = {
        dtype: "float32" in str(dtype).lower() or str(dtype) == "float[pyarrow]" for dtype in kinds
    }
    single = np.array([is_single[dtype] for dtype in dtypes], dtype=bool)
    if not kinds or not all(isinstance(dtype, np.dtype) for dtype in kinds):
        rows = FrameRows(frame, np.dtype(np.float64))
        return rows[:] if _is_small(frame) else rows, single
    dtype = np.result_type(*kinds)
    # A frame that is one block of memory gives views, of its first rows as of the whole.
    if _is_small(frame) or np.may_share_memory(
        (head := frame.iloc[:2]).to_numpy(), head.to_numpy()
    ):
        return frame.to_numpy(dtype), single
    return _separate([column.values for _, column in frame.items()]), single


def _from_arrow(data: Any, positions: list[int] | None) -> tuple[FrameValues, Array]:
    """Polars shares Arrow's memory, so it reads Arrow's tables too."""
    import polars as pl

    if isinstance(data, pl.LazyFrame):
        raise DataError("X is a lazy frame. Collect it, or pass its batches.")
    if positions is not None:
        data = data[:, positions] if isinstance(data, pl.DataFrame) else data.select(positions)
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    types: list[Any] = list(map(type, dtypes := frame.dtypes))
    if not all(kind.is_float() or kind.is_integer() for kind in set(types)):
        _refuse_text(frame.columns, [t.is_numeric() or t in (pl.Boolean, pl.Null) for t in dtypes])
        frame = frame.cast(pl.Float64)
    single = np.array([kind is pl.Float32 for kind in types], dtype=bool)
    rows = FrameRows(frame, np.dtype(np.float32 if single.all() else np.float64))
    if _is_small(frame):
        return rows[:], single
    try:
        return _separate([column.to_numpy(allow_copy=False) for column in frame]), single
    except RuntimeError:  # A column has nulls, or lies in several chunks.
        return rows, single
