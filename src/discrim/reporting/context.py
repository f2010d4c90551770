"""The fits and evaluations that a report draws on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from discrim.backends.encoding import encode
from discrim.covariance.partial_f import FTests
from discrim.data.dataset import Origin
from discrim.data.sources import Batch
from discrim.errors import Unsupported
from discrim.evaluation.held_out import CrossValidator, rows_in_memory
from discrim.evaluation.result import Evaluation
from discrim.evaluation.statistics import univariate
from discrim.fitting.budget import affordable_scatter
from discrim.fitting.pipeline import fit_moments
from discrim.fitting.request import FitRequest
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.registry import methods_with
from discrim.resampling.folds import TrainingSet
from discrim.settings import Settings, as_settings
from discrim.util.arrays import Array

#: Beyond so many rows, or rows times classes, a sample is predicted. Fits still use every row.
_MOST_TESTED, _MOST_SCORES = 200_000, 1 << 24
#: Leave-one-out gives way to folds if more rows than this lack a closed form.
_MOST_REFITS = 100


@dataclass(eq=False)
class ReportContext:
    """Checked rows and settings. Each result is computed when it is first needed."""

    request: FitRequest
    folds: int
    seed: int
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
        """The fit to all the rows."""
        return self.request.fit()

    @cached_property
    def evaluation(self) -> Evaluation:
        """Of the whole procedure that gave `model`, its tuning included."""
        return self.evaluate(self.settings)

    @cached_property
    def moments(self) -> Moments:
        """With as much scatter as is affordable, or as the model has."""
        known = None if self.model.preprocess else self.model.moments
        scatter = affordable_scatter(*self.batch.X.shape, len(self.model.classes))
        return TrainingSet(self.batch, known).moments(scatter)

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
        n, most = len(self.batch), min(_MOST_TESTED, _MOST_SCORES // len(self.model.classes))
        rng = np.random.default_rng(self.seed)
        return None if n <= most else np.sort(rng.choice(n, most, replace=False))

    def rows(self, places: Array) -> Array:
        """The positions among all rows of some that were predicted."""
        return places if self.test_indices is None else self.test_indices[places]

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
        """The name of each feature."""
        return np.array(self.moments.schema.names, dtype=object)

    @cached_property
    def univariate_tests(self) -> FTests | None:
        """Each feature's own F test, the strongest first, or None if nothing varies."""
        try:
            columns, wilks, F, dof, p = univariate(self.moments)
        except Unsupported:
            return None
        order = np.argsort(-F, kind="stable")
        return FTests(columns[order], wilks[order], F[order], dof, p[order])

    def shown_features(self, most: int) -> Array:
        """Every feature if they are few, and else the strongest."""
        if len(self.names) <= most or self.univariate_tests is None:
            return np.arange(min(most, len(self.names)))
        return self.univariate_tests.columns[:most]

    def plain_settings(self, method: str) -> Settings | None:
        """A method with the report's priors and divisors, or None if it is too costly here."""
        settings = as_settings(method, self._priors_for(method), unbiased=self.settings.unbiased)
        return settings if self.moments.has_scatter(settings.scatter) else None

    def textbook(self, method: str) -> Model | None:
        """The fit of `plain_settings`."""
        if method not in self._textbook and (settings := self.plain_settings(method)):
            self._textbook[method] = fit_moments(settings, self.moments, self._priors_for(method))
        return self._textbook.get(method)

    def evaluate(self, settings: Settings) -> Evaluation:
        """By leave-one-out where rows are independent and it has a closed form, else by folds."""
        request = self.request._replace(settings=settings, priors=self._priors_for(settings.method))
        validator = CrossValidator(request, self.test_indices)
        if self.batch.groups is None and validator.model is not None:
            n_tested = len(self.batch if self.test_indices is None else self.test_indices)
            if result := validator.leave_one_out(min(_MOST_REFITS, n_tested - 1)):
                return result
        return validator.k_fold(self.folds, self.seed)

    def unregularized(self, *methods: str) -> Model | None:
        """The `textbook` fit of the first of these methods that needs no regularization."""
        fits = filter(None, map(self.textbook, methods))
        return next((model for model in fits if is_unregularized(model)), None)

    def _priors_for(self, method: str) -> Any:
        return self.request.priors if method in methods_with("priors") else None


def is_unregularized(model: Model) -> bool:
    """Whether the model has plain sample covariances, for which sampling theory holds."""
    return model.classifier.has("gaussians") and model.classifier.gaussians().unregularized
