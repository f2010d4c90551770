"""Shapes, dtypes, containers and labels drawn at random, to find the worst ratios.

Run it as `python -m benchmarks.sweep [SEED] [COUNT]`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import clone

import discrim
from benchmarks.peers import SCIKIT_LEARN, overlapping
from benchmarks.timing import best_time, header, row, shown

ESTIMATORS = {
    "minimum-distance": discrim.MinimumDistanceClassifier(),
    "lda": discrim.LinearDiscriminant(),
    "qda": discrim.QuadraticDiscriminant(),
    "naive-bayes": discrim.NaiveBayes(),
    "least-squares": discrim.LeastSquaresClassifier(),
}
CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "pandas": lambda X: pd.concat({f"x{j}": pd.Series(c) for j, c in enumerate(X.T)}, axis=1),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
}
LABELS = {
    "whole": lambda y: y,
    "text": lambda y: np.array([f"class {k}" for k in range(y.max() + 1)])[y],
    "series": lambda y: pd.Series(LABELS["text"](y)),
}


def draw(rng):
    """A case that scikit-learn can fit, within a few seconds."""
    while True:
        n, d, n_classes = (
            round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((20, 1e7), (1, 5000), (2, 5000))
        )
        method = rng.choice(list(ESTIMATORS))
        enough = n > n_classes * (2 * d + 2 if method == "qda" else 4) and n > 2 * d
        work = n * d * n_classes * {"qda": d / 20 + 1, "naive-bayes": 1}.get(method, 0.02)
        if enough and n * (d + n_classes) < 6e7 and work < 5e8:
            return str(method), n, d, n_classes


def compare(rng):
    method, n, d, n_classes = draw(rng)
    dtype, container, kind = (
        str(rng.choice(list(among)))
        for among in (("float32", "float64", "uint8"), CONTAINERS, LABELS)
    )
    X, y = overlapping(n, d, n_classes, dtype)
    X, y = CONTAINERS[container](X), LABELS[kind](y)
    weighted = method in ("naive-bayes", "least-squares") and rng.random() < 0.5
    extra = {"sample_weight": rng.uniform(0.5, 2, n)} if weighted else {}
    ours, theirs = clone(ESTIMATORS[method]), clone(SCIKIT_LEARN[method][0])
    calls = {"fit": lambda e: e.fit(X, y, **extra), "predict": lambda e: e.predict(X)}
    if method != "least-squares":
        calls["predict_proba"] = lambda e: e.predict_proba(X)
    for call in calls.values():
        call(ours)  # Any compiling happens here.
    name = f"{method}, {n:,} × {d:,}, {n_classes:,} classes, {dtype}, {container}, {kind}"
    name += ", weights" * weighted
    times = [
        [best_time(lambda c=call, e=e: c(e), 0.2, 3) for e in (ours, theirs)]
        for call in calls.values()
    ]
    row(name, *(f"{b / a:.1f}× ({shown(a)})" for a, b in times), *[""] * (3 - len(times)))
    return [b / a for a, b in times]


def main(seed=0, count=40):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(int(seed))
    header("Estimator against scikit-learn's", "fit", "predict", "predict_proba")
    ratios = np.concatenate([compare(rng) for _ in range(int(count))])
    print(
        f"\n{len(ratios)} calls: least {ratios.min():.1f}×, median {np.median(ratios):.1f}×, "
        f"{np.sum(ratios < 2)} below 2× and {np.sum(ratios < 1)} below 1×"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
