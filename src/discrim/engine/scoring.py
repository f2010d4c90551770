"""Scoring passes: block by block on the chosen engine, with doubtful rows settled."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from discrim.engine import choice, portable
from discrim.engine.forms import Form, Nearest, reducing_order
from discrim.engine.rounding import DOUBTFUL, settled_scores
from discrim.inputs.arrays import AnyArray, Array, beside, namespace, on_device, to_host
from discrim.inputs.errors import DataError
from discrim.inputs.matrix import Matrix, spans
from discrim.inputs.threads import parallel_map


def best_classes(form: Form, X: Matrix, labels: Array) -> AnyArray:
    """The entry of `labels` for each row's best class. An exact tie goes to the first."""
    engine = choice.for_scores(form, X.values, with_scores=False)
    size = engine.rows_per_block(form, X.values, with_scores=False)
    if on_device(X.values):
        if labels.dtype.kind not in "biuf":
            return labels[to_host(best_classes(form, X, np.arange(len(labels))))]
        xp, local = namespace(X.values), beside(labels, X.values)
        runs = spans(X.shape[0], size)
        return xp.concat([local[:0], *(xp.take(local, _best(engine, form, X, r)) for r in runs)])
    result = np.empty(X.shape[0], labels.dtype)

    def fill(rows: slice) -> None:
        labels.take(_best(engine, form, X, rows), out=result[rows], mode="clip")

    _run(engine, fill, spans(X.shape[0], size))
    return result


def map_scores(
    form: Form,
    X: Matrix,
    finish: Callable[[AnyArray], AnyArray] = lambda scores: scores,
    *,
    ranked: bool = True,
) -> AnyArray:
    """`finish` of the n × K float64 scores, applied to each block while it is in the cache.

    `finish` may overwrite its argument. With `ranked`, the first greatest score of each row is
    the class that `best_classes` gives.
    """
    engine = choice.for_scores(form, X.values, with_scores=True)
    runs = spans(X.shape[0], engine.rows_per_block(form, X.values, with_scores=True))
    nothing, order = np.empty((0, len(form.bias))), reducing_order(len(form.bias))
    if on_device(X.values):
        parts = [finish(_scores(engine, form, X, rows, ranked)) for rows in runs]
        return namespace(X.values).concat(parts or [finish(beside(nothing, X.values))])
    if len(runs) == 1:
        return np.asarray(finish(_scores(engine, form, X, runs[0], ranked)), order=order)
    template = finish(nothing)
    result = np.empty((X.shape[0], *template.shape[1:]), template.dtype, order)

    def fill(rows: slice) -> None:
        result[rows] = finish(_scores(engine, form, X, rows, ranked))

    _run(engine, fill, runs)
    return result


def _run(engine: ModuleType, fill: Callable[[slice], None], runs: list[slice]) -> None:
    # BLAS, behind the portable engine, has threads of its own.
    if engine is portable:
        for rows in runs:
            fill(rows)
    else:
        parallel_map(fill, runs)


def _pass(engine: ModuleType, form: Form, X: Matrix, rows: slice, with_scores: bool) -> Any:
    """Run an engine on a block. Gives the best classes, the scores and the doubtful rows."""
    block = X.block(rows)
    if isinstance(form, Nearest) and callable(form.metric):
        X.check(block := X.dense(rows), range(rows.start, rows.stop))
    best, scores = engine.score(form, block, with_scores)
    if int(best.min() if isinstance(best, np.ndarray) else namespace(best).min(best)) != DOUBTFUL:
        return best, scores, None
    return best, scores, np.flatnonzero(to_host(best) == DOUBTFUL)


def _best(engine: ModuleType, form: Form, X: Matrix, rows: slice) -> AnyArray:
    best, _, doubtful = _pass(engine, form, X, rows, with_scores=False)
    if doubtful is None:
        return best
    settled = to_host(best)
    if hasattr(engine, "recheck"):
        settled[doubtful] = engine.recheck(form, X.dense(rows.start + doubtful))
        doubtful = doubtful[settled[doubtful] == DOUBTFUL]
    for part in spans(len(doubtful), portable.rows_per_block(form, settled, with_scores=True)):
        settled[doubtful[part]] = _settle(form, X, rows.start + doubtful[part]).argmax(axis=1)
    return beside(settled, best)


def _scores(engine: ModuleType, form: Form, X: Matrix, rows: slice, ranked: bool) -> AnyArray:
    _, scores, doubtful = _pass(engine, form, X, rows, with_scores=True)
    if doubtful is None:
        return scores
    settled = to_host(scores)
    for part in spans(len(doubtful), portable.rows_per_block(form, settled, with_scores=True)):
        settled[doubtful[part]] = _settle(form, X, rows.start + doubtful[part], ranked)
    return beside(settled, scores)


def _settle(form: Form, X: Matrix, rows: Array, ranked: bool = True) -> Array:
    """The scores of doubtful rows. This is where rows that are not finite come to light."""
    values = X.dense(rows)
    X.check(values, rows)
    scores = settled_scores(form, values) if ranked else form.evaluate(values)
    lost = ~np.isfinite(scores.max(axis=1))
    if lost.any():
        raise DataError(
            f"Row {X.start + rows[lost.argmax()]} has no finite score: it lies too far from "
            "every class, or the metric gave no distance for it. Check its values."
        )
    return np.asarray(scores)
