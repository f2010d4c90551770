"""Sections on the data, and on how well it is classified."""

from functools import partial

import numpy as np

from discrim.data.matrix import Matrix
from discrim.errors import Unsupported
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
    columns_of,
)
from discrim.util.arrays import Array
from discrim.util.text import counted, quoted

#: With more classes, the plot has no regions, and a list of errors replaces the confusion matrix.
_MOST_DRAWN = 26
_LISTED_ROWS = 20
_ATYPICAL = 0.01


def data(context: ReportContext) -> Section:
    """What was used, and what was left out."""
    model, origin, n = context.model, context.origin, len(context.counted)
    source = f" of the column {quoted(origin.label)}" if origin.label else ""
    text = [
        f"{counted(n, origin.row)} of {counted(model.n_features, origin.feature)} were used, "
        f"in {counted(len(model.classes), 'class')}{source}."
    ]
    if context.group_counts is not None:
        groups = counted(context.group_counts[0], "training area" if origin.is_scene else "group")
        text.append(
            f"They form {groups}. Each is held out whole, since its {origin.row}s are not "
            "independent, and the intervals allow for that."
        )
    elif not context.independent:
        text.append(
            f"Some {origin.row}s are copies of others. Copies are held out together, and the "
            "intervals allow for them."
        )
    if n_incomplete := context.n_incomplete:
        text.append(
            f"Cells are missing in {counted(n_incomplete, origin.row)}. The tables and figures "
            "use their estimated values."
        )
    if context.test_indices is not None:
        text.append(
            f"Accuracy is measured on a random {counted(len(context.test_indices), origin.row)}."
        )
    values = {"rows": n, "features": model.features}
    return Section(text, values=values, points=origin.notes, folded=False)


def confusion(context: ReportContext) -> Section:
    """The confusion matrix, and each class's recall and precision."""
    result, classes = context.evaluation, context.model.classes
    if len(classes) <= _MOST_DRAWN:
        columns = [
            TableColumn("true \\ predicted", classes, "class"),
            *columns_of(classes, result.confusion, "count"),
        ]
        errors = ReportTable("matrix", columns, most_columns=len(columns))
    else:
        y_true, y_pred, counts = confusions(result)
        columns = [
            TableColumn("true", classes[y_true], "class"),
            TableColumn("predicted", classes[y_pred], "class"),
            TableColumn("errors", counts, "count"),
        ]
        errors = ReportTable("errors", columns, "The commonest errors.", most_rows=15)
    under = "" if result.priors is None else ", where the classes occur as the priors say"
    text = [
        f"Held-out predictions. Recall is the fraction of a class's {context.origin.row}s that "
        f"were found, and precision the fraction of its predictions that were right{under}."
    ]
    if context.origin.is_scene:
        text.append("They are also called the producer's and the user's accuracy.")
    return Section(text, [errors, _per_class(context)], folded=False)


def _per_class(context: ReportContext) -> ReportTable:
    result, model = context.evaluation, context.model
    n_classes = len(model.classes)
    counts = np.bincount(context.counted.y.values, minlength=n_classes)
    priors = model.priors if model.classifier.has("probabilities") else np.full(n_classes, np.nan)
    columns = [
        TableColumn("class", model.classes, "class"),
        TableColumn(f"{context.origin.row}s", counts, "count"),
        TableColumn("prior", priors, ".3f"),
        TableColumn("recall", result.recall, "percent"),
        TableColumn("precision", result.predictive_values, "percent"),
    ]
    if context.group_counts is not None:
        columns.insert(2, TableColumn(f"{context.origin.group}s", context.group_counts[1], "count"))
    caption = "The hardest first." if n_classes > MOST_ROWS else ""
    return ReportTable(
        "classes", columns, caption, preferred=np.argsort(result.recall, kind="stable")
    )


def picture(context: ReportContext) -> Section:
    """The model's regions, with the rows."""
    model, rows = context.model.without_preprocessing(), context.description.rows
    word = context.origin.row
    if model.classifier.has("gaussians") and not len(model.classifier.gaussians().used):
        raise Unsupported("Every feature is constant.")
    if len(model.classes) > _MOST_DRAWN:
        text = f"A sample of {word}s, by class. There are too many classes for regions."
        drawing = Picture("The classes on the canonical axes", partial(figures.cloud, model, rows))
        return Section([text], pictures=[drawing], folded=False)
    text = (
        f"The {word}s that the model was fitted to, and its regions. Fitted {word}s look better "
        f"separated than new ones will, the more so with many {context.origin.feature}s."
    )
    if model.n_features >= len(rows):
        text += f" With as many as here, fitted {word}s pile up on their class means."
    drawing = Picture("The classes and their regions", partial(figures.regions, model, rows))
    # Two classes have the histograms of their held-out probabilities instead.
    folded = len(model.classes) == 2 and context.evaluation.has_ranking
    return Section([text], pictures=[drawing], folded=folded)


