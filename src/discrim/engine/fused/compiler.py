"""Compiling kernels: lazily, once for each combination of dtypes, and cached on disk."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from discrim.inputs.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts on arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CACHE_LINE = 64
#: Files of the engine from which kernels take functions or constants.
_ALSO_COMPILED = ("asks.py", "forms.py", "rounding.py")


def helper(function: F) -> F:
    """Compile a function into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def routine(function: F) -> F:
    """Compile a function that kernels call, so that its loops have the registers to themselves."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile a function, on its first call with each combination of dtypes."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        dtypes = "".join(
            [
                a.dtype.char if a is not None else "-"
                for a in arguments
                if a is None or type(a) is np.ndarray
            ]
        )
        return _compiled(function, dtypes)(*arguments)

    return cast(F, call)


@cache
def _compiled(function: FunctionType, dtypes: str) -> Any:
    """A copy of the function under a name of its own, which Numba uses for the cache file.

    Numba judges freshness by the kernel's own file alone, and two processes that add different
    signatures to one cache file can mix them up. A name made of every source and of the dtypes
    rules out both.
    """
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{_fingerprint()}_{dtypes.encode().hex()}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(copy)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**_OPTIONS)(copy)


@cache
def _fingerprint() -> str:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), *map(here.parent.joinpath, _ALSO_COMPILED)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def aligned_zeros(size: int, dtype: Any = np.float64) -> Array:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw: Array = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE
    return np.asarray(raw[start : start + n_bytes].view(dtype))


def scratch(*shapes: tuple[int, Any]) -> list[Array]:
    """Aligned arrays of these sizes and dtypes, which this thread's next call may get again."""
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
