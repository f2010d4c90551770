"""Write the figures of docs/performance.md, and its chart, from the saved results."""

import json
import re

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers import SHAPES
from benchmarks.timing import RESULTS, ratio, shown

DOCS = RESULTS.parents[1] / "docs"
GENERATED = re.compile(r"(<!-- python -m benchmarks.page -->\n).*(<!-- end -->)", re.DOTALL)


def load(name):
    return json.loads((RESULTS / f"{name}.json").read_text("utf-8"))


def figures():
    """The summary of the sweep, the table of the large shapes, and the first call."""
    sweep, first = load("sweep"), load("first_call")
    ratios = np.concatenate(list(sweep["ratios"].values()))
    cells = {}
    for case in load("core"):
        cells.setdefault(case["case"], []).append(
            f"{shown(case['ours'])} ({ratio(case['peer'] / case['ours'])})"
        )
    shapes = [f"{n:,} × {d} {dtype}, {k} classes" for n, d, k, dtype in SHAPES.values()]
    rows = [
        ["", *shapes],
        ["---"] * (1 + len(shapes)),
        *([name, *row] for name, row in cells.items()),
    ]
    return (
        f"Over {len(ratios)} calls on {sweep['count']} cases drawn at random, the median is "
        f"{ratio(np.median(ratios))} the peer's speed, and the range is\n{ratio(ratios.min())} to "
        f"{ratio(ratios.max())}. {np.sum(ratios < 2)} calls are below 2×, "
        f"and {np.sum(ratios < 1)} below 1×.\n\n"
        "On three large shapes, the times and the ratios to scikit-learn's fastest solver are:\n\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in rows)
        + f"\nA first script, which imports, fits `lda` and predicts 200,000 × 16 rows, takes "
        f"{shown(first['ours'])} ({ratio(first['peer'] / first['ours'])}).\n"
    )


def chart():
    """Every ratio of the sweep as a dot, by call, with each call's median."""
    ratios = dict(sorted(load("sweep")["ratios"].items(), key=lambda item: np.median(item[1])))
    figure = Figure(figsize=(8, 0.9 + 0.32 * len(ratios)), layout="constrained")
    ax, rng = figure.subplots(), np.random.default_rng(0)
    for place, values in enumerate(ratios.values()):
        ax.scatter(
            values, place + rng.uniform(-0.22, 0.22, len(values)), 12, "#0072B2", alpha=0.5, lw=0
        )
        ax.plot([np.median(values)] * 2, [place - 0.36, place + 0.36], color="black")
    ax.axvline(1, color="0.5", lw=0.8, zorder=0)
    ax.set(
        xscale="log",
        xlabel="Times faster than the peer. Each dot is a random case, and each bar a median.",
    )
    ax.set_xticks([1, 2, 10, 100], ["1×", "2×", "10×", "100×"])
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def page():
    """docs/performance.md, with its figures as the saved results give them."""
    text = (DOCS / "performance.md").read_text("utf-8")
    return GENERATED.sub(lambda match: match[1] + figures() + match[2], text)


if __name__ == "__main__":
    (DOCS / "performance.md").write_text(page(), "utf-8")
    chart().savefig(DOCS / "images" / "speed.png", dpi=150)
