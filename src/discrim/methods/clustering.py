"""k-means, which gives a mixture its start."""

import numpy as np

from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array

_MOST_PASSES = 10
#: How many rows are tried as each new center.
_TRIALS = 8


def k_means(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Each point's cluster, of at most `count`, by Lloyd's algorithm from greedy k-means++."""
    labels = np.zeros(len(points), np.intp)
    if count == 1:
        return labels
    centers = _seeds(points, weights, count, rng)
    for _ in range(_MOST_PASSES):
        previous, labels = labels, (points @ centers.T - squared_norms(centers) / 2).argmax(axis=1)
        if np.array_equal(previous, labels):
            break
        shares = (labels == np.unique(labels)[:, None]) * weights
        centers = shares @ points / shares.sum(axis=1, keepdims=True)
    return labels


def _seeds(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Each is the best of a few points, drawn by their squared distance from the earlier ones."""
    norms = squared_norms(points)
    chosen: list[int] = []
    nearest, odds = np.full(len(points), np.inf), weights
    while len(chosen) < count and (cumulative := np.cumsum(odds))[-1] > 1e-12 * weights.sum():
        trials = cumulative.searchsorted(rng.random(_TRIALS) * cumulative[-1])
        distances = np.maximum(norms[trials, None] + norms - 2 * points[trials] @ points.T, 0)
        best = (np.minimum(nearest, distances, out=distances) @ weights).argmin()
        chosen.append(trials[best])
        nearest, odds = distances[best], weights * distances[best]
    return np.asarray(points[chosen])
