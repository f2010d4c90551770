"""The fits and evaluations that a report draws on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from discrim.engine.encoding import encode
from discrim.engine.sums import Scatter
from discrim.evaluation.refits import Trial
from discrim.evaluation.result import Evaluation
from discrim.evaluation.statistics import FTests, univariate
from discrim.evaluation.validation import by_folds, one_by_one
from discrim.fitting.build import build
from discrim.fitting.fit import fit_source
from discrim.fitting.tuning import affordable_scatter
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.inputs.sources import Batch
from discrim.methods.table import METHODS, as_settings, scatter_for
from discrim.model.model import Model
from discrim.model.settings import Settings
from discrim.moments import SCATTERS, Moments, moments_of

#: Beyond so many rows, or rows times classes, a sample is predicted. Fits still use every row.
_MOST_JUDGED, _MOST_SCORES = 200_000, 1 << 24
#: Leave-one-out gives way to folds if more rows than this lack a closed form.
_MOST_REFITS = 100


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, and what to call them."""

    label: str | None = None
    #: What reading them left out.
    notes: Sequence[str] = ()
    id_heading: str = "row (from 0)"
    #: From row positions to identifiers.
    ids: Callable[[Array], Any] = lambda rows: rows
    is_scene: bool = False

    @property
    def row(self) -> str:
        """The word for a row."""
        return "pixel" if self.is_scene else "row"

    @property
    def feature(self) -> str:
        """The word for a feature."""
        return "band" if self.is_scene else "feature"


@dataclass(eq=False)
class Study:
    """Checked rows and settings. Each result is computed when it is first needed."""

    batch: Batch
    settings: Settings
    priors: Any
    folds: int
    seed: int
    origin: Origin
    _textbook: dict[str, Model] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        """The fit to all the rows."""
        return fit_source(self.settings, self.batch, self._priors_for(self.settings.method))

    @cached_property
    def evaluation(self) -> Evaluation:
        """Of the whole procedure that gave `model`, its tuning included."""
        return self.evaluate(self.settings)

    @cached_property
    def moments(self) -> Moments:
        """With as much scatter as is affordable, or as the model has."""
        own, (n, d) = self.model.moments, self.batch.X.shape
        assert own is not None
        wanted: Scatter = affordable_scatter(n, d, len(own.classes))
        enough = SCATTERS.index(own.scatter) >= SCATTERS.index(wanted)
        return own if enough else moments_of(self.batch, wanted)

    @cached_property
    def counted(self) -> Batch:
        """The rows, less any of weight zero."""
        weights = self.batch.weights
        if weights is None or weights.all():
            return self.batch
        return self.batch[np.flatnonzero(weights)]

    @cached_property
    def judged(self) -> Array | None:
        """The sample of rows that is predicted, or None for all."""
        n, most = len(self.batch), min(_MOST_JUDGED, _MOST_SCORES // len(self.model.classes))
        rng = np.random.default_rng(self.seed)
        return None if n <= most else np.sort(rng.choice(n, most, replace=False))

    def rows(self, places: Array) -> Array:
        """The positions among all rows of some that were judged."""
        return places if self.judged is None else self.judged[places]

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
        unnamed = (f"x{j + 1}" for j in range(self.model.n_features))
        return np.array(self.model.features or list(unnamed), dtype=object)

    @cached_property
    def alone(self) -> FTests | None:
        """Each feature's own F test, the strongest first, or None if nothing varies."""
        try:
            columns, wilks, F, dof, p = univariate(self.moments)
        except DataError:
            return None
        order = np.argsort(-F, kind="stable")
        return FTests(columns[order], wilks[order], F[order], dof, p[order])

    def shown_features(self, most: int) -> Array:
        """Every feature if they are few, and else the strongest."""
        if len(self.names) <= most or self.alone is None:
            return np.arange(min(most, len(self.names)))
        return self.alone.columns[:most]

    def plain_settings(self, method: str) -> Settings | None:
        """A method with the report's priors and divisors, or None if it is too costly here."""
        settings = as_settings(method, self._priors_for(method), unbiased=self.settings.unbiased)
        affordable = SCATTERS.index(scatter_for(settings)) <= SCATTERS.index(self.moments.scatter)
        return settings if affordable else None

    def textbook(self, method: str) -> Model | None:
        """The fit of `plain_settings`."""
        if method not in self._textbook and (settings := self.plain_settings(method)):
            self._textbook[method] = build(settings, self.moments, self._priors_for(method))
        return self._textbook.get(method)

    def evaluate(self, settings: Settings) -> Evaluation:
        """By leave-one-out where rows are independent and it has a closed form, else by folds."""
        trial = Trial.begin(settings, self.batch, self._priors_for(settings.method), self.judged)
        if self.batch.groups is None and trial.model is not None:
            fixed = replace(trial, priors=trial.model.priors)
            if result := one_by_one(fixed, min(_MOST_REFITS, len(trial.index) - 1)):
                return result
        return by_folds(trial, self.folds, self.seed, "area" if self.origin.is_scene else "group")

    def _priors_for(self, method: str) -> Any:
        return self.priors if "priors" in METHODS[method].options else None
