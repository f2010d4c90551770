"""The probability that a rule errs on rows from known Gaussians."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from discrim.backends.scoring import compute_scores
from discrim.data.labels import class_positions
from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.gaussian import Gaussians
from discrim.geometry.boundaries import Boundary, check_curved
from discrim.geometry.chi_square import probability_positive
from discrim.geometry.roots import in_range
from discrim.model.model import Model, as_model
from discrim.model.policy import DecisionPolicy
from discrim.registry import integer
from discrim.rules.posterior import softmax
from discrim.util.arrays import Array

SAMPLES = 1 << 18
#: Independent scramblings, and the 99.95th percentile of Student's t for their mean.
_REPLICATES, _QUANTILE = 16, 4.073


@dataclass(frozen=True)
class ErrorRate:
    """A probability of error. The true value lies within `tolerance` of `value`.

    For quasi-Monte Carlo, that holds with 99.9% confidence.

    Examples
    --------
    >>> discrim.bayes_error(discrim.from_gaussians([0, 2], 1)).method
    'closed form'
    """

    value: float
    tolerance: float
    method: Literal["closed form", "generalized chi-square", "quasi-Monte Carlo"]

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        sampled = self.method == "quasi-Monte Carlo"
        return f"{self.value:.4g} ± {self.tolerance:.2g}" if sampled else f"{self.value:.6g}"


def bayes_error(model: Any, *, samples: int = SAMPLES, seed: int = 0) -> ErrorRate:
    """Compute the least error rate of any rule, if the model's Gaussians and priors are the truth.

    Costs and a reduced rank change the rule, not the classes, so they play no part. Two classes
    are solved exactly.

    Parameters
    ----------
    model : Model or fitted estimator
        One Gaussian for each class.
    samples : int, default 262144
        About how many quasi-random rows to take, where there is no exact solution.
    seed : int, default 0
        Scrambles those rows.

    Returns
    -------
    ErrorRate
        The rate, and its tolerance.

    Examples
    --------
    >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
    >>> print(discrim.bayes_error(model))
    0.0786496
    """
    model = as_model(model)
    gaussians = model.classifier.gaussians("Bayes error")
    best = replace(
        model, estimate=Gaussians(**gaussians.fields()), policy=DecisionPolicy(model.priors)
    )
    truth = _TrueClasses(gaussians, model.priors, np.arange(len(model.classes)), slice(None))
    # Given x, the Bayes rule errs with a known probability. That is smoother than a count.
    return _error(
        best,
        truth,
        lambda scores, _: 1 - softmax(scores).max(axis=1),
        samples,
        seed,
    )


def expected_error(model: Any, truth: Any, *, samples: int = SAMPLES, seed: int = 0) -> ErrorRate:
    """Compute the error rate of a model on rows from known Gaussians.

    Two classes under a linear or quadratic rule are solved exactly.

    Parameters
    ----------
    model : Model or fitted estimator
        The rule. Classes are matched by label, and named features by name.
    truth : Model
        The Gaussians and priors that rows come from.
    samples : int, default 262144
        About how many quasi-random rows to take, where there is no exact solution.
    seed : int, default 0
        Scrambles those rows.

    Returns
    -------
    ErrorRate
        The rate, and its tolerance.

    Examples
    --------
    >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
    >>> print(discrim.expected_error(discrim.from_templates(model.means), model))
    0.0907246
    """
    model, truth = as_model(model), as_model(truth)
    gaussians = truth.classifier.gaussians("distribution to serve as the truth")
    codes = class_positions(model.classes, truth.classes)
    matched = _TrueClasses(
        gaussians, truth.priors, codes, model.derived.positions_in(truth.derived)
    )
    return _error(
        model,
        matched,
        lambda scores, own: scores.argmax(axis=1) != own,
        samples,
        seed,
    )


@dataclass(frozen=True, eq=False)
class _TrueClasses:
    """The true classes, seen through the features and classes of the model on trial."""

    gaussians: Gaussians
    priors: Array
    #: The position of each true class among the model's.
    codes: Array
    #: The position of each of the model's features among the true ones.
    columns: Array | slice

    def mean(self, k: int) -> Array:
        return np.asarray(self.gaussians.means[k, self.columns])

    def root(self, weights: Array, k: int) -> Array:
        """A, with as few rows as will do, such that (x − μ_k) weights is z A for white z."""
        widened = np.zeros((self.gaussians.means.shape[1], weights.shape[1]))
        widened[self.columns] = weights
        _, lengths, rotation = np.linalg.svd(
            self.gaussians.root_along(widened, k), full_matrices=False
        )
        return np.asarray(lengths[:, None] * rotation)

    def covariance_root(self, k: int) -> Array:
        """A, r × d, such that x − μ_k is z A for white z."""
        check_curved(len(self.gaussians.used))
        return self.gaussians.unwhiten(np.eye(len(self.gaussians.used)), k)[:, self.columns]


@in_range()
def _error(
    model: Model, truth: _TrueClasses, loss: Callable[[Array, int], Array], samples: int, seed: int
) -> ErrorRate:
    integer(1, 1 << 32).checked("samples", samples)
    integer(0, 1 << 32).checked("seed", seed)
    if len(model.classes) == 2 and (rule := model.classifier.decision_rule.polynomial()):
        return _of_two(Boundary._of(model, rule, 1, 0), truth)
    return _sampled(model, truth, loss, samples, seed)


def _of_two(boundary: Boundary, truth: _TrueClasses) -> ErrorRate:
    """The second class is chosen where the boundary's function is positive."""
    curved = boundary.kind not in ("hyperplane", "empty", "everywhere", "degenerate")
    value = tolerance = 0.0
    for k, code in enumerate(truth.codes):
        W, w, gap, _ = boundary.about(truth.mean(k))
        sign, error = 1 - 2 * code, 1e-13
        if curved:
            root = truth.covariance_root(k)
            eigenvalues, rotation = np.linalg.eigh(root @ W @ root.T)
            probability, error = probability_positive(
                sign * eigenvalues, root @ w @ rotation, sign * gap
            )
            error += 1e-9
        elif W is not None:  # The sign never changes, and is that of the square terms.
            probability = (np.trace(W) > 0 if np.isfinite(gap) else gap > 0) != code
        elif deviation := np.linalg.norm(truth.root(w[:, None], k)):
            probability = math.erfc(-sign * gap / deviation / math.sqrt(2)) / 2
        else:
            probability = (gap > 0) != code
        value, tolerance = (
            value + truth.priors[k] * probability,
            tolerance + truth.priors[k] * error,
        )
    return ErrorRate(
        float(value), float(tolerance), "generalized chi-square" if curved else "closed form"
    )


