"""The portable engine: blocked array API code, in float64, wherever the rows live."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from discrim.engine.asks import Ask, Scored, finish
from discrim.engine.factors import Triangular
from discrim.engine.forms import (
    Form,
    Linear,
    Nearest,
    Quadratic,
    block_cells,
    centered,
    moved,
    squared_norms,
)
from discrim.engine.rounding import DOUBTFUL, LARGEST_SIZE, bound_terms, rounding_bound
from discrim.engine.sums import Sums, Tally, checked
from discrim.inputs.arrays import AnyArray, Array, beside, namespace, on_device, row_maxima, to_host
from discrim.inputs.matrix import Matrix, spans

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
    for rows in spans(len(codes), 1 << 15):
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
    keys = beside(codes.astype(np.int16) if n_classes < (1 << 15) - 1 else codes, like)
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
def accumulate(tally: Tally) -> Sums:
    """Sum by class. The standard has no scatter-add, so rows are sorted and summed by product."""
    X, codes, weights, pivots, _ = tally
    n_classes, d = pivots.shape
    like = X.values if on_device(X.values) else pivots
    order, edges = rows_by_class(codes, weights, n_classes, like)
    xp, pivots, counts = namespace(like), beside(pivots, like), edges[1:] - edges[:-1]
    positions = beside(np.arange(n_classes), like)
    sorted_codes = xp.repeat(positions, beside(counts, like))
    all_roots = None if weights is None else beside(np.sqrt(weights), like)
    first, second, products = (
        xp.zeros(shape, dtype=xp.float64, device=pivots.device)
        for shape in ((n_classes, d), (n_classes, d), (tally.n_matrices, d, d))
    )
    size = max(block_cells(like) // d, max(2048, 2 * d) if tally.n_matrices else 16)
    for run, span in _sorted_blocks(edges, size):
        rows, classes = order[run], sorted_codes[run]
        # The offsets are negated, so that they can be formed in place of the copied pivots.
        offsets = xp.take(pivots, classes, axis=0)
        offsets -= block if isinstance(block := X.block(rows), np.ndarray) else as_float64(block)
        members = shares = xp.astype(classes == positions[span, None], xp.float64)
        if all_roots is not None:
            roots = xp.take(all_roots, rows)
            offsets *= roots[:, None]
            shares = members * roots
        first[span, :] -= shares @ offsets
        if tally.scatter == "per-class":
            cuts = [0, *(edges[span.start + 1 : span.stop] - run.start).tolist(), rows.shape[0]]
            for k, (start, stop) in enumerate(pairwise(cuts), span.start):
                if start < stop:
                    products[k, :, :] += (own := offsets[start:stop, :]).mT @ own
        elif tally.scatter == "pooled":
            products[0, :, :] += offsets.mT @ offsets
        offsets *= offsets
        second[span, :] += members @ offsets
    totals = counts * 1.0 if weights is None else np.bincount(codes, weights, n_classes)
    return Sums(counts, totals, to_host(first), to_host(second), to_host(products))


class _Product(NamedTuple):
    """A form as one matrix product of centered rows, on the device that holds the rows."""

    form: Form
    center: AnyArray
    sensitivity: AnyArray
    matrix: AnyArray | None


def is_product(form: Form) -> bool:
    """Whether the form has a `product_matrix`."""
    triangular = type(form) is Quadratic and isinstance(form.factors, Triangular)
    return triangular or isinstance(form, Linear)


def product_matrix(form: Form, center: Array) -> Array:
    """Takes x − center, with a 1 appended, to the scores or every class's white coordinates."""
    if isinstance(form, Linear):
        return np.vstack([form.weights, form.evaluate(center)])
    assert isinstance(form, Quadratic)
    assert isinstance(form.factors, Triangular)
    (n_classes, d), r = form.means.shape, len(form.used)
    matrix = np.zeros((d + 1, n_classes, r))
    matrix[form.used] = form.factors.matrices.swapaxes(0, 1)
    matrix[d] = form.factors.whiten((center - form.means)[:, None, form.used])[:, 0]
    return matrix.reshape(d + 1, -1)


def _product(form: Form, like: AnyArray) -> _Product:
    key = (type(like), str(like.device))
    if key not in form.layouts:
        # A GPU is bound by its memory, so there one product replaces a subtraction for each class.
        matrix = product_matrix(form, form.center) if on_device(like) and is_product(form) else None
        parts: list[Any] = [form, form.center, form.sensitivity, matrix]
        form.layouts[key] = _Product(*(moved(part, like) for part in parts))
    return form.layouts[key]  # type: ignore[no-any-return]


