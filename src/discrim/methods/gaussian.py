"""The Gaussian methods, which are presets of `estimate_gaussians`, and the nearest class mean."""

from dataclasses import replace
from typing import cast

import numpy as np

from discrim.covariance.estimation import GaussianFit, Structure, estimate_gaussians
from discrim.densities.gaussian import Gaussians, NearestCentroid, ReducedRank
from discrim.densities.templates import templates_under
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.rules.factors import Diagonal


def isotropic(task: Task) -> Model:
    """Σ = σ²I, where σ² is the mean pooled variance of the columns that are not constant."""
    return _model(task, _estimate(task, "isotropic", pooling=1))


def diagonal(task: Task) -> Model:
    """One diagonal Σ for all classes."""
    return _model(task, _estimate(task, "diagonal", pooling=1))


def naive_bayes(task: Task) -> Model:
    """A diagonal Σ for each class."""
    return _model(task, _estimate(task, "diagonal", pooling=0))


def lda(task: Task) -> Model:
    """One Σ for all classes. With `rank`, only that many canonical axes decide."""
    found, rank = _estimate(task, "full", pooling=1), task.settings["rank"]
    return _model(task, found, None if rank is None else ReducedRank.of(found.gaussians, rank))


def qda(task: Task) -> Model:
    """A Σ for each class."""
    return _model(task, _estimate(task, "full", pooling=0))


def rda(task: Task) -> Model:
    """Each class's Σ, blended with the pooled one (Friedman, 1989)."""
    return _model(task, _estimate(task, "full", task.settings["pooling"]))


def nearest_centroid(task: Task) -> Model:
    """The nearest class mean in Euclidean distance, which is the isotropic Gaussian rule."""
    found = _estimate(task, "isotropic", pooling=1)
    return _model(task, found, NearestCentroid.of(found.gaussians))


def nearest_template(task: Task) -> Model:
    """The nearest class mean, under a metric that no Gaussian has."""
    moments = task.moments
    return task.model(templates_under(task.settings["metric"], moments.means, moments.classes))


def shrunken_centroids(task: Task) -> Model:
    """Tibshirani, Hastie, Narasimhan and Chu (2002).

    Each mean moves toward the grand mean by `threshold` standard errors, m_k (s_j + median s)
    with m_k = √(1/n_k − 1/n), and stops there. The standard deviations are s_j + median s.
    """
    moments, found = task.moments, _estimate(task, "diagonal", pooling=1)
    deviations = 1 / cast(Diagonal, found.gaussians.factors).scales
    deviations += np.median(deviations) if deviations.size else 0
    errors = np.sqrt(1 / moments.sizes - 1 / moments.sizes.sum())[:, None] * deviations
    # Columns that are not in use move all the way.
    moves = np.full(moments.means.shape, np.inf)
    moves[:, found.gaussians.used] = task.settings["threshold"] * errors
    means = np.clip(moments.grand_mean, moments.means - moves, moments.means + moves)
    return _model(
        task, found, replace(found.gaussians, means=means, factors=Diagonal(1 / deviations))
    )


def _estimate(task: Task, structure: Structure, pooling: float) -> GaussianFit:
    shrinkage, unbiased = task.settings["shrinkage"], task.settings["unbiased"]
    return estimate_gaussians(task.moments, structure, pooling, shrinkage, unbiased=unbiased)


def _model(task: Task, found: GaussianFit, variant: Gaussians | None = None) -> Model:
    return task.model(variant or found.gaussians, found.notes, shrinkage=found.shrinkage)
