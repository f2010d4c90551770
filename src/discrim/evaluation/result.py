"""Held-out predictions, and the measures of agreement that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discrim.errors import Note
from discrim.util.arrays import Array
from discrim.util.limits import check_memory
from discrim.util.records import Frozen

#: The 97.5% point of the standard normal distribution.
_NORMAL_QUANTILE = 1.959963984540054


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Frozen):
    """Each row's prediction by a model that did not see it. Rows count by their weights.

    Examples
    --------
    >>> result = discrim.leave_one_out(X, y, "lda")
    >>> result.confusion
    array([[50,  0,  0],
           [ 0, 48,  2],
           [ 0,  1, 49]])
    """

    #: The sorted labels. Columns of `posterior`, and per-class results, follow them.
    classes: Array
    #: How rows were held out, in words.
    scheme: str
    #: The position in `classes` of each row's true class. Meaningless at a weight of zero.
    truth: Array
    #: The position in `classes` of each row's predicted class.
    index: Array
    #: The n × K held-out probabilities, or None for a rule that has none.
    posterior: Array | None
    weights: Array | None = None
    #: Each row's group, numbered from 0.
    groups: Array | None = None
    #: The fold in which each row was held out. None for leave-one-out.
    folds: Array | None = None
    #: The positions of the columns that each fold selected, if it was asked to.
    selected: tuple[Array, ...] = ()
    #: The warnings about all the rows, and those that only fits to some folds raised.
    data_notes: tuple[Note, ...] = ()
    fold_notes: tuple[Note, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """Every warning, once."""
        return self.data_notes + self.fold_notes

    @property
    def predicted(self) -> Array:
        """Each row's predicted label."""
        return np.asarray(self.classes[self.index])

    @property
    def n_rows(self) -> int:
        """How many rows were evaluated. Those of weight zero are not among them."""
        return len(self.truth) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def misclassified(self) -> Array:
        """The numbers, from 0, of the rows that were predicted wrongly, but for weights of 0."""
        wrong = np.flatnonzero(self.index != self.truth)
        return wrong if self.weights is None else wrong[self.weights[wrong] > 0]

    @cached_property
    def confusion(self) -> Array:
        """K × K counts, with the true class down the rows and the predicted one across."""
        n_classes = len(self.classes)
        check_memory(8.0 * n_classes**2, "The confusion matrix", "Use recall and precision.")
        cells = self.truth.astype(np.intp) * n_classes + self.index
        return np.bincount(cells, self.weights, n_classes**2).reshape(n_classes, n_classes)

    @property
    def accuracy(self) -> float:
        """The share of rows that were predicted rightly."""
        actual, _, right = self._margins
        return float(right.sum() / actual.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy, widened where errors cluster in groups."""
        (n, z), p = self._effective_size(), self.accuracy
        middle, margin = p + z * z / (2 * n), z * (p * (1 - p) / n + (z / (2 * n)) ** 2) ** 0.5
        low, high = ((middle + side * margin) / (1 + z * z / n) for side in (-1, 1))
        return float(np.clip(low, 0, p)), float(np.clip(high, p, 1))

    @property
    def recall(self) -> Array:
        """The share of each class's rows that were found: the producer's accuracy."""
        return _fractions(self._margins[2], self._margins[0])

    @property
    def precision(self) -> Array:
        """The share of each class's predictions that were right, or NaN: the user's accuracy."""
        return _fractions(self._margins[2], self._margins[1])

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the recalls."""
        return float(np.nanmean(self.recall))

    @property
    def kappa(self) -> float:
        """Cohen's κ = (accuracy − chance) / (1 − chance), with chance from the two margins."""
        actual, predicted, _ = self._margins
        chance = float((actual / actual.sum()) @ (predicted / predicted.sum()))
        return (self.accuracy - chance) / (1 - chance) if chance < 1 else 0.0

    @property
    def kappa_z(self) -> float:
        """κ in units of its standard error if predictions were unrelated to the truth (Fleiss)."""
        actual, predicted = (part / part.sum() for part in self._margins[:2])
        chance = float(actual @ predicted)
        n, _ = self._effective_size()
        variance = (chance + chance**2 - (actual * predicted) @ (actual + predicted)) / n
        return float((self.accuracy - chance) / variance**0.5) if variance > 1e-15 else 0.0

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"{self.scheme} of {self.n_rows:,} rows: accuracy {self.accuracy:.1%} "
            f"(95% interval {low:.1%} to {high:.1%}), balanced accuracy "
            f"{self.balanced_accuracy:.1%}, kappa {self.kappa:.3f}"
        )

    @cached_property
    def _hits(self) -> Array:
        hits = self.index == self.truth
        return np.asarray(hits if self.weights is None else hits * self.weights)

    @cached_property
    def _margins(self) -> tuple[Array, Array, Array]:
        """For each class: its rows, the predictions of it, and those that were right."""
        n_classes = len(self.classes)
        return (
            np.bincount(self.truth, self.weights, n_classes),
            np.bincount(self.index, self.weights, n_classes),
            np.bincount(self.truth, self._hits, n_classes),
        )

    def _effective_size(self) -> tuple[float, float]:
        """How many independent rows the predictions are worth, and the interval's quantile.

        With G groups, that is p(1 − p) over the variance of p between groups, and the quantile
        is Student's on G − 1 degrees of freedom (after Korn and Graubard). Where no error or no
        success shows how alike a group's rows are, each group counts as one row.
        """
        n, p = float(self.n_rows), self.accuracy
        if self.weights is not None:
            n = max(float(self.weights.sum()), n)
        if self.groups is None:
            return n, _NORMAL_QUANTILE
        from scipy.special import stdtrit

        sizes = np.bincount(self.groups, self.weights)
        count = max(2, int(np.count_nonzero(sizes)))
        if p in (0, 1):
            return count, _NORMAL_QUANTILE
        residuals = (np.bincount(self.groups, self._hits) - p * sizes) / sizes.sum()
        variance = max(count / (count - 1) * float(residuals @ residuals), p * (1 - p) / n)
        return p * (1 - p) / variance, float(stdtrit(count - 1, 0.975))


def _fractions(parts: Array, wholes: Array) -> Array:
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))
