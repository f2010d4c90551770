"""Sums over the stored values of a CSR matrix. NumPy's scatter-add is ten times slower."""

import numpy as np

from discrim.engine.fused.compiler import kernel
from discrim.inputs.arrays import Array


@kernel
def add_stored(
    data: Array,
    indices: Array,
    starts: Array,
    codes: Array,
    weights: Array,
    pivots: Array,
    sums: Array,
) -> None:
    """Add each stored value's 1, w, w z and w z², with z = x − pivot, to `sums`, (K, d, 4)."""
    for row in range(codes.size):
        k, weight = np.uintp(codes[row]), weights[row]
        for at in range(starts[row], starts[row + 1] if weight else 0):
            j = np.uintp(indices[at])
            offset = data[at] - pivots[k, j]
            sums[k, j, 0] += 1
            sums[k, j, 1] += weight
            sums[k, j, 2] += weight * offset
            sums[k, j, 3] += weight * offset * offset
