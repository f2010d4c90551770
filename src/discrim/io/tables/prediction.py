"""`predict_table`: a decision for every row of some files, written beside its other columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from discrim.backends.dispatch import expecting_bytes
from discrim.data.matrix import Matrix
from discrim.errors import DataError, Keyword, Note
from discrim.io.atomic import STANDARD_STREAM, PathLike, check_not_input
from discrim.io.tables.agreement import Agreement, count_pairs, label_columns
from discrim.io.tables.cells import check_range, require_numbers
from discrim.io.tables.opening import (
    Paths,
    Progress,
    as_paths,
    connected,
    open_sheet,
    report,
    total_bytes,
)
from discrim.io.tables.roles import Column, ColumnList, ColumnSpec, misplaced
from discrim.io.tables.sheet import Block, Dialect, Layout, Sheet, folded, member_files
from discrim.io.tables.table_profile import totals_row
from discrim.io.tables.training import Reader
from discrim.io.tables.writing import output_format, write_table
from discrim.model.decisions import STATUSES
from discrim.model.model import Model, as_model
from discrim.util.text import listing

#: The confusion matrix grows with the square of the classes. Its nonzero cells are always given.
_MOST_IN_MATRIX = 200


@dataclass
class Predictions:
    """What `predict_table` found. Printing it gives a summary.

    Examples
    --------
    >>> found = discrim.fit_table("examples/wine.csv", "cultivar", "lda")
    >>> result = discrim.predict_table(found.model, "examples/wine.csv", "predicted.csv")
    >>> result.statuses['ok']
    178
    """

    #: How many rows have each status.
    statuses: Counter[str] = field(default_factory=Counter)
    #: The comparison with the true labels, if the table has them.
    agreement: Agreement | None = None
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = ", ".join(f"{n:,} {name}" for name in STATUSES if (n := self.statuses[name]))
        n_rows = self.statuses.total()
        head = f"{n_rows:,} row{'s' * (n_rows != 1)}" + f": {counts}" * bool(counts)
        return head if self.agreement is None else f"{head}\n{self.agreement}"

    def to_dict(self) -> dict[str, Any]:
        """Give the results for programs.

        Returns
        -------
        dict
            Plain values.

        Examples
        --------
        >>> found = discrim.fit_table("examples/wine.csv", "cultivar", "lda")
        >>> result = discrim.predict_table(found.model, "examples/wine.csv", "predicted.csv")
        >>> result.to_dict()['accuracy']
        1.0
        """
        statuses = {name: self.statuses[name] for name in STATUSES.tolist()}
        found = {"n_rows": self.statuses.total(), "statuses": statuses, "notes": self.notes}
        if (agreement := self.agreement) is None:
            return found
        return found | {
            "label": agreement.column,
            "accuracy": agreement.accuracy,
            "errors": agreement.errors,
            "n_compared": agreement.n_rows,
            "classes": agreement.classes,
            "true_classes": agreement.true_classes,
            "confusion": agreement.confusion
            if len(agreement.true_classes) <= _MOST_IN_MATRIX
            else None,
            "pairs": [
                {"true": truth, "predicted": chosen, "count": count}
                for (truth, chosen), count in sorted(agreement.pairs.items(), key=str)
            ],
        }


class _Decided(NamedTuple):
    """One block's output, and what it adds to the profile."""

    frame: pl.DataFrame
    file: str
    dialect: Dialect
    statuses: Counter[str]
    label: str | None
    pairs: Counter[tuple[Any, Any]]
    notes: tuple[str, ...]


