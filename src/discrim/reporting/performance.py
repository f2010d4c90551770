"""Sections on the data, and on how well it is classified."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from discrim.engine.encoding import encode
from discrim.evaluation.result import Evaluation
from discrim.evaluation.statistics import member_typicality
from discrim.inputs.errors import DataError, quoted
from discrim.methods.table import needs_tuning
from discrim.reporting import figures
from discrim.reporting.finding import confusions
from discrim.reporting.parts import MOST_ROWS, Column, Picture, Section, Table, counted, worded
from discrim.reporting.study import Study

_RIVALS = ("minimum-distance", "diagonal", "naive-bayes", "lda", "qda")
_IN_REMOTE_SENSING = {"lda": "Mahalanobis", "qda": "maximum likelihood"}
#: With more classes, the plot has no regions, and a list of errors replaces the confusion matrix.
_MOST_DRAWN = 26
_LISTED_ROWS = 20
_ATYPICAL = 0.01


def data(study: Study) -> Section:
    """What was used, and what was left out."""
    model, origin, n = study.model, study.origin, int(study.moments.counts.sum())
    source = f" of the column {quoted(origin.label)}" if origin.label else ""
    text = [
        f"{counted(n, origin.row)} of {counted(model.n_features, origin.feature)} were used, "
        f"in {counted(len(model.classes), 'class')}{source}."
    ]
    if study.group_counts is not None:
        groups = counted(study.group_counts[0], "training area" if origin.is_scene else "group")
        text.append(
            f"They form {groups}. Each is held out whole, since its {origin.row}s are not "
            "independent. The report's p-values assume that they are, so discount them."
        )
    if study.judged is not None:
        text.append(f"Accuracy is measured on a random {counted(len(study.judged), origin.row)}.")
    values = {"rows": n, "features": model.features}
    return Section(text, values=values, points=origin.notes)


def models(study: Study) -> Section:
    """The report's own method beside the textbook ones."""
    tuned, own = needs_tuning(study.settings), study.model.settings
    rows = [_standing(f"{study.settings}, which chose {own}" if tuned else own, study.evaluation)]
    text = ["Each model is judged on rows that it did not see. The first is this report's."]
    if tuned:
        text.append("It was chosen anew inside each fold, so its accuracy allows for the choice.")
    for method in _RIVALS:
        if (settings := study.plain_settings(method)) is None:
            text.append(f"{method} is passed over: it is too costly for data of this size.")
        elif settings != study.settings:
            rows.append(_standing(_rival_name(study, method), study.evaluate(settings)))
    columns = [
        Column("model", "text"), Column("accuracy", "percent"), Column("95% from", "percent"),
        Column("to", "percent"), Column("balanced", "percent"), Column("kappa", ".3f"),
        Column("judged by", "text"),
    ]  # fmt: skip
    caption = "Picking the best of these afterward would flatter it. Mind the intervals."
    return Section(text, [replace(Table.of("comparison", caption, columns, rows), marked=0)])


def _rival_name(study: Study, method: str) -> str:
    model = study.textbook(method)
    if method not in _IN_REMOTE_SENSING or model is None or model.gaussians is None:
        return method
    remarks = [_IN_REMOTE_SENSING[method]] * study.origin.is_scene
    remarks += ["regularized"] * (model.gaussians.dof is None)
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


def confusion(study: Study) -> Section:
    """The confusion matrix, and each class's recall and precision."""
    result, classes = study.evaluation, study.model.classes
    if len(classes) <= _MOST_DRAWN:
        columns = [Column("true \\ predicted", "class"), *(Column(c, "count") for c in classes)]
        rows = ([label, *counts] for label, counts in zip(classes, result.confusion, strict=True))
        errors = Table.of("matrix", "", columns, rows)
    else:
        truth, called, counts = confusions(result)
        columns = [Column("true", "class"), Column("predicted", "class"), Column("errors", "count")]
        pairs = zip(classes[truth], classes[called], counts, strict=True)
        errors = Table.of("errors", "The commonest errors.", columns, pairs, len(counts), 15)
    text = [
        f"Held-out predictions. Recall is the share of a class's {study.origin.row}s that were "
        "found, and precision the share of its predictions that were right."
    ]
    if study.origin.is_scene:
        text.append("They are also called the producer's and the user's accuracy.")
    return Section(text, [errors, _per_class(study)])


