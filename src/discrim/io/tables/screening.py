"""New rows against the training data: codes of missing values, new levels and far rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from discrim.data.integers import Span
from discrim.data.levels import EMPTY, OTHER
from discrim.errors import Note
from discrim.io.tables.column_profile import FEWEST_BESIDE_CODE, MISSING_CODES, extremes
from discrim.io.tables.features import Features
from discrim.model.model import Model
from discrim.util.arrays import Array
from discrim.util.text import listing

#: A cell is far from a class beyond this many standard deviations, and a row below this typicality.
_FAR_DEVIATIONS, _FAR_TYPICALITY = 3, 0.01
#: With few other rows to compare it with, a code is missing beyond this many standard deviations.
_CODE_DEVIATIONS = 8
#: About this many rows of each block are examined.
_SAMPLE_ROWS = 256
_FEWEST_ROWS = 3


def _deviations(model: Model, X: Features) -> Array:
    """How many pooled standard deviations each number lies from the nearest class mean.

    It is NaN for a missing cell, and in a column of which the model has no moments.
    """
    found, moments = np.full(X.numbers.shape, np.nan), model.moments
    if moments is None:
        return found
    position = {name: j for j, name in enumerate(moments.schema.names)}
    # A step that rescales the column x names its feature as in "power(x)".
    if step := model.settings["preprocess"]:
        position |= {
            name.removeprefix(f"{step}(")[:-1]: j
            for name, j in position.items()
            if name.startswith(f"{step}(")
        }
    own = dict(zip(X.names, model.inputs.names, strict=True))
    columns = [j for j, name in enumerate(X.numeric) if own[name] in position]
    features = [position[own[X.numeric[j]]] for j in columns]
    values = model.design_matrix(X.for_model(model.features)).dense()[:, features]
    gaps = np.full(values.shape, np.inf)
    for mean in moments.means[:, features]:
        np.fmin(gaps, np.abs(values - mean), out=gaps)
    deviations = np.sqrt(moments.scatter_diag.sum(axis=0)[features] / moments.weights.sum())
    found[:, columns] = gaps / np.where(deviations > 0, deviations, np.nan)
    return np.where(np.isnan(X.numbers), np.nan, found)


def missing_codes(model: Model, X: Features) -> dict[str, tuple[float, ...]]:
    """The customary codes in some rows that lie far from their columns' other values."""
    lows = np.fmin.reduce(X.numbers, axis=0, initial=np.inf).tolist()
    highs = np.fmax.reduce(X.numbers, axis=0, initial=-np.inf).tolist()
    found = {}
    for j, name in enumerate(X.numeric):
        if not MISSING_CODES & {lows[j], highs[j]}:
            continue
        values = X.numbers[:, j]
        seen = extremes(values, Span(lows[j], highs[j], len(values)))
        coded = np.isin(values, list(seen.codes))
        deviations = _deviations(model, X.take(coded))[:, j]
        if seen.others.size < FEWEST_BESIDE_CODE:
            codes = set(values[coded][deviations > _CODE_DEVIATIONS].tolist()) - {-9}
        else:
            # A block may happen to lack the large values of a skewed column.
            ordinary = values[coded][(deviations <= _CODE_DEVIATIONS) & (values[coded] > 0)]
            codes = set(seen.far_codes).difference(ordinary)
        if codes:
            found[name] = tuple(sorted(codes))
    return found


def unseen_level_notes(X: Features, levels: Mapping[str, Sequence[str]]) -> list[str]:
    """Notes on the levels that training never saw, in columns that pool no rare levels."""
    notes: list[str] = []
    for name, known in levels.items():
        unseen = set(X.categories[name].drop_nulls().unique()).difference(known)
        if set(known) <= {"False", "True", EMPTY}:
            unseen -= {"0", "1"}
        if unseen and OTHER not in known:
            text = (
                f"Column {name!r} has {listing('level', sorted(unseen))}, which the training data "
                "lacked. Such a cell counts as the column's average."
            )
            notes.append(Note("unseen-level", text, subjects=[name]))
    return notes


@dataclass
class FarRows:
    """Counts, over a sample of rows, of those that lie far from every class."""

    n_rows: int = 0
    n_far: int = 0
    #: For each column, in how many of the rows its cell lies far from every class.
    columns: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, model: Model, X: Features, typicality: Array) -> "FarRows":
        """The counts of one block."""
        sample = np.zeros(len(typicality), dtype=bool)
        sample[:: 1 + len(sample) // _SAMPLE_ROWS] = True
        if not sample.any():
            return cls()
        deviations = _deviations(model, X.take(sample))
        # A small training set cannot give a typicality of 1%, and some models give none.
        far = (typicality[sample] < _FAR_TYPICALITY) | (deviations > 2 * _FAR_DEVIATIONS).any(
            axis=1
        )
        counts = (deviations > _FAR_DEVIATIONS).sum(axis=0).tolist()
        return cls(len(far), int(far.sum()), +Counter(dict(zip(X.numeric, counts, strict=True))))

    def __add__(self, other: "FarRows") -> "FarRows":
        columns = self.columns + other.columns
        return FarRows(self.n_rows + other.n_rows, self.n_far + other.n_far, columns)

    @property
    def notes(self) -> list[str]:
        """The note for a table in which most rows are far."""
        names = [name for name, count in self.columns.most_common() if 2 * count > self.n_rows]
        if self.n_rows < _FEWEST_ROWS or not (names or 2 * self.n_far > self.n_rows):
            return []
        names = names or [name for name, n in self.columns.most_common(3) if 5 * n > self.n_rows]
        where = f", above all in {listing('column', names)}" if names else ""
        text = (
            f"Most rows lie far from every class{where}. Their classes and probabilities may mean "
            "little. Check that the table has the units of the training data."
        )
        return [Note("far-rows", text, subjects=names)]
