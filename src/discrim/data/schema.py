"""The columns that a model takes, and the transforms that derive its features from them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from discrim.data.frames import numbered_names, positions_of
from discrim.data.matrix import Matrix, as_matrix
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

    def _check(self, sizes: Sizes) -> None:
        ensure(self.n_features > 0, "no features")
        for units in (self.units or {}).values():
            ensure(np.isfinite(units).all() and units.scale != 0, "wrong units")
        names = self.features
        ensure(names is None or len(set(names)) == len(names) == self.n_features, "wrong features")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each column: its own, or x1, x2 and so on."""
        return self.features or tuple(f"x{j + 1}" for j in range(self.n_features))

    def match(self, X: Any) -> Matrix:
        """These columns of X, in this order."""
        rows = as_matrix(X, self.features or ())
        if rows.shape[1] != self.n_features:
            raise DataError(
                f"X has {rows.shape[1]:,} features, but the model expects {self.n_features:,}."
            )
        return rows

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

    @property
    @abstractmethod
    def outputs(self) -> Schema:
        """The derived features that it gives."""

    @abstractmethod
    def transform(self, rows: Array) -> Array:
        """The derived features of a block of float64 rows. NaN stands for a missing value."""

    def inverse(self, rows: Array) -> Array:
        """The columns from their derived features, if the transform can be inverted."""
        raise Unsupported("This model's preprocessing cannot be inverted, so it has no samples.")

    def lower(self, x: Node) -> Node:
        """`transform` for one row, as a graph for export."""
        raise Unsupported(f"The preprocessing step {self.tag} cannot be exported.")

    def apply(self, X: Matrix) -> Matrix:
        """The derived features of X. They are computed block by block, as a pass reads them."""
        values = _DerivedRows(self, X, (X.shape[0], self.outputs.n_features))
        return Matrix(values, self.outputs.features, bool(np.any(X.is_float32)), X.start)


@dataclass(frozen=True, eq=False)
class _DerivedRows:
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
