"""Figures of held-out probabilities: histograms, ROC, precision–recall and calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np

from discrim.data.labels import class_positions
from discrim.evaluation.diagnosis import Diagnosis
from discrim.evaluation.result import Evaluation
from discrim.plotting.palette import class_colors
from discrim.util.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INK, _GRAY = "#1c2430", "0.6"
#: The histograms' end bins hold all probabilities nearer than this to 0 or 1.
_LEAST_PROBABILITY = 1e-6
_PROBABILITY_TICKS = (1e-6, 1e-4, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1 - 1e-4, 1 - 1e-6)
_MOST_VERTICES = 1000
_MOST_BINS, _LEAST_IN_BIN = 10, 25


def _log_odds(probabilities: Any) -> Array:
    p = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log(p / (1 - p)))


def score_histograms(
    result: Evaluation, positive: Any, threshold: float | None, figure: "Figure"
) -> None:
    """Each class's histogram has the same area, so a rare class stays visible."""
    from discrim.plotting.canvas import PLAIN, shortened
    from discrim.plotting.line import class_histograms

    assert result.posterior is not None
    k = class_positions(result.classes, [positive])[0]
    ax, scores = _axes(figure), _log_odds(result.posterior[:, k])
    handles = class_histograms(ax, scores, result.y_true, class_colors(2), result.weights)
    labels = [shortened(label, 16) for label in result.classes]
    if threshold is not None:
        handles.append(ax.axvline(float(_log_odds(threshold)), color=_INK, linewidth=1.2))
        labels.append("cutoff")
    ticks = _spaced_ticks(*ax.get_xlim())
    ax.set_xticks(_log_odds(ticks), [f"{tick:.6f}".rstrip("0") for tick in ticks])
    ax.set_xlabel(f"Held-out probability of {shortened(positive, 20)}", **PLAIN)
    ax.set_ylabel("Fraction of the class")
    _legend(ax, handles, labels)


def _spaced_ticks(low: float, high: float) -> list[float]:
    """Round probabilities within these log odds, far enough apart to read."""
    from matplotlib.ticker import MaxNLocator

    ticks: list[float] = []
    for tick in sorted(_PROBABILITY_TICKS, key=lambda p: abs(p - 0.5)):
        place = _log_odds(tick)
        if low <= place <= high and all(abs(place - _log_odds(ticks)) > (high - low) / 8):
            ticks.append(tick)
    if len(ticks) < 2:
        first, last = 1 / (1 + np.exp([-low, -high]))
        ticks = [p for p in MaxNLocator(4).tick_values(first, last) if first <= p <= last]
    return sorted(ticks)


def roc(result: Evaluation, found: Diagnosis, figure: "Figure") -> None:
    """The ROC curve, with the point at which the model works."""
    ax, (fpr, tpr, _) = _unit_square(figure), result.roc(found.positive)
    ax.plot([0, 1], [0, 1], color=_GRAY, linewidth=0.8, linestyle="--")
    handles = _curve_and_point(ax, (fpr, tpr), (1 - found.specificity, found.sensitivity))
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity")
    _legend(ax, handles, [f"ROC, AUC {result.auc:.3f}", "cutoff"])


def precision_recall(result: Evaluation, found: Diagnosis, figure: "Figure") -> None:
    """The precision–recall curve, above the prevalence that chance would give."""
    ax, (precision, recall, _) = _unit_square(figure), result.precision_recall(found.positive)
    chance = ax.axhline(found.prevalence, color=_GRAY, linewidth=0.8, linestyle="--")
    handles = _curve_and_point(ax, (recall, precision), (found.sensitivity, found.ppv))
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision (PPV)")
    _legend(ax, [handles[1], chance], ["cutoff", "chance"])


def calibration(result: Evaluation, positive: Any, figure: "Figure") -> None:
    """Bins of equal size: of the positive class's probability, or else of the likeliest's."""
    assert result.posterior is not None
    if positive is None:
        p, outcomes = result.posterior.max(axis=1), result.posterior.argmax(axis=1) == result.y_true
    else:
        k = class_positions(result.classes, [positive])[0]
        p, outcomes = result.posterior[:, k], result.y_true == k
    weights = result.population_weights
    counted = np.flatnonzero(weights)
    n_bins = int(np.clip(len(counted) // _LEAST_IN_BIN, 2, _MOST_BINS))
    edges = np.quantile(p[counted], np.arange(1, n_bins) / n_bins)
    bins = np.searchsorted(edges, p)
    totals = np.bincount(bins, weights)
    predicted, observed = (
        np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0]
        for values in (p, outcomes)
    )
    ax, top = _unit_square(figure), min(1, 1.15 * max(predicted.max(), observed.max(), 0.01))
    (diagonal,) = ax.plot([0, 1], [0, 1], color=_GRAY, linewidth=0.8, linestyle="--")
    (curve,) = ax.plot(predicted, observed, color=_INK, marker="o", markersize=4, linewidth=1.2)
    ax.set(xlim=(-0.03 * top, 1.03 * top), ylim=(-0.03 * top, 1.03 * top))
    subject = "the likeliest class" if positive is None else "the positive class"
    ax.set(xlabel=f"Probability of {subject}", ylabel="Observed frequency")
    _legend(ax, [curve, diagonal], ["calibration", "ideal"])


def _curve_and_point(ax: "Axes", curve: tuple[Array, Array], point: tuple[float, float]) -> Any:
    kept = np.unique(np.linspace(0, len(curve[0]) - 1, _MOST_VERTICES).astype(int))
    return [
        *ax.plot(curve[0][kept], curve[1][kept], color=_INK, linewidth=1.4),
        *ax.plot(*point, "o", color="#d55e00", markeredgecolor="white", markersize=8),
    ]


def _axes(figure: "Figure") -> "Axes":
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _unit_square(figure: "Figure") -> "Axes":
    ax = _axes(figure)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax


def _legend(ax: "Axes", handles: Any, labels: list[str]) -> None:
    from discrim.plotting.canvas import legend_above

    legend_above(ax, handles, labels)
