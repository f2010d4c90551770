"""Class labels: reading them, sorting them, and finding one among the classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discrim.inputs.arrays import Array, library_of, on_device, to_host
from discrim.inputs.errors import DataError, listing, quoted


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
    elif isinstance(y, list | tuple) and values.dtype.kind == "f" and set(map(type, y)) == {int}:
        values = np.array(y, dtype=object)  # Beyond 64 bits, floats would merge classes.
    elif isinstance(y, np.ndarray) and type(y) is not np.ndarray and np.ma.is_masked(y):
        values = np.where(np.ma.getmaskarray(y), np.array(None), values.astype(object))
    if values.dtype.kind == "T":
        values = values.astype(object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{name} must hold one label a row, but its shape is {values.shape}.")
    return Labels(values)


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
    """Concatenate labels, with no number turned into text on the way."""
    kinds = {part.dtype.kind for part in parts}
    as_objects = len(kinds) > 1 and not kinds <= set("iuf")
    return np.concatenate(parts, dtype=object if as_objects else None)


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
