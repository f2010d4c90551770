"""A newcomer's first script, as a whole process: with no kernel compiled yet."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.timing import header, ratio, row, save, shown

SCRIPT = """
import numpy as np
{imports}
y = np.arange(200_000) % 5
X = np.random.default_rng(0).standard_normal((len(y), 16)) + y[:, None]
assert np.mean({fit}.predict(X) == y) > 0.9
"""
OURS = SCRIPT.format(imports="import discrim", fit='discrim.fit(X, y, "lda")')
PEER = SCRIPT.format(
    imports="from sklearn.discriminant_analysis import LinearDiscriminantAnalysis",
    fit='LinearDiscriminantAnalysis("lsqr").fit(X, y)',
)


def run(script):
    """The time of a process whose cache of kernels is empty."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", script], check=True, env=environment)
        return time.perf_counter() - start


def main():
    ours, peer = (min(run(script) for _ in range(5)) for script in (OURS, PEER))
    header("Import, lda fit and predict on 200,000 × 16", "scikit-learn", "Ratio")
    row(shown(ours), shown(peer), ratio(peer / ours))
    save("first_call", {"ours": ours, "peer": peer})


if __name__ == "__main__":
    main()
