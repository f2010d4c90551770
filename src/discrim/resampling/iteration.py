"""Moments taken again with new weights: the loop behind missing cells, robust fits and mixtures."""

from typing import Protocol, Self, TypeVar

import numpy as np

from discrim.data.sources import Batch, Source
from discrim.moments import Moments, add_moments


class Parameters(Protocol):
    """The current parameters of an iteration such as EM."""

    def expectation(self, batch: Batch, /) -> Moments:
        """The moments of a batch, reweighted or completed under these parameters."""

    def maximization(self, moments: Moments, /) -> Self:
        """The next parameters, from the sum of those moments."""


P = TypeVar("P", bound=Parameters)


def iterate(source: Source, start: P, max_passes: int, tolerance: float) -> tuple[P, Moments]:
    """Alternate the two steps, and return the last parameters with the moments that gave them.

    It stops once a pass changes the moments by less than `tolerance`, in standard deviations.
    """
    moments = source.reduce(start.expectation, add_moments)
    parameters = start.maximization(moments)
    for _ in range(max_passes - 1):
        previous, moments = moments, source.reduce(parameters.expectation, add_moments)
        parameters = parameters.maximization(moments)
        if _change(previous, moments) < tolerance:
            break
    return parameters, moments


def _change(before: Moments, after: Moments) -> float:
    """The greatest move of a mean or of a standard deviation, relative to the pooled one."""
    if before.means.shape != after.means.shape:
        return np.inf
    old, new = (np.sqrt(m.scatter_diag / m.weights[:, None]) for m in (before, after))
    moves = np.maximum(np.abs(after.means - before.means), np.abs(new - old)).max(axis=0)
    scales = np.sqrt(after.scatter_diag.sum(axis=0) / after.weights.sum())
    return float((moves[scales > 0] / scales[scales > 0]).max(initial=0))