def _multiplied(product: _Product, offsets: AnyArray) -> AnyArray:
    xp, form, matrix = namespace(offsets), product.form, product.matrix
    assert matrix is not None
    extended = xp.concat([offsets, xp.ones_like(offsets[:, :1])], axis=1)
    if not isinstance(form, Quadratic):
        return extended @ matrix
    n, r = offsets.shape[0], form.used.shape[0]
    runs = spans(matrix.shape[1], r * max(1, 4 * block_cells(offsets) // (n * r)))
    parts = [squared_norms(xp.reshape(extended @ matrix[:, run], (n, -1, r))) for run in runs]
    return form.bias - 0.5 * xp.concat(parts, axis=1)


def rows_per_block(form: Form, values: Any, ask: Ask) -> int:
    """Enough rows for efficient products, and few enough to bound the temporaries."""
    d, n_classes = len(form.center), len(form.bias)
    return max(block_cells(values) // (d + n_classes), min(512, (1 << 21) // d), 1)


@np.errstate(all="ignore")
def score(form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None) -> Scored:
    """Score some rows in float64. The values are new arrays, whatever `out` is."""
    block = X.block(rows)
    if isinstance(form, Nearest) and callable(form.metric):
        X.check(block := X.dense(rows), range(rows.start, rows.stop))
    if not isinstance(block, np.ndarray):
        block = as_float64(block)
    product = _product(form, block)
    offsets = centered(block, product.center)
    if product.matrix is not None:
        scores = _multiplied(product, offsets)
    elif isinstance(form, Linear):
        scores = form.of_offsets(offsets)
    else:
        scores = product.form.evaluate(as_float64(block))
    if _cleared(form, offsets, scores, top := None if ask >= Ask.VALUES else row_maxima(scores)):
        best = scores.argmax(axis=1) if ask in (Ask.LABELS, Ask.VERDICTS) else None
        return finish(ask, best, scores, top)
    offsets *= product.sensitivity
    return finish(ask, _leaders(form, squared_norms(offsets), scores, top), scores, top)


def score_in_blocks(
    form: Form, X: Matrix, rows: slice, ask: Ask, out: Array | None = None
) -> Scored:
    """`score` for a run of host rows of any length, such as one that was sized for a kernel."""
    n = rows.stop - rows.start
    values = None if ask is Ask.LABELS else np.empty((n, len(form.bias)))
    result = Scored(np.zeros(n, np.intp), values, np.empty(n))
    for run in spans(n, rows_per_block(form, X.values, ask)):
        found = score(form, X, slice(rows.start + run.start, rows.start + run.stop), ask)
        for whole, part in zip(result, found, strict=True):
            if whole is not None and part is not None:
                whole[run] = part
    return result


def _cleared(form: Form, offsets: AnyArray, scores: AnyArray, top: AnyArray) -> bool:
    """Whether one bound for the whole block leaves no row in doubt. It mostly does."""
    n, n_classes = scores.shape
    if type(offsets) is not np.ndarray or callable(getattr(form, "metric", None)):
        return False
    size = float(np.vdot(cells := offsets.ravel("K"), cells)) * form.most_sensitive
    if top is None or not size < LARGEST_SIZE:
        return size < LARGEST_SIZE
    bound = rounding_bound(size, float(np.vdot(top, top)) ** 0.5, *bound_terms(form, np.float64))
    return bool(n_classes > 1 and np.count_nonzero(scores < top - bound) == n * (n_classes - 1))


def _leaders(form: Form, size: AnyArray, scores: AnyArray, top: AnyArray) -> AnyArray:
    """Each row's best class, or DOUBTFUL. Without `top`, only rows that may not be finite are."""
    xp = namespace(scores)
    best = xp.argmax(scores, axis=1)
    if top is None:
        certain = size + abs(row_maxima(scores)[:, 0]) < LARGEST_SIZE
    else:
        bounds = rounding_bound(size[:, None], top, *bound_terms(form, np.float64))
        behind = xp.count_nonzero(scores < top - bounds, axis=1)
        certain = (behind == scores.shape[1] - 1) & xp.isfinite(bounds[:, 0])
    return xp.where(certain, best, xp.full_like(best, DOUBTFUL))
