"""A plain thread pool for kernels that release the GIL.

Numba's own threading layers abort under concurrent callers or hang after a fork. This pool
does neither: callers take part in their own work, and a forked child starts a new pool.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _State(threading.local):
    #: Set while this thread works for a call; the event tells that the call has failed.
    abandoned: threading.Event | None = None


_state = _State()


def thread_count() -> int:
    """How many threads a pass may use: the CPUs at hand, or OMP_NUM_THREADS if that is fewer."""
    if _state.abandoned is not None:
        return 1
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cpus, int(asked)) if asked.isdecimal() and int(asked) > 0 else cpus


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"discrim-{process_id}")


@contextmanager
def _one_thread(abandoned: threading.Event) -> Iterator[None]:
    before, _state.abandoned = _state.abandoned, abandoned
    try:
        yield
    finally:
        _state.abandoned = before


class _SharedBlasLimit:
    """Holds process-wide BLAS pools to one thread. The last caller to leave restores them."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas_libraries().shared.limit(limits=1)
                self._release_ownership()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()
                self._release_ownership()

    @staticmethod
    def _release_ownership() -> None:
        """Let other threads change the limit, since another may be the last to leave.

        threadpoolctl reserves OpenBLAS for the thread that last set its limit, until that thread
        leaves its outermost `with` block. An empty block ends the reservation and changes nothing.
        """
        with _blas_libraries().shared.limit(limits=None):
            pass


class _BlasLibraries(NamedTuple):
    """threadpoolctl's controllers of the loaded BLAS libraries, by the scope of their limit."""

    shared: Any
    per_thread: Any


@cache
def _blas_libraries() -> _BlasLibraries:
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    shared: list[str] = []
    per_thread: list[str] = []
    for library in blas.info():
        is_local = library["internal_api"] == "mkl" or (
            library["internal_api"] == "openblas" and library["threading_layer"] == "openmp"
        )
        (per_thread if is_local else shared).append(library["filepath"])
    return _BlasLibraries(blas.select(filepath=shared), blas.select(filepath=per_thread))


@cache
def _shared_blas_limit(process_id: int) -> _SharedBlasLimit:
    return _SharedBlasLimit()


# Made now, since two threads that raced to make it would each get a counter of their own.
_shared_blas_limit(os.getpid())


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, for work that has threads of its own.

    Idle BLAS threads also spin for a while after a call, which would halve the next pass's speed.
    """
    with _shared_blas_limit(os.getpid()), _blas_libraries().per_thread.limit(limits=1):
        yield


def blas_for(multiplications: float) -> AbstractContextManager[None]:
    """Hold BLAS to one thread for work that would wake its others, but is too short to repay it."""
    return serial_blas() if 1 << 19 < multiplications < 1 << 28 else nullcontext()


@contextmanager
def as_worker() -> Iterator[None]:
    """Keep passes and BLAS on the calling thread, which is itself one of a scheduler's many."""
    with _one_thread(threading.Event()), serial_blas():
        yield


def until_abandoned(items: Iterable[T]) -> Iterator[T]:
    """The items, cut short if another thread of the same call fails or is interrupted."""
    for item in items:
        if _state.abandoned is not None and _state.abandoned.is_set():
            return
        yield item


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], *, uses_blas: bool = False
) -> list[R]:
    """`[function(item) for item in items]`, shared among threads.

    If items fail, the error of the first is raised, as in the plain loop.
    """
    n_helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if n_helpers == 0:
        return [function(item) for item in items]
    if uses_blas:
        with serial_blas():
            return parallel_map(function, items)
    queue, abandoned = iter(range(len(items))), threading.Event()
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        with _one_thread(abandoned):
            while not abandoned.is_set() and (i := next(queue, None)) is not None:
                try:
                    results[i] = function(items[i])
                except Exception as error:
                    errors[i] = error
                    abandoned.set()

    helpers = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(n_helpers)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned.set()
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(len(items))]
