"""Nearest-template rules under a metric, with no probability model."""

import numpy as np

from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Metric, Nearest
from discrim.engine.scoring import map_scores
from discrim.inputs.arrays import AnyArray, Array, namespace
from discrim.inputs.errors import DataError, listing
from discrim.inputs.matrix import Matrix
from discrim.model.gaussians import Gaussians

METRICS = ("euclidean", "mahalanobis", "manhattan", "chebyshev", "cosine")


def template_rule(templates: Array, metric: Metric, classes: Array) -> Form:
    """The rule whose greatest score is the nearest template. Two metrics make it linear."""
    n_classes, d = templates.shape
    if metric == "euclidean":
        return unit_spheres(templates).rule(np.ones(n_classes))
    if metric != "cosine":
        return Nearest(templates, metric)
    lengths = np.linalg.norm(templates, axis=1)
    if not lengths.all():
        raise DataError(
            f"The cosine metric needs a direction, but the template of "
            f"{listing('class', classes[lengths == 0])} is zero. Use another metric."
        )
    return Linear(np.zeros(d), np.ascontiguousarray(templates.T / lengths), np.zeros(n_classes))


def squared_distances(rule: Form, templates: Array, metric: Metric | None, X: Matrix) -> AnyArray:
    """The n × K squared distances. The cosine distance is 1 − cos θ, and 1 for a row of zeros."""
    if metric == "euclidean":
        return unit_spheres(templates).squared_distances(X)
    scores = map_scores(rule, X, ranked=False)
    if metric != "cosine":
        return scores**2
    xp, origin = namespace(scores), unit_spheres(np.zeros((1, X.shape[1])))
    lengths = origin.squared_distances(X) ** 0.5
    return (1 - scores / xp.where(lengths > 0, lengths, xp.ones_like(lengths))) ** 2


def unit_spheres(centers: Array) -> Gaussians:
    """Gaussians whose covariance is the identity, so that their distances are Euclidean."""
    n_classes, d = centers.shape
    return Gaussians(centers, np.arange(d), Diagonal(np.ones((1, d))), np.ones(n_classes))
