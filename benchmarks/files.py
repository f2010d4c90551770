"""The commands on CSV files, against a pandas and scikit-learn script.

    python -m benchmarks.files [GIGABYTES] [--seed SEED]

Every run is a new process, timed from start to exit, with its file in the system's cache. The two
sides take turns, and each reports the median after one run that warms the caches. Two tables
have 32 features and 10 classes, and the others' shapes are drawn at random. Then come the peak
memory of fit and predict on a file of GIGABYTES (3 by default), and on one a tenth of that.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.cases import log_uniform
from benchmarks.core import check_agreement

RANDOM_TABLES = 8
DISCRIM = [sys.executable, "-m", "discrim"]

PEER_FIT = """
import pickle, sys
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
table = pd.read_csv(sys.argv[1])
labels = table.pop("label")
with open("peer.pickle", "wb") as file:
    pickle.dump(LinearDiscriminantAnalysis(solver="lsqr").fit(table, labels), file)
"""
PEER_PREDICT = """
import pickle, sys
import pandas as pd
with open("peer.pickle", "rb") as file:
    model = pickle.load(file)
table = pd.read_csv(sys.argv[1])
out = table.pop("label").to_frame()
posterior = model.predict_proba(table)
out["predicted"], out["probability"] = model.classes_[posterior.argmax(1)], posterior.max(1)
out.to_csv("peer.csv", index=False)
"""


def write_table(path: Path, n_bytes: float, d: int = 32, n_classes: int = 10) -> Path:
    """A CSV file of about this size: overlapping Gaussian classes, to five decimals."""
    rng = np.random.default_rng(0)
    means = 0.5 * rng.normal(size=(n_classes, d))
    n = int(min(n_bytes / (8.5 * d + 8), 2e6 / d))
    with path.open("wb") as file:
        while file.tell() < 0.98 * n_bytes:
            y = rng.integers(n_classes, size=n)
            frame = pl.from_numpy(means[y] + rng.normal(size=(n, d)))
            frame = frame.with_columns(label="class " + pl.Series(y).cast(pl.String))
            frame.write_csv(file, include_header=not file.tell(), float_precision=5)
    return path


def run(command: list[str], folder: Path, watch: bool = False) -> tuple[float, float]:
    """The seconds that a command takes and, if it is watched, its peak resident megabytes."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with psutil.Popen(command, cwd=folder, env=env, **quiet) as process:
        while watch and process.poll() is None:
            try:
                peak = max(peak, process.memory_info().rss)
            except psutil.NoSuchProcess:
                break
            time.sleep(0.005)
        _, errors = process.communicate()
    if process.returncode:
        sys.exit(errors.decode())
    return time.perf_counter() - start, peak / 1e6


def fit_command(table: Path, method: str = "lda") -> list[str]:
    """With scikit-learn's divisor, so that the labels can be compared."""
    options = "--label", "label", "-m", method, "--biased", "-o", "model.npz"
    return [*DISCRIM, "fit", str(table), *options]


def predict_command(table: Path) -> list[str]:
    return [*DISCRIM, "predict", "model.npz", str(table), "-o", "out.csv"]


def compare(title: str, ours: list[str], script: str, table: Path, repeats: int) -> None:
    """Print one row of the table of times."""
    commands = (ours, [sys.executable, "-c", script, str(table)])
    times = [[run(command, table.parent)[0] for command in commands] for _ in range(repeats + 1)]
    discrim, peer = map(statistics.median, zip(*times[1:], strict=True))
    print(f"| {title} | {discrim:.2f} s | {peer:.2f} s | {peer / discrim:.1f}× |", flush=True)


def compare_both(name: str, table: Path, repeats: int) -> None:
    """Print the rows of `fit` and `predict`, and check that both sides gave the same labels."""
    compare(f"`fit -m lda`, {name}", fit_command(table), PEER_FIT, table, repeats)
    compare(f"`predict`, {name}", predict_command(table), PEER_PREDICT, table, repeats)
    outputs = (pl.read_csv(table.with_name(file)) for file in ("out.csv", "peer.csv"))
    check_agreement(*(output["predicted"].to_numpy() for output in outputs))


def compare_all(folder: Path, seed: int) -> None:
    small, large = write_table(folder / "small.csv", 5e4), write_table(folder / "large.csv", 2.5e8)
    print("| Command | discrim | pandas and scikit-learn | Ratio |\n| --- | --- | --- | --- |")
    compare_both("50 kB", small, 7)
    compare_both("250 MB", large, 3)
    large.unlink()
    rng = np.random.default_rng(seed)
    for _ in range(RANDOM_TABLES):
        d, n_classes = log_uniform(rng, 1, 2000), log_uniform(rng, 2, 1000)
        n = log_uniform(rng, 3 * (d + n_classes), min(3e7 / d, 5e7 / n_classes, 5e6))
        table = write_table(folder / "random.csv", n * (8.5 * d + 8), d, n_classes)
        compare_both(f"{n:,} × {d:,}, {n_classes:,} classes", table, 1)


def measure_memory(folder: Path, gigabytes: float) -> None:
    print("\n| File | `fit` (auto) | `fit -m lda` | `predict` |\n| --- | --- | --- | --- |")
    for n_bytes in (gigabytes * 1e8, gigabytes * 1e9):
        table = write_table(folder / "huge.csv", n_bytes)
        commands = (fit_command(table, "auto"), fit_command(table), predict_command(table))
        results = [run(command, folder, watch=True) for command in commands]
        cells = " | ".join(f"{peak:.0f} MB, {seconds:.1f} s" for seconds, peak in results)
        print(f"| {table.stat().st_size / 1e9:.2f} GB | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gigabytes", nargs="?", type=float, default=3, help="0 skips this part")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_all(Path(folder), given.seed)
        if given.gigabytes:
            measure_memory(Path(folder), given.gigabytes)


if __name__ == "__main__":
    main()
