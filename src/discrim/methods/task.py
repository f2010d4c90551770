"""What every method is given."""

from dataclasses import dataclass
from typing import Any

from discrim.engine.forms import Form
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.inputs.sources import Batch
from discrim.model.model import Model
from discrim.model.settings import Settings
from discrim.moments import Moments


@dataclass(frozen=True, eq=False)
class Task:
    """Checked settings, and the data to fit them to."""

    settings: Settings
    moments: Moments
    priors: Array
    #: The rows themselves, if they are all in memory.
    rows: Batch | None = None

    def require_rows(self) -> Batch:
        """The rows, for a method that moments cannot serve."""
        if self.rows is None:
            raise needs_rows(self.settings.method)
        return self.rows

    def model(self, rule: Form, notes: list[str], **found: Any) -> Model:
        """The Model with this rule, and with any other fields that the method `found`."""
        moments = self.moments
        found.setdefault("means", moments.means)
        return Model(
            moments.classes, moments.features, self.settings, self.priors,
            rule=rule, moments=moments, notes=tuple(notes), **found,
        )  # fmt: skip


def needs_rows(method: str) -> DataError:
    """The refusal of moments or batches by a method that must see all rows at once."""
    return DataError(
        f"{method} needs all its rows in memory, as X and y. "
        "For moments, batches or a cluster, use least-squares or a Gaussian method."
    )
