"""The section for spectra: class means and coefficients against wavelength."""

import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from discrim.errors import Unsupported
from discrim.moments import Moments
from discrim.plotting.palette import class_colors
from discrim.reporting.context import ReportContext
from discrim.reporting.parts import MOST_ACROSS, Picture, Section
from discrim.util.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Features form a spectrum if they are this many, and most neighbors are this strongly correlated.
_FEWEST_CHANNELS, _NEIGHBOR_CORRELATION = 30, 0.9
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?=\D*$)")


class _Abscissa(NamedTuple):
    values: Array
    name: str


def spectra(context: ReportContext) -> Section | None:
    """The mean spectra, how they differ, and the weight that the model gives each channel."""
    moments = context.candidates
    if context.origin.is_scene or not _is_spectrum(context):
        return None
    text = ["Each class's mean spectrum, and its difference from the mean of all rows."]
    if len(moments.classes) > MOST_ACROSS:
        text.append(f"These are the first {MOST_ACROSS} classes.")
    coefficients = None
    with suppress(Unsupported):
        axes = context.model.canonical.axes[:, :2]
        if context.model.info.selected is None and axes.size:
            coefficients = axes
            text.append("Beneath them are the coefficients of the first canonical axes.")
    draw = partial(_draw, moments, _abscissa(context.names), coefficients)
    picture = Picture("Class means and coefficients against wavelength", draw, (5.4, 6.0))
    return Section(text, pictures=[picture], folded=False)


def _is_spectrum(context: ReportContext) -> bool:
    if len(context.names) < _FEWEST_CHANNELS or context.model.inputs.levels is not None:
        return False
    if context.model.n_features != len(context.names):
        return False
    X = context.batch.X
    rows = X.dense(np.arange(0, X.shape[0], 1 + X.shape[0] * X.shape[1] // (1 << 20)))
    with np.errstate(invalid="ignore", divide="ignore"):
        # np.nanmean would warn of an empty column, whatever the error state.
        rows = np.nan_to_num(rows - np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0))
        rows /= np.linalg.norm(rows, axis=0)
    correlations = np.vecdot(rows.T[1:], rows.T[:-1])
    return bool(np.mean(correlations > _NEIGHBOR_CORRELATION) > 0.5)


def _abscissa(names: Array) -> _Abscissa:
    """The numbers in the features' names if they are in order, and else their positions."""
    matches = [_NUMBER.search(name) for name in names]
    values, positions = np.array([float(m[0]) for m in matches if m]), np.arange(len(names)) + 1
    ordered = len(values) == len(names) and abs(np.sign(np.diff(values)).sum()) == len(names) - 1
    merely_numbered = ordered and values[0] <= 1 and values[-1] <= len(names)
    if ordered and not merely_numbered:
        return _Abscissa(values, "Wavelength")
    return _Abscissa(positions, "Channel")


def _draw(moments: Moments, x: _Abscissa, coefficients: Array | None, figure: "Figure") -> None:
    from discrim.plotting.canvas import legend_above, shortened

    panels = figure.subplots(2 if coefficients is None else 3, sharex=True)
    handles = []
    for mean, color in zip(moments.means, class_colors(MOST_ACROSS), strict=False):
        handles += panels[0].plot(x.values, mean, color=color, linewidth=1.2)
        panels[1].plot(x.values, mean - moments.grand_mean, color=color, linewidth=1.2)
    legend_above(panels[0], handles, [shortened(c, 16) for c in moments.classes[:MOST_ACROSS]])
    if coefficients is not None:
        handles = []
        for axis, color in zip(coefficients.T, ["#1c2430", "0.65"], strict=False):
            handles += panels[2].plot(x.values, axis, color=color, lw=0.9, zorder=-len(handles))
        legend_above(panels[2], handles, ["LD1", "LD2"][: len(handles)])
    for ax, name in zip(panels, ["Class mean", "Difference", "Coefficient"], strict=False):
        ax.set_ylabel(name)
        ax.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(x.name)
    figure.align_ylabels()
