"""The features as arrows on the canonical plane."""

import numpy as np
from matplotlib.axes import Axes
from scipy.optimize import isotonic_regression

from discrim.errors import DataError
from discrim.plotting.canvas import INK, PLAIN, Canvas, halo, shortened
from discrim.plotting.views import View
from discrim.util.arrays import Array

#: Only the features with the greatest loadings are drawn.
_MOST_ARROWS = 8
#: The longest arrow reaches this fraction of the way to the frame.
_REACH = 0.7
#: The height of a label, as a fraction of the frame's.
_LABEL_HEIGHT = 0.06


def loadings_of(view: View) -> Array:
    """The d × 2 correlations of the features with the axes, within classes."""
    model = view.model
    if not view.is_canonical or len(view.names) != 2:
        raise DataError("Loadings are drawn on the canonical plane, which needs three classes.")
    if model.moments is not None and model.moments.has_scatter("pooled"):
        covariance = model.moments.within()
    else:
        gaussians = model.classifier.gaussians("loadings")
        covariance = np.mean([gaussians.covariance(k) for k in range(len(model.classes))], axis=0)
    cross = covariance @ view.axes
    scales = np.sqrt(np.outer(covariance.diagonal(), np.vecdot(view.axes.T, cross.T)))
    return np.asarray(cross / np.where(scales > 0, scales, np.inf))


def draw_loadings(ax: Axes, canvas: Canvas, loadings: Array) -> None:
    """Arrows from the origin, on one scale, each with its feature's name."""
    drawn = np.argsort(-np.hypot(*loadings.T), kind="stable")[:_MOST_ARROWS]
    room = np.where(loadings[drawn] < 0, *np.abs(canvas.limits).T)
    tips = loadings[drawn] * _REACH / max((abs(loadings[drawn]) / room).max(), 1e-300)
    heights = _label_heights(tips, _LABEL_HEIGHT * np.ptp(canvas.limits[1]))
    for j, tip, height in zip(drawn, tips, heights, strict=True):
        arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, (0, 0), arrowprops=arrow, zorder=6, gid="loadings")
        ax.annotate(
            shortened(canvas.view.model.inputs.names[j], 20),
            (tip[0], height),
            (-3 if tip[0] < 0 else 3, 0),
            textcoords="offset points",
            ha="right" if tip[0] < 0 else "left",
            va="center",
            size="small",
            color=INK,
            path_effects=halo(),
            zorder=7,
            **PLAIN,
        )


def _label_heights(tips: Array, gap: float) -> Array:
    """The heights of the tips, moved apart so that labels on one side do not overlap."""
    heights = tips[:, 1].copy()
    for side in (np.flatnonzero(tips[:, 0] < 0), np.flatnonzero(tips[:, 0] >= 0)):
        if len(side):
            order, steps = side[np.argsort(heights[side])], gap * np.arange(len(side))
            heights[order] = isotonic_regression(heights[order] - steps).x + steps
    return heights
