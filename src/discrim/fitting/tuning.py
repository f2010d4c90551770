"""Choosing pooling and shrinkage by cross-validation: the method `auto`, and `rda` without them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from discrim.covariance.estimation import Shrinkage
from discrim.covariance.shrinkage_path import ShrinkagePath
from discrim.data.schema import derive
from discrim.data.sources import row_weights
from discrim.errors import Note
from discrim.fitting.fixed import fit_fixed, preprocessed
from discrim.model.fit_info import Candidate
from discrim.model.model import Model
from discrim.model.priors import as_priors, log_of
from discrim.moments import Moments, check_two_classes
from discrim.registry import Scatter
from discrim.resampling.folds import Fold, TrainingSet
from discrim.resampling.streaming import N_FOLDS
from discrim.settings import Settings
from discrim.util.arrays import Array, to_host

POOLINGS = (1.0, 0.75, 0.5, 0.25, 0.0)
SHRINKAGES = (0.0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)

#: Floating-point operations that `auto` may spend on one pooling: with all of them, with every
#: other one, and on the shared path alone.
_ALL_POOLINGS, _SOME_POOLINGS, _SHARED_PATH = 1.5e10, 6e10, 5e11
#: Beyond this many features with as many rows, the folds' matrices would take gigabytes.
_MOST_CORRELATED = 5000


class _Point(NamedTuple):
    pooling: float
    shrinkage: Shrinkage


def _cost(n: int, d: int, n_classes: int) -> float:
    """Roughly the operations that one pooling's path takes, over all folds."""
    rank, held = min(n, d), min(n, 20_000)
    return n_classes * (
        N_FOLDS * rank**2 * d * (2 if n < d else 12) + held * (2 * rank * d + 2000.0)
    )


def affordable_scatter(n: int, d: int, n_classes: int) -> Scatter:
    """How much scatter `auto` keeps: no more than the candidates that it can afford will use."""
    if min(n, d) * d > _MOST_CORRELATED**2:
        return "diagonal"
    return "per-class" if _cost(n, d, n_classes) <= _SOME_POOLINGS else "pooled"


