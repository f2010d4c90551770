"""Counting the levels of categorical columns: by class, in pairs, and with the numeric columns."""

import numpy as np

from discrim.backends.fused.compiler import kernel, read_only
from discrim.backends.indicators import CodedBlock, Counts
from discrim.util.arrays import Array


@kernel
def _count(
    codes: Array,
    starts: Array,
    numbers: Array,
    pivots: Array,
    classes: Array,
    weights: Array,
    by_class: Array,
    numeric: Array,
    pairs: Array,
    slots: Array,
    offsets: Array,
) -> None:
    """`slots` and `offsets` are room for those of one row. Unsigned indices need no wrapping."""
    for row in range(weights.size):
        weight, k = weights[row], np.uintp(classes[row])
        if weight == 0:
            continue
        for a in range(slots.size):
            slots[a] = starts[a] + codes[a, row]
            by_class[k, slots[a]] += weight
        if len(pairs) == 0:
            continue
        group = k if len(pairs) > 1 else np.uintp(0)
        for j in range(offsets.size):
            offsets[j] = weight * (numbers[j, row] - pivots[k, j])
        for a in range(slots.size):
            sums, partners, later = numeric[group, slots[a]], pairs[group, slots[a]], slots[a + 1 :]
            for j in range(offsets.size):
                sums[j] += offsets[j]
            for b in range(later.size):
                partners[later[b]] += weight


def count(block: CodedBlock, counts: Counts) -> None:
    """Add some rows, whose codes and classes have been checked, to the counts."""
    room = np.empty(len(block.codes), np.uintp), np.empty(len(block.numbers))
    _count(*map(read_only, block), *counts, *room)  # type: ignore[call-arg]
