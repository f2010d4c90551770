"""Rows of features, whatever container they came in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from discrim.data.levels import Indicator, Levels
from discrim.errors import DataError, Keyword, MissingValue
from discrim.util.arrays import (
    Array,
    is_sparse,
    library_of,
    namespace,
    on_device,
    supports_float64,
    to_device_like,
    to_host,
)
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.text import columns_named

EPSILON_32 = float(np.finfo(np.float32).eps)
EPSILON_64 = float(np.finfo(np.float64).eps)
_AXES = ("row", "column")


@dataclass(frozen=True, eq=False)
class Matrix:
    """n rows of d numbers, held as the caller holds them and read in blocks."""

    #: A NumPy array, a CSR matrix, an array on a device, or a frame's `Rows`.
    values: Any
    names: tuple[str, ...] | None = None
    #: Which columns came as float32: one flag for all, or one each.
    is_float32: Array | bool = False
    #: The number of the first row within the whole input, for messages.
    start: int = 0
    #: If some columns hold the codes of levels: an entry for each column, None for a numeric one.
    levels: tuple[Levels | None, ...] | None = None
    #: As in `Schema`.
    indicators: tuple[Indicator | None, ...] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        n, d = self.values.shape
        return n, d

    @property
    def epsilon(self) -> Array:
        """The relative rounding of each column, as it was given."""
        return np.zeros(self.shape[1]) + np.where(self.is_float32, EPSILON_32, EPSILON_64)

    def block(self, rows: slice | Array) -> Any:
        """Some rows, where they live: a NumPy array, a CSR matrix or a device array."""
        if type(self.values) is np.ndarray:
            quick = self.values.flags.c_contiguous
            if quick and not isinstance(rows, slice) and rows.dtype.kind == "i":
                return self.values.take(rows, axis=0)
            return self.values[rows]
        if is_sparse(self.values) and isinstance(rows, slice) and rows == slice(0, self.shape[0]):
            return self.values  # Slicing would copy it.
        if not on_device(self.values):
            return self.values[rows]
        if isinstance(rows, slice):
            return self.values[slice(*rows.indices(self.shape[0])), :]
        rows = rows if on_device(rows) else to_device_like(rows, self.values)
        return namespace(self.values).take(self.values, rows, axis=0)

    def dense(self, rows: slice | Array = slice(None)) -> Array:
        """Some rows, as a float64 NumPy array."""
        return np.asarray(to_host(self.block(rows)), dtype=np.float64)

    def part(self, rows: slice) -> "Matrix":
        """A run of rows, as a Matrix."""
        values = self.values.part(rows) if hasattr(self.values, "part") else self.block(rows)
        return self._holding(values, self.start + rows.start)

    def take(self, rows: Array) -> "Matrix":
        """A copy of chosen rows, as a Matrix."""
        return self._holding(self.block(rows), 0)

    def _holding(self, values: Any, start: int) -> "Matrix":
        return Matrix(values, self.names, self.is_float32, start, self.levels, self.indicators)

    def columns(self) -> list[Array]:
        """Each column as a NumPy array. Those of a frame are not copied."""
        if hasattr(self.values, "separate"):
            return list(self.values.separate())
        return list(to_host(self.block(slice(0, self.shape[0]))).T)

    def canonical(self) -> "Matrix":
        """These rows, with no cell of a sparse matrix stored in several parts."""
        if isinstance(self.values, np.ndarray) or not is_sparse(self.values):
            return self
        if self.values.has_canonical_format:
            return self
        values = self.values.copy()
        values.sum_duplicates()
        return replace(self, values=values)

    def check(self, values: Array, rows: Array | range, *, missing_ok: bool = False) -> None:
        """Refuse the first unusable cell of `values`, which are the `rows` of this matrix."""
        bad = np.abs(values) > MAX_MAGNITUDE
        if not missing_ok:
            bad |= np.isnan(values)
        if not bad.any():
            return
        i, j = divmod(int(bad.argmax()), values.shape[1])
        place = f"row {self.start + rows[i]}, {columns_named([j], self.names)} (counted from 0)"
        if np.isnan(values[i, j]):
            raise MissingValue(
                f"X has a missing value (NaN) at {place}. Fit with ",
                Keyword("missing", "use"),
                " to take such rows as they are. Any fitted model's classify() takes them too.",
            )
        what = "an infinite value" if np.isinf(values[i, j]) else "too large a value"
        raise DataError(
            f"X has {what}, {values[i, j]:g}, at {place}. Values must lie within "
            f"±{MAX_MAGNITUDE:g}: correct it, or leave the row out."
        )

    def check_all(self) -> None:
        """Refuse the first unusable cell. A pass calls this once it has met one."""
        n, d = self.shape
        for rows in gen_batches(n, max(1, (1 << 20) // d)):
            self.check(self.dense(rows), range(rows.start, rows.stop))


def gen_batches(n: int, size: int) -> list[slice]:
    """Runs of at most `size` that cover range(n)."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def as_matrix(X: Any, wanted: Sequence[str] | None = None) -> Matrix:
    """Read X as a Matrix. Named columns are matched to `wanted`, where that is given."""
    if isinstance(X, Matrix):
        return X
    if not isinstance(X, np.ndarray) and hasattr(type(X), "columns"):
        from discrim.data.frames import read_frame

        rows, names, is_float32, levels = read_frame(X, wanted)
        return Matrix(rows, names, is_float32, levels=levels)
    if library_of(X) == "xarray" and X.ndim == 2:
        from discrim.data.labeled_arrays import read_data_array

        values: Any
        values, names = read_data_array(X, wanted)
        return replace(as_matrix(values), names=names)
    if on_device(X) and not supports_float64(X):
        X = to_host(X)
    values = X if is_sparse(X) or on_device(X) else _as_array(X)
    if values.ndim != 2:
        raise DataError(
            f"X must have two dimensions, rows by features, but its shape is "
            f"{tuple(values.shape)}. Write one row as [row], and one feature as "
            "X.reshape(-1, 1)."
        )
    kind = "" if isinstance(values, np.ndarray) else str(values.dtype)
    if "complex" in kind:
        raise DataError("X holds complex numbers. Give real and imaginary parts as columns.")
    if is_sparse(values):
        values = _as_csr(values)
    elif library_of(values) == "torch":
        values = values.detach()
    return Matrix(values, is_float32="float32" in kind if kind else values.dtype.char == "f")


