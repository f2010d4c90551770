"""Getting the answer from NumPy when a compiled kernel cannot be used.

Numba may be missing or disabled, or may fail to compile for this processor. Every function that
calls a kernel therefore names a portable function that gives the same result. After the first
failure, the rest of the process uses the portable functions alone.
"""

import logging
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

KERNEL_PACKAGE = "discrim.backends.fused"
#: Why the kernels are not in use, or None while nothing has failed.
failure: str | None = None


class KernelError(Exception):
    """A kernel could not be imported, compiled or loaded. It has not touched its arguments."""


def falls_back_to(portable: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate a function that calls kernels, so that `portable` takes the call if they fail."""

    def decorate(compiled: F) -> F:
        @wraps(compiled)
        def call(*arguments: Any) -> Any:
            if failure is None:
                try:
                    _import_kernels()
                    return compiled(*arguments)
                except KernelError as error:
                    _give_up_kernels(error)
            return portable(*arguments)

        return cast(F, call)

    return decorate


@cache
def _import_kernels() -> None:
    try:
        import_module(KERNEL_PACKAGE)
    except Exception as error:  # A broken installation raises more than ImportError.
        raise KernelError(f"Numba could not be imported: {error}") from error


def _give_up_kernels(error: KernelError) -> None:
    global failure
    already_reported, failure = failure is not None, str(error)
    if not already_reported:
        # This is logged, since a warnings filter could turn a slower answer into an exception.
        logging.getLogger("discrim").warning(
            "discrim is using NumPy in place of its compiled kernels, which is slower. %s", failure
        )