def predict_table(
    model: Any,
    path: Paths,
    out: PathLike | None = None,
    *,
    reject: float | None = None,
    top: int = 1,
    max_distance: float | None = None,
    label: Column | None = None,
    features: ColumnList | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **layout: Any,
) -> Predictions:
    """Classify every row of some tables, a block at a time, and write one row for each.

    Parameters
    ----------
    model : Model or fitted estimator
        The classifier.
    path : path or list of paths
        As for `read_table`.
    out : path, optional
        A .csv, .tsv, .txt, .xlsx or .parquet file. None writes CSV to standard output.
    reject, top, max_distance
        As for `Model.classify`.
    label : str or int, optional
        The column of true classes. By default, the one that holds the model's classes.
    features : str, int or list, optional
        The columns to take as the model's features, in its order, if names differ.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers each take whole files.
    progress : callable, optional
        As for `read_table`.
    **layout
        As for `read_table`.

    Returns
    -------
    Predictions
        The count of each status, and the agreement with any true labels.

    Examples
    --------
    >>> found = discrim.fit_table("examples/wine.csv", "cultivar", "lda")
    >>> result = discrim.predict_table(found.model, "examples/wine.csv", "predicted.csv")
    >>> result.agreement.errors
    0
    """
    model, paths, target = as_model(model), as_paths(path), None if out is None else Path(out)
    to_workbook = output_format(target) == ".xlsx"
    inputs = chain.from_iterable(map(member_files, paths))
    check_not_input(target or STANDARD_STREAM, [*inputs, layout.get("labels")])
    options = {"reject": reject, "top": top, "max_distance": max_distance}
    # A trial refuses at once whatever the model rules out.
    model.classify(np.empty((0, model.n_features)), reject, top, max_distance=max_distance)
    decider = _Decider(model, options, ColumnSpec(label, features), Layout(**layout), to_workbook)
    with connected(scheduler, paths) as cluster, expecting_bytes(total_bytes(paths)):
        if cluster is None:
            files = (
                decider.blocks(file, partial(report, progress, number=i, n_files=len(paths)))
                for i, file in enumerate(paths)
            )
            return _written(model, chain.from_iterable(files), target)
        return _written(
            model, chain.from_iterable(cluster.map(decider.file, paths, progress)), target
        )


def _written(model: Model, blocks: Iterator[_Decided], target: Path | None) -> Predictions:
    found, first = Predictions(), next(blocks)
    pairs, labels, notes = Counter[tuple[Any, Any]](), list[str](), dict[str, None]()

    def frames(decided: Iterable[_Decided]) -> Iterator[pl.DataFrame]:
        for block in decided:
            found.statuses += block.statuses
            pairs.update(block.pairs)
            notes.update(dict.fromkeys(block.notes))
            if block.label and block.pairs and not labels:
                labels.append(block.label)
            yield _like(first, block)

    written = write_table(frames(chain([first], blocks)), target, _dialect(first, model, target))
    found.notes = [*notes, *written]
    if labels:
        found.agreement = Agreement(labels[0], model.classes.tolist(), pairs)
    return found


def _dialect(first: _Decided, model: Model, target: Path | None) -> Dialect:
    """The input's, unless it cannot spell the classes or belies the output's extension."""
    dialect = first.dialect
    if output_format(target) == ".csv" and dialect.separator == "\t" and ".csv" not in first.file:
        dialect = replace(dialect, separator=";" if dialect.decimal == "," else ",")
    try:
        "".join(map(str, model.classes)).encode(dialect.encoding)
    except UnicodeEncodeError:
        return replace(dialect, encoding="utf-8-sig")
    return dialect


def _like(first: _Decided, block: _Decided) -> pl.DataFrame:
    """A block's frame with the columns of the first."""
    if block.frame.columns == first.frame.columns:
        return block.frame
    ours, theirs = ({folded(name): name for name in b.frame.columns} for b in (first, block))
    if ours.keys() != theirs.keys() or not len(ours) == first.frame.width == block.frame.width:
        odd = sorted(set(first.frame.columns) ^ set(block.frame.columns))
        raise DataError(
            f"{first.file} and {block.file} differ in {listing('column', odd)}, so their rows "
            "cannot go into one table. Predict them one at a time."
        )
    return pl.DataFrame({name: block.frame.get_column(theirs[key]) for key, name in ours.items()})


