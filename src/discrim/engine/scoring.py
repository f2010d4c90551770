"""Scoring passes: block by block on the chosen engine, with doubtful rows settled.

An engine has `rows_per_block(form, values, ask)` and `score(form, X, rows, ask, out)`. It may
write its values into `out`, if that is given.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from discrim.engine import choice, portable
from discrim.engine.asks import Ask, Scored, finish
from discrim.engine.forms import Form, Linear, reducing_order
from discrim.engine.rounding import DOUBTFUL, settled_scores
from discrim.inputs.arrays import AnyArray, Array, beside, namespace, on_device, to_host
from discrim.inputs.errors import DataError
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map

_CACHED_CELLS = 1 << 19


def best_classes(form: Form, X: Matrix, labels: Array) -> AnyArray:
    """The entry of `labels` for each row's best class. An exact tie goes to the first."""
    engine, X, runs = _plan(form, X, Ask.LABELS)
    if on_device(X.values):
        if labels.dtype.kind not in "biuf":
            return labels[to_host(best_classes(form, X, np.arange(len(labels))))]
        xp, local = namespace(X.values), beside(labels, X.values)
        return xp.concat([local[:0], *(xp.take(local, _best(engine, form, X, r)) for r in runs)])
    if len(runs) == 1:
        return labels.take(_best(engine, form, X, runs[0]))
    result = np.empty(X.shape[0], labels.dtype)

    def fill(rows: slice) -> None:
        labels.take(_best(engine, form, X, rows), out=result[rows], mode="clip")

    _run(engine, fill, runs)
    return result


def scores_of(form: Form, X: Matrix, ask: Ask = Ask.SCORES) -> AnyArray:
    """The n × K float64 scores, or what `ask` makes of them."""
    (engine, X, runs), n_classes = _plan(form, X, ask), len(form.bias)
    if len(runs) == 1:
        return _scored(engine, form, X, runs[0], ask).values
    if on_device(X.values):
        parts = [_scored(engine, form, X, rows, ask).values for rows in runs]
        return namespace(X.values).concat(parts or [beside(np.empty((0, n_classes)), X.values)])
    # A result that stays in the cache is laid for the reductions that may follow. A larger one is
    # written faster as one stream of rows than as a stream for each class.
    streamed = n_classes >= 8 and X.shape[0] * n_classes > _CACHED_CELLS
    result = np.empty((X.shape[0], n_classes), order="C" if streamed else reducing_order(n_classes))

    def fill(rows: slice) -> None:
        out = result[rows]
        if (values := _scored(engine, form, X, rows, ask, out).values) is not out:
            out[...] = values

    _run(engine, fill, runs)
    return result


def verdicts(form: Form, X: Matrix) -> Scored:
    """The best classes, the scores and the totals of one block of rows on the host."""
    engine, X, _ = _plan(form, X, Ask.VERDICTS)
    return _scored(engine, form, X, slice(0, X.shape[0]), Ask.VERDICTS)


def _plan(form: Form, X: Matrix, ask: Ask) -> tuple[ModuleType, Matrix, list[slice]]:
    engine = choice.for_scores(form, X.values, ask)
    # A linear form adds up the parts of a sparse cell by itself, which spares a pass or a sort.
    X = X if isinstance(form, Linear) else X.canonical()
    return engine, X, spans(X.shape[0], engine.rows_per_block(form, X.values, ask))


def _run(engine: ModuleType, fill: Callable[[slice], None], runs: list[slice]) -> None:
    # BLAS, behind the portable engine, has threads of its own.
    if engine is portable:
        for rows in runs:
            fill(rows)
    else:
        parallel_map(fill, runs)


def _doubtful(best: AnyArray) -> Array | None:
    """The positions of the doubtful rows, if there are any."""
    if best is None:
        return None
    least = best[best.argmin()] if isinstance(best, np.ndarray) else namespace(best).min(best)
    return np.flatnonzero(to_host(best) == DOUBTFUL) if int(least) == DOUBTFUL else None


def _best(engine: ModuleType, form: Form, X: Matrix, rows: slice) -> AnyArray:
    best = engine.score(form, X, rows, Ask.LABELS).best
    if (doubtful := _doubtful(best)) is None:
        return best
    settled = to_host(best)
    for part in _in_parts(form, doubtful):
        settled[part] = _settle(form, X, rows.start + part, Ask.LABELS).best
    return beside(settled, best)


def _scored(
    engine: ModuleType, form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None
) -> Scored:
    found: Scored = engine.score(form, X, rows, ask, out)
    if (doubtful := _doubtful(found.best)) is None:
        return found
    best, values, totals = to_host(found.best), to_host(found.values), found.totals
    for part in _in_parts(form, doubtful):
        best[part], values[part], settled = _settle(form, X, rows.start + part, ask)
        if settled is not None:
            totals[part] = settled
    return Scored(best, beside(values, found.values), totals)


def _in_parts(form: Form, rows: Array) -> list[Array]:
    return [rows[run] for run in spans(len(rows), portable.rows_per_block(form, rows, Ask.SCORES))]


def _settle(form: Form, X: Matrix, rows: Array, ask: Ask) -> Scored:
    """Doubtful rows, scored again. This is where rows that are not finite come to light."""
    values = X.dense(rows)
    X.check(values, rows)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = settled_scores(form, values) if ask < Ask.VALUES else form.evaluate(values)
    lost = ~np.isfinite(scores.max(axis=1))
    if lost.any():
        raise DataError(
            f"Row {X.start + rows[lost.argmax()]} has no finite score: it lies too far from "
            "every class, or the metric gave no distance for it. Check its values."
        )
    return finish(ask, scores.argmax(axis=1), scores)
