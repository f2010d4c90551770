"""Three coordinates: boundary surfaces, ellipsoids and rows."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from discrim.geometry.surfaces import surfaces
from discrim.plotting.canvas import RADIUS, Canvas, draw_means, draw_rows
from discrim.util.arrays import Array

_LIGHT = np.array([0.3, -0.5, 0.81])


def draw_space(ax: Axes3D, canvas: Canvas) -> None:
    """All the faces go into one collection, as Matplotlib sorts by depth only within one."""
    faces, colors = [], []
    for surface in surfaces(canvas.section):
        faces.append(canvas.placed(surface.triangles))
        colors.append(_lit(surface.triangles, np.array(to_rgb("#8e99a8")), 0.42))
        rim = canvas.placed(_rim(surface.triangles))
        ax.add_collection(Line3DCollection(rim, colors=canvas.line["color"], linewidths=0.8), False)
    if canvas.ellipses and canvas.view.roots is not None:
        for mean, root, color in zip(
            canvas.view.means, canvas.view.roots, canvas.colors, strict=True
        ):
            faces.append(mean + RADIUS * _sphere() @ root)
            colors.append(_lit(faces[-1] / np.diff(canvas.limits)[:, 0], color, 0.36))
    if faces:
        mesh = Poly3DCollection(
            np.concatenate(faces),
            facecolors=np.concatenate(colors),
            linewidths=0,
            rasterized=True,
            gid="surfaces",
        )
        ax.add_collection(mesh, False)
    draw_rows(ax, canvas)
    draw_means(ax, canvas)
    ax.computed_zorder = False
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color((0.965, 0.965, 0.965, 1))
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.grid(False)


def _lit(triangles: Array, color: Array, alpha: float) -> Array:
    """The RGBA of each face, lit alike from either side."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    lengths = np.linalg.norm(normals, axis=1)
    light = abs(normals @ _LIGHT) / np.where(lengths > 0, lengths, 1)
    return np.column_stack([np.outer(0.5 + 0.55 * light, color), np.full(len(light), alpha)]).clip(
        0, 1
    )


def _rim(triangles: Array) -> Array:
    """The edges, n × 2 × 3, that lie on the walls of the window."""
    edges = triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2, 3)
    return np.asarray(edges[(abs(edges.sum(axis=1)) > 2 - 1e-9).any(axis=1)])


def _sphere(steps: int = 24) -> Array:
    """Triangles that cover the unit sphere."""
    turn, tilt = np.meshgrid(np.linspace(0, 2 * np.pi, 2 * steps), np.linspace(0, np.pi, steps))
    grid = np.stack([np.cos(turn) * np.sin(tilt), np.sin(turn) * np.sin(tilt), np.cos(tilt)], -1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([np.stack([a, b, c], -2), np.stack([a, c, d], -2)]).reshape(-1, 3, 3)
