"""The arguments that `fit`, `cross_validate` and `report` share, checked in one place."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from discrim.data.dataset import LabeledRows, Origin, as_source
from discrim.data.identifiers import without_identifiers
from discrim.data.sources import Batch, Source
from discrim.errors import DataError, Note
from discrim.fitting.pipeline import fit_model
from discrim.methods.task import needs_rows
from discrim.model.model import Model
from discrim.registry import METHODS, methods_with
from discrim.resampling.folds import TrainingSet
from discrim.settings import Settings, as_settings


class FitRequest(NamedTuple):
    """What to fit, and to which rows."""

    settings: Settings
    source: Source
    #: As the caller or the dataset gives them.
    priors: Any
    origin: Origin
    #: As for `Model.with_costs`.
    costs: Any = None
    #: Warnings about the rows and columns that were left out.
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(
        cls,
        rows: LabeledRows,
        method: Any,
        priors: Any,
        options: Mapping[str, Any],
        costs: Any = None,
    ) -> "FitRequest":
        """Check the method, its options and the rows."""
        if priors is None and method in methods_with("priors"):
            priors = rows.priors
        settings = as_settings(method, priors, **options)
        rows = rows.under(settings["missing"])
        if rows.options:
            given = {name: value for name, value in options.items() if value is not None}
            settings = as_settings(method, priors, **{**rows.options, **given})
        source = as_source(rows.X, rows.y, rows.weights, rows.groups)
        check_source(settings, source)
        categorical, names = settings["categorical"] or (), _column_names(source)
        source, notes = without_identifiers(rows, source, categorical)
        if notes and categorical:
            # Positions would shift with the columns that were left out.
            by_position = dict(enumerate(names))
            settings = settings.with_options(
                categorical=[by_position.get(c, c) for c in categorical]
            )
        return cls(settings, source, priors, rows.origin, costs, rows.notes + notes)

    def seeded(self, seed: int) -> "FitRequest":
        """This request, with the seed of the folds if the method takes one."""
        if not (seed and "seed" in self.settings.spec.options):
            return self
        return self._replace(settings=self.settings.with_options(seed=seed))

    def fit(self) -> Model:
        """The model of all the rows. It raises no warnings."""
        data = TrainingSet(self.source, check_labels=True, origin=self.origin, notes=self.notes)
        model = fit_model(self.settings, data, self.priors)
        check_rank(model)
        model = model.with_units(self.origin.units)
        return model if self.costs is None else model.with_costs(self.costs)


def _column_names(source: Source) -> tuple[str, ...]:
    return (source.X.names or ()) if isinstance(source, Batch) else ()


def method_and_labels(y: Any, method: str) -> tuple[Any, str]:
    """`fit(table, "lda")` has the method where the labels would be."""
    return (None, y) if isinstance(y, str) and y in METHODS else (y, method)


def check_source(settings: Settings, source: Source) -> None:
    """Refuse rows that the method cannot take."""
    if not settings.spec.needs_rows:
        return
    if not isinstance(source, Batch):
        raise needs_rows(settings.method)
    if source.weights is not None:
        raise DataError(f"{settings.method} takes no sample_weight. Use least-squares.")


def check_rank(model: Model) -> None:
    """Refuse a rank that the data cannot have. A fold that lacks a class just takes what it has."""
    rank, n_classes, d = model.settings["rank"], len(model.classes), model.n_features
    if rank is not None and rank > (most := min(n_classes - 1, max(d, model.derived.n_features))):
        raise DataError(
            f"rank is {rank}, but {n_classes:,} classes in {d:,} features have at most {most:,} "
            "canonical axes."
        )
