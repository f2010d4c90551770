"""The chance that a rule errs on rows from known Gaussians."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any, Literal

import numpy as np

from discrim.engine.forms import Linear, Quadratic
from discrim.engine.posterior import softmax
from discrim.geometry.boundaries import Boundary, check_curved
from discrim.geometry.chi_square import chance_positive
from discrim.geometry.roots import in_range
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError, listing
from discrim.inputs.labels import class_positions
from discrim.inputs.matrix import Matrix, spans
from discrim.model.gaussians import Gaussians
from discrim.model.model import Model, as_model

SAMPLES = 1 << 18
#: Independent scramblings, and the 99.95th percentile of Student's t for their mean.
_REPLICATES, _QUANTILE = 16, 4.073


@dataclass(frozen=True)
class ErrorRate:
    """A probability of error. The true value lies within `tolerance` of `value`.

    For quasi-Monte Carlo, that holds with 99.9% confidence.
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
    """The least error rate that any rule has, if the model's Gaussians and priors are the truth.

    Costs and a reduced rank change the rule, not the classes, so they play no part. Two classes
    are solved exactly. More take about `samples` quasi-random rows, scrambled by `seed`.
    """
    model = as_model(model)
    gaussians = model.require_gaussians("Bayes error")
    best = replace(model, rule=gaussians.rule(model.priors), costs=None)
    truth = _Truth(gaussians, model.priors, np.arange(len(model.classes)), slice(None))
    # Given x, the Bayes rule errs with a known chance. That is smoother than counting mistakes.
    return _error(best, truth, lambda merits, _: 1 - softmax(merits).max(axis=1), samples, seed)


def expected_error(model: Any, truth: Any, *, samples: int = SAMPLES, seed: int = 0) -> ErrorRate:
    """The share of rows from `truth`'s Gaussians and priors that `model` predicts wrongly.

    Classes are matched by label, and named features by name. Two classes under a linear or
    quadratic rule are solved exactly. For `samples` and `seed`, see `bayes_error`.
    """
    model, truth = as_model(model), as_model(truth)
    gaussians = truth.require_gaussians("distribution to serve as the truth")
    owners = class_positions(model.classes, truth.classes)
    matched = _Truth(gaussians, truth.priors, owners, _columns(model, truth))
    return _error(model, matched, lambda merits, own: merits.argmax(axis=1) != own, samples, seed)


@dataclass(frozen=True, eq=False)
class _Truth:
    """The true classes, seen through the features and classes of the model on trial."""

    gaussians: Gaussians
    priors: Array
    #: The position of each true class among the model's.
    owners: Array
    #: The position of each of the model's features among the true ones.
    columns: Array | slice

    def mean(self, k: int) -> Array:
        return np.asarray(self.gaussians.means[k, self.columns])

    def root(self, weights: Array, k: int) -> Array:
        """A, with as few rows as will do, such that (x − μ_k) weights is z A for white z."""
        widened = np.zeros((self.gaussians.means.shape[1], weights.shape[1]))
        widened[self.columns] = weights
        _, lengths, turn = np.linalg.svd(self.gaussians.root_along(widened, k), full_matrices=False)
        return np.asarray(lengths[:, None] * turn)

    def colored(self, k: int) -> Array:
        """A, r × d, such that x − μ_k is z A for white z."""
        check_curved(len(self.gaussians.used))
        return self.gaussians.color(np.eye(len(self.gaussians.used)), k)[:, self.columns]


def _columns(model: Model, truth: Model) -> Array | slice:
    if model.features is not None and truth.features is not None:
        position = {name: j for j, name in enumerate(truth.features)}
        if absent := [name for name in model.features if name not in position]:
            raise DataError(f"The truth lacks the model's {listing('feature', absent)}.")
        return np.array([position[name] for name in model.features])
    if model.n_features != truth.n_features:
        raise DataError(
            f"The model has {model.n_features:,} features and the truth has "
            f"{truth.n_features:,}. They must have the same ones."
        )
    return slice(None)


@in_range()
def _error(
    model: Model, truth: _Truth, loss: Callable[[Array, int], Array], samples: int, seed: int
) -> ErrorRate:
    for name, value, least in (("samples", samples, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or not least <= value <= 1 << 32:
            raise DataError(f"{name} must be a whole number from {least} to 2³², not {value!r}.")
    rule = model.decision_rule
    if len(model.classes) == 2 and isinstance(rule, Linear | Quadratic):
        return _of_two(Boundary.of(model, rule, 1, 0), truth)
    return _sampled(model, truth, loss, samples, seed)


def _of_two(boundary: Boundary, truth: _Truth) -> ErrorRate:
    """The second class is chosen where the boundary's function is positive."""
    curved = boundary.kind not in ("hyperplane", "empty", "everywhere", "degenerate")
    value = tolerance = 0.0
    for k, owner in enumerate(truth.owners):
        W, w, gap, _ = boundary.about(truth.mean(k))
        sign, doubt = 1 - 2 * owner, 1e-13
        if curved:
            root = truth.colored(k)
            squares, turn = np.linalg.eigh(root @ W @ root.T)
            chance, doubt = chance_positive(sign * squares, root @ w @ turn, sign * gap)
            doubt += 1e-9
        elif W is not None:  # The sign never changes, and is that of the square terms.
            chance = (np.trace(W) > 0 if np.isfinite(gap) else gap > 0) != owner
        elif deviation := np.linalg.norm(truth.root(w[:, None], k)):
            chance = math.erfc(-sign * gap / deviation / math.sqrt(2)) / 2
        else:
            chance = (gap > 0) != owner
        value, tolerance = value + truth.priors[k] * chance, tolerance + truth.priors[k] * doubt
    return ErrorRate(
        float(value), float(tolerance), "generalized chi-square" if curved else "closed form"
    )


def _sampled(
    model: Model, truth: _Truth, loss: Callable[[Array, int], Array], samples: int, seed: int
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
        for (replicate, sequence), block in product(enumerate(sequences), spans(count, 1 << 12)):
            # Half a step keeps the points off zero, whose normal quantile is infinite.
            white = ndtri(sequence.random(block.stop - block.start) + 2.0**-31)[:, : len(root)]
            losses = loss(_merits(model, truth.mean(k), white @ root), truth.owners[k])
            estimates[replicate] += truth.priors[k] * losses.sum() / count
    spread = _QUANTILE * estimates.std(ddof=1) / math.sqrt(_REPLICATES)
    # Rare mistakes may leave no spread: n draws miss a chance of 7 / n once in 1,000 times.
    unseen = 7 * truth.priors.max() / (_REPLICATES * count)
    return ErrorRate(float(estimates.mean()), float(spread + unseen), "quasi-Monte Carlo")


def _root(model: Model, truth: _Truth, k: int) -> Array:
    """The map from white variables to class k's offsets: in scores if linear, else in features.

    Linear scores are themselves Gaussian, in at most K dimensions however wide the rows.
    """
    rule = model.decision_rule
    return truth.root(rule.weights, k) if isinstance(rule, Linear) else truth.colored(k)


def _merits(model: Model, mean: Array, offsets: Array) -> Array:
    rule = model.decision_rule
    if isinstance(rule, Linear):
        return np.asarray(rule.evaluate(mean[None]) + offsets)
    return np.asarray(model.merits(Matrix(mean + offsets)))
