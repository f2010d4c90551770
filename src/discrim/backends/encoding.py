"""Turning labels into sorted classes and one integer code a row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from discrim.backends import dispatch
from discrim.data.labels import Labels, missing_labels, sort_classes
from discrim.data.matrix import Matrix
from discrim.data.sources import Batch
from discrim.errors import DataError
from discrim.util.arrays import Array


class Encoded(NamedTuple):
    """Labels as positions among sorted classes."""

    classes: Array  # (K,)
    codes: Array  # (n,) int32
    first: Array  # (K,): the first row of each class


def encode(y: Labels, X: Matrix, what: str = "label") -> Encoded:
    """Encode the labels of the rows X. A missing label is an error."""
    backend = dispatch.for_rows(X.values)
    first, codes = backend.factorize(y.values)
    found = y[first].decoded()
    if (missing := missing_labels(found)).any():
        rows = np.flatnonzero(missing[codes])
        raise DataError(
            f"The {what} is missing in {len(rows):,} of the rows, first in row "
            f"{X.start + rows[0]} (counted from 0). Leave those rows out, or fill it in."
        )
    classes, numbers = sort_classes(found)
    if classes is found:
        return Encoded(classes, codes, first)
    earliest = np.full(len(classes), len(codes))
    np.minimum.at(earliest, numbers, first)
    return Encoded(classes, backend.renumber(codes, numbers.astype(np.int32)), earliest)


def with_class_codes(batch: Batch) -> Batch:
    """The batch, with labels that are positions in a dictionary of its sorted classes."""
    classes, codes, _ = encode(batch.y, batch.X)
    return replace(batch, y=Labels(codes, classes))
