"""Choosing pooling and shrinkage by cross-validation: the method `auto`, and `rda` without them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from discrim.covariance.estimation import Shrinkage
from discrim.covariance.screening import MANY_COLUMNS, screen_features, share_a_unit
from discrim.covariance.shrinkage_path import ShrinkagePath
from discrim.data.schema import derive
from discrim.data.sources import row_weights
from discrim.errors import Note
from discrim.fitting.budget import Budget, budget
from discrim.fitting.calibration import calibrate_probabilities, validation_scores
from discrim.fitting.fixed import fit_fixed, preprocessed
from discrim.fitting.margins import brier_scores, error_rates, margin_histograms
from discrim.model.fit_info import Candidate, HeldOutError
from discrim.model.model import Model
from discrim.model.priors import as_priors, log_of
from discrim.moments import Moments, check_two_classes
from discrim.resampling.folds import Fold, Folds, TrainingSet
from discrim.settings import Settings
from discrim.util.arrays import Array

#: The first poolings to be tried, and then those above and below 1/2.
_FIRST_POOLINGS, _HIGHER_POOLINGS, _LOWER_POOLINGS = (1.0, 0.5), (0.75,), (0.25, 0.05, 0.0)
POOLINGS = _FIRST_POOLINGS + _HIGHER_POOLINGS + _LOWER_POOLINGS
SHRINKAGES = (0.0, 1e-8, 1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)

#: Brier scores within this factor of each other are tied, and within the second are close.
_TIED, _CLOSE = 1.005, 1.03
#: Cross-validation needs this many rows in all, and in the median class.
_FEWEST_ROWS, _FEWEST_IN_CLASS = 12, 3
#: With fewer held-out rows, even no error leaves a true rate of 10% plausible, so none is quoted.
_FEWEST_FOR_ERROR = 30
#: The most numbers of scatter that a model keeps although its method has no use for them.
_MOST_SPARE_CELLS = 1 << 22


class _Point(NamedTuple):
    pooling: float
    shrinkage: Shrinkage
    isotropic: bool = False


class _Trials(NamedTuple):
    """Candidates, and the histograms of their margins in each fold, (folds, candidates, bins)."""

    points: list[_Point]
    histograms: Array


def tune(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    """Cross-validate the candidates, fit the best to all the rows, and calibrate its posteriors."""
    moments, folds = data.moments("diagonal"), data.require_folds()
    check_two_classes(moments)
    allowed = budget(moments, len(folds.rows))
    if settings.spec.chooses_method and folds.rows.groups is None:
        folds = replace(folds, n_used=allowed.n_folds)
    search = _Search(settings, folds, as_priors(priors, moments.classes, moments.weights))
    if (trials := search.run(moments, allowed) if _has_enough_rows(moments) else None) is None:
        model = _untuned(settings, data, priors)
    else:
        chosen, ranking = search.ranking(trials)
        model = fit_fixed(_settings_at(settings, chosen), data, priors)
        model = model.with_info(ranking=ranking, held_out_error=search.held_out_error(trials))
    if moments.matrices is not None and moments.matrices.size > _MOST_SPARE_CELLS:
        needed = model.moments and model.moments.with_scatter(model.settings.scatter)
        model = model.with_info(moments=needed)
    return calibrate_probabilities(model, folds)


class _Search:
    """Cross-validation of candidates, in which each class weighs as much as its prior."""

    def __init__(self, settings: Settings, folds: Folds, priors: Array) -> None:
        self.settings, self.folds, self.priors = settings, folds, priors
        weights, codes = row_weights(folds.rows), folds.rows.y.values
        counts = np.bincount(codes[weights > 0], minlength=len(priors))
        sizes = np.maximum(counts, folds.class_weights)
        #: How many rows are held out.
        self.n_rows = float(sizes.sum()) * (folds.n_used or folds.n_folds) / folds.n_folds

    def run(self, moments: Moments, allowed: Budget) -> _Trials | None:
        """Try the candidates. None if no fold can be scored."""
        settings = self.settings
        if not settings.spec.chooses_method:
            poolings = POOLINGS if settings.pooling is None else (settings.pooling,)
            if settings.shrinkage is not None:
                return self._try((), [_Point(pooling, settings.shrinkage) for pooling in poolings])
            return self._try(poolings, [_Point(pooling, 1.0) for pooling in poolings])
        singles = _closed_form_points(moments, allowed)
        if allowed.exhaustive:
            return self._try(POOLINGS, singles)
        if not allowed.n_poolings:
            return self._try((1.0,) if allowed.shared else (), singles)
        if (first := self._try(_FIRST_POOLINGS, singles)) is None:
            return None
        second = self._try(self._promising(first)[: allowed.n_poolings - 1], [])
        assert second is not None
        return _Trials(first.points + second.points, np.hstack([first[1], second[1]]))

    def _promising(self, first: _Trials) -> tuple[float, ...]:
        """The poolings on the better side of 1/2, or on both if that is not clear."""
        briers = np.nan_to_num(brier_scores(first.histograms.sum(axis=0), self.n_rows), nan=np.inf)
        shared, blended = briers[: 2 * len(SHRINKAGES)].reshape(2, -1).min(axis=1)
        if blended > _CLOSE * shared:
            return _HIGHER_POOLINGS
        return _LOWER_POOLINGS + (_HIGHER_POOLINGS if shared < _CLOSE**4 * blended else ())

    def _try(self, poolings: Sequence[float], singles: list[_Point]) -> _Trials | None:
        """The whole path of shrinkage at some poolings, and then some single points."""
        per_class = self.priors / np.maximum(self.folds.class_weights, 1e-300)

        def validate(fold: Fold) -> Array | None:
            y_true = fold.validation.y.values
            weights = row_weights(fold.validation) * per_class[fold.positions][y_true]
            if not weights.any():
                return None
            runs = self._scores(fold, poolings, singles)
            return np.concatenate([margin_histograms(run, y_true, weights) for run in runs])

        points = [_Point(pooling, shrinkage) for pooling in poolings for shrinkage in SHRINKAGES]
        histograms = self.folds.map_scorable(validate)
        return _Trials(points + singles, np.stack(histograms)) if histograms else None

    def _scores(
        self, fold: Fold, poolings: Sequence[float], singles: list[_Point]
    ) -> Iterator[Array]:
        """The scores, (S, K, n), that runs of S candidates give to a fold's validation rows."""
        settings, priors = self.settings, self.priors[fold.positions]
        training = preprocessed(settings, fold.training, supervised=True)
        moments, X = training.moments("diagonal"), derive(training.preprocess, fold.validation.X)
        if poolings:
            path = ShrinkagePath(moments, X, settings["unbiased"])
            for pooling in poolings:
                if pooling == 0 and path.may_need_remedy and settings.pooling is None:
                    yield np.full((len(SHRINKAGES), *path.shape), np.nan)
                    continue
                scores = path.scores(pooling, np.array(SHRINKAGES))
                yield np.add(scores, log_of(priors)[:, None], out=scores)
        bare = Settings(settings.method, "given", {"unbiased": settings["unbiased"]})
        for point in singles:
            model = fit_fixed(_settings_at(bare, point), TrainingSet(None, moments), priors)
            yield validation_scores(model, self.folds, fold, training.preprocess).T[None].copy()

    def _choice(self, points: list[_Point], histograms: Array) -> int:
        """Among the candidates within two standard errors of the least error, the best Brier score.

        On a tie it is the simplest: the most pooled, then the diagonal, then the unshrunk.
        """
        errors, briers = error_rates(histograms), brier_scores(histograms, self.n_rows)
        # One more error keeps the standard error above zero.
        least, n = np.nanmin(errors), self.n_rows
        close = errors <= least + 2 * np.sqrt((least * (1 - least) + 1 / n) / n) + 1e-12
        # Quadratic terms, or unequal variances, must gain more than one confident error: 2 / n.
        near = np.flatnonzero(close & (briers <= _TIED * briers[close].min() + 2 / n)).tolist()
        families = {i: (points[i].pooling == 1, points[i].isotropic) for i in near}
        near = [i for i in near if families[i] == max(families.values())]
        tied = [i for i in near if briers[i] <= _TIED * briers[near].min() + 0.5 / n]

        def complexity(i: int) -> tuple[float, bool, bool, float]:
            pooling, shrinkage, _ = points[i]
            return -pooling, shrinkage != 1, shrinkage != 0, round(briers[i], 12)

        return int(min(tied, key=complexity))

    def ranking(self, trials: _Trials) -> tuple[_Point, tuple[Candidate, ...]]:
        """The choice, and the record of the search: the choice, and then the others by error."""
        points, histograms = trials.points, trials.histograms.sum(axis=0)
        choice = self._choice(points, histograms)
        errors, briers = error_rates(histograms), brier_scores(histograms, self.n_rows)
        errors, briers = errors.round(12), briers.round(12)
        others = [i for i in np.lexsort((briers, errors)) if i != choice and errors[i] >= 0]
        return points[choice], tuple(
            Candidate(
                _settings_at(self.settings, points[i]).method,
                *points[i][:2],
                float(errors[i]),
                float(briers[i]),
            )
            for i in [choice, *others]
        )

    def held_out_error(self, trials: _Trials) -> HeldOutError | None:
        """The error in each fold of the candidate that the other folds choose.

        The winner's own error is optimistic, since luck helped it to win.
        """
        if self.n_rows < _FEWEST_FOR_ERROR:
            return None
        points, by_fold = trials
        by_fold = np.where(np.isnan(by_fold.sum(axis=0)), np.nan, by_fold)
        total = np.zeros(by_fold.shape[2])
        for number, own in enumerate(by_fold):
            others = np.delete(by_fold, number, axis=0).sum(axis=0) if len(by_fold) > 1 else own
            total += own[self._choice(points, others)]
        return HeldOutError(float(error_rates(total[None])[0]), round(self.n_rows))


