"""Class labels: reading them, sorting them, and finding one among the classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discrim.errors import DataError
from discrim.util.arrays import Array, library_of, on_device, to_host
from discrim.util.text import listing, quoted

#: Below this magnitude, float64 represents every integer.
_EXACT_INTEGERS = np.float64(2**53)
_WIDEST_INTEGERS = (np.dtype(np.int64), np.dtype(np.uint64))
_WIDEST_NUMBERS = (np.dtype(np.float64), *_WIDEST_INTEGERS)


@dataclass(frozen=True, eq=False)
class Labels:
    """One label a row: `values` themselves, or their positions in a `dictionary`."""

    values: Array
    dictionary: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> "Labels":
        return Labels(self.values[rows], self.dictionary)

    def decoded(self) -> Array:
        """The labels as the caller wrote them."""
        return self.values if self.dictionary is None else self.dictionary[self.values]


def as_labels(y: Any, name: str = "y") -> Labels:
    """Read a sequence, array or series of labels. Text in a series is never copied out of it."""
    if isinstance(y, Labels):
        return y
    if not isinstance(y, np.ndarray) and (labels := _dictionary_encoded(y)) is not None:
        return labels
    values = to_host(y) if on_device(y) else np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U" and values.ndim == 1:
        # NumPy would turn a NaN or a number among texts into text.
        values = values if set(map(type, y)) <= {str, np.str_} else np.array(y, dtype=object)
    elif isinstance(y, list | tuple) and values.dtype.kind == "f" and values.ndim == 1:
        # NumPy turns integers into floats when no one integer type holds them all.
        values = _exact_numbers(y) if np.any(np.abs(values) >= _EXACT_INTEGERS) else values
    elif isinstance(y, np.ndarray) and type(y) is not np.ndarray and np.ma.is_masked(y):
        values = np.where(np.ma.getmaskarray(y), np.array(None), values.astype(object))
    if values.dtype.kind == "T":
        values = values.astype(object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{name} must hold one label a row, but its shape is {values.shape}.")
    return Labels(values)


def _exact_numbers(numbers: Sequence[Any]) -> Array:
    """An array of the numbers, whose types may differ, with none of them rounded."""
    exact = np.array([np.asarray(number).item() for number in numbers], dtype=object)
    has_floats = any(isinstance(number, float) for number in exact)
    dtypes = _WIDEST_NUMBERS if has_floats else _WIDEST_INTEGERS
    return exact.astype(_first_exact_dtype([exact], dtypes))


def _dictionary_encoded(y: Any) -> Labels | None:
    """Let a frame library find the distinct texts or categories in its own series."""
    library = library_of(y)
    if library == "pandas" and hasattr(y, "factorize") and not isinstance(y.dtype, np.dtype):
        codes, distinct = y.factorize(use_na_sentinel=False)
        return Labels(codes, np.asarray(distinct))
    if library == "pyarrow" and hasattr(y, "dictionary_encode"):
        import polars as pl

        y, library = pl.Series(y), "polars"
    if library == "polars" and hasattr(y, "dtype"):
        import polars as pl

        if y.dtype in (pl.String, pl.Categorical, pl.Enum) and not y.has_nulls():
            texts = y.unique().cast(pl.String)
            return Labels(y.cast(pl.Enum(texts)).to_physical().to_numpy(), texts.to_numpy())
        return Labels(y.to_numpy())
    return None


def missing_labels(labels: Array) -> Array:
    """Which labels are None, NaN or NaT."""
    if labels.dtype.kind == "O":
        return np.array([_is_missing(label) for label in labels], dtype=bool)
    return np.asarray(labels != labels)


def _is_missing(label: Any) -> bool:
    # pandas' NA compares as NA, which is neither true nor false.
    equal = label == label
    return label is None or not isinstance(equal, bool | np.bool_) or not equal


def sort_classes(labels: Array) -> tuple[Array, Array]:
    """The distinct labels in order, and the position of each of `labels` among them."""
    try:
        if (labels[:-1] < labels[1:]).all():
            return labels, np.arange(len(labels))
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        kinds = sorted({type(label).__name__ for label in labels})
        raise DataError(
            f"The labels mix the types {', '.join(kinds)}. Give them all one type."
        ) from error


def join_labels(parts: Sequence[Array]) -> Array:
    """Concatenate labels, with no number rounded or turned into text on the way."""
    return np.concatenate(parts, dtype=_common_dtype(parts), casting="unsafe")


def search_classes(classes: Array, labels: Array) -> Array:
    """The position of each label in the sorted `classes`, which must contain it.

    This is `numpy.searchsorted`, except that labels of different types are compared exactly.
    """
    dtype = _common_dtype([classes, labels])
    return np.searchsorted(classes.astype(dtype, copy=False), labels.astype(dtype, copy=False))


def _common_dtype(parts: Sequence[Array]) -> np.dtype[Any]:
    """A type that holds every label exactly.

    NumPy's own promotion takes int64 with uint64 to float64, which merges large labels.
    """
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1:
        return np.result_type(*parts)
    if not kinds <= set("iuf"):
        return np.dtype(object)
    return _first_exact_dtype(parts, _WIDEST_NUMBERS if "f" in kinds else _WIDEST_INTEGERS)


def _first_exact_dtype(parts: Sequence[Array], dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """The first of `dtypes` that changes none of the numbers, or else Python objects."""
    for dtype in dtypes:
        if all(_casts_exactly(part, dtype) for part in parts):
            return dtype
    return np.dtype(object)


def _casts_exactly(numbers: Array, dtype: np.dtype[Any]) -> bool:
    try:
        with np.errstate(invalid="ignore"):
            cast = numbers.astype(dtype, copy=False)
    except (OverflowError, ValueError):
        return False
    # Python compares an integer with a float exactly, and NumPy does not.
    return cast is numbers or cast.tolist() == numbers.tolist()


def class_positions(classes: Array, labels: Iterable[Any]) -> Array:
    """The position of each label in `classes`. An unknown label is an error."""
    position = {label: k for k, label in enumerate(classes)}
    try:
        return np.array([position[label] for label in labels], dtype=np.intp)
    except KeyError as error:
        raise DataError(
            f"There is no class {quoted(error.args[0])}: "
            f"the model has {listing('class', classes, most=12)}."
        ) from None
