"""Discriminant analysis: Gaussian classifiers, linear machines and their exact boundaries.

Public names are imported on first use, so `import discrim` costs next to nothing.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discrim.estimators import AutoDiscriminant as AutoDiscriminant
    from discrim.estimators import LeastSquaresClassifier as LeastSquaresClassifier
    from discrim.estimators import LinearDiscriminant as LinearDiscriminant
    from discrim.estimators import MinimumDistanceClassifier as MinimumDistanceClassifier
    from discrim.estimators import NaiveBayes as NaiveBayes
    from discrim.estimators import Perceptron as Perceptron
    from discrim.estimators import QuadraticDiscriminant as QuadraticDiscriminant
    from discrim.estimators import RegularizedDiscriminant as RegularizedDiscriminant
    from discrim.evaluation import Evaluation as Evaluation
    from discrim.evaluation import cross_validate as cross_validate
    from discrim.evaluation import leave_one_out as leave_one_out
    from discrim.evaluation import separability as separability
    from discrim.evaluation import stepwise as stepwise
    from discrim.fitting.fit import fit as fit
    from discrim.fitting.merging import merge as merge
    from discrim.fitting.merging import update as update
    from discrim.geometry import Boundary as Boundary
    from discrim.geometry import ErrorRate as ErrorRate
    from discrim.geometry import bayes_error as bayes_error
    from discrim.geometry import boundary as boundary
    from discrim.geometry import expected_error as expected_error
    from discrim.geometry import from_boundary as from_boundary
    from discrim.inputs.errors import DataError as DataError
    from discrim.inputs.errors import DataWarning as DataWarning
    from discrim.io.model_file import load as load
    from discrim.io.model_file import save as save
    from discrim.io.rasters import Areas as Areas
    from discrim.io.rasters import ClassMap as ClassMap
    from discrim.io.rasters import classify_raster as classify_raster
    from discrim.io.rasters import read_areas as read_areas
    from discrim.io.tables import Predictions as Predictions
    from discrim.io.tables import Table as Table
    from discrim.io.tables import TableFit as TableFit
    from discrim.io.tables import fit_table as fit_table
    from discrim.io.tables import predict_table as predict_table
    from discrim.io.tables import read_table as read_table
    from discrim.methods.parameters import from_gaussians as from_gaussians
    from discrim.methods.parameters import from_templates as from_templates
    from discrim.model.decisions import Decisions as Decisions
    from discrim.model.model import Model as Model
    from discrim.moments import Moments as Moments
    from discrim.plotting import plot as plot
    from discrim.reporting import Report as Report
    from discrim.reporting import report as report

__version__ = "0.1.0"

_MODULES = {
    "estimators": [
        "AutoDiscriminant",
        "LeastSquaresClassifier",
        "LinearDiscriminant",
        "MinimumDistanceClassifier",
        "NaiveBayes",
        "Perceptron",
        "QuadraticDiscriminant",
        "RegularizedDiscriminant",
    ],
    "evaluation": ["Evaluation", "cross_validate", "leave_one_out", "separability", "stepwise"],
    "fitting.fit": ["fit"],
    "fitting.merging": ["merge", "update"],
    "geometry": [
        "Boundary",
        "ErrorRate",
        "bayes_error",
        "boundary",
        "expected_error",
        "from_boundary",
    ],
    "inputs.errors": ["DataError", "DataWarning"],
    "io.model_file": ["load", "save"],
    "io.rasters": ["Areas", "ClassMap", "classify_raster", "read_areas"],
    "io.tables": ["Predictions", "Table", "TableFit", "fit_table", "predict_table", "read_table"],
    "methods.parameters": ["from_gaussians", "from_templates"],
    "model.decisions": ["Decisions"],
    "model.model": ["Model"],
    "moments": ["Moments"],
    "plotting": ["plot"],
    "reporting": ["Report", "report"],
}
_HAS_RASTER = find_spec("rasterio") is not None
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
# Without the extra, `import *` and `help` pass over its names, and each says how to install it.
__all__ = sorted(name for name in _HOMES if _HOMES[name] != "io.rasters" or _HAS_RASTER)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'discrim' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"discrim.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
