"""What a fit found on its way. None of it decides a row."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from discrim.errors import Note
from discrim.moments import Moments
from discrim.settings import Settings
from discrim.util.arrays import Array
from discrim.util.records import Record, Sizes, ensure


class Candidate(NamedTuple):
    """A setting that was cross-validated, with its error rate and Brier score.

    The score is that of the calibrated choice between the true class and its best rival.
    """

    method: str
    pooling: float
    shrinkage: float | str
    error: float
    brier: float


class HeldOutError(NamedTuple):
    """The error rate of a search's choice on rows that had no say in it, and their number."""

    error: float
    n_rows: int


@dataclass(frozen=True, eq=False)
class FitInfo(Record, tag="FitInfo"):
    """The settings of a fit, its moments, and its diagnostics."""

    settings: Settings
    #: Of the derived features. None for a model that was built from parameters.
    moments: Moments | None = None
    notes: tuple[Note, ...] = ()
    #: The shrinkage in effect: one number, or one for each class.
    shrinkage: Annotated[Array, "nonnegative S"] | None = None
    #: The perceptron's mistakes in each epoch.
    epoch_errors: Annotated[Array, "count E"] | None = None
    #: What tuning compared, with its choice first and the rest by error.
    ranking: tuple[Candidate, ...] = ()
    #: The positions of the features that stepwise selection chose, in their order of entry.
    selected: Annotated[Array, "count r"] | None = None
    #: Each derived feature's share of a learned metric.
    importances: Annotated[Array, "nonnegative d"] | None = None
    #: An estimate of the error of what tuning chose, which the ranking understates.
    held_out_error: HeldOutError | None = None
    #: The positions of the rows that a robust fit gave no weight, or that had stray cells.
    outliers: Annotated[Array, "count o"] | None = None

    def _check(self, sizes: Sizes) -> None:
        ensure(sizes.get("E", 1) and sizes.get("S", 1), "an empty record of the fit")

    def describe(self) -> list[str]:
        """Lines for a model's summary."""
        lines = []
        if self.ranking:
            lines.append(f"chosen among {len(self.ranking)} candidates by cross-validation")
        if self.held_out_error is not None:
            error, n = self.held_out_error
            lines[-1] += f", where the choice erred on {error:.1%} of {n:,} rows"
        if self.shrinkage is not None and self.settings.shrinkage == "auto":
            low, high = self.shrinkage.min(), self.shrinkage.max()
            lines.append(f"shrinkage: {low:.3g}" + (f" to {high:.3g}" if high > low else ""))
        if self.outliers is not None and self.settings["robust"]:
            lines.append(f"outliers, which had no weight: {len(self.outliers):,}")
        if (errors := self.epoch_errors) is not None:
            lines.append(f"epochs: {len(errors):,}, with {errors[-1]:,} mistakes in the last")
        return lines
