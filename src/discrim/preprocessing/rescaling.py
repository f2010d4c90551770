"""The steps behind `preprocess`: a power of each column, or each row standardized.

Both leave the indicators of categorical columns as they are, and missing cells missing.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from discrim.backends.encoding import encode
from discrim.data.labels import Labels
from discrim.data.schema import Schema, Transform
from discrim.data.sources import Batch, Source, concatenate_batches, rereadable, row_weights
from discrim.errors import DataError, Keyword, Unsupported
from discrim.graph import Node, where
from discrim.resampling.folds import TrainingSet
from discrim.resampling.splitter import row_hashes
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.records import Sizes, ensure

#: From 0 to 2 the transform maps the whole line onto itself, so far rows stay far. On a tie the
#: power nearest to 1, which changes nothing, is taken.
_POWERS = sorted(np.arange(21) / 10, key=lambda power: abs(power - 1))
#: The powers are chosen on about this many cells, and on at least this many rows.
_SAMPLE_CELLS, _FEWEST_ROWS = 1 << 18, 2000


def rescale(settings: Settings, data: TrainingSet) -> TrainingSet:
    """The step behind the option `preprocess`."""
    if data.source is None:
        raise DataError(Keyword("preprocess"), " needs the rows, and moments hold none.")
    sample = _sample(rereadable(data.source))
    inputs = Schema(sample.X.shape[1], sample.X.names, indicators=sample.X.indicators)
    n_numeric = np.count_nonzero(~inputs.is_indicator)
    if settings["preprocess"] == "power":
        return data.transformed(_fit_powers(inputs, sample)) if n_numeric else data
    if n_numeric < 3:
        raise DataError(
            Keyword("preprocess", "snv"),
            " standardizes each row across its numeric columns, so it needs at least three. "
            f"There are {n_numeric}.",
        )
    return data.transformed(StandardNormalVariate(inputs))


class _Rescaling(Transform):
    """Changes the values of the numeric columns, each of which gives one feature."""

    #: What the names of those features call it.
    function: ClassVar[str]

    @cached_property
    def outputs(self) -> Schema:
        pairs = zip(self.inputs.names, self.inputs.is_indicator, strict=True)
        names = tuple(name if kept else f"{self.function}({name})" for name, kept in pairs)
        return Schema(len(names), names, indicators=self.inputs.indicators)

    def output_for(self, column: str) -> str:
        return dict(zip(self.inputs.names, self.outputs.names, strict=True)).get(column, column)


@dataclass(frozen=True, eq=False)
class StandardNormalVariate(_Rescaling, tag="StandardNormalVariate"):
    """Each row less its mean, over its standard deviation with the divisor d − 1."""

    function = "snv"

    inputs: Schema

    @np.errstate(all="ignore")
    def transform(self, rows: Array) -> Array:
        numeric = ~self.inputs.is_indicator
        # Unusable cells are passed on, so that the error names them.
        usable = numeric & (np.abs(rows) <= MAX_MAGNITUDE)
        sizes = np.count_nonzero(usable, axis=1, keepdims=True)
        # About one of its own values, a constant row is exactly zero.
        centered = np.where(
            usable, rows - rows.max(1, keepdims=True, where=usable, initial=-np.inf), 0
        )
        centered -= usable * (centered.sum(axis=1, keepdims=True) / sizes)
        deviations = np.sqrt(np.vecdot(centered, centered)[:, None] / (sizes - 1))
        return np.where(usable, centered / np.where(deviations > 0, deviations, 1), rows)

    def lower(self, x: Node) -> Node:
        columns = np.flatnonzero(~self.inputs.is_indicator)
        values = x.take(columns)
        absent = values.isnan()
        size = where(absent, 0, 1).sum()
        shifted = values - where(absent, -np.inf, values).max()
        centered = shifted - where(absent, 0, shifted).sum() / size.clip(1)
        deviation = (where(absent, 0, centered).square().sum() / (size - 1).clip(1)).sqrt()
        return x.put(columns, centered / where(deviation > 0, deviation, 1))

    def log_jacobian(self, rows: Array, used: Collection[str]) -> Array:
        raise Unsupported(
            "Standardizing each row discards its mean and scale, so this model has no density "
            "in its columns. Use typicality or distances."
        )


@dataclass(frozen=True, eq=False)
class PowerTransform(_Rescaling, tag="PowerTransform"):
    """(ψ((x − origin) / unit, power) − mean) / deviation, with ψ of Yeo and Johnson (2000)."""

    function = "power"

    inputs: Schema
    #: Each has an entry for every numeric column.
    origin: Annotated[Array, "real p"]
    unit: Annotated[Array, "positive p"]
    power: Annotated[Array, "nonnegative p"]
    mean: Annotated[Array, "real p"]
    deviation: Annotated[Array, "positive p"]

    def _check(self, sizes: Sizes) -> None:
        ensure(sizes["p"] == len(self.columns) and (self.power <= 2).all(), "wrong powers")

    @cached_property
    def columns(self) -> Array:
        """The positions of the numeric columns."""
        return np.flatnonzero(~self.inputs.is_indicator)

    def _logs(self, rows: Array) -> Array:
        return _signed_logs((rows[:, self.columns] - self.origin) / self.unit)

    @np.errstate(all="ignore")
    def transform(self, rows: Array) -> Array:
        result, given = rows.copy(), rows[:, self.columns]
        values = (_yeo_johnson(self._logs(rows), self.power) - self.mean) / self.deviation
        result[:, self.columns] = np.where(np.abs(given) <= MAX_MAGNITUDE, values, given)
        return result

    def lower(self, x: Node) -> Node:
        u = (x.take(self.columns) - self.origin) / self.unit
        power, logs = where(u < 0, 2 - self.power, self.power), abs(u).log1p()
        size = where(power > 0, (power * logs).expm1() / where(power > 0, power, 1), logs)
        return x.put(self.columns, (where(u < 0, -size, size) - self.mean) / self.deviation)

    @np.errstate(all="ignore")
    def inverse(self, rows: Array) -> Array:
        result, values = rows.copy(), rows[:, self.columns] * self.deviation + self.mean
        power, size = np.where(values < 0, 2 - self.power, self.power), np.abs(values)
        logs = np.where(power == 0, size, np.log1p(power * size) / power)
        result[:, self.columns] = np.copysign(np.expm1(logs), values) * self.unit + self.origin
        return result

    def log_jacobian(self, rows: Array, used: Collection[str]) -> Array:
        logs = (self.power - 1) * self._logs(rows) - np.log(self.unit * self.deviation)
        counted = [self.outputs.names[j] in used for j in self.columns]
        return np.asarray(np.nansum(logs[:, counted], axis=1))


def _signed_logs(values: Array) -> Array:
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))


@np.errstate(all="ignore")
def _yeo_johnson(logs: Array, power: Array | float) -> Array:
    """ψ(u, λ), from sign(u) ln(1 + |u|). The logarithm of its slope is λ − 1 times that."""
    signed_power = np.where(logs < 0, power - 2, power)
    return np.where(signed_power == 0, logs, np.expm1(signed_power * logs) / signed_power)


@np.errstate(all="ignore")
def _fit_powers(inputs: Schema, sample: Batch) -> PowerTransform:
    """The powers of greatest likelihood, for Gaussian classes with one variance.

    ψ depends on the origin and unit of a column, so two are tried that scale with it: its mean and
    standard deviation, and, if it is never negative, zero and half its least positive value.
    """
    codes = encode(sample.y, sample.X).codes
    order = np.argsort(codes, kind="stable")
    codes, values = codes[order], sample.X.dense(order)[:, ~inputs.is_indicator]
    usable = np.abs(values) <= MAX_MAGNITUDE
    weights, starts = usable * row_weights(sample)[order, None], np.unique(codes, True)[1]
    values, total = np.where(usable, values, 0), np.maximum(weights.sum(axis=0), 1e-300)
    class_weights = np.maximum(np.add.reduceat(weights, starts), 1e-300)

    def mean_of(terms: Array) -> Array:
        return np.asarray(np.einsum("ij,ij->j", weights, terms) / total)

    def mean_and_deviation(terms: Array) -> tuple[Array, Array]:
        deviation = np.sqrt(mean_of((terms - (mean := mean_of(terms))) ** 2))
        return mean, np.where(deviation > 1e-14 * np.abs(mean), deviation, 1)

    low = values.min(axis=0, where=usable, initial=np.inf)
    high = values.max(axis=0, where=usable, initial=-np.inf)
    # No power changes a column of two values.
    can_change = (usable & (values > low) & (values < high)).any(axis=0)
    least_positive = values.min(axis=0, where=values > 0, initial=np.inf)
    origin, unit = mean_and_deviation(values)
    scalings = [(origin, unit, can_change), (0 * low, least_positive / 2, can_change & (low >= 0))]
    chosen, best = np.array([origin, unit, np.ones_like(unit)]), np.full(len(unit), -np.inf)
    for origin, unit, allowed in scalings:
        logs = _signed_logs((values - origin) / unit)
        mean_log = mean_of(logs)
        for power in _POWERS if allowed.any() else ():
            terms = _yeo_johnson(logs, power)
            terms -= (np.add.reduceat(weights * terms, starts) / class_weights)[codes]
            likelihood = (power - 1) * mean_log - np.log(unit * np.sqrt(mean_of(terms**2)))
            better = allowed & np.isfinite(likelihood) & (likelihood > best + 1e-9)
            best[better] = likelihood[better]
            chosen[:, better] = np.array([origin, unit, np.full(len(unit), power)])[:, better]
    origin, unit, powers = chosen
    terms = _yeo_johnson(_signed_logs((values - origin) / unit), powers)
    return PowerTransform(inputs, origin, unit, powers, *mean_and_deviation(terms))


class _Sample(NamedTuple):
    """The rows with the least hashes, which are the same however the source is cut."""

    rows: Batch
    hashes: Array

    @classmethod
    def of(cls, batch: Batch, hashes: Array) -> "_Sample":
        limit = max(_FEWEST_ROWS, _SAMPLE_CELLS // batch.X.shape[1])
        kept = np.flatnonzero(row_weights(batch))
        if len(kept) > limit:
            kept = kept[np.argpartition(hashes[kept], limit)[:limit]]
        X = replace(batch.X, values=batch.X.dense(kept), start=0)
        return cls(
            Batch(X, Labels(batch.y[kept].decoded()), row_weights(batch)[kept]), hashes[kept]
        )


def _sample(source: Source) -> Batch:
    return source.reduce(_sample_of_batch, _joined).rows


def _sample_of_batch(batch: Batch) -> _Sample:
    return _Sample.of(batch, row_hashes(batch, encode(batch.y, batch.X), 0))


def _joined(a: _Sample, b: _Sample) -> _Sample:
    return _Sample.of(concatenate_batches([a.rows, b.rows]), np.concatenate([a.hashes, b.hashes]))
