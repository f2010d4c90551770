"""`flexible`, with its tuning, against an untuned forest: time, error, and growth with the rows."""

import argparse
import time
import tracemalloc

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import discrim
from benchmarks.timing import best_times, header, ratio, row, shown

N_FEATURES, N_CLASSES, CLUSTERS_PER_CLASS = 16, 26, 4


def clusters(n):
    """Training rows of classes that each have several clusters, and 4,000 test rows."""
    rng = np.random.default_rng(0)
    centers = 1.3 * rng.normal(size=(N_CLASSES * CLUSTERS_PER_CLASS, N_FEATURES))
    cluster = rng.integers(len(centers), size=n + 4000)
    X, y = centers[cluster] + rng.normal(size=(len(cluster), N_FEATURES)), cluster % N_CLASSES
    return X[:n], y[:n], X[n:], y[n:]


def against_a_forest(n):
    X, y, X_test, y_test = clusters(n)
    estimators = [discrim.FlexibleDiscriminant(), RandomForestClassifier(200, n_jobs=-1)]
    fits = best_times(*(lambda e=e: e.fit(X, y) for e in estimators))
    predictions = best_times(*(lambda e=e: e.predict(X_test) for e in estimators))
    header(f"{n:,} × {N_FEATURES}, {N_CLASSES} classes", "flexible", "Forest of 200", "Ratio")
    for name, (ours, theirs) in (("fit", fits), ("predict 4,000 rows", predictions)):
        row(name, shown(ours), shown(theirs), ratio(theirs / ours))
    row("error", *(f"{1 - e.score(X_test, y_test):.1%}" for e in estimators), "")


def growth(sizes):
    header("Rows", "Fit", "Peak memory beyond the rows", "Error")
    for n in sizes:
        X, y, X_test, y_test = clusters(n)
        tracemalloc.start()
        start = time.perf_counter()
        model = discrim.fit(X, y, "flexible")
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        error = np.mean(model.predict(X_test) != y_test)
        row(f"{n:,}", shown(seconds), f"{peak / 1e6:.0f} MB", f"{error:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=16_000)
    parser.add_argument("--growth", type=int, nargs="*", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    against_a_forest(arguments.rows)
    growth(arguments.growth)


if __name__ == "__main__":
    main()
