"""What this machine can do at best: its memory bandwidth and its rate of multiplication."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from benchmarks.timing import best_time
from discrim.inputs.threads import thread_count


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


def floor(X, method, step, n_classes):
    """The longer of reading X once and doing the method's multiplications.

    Fits multiply in float64, and predictions in float32. Symmetric work counts once.
    """
    n, d = X.shape
    if step == "fit":
        work = n * d * (d if method in ("lda", "qda") else 3) / flops("float64")
    else:
        work = n * d * n_classes * (d if method == "qda" else 2) / flops("float32")
    return max(X.nbytes / bandwidth(), work)
