"""The report: a study of labeled rows, as text, as plain data and as one HTML page."""

from discrim.reporting.document import Report
from discrim.reporting.study import report

__all__ = ["Report", "report"]
