"""Missing numeric cells beside categorical columns, without forming the indicators.

The indicators z are never missing. Given them, the numeric columns x have the precision P_xx, and
x + z P_zx P_xx⁻¹ has a mean that depends on the class alone. So a look-up for each categorical
column leaves a problem in the numeric columns.
"""

from functools import cached_property

import numpy as np

from discrim.backends import dispatch, indicators
from discrim.backends.conditioning import Marginalized, Precisions, condition
from discrim.data.indicators import Indicators
from discrim.data.matrix import Matrix
from discrim.util.arrays import Array


class GivenLevels:
    """The Gaussians of the numeric columns given the levels, under one of the covariances."""

    def __init__(self, precision: Array, means: Array, step: Indicators) -> None:
        x = step.numeric[1]
        self._precision = precision[np.ix_(x, x)]
        slopes = np.linalg.solve(self._precision, precision[x]).T
        self._means = means @ slopes
        self._tables = indicators.level_terms(step, slopes)

    def _shifts(self, codes: Array) -> Array:
        """z P_zx P_xx⁻¹, for codes of shape (F, n)."""
        return np.asarray(
            sum(t.take(own, axis=0) for t, own in zip(self._tables, codes, strict=True))
        )

    def complete(self, numbers: Array, codes: Array, k: int, weights: Array) -> Array:
        """As `Conditioning.complete`, for the numeric columns of some rows of class k."""
        means = self._means[k] - self._shifts(codes)
        offsets = numbers - means
        total = condition(self._precision, offsets, weights)
        np.copyto(numbers, offsets + means, where=np.isnan(numbers))
        return total

    @cached_property
    def _precisions(self) -> Precisions:
        center = self._means.mean(axis=0)
        return Precisions(center, self._precision[None], (self._means - center) @ self._precision)

    @np.errstate(invalid="ignore", over="ignore")
    def marginalize(self, X: Matrix) -> tuple[Matrix, Array, Marginalized]:
        """The filled rows, the positions of the incomplete ones, and their corrections."""
        codes, numbers = indicators.codes_and_numbers(X)
        incomplete = np.flatnonzero(np.isnan(numbers).any(axis=0))
        shifts, given = self._shifts(codes[:, incomplete]), numbers.T[incomplete]
        found = dispatch.marginalize(self._precisions, given + shifts)
        numbers.T[incomplete] = np.where(np.isnan(given), found.filled - shifts, given)
        return indicators.with_numbers(X, numbers), incomplete, found
