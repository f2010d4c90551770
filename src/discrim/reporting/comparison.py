"""The report's model beside the classical rules, and whether a curved boundary gains anything."""

from typing import Any

import numpy as np

from discrim.evaluation.intervals import IntervalEstimate
from discrim.evaluation.result import Evaluation
from discrim.evaluation.roc import mean_over_classes
from discrim.reporting.context import ReportContext, is_unregularized
from discrim.reporting.parts import ReportTable, Section, TableColumn, percent

_CLASSICAL = ("minimum-distance", "diagonal", "naive-bayes", "lda", "qda")
_LINEAR = ("minimum-distance", "diagonal", "lda")
_FLEXIBLE = "flexible"
_IN_REMOTE_SENSING = {"lda": "Mahalanobis", "qda": "maximum likelihood"}
#: The most rows, features and classes at which `flexible` is cross-validated as a rival.
_MOST_ROWS, _MOST_FEATURES, _MOST_CLASSES = 10_000, 400, 30
#: With fewer rows than this for each class, the comparison could show nothing.
_FEWEST_IN_CLASS = 10
#: A gain is clear at this many standard errors. There are two measures, so it is the 1% level.
_CLEAR_GAIN = 2.58
#: Linear rules do as well if the gain in accuracy is surely less than this.
_SMALL_GAIN = 0.03
#: A lesser gain in AUC is of no practical use, however clear.
_LEAST_AUC_GAIN = 0.01


def models(context: ReportContext) -> Section:
    """Held-out measures of the report's own method and its rivals."""
    asked, own = context.settings, context.model.settings
    name = str(own) if asked.method == own.method else f"{asked}, which chose {own}"
    results = {name: context.evaluation}
    is_linear = context.model.classifier.score_rule.linear() is not None
    linear = [context.evaluation] if is_linear else []
    text = ["Each model is evaluated on rows that it did not see. The first is this report's."]
    if asked.spec.tune:
        text.append("It was tuned anew inside each fold, so its accuracy allows for the tuning.")
    for method in _CLASSICAL:
        if (settings := context.rival_settings(method)) is None:
            text.append(f"{method} is passed over: it is too costly for data of this size.")
        elif settings != asked:
            results[_rival_name(context, method)] = result = context.evaluate(settings)
            if method in _LINEAR:
                linear.append(result)
    flexible = context.evaluation if own.method == _FLEXIBLE else _flexible_rival(context)
    if flexible is None:
        return Section(text, [_table(results)], {"linearity": None})
    if flexible is not context.evaluation:
        results[_FLEXIBLE] = flexible
    return Section(text, [_table(results)], {"linearity": _linearity(flexible, linear, results)})


def _flexible_rival(context: ReportContext) -> Evaluation | None:
    n, (n_classes, d) = len(context.counted), context.candidates.means.shape
    affordable = n <= _MOST_ROWS and d <= _MOST_FEATURES and n_classes <= _MOST_CLASSES
    if not affordable or n < _FEWEST_IN_CLASS * n_classes or context.univariate_tests is None:
        return None
    settings = context.rival_settings(_FLEXIBLE)
    return None if settings is None else context.evaluate(settings)


