"""`plot` beside scikit-learn's DecisionBoundaryDisplay, on random shapes, each saved as a PNG.

    python -m benchmarks.figures [SEED] [COUNT]

Both start from a fitted model of two features, and end with the same size of image in memory.
scikit-learn draws it twice: bare, with regions on its default 100² grid and the rows, and alike,
with discrim's 512² grid, lines, means and legend. The floor is Matplotlib's empty axes.
"""

import io
import sys
import warnings
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.inspection import DecisionBoundaryDisplay

import discrim
from benchmarks.cases import JOBS, log_uniform
from benchmarks.peers import overlapping
from benchmarks.timing import best_time, header, row, shown


def saved(draw):
    """Draw on fresh axes, and render them."""
    figure = Figure()
    draw(ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png", dpi=150)


def bare(estimator, X, y, ax, cells=100):
    """The figure as scikit-learn's examples draw it."""
    display = DecisionBoundaryDisplay.from_estimator(
        estimator, X, response_method="predict", grid_resolution=cells, alpha=0.3, ax=ax
    )
    return display, ax.scatter(*X.T, c=y, s=10, linewidths=0)


def alike(estimator, X, y, ax):
    """With what else discrim draws, but for the ellipses."""
    display, points = bare(estimator, X, y, ax, 512)
    levels = estimator.classes_[1:] - 0.5
    ax.contour(display.xx0, display.xx1, display.response, levels, colors="black")
    ax.scatter(*estimator.means_.T, edgecolors="white")
    ax.legend(*points.legend_elements(), loc="upper right")
    ax.set(xlabel="x1", ylabel="x2")


def main(seed=0, count=8):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(int(seed))
    print(f"Empty axes take {shown(best_time(partial(saved, lambda ax: None)))}.")
    header("Case", "discrim", "scikit-learn, bare", "scikit-learn, alike")
    for _ in range(int(count)):
        method, n_classes = str(rng.choice(["lda", "qda"])), log_uniform(rng, 2, 200)
        X, y = overlapping(log_uniform(rng, 20 * n_classes, 1e6), 2, n_classes, "float64")
        model, estimator = discrim.fit(X, y, method), clone(JOBS[method].theirs).fit(X, y)
        ours = best_time(partial(saved, partial(discrim.plot, model, X, y)))
        theirs = [best_time(partial(saved, partial(f, estimator, X, y))) for f in (bare, alike)]
        cells = (f"{shown(time)} ({time / ours:.1f}×)" for time in theirs)
        row(f"{method}, {len(X):,} rows, {n_classes} classes", shown(ours), *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
