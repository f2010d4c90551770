"""What every kind of figure is drawn from, and the marks and text that they share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from discrim.geometry.sections import CrossSection
from discrim.plotting.palette import class_colors
from discrim.plotting.views import ProjectedRows, View
from discrim.util.arrays import Array
from discrim.util.text import printable

INK = "#1a1a1a"
#: Users' text is never read as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: Ellipses and ellipsoids lie at this Mahalanobis distance.
RADIUS = 2
#: Shapes keep the classes apart in gray print.
_MARKERS = "os^Dv<>"
_CROWD = 3000
_CORNERS = {
    "upper right": (1, 1),
    "upper left": (-1, 1),
    "lower right": (1, -1),
    "lower left": (-1, -1),
}
#: Beyond this many classes, names would hide the figure.
MOST_NAMES = 60
#: Beyond this many, borders come from a grid, as tracing costs the square of the classes.
MOST_TRACED = 200


@dataclass(frozen=True, eq=False)
class Canvas:
    """A view, the rows in it, its m × 2 limits, and what the caller asked to see."""

    view: View
    rows: ProjectedRows
    limits: Array
    regions: bool
    means: bool
    ellipses: bool
    #: Matplotlib's line properties for the boundaries.
    line: dict[str, Any]

    @cached_property
    def section(self) -> CrossSection:
        """The model within the limits."""
        return self.view.section(self.limits)

    @cached_property
    def colors(self) -> Array:
        """K × 3, from 0 to 1."""
        return np.array([to_rgb(color) for color in class_colors(len(self.view.means))])

    @property
    def row_colors(self) -> Array:
        """The color of each row's class, or gray for a row with no label."""
        return np.where(self.rows.codes[:, None] < 0, 0.35, self.colors[self.rows.codes])

    @property
    def tints(self) -> Array:
        """The colors of the regions."""
        return np.asarray(1 - 0.18 * (1 - self.colors))

    @property
    def shades(self) -> Array:
        """The colors of lines that must show against the rows."""
        return 0.72 * self.colors

    @cached_property
    def labels(self) -> list[str]:
        """The classes' names."""
        return [shortened(label, 30) for label in self.view.model.classes]

    @cached_property
    def tags(self) -> list[str]:
        """What to write at the means, where colors are too many to tell apart: names or numbers."""
        if not (self.means and len(self.view.names) == 2 and 8 < len(self.labels) <= MOST_NAMES):
            return []
        short = max(map(len, self.labels)) <= 3
        return self.labels if short else [str(k + 1) for k in range(len(self.labels))]

    def marker(self, k: int) -> str:
        """The shape of class k's rows. In a crowd they are too small to have one."""
        return "o" if len(self.rows.points) > _CROWD else _MARKERS[max(k, 0) % len(_MARKERS)]

    def placed(self, u: Array) -> Array:
        """Points of the section's window, in the figure's coordinates."""
        return np.asarray(self.limits.mean(axis=1) + u * np.diff(self.limits)[:, 0] / 2)

    def groups(self) -> list[tuple[int, Any, Array]]:
        """Each class's position, color and points. Large classes come first, to lie beneath."""
        codes, counts = np.unique(self.rows.codes, return_counts=True)
        return [
            (k, "0.35" if k < 0 else self.colors[k], self.rows.points[self.rows.codes == k])
            for k in codes[np.argsort(-counts, kind="stable")]
        ]


