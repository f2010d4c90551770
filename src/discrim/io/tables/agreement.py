"""Comparing predictions with true labels, where a table has them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from discrim.data.labels import Labels
from discrim.io.tables.cells import Notation, as_classes, folded, read_labels
from discrim.util.arrays import Array
from discrim.util.limits import MAX_CLASSES
from discrim.util.text import aligned, counted

_LABEL_NAMES = ("label", "class", "target", "truth", "y")
_MOST_SHOWN = 20


def label_columns(frame: pl.DataFrame, classes: Array, notation: Notation) -> list[str]:
    """The columns that hold mostly the model's classes. One named like a label goes alone."""
    known, found = set(classes.tolist()), []
    for column in frame.head(10_000).iter_columns():
        if folded(column.name).startswith("predicted") or column.dtype.is_nested():
            continue
        labels = read_labels(column, notation)
        texts = np.asarray(labels.dictionary)
        counts = np.bincount(labels.values, minlength=len(texts)) * (texts != "")
        members = np.array([label in known for label in as_classes(texts, classes)], dtype=bool)
        if 2 * counts[members].sum() > counts.sum():
            found.append(column.name)
    return [name for name in found if folded(name) in _LABEL_NAMES][:1] or found


def count_pairs(labels: Labels, index: Array, classes: Array) -> Counter[tuple[Any, Any]]:
    """How often each (true, predicted) pair occurs among the rows that have both."""
    names = classes.tolist()
    true_classes = as_classes(np.asarray(labels.dictionary), classes)
    keys = (labels.values.astype(np.int64) * MAX_CLASSES + index)[index >= 0]
    pairs = Counter[tuple[Any, Any]]()
    for key, count in zip(*np.unique(keys, return_counts=True), strict=True):
        if (y_true := true_classes[key // MAX_CLASSES]) != "":
            pairs[y_true, names[key % MAX_CLASSES]] += int(count)
    return pairs


@dataclass
class Agreement:
    """Predicted classes against those of a column. A rejected row counts by its nearest class."""

    column: str
    classes: list[Any]
    pairs: Counter[tuple[Any, Any]] = field(default_factory=Counter)

    @property
    def n_rows(self) -> int:
        """How many rows have a true and a predicted class."""
        return self.pairs.total()

    @property
    def errors(self) -> int:
        """In how many of them the two differ."""
        return sum(count for (y_true, chosen), count in self.pairs.items() if y_true != chosen)

    @property
    def accuracy(self) -> float:
        """The share in which they agree."""
        return 1 - self.errors / self.n_rows

    @property
    def true_classes(self) -> list[Any]:
        """The model's classes, and then any true labels that it does not know."""
        unknown = {y_true for y_true, _ in self.pairs} - set(self.classes)
        return self.classes + sorted(unknown, key=str)

    @property
    def confusion(self) -> list[list[int]]:
        """Counts, with `true_classes` down the rows and `classes` across."""
        return [
            [self.pairs[y_true, chosen] for chosen in self.classes] for y_true in self.true_classes
        ]

    def __str__(self) -> str:
        head = (
            f"accuracy against column {self.column!r}: {self.accuracy:.1%} "
            f"({counted(self.errors, 'error')} in {self.n_rows:,} rows)"
        )
        if len(self.true_classes) > _MOST_SHOWN:
            return head
        rows = [
            [y_true, *row] for y_true, row in zip(self.true_classes, self.confusion, strict=True)
        ]
        return "\n".join([head, *aligned([["true \\ predicted", *self.classes], *rows])])
