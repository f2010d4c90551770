"""Models built from parameters rather than fitted to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from discrim.engine.factors import Triangular
from discrim.engine.forms import Metric
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError, quoted
from discrim.inputs.labels import as_labels, missing_labels, sort_classes
from discrim.inputs.limits import MAX_MAGNITUDE
from discrim.inputs.matrix import EPSILON_64, as_matrix
from discrim.methods.table import as_settings
from discrim.model.gaussians import Gaussians
from discrim.model.model import Model
from discrim.model.priors import as_priors, by_label, kind_of_priors
from discrim.model.settings import Settings
from discrim.model.spreads import Dense
from discrim.model.templates import template_rule


def from_gaussians(
    means: Any,
    covariance: Any,
    priors: Any = None,
    classes: Any = None,
    *,
    features: Sequence[str] | None = None,
) -> Model:
    """The Bayes classifier of known Gaussians.

    `means` is K × d, or K numbers for one feature. `covariance` is one d × d matrix or K of them,
    or one variance or K of them for spherical classes. Priors default to equal, and classes to
    0, 1, ... Priors and covariances follow the order in which the means are given.
    """
    points, labels, order, names = _points(means, classes, features, "means")
    n_classes, d = points.shape
    matrices = _covariances(_by_name(covariance, names), n_classes, d)
    variances = matrices.diagonal(0, 1, 2)
    singular = ~(variances > 0).all(axis=1)
    if not singular.any():
        factors, singular = Dense(matrices).factorize(4 * d * EPSILON_64 * variances)
    if singular.any():
        whose = f" of class {quoted(labels[singular.argmax()])}" if len(matrices) > 1 else ""
        raise DataError(f"The covariance{whose} is not positive definite.")
    if len(matrices) > 1:
        factors = Triangular(factors.matrices[order])
    ones = np.ones(n_classes)
    gaussians = Gaussians(points[order], np.arange(d), factors, ones, np.inf * ones, ones)
    chances = as_priors(priors, labels, ones)[order]
    settings = Settings("lda" if gaussians.shared else "qda", kind_of_priors(priors))
    rule = gaussians.rule(chances)
    return Model(labels[order], names, settings, chances, gaussians.means, rule, gaussians)


def from_templates(
    templates: Any,
    metric: Metric = "euclidean",
    classes: Any = None,
    *,
    features: Sequence[str] | None = None,
) -> Model:
    """The classifier that gives each row the class of its nearest template, one a class."""
    settings = as_settings("minimum-distance", metric=metric)
    if metric == "mahalanobis":
        raise DataError("The Mahalanobis metric needs a covariance: use from_gaussians.")
    points, labels, order, names = _points(templates, classes, features, "templates")
    points, labels = points[order], labels[order]
    priors = np.full(len(labels), 1 / len(labels))
    return Model(labels, names, settings, priors, points, template_rule(points, metric, labels))


def _points(
    given: Any, classes: Any, features: Sequence[str] | None, name: str
) -> tuple[Array, Array, Array, tuple[str, ...] | None]:
    """One point a class, the labels as given, the order that sorts them, and the column names."""
    try:
        rows = as_matrix([[value] for value in given] if _is_flat(given) else given)
        rows.check_all()
    except DataError as error:
        raise DataError(f"The {name} cannot be used: {error}") from error
    n_classes, d = rows.shape
    if n_classes < 2 or d < 1:
        raise DataError(f"There must be {name} for at least two classes, not {n_classes} × {d}.")
    labels = np.arange(n_classes) if classes is None else as_labels(classes, "classes").decoded()
    distinct, positions = sort_classes(labels)
    if not len(labels) == len(distinct) == n_classes or missing_labels(labels).any():
        raise DataError(
            f"classes must hold {n_classes} different labels, one for each of the {name}."
        )
    names = rows.names if features is None else tuple(map(str, features))
    if names is not None and not len(names) == len(set(names)) == d:
        raise DataError(f"features must hold {d} different names, one for each column.")
    return rows.dense().copy(), labels, np.argsort(positions), names


def _by_name(covariance: Any, names: tuple[str, ...] | None) -> Any:
    if isinstance(covariance, list | tuple):
        return [by_label(matrix, names) for matrix in covariance]
    return by_label(covariance, names)


def _is_flat(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(np.isscalar(value) for value in given)
    return getattr(given, "ndim", None) == 1


def _covariances(given: Any, n_classes: int, d: int) -> Array:
    """A stack of one matrix if all are equal, else of K."""
    try:
        matrices = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The covariances must be numbers, in matrices of one size: {error}"
        ) from error
    sizes = np.abs(matrices)
    if not (sizes <= MAX_MAGNITUDE**2).all() or ((sizes > 0) & (sizes < MAX_MAGNITUDE**-2)).any():
        raise DataError("The covariances must be finite, and of a size from 1e-300 to 1e300.")
    if matrices.shape in ((), (1,), (n_classes,)) or (d == 1 and matrices.shape == (n_classes, 1)):
        matrices = matrices.reshape(-1, 1, 1) * np.eye(d)
    if matrices.shape not in ((d, d), (1, d, d), (n_classes, d, d)):
        raise DataError(
            f"The covariance has shape {matrices.shape}, but {n_classes} means in {d} features "
            f"need one {d} × {d} matrix or {n_classes} of them."
        )
    matrices = matrices.reshape(-1, d, d)
    scales = np.sqrt(np.abs(matrices.diagonal(0, 1, 2)))
    if (np.abs(matrices - matrices.mT) > 1e-6 * scales[:, :, None] * scales[:, None, :]).any():
        raise DataError("A covariance must be symmetric: entry (i, j) equals entry (j, i).")
    matrices = matrices / 2 + matrices.mT / 2
    return matrices[:1] if (matrices == matrices[0]).all() else matrices
