"""Held-out predictions, and the measures of agreement that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discrim.data.labels import class_positions
from discrim.errors import Note, Unsupported
from discrim.evaluation.diagnosis import (
    Cutoff,
    CutoffCriterion,
    Diagnosis,
    check_one_criterion,
    costs_threshold,
    cross_fitted_calls,
    diagnostic_measures,
    threshold_costs,
)
from discrim.evaluation.intervals import SampleDesign
from discrim.evaluation.roc import (
    PrecisionRecallCurve,
    RocCurve,
    area_under_curve,
    placement_values,
    precision_recall_curve,
    roc_curve,
    z_against_chance,
)
from discrim.model.priors import as_costs
from discrim.resampling.splitter import dealt_folds
from discrim.resampling.strata import with_class_totals
from discrim.util.arrays import Array
from discrim.util.limits import check_memory
from discrim.util.records import Frozen

#: After leave-one-out, a cutoff is chosen without each of this many folds in turn.
_CUTOFF_FOLDS = 10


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
    y_true: Array
    #: The position in `classes` of each row's predicted class.
    index: Array
    #: The n × K held-out probabilities, or None for a rule that has none.
    posterior: Array | None
    weights: Array | None = None
    #: Each row's group, or set of copies, numbered from 0. None if the rows are independent.
    groups: Array | None = None
    #: The fold in which each row was held out. None for leave-one-out.
    folds: Array | None = None
    #: The positions of the columns that each fold selected, if it was asked to.
    selected: tuple[Array, ...] = ()
    #: The warnings about all the rows, and those that only fits to some folds raised.
    data_notes: tuple[Note, ...] = ()
    fold_notes: tuple[Note, ...] = ()
    #: The priors, if some were given. Predictive values, losses and costs are measured under them.
    priors: Array | None = None
    #: The costs under which the rows were decided, with the true class down the rows.
    costs: Array | None = None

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
        return len(self.y_true) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def misclassified(self) -> Array:
        """The numbers, from 0, of the rows that were predicted wrongly, but for weights of 0."""
        wrong = np.flatnonzero(self.index != self.y_true)
        return wrong if self.weights is None else wrong[self.weights[wrong] > 0]

    @cached_property
    def confusion(self) -> Array:
        """K × K counts, with the true class down the rows and the predicted one across."""
        n_classes = len(self.classes)
        check_memory(8.0 * n_classes**2, "The confusion matrix", "Use recall and precision.")
        cells = self.y_true.astype(np.intp) * n_classes + self.index
        return np.bincount(cells, self.weights, n_classes**2).reshape(n_classes, n_classes)

    @property
    def accuracy(self) -> float:
        """The fraction of the rows that were classified correctly."""
        actual, _, right = self._margins
        return float(right.sum() / actual.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy, widened where errors cluster in groups."""
        return self.design.proportion(self.index == self.y_true)[1:]

    @property
    def recall(self) -> Array:
        """The share of each class's rows that were found: the producer's accuracy."""
        return _fractions(self._margins[2], self._margins[0])

    @property
    def precision(self) -> Array:
        """The share of each class's predictions that were right, or NaN: the user's accuracy."""
        return _fractions(self._margins[2], self._margins[1])

    @property
    def predictive_values(self) -> Array:
        """The precision of each class where the classes occur by the `priors`."""
        weights, n_classes = self.population_weights, len(self.classes)
        right = np.where(self.index == self.y_true, weights, 0)
        return _fractions(*(np.bincount(self.index, part, n_classes) for part in (right, weights)))

    @property
    def expected_cost(self) -> float:
        """The mean cost of a decision, under the `priors`. Without `costs`, an error costs 1."""
        if self.costs is None:
            return self._expectation(self.index != self.y_true)
        return self._expectation(self.costs[self.y_true, self.index])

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
        n, _ = self.design.effective_size(self.index == self.y_true)
        variance = (chance + chance**2 - (actual * predicted) @ (actual + predicted)) / n
        return float((self.accuracy - chance) / variance**0.5) if variance > 1e-15 else 0.0

    @property
    def auc(self) -> float:
        """The area under the ROC curve. For more classes, Hand and Till's mean over their pairs."""
        return area_under_curve(self.placements, self.y_true, self.design).value

    @property
    def auc_interval(self) -> tuple[float, float]:
        """DeLong's 95% interval for the AUC, widened where rows cluster in groups."""
        return area_under_curve(self.placements, self.y_true, self.design)[1:]

    @property
    def auc_z(self) -> float:
        """How many standard errors the AUC lies above ½, which is chance."""
        return z_against_chance(self.placements, self.y_true, self.design)

    @property
    def log_loss(self) -> float:
        """The mean of −ln P(true class), under the `priors`. P is taken as at least 2.2e-16."""
        own = self._probabilities("log loss")[np.arange(len(self.y_true)), self.y_true]
        return self._expectation(-np.log(np.maximum(own, np.finfo(np.float64).eps)))

    @property
    def brier(self) -> float:
        """The mean squared error of the probabilities, under the `priors`.

        As in scikit-learn, it is that of one class if there are two, and else the sum over all.
        """
        posterior = self._probabilities("Brier score")
        own = posterior[np.arange(len(self.y_true)), self.y_true]
        total = self._expectation(np.vecdot(posterior, posterior) - 2 * own + 1)
        return total / 2 if len(self.classes) == 2 else total

    def roc(self, positive: Any = None) -> RocCurve:
        """Compute the ROC curve of the held-out probabilities.

        Parameters
        ----------
        positive : label, optional
            The class to detect, against all the others. Of two classes the default is 1 or True
            if they are 0 and 1 or Boolean, and else the rarer one.

        Returns
        -------
        fpr, tpr, thresholds : ndarray
            1 − specificity and sensitivity, if rows above each threshold are called positive.

        Examples
        --------
        >>> fpr, tpr, thresholds = discrim.leave_one_out(X[50:], y[50:], "lda").roc()
        >>> print(np.trapezoid(tpr, fpr).round(4))
        0.9948
        """
        k = self._positive(positive)
        probabilities = self._probabilities("ROC curve")[:, k]
        return roc_curve(probabilities, self.y_true == k, self.design.weights)

    def precision_recall(self, positive: Any = None) -> PrecisionRecallCurve:
        """Compute the precision–recall curve of the held-out probabilities, under the `priors`.

        Parameters
        ----------
        positive : label, optional
            As for `roc`.

        Returns
        -------
        precision, recall, thresholds : ndarray
            In order of falling threshold.

        Examples
        --------
        >>> curve = discrim.leave_one_out(X[50:], y[50:], "lda").precision_recall()
        >>> print(curve.precision[-1].round(3), curve.recall[-1])
        0.5 1.0
        """
        k = self._positive(positive)
        prevalence = self._expectation(self.y_true == k)
        weights = self.population_weights if 0 < prevalence < 1 else self.design.weights
        curve = roc_curve(self._probabilities("curve")[:, k], self.y_true == k, weights)
        return precision_recall_curve(curve, prevalence)

    def diagnosis(self, positive: Any = None) -> Diagnosis:
        """Measure the held-out predictions of two classes as a diagnostic test.

        Parameters
        ----------
        positive : label, optional
            As for `roc`.

        Returns
        -------
        Diagnosis
            Sensitivity, specificity, and predictive values under the `priors`, with intervals.

        Examples
        --------
        >>> result = discrim.leave_one_out(X[50:], y[50:], "lda", priors=[0.95, 0.05])
        >>> result.diagnosis("virginica").prevalence
        0.05
        """
        self._require_two_classes("A diagnosis")
        k = self._positive(positive)
        return Diagnosis(**self._diagnosis(k, self.index == k))

    def cutoff(
        self,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        costs: Any = None,
        threshold: float | None = None,
        positive: Any = None,
    ) -> Cutoff:
        """Choose a cutoff for two classes. The default has the greatest Youden's index.

        The threshold is chosen from all the held-out probabilities. Its measures allow for that
        choice: each fold is called by a threshold that was chosen from the other folds' rows.

        Parameters
        ----------
        sensitivity, specificity : float, optional
            The least value of one of them, at which the other is maximized.
        costs : array-like of shape (2, 2), optional
            Minimize the expected cost, as `Model.with_costs` does.
        threshold : float, optional
            Take this probability as the cutoff.
        positive : label, optional
            As for `roc`.

        Returns
        -------
        Cutoff
            The threshold and its measures. ``model.with_costs(cutoff.costs)`` decides by it.

        Examples
        --------
        >>> cutoff = discrim.leave_one_out(X[50:], y[50:], "lda").cutoff(sensitivity=0.9)
        >>> model = discrim.fit(X[50:], y[50:], "lda").with_costs(cutoff.costs)
        >>> model.predict(X[-1:]).tolist()
        ['virginica']
        """
        self._require_two_classes("A cutoff")
        k = self._positive(positive)
        criterion = CutoffCriterion(sensitivity, specificity, threshold).checked()
        if costs is not None:
            check_one_criterion(["costs", *(n for n, v in criterion._asdict().items() if v)])
            criterion = CutoffCriterion(threshold=costs_threshold(as_costs(costs, self.classes), k))
        rows = self._probabilities("cutoff")[:, k], self.y_true == k, self.design.weights
        called = cross_fitted_calls(criterion, *rows, self._cutoff_folds())
        chosen = criterion.choose(roc_curve(*rows))
        return Cutoff(
            **self._diagnosis(k, called),
            threshold=chosen,
            costs=threshold_costs(chosen, k),
            index=np.where(called, k, 1 - k),
        )

    def __repr__(self) -> str:
        low, high = self.interval
        cost = "" if self.costs is None else f", expected cost {self.expected_cost:.4g}"
        return (
            f"{self.scheme} of {self.n_rows:,} rows: accuracy {self.accuracy:.1%} "
            f"(95% interval {low:.1%} to {high:.1%}), balanced accuracy "
            f"{self.balanced_accuracy:.1%}, kappa {self.kappa:.3f}{cost}"
        )

    # What follows serves the rest of the package.

    @cached_property
    def design(self) -> SampleDesign:
        """The rows' weights and groups, from which intervals follow."""
        weights = np.ones(len(self.y_true)) if self.weights is None else self.weights
        return SampleDesign(weights, self.groups)

    @cached_property
    def population_weights(self) -> Array:
        """Weights of the rows under which the classes occur by the `priors`."""
        if self.priors is None:
            return self.design.weights
        return with_class_totals(self.design.weights, self.y_true, self.priors)

    @cached_property
    def placements(self) -> Array:
        """Each row's contribution to the AUC."""
        if np.count_nonzero(self._margins[0]) < 2:
            raise Unsupported("The AUC needs held-out rows of two classes.")
        return placement_values(self._probabilities("AUC"), self.y_true, self.design.weights)

    @property
    def has_ranking(self) -> bool:
        """Whether there are probabilities, and rows of two classes for them to rank."""
        return self.posterior is not None and int(np.count_nonzero(self._margins[0])) > 1

    def _probabilities(self, purpose: str) -> Array:
        if self.posterior is None:
            raise Unsupported(
                f"This rule has no probabilities, so it has no {purpose}. "
                "Use a Gaussian method such as lda."
            )
        return self.posterior

    def _require_two_classes(self, subject: str) -> None:
        if len(self.classes) != 2:
            raise Unsupported(f"{subject} needs two classes, and there are {len(self.classes):,}.")

    def _positive(self, label: Any) -> int:
        """The position of the positive class."""
        sizes = self._margins[0]
        if label is not None:
            k = int(class_positions(self.classes, [label])[0])
        elif len(self.classes) != 2:
            raise Unsupported(f"Of {len(self.classes):,} classes, name the one that is positive.")
        else:
            k = 1 if self.classes.tolist() == [0, 1] or sizes[1] <= sizes[0] else 0
        if not 0 < sizes[k] < sizes.sum():
            raise Unsupported("The held-out rows must include the positive class and another.")
        return k

    def _expectation(self, values: Array) -> float:
        return float(np.average(values, weights=self.population_weights))

    def _diagnosis(self, k: int, called: Array) -> dict[str, Any]:
        prior = None if self.priors is None else float(self.priors[k])
        measures = diagnostic_measures(self.y_true == k, called, self.design, prior)
        return {"positive": self.classes.tolist()[k], **measures}

    def _cutoff_folds(self) -> Array:
        """The folds, or else each class's groups or rows dealt among a few."""
        if self.folds is not None:
            return self.folds
        units = np.arange(len(self.y_true)) if self.groups is None else self.groups
        _, first, units = np.unique(units, return_index=True, return_inverse=True)
        return np.asarray(dealt_folds(self.y_true[first], _CUTOFF_FOLDS)[units])

    @cached_property
    def _margins(self) -> tuple[Array, Array, Array]:
        """For each class: its rows, the predictions of it, and those that were right."""
        n_classes, right = len(self.classes), self.index == self.y_true
        return (
            np.bincount(self.y_true, self.weights, n_classes),
            np.bincount(self.index, self.weights, n_classes),
            np.bincount(self.y_true, np.where(right, self.design.weights, 0), n_classes),
        )


def _fractions(parts: Array, wholes: Array) -> Array:
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))
