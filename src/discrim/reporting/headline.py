"""The finding, in plain words."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from discrim.errors import Unsupported
from discrim.evaluation.result import Evaluation
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import percent, series
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.text import counted, quoted

#: Classes count as told apart once κ or the AUC is this many standard errors above chance.
_CLEAR_OF_CHANCE = 2.58
#: Words for the balanced accuracy under equal priors, which the classes' sizes do not affect.
_DEGREES = ((0.97, "almost perfectly"), (0.9, "well"), (0.75, "fairly well"), (0, "only in part"))


class Finding(NamedTuple):
    """One sentence that answers the question, and the paragraphs that support it."""

    verdict: str
    support: list[str]


def headline(context: ReportContext, linearity: str | None) -> Finding:
    """How well the classes can be told apart, by which model and features, and where it fails."""
    result = context.evaluation
    subject = f"The {counted(len(result.classes), 'class')}"
    measured = [_accuracy(context), *_ranking(result), *_under_priors_and_costs(context)]
    model = [_model(context.settings, context.model.settings), *_cutoff(context)]
    if max(result.kappa_z, result.auc_z if result.has_ranking else 0) < _CLEAR_OF_CHANCE:
        verdict = f"{subject} were not told apart clearly better than by chance."
        return Finding(verdict, [" ".join(measured), " ".join(model)])
    degree = next(words for least, words in _DEGREES if _separation(context) >= least)
    model += [*filter(None, [linearity]), *_strongest(context)]
    if context.misses_rare_class:
        support = [_rare_class(context), " ".join(measured), " ".join(model)]
    else:
        support = [" ".join([*measured, *_weak_spot(context)]), " ".join(model)]
    return Finding(f"{subject} can be told apart {degree}.", support)


def _separation(context: ReportContext) -> float:
    """The balanced accuracy that the model would have under equal priors and costs."""
    result, priors = context.evaluation, context.model.priors
    if result.posterior is None:
        return result.balanced_accuracy
    likelihoods = result.posterior / np.where(priors > 0, priors, 1)
    return replace(result, index=likelihoods.argmax(axis=1)).balanced_accuracy


def _accuracy(context: ReportContext) -> str:
    result = context.evaluation
    sizes, (low, high) = np.bincount(result.y_true, result.weights), result.interval
    return (
        f"{percent(result.accuracy)} of {context.origin.row}s were classified correctly by a model "
        f"that had not seen them (95% interval {percent(low)} to {percent(high)}; "
        f"{result.scheme}). Always naming the largest class would get "
        f"{percent(sizes.max() / sizes.sum())}."
    )


def _ranking(result: Evaluation) -> list[str]:
    if len(result.classes) > 2 or not result.has_ranking:
        return []
    low, high = result.auc_interval
    return [f"The AUC is {result.auc:.3f} ({low:.3f} to {high:.3f}), where chance gives 0.5."]


def _under_priors_and_costs(context: ReportContext) -> list[str]:
    result, sentences = context.evaluation, []
    if result.priors is not None:
        accuracy = 1 - replace(result, costs=None).expected_cost
        sentences.append(
            f"Where the classes occur as the priors say, the accuracy would be {percent(accuracy)}."
        )
    if result.costs is not None:
        shares = np.bincount(result.y_true, result.population_weights, len(result.classes))
        constant = (shares @ result.costs).min() / shares.sum()
        sentences.append(
            f"The expected cost of a decision is {result.expected_cost:,.4g}, against "
            f"{constant:,.4g} for always naming the cheapest class."
        )
    return sentences


def _cutoff(context: ReportContext) -> list[str]:
    if (found := context.cutoff) is None:
        return []
    return [
        f"It calls a {context.origin.row} {quoted(found.positive)} above a probability of "
        f"{found.threshold:.3g}, for a sensitivity of {percent(found.sensitivity)} and a "
        f"specificity of {percent(found.specificity)}."
    ]


def _rare_class(context: ReportContext) -> str:
    found, rows = context.diagnosis, f"{context.origin.row}s"
    assert found is not None
    text = (
        f"The rarer class {quoted(found.positive)} is mostly missed: the model finds "
        f"{percent(found.sensitivity)} of its {rows}."
    )
    with suppress(Unsupported):
        other = context.evaluation.cutoff(positive=found.positive)
        if other.sensitivity > found.sensitivity:
            text += (
                f" A cutoff of {other.threshold:.2g} on its probability would find "
                f"{percent(other.sensitivity)}, and wrongly flag {percent(1 - other.specificity)} "
                f"of the other {rows}."
            )
    return text


def confusions(result: Evaluation) -> tuple[Array, Array, Array]:
    """True class, predicted class and count of each kind of error, the commonest first."""
    wrong, n_classes = result.misclassified, len(result.classes)
    cells = result.y_true[wrong].astype(np.int64) * n_classes + result.index[wrong]
    cells, kinds = np.unique(cells, return_inverse=True)
    counts = np.bincount(kinds, None if result.weights is None else result.weights[wrong])
    order = np.argsort(-counts, kind="stable")
    return cells[order] // n_classes, cells[order] % n_classes, counts[order]


def _model(asked: Settings, chosen: Settings) -> str:
    how = "Cross-validation chose" if asked.spec.tune and asked != chosen else "The model is"
    return f"{how} {chosen}: {chosen.spec.description}."


def _weak_spot(context: ReportContext) -> list[str]:
    result, row = context.evaluation, context.origin.row
    y_true, y_pred, _ = confusions(result)
    if not len(y_true) or len(result.classes) == 2:
        return []
    worst = int(np.nanargmin(result.recall))
    rival = result.classes[y_pred[np.argmax(y_true == worst)]]
    return [
        f"Class {quoted(result.classes[worst])} is the hardest: "
        f"{percent(result.recall[worst])} of its {row}s were found, and it was "
        f"most often taken for {quoted(rival)}."
    ]


def _strongest(context: ReportContext) -> list[str]:
    if (tests := context.univariate_tests) is None or len(tests.columns) < 2:
        return []
    count = min(3, len(tests.columns) - 1)
    clear = tests.columns[:count][tests.p[:count] * len(tests.p) < 0.05]
    return [f"The classes differ most in {series(context.names[clear])}."] if len(clear) else []
