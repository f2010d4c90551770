"""The backend of rules that no kernel computes: each block goes through `Rule.evaluate`."""

from typing import Any

from discrim.backends.outputs import Output, Scored, finish
from discrim.data.matrix import Matrix
from discrim.rules.base import Rule
from discrim.util.arrays import Array, on_device, to_device_like

_ROWS_PER_BLOCK = 512


def rows_per_block(rule: Rule, values: Any, output: Output) -> int:
    """Few enough that a block's temporaries stay in the cache."""
    return _ROWS_PER_BLOCK


def score(rule: Rule, X: Matrix, rows: slice, output: Output, out: Array | None = None) -> Scored:
    """Score some rows on the host, in float64."""
    values = X.dense(rows)
    X.check(values, range(rows.start, rows.stop))
    scores = rule.evaluate(values)
    best = scores.argmax(axis=1)
    if on_device(X.values):
        best, scores = to_device_like(best, X.values), to_device_like(scores, X.values)
    return finish(output, best, scores)
