"""Sections on how the classes differ. One that the data cannot support raises a DataError."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from discrim.engine.forms import Linear
from discrim.evaluation.selection import select_columns
from discrim.evaluation.separation import separability
from discrim.evaluation.statistics import CanonicalAnalysis, box_m, canonical_analysis
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.model.discriminants import Discriminants
from discrim.reporting import figures
from discrim.reporting.parts import (
    MOST_ACROSS,
    MOST_ROWS,
    Column,
    Picture,
    Section,
    Table,
    p_is,
    worded,
)
from discrim.reporting.study import Study

_MOST_AXES = 3
_MOST_STEPS = 10
_MOST_PAIRS = 15
#: What float64 holds.
_MOST_DIGITS = 15
#: The most classes whose pairs are compared, and the most operations for own covariances.
_MOST_PAIRED, _MOST_PAIR_WORK = 3000, 2e9


def signatures(study: Study) -> Section:
    """Each class's mean and spread in each band."""
    text = "Each class's mean in each band, with one standard deviation on either side."
    if len(study.model.classes) > MOST_ACROSS:
        text += f" These are the first {MOST_ACROSS} classes."
    draw = partial(figures.signatures, study.moments, study.names, MOST_ACROSS)
    return Section([text], picture=Picture("The spectral signature of each class", draw))


def _by_feature(study: Study, name: str, values: Array, kind: str, *last: list[Any]) -> Table:
    """A K × d array, with features down the rows."""
    classes, shown = study.model.classes, study.shown_features(MOST_ROWS)
    headings = (Column(label, kind) for label in classes[:MOST_ACROSS])
    rows = [[study.names[j], *values[:MOST_ACROSS, j]] for j in shown]
    cuts = [f"The {study.origin.feature}s that differ most."] * (len(shown) < len(study.names))
    cuts += [f"The first {MOST_ACROSS} of {len(classes):,} classes."] * (len(classes) > MOST_ACROSS)
    columns, total = [Column(study.origin.feature, "text"), *headings], len(study.names) + len(last)
    return Table.of(name, " ".join(cuts), columns, [*rows, *last], total, MOST_ROWS + 1)


def means(study: Study) -> Section:
    """The class means, with digits enough to show differences that are small for their size."""
    moments, shown = study.moments, study.shown_features(MOST_ROWS)
    spreads = np.sqrt(
        (moments.squares + moments.between() ** 2).sum(axis=0) / moments.weights.sum()
    )
    sizes = np.abs(moments.grand_mean) / np.where(spreads > 0, spreads, np.inf)
    digits = 3 + int(np.log10(np.clip(sizes[shown].max(), 1, 1e12)))
    kind = f",.{digits}g" if digits > 4 else "number"
    return Section([], [_by_feature(study, "means", moments.means, kind)])


def features(study: Study) -> Section:
    """Univariate F and F-to-remove, then a stepwise selection."""
    if (alone := study.alone) is None:
        raise DataError("No feature varies within a class.")
    word, parts = study.origin.feature, [study.names[alone.columns], alone.wilks, alone.F, alone.p]
    columns = [
        Column(word, "text"),
        Column("Wilks' Λ", ".3f"),
        Column("F", ",.1f"),
        Column("p", "p"),
    ]
    text = [f"F tells how much the classes differ in one {word} alone."]
    try:
        tests = canonical_analysis(study.moments).to_remove
    except DataError as reason:
        text.append(f"F-to-remove is left out. {reason}")
    else:
        text.append("F-to-remove tells what it adds to all the others.")
        added = np.full((2, len(study.names)), np.nan)
        added[:, tests.columns] = tests.F, tests.p
        parts += list(added[:, alone.columns])
        columns += [Column("F-to-remove", ",.1f"), Column("p", "p")]
    tables = [Table.of("tests", "", columns, zip(*parts, strict=True), len(alone.F))]
    with suppress(DataError):
        tables.append(_steps(study))
    return Section(text, tables)


