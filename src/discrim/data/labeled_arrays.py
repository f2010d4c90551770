"""xarray's two-dimensional DataArrays, whose coordinates name the features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from discrim.data.frames import positions_of
from discrim.errors import DataError
from discrim.util.arrays import Array


def read_data_array(
    array: Any, wanted: Sequence[str] | None
) -> tuple[Array, tuple[str, ...] | None]:
    """The values as rows × features, and the features' names. With `wanted`, those by name.

    The features lie along the dimension that has the wanted names, or else along one called
    "band", or else along the second. Numbers name them only if they are what is wanted.
    """
    names = {dim: tuple(map(str, array[dim].values)) for dim in _labeled(array)}
    holding = [dim for dim, own in names.items() if wanted and set(wanted) <= set(own)]
    along = holding[-1] if holding else "band" if "band" in array.dims else array.dims[1]
    values = np.asarray(array.transpose(..., along))
    if along not in names or (wanted is not None and not wanted):
        return values, None
    if len(set(own := names[along])) < len(own):
        raise DataError(f"The coordinate {along!r} repeats a name. Give each feature its own.")
    if not wanted or own == tuple(wanted):
        return values, own
    if array[along].dtype.kind in "iuf" and not set(wanted) & set(own):
        return values, None
    return values[:, positions_of(wanted, own)], tuple(wanted)


def _labeled(array: Any) -> list[Any]:
    """The dimensions with coordinates that could name features. Those of many rows cannot."""
    return [
        dim
        for dim in array.dims
        if dim in array.coords
        and (dim in ("band", array.dims[1]) or array.sizes[dim] <= min(array.shape))
        and array.indexes[dim].nlevels == 1
    ]
