"""The features of a block of rows, numeric and categorical, as a model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from discrim.data.matrix import Matrix
from discrim.io.tables.cells import as_series, read_levels
from discrim.io.tables.sheet import Block, Sheet
from discrim.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Features:
    """Some rows of a table's features."""

    #: Every feature, in order.
    names: tuple[str, ...]
    #: The numeric ones, with NaN for a missing cell, and which of those came as float32.
    numbers: Array
    is_float32: Array
    #: The categorical ones, as text with null for a missing cell.
    categories: dict[str, pl.Series]
    #: Whether the file knows its columns by position alone.
    positional: bool

    @cached_property
    def numeric(self) -> list[str]:
        """The names of the columns of `numbers`."""
        return [name for name in self.names if name not in self.categories]

    @property
    def complete(self) -> Array:
        """Which rows lack no number. An empty cell of a categorical column is a level."""
        return np.asarray(~np.isnan(self.numbers).any(axis=1))

    @property
    def blank(self) -> Array:
        """Which rows have no cell filled, where some features are numeric."""
        blank = np.isnan(self.numbers).all(axis=1) & bool(self.numeric)
        for cells in self.categories.values():
            blank &= cells.is_null().to_numpy()
        return np.asarray(blank)

    @property
    def gaps(self) -> dict[str, Array]:
        """Where each numeric column that has missing cells has them."""
        missing = np.isnan(self.numbers)
        return {self.numeric[j]: missing[:, j] for j in np.flatnonzero(missing.any(axis=0))}

    def take(self, kept: Array) -> "Features":
        """The rows in a mask."""
        categories = {name: cells.filter(kept) for name, cells in self.categories.items()}
        return replace(self, numbers=self.numbers[kept], categories=categories)

    def without_codes(self, codes: Mapping[str, Sequence[float]]) -> "Features":
        """These features, with the given values of some columns as missing."""
        if not codes:
            return self
        numbers = self.numbers.copy(order="K")
        for j, name in enumerate(self.numeric):
            if name in codes:
                numbers[np.isin(numbers[:, j], codes[name]), j] = np.nan
        return replace(self, numbers=numbers)

    def to_frame(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        """A frame, under the features' own names or under others."""
        types = (pl.Float32 if single else pl.Float64 for single in self.is_float32)
        numeric = map(pl.Series, self.numeric, self.numbers.T, types)
        columns = dict(zip(self.numeric, numeric, strict=True))
        columns |= {name: cells.cast(pl.Categorical) for name, cells in self.categories.items()}
        pairs = zip(names or self.names, self.names, strict=True)
        return pl.DataFrame({new: columns[name] for new, name in pairs})

    def for_model(self, names: Sequence[str] | None = None) -> Matrix | pl.DataFrame:
        """What `fit` and a model's methods take. Numbers alone are not copied."""
        if self.categories:
            return self.to_frame(names)
        own = None if self.positional else self.names
        return Matrix(self.numbers, own if names is None else tuple(names), self.is_float32)


def read_features(
    sheet: Sheet,
    block: Block,
    names: Sequence[str],
    numbers: Array,
    levels: Mapping[str, Sequence[str]],
) -> Features:
    """The features of a block. Those in `levels` are categorical, and the others are `numbers`."""
    column = block.frame.get_column
    numeric = [name for name in names if name not in levels]
    sheet.check_range(block, numeric, numbers)
    categories = {
        name: as_series(read_levels(column(name), sheet.notation, known))
        for name, known in levels.items()
    }
    single = np.array([column(name).dtype == pl.Float32 for name in numeric], dtype=bool)
    return Features(tuple(names), numbers, single, categories, sheet.positional)


def concatenate_features(parts: Sequence[Features]) -> Features:
    """The rows of several blocks."""
    first = parts[0]
    if len(parts) == 1:
        return first
    categories = {n: pl.concat([part.categories[n] for part in parts]) for n in first.categories}
    return replace(first, numbers=np.concatenate([p.numbers for p in parts]), categories=categories)
