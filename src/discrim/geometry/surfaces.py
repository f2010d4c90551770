"""The borders between decision regions in a box, as triangles."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from discrim.geometry.roots import bisect
from discrim.geometry.sections import CrossSection
from discrim.util.arrays import Array

#: The six tetrahedra of a cube: each is a walk along edges between opposite corners.
_WALKS = np.array(
    [
        np.cumsum([[0, 0, 0], *np.eye(3, dtype=int)[list(order)]], axis=0)
        for order in permutations(range(3))
    ]
)
#: The edges that each triangle cuts, where the first 1, 2 or 3 corners lie on one side.
_CUTS = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


class Surface(NamedTuple):
    """A border, and the positions of the two classes that it parts."""

    a: int
    b: int
    triangles: Array  # (n, 3, 3)


def surfaces(section: CrossSection, cells: int = 28) -> Iterator[Surface]:
    """Every border once, and only where its two classes lead, by marching tetrahedra."""
    shape = (cells + 1,) * 3
    nodes = np.indices(shape).reshape(3, -1).T * (2 / cells) - 1
    corners = np.indices((cells,) * 3).reshape(3, -1).T[:, None, None, :] + _WALKS
    tetrahedra = np.ravel_multi_index(tuple(corners.reshape(-1, 4, 3).transpose(2, 0, 1)), shape)
    decision_scores = section.decision_scores(nodes)
    chosen = decision_scores.argmax(axis=1)
    tetrahedra = tetrahedra[np.ptp(chosen[tetrahedra], axis=1) > 0]
    touching = {k: (chosen[tetrahedra] == k).any(axis=1) for k in np.unique(chosen).tolist()}
    for a, b in combinations(touching, 2):
        near = tetrahedra[touching[a] | touching[b]]
        edges = _cut_edges(near, decision_scores[:, a] >= decision_scores[:, b])
        triangles = _border(section, a, b, nodes, edges)
        if len(triangles):
            yield Surface(a, b, triangles)


def _cut_edges(tetrahedra: Array, ahead: Array) -> Array:
    """For each triangle, three edges from a node that is ahead to one that is not: n × 3 × 2."""
    counts = ahead[tetrahedra].sum(axis=1)
    ordered = np.take_along_axis(tetrahedra, np.argsort(~ahead[tetrahedra], axis=1), axis=1)
    cuts = [ordered[counts == count][:, edges].reshape(-1, 3, 2) for count, edges in _CUTS.items()]
    return np.concatenate(cuts)


def _border(section: CrossSection, a: int, b: int, nodes: Array, edges: Array) -> Array:
    def ahead(u: Array) -> Array:
        decision_scores = section.decision_scores(u)
        return np.asarray(decision_scores[:, a] >= decision_scores[:, b])

    def leading(u: Array) -> Array:
        decision_scores = section.decision_scores(u)
        return np.asarray(decision_scores[:, [a, b]].max(axis=1) >= decision_scores.max(axis=1))

    codes, indices = np.unique(edges[..., 0] * len(nodes) + edges[..., 1], return_inverse=True)
    vertices = bisect(ahead, nodes[codes // len(nodes)], nodes[codes % len(nodes)], 24)
    if not (kept := leading(vertices)).any():
        return np.empty((0, 3, 3))
    return _clipped(vertices[indices], kept[indices], leading)


def _clipped(triangles: Array, kept: Array, holds: Callable[[Array], Array]) -> Array:
    """The parts of the triangles where a condition holds, given the corners at which it does."""
    counts = kept.sum(axis=1)
    ordered = np.take_along_axis(triangles, np.argsort(~kept, axis=1)[:, :, None], axis=1)
    p, q, r = ordered[counts == 1].transpose(1, 0, 2)
    tips = [p, bisect(holds, p, q, 12), bisect(holds, p, r, 12)]
    p, q, r = ordered[counts == 2].transpose(1, 0, 2)
    from_p, from_q = bisect(holds, p, r, 12), bisect(holds, q, r, 12)
    parts = [np.stack(part, axis=1) for part in (tips, [p, q, from_q], [p, from_q, from_p])]
    return np.concatenate([triangles[counts == 3], *parts])
