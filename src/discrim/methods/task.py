"""What every method is given."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from discrim.data.sources import Batch
from discrim.densities.base import Estimate
from discrim.errors import DataError, Note
from discrim.model.fit_info import FitInfo
from discrim.model.model import Model
from discrim.model.policy import DecisionPolicy
from discrim.moments import Moments
from discrim.resampling.folds import TrainingSet
from discrim.settings import Settings
from discrim.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Task:
    """Fixed settings, and the preprocessed data to fit them to."""

    settings: Settings
    data: TrainingSet
    #: With at least the scatter that the method's entry in the registry asks for.
    moments: Moments
    priors: Array

    @property
    def rows(self) -> Batch | None:
        """The rows of positive weight, if they are all in memory."""
        rows = self.data.source
        if not isinstance(rows, Batch):
            return None
        return (
            rows
            if rows.weights is None or rows.weights.all()
            else rows[np.flatnonzero(rows.weights)]
        )

    def require_rows(self) -> Batch:
        """The rows, for a method that moments cannot serve."""
        if (rows := self.rows) is None:
            raise needs_rows(self.settings.method)
        return rows

    def model(self, estimate: Estimate, notes: Iterable[Note] = (), **info: Any) -> Model:
        """The Model of an estimate. `info` holds any other fields of its `FitInfo`."""
        data, moments = self.data, self.moments
        return Model(
            moments.classes,
            data.preprocess[0].inputs if data.preprocess else moments.schema,
            data.preprocess,
            estimate,
            DecisionPolicy(self.priors),
            FitInfo(self.settings, moments, (*data.notes, *notes), **data.info, **info),
        )


def needs_rows(method: str) -> DataError:
    """The refusal of moments or batches by a method that must see all rows at once."""
    return DataError(
        f"{method} needs all its rows in memory, as X and y. "
        "For moments, batches or a cluster, use least-squares or a Gaussian method."
    )
