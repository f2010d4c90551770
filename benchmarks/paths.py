"""The other calls on large data, then small inputs and wide ones."""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Perceptron
from sklearn.neighbors import NearestCentroid

import discrim
from benchmarks import floors
from benchmarks.core import check_agreement, fastest, peak_megabytes
from benchmarks.peers import SCIKIT_LEARN, SHAPES, overlapping
from benchmarks.timing import best_time, best_times, header, ratio, row, shown


def report(name, ours, theirs, floor=None):
    """Print a row. Both sides are calls to time, or both are times."""
    peak = peak_megabytes(ours) if floor and callable(ours) else ""
    ours, theirs = best_times(ours, theirs, seconds=2, most=9) if callable(ours) else (ours, theirs)
    row(name, shown(ours), shown(theirs), shown(floor) if floor else "", ratio(theirs / ours), peak)


def fastest_fit(method, X, y):
    """scikit-learn's estimator for a method, fitted by its fastest solver."""
    return fastest(map(clone, SCIKIT_LEARN[method]), lambda estimator: estimator.fit(X, y))


def on_rows(name, model, peer, call, X, floor, **options):
    """Report one call of both sides, once their answers are seen to agree."""
    ours, theirs = partial(getattr(model, call), **options), getattr(peer, call)
    a, b = ours(X[:5000]), theirs(X[:5000])
    if call == "predict":
        check_agreement(a, b)
    else:
        # Canonical axes are defined up to their signs.
        np.testing.assert_allclose(abs(a), abs(b), atol=0.02)
    report(f"{name} {call}", partial(ours, X), partial(theirs, X), floor)


def epoch(name, X, y, more=4):
    """Report the time that each further epoch of the perceptron takes."""
    ours, theirs = (
        (best_time(partial(fit, 1 + more), 2, 5) - best_time(partial(fit, 1), 2, 5)) / more
        for fit in (
            lambda epochs: discrim.fit(X, y, "perceptron", max_epochs=epochs),
            lambda epochs: Perceptron(max_iter=epochs, tol=None, n_jobs=-1).fit(X, y),
        )
    )
    n_classes = y.max() + 1
    floor = floors.floor(X, n_classes - (n_classes == 2))
    report(f"{name}: perceptron epoch, {n_classes} classes", ours, theirs, floor)


def large(shape, X, y):
    n_classes = y.max() + 1
    model, peer = discrim.fit(X, y, "lda"), LinearDiscriminantAnalysis().fit(X, y)
    for call, width in (("predict_proba", n_classes), ("transform", n_classes - 1)):
        on_rows(f"{shape}: lda", model, peer, call, X, floors.floor(X, width, outputs=width))
        if X.dtype == "float32":
            floor = floors.floor(X, width, "float32", width / 2)
            on_rows(f"{shape}: lda, in float32,", model, peer, call, X, floor, dtype="float32")
    for method in ("naive-bayes", "least-squares"):
        peer = fastest_fit(method, X, y)
        fit, floor = partial(discrim.fit, X, y, method), partial(floors.of_method, X, method)
        report(f"{shape}: {method} fit", fit, partial(peer.fit, X, y), floor("fit", n_classes))
        on_rows(f"{shape}: {method}", fit(), peer, "predict", X, floor("predict", n_classes))
    peer = NearestCentroid("manhattan").fit(X[:9999], y[:9999])
    model = discrim.from_templates(peer.centroids_, "manhattan")
    floor = floors.floor(X, n_classes, "float32", 1)
    on_rows(f"{shape}: manhattan", model, peer, "predict", X, floor)
    epoch(shape, X, y)
    epoch(shape, X, y % 2)


def small():
    X, y = overlapping(500, 20, 3, "float64")
    for method in SCIKIT_LEARN:
        peer = fastest_fit(method, X, y)
        fit = partial(discrim.fit, X, y, method)
        check_agreement(
            fit(unbiased=None if method == "least-squares" else False).predict(X), peer.predict(X)
        )
        report(f"500 × 20: {method} fit", fit, partial(peer.fit, X, y))
        one_row = (partial(side.predict, X[:1]) for side in (fit(), peer))
        report(f"one row: {method} predict", *one_row)


def wide():
    X, y = overlapping(63, 2308, 4, "float64")
    peer = clone(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    report(
        "63 × 2,308: shrunk lda fit",
        lambda: discrim.fit(X, y, "lda", shrinkage="auto"),
        lambda: peer.fit(X, y),
    )


def widest():
    X, y = overlapping(100, 50_000, 4, "float64")
    header("100 × 50,000, 4 classes", "Fit and predict", "Peak MB")
    for method in ("lda", "qda", "rda", "auto"):
        call = lambda m=method: discrim.fit(X, y, m).predict(X)  # noqa: E731
        row(method, shown(best_time(call, most=2)), peak_megabytes(call))


def sparse():
    from scipy.sparse import random_array

    X = random_array((100_000, 50_000), density=1e-3, rng=0, format="csr")
    for n_classes in (2, 20):
        y = np.arange(X.shape[0]) % n_classes
        epoch("sparse", X, y)
        ours, peer = discrim.Perceptron(max_epochs=1).fit(X, y), Perceptron(max_iter=1).fit(X, y)
        peer.coef_, peer.intercept_ = np.ascontiguousarray(ours.coef_), ours.intercept_
        floor = floors.floor(X, n_classes, outputs=1)
        on_rows(f"sparse: {n_classes} classes,", ours, peer, "predict", X, floor)


def main(*parts):
    warnings.simplefilter("ignore")
    others = {"sparse": sparse, "small": small, "wide": wide, "widest": widest}
    if parts != ("widest",):
        header("Case", "discrim", "scikit-learn", "Floor", "Ratio", "Peak MB")
    for part in parts or [*SHAPES, *others]:
        if part in SHAPES:
            large(part, *overlapping(*SHAPES[part]))
        else:
            others[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
