"""The fits that `flexible` combines: one linear discriminant, and kernel ridge regressions.

Every step, the learning of metrics included, is repeated in each split. So no validation row has
shaped the fit that scores it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from discrim.methods.flexible.sample import Sample, Split
from discrim.methods.flexible.stacking import HeldOutRows, descend
from discrim.rules.base import LinearRule
from discrim.rules.kernel import KernelExpansion, KernelMetric, kernel
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: Penalties on the squared norm of the functions, for rows of mean weight 1.
RIDGES = (0.003, 0.03, 0.15, 0.6, 2.5)
#: Multiples of the mean variance that are added to the linear discriminant's covariance.
_SHRINKAGES = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0)
#: Full metrics and covariances are estimated within this many principal components.
_MOST_COMPONENTS = 400
#: Gradients are averaged over this many rows.
_GRADIENT_ROWS = 300
#: Among more classes than this, their functions are mixed at random into this many.
_MOST_GRADIENTS = 8

#: From gradients to a metric.
_MetricRule: TypeAlias = Callable[[Array], KernelMetric]


class KernelMember(NamedTuple):
    """A kernel ridge regression in each split, with the ridge that validates best."""

    expansions: list[KernelExpansion]
    ridge: int
    #: The scores of the validation rows.
    scores: Array
    loss: float


def centered_indicators(codes: Array, proportions: Array) -> Array:
    """The targets of the regressions."""
    return np.asarray(np.equal.outer(codes, np.arange(len(proportions))) - proportions)


def class_means(X: Array, codes: Array, weights: Array, n_classes: int) -> Array:
    """The weighted mean of each class, or zero for a class with no rows."""
    members = np.where(np.equal.outer(np.arange(n_classes), codes), weights, 0)
    return np.asarray(members / np.maximum(members.sum(axis=1, keepdims=True), 1e-300) @ X)


@dataclass(frozen=True, eq=False)
class MemberFitter:
    """Fits each member to the training rows of every split. The last split's fit is the one kept.

    The rows hold normal scores. Only the leading splits need have validation rows.
    """

    splits: Sequence[Split]
    held_out: HeldOutRows
    proportions: Array
    seed: int

    @cached_property
    def _components(self) -> Array:
        """An orthonormal basis, d × r, of the leading principal components."""
        rows = self.splits[-1].training.X
        if rows.shape[1] <= min(len(rows), _MOST_COMPONENTS):
            return np.eye(rows.shape[1])
        if rows.shape[1] <= len(rows):
            return np.asarray(eigh(rows.T @ rows)[1][:, -_MOST_COMPONENTS:])
        return np.asarray(np.linalg.qr(rows.T @ eigh(rows @ rows.T)[1][:, -_MOST_COMPONENTS:])[0])

    def linear(self) -> tuple[LinearRule, Array]:
        """The shrunk linear discriminant that validates best, and its held-out scores."""
        paths = [self._linear_path(split.training) for split in self.splits]
        pairs = list(zip(paths, self.splits, strict=True))
        scores = [
            np.concatenate([path[i].evaluate(split.validation.X) for path, split in pairs])
            for i in range(len(_SHRINKAGES))
        ]
        best = descend(lambda i: self.held_out.calibrated_loss(scores[i])[0], 3, len(scores))
        return paths[-1][best], scores[best]

    def _linear_path(self, rows: Sample) -> list[LinearRule]:
        X, shares = rows.X @ self._components, rows.weights / rows.weights.sum()
        means = class_means(X, rows.codes, shares, len(self.proportions))
        residuals = (X - means[rows.codes]) * np.sqrt(shares)[:, None]
        variances, axes = eigh(residuals.T @ residuals)
        means, axes = means @ axes, self._components @ axes
        rules = []
        for shrinkage in _SHRINKAGES:
            weights = means / (variances + shrinkage * max(variances.mean(), 1e-6))
            bias = np.log(self.proportions) - (weights * means).sum(axis=1) / 2
            rules.append(LinearRule(np.zeros(len(axes)), axes @ weights.T, bias))
        return rules

    def kernels(self) -> tuple[KernelMember, KernelMember, KernelMember]:
        """The fits under the Euclidean metric, under a diagonal one, and under a full one."""
        euclidean = KernelMetric(np.ones(len(self._components)))
        first = self._regress([euclidean] * len(self.splits), len(RIDGES) // 2)
        gradients = self._gradients(first.expansions)

        def learned(metric_of: _MetricRule) -> KernelMember:
            """Two rounds: a fit under the metric of the first fit gives the metric that is kept."""
            systems = self._systems([metric_of(g) for g in gradients])
            fits = [system.solve(RIDGES[first.ridge]) for system in systems]
            return self._regress([metric_of(g) for g in self._gradients(fits)], first.ridge)

        full_metric: _MetricRule = partial(_full_metric, components=self._components)
        diagonal, full = parallel_map(learned, [_diagonal_metric, full_metric])
        return first, diagonal, full

    def _systems(self, metrics: Sequence[KernelMetric]) -> "list[_System]":
        pairs = zip(self.splits, metrics, strict=True)
        return [_System(split, metric, self.proportions) for split, metric in pairs]

    def _regress(self, metrics: Sequence[KernelMetric], start: int) -> KernelMember:
        systems = self._systems(metrics)
        validated = [system for system in systems if len(system.validation_basis)]

        @cache
        def member(ridge: int) -> KernelMember:
            fits = [system.solve(RIDGES[ridge]) for system in validated]
            pairs = zip(validated, fits, strict=True)
            scores = np.concatenate([s.validation_basis @ fit.coefficients for s, fit in pairs])
            scores += self.proportions
            return KernelMember(fits, ridge, scores, self.held_out.calibrated_loss(scores)[0])

        best = member(descend(lambda ridge: member(ridge).loss, start, len(RIDGES)))
        others = [system.solve(RIDGES[best.ridge]) for system in systems[len(validated) :]]
        return best._replace(expansions=best.expansions + others)

    def _gradients(self, expansions: Sequence[KernelExpansion]) -> list[Array]:
        return [_gradients(expansion, self.seed) for expansion in expansions]


class _System:
    """The equations (kernel + ridge / weights) coefficients = targets, of one split."""

    def __init__(self, split: Split, metric: KernelMetric, proportions: Array) -> None:
        rows = split.training
        self.weights = rows.weights / rows.weights.mean()
        self.metric = _with_unit_bandwidth(metric, rows.X, self.weights)
        self.centers = self.metric.embed(rows.X)
        self.gram = kernel(self.centers, self.centers)
        self.validation_basis = kernel(self.metric.embed(split.validation.X), self.centers)
        self.targets = centered_indicators(rows.codes, proportions)

    def solve(self, ridge: float) -> KernelExpansion:
        matrix = self.gram.copy()
        # The floor keeps the matrix positive definite where a few rows have nearly all the weight.
        matrix.flat[:: len(matrix) + 1] += np.maximum(ridge / self.weights, 1e-8)
        return KernelExpansion(self.metric, self.centers, solve_positive(matrix, self.targets))


def solve_positive(matrix: Array, targets: Array) -> Array:
    """Solve a positive definite system, whose matrix is overwritten."""
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, targets, check_finite=False))


def _with_unit_bandwidth(metric: KernelMetric, rows: Array, weights: Array) -> KernelMetric:
    """The metric, scaled so that the root mean square distance between rows is one half."""
    embedded = metric.embed(rows)
    embedded -= np.average(embedded, axis=0, weights=weights)
    variance = np.average(np.square(embedded).sum(axis=1), weights=weights)
    return replace(metric, scales=metric.scales / np.sqrt(8 * max(variance, 1e-12)))


def _gradients(expansion: KernelExpansion, seed: int) -> Array:
    """Rows G such that GᵀG is a multiple of the mean outer product of the functions' gradients."""
    centers, coefficients = expansion.centers, expansion.coefficients
    rows = centers[:: max(1, len(centers) // _GRADIENT_ROWS)]
    values = kernel(rows, centers)
    # With k = 1 / (1 + r), the gradient of k is (center − row) k² / r.
    slopes = values * np.square(values) / (1 - values)
    n_classes = coefficients.shape[1]
    if n_classes <= _MOST_GRADIENTS:
        # The functions of two classes differ only in sign.
        mixtures = np.eye(1 if n_classes == 2 else n_classes, n_classes)[:, None]
    else:
        mixtures = np.random.default_rng(seed).normal(size=(_MOST_GRADIENTS, len(rows), n_classes))
    parts = []
    for mixture in mixtures:
        terms = slopes * (mixture @ coefficients.T)
        parts.append(terms @ centers - terms.sum(axis=1)[:, None] * rows)
    gradients = expansion.metric.gradients(np.concatenate(parts))
    return np.asarray(gradients / (np.linalg.norm(gradients) or 1))


def _diagonal_metric(gradients: Array) -> KernelMetric:
    """Each column weighs as much as the root mean square of the derivatives in it."""
    return KernelMetric(np.linalg.norm(gradients, axis=0))


def _full_metric(gradients: Array, components: Array) -> KernelMetric:
    """The same for directions. Those that hold a ten-thousandth of the total are left out."""
    reduced = gradients @ components
    values, vectors = eigh(reduced.T @ reduced)
    kept = np.cumsum(values) >= 1e-4 * values.sum()
    axes = components @ (vectors[:, kept] * np.sqrt(values[kept].clip(0)))
    return KernelMetric(np.ones(len(components)), axes)