@dataclass(frozen=True)
class _Decider:
    """Decides the rows of one file. It travels to a cluster's workers."""

    model: Model
    options: dict[str, Any]
    request: ColumnSpec
    layout: Layout
    to_workbook: bool

    def file(self, path: Path) -> list[_Decided]:
        return list(self.blocks(path, lambda sheet: None))

    def blocks(self, path: Path, advance: Callable[[Sheet], None]) -> Iterator[_Decided]:
        hints = [*self.request.hints, *(self.model.features or ())]
        with closing(open_sheet(path, self.layout, hints)) as sheet:
            features, tail = self._features(sheet), list[Block]()
            label = (
                sheet.label if self.request.label is None else sheet.choose(self.request.label)[0]
            )
            sheet.read_once()
            for block in sheet.blocks():
                others = block.without(features)
                label = label or self._label(sheet, others.frame)
                carried = sheet.for_workbook(others) if self.to_workbook else others.frame
                decided = self._decide(sheet, block, features, carried, label)
                yield decided
                sheet.expect_numbers(features)
                tail = [*tail[-1:], others]
                advance(sheet)
            if total := totals_row(sheet, tail):
                nothing = decided.frame.clear()
                yield decided._replace(
                    frame=nothing, statuses=Counter(), pairs=Counter(), notes=(total,)
                )

    def _decide(
        self,
        sheet: Sheet,
        block: Block,
        features: list[str],
        others: pl.DataFrame,
        label: str | None,
    ) -> _Decided:
        values = require_numbers(sheet, block, features)
        check_range(sheet, block, features, values)
        decisions = self.model.classify(Matrix(values), **self.options)
        counts = np.bincount(decisions.status_code, minlength=len(STATUSES)).tolist()
        pairs = Counter[tuple[Any, Any]]()
        if label is not None:
            best = decisions.index if decisions.index.ndim == 1 else decisions.index[:, 0]
            pairs = count_pairs(block.frame.get_column(label), best, self.model.classes)
        frame = _beside(others, decisions.to_frame(), sheet)
        statuses = Counter(dict(zip(STATUSES.tolist(), counts, strict=True)))
        return _Decided(frame, sheet.name, sheet.dialect, statuses, label, pairs, (*sheet.notes,))

    def _features(self, sheet: Sheet) -> list[str]:
        """The sheet's column for each of the model's features."""
        names, d = self.model.features, self.model.n_features
        if self.request.features is not None:
            found = sheet.choose(self.request.features)
            if crossed := misplaced(found, names or ()):
                sheet.notes.append(
                    f"The model has {listing('column', crossed)} in another position. The "
                    "features were taken in the order given, and not by name."
                )
        elif names and (sheet.named or all(sheet.find(names))):
            matched = sheet.find(names)
            if absent := [name for name, own in zip(names, matched, strict=True) if not own]:
                raise DataError(
                    f"{sheet.name} lacks {listing('column', absent, 12)}, which the model uses. ",
                    sheet.contents(),
                    " ",
                    Keyword("features"),
                    " names others in their place.",
                )
            found = list(filter(None, matched))
        else:
            found = self._by_position(sheet)
        if not (names and sheet.named) and not sheet.positional:
            sheet.notes.append(f"Took {listing('column', found)} as the features, by position.")
        if len(found) != d:
            raise DataError(
                f"The model takes {d:,} features, but {sheet.name} gives {len(found):,}. Name "
                "them, in the model's order, with ",
                Keyword("features"),
                ".",
            )
        return found

    def _by_position(self, sheet: Sheet) -> list[str]:
        """Without names on both sides: every column if that fits, else those a fit would take."""
        if len(sheet.columns) == self.model.n_features and self.request.label is None:
            return sheet.columns
        return list(Reader.start(sheet, self.request, True).schema.features)

    def _label(self, sheet: Sheet, others: pl.DataFrame) -> str | None:
        found = label_columns(others, self.model.classes)
        if len(found) > 1:
            note = Note(
                "label",
                "For accuracy, say with ",
                Keyword("label"),
                f" which of the {listing('column', found)} is true.",
            )
            sheet.notes += [note] * (note not in sheet.notes)
        return found[0] if len(found) == 1 else None


def _beside(others: pl.DataFrame, decisions: pl.DataFrame, sheet: Sheet) -> pl.DataFrame:
    """The input's columns, then the decisions under names that the input does not use."""
    taken, names = set(map(folded, others.columns)), {}
    for name in decisions.columns:
        names[name] = name
        while folded(names[name]) in taken:
            names[name] += "_new"
        note = f"The input has a column {name!r}, so the new one is {names[name]!r}."
        if names[name] != name and note not in sheet.notes:
            sheet.notes.append(note)
    return pl.DataFrame([*others.iter_columns(), *decisions.rename(names).iter_columns()])
