"""The finding, in plain words."""

from typing import NamedTuple

import numpy as np

from discrim.evaluation.result import Evaluation
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import format_value, series
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.text import counted, quoted

#: Classes count as told apart once κ is this many standard errors above chance.
_CLEAR_OF_CHANCE = 2.58
#: Words for the lesser of accuracy and balanced accuracy, so that a missed rare class shows.
_DEGREES = ((0.97, "almost perfectly"), (0.9, "well"), (0.75, "fairly well"), (0, "only in part"))


class Finding(NamedTuple):
    """One sentence that answers the question, and those that support it."""

    verdict: str
    support: list[str]


def headline(context: ReportContext) -> Finding:
    """How well the classes can be told apart, by which model and features, and where it fails."""
    result, row = context.evaluation, context.origin.row
    subject = f"The {counted(len(result.classes), 'class')}"
    low, high = (format_value(end, "percent") for end in result.interval)
    support = [
        f"{format_value(result.accuracy, 'percent')} of {row}s were classified correctly by a "
        f"model that had not seen them (95% interval {low} to {high}; {result.scheme}). "
        "Always naming the "
        f"largest class would get {format_value(largest_share(result), 'percent')}.",
        _model(context.settings, context.model.settings),
    ]
    if result.kappa_z < _CLEAR_OF_CHANCE:
        return Finding(f"{subject} were not told apart clearly better than by chance.", support)
    level = min(result.accuracy, result.balanced_accuracy)
    degree = next(words for least, words in _DEGREES if level >= least)
    support += [*_weak_spot(result, row), *_strongest(context)]
    return Finding(f"{subject} can be told apart {degree}.", support)


def largest_share(result: Evaluation) -> float:
    """The accuracy of always naming the largest class."""
    sizes = np.bincount(result.truth, result.weights)
    return float(sizes.max() / sizes.sum())


def confusions(result: Evaluation) -> tuple[Array, Array, Array]:
    """True class, predicted class and count of each kind of error, the commonest first."""
    wrong, n_classes = result.misclassified, len(result.classes)
    cells = result.truth[wrong].astype(np.int64) * n_classes + result.index[wrong]
    cells, kinds = np.unique(cells, return_inverse=True)
    counts = np.bincount(kinds, None if result.weights is None else result.weights[wrong])
    order = np.argsort(-counts, kind="stable")
    return cells[order] // n_classes, cells[order] % n_classes, counts[order]


def _model(asked: Settings, chosen: Settings) -> str:
    how = "Cross-validation chose" if asked.spec.tune else "The model is"
    return f"{how} {chosen}: {chosen.spec.description}."


def _weak_spot(result: Evaluation, row: str) -> list[str]:
    y_true, y_pred, _ = confusions(result)
    if not len(y_true):
        return []
    worst = int(np.nanargmin(result.recall))
    rival = result.classes[y_pred[np.argmax(y_true == worst)]]
    return [
        f"Class {quoted(result.classes[worst])} is the hardest: "
        f"{format_value(result.recall[worst], 'percent')} of its {row}s were found, and it was "
        f"most often taken for {quoted(rival)}."
    ]


def _strongest(context: ReportContext) -> list[str]:
    if context.univariate_tests is None or len(context.univariate_tests.columns) < 2:
        return []
    count = min(3, len(context.univariate_tests.columns) - 1)
    clear = context.univariate_tests.columns[:count][
        context.univariate_tests.p[:count] * len(context.univariate_tests.p) < 0.05
    ]
    return [f"The classes differ most in {series(context.names[clear])}."] if len(clear) else []
