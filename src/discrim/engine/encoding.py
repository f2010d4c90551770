"""Turning labels into sorted classes and one integer code a row."""

from typing import NamedTuple

import numpy as np

from discrim.engine import choice
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.inputs.labels import Labels, missing_labels, sort_classes
from discrim.inputs.matrix import Matrix


class Encoded(NamedTuple):
    """Labels as positions among sorted classes."""

    classes: Array  # (K,)
    codes: Array  # (n,) int32
    first: Array  # (K,): the first row of each class


def encode(y: Labels, X: Matrix, what: str = "label") -> Encoded:
    """Encode the labels of the rows X. A missing label is an error."""
    engine = choice.for_rows(X.values)
    first, codes = engine.factorize(y.values)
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
    return Encoded(classes, engine.renumber(codes, numbers.astype(np.int32)), earliest)