def _linearity(
    flexible: Evaluation, linear: list[Evaluation], results: dict[str, Evaluation]
) -> dict[str, Any]:
    """Paired comparisons: of `flexible` with all the others, and of curved with linear rules."""
    others = [result for result in results.values() if result is not flexible]
    straight = max(linear, key=lambda result: result.accuracy)
    curved = [result for result in results.values() if result not in linear and result.has_ranking]
    gain = _gain_in_accuracy(flexible, straight)
    ours, theirs = f"an accuracy of {percent(straight.accuracy)}", percent(flexible.accuracy)
    if len(flexible.classes) == 2:
        best = max(result.auc for result in linear if result.has_ranking)
        ours, theirs = f"an AUC of {best:.3f}", f"{flexible.auc:.3f}"
    figures = f"the best linear rule has {ours}, and the method flexible {theirs}"
    if clear := _advantage(flexible, others):
        verdict = "flexible"
        sentence = (
            "The method flexible, whose boundaries can take any shape, is clearly better than "
            f"every linear or quadratic rule here: {clear}."
        )
    elif clear := next(filter(None, (_advantage(result, linear) for result in curved)), None):
        verdict = "curved"
        sentence = f"A curved boundary is clearly better than a straight one here: {clear}."
    elif gain.high < _SMALL_GAIN:
        verdict = "linear"
        sentence = f"A straight boundary does as well as a curved one: {figures}."
    else:
        verdict = "undecided"
        sentence = f"A curved boundary is not clearly better than a straight one: {figures}."
    return {"verdict": verdict, "gain": gain._asdict(), "sentence": sentence}


def _gain_in_accuracy(first: Evaluation, second: Evaluation, z: float = 0) -> IntervalEstimate:
    """With a paired interval: at 95%, or of z standard errors."""
    gains = (first.index == first.y_true).astype(float) - (second.index == second.y_true)
    error = first.design.variance(gains, np.zeros_like(first.y_true)) ** 0.5
    gain, margin = first.accuracy - second.accuracy, max(z, first.design.quantile) * error
    return IntervalEstimate(gain, gain - margin, gain + margin)


def _advantage(candidate: Evaluation, rivals: list[Evaluation]) -> str | None:
    """The figures, if it is clearly better than all the rivals in accuracy or in AUC."""
    best = max(rivals, key=lambda result: result.accuracy)
    # Merely naming the largest class more often is no advantage.
    is_balanced = candidate.balanced_accuracy >= best.balanced_accuracy
    if is_balanced and _gain_in_accuracy(candidate, best, _CLEAR_GAIN).low > 0:
        return f"an accuracy of {percent(candidate.accuracy)} against {percent(best.accuracy)}"
    if not (ranked := [result for result in rivals if result.has_ranking]):
        return None
    best = max(ranked, key=lambda result: result.auc)
    gains = candidate.placements - best.placements
    gain, variance = mean_over_classes(gains, candidate.y_true, candidate.design)
    if gain > max(_CLEAR_GAIN * variance**0.5, _LEAST_AUC_GAIN):
        return f"an AUC of {candidate.auc:.3f} against {best.auc:.3f}"
    return None


def _rival_name(context: ReportContext, method: str) -> str:
    if method not in _IN_REMOTE_SENSING or (model := context.textbook(method)) is None:
        return method
    remarks = [_IN_REMOTE_SENSING[method]] if context.origin.is_scene else []
    if not is_unregularized(model):
        remarks.append("regularized")
    return f"{method} ({', '.join(remarks)})" if remarks else method


def _table(results: dict[str, Evaluation]) -> ReportTable:
    found = list(results.values())
    low, high = zip(*(result.interval for result in found), strict=True)

    def ranked(measure: str) -> list[float | None]:
        return [getattr(result, measure) if result.has_ranking else None for result in found]

    columns = [
        TableColumn("model", list(results), "text"),
        TableColumn("accuracy", [result.accuracy for result in found], "percent"),
        TableColumn("95% from", low, "percent"),
        TableColumn("to", high, "percent"),
        TableColumn("balanced", [result.balanced_accuracy for result in found], "percent"),
        TableColumn("kappa", [result.kappa for result in found], "z.3f"),
        TableColumn("AUC", ranked("auc"), ".3f"),
        TableColumn("log loss", ranked("log_loss"), ".3f"),
    ]
    if found[0].costs is not None:
        columns.append(TableColumn("expected cost", [result.expected_cost for result in found]))
    schemes = [result.scheme.replace(" cross-validation", "") for result in found]
    columns.append(TableColumn("held out by", schemes, "text"))
    caption = "Picking the best of these afterward would flatter it. Mind the intervals."
    return ReportTable("comparison", columns, caption, marked=0)
