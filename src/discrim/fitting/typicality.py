"""The distances that calibrate typicality: of rows from their classes, under fits without them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from discrim.backends.encoding import encode
from discrim.data.labels import search_classes
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch, row_weights
from discrim.densities.gaussian import Gaussians
from discrim.densities.typicality import DistanceCalibration
from discrim.model.model import Model
from discrim.moments import Moments, in_columns_of
from discrim.resampling.splitter import row_hashes
from discrim.resampling.strata import class_codes, class_members
from discrim.rules.arithmetic import squared_norms
from discrim.util.arrays import Array

#: A class keeps at most this many distances, unless it has more distinct ones.
_MOST_DRAWN = 4096
#: Equal rows are left out together, up to this fraction of their class. More are ties, not copies.
_MOST_COPIES = 0.2
#: The closed form fails where leverage multiplies a distance by this, for this fraction of rows.
_MOST_GROWTH, _MOST_FAILED = 1e3, 0.005
_GOLDEN = (5**0.5 - 1) / 2


def leave_one_out_distances(model: Model, rows: Batch) -> tuple[DistanceCalibration, bool]:
    """The calibration from training rows in derived features, by a closed form, and if that holds.

    It fails for a row that alone spans a direction, such as the only one with some level.
    """
    moments, codes, weights = _moments(model), class_codes(rows, model.classes), row_weights(rows)
    hashes = row_hashes(replace(rows, groups=None), encode(rows.y, rows.X), 0)
    # A class's only row has no class without it.
    if (usable := (moments.counts[codes] > 1) & (weights > 0)).any():
        weights = weights * usable
    found, n_failed = [], 0
    for k, members in enumerate(class_members(codes, len(model.classes), weights)):
        if not len(members):
            continue
        # One of each set of equal rows stands for them all, with their total weight.
        _, first, sets = np.unique(hashes[members], return_index=True, return_inverse=True)
        members, totals = members[first], np.bincount(sets, weights[members])
        most = moments.weights[k] * max(_MOST_COPIES, 1 / max(moments.counts[k], 2))
        parts = [
            _left_out(model, k, rows.X.dense(members[run]), np.minimum(totals[run], most))
            for run in gen_batches(len(members), max(1, (1 << 19) // rows.X.shape[1]))
        ]
        distances, growth = np.hstack(parts)
        n_failed += int(np.count_nonzero(growth > _MOST_GROWTH))
        found.append((distances * growth, np.full(len(members), k), totals))
    squared_distances, codes, weights = map(np.concatenate, zip(*found, strict=True))
    calibration = weighted_calibration(squared_distances, codes, weights)
    holds = n_failed <= _MOST_FAILED * len(codes)
    return replace(calibration, leave_one_out=True, complete=True), holds


def _left_out(model: Model, k: int, rows: Array, weights: Array) -> Array:
    """Two factors, (2, m), of each row's squared distance from class k without this weight of it.

    The first allows for the mean and the variances, and the second for the row's leverage.
    The mean moves away from the row by the factor g = W / (W − w), which is as if the row moved.
    """
    moments, classifier = _moments(model), model.classifier
    growth = moments.weights[k] / (moments.weights[k] - weights)
    offsets = rows - moments.means[k]
    moved = moments.means[k] + growth[:, None] * offsets
    gaussians = classifier.gaussians() if classifier.has("gaussians") else None
    if gaussians is None or (influence := gaussians.influence) is None:
        distances = classifier.own_distances(Matrix(moved), np.full(len(rows), k))
        return np.stack([distances, np.ones(len(rows))])
    loss, used = weights * growth, gaussians.used
    white = gaussians.whiten(moved - gaussians.means[k], k) / growth[:, None]
    distances = squared_norms(white)
    if influence.variances is not None and influence.shrinkage[k]:
        solved = gaussians.feature_coef(white, k)
        distances += influence.diagonal_gain(k, offsets[:, used], solved[:, used], loss)
    return np.stack(
        [growth**2 * distances, influence.growth(k, distances, weights, loss, len(used))]
    )


def weighted_calibration(
    distances: Array, codes: Array, weights: Array, offset: float = 0.5
) -> DistanceCalibration:
    """The calibration of weighted rows. Equal weights give their distances themselves.

    Each class gets distances that are evenly spaced by weight, from `offset` of the first space.
    The space is the weight of its farthest rows, which is as finely as its tail is known.
    """
    # Sorting leaves no trace of which row each distance came from.
    order = np.lexsort((distances, codes))
    present, starts = np.unique(codes[order], return_index=True)
    drawn = []
    for rows in np.split(order, starts[1:]):
        totals = np.cumsum(weights[rows])
        count = min(totals[-1] / weights[rows[-5:]].mean(), max(totals[-1], len(rows)))
        count = min(max(round(count), 1), max(len(rows), _MOST_DRAWN))
        levels = (np.arange(count) + offset) / count * totals[-1]
        drawn.append(distances[rows[totals.searchsorted(levels).clip(max=len(rows) - 1)]])
    codes = np.repeat(present.astype(np.int64), list(map(len, drawn)))
    return DistanceCalibration(np.concatenate(drawn), codes)


def joined_distances(
    model: Model, parts: Sequence[Model], new: tuple[Moments, Batch] | None = None
) -> DistanceCalibration | None:
    """The calibration of a model of the rows of some fitted parts, and of a sample of new rows."""
    found = []
    for part in parts:
        comparable = part.settings == model.settings or _both_gaussian(part, model)
        if comparable and (own := part.policy.distances) is not None:
            positions = search_classes(model.classes, part.classes)
            scaled = own.squared_distances * _rescaling(part, model, positions)[own.codes]
            own = DistanceCalibration(scaled, own.codes, own.leave_one_out, own.complete)
            found.append((own, _moments(part), positions))
    if new is not None:
        own, _ = leave_one_out_distances(model, new[1])
        positions = search_classes(model.classes, new[0].classes)
        found.append((replace(own, codes=positions.searchsorted(own.codes)), new[0], positions))
    if not found:
        return None
    columns = [
        (
            own.squared_distances,
            at[own.codes],
            of.sizes[own.codes] / np.bincount(own.codes)[own.codes],
        )
        for own, of, at in found
    ]
    # A varying offset lets a long series of small updates enter in proportion.
    offset = float(_moments(model).counts.sum() * _GOLDEN % 1)
    distances, codes, weights = map(np.concatenate, zip(*columns, strict=True))
    joined = weighted_calibration(distances, codes, weights, offset)
    return replace(
        joined,
        leave_one_out=all(own.leave_one_out for own, _, _ in found),
        complete=all(own.complete for own, _, _ in found),
    )


def _both_gaussian(part: Model, model: Model) -> bool:
    return part.classifier.has("gaussians") and model.classifier.has("gaussians")


def _rescaling(part: Model, model: Model, positions: Array) -> Array:
    """For each class of a part, the factor that takes its held-out distances to the larger model's.

    Moments give the mean distance of the part's rows under either model. The factor is the ratio of
    those, once each is corrected for the rows' own influence.
    """
    own = part.policy.distances
    if own is None or not _both_gaussian(part, model):
        return np.ones(len(positions))
    before = _mean_left_out(part, _moments(part), np.arange(len(positions)))
    after = _mean_left_out(model, _moments(part), positions)
    # Where a remedy was taken the correction may overshoot, so the part's own distances bound it.
    found = np.bincount(own.codes, own.squared_distances, len(positions))
    counts = np.bincount(own.codes, minlength=len(positions))
    before *= min(1, found.sum() / (before @ counts or 1))
    return np.asarray(np.divide(after, before, out=np.ones(len(after)), where=before > 0))


def _mean_left_out(model: Model, rows: Moments, positions: Array) -> Array:
    """The typical held-out squared distance of each class among some of the training rows."""
    moments = _moments(model)
    gaussians = model.classifier.gaussians()
    rows = in_columns_of(rows.with_scatter(model.settings.scatter), moments)
    if (influence := gaussians.influence) is None:
        gaussians = Gaussians.spherical(gaussians.means)
    result, r = _mean_squared_deviations(gaussians, rows, positions), len(gaussians.used)
    for j, k in enumerate(positions):
        result[j] += squared_norms(gaussians.whiten(rows.means[[j]] - gaussians.means[k], k))[0]
        growth = moments.counts[[k]] / max(moments.counts[k] - 1, 1)
        if influence is not None:
            weight = moments.weights[[k]] / moments.counts[k]
            result[j] *= influence.growth(k, result[[j]], weight, weight * growth, r)[0]
        result[j] *= growth[0] ** 2
    return result


def _mean_squared_deviations(gaussians: Gaussians, rows: Moments, positions: Array) -> Array:
    """tr(Σ_k⁻¹ scatter) / weight for each class. A pooled scatter is shared out by the divisors."""
    if rows.matrices is not None:
        traces = [
            np.trace(gaussians.solve(m, k)) for m, k in zip(rows.matrices, positions, strict=False)
        ]
    else:
        if rows.factor is None:
            roots = list(np.sqrt(rows.scatter_diag)[:, None])
        else:
            count = len(positions) if rows.scatter == "per-class" else 1
            roots = [rows.factor[rows.factor_class == j] for j in range(count)]
        traces = [
            np.sum(gaussians.whiten(m, k) ** 2) for m, k in zip(roots, positions, strict=False)
        ]
    if len(traces) < len(positions):
        traces = list(traces[0] * rows.divisors() / (rows.divisors().sum() or 1))
    return np.asarray(traces / rows.weights)


def _moments(model: Model) -> Moments:
    assert model.moments is not None
    return model.moments
