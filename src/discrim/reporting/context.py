"""The fits and evaluations that a report draws on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from discrim.backends.encoding import encode
from discrim.covariance.partial_f import FTests
from discrim.data.dataset import Origin
from discrim.data.sources import Batch, row_weights
from discrim.errors import DataError, Unsupported
from discrim.evaluation.diagnosis import Cutoff, Diagnosis, costs_threshold
from discrim.evaluation.held_out import CrossValidator, rows_in_memory
from discrim.evaluation.result import Evaluation
from discrim.evaluation.statistics import univariate
from discrim.fitting.pipeline import fit_moments
from discrim.fitting.request import FitRequest
from discrim.model.model import Model
from discrim.model.priors import as_priors
from discrim.moments import Moments
from discrim.preprocessing.missing import is_incomplete
from discrim.registry import methods_with
from discrim.reporting.description import Description
from discrim.reporting.parts import TableColumn
from discrim.settings import Settings, as_settings
from discrim.util.arrays import Array

#: Beyond so many rows, or rows times classes, a sample is predicted. Fits still use every row.
_MOST_TESTED, _MOST_SCORES = 200_000, 1 << 24
#: Leave-one-out gives way to folds if more rows than this lack a closed form.
_MOST_REFITS = 100
#: The options that say what the features are. The model's rivals share them.
_FEATURE_OPTIONS = ("categorical", "preprocess")


@dataclass(eq=False)
class ReportContext:
    """Checked rows and settings. Each result is computed when it is first needed."""

    request: FitRequest
    folds: int
    seed: int
    #: Whether the caller gave the priors, so that they describe a population.
    priors_given: bool = False
    #: The label of the positive class, if the caller named one.
    positive: Any = None
    #: The keywords of `Evaluation.cutoff`, if the caller asked for one.
    criterion: Mapping[str, Any] | None = None
    _textbook: dict[str, Model] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        """As they were asked for, before any tuning."""
        return self.request.settings

    @property
    def origin(self) -> Origin:
        """Where the rows came from."""
        return self.request.origin

    @cached_property
    def batch(self) -> Batch:
        """The rows."""
        return rows_in_memory(self.request.source)

    @cached_property
    def model(self) -> Model:
        """The fit to all the rows, with any cutoff."""
        model = self.request.fit()
        return model if self.cutoff is None else model.with_costs(self.cutoff.costs)

    @cached_property
    def _held_out(self) -> Evaluation:
        return self._evaluate(self.settings)

    @cached_property
    def cutoff(self) -> Cutoff | None:
        """The cutoff that the caller asked for."""
        if self.criterion is None:
            return None
        return self._held_out.cutoff(positive=self.positive, **self.criterion)

    @cached_property
    def evaluation(self) -> Evaluation:
        """Of the whole procedure that gave `model`, with its tuning and its choice of cutoff."""
        result = self._held_out
        return result if self.cutoff is None else replace(result, index=self.cutoff.index)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """The measures of two classes as a diagnostic test. None for more."""
        with suppress(Unsupported):
            return self.evaluation.diagnosis(self.positive)
        return None

    @cached_property
    def threshold(self) -> float | None:
        """The probability above which the model chooses the positive class, if there is one."""
        if self.diagnosis is None or not self.evaluation.has_ranking:
            return None
        if self.model.costs is None or self.cutoff is not None:
            return 0.5 if self.cutoff is None else self.cutoff.threshold
        with suppress(DataError):
            positive = self.model.classes.tolist().index(self.diagnosis.positive)
            return costs_threshold(self.model.costs, positive)
        return None

    @property
    def misses_rare_class(self) -> bool:
        """Whether the positive class is the less probable of two, and is mostly missed."""
        found = self.diagnosis
        return found is not None and found.prevalence < 0.5 and found.sensitivity < 0.5

    @cached_property
    def described(self) -> Array:
        """The positions of the rows that tables and figures describe: all but the outliers."""
        codes, kept = self.batch.y.values, row_weights(self.batch) > 0
        kept[self.model.outliers] = False
        # A class must keep its rows, even if each has a stray cell.
        emptied = np.bincount(codes[kept], minlength=len(self.model.classes)) == 0
        return np.flatnonzero(kept | (emptied[codes] & (row_weights(self.batch) > 0)))

    @cached_property
    def description(self) -> Description:
        """Those rows, as the model's derived features."""
        rows = self.batch if len(self.described) == len(self.batch) else self.batch[self.described]
        return Description(rows, self.model, self.model.preprocess, self.model.moments)

    @property
    def moments(self) -> Moments:
        """Of the model's derived features, with as much scatter as is affordable."""
        return self.description.moments

    @cached_property
    def candidates(self) -> Moments:
        """The same before any stepwise selection, which is the last transform."""
        if self.model.info.selected is None:
            return self.moments
        return replace(self.description, steps=self.model.preprocess[:-1], known=None).moments

    @cached_property
    def n_incomplete(self) -> int:
        """How many rows have missing cells."""
        return int(is_incomplete(self.counted).sum()) if self.model.takes_missing else 0

    @property
    def independent(self) -> bool:
        """Whether the rows are independent, as the classical tests assume."""
        return self.evaluation.groups is None

    def p_values(self, values: Array) -> list[TableColumn]:
        """A column of p-values, or none if they would not be valid."""
        return [TableColumn("p", values, "p")] if self.independent else []

    @property
    def why_no_p_values(self) -> list[str]:
        """A sentence, if they are left out."""
        if self.independent:
            return []
        return [f"No p-values are given, since the {self.origin.row}s are not independent."]

    @cached_property
    def counted(self) -> Batch:
        """The rows, less any of weight zero."""
        weights = self.batch.weights
        if weights is None or weights.all():
            return self.batch
        return self.batch[np.flatnonzero(weights)]

    @cached_property
    def test_indices(self) -> Array | None:
        """The sample of rows that is predicted, or None for all."""
        n_classes = len(np.asarray(self.batch.y.dictionary))
        n, most = len(self.batch), min(_MOST_TESTED, _MOST_SCORES // n_classes)
        rng = np.random.default_rng(self.seed)
        return None if n <= most else np.sort(rng.choice(n, most, replace=False))

    @cached_property
    def group_counts(self) -> tuple[int, Array] | None:
        """How many groups there are, in all and in each class, if the rows have any."""
        batch, n_classes = self.counted, len(self.model.classes)
        if batch.groups is None:
            return None
        groups, codes = encode(batch.groups, batch.X, "group"), encode(batch.y, batch.X).codes
        pairs = np.unique(groups.codes.astype(np.int64) * n_classes + codes)
        return len(groups.classes), np.bincount(pairs % n_classes)

    @cached_property
    def names(self) -> Array:
        """The name of each feature of `candidates`."""
        return np.array(self.candidates.schema.names, dtype=object)

    @cached_property
    def univariate_tests(self) -> FTests | None:
        """Each feature's own F test, the strongest first, or None if nothing varies."""
        try:
            columns, wilks, F, dof, p = univariate(self.candidates)
        except Unsupported:
            return None
        order = np.argsort(-F, kind="stable")
        return FTests(columns[order], wilks[order], F[order], dof, p[order])

    @cached_property
    def strongest_features(self) -> Array:
        """The positions of all the features, in order of their F."""
        tested = np.arange(0) if self.univariate_tests is None else self.univariate_tests.columns
        return np.concatenate([tested, np.delete(np.arange(len(self.names)), tested)])

    def rival_settings(self, method: str) -> Settings | None:
        """A method with the report's priors and features, or None if it is too costly here."""
        options = {name: v for name, v in self.settings.options.items() if name in _FEATURE_OPTIONS}
        if self.n_incomplete:
            options["missing"] = "use"
        settings = self._settings(method, **options)
        return settings if self.candidates.has_scatter(settings.scatter) else None

    def textbook(self, method: str) -> Model | None:
        """A method's fit to `moments`, or None if it is too costly here."""
        settings = self._settings(method)
        if method not in self._textbook and self.moments.has_scatter(settings.scatter):
            self._textbook[method] = fit_moments(settings, self.moments, self._priors_for(method))
        return self._textbook.get(method)

    def _settings(self, method: str, **options: Any) -> Settings:
        if method in methods_with("unbiased"):
            options["unbiased"] = self.settings.unbiased
        return as_settings(method, self._priors_for(method), **options)

    def evaluate(self, settings: Settings) -> Evaluation:
        """A rival's held-out predictions, under the report's priors, costs and cutoff criterion."""
        result = self._evaluate(settings)
        if self.cutoff is None or self.criterion is None:
            return result
        cutoff = result.cutoff(positive=self.cutoff.positive, **self.criterion)
        return replace(result, index=cutoff.index)

    def _evaluate(self, settings: Settings) -> Evaluation:
        """By leave-one-out where that has a closed form and there are no groups, else by folds."""
        request = self.request._replace(settings=settings, priors=self._priors_for(settings.method))
        validator, result = CrossValidator(request.seeded(self.seed), self.test_indices), None
        if self.batch.groups is None and validator.model is not None:
            result = validator.leave_one_out(_MOST_REFITS, closed_form_only=True)
        result = result or validator.k_fold(self.folds, self.seed)
        if not self.priors_given:
            return replace(result, priors=None)
        return replace(
            result, priors=as_priors(self.request.priors, result.classes, validator.moments.weights)
        )

    def unregularized(self, moments: Moments, *methods: str) -> Model | None:
        """The fit to these moments of the first of some methods that needs no regularization."""
        for method in methods:
            if moments.has_scatter((settings := self._settings(method)).scatter):
                if moments is self.moments:
                    model = self.textbook(method)
                else:
                    model = fit_moments(settings, moments, self._priors_for(method))
                if model is not None and is_unregularized(model):
                    return model
        return None

    @cached_property
    def numeric(self) -> tuple[Array, Moments]:
        """The positions and moments of the features that are not indicators.

        Only those can be Gaussian, as Box's test and typicality assume.
        """
        positions = np.flatnonzero(~self.moments.schema.is_indicator)
        if not len(positions):
            raise Unsupported("It needs numeric features, and these are all categorical.")
        whole = len(positions) == self.moments.means.shape[1]
        return positions, self.moments if whole else self.moments.select(positions)

    def _priors_for(self, method: str) -> Any:
        return self.request.priors if method in methods_with("priors") else None


def is_unregularized(model: Model) -> bool:
    """Whether the model has plain sample covariances, for which sampling theory holds."""
    return model.classifier.has("gaussians") and model.classifier.gaussians().unregularized
