"""Scoring passes: block by block on the chosen backend, with ambiguous rows rescored."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np

from discrim.backends import dispatch, evaluated, portable
from discrim.backends.outputs import UNRANKED, Output, Scored, Scorer, finish
from discrim.data.matrix import Matrix, gen_batches
from discrim.errors import DataError
from discrim.rules.arithmetic import reducing_order
from discrim.rules.base import ComposedRule, LinearRule, PrimitiveRule, Rule
from discrim.rules.error_bound import AMBIGUOUS, rescore_float64
from discrim.util.arrays import AnyArray, Array, namespace, on_device, to_device_like, to_host
from discrim.util.threads import parallel_map

_CACHED_CELLS = 1 << 19


def predict_labels(rule: Rule, X: Matrix, labels: Array) -> AnyArray:
    """The entry of `labels` for each row's best class. An exact tie goes to the first."""
    backend, X, runs = _plan(rule, X, Output.LABELS)
    if on_device(X.values):
        if labels.dtype.kind not in "biuf":
            return labels[to_host(predict_labels(rule, X, np.arange(len(labels))))]
        xp, local = namespace(X.values), to_device_like(labels, X.values)
        return xp.concat([local[:0], *(xp.take(local, _best(backend, rule, X, r)) for r in runs)])
    if len(runs) == 1:
        return labels.take(_best(backend, rule, X, runs[0]))
    result = np.empty(X.shape[0], labels.dtype)

    def fill(rows: slice) -> None:
        labels.take(_best(backend, rule, X, rows), out=result[rows], mode="clip")

    _run(backend, fill, runs)
    return result


def compute_scores(
    rule: Rule, X: Matrix, output: Output = Output.SCORES, dtype: Any = np.float64
) -> AnyArray:
    """The n × K scores, or what `output` makes of them. A backend may compute in `dtype`."""
    (backend, X, runs), n_classes = _plan(rule, X, output), rule.n_outputs
    if len(runs) == 1 and dtype is np.float64:
        return _scored(backend, rule, X, runs[0], output).values
    if on_device(X.values):
        xp, parts = (
            namespace(X.values),
            [_scored(backend, rule, X, rows, output).values for rows in runs],
        )
        values = xp.concat(parts or [to_device_like(np.empty((0, n_classes)), X.values)])
        return xp.astype(values, getattr(xp, dtype.__name__), copy=False)
    # A result that stays in the cache is laid for the reductions that may follow. A larger one is
    # written faster as one stream of rows than as a stream for each class.
    streamed = n_classes >= 8 and X.shape[0] * n_classes > _CACHED_CELLS
    result = np.empty(
        (X.shape[0], n_classes), dtype, order="C" if streamed else reducing_order(n_classes)
    )

    @np.errstate(over="ignore")
    def fill(rows: slice) -> None:
        out = result[rows]
        if (values := _scored(backend, rule, X, rows, output, out).values) is not out:
            out[...] = values

    _run(backend, fill, runs)
    return result


def as_float_type(dtype: Any) -> type:
    """np.float64 or np.float32, from any spelling of either."""
    if dtype is np.float64:
        return np.float64
    with suppress(TypeError, ValueError):
        if (kind := np.dtype(dtype).type) in (np.float32, np.float64):
            return cast(type, kind)
    raise DataError(f'dtype must be "float64" or "float32"; got {dtype!r}.')


def argmax_with_normalizer(rule: Rule, X: Matrix) -> Scored:
    """The best classes, the scores and the totals of one block of rows on the host."""
    backend, X, _ = _plan(rule, X, Output.ARGMAX_AND_NORMALIZER)
    return _scored(backend, rule, X, slice(0, X.shape[0]), Output.ARGMAX_AND_NORMALIZER)


class _Composed:
    """Scores a composed rule's base on the backend that suits it, and then applies the link."""

    def rows_per_block(self, rule: ComposedRule, values: Any, output: Output) -> int:
        return max(2048, (1 << (24 if on_device(values) else 17)) // rule.base.n_outputs)

    def score(
        self, rule: ComposedRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
    ) -> Scored:
        scores = rule.compose(X.part(rows), compute_scores)
        needs_best = output in (Output.LABELS, Output.ARGMAX_AND_NORMALIZER)
        return finish(
            output, namespace(scores).argmax(scores, axis=1) if needs_best else None, scores
        )


def _plan(rule: Rule, X: Matrix, output: Output) -> tuple[Scorer[Any], Matrix, list[slice]]:
    backend: Scorer[Any] = _Composed() if isinstance(rule, ComposedRule) else evaluated
    if isinstance(rule, PrimitiveRule):
        backend = dispatch.for_scores(rule, X.values, output)
    # A linear rule adds up the parts of a sparse cell by itself, which spares a pass or a sort.
    X = X if isinstance(rule, LinearRule) else X.canonical()
    return backend, X, gen_batches(X.shape[0], backend.rows_per_block(rule, X.values, output))


def _run(backend: Scorer[Any], fill: Callable[[slice], None], runs: list[slice]) -> None:
    # BLAS, behind the portable backend, has threads of its own.
    if backend is portable:
        for rows in runs:
            fill(rows)
    else:
        parallel_map(fill, runs, uses_blas=backend is evaluated or isinstance(backend, _Composed))


def _ambiguous(best: AnyArray) -> Array | None:
    """The positions of the ambiguous rows, if there are any."""
    if best is None:
        return None
    least = best[best.argmin()] if isinstance(best, np.ndarray) else namespace(best).min(best)
    return np.flatnonzero(to_host(best) == AMBIGUOUS) if int(least) == AMBIGUOUS else None


def _best(backend: Scorer[Any], rule: Rule, X: Matrix, rows: slice) -> AnyArray:
    best = backend.score(rule, X, rows, Output.LABELS).best
    if (ambiguous := _ambiguous(best)) is None:
        return best
    rescored = to_host(best)
    for part in _in_parts(rule, ambiguous):
        rescored[part] = _rescore(rule, X, rows.start + part, Output.LABELS).best
    return to_device_like(rescored, best)


def _scored(
    backend: Scorer[Any],
    rule: Rule,
    X: Matrix,
    rows: slice,
    output: Output,
    out: Array | None = None,
) -> Scored:
    found: Scored = backend.score(rule, X, rows, output, out)
    if (ambiguous := _ambiguous(found.best)) is None:
        return found
    best, values, totals = to_host(found.best), to_host(found.values), found.totals
    for part in _in_parts(rule, ambiguous):
        best[part], values[part], rescored = _rescore(rule, X, rows.start + part, output)
        if rescored is not None:
            totals[part] = rescored
    return Scored(best, to_device_like(values, found.values), totals)


def _in_parts(rule: Any, rows: Array) -> list[Array]:
    return [
        rows[run]
        for run in gen_batches(len(rows), portable.rows_per_block(rule, rows, Output.SCORES))
    ]


def _rescore(rule: Any, X: Matrix, rows: Array, output: Output) -> Scored:
    """Ambiguous rows, scored again. This is where rows that are not finite come to light."""
    values = X.dense(rows)
    X.check(values, rows)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = rule.evaluate(values) if output in UNRANKED else rescore_float64(rule, values)
    lost = ~np.isfinite(scores.max(axis=1))
    if lost.any():
        raise DataError(
            f"Row {X.start + rows[lost.argmax()]} has no finite score: it lies too far from "
            "every class, or the metric gave no distance for it. Check its values."
        )
    return finish(output, scores.argmax(axis=1), scores)
