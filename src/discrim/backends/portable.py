"""The portable backend: blocked array API code, in float64, wherever the rows live."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from discrim.backends.outputs import UNRANKED, Output, Scored, finish
from discrim.backends.sums import AccumulationInput, Sums, checked
from discrim.data.matrix import Matrix, gen_batches
from discrim.rules.arithmetic import block_cells, centered, rule_to_device, squared_norms
from discrim.rules.base import LinearRule, PrimitiveRule
from discrim.rules.error_bound import AMBIGUOUS, LARGEST_SIZE, bound_terms, rounding_bound
from discrim.rules.factors import Triangular
from discrim.rules.nearest import NearestRule
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import (
    AnyArray,
    Array,
    device_key,
    namespace,
    on_device,
    row_maxima,
    to_device_like,
    to_host,
)

#: A block spans at most this many classes, which keeps its one-hot product cheap.
_BLOCK_CLASSES = 32


def as_float64(block: Any) -> AnyArray:
    """A block as a dense float64 array, on its own device."""
    if not on_device(block):
        return np.asarray(to_host(block), dtype=np.float64)
    xp = namespace(block)
    return xp.astype(block, xp.float64, copy=False)


def read(X: Matrix, rows: slice) -> Any:
    """Some rows, as one block."""
    return X.block(rows)


def factorize(values: Array) -> tuple[Array, Array]:
    """The first row that holds each distinct value, and each row's position among those."""
    if values.dtype.kind == "O":
        items = values.tolist()
        seen = {item: code for code, item in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(seen.__getitem__, items), np.int32, len(items))
        return first_rows(codes, len(seen)), codes
    # As unsigned numbers, negative ones are large.
    if values.dtype.kind == "i" and values.astype(np.uint64).max() < 4 * len(values):
        counts = np.bincount(values)
        if (n_distinct := int(np.count_nonzero(counts))) < len(counts):
            values = ((counts > 0).cumsum() - 1)[values]
        return first_rows(values, n_distinct), values.astype(np.int32)
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first, inverse.astype(np.int32)


def renumber(codes: Array, numbers: Array) -> Array:
    """`numbers[codes]`."""
    return numbers.take(codes)


def first_rows(codes: Array, n_classes: int) -> Array:
    """The first row of each class, or the number of rows for a class that has none."""
    first = np.full(n_classes, len(codes))
    # Every class is usually met early.
    for rows in gen_batches(len(codes), 1 << 15):
        np.minimum.at(first, codes[rows], np.arange(rows.start, rows.stop))
        if rows.stop < len(codes) and first.max() < len(codes):
            break
    return first


def rows_by_class(
    codes: Array, weights: Array | None, n_classes: int, like: AnyArray
) -> tuple[AnyArray, Array]:
    """The rows in order of class, sorted on `like`'s device, and where each class's run starts.

    Rows of zero weight come last, in no class.
    """
    codes = codes if weights is None else np.where(weights > 0, codes, n_classes)
    # Short keys are sorted by radix.
    keys = to_device_like(codes.astype(np.int16) if n_classes < (1 << 15) - 1 else codes, like)
    edges = np.zeros(n_classes + 1, np.intp)
    np.bincount(codes, minlength=n_classes)[:n_classes].cumsum(out=edges[1:])
    return namespace(keys).argsort(keys, stable=True), edges


def _sorted_blocks(edges: Array, size: int) -> Iterator[tuple[slice, slice]]:
    """Runs of sorted rows, each with the run of classes that it spans."""
    start = 0
    while start < edges[-1]:
        low = int(edges.searchsorted(start, side="right")) - 1
        stop = min(start + size, int(edges[min(low + _BLOCK_CLASSES, len(edges) - 1)]))
        yield slice(start, stop), slice(low, int(edges.searchsorted(stop)))
        start = stop