def _steps(study: Study) -> Table:
    most = min(_MOST_STEPS, max(1, int((study.moments.sizes - 1).sum()) // 2))
    steps = select_columns(study.moments, max_features=most).steps
    named = study.model.features is not None
    rows = (
        [s.feature if named else study.names[int(s.feature)], s.action, s.F, s.wilks] for s in steps
    )
    columns = [
        Column(study.origin.feature, "text"), Column("step", "text"), Column("partial F", ",.1f"),
        Column("Wilks' Λ after"),
    ]  # fmt: skip
    caption = (
        f"Stepwise selection by Wilks' Λ, of at most {most}. The model does not use it. "
        "The best of many noise features would have a large F too."
    )
    return Table.of("stepwise", caption, columns, rows, len(steps))


def canonical(study: Study) -> Section:
    """Wilks' Λ, and the canonical axes with their coefficients."""
    found = canonical_analysis(study.moments)
    (value, F, dof, p), values = found.overall, found.eigenvalues
    text = [
        f"The class means {'differ' if p < 0.05 else 'do not differ clearly'}: Wilks' Λ = "
        f"{worded(value)}, F({dof[0]:.0f}, {dof[1]:.0f}) = {F:,.1f}, {p_is(p)}. "
        "Λ is 1 for equal means, and falls toward 0 as they part."
    ]
    columns = [
        Column("axis", "text"), Column("eigenvalue"), Column("share", "percent"),
        Column("canonical correlation", ".3f"), Column("Wilks' Λ"), Column("χ²", ",.1f"),
        Column("df", "count"), Column("p", "p"),
    ]  # fmt: skip
    rows = zip(
        range(1, len(values) + 1), values, values / (values.sum() or 1), found.correlations,
        found.wilks, found.chi_square, found.dof, found.p, strict=True,
    )  # fmt: skip
    caption = "Each test is of that axis together with all later ones."
    axes = Table.of("axes", caption, columns, rows, len(values), MOST_ACROSS)
    overall = {"wilks_lambda": value, "F": F, "dof": dof, "p": p}
    return Section(text, [axes, _coefficients(study, found)], overall)


def _coefficients(study: Study, found: CanonicalAnalysis) -> Table:
    count = min(_MOST_AXES, len(found.eigenvalues))
    both = np.column_stack([found.standardized[:, :count], found.structure[:, :count]])
    order = np.arange(len(both))
    if len(both) > MOST_ROWS:
        order = np.argsort(-np.abs(both[:, count:]).max(axis=1), kind="stable")
    columns = [Column(study.origin.feature, "text")] + [
        Column(f"{kind} {axis + 1}", "z.3f")
        for kind in ("standardized", "structure")
        for axis in range(count)
    ]
    caption = (
        "A standardized coefficient is a weight on the axis, per pooled standard deviation. "
        "A structure coefficient is a correlation with the axis, within classes."
    )
    rows = ([study.names[found.columns[j]], *both[j]] for j in order)
    return Table.of("coefficients", caption, columns, rows, len(both))


def covariances(study: Study) -> Section:
    """Box's M."""
    test = box_m(study.moments)
    verdict = "differ" if test.p < 0.001 else "do not differ clearly"
    text = [
        f"The classes' covariances {verdict}: Box's M = {test.M:,.3f}, χ²({test.dof:.0f}) = "
        f"{test.chi_square:,.3f}, {p_is(test.p)}.",
        "The test also reacts to heavy tails, so it is read at the 0.001 level. The comparison of "
        "models is the better guide to whether lda or qda suits.",
    ]
    return Section(text, values=test._asdict())


def pairs(study: Study) -> Section:
    """Separability, by each class's own covariance where that can be estimated."""
    n_classes, d = study.moments.means.shape
    if n_classes > _MOST_PAIRED:
        raise DataError(f"{n_classes:,} classes have too many pairs.")
    own = study.textbook("qda") if n_classes**2 * d**3 <= _MOST_PAIR_WORK else None
    if own is not None and own.gaussians is not None and own.gaussians.dof is not None:
        model, basis = own, "each class's own covariance"
    elif (
        (pooled := study.textbook("lda")) and pooled.gaussians and pooled.gaussians.dof is not None
    ):
        model, basis = pooled, "the pooled covariance"
    else:
        raise DataError(
            "No covariance can be estimated without shrinkage, and distances between the fitted "
            "means would be large even for noise."
        )
    found = separability(model)
    text = [
        f"Pairs of classes by {basis}, the worst first. Jeffries–Matusita distance and transformed "
        "divergence run from 0 to 2: above 1.9 is usually read as well separated, and below 1.7 as "
        "poorly. The bound is the most that the best rule errs between those two Gaussians."
    ]
    columns = [
        Column("class", "class"), Column("and", "class"), Column("Jeffries–Matusita", ".3f"),
        Column("transformed divergence", ".3f"), Column("Bhattacharyya"),
        Column("error bound", "percent"),
    ]  # fmt: skip
    rows = (
        (p.a, p.b, p.jeffries_matusita, p.transformed_divergence, p.bhattacharyya, p.bound)
        for p in found
    )
    return Section(text, [Table.of("pairs", "", columns, rows, len(found), _MOST_PAIRS)])


def functions(study: Study) -> Section:
    """The model's linear scores, or lda's if it has none."""
    linear = isinstance(study.model.rule, Linear)
    if (model := study.model if linear else study.textbook("lda")) is None:
        raise DataError("The model's scores are not linear.")
    text = [
        f"For each class, multiply each {study.origin.feature} by its coefficient and add the "
        "constant. The class with the greatest sum wins."
    ]
    if not linear:
        text.append(f"These are lda's, since {study.model.method} has no linear scores.")
    found = model.discriminants
    if _digits(found.w, model.means) > _MOST_DIGITS and isinstance(model.rule, Linear):
        found = Discriminants.of_linear(model.classes, model.rule)
        text.append("A term that all classes share is left out, as it would swamp the others.")
    kind = f".{min(_digits(found.w, model.means), _MOST_DIGITS)}g"
    table = _by_feature(study, "functions", found.w, kind, ["(constant)", *found.w0[:MOST_ACROSS]])
    if table.caption:
        text.append("This is an excerpt. In Python, a model's discriminants has them all.")
    return Section(text, [table], {"method": model.method})


def _digits(w: Array, means: Array) -> int:
    """Enough for the sums to keep three decimals, though far from the origin their terms cancel."""
    return max(8, 5 + int(np.log10(1 + np.vecdot(abs(w), abs(means)).max())))