def shortened(name: object, most: int) -> str:
    """A name that fits, with both of its ends."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def halo(width: float = 2.5) -> list[Any]:
    """A white edge, which keeps a mark legible on anything."""
    return [withStroke(linewidth=width, foreground="white")]


def draw_rows(ax: Any, canvas: Canvas) -> None:
    """The rows, smaller and fainter the more there are."""
    n = max(1, len(canvas.rows.points))
    size, alpha = np.clip(300 / n**0.5, 4, 22), np.clip(7 / n**0.33, 0.45, 0.9)
    groups = canvas.groups()
    if len(groups) > MOST_TRACED:
        groups = [(0, canvas.row_colors, canvas.rows.points)]
    for k, color, points in groups:
        ax.scatter(
            *points.T,
            s=size,
            color=color,
            marker=canvas.marker(k),
            alpha=alpha,
            linewidths=0,
            zorder=2,
            rasterized=n > _CROWD,
            gid="rows",
        )


def draw_means(ax: Any, canvas: Canvas) -> None:
    """The means, with their tags."""
    if not canvas.means:
        return
    means = canvas.view.means
    size = min(30, 30 * MOST_TRACED / len(means)) if len(means) > 8 else 70
    style: dict[str, Any] = {"depthshade": False} if means.shape[1] == 3 else {}
    ax.scatter(
        *means.T,
        s=size,
        c=canvas.shades,
        edgecolors="white",
        linewidths=min(1.3, size / 20),
        zorder=5,
        gid="means",
        **style,
    )
    for tag, mean in zip(canvas.tags, means, strict=False):
        ax.annotate(
            tag,
            mean,
            (0, 4),
            textcoords="offset points",
            ha="center",
            va="bottom",
            size="small",
            color=INK,
            path_effects=halo(),
            zorder=6,
            **PLAIN,
        )


def draw_legend(ax: Axes, canvas: Canvas, extras: list[Line2D]) -> None:
    """The classes, then any `extras`. It goes beside the axes unless a corner is empty."""
    labels = canvas.labels if len(canvas.labels) <= MOST_NAMES else []
    if canvas.tags == labels:
        labels = []
    elif canvas.tags:
        labels = [f"{tag}  {label}" for tag, label in zip(canvas.tags, labels, strict=True)]
    handles = [
        Line2D([], [], color=canvas.colors[k], marker=canvas.marker(k), markersize=5, linestyle="")
        for k in range(len(labels))
    ]
    labels = [*labels, *(str(extra.get_label()) for extra in extras)]
    if not labels:
        return
    style: dict[str, Any] = {
        "fontsize": "small",
        "ncols": -(-len(labels) // 20),
        "handlelength": 1.8 if extras else 1,
        "handletextpad": 0.5,
        "columnspacing": 1,
    }
    inside: dict[str, Any] = {
        "loc": _emptiest_corner(canvas),
        "framealpha": 0.9,
        "edgecolor": "0.85",
    }
    legend = ax.legend(handles + extras, labels, **inside, **style)
    _make_plain(legend)
    if len(labels) > 6 or ax.name == "3d" or _covers_data(ax, legend):
        # A box's third axis has its labels on the right.
        anchor = (1.12 if ax.name == "3d" else 1.01, 1)
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": anchor, "frameon": False}
        _make_plain(ax.legend(handles + extras, labels, **beside, **style))


def legend_above(ax: Axes, handles: Any, labels: list[str]) -> None:
    """A legend in rows above the axes, where it covers nothing and takes no width."""
    n_columns = int(np.clip(48 // (max(map(len, labels)) + 4), 1, 6))
    legend = ax.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1.01),
        borderaxespad=0,
        ncols=n_columns,
        frameon=False,
        handlelength=1.2,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    _make_plain(legend)


def _make_plain(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set(**PLAIN)


def _covers_data(ax: Axes, legend: Legend) -> bool:
    """Whether a row, a mean, a density or a label lies under the legend, or near it."""
    points = [np.empty((0, 2))]
    for artist in ax.get_children():
        if artist.get_gid() in ("rows", "means") and isinstance(artist, PathCollection):
            points.append(np.asarray(artist.get_offsets()))
        elif artist.get_gid() == "ellipses" and isinstance(artist, LineCollection):
            points += artist.get_segments()
        elif artist.get_gid() == "density" and isinstance(artist, Line2D):
            points.append(np.asarray(artist.get_xydata()))
        elif artist.get_gid() in ("histogram", "loadings"):
            return True
    ax.apply_aspect()
    # The margin allows for the markers' size, and for a layout that shrinks the axes later.
    box = legend.get_window_extent().expanded(1.4, 1.4).padded(4)
    return bool(box.count_contains(ax.transData.transform(np.concatenate(points))))


def _emptiest_corner(canvas: Canvas) -> str:
    """Matplotlib's "best" tests every point at every draw, and does not know what the means are."""
    if len(canvas.view.names) != 2:
        return "upper right" if len(canvas.view.names) == 1 else "upper left"
    points = np.concatenate([canvas.rows.points, canvas.view.means])
    u = 2 * (points - canvas.limits.mean(axis=1)) / np.diff(canvas.limits)[:, 0]
    patch = 1 - np.indices((4, 4)).reshape(2, -1).T / 8

    def clutter(corner: str) -> float:
        rows = np.exp(20 * ((u * _CORNERS[corner]).min(axis=1).clip(max=0.7) - 0.7)).sum()
        crossed = np.ptp(canvas.section.decide(patch * _CORNERS[corner])) > 0
        return float(rows + 0.9 * crossed)

    return min(_CORNERS, key=clutter)
