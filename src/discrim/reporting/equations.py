"""Sections on the canonical axes and classification functions, as SPSS and SAS print them."""

from functools import partial
from typing import Any

import numpy as np

from discrim.densities.base import Discriminants
from discrim.errors import Unsupported
from discrim.evaluation.statistics import CanonicalAnalysis, canonical_analysis
from discrim.model.model import Model
from discrim.preprocessing.rescaling import PowerTransform
from discrim.reporting import figures
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import (
    MOST_ACROSS,
    Picture,
    ReportTable,
    Section,
    TableColumn,
    columns_of,
    decimal_format,
    format_value,
    p_is,
)
from discrim.util.arrays import Array
from discrim.util.text import quoted

#: The most terms of an equation on the page.
_MOST_TERMS = 120
#: Rounding the printed coefficients changes a score by no more than this.
_SCORE_ERROR = 1e-3
#: Sums of terms beyond this lose those decimals in float64.
_GREATEST_TERMS = 1e11
_POWER_PARAMETERS = ("origin", "unit", "mean", "deviation")


def canonical(context: ReportContext) -> Section:
    """Wilks' Λ, and the canonical axes with their standardized and structure coefficients."""
    found = canonical_analysis(context.moments)
    (value, F, dof, p), values = found.overall, found.eigenvalues
    test = f"Wilks' Λ = {format_value(value)}"
    if context.independent:
        verdict = "differ" if p < 0.05 else "do not differ clearly"
        rao = f"F({dof[0]:.0f}, {dof[1]:.0f}) = {F:,.1f}"
        test = f"The class means {verdict}: {test}, {rao}, {p_is(p)}"
    text = [f"{test}. Λ is 1 for equal means, and falls toward 0 as they part."]
    columns = [
        TableColumn("axis", np.arange(1, len(values) + 1), "text"),
        TableColumn("eigenvalue", values),
        TableColumn("share", values / (values.sum() or 1), "percent"),
        TableColumn("canonical correlation", found.correlations, ".3f"),
        TableColumn("Wilks' Λ", found.wilks),
        TableColumn("χ²", found.chi_square, ",.1f"),
        TableColumn("df", found.dof, "count"),
        *context.p_values(found.p),
    ]
    caption = "Each test is of that axis together with all later ones."
    tables = [ReportTable("axes", columns, caption, MOST_ACROSS), _coefficients(context, found)]
    overall = {"wilks_lambda": value, "F": F, "dof": dof, "p": p if context.independent else None}
    return Section([*text, *context.why_no_p_values], tables, overall, _loadings(context, found))


def _loadings(context: ReportContext, found: CanonicalAnalysis) -> list[Picture]:
    drawable = (
        len(found.eigenvalues) > 1 and found.eigenvalues[1] > 1e-12 and len(found.columns) > 2
    )
    if not drawable or len(found.centroids) > MOST_ACROSS or not (model := context.textbook("lda")):
        return []
    draw = partial(figures.loadings, model)
    return [Picture("The features' loadings on the canonical plane", draw)]


def _coefficients(context: ReportContext, found: CanonicalAnalysis) -> ReportTable:
    names = np.array(context.moments.schema.names, dtype=object)[found.columns]
    columns = [TableColumn(context.origin.feature, names, "text")]
    for axis in range(len(found.eigenvalues)):
        columns.append(TableColumn(f"standardized {axis + 1}", found.standardized[:, axis], "z.3f"))
        columns.append(TableColumn(f"structure {axis + 1}", found.structure[:, axis], "z.3f"))
    caption = (
        "A standardized coefficient is a weight on the axis, per pooled standard deviation. "
        "A structure coefficient, or loading, is a correlation with the axis, within classes."
    )
    strongest = np.argsort(-np.abs(found.structure[:, :3]).max(axis=1), kind="stable")
    return ReportTable("coefficients", columns, caption, most_columns=7, preferred=strongest)


def canonical_functions(context: ReportContext) -> Section:
    """The unstandardized coefficients, the class centroids and the sectioning point."""
    moments = context.moments
    found = canonical_analysis(moments)
    axes = [f"LD{axis + 1}" for axis in range(len(found.eigenvalues))]
    terms = _equations(
        context, "unstandardized", axes, found.unstandardized, found.constants, found.columns
    )
    centroids = [
        TableColumn("class", moments.classes, "class"),
        *columns_of(axes, found.centroids, "z,.3f"),
    ]
    text = [
        f"For a canonical score, multiply each {context.origin.feature} by its unstandardized "
        "coefficient and add the constant. These are the axes of lda.",
        *_how_features_are_derived(context),
    ]
    values: dict[str, Any] = {}
    if len(moments.classes) == 2 and np.ptp(found.centroids) > 0:
        sentence, values = _sectioning_point(context, found.centroids[:, 0])
        text.append(sentence)
    caption = "Group centroids: the mean score of each class."
    return Section(text, [terms, ReportTable("centroids", centroids, caption)], values)


