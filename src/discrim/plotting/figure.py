"""`plot`: a model's regions and boundaries, with rows if there are any."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from discrim.data.dataset import labeled_rows
from discrim.errors import DataError, Unsupported
from discrim.model.model import Model, as_model
from discrim.plotting.canvas import INK, MOST_TRACED, PLAIN, Canvas, draw_legend, shortened
from discrim.plotting.guides import Guides
from discrim.plotting.line import draw_line
from discrim.plotting.loadings import draw_loadings, loadings_of
from discrim.plotting.plane import draw_plane
from discrim.plotting.space import draw_space
from discrim.plotting.views import choose_view, in_canonical_space, rows_in_view, window

_LINE = {"color": INK, "solid_capstyle": "round", "zorder": 4, "gid": "boundary"}


def plot(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | FigureBase | None = None,
    *,
    features: Sequence[str | int] | None = None,
    axes: Sequence[int] | int | None = None,
    loadings: bool = False,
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
    """Draw a model's regions, boundaries and classes, with any rows.

    One feature gives densities, two a plane and three a box. More give the canonical plane, as do
    three on flat axes. The one canonical axis of two classes gives histograms of the rows' scores.

    Parameters
    ----------
    model : Model or fitted estimator
        What to draw.
    X, y : array-like, optional
        Rows, and the labels that color them. A table or training areas serve as both. If the
        model takes missing cells, they are drawn at their expected values.
    ax : Axes or Figure, optional
        The axes to draw on, or a figure to add some to. By default pyplot makes a new figure.
    features : sequence of str or int, optional
        One to three names or positions to draw. Gaussians are projected on them. Other rules
        are sliced, with the other features at the average of the class means.
    axes : int or sequence of int, optional
        One or two canonical axes to draw, numbered from 1.
    loadings : bool, default False
        Draw the eight features that correlate most with the canonical plane, as arrows.
    at : array-like of shape (n_features,), optional
        A row at whose values to slice instead.
    limits : array-like of shape (n_axes, 2), optional
        Low and high for each axis.
    guides : bool or collection of str, default False
        Any of "means" (the line between them), "bisector" and "normal" (w at x0), or True for
        all.
    pair : sequence of two labels, optional
        The classes of the guides, if the model has more than two.
    regions, means, ellipses, legend : bool, default True
        False leaves them out. Ellipses lie at two standard deviations.
    line : mapping, optional
        Matplotlib's line properties for the boundaries, such as color and label.
    max_points : int or None, default 10000
        More rows than this are sampled, and the figure says so. None draws all.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> discrim.plot(discrim.fit(X, y, "lda"), X, y).get_xlabel()
    'Canonical axis 1 (99.1%)'
    """
    flat = isinstance(ax, Axes) and ax.name != "3d"
    model = as_model(model)
    X, y = labeled_rows(X, y)[:2]
    if model.preprocess:
        X, at = (part if part is None else model.design_matrix(part) for part in (X, at))
        features = features if features is None else _derived_features(model, features)
        model = model.without_preprocessing()
    crowded = len(model.classes) > MOST_TRACED
    most = 2 if flat or crowded else 3
    if loadings and model.estimate.canonical_space() is not None:
        raise Unsupported(
            f"The canonical scores of {model.method} are not linear, so it has no loadings."
        )
    if loadings and axes is None:
        axes = (1, 2) if len(model.classes) > 2 else 1
    if features is None and at is None and (model.n_features > 2 or axes is not None):
        model, X, most = in_canonical_space(model, X) or (model, X, most)
    view = choose_view(model, features, at, most, axes)
    arrows = loadings_of(view) if loadings else None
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
    canvas = Canvas(view, rows, window(view, rows, limits, extra), regions, means, ellipses, style)
    ax = _axes_for(ax, m)
    _frame(ax, canvas, to_scale=construction is not None)
    (draw_line, draw_plane, draw_space)[m - 1](ax, canvas)
    if arrows is not None:
        draw_loadings(ax, canvas, arrows)
    extras = [] if construction is None else construction.draw(ax, canvas.limits)
    if legend:
        draw_legend(ax, canvas, extras)
    return ax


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


def _frame(ax: Any, canvas: Canvas, *, to_scale: bool) -> None:
    """Limits, axis names and caption. Axes of like extent are drawn to one scale."""
    for axis, name, limits in zip("xyz", canvas.view.names, canvas.limits, strict=False):
        getattr(ax, f"set_{axis}label")(shortened(name, 60), **PLAIN)
        getattr(ax, f"set_{axis}lim")(*limits)
    widths = np.diff(canvas.limits)[:, 0]
    alike = widths.max() <= 2 * widths.min()
    if len(widths) == 2 and (alike or to_scale):
        ax.set_aspect("equal")
    if len(widths) == 3:
        ax.set_box_aspect(widths if alike else (1, 1, 1), zoom=0.88)
    notes, shown = [canvas.view.caption], len(canvas.rows.points)
    if shown < canvas.rows.total:
        notes.append(f"A sample of {shown:,} of {canvas.rows.total:,} rows")
    if any(notes):
        # Beneath the axis's name, the caption outlasts any title that the caller sets.
        ax.annotate(
            "\n".join(filter(None, notes)),
            (0.5, 0),
            (0, -4),
            textcoords="offset points",
            xycoords=("axes fraction", "axes fraction" if len(widths) == 3 else ax.xaxis.label),
            ha="center",
            va="top",
            size="small",
            color="0.35",
            annotation_clip=False,
            gid="caption",
        )


def _derived_features(model: Model, features: Any) -> list[Any]:
    """What stands for some columns after preprocessing. Derived features may be named too."""
    by_position: dict[Any, str] = dict(enumerate(model.inputs.names))
    names = [by_position.get(feature, feature) for feature in np.array(features, object).ravel()]
    for step in model.preprocess:
        names = [step.output_for(name) for name in names]
    return names
