"""Which covariance a model's canonical axes are measured against."""

from dataclasses import replace

import numpy as np

from discrim.covariance.estimation import Structure, estimate_gaussians
from discrim.densities.base import Canonical
from discrim.densities.gaussian import Gaussians
from discrim.errors import Unsupported
from discrim.model.classifier import Classifier
from discrim.moments import Moments
from discrim.rules.factors import Triangular


def canonical_axes(classifier: Classifier, moments: Moments | None) -> Canonical:
    """The estimate's own axes if it has some, else those of the best pooled covariance at hand."""
    if (own := classifier.estimate.canonical()) is not None:
        return own
    if classifier.estimate.canonical_space() is not None:
        raise Unsupported(
            f"The canonical scores of {classifier.name} are not linear in the features, so they "
            "have no axes. transform gives the scores."
        )
    if moments is not None:
        structure: Structure = "full" if moments.has_scatter("pooled") else "diagonal"
        return estimate_gaussians(moments, structure).gaussians.fisher_axes
    pooled = Gaussians.spherical(classifier.estimate.means)
    if classifier.has("gaussians"):
        gaussians = classifier.gaussians()
        average = np.mean([gaussians.covariance(k) for k in range(len(gaussians.means))], axis=0)
        pooled = replace(pooled, factors=Triangular.of(average[None]), weights=gaussians.weights)
    return pooled.fisher_axes
