"""The columns that a model takes, and the transforms that derive its features from them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from discrim.data.frames import column_rows, numbered_names, positions_of
from discrim.data.levels import Indicator, Levels, as_numbers, coded, coded_numbers, recoded
from discrim.data.matrix import Matrix, as_matrix, gen_batches
from discrim.data.units import Units
from discrim.errors import DataError, Unsupported
from discrim.graph import Node
from discrim.util.arrays import Array
from discrim.util.records import Record, Sizes, ensure
from discrim.util.text import counted


@dataclass(frozen=True)
class Schema(Record, tag="Schema"):
    """Some columns. Named ones are matched by name, and others by position."""

    n_features: int
    #: The column names, or None if there are none.
    features: tuple[str, ...] | None = None
    #: If the columns are the bands of a scene: how each was stored, by name.
    units: dict[str, Units] | None = field(default=None, compare=False)
    #: If any column is categorical: the levels of each, with None for a numeric one.
    levels: tuple[tuple[str, ...] | None, ...] | None = None
    #: If any feature is the indicator of a level: an entry for each, with None for the others.
    indicators: tuple[Indicator | None, ...] | None = None

    def _check(self, sizes: Sizes) -> None:
        ensure(self.n_features > 0, "no features")
        for units in (self.units or {}).values():
            ensure(np.isfinite(units).all() and units.scale != 0, "wrong units")
        names = self.features
        ensure(names is None or len(set(names)) == len(names) == self.n_features, "wrong features")
        for entries in (self.levels, self.indicators):
            ensure(entries is None or len(entries) == self.n_features, "wrong levels")
        for levels in self.levels or ():
            ensure(levels is None or len(set(levels)) == len(levels) > 0, "wrong levels")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each column: its own, or x1, x2 and so on."""
        return self.features or tuple(f"x{j + 1}" for j in range(self.n_features))

    def by_column(self, values: Array) -> dict[str, float]:
        """Totals of a value for each feature, in which indicators count for their column."""
        totals: dict[str, float] = {}
        indicators = self.indicators or (None,) * self.n_features
        for name, indicator, value in zip(self.names, indicators, values.tolist(), strict=True):
            column = name if indicator is None else indicator.column
            totals[column] = totals.get(column, 0.0) + value
        return totals

    @cached_property
    def is_indicator(self) -> Array:
        """Which features are indicators of levels."""
        return np.array(
            [found is not None for found in self.indicators or [None] * self.n_features]
        )

    def take(self, columns: Iterable[int]) -> "Schema":
        """Some of these derived features, each under its name."""
        positions = list(columns)
        indicators = tuple(self.indicators[j] for j in positions) if self.indicators else ()
        names = tuple(self.names[j] for j in positions)
        return Schema(len(names), names, indicators=indicators if any(indicators) else None)

    def select(self, X: Any) -> Matrix:
        """These columns of X, in this order, as X holds them."""
        if self.levels and isinstance(X, list | tuple | np.ndarray):
            X = self._from_cells(X)
        rows = as_matrix(X, self.features or ())
        if self.features and rows.names != self.features and (rows.levels or self.levels):
            # A fit may have left out some columns of these very rows.
            names = rows.names or numbered_names(rows.shape[1])
            if rows.names or set(self.features) < set(names):
                rows = columns_at(rows, positions_of(self.features, names), self.features)
        if rows.shape[1] != self.n_features:
            raise DataError(
                f"X has {rows.shape[1]:,} features, but the model expects {self.n_features:,}."
            )
        return rows

    def match(self, X: Any) -> Matrix:
        """These columns of X, in this order. A categorical one holds positions in its levels."""
        rows = self.select(X)
        if rows.levels is None and self.levels is None:
            return rows
        if rows.levels == self._matched_levels:
            return rows
        columns, numeric = rows.columns(), [None] * self.n_features
        pairs = zip(rows.levels or numeric, self.levels or numeric, strict=True)
        for j, (given, wanted) in enumerate(pairs):
            if given is not None and columns[j].dtype.kind == "f":
                columns[j] = columns[j].astype(np.int32)
            if wanted is not None:
                codes, names = (columns[j], given.names) if given else coded_numbers(columns[j])
                columns[j] = recoded(codes, names, wanted)
            elif given is not None:
                columns[j] = as_numbers(columns[j], given, self.names[j], rows.start)
        return replace(rows, values=column_rows(columns), levels=self._matched_levels)

    @cached_property
    def _matched_levels(self) -> tuple[Levels | None, ...] | None:
        if self.levels is None:
            return None
        return tuple(Levels(names) if names else None for names in self.levels)

    def _from_cells(self, X: Any) -> Any:
        """Lists or an array of rows that may hold text, as a Matrix."""
        if isinstance(X, np.ndarray) and X.dtype.kind not in "OUT":
            return X
        if (cells := np.array(X, dtype=object)).ndim != 2:
            return X
        columns, names = zip(*(coded(np.arange(len(cells)), c) for c in cells.T), strict=True)
        return Matrix(column_rows(list(columns)), levels=tuple(map(Levels, names)))

    def positions_in(self, other: "Schema") -> Array:
        """Where each of these columns stands among the other's."""
        numbered = numbered_names(self.n_features)
        ours, theirs = self.features, other.features
        if set(ours or theirs or ()) == set(numbered):
            ours, theirs = ours or numbered, theirs or numbered_names(other.n_features)
        if ours and theirs:
            return np.array(positions_of(ours, theirs))
        check_same_width(self.n_features, other.n_features)
        return np.arange(self.n_features)


