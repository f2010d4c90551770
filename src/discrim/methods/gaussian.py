"""The Gaussian methods: presets of `estimate`."""

from dataclasses import replace

import numpy as np

from discrim.engine.factors import Diagonal
from discrim.inputs.errors import DataError
from discrim.methods.task import Task
from discrim.model.estimation import Estimate, Structure, estimate
from discrim.model.model import Model
from discrim.model.templates import template_rule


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
    rank, (n_classes, d) = task.settings.rank, task.moments.means.shape
    if rank is not None and rank > (most := min(n_classes - 1, d)):
        raise DataError(
            f"rank is {rank}, but {n_classes:,} classes in {d:,} features have at most {most:,} "
            "canonical axes."
        )
    return _model(task, _estimate(task, "full", pooling=1))


def qda(task: Task) -> Model:
    """A Σ for each class."""
    return _model(task, _estimate(task, "full", pooling=0))


def rda(task: Task) -> Model:
    """Each class's Σ, blended with the pooled one."""
    assert task.settings.pooling is not None
    return _model(task, _estimate(task, "full", task.settings.pooling))


def minimum_distance(task: Task) -> Model:
    """The nearest class mean. Two of the metrics are Gaussian rules with equal priors."""
    metric = task.settings.metric
    assert metric is not None
    if metric in ("euclidean", "mahalanobis"):
        return isotropic(task) if metric == "euclidean" else lda(task)
    return task.model(template_rule(task.moments.means, metric, task.moments.classes), [])


def shrunken_centroids(task: Task) -> Model:
    """Tibshirani, Hastie, Narasimhan and Chu (2002).

    Each mean moves toward the grand mean by `threshold` standard errors, m_k (s_j + median s)
    with m_k = √(1/n_k − 1/n), and stops there. The deviations are s_j + median s.
    """
    moments, found = task.moments, _estimate(task, "diagonal", pooling=1)
    gaussians = found.gaussians
    assert isinstance(gaussians.factors, Diagonal)
    deviations = 1 / gaussians.factors.scales
    deviations += np.median(deviations) if deviations.size else 0
    errors = np.sqrt(1 / moments.sizes - 1 / moments.sizes.sum())[:, None] * deviations
    threshold = 1.0 if task.settings.threshold is None else task.settings.threshold
    # Columns that are not in use move all the way.
    reach = np.full(moments.means.shape, np.inf)
    reach[:, gaussians.used] = threshold * errors
    means = np.clip(moments.grand_mean, moments.means - reach, moments.means + reach)
    shrunken = replace(gaussians, means=means, factors=Diagonal(1 / deviations))
    return _model(task, found._replace(gaussians=shrunken))


def _estimate(task: Task, structure: Structure, pooling: float) -> Estimate:
    settings = task.settings
    unbiased = settings.unbiased is not False
    return estimate(task.moments, structure, pooling, settings.shrinkage or 0, unbiased=unbiased)


def _model(task: Task, found: Estimate) -> Model:
    gaussians, rank = found.gaussians, task.settings.rank
    rule = (gaussians if rank is None else gaussians.projected(rank)).rule(task.priors)
    return task.model(
        rule, found.notes, means=gaussians.means, gaussians=gaussians, shrinkage=found.shrinkage
    )
