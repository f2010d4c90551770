"""Leave-one-out, cross-validation and the report."""

from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import discrim
from benchmarks.timing import best_time, header, row, shown

#: Leave-one-out may take this many times a fit and its probabilities.
GOAL = 3
SHAPES = [
    (150, 4, 3, np.float64),
    (500, 20, 3, np.float64),
    (2_000_000, 8, 8, np.float32),
    (1_000_000, 32, 10, np.float64),
    (20_000, 384, 20, np.float32),
]
REPORTED = [(178, 13, 3), (1800, 64, 10), (63, 2308, 4), (50_000, 32, 1000), (1_000_000, 16, 5)]
#: The eigen solver is scikit-learn's quickest for LDA.
PEERS = {"lda": LinearDiscriminantAnalysis(solver="eigen"), "qda": QuadraticDiscriminantAnalysis()}


def overlapping(n, d, n_classes, dtype=np.float64):
    """A name for the shape, and rows of classes that overlap."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n) % n_classes)
    X = rng.standard_normal((n, d), dtype)
    X += (3 / d**0.5 * rng.standard_normal((n_classes, d))).astype(dtype)[y]
    return f"{n:,} × {d:,}, {n_classes:,} classes, {np.dtype(dtype)}", X, y


def fit_and_predict(X, y, method):
    return discrim.fit(X, y, method).predict_proba(X)


def page(X, y):
    return discrim.report(X, y).to_html()


def leave_one_out():
    header("Data", "Method", "fit + predict_proba", "leave_one_out", f"Ratio (goal: {GOAL})")
    for shape in SHAPES:
        name, X, y = overlapping(*shape)
        for method in PEERS:
            once = best_time(partial(fit_and_predict, X, y, method))
            each = best_time(partial(discrim.leave_one_out, X, y, method))
            missed = " (missed)" if each > GOAL * once else ""
            row(name, method, shown(once), shown(each), f"{each / once:.1f}×{missed}")


def cross_validate():
    header("Data", "Method", "cross_val_predict", "cross_validate", "Faster")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for shape in SHAPES:
        name, X, y = overlapping(*shape)
        for method, peer in PEERS.items():
            theirs = best_time(
                partial(cross_val_predict, peer, X, y, cv=folds, method="predict_proba")
            )
            ours = best_time(partial(discrim.cross_validate, X, y, method))
            row(name, method, shown(theirs), shown(ours), f"{theirs / ours:.1f}×")


def report():
    header("Data", "report, by auto", "with its page")
    for shape in REPORTED:
        name, X, y = overlapping(*shape)
        row(
            name,
            *(shown(best_time(partial(call, X, y), most=1)) for call in (discrim.report, page)),
        )


if __name__ == "__main__":
    leave_one_out()
    cross_validate()
    report()
