"""Held-out scores for a whole path of shrinkage, from one eigendecomposition."""

import numpy as np

from discrim.covariance.estimation import (
    class_pooling,
    pooling_for_singular,
    regularize_singular_pooled,
)
from discrim.covariance.indicators import with_shared_indicator_scatter
from discrim.covariance.screening import screen_features
from discrim.covariance.stacks import (
    CovarianceStack,
    LowRankCovariance,
    Spectrum,
    class_covariances,
    pooled_covariance,
)
from discrim.data.matrix import Matrix, gen_batches
from discrim.errors import Note
from discrim.moments import Moments
from discrim.rules.arithmetic import median_center, squared_norms
from discrim.util.arrays import Array


class ShrinkagePath:
    """The log densities of some rows under every pooling and shrinkage of one set of moments.

    They are those of `estimate_gaussians`, or NaN for a singular matrix that is not shrunk.
    """

    def __init__(self, moments: Moments, X: Matrix, unbiased: bool) -> None:
        self.columns = columns = screen_features(moments, unbiased)
        self.shape = len(moments.classes), X.shape[0]
        #: Whether there is a covariance to shrink.
        self.exists = bool(len(columns.used) and columns.dof.any())
        if not self.exists:
            return
        self.pooled = pooled_covariance(columns)
        center = median_center(columns.moments.means)
        self.rows = X.dense()[:, columns.used] - center
        self.means = columns.moments.means - center

    @property
    def may_need_remedy(self) -> bool:
        """Whether unpooled covariances hang on remedies for constant columns or absent levels.

        One row can switch those on or off, so a fold says little of the fit to all the rows.
        """
        return bool(self.columns.zero_variance.any() or self.columns.moments.indicators)

    def scores(self, pooling: float, shrinkage: Array) -> Array:
        """Scores (S, K, n) for S shrinkages."""
        if not self.exists:
            return np.full((len(shrinkage), *self.shape), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._per_class(pooling, shrinkage) if pooling < 1 else self._shared(shrinkage)

    def _shared(self, shrinkage: Array) -> Array:
        spectrum, scales = self.pooled.spectrum(), self.pooled.variances**-0.5
        rows, means = self.rows * scales, self.means * scales
        rounding = self.columns.pool(self.columns.rounding)[None]
        if self._singular(self.pooled, spectrum, rounding, shrinkage).any():
            shrinkage = np.where(shrinkage > 0, shrinkage, self._shrinkage_for_separation())
        (coef,), residual_coef = spectrum.inverse(shrinkage)
        projected, centers = spectrum.project(rows[None])[0], spectrum.project(means[None])[0]
        weighted = coef.T[:, None, :] * centers
        scores = weighted @ projected.T - 0.5 * np.vecdot(weighted, centers)[:, :, None]
        if isinstance(self.pooled, LowRankCovariance):
            scores += residual_coef[:, None, None] * (
                means @ rows.T - 0.5 * squared_norms(means)[:, None]
            )
        scores[self._singular(self.pooled, spectrum, rounding, shrinkage)[0]] = np.nan
        return np.asarray(scores)

    def _shrinkage_for_separation(self) -> float:
        """What an unshrunk fit takes if the classes differ where no row varies, and else 0."""
        columns = self.columns
        if columns.moments.indicators or columns.dof.sum() < 2 * len(columns.used):
            return 0.0
        notes: list[Note] = []
        amount = regularize_singular_pooled(columns, self.pooled, notes).min_shrinkage
        return amount if [note.code for note in notes] == ["separating-combination"] else 0.0

    def _per_class(self, pooling: float, shrinkage: Array) -> Array:
        columns = self.columns if pooling else with_shared_indicator_scatter(self.columns)
        n_classes, singular = len(self.means), columns.zero_variance.any(axis=1) & (columns.dof > 0)
        if pooling == 0 and singular.any():
            pooling = pooling_for_singular(columns, singular)
        blend = class_pooling(columns, pooling)
        scores = np.empty((len(shrinkage), n_classes, len(self.rows)))
        cells = max(self.rows.size, self.rows.shape[1] ** 2)
        for which in gen_batches(n_classes, max(1, (1 << 17) // cells)):
            stack = class_covariances(columns, which).blended(self.pooled, blend[which])
            spectrum = stack.spectrum()
            offsets = self.rows - self.means[which, None]
            offsets *= stack.variances[:, None] ** -0.5
            coef, residual_coef = spectrum.inverse(shrinkage)
            distances = coef.mT @ (spectrum.project(offsets) ** 2).mT
            if isinstance(stack, LowRankCovariance):
                distances += residual_coef[:, None] * squared_norms(offsets)[:, None]
            logs = (
                spectrum.log_determinants(shrinkage) + np.log(stack.variances).sum(axis=1)[:, None]
            )
            logs[self._singular(stack, spectrum, columns.rounding[which], shrinkage)] = np.nan
            scores[:, which] = -0.5 * (distances + logs[:, :, None]).swapaxes(0, 1)
        return scores

    def _singular(
        self, stack: CovarianceStack, spectrum: Spectrum, rounding: Array, shrinkage: Array
    ) -> Array:
        """Which matrices, (G, S), are singular."""
        tolerance = (self.columns.tolerance(stack.variances, rounding) / stack.variances).min(
            axis=1
        )
        singular = isinstance(stack, LowRankCovariance) | (
            spectrum.values.min(axis=1, initial=1) <= tolerance
        )
        return np.asarray(singular[:, None] & (shrinkage == 0))
