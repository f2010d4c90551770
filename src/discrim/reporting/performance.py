"""Sections on the data, and on how well it is classified."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from discrim.backends.encoding import encode
from discrim.errors import Unsupported
from discrim.evaluation.result import Evaluation
from discrim.evaluation.statistics import member_typicality
from discrim.reporting import figures
from discrim.reporting.context import ReportContext, is_unregularized
from discrim.reporting.headline import confusions
from discrim.reporting.parts import (
    MOST_ROWS,
    Picture,
    ReportTable,
    Section,
    TableColumn,
    format_value,
)
from discrim.util.text import counted, quoted

_RIVALS = ("minimum-distance", "diagonal", "naive-bayes", "lda", "qda")
_IN_REMOTE_SENSING = {"lda": "Mahalanobis", "qda": "maximum likelihood"}
#: With more classes, the plot has no regions, and a list of errors replaces the confusion matrix.
_MOST_DRAWN = 26
_LISTED_ROWS = 20
_ATYPICAL = 0.01


def data(context: ReportContext) -> Section:
    """What was used, and what was left out."""
    model, origin, n = context.model, context.origin, int(context.moments.counts.sum())
    source = f" of the column {quoted(origin.label)}" if origin.label else ""
    text = [
        f"{counted(n, origin.row)} of {counted(model.n_features, origin.feature)} were used, "
        f"in {counted(len(model.classes), 'class')}{source}."
    ]
    if context.group_counts is not None:
        groups = counted(context.group_counts[0], "training area" if origin.is_scene else "group")
        text.append(
            f"They form {groups}. Each is held out whole, since its {origin.row}s are not "
            "independent. The report's p-values assume that they are, so discount them."
        )
    if context.test_indices is not None:
        text.append(
            f"Accuracy is measured on a random {counted(len(context.test_indices), origin.row)}."
        )
    values = {"rows": n, "features": model.features}
    return Section(text, values=values, points=origin.notes)


def models(context: ReportContext) -> Section:
    """The report's own method beside the textbook ones."""
    tuned, own = context.settings.spec.tune, context.model.settings
    rows = [
        _standing(f"{context.settings}, which chose {own}" if tuned else own, context.evaluation)
    ]
    text = ["Each model is judged on rows that it did not see. The first is this report's."]
    if tuned:
        text.append("It was chosen anew inside each fold, so its accuracy allows for the choice.")
    for method in _RIVALS:
        if (settings := context.plain_settings(method)) is None:
            text.append(f"{method} is passed over: it is too costly for data of this size.")
        elif settings != context.settings:
            rows.append(_standing(_rival_name(context, method), context.evaluate(settings)))
    columns = [
        TableColumn("model", "text"),
        TableColumn("accuracy", "percent"),
        TableColumn("95% from", "percent"),
        TableColumn("to", "percent"),
        TableColumn("balanced", "percent"),
        TableColumn("kappa", ".3f"),
        TableColumn("judged by", "text"),
    ]
    caption = "Picking the best of these afterward would flatter it. Mind the intervals."
    return Section(text, [replace(ReportTable.of("comparison", caption, columns, rows), marked=0)])


def _rival_name(context: ReportContext, method: str) -> str:
    model = context.textbook(method)
    if method not in _IN_REMOTE_SENSING or model is None:
        return method
    remarks = [_IN_REMOTE_SENSING[method]] if context.origin.is_scene else []
    if not is_unregularized(model):
        remarks.append("regularized")
    return f"{method} ({', '.join(remarks)})" if remarks else method


def _standing(name: object, result: Evaluation) -> list[Any]:
    scheme = result.scheme.replace(" cross-validation", "")
    return [
        str(name),
        result.accuracy,
        *result.interval,
        result.balanced_accuracy,
        result.kappa,
        scheme,
    ]


def confusion(context: ReportContext) -> Section:
    """The confusion matrix, and each class's recall and precision."""
    result, classes = context.evaluation, context.model.classes
    if len(classes) <= _MOST_DRAWN:
        columns = [
            TableColumn("true \\ predicted", "class"),
            *(TableColumn(c, "count") for c in classes),
        ]
        rows = ([label, *counts] for label, counts in zip(classes, result.confusion, strict=True))
        errors = ReportTable.of("matrix", "", columns, rows)
    else:
        y_true, y_pred, counts = confusions(result)
        columns = [
            TableColumn("true", "class"),
            TableColumn("predicted", "class"),
            TableColumn("errors", "count"),
        ]
        pairs = zip(classes[y_true], classes[y_pred], counts, strict=True)
        errors = ReportTable.of("errors", "The commonest errors.", columns, pairs, len(counts), 15)
    text = [
        f"Held-out predictions. Recall is the share of a class's {context.origin.row}s that were "
        "found, and precision the share of its predictions that were right."
    ]
    if context.origin.is_scene:
        text.append("They are also y_pred the producer's and the user's accuracy.")
    return Section(text, [errors, _per_class(context)])


