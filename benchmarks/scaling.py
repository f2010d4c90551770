"""Time against the number of rows, from one to ten million, and where the engines hand over.

Run it as `python -m benchmarks.scaling [CHART.png]`.
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.base import clone

import discrim
from benchmarks.cases import JOBS
from benchmarks.peers import overlapping
from benchmarks.timing import best_time, header, row

#: Method, features and classes.
SERIES = [("minimum-distance", 100, 30), ("lda", 5, 3), ("qda", 20, 4)]
CALLS = ("fit", "predict", "predict_proba")
#: Four sizes a decade.
ROWS = np.unique(np.geomspace(1, 1e7, 29).round().astype(int))
#: No series holds more cells than this, and scikit-learn is timed on a tenth of them at most.
MOST_CELLS = 2e8


def series(method, d, n_classes):
    """For each call, rows of: the number of rows, our time and scikit-learn's."""
    sizes = ROWS[ROWS * d <= MOST_CELLS]
    X, y = overlapping(sizes[-1], d, n_classes, "float64")
    ours, peer = discrim.fit(X[:20_000], y[:20_000], method), clone(JOBS[method].theirs)
    fitted, found = clone(peer).fit(X[:20_000], y[:20_000]), {call: [] for call in CALLS}
    for n in sizes:
        pairs = {c: [partial(getattr(m, c), X[:n]) for m in (ours, fitted)] for c in CALLS[1:]}
        if n > n_classes * (2 * d if method == "qda" else 5):
            rows = X[:n], y[:n]
            pairs["fit"] = partial(discrim.fit, *rows, method), partial(peer.fit, *rows)
        for name, (call, theirs) in pairs.items():
            call()
            affordable = n * d * n_classes**0.5 <= MOST_CELLS / 10
            times = best_time(call, 0.2), best_time(theirs, 0.1, 3) if affordable else np.nan
            found[name].append((n, *times))
    return {name: np.array(rows) for name, rows in found.items()}


def chart(results, path):
    """A panel for each series, with scikit-learn dashed."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    axes = figure.subplots(1, len(results), sharex=True, sharey=True)
    for ax, (title, calls) in zip(axes, results.items(), strict=True):
        for (name, times), color in zip(
            calls.items(), ("#0072B2", "#D55E00", "#009E73"), strict=True
        ):
            ax.loglog(times[:, 0], times[:, 1], color=color, label=name)
            ax.loglog(times[:, 0], times[:, 2], color=color, linestyle=":")
        ax.set_title(title, fontsize=9)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Seconds")
    axes[0].legend(frameon=False)
    figure.supxlabel("Rows. Dotted lines are scikit-learn's.", fontsize=10)
    figure.savefig(path, dpi=150)


def main(chart_path=None):
    warnings.simplefilter("ignore")
    header(
        "Series", "Call", "Least ratio", "Most time for 10× rows", "Greatest fall with more rows"
    )
    results = {}
    for method, d, n_classes in SERIES:
        title = f"{method}, {d} features, {n_classes} classes"
        results[title] = series(method, d, n_classes)
        for name, (n, ours, theirs) in ((c, times.T) for c, times in results[title].items()):
            ratios, growth = theirs / ours, ours[4:] / ours[:-4] * 10 * n[:-4] / n[4:]
            fall = (np.maximum.accumulate(ours) / ours).max()
            least = f"{np.nanmin(ratios):.1f}× at {n[np.nanargmin(ratios)]:,.0f}"
            row(title, name, least, f"{growth.max():.1f}×", f"{fall:.1f}×")
    if chart_path:
        chart(results, chart_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
