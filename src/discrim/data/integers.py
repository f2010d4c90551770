"""What tells a serial number from a measurement, in statistics that add up over blocks of rows."""

from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np

from discrim.data.labels import Labels
from discrim.util.arrays import Array


class WithinClassSteps(NamedTuple):
    """The steps from a row to the next of the same class: counts, and their total length."""

    pairs: int
    rises: int
    falls: int
    length: float


class Span(NamedTuple):
    """The least and the greatest of some values, and how many they are."""

    low: float
    high: float
    size: int

    def joined(self, other: "Span") -> "Span":
        """The span of both."""
        return Span(min(self.low, other.low), max(self.high, other.high), self.size + other.size)


@dataclass(frozen=True, slots=True)
class IntegerStats:
    """A column of whole numbers."""

    span: Span
    total: float
    #: How many rows follow another, and how many of those are one more or one less, or are more.
    pairs: int
    ups: int
    downs: int
    rises: int
    repeats: bool
    within: WithinClassSteps
    #: The span of each class. It is known only where no value repeats.
    by_class: dict[str, Span]
    #: The least and greatest number of characters, and whether any cell has a leading zero.
    shortest: int = 0
    longest: int = 0
    padded: bool = False

    def __add__(self, other: "IntegerStats") -> "IntegerStats":
        shared = self.by_class.keys() & other.by_class.keys()
        spans = {label: self.by_class[label].joined(other.by_class[label]) for label in shared}
        return IntegerStats(
            self.span.joined(other.span),
            self.total + other.total,
            self.pairs + other.pairs,
            self.ups + other.ups,
            self.downs + other.downs,
            self.rises + other.rises,
            self.repeats or other.repeats,
            WithinClassSteps._make(map(add, self.within, other.within)),
            self.by_class | other.by_class | spans,
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            self.padded or other.padded,
        )


def integer_stats(values: Array, span: Span, labels: Labels | None) -> IntegerStats | None:
    """The statistics of a column with this span, or None unless all its numbers are whole."""
    present = ~np.isnan(values)
    values = values[present]
    if not (span.low > -1e30 and span.high < 1e30 and np.array_equal(values, np.rint(values))):
        return None
    steps = np.diff(values)
    ups, downs, rises = (int(np.count_nonzero(m)) for m in (steps == 1, steps == -1, steps > 0))
    crowded = span.high - span.low + 1 < len(values)
    repeats = bool(crowded or (rises < len(steps) and not np.diff(np.sort(values)).all()))
    inner = steps[:0] if labels is None else steps[np.diff(labels.values[present]) == 0]
    up, down = (int(np.count_nonzero(m)) for m in (inner > 0, inner < 0))
    within = WithinClassSteps(len(inner), up, down, float(np.abs(inner).sum()))
    by_class = {} if repeats or labels is None else _class_spans(values, labels[present])
    return IntegerStats(
        span, float(values.sum()), len(steps), ups, downs, rises, repeats, within, by_class
    )


def _class_spans(values: Array, labels: Labels) -> dict[str, Span]:
    names = np.asarray(labels.dictionary)
    lows, highs = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    np.minimum.at(lows, labels.values, values)
    np.maximum.at(highs, labels.values, values)
    spans = map(Span, lows, highs, np.bincount(labels.values, minlength=len(names)))
    return {name: span for name, span in zip(names, spans, strict=True) if name and span.size}
