"""The Report, as text, as plain values, as a page and as a workbook."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from discrim import __version__
from discrim.errors import DataError, Keyword, render_message
from discrim.evaluation.diagnosis import Cutoff
from discrim.evaluation.result import Evaluation
from discrim.io.atomic import PathLike, replacing
from discrim.io.json_values import plain
from discrim.model.model import Model
from discrim.plotting.palette import class_colors
from discrim.reporting import (
    figures,
)
from discrim.reporting.headline import Finding
from discrim.reporting.parts import ReportTable, Section, format_value
from discrim.reporting.sections import SECTIONS
from discrim.reporting.workbook import write_workbook
from discrim.util.text import printable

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
    #: Each row's held-out prediction, for the workbook.
    _predictions: ReportTable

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
            f"{SECTIONS[name].title}: {' '.join([*part.text, *part.points])}"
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
        return tables | {"predictions": self._predictions}

    def __repr__(self) -> str:
        paragraphs = [self.finding.verdict, *self.finding.support]
        lines = [line for paragraph in paragraphs for line in _wrapped(paragraph)]
        names = ["data", "models", "confusion", "diagnosis"]
        if "cutoffs" in self._present and not self._present["cutoffs"].folded:
            names.append("cutoffs")
        if "signatures" in self.sections:
            names.append("separability")
        for name in names:
            if name in self._present:
                lines += ["", SECTIONS[name].title, *_summary(self._present[name])]
        if self.notes or self.omitted:
            lines.append("")
        for note in self.notes:
            lines += _wrapped(f"Note: {note}")
        for name, reason in self.omitted.items():
            lines += _wrapped(f"Left out: {SECTIONS[name].title}. {reason}")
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
            titles={name: topic.title for name, topic in SECTIONS.items()},
            colors=dict(zip(classes, class_colors(len(classes)), strict=True)),
            diagnosis=self._present.get("diagnosis"),
            version=__version__,
        )


def with_spelling(report: Report, spell: Callable[[Keyword], str]) -> Report:
    """The report, with the keywords that its notes name as `spell` writes them."""

    def text(note: str) -> str:
        return render_message([note], spell)

    sections = {
        name: text(part)
        if isinstance(part, str)
        else replace(part, points=[*map(text, part.points)])
        for name, part in report.sections.items()
    }
    return replace(report, notes=tuple(map(text, report.notes)), sections=sections)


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
