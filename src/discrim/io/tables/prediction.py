"""`predict_table`: a decision for every row of some files, written beside its other columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from discrim.backends.dispatch import expecting_bytes
from discrim.errors import DataError
from discrim.io.atomic import STANDARD_STREAM, PathLike, check_not_input
from discrim.io.tables.agreement import Agreement
from discrim.io.tables.cells import folded
from discrim.io.tables.deciding import Decided, Decider
from discrim.io.tables.opening import (
    Paths,
    Progress,
    as_paths,
    connected,
    report,
    total_bytes,
)
from discrim.io.tables.roles import (
    Column,
    ColumnList,
    ColumnSpec,
)
from discrim.io.tables.screening import FarRows
from discrim.io.tables.sheet import Dialect, Layout, member_files
from discrim.io.tables.writing import output_format, write_table
from discrim.model.decisions import STATUSES
from discrim.model.model import Model, as_model
from discrim.util.text import counted, listing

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
        head = counted(self.statuses.total(), "row") + (f": {counts}" if counts else "")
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
                {"true": true, "predicted": chosen, "count": count}
                for (true, chosen), count in sorted(agreement.pairs.items(), key=str)
            ],
        }


def predict_table(
    model: Any,
    path: Paths,
    out: PathLike | None = None,
    *,
    reject: float | None = None,
    top: int = 1,
    max_distance: float | None = None,
    probabilities: bool = False,
    scores: bool = False,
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
    probabilities : bool, default False
        Add a column ``p_CLASS`` with the posterior probability of each class.
    scores : bool, default False
        Add the canonical scores of `Model.transform`, as columns ``LD1``, ``LD2`` and so on.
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
    spec = ColumnSpec(label, features, inputs=model.inputs)
    decider = Decider(model, options, probabilities, scores, spec, Layout(**layout), to_workbook)
    decider.check()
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


def _written(model: Model, blocks: Iterator[Decided], target: Path | None) -> Predictions:
    found, first = Predictions(), next(blocks)
    pairs, labels, notes = Counter[tuple[Any, Any]](), list[str](), dict[str, None]()
    far = FarRows()

    def frames(decided: Iterable[Decided]) -> Iterator[pl.DataFrame]:
        nonlocal far
        for block in decided:
            far += block.far
            found.statuses += block.statuses
            pairs.update(block.pairs)
            notes.update(dict.fromkeys(block.notes))
            if block.label and block.pairs and not labels:
                labels.append(block.label)
            yield _like(first, block)

    written = write_table(frames(chain([first], blocks)), target, _dialect(first, model, target))
    found.notes = [*notes, *written, *far.notes]
    if labels:
        found.agreement = Agreement(labels[0], model.classes.tolist(), pairs)
    return found


def _dialect(first: Decided, model: Model, target: Path | None) -> Dialect:
    """The input's, unless it cannot spell the classes or belies the output's extension."""
    dialect = first.dialect
    if output_format(target) == ".csv" and dialect.separator == "\t" and ".csv" not in first.file:
        dialect = replace(dialect, separator=";" if dialect.decimal == "," else ",")
    try:
        "".join(map(str, model.classes)).encode(dialect.encoding)
    except UnicodeEncodeError:
        return replace(dialect, encoding="utf-8-sig")
    return dialect


def _like(first: Decided, block: Decided) -> pl.DataFrame:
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
