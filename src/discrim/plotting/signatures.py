"""Spectral signatures: each class's mean and standard deviation across the bands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from discrim.data.dataset import labeled_rows
from discrim.data.labels import sort_classes
from discrim.data.matrix import as_matrix
from discrim.errors import DataError, Keyword
from discrim.plotting.canvas import PLAIN, shortened
from discrim.plotting.palette import land_cover_colors
from discrim.util.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 16
#: With more classes than this, the bands of one standard deviation would hide the lines.
_MOST_SHADED = 8
_LEGEND_ROWS = 20
_LINE_STYLES = ("-", "--", ":", "-.")


def plot_signatures(
    X: Any, y: Any = None, *, wavelengths: Sequence[float] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw each class's mean in each band, within one standard deviation.

    Parameters
    ----------
    X : Areas or array-like of shape (n_samples, n_bands)
        Training pixels, or spectra. Missing values are passed over.
    y : array-like of shape (n_samples,), optional
        One label for each row, unless X holds them.
    wavelengths : sequence of float, optional
        The center of each band, in nanometers. The default is the scene's own, or else equal steps.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> ax = discrim.plot_signatures(areas, wavelengths=[490, 560, 665, 842])
    >>> ax.figure.savefig("signatures.png")
    """
    rows = labeled_rows(X, y)
    rows = rows.with_incomplete or rows
    if rows.y is None:
        raise DataError("The labels are absent: pass y beside X.")
    matrix, (classes, codes) = as_matrix(rows.X), sort_classes(np.asarray(rows.y))
    names = matrix.names or [str(j + 1) for j in range(matrix.shape[1])]
    wavelengths = rows.origin.wavelengths if wavelengths is None else wavelengths
    if wavelengths is not None and len(wavelengths) != len(names):
        counts = f" has {len(wavelengths):,} values, for {len(names):,} bands."
        raise DataError(Keyword("wavelengths"), counts)
    if len(codes) != matrix.shape[0]:
        raise DataError(f"X has {matrix.shape[0]:,} rows, but y has {len(codes):,} labels.")
    members = (matrix.dense(np.flatnonzero(codes == k)) for k in range(len(classes)))
    statistics = [
        (part.mean(axis=0), part.std(axis=0)) for part in map(np.ma.masked_invalid, members)
    ]
    means, deviations = (np.ma.stack(part).filled(np.nan) for part in zip(*statistics, strict=True))
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(8, 4.8), layout="constrained").add_subplot()
    draw_signatures(ax, classes, means, deviations, names, wavelengths)
    return ax


def draw_signatures(
    ax: "Axes",
    classes: Array,
    means: Array,
    deviations: Array,
    names: Sequence[str],
    wavelengths: Sequence[float] | None,
) -> None:
    """Draw the K × d means and standard deviations, by wavelength if those are known."""
    centers = np.arange(len(names)) if wavelengths is None else np.asarray(wavelengths, float)
    order = np.argsort(centers, kind="stable")
    x, lines = centers[order], []
    marker = "o" if len(names) <= 2 * _MOST_TICKS else ""
    for k, color in enumerate(land_cover_colors(classes)):
        mean, deviation = means[k, order], deviations[k, order]
        if len(classes) <= _MOST_SHADED:
            ax.fill_between(x, mean - deviation, mean + deviation, color=color, alpha=0.14, lw=0)
        style = _LINE_STYLES[k // _MOST_SHADED % len(_LINE_STYLES)]
        lines += ax.plot(x, mean, color=color, linestyle=style, marker=marker, markersize=4)
    if wavelengths is None:
        _label_bands(ax, names)
    else:
        ax.set_xlabel("wavelength (nm)")
        if x[-1] > 10 * x[0] > 0:  # A thermal band would crowd the others into a corner.
            ax.set_xscale("log", subs=[2, 5])
            for set_formatter in (ax.xaxis.set_major_formatter, ax.xaxis.set_minor_formatter):
                set_formatter("{x:,.0f}")
    ax.set_ylabel("pixel value")
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(
        lines,
        [""] * len(lines),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=-(-len(lines) // _LEGEND_ROWS),
    )
    # Set afterwards, a name is shown as it is: a leading underscore hides nothing.
    for text, label in zip(legend.get_texts(), classes, strict=True):
        text.set(text=shortened(label, 24), **PLAIN)


def _label_bands(ax: "Axes", names: Sequence[str]) -> None:
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    labels = [shortened(names[j], 22) for j in ticks]
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 50 else {}
    ax.set_xticks(ticks, labels, **PLAIN, **slanted)
