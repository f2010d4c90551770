"""Two coordinates: regions, boundaries, rows, means and ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from discrim.geometry.curves import curves
from discrim.plotting.canvas import MOST_TRACED, RADIUS, Canvas, draw_means, draw_rows
from discrim.util.arrays import Array
from discrim.util.threads import serial_blas

#: Cells along each side of the regions. A boundary's line is wider than a cell, and hides it.
_CELLS = 512
#: A metric written in Python is called once for each cell and class.
_SLOW_CELLS = 128


def draw_plane(ax: Axes, canvas: Canvas) -> None:
    """Draw everything, from the back to the front."""
    cells = _SLOW_CELLS if callable(canvas.view.model.settings.metric) else _CELLS
    with serial_blas():  # Each class takes one small product, too small to share among threads.
        regions = canvas.section.regions(cells)
    if canvas.regions:
        tints = np.column_stack([np.round(255 * canvas.tints), np.full(len(canvas.tints), 255)])
        ax.imshow(
            tints.astype(np.uint8).take(regions, axis=0),
            extent=tuple(canvas.limits.ravel()),
            origin="lower",
            interpolation="none",
            aspect=ax.get_aspect(),
            zorder=0,
            gid="regions",
        )
    draw_rows(ax, canvas)
    if len(canvas.view.means) > MOST_TRACED:
        ax.plot(*canvas.placed(_cell_borders(regions)).T, **canvas.line)
        draw_means(ax, canvas)
        return
    if canvas.ellipses and canvas.view.roots is not None:
        _draw_ellipses(ax, canvas, canvas.view.roots)
    # One line with gaps, so that a label given to the boundaries appears once in a legend.
    gap = np.full((1, 2), np.nan)
    pieces = [part for curve in curves(canvas.section, regions) for part in (curve.points, gap)]
    if pieces:
        ax.plot(*canvas.placed(np.concatenate(pieces)).T, **canvas.line)
    draw_means(ax, canvas)


def _cell_borders(regions: Array) -> Array:
    """The sides between cells of different classes, as one line with gaps, in the window."""
    sides = []
    for axis, along in ((0, [1, 0]), (1, [0, 1])):
        starts = np.argwhere(np.diff(regions, axis=axis))[:, ::-1] + along[::-1]
        sides.append(np.stack([starts, starts + along, np.full(starts.shape, np.nan)], axis=1))
    return np.asarray(2 * np.concatenate(sides).reshape(-1, 2) / len(regions) - 1)


def _draw_ellipses(ax: Axes, canvas: Canvas, roots: Array) -> None:
    angles = np.linspace(0, 2 * np.pi, 181)
    circle = RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = canvas.view.means[:, None] + circle @ roots
    ellipses = LineCollection(
        list(outlines),
        colors=canvas.shades,
        linestyles=[(0, (4, 1.6))],
        linewidths=1 if len(roots) <= 8 else 0.6,
        zorder=3,
        gid="ellipses",
    )
    ax.add_collection(ellipses, autolim=False)