def _row_columns(context: ReportContext, places: Array) -> list[TableColumn]:
    """The identifiers and classes of some held-out rows."""
    result, origin, test_indices = context.evaluation, context.origin, context.test_indices
    ids = origin.ids(places if test_indices is None else test_indices[places])
    return [
        TableColumn(origin.id_heading, ids, "text"),
        TableColumn("true", result.classes[result.y_true[places]], "class"),
        TableColumn("predicted", result.classes[result.index[places]], "class"),
    ]


def predictions(context: ReportContext) -> ReportTable:
    """Each row's held-out prediction."""
    result = context.evaluation
    columns = _row_columns(context, np.arange(len(result.y_true)))
    if result.posterior is not None:
        columns += columns_of([f"p_{label}" for label in result.classes], result.posterior, ".3f")
    if result.weights is not None:
        columns.append(TableColumn("weight", result.weights))
    if result.folds is not None:
        columns.append(TableColumn("fold", result.folds + 1, "count"))
    return ReportTable("predictions", columns)


def misclassified(context: ReportContext) -> Section:
    """The rows that were predicted wrongly when they were held out, the surest errors first."""
    result, row = context.evaluation, context.origin.row
    wrong = result.misclassified
    if not len(wrong):
        return Section([f"No {row} was misclassified when it was held out."], values={"count": 0})
    confidence = np.full(len(wrong), np.nan)
    if result.posterior is not None:
        confidence = result.posterior[wrong, result.index[wrong]]
    order = np.argsort(-confidence, kind="stable")
    columns = _row_columns(context, wrong[order])
    columns.append(TableColumn("probability", confidence[order], "percent"))
    among = counted(result.n_rows, row)
    text = (
        f"Wrong when held out: {len(wrong):,} of {among}. A confident error may be a wrong label."
    )
    table = ReportTable("list", columns, most_rows=_LISTED_ROWS)
    return Section([text], [table], {"count": len(wrong)})


def outliers(context: ReportContext) -> Section | None:
    """The rows that a robust fit left out, or that have a stray cell."""
    if not len(positions := context.model.outliers):
        return None
    origin, classes = context.origin, context.model.classes
    reason = "gave no weight to" if context.settings["robust"] else "found a stray cell in"
    text = (
        f"The fit {reason} {counted(len(positions), origin.row)}. The figures and the list of "
        f"atypical {origin.row}s leave those out, but every held-out measure counts them."
    )
    columns = [
        TableColumn(origin.id_heading, origin.ids(positions), "text"),
        TableColumn("class", classes[context.batch.y.values[positions]], "class"),
    ]
    table = ReportTable("list", columns, most_rows=_LISTED_ROWS)
    return Section([text], [table], {"count": len(positions)})


def atypical(context: ReportContext) -> Section:
    """The rows that lie far from their own class, by an unshrunk fit, whose level is exact."""
    positions, moments = context.numeric
    rows, model = context.description.rows, context.model
    if not (moments is context.moments and is_unregularized(model)):
        if (textbook := context.unregularized(moments, "qda", "lda")) is None:
            raise Unsupported("Its formula needs a covariance that can be estimated unshrunk.")
        model = textbook
    X = rows.X if moments is context.moments else Matrix(rows.X.dense()[:, positions])
    typicality = member_typicality(model.classifier.gaussians(), moments.sizes, X, rows.y.values)
    far = np.flatnonzero(typicality < _ATYPICAL)
    far = far[np.argsort(typicality[far], kind="stable")]
    text = (
        f"Far from their own class, with a typicality under {_ATYPICAL:.0%} by {model.method}: "
        f"{counted(len(far), context.origin.row)}. Gaussian classes would give about "
        f"{round(_ATYPICAL * np.isfinite(typicality).sum()):,} by chance."
    )
    ids = context.origin.ids(context.described[far])
    columns = [
        TableColumn(context.origin.id_heading, ids, "text"),
        TableColumn("class", model.classes[rows.y.values[far]], "class"),
        TableColumn("typicality", typicality[far], ".1e"),
    ]
    table = ReportTable("list", columns, most_rows=_LISTED_ROWS)
    return Section([text], [table], {"count": len(far)})
