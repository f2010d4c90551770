"""How far apart each pair of Gaussian classes lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from discrim.engine.factors import Diagonal, Factors, LowRank, Triangular
from discrim.engine.forms import squared_norms
from discrim.inputs.arrays import Array, Frozen
from discrim.inputs.errors import aligned
from discrim.inputs.labels import class_positions
from discrim.inputs.limits import check_memory
from discrim.inputs.matrix import Matrix
from discrim.model.gaussians import Gaussians
from discrim.model.model import as_model

_PRINTED_PAIRS = 15


class Pair(NamedTuple):
    """The separability of two classes."""

    a: Any
    b: Any
    bhattacharyya: float
    jeffries_matusita: float
    divergence: float
    transformed_divergence: float
    bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Separability(Frozen):
    """Symmetric K × K measures. Iterate for the pairs, worst first, or index by two labels."""

    classes: Array
    priors: Array
    #: B = ⅛ δᵀΣ⁻¹δ + ½ ln(|Σ| / √(|Σ_a| |Σ_b|)), where Σ is the mean of the two covariances.
    bhattacharyya: Array
    #: D, the sum of the two Kullback–Leibler divergences.
    divergence: Array

    @property
    def jeffries_matusita(self) -> Array:
        """2 (1 − exp(−B)), from 0 to 2."""
        return _saturated(self.bhattacharyya)

    @property
    def transformed_divergence(self) -> Array:
        """2 (1 − exp(−D / 8)), from 0 to 2."""
        return _saturated(self.divergence / 8)

    @property
    def bound(self) -> Array:
        """√(P_a P_b) exp(−B) / (P_a + P_b): at least the Bayes error between the two alone."""
        return _bound(self.priors[:, None], self.priors, self.bhattacharyya)

    def __len__(self) -> int:
        return len(self.classes) * (len(self.classes) - 1) // 2

    def __getitem__(self, labels: tuple[Any, Any]) -> Pair:
        return self._pair(*class_positions(self.classes, labels))

    def __iter__(self) -> Iterator[Pair]:
        first, second = np.triu_indices(len(self.classes), 1)
        for i in np.argsort(self.bhattacharyya[first, second], kind="stable"):
            yield self._pair(first[i], second[i])

    def __repr__(self) -> str:
        headings = ["pair", "Bhattacharyya", "Jeffries-Matusita", "transformed div.", "bound"]
        rows = [
            [f"{a} / {b}", f"{distance:.4g}", *(f"{value:.3f}" for value in (jm, td, bound))]
            for a, b, distance, jm, _, td, bound in islice(self, _PRINTED_PAIRS)
        ]
        lines, rest = aligned([headings, *rows]), len(self) - len(rows)
        return "\n".join([*lines, f"and {rest:,} more"] if rest else lines)

    def _pair(self, a: int, b: int) -> Pair:
        distance, divergence = self.bhattacharyya[a, b], self.divergence[a, b]
        bound = _bound(self.priors[a], self.priors[b], distance)
        measures = distance, _saturated(distance), divergence, _saturated(divergence / 8), bound
        first, second = self.classes[[a, b]].tolist()
        return Pair(first, second, *map(float, measures))


def _saturated(distance: Array) -> Array:
    return np.asarray(-2 * np.expm1(-distance))


def _bound(first: Array, second: Array, distance: Array) -> Array:
    both = np.maximum(first + second, np.finfo(np.float64).tiny)
    return np.asarray(np.sqrt(first * second) / both * np.exp(-distance))


def separability(model: Any) -> Separability:
    """Bhattacharyya and Jeffries–Matusita distance, and divergence, of each pair of classes.

    They are those of the model's own Gaussians. Remote sensing quotes the ones of `qda`.
    """
    model = as_model(model)
    gaussians, n_classes = model.require_gaussians("separability"), len(model.classes)
    check_memory(40.0 * n_classes**2, f"The pairs of {n_classes:,} classes", "Fit fewer classes.")
    squares = gaussians.squared_distances(Matrix(gaussians.means))
    if gaussians.shared:
        distances = squares / 8
    else:
        distances = _bhattacharyya(gaussians)
        squares = squares + _traces(gaussians.factors) - len(gaussians.used)
    distances, divergences = (np.maximum(part + part.T, 0) / 2 for part in (distances, squares))
    np.fill_diagonal(divergences, 0)
    return Separability(model.classes, model.priors, distances, divergences)


def _bhattacharyya(gaussians: Gaussians) -> Array:
    means, logs = gaussians.means[:, gaussians.used], gaussians.factors.log_determinants()
    distances = np.zeros((len(means), len(means)))
    for a, averages in enumerate(_averages(gaussians.factors)):
        white = averages.whiten((means[a + 1 :] - means[a])[:, None])[:, 0]
        volumes = averages.log_determinants() - (logs[a] + logs[a + 1 :]) / 2
        distances[a, a + 1 :] = squared_norms(white) / 8 + volumes / 2
    return distances + distances.T


def _covariances(factors: Triangular) -> Array:
    roots = factors.color(np.eye(factors.matrices.shape[1]))
    return np.asarray(roots.mT @ roots)


def _averages(factors: Factors) -> Iterator[Factors]:
    """For each class but the last, the factors of its covariance averaged with each later one."""
    if isinstance(factors, Triangular):
        matrices = _covariances(factors) / 2
        for a in range(len(factors) - 1):
            yield Triangular.of(matrices[a] + matrices[a + 1 :])
        return
    variances = factors.scales**-2 / 2
    for a in range(len(factors) - 1):
        scales = (variances[a] + variances[a + 1 :]) ** -0.5
        if isinstance(factors, Diagonal):
            yield Diagonal(scales)
        else:
            both = np.broadcast_arrays(factors.mix[a], factors.mix[a + 1 :])
            yield LowRank.of(scales, factors.basis, np.concatenate(both, axis=2) / 2**0.5)


def _traces(factors: Factors) -> Array:
    """tr(Σ_a Σ_b⁻¹), with a down the rows."""
    if isinstance(factors, Triangular):
        precisions = (factors.matrices @ factors.matrices.mT).reshape(len(factors), -1)
        return np.asarray(_covariances(factors).reshape(len(factors), -1) @ precisions.T)
    precisions = factors.scales**2
    if isinstance(factors, Diagonal):
        return np.asarray((1 / precisions) @ precisions.T)
    roots = factors.mix.mT @ factors.basis
    explained = np.einsum("gmj,gm->gj", roots**2, 1 / (1 + factors.gains)) * precisions
    low_rank = [squared_norms(factors.whiten(root[None])).sum(axis=1) for root in roots]
    return np.asarray((1 / precisions) @ (precisions * (1 - explained)).T + low_rank)
