"""Training sets, and the loop over folds behind tuning, calibration and evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from discrim.backends.encoding import Encoded
from discrim.backends.portable import rows_by_class
from discrim.data.dataset import Origin
from discrim.data.labels import Labels, search_classes
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.schema import Transform
from discrim.data.sources import Batch, Source, has_rows, map_batches, row_weights
from discrim.errors import DataError, Note
from discrim.moments import Moments, add_moments, batch_moments, rotate_factor, sum_moments
from discrim.registry import Scatter
from discrim.resampling.sample import sampled_rows
from discrim.resampling.splitter import NO_FOLD
from discrim.util.arrays import Array, is_sparse
from discrim.util.limits import check_classes
from discrim.util.threads import parallel_map

T = TypeVar("T")

#: Up to this many cells, reading the rows again for each fold is quicker than merging moments.
_FEW_CELLS = 1 << 15


class Imputation:
    """How rows give their moments and are scored. This base class serves complete rows."""

    def moments(self, batch: Batch, scatter: Scatter, encoded: Encoded | None = None) -> Moments:
        """The moments of a batch, or what they are expected to be."""
        return batch_moments(batch, scatter, encoded)

    def filled(self, X: Matrix) -> Matrix:
        """The rows with any missing cells predicted from the others, and not from the label."""
        return X

    def moments_of(self, source: Source, scatter: Scatter) -> Moments:
        """The moments of every batch of a source, added up."""
        return rotate_factor(source.reduce(partial(self.moments, scatter=scatter), add_moments))


COMPLETE = Imputation()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What a method is fitted to: rows, their moments, or both."""

    #: None if there are only moments.
    source: Source | None
    #: Moments that need no pass over the source.
    known_moments: Moments | None = None
    #: The folds of these rows, if the fit tunes or calibrates.
    folds: "Folds | None" = None
    #: The transforms that gave these rows.
    preprocess: tuple[Transform, ...] = ()
    notes: tuple[Note, ...] = ()
    #: What preprocessing found, as fields of the model's `FitInfo`.
    info: dict[str, Any] = field(default_factory=dict)
    #: Whether to refuse labels that look like a measurement. A fold may well have few rows a class.
    check_labels: bool = False
    #: What messages call the rows.
    origin: Origin = field(default_factory=Origin)
    imputation: Imputation = COMPLETE
    #: A bounded sample of a source that is not in memory, from the pass that took its moments.
    sample: Batch | None = None

    def moments(self, scatter: Scatter) -> Moments:
        """The moments, with at least this much scatter."""
        moments = self.known_moments
        if moments is None or not moments.has_scatter(scatter):
            if self.source is None:
                raise DataError(
                    f"This method needs {scatter} scatter, but these moments hold only "
                    f"{moments and moments.scatter} scatter. Fit it to the rows, or choose another."
                )
            moments = self.imputation.moments_of(self.source, scatter)
        if self.check_labels:
            check_classes(moments.classes, int(moments.sizes.sum()))
        return moments

    def require_folds(self) -> "Folds":
        """The folds, which the pipeline has made if the fit tunes or calibrates."""
        assert self.folds is not None
        return self.folds

    def sampled(self) -> Batch:
        """A bounded sample of the rows, which shares no memory with them."""
        rows = self.source if isinstance(self.source, Batch) else self.sample
        return sampled_rows(self.require_folds().rows if rows is None else rows)

    def transformed(self, step: Transform, moments: Moments | None = None) -> "TrainingSet":
        """The rows after one more transform. Give their moments, if those are known."""
        source = self.source
        if source is not None:
            source = map_batches(source, partial(_transformed, step))
        preprocess = (*self.preprocess, step)
        return replace(
            self,
            source=source,
            known_moments=moments,
            folds=None,
            imputation=COMPLETE,
            sample=None,
            preprocess=preprocess,
        )


def _transformed(step: Transform, batch: Batch) -> Batch:
    return replace(batch, X=step.apply(batch.X))