@checked
def accumulate(request: AccumulationInput) -> Sums:
    """Sum by class. The standard has no scatter-add, so rows are sorted and summed by product."""
    X, codes, weights, pivots, _ = request
    n_classes, d = pivots.shape
    like = X.values if on_device(X.values) else pivots
    order, edges = rows_by_class(codes, weights, n_classes, like)
    xp, pivots, counts = namespace(like), to_device_like(pivots, like), edges[1:] - edges[:-1]
    positions = to_device_like(np.arange(n_classes), like)
    sorted_codes = xp.repeat(positions, to_device_like(counts, like))
    all_roots = None if weights is None else to_device_like(np.sqrt(weights), like)
    first, second, products = (
        xp.zeros(shape, dtype=xp.float64, device=pivots.device)
        for shape in ((n_classes, d), (n_classes, d), (request.n_matrices, d, d))
    )
    size = max(block_cells(like) // d, max(2048, 2 * d) if request.n_matrices else 16)
    for run, span in _sorted_blocks(edges, size):
        rows, classes = order[run], sorted_codes[run]
        # The offsets are negated, so that they can be formed in place of the copied pivots.
        offsets = xp.take(pivots, classes, axis=0)
        offsets -= block if isinstance(block := X.block(rows), np.ndarray) else as_float64(block)
        members = weighted = xp.astype(classes == positions[span, None], xp.float64)
        if all_roots is not None:
            roots = xp.take(all_roots, rows)
            offsets *= roots[:, None]
            weighted = members * roots
        first[span, :] -= weighted @ offsets
        if request.scatter == "per-class":
            cuts = [0, *(edges[span.start + 1 : span.stop] - run.start).tolist(), rows.shape[0]]
            for k, (start, stop) in enumerate(pairwise(cuts), span.start):
                if start < stop:
                    products[k, :, :] += (own := offsets[start:stop, :]).mT @ own
        elif request.scatter == "pooled":
            products[0, :, :] += offsets.mT @ offsets
        offsets *= offsets
        second[span, :] += members @ offsets
    totals = counts * 1.0 if weights is None else np.bincount(codes, weights, n_classes)
    return Sums(counts, totals, to_host(first), to_host(second), to_host(products))


class _Product(NamedTuple):
    """A rule as one matrix product of centered rows, on the device that holds the rows."""

    rule: PrimitiveRule
    center: AnyArray
    sensitivity: AnyArray
    matrix: AnyArray | None


def is_product(rule: PrimitiveRule) -> bool:
    """Whether the rule has a `product_matrix`."""
    triangular = type(rule) is QuadraticRule and isinstance(rule.factors, Triangular)
    return triangular or isinstance(rule, LinearRule)


def product_matrix(rule: PrimitiveRule, center: Array) -> Array:
    """Takes x − center, with a 1 appended, to the scores or every class's white coordinates."""
    if isinstance(rule, LinearRule):
        return np.vstack([rule.weights, rule.evaluate(center)])
    assert isinstance(rule, QuadraticRule)
    assert isinstance(rule.factors, Triangular)
    (n_classes, d), r = rule.means.shape, len(rule.used)
    matrix = np.zeros((d + 1, n_classes, r))
    matrix[rule.used] = rule.factors.matrices.swapaxes(0, 1)
    matrix[d] = rule.factors.whiten((center - rule.means)[:, None, rule.used])[:, 0]
    return matrix.reshape(d + 1, -1)


def _product(rule: PrimitiveRule, like: AnyArray) -> _Product:
    # A GPU is bound by its memory, so there one product replaces a subtraction for each class.
    matrix = product_matrix(rule, rule.center) if on_device(like) and is_product(rule) else None
    parts: list[Any] = [rule, rule.center, rule.sensitivity, matrix]
    return _Product(*(rule_to_device(part, like) for part in parts))


def _multiplied(product: _Product, offsets: AnyArray) -> AnyArray:
    xp, rule, matrix = namespace(offsets), product.rule, product.matrix
    assert matrix is not None
    extended = xp.concat([offsets, xp.ones_like(offsets[:, :1])], axis=1)
    if not isinstance(rule, QuadraticRule):
        return extended @ matrix
    n, r = offsets.shape[0], rule.used.shape[0]
    runs = gen_batches(matrix.shape[1], r * max(1, 4 * block_cells(offsets) // (n * r)))
    parts = [squared_norms(xp.reshape(extended @ matrix[:, run], (n, -1, r))) for run in runs]
    return rule.bias - 0.5 * xp.concat(parts, axis=1)


def rows_per_block(rule: PrimitiveRule, values: Any, output: Output) -> int:
    """Enough rows for efficient products, and few enough to bound the temporaries."""
    d, n_classes = len(rule.center), len(rule.bias)
    return max(block_cells(values) // (d + n_classes), min(512, (1 << 21) // d), 1)


@np.errstate(all="ignore")
def score(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """Score some rows in float64. The values are new arrays, whatever `out` is."""
    block = X.block(rows)
    if isinstance(rule, NearestRule) and callable(rule.metric):
        X.check(block := X.dense(rows), range(rows.start, rows.stop))
    if not isinstance(block, np.ndarray):
        block = as_float64(block)
    product = rule.prepared(_product, block, key=device_key(block))
    offsets = centered(block, product.center)
    if product.matrix is not None:
        scores = _multiplied(product, offsets)
    elif isinstance(rule, LinearRule):
        scores = rule.of_offsets(offsets)
    else:
        scores = product.rule.evaluate(as_float64(block))
    if _cleared(rule, offsets, scores, top := None if output in UNRANKED else row_maxima(scores)):
        best = (
            scores.argmax(axis=1)
            if output in (Output.LABELS, Output.ARGMAX_AND_NORMALIZER)
            else None
        )
        return finish(output, best, scores, top)
    offsets *= product.sensitivity
    return finish(
        output, _best_or_ambiguous(rule, squared_norms(offsets), scores, top), scores, top
    )


def score_in_blocks(
    rule: PrimitiveRule, X: Matrix, rows: slice, output: Output, out: Array | None = None
) -> Scored:
    """`score` for a run of host rows of any length, such as one that was sized for a kernel."""
    n = rows.stop - rows.start
    values = None if output is Output.LABELS else np.empty((n, len(rule.bias)))
    result = Scored(np.zeros(n, np.intp), values, np.empty(n))
    for run in gen_batches(n, rows_per_block(rule, X.values, output)):
        found = score(rule, X, slice(rows.start + run.start, rows.start + run.stop), output)
        for whole, part in zip(result, found, strict=True):
            if whole is not None and part is not None:
                whole[run] = part
    return result


def _cleared(rule: PrimitiveRule, offsets: AnyArray, scores: AnyArray, top: AnyArray) -> bool:
    """Whether one bound for the whole block leaves no row ambiguous. It mostly does."""
    n, n_classes = scores.shape
    if type(offsets) is not np.ndarray or callable(getattr(rule, "metric", None)):
        return False
    size = float(np.vdot(cells := offsets.ravel("K"), cells)) * rule.most_sensitive
    if top is None or not size < LARGEST_SIZE:
        return size < LARGEST_SIZE
    bound = rounding_bound(size, float(np.vdot(top, top)) ** 0.5, *bound_terms(rule, np.float64))
    return bool(n_classes > 1 and np.count_nonzero(scores < top - bound) == n * (n_classes - 1))


def _best_or_ambiguous(
    rule: PrimitiveRule, size: AnyArray, scores: AnyArray, top: AnyArray
) -> AnyArray:
    """Each row's best class, or AMBIGUOUS. Without `top`, only rows that may not be finite are."""
    xp = namespace(scores)
    best = xp.argmax(scores, axis=1)
    if top is None:
        certain = size + abs(row_maxima(scores)[:, 0]) < LARGEST_SIZE
    else:
        bounds = rounding_bound(size[:, None], top, *bound_terms(rule, np.float64))
        behind = xp.count_nonzero(scores < top - bounds, axis=1)
        certain = (behind == scores.shape[1] - 1) & xp.isfinite(bounds[:, 0])
    return xp.where(certain, best, xp.full_like(best, AMBIGUOUS))
