"""Fitting and predicting on three large shapes, beside scikit-learn, other peers and the floor."""

import sys
import tracemalloc

import numpy as np
from sklearn.base import clone

import discrim
from benchmarks import floors
from benchmarks.peers import SCIKIT_LEARN, SHAPES, linear_predictors, overlapping
from benchmarks.timing import best_time, header, row, shown

#: How many times faster than scikit-learn each case should be, on each of the shapes.
GOALS = {
    ("minimum-distance", "fit"): (40, 25, 12),
    ("minimum-distance", "predict"): (10, 5, 5),
    ("lda", "fit"): (25, 15, 3),
    ("lda", "predict"): (10, 5, 2),
    ("qda", "fit"): (20, 8, 5),
    ("qda", "predict"): (40, 20, 2),
}


def peak_megabytes(call):
    """The most memory that a call holds at once, its result included."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{peak / 1e6:,.0f}"


def fastest(estimators, X, y):
    """The least time to fit among some estimators, and the one that took it."""
    timed = [(best_time(lambda e=e: e.fit(X, y), most=3), e) for e in map(clone, estimators)]
    return min(timed, key=lambda pair: pair[0])


def check_agreement(ours, theirs):
    """Peers round differently, so a few close calls may differ."""
    assert np.mean(ours == theirs) > 0.995, "the answers differ, so the times cannot be compared"


def compare(shape, X, y, method):
    """Print one method's rows. Gives its ratios, and the times of any other peers."""
    fit_time, peer = fastest(SCIKIT_LEARN[method], X, y)
    model = discrim.fit(X, y, method, unbiased=False)
    check_agreement(model.predict(X[:5000]), peer.predict(X[:5000]))
    calls = {"fit": lambda: discrim.fit(X, y, method), "predict": lambda: model.predict(X)}
    theirs = {"fit": fit_time, "predict": best_time(lambda: peer.predict(X), most=3)}
    ratios, others = {}, {}
    for step, call in calls.items():
        ours, goal = best_time(call, most=15), GOALS[method, step][list(SHAPES).index(shape)]
        ratios[shape, method, step] = theirs[step] / ours
        floor = floors.of_method(X, method, step, len(model.classes))
        times = map(shown, (ours, theirs[step], floor))
        row(
            shape,
            f"{method} {step}",
            *times,
            f"{theirs[step] / ours:.1f}×",
            f"{goal}×",
            peak_megabytes(call),
        )
    if method == "lda":
        others["discrim"] = ours
        for name, predict in linear_predictors(peer, X).items():
            check_agreement(model.predict(X), predict())
            others[name] = best_time(predict)
    return ratios, others


def chart(ratios, path):
    """Each case's ratio as a bar, with its goal as a tick."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.6, 2.9), layout="constrained")
    for column, (shape, ax) in enumerate(
        zip(SHAPES, figure.subplots(1, 3, sharex=True, sharey=True), strict=True)
    ):
        names, values = [" ".join(case) for case in GOALS], [ratios[shape, *case] for case in GOALS]
        goals = [goal[column] for goal in GOALS.values()]
        ax.barh(names, np.subtract(values, 1), 0.65, left=1, color="#56B4E9")
        ax.scatter(goals, names, marker="|", s=200, color="black")
        for name, value, goal in zip(names, values, goals, strict=True):
            ax.text(
                1.12 * max(value, goal),
                name,
                f"{value:.1f}×" if value < 10 else f"{value:.0f}×",
                va="center",
            )
        n, d, n_classes, dtype = SHAPES[shape]
        ax.set_title(f"{shape}\n{n:,} × {d}, {n_classes} classes, {dtype}", fontsize=9)
        ax.set(xscale="log", xlim=(1, 300), ylim=(len(names) - 0.4, -0.6))
        ax.set_xticks([1, 10, 100], ["1×", "10×", "100×"])
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "Times faster than scikit-learn's fastest solver. Black ticks are goals.", fontsize=10
    )
    figure.savefig(path, dpi=150)


def main(chart_path=None):
    rates = (
        f"{floors.flops(dtype) / 1e9:.0f} GFLOP/s in {dtype}" for dtype in ("float64", "float32")
    )
    print(
        f"This machine reads {floors.bandwidth() / 1e9:.0f} GB/s, fills new arrays at",
        f"{floors.writing_rate() / 1e9:.0f} GB/s, and multiplies at",
        " and ".join(rates),
    )
    header("Shape", "Case", "discrim", "scikit-learn", "Floor", "Ratio", "Goal", "Peak MB")
    ratios, others = {}, {}
    for shape, sizes in SHAPES.items():
        X, y = overlapping(*sizes)
        for method in ("minimum-distance", "lda", "qda"):
            found, times = compare(shape, X, y, method)
            ratios |= found
            others[shape] = times or others.get(shape)
    header("lda predict", *others["pixels"])
    for shape, times in others.items():
        row(
            shape,
            *(
                f"{shown(t)} ({t / times['discrim']:.1f}×)" if i else shown(t)
                for i, t in enumerate(times.values())
            ),
        )
    if chart_path:
        chart(ratios, chart_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
