"""Choosing pooling and shrinkage by cross-validation: the method `auto`, and `rda` left untold."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from discrim.engine.sums import Scatter
from discrim.fitting.build import build, check_two_classes
from discrim.fitting.folds import N_FOLDS, Fold, Folded
from discrim.fitting.paths import Paths
from discrim.inputs.arrays import Array, to_host
from discrim.model.estimation import Shrinkage
from discrim.model.model import Candidate, Model
from discrim.model.priors import as_priors, log_priors
from discrim.model.settings import Settings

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


def tune(settings: Settings, folded: Folded, priors: Any) -> Model:
    """Cross-validate the candidates, and fit the one chosen to all the rows."""
    moments = folded.moments
    check_two_classes(moments)
    chances = as_priors(priors, moments.classes, moments.weights)
    paths, singles = _candidates(settings, folded)
    points = [_Point(pooling, shrinkage) for pooling in paths for shrinkage in SHRINKAGES] + singles

    def judge(fold: Fold) -> tuple[Array, float] | None:
        own = chances[fold.positions]
        weight = float(fold.shares @ own[fold.truth])
        return (_judge(settings, fold, own, paths, singles), weight) if weight else None

    if not (judged := [result for result in folded.map(judge) if result is not None]):
        return _untuned(settings, folded, priors)
    losses, weight = (np.sum(part, axis=0) for part in zip(*judged, strict=True))
    ranking = _ranking(settings, points, losses / weight, folded.n_held)
    chosen = _settings_at(settings, _Point(*ranking[0][1:3]))  # type: ignore[arg-type]
    return replace(build(chosen, moments, priors), ranking=ranking)


def _candidates(settings: Settings, folded: Folded) -> tuple[tuple[float, ...], list[_Point]]:
    """The poolings whose whole path of shrinkage is tried, and the points that are tried alone."""
    if settings.method == "rda":
        poolings = POOLINGS if settings.pooling is None else (settings.pooling,)
        if settings.shrinkage is not None:
            return (), [_Point(pooling, settings.shrinkage) for pooling in poolings]
        return poolings, [_Point(pooling, 1.0) for pooling in poolings]
    moments, uncorrelated = folded.moments, [_Point(1.0, 1.0), _Point(0.0, 1.0)]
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
        return replace(settings, method="rda", pooling=pooling, shrinkage=shrinkage, seed=None)
    if shrinkage == 1:
        return replace(settings, method="diagonal" if pooling else "naive-bayes", seed=None)
    return replace(
        settings, method="lda" if pooling else "qda", shrinkage=shrinkage or None, seed=None
    )


def _judge(
    settings: Settings,
    fold: Fold,
    priors: Array,
    poolings: tuple[float, ...],
    singles: list[_Point],
) -> Array:
    """Each candidate's weighted sums of errors and of Brier losses on one fold."""
    weights = fold.shares * priors[fold.truth]
    bias = log_priors(priors)[:, None]
    losses = []
    paths = Paths(fold.training, fold.X, settings.unbiased is not False) if poolings else None
    for pooling in poolings:
        if paths is not None and paths.exist:
            scores = paths.scores(pooling, np.array(SHRINKAGES))
            losses.append(_losses(scores + bias, fold.truth, weights))
        else:
            losses.append(np.full((len(SHRINKAGES), 2), np.nan))
    for point in singles:
        model = build(replace(_settings_at(settings, point), priors="given"), fold.training, priors)
        losses.append(_losses(to_host(model.scores(fold.X)).T[None].copy(), fold.truth, weights))
    return np.concatenate(losses)


def _losses(scores: Array, truth: Array, weights: Array) -> Array:
    """The weighted errors and Brier losses, (S, 2), of scores (S, K, n), which are overwritten."""
    scores -= scores.max(axis=1, keepdims=True)
    own = scores[:, truth, np.arange(len(truth))]
    # Classes that tie for the lead share the credit.
    errors = 1 - (own == 0) / np.maximum(np.count_nonzero(scores == 0, axis=1), 1)
    odds = np.exp(np.maximum(scores, -100, out=scores), out=scores)
    totals = odds.sum(axis=1)
    brier = np.einsum("skn,skn->sn", odds, odds) / totals**2 - 2 * np.exp(own) / totals + 1
    return np.column_stack([errors @ weights, brier @ weights])


def _ranking(
    settings: Settings, points: list[_Point], losses: Array, n_held: float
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
        if c.error <= least + 2 * np.sqrt(max(0, least * (1 - least)) / n_held)
    ]
    best = min(candidate.brier for candidate in close)
    tied = [candidate for candidate in close if candidate.brier <= 1.005 * best + 1e-5]
    choice = min(tied, key=lambda c: (-c.pooling, c.shrinkage != 1, c.shrinkage != 0, c.brier))
    others = sorted((c for c in candidates if c is not choice), key=lambda c: (c.error, c.brier))
    return (choice, *others)


def _untuned(settings: Settings, folded: Folded, priors: Any) -> Model:
    pooling = 1.0 if settings.pooling is None else settings.pooling
    default: Shrinkage = 1.0 if folded.moments.scatter == "diagonal" else "auto"
    point = _Point(pooling, default if settings.shrinkage is None else settings.shrinkage)
    model = build(_settings_at(settings, point), folded.moments, priors)
    note = f"There are too few rows or groups to cross-validate, so {model.settings} was fitted."
    return replace(model, notes=(*model.notes, note))
