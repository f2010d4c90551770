"""Two coordinates: regions, boundaries, rows, means and ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from discrim.geometry.curves import curves
from discrim.inputs.arrays import Array
from discrim.inputs.threads import serial_blas
from discrim.plotting.scene import MOST_TRACED, RADIUS, Scene, draw_means, draw_rows

#: Cells along each side of the regions. A boundary's line is wider than a cell, and hides it.
_CELLS = 512
#: A metric written in Python is called once for each cell and class.
_SLOW_CELLS = 128


def draw_plane(ax: Axes, scene: Scene) -> None:
    """Draw everything, from the back to the front."""
    cells = _SLOW_CELLS if callable(scene.view.model.settings.metric) else _CELLS
    with serial_blas():  # Each class takes one small product, too small to share among threads.
        regions = scene.section.regions(cells)
    if scene.regions:
        tints = np.column_stack([np.round(255 * scene.tints), np.full(len(scene.tints), 255)])
        ax.imshow(
            tints.astype(np.uint8).take(regions, axis=0), extent=tuple(scene.limits.ravel()),
            origin="lower", interpolation="none", aspect=ax.get_aspect(), zorder=0, gid="regions",
        )  # fmt: skip
    draw_rows(ax, scene)
    if len(scene.view.means) > MOST_TRACED:
        ax.plot(*scene.placed(_cell_borders(regions)).T, **scene.line)
        draw_means(ax, scene)
        return
    if scene.ellipses and scene.view.roots is not None:
        _draw_ellipses(ax, scene, scene.view.roots)
    # One line with gaps, so that a label given to the boundaries appears once in a legend.
    gap = np.full((1, 2), np.nan)
    pieces = [part for curve in curves(scene.section, regions) for part in (curve.points, gap)]
    if pieces:
        ax.plot(*scene.placed(np.concatenate(pieces)).T, **scene.line)
    draw_means(ax, scene)


def _cell_borders(regions: Array) -> Array:
    """The sides between cells of different classes, as one line with gaps, in the window."""
    sides = []
    for axis, along in ((0, [1, 0]), (1, [0, 1])):
        starts = np.argwhere(np.diff(regions, axis=axis))[:, ::-1] + along[::-1]
        sides.append(np.stack([starts, starts + along, np.full(starts.shape, np.nan)], axis=1))
    return np.asarray(2 * np.concatenate(sides).reshape(-1, 2) / len(regions) - 1)


def _draw_ellipses(ax: Axes, scene: Scene, roots: Array) -> None:
    angles = np.linspace(0, 2 * np.pi, 181)
    circle = RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = scene.view.means[:, None] + circle @ roots
    ellipses = LineCollection(
        list(outlines), colors=scene.shades, linestyles=[(0, (4, 1.6))],
        linewidths=1 if len(roots) <= 8 else 0.6, zorder=3, gid="ellipses",
    )  # fmt: skip
    ax.add_collection(ellipses, autolim=False)
