"""The decisions for the rows of one file, beside its other columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from discrim.data.schema import Schema
from discrim.errors import DataError, Keyword, Note
from discrim.io.tables.agreement import count_pairs, label_columns
from discrim.io.tables.cells import folded, read_labels
from discrim.io.tables.features import Features, read_features
from discrim.io.tables.opening import (
    open_sheet,
)
from discrim.io.tables.roles import (
    ColumnSpec,
    known_levels,
    misplaced,
    missing_codes_notes,
    missing_marks_notes,
)
from discrim.io.tables.screening import FarRows, missing_codes, unseen_level_notes
from discrim.io.tables.sheet import Block, Dialect, Layout, Sheet
from discrim.io.tables.table_profile import totals_row
from discrim.io.tables.training import Reader
from discrim.model.decisions import MEASURES, MISSING, STATUSES, Decisions
from discrim.model.model import Model
from discrim.util.arrays import Array
from discrim.util.text import listing


class Decided(NamedTuple):
    """One block's output, and what it adds to the `Predictions`."""

    frame: pl.DataFrame
    file: str
    dialect: Dialect
    statuses: Counter[str]
    label: str | None
    pairs: Counter[tuple[Any, Any]]
    far: FarRows
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Decider:
    """Decides the rows of one file. It travels to a cluster's workers."""

    model: Model
    options: dict[str, Any]
    probabilities: bool
    scores: bool
    spec: ColumnSpec
    layout: Layout
    to_workbook: bool

    def check(self) -> None:
        """Refuse at once, by a trial with no rows, whatever the model rules out."""
        nothing = np.empty((0, self.model.n_features))
        self.model.classify(nothing, **self.options)
        if self.probabilities:
            self.model.predict_proba(nothing)
        if self.scores:
            self.model.transform(nothing)

    def file(self, path: Path) -> list[Decided]:
        """Every block of a file."""
        return list(self.blocks(path, lambda sheet: None))

    def blocks(self, path: Path, advance: Callable[[Sheet], None]) -> Iterator[Decided]:
        """The blocks of a file, one at a time. `advance` is called after each."""
        spec = self.spec
        inputs = spec.inputs if spec.features is None else None
        hints = [*spec.hints, *(self.model.features or ())]
        with closing(open_sheet(path, self.layout, hints, inputs)) as sheet:
            columns, notes = self._columns(sheet)
            label = sheet.label if spec.label is None else sheet.choose(spec.label)[0]
            tail: list[Block] = []
            sheet.read_once()
            for block in sheet.blocks():
                others = block.without(columns)
                if label is None:
                    label, notes = self._label(sheet, others.frame, notes)
                X, on_cells = self._features(sheet, block, columns)
                carried = sheet.for_workbook(others) if self.to_workbook else others.frame
                decided = self._decide(sheet, block, X, carried, label)
                yield decided._replace(notes=(*sheet.notes, *notes, *on_cells, *decided.notes))
                sheet.expect_numbers(X.numeric)
                tail = [*tail[-1:], others]
                advance(sheet)
            if total := totals_row(sheet, tail):
                yield decided._replace(
                    frame=decided.frame.clear(),
                    statuses=Counter(),
                    pairs=Counter(),
                    far=FarRows(),
                    notes=(total,),
                )

    def _features(
        self, sheet: Sheet, block: Block, columns: list[str]
    ) -> tuple[Features, list[str]]:
        """A block's features, and notes on the cells that were taken as missing."""
        levels = known_levels(columns, self.model.inputs)
        numeric = [name for name in columns if name not in levels]
        numbers = sheet.require_numbers(block, numeric)
        X = read_features(sheet, block, columns, numbers.values, levels)
        as_given = self.layout.keep_codes or sheet.only_features
        codes = {} if as_given else missing_codes(self.model, X)
        marks = {numeric[j]: found for j, found in numbers.marks.items()}
        notes = missing_marks_notes(marks) + missing_codes_notes(codes)
        return X.without_codes(codes), notes + unseen_level_notes(X, levels)

    def _decide(
        self, sheet: Sheet, block: Block, X: Features, others: pl.DataFrame, label: str | None
    ) -> Decided:
        model = self.model
        decisions = model.classify(X.for_model(model.features), **self.options)
        if X.categories:
            decisions = _undecided(decisions, X.blank)
        counts = np.bincount(decisions.status_code, minlength=len(STATUSES)).tolist()
        statuses = Counter(dict(zip(STATUSES.tolist(), counts, strict=True)))
        pairs = Counter[tuple[Any, Any]]()
        if label is not None:
            best = decisions.index if decisions.index.ndim == 1 else decisions.index[:, 0]
            y_true = read_labels(block.frame.get_column(label), sheet.notation)
            pairs = count_pairs(y_true, best, model.classes)
        added = decisions.to_frame().get_columns()
        if self.probabilities:
            added += _probability_columns(model, X, decisions.status_code != MISSING)
        if self.scores:
            added += _score_columns(model, X, decisions.status_code != MISSING)
        frame, notes = _beside(others, added)
        far = FarRows.of(model, X, decisions.typicality)
        return Decided(frame, sheet.name, sheet.dialect, statuses, label, pairs, far, notes)

    def _columns(self, sheet: Sheet) -> tuple[list[str], list[str]]:
        """The sheet's column for each of the model's features, and notes on how they matched."""
        names, d, notes = self.model.features, self.model.n_features, []
        if self.spec.features is not None:
            found = sheet.choose(self.spec.features)
            if crossed := misplaced(found, names or ()):
                notes.append(
                    f"The model has {listing('column', crossed)} in another position. The "
                    "features were taken in the order given, and not by name."
                )
        elif names and (sheet.header.named or all(sheet.find(names))):
            found = _by_name(sheet, names)
        else:
            found = self._by_position(sheet)
        if not (names and sheet.header.named) and not sheet.only_features:
            notes.append(f"Took {listing('column', found)} as the features, by position.")
        if len(found) != d:
            raise DataError(
                f"The model takes {d:,} features, but {sheet.name} gives {len(found):,}. Name "
                "them, in the model's order, with ",
                Keyword("features"),
                ".",
            )
        return found, notes

    def _by_position(self, sheet: Sheet) -> list[str]:
        """Without names on both sides: every column if that fits, else those a fit would take."""
        if len(sheet.columns) == self.model.n_features and self.spec.label is None:
            return sheet.columns
        inputs = None if self.model.inputs.levels else Schema(self.model.n_features)
        spec = replace(self.spec, inputs=inputs)
        reader = Reader.start(sheet, spec, text_labels=True, keep_incomplete=True)
        return list(reader.schema.features)

    def _label(
        self, sheet: Sheet, others: pl.DataFrame, notes: list[str]
    ) -> tuple[str | None, list[str]]:
        """The one column that holds the model's classes, or else a note if several do."""
        found = label_columns(others, self.model.classes, sheet.notation)
        if len(found) <= 1:
            return (found[0] if found else None), notes
        which = f" which of the {listing('column', found)} is true."
        note = Note("several-labels", "For accuracy, say with ", Keyword("label"), which)
        return None, list(dict.fromkeys([*notes, note]))