def _per_class(study: Study) -> Table:
    result, model = study.evaluation, study.model
    many = len(model.classes) > MOST_ROWS
    order = np.argsort(result.recall, kind="stable") if many else slice(None)
    priors = model.priors if model.gaussians else np.full(len(model.classes), np.nan)
    parts = [model.classes, study.moments.counts, priors, result.recall, result.precision]
    columns = [
        Column("class", "class"), Column(f"{study.origin.row}s", "count"), Column("prior", ".3f"),
        Column("recall", "percent"), Column("precision", "percent"),
    ]  # fmt: skip
    if study.group_counts is not None:
        parts.insert(2, study.group_counts[1])
        columns.insert(2, Column("areas" if study.origin.is_scene else "groups", "count"))
    rows = zip(*(part[order] for part in parts), strict=True)
    return Table.of("classes", "The hardest first." * many, columns, rows, len(model.classes))


def picture(study: Study) -> Section:
    """The model's regions, with the rows."""
    gaussians, rows = study.model.gaussians, study.counted
    if gaussians is not None and not len(gaussians.used):
        raise DataError("Every feature is constant.")
    if len(study.model.classes) > _MOST_DRAWN:
        text = f"A sample of {study.origin.row}s, by class. There are too many classes for regions."
        draw = partial(figures.cloud, study.model, rows.X, encode(rows.y, rows.X).codes)
        return Section([text], picture=Picture("The classes on the canonical axes", draw))
    text = (
        f"The {study.origin.row}s that the model was fitted to, and its regions. Fitted "
        f"{study.origin.row}s look better separated than new ones will, the more so with many "
        f"{study.origin.feature}s."
    )
    if study.model.n_features >= len(rows):
        text += f" With as many as here, fitted {study.origin.row}s pile up on their class means."
    draw = partial(figures.regions, study.model, rows.X, rows.y)
    return Section([text], picture=Picture("The classes and the regions of the model", draw))


def misclassified(study: Study) -> Section:
    """The rows that were predicted wrongly when they were held out, the surest errors first."""
    result, row = study.evaluation, study.origin.row
    wrong = result.misclassified
    if not len(wrong):
        return Section([f"No {row} was misclassified when it was held out."], values={"count": 0})
    sure = np.full(len(wrong), np.nan)
    if result.posterior is not None:
        sure = result.posterior[wrong, result.index[wrong]]
    order = np.argsort(-sure, kind="stable")[:_LISTED_ROWS]
    first, classes = wrong[order], result.classes
    ids = study.origin.ids(study.rows(first))
    rows = zip(
        ids, classes[result.truth[first]], classes[result.index[first]], sure[order], strict=True
    )
    columns = [
        Column(study.origin.id_heading, "text"), Column("true", "class"),
        Column("predicted", "class"), Column("probability", "percent"),
    ]  # fmt: skip
    among = counted(result.n_rows, row)
    text = f"Wrong when held out: {len(wrong):,} of {among}. A sure error may be a wrong label."
    table = Table.of("list", "", columns, rows, len(wrong))
    return Section([text], [table], {"count": len(wrong)})


def atypical(study: Study) -> Section:
    """The rows that lie far from their own class, by an unshrunk fit, whose level is exact."""
    fits = (study.model, study.textbook("qda"), study.textbook("lda"))
    exact = (fit for fit in fits if fit and fit.gaussians and fit.gaussians.dof is not None)
    if (model := next(exact, None)) is None or model.gaussians is None:
        raise DataError("Its formula needs a covariance that can be estimated without shrinkage.")
    result, X = study.evaluation, study.batch.X
    X = X if study.judged is None else X.take(study.judged)
    chances = member_typicality(model.gaussians, study.moments.sizes, X, result.truth)
    if result.weights is not None:
        chances[result.weights == 0] = np.nan
    far = np.flatnonzero(chances < _ATYPICAL)
    first = far[np.argsort(chances[far], kind="stable")[:_LISTED_ROWS]]
    text = (
        f"Far from their own class, with a typicality under {_ATYPICAL:.0%} by {model.method}: "
        f"{counted(len(far), study.origin.row)}. Gaussian classes would give about "
        f"{worded(round(_ATYPICAL * np.isfinite(chances).sum()), 'count')} by chance."
    )
    columns = [
        Column(study.origin.id_heading, "text"),
        Column("class", "class"),
        Column("typicality", ".2g"),
    ]
    ids = study.origin.ids(study.rows(first))
    rows = zip(ids, result.classes[result.truth[first]], chances[first], strict=True)
    return Section([text], [Table.of("list", "", columns, rows, len(far))], {"count": len(far)})
