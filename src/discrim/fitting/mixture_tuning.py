"""Choosing a mixture's number of components and their regularization by cross-validation."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from discrim.backends.scoring import compute_scores
from discrim.data.matrix import Matrix
from discrim.data.schema import derive
from discrim.data.sources import Batch, row_weights
from discrim.fitting.fixed import fit_fixed, preprocessed
from discrim.fitting.typicality import weighted_calibration
from discrim.methods.mixture import MixtureEM, Prior, sample_quota
from discrim.model.calibration import fit_probability_calibration
from discrim.model.fit_info import Candidate
from discrim.model.model import Model
from discrim.model.priors import as_priors, log_of
from discrim.moments import Moments, check_two_classes
from discrim.resampling.folds import Fold, TrainingSet
from discrim.resampling.iteration import iterate
from discrim.resampling.strata import class_sample, with_class_totals
from discrim.rules.arithmetic import squared_norms
from discrim.rules.posterior import softmax
from discrim.settings import Settings
from discrim.util.arrays import Array, to_host
from discrim.util.threads import parallel_map

COMPONENTS = (1, 2, 3, 5, 8, 12, 18)
#: In rows for each feature. EM runs under the first of each. The others reuse its moments.
PRIOR_SIZES = (1.0, 0.25, 5.0, 50.0)
SHRINKAGES = (0.05, 0.001, 0.5)

#: Folds are used until they have held out this many rows.
_ENOUGH_ROWS = 3000
#: EM's most passes and its tolerance. Candidates need not converge to be ranked.
_PASSES = (8, 0.05)


class _Split(NamedTuple):
    """A fold, with its training rows sampled and its validation rows in the derived features."""

    sample: Batch
    moments: Moments
    X: Matrix
    #: The positions among all classes of the training classes, and of the validation rows' own.
    positions: Array
    codes: Array
    weights: Array


class _Trial(NamedTuple):
    """A candidate's fit to each split, and its scores and losses on their validation rows."""

    states: list[MixtureEM]
    scores: Array
    error: float
    #: Each row's weighted term of the Brier score.
    losses: Array

    @property
    def brier(self) -> float:
        return float(self.losses.sum())