def _undecided(decisions: Decisions, rows: Array) -> Decisions:
    """The decisions, with the status "missing" for some rows. Empty levels alone decide nothing."""
    fills = {"index": -1, "status_code": MISSING} | dict.fromkeys(MEASURES, np.nan)
    columns = {name: getattr(decisions, name).copy() for name in fills}
    for name, fill in fills.items():
        columns[name][rows] = fill
    return replace(decisions, **columns)


def _by_name(sheet: Sheet, names: Sequence[str]) -> list[str]:
    matched = sheet.find(names)
    if absent := [name for name, own in zip(names, matched, strict=True) if not own]:
        raise DataError(
            f"{sheet.name} lacks {listing('column', absent, 12)}, which the model uses. ",
            sheet.contents(),
            " ",
            Keyword("features"),
            " names others in their place.",
        )
    return list(filter(None, matched))


def _probability_columns(model: Model, X: Features, decided: Array) -> list[pl.Series]:
    """The posterior of each class. That of an incomplete row rests on the features present."""
    values = np.full((len(decided), len(model.classes)), np.nan)
    complete = decided & X.complete
    values[complete] = model.predict_proba(X.take(complete).for_model(model.features))
    if (partial := decided & ~complete).any():
        ranked = model.classify(X.take(partial).for_model(model.features), top=values.shape[1])
        values[np.flatnonzero(partial)[:, None], ranked.index] = ranked.probability
    return _named([f"p_{label}" for label in model.classes.tolist()], values)


def _score_columns(model: Model, X: Features, decided: Array) -> list[pl.Series]:
    """The canonical scores. An incomplete row has none, unless the model takes such rows."""
    rows = decided if model.takes_missing else X.complete
    scores = model.transform(X.take(rows).for_model(model.features))
    values = np.full((len(rows), scores.shape[1]), np.nan)
    values[rows] = scores
    return _named([f"LD{axis}" for axis in range(1, values.shape[1] + 1)], values)


def _named(names: list[str], values: Array) -> list[pl.Series]:
    pairs = zip(names, values.T, strict=True)
    return [pl.Series(name, column, nan_to_null=True) for name, column in pairs]


def _beside(others: pl.DataFrame, added: list[pl.Series]) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The input's columns, then the new ones under names that the input does not use."""
    taken, columns, notes = set(map(folded, others.columns)), others.get_columns(), []
    for column in added:
        name = column.name
        while folded(name) in taken:
            name += "_new"
        if name != column.name:
            notes.append(f"The input has a column {column.name!r}, so the new one is {name!r}.")
        columns.append(column.alias(name))
    return pl.DataFrame(columns), tuple(notes)
