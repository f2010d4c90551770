"""The other calls on large data, then small inputs, wide ones, and the cost of a first call."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Perceptron
from sklearn.neighbors import NearestCentroid

import discrim
from benchmarks.core import check_agreement, fastest, peak_megabytes
from benchmarks.peers import SCIKIT_LEARN, SHAPES, overlapping
from benchmarks.timing import best_time, header, row, shown

FIRST_CALL = """
import time, numpy as np
y = np.arange(200_000) % 4
X = np.random.default_rng(0).normal(size=(len(y), 16)) + y[:, None]
start = time.perf_counter()
import discrim
discrim.fit(X, y, "lda").predict(X)
print(time.perf_counter() - start)
"""


def report(name, ours, theirs, goal):
    ours, theirs = (
        best_time(ours),
        theirs if isinstance(theirs, float) else best_time(theirs, most=3),
    )
    row(name, shown(ours), shown(theirs), f"{theirs / ours:.1f}×", f"{goal}×")


def large(shape, X, y):
    goal = 2 if shape == "embeddings" else 3
    model, peer = discrim.fit(X, y, "lda"), LinearDiscriminantAnalysis().fit(X, y)
    report(
        f"{shape}: lda predict_proba",
        lambda: model.predict_proba(X),
        lambda: peer.predict_proba(X),
        goal,
    )
    report(f"{shape}: lda transform", lambda: model.transform(X), lambda: peer.transform(X), goal)
    for method in ("naive-bayes", "least-squares"):
        fit_time, peer = fastest(SCIKIT_LEARN[method], X, y)
        model = discrim.fit(X, y, method)
        check_agreement(model.predict(X[:5000]), peer.predict(X[:5000]))
        report(f"{shape}: {method} fit", lambda m=method: discrim.fit(X, y, m), fit_time, goal)
        report(
            f"{shape}: {method} predict",
            lambda m=model: m.predict(X),
            lambda p=peer: p.predict(X),
            goal,
        )
    model, peer = (
        discrim.from_templates(model.means, "manhattan"),
        NearestCentroid("manhattan").fit(X[:9999], y[:9999]),
    )
    report(f"{shape}: manhattan predict", lambda: model.predict(X), lambda: peer.predict(X), 2)
    for name, labels in (("", y), (", 2 classes", y % 2)):
        report(
            f"{shape}: perceptron, 3 epochs{name}",
            lambda labels=labels: discrim.fit(X, labels, "perceptron", max_epochs=3),
            lambda labels=labels: Perceptron(max_iter=3, tol=None, n_jobs=-1).fit(X, labels),
            5,
        )


def small():
    X, y = overlapping(500, 20, 3, "float64")
    one = X[:1]
    for method, estimators in SCIKIT_LEARN.items():
        fit_time, peer = fastest(estimators, X, y)
        model = discrim.fit(X, y, method)
        report(f"500 × 20: {method} fit", lambda m=method: discrim.fit(X, y, m), fit_time, 3)
        report(
            f"one row: {method} predict",
            lambda m=model: m.predict(one),
            lambda p=peer: p.predict(one),
            20,
        )


def wide():
    X, y = overlapping(63, 2308, 4, "float64")
    peer = clone(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    report(
        "63 × 2,308: shrunk lda fit",
        lambda: discrim.fit(X, y, "lda", shrinkage="auto"),
        lambda: peer.fit(X, y),
        20,
    )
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
        peer = Perceptron(max_iter=3, tol=None, n_jobs=-1)
        fit = partial(discrim.fit, X, y, "perceptron", max_epochs=3)
        report(
            f"sparse: perceptron, 3 epochs, {n_classes} classes", fit, partial(peer.fit, X, y), 5
        )
    report("sparse: linear predict", partial(fit().predict, X), partial(peer.predict, X), 2)


def first_call():
    header("Import, fit and predict on 200,000 × 16", "Time")
    with tempfile.TemporaryDirectory() as cache:
        for name in ("the first time after installing", "in each later process"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            row(
                name,
                shown(
                    float(
                        subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
                    )
                ),
            )


def main(*parts):
    warnings.simplefilter("ignore")
    header("Case", "discrim", "scikit-learn", "Ratio", "Goal")
    for part in parts or [*SHAPES, "sparse", "small", "wide", "first-call"]:
        if part in SHAPES:
            large(part, *overlapping(*SHAPES[part]))
        else:
            {"sparse": sparse, "small": small, "wide": wide, "first-call": first_call}[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
