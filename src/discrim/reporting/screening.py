"""Sections on the held-out probabilities, and on two classes as a diagnostic test."""

from functools import partial

from discrim.evaluation.diagnosis import MEASURES, Diagnosis
from discrim.reporting import curves
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import Picture, ReportTable, Section, TableColumn, percent
from discrim.util.text import quoted

_SMALL = (3.9, 3.5)
#: The cutoffs that show the trade-off, from the most specific to the most sensitive.
_ALTERNATIVES: tuple[dict[str, float], ...] = (
    {"specificity": 0.95},
    {"specificity": 0.9},
    {},
    {"sensitivity": 0.8},
    {"sensitivity": 0.9},
    {"sensitivity": 0.95},
)


def diagnosis(context: ReportContext) -> Section | None:
    """Sensitivity, specificity and predictive values, with the scores and their ROC curve."""
    if (found := context.diagnosis) is None:
        return None
    result, rows, positive = context.evaluation, f"{context.origin.row}s", quoted(found.positive)
    source = "as in this data" if result.priors is None else "as the priors say"
    text = [
        f"Class {positive} counts as positive. Sensitivity is the fraction of its {rows} that "
        "were found, and specificity that of the others that were rightly called negative. A "
        "predictive value is the probability that a call is right, where "
        f"{percent(found.prevalence)} of {rows} are {positive}, {source}."
    ]
    low, high = zip(*(found.intervals[name] for name in MEASURES), strict=True)
    columns = [
        TableColumn("measure", list(MEASURES.values()), "text"),
        TableColumn("value", [getattr(found, name) for name in MEASURES], "percent"),
        TableColumn("95% from", low, "percent"),
        TableColumn("to", high, "percent"),
    ]
    values = {name: getattr(found, name) for name in ("positive", "prevalence", *MEASURES)}
    values |= {"intervals": found.intervals, "cutoff": context.threshold}
    pictures = []
    if result.has_ranking:
        histograms = partial(curves.score_histograms, result, found.positive, context.threshold)
        pictures = [
            Picture("The held-out probabilities of each class", histograms, _SMALL),
            Picture("The ROC curve", partial(curves.roc, result, found), _SMALL),
        ]
    return Section(text, [ReportTable("measures", columns)], values, pictures, folded=False)


def cutoffs(context: ReportContext) -> Section | None:
    """What other cutoffs would gain in sensitivity, and lose in specificity."""
    own, result = context.diagnosis, context.evaluation
    if own is None or not result.has_ranking:
        return None
    names, thresholds = ["this model's"], [context.threshold]
    found: list[Diagnosis] = [own]
    for criterion in _ALTERNATIVES:
        found.append(cutoff := result.cutoff(positive=own.positive, **criterion))
        names.append(next((f"{k} {v:.0%}" for k, v in criterion.items()), "Youden's index"))
        thresholds.append(cutoff.threshold)
    columns = [TableColumn("chosen for", names, "text"), TableColumn("cutoff", thresholds, ".3f")]
    for name, heading in zip(MEASURES, ["sensitivity", "specificity", "PPV", "NPV"], strict=True):
        columns.append(TableColumn(heading, [getattr(each, name) for each in found], "percent"))
    text = [
        f"A {context.origin.row} is called {quoted(own.positive)} if its probability exceeds the "
        "cutoff. A lower cutoff finds more of them, and raises more false alarms. Each fold was "
        "called by a cutoff chosen without it, so a target may be missed slightly. PPV and NPV are "
        "the predictive values. A report that is asked for one of these cutoffs gives its model."
    ]
    table = ReportTable("trade_off", columns, marked=0)
    return Section(text, [table], folded=not (context.misses_rare_class or context.cutoff))


def probabilities(context: ReportContext) -> Section | None:
    """The AUC and the losses, with a calibration plot."""
    result, found = context.evaluation, context.diagnosis
    if not result.has_ranking:
        return None
    low, high = result.auc_interval
    over = "" if len(result.classes) == 2 else ", averaged over pairs of classes,"
    text = [
        f"The AUC{over} is {result.auc:.3f} (DeLong's 95% interval {low:.3f} to {high:.3f}): 0.5 "
        f"is chance, and 1 a perfect ranking. The log loss is {result.log_loss:.3f} and the Brier "
        f"score {result.brier:.3f}; lower is better. Where the calibration curve follows the "
        "diagonal, the probabilities can be taken at face value."
    ]
    calibration = partial(curves.calibration, result, found and found.positive)
    pictures = [Picture("Observed frequency against held-out probability", calibration, _SMALL)]
    if found is not None:
        draw = partial(curves.precision_recall, result, found)
        pictures.append(Picture("The precision–recall curve", draw, _SMALL))
    return Section(text, pictures=pictures)