def _sectioning_point(context: ReportContext, centroids: Array) -> tuple[str, dict[str, Any]]:
    """Scores have unit variance in each class, so the log odds rise by the gap for each unit."""
    priors, costs = context.model.priors, context.request.costs
    stakes = priors
    if costs is not None and (matrix := context.model.costs) is not None:
        stakes = priors * np.maximum(matrix[[0, 1], [1, 0]] - matrix.diagonal(), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        point = centroids.mean() + np.log(stakes[0] / stakes[1]) / (centroids[1] - centroids[0])
    upper = quoted(context.model.classes[centroids.argmax()])
    sentence = (
        f"The sectioning point is {point:z.3f}: above it, lda chooses {upper}, under the priors "
        f"{priors[0]:.3f} and {priors[1]:.3f}{'' if costs is None else ' and the costs'}. "
        f"The midpoint of the centroids, which equal priors give, is {centroids.mean():z.3f}."
    )
    return sentence, {"sectioning_point": point, "midpoint": centroids.mean()}


def functions(context: ReportContext) -> Section:
    """The linear scores by which the model decides, or lda's if it has none."""
    own = context.model.classifier.decision_rule.linear() is not None
    if (model := context.model if own else context.textbook("lda")) is None:
        raise Unsupported("The model's scores are not linear.")
    text = [
        f"For each class, multiply each {context.origin.feature} by its coefficient and add the "
        "constant. The class with the greatest sum wins.",
        *_how_features_are_derived(context),
    ]
    if not own:
        text.append("These are lda's, since the model's own decisions are not linear.")
    elif model.costs is not None:
        text.append("The constants allow for the costs or the cutoff.")
    found = _linear_functions(model)
    table = _equations(context, "functions", model.classes, found.w.T, found.w0, slice(None))
    return Section(text, [table, *_powers(context.model)], {"method": model.method})


def _how_features_are_derived(context: ReportContext) -> list[str]:
    """What a reader must know to compute the derived features by hand."""
    text, preprocess = [], context.settings["preprocess"]
    if context.moments.schema.is_indicator.any():
        text.append("A feature named column=level is 1 in a row of that level, and else 0.")
    if preprocess == "snv":
        text.append(
            "snv(x) is x less the mean of the row's numeric columns, over their standard deviation."
        )
    if preprocess == "power":
        text.append("power(x) is defined by the table beneath the classification functions.")
    if context.n_incomplete:
        text.append("The equations are for rows with no missing number.")
    return text


def _powers(model: Model) -> list[ReportTable]:
    """The parameters of a power transform, without which its equations cannot be used."""
    caption = (
        "power(x) = (ψ((x − origin) / unit) − mean) / deviation. ψ(z) is ((1 + z)^λ − 1) / λ for "
        "z ≥ 0, or ln(1 + z) if λ is 0. For z < 0 it is −ψ(−z), with 2 − λ in place of λ."
    )
    tables = []
    for step in model.preprocess:
        if isinstance(step, PowerTransform):
            columns = [
                TableColumn("column", np.array(step.inputs.names)[step.columns], "text"),
                TableColumn("λ", step.power, ".1f"),
                *(TableColumn(name, getattr(step, name), ".8e") for name in _POWER_PARAMETERS),
            ]
            tables.append(ReportTable("powers", columns, caption, _MOST_TERMS, is_equation=True))
    return tables


def _linear_functions(model: Model) -> Discriminants:
    """Fisher's functions, or where those would not serve, ones that differ by a shared term."""
    if model.costs is None:
        found = model.discriminants
        if np.vecdot(abs(found.w), abs(model.means)).max() < _GREATEST_TERMS:
            return found
    rule = model.classifier.decision_rule.linear()
    assert rule is not None
    return Discriminants._of_linear(model.classes, rule)


def _equations(
    context: ReportContext, name: str, headings: Any, weights: Array, constants: Array, used: Any
) -> ReportTable:
    """One equation in each column, with decimals enough to compute it by hand."""
    moments = context.moments
    deviations = np.sqrt(moments.scatter_diag / moments.weights[:, None])
    reach = 1 + (abs(moments.means) + 3 * deviations).max(axis=0)[used].sum()
    terms = np.vstack([weights, constants])
    kind = decimal_format(_SCORE_ERROR / reach, abs(terms[np.isfinite(terms)]).max(), separator="")
    names = [*np.array(moments.schema.names, dtype=object)[used], "(constant)"]
    columns = [
        TableColumn(context.origin.feature, names, "text"),
        *columns_of(headings, terms, kind),
    ]
    return ReportTable(name, columns, most_rows=_MOST_TERMS, is_equation=True)
