"""Sections on how the classes differ. One that the data cannot support raises `Unsupported`."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from discrim.densities.base import Discriminants
from discrim.errors import Unsupported
from discrim.evaluation.separation import separability
from discrim.evaluation.statistics import CanonicalAnalysis, box_m, canonical_analysis
from discrim.preprocessing.stepwise import select_columns
from discrim.reporting import figures
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import (
    MOST_ACROSS,
    MOST_ROWS,
    Picture,
    ReportTable,
    Section,
    TableColumn,
    format_value,
    p_is,
)
from discrim.util.arrays import Array

_MOST_AXES = 3
_MOST_STEPS = 10
_MOST_PAIRS = 15
#: What float64 holds.
_MOST_DIGITS = 15
#: The most classes whose pairs are compared, and the most operations for own covariances.
_MOST_PAIRED, _MOST_PAIR_WORK = 3000, 2e9


def signatures(context: ReportContext) -> Section:
    """Each class's mean and standard deviation in each band."""
    text = "Each class's mean in each band, with one standard deviation on either side."
    if len(context.model.classes) > MOST_ACROSS:
        text += f" These are the first {MOST_ACROSS} classes."
    draw = partial(figures.signatures, context.moments, context.names, MOST_ACROSS)
    return Section([text], picture=Picture("The spectral signature of each class", draw))


def _by_feature(
    context: ReportContext, name: str, values: Array, kind: str, *last: list[Any]
) -> ReportTable:
    """A K × d array, with features down the rows."""
    classes, shown = context.model.classes, context.shown_features(MOST_ROWS)
    headings = (TableColumn(label, kind) for label in classes[:MOST_ACROSS])
    rows = [[context.names[j], *values[:MOST_ACROSS, j]] for j in shown]
    cuts = [f"The {context.origin.feature}s that differ most."] * (len(shown) < len(context.names))
    cuts += [f"The first {MOST_ACROSS} of {len(classes):,} classes."] * (len(classes) > MOST_ACROSS)
    columns, total = (
        [TableColumn(context.origin.feature, "text"), *headings],
        len(context.names) + len(last),
    )
    return ReportTable.of(name, " ".join(cuts), columns, [*rows, *last], total, MOST_ROWS + 1)


def means(context: ReportContext) -> Section:
    """The class means, with digits enough to show differences that are small for their size."""
    moments, shown = context.moments, context.shown_features(MOST_ROWS)
    deviations = np.sqrt(
        (moments.scatter_diag + moments.between() ** 2).sum(axis=0) / moments.weights.sum()
    )
    sizes = np.abs(moments.grand_mean) / np.where(deviations > 0, deviations, np.inf)
    digits = 3 + int(np.log10(np.clip(sizes[shown].max(), 1, 1e12)))
    kind = f",.{digits}g" if digits > 4 else "number"
    return Section([], [_by_feature(context, "means", moments.means, kind)])


def features(context: ReportContext) -> Section:
    """Univariate F and F-to-remove, then a stepwise selection."""
    if (alone := context.univariate_tests) is None:
        raise Unsupported("No feature varies within a class.")
    word, parts = (
        context.origin.feature,
        [context.names[alone.columns], alone.wilks, alone.F, alone.p],
    )
    columns = [
        TableColumn(word, "text"),
        TableColumn("Wilks' Λ", ".3f"),
        TableColumn("F", ",.1f"),
        TableColumn("p", "p"),
    ]
    text = [f"F tells how much the classes differ in one {word} alone."]
    try:
        tests = canonical_analysis(context.moments).to_remove
    except Unsupported as reason:
        text.append(f"F-to-remove is left out. {reason}")
    else:
        text.append("F-to-remove tells what it adds to all the others.")
        added = np.full((2, len(context.names)), np.nan)
        added[:, tests.columns] = tests.F, tests.p
        parts += list(added[:, alone.columns])
        columns += [TableColumn("F-to-remove", ",.1f"), TableColumn("p", "p")]
    tables = [ReportTable.of("tests", "", columns, zip(*parts, strict=True), len(alone.F))]
    with suppress(Unsupported):
        tables.append(_steps(context))
    return Section(text, tables)


