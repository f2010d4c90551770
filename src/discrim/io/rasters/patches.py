"""The connected patches of a raster of labels."""

import numpy as np

from discrim.util.arrays import Array


def patches(places: Array, codes: Array, width: int) -> Array:
    """Number the patches of one class whose pixels touch by a side or a corner.

    `places` are row · width + column, ascending. The graph is of runs along rows, so its size
    follows the outlines of the patches, and never the size of the scene.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A spare column keeps the end of one row from touching the start of the next.
    places = places + places // width
    starts = np.r_[True, (np.diff(places) != 1) | (np.diff(codes) != 0)]
    runs, first = np.cumsum(starts) - 1, np.flatnonzero(starts)
    # Where runs of neighboring rows touch, one starts within a pixel of the other.
    steps = np.add.outer([-width - 1, width + 1], [-1, 0, 1]).reshape(-1, 1)
    sought = places[first] + steps
    found = np.searchsorted(places, sought).clip(max=len(places) - 1)
    touching = (places[found] == sought) & (codes[found] == codes[first])
    edges = np.nonzero(touching)[1], runs[found[touching]]
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(first), len(first)))
    return np.asarray(connected_components(graph, directed=False)[1][runs])
