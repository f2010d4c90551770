"""Datasets: rows that bring their own labels, weights, groups and default priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from discrim.data.sources import Source, Stream, as_batch
from discrim.data.units import Units, conversions
from discrim.errors import DataError, Note, warn
from discrim.util.arrays import Array, is_dask


@dataclass(frozen=True)
class Origin:
    """Where rows came from, and what to call them."""

    #: The column of classes.
    label: str | None = None
    #: What reading them left out.
    notes: Sequence[str] = ()
    id_heading: str = "row (from 0)"
    #: From row positions to identifiers.
    ids: Callable[[Array], Any] = lambda rows: rows
    is_scene: bool = False
    #: For a scene: how each band is stored, and its wavelength in nanometers if all are known.
    units: dict[str, Units] | None = None
    wavelengths: tuple[float, ...] | None = None

    @property
    def row(self) -> str:
        """The word for a row."""
        return "pixel" if self.is_scene else "row"

    @property
    def feature(self) -> str:
        """The word for a feature."""
        return "band" if self.is_scene else "feature"

    @property
    def group(self) -> str:
        """The word for a group."""
        return "area" if self.is_scene else "group"


class LabeledRows(NamedTuple):
    """The data arguments of `fit`, not yet checked."""

    X: Any
    y: Any = None
    weights: Any = None
    groups: Any = None
    #: The priors of a method that takes some, unless the caller gives others.
    priors: Any = None
    origin: Origin = Origin()
    #: The same with the rows that have missing cells, where a dataset has set those aside.
    with_incomplete: "LabeledRows | None" = None
    #: Options of the fit, unless the caller gives them.
    options: Mapping[str, Any] | None = None
    #: Warnings about what these rows leave out, for whoever uses them.
    notes: tuple[Note, ...] = ()

    def under(self, missing: str | None) -> "LabeledRows":
        """The rows for a fit with this option `missing`."""
        return (self.with_incomplete or self) if missing in ("use", "error") else self


class Dataset(ABC):
    """What serves wherever `X, y` do, and unpacks as them."""

    @abstractmethod
    def _labeled_rows(self) -> LabeledRows:
        """The rows, with all that is known of them."""

    def __iter__(self) -> Iterator[Any]:
        rows = self._labeled_rows()
        warn(rows.notes)
        return iter(rows[:2])


def labeled_rows(X: Any, y: Any, weights: Any = None, groups: Any = None) -> LabeledRows:
    """The caller's arguments. A dataset as X supplies those that are None."""
    given = {"y": y, "weights": weights, "groups": groups}
    rows = X._labeled_rows() if isinstance(X, Dataset) else LabeledRows(X)
    given = {name: part for name, part in given.items() if part is not None}
    # What the caller gives goes with the rows that the dataset unpacks as.
    return rows._replace(**given, with_incomplete=None) if given else rows


def in_units(rows: LabeledRows, units: dict[str, Units] | None) -> LabeledRows:
    """The rows, with the bands of a scene converted to the units of another."""
    names = list(rows.origin.units or ())
    if not names or (found := conversions(names, rows.origin.units, units)) is None:
        return rows
    converted = (
        rows.X[name].cast(float) * gain + shift
        for name, gain, shift in zip(names, *found, strict=True)
    )
    return rows._replace(X=rows.X.with_columns(converted))


def as_source(X: Any, y: Any = None, weights: Any = None, groups: Any = None) -> Source:
    """The source for whatever a caller passes to `fit`."""
    if y is not None:
        if is_dask(X):
            from discrim.data.partitions import dask_source

            return dask_source(X, y, weights, groups)
        return as_batch(X, y, weights, groups)
    if weights is not None or groups is not None:
        raise DataError("With batches, weights and groups go in each: (X, y, weights, groups).")
    if isinstance(X, Source):
        return X
    if hasattr(X, "shape") or not isinstance(X, Iterable):
        raise DataError("The labels are absent: pass y beside X.")
    return Stream(X)