def tune(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    """Cross-validate the candidates, and fit the one chosen to all the rows."""
    moments, folds = data.moments("diagonal"), data.require_folds()
    check_two_classes(moments)
    all_priors = as_priors(priors, moments.classes, moments.weights)
    paths, singles = _candidates(settings, moments)
    points = [_Point(pooling, shrinkage) for pooling in paths for shrinkage in SHRINKAGES] + singles

    def validate(fold: Fold) -> tuple[Array, float] | None:
        # Each class weighs as much as its prior, however many of its rows are here.
        per_class = (all_priors / np.maximum(folds.class_weights, 1e-300))[fold.positions]
        weights = row_weights(fold.validation) * per_class[fold.validation.y.values]
        if not weights.any():
            return None
        scores = _fold_scores(settings, fold, all_priors[fold.positions], paths, singles)
        losses = [_losses(part, fold.validation.y.values, weights) for part in scores]
        return np.concatenate(losses), weights.sum()

    if not (results := folds.map_scorable(validate)):
        return _untuned(settings, data, priors)
    losses, weight = (np.sum(part, axis=0) for part in zip(*results, strict=True))
    n_validation = len(folds.rows) if folds.is_sample else moments.sizes.sum()
    ranking = _ranking(settings, points, losses / weight, n_validation)
    chosen = _settings_at(
        settings, _Point(ranking[0].pooling, cast(Shrinkage, ranking[0].shrinkage))
    )
    return fit_fixed(chosen, data, priors).with_info(ranking=ranking)


def _candidates(settings: Settings, moments: Moments) -> tuple[tuple[float, ...], list[_Point]]:
    """The poolings whose whole path of shrinkage is tried, and the points that are tried alone."""
    if settings.method == "rda":
        poolings = POOLINGS if settings.pooling is None else (settings.pooling,)
        if settings.shrinkage is not None:
            return (), [_Point(pooling, settings.shrinkage) for pooling in poolings]
        return poolings, [_Point(pooling, 1.0) for pooling in poolings]
    uncorrelated = [_Point(1.0, 1.0), _Point(0.0, 1.0)]
    n, (n_classes, d) = int(moments.counts.sum()), moments.means.shape
    if moments.scatter == "per-class":
        return POOLINGS[:: 1 if _cost(n, d, n_classes) <= _ALL_POOLINGS else 2], uncorrelated
    if moments.scatter == "diagonal":
        return (), uncorrelated
    if _cost(n, d, 1) > _SHARED_PATH:
        return (), [*uncorrelated, _Point(1.0, "auto")]
    return POOLINGS[:1], uncorrelated


def _settings_at(settings: Settings, point: _Point) -> Settings:
    """Fixed settings for a point, under the plainest name that `auto` can give it."""
    pooling, shrinkage = point
    if settings.method == "rda" or 0 < pooling < 1:
        return settings.with_options("rda", pooling=pooling, shrinkage=shrinkage, seed=None)
    if shrinkage == 1:
        return settings.with_options("diagonal" if pooling else "naive-bayes", seed=None)
    return settings.with_options(
        "lda" if pooling else "qda", shrinkage=shrinkage or None, seed=None
    )


def _fold_scores(
    settings: Settings,
    fold: Fold,
    priors: Array,
    poolings: tuple[float, ...],
    singles: list[_Point],
) -> Iterator[Array]:
    """The scores, (S, K, n), that runs of S candidates give to a fold's validation rows."""
    training = preprocessed(settings, fold.training, supervised=True)
    moments, X = training.moments("diagonal"), derive(training.preprocess, fold.validation.X)
    if poolings:
        path = ShrinkagePath(moments, X, settings["unbiased"])
        for pooling in poolings:
            yield path.scores(pooling, np.array(SHRINKAGES)) + log_of(priors)[:, None]
    bare = Settings(settings.method, "given", {"unbiased": settings["unbiased"]})
    for point in singles:
        model = fit_fixed(_settings_at(bare, point), TrainingSet(None, moments), priors)
        yield to_host(model.scores(X)).T[None].copy()


def _losses(scores: Array, y_true: Array, weights: Array) -> Array:
    """The weighted errors and Brier losses, (S, 2), of scores (S, K, n), which are overwritten."""
    scores -= scores.max(axis=1, keepdims=True)
    own = scores[:, y_true, np.arange(len(y_true))]
    # Classes that tie for the lead share the credit.
    errors = 1 - (own == 0) / np.maximum(np.count_nonzero(scores == 0, axis=1), 1)
    odds = np.exp(np.maximum(scores, -100, out=scores), out=scores)
    totals = odds.sum(axis=1)
    brier = np.einsum("skn,skn->sn", odds, odds) / totals**2 - 2 * np.exp(own) / totals + 1
    return np.column_stack([errors @ weights, brier @ weights])


def _ranking(
    settings: Settings, points: list[_Point], losses: Array, n_validation: float
) -> tuple[Candidate, ...]:
    """The choice, then the other candidates by error.

    Among those within two standard errors of the least error, the choice has the best Brier
    score. On a tie it is the simplest: the most pooled, then the diagonal, then the unshrunk,
    whose typicality has a formula.
    """
    candidates = [
        Candidate(_settings_at(settings, point).method, *point, round(error, 12), round(brier, 12))
        for point, (error, brier) in zip(points, np.maximum(losses, 0).tolist(), strict=True)
        if not np.isnan(brier)
    ]
    least = min(candidate.error for candidate in candidates)
    close = [
        c
        for c in candidates
        if c.error <= least + 2 * np.sqrt(max(0, least * (1 - least)) / n_validation)
    ]
    best = min(candidate.brier for candidate in close)
    tied = [candidate for candidate in close if candidate.brier <= 1.005 * best + 1e-5]
    choice = min(tied, key=lambda c: (-c.pooling, c.shrinkage != 1, c.shrinkage != 0, c.brier))
    others = sorted((c for c in candidates if c is not choice), key=lambda c: (c.error, c.brier))
    return (choice, *others)


def _untuned(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    pooling = 1.0 if settings.pooling is None else settings.pooling
    default: Shrinkage = "auto" if data.moments("diagonal").has_scatter("pooled") else 1.0
    point = _Point(pooling, default if settings.shrinkage is None else settings.shrinkage)
    model = fit_fixed(_settings_at(settings, point), data, priors)
    text = f"There are too few rows or groups to cross-validate, so {model.settings} was fitted."
    return model.with_info(notes=(*model.notes, Note("not-tuned", text)))