def first_out_of_range(indices: Array, size: int) -> int | None:
    """The position of the first index that is not in range(size), if there is one."""
    # Seen as unsigned, a negative index is huge, so one pass checks both ends.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    limit = min(size, np.iinfo(indices.dtype).max + 1)
    if not indices.size or int(unsigned.max()) < limit:
        return None
    return int((unsigned >= limit).argmax())


def _as_csr(values: Any) -> Any:
    """A CSR array whose indices are in range. Neither SciPy's routines nor kernels check them."""
    from scipy.sparse import csr_array

    if values.format == "coo":
        for indices, size, axis in zip(values.coords, values.shape, _AXES, strict=True):
            _check_sparse_indices(indices, size, axis)
    else:
        values = values if hasattr(values, "indptr") else values.tocsr()
        _check_compressed(values)
    return csr_array(values, dtype=np.float64 if values.dtype.char in "?eg" else None)


def _check_compressed(values: Any) -> None:
    """Check the index arrays of a CSR, CSC or BSR matrix."""
    major, minor = (1, 0) if values.format == "csc" else (0, 1)
    shape = np.floor_divide(values.shape, getattr(values, "blocksize", 1)).tolist()
    indptr, n_stored = values.indptr, min(len(values.indices), len(values.data))
    if (
        len(indptr) != shape[major] + 1
        or indptr[0] != 0
        or indptr[-1] > n_stored
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise DataError(
            f"The sparse matrix X is malformed: its indptr must hold {shape[major] + 1:,} offsets "
            f"that start at 0, never decrease, and do not exceed its {n_stored:,} stored values."
        )
    _check_sparse_indices(values.indices[: indptr[-1]], shape[minor], _AXES[minor])


def _check_sparse_indices(indices: Array, size: int, axis: str) -> None:
    if (position := first_out_of_range(indices, size)) is not None:
        raise DataError(
            f"The sparse matrix X is malformed: stored value {position} has the {axis} index "
            f"{indices[position]}, which is not between 0 and {size - 1}. If the indices count "
            "from 1, subtract 1. Otherwise check the shape."
        )


def _as_array(X: Any) -> Array:
    try:
        values = np.asarray(X)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
        elif values.dtype.kind == "V" and np.can_cast(values.dtype, np.float32):
            values = values.astype(np.float32)  # An extension type, such as JAX's bfloat16.
    except (TypeError, ValueError) as error:
        raise DataError(
            "Expected rows of numbers, all of one length. Give text columns in a data frame."
        ) from error
    if values.dtype.kind not in "biuf":
        raise DataError(f"X must hold real numbers, but its type is {values.dtype}.")
    if type(X) is not np.ndarray and np.ma.is_masked(X):
        return np.where(np.ma.getmaskarray(X), np.nan, values)
    return values