def _closed_form_points(moments: Moments, allowed: Budget) -> list[_Point]:
    """The candidates of `auto` that need no path."""
    points = [_Point(1.0, 1.0)]
    if np.median(moments.sizes) > _FEWEST_IN_CLASS + 1:
        points.append(_Point(0.0, 1.0))
    if moments.means.shape[1] >= MANY_COLUMNS and _has_one_unit(moments):
        points.append(_Point(1.0, 1.0, isotropic=True))
    if moments.has_scatter("pooled") and not allowed.shared:
        points.append(_Point(1.0, "auto"))
    return points


def _has_enough_rows(moments: Moments) -> bool:
    sizes = moments.sizes
    return bool(sizes.sum() >= _FEWEST_ROWS and np.median(sizes) >= _FEWEST_IN_CLASS)


def _has_one_unit(moments: Moments) -> bool:
    variances = screen_features(moments.with_scatter("diagonal")).pooled_variances
    return len(variances) > 0 and share_a_unit(variances)


def _settings_at(settings: Settings, point: _Point) -> Settings:
    """Fixed settings for a point, under the plainest name that `auto` can give it."""
    pooling, shrinkage, isotropic = point
    if isotropic:
        return settings.with_options("isotropic", seed=None)
    if not settings.spec.chooses_method or 0 < pooling < 1:
        return settings.with_options("rda", pooling=pooling, shrinkage=shrinkage, seed=None)
    if shrinkage == 1:
        return settings.with_options("diagonal" if pooling else "naive-bayes", seed=None)
    return settings.with_options(
        "lda" if pooling else "qda", shrinkage=shrinkage or None, seed=None
    )


def _untuned(settings: Settings, data: TrainingSet, priors: Any) -> Model:
    """The simplest sound rule. A few rows cannot even tell apart the variances of like columns."""
    moments = data.moments("diagonal")
    pooling = 1.0 if settings.pooling is None else settings.pooling
    default: Shrinkage = "auto" if moments.has_scatter("pooled") else 1.0
    point = _Point(pooling, default if settings.shrinkage is None else settings.shrinkage)
    if settings.spec.chooses_method and not _has_enough_rows(moments) and _has_one_unit(moments):
        point = _Point(1.0, 1.0, isotropic=True)
    model = fit_fixed(_settings_at(settings, point), data, priors)
    text = f"There are too few rows or groups to cross-validate, so {model.settings} was fitted."
    return model.with_info(notes=(*model.notes, Note("not-tuned", text)))
