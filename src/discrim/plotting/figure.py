"""`plot`: a model's regions and boundaries, with rows if there are any."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from discrim.inputs.errors import DataError
from discrim.model.model import as_model
from discrim.plotting.guides import Guides
from discrim.plotting.line import draw_line
from discrim.plotting.plane import draw_plane
from discrim.plotting.scene import INK, MOST_TRACED, PLAIN, Scene, draw_legend, shortened
from discrim.plotting.space import draw_space
from discrim.plotting.views import choose_view, rows_in_view, window

_LINE = {"color": INK, "solid_capstyle": "round", "zorder": 4, "gid": "boundary"}


def plot(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | FigureBase | None = None,
    *,
    features: Sequence[str | int] | None = None,
    at: Any = None,
    limits: Any = None,
    guides: bool | Collection[str] = False,
    pair: Sequence[Any] | None = None,
    regions: bool = True,
    means: bool = True,
    ellipses: bool = True,
    legend: bool = True,
    line: Mapping[str, Any] | None = None,
    max_points: int | None = 10_000,
) -> Axes:
    """Draw a model's regions, boundaries and classes, and the rows X colored by their labels y.

    One feature gives densities, two a plane and three a box. More give the canonical plane, as do
    three on flat axes. `ax` is the Axes to draw on, or a Figure to add one to. Without it, pyplot
    makes a new figure.

    - `features`: one to three names or positions to draw. Gaussians are projected on them. Other
      rules are sliced, with the other features at the average of the class means.
    - `at`: a row at whose values to slice instead.
    - `limits`: (low, high) for each axis.
    - `guides`: any of "means" (the line between them), "bisector" and "normal" (w at x0), or True
      for all. `pair` names their two classes, if the model has more.
    - `regions`, `means`, `ellipses` (at two deviations), `legend`: False leaves them out.
    - `line`: Matplotlib's line properties for the boundaries, such as color and label.
    - `max_points`: more rows than this are sampled, and the figure says so. None draws all.
    """
    flat = isinstance(ax, Axes) and ax.name != "3d"
    model = as_model(model)
    crowded = len(model.classes) > MOST_TRACED
    view = choose_view(model, features, at, most=2 if flat or crowded else 3)
    if crowded and len(view.names) == 3:
        raise DataError(
            f"A figure of three features can show {MOST_TRACED} classes, and the model has "
            f"{len(model.classes):,}. Name one or two features."
        )
    rows, m = rows_in_view(view, X, y, max_points), len(view.names)
    if pair is not None and not guides:
        raise DataError("A pair of classes is named only for guides, so ask for some.")
    construction = Guides.of(view, guides, pair) if guides else None
    extra = view.means[:0] if construction is None else construction.normal[:1]
    width = 1.5 if len(view.means) <= 8 else 0.3 if crowded else 0.9
    style = _LINE | {"linewidth": width} | normalize_kwargs(dict(line or {}), Line2D)
    scene = Scene(view, rows, window(view, rows, limits, extra), regions, means, ellipses, style)
    axes = _axes_for(ax, m)
    _frame(axes, scene, to_scale=construction is not None)
    (draw_line, draw_plane, draw_space)[m - 1](axes, scene)
    extras = [] if construction is None else construction.draw(axes, scene.limits)
    if legend:
        draw_legend(axes, scene, extras)
    return axes


def _axes_for(given: Axes | FigureBase | None, m: int) -> Axes:
    if given is None:
        from matplotlib import pyplot

        given = pyplot.figure(layout="constrained")
    if isinstance(given, FigureBase):
        return given.add_subplot(projection="3d" if m == 3 else None)
    if not isinstance(given, Axes):
        raise DataError(f"ax must be one Matplotlib Axes or Figure, not {type(given).__name__}.")
    if (given.name == "3d") != (m == 3):
        needed = 'with projection="3d"' if m == 3 else "with no projection"
        raise DataError(f"This figure has {m} coordinates, so it needs axes {needed}.")
    return given


def _frame(ax: Any, scene: Scene, *, to_scale: bool) -> None:
    """Limits, axis names and caption. Axes of like extent are drawn to one scale."""
    for axis, name, limits in zip("xyz", scene.view.names, scene.limits, strict=False):
        getattr(ax, f"set_{axis}label")(shortened(name, 60), **PLAIN)
        getattr(ax, f"set_{axis}lim")(*limits)
    widths = np.diff(scene.limits)[:, 0]
    alike = widths.max() <= 2 * widths.min()
    if len(widths) == 2 and (alike or to_scale):
        ax.set_aspect("equal")
    if len(widths) == 3:
        ax.set_box_aspect(widths if alike else (1, 1, 1), zoom=0.88)
    notes, shown = [scene.view.caption], len(scene.rows.points)
    if shown < scene.rows.total:
        notes.append(f"A sample of {shown:,} of {scene.rows.total:,} rows")
    if any(notes):
        # Beneath the axis's name, the caption outlasts any title that the caller sets.
        ax.annotate(
            "\n".join(filter(None, notes)), (0.5, 0), (0, -4), textcoords="offset points",
            xycoords=("axes fraction", "axes fraction" if len(widths) == 3 else ax.xaxis.label),
            ha="center", va="top", size="small", color="0.35", annotation_clip=False, gid="caption",
        )  # fmt: skip