def _steps(context: ReportContext) -> ReportTable:
    most = min(_MOST_STEPS, max(1, int((context.moments.sizes - 1).sum()) // 2))
    steps = select_columns(context.moments, max_features=most).steps
    named = context.model.features is not None
    rows = (
        [s.feature if named else context.names[int(s.feature)], s.action, s.F, s.wilks]
        for s in steps
    )
    columns = [
        TableColumn(context.origin.feature, "text"),
        TableColumn("step", "text"),
        TableColumn("partial F", ",.1f"),
        TableColumn("Wilks' Λ after"),
    ]
    caption = (
        f"Stepwise selection by Wilks' Λ, of at most {most}. The model does not use it. "
        "The best of many noise features would have a large F too."
    )
    return ReportTable.of("stepwise", caption, columns, rows, len(steps))


def canonical(context: ReportContext) -> Section:
    """Wilks' Λ, and the canonical axes with their coefficients."""
    found = canonical_analysis(context.moments)
    (value, F, dof, p), values = found.overall, found.eigenvalues
    text = [
        f"The class means {'differ' if p < 0.05 else 'do not differ clearly'}: Wilks' Λ = "
        f"{format_value(value)}, F({dof[0]:.0f}, {dof[1]:.0f}) = {F:,.1f}, {p_is(p)}. "
        "Λ is 1 for equal means, and falls toward 0 as they part."
    ]
    columns = [
        TableColumn("axis", "text"),
        TableColumn("eigenvalue"),
        TableColumn("share", "percent"),
        TableColumn("canonical correlation", ".3f"),
        TableColumn("Wilks' Λ"),
        TableColumn("χ²", ",.1f"),
        TableColumn("df", "count"),
        TableColumn("p", "p"),
    ]
    rows = zip(
        range(1, len(values) + 1),
        values,
        values / (values.sum() or 1),
        found.correlations,
        found.wilks,
        found.chi_square,
        found.dof,
        found.p,
        strict=True,
    )
    caption = "Each test is of that axis together with all later ones."
    axes = ReportTable.of("axes", caption, columns, rows, len(values), MOST_ACROSS)
    overall = {"wilks_lambda": value, "F": F, "dof": dof, "p": p}
    return Section(text, [axes, _coefficients(context, found)], overall)


def _coefficients(context: ReportContext, found: CanonicalAnalysis) -> ReportTable:
    count = min(_MOST_AXES, len(found.eigenvalues))
    both = np.column_stack([found.standardized[:, :count], found.structure[:, :count]])
    order = np.arange(len(both))
    if len(both) > MOST_ROWS:
        order = np.argsort(-np.abs(both[:, count:]).max(axis=1), kind="stable")
    columns = [TableColumn(context.origin.feature, "text")] + [
        TableColumn(f"{kind} {axis + 1}", "z.3f")
        for kind in ("standardized", "structure")
        for axis in range(count)
    ]
    caption = (
        "A standardized coefficient is a weight on the axis, per pooled standard deviation. "
        "A structure coefficient is a correlation with the axis, within classes."
    )
    rows = ([context.names[found.columns[j]], *both[j]] for j in order)
    return ReportTable.of("coefficients", caption, columns, rows, len(both))


def covariances(context: ReportContext) -> Section:
    """Box's M."""
    test = box_m(context.moments)
    verdict = "differ" if test.p < 0.001 else "do not differ clearly"
    text = [
        f"The classes' covariances {verdict}: Box's M = {test.M:,.3f}, χ²({test.dof:.0f}) = "
        f"{test.chi_square:,.3f}, {p_is(test.p)}.",
        "The test also reacts to heavy tails, so it is read at the 0.001 level. The comparison of "
        "models is the better guide to whether lda or qda suits.",
    ]
    return Section(text, values=test._asdict())


def pairs(context: ReportContext) -> Section:
    """Separability, by each class's own covariance where that can be estimated."""
    n_classes, d = context.moments.means.shape
    if n_classes > _MOST_PAIRED:
        raise Unsupported(f"{n_classes:,} classes have too many pairs.")
    affordable = n_classes**2 * d**3 <= _MOST_PAIR_WORK
    if (model := context.unregularized(*(("qda", "lda") if affordable else ("lda",)))) is None:
        raise Unsupported(
            "No covariance can be estimated without shrinkage, and distances between the fitted "
            "means would be large even for noise."
        )
    found = separability(model)
    basis = (
        "the pooled covariance"
        if model.classifier.gaussians().shared
        else "each class's own covariance"
    )
    text = [
        f"Pairs of classes by {basis}, the worst first. Jeffries–Matusita distance and transformed "
        "divergence run from 0 to 2: above 1.9 is usually read as well separated, and below 1.7 as "
        "poorly. The bound is the most that the best rule errs between those two Gaussians."
    ]
    columns = [
        TableColumn("class", "class"),
        TableColumn("and", "class"),
        TableColumn("Jeffries–Matusita", ".3f"),
        TableColumn("transformed divergence", ".3f"),
        TableColumn("Bhattacharyya"),
        TableColumn("error bound", "percent"),
    ]
    rows = (
        (p.a, p.b, p.jeffries_matusita, p.transformed_divergence, p.bhattacharyya, p.bound)
        for p in found
    )
    return Section(text, [ReportTable.of("pairs", "", columns, rows, len(found), _MOST_PAIRS)])


def functions(context: ReportContext) -> Section:
    """The model's linear scores, or lda's if it has none."""
    linear = not context.model.preprocess and context.model.classifier.score_rule.linear()
    if (model := context.model if linear else context.textbook("lda")) is None:
        raise Unsupported("The model's scores are not linear.")
    text = [
        f"For each class, multiply each {context.origin.feature} by its coefficient and add the "
        "constant. The class with the greatest sum wins."
    ]
    if not linear:
        text.append(f"These are lda's, since {context.model.method} has no linear scores.")
    found = model.discriminants
    if _digits(found.w, model.means) > _MOST_DIGITS and (
        rule := model.classifier.score_rule.linear()
    ):
        found = Discriminants._of_linear(model.classes, rule)
        text.append("A term that all classes share is left out, as it would swamp the others.")
    kind = f".{min(_digits(found.w, model.means), _MOST_DIGITS)}g"
    table = _by_feature(
        context, "functions", found.w, kind, ["(constant)", *found.w0[:MOST_ACROSS]]
    )
    if table.caption:
        text.append("This is an excerpt. In Python, a model's discriminants has them all.")
    return Section(text, [table], {"method": model.method})


def _digits(w: Array, means: Array) -> int:
    """Enough for the sums to keep three decimals, though far from the origin their terms cancel."""
    return max(8, 5 + int(np.log10(1 + np.vecdot(abs(w), abs(means)).max())))
