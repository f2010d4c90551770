"""Calibration on the training rows themselves, each scored by a fit without its fold."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from discrim.data.schema import Transform, derive
from discrim.data.sources import row_weights
from discrim.densities.typicality import DistanceCalibration
from discrim.fitting.fixed import fit_fixed
from discrim.fitting.typicality import weighted_calibration
from discrim.model.calibration import fit_probability_calibration
from discrim.model.model import Model
from discrim.model.policy import ProbabilityCalibration
from discrim.resampling.folds import COMPLETE, Fold, Folds
from discrim.util.arrays import Array, to_host


def calibrate_probabilities(model: Model, folds: Folds) -> Model:
    """The model with calibrated probabilities, or unchanged if no fold can be scored."""

    def scores(fitted: Model, fold: Fold) -> Array:
        # A class that the fold's training rows lack cannot be chosen.
        result = np.full((len(fold.validation), len(model.classes)), -np.inf)
        result[:, fold.positions] = validation_scores(fitted, folds, fold)
        return result

    if (found := _out_of_fold(model, folds, scores)) is None:
        return model
    return model.with_policy(probabilities=fit_probability_calibration(*found, model.priors))


def validation_scores(
    model: Model, folds: Folds, fold: Fold, preprocess: Sequence[Transform] = ()
) -> Array:
    """A model's scores for a fold's rows as a user would give them, with any missing cells."""
    rows = fold.validation if folds.imputation is COMPLETE else folds.rows[fold.indices]
    return to_host(replace(model, takes_missing=True).scores(derive(preprocess, rows.X)))


def out_of_fold_distances(model: Model, folds: Folds) -> DistanceCalibration | None:
    """The calibration of the model's typicality, or None if no fold can be scored."""

    def distances(fitted: Model, fold: Fold) -> Array:
        rows = fold.validation
        return fitted.classifier.own_distances(fitted.design_matrix(rows.X), rows.y.values)

    if (found := _out_of_fold(model, folds, distances)) is None:
        return None
    return replace(weighted_calibration(*found), complete=folds.imputation is COMPLETE)


def _out_of_fold(
    model: Model, folds: Folds, answer: Callable[[Model, Fold], Array]
) -> tuple[Array, Array, Array] | None:
    """Each held-out row's answer under a refit of the model's settings, its class and weight."""

    def held_out(fold: Fold) -> tuple[Array, Array, Array]:
        priors, rows = model.priors[fold.positions], fold.validation
        fitted = fit_fixed(model.settings, fold.training, priors if priors.any() else None)
        return answer(fitted, fold), fold.positions[rows.y.values], row_weights(rows)

    if not (parts := folds.map_scorable(held_out)):
        return None
    answers, codes, weights = map(np.concatenate, zip(*parts, strict=True))
    return answers, codes, weights


def joined_probabilities(model: Model, parts: Sequence[Model]) -> ProbabilityCalibration | None:
    """The parts' calibrations, averaged by their rows, for the model of all those rows."""
    pairs = [(p.policy.probabilities, p.moments) for p in parts]
    known = [(own, moments.sizes.sum()) for own, moments in pairs if own and moments]
    if not known or not model.classifier.has("probabilities"):
        return None
    maps, sizes = zip(*known, strict=True)
    temperature = np.exp(np.average([np.log(own.temperature) for own in maps], weights=sizes))
    compression = np.average([own.compression for own in maps], weights=sizes)
    joined = ProbabilityCalibration(float(temperature), float(compression), model.priors)
    # Priors that were set after the fit still act on its calibrated probabilities.
    first = parts[0].policy
    if first.probabilities is not None and len(first.priors) == len(model.priors):
        was_changed = not np.allclose(first.probabilities.priors, first.priors)
        return replace(joined, priors=first.probabilities.priors) if was_changed else joined
    return joined
