"""`report`, and the Report that it gives."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from discrim import __version__
from discrim.data.dataset import Origin, labeled_rows
from discrim.data.labels import as_labels
from discrim.errors import DataError, Unsupported, warn
from discrim.evaluation.diagnosis import Cutoff, CutoffCriterion, check_one_criterion
from discrim.evaluation.held_out import rows_in_memory
from discrim.evaluation.result import Evaluation
from discrim.evaluation.validation import check_folds
from discrim.fitting.request import FitRequest, method_and_labels
from discrim.io.atomic import PathLike, replacing
from discrim.io.json_values import plain
from discrim.model.model import Model
from discrim.plotting.palette import class_colors
from discrim.preprocessing.missing import is_incomplete
from discrim.registry import one_of, real
from discrim.reporting import (
    analysis,
    comparison,
    equations,
    figures,
    performance,
    screening,
    spectra,
)
from discrim.reporting.context import ReportContext
from discrim.reporting.headline import Finding, headline
from discrim.reporting.parts import ReportTable, Section, format_value
from discrim.reporting.workbook import write_workbook
from discrim.util.arrays import library_of
from discrim.util.text import counted, printable

#: In the order of the page: each section's title, and what makes it, or None where it is moot.
_SECTIONS: dict[str, tuple[str, Callable[[ReportContext], Section | None]]] = {
    "diagnosis": ("Sensitivity and specificity", screening.diagnosis),
    "cutoffs": ("Choosing a cutoff", screening.cutoffs),
    "confusion": ("Confusion", performance.confusion),
    "signatures": ("Spectral signatures", analysis.signatures),
    "spectra": ("Spectra", spectra.spectra),
    "plot": ("The classes in a picture", performance.picture),
    "data": ("Data", performance.data),
    "models": ("Models compared", comparison.models),
    "probabilities": ("AUC and calibration", screening.probabilities),
    "features": ("Which features matter", analysis.features),
    "means": ("Class means and standard deviations", analysis.means),
    "correlations": ("Pooled within-class correlations", analysis.correlations),
    "canonical": ("Wilks' lambda and canonical axes", equations.canonical),
    "canonical_functions": ("Canonical functions and centroids", equations.canonical_functions),
    "functions": ("Classification functions", equations.functions),
    "box_m": ("Box's M", analysis.covariances),
    "separability": ("Separability", analysis.pairs),
    "misclassified": ("Misclassified", performance.misclassified),
    "atypical": ("Atypical", performance.atypical),
}
_RANKED = ("auc", "auc_interval", "log_loss", "brier")
_TEXT_WIDTH = 88


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A study of labeled rows. It prints as a short text, and shows in a notebook as its page.

    Examples
    --------
    >>> report = discrim.report(X, y, "lda")
    >>> report.evaluation.accuracy
    0.98
    """

    title: str
    finding: Finding
    #: The fit to all the rows.
    model: Model
    #: The held-out predictions behind the headline accuracy.
    evaluation: Evaluation
    #: Every warning. Those of fits to single folds are in `evaluation.notes`.
    notes: tuple[str, ...]
    #: By name. In place of a section that the data cannot support stands the reason.
    sections: dict[str, Section | str]
    #: The cutoff that was asked for, by which `model` decides.
    cutoff: Cutoff | None
    #: Makes the table of each row's held-out prediction.
    _predictions: Callable[[], ReportTable]

    @property
    def omitted(self) -> dict[str, str]:
        """The reason for each section that was left out."""
        return {name: part for name, part in self.sections.items() if isinstance(part, str)}

    def save(self, path: PathLike) -> None:
        """Write the page or the tables, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .html gives one page that needs no network. One that ends in .xlsx
            gives every table whole, and each row's held-out prediction.

        Examples
        --------
        >>> report = discrim.report(X, y, "lda")
        >>> report.save("report.html")
        """
        check_report_name(path)
        with replacing(path) as temporary:
            if Path(path).suffix.lower() == ".xlsx":
                summary = [self.title, self.finding.verdict, *self.finding.support, *self.notes]
                write_workbook(temporary, summary + self._sentences(), self._tables())
            else:
                temporary.write_text(self.to_html(), encoding="utf-8")

    def to_html(self) -> str:
        """Render the page.

        Returns
        -------
        str
            One page that needs no network.

        Examples
        --------
        >>> report = discrim.report(X, y, "lda")
        >>> report.to_html().lower().startswith('<!doctype html>')
        True
        """
        return self._page

    def to_dict(self) -> dict[str, Any]:
        """Give the findings for programs.

        Returns
        -------
        dict
            Plain values, fit for `json.dumps`. Every table is whole.

        Examples
        --------
        >>> report = discrim.report(X, y, "lda")
        >>> report.to_dict()['accuracy']
        0.98
        """
        result, settings = self.evaluation, self.model.settings
        head = {
            "title": self.title,
            "finding": " ".join([self.finding.verdict, *self.finding.support]),
            "method": settings.method,
            "options": settings.options,
            "classes": result.classes,
            "scheme": result.scheme,
            "accuracy": result.accuracy,
            "interval": result.interval,
            "balanced_accuracy": result.balanced_accuracy,
            "kappa": result.kappa,
            **{name: getattr(result, name) if result.has_ranking else None for name in _RANKED},
            "expected_cost": None if result.costs is None else result.expected_cost,
            "cutoff": self.cutoff and self.cutoff.threshold,
            "notes": self.notes,
            "omitted": self.omitted,
        }
        return {**plain(head), **{name: part.to_dict() for name, part in self._present.items()}}

    @property
    def _present(self) -> dict[str, Section]:
        return {name: part for name, part in self.sections.items() if isinstance(part, Section)}

    def _sentences(self) -> list[str]:
        """Each section's text, which has the numbers that are in no table."""
        return [
            f"{_SECTIONS[name][0]}: {' '.join([*part.text, *part.points])}"
            for name, part in self._present.items()
            if part.text
        ]

    def _tables(self) -> dict[str, ReportTable]:
        """By the name of a sheet: the section's, with the table's too if it has several."""
        tables = {}
        for name, part in self._present.items():
            for table in part.tables:
                alone = len(part.tables) == 1 or name == table.name
                tables[name if alone else f"{name.split('_')[0]} {table.name}"] = table
        return tables | {"predictions": self._predictions()}

    def __repr__(self) -> str:
        lines = [*_wrapped(self.finding.verdict), *_wrapped(" ".join(self.finding.support))]
        names = ["data", "models", "confusion", "diagnosis"]
        if "cutoffs" in self._present and not self._present["cutoffs"].folded:
            names.append("cutoffs")
        if "signatures" in self.sections:
            names.append("separability")
        for name in names:
            if name in self._present:
                lines += ["", _SECTIONS[name][0], *_summary(self._present[name])]
        if self.notes or self.omitted:
            lines.append("")
        for note in self.notes:
            lines += _wrapped(f"Note: {note}")
        for name, reason in self.omitted.items():
            lines += _wrapped(f"Left out: {_SECTIONS[name][0]}. {reason}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.to_html())}" title="discrim report" '
            'style="width: 100%; height: 42rem; border: 0"></iframe>'
        )

    @cached_property
    def _page(self) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        jinja = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        jinja.filters |= {
            "format_value": format_value,
            "shown": printable,
            "drawn": figures.as_address,
        }
        classes = plain(self.model.classes)
        return jinja.get_template("page.html").render(
            report=self,
            titles={name: title for name, (title, _) in _SECTIONS.items()},
            colors=dict(zip(classes, class_colors(len(classes)), strict=True)),
            diagnosis=self._present.get("diagnosis"),
            version=__version__,
        )