def columns_at(X: Matrix, positions: list[int], names: tuple[str, ...]) -> Matrix:
    """Some columns of X, under the given names."""
    columns, levels = X.columns(), X.levels and tuple(X.levels[j] for j in positions)
    return Matrix(
        column_rows([columns[j] for j in positions]),
        names,
        np.broadcast_to(X.is_float32, len(columns))[positions],
        X.start,
        levels if levels and any(levels) else None,
    )


def check_same_width(first: int, second: int) -> None:
    """Refuse to join data with different numbers of columns."""
    if first != second:
        raise DataError(
            f"The features differ: one side has {counted(first, 'feature')}, "
            f"and the other {second:,}."
        )


class Transform(Record, ABC):
    """A fitted preprocessing step, which a model keeps and applies to every row that it gets."""

    #: The columns that it takes.
    inputs: Schema
    #: Whether it can be rebuilt from the moments of its outputs, so that fits can be merged.
    additive: ClassVar[bool] = False

    @property
    @abstractmethod
    def outputs(self) -> Schema:
        """The derived features that it gives."""

    @abstractmethod
    def transform(self, rows: Array) -> Array:
        """The derived features of a block of float64 rows. NaN stands for a missing value."""

    @property
    def only_flags(self) -> bool:
        """Whether it only appends indicators. Then fits with the same outputs can be merged."""
        return False

    def inverse(self, rows: Array) -> Array:
        """The columns from their derived features, if the transform can be inverted."""
        raise Unsupported("This model's preprocessing cannot be inverted, so it has no samples.")

    def lower(self, x: Node) -> Node:
        """`transform` for one row, as a graph for export."""
        raise Unsupported(f"The preprocessing step {type(self).__name__} cannot be exported.")

    def output_for(self, column: str) -> str:
        """The name of the feature that stands for a column, where there is just one."""
        return column

    def log_jacobian(self, rows: Array, used: Collection[str]) -> Array:
        """What turns a log density of the outputs named in `used` into one of the rows' columns."""
        return np.zeros(len(rows))

    def apply(self, X: Matrix) -> Matrix:
        """The derived features of X. They are computed block by block, as a pass reads them."""
        values = DerivedRows(self, X, (X.shape[0], self.outputs.n_features))
        names, is_float32 = self.outputs.features, bool(np.any(X.is_float32))
        return Matrix(values, names, is_float32, X.start, indicators=self.outputs.indicators)


@dataclass(frozen=True, eq=False)
class DerivedRows:
    """Gives NumPy blocks when it is indexed by rows, as a frame's `FrameRows` does."""

    step: Transform
    X: Matrix
    shape: tuple[int, int]
    dtype = np.dtype(np.float64)

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.step.transform(self.X.dense(rows))

    def part(self, rows: slice) -> Any:
        return self.step.apply(self.X.part(rows)).values


def derive(preprocess: Iterable[Transform], X: Matrix) -> Matrix:
    """Apply some transforms in turn."""
    for step in preprocess:
        X = step.apply(X)
    return X


def log_jacobian(X: Matrix, used: Collection[str]) -> Array:
    """The sum of `Transform.log_jacobian` over the transforms that derived these rows."""
    total = np.zeros(X.shape[0])
    while isinstance(X.values, DerivedRows):
        step, X = X.values.step, X.values.X
        for rows in gen_batches(X.shape[0], max(1, (1 << 18) // X.shape[1])):
            total[rows] += step.log_jacobian(X.dense(rows), used)
    return total


def column_totals(
    inputs: Schema, preprocess: Sequence[Transform], values: Array
) -> dict[str, float]:
    """A value of each derived feature, summed for the column behind it. The greatest is first."""
    columns = {name: name for name in inputs.names}
    for step in preprocess:
        columns |= {step.output_for(name): column for name, column in columns.items()}
    totals = dict.fromkeys(inputs.names, 0.0)
    for name, value in (preprocess[-1].outputs if preprocess else inputs).by_column(values).items():
        totals[columns[name]] += value
    return dict(sorted(totals.items(), key=lambda item: -item[1]))
