"""The step behind `robust=True`, which takes away the weight of outlying and mislabeled rows.

It is a reweighted minimum covariance determinant (Rousseeuw and Van Driessen, 1999) from a
deterministic start. The Gaussians are found on a bounded sample, and one pass screens all the rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch, map_batches, rereadable, row_weights
from discrim.densities.gaussian import Gaussians
from discrim.errors import Keyword, Unsupported
from discrim.preprocessing.expectation import Imputer
from discrim.preprocessing.medians import MAD_TO_SD, class_medians
from discrim.resampling.folds import TrainingSet
from discrim.resampling.iteration import iterate
from discrim.resampling.strata import class_codes, class_sample
from discrim.rules.factors import Diagonal
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: The limit of each round, in standard deviations. At 0 it keeps the nearer half of each class,
#: which is a concentration step. The last limit is passed by one Gaussian row in a thousand.
_LIMITS = (0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 2.0, 3.1, 3.1)
#: A row that another class explains better is mislabeled beyond this share of the limit.
_MARGIN_SHARE = 0.75
#: With fewer rows than this for each feature, half of them cannot estimate correlations.
_ROWS_A_FEATURE = 5
#: In a smaller class, no row is an outlier.
_FEWEST_ROWS = 4
#: The scale of all classes together counts as this many rows in the scale of each.
_POOLED_ROWS = 10


class _Statistics(NamedTuple):
    """How each row stands to its own class. Both measures are roughly Gaussian among members."""

    #: The cube root of its squared distance.
    distance: Array
    #: Its distance less that from the nearest other class.
    margin: Array
    #: Whether another class gives it a higher density.
    is_outscored: Array


@dataclass(frozen=True, eq=False)
class _Screen:
    """Tells outliers by robust Gaussians in some columns, and each class's limits."""

    classes: Array
    columns: Array
    gaussians: Gaussians
    distance_limits: Array
    margin_limits: Array

    def rejects(self, found: _Statistics, codes: Array) -> Array:
        mislabeled = found.is_outscored & (found.margin > self.margin_limits[codes])
        return np.asarray((found.distance > self.distance_limits[codes]) | mislabeled)

    def outliers(self, batch: Batch) -> Array:
        """A mask of a batch's outliers."""
        codes, weights = class_codes(batch, self.classes), row_weights(batch)

        def of_block(block: slice) -> Array:
            values = batch.X.dense(block)
            if batch.weights is not None:
                values = np.where(weights[block, None] > 0, values, 0)
            if not np.isfinite(values).all():
                batch.X.check(values, range(block.start, block.stop), missing_ok=True)
            if len(self.columns) < values.shape[1]:
                values = values[:, self.columns]
            return self.rejects(_statistics(self.gaussians, values, codes[block]), codes[block])

        size = max(256, (1 << 18) // (batch.X.shape[1] + len(self.classes)))
        masks = parallel_map(of_block, gen_batches(len(batch), size), uses_blas=True)
        return np.asarray(np.concatenate(masks) & (weights > 0))

    def outlier_positions(self, batch: Batch) -> tuple[int, Array]:
        """The length of a batch, and the positions of its outliers."""
        return len(batch), np.flatnonzero(self.outliers(batch))

    def reweighted(self, batch: Batch) -> Batch:
        """The batch with no weight on its outliers."""
        return replace(batch, weights=np.where(self.outliers(batch), 0, row_weights(batch)))


def reweight(settings: Settings, data: TrainingSet) -> TrainingSet:
    """The training set with no weight on its outliers, whose positions it records."""
    if data.source is None:
        raise Unsupported(
            Keyword("robust", True), " weighs each row, and moments hold none. Fit it to the rows."
        )
    source = rereadable(data.source)
    if (screen := _fit_screen(class_sample(source, _quota)[0])) is None:
        return replace(data, info=data.info | {"outliers": np.empty(0, np.intp)})
    reweighted = map_batches(source, screen.reweighted)
    if isinstance(source, Batch) and isinstance(reweighted, Batch):
        outliers = np.flatnonzero(row_weights(reweighted) < row_weights(source))
    else:
        _, outliers = source.reduce(screen.outlier_positions, _appended)
    info = data.info | {"outliers": outliers}
    return replace(data, source=reweighted, known_moments=None, folds=None, info=info)


def _appended(a: tuple[int, Array], b: tuple[int, Array]) -> tuple[int, Array]:
    return a[0] + b[0], np.append(a[1], a[0] + b[1])


def _quota(n_classes: int, d: int) -> int:
    return max(100, min(max(500, 20 * d), 20_000 // n_classes, (1 << 23) // (n_classes * d)))


def _fit_screen(sample: Batch) -> _Screen | None:
    """None if no column is continuous enough to measure a distance in."""
    classes, codes, values = np.asarray(sample.y.dictionary), sample.y.values, sample.X.dense()
    medians = class_medians(values, codes, len(classes))
    scales = MAD_TO_SD * class_medians(np.abs(values - medians[codes]), 0 * codes, 1)[0]
    is_measured = [found is None for found in sample.X.indicators or [None] * len(scales)]
    if len(classes) < 2 or not len(columns := np.flatnonzero((scales > 1e-150) & is_measured)):
        return None
    values, sizes, d = values[:, columns], np.bincount(codes), len(columns)
    start = Gaussians(
        medians[:, columns], np.arange(d), Diagonal(1 / scales[None, columns]), sizes.astype(float)
    )
    correlated = len(values) >= _ROWS_A_FEATURE * d
    # Half of each class must bear a covariance, so those of few rows lean on simpler ones.
    pooling = d / (d + sizes[sizes >= _FEWEST_ROWS].min(initial=sizes.max()) / 2)
    shrinkage = (d / (d + len(values) / 2)) ** 2
    fitted = Imputer(classes, start, "full" if correlated else "diagonal", pooling, shrinkage)
    screen_at, kept = partial(_screen, classes, columns, codes), np.zeros(len(codes), dtype=bool)
    for limit in _LIMITS:
        leverages = _leverages(kept, codes, fitted if correlated else None)
        found = _statistics(fitted.gaussians, values, codes, leverages)
        kept = ~screen_at(fitted.gaussians, found, limit).rejects(found, codes)
        rows = Batch(Matrix(values), sample.y, row_weights(sample) * kept)
        fitted, moments = iterate(rows, fitted, max_passes=1, tolerance=0)
        if not correlated:
            # Variances from the kept rows of wide data would make all the others look far.
            fitted = replace(fitted, gaussians=replace(start, means=moments.means))
    leverages = _leverages(kept, codes, fitted if correlated else None)
    found = _statistics(fitted.gaussians, values, codes, leverages)
    return screen_at(fitted.gaussians, found, _LIMITS[-1])


def _leverages(kept: Array, codes: Array, fitted: Imputer | None) -> tuple[Array, Array]:
    """The weight of each row in the mean of its class, and in its covariance."""
    in_mean = kept / np.maximum(np.bincount(codes, kept), 2)[codes]
    if fitted is None:
        return in_mean, np.zeros(len(kept))
    return in_mean, (1 - fitted.pooling) * in_mean + fitted.pooling * kept / max(kept.sum(), 1)


def _statistics(
    gaussians: Gaussians, values: Array, codes: Array, leverages: tuple[Array, Array] | None = None
) -> _Statistics:
    """With `leverages`, each row's distance is the one that a fit without it would give."""
    absent, own_class = np.isnan(values), (np.arange(len(codes)), codes)
    density = gaussians.observed() if absent.any() else gaussians
    squared = density.squared_distances(Matrix(values))
    own = squared[own_class]
    if leverages is not None:
        growth = 1 / (1 - leverages[0])
        own = growth**2 * own / np.maximum(1 - growth * leverages[1] * own, 0.01)
    squared[own_class] = np.inf
    penalties = -2 * gaussians.log_normalizers()
    is_outscored = (squared + penalties).min(axis=1) < own + penalties[codes]
    margin, distance = np.sqrt(own) - np.sqrt(squared.min(axis=1)), np.cbrt(own)
    if density is not gaussians and (r := len(gaussians.used)):
        distance = _as_complete(own, np.maximum(r - absent[:, gaussians.used].sum(axis=1), 1), r)
    return _Statistics(distance, margin, is_outscored)


def _as_complete(squared: Array, n_present: Array, r: int) -> Array:
    """The cube root of the same quantile of χ² in r features, by Wilson and Hilferty's formula."""
    variance, variances = 2 / (9 * r), 2 / (9 * n_present)
    normal = (np.cbrt(squared / n_present) - 1 + variances) / np.sqrt(variances)
    return np.asarray(np.cbrt(r) * (1 - variance + normal * np.sqrt(variance)))


def _screen(
    classes: Array,
    columns: Array,
    codes: Array,
    gaussians: Gaussians,
    found: _Statistics,
    limit: float,
) -> _Screen:
    """Limits from the rows' own distribution, so that they suit classes that are not Gaussian."""
    sizes, measures = np.bincount(codes), np.column_stack(found[:2])
    if limit:
        centers, scales = _location_and_scale(measures, codes, sizes)
        # No class is taken to be tighter than χ².
        scales[:, 0] = np.maximum(scales[:, 0], centers[:, 0] * np.sqrt(2 / (9 * len(columns))))
        limits = centers + limit * scales * [1, _MARGIN_SHARE]
    else:
        # The half is taken among the rows that no other class claims, unless those are few.
        claimed = found.is_outscored & (found.margin > 0)
        claimed &= (np.bincount(codes, claimed) < sizes / 2)[codes]
        limits = class_medians(np.where(claimed[:, None], np.nan, measures), codes, len(sizes))
        limits[:, 1] = np.maximum(class_medians(measures, codes, len(sizes))[:, 1], 0)
    limits[sizes < _FEWEST_ROWS] = np.inf
    return _Screen(classes, columns, gaussians, *limits.T)


def _location_and_scale(measures: Array, codes: Array, sizes: Array) -> tuple[Array, Array]:
    """Of each class's distances and margins, with those far above the median clipped.

    Distances have long upper tails among members too. The upper tail of the margins is where the
    mislabeled rows lie, so their scale is measured below the median alone.
    """
    members, n = measures, sizes[:, None]
    for _ in range(3):
        centers = class_medians(members, codes, len(sizes))
        deviations = np.abs(members - centers[codes])
        deviations[measures[:, 1] > centers[codes, 1], 1] = np.nan
        own = class_medians(deviations, codes, len(sizes))
        pooled = class_medians(deviations, 0 * codes, 1)
        scales = MAD_TO_SD * (n * own + _POOLED_ROWS * pooled) / (n + _POOLED_ROWS)
        members = np.where(measures > (centers + [3.5, 2.5] * scales)[codes], np.nan, measures)
    return centers, scales