def _per_class(context: ReportContext) -> ReportTable:
    result, model = context.evaluation, context.model
    many = len(model.classes) > MOST_ROWS
    order = np.argsort(result.recall, kind="stable") if many else slice(None)
    priors = (
        model.priors
        if model.classifier.has("probabilities")
        else np.full(len(model.classes), np.nan)
    )
    parts = [model.classes, context.moments.counts, priors, result.recall, result.precision]
    columns = [
        TableColumn("class", "class"),
        TableColumn(f"{context.origin.row}s", "count"),
        TableColumn("prior", ".3f"),
        TableColumn("recall", "percent"),
        TableColumn("precision", "percent"),
    ]
    if context.group_counts is not None:
        parts.insert(2, context.group_counts[1])
        columns.insert(2, TableColumn("areas" if context.origin.is_scene else "groups", "count"))
    rows = zip(*(part[order] for part in parts), strict=True)
    return ReportTable.of("classes", "The hardest first." * many, columns, rows, len(model.classes))


def picture(context: ReportContext) -> Section:
    """The model's regions, with the rows."""
    classifier, rows = context.model.classifier, context.counted
    if classifier.has("gaussians") and not len(classifier.gaussians().used):
        raise Unsupported("Every feature is constant.")
    if len(context.model.classes) > _MOST_DRAWN:
        text = (
            f"A sample of {context.origin.row}s, by class. There are too many classes for regions."
        )
        draw = partial(figures.cloud, context.model, rows.X, encode(rows.y, rows.X).codes)
        return Section([text], picture=Picture("The classes on the canonical axes", draw))
    text = (
        f"The {context.origin.row}s that the model was fitted to, and its regions. Fitted "
        f"{context.origin.row}s look better separated than new ones will, the more so with many "
        f"{context.origin.feature}s."
    )
    if context.model.n_features >= len(rows):
        text += f" With as many as here, fitted {context.origin.row}s pile up on their class means."
    draw = partial(figures.regions, context.model, rows.X, rows.y)
    return Section([text], picture=Picture("The classes and the regions of the model", draw))


def misclassified(context: ReportContext) -> Section:
    """The rows that were predicted wrongly when they were held out, the surest errors first."""
    result, row = context.evaluation, context.origin.row
    wrong = result.misclassified
    if not len(wrong):
        return Section([f"No {row} was misclassified when it was held out."], values={"count": 0})
    sure = np.full(len(wrong), np.nan)
    if result.posterior is not None:
        sure = result.posterior[wrong, result.index[wrong]]
    order = np.argsort(-sure, kind="stable")[:_LISTED_ROWS]
    first, classes = wrong[order], result.classes
    ids = context.origin.ids(context.rows(first))
    rows = zip(
        ids, classes[result.truth[first]], classes[result.index[first]], sure[order], strict=True
    )
    columns = [
        TableColumn(context.origin.id_heading, "text"),
        TableColumn("true", "class"),
        TableColumn("predicted", "class"),
        TableColumn("probability", "percent"),
    ]
    among = counted(result.n_rows, row)
    text = f"Wrong when held out: {len(wrong):,} of {among}. A sure error may be a wrong label."
    table = ReportTable.of("list", "", columns, rows, len(wrong))
    return Section([text], [table], {"count": len(wrong)})


def atypical(context: ReportContext) -> Section:
    """The rows that lie far from their own class, by an unshrunk fit, whose level is exact."""
    own = is_unregularized(context.model) and not context.model.preprocess
    if (model := context.model if own else context.unregularized("qda", "lda")) is None:
        raise Unsupported("Its formula needs a covariance that can be estimated without shrinkage.")
    result, X = context.evaluation, context.batch.X
    X = X if context.test_indices is None else X.take(context.test_indices)
    typicality = member_typicality(
        model.classifier.gaussians(), context.moments.sizes, X, result.truth
    )
    if result.weights is not None:
        typicality[result.weights == 0] = np.nan
    far = np.flatnonzero(typicality < _ATYPICAL)
    first = far[np.argsort(typicality[far], kind="stable")[:_LISTED_ROWS]]
    text = (
        f"Far from their own class, with a typicality under {_ATYPICAL:.0%} by {model.method}: "
        f"{counted(len(far), context.origin.row)}. Gaussian classes would give about "
        f"{format_value(round(_ATYPICAL * np.isfinite(typicality).sum()), 'count')} by chance."
    )
    columns = [
        TableColumn(context.origin.id_heading, "text"),
        TableColumn("class", "class"),
        TableColumn("typicality", ".2g"),
    ]
    ids = context.origin.ids(context.rows(first))
    rows = zip(ids, result.classes[result.truth[first]], typicality[first], strict=True)
    return Section(
        [text], [ReportTable.of("list", "", columns, rows, len(far))], {"count": len(far)}
    )
