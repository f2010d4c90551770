"""Nearest-template rules under a metric, with no probability model."""

import numpy as np

from discrim.engine.asks import Ask
from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Metric, Nearest
from discrim.engine.scoring import scores_of
from discrim.inputs.arrays import AnyArray, Array, namespace
from discrim.inputs.errors import DataError, listing
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map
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


def cosine_distances(rule: Form, X: Matrix) -> AnyArray:
    """The n × K values of 1 − cos θ, which are 1 for a row of zeros."""
    if "origin" not in rule.layouts:
        rule.layouts["origin"] = unit_spheres(np.zeros((1, X.shape[1]))).distance_form
    along, lengths = (
        scores_of(rule, X, Ask.VALUES),
        scores_of(rule.layouts["origin"], X, Ask.DISTANCES),
    )
    xp = namespace(along)
    gains = -1 / xp.where(lengths > 0, lengths, xp.ones_like(lengths))
    if xp is not np:
        return abs(along * gains + 1)

    def finish(rows: slice) -> None:
        part = along[rows]
        part *= gains[rows]
        part += 1
        np.abs(part, out=part)

    parallel_map(finish, spans(len(along), max(256, (1 << 16) // along.shape[1])))
    return along


def unit_spheres(centers: Array) -> Gaussians:
    """Gaussians whose covariance is the identity, so that their distances are Euclidean."""
    n_classes, d = centers.shape
    return Gaussians(centers, np.arange(d), Diagonal(np.ones((1, d))), np.ones(n_classes))
