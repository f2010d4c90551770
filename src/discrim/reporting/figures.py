"""The page's figures. Matplotlib is imported only when a page is made."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from discrim.data.sources import Batch
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.plotting.palette import class_colors
from discrim.reporting.parts import Picture
from discrim.util.arrays import to_host

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS, _MOST_IN_HISTOGRAMS = 2000, 20_000


def as_address(picture: Picture) -> str:
    """The picture as an SVG in a data address. As an image, it can run and fetch nothing."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    drawing = io.BytesIO()
    # The browser sets the text, so Matplotlib's own font need not have every script.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "discrim"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=picture.size, layout="constrained")
        picture.draw(figure)
        figure.savefig(drawing, format="svg", dpi=150, bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def regions(model: Model, rows: Batch, figure: "Figure") -> None:
    """The canonical plane, or the features themselves if they are one or two."""
    from discrim.plotting.figure import plot

    histograms = len(model.classes) == 2 and model.n_features > 2
    most = _MOST_IN_HISTOGRAMS if histograms else _MOST_POINTS
    plot(model, rows.X, rows.y, ax=figure.add_subplot(), max_points=most)


def loadings(model: Model, figure: "Figure") -> None:
    """The classes on the canonical plane, with the features as arrows."""
    from discrim.plotting.figure import plot

    plot(model, ax=figure.add_subplot(), loadings=True, regions=False, line={"linewidth": 0})


def cloud(model: Model, rows: Batch, figure: "Figure") -> None:
    """Some rows on the first canonical axes, for classes too many to draw as regions."""
    drawn = np.random.default_rng(0).choice(len(rows), min(len(rows), _MOST_POINTS), replace=False)
    scores, codes = to_host(model.transform(rows.X.take(drawn))), rows.y.values[drawn]
    ax, colors = figure.add_subplot(), np.array(class_colors(len(model.classes)))
    one_axis = scores.shape[1] == 1
    heights = codes if one_axis else scores[:, 1]
    ax.scatter(scores[:, 0], heights, 9, colors[codes], lw=0, alpha=0.8)
    ax.set_xlabel("Canonical axis 1")
    ax.set_ylabel("Class, by position" if one_axis else "Canonical axis 2")


def signatures(moments: Moments, wavelengths: Any, figure: "Figure") -> None:
    """The classes' means across the bands, each within one standard deviation."""
    from discrim.plotting.signatures import draw_signatures

    deviations = np.sqrt(moments.scatter_diag / np.maximum(moments.divisors(), 1e-300)[:, None])
    ax, names = figure.add_subplot(), moments.schema.names
    draw_signatures(ax, moments.classes, moments.means, deviations, names, wavelengths)
