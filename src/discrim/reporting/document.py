"""`report`, and the Report that it gives."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from discrim import __version__
from discrim.data.dataset import Origin, labeled_rows
from discrim.data.labels import as_labels
from discrim.errors import DataError, Unsupported, warn
from discrim.evaluation.held_out import rows_in_memory
from discrim.evaluation.result import Evaluation
from discrim.evaluation.validation import check_folds
from discrim.fitting.request import FitRequest, method_and_labels
from discrim.io.atomic import PathLike, replacing
from discrim.io.json_values import plain
from discrim.model.model import Model
from discrim.plotting.palette import class_colors
from discrim.reporting import analysis, figures, performance
from discrim.reporting.context import ReportContext
from discrim.reporting.headline import Finding, headline
from discrim.reporting.parts import Section, format_value
from discrim.util.arrays import library_of
from discrim.util.text import printable

#: In the order of the page: each section's title, and what makes it.
_SECTIONS: dict[str, tuple[str, Callable[[ReportContext], Section]]] = {
    "data": ("Data", performance.data),
    "models": ("Models compared", performance.models),
    "confusion": ("Confusion", performance.confusion),
    "signatures": ("Spectral signatures", analysis.signatures),
    "plot": ("The classes in a picture", performance.picture),
    "means": ("Class means", analysis.means),
    "canonical": ("Wilks' lambda and canonical axes", analysis.canonical),
    "features": ("Which features matter", analysis.features),
    "box_m": ("Box's M", analysis.covariances),
    "separability": ("Separability", analysis.pairs),
    "functions": ("Classification functions", analysis.functions),
    "misclassified": ("Misclassified", performance.misclassified),
    "atypical": ("Atypical", performance.atypical),
}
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

    @property
    def omitted(self) -> dict[str, str]:
        """The reason for each section that was left out."""
        return {name: part for name, part in self.sections.items() if isinstance(part, str)}

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all, as one HTML file that needs no network.

        Parameters
        ----------
        path : str or path-like
            Its name ends in .html.

        Examples
        --------
        >>> report = discrim.report(X, y, "lda")
        >>> report.save("report.html")
        """
        check_page_name(path)
        with replacing(path) as temporary:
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
            Plain values, fit for `json.dumps`.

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
            "notes": self.notes,
            "omitted": self.omitted,
        }
        present = {
            n: part.to_dict() for n, part in self.sections.items() if isinstance(part, Section)
        }
        return {**plain(head), **present}

    def __repr__(self) -> str:
        lines = [*_wrapped(self.finding.verdict), *_wrapped(" ".join(self.finding.support))]
        scene = "signatures" in self.sections
        for name in ("data", "models", "confusion", *["separability"] * scene):
            if isinstance(part := self.sections[name], Section):
                lines += ["", _SECTIONS[name][0], *_summary(part)]
        lines += [""] * bool(self.notes or self.omitted)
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
            version=__version__,
        )


def check_page_name(path: PathLike) -> None:
    """Refuse to write a page under the name of another kind of file, such as a table."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise DataError(f"The report is a web page, so its name must end in .html, unlike {path}.")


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
    sample_weight: Any = None,
    groups: Any = None,
    ids: Any = None,
    folds: int = 5,
    seed: int = 0,
    title: str = "Discriminant analysis",
    **options: Any,
) -> Report:
    """Fit a model, judge it on held-out rows beside others, and describe how the classes differ.

    Parameters
    ----------
    X, y, method, priors, sample_weight
        As for `fit`. A `Table` or `Areas` brings its own labels, groups and identifiers, and
        its notes on what was left out.
    groups : array-like of shape (n_samples,), optional
        Labels of rows that are not independent. Each group is held out whole.
    ids : array-like of shape (n_samples,), optional
        A name for each row. The default is a pandas frame's index, or positions from 0.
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
    request = FitRequest.of(
        labeled_rows(X, y, sample_weight, groups), method, priors, options
    ).seeded(seed)
    n_rows, origin = len(rows_in_memory(request.source)), request.origin
    if ids is not None:
        origin = _identified(origin, "id", ids, n_rows)
    elif library_of(X) == "pandas":
        origin = _identified(origin, "index", X.index, n_rows)
    context = ReportContext(request._replace(origin=origin), folds, seed)
    notes = tuple(dict.fromkeys([*context.model.notes, *context.evaluation.data_notes]))
    names = [name for name in _SECTIONS if name != "signatures" or origin.is_scene]
    sections = {name: _section(name, context) for name in names}
    warn(notes)
    return Report(title, headline(context), context.model, context.evaluation, notes, sections)


def _section(name: str, context: ReportContext) -> Section | str:
    try:
        return _SECTIONS[name][1](context)
    except Unsupported as reason:
        return str(reason)


def _identified(origin: Origin, heading: str, ids: Any, n: int) -> Origin:
    names = as_labels(np.asarray(ids), "ids").decoded()
    if len(names) != n:
        raise DataError(f"X has {n:,} rows, but ids has {len(names):,}. Give one for each row.")
    return replace(origin, id_heading=heading, ids=names.take)
