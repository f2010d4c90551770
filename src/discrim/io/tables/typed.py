"""Formats whose columns have types: NumPy, libsvm, ARFF, SPSS, Stata and SAS.

A column that the format declares categorical comes as Polars' `Categorical`.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from discrim.data.matrix import gen_batches
from discrim.data.schema import Schema
from discrim.errors import DataError, Keyword
from discrim.io.tables.cells import folded
from discrim.io.tables.sheet import BLOCK_CELLS, Block, Header, Layout, Sheet, check_width
from discrim.util.arrays import Array

#: For each extension, the program and the function of pyreadstat.
STATISTICAL = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


class SlicedSheet(Sheet):
    """A table of known height that can give any run of its rows."""

    def _set_shape(self, header: Header, n_rows: int) -> None:
        self._set_header(header)
        self._n_rows = n_rows
        self.small = n_rows * len(self.columns) <= BLOCK_CELLS

    @abstractmethod
    def _slice(self, rows: slice) -> pl.DataFrame:
        """A run of rows, under any column names."""

    def _blocks(self) -> Iterator[Block]:
        size = max(256, BLOCK_CELLS // len(self.columns))
        for rows in gen_batches(self._n_rows, size) or [slice(0, 0)]:
            frame = self._slice(rows)
            frame.columns = self.columns
            self._done = rows.stop / self._n_rows if self._n_rows else 1
            yield Block(frame, np.arange(rows.start, rows.stop) + 1)


class FrameSheet(SlicedSheet):
    """A table that a library has read whole."""

    _frame: pl.DataFrame

    def _slice(self, rows: slice) -> pl.DataFrame:
        return self._frame.slice(rows.start, rows.stop - rows.start)


class ArraySheet(SlicedSheet):
    """A .npy file of rows by features."""

    positional = only_features = True

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        values = mapped_array(path)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise DataError(
                f"{path} must hold numbers, rows by features, not {values.dtype} of shape "
                f"{values.shape}."
            )
        check_width(values.shape[1], self.name)
        self._set_shape(Header([""] * values.shape[1], named=False), len(values))

    def _slice(self, rows: slice) -> pl.DataFrame:
        # Mapping the file afresh lets the pages of earlier blocks go.
        values = mapped_array(self.path)[rows]
        dtype = np.float32 if values.dtype.char == "f" else np.float64
        return pl.from_numpy(np.array(values, dtype, order="F"), orient="row")


def mapped_array(path: Path) -> Array:
    """A .npy file, mapped into memory."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise DataError(f"Cannot read {path} as a NumPy array: {error}.") from error


class LibsvmSheet(SlicedSheet):
    """A libsvm file. The feature of index 3 is named x3, and the labels are the last column."""

    only_features, label = True, "label"

    def __init__(self, path: Path, layout: Layout, inputs: Schema | None) -> None:
        from sklearn.datasets import load_svmlight_file

        super().__init__(path, layout)
        try:
            values, self._labels = load_svmlight_file(path, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise DataError(f"Cannot read {path} as a libsvm file: {error}.") from error
        # Zeros are not written, so a file need not mention every feature of its model.
        names = inputs.names if inputs else ()
        expected = [int(name[1:]) for name in names if re.fullmatch(r"x[0-9]{1,9}", name)]
        first = 0 if 0 in expected or (values.indices == 0).any() else 1
        stop = max(values.shape[1], max(expected, default=0) + 1)
        check_width(stop - first, self.name)
        values.resize((values.shape[0], stop))
        self._values = values[:, first:]
        self._set_shape(Header([*(f"x{j}" for j in range(first, stop)), "label"]), values.shape[0])

    def _slice(self, rows: slice) -> pl.DataFrame:
        frame = pl.from_numpy(self._values[rows].toarray(order="F"), orient="row")
        return frame.hstack([pl.Series("label", self._labels[rows])])


class ArffSheet(FrameSheet):
    """Weka's format. Nominal attributes are categorical, even if their values are numbers."""

    def __init__(self, path: Path, layout: Layout) -> None:
        import arff

        super().__init__(path, layout)
        try:
            content = arff.loads(path.read_text(layout.encoding or "utf-8-sig"))
        except (UnicodeError, LookupError) as error:
            text = f"Cannot decode {path}: {error}. Name its encoding with "
            raise DataError(text, Keyword("encoding"), ".") from error
        except arff.ArffException as error:
            raise DataError(f"Cannot read {path} as ARFF: {error}") from error
        names = [name for name, _ in content["attributes"]]
        types = {str(j): _arff_type(kind) for j, (_, kind) in enumerate(content["attributes"])}
        self._frame = pl.DataFrame(content["data"], types, orient="row", strict=False)
        self._set_shape(Header(names), self._frame.height)


def _arff_type(kind: str | list[str]) -> type[pl.DataType]:
    if isinstance(kind, list):
        return pl.Categorical
    return pl.String if kind == "STRING" else pl.Float64


class StatisticalSheet(FrameSheet):
    """A file of SPSS, Stata or SAS. Its declared missing codes are missing.

    A column is categorical if each of its values has a value label, or if `inputs` has it so.
    """

    def __init__(self, path: Path, layout: Layout, inputs: Schema | None) -> None:
        super().__init__(path, layout)
        frame, value_labels = _read_statistical(path, layout.encoding)
        known = {}
        if inputs and inputs.features:
            levels = inputs.levels or [None] * inputs.n_features
            known = dict(zip(map(folded, inputs.features), levels, strict=True))
        columns = []
        for column in frame.iter_columns():
            labels, key = value_labels.get(column.name, {}), folded(column.name)
            complete = labels.keys() >= set(column.drop_nulls().unique()) if labels else False
            labeled = bool(labels and known[key]) if key in known else complete
            columns.append(_with_value_labels(column, labels) if labeled else column)
        self._frame = pl.DataFrame(columns)
        self._set_shape(Header(frame.columns), frame.height)


def _read_statistical(path: Path, encoding: str | None) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The values, and each column's value labels. SAS keeps those in a catalog beside the file."""
    import pyreadstat

    program, function = STATISTICAL[path.suffix.lower()]
    options: dict[str, Any] = {"encoding": encoding} if encoding and "por" not in function else {}
    path.open("rb").close()  # A file that is absent or unreadable gets the system's own message.
    try:
        frame, details = getattr(pyreadstat, function)(path, output_format="polars", **options)
        formats = dict(details.value_labels)
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if program == "SAS" and catalog.is_file():
                formats |= pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"Cannot read {path} as a file of {program}: {error}.") from error
    names = details.variable_to_label
    return frame, {column: formats[name] for column, name in names.items() if name in formats}


def _with_value_labels(column: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
    values = column.alias("")
    texts = {value: labels.get(value, str(value)) for value in values.drop_nulls().unique()}
    spelled = values.replace_strict(texts, default=None, return_dtype=pl.String)
    return spelled.cast(pl.Categorical).alias(column.name)
