"""Threads, forks, cold starts and interrupts, each in a process of its own where it must be."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import discrim

from support import blobs

pytestmark = pytest.mark.slow
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or POSIX paths")

DATA = """
import numpy as np, discrim
y = np.arange(400_000) % 3
X = np.random.default_rng(0).normal(size=(len(y), 4)) + 30 * y[:, None]
"""
#: With the kernels in use from the first call.
LARGE = DATA + "from discrim.backends import dispatch; dispatch.LOADING_WORK = 0\n"
#: Compiles one small kernel, as any of them is compiled.
ONE_KERNEL = """
import numpy as np
from discrim.backends.fused import factorize
print(factorize(np.array([5, 7, 5], dtype="{}"))[1].tolist())
"""


def start(*parts, **environment):
    code = "".join(map(textwrap.dedent, parts))
    return subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def output(process):
    try:
        text, _ = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0
    return text.strip()


def test_a_small_fit_loads_nothing_heavy():
    code = """
        import sys, discrim
        assert "numpy" not in sys.modules
        discrim.fit([[0, 1], [1, 0], [5, 6], [7, 5]] * 9, [0, 0, 1, 1] * 9, "lda").predict([[1, 1]])
        heavy = ("numba", "scipy", "sklearn", "matplotlib", "dask", "polars")
        print([name for name in heavy if name in sys.modules])
    """
    assert output(start(code)) == "[]"


def test_many_threads_share_a_model():
    X, y = blobs(20_000)
    expected, model = discrim.fit(X, y, "qda").predict(X), discrim.fit(X, y, "qda")
    with ThreadPoolExecutor(12) as pool:
        shared = pool.map(lambda _: model.predict(X), range(24))
        own = pool.map(lambda _: discrim.fit(X, y, "qda").predict(X), range(12))
    for labels in (*shared, *own):
        assert_array_equal(labels, expected)


@posix
def test_a_fork_after_a_fit():
    code = """
        import os
        discrim.fit(X, y, "lda").predict(X)
        if os.fork() == 0:
            os._exit(int((discrim.fit(X, y, "lda").predict(X) != y).any()))
        print(os.wait()[1])
    """
    assert output(start(LARGE, code)) == "0"


def test_cold_starts_at_once(tmp_path):
    for _ in range(2):
        processes = [
            start(ONE_KERNEL.format(t), NUMBA_CACHE_DIR=str(tmp_path)) for t in ("i8", "i8", "i2")
        ]
        assert [output(process) for process in processes] == ["[0, 1, 0]"] * 3
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


@posix
def test_an_install_with_nowhere_to_cache(tmp_path):
    package = shutil.copytree(
        Path(discrim.__file__).parent,
        tmp_path / "discrim",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file in the folder's place stops even root from writing there.
    (package / "backends" / "fused" / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/home")
    where = f"import discrim; assert discrim.__file__.startswith({str(tmp_path)!r})"
    assert (
        output(start(where, ONE_KERNEL.format("i8"), PYTHONPATH=str(tmp_path), **nowhere))
        == "[0, 1, 0]"
    )
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_file_is_replaced(pattern, tmp_path):
    code = ONE_KERNEL.format("i8")
    output(start(code, NUMBA_CACHE_DIR=str(tmp_path)))
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(b"")
    assert output(start(code, NUMBA_CACHE_DIR=str(tmp_path))) == "[0, 1, 0]"
    assert file.stat().st_size > 0


@posix
def test_a_cache_that_cannot_be_written_in_full(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    for _ in range(2):
        process = start(limit, ONE_KERNEL.format("i8"), NUMBA_CACHE_DIR=str(tmp_path))
        assert output(process) == "[0, 1, 0]"
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize(
    ("setup", "environment"),
    [("", {"NUMBA_DISABLE_JIT": "1"}), ("import sys; sys.modules['numba'] = None", {})],
    ids=["disabled", "missing"],
)
def test_jobs_run_without_numba(setup, environment):
    code = """
        from scipy.sparse import csr_array
        from discrim.backends import fallback
        jobs = [("lda", X), ("qda", X), ("naive-bayes", csr_array(X)), ("perceptron", X[:3000])]
        for method, rows in jobs:
            assert (discrim.fit(rows, y[: rows.shape[0]], method).predict(X[:99]) == y[:99]).all()
        print("numba" in fallback.failure.lower())
    """
    assert output(start(setup, LARGE, code, **environment)) == "True"


def test_blas_is_left_as_it_was_found():
    code = """
        import threading, numpy
        from threadpoolctl import threadpool_info, threadpool_limits
        from discrim.util.threads import serial_blas

        def counts():
            return {library["num_threads"] for library in threadpool_info()}

        def overlap():
            with serial_blas():
                entered.set()
                first_left.wait()
                seen.append(counts())

        def set_own_limit():
            with threadpool_limits(3):
                seen.append(counts())

        seen, entered, first_left = [counts()], threading.Event(), threading.Event()
        second, later = threading.Thread(target=overlap), threading.Thread(target=set_own_limit)
        with serial_blas():
            second.start()
            entered.wait()
        first_left.set()
        second.join()
        seen.append(counts())
        later.start()
        later.join()
        print(seen[0] == seen[2] == counts(), seen[1] <= {1}, seen[3] <= {3})
    """
    assert output(start(code, OPENBLAS_NUM_THREADS="2")) == "True True True"


@posix
@pytest.mark.parametrize("call", ["model.predict(endless)", 'discrim.fit(endless, labels, "lda")'])
def test_ctrl_c_ends_a_call_that_would_run_for_minutes(call):
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(3000, 900))
        model = discrim.fit(X, y[:3000], "rda", pooling=0.5, shrinkage=0.1)
        expected = model.predict(X[:300])
        endless = np.broadcast_to(X[0], (50_000_000, 900))
        labels = np.resize(np.int8([0, 1]), len(endless))
        try:
            print("started", flush=True)
            {call}
        except KeyboardInterrupt:
            print((model.predict(X[:300]) == expected).all())
    """
    process = start(LARGE, code)
    assert process.stdout.readline() == "started\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert output(process) == "True"


def test_numba_is_loaded_once_the_work_has_repaid_it():
    code = """
        import sys
        model = discrim.fit(X, y, "lda")
        first = model.predict(X)
        print("numba" in sys.modules)
        print(all((model.predict(X) == first).all() for _ in range(20)), "numba" in sys.modules)
    """
    assert output(start(DATA, code)).split() == ["False", "True", "True"]
