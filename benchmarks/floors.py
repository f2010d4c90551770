"""What this machine can do at best: its rates of reading, writing and multiplying."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from benchmarks.timing import best_time
from discrim.util.threads import thread_count


@cache
def bandwidth():
    """Bytes read a second, by all threads."""
    parts = np.ones((thread_count(), (1 << 26) // thread_count()), np.int64)
    with ThreadPoolExecutor(len(parts)) as pool:
        return parts.nbytes / best_time(lambda: list(pool.map(np.max, parts)))


@cache
def flops(dtype):
    """Floating-point operations a second, in BLAS's matrix product."""
    square = np.ones((2048, 2048), dtype)
    return 2 * 2048**3 / best_time(lambda: square @ square)


@cache
def writing_rate():
    """Bytes of a new array filled a second, by all threads. The system first clears each page."""

    def fill():
        parts = np.empty((thread_count(), (1 << 24) // thread_count()))
        list(pool.map(lambda part: part.fill(1), parts))

    with ThreadPoolExecutor(thread_count()) as pool:
        return (1 << 27) / best_time(fill)


def floor(X, products, dtype="float64", outputs=0):
    """The longer of moving the data and of doing `products` multiply-adds for each of X's values.

    X is read once, and `outputs` float64 numbers are written for each row.
    """
    n_bytes = X.data.nbytes + X.indices.nbytes if hasattr(X, "nnz") else X.nbytes
    moving = n_bytes / bandwidth() + 8 * X.shape[0] * outputs / writing_rate()
    return max(moving, 2 * products * X.size / flops(dtype))


def of_method(X, method, step, n_classes):
    """The floor of a fit, in float64, or of labels, in float32. Symmetric work counts once."""
    d = X.shape[1]
    if step == "fit":
        return floor(X, d / 2 if method in ("lda", "qda", "least-squares") else 1.5)
    return floor(X, n_classes * {"qda": d / 2, "naive-bayes": 2}.get(method, 1), "float32", 1)
