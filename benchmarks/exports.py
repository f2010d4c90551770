"""Exported models: ONNX beside skl2onnx's graph of the same rule, and the C's time and size."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import discrim
from benchmarks.peers import overlapping
from benchmarks.timing import best_times, header, ratio, row, shown

#: Rows in a batch, features and classes.
BATCHES = [(1, 32, 10), (1_000_000, 8, 2), (1_000_000, 8, 8), (200_000, 32, 10), (20_000, 384, 100)]
#: The method, features and classes. 32 features and 8 classes are typical of a prosthetic hand.
HEADERS = [("lda", 4, 3), ("lda", 32, 8), ("qda", 32, 8), ("flexible", 8, 4)]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]

WRAPPER = """
#include "model.h"
int predict(const REAL *x, REAL *probabilities) { return discrim_predict(x, probabilities); }
"""
TIMER = """
#include <stdio.h>
#include <time.h>
int predict(const REAL *x, REAL *probabilities);
static REAL rows[N_ROWS][N_FEATURES], probabilities[N_CLASSES];
int main(void)
{
    long calls = 0;
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
    clock_t start = clock();
    for (; clock() - start < CLOCKS_PER_SEC / 4; calls += N_ROWS)
        for (int i = 0; i < N_ROWS; i++) predict(rows[i], probabilities);
    printf("%g", (double)(clock() - start) / CLOCKS_PER_SEC / calls);
}
"""


def onnx(folder, batches):
    header("Rows × features, classes", "skl2onnx", "discrim", "Faster (goal: 1)")
    for n, d, n_classes in batches:
        X, y = overlapping(max(n, 5000), d, n_classes, "float32")
        discrim.export(discrim.fit(X[:5000], y[:5000], "lda"), folder / "model.onnx")
        peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X[:5000], y[:5000])
        graphs = [
            to_onnx(peer, X[:1], options={"zipmap": False}).SerializeToString(),
            (folder / "model.onnx").read_bytes(),
        ]
        sessions = map(onnxruntime.InferenceSession, graphs)
        theirs, ours = best_times(*(partial(s.run, None, {"X": X[:n]}) for s in sessions))
        row(f"{n:,} × {d}, {n_classes}", shown(theirs), shown(ours), ratio(theirs / ours))


def c(folder, headers):
    header("Method", "Features, classes", "Type", "A row, gcc -O2", "Cortex-M4 bytes, gcc -Os")
    (folder / "wrapper.c").write_text(WRAPPER)
    (folder / "timer.c").write_text(TIMER)
    run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.PIPE)
    for method, d, n_classes in headers:
        X, y = overlapping(1000, d, n_classes, "float64")
        model = discrim.fit(X, y, method)
        for dtype, real in (("float32", "float"), ("float64", "double")):
            discrim.export(model, folder / "model.h", dtype=dtype)
            sizes = {"REAL": real, "N_ROWS": len(X), "N_FEATURES": d, "N_CLASSES": n_classes}
            macros = [f"-D{name}={value}" for name, value in sizes.items()]
            run(["gcc", "-O2", *macros, "timer.c", "wrapper.c", "-o", "timer", "-lm"])
            seconds = float(run([folder / "timer"], input=X.astype(dtype).tobytes()).stdout)
            row(method, f"{d}, {n_classes}", dtype, shown(seconds), flash_bytes(run, macros))


def flash_bytes(run, macros):
    """The size of the code and its tables, without the C library's exp and float64 arithmetic."""
    if not shutil.which("arm-none-eabi-gcc"):
        return "needs arm-none-eabi-gcc"
    run(["arm-none-eabi-gcc", *CORTEX_M4, *macros, "-c", "wrapper.c"])
    return f"{int(run(['arm-none-eabi-size', 'wrapper.o']).stdout.splitlines()[1].split()[0]):,}"


if __name__ == "__main__":
    is_quick = "quick" in sys.argv
    with tempfile.TemporaryDirectory() as name:
        onnx(Path(name), np.minimum(BATCHES, 100).tolist() if is_quick else BATCHES)
        c(Path(name), HEADERS)
