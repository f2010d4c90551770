"""Two classes as a diagnostic test: its accuracy, and the choice of a cutoff."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from discrim.errors import DataError, Keyword, Unsupported
from discrim.evaluation.intervals import SampleDesign, predictive_value
from discrim.evaluation.roc import RocCurve, roc_curve
from discrim.registry import real
from discrim.util.arrays import Array
from discrim.util.records import Frozen
from discrim.util.text import aligned, quoted

#: The measures of a test, by attribute and in words.
MEASURES = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
_PROPORTION = real("above 0 and at most 1", 1e-300, 1)
#: Sums of weights meet a required rate only to within rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Frozen):
    """The held-out accuracy of a rule that calls each row positive or negative.

    Examples
    --------
    >>> found = discrim.leave_one_out(X[50:], y[50:], "lda").diagnosis(positive="virginica")
    >>> found.sensitivity, found.specificity
    (0.98, 0.96)
    """

    #: The label of the positive class.
    positive: Any
    #: The probability of that class: its prior if priors were given, else its proportion.
    prevalence: float
    sensitivity: float
    specificity: float
    #: The positive and negative predictive values at that prevalence. NaN if no row is called so.
    ppv: float
    npv: float
    #: The 95% interval of each of those four measures, by name.
    intervals: dict[str, tuple[float, float]]

    def __repr__(self) -> str:
        rows = [
            [words, *(f"{value:.1%}" for value in (getattr(self, name), *self.intervals[name]))]
            for name, words in MEASURES.items()
        ]
        head = f"positive class {quoted(self.positive)}, prevalence {self.prevalence:.1%}"
        return "\n".join([head, *aligned([["measure", "value", "95% from", "to"], *rows])])


@dataclass(frozen=True, eq=False, repr=False)
class Cutoff(Diagnosis):
    """A threshold on the positive class's probability, and the `Diagnosis` that it gives.

    Examples
    --------
    >>> cutoff = discrim.leave_one_out(X[50:], y[50:], "lda").cutoff(threshold=0.2)
    >>> cutoff.costs
    array([[0. , 0.2],
           [0.8, 0. ]])
    """

    #: A row is called positive if its probability exceeds this.
    threshold: float
    #: The costs under which a model decides by this threshold. Pass them to `Model.with_costs`.
    costs: Array
    #: The position among the classes of each row's call, by a threshold chosen without its fold.
    index: Array

    def __repr__(self) -> str:
        return f"cutoff {self.threshold:.4g}, {super().__repr__()}"


def diagnostic_measures(
    is_positive: Array, called: Array, design: SampleDesign, prior: float | None
) -> dict[str, Any]:
    """The fields of a `Diagnosis` but its label. Without a prior, the rows show the prevalence."""
    positives, negatives = design.within(is_positive), design.within(~is_positive)
    found = {
        "sensitivity": positives.proportion(called[is_positive]),
        "specificity": negatives.proportion(~called[~is_positive]),
    }
    if prior is None:
        prior = design.proportion(is_positive).value
        found["ppv"] = design.within(called).proportion(is_positive[called])
        found["npv"] = design.within(~called).proportion(~is_positive[~called])
    else:
        false_positives = negatives.proportion(called[~is_positive])
        false_negatives = positives.proportion(~called[is_positive])
        found["ppv"] = predictive_value(prior, found["sensitivity"], false_positives)
        found["npv"] = predictive_value(1 - prior, found["specificity"], false_negatives)
    values = {name: estimate.value for name, estimate in found.items()}
    intervals = {name: (estimate.low, estimate.high) for name, estimate in found.items()}
    return {"prevalence": prior, **values, "intervals": intervals}


class CutoffCriterion(NamedTuple):
    """What a cutoff must achieve. With every field None, the greatest Youden's index."""

    sensitivity: float | None = None
    specificity: float | None = None
    threshold: float | None = None

    def checked(self) -> "CutoffCriterion":
        """This criterion, or a refusal if it is out of range or asks for two things."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        check_one_criterion(list(given))
        return CutoffCriterion(**{name: _PROPORTION.checked(name, v) for name, v in given.items()})

    def choose(self, roc: RocCurve) -> float:
        """The threshold of a curve. A required rate is met with the best other rate."""
        if self.threshold is not None:
            return self.threshold
        allowed = np.ones(len(roc.tpr), dtype=bool)
        merit = roc.tpr - roc.fpr
        if self.sensitivity is not None:
            allowed, merit = roc.tpr >= self.sensitivity - _ROUNDING, -roc.fpr
        elif self.specificity is not None:
            allowed, merit = 1 - roc.fpr >= self.specificity - _ROUNDING, roc.tpr
        best = np.flatnonzero(allowed & (merit >= merit[allowed].max() - _ROUNDING))
        return float(roc.thresholds[best[np.argmax((roc.tpr - roc.fpr)[best])]])


def check_one_criterion(names: list[str]) -> None:
    """Refuse two arguments that each set the cutoff."""
    if len(names) > 1:
        raise DataError(
            Keyword(names[0]), " and ", Keyword(names[1]), " each set the cutoff. Give one."
        )


def cross_fitted_calls(
    criterion: CutoffCriterion,
    probabilities: Array,
    is_positive: Array,
    weights: Array,
    folds: Array,
) -> Array:
    """Whether each row is called positive, by the threshold that the other folds choose."""
    if criterion.threshold is not None:
        return probabilities > criterion.threshold
    called = np.empty(len(folds), dtype=bool)
    for fold in np.unique(folds):
        held = folds == fold
        others = np.where(held, 0, weights)
        if not (others[is_positive].any() and others[~is_positive].any()):
            raise Unsupported("A cutoff needs rows of each class in at least two folds.")
        threshold = criterion.choose(roc_curve(probabilities, is_positive, others))
        called[held] = (probabilities[held] > threshold) | (threshold == 0)
    return called


def threshold_costs(threshold: float, positive: int) -> Array:
    """The costs under which the class at this position is chosen above the threshold."""
    costs = np.zeros((2, 2))
    costs[1 - positive, positive], costs[positive, 1 - positive] = threshold, 1 - threshold
    return costs


def costs_threshold(costs: Array, positive: int) -> float:
    """The probability above which calling the class at this position costs least."""
    regrets = costs[[0, 1], [1, 0]] - costs.diagonal()
    if regrets.min() <= 0:
        raise DataError("For a cutoff, each kind of error must cost more than the right answer.")
    return float(regrets[1 - positive] / regrets.sum())