class Fold(NamedTuple):
    """A training set, and validation rows that it does not include."""

    training: TrainingSet
    #: The position among all classes of each one that the training set has.
    positions: Array
    #: The validation rows, with their weights in this fold. Labels are positions among all classes.
    validation: Batch
    #: Their positions in `Folds.rows`.
    indices: Array

    def scorable(self) -> "Fold | None":
        """This fold without the rows that say nothing of a classifier, or None if none is left.

        Those have no weight, or a class that the training set lacks. The labels of the others
        become positions among the training set's classes.
        """
        rows = self.validation
        kept = np.flatnonzero(np.isin(rows.y.values, self.positions) & (row_weights(rows) > 0))
        if len(self.positions) < 2 or not len(kept):
            return None
        rows = rows if len(kept) == len(rows) else rows[kept]
        y = Labels(np.searchsorted(self.positions, rows.y.values))
        return self._replace(validation=replace(rows, y=y), indices=self.indices[kept])


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows in memory, each assigned to a fold. They are all the training rows, or a sample."""

    #: Their labels are positions among the classes, which are the labels' dictionary.
    rows: Batch
    #: Each row's fold, numbered from 0, or EVERY_FOLD or NO_FOLD.
    assignment: Array
    n_folds: int
    #: How much scatter the training sets' moments have.
    scatter: Scatter
    #: Where `rows` is only a sample: the moments of all the rows of each fold.
    fold_moments: list[Moments | None] | None = None
    #: `rows` may have missing cells, while a fold's validation rows have been filled.
    imputation: Imputation = COMPLETE
    #: If only the first few folds are to be used, how many.
    n_used: int | None = None

    @property
    def is_sample(self) -> bool:
        """Whether there are more training rows than `rows`."""
        return self.fold_moments is not None

    def map(self, function: Callable[[Fold], T | None], *, threads: bool = True) -> list[T]:
        """The function's result for each fold that leaves rows to train on, unless that is None."""

        def run(number: int) -> T | None:
            fold = self._fold(number)
            return None if fold is None else function(fold)

        # Threads do not repay small folds, and large matrices would multiply the memory.
        (n, d), n_classes = self.rows.X.shape, len(self._classes)
        numbers = range(self.n_used or self.n_folds)
        if threads and n * d * n_classes > 1 << 18 and n_classes * d * d < 1 << 24:
            results = parallel_map(run, numbers, uses_blas=True)
        else:
            results = [run(number) for number in numbers]
        self._complements.clear()
        return [result for result in results if result is not None]

    def map_scorable(self, function: Callable[[Fold], T | None]) -> list[T]:
        """`map` over the `Fold.scorable` part of each fold."""
        return self.map(lambda fold: function(part) if (part := fold.scorable()) else None)

    @cached_property
    def class_weights(self) -> Array:
        """The total weight of each class's rows here."""
        return np.bincount(self.rows.y.values, self.rows.weights, len(self._classes))

    @property
    def _classes(self) -> Array:
        return np.asarray(self.rows.y.dictionary)

    def _fold(self, number: int) -> Fold | None:
        indices, fractions = self._members(number, number + 1)
        weights = row_weights(self.rows).copy()
        validation = replace(self.rows[indices], weights=weights[indices] * fractions)
        validation = replace(validation, X=self.imputation.filled(validation.X))
        weights[indices] *= 1 - fractions
        training = replace(self.rows, weights=weights)
        if not self.is_sample and len(training) * training.X.shape[1] <= _FEW_CELLS:
            moments = self._moments(training)
        else:
            moments = self._complement(number)
        if moments is None:
            return None
        positions = search_classes(self._classes, moments.classes)
        return Fold(
            TrainingSet(training, moments, imputation=self.imputation),
            positions,
            validation,
            indices,
        )

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The rows in order of fold, and where NO_FOLD, EVERY_FOLD and each fold start."""
        return rows_by_class(self.assignment - NO_FOLD, None, self.n_folds + 2, self.assignment)

    def _members(self, start: int, stop: int) -> tuple[Array, Array]:
        """The rows of a range of folds, and the fraction of each row's weight that lies there."""
        order, edges = self._sorted
        own, tied = order[edges[start + 2] : edges[stop + 2]], order[edges[1] : edges[2]]
        fractions = np.repeat([1, (stop - start) / self.n_folds], [len(own), len(tied)])
        return np.concatenate([own, tied]), fractions

    def _moments(self, rows: Batch) -> Moments | None:
        return self.imputation.moments(rows, self.scatter) if has_rows(rows) else None

    def _moments_of_rows(self, indices: Array, fractions: Array) -> Moments | None:
        X, total = self.rows.X, None
        for block in gen_batches(
            len(indices), (1 << 22) // (1 if is_sparse(X.values) else X.shape[1]) + 256
        ):
            rows = self.rows[indices[block]]
            if fractions[block].min() < 1:
                rows = replace(rows, weights=row_weights(rows) * fractions[block])
            total = sum_moments([total, self._moments(rows)])
        return total

    def _moments_of_folds(self, start: int, stop: int) -> Moments | None:
        if self.fold_moments is not None:
            return sum_moments(self.fold_moments[start:stop])
        return self._moments_of_rows(*self._members(start, stop))

    @cached_property
    def _complements(self) -> dict[int, tuple[int, Moments | None]]:
        """For each depth of halving, the last range's start and the moments of all outside it."""
        return {}

    def _complement(self, number: int) -> Moments | None:
        """The moments of all the rows outside one fold.

        Moments are only ever added, since subtracting would leave rounding where a column has
        become constant. Halving the range of folds shares the sums among them.
        """
        start, stop, depth, outside = 0, self.n_folds, 0, self._never_held
        while stop - start > 1:
            middle, depth = (start + stop) // 2, depth + 1
            other = (middle, stop) if number < middle else (start, middle)
            start, stop = (start, middle) if number < middle else (middle, stop)
            known_start, known = self._complements.get(depth, (-1, None))
            if known_start != start:
                known = sum_moments([outside, self._moments_of_folds(*other)])
                self._complements[depth] = start, known
            outside = known
        return outside

    @cached_property
    def _never_held(self) -> Moments | None:
        indices = np.flatnonzero(self.assignment == NO_FOLD)
        return self._moments_of_rows(indices, np.ones(len(indices)))
