"""How much of the family of covariances `auto` can afford to search."""

from typing import NamedTuple

import numpy as np

from discrim.moments import Moments
from discrim.registry import Scatter
from discrim.resampling.streaming import N_FOLDS

#: Floating-point operations for one pooling's path of shrinkage. Up to the first, every pooling is
#: tried. Up to the second, those that promise a gain. Beyond it, as few folds are used as give
#: `_ENOUGH_VALIDATION` rows, and the third is the limit for those.
_CHEAP, _MODERATE, _MOST = 3e8, 3e10, 3e11
_ENOUGH_VALIDATION = 1500
#: The limit for the path of the shared covariance.
_MOST_SHARED = 5e11
#: Beyond this many numbers in their matrices, the folds would take gigabytes.
_MOST_CELLS = 1 << 25
#: The rows that the median class needs for a covariance of its own to be tried, and to be costly.
_FEWEST_ROWS, _FEWEST_IF_COSTLY = 5, 30


class Budget(NamedTuple):
    """What a search may try."""

    n_folds: int
    #: Whether the path of the shared covariance is tried.
    shared: bool
    #: How many poolings below 1 are tried at most.
    n_poolings: int
    #: Whether they are all tried, however the first ones fare.
    exhaustive: bool


def affordable_scatter(n: int, d: int, n_classes: int) -> Scatter:
    """How much scatter `auto` keeps: no more than the candidates that it can afford will use."""
    if min(n, d) * d > _MOST_CELLS:
        return "diagonal"
    fits = n_classes * min(n, d) * d <= _MOST_CELLS
    return "per-class" if fits and _fold_cost(n, d, n_classes) <= _MOST else "pooled"


def budget(moments: Moments, n_validation: int) -> Budget:
    """The budget for these moments, whose folds have so many validation rows in all."""
    n, (n_classes, d) = int(moments.counts.sum()), moments.means.shape
    shared = moments.has_scatter("pooled") and N_FOLDS * _fold_cost(n, d, 1) <= _MOST_SHARED
    typical, cost = np.median(moments.sizes), _fold_cost(n, d, n_classes)
    if moments.scatter == "per-class" and typical >= _FEWEST_ROWS:
        if N_FOLDS * cost <= _MODERATE:
            return Budget(N_FOLDS, shared, 5, N_FOLDS * cost <= _CHEAP)
        n_folds = min(N_FOLDS, -(-N_FOLDS * _ENOUGH_VALIDATION // n_validation))
        if n_folds * cost <= _MOST and typical >= _FEWEST_IF_COSTLY:
            return Budget(n_folds, shared, 2, False)
    return Budget(N_FOLDS, shared, 0, False)


def _fold_cost(n: int, d: int, n_classes: int) -> float:
    """Roughly the operations of one pooling's path in one fold: eigenvectors, and then scores."""
    rank, held_out = min(n, d), min(n, 20_000, max(1000, (1 << 22) // d)) / N_FOLDS
    return n_classes * (rank**2 * d * (2 if n < d else 12) + held_out * (2 * rank * d + 200))