def tune(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    """Add components while that helps, fit the best to all the rows, and calibrate it."""
    moments, folds = data.moments("diagonal"), data.require_folds()
    check_two_classes(moments)
    all_priors = as_priors(priors, moments.classes, moments.weights)
    counts, candidates = _counts(settings, moments), _priors(settings, moments.means.shape[1])
    scorable = folds.map_scorable(lambda fold: fold)
    n_folds = 1 + int(np.searchsorted(np.cumsum([len(f.indices) for f in scorable]), _ENOUGH_ROWS))
    splits = [_split(settings, counts[-1], fold) for fold in scorable[:n_folds]]
    if not splits:
        return fit_fixed(_settings_at(settings, counts[0], candidates[0]), data, priors)
    trials: list[_Trial] = []
    for count in counts:
        states = parallel_map(partial(_fit, settings, count, candidates[0]), splits, uses_blas=True)
        trials.append(_best_prior(states, candidates, splits, all_priors))
        if all(trial is not _simplest_best(trials) for trial in trials[-2:]):
            break
    best = _simplest_best(trials)
    chosen = _settings_at(settings, best.states[0].n_components, best.states[0].prior)
    model = fit_fixed(chosen, data, priors).with_info(ranking=_ranking(trials, best))
    return _calibrated(model, best, splits)


def _counts(settings: Settings, moments: Moments) -> list[int]:
    """The numbers of components for which the larger classes have rows enough."""
    if settings.components is not None:
        return [settings.components]
    most = np.quantile(moments.counts, 0.75) / max(10, moments.means.shape[1] / 2)
    return [count for count in COMPONENTS if count <= max(most, 1)]


def _priors(settings: Settings, d: int) -> list[Prior]:
    sizes = [size * d for size in PRIOR_SIZES] if settings.prior_size is None else None
    shrinkages = SHRINKAGES if settings.shrinkage in (None, "auto") else [settings.shrinkage]
    return [Prior(*pair) for pair in product(sizes or [settings.prior_size], shrinkages)]


def _settings_at(settings: Settings, count: int, prior: Prior) -> Settings:
    return settings.with_options(components=count, prior_size=prior.size, shrinkage=prior.shrinkage)


def _split(settings: Settings, most_components: int, fold: Fold) -> _Split:
    training, rows = preprocessed(settings, fold.training, supervised=True), fold.validation
    assert training.source is not None
    sample, _ = class_sample(training.source, partial(sample_quota, most_components))
    X, codes = derive(training.preprocess, rows.X), fold.positions[rows.y.values]
    X = replace(X, values=X.dense())
    return _Split(sample, training.moments("diagonal"), X, fold.positions, codes, row_weights(rows))


def _fit(settings: Settings, count: int, prior: Prior, split: _Split) -> MixtureEM:
    start = MixtureEM.start(split.sample, split.moments, count, prior, settings["seed"])
    return iterate(split.sample, start, *_PASSES)[0]


def _best_prior(
    states: list[MixtureEM], candidates: list[Prior], splits: list[_Split], priors: Array
) -> _Trial:
    """The best size at the first shrinkage, and then the best shrinkage at that size."""

    def trial(prior: Prior) -> _Trial:
        return _trial([replace(state, prior=prior) for state in states], splits, priors)

    first = candidates[0].shrinkage
    best = _simplest_best([trial(prior) for prior in candidates if prior.shrinkage == first])
    size = best.states[0].prior.size
    others = [prior for prior in candidates if prior.size == size and prior.shrinkage != first]
    return _simplest_best([best, *map(trial, others)])


def _trial(states: list[MixtureEM], splits: list[_Split], priors: Array) -> _Trial:
    """Each class weighs as much as its prior, however many of its rows are held out."""
    parts = []
    for state, split in zip(states, splits, strict=True):
        rule = state.mixtures.rule(log_of(np.maximum(priors[split.positions], 1e-300)))
        parts.append(np.full((len(split.codes), len(priors)), -np.inf))
        parts[-1][:, split.positions] = compute_scores(rule, split.X)
    scores, (codes, weights) = np.concatenate(parts), _held_out(splits)
    weights = with_class_totals(weights, codes, priors)
    weights /= weights.sum() or 1
    residuals = softmax(scores.copy())
    residuals[np.arange(len(codes)), codes] -= 1
    error = float(weights @ (scores.argmax(axis=1) != codes))
    return _Trial(states, scores, error, weights * squared_norms(residuals))


def _held_out(splits: list[_Split]) -> tuple[Array, Array]:
    """The classes and weights of all the validation rows."""
    return np.concatenate([s.codes for s in splits]), np.concatenate([s.weights for s in splits])


def _simplest_best(trials: list[_Trial]) -> _Trial:
    """The first within one standard error of the best Brier score, by their paired differences."""
    best = min(trials, key=lambda trial: trial.brier)

    def is_close(trial: _Trial) -> bool:
        differences = trial.losses - best.losses
        return bool(differences.sum() <= differences.std() * len(differences) ** 0.5 + 1e-4)

    return next(filter(is_close, trials))


def _ranking(trials: list[_Trial], best: _Trial) -> tuple[Candidate, ...]:
    ordered = sorted(trials, key=lambda trial: (trial is not best, trial.error))
    return tuple(
        Candidate(
            f"mixture of {t.states[0].n_components}",
            t.states[0].pooling,
            t.states[0].prior.shrinkage,
            t.error,
            t.brier,
        )
        for t in ordered
    )


def _calibrated(model: Model, best: _Trial, splits: list[_Split]) -> Model:
    """The model with the calibrations that the chosen candidate's held-out rows give."""
    distances = []
    for state, split in zip(best.states, splits, strict=True):
        own = np.arange(len(split.codes)), np.searchsorted(split.positions, split.codes)
        distances.append(to_host(state.mixtures.squared_distances(split.X))[own])
    codes, weights = _held_out(splits)
    return model.with_policy(
        probabilities=fit_probability_calibration(best.scores, codes, weights, model.priors),
        distances=weighted_calibration(np.concatenate(distances), codes, weights),
    )