def _sampled(
    model: Model, truth: _TrueClasses, loss: Callable[[Array, int], Array], samples: int, seed: int
) -> ErrorRate:
    """Each class is sampled alike, on independently scrambled Sobol' sequences."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    rng, present = np.random.default_rng(seed), np.flatnonzero(truth.priors)
    count = 1 << max(4, math.ceil(math.log2(samples / _REPLICATES / len(present))))
    estimates, sequences, root = np.zeros(_REPLICATES), list[Any](), None
    for k in present.tolist():
        if root is None or not truth.gaussians.shared:
            root = _root(model, truth, k)
        sequences = sequences or [qmc.Sobol(max(1, len(root)), rng=rng) for _ in estimates]
        for (replicate, sequence), block in product(
            enumerate(sequences), gen_batches(count, 1 << 12)
        ):
            # Half a step keeps the points off zero, whose normal quantile is infinite.
            white = ndtri(sequence.random(block.stop - block.start) + 2.0**-31)[:, : len(root)]
            losses = loss(_decision_scores(model, truth.mean(k), white @ root), truth.codes[k])
            estimates[replicate] += truth.priors[k] * losses.sum() / count
    margin = _QUANTILE * estimates.std(ddof=1) / math.sqrt(_REPLICATES)
    # Rare mistakes may leave no variance: n draws miss a probability of 7 / n once in 1,000 times.
    unseen = 7 * truth.priors.max() / (_REPLICATES * count)
    return ErrorRate(float(estimates.mean()), float(margin + unseen), "quasi-Monte Carlo")


def _root(model: Model, truth: _TrueClasses, k: int) -> Array:
    """The map from white variables to class k's offsets: in scores if linear, else in features.

    Linear scores are themselves Gaussian, in at most K dimensions however wide the rows.
    """
    linear = model.classifier.decision_rule.linear()
    return truth.root(linear.weights, k) if linear else truth.covariance_root(k)


def _decision_scores(model: Model, mean: Array, offsets: Array) -> Array:
    rule = model.classifier.decision_rule
    if rule.linear():
        return np.asarray(rule.evaluate(mean[None]) + offsets)
    return np.asarray(compute_scores(rule, Matrix(mean + offsets)))
