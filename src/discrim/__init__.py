"""Discriminant analysis: Gaussian classifiers, linear machines and their exact boundaries.

Public names are imported on first use, so `import discrim` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discrim.fitting.fit import fit as fit
    from discrim.fitting.merging import merge as merge
    from discrim.fitting.merging import update as update
    from discrim.inputs.errors import DataError as DataError
    from discrim.inputs.errors import DataWarning as DataWarning
    from discrim.io.model_file import load as load
    from discrim.io.model_file import save as save
    from discrim.methods.parameters import from_gaussians as from_gaussians
    from discrim.methods.parameters import from_templates as from_templates
    from discrim.model.decisions import Decisions as Decisions
    from discrim.model.model import Model as Model
    from discrim.moments import Moments as Moments

__version__ = "0.1.0"

_MODULES = {
    "evaluation": ["Evaluation", "cross_validate", "leave_one_out", "separability", "stepwise"],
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
    "geometry": [
        "Boundary",
        "ErrorRate",
        "bayes_error",
        "boundary",
        "expected_error",
        "from_boundary",
    ],
    "io.rasters": ["Areas", "ClassMap", "classify_raster", "read_areas"],
    "io.tables": ["Predictions", "Table", "TableFit", "fit_table", "predict_table", "read_table"],
    "plotting": ["plot"],
    "reporting": ["Report", "report"],
    "fitting.fit": ["fit"],
    "fitting.merging": ["merge", "update"],
    "inputs.errors": ["DataError", "DataWarning"],
    "io.model_file": ["load", "save"],
    "methods.parameters": ["from_gaussians", "from_templates"],
    "model.decisions": ["Decisions"],
    "model.model": ["Model"],
    "moments": ["Moments"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'discrim' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"discrim.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
