"""Rows with missing cells, answered by the marginal densities of the cells that are present."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from discrim.backends import dispatch, indicators
from discrim.data.matrix import Matrix, gen_batches
from discrim.densities.base import Density
from discrim.model.classifier import Classifier
from discrim.rules.arithmetic import median_center
from discrim.util.arrays import AnyArray, Array, is_sparse, on_device, to_device_like
from discrim.util.limits import MAX_MAGNITUDE
from discrim.util.threads import parallel_map


class RowGroup(NamedTuple):
    """Some rows of a block, and the classifier that answers them."""

    positions: slice | Array
    #: None if the rows are incomplete, and the estimate is not a density.
    classifier: Classifier | None
    X: Matrix
    #: Whether the rows lack every feature in use, so that only the priors remain.
    is_empty: bool = False


def group_rows(classifier: Classifier, X: Matrix, *, by_count: bool = True) -> Iterator[RowGroup]:
    """Split a block into its complete rows, which keep `classifier`, and the others.

    With `by_count`, the rows of a group lack equally many features, as typicality requires.
    """
    n, d = X.shape
    if is_sparse(X.values):
        incomplete = np.repeat(np.arange(n), np.diff(X.values.indptr))[~np.isfinite(X.values.data)]
        incomplete = np.unique(incomplete)
    else:
        X = _on_host(X)
        whole = X.values.dtype.kind != "f" or np.isfinite(X.values).all()
        incomplete = np.empty(0) if whole else np.flatnonzero(~np.isfinite(X.values).all(axis=1))
    if not len(incomplete):
        yield RowGroup(slice(None), classifier, X)
        return
    if len(complete := np.delete(np.arange(n), incomplete)):
        yield RowGroup(complete, classifier, X.take(complete))
    for part in gen_batches(len(incomplete), max(1, (1 << 20) // d)):
        values = X.dense(incomplete[part])
        if max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > MAX_MAGNITUDE:
            X.check(values, incomplete[part], missing_ok=True)
        for group in _incomplete_groups(classifier, values, by_count):
            yield group._replace(positions=incomplete[part][group.positions])


def _takes_any_row(classifier: Classifier, X: Matrix) -> bool:
    """Whether the rows need no grouping. Indicators are never missing."""
    marginalizable = classifier.density("marginal").marginalizable
    is_indicator = [found is not None for found in X.indicators or [None] * X.shape[1]]
    return bool((marginalizable | is_indicator).all()) and not on_device(X.values)


def _has_look_ups(classifier: Classifier, X: Matrix) -> bool:
    """Whether rows with categorical columns can be answered together, with no indicators formed."""
    if not (indicators.applies_to(X.values) and classifier.has("gaussians")):
        return False
    return classifier.gaussians().shared


def _on_host(X: Matrix) -> Matrix:
    if isinstance(X.values, np.ndarray):
        return X
    if on_device(X.values):
        return replace(X, values=X.dense())
    return replace(X, values=dispatch.for_rows(X.values).read(X, slice(None)))


def _incomplete_groups(classifier: Classifier, values: Array, by_count: bool) -> Iterator[RowGroup]:
    if not classifier.has("density"):
        yield RowGroup(slice(None), None, Matrix(values))
        return
    density, absent = classifier.density("marginal"), np.isnan(values)
    r = len(density.used)
    counts = (absent if r == absent.shape[1] else absent[:, density.used]).sum(
        axis=1, dtype=np.int32
    )
    direct = ~absent[:, ~density.marginalizable].any(axis=1) & density.marginalizable.any()
    keys = counts if by_count else np.where(counts < r, counts > 0, r)
    for key in np.unique(keys[direct]).tolist():
        rows = np.flatnonzero(direct & (keys == key))
        if key:
            observed = classifier.observed(min(key, r - 1))
            yield RowGroup(rows, observed, Matrix(values[rows]), is_empty=key == r)
        else:
            yield RowGroup(rows, classifier, _filled(density, values[rows]))
    if len(others := np.flatnonzero(~direct)):
        for group in _pattern_groups(classifier, values[others]):
            yield group._replace(positions=others[group.positions])


def _pattern_groups(classifier: Classifier, values: Array) -> Iterator[RowGroup]:
    """A marginal model for each pattern of missing cells: slow, but accurate for any covariance."""
    density, absent = classifier.density("marginal"), np.isnan(values)
    _, numbers = np.unique(np.packbits(absent, axis=1), axis=0, return_inverse=True)
    for rows in np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1]):
        lacking = absent[rows[0], density.used]
        marginal = classifier.marginal(~absent[rows[0]]) if lacking.any() else classifier
        yield RowGroup(rows, marginal, _filled(density, values[rows]), bool(lacking.all()))


def _filled(density: Density, values: Array) -> Matrix:
    return Matrix(np.where(np.isnan(values), median_center(density.means), values))


def answer_incomplete(
    classifier: Classifier,
    X: Matrix,
    answer: Callable[[Classifier, Matrix], AnyArray],
    *,
    by_count: bool = False,
) -> AnyArray:
    """What `answer` gives for each row of X, under a density's marginal in its observed cells."""

    is_uniform = not by_count and _takes_any_row(classifier, X)

    def of_block(rows: slice) -> Array:
        if is_uniform:
            return np.asarray(answer(classifier.observed(0), X.part(rows)))
        groups = list(group_rows(classifier, X.part(rows), by_count=by_count))
        parts = [answer(group.classifier or classifier, group.X) for group in groups]
        result: Array = np.empty_like(parts[0], shape=(rows.stop - rows.start, *parts[0].shape[1:]))
        for group, part in zip(groups, parts, strict=True):
            result[group.positions] = part
        return result

    n, d = X.shape
    if is_uniform and _has_look_ups(classifier, X):
        d = max(X.values.X.shape[1], d // 8)
    blocks = gen_batches(n, max(256, (1 << 19) // (d + len(classifier.policy.priors))))
    result = np.concatenate(parallel_map(of_block, blocks, uses_blas=True))
    is_movable = on_device(X.values) and result.dtype.kind in "biuf"
    return to_device_like(result, X.values) if is_movable else result
