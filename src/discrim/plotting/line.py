"""One coordinate: densities, thresholds and regions."""

import numpy as np
from matplotlib.axes import Axes

from discrim.geometry.curves import thresholds
from discrim.inputs.arrays import Array
from discrim.plotting.scene import MOST_TRACED, Scene
from discrim.plotting.views import SEED


def draw_line(ax: Axes, scene: Scene) -> None:
    """Each density is weighted by its prior, so that thresholds fall where the curves cross."""
    (low, high), means = scene.limits[0], scene.view.means[:, 0]
    places, chosen = thresholds(scene.section, (2 * means - low - high) / (high - low))
    edges = [low, *scene.placed(places[:, None])[:, 0], high]
    if len(means) > MOST_TRACED:
        _draw_crowd(ax, scene, np.array(edges), chosen)
        return
    for k, start, stop in zip(chosen, edges, edges[1:], strict=False) if scene.regions else ():
        ax.axvspan(start, stop, color=scene.tints[k], linewidth=0, zorder=0, gid="regions")
    for place in edges[1:-1]:
        ax.axvline(place, **scene.line)
    if scene.view.roots is None:
        _draw_strips(ax, scene)
    else:
        _draw_densities(ax, scene, abs(scene.view.roots[:, 0, 0]))


def _draw_crowd(ax: Axes, scene: Scene, edges: Array, chosen: Array) -> None:
    """Very many classes, each on its own strip. An artist for each would take minutes to draw."""
    n_classes, across = len(scene.view.means), ax.get_xaxis_transform()
    if scene.regions:
        ranges = list(zip(edges[:-1], np.diff(edges), strict=True))
        ax.broken_barh(
            ranges,
            (0, 1),
            facecolors=scene.tints[chosen],
            transform=across,
            zorder=0,
            gid="regions",
        )
    points, codes = scene.rows.points[:, 0], scene.rows.codes
    ax.scatter(points, codes, s=2, c=scene.row_colors, linewidths=0, rasterized=True, gid="rows")
    if scene.means:
        places = scene.view.means[:, 0]
        ax.scatter(places, np.arange(n_classes), s=4, c=scene.shades, linewidths=0, gid="means")
    ax.set(ylim=(-2, n_classes), ylabel="Position of the class")


def _draw_densities(ax: Axes, scene: Scene, deviations: Array) -> None:
    top, priors, (low, high) = 0.0, scene.view.model.priors, scene.limits[0]
    for k in np.flatnonzero(deviations):
        mean, deviation = scene.view.means[k, 0], deviations[k]
        near = (mean + deviation * np.linspace(-5, 5, 201)).clip(low, high)
        x = np.union1d(np.linspace(low, high, 200), near)
        heights = np.exp(-(((x - mean) / deviation) ** 2) / 2)
        heights *= priors[k] / (deviation * np.sqrt(2 * np.pi))
        ax.fill_between(x, heights, color=scene.colors[k], alpha=0.25, linewidth=0)
        ax.plot(x, heights, color=scene.colors[k], linewidth=1.6, gid="density")
        top = max(top, heights.max())
    top, groups = top or 1, scene.groups()
    step = top * min(0.045, 0.3 / max(1, len(groups)))
    for place, (_, color, points) in enumerate(sorted(groups, key=lambda group: group[0])):
        ax.scatter(
            points, np.full(len(points), -step * (place + 0.8)), s=28, color=color, marker="|",
            linewidths=0.7, alpha=0.7, rasterized=len(points) > 1000, gid="rows",
        )  # fmt: skip
    _draw_means(ax, scene, np.zeros(len(priors)))
    ax.set_ylim(-step * (len(groups) + 0.8), 1.15 * top)
    if groups:  # Heights below zero hold the rows, and are no densities.
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.15 * top])
    ax.set_ylabel("Density × prior")


def _draw_strips(ax: Axes, scene: Scene) -> None:
    """With no densities to show, each class has a strip of its own."""
    n_classes, rng = len(scene.view.means), np.random.default_rng(SEED)
    for k, color, points in scene.groups():
        heights = k + rng.uniform(-0.25, 0.25, len(points))
        ax.scatter(points, heights, s=10, color=color, alpha=0.7, linewidths=0, gid="rows")
    _draw_means(ax, scene, np.arange(n_classes))
    ax.set(yticks=[], ylim=(min(0, scene.rows.codes.min(initial=0)) - 0.7, n_classes - 0.3))


def _draw_means(ax: Axes, scene: Scene, heights: Array) -> None:
    if scene.means:
        places = scene.view.means[:, 0]
        ax.scatter(places, heights, s=45, c=scene.shades, edgecolors="white", zorder=5, gid="means")
