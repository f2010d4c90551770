"""Compiling kernels: lazily, once for each combination of dtypes, and cached on disk."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from discrim.backends.fallback import KernelError
from discrim.backends.fused.simd import CPU_FEATURES
from discrim.util.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts on arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CACHE_LINE = 64
#: Files beside this package from which kernels take functions, constants or records.
_ALSO_COMPILED = ("outputs.py", "sparse.py", "../rules/error_bound.py", "../rules/quadratic.py")


def helper(function: F) -> F:
    """Compile a function into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def routine(function: F) -> F:
    """Compile a function that kernels call, so that its loops have the registers to themselves."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def reordering(function: F) -> F:
    """A `routine` that may reorder its sums, so that the compiler can vectorize them."""
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return cast(F, numba.njit(no_cpython_wrapper=True, **options)(function))


def kernel(function: F) -> F:
    """Compile a function on its first call with each combination of dtypes.

    A kernel raises nothing itself, so any exception comes from compiling it or from Numba's cache.
    It is raised as a KernelError, on which the caller falls back to the portable backend.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return _call_repairing_cache(_compiled(function, _dtypes(arguments)), arguments)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            raise KernelError(f"{function.__name__} could not be compiled ({reason}).") from error

    return cast(F, call)


def _dtypes(arguments: tuple[Any, ...]) -> str:
    """One character for each array or None among the arguments and their fields."""
    codes = ""
    for argument in arguments:
        if type(argument) is np.ndarray:
            codes += argument.dtype.char
        elif argument is None:
            codes += "-"
        elif isinstance(argument, tuple):
            codes += _dtypes(argument)
    return codes


def _call_repairing_cache(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return dispatcher(*arguments)
    except Exception:
        # If a cache file was damaged, an empty index makes Numba compile and store the kernel
        # again. If the kernel was compiled but could not be stored, it is now in memory.
        with suppress(OSError):
            dispatcher._cache.flush()
        return dispatcher(*arguments)


@cache
def _compiled(function: FunctionType, dtypes: str) -> Any:
    """A copy of the function under a name of its own, which Numba uses for the cache file.

    Numba judges freshness by the kernel's own file alone, and two processes that add different
    signatures to one cache file can mix them up. A name derived from every source file, the
    processor and the dtypes rules out both.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    variant = f"{_source_digest()} {numba.config.CPU_NAME} {CPU_FEATURES} {dtypes}"
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(variant.encode()).hexdigest()[:16]}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(copy)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**_OPTIONS)(copy)


@cache
def _source_digest() -> str:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), *map(here.parent.joinpath, _ALSO_COMPILED)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def aligned_zeros(size: int, dtype: Any = np.float64) -> Array:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw: Array = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE
    return np.asarray(raw[start : start + n_bytes].view(dtype))


def scratch(*shapes: tuple[int, Any]) -> list[Array]:
    """Aligned work arrays of these sizes and dtypes. The thread's next call may reuse them."""
    return _scratch(threading.get_ident(), shapes)


@lru_cache(maxsize=4 * (os.cpu_count() or 1))
def _scratch(thread: int, shapes: tuple[tuple[int, Any], ...]) -> list[Array]:
    return [aligned_zeros(*shape) for shape in shapes]


def read_only(values: Array) -> Array:
    """A read-only view. Numba would compile once for writable arrays and again for others."""
    view = values.view()
    view.setflags(write=False)
    return view


def round_up(count: int, multiple: int) -> int:
    """The least multiple that is not below `count`."""
    return -(-count // multiple) * multiple
