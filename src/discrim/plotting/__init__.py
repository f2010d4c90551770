"""Figures of models. Matplotlib is imported with `plot`, so the palette can be had without it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discrim.plotting.figure import plot

__all__ = ["plot"]


def __getattr__(name: str) -> Any:
    if name != "plot":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from discrim.plotting.figure import plot

    return plot
