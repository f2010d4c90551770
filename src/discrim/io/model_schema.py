"""What a model file may hold: each kind of record, its fields and their shapes.

Kernels trust their arguments, so nothing read from a file reaches one before it is checked here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from discrim.engine.factors import Diagonal, LowRank, Triangular
from discrim.engine.forms import Linear, Nearest, Quadratic
from discrim.engine.sums import matrix_count
from discrim.inputs.arrays import Array
from discrim.inputs.labels import missing_labels, sort_classes
from discrim.model.gaussians import Gaussians
from discrim.model.model import Model
from discrim.model.typicality import Calibration
from discrim.moments import Moments

_FACTORS = (Diagonal, Triangular, LowRank)
#: What each record is called in a file. These never change, whatever the classes are named.
TAGS = {
    Model: "Model",
    Linear: "Linear",
    Quadratic: "Quadratic",
    Nearest: "Nearest",
    Diagonal: "Diagonal",
    Triangular: "Triangular",
    LowRank: "LowRank",
    Gaussians: "Gaussians",
    Moments: "Moments",
    Calibration: "Calibration",
}

#: For each record, each field that holds an array or another record. An array is written as its
#: kind and its dimensions, with "?" in front if it may be absent. K and d are the same throughout
#: a file; other letters hold within a record and the records inside it.
SCHEMA: dict[type, dict[str, str | tuple[type | None, ...]]] = {
    Model: {
        "priors": "weight K",
        "means": "real K d",
        "rule": (Linear, Quadratic, Nearest),
        "gaussians": (Gaussians, None),
        "moments": (Moments, None),
        "shrinkage": "?weight S",
        "epoch_errors": "?count E",
        "costs": "?real K K",
        "calibration": (Calibration, None),
    },
    Linear: {"center": "real d", "weights": "real d K", "bias": "log K"},
    Quadratic: {"means": "real K d", "used": "column r", "factors": _FACTORS, "bias": "log K"},
    Nearest: {"templates": "real K d"},
    Diagonal: {"scales": "positive G r"},
    Triangular: {"matrices": "real G r r"},
    LowRank: {
        "scales": "positive G r",
        "basis": "real m r",
        "mix": "real G m m",
        "gains": "weight G m",
    },
    Gaussians: {
        "means": "real K d",
        "used": "column r",
        "factors": _FACTORS,
        "weights": "positive K",
        "dof": "?dof K",
        "leverage": "?positive K",
        "redundant": "?column f",
        "completion": "?real r f",
    },
    Moments: {
        "counts": "count K",
        "weights": "positive K",
        "means": "real K d",
        "squares": "weight K d",
        "matrices": "?real M d d",
        "factor": "?real m d",
        "owners": "?class m",
        "epsilon": "positive d",
    },
    Calibration: {"squares": "weight n", "owners": "class n"},
}


class Damaged(ValueError):
    """A model file that breaks the format."""


def require(condition: Any, what: str) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise Damaged(what)


@contextmanager
def naming(field: str) -> Iterator[None]:
    """Say which field a refusal concerns."""
    try:
        yield
    except Damaged as error:
        raise Damaged(f"{field}: {error}") from None


def checked_array(values: Array, spec: str, sizes: dict[str, int]) -> Array:
    """An array that meets its spec. Dimensions not yet in `sizes` are entered there."""
    kind, *letters = spec.lstrip("?").split()
    whole = kind in ("count", "column", "class")
    require(values.dtype.kind == ("i" if whole else "f") and values.itemsize == 8, "wrong type")
    require(values.ndim == len(letters), "wrong number of dimensions")
    for letter, size in zip(letters, values.shape, strict=True):
        require(sizes.setdefault(letter, size) == size, f"wrong shape {values.shape}")
    if values.size:
        low, high = values.min(), values.max()
        in_range = {
            "real": -np.inf < low and high < np.inf,
            "log": -np.inf < high < np.inf,
            "weight": low >= 0 and high < np.inf,
            "positive": low > 0 and high < np.inf,
            "dof": low > 0,
            "count": low >= 0,
            "class": low >= 0 and high < sizes.get("K", 0),
            "column": low >= 0 and high < sizes.get("d", 0),
        }
        require(in_range[kind], "values out of range")
        require(kind != "column" or (np.diff(values) > 0).all(), "columns out of order")
    return values.astype(np.intp if whole else np.float64, copy=False)


def check_record(record: Any, sizes: dict[str, int]) -> None:
    """What must hold between the fields of a record."""
    if isinstance(record, _FACTORS):
        require(sizes["G"] in (1, sizes["K"]), "wrong number of covariances")
    if isinstance(record, Triangular):
        require((record.matrices.diagonal(0, 1, 2) > 0).all(), "not a Cholesky factor")
        require(not any(np.tril(matrix, -1).any() for matrix in record.matrices), "not triangular")
    if isinstance(record, Nearest):
        require(record.metric in ("manhattan", "chebyshev"), "unknown metric")
    if isinstance(record, Gaussians):
        require((record.dof is None) == (record.leverage is None), "incomplete")
        require((record.redundant is None) == (record.completion is None), "incomplete")
    if isinstance(record, Moments):
        _check_moments(record, sizes)
    if isinstance(record, Calibration):
        require(sizes["n"], "empty")
    if isinstance(record, Model):
        _check_model(record, sizes)


def _check_moments(moments: Moments, sizes: dict[str, int]) -> None:
    count, wide = matrix_count(moments.scatter, sizes["K"]), moments.factor is not None
    require(moments.counts.min() > 0, "a class has no rows")
    require(wide == (moments.owners is not None), "incomplete")
    require(wide == (count > 0 and moments.counts.sum() < sizes["d"]), "wrong form of scatter")
    require(sizes.get("M", 0) == (0 if wide else count), "wrong number of matrices")
    require(moments.owners is None or (moments.owners < count).all(), "owners out of range")


def _check_model(model: Model, sizes: dict[str, int]) -> None:
    classes = model.classes
    require(classes.shape == (sizes["K"],) and sizes["K"] >= 2, "wrong number of classes")
    require(not missing_labels(classes).any(), "a class is missing")
    require(np.array_equal(sort_classes(classes)[0], classes), "classes out of order")
    require(sizes["d"] > 0, "no features")
    require(
        model.features is None or len(set(model.features)) == len(model.features) == sizes["d"],
        "wrong features",
    )
    require(abs(model.priors.sum() - 1) < 1e-9, "priors do not sum to 1")
    require(sizes.get("E", 1) and sizes.get("S", 1), "an empty record of the fit")
    require(model.gaussians is not None or model.costs is None, "costs without probabilities")
