"""Sections on how the classes differ. One that the data cannot support raises `Unsupported`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from discrim.errors import Unsupported
from discrim.evaluation.separation import separability
from discrim.evaluation.statistics import box_m, canonical_analysis
from discrim.moments import Moments
from discrim.preprocessing.stepwise import select_columns
from discrim.reporting import figures
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import (
    MOST_ROWS,
    Picture,
    ReportTable,
    Section,
    TableColumn,
    columns_of,
    decimal_format,
    p_is,
)
from discrim.util.arrays import Array

_MOST_STEPS = 10
_MOST_PAIRS = 15
#: The most classes whose pairs are compared, and the most operations for own covariances.
_MOST_PAIRED, _MOST_PAIR_WORK = 1400, 2e9
#: The most features whose correlations are tabulated.
_MOST_CORRELATED = 1000


def signatures(context: ReportContext) -> Section | None:
    """Each class's mean and standard deviation in each band of a scene."""
    if not context.origin.is_scene:
        return None
    text = "Each class's mean in each band, with one standard deviation on either side."
    # Any flags of missing cells follow the bands.
    bands = context.candidates.select(np.arange(context.model.n_features))
    draw = partial(figures.signatures, bands, context.origin.wavelengths)
    picture = Picture("The spectral signature of each class", draw, (6.4, 4.2))
    return Section([text], pictures=[picture], folded=False)


def _total_deviations(moments: Moments) -> Array:
    squares = (moments.scatter_diag + moments.between() ** 2).sum(axis=0)
    return np.asarray(np.sqrt(squares / moments.weights.sum()))


def means(context: ReportContext) -> Section:
    """The class means and standard deviations, with decimals enough to show how they differ."""
    moments, strongest = context.candidates, context.strongest_features
    with np.errstate(divide="ignore", invalid="ignore"):
        deviations = np.sqrt(moments.scatter_diag / moments.divisors()[:, None])
    scales = _total_deviations(moments)[strongest[:MOST_ROWS]]
    kind = decimal_format(min(scales[scales > 0], default=1) / 100, np.abs(moments.means).max())
    names = TableColumn(context.origin.feature, context.names, "text")
    tables = [
        ReportTable(
            name,
            [names, *columns_of(moments.classes, values.T, kind)],
            caption,
            preferred=strongest,
        )
        for name, values, caption in [
            ("means", moments.means, "Means."),
            ("deviations", deviations, "Standard deviations, with the divisor n − 1."),
        ]
    ]
    text = []
    if moments.schema.is_indicator.any():
        text.append("A feature named column=level is 1 in rows of that level, and else 0.")
    if len(tables[0].excerpt) < len(context.names):
        text.append(f"The {context.origin.feature}s that differ most come first.")
    return Section(text, tables)


def correlations(context: ReportContext) -> Section:
    """The pooled within-class correlations."""
    moments, names = context.candidates, context.names
    if len(names) > _MOST_CORRELATED or not moments.has_scatter("pooled"):
        raise Unsupported(f"{len(names):,} features have too many pairs.")
    if context.univariate_tests is None:
        raise Unsupported("No feature varies within a class.")
    within = moments.within()
    roots = np.sqrt(np.where(within.diagonal() > 0, within.diagonal(), np.nan))
    columns = [
        TableColumn(context.origin.feature, names, "text"),
        *columns_of(names, within / roots / roots[:, None], "z.2f"),
    ]
    text = "The correlations of the features about their class means, pooled over the classes."
    return Section([text], [ReportTable("correlations", columns, most_rows=10, most_columns=11)])


def features(context: ReportContext) -> Section:
    """Univariate F and F-to-remove, then a stepwise selection."""
    if (alone := context.univariate_tests) is None:
        raise Unsupported("No feature varies within a class.")
    word = context.origin.feature
    columns = [
        TableColumn(word, context.names[alone.columns], "text"),
        TableColumn("Wilks' Λ", alone.wilks, ".3f"),
        TableColumn("F", alone.F, ",.1f"),
        *context.p_values(alone.p),
    ]
    text = [f"F tells how much the classes differ in one {word} alone."]
    try:
        tests = canonical_analysis(context.candidates).to_remove
    except Unsupported as reason:
        text.append(f"F-to-remove is left out. {reason}")
    else:
        text.append("F-to-remove tells what it adds to all the others.")
        added = np.full((2, len(context.names)), np.nan)
        added[:, tests.columns] = tests.F, tests.p
        F, p = added[:, alone.columns]
        columns += [TableColumn("F-to-remove", F, ",.1f"), *context.p_values(p)]
    tables = [ReportTable("tests", columns)]
    with suppress(Unsupported):
        tables.append(_steps(context))
    return Section([*text, *context.why_no_p_values], tables)


