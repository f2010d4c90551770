"""Fitting and predicting on three large shapes, beside scikit-learn, other peers and the floor."""

import timeit
import tracemalloc
from functools import partial

import numpy as np
from sklearn.base import clone

import discrim
from benchmarks import floors
from benchmarks.peers import SCIKIT_LEARN, SHAPES, linear_predictors, overlapping
from benchmarks.timing import best_times, header, ratio, row, save, shown


def peak_megabytes(call):
    """The most memory that a call holds at once, its result included."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{peak / 1e6:,.0f}"


def fastest(estimators, call):
    """The estimator on which a call is quickest."""
    return min(estimators, key=lambda estimator: timeit.timeit(partial(call, estimator), number=1))


def check_agreement(ours, theirs):
    """Peers round differently, so a few close calls may differ."""
    assert np.mean(ours == theirs) > 0.995, "the answers differ, so the times cannot be compared"


def compare(shape, X, y, method):
    """The times of a method's fit and predictions, each beside the solver fastest at it."""
    solvers = [clone(estimator) for estimator in SCIKIT_LEARN[method]]
    fitter = fastest(solvers, lambda estimator: estimator.fit(X, y))
    predictor = fastest(solvers, lambda estimator: estimator.predict(X[:2000]))
    model = discrim.fit(X, y, method, unbiased=False)
    check_agreement(model.predict(X[:2000]), predictor.predict(X[:2000]))
    pairs = {
        "fit": (partial(discrim.fit, X, y, method), partial(fitter.fit, X, y)),
        "predict": (partial(model.predict, X), partial(predictor.predict, X)),
    }
    for step, calls in pairs.items():
        ours, theirs = best_times(*calls, seconds=5)
        floor, peak = (
            floors.of_method(X, method, step, len(model.classes)),
            peak_megabytes(calls[0]),
        )
        row(
            shape,
            f"{method} {step}",
            *map(shown, (ours, theirs, floor)),
            ratio(theirs / ours),
            peak,
        )
        yield {
            "shape": shape,
            "case": f"{method} {step}",
            "ours": ours,
            "peer": theirs,
            "floor": floor,
        }


def main():
    header("Shape", "Case", "discrim", "scikit-learn", "Floor", "Ratio", "Peak MB")
    results = []
    for shape, sizes in SHAPES.items():
        X, y = overlapping(*sizes)
        for method in ("minimum-distance", "lda", "qda"):
            results += compare(shape, X, y, method)
    save("core", results)
    header("lda predict", "Peer", "discrim", "The peer", "Ratio")
    for shape, sizes in SHAPES.items():
        X, y = overlapping(*sizes)
        ours = partial(discrim.fit(X, y, "lda", unbiased=False).predict, X)
        for name, theirs in linear_predictors(clone(SCIKIT_LEARN["lda"][0]).fit(X, y), X).items():
            check_agreement(ours(), theirs())
            times = best_times(ours, theirs)
            row(shape, name, *map(shown, times), ratio(times[1] / times[0]))


if __name__ == "__main__":
    main()
