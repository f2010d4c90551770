"""`report`: from labeled rows to a Report."""

from dataclasses import replace
from typing import Any

import numpy as np

from discrim.data.dataset import Origin, labeled_rows
from discrim.data.labels import as_labels
from discrim.errors import DataError, Note, Unsupported, warn
from discrim.evaluation.diagnosis import CutoffCriterion, check_one_criterion
from discrim.evaluation.held_out import rows_in_memory
from discrim.evaluation.validation import check_folds
from discrim.fitting.request import FitRequest, method_and_labels
from discrim.preprocessing.missing import dropped_rows_note, is_incomplete
from discrim.registry import one_of, real
from discrim.reporting import performance
from discrim.reporting.context import ReportContext
from discrim.reporting.document import Report
from discrim.reporting.headline import headline
from discrim.reporting.parts import Section
from discrim.reporting.sections import SECTIONS
from discrim.util.arrays import library_of


def report(
    X: Any,
    y: Any = None,
    method: str = "auto",
    *,
    priors: Any = None,
    costs: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    ids: Any = None,
    positive: Any = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    cutoff: float | str | None = None,
    folds: int = 5,
    seed: int = 0,
    title: str = "Discriminant analysis",
    **options: Any,
) -> Report:
    """Fit a model, evaluate it on held-out rows beside others, and describe how the classes differ.

    Parameters
    ----------
    X, y, method, priors, costs, sample_weight
        As for `fit`. A `Table` or `Areas` brings its own labels, groups and identifiers, and
        its notes on what was left out.
    groups : array-like of shape (n_samples,), optional
        Labels of rows that are not independent. Each group is held out whole.
    ids : array-like of shape (n_samples,), optional
        A name for each row. The default is a pandas frame's index, or positions from 0.
    positive : label, optional
        Of two classes, the one to detect. The default is as for `Evaluation.roc`.
    sensitivity, specificity : float, optional
        Choose the cutoff that gives at least this much of one. The model then decides by it.
    cutoff : "youden" or float, optional
        Choose the cutoff with the greatest Youden's index, or take this probability.
    folds : int, default 5
        How many, where leave-one-out has no closed form or there are groups.
    seed : int, default 0
        Seeds the folds, and the method if it takes a seed.
    title : str, default "Discriminant analysis"
        The heading of the page.
    **options
        As for `fit`.

    Returns
    -------
    Report
        The findings, as text, as data and as a web page.

    Examples
    --------
    >>> report = discrim.report(X, y, "lda")
    >>> report.finding.verdict
    'The 3 classes can be told apart almost perfectly.'
    """
    check_folds(folds, seed)
    y, method = method_and_labels(y, method)
    criterion = _criterion(costs, sensitivity, specificity, cutoff)
    rows = labeled_rows(X, y, sample_weight, groups)
    request = FitRequest.of(rows, method, priors, options, costs).seeded(seed)
    n_rows, origin = len(rows_in_memory(request.source)), request.origin
    if ids is not None:
        origin = _identified(origin, "id", ids, n_rows)
    elif library_of(X) == "pandas":
        origin = _identified(origin, "index", X.index, n_rows)
    request = request._replace(origin=origin)
    if request.settings["missing"] == "drop":
        request = _without_incomplete_rows(request)
    return _assembled(
        title, ReportContext(request, folds, seed, priors is not None, positive, criterion)
    )


def _without_incomplete_rows(request: FitRequest) -> FitRequest:
    """Dropping them first keeps every table to the same rows, under their own identifiers."""
    rows, origin = rows_in_memory(request.source), request.origin
    kept = np.flatnonzero(~is_incomplete(rows))
    if len(kept) == len(rows):
        return request
    note = dropped_rows_note(len(rows) - len(kept), origin.row)
    renumbered = replace(origin, ids=lambda i: origin.ids(kept[i]), notes=[*origin.notes, note])
    return request._replace(source=rows[kept], origin=renumbered)


def _criterion(
    costs: Any, sensitivity: Any, specificity: Any, cutoff: Any
) -> dict[str, Any] | None:
    """The keywords of `Evaluation.cutoff`, or None if the costs or the default rule decide."""
    given = {
        "costs": costs,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "cutoff": cutoff,
    }
    names = [name for name, value in given.items() if value is not None]
    check_one_criterion(names)
    if not names or costs is not None:
        return None
    if cutoff is not None:
        cutoff = one_of("youden", otherwise=real("a probability", 1e-300, 1)).checked(
            "cutoff", cutoff
        )
    threshold = None if cutoff == "youden" else cutoff
    return CutoffCriterion(sensitivity, specificity, threshold).checked()._asdict()


def _assembled(title: str, context: ReportContext) -> Report:
    model, result = context.model, context.evaluation
    if context.positive is not None:
        result.diagnosis(context.positive)  # An error here is the caller's, and no omitted section.
    notes = tuple(dict.fromkeys([*model.notes, *result.data_notes]))
    sections = {name: part for name in SECTIONS if (part := _section(name, context)) is not None}
    compared = sections["models"]
    linearity = compared.values["linearity"] if isinstance(compared, Section) else None
    finding = headline(context, linearity and linearity["sentence"])
    warn(notes)
    predictions = performance.predictions(context)
    return Report(title, finding, model, result, notes, sections, context.cutoff, predictions)


def _section(name: str, context: ReportContext) -> Section | str | None:
    try:
        return SECTIONS[name].make(context)
    except Unsupported as reason:
        return Note("omitted-section", *reason.args)


def _identified(origin: Origin, heading: str, ids: Any, n: int) -> Origin:
    names = as_labels(np.asarray(ids), "ids").decoded()
    if len(names) != n:
        raise DataError(f"X has {n:,} rows, but ids has {len(names):,}. Give one for each row.")
    return replace(origin, id_heading=heading, ids=names.take)
