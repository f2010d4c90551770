"""The rows as the report's tables and figures describe them: in derived features, and complete."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discrim.data.matrix import Matrix
from discrim.data.schema import Transform, derive
from discrim.data.sources import Batch
from discrim.fitting.budget import affordable_scatter
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.preprocessing.missing import handle_missing, is_incomplete
from discrim.resampling.folds import TrainingSet
from discrim.settings import as_settings


@dataclass(frozen=True, eq=False)
class Description:
    """Some rows after the first of a model's transforms."""

    raw: Batch
    model: Model
    steps: tuple[Transform, ...]
    #: The moments of the result, if the model has them.
    known: Moments | None = None

    @cached_property
    def moments(self) -> Moments:
        """With as much scatter as is affordable. Those of incomplete rows are estimated by EM."""
        n, d = self._derived.X.shape
        scatter = affordable_scatter(n, d, len(self.model.classes))
        if self.known is not None and self.known.has_scatter(scatter):
            return self.known
        moments = self._training_set.moments(scatter)
        return moments if moments.means.shape[1] == d else moments.select(np.arange(d))

    @cached_property
    def rows(self) -> Batch:
        """The derived features, with each missing cell at its expected value."""
        rows, data = self._derived, self._training_set
        if not self._has_gaps:
            return rows
        filled = data.imputation.filled(derive(data.preprocess, rows.X)).dense()
        X = Matrix(filled[:, : rows.X.shape[1]], rows.X.names, indicators=rows.X.indicators)
        return replace(rows, X=X)

    @cached_property
    def _derived(self) -> Batch:
        return replace(self.raw, X=derive(self.steps, self.model.inputs.match(self.raw.X)))

    @cached_property
    def _has_gaps(self) -> bool:
        return self.model.takes_missing and bool(is_incomplete(self._derived).any())

    @cached_property
    def _training_set(self) -> TrainingSet:
        """EM may append flags of its own, which the model lacks or has already."""
        data = TrainingSet(self._derived)
        if not self._has_gaps:
            return data
        settings = self.model.settings
        if not settings.spec.has_density:
            settings = as_settings("lda", None, missing="use")
        return handle_missing(settings.with_options(missing="use"), data)
