"""Which columns are categorical predictors, and with which levels. One pass counts the levels."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from discrim.data.frames import numbered_names
from discrim.data.indicators import Indicators, indicator_schema
from discrim.data.labels import Labels
from discrim.data.levels import EMPTY, OTHER, Levels, coded_numbers, number_of, sorted_levels
from discrim.data.predictors import DATES, levels_reason
from discrim.data.schema import Schema, check_same_width
from discrim.data.sources import Batch, Source, has_levels, map_batches, rereadable
from discrim.errors import DataError, Keyword, Note
from discrim.util.arrays import Array
from discrim.util.text import listing, quoted
from discrim.util.threads import parallel_map

#: The most indicators that the columns of many levels share.
MAX_INDICATORS = 3000
#: A column of up to this many levels keeps them all. One of more pools those with too few rows.
_FEW_LEVELS, _FEWEST_ROWS = 100, 10
#: Up to this many distinct values may be the steps of a scale, and not measurements.
_FEW_VALUES = 12
#: A count that spans batches forgets its rarest levels beyond this many.
_MOST_COUNTED = 200_000


@dataclass
class _Tally:
    """The levels of a column."""

    kind: str
    #: Each level's rows. A weight above 1 counts as so many.
    sizes: Counter[str]
    weights: Counter[str]
    #: Each level's rows, whatever their weights. An identifier is unique by these.
    rows: Counter[str]
    #: The rows of each level in each class.
    cells: Counter[tuple[str, Any]]
    #: Whether some batch had numbers in this column, which went uncounted.
    incomplete: bool = False


class _Survey(NamedTuple):
    names: tuple[str, ...] | None
    tallies: list[_Tally | None]


class Coding(NamedTuple):
    """Rows with only the predictors, the transform of their levels if they have any, and notes."""

    source: Source
    step: Indicators | None = None
    notes: tuple[Note, ...] = ()


def code_categories(
    source: Source,
    categorical: Collection[str | int] = (),
    max_indicators: int = MAX_INDICATORS,
) -> Coding:
    """Find the categorical predictors. `categorical` names columns that are so in any case."""
    if not (categorical or has_levels(source)):
        return Coding(source)
    source = rereadable(source)
    survey = source.reduce(partial(_survey, categorical), _joined)
    if mixed := [j for j, tally in enumerate(survey.tallies) if tally and tally.incomplete]:
        survey = source.reduce(partial(_survey, [*categorical, *mixed]), _joined)
    names = survey.names or numbered_names(len(survey.tallies))
    named = _positions(categorical, survey.names, len(names))
    tallies: dict[str, _Tally | None] = {}
    left_out: dict[str, list[str]] = {}
    for j, (name, tally) in enumerate(zip(names, survey.tallies, strict=True)):
        if tally is None or (j in named and tally.kind != "date"):
            tallies[name] = tally
        elif _holds_numbers(name, tally):
            tallies[name] = None
        elif reason := _why_no_predictor(name, tally, alone=len(names) == 1):
            left_out.setdefault(reason, []).append(name)
        else:
            tallies[name] = tally
    notes = [
        Note("not-a-predictor", f"Left out {listing('column', which)}: {why}.", subjects=which)
        for why, which in left_out.items()
    ]
    if not tallies:
        raise DataError("No column is a predictor. ", " ".join(notes))
    notes += _pool_rare_levels(tallies, max_indicators)
    return _coding(source, tallies, bool(survey.names or left_out), notes)


def code_like(source: Source, known: Schema) -> Coding:
    """Code more rows of some known columns. They may bring new levels."""
    if known.levels is None:
        is_mixed = has_levels(source)
        return Coding(map_batches(source, partial(_matched, known)) if is_mixed else source)
    source = rereadable(source)
    pairs = list(zip(known.names, known.levels, strict=True))
    survey = source.reduce(partial(_survey_like, known), _joined)
    tallies = {
        name: survey.tallies[j] if levels else None for j, (name, levels) in enumerate(pairs)
    }
    for name, levels in pairs:
        if levels and (tally := tallies[name]) and OTHER in levels:
            _pool(tally, set(levels))
    notes = _pool_rare_levels(tallies, MAX_INDICATORS, dict(pairs))
    return _coding(source, tallies, known.features is not None, notes)


def _coding(
    source: Source, tallies: dict[str, _Tally | None], named: bool, notes: Sequence[Note]
) -> Coding:
    levels = tuple(sorted_levels(tally.sizes) if tally else None for tally in tallies.values())
    inputs = Schema(
        len(tallies), tuple(tallies) if named else None, levels=levels if any(levels) else None
    )
    source = map_batches(source, partial(_matched, inputs))
    if inputs.levels is None:
        return Coding(source, None, tuple(notes))
    weights = {name: t.weights for name, t in zip(inputs.names, tallies.values(), strict=True) if t}
    totals = {name: sum(own.values()) for name, own in weights.items()}
    means = [
        0.0 if found is None else weights[found.column][found.level] / totals[found.column]
        for found in indicator_schema(inputs).indicators or ()
    ]
    return Coding(source, Indicators(inputs, np.array(means)), tuple(notes))


def _matched(inputs: Schema, batch: Batch) -> Batch:
    return replace(batch, X=inputs.match(batch.X))


def _positions(columns: Collection[str | int], names: Sequence[str] | None, d: int) -> set[int]:
    """The positions of some columns, given by name or by position."""
    position: dict[str | int, int] = {j: j for j in range(d)}
    position |= {name: j for j, name in enumerate(names or numbered_names(d))}
    if absent := [column for column in columns if column not in position]:
        raise DataError(
            Keyword("categorical"), f" names {listing('column', absent)}, which the data lacks."
        )
    return {position[column] for column in columns}


def _survey_like(known: Schema, batch: Batch) -> _Survey:
    categorical = [j for j, levels in enumerate(known.levels or ()) if levels]
    return _survey(categorical, replace(batch, X=known.select(batch.X)))


def _survey(categorical: Collection[str | int], batch: Batch) -> _Survey:
    X = batch.X
    named, columns = _positions(categorical, X.names, X.shape[1]), X.columns()
    kept = slice(None) if batch.weights is None else batch.weights > 0
    weights = None if batch.weights is None else batch.weights[kept]
    y, classes = numbered_labels(batch.y[kept])

    def tally(j: int) -> _Tally | None:
        if X.levels and (levels := X.levels[j]):
            return _tally(columns[j][kept], levels, y, classes, weights)
        if j not in named:
            return None
        codes, names = coded_numbers(columns[j][kept])
        return _tally(codes, Levels(names), y, classes, weights)

    positions = range(X.shape[1])
    tallies = parallel_map(tally, positions) if len(y) > 1 << 16 else map(tally, positions)
    return _Survey(X.names, list(tallies))


def numbered_labels(y: Labels) -> tuple[Array, list[Any]]:
    """Each row's position in a list of labels. Missing labels are left for the fit to refuse."""
    values = y.values
    if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < _FEW_LEVELS:
        distinct = np.arange(values.max() + 1)
        return values.astype(np.intp), Labels(distinct, y.dictionary).decoded().tolist()
    if values.dtype.kind != "O":
        distinct = np.unique(values)
        return distinct.searchsorted(values), Labels(distinct, y.dictionary).decoded().tolist()
    items = values.tolist()
    position = {label: k for k, label in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
    return codes, list(position)


def _tally(
    codes: Array, levels: Levels, y: Array, classes: list[Any], weights: Array | None
) -> _Tally:
    keys, distinct = codes.astype(np.intp) * len(classes) + y, None
    if len(levels.names) * len(classes) > 4 * len(keys):
        distinct, keys = np.unique(keys, return_inverse=True)
    counts = np.bincount(keys)
    totals = counts if weights is None else np.bincount(keys, weights)
    present = np.flatnonzero(counts)
    tally = _Tally(levels.kind, Counter(), Counter(), Counter(), Counter())
    found = present if distinct is None else distinct, counts[present], totals[present]
    for key, count, total in zip(*(part.tolist() for part in found), strict=True):
        level, size = levels.names[key // len(classes)], max(count, total)
        tally.cells[level, classes[key % len(classes)]] += size
        tally.sizes[level] += size
        tally.weights[level] += total
        tally.rows[level] += count
    return tally


def _joined(a: _Survey, b: _Survey) -> _Survey:
    check_same_width(len(a.tallies), len(b.tallies))
    pairs = zip(a.tallies, b.tallies, strict=True)
    return _Survey(a.names or b.names, [_joined_tally(*pair) for pair in pairs])


def _joined_tally(a: _Tally | None, b: _Tally | None) -> _Tally | None:
    if a is None or b is None:
        known = a or b
        return known and replace(known, incomplete=known.kind != "date")
    sizes, weights = a.sizes + b.sizes, a.weights + b.weights
    rows, cells = a.rows + b.rows, a.cells + b.cells
    if len(sizes) > _MOST_COUNTED:
        sizes = Counter(dict(sizes.most_common(_MOST_COUNTED // 2)))
        weights = Counter({level: weights[level] for level in sizes})
        rows = Counter({level: rows[level] for level in sizes})
        cells = Counter({cell: size for cell, size in cells.items() if cell[0] in sizes})
    # A column with only empty cells may have any type.
    kind = b.kind if set(a.sizes) == {EMPTY} and a.kind != "date" else a.kind
    return _Tally(kind, sizes, weights, rows, cells, a.incomplete or b.incomplete)


def _holds_numbers(name: str, tally: _Tally) -> bool:
    """Whether a text column is measurements. A few words among those are a mistake."""
    if tally.kind != "text":
        return False
    filled = {level: size for level, size in tally.sizes.items() if level}
    words = [level for level in filled if number_of(level) is None]
    n_numbers = len(filled) - len(words)
    if any(re.match(r"0\d+$", level) for level in filled) or n_numbers < 2:
        return False
    in_words = sum(filled[word] for word in words)
    is_scale = n_numbers <= _FEW_VALUES and not any("." in level for level in filled)
    if not words:
        return not is_scale
    if in_words > (0.02 if is_scale else 0.25) * sum(filled.values()):
        return False
    raise DataError(
        f"Column {quoted(name)} holds numbers, but also {listing('value', words)}. Correct such "
        "cells or make them empty. If the column is categorical, name it in ",
        Keyword("categorical"),
        ".",
    )


def _why_no_predictor(name: str, tally: _Tally, alone: bool) -> str | None:
    if tally.kind == "date":
        return DATES
    filled = Counter({level: count for level, count in tally.rows.items() if level})
    if reason := levels_reason(name, filled, tally.rows.total(), declared=tally.kind != "text"):
        return reason
    is_label = len(tally.cells) == len(tally.sizes) == len({label for _, label in tally.cells})
    if is_label and len(tally.sizes) > 1 and not alone:
        return "one value for each class, so another spelling of the label"
    return None


def _pool_rare_levels(
    tallies: dict[str, _Tally | None],
    max_indicators: int,
    known: dict[str, tuple[str, ...] | None] | None = None,
) -> list[Note]:
    """Pool the rarest levels of the columns that have many. `known` levels are kept."""
    many = {name: t for name, t in tallies.items() if t and len(t.sizes) > _FEW_LEVELS}
    notes = []
    for n_done, name in enumerate(sorted(many, key=lambda name: len(many[name].sizes))):
        sizes = many[name].sizes
        room = max(_FEW_LEVELS, max_indicators // (len(many) - n_done))
        by_size = sorted(sizes, key=lambda level: (-sizes[level], level))
        fewest = 2 if _rare_levels_differ(many[name]) else _FEWEST_ROWS
        kept = {level for level in by_size[:room] if sizes[level] >= fewest}
        kept |= sizes.keys() & ((known or {}).get(name) or ())
        max_indicators -= len(kept)
        if (n_pooled := len(sizes) - len(kept)) > 1:
            text = (
                f"Column {quoted(name)} has {len(sizes):,} levels. The {n_pooled:,} with the "
                f"fewest rows were pooled into one, {quoted(OTHER)}."
            )
            notes.append(Note("levels-pooled", text, subjects=[name]))
            _pool(many[name], kept)
    return notes


def _rare_levels_differ(tally: _Tally) -> bool:
    """Whether the rare levels' class proportions are worth their parameters, by Akaike's rule.

    That asks for Pearson's χ² to exceed twice its degrees of freedom.
    """
    cells = {cell: n for cell, n in tally.cells.items() if 2 <= tally.sizes[cell[0]] < _FEWEST_ROWS}
    by_class: Counter[Any] = Counter()
    for (_, label), size in cells.items():
        by_class[label] += size
    ratios = (n * n / (tally.sizes[level] * by_class[label]) for (level, label), n in cells.items())
    dof = (len({level for level, _ in cells}) - 1) * (len(by_class) - 1)
    return bool(dof > 0 and by_class.total() * (sum(ratios) - 1) > 2 * dof)


def _pool(tally: _Tally, kept: set[str]) -> None:
    for counter in (tally.sizes, tally.weights):
        if rare := sorted(counter.keys() - kept - {OTHER}):
            counter[OTHER] += sum(counter.pop(level) for level in rare)
