"""Which covariance a model's canonical axes are measured against."""

import numpy as np

from discrim.engine.factors import Triangular
from discrim.inputs.arrays import Array
from discrim.model.estimation import Structure, estimate
from discrim.model.gaussians import Canonical, Gaussians
from discrim.model.templates import unit_spheres
from discrim.moments import Moments


def canonical_axes(gaussians: Gaussians | None, moments: Moments | None, means: Array) -> Canonical:
    """The model's own covariance if it is shared, else the best pooled one that is at hand."""
    if gaussians is not None and gaussians.shared:
        return gaussians.canonical
    if moments is not None:
        structure: Structure = "diagonal" if moments.scatter == "diagonal" else "full"
        return estimate(moments, structure).gaussians.canonical
    n_classes, d = means.shape
    if gaussians is None:
        return unit_spheres(means).canonical
    average = np.mean([gaussians.covariance(k) for k in range(n_classes)], axis=0)
    return Gaussians(means, np.arange(d), Triangular.of(average[None]), gaussians.weights).canonical
