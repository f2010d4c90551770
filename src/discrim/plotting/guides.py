"""The construction of a boundary: the line of means, its bisector, and w at x0."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from discrim.errors import DataError
from discrim.geometry.boundaries import Boundary, boundary, pair_positions
from discrim.plotting.canvas import INK, halo
from discrim.plotting.views import View
from discrim.util.arrays import Array

GUIDES = ("means", "bisector", "normal")


@dataclass(frozen=True, eq=False)
class Guides:
    """The guides that were asked for, in the figure's coordinates."""

    wanted: Collection[str]
    means: Array  # (2, 2)
    #: x0 and w, or no rows if those were not asked for.
    normal: Array

    @classmethod
    def of(cls, view: View, wanted: Any, pair: Any) -> "Guides":
        """Check the request. `wanted` is True for all the guides, or some of their names."""
        wanted = GUIDES if wanted is True else [wanted] if isinstance(wanted, str) else wanted
        if not set(wanted) <= set(GUIDES):
            raise DataError(f"The guides are {', '.join(GUIDES)}, not {wanted!r}.")
        model = view.model
        if not len(view.names) == model.n_features == 2:
            raise DataError(
                "Guides show right angles, which a projection does not keep, so they need a "
                f"model of two features, both drawn. This one has {model.n_features:,}."
            )
        if pair is not None and len(pair) != 2:
            raise DataError(f"pair must be two labels, not {pair!r}.")
        a, b = (None, None) if pair is None else pair
        means = view.means[list(pair_positions(model, a, b))]
        if "bisector" in wanted and (means[0] == means[1]).all():
            raise DataError("The two means are equal, so they have no bisector.")
        normal = _normal(boundary(model, a, b)) @ view.axes if "normal" in wanted else means[:0]
        return cls(wanted, means, normal)

    def draw(self, ax: Axes, limits: Array) -> list[Line2D]:
        """Draw them, and give the lines that belong in the legend."""
        lines, size = [], float(np.linalg.norm(np.diff(limits)))
        style: dict[str, Any] = {"linewidth": 1.2, "zorder": 4, "gid": "guide"}
        if "means" in self.wanted:
            lines += ax.plot(*self.means.T, "--", color=INK, label="Line of means", **style)
        if "bisector" in self.wanted:
            (dx, dy), middle = self.means[1] - self.means[0], self.means.mean(axis=0)
            reach = size + np.linalg.norm(middle - limits.mean(axis=1))
            ends = middle + np.outer([-1, 1], [-dy, dx]) * reach / np.hypot(dx, dy)
            style["linewidth"] = 1.8
            lines += ax.plot(*ends.T, ":", color="#007a4d", label="Bisector", **style)
        if len(self.normal):
            _draw_normal(ax, self.normal[0], self.normal[1], size)
        return lines


def _normal(found: Boundary) -> Array:
    if found.kind != "hyperplane":
        raise DataError(
            f"Only a straight boundary has one normal, and this one's kind is {found.kind}. "
            'Output for the guides "means" and "bisector" alone.'
        )
    return np.array([found.x0, found.w])


def _draw_normal(ax: Axes, x0: Array, w: Array, size: float) -> None:
    """w at its own length, if that suits a figure of this size."""
    normal, length = w / np.hypot(*w), np.clip(np.hypot(*w), 0.1 * size, 0.18 * size)
    tip, side = x0 + length * normal, np.array([normal[1], -normal[0]])
    side *= -1 if side[1] > 0 else 1
    arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 1.4, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(tip), tuple(x0), arrowprops=arrow, zorder=6, gid="normal")
    ax.plot(*x0, "o", color="white", markeredgecolor=INK, markersize=5.5, zorder=7, gid="x0")
    for text, point, away in (
        (r"$\mathbf{w}$", tip, -side),
        (r"$\mathbf{x}_0$", x0, side - normal),
    ):
        ax.annotate(
            text,
            tuple(point),
            tuple(10 * away),
            textcoords="offset points",
            ha="center",
            va="center",
            color=INK,
            path_effects=halo(),
            zorder=7,
            parse_math=True,
        )
