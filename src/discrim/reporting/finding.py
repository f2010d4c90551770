"""The finding, in plain words."""

from typing import NamedTuple

import numpy as np

from discrim.evaluation.result import Evaluation
from discrim.inputs.arrays import Array
from discrim.inputs.errors import quoted
from discrim.methods.table import needs_tuning
from discrim.model.settings import Settings
from discrim.reporting.parts import counted, series, worded
from discrim.reporting.study import Study

#: Classes count as told apart once κ is this many standard errors above chance.
_CLEAR_OF_CHANCE = 2.58
#: Words for the lesser of accuracy and balanced accuracy, so that a missed rare class shows.
_DEGREES = ((0.97, "almost perfectly"), (0.9, "well"), (0.75, "fairly well"), (0, "only in part"))
_METHODS = {
    "minimum-distance": "the nearest class mean",
    "isotropic": "round classes of one size",
    "diagonal": "uncorrelated features, with one spread for all classes",
    "shrunken-centroids": "class means shrunk toward the overall mean",
    "naive-bayes": "uncorrelated features, with a spread for each class",
    "lda": "one covariance for all classes, so flat boundaries",
    "qda": "a covariance for each class, so curved boundaries",
    "rda": "each class's covariance blended with the pooled one",
    "least-squares": "flat boundaries of least squared error",
    "perceptron": "flat boundaries learned from mistakes",
}


class Finding(NamedTuple):
    """One sentence that answers the question, and those that support it."""

    verdict: str
    support: list[str]


def finding(study: Study) -> Finding:
    """How well the classes can be told apart, by which model and features, and where it fails."""
    result, row = study.evaluation, study.origin.row
    subject = f"The {counted(len(result.classes), 'class')}"
    low, high = (worded(end, "percent") for end in result.interval)
    support = [
        f"{worded(result.accuracy, 'percent')} of {row}s were classified correctly by a model that "
        f"had not seen them (95% interval {low} to {high}; {result.scheme}). Always naming the "
        f"largest class would get {worded(largest_share(result), 'percent')}.",
        _model(study.settings, study.model.settings),
    ]
    if result.kappa_z < _CLEAR_OF_CHANCE:
        return Finding(f"{subject} were not told apart clearly better than by chance.", support)
    level = min(result.accuracy, result.balanced_accuracy)
    degree = next(words for least, words in _DEGREES if level >= least)
    support += [*_weak_spot(result, row), *_strongest(study)]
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
    how = "Cross-validation chose" if needs_tuning(asked) else "The model is"
    return f"{how} {chosen}: {_METHODS[chosen.method]}."


def _weak_spot(result: Evaluation, row: str) -> list[str]:
    truth, called, _ = confusions(result)
    if not len(truth):
        return []
    worst = int(np.nanargmin(result.recall))
    rival = result.classes[called[np.argmax(truth == worst)]]
    return [
        f"Class {quoted(result.classes[worst])} is the hardest: "
        f"{worded(result.recall[worst], 'percent')} of its {row}s were found, and it was most "
        f"often taken for {quoted(rival)}."
    ]


def _strongest(study: Study) -> list[str]:
    if study.alone is None or len(study.alone.columns) < 2:
        return []
    count = min(3, len(study.alone.columns) - 1)
    clear = study.alone.columns[:count][study.alone.p[:count] * len(study.alone.p) < 0.05]
    return [f"The classes differ most in {series(study.names[clear])}."] if len(clear) else []
