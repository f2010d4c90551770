"""The transform that turns categorical columns into indicators of their levels."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from discrim.data.levels import Indicator, sorted_levels
from discrim.data.matrix import Matrix
from discrim.data.schema import Schema, Transform
from discrim.errors import Unsupported
from discrim.graph import Node, concatenate, where
from discrim.util.arrays import Array
from discrim.util.records import Sizes, ensure


class Factor(NamedTuple):
    """A categorical column, and where its indicators stand among the derived features."""

    column: int
    features: slice
    #: The code of the first level that has an indicator: 1 for a column of two levels, else 0.
    first: int
    n_levels: int


@dataclass(frozen=True, eq=False)
class Indicators(Transform, tag="Indicators"):
    """Gives an indicator for every level, so that no method depends on which level comes first.

    A column of two levels needs only that of the second. Numeric columns pass through.
    """

    additive = True

    inputs: Schema
    #: What each indicator is for a level that training never saw: its mean in the training rows.
    unseen: Annotated[Array, "real features"]

    def _check(self, sizes: Sizes) -> None:
        ensure(len(self.unseen) == self.outputs.n_features, "wrong number of indicators")

    @cached_property
    def outputs(self) -> Schema:
        return indicator_schema(self.inputs)

    @cached_property
    def factors(self) -> list[Factor]:
        """The categorical columns."""
        factors, n_added = [], 0
        for column, levels in enumerate(self.inputs.levels or ()):
            if levels is not None:
                first, start = int(len(levels) == 2), column + n_added
                features = slice(start, start + len(levels) - first)
                factors.append(Factor(column, features, first, len(levels)))
                n_added += len(levels) - first - 1
        return factors

    @cached_property
    def numeric(self) -> tuple[Array, Array]:
        """The positions of the numeric columns among the inputs, and among the outputs."""
        return (
            np.flatnonzero([levels is None for levels in self.inputs.levels or ()]),
            np.flatnonzero(~self.outputs.is_indicator),
        )

    def transform(self, rows: Array) -> Array:
        result = np.zeros((len(rows), self.outputs.n_features))
        result[:, self.numeric[1]] = rows[:, self.numeric[0]]
        for column, features, first, n_levels in self.factors:
            codes = rows[:, column].astype(np.intp)
            known = np.flatnonzero((codes >= first) & (codes < n_levels))
            result[known, codes[known] + (features.start - first)] = 1
            result[codes == n_levels, features] = self.unseen[features]
        return result

    def lower(self, x: Node) -> Node:
        n_features = self.outputs.n_features
        # For each feature: its column, the code that it indicates, and that of an unseen level.
        columns, (own, unseen) = np.zeros(n_features, np.intp), np.zeros((2, n_features))
        columns[self.numeric[1]] = self.numeric[0]
        for column, features, first, n_levels in self.factors:
            columns[features], unseen[features] = column, n_levels
            own[features] = np.arange(first, n_levels)
        is_indicator = self.outputs.is_indicator
        order = is_indicator.argsort(stable=True)
        codes = x.take(columns[is_indicator])
        known = where(codes.equals(own[is_indicator]), 1, 0)
        indicators = where(codes.equals(unseen[is_indicator]), self.unseen[is_indicator], known)
        return concatenate([x.take(self.numeric[0]), indicators]).take(order.argsort())

    def inverse(self, rows: Array) -> Array:
        raise Unsupported(
            "This model has categorical columns, whose indicators are not Gaussian, so rows "
            "drawn from it would have no levels. Sample from a fit to the numeric columns."
        )

    def output_for(self, column: str) -> str:
        own = [z.name for z in self.outputs.indicators or () if z and z.column == column]
        return own[0] if len(own) == 1 else column

    def log_jacobian(self, rows: Array, used: Collection[str]) -> Array:
        raise Unsupported(
            "This model has categorical columns, whose indicators are not Gaussian, so it has no "
            "density in its columns. Use typicality or distances."
        )

    def apply(self, X: Matrix) -> Matrix:
        is_float32 = np.zeros(self.outputs.n_features, dtype=bool)
        is_float32[self.numeric[1]] = np.broadcast_to(X.is_float32, X.shape[1])[self.numeric[0]]
        return replace(super().apply(X), is_float32=is_float32)


def indicator_schema(inputs: Schema) -> Schema:
    """The features that `Indicators` derives from some columns."""
    names: list[str] = []
    indicators: list[Indicator | None] = []
    taken = set(inputs.names)
    for column, levels in zip(inputs.names, inputs.levels or (), strict=True):
        if levels is None:
            names.append(column)
            indicators.append(None)
            continue
        opposite = levels[0] if len(levels) == 2 else None
        for level in levels if opposite is None else levels[1:]:
            indicators.append(indicator := Indicator(column, level, opposite))
            name = indicator.name
            while name in taken:
                name += "'"
            taken.add(name)
            names.append(name)
    return Schema(len(names), tuple(names), indicators=tuple(indicators))


def columns_behind(derived: Schema) -> Schema:
    """The columns from which `Indicators` derives these features."""
    if derived.indicators is None:
        return derived
    columns: dict[str, list[str]] = {}
    for name, indicator in zip(derived.names, derived.indicators, strict=True):
        if indicator is None:
            columns[name] = []
        else:
            own = [level for level in indicator[1:] if level is not None]
            columns.setdefault(indicator.column, []).extend(own)
    levels = tuple(sorted_levels(found) or None for found in columns.values())
    return Schema(len(columns), tuple(columns), levels=levels)
