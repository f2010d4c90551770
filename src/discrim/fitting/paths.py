"""Held-out scores along a whole path of shrinkage, from one eigendecomposition."""

import numpy as np

from discrim.engine.forms import median_center, squared_norms
from discrim.inputs.arrays import Array
from discrim.inputs.matrix import Matrix, spans
from discrim.model.columns import judge_columns
from discrim.model.estimation import class_pooling, mend_pooled
from discrim.model.spreads import Spectrum, Spread, Wide, class_spreads, pooled_spread
from discrim.moments import Moments


class Paths:
    """The log densities of some rows under every pooling and shrinkage of one set of moments."""

    def __init__(self, moments: Moments, X: Matrix, unbiased: bool) -> None:
        columns = judge_columns(moments, unbiased, [])
        #: Whether there is a covariance to shrink.
        self.exist = bool(len(columns.used) and columns.dof.any())
        if not self.exist:
            return
        self.columns, self.pooled = columns, pooled_spread(columns)
        self.least = 0.0
        if not isinstance(self.pooled, Wide):
            self.columns, self.pooled, self.least, _ = mend_pooled(columns, self.pooled, [])
        center = median_center(self.columns.moments.means)
        self.rows = X.dense()[:, self.columns.used] - center
        self.means = self.columns.moments.means - center

    def scores(self, pooling: float, shrinkage: Array) -> Array:
        """Scores (S, K, n) for S rising shrinkages. They are NaN for a singular matrix."""
        if pooling > 0 and self.least < shrinkage[1]:
            # An unshrunk fit would take this slight shrinkage by itself.
            shrinkage = np.maximum(shrinkage, self.least)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._per_class(pooling, shrinkage) if pooling < 1 else self._shared(shrinkage)

    def _shared(self, shrinkage: Array) -> Array:
        spectrum, scales = self.pooled.spectrum(), self.pooled.variances**-0.5
        rows, means = self.rows * scales, self.means * scales
        (along,), rest = spectrum.inverse(shrinkage)
        projected, centers = spectrum.project(rows[None])[0], spectrum.project(means[None])[0]
        weighted = along.T[:, None, :] * centers
        scores = weighted @ projected.T - 0.5 * np.vecdot(weighted, centers)[:, :, None]
        if isinstance(self.pooled, Wide):
            scores += rest[:, None, None] * (means @ rows.T - 0.5 * squared_norms(means)[:, None])
        rounding = self.columns.pool(self.columns.rounding)[None]
        scores[self._singular(self.pooled, spectrum, rounding, shrinkage)[0]] = np.nan
        return np.asarray(scores)

    def _per_class(self, pooling: float, shrinkage: Array) -> Array:
        columns, n_classes = self.columns, len(self.means)
        blend = class_pooling(columns, pooling, np.zeros(n_classes, dtype=bool))
        scores = np.empty((len(shrinkage), n_classes, len(self.rows)))
        cells = max(self.rows.size, self.rows.shape[1] ** 2)
        for which in spans(n_classes, max(1, (1 << 17) // cells)):
            spread = class_spreads(columns, which).blended(self.pooled, blend[which])
            spectrum = spread.spectrum()
            offsets = self.rows - self.means[which, None]
            offsets *= spread.variances[:, None] ** -0.5
            along, rest = spectrum.inverse(shrinkage)
            squares = along.mT @ (spectrum.project(offsets) ** 2).mT
            if isinstance(spread, Wide):
                squares += rest[:, None] * squared_norms(offsets)[:, None]
            logs = (
                spectrum.log_determinants(shrinkage) + np.log(spread.variances).sum(axis=1)[:, None]
            )
            logs[self._singular(spread, spectrum, columns.rounding[which], shrinkage)] = np.nan
            scores[:, which] = -0.5 * (squares + logs[:, :, None]).swapaxes(0, 1)
        return scores

    def _singular(
        self, spread: Spread, spectrum: Spectrum, rounding: Array, shrinkage: Array
    ) -> Array:
        """Which matrices, (G, S), have a flat direction."""
        noise = (self.columns.noise(spread.variances, rounding) / spread.variances).min(axis=1)
        flat = isinstance(spread, Wide) | (spectrum.values.min(axis=1, initial=1) <= noise)
        return np.asarray(flat[:, None] & (shrinkage == 0))
