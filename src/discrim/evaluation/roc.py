"""How well probabilities rank the rows: ROC and precision–recall curves, and the AUC."""

from typing import NamedTuple

import numpy as np

from discrim.evaluation.intervals import IntervalEstimate, SampleDesign, wilson
from discrim.util.arrays import Array


class RocCurve(NamedTuple):
    """The rates of calling a row positive when its probability exceeds each threshold."""

    #: 1 − specificity, from 0 to 1.
    fpr: Array
    #: The sensitivity.
    tpr: Array
    #: From 1, which calls no row positive, to 0, which calls all. The others lie midway between
    #: neighboring probabilities.
    thresholds: Array


class PrecisionRecallCurve(NamedTuple):
    """The positive predictive value and the sensitivity at each threshold that calls some row."""

    precision: Array
    recall: Array
    thresholds: Array


def roc_curve(probabilities: Array, is_positive: Array, weights: Array) -> RocCurve:
    """The curve of rows that include both classes."""
    counted = weights > 0
    values, ranks = np.unique(probabilities[counted], return_inverse=True)

    def rates(members: Array) -> Array:
        running = np.bincount(ranks, np.where(members, weights, 0)[counted])[::-1].cumsum()
        return np.append(0, running / running[-1])

    # Between neighboring floats the midpoint may round up, and so fail to lie below the greater.
    middles = np.minimum((values[1:] + values[:-1]) / 2, np.nextafter(values[1:], 0))
    thresholds = np.concatenate([[1], middles[::-1], [0]])
    return RocCurve(rates(~is_positive), rates(is_positive), thresholds)


def precision_recall_curve(roc: RocCurve, prevalence: float) -> PrecisionRecallCurve:
    """The same thresholds, in a population where this fraction of the rows is positive."""
    true, false = prevalence * roc.tpr[1:], (1 - prevalence) * roc.fpr[1:]
    with np.errstate(invalid="ignore"):
        return PrecisionRecallCurve(true / (true + false), roc.tpr[1:], roc.thresholds[1:])


def placement_values(posterior: Array, y_true: Array, weights: Array) -> Array:
    """For each row, the fraction of its pairs with other classes' rows that are ranked rightly.

    Ties count a half, and every other class counts equally. The mean of the class means is Hand
    and Till's AUC, and the variance within classes gives DeLong's standard error.
    """
    totals = np.bincount(y_true, weights, posterior.shape[1])
    present = np.flatnonzero(totals)
    shares = weights / np.where(totals > 0, totals, 1)[y_true]
    # The two columns of two classes rank the rows alike.
    columns = present[1:] if posterior.shape[1] == 2 else present
    placements = np.zeros(len(y_true))
    for k in columns:
        ranks, members = np.unique(posterior[:, k], return_inverse=True)[1], y_true == k
        own = np.bincount(ranks, np.where(members, shares, 0))
        others = np.bincount(ranks, np.where(members, 0, shares))
        others_below = others.cumsum() - others / 2
        own_above = own[::-1].cumsum()[::-1] - own / 2
        placements += np.where(members, others_below[ranks], own_above[ranks])
    return placements if len(columns) == 1 else placements / (2 * (len(present) - 1))


def mean_over_classes(values: Array, y_true: Array, design: SampleDesign) -> tuple[float, float]:
    """The mean of the class means of placement values, or of their differences, and its variance.

    Each pair of rows enters the placement values of both, hence the factor of 2.
    """
    totals = np.bincount(y_true, design.weights)
    means = np.bincount(y_true, design.weights * values)[totals > 0] / totals[totals > 0]
    return float(means.mean()), design.variance(values, y_true) * (2 / len(means)) ** 2


def area_under_curve(placements: Array, y_true: Array, design: SampleDesign) -> IntervalEstimate:
    """The AUC with DeLong's interval, in Obuchowski's form if there are groups.

    Perfect separation makes that variance zero. The interval is then Wilson's, for as many
    disjoint pairs as the smallest class can form.
    """
    area, variance = mean_over_classes(placements, y_true, design)
    area = min(round(area, 14), 1.0)
    if variance < 1e-24:
        return wilson(area, float(_class_sizes(y_true, design).min()))
    margin = design.quantile * variance**0.5
    return IntervalEstimate(area, max(area - margin, 0.0), min(area + margin, 1.0))


def z_against_chance(placements: Array, y_true: Array, design: SampleDesign) -> float:
    """AUC − ½ in standard errors: DeLong's, or those of random ranks if they are greater."""
    area, variance = mean_over_classes(placements, y_true, design)
    sizes = _class_sizes(y_true, design)
    of_random_ranks = (1 / (12 * sizes)).sum() * (2 / len(sizes)) ** 2
    return float((area - 0.5) / np.sqrt(max(variance, of_random_ranks)))


def _class_sizes(y_true: Array, design: SampleDesign) -> Array:
    """The number of independent observations of each class that has any."""
    sizes = np.array([design.within(y_true == k).n_independent for k in np.unique(y_true)])
    return np.asarray(sizes[sizes > 0])
