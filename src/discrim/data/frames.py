"""Data frames of pandas, Polars and Arrow, read as numbers and codes with no needless copy."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from discrim.data.levels import EMPTY, Levels, coded
from discrim.errors import DataError
from discrim.util.arrays import Array, library_of
from discrim.util.text import listing, quoted
from discrim.util.threads import parallel_map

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
        return np.array([column[rows] for column in self.separate()], self.dtype).T

    def separate(self) -> list[Array]:
        """These rows of each column."""
        return [column[self.rows.start : self.rows.stop] for column in self.columns]

    def part(self, rows: slice) -> "ColumnRows":
        """A run of these rows."""
        return ColumnRows(self.columns, self.dtype, self.rows[rows], self.plain, self.prepared)

    def __reduce__(self) -> tuple[Any, ...]:
        # What is prepared holds addresses, which mean nothing to a copy.
        return ColumnRows, (self.columns, self.dtype, self.rows, self.plain)


FrameValues: TypeAlias = Array | FrameRows | ColumnRows


#: A column's numbers, or its codes and their levels.
Column: TypeAlias = tuple[Array, Levels | None]
#: A frame's values, which columns are float32, and the levels if any column has some.
_Read: TypeAlias = tuple[FrameValues, Array, tuple[Levels | None, ...] | None]


def column_rows(columns: list[Array]) -> ColumnRows:
    """Some columns of equal length, as rows."""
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
) -> tuple[FrameValues, tuple[str, ...] | None, Array, tuple[Levels | None, ...] | None]:
    """A frame's values, its column names, which columns are float32, and their levels.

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
    values, single, levels = (_from_pandas if hasattr(data, "iloc") else _from_arrow)(
        data, positions
    )
    return values, None if unnamed and names == numbered else names, single, levels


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


def _by_column(columns: Sequence[Any], read: Callable[[Any], Column]) -> _Read:
    """A frame in which some columns are not numbers."""
    found = parallel_map(read, columns) if len(columns[0]) > 1 << 16 else map(read, columns)
    arrays, levels = zip(*found, strict=True)
    single = np.array([array.dtype == np.float32 for array in arrays])
    return column_rows(list(arrays)), single, levels if any(levels) else None


def _dates(n: int) -> Column:
    return np.zeros(n, np.int8), Levels((EMPTY,), "date")


def _distinct_values(name: Any, codes: Array, values: Sequence[Any], is_text: bool) -> Column:
    """A column of positions among some Python objects, with −1 for an empty cell."""
    kinds = set(map(type, values))
    if kinds and all(issubclass(kind, date | time | timedelta) for kind in kinds) and is_text:
        return _dates(len(codes))
    if any(issubclass(kind, complex | tuple) for kind in kinds):
        raise _unusable(name, "complex numbers or tuples")
    is_boolean = bool(kinds) and kinds <= {bool, np.bool_}
    if is_text and not is_boolean and all(issubclass(kind, Number) for kind in kinds):
        return np.array([*values, np.nan], dtype=np.float64)[codes], None
    codes, names = coded(codes, values)
    return codes, Levels(names, "text" if is_text and not is_boolean else "category")


def _unusable(name: Any, content: object) -> DataError:
    return DataError(
        f"Column {quoted(name)} holds {content}. A predictor holds real numbers, text, categories "
        "or Booleans. Leave the column out, or convert it."
    )


def _pandas_column(column: Any) -> Column:
    dtype = column.dtype
    if dtype.kind in "iuf":
        if isinstance(dtype, np.dtype):
            return column.to_numpy(), None
        return column.to_numpy(np.float32 if _is_float32(dtype) else float, na_value=np.nan), None
    if dtype.kind in "mM" or dtype.name.startswith("period"):
        return _dates(len(column))
    if dtype.name == "category":
        return _distinct_values(column.name, column.array.codes, list(dtype.categories), False)
    try:
        codes, values = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise _unusable(column.name, "lists or other containers") from error
    is_text = not dtype.name.startswith("dictionary")
    return _distinct_values(column.name, codes, values.tolist(), is_text)


def _polars_column(column: Any) -> Column:
    import polars as pl

    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        is_native = dtype == pl.Float32 or (dtype == pl.Int64 and not column.has_nulls())
        return (column if is_native else column.cast(pl.Float64)).to_numpy(), None
    if dtype.is_temporal():
        return _dates(len(column))
    if dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        raise _unusable(column.name, f"values of type {dtype}")
    if dtype == pl.Boolean:
        codes, values = column.cast(pl.Int8), [False, True]
    else:
        if dtype != pl.Enum:
            column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
        codes, values = column.to_physical().cast(pl.Int32), column.dtype.categories.to_list()
    return _distinct_values(column.name, codes.fill_null(-1).to_numpy(), values, dtype == pl.String)


def _is_float32(dtype: Any) -> bool:
    return "float32" in str(dtype).lower() or str(dtype) == "float[pyarrow]"


def _from_pandas(frame: Any, positions: list[int] | None) -> _Read:
    frame = frame if positions is None else frame.iloc[:, positions]
    dtypes = frame.dtypes.tolist()
    if np.dtype(object) in set(dtypes):
        frame = frame.infer_objects()
        dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    if any(dtype.kind not in "iuf" for dtype in kinds):
        return _by_column([column for _, column in frame.items()], _pandas_column)
    is_single = {dtype: _is_float32(dtype) for dtype in kinds}
    single = np.array([is_single[dtype] for dtype in dtypes], dtype=bool)
    if not kinds or not all(isinstance(dtype, np.dtype) for dtype in kinds):
        rows = FrameRows(frame, np.dtype(np.float64))
        return rows[:] if _is_small(frame) else rows, single, None
    dtype = np.result_type(*kinds)
    # A frame that is one block of memory gives views, of its first rows as of the whole.
    if _is_small(frame) or np.may_share_memory(
        (head := frame.iloc[:2]).to_numpy(), head.to_numpy()
    ):
        return frame.to_numpy(dtype), single, None
    return column_rows([column.values for _, column in frame.items()]), single, None


def _from_arrow(data: Any, positions: list[int] | None) -> _Read:
    """Polars shares Arrow's memory, so it reads Arrow's tables too."""
    import polars as pl

    if isinstance(data, pl.LazyFrame):
        raise DataError("X is a lazy frame. Collect it, or pass its batches.")
    if positions is not None:
        data = data[:, positions] if isinstance(data, pl.DataFrame) else data.select(positions)
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    types: list[Any] = list(map(type, frame.dtypes))
    if not all(kind.is_float() or kind.is_integer() for kind in set(types)):
        return _by_column(frame.get_columns(), _polars_column)
    single = np.array([kind is pl.Float32 for kind in types], dtype=bool)
    rows = FrameRows(frame, np.dtype(np.float32 if single.all() else np.float64))
    if _is_small(frame):
        return rows[:], single, None
    try:
        return column_rows([column.to_numpy(allow_copy=False) for column in frame]), single, None
    except RuntimeError:  # A column has nulls, or lies in several chunks.
        return rows, single, None
