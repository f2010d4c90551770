"""How far apart each pair of Gaussian classes lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from discrim.data.labels import class_positions
from discrim.data.matrix import Matrix
from discrim.densities.gaussian import Gaussians
from discrim.model.model import as_model
from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array
from discrim.util.limits import check_memory
from discrim.util.records import Frozen
from discrim.util.text import aligned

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
    """Symmetric K × K measures. Iterate for the pairs, worst first, or index by two labels.

    Examples
    --------
    >>> worst = next(iter(discrim.separability(discrim.fit(X, y, "qda"))))
    >>> worst.a, worst.b
    ('versicolor', 'virginica')
    """

    classes: Array
    priors: Array
    #: B = ⅛ δᵀΣ⁻¹δ + ½ ln(det Σ / √(det Σ_a det Σ_b)), where Σ is the mean of the two covariances.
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
    """Measure how far apart each pair of classes lies, by Bhattacharyya distance and divergence.

    Parameters
    ----------
    model : Model or fitted estimator
        The measures are those of its own Gaussians. Remote sensing quotes the ones of qda.

    Returns
    -------
    Separability
        The measures of every pair.

    Examples
    --------
    >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
    >>> round(discrim.separability(model)[0, 1].bhattacharyya, 6)
    1.0
    """
    model = as_model(model)
    gaussians, n_classes = model.classifier.gaussians("separability"), len(model.classes)
    check_memory(40.0 * n_classes**2, f"The pairs of {n_classes:,} classes", "Fit fewer classes.")
    squared = gaussians.mahalanobis(Matrix(gaussians.means))
    if gaussians.shared:
        distances = squared / 8
    else:
        distances = _bhattacharyya(gaussians)
        squared = squared + gaussians.factors.pair_traces() - len(gaussians.used)
    distances, divergences = (np.maximum(part + part.T, 0) / 2 for part in (distances, squared))
    np.fill_diagonal(divergences, 0)
    return Separability(model.classes, model.priors, distances, divergences)


def _bhattacharyya(gaussians: Gaussians) -> Array:
    means, logs = gaussians.means[:, gaussians.used], gaussians.factors.log_determinants()
    distances = np.zeros((len(means), len(means)))
    for a, averages in enumerate(gaussians.factors.pair_averages()):
        white = averages.whiten((means[a + 1 :] - means[a])[:, None])[:, 0]
        volumes = averages.log_determinants() - (logs[a] + logs[a + 1 :]) / 2
        distances[a, a + 1 :] = squared_norms(white) / 8 + volumes / 2
    return distances + distances.T
