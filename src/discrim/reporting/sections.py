"""The sections of a report."""

from collections.abc import Callable
from typing import NamedTuple

from discrim.reporting import (
    analysis,
    comparison,
    equations,
    performance,
    screening,
    spectra,
)
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import Section


class Topic(NamedTuple):
    """A section's title, and the function that makes it, or gives None where it does not apply."""

    title: str
    make: Callable[[ReportContext], Section | None]


#: In the order of the page.
SECTIONS = {
    "diagnosis": Topic("Sensitivity and specificity", screening.diagnosis),
    "cutoffs": Topic("Choosing a cutoff", screening.cutoffs),
    "confusion": Topic("Confusion", performance.confusion),
    "signatures": Topic("Spectral signatures", analysis.signatures),
    "spectra": Topic("Spectra", spectra.spectra),
    "plot": Topic("The classes in a picture", performance.picture),
    "data": Topic("Data", performance.data),
    "models": Topic("Models compared", comparison.models),
    "probabilities": Topic("AUC and calibration", screening.probabilities),
    "features": Topic("Which features matter", analysis.features),
    "means": Topic("Class means and standard deviations", analysis.means),
    "correlations": Topic("Pooled within-class correlations", analysis.correlations),
    "canonical": Topic("Wilks' lambda and canonical axes", equations.canonical),
    "canonical_functions": Topic(
        "Canonical functions and centroids", equations.canonical_functions
    ),
    "functions": Topic("Classification functions", equations.functions),
    "box_m": Topic("Box's M", analysis.covariances),
    "separability": Topic("Separability", analysis.pairs),
    "misclassified": Topic("Misclassified", performance.misclassified),
    "outliers": Topic("Outliers that the fit set aside", performance.outliers),
    "atypical": Topic("Atypical", performance.atypical),
}
