"""Stated limits, and the quick refusals that hold them."""

import numpy as np

from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError

MAX_CLASSES = 100_000
#: Values are squared in float64, whose range ends near 1e±308.
MAX_MAGNITUDE = 1e150
#: Below this many bytes, asking the system about its memory costs more than it saves.
_ALWAYS_FITS = 1 << 28


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse work that needs more than the machine's memory, before any of it is allocated."""
    if n_bytes < _ALWAYS_FITS:
        return
    import psutil

    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise DataError(
            f"{what} would need about {n_bytes / 1e9:,.0f} GB, and this machine has "
            f"{total / 1e9:,.0f} GB of memory. {remedy}"
        )


def has_room_for(n_bytes: float) -> bool:
    """Whether a copy that only saves time is small beside the memory that is free."""
    if n_bytes < _ALWAYS_FITS:
        return True
    import psutil

    return bool(n_bytes < psutil.virtual_memory().available / 4)


def check_classes(classes: Array, n_rows: int | None = None) -> None:
    """Refuse labels that are really a measurement or an identifier.

    `n_rows` is given where all the rows have been seen: a batch may well hold one row a class.
    """
    n_classes = len(classes)
    suspect = n_classes > MAX_CLASSES
    if n_rows is not None and n_classes > 20:
        fractional = classes.dtype.kind == "f" and bool(np.any(classes % 1))
        suspect |= n_classes > (0.1 if fractional else 0.6) * n_rows
    if suspect:
        among = "" if n_rows is None else f" among {n_rows:,} rows"
        raise DataError(
            f"The labels take {n_classes:,} different values{among}, so they look like a "
            "continuous measurement or an identifier, not classes. Choose another label column, "
            f"or number its bins. The limit is {MAX_CLASSES:,} classes, of about two rows each, "
            "or ten for fractional labels. For one row a class, use from_templates."
        )