def check_report_name(path: PathLike) -> None:
    """Refuse to write a report under the name of another kind of file."""
    if Path(path).suffix.lower() not in (".html", ".htm", ".xlsx"):
        raise DataError(
            f"A report's name must end in .html, or in .xlsx for its tables, unlike {path}."
        )


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _TEXT_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def _summary(section: Section) -> list[str]:
    """A table that is narrow enough for a terminal, or the words of a section that has none."""
    if not section.tables:
        paragraphs = [" ".join(section.text), *section.points]
        return [line for paragraph in paragraphs for line in _wrapped(paragraph, "  ")]
    texts = [table.to_text() for table in section.tables]
    return next((lines for lines in texts if len(lines[0]) <= 1.5 * _TEXT_WIDTH), texts[-1])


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
    note = f"Left out {counted(len(rows) - len(kept), origin.row)} with missing values."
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
    sections = {name: part for name in _SECTIONS if (part := _section(name, context)) is not None}
    compared = sections["models"]
    linearity = compared.values["linearity"] if isinstance(compared, Section) else None
    finding = headline(context, linearity and linearity["sentence"])
    warn(notes)
    predictions = partial(performance.predictions, result, context.origin, context.test_indices)
    return Report(title, finding, model, result, notes, sections, context.cutoff, predictions)


def _section(name: str, context: ReportContext) -> Section | str | None:
    try:
        return _SECTIONS[name][1](context)
    except Unsupported as reason:
        return str(reason)


def _identified(origin: Origin, heading: str, ids: Any, n: int) -> Origin:
    names = as_labels(np.asarray(ids), "ids").decoded()
    if len(names) != n:
        raise DataError(f"X has {n:,} rows, but ids has {len(names):,}. Give one for each row.")
    return replace(origin, id_heading=heading, ids=names.take)
