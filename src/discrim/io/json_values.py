"""Findings as JSON, for the commands and the report."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """Values that strict JSON can hold. NaN becomes None, and infinity the text "inf"."""
    if getattr(value, "dtype", None) == "datetime64[ns]":
        value = value.astype("datetime64[us]")  # Python has no finer time, and would give a count.
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)
