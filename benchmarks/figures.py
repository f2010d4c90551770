"""`plot` beside scikit-learn's DecisionBoundaryDisplay and a scatter, each saved as a PNG.

    python -m benchmarks.figures

Both start from a fitted model and end with the same size of image in memory. scikit-learn paints
its default grid of 100 × 100, and then one of 512 × 512, which is that of discrim's regions. Of a
million rows, discrim draws a sample unless it is told to draw all: both are timed.
"""

import io
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.inspection import DecisionBoundaryDisplay

import discrim
from benchmarks.timing import best_time, header, row, shown


def saved(draw):
    """Draw on fresh axes, and render them."""
    figure = Figure()
    draw(ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png", dpi=150)


def peer(estimator, X, y, cells, ax):
    """The figure as scikit-learn's examples draw it."""
    DecisionBoundaryDisplay.from_estimator(
        estimator, X, response_method="predict", grid_resolution=cells, alpha=0.3, ax=ax
    )
    ax.scatter(*X.T, c=y, s=10, linewidths=0)


def main():
    """Print the table."""
    truth = discrim.from_gaussians(np.random.default_rng(0).normal(0, 3, (4, 2)), [1, 2, 0.5, 3])
    header("rows", "drawn", "discrim", "scikit-learn, 100²", "times", "scikit-learn, 512²", "times")
    for n in (400, 1_000_000):
        X, y = truth.sample(n, seed=0)
        model, estimator = discrim.fit(X, y, "qda"), QuadraticDiscriminantAnalysis().fit(X, y)
        theirs = [best_time(partial(saved, partial(peer, estimator, X, y, c))) for c in (100, 512)]
        for most in [None] if n < 10_000 else [10_000, None]:
            ours = best_time(partial(saved, partial(discrim.plot, model, X, y, max_points=most)))
            cells = [cell for time in theirs for cell in (shown(time), f"{time / ours:.1f}×")]
            row(f"{n:,}", f"{most or n:,}", shown(ours), *cells)


if __name__ == "__main__":
    main()
