"""Models built from parameters rather than fitted to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from discrim.covariance.stacks import DenseCovariance
from discrim.data.labels import as_labels, missing_labels, sort_classes
from discrim.data.matrix import EPSILON_64, as_matrix
from discrim.data.schema import Schema
from discrim.densities.gaussian import Gaussians
from discrim.densities.templates import templates_under
from discrim.errors import DataError
from discrim.model.fit_info import FitInfo
from discrim.model.model import Model
from discrim.model.policy import DecisionPolicy
from discrim.model.priors import as_priors, by_label
from discrim.rules.factors import Triangular
from discrim.rules.nearest import Metric
from discrim.settings import Settings, as_settings, prior_kind
from discrim.util.arrays import Array
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.text import quoted


def from_gaussians(
    means: Any,
    covariance: Any,
    priors: Any = None,
    classes: Any = None,
    *,
    features: Sequence[str] | None = None,
) -> Model:
    """Build the Bayes classifier of known Gaussians.

    Parameters
    ----------
    means : array-like of shape (n_classes, n_features) or (n_classes,)
        The class means. The other arguments follow their order.
    covariance : array-like or float
        One matrix, or one for each class. Variances in their place give spherical classes.
    priors : sequence or mapping, optional
        The default is equal priors.
    classes : sequence, optional
        The labels. The default is 0, 1 and so on.
    features : sequence of str, optional
        The column names.

    Returns
    -------
    Model
        Linear if the covariance is shared, and else quadratic.

    Examples
    --------
    >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
    >>> model.predict([[3.9, 0], [4.1, 0]])
    array([0, 1])
    """
    points, labels, order, names = _points(means, classes, features, "means")
    n_classes, d = points.shape
    matrices = _covariances(_by_name(covariance, names), n_classes, d)
    variances = matrices.diagonal(0, 1, 2)
    singular = ~(variances > 0).all(axis=1)
    if not singular.any():
        factors, singular = DenseCovariance(matrices).factorize(4 * d * EPSILON_64 * variances)
    if singular.any():
        whose = f" of class {quoted(labels[singular.argmax()])}" if len(matrices) > 1 else ""
        raise DataError(f"The covariance{whose} is not positive definite.")
    if len(matrices) > 1:
        factors = Triangular(factors.matrices[order])
    ones = np.ones(n_classes)
    gaussians = Gaussians(points[order], np.arange(d), factors, ones, np.inf * ones, ones)
    settings = Settings("lda" if gaussians.shared else "qda", prior_kind(priors))
    policy = DecisionPolicy(as_priors(priors, labels, ones)[order])
    return Model(labels[order], Schema(d, names), (), gaussians, policy, FitInfo(settings))


def from_templates(
    templates: Any,
    metric: Metric = "euclidean",
    classes: Any = None,
    *,
    features: Sequence[str] | None = None,
) -> Model:
    """Build the classifier that gives each row the class of its nearest template.

    Parameters
    ----------
    templates : array-like of shape (n_classes, n_features)
        One point for each class.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"} or callable, default "euclidean"
        The distance. A function takes two rows.
    classes : sequence, optional
        The labels. The default is 0, 1 and so on.
    features : sequence of str, optional
        The column names.

    Returns
    -------
    Model
        It has distances, and no probabilities.

    Examples
    --------
    >>> discrim.from_templates([[1, 0], [0, 9]], "cosine").predict([[1, 2]])
    array([1])
    """
    settings = as_settings("minimum-distance", metric=metric)
    if metric == "mahalanobis":
        raise DataError("The Mahalanobis metric needs a covariance: use from_gaussians.")
    points, labels, order, names = _points(templates, classes, features, "templates")
    points, labels = points[order], labels[order]
    policy, inputs = (
        DecisionPolicy(np.full(len(labels), 1 / len(labels))),
        Schema(points.shape[1], names),
    )
    return Model(
        labels, inputs, (), templates_under(metric, points, labels), policy, FitInfo(settings)
    )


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
