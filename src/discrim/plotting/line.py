"""One coordinate: densities or histograms, thresholds and regions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from discrim.geometry.curves import thresholds
from discrim.plotting.canvas import MOST_TRACED, Canvas
from discrim.plotting.views import SEED
from discrim.util.arrays import Array


def draw_line(ax: Axes, canvas: Canvas) -> None:
    """Each density is weighted by its prior, so that thresholds fall where the curves cross."""
    (low, high), means = canvas.limits[0], canvas.view.means[:, 0]
    places, chosen = thresholds(canvas.section, (2 * means - low - high) / (high - low))
    edges = [low, *canvas.placed(places[:, None])[:, 0], high]
    if len(means) > MOST_TRACED:
        _draw_crowd(ax, canvas, np.array(edges), chosen)
        return
    for k, start, stop in zip(chosen, edges, edges[1:], strict=False) if canvas.regions else ():
        ax.axvspan(start, stop, color=canvas.tints[k], linewidth=0, zorder=0, gid="regions")
    for place in edges[1:-1]:
        ax.axvline(place, **canvas.line)
    if canvas.view.is_canonical and len(means) == 2 and (canvas.rows.codes >= 0).any():
        bars = class_histograms(ax, canvas.rows.points[:, 0], canvas.rows.codes, canvas.colors)
        _draw_rug(ax, canvas, max(bar.get_data().values.max() for bar in bars))
        ax.set_ylabel("Fraction of the class")
    elif canvas.view.roots is None:
        _draw_strips(ax, canvas)
    else:
        _draw_densities(ax, canvas, abs(canvas.view.roots[:, 0, 0]))


def class_histograms(
    ax: Axes, scores: Array, codes: Array, colors: Any, weights: Array | None = None
) -> list[Any]:
    """A histogram of each class's scores. Each sums to 1, so a rare class stays visible."""
    weights = np.ones(len(scores)) if weights is None else weights
    smallest = np.bincount(codes[weights > 0], minlength=len(colors)).min()
    edges = np.histogram_bin_edges(scores, int(np.clip(2 * smallest**0.5, 12, 40)))
    handles = []
    for k, color in enumerate(colors):
        heights = np.histogram(scores[codes == k], edges, weights=weights[codes == k])[0]
        style = {"facecolor": (color, 0.3), "edgecolor": color, "linewidth": 1.3}
        fractions = heights / (heights.sum() or 1)
        handles.append(ax.stairs(fractions, edges, fill=True, gid="histogram", **style))
    return handles


def _draw_crowd(ax: Axes, canvas: Canvas, edges: Array, chosen: Array) -> None:
    """Very many classes, each on its own strip. An artist for each would take minutes to draw."""
    n_classes, across = len(canvas.view.means), ax.get_xaxis_transform()
    if canvas.regions:
        ranges = list(zip(edges[:-1], np.diff(edges), strict=True))
        ax.broken_barh(
            ranges,
            (0, 1),
            facecolors=canvas.tints[chosen],
            transform=across,
            zorder=0,
            gid="regions",
        )
    points, codes = canvas.rows.points[:, 0], canvas.rows.codes
    ax.scatter(points, codes, s=2, c=canvas.row_colors, linewidths=0, rasterized=True, gid="rows")
    if canvas.means:
        places = canvas.view.means[:, 0]
        ax.scatter(places, np.arange(n_classes), s=4, c=canvas.shades, linewidths=0, gid="means")
    ax.set(ylim=(-2, n_classes), ylabel="Position of the class")


def _draw_densities(ax: Axes, canvas: Canvas, deviations: Array) -> None:
    top, priors, (low, high) = 0.0, canvas.view.model.priors, canvas.limits[0]
    for k in np.flatnonzero(deviations):
        mean, deviation = canvas.view.means[k, 0], deviations[k]
        near = (mean + deviation * np.linspace(-5, 5, 201)).clip(low, high)
        x = np.union1d(np.linspace(low, high, 200), near)
        heights = np.exp(-(((x - mean) / deviation) ** 2) / 2)
        heights *= priors[k] / (deviation * np.sqrt(2 * np.pi))
        ax.fill_between(x, heights, color=canvas.colors[k], alpha=0.25, linewidth=0)
        ax.plot(x, heights, color=canvas.colors[k], linewidth=1.6, gid="density")
        top = max(top, heights.max())
    _draw_rug(ax, canvas, top or 1)
    ax.set_ylabel("Density × prior")


def _draw_rug(ax: Axes, canvas: Canvas, top: float) -> None:
    """The rows and the means, beneath curves of this height."""
    groups = canvas.groups()
    step = top * min(0.045, 0.3 / max(1, len(groups)))
    for place, (_, color, points) in enumerate(sorted(groups, key=lambda group: group[0])):
        ax.scatter(
            points,
            np.full(len(points), -step * (place + 0.8)),
            s=28,
            color=color,
            marker="|",
            linewidths=0.7,
            alpha=0.7,
            rasterized=len(points) > 1000,
            gid="rows",
        )
    _draw_means(ax, canvas, np.zeros(len(canvas.view.means)))
    ax.set_ylim(-step * (len(groups) + 0.8), 1.15 * top)
    if groups:  # Heights below zero hold the rows, and are no densities.
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.15 * top])


def _draw_strips(ax: Axes, canvas: Canvas) -> None:
    """With no densities to show, each class has a strip of its own."""
    n_classes, rng = len(canvas.view.means), np.random.default_rng(SEED)
    for k, color, points in canvas.groups():
        heights = k + rng.uniform(-0.25, 0.25, len(points))
        ax.scatter(points, heights, s=10, color=color, alpha=0.7, linewidths=0, gid="rows")
    _draw_means(ax, canvas, np.arange(n_classes))
    ax.set(yticks=[], ylim=(min(0, canvas.rows.codes.min(initial=0)) - 0.7, n_classes - 0.3))


def _draw_means(ax: Axes, canvas: Canvas, heights: Array) -> None:
    if canvas.means:
        places = canvas.view.means[:, 0]
        ax.scatter(
            places, heights, s=45, c=canvas.shades, edgecolors="white", zorder=5, gid="means"
        )