def _steps(context: ReportContext) -> ReportTable:
    """The model's own selection, or else the first steps of one."""
    moments, select = context.candidates, context.settings["select"]
    if select:
        options = dict(select) if isinstance(select, Mapping) else {}
        sizes = [len(columns) for columns in context.evaluation.selected]
        caption = (
            "The stepwise selection by Wilks' Λ that the model uses. It was repeated inside each "
            f"fold, where it chose from {min(sizes, default=0)} to {max(sizes, default=0)} of them."
        )
    else:
        most = min(_MOST_STEPS, max(1, int((moments.sizes - 1).sum()) // 2))
        options = {"max_features": most}
        caption = (
            f"Stepwise selection by Wilks' Λ, of at most {most}. The model does not use it. "
            "The best of many noise features would have a large F too."
        )
    steps = select_columns(moments, **options).steps
    names = [s.feature if moments.features else context.names[int(s.feature)] for s in steps]
    columns = [
        TableColumn(context.origin.feature, names, "text"),
        TableColumn("step", [s.action for s in steps], "text"),
        TableColumn("partial F", [s.F for s in steps], ",.1f"),
        TableColumn("Wilks' Λ after", [s.wilks for s in steps]),
    ]
    return ReportTable("stepwise", columns, caption)


def covariances(context: ReportContext) -> Section:
    """Box's M."""
    _, moments = context.numeric
    test, scope = box_m(moments), "" if moments is context.moments else " in the numeric features"
    if not context.independent:
        text = [f"Box's M = {test.M:,.3f}{scope}.", *context.why_no_p_values]
        return Section(text, values=test._asdict() | {"p": None})
    verdict = "differ" if test.p < 0.001 else "do not differ clearly"
    text = [
        f"The classes' covariances{scope} {verdict}: Box's M = {test.M:,.3f}, "
        f"χ²({test.dof:.0f}) = {test.chi_square:,.3f}, {p_is(test.p)}.",
        "The test also reacts to heavy tails, so it is read at the 0.001 level. The comparison of "
        "models is the better guide to whether lda or qda suits.",
    ]
    return Section(text, values=test._asdict())


def pairs(context: ReportContext) -> Section:
    """Separability, by each class's own covariance where that can be estimated."""
    n_classes, d = context.moments.means.shape
    if n_classes > _MOST_PAIRED:
        raise Unsupported(f"{n_classes:,} classes have too many pairs.")
    methods = ("qda", "lda") if n_classes**2 * d**3 <= _MOST_PAIR_WORK else ("lda",)
    if (model := context.unregularized(context.moments, *methods)) is None:
        raise Unsupported(
            "No covariance can be estimated without shrinkage, and distances between the fitted "
            "means would be large even for noise."
        )
    found, shared = separability(model), model.classifier.gaussians().shared
    basis = "the pooled covariance" if shared else "each class's own covariance"
    text = [
        f"Pairs of classes by {basis}, the worst first. Jeffries–Matusita distance and transformed "
        "divergence run from 0 to 2: above 1.9 is usually read as well separated, and below 1.7 as "
        "poorly. The bound is the most that the best rule errs between those two Gaussians."
    ]
    a, b = np.triu_indices(n_classes, 1)
    order = np.argsort(found.bhattacharyya[a, b], kind="stable")
    a, b = a[order], b[order]
    columns = [
        TableColumn("class", found.classes[a], "class"),
        TableColumn("and", found.classes[b], "class"),
        TableColumn("Jeffries–Matusita", found.jeffries_matusita[a, b], ".3f"),
        TableColumn("transformed divergence", found.transformed_divergence[a, b], ".3f"),
        TableColumn("Bhattacharyya", found.bhattacharyya[a, b], ",.3f"),
        TableColumn("error bound", found.bound[a, b], "percent"),
    ]
    return Section(text, [ReportTable("pairs", columns, most_rows=_MOST_PAIRS)])
