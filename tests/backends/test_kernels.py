"""Every kernel against NumPy or SciPy, with each of its arrays next to a guard page.

Kernels check no index, so a stray access would usually go unseen. Here it ends the process with a
segmentation fault. `test_widths.py` runs this file again at each vector width.
"""

import ctypes
import mmap
import os
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import discrim
from discrim.backends import compiled, dispatch
from discrim.backends.fused import compiler, learners, scores
from discrim.backends.portable_perceptron import PortableLearner
from discrim.data.matrix import as_matrix

from support import blobs, oracle_posterior, quiet_fit

NO_ACCESS = 0


def guarded_bytes(n_bytes, side):
    """Bytes that touch an inaccessible page at their "start" or their "end"."""
    page = mmap.PAGESIZE
    inner = compiler.round_up(n_bytes, page)
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner) if os.name == "posix" else ():
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), NO_ACCESS) == 0
    start = page if side == "start" else page + inner - n_bytes
    return memory[start:][:n_bytes]


def call_guarded(kernel, arguments, side):
    """Call a kernel on guarded copies of its arrays' allocations, and copy its writes back."""
    copies, written = {}, {}

    def relocate(argument):
        if isinstance(argument, tuple):
            return type(argument)._make(map(relocate, argument))
        owner = argument
        while getattr(owner, "base", None) is not None:
            owner = owner.base
        if not (isinstance(owner, np.ndarray) and owner.flags.owndata):
            return argument
        if id(owner) not in copies:
            copies[id(owner)] = guarded_bytes(owner.nbytes, side)
            ctypes.memmove(copies[id(owner)].ctypes.data, owner.ctypes.data, owner.nbytes)
        offset = argument.ctypes.data - owner.ctypes.data if argument.size else 0
        view = np.ndarray(
            argument.shape, argument.dtype, copies[id(owner)], offset, argument.strides
        )
        view.flags.writeable = argument.flags.writeable
        if argument.flags.writeable:
            written[id(owner)] = owner
        return view

    result = kernel(*map(relocate, arguments))
    for key, owner in written.items():
        ctypes.memmove(owner.ctypes.data, copies[key].ctypes.data, owner.nbytes)
    return result


@pytest.fixture(params=["end", "start"], autouse=True)
def side(request, monkeypatch):
    """Send every pass to the kernels, on one thread, with guarded inputs, outputs and scratch."""
    compile_kernel, called = compiler._compiled, []

    def guarded(function, dtypes):
        called.append(function)
        kernel = compile_kernel(function, dtypes)
        return lambda *arguments: call_guarded(kernel, arguments, request.param)

    def zeros_without_slack(size, dtype=np.float64):
        return np.zeros(size, dtype)

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(dispatch, "FUSED_WORK", 0)
    monkeypatch.setattr(dispatch, "FUSED_WORK_FOR_LABELS", 0)
    monkeypatch.setattr(compiler, "_compiled", guarded)
    monkeypatch.setattr(compiler, "_scratch", compiler._scratch.__wrapped__)
    for name, module in list(sys.modules.items()):
        if name.startswith("discrim.") and hasattr(module, "aligned_zeros"):
            monkeypatch.setattr(module, "aligned_zeros", zeros_without_slack)
    yield request.param
    assert called


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("n", "d", "n_classes"),
    [(21, 1, 2), (32, 8, 4), (43, 13, 7), (41, 16, 9), (99, 61, 2), (9, 2, 37), (99, 75, 5)],
)
def test_gaussian_fits_and_posteriors(n, d, n_classes, order):
    X, y = blobs(n, d, n_classes, apart=1 / d)
    X = X.copy(order)
    for method in ("lda", "qda", "naive-bayes"):
        model, expected = quiet_fit(X, y, method), oracle_posterior(X, y, method)
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)
        assert_allclose(model.predict_proba(X, dtype="float32"), expected, atol=1e-3)
        assert_array_equal(model.predict(X), expected.argmax(axis=1))
        assert_array_equal(model.classify(X).label, expected.argmax(axis=1))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("d", "n_classes"), [(3, 5), (61, 37), (49, 2)])
def test_labels_in_every_precision(d, n_classes, dtype, monkeypatch):
    monkeypatch.setattr(scores, "INT16_SPEEDUP", 2.0)
    rng = np.random.default_rng(d)
    means, X = rng.normal(size=(n_classes, d)), rng.normal(size=(1001, d)).astype(dtype)
    model, expected = discrim.from_templates(means), cdist(X, means).argmin(axis=1)
    for rows in (X, np.asfortranarray(X)):
        assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize(("metric", "name"), [("manhattan", "cityblock"), ("chebyshev",) * 2])
def test_distances(metric, name):
    X, y = blobs(27, 9, 5)
    model = discrim.fit(X, y, "minimum-distance", metric=metric)
    assert_allclose(model.distances(X), cdist(X, model.means, name), atol=1e-12)


@pytest.mark.parametrize("n", [5, 19, 67])
def test_row_major_results(n):
    rng = np.random.default_rng(n)
    means, X = rng.normal(size=(131, 3)), rng.normal(size=(n, 3))
    expected = log_softmax(-0.5 * cdist(X, means, "sqeuclidean"), axis=1)
    assert_allclose(discrim.from_gaussians(means, np.eye(3)).predict_log_proba(X), expected, 1e-11)


def test_weighted_sums():
    X, y = blobs(111, 11)
    weights = np.random.default_rng(1).choice([0, 0.5, 2.25], len(y))
    expected = [np.average(X[y == k], axis=0, weights=weights[y == k]) for k in range(3)]
    assert_allclose(discrim.Moments.of(X, y, weights).means, expected)


@pytest.mark.parametrize("n_classes", [2, 3, 9, 17, 41])
@pytest.mark.parametrize("method", ["diagonal", "naive-bayes"])
def test_sparse_fits_and_posteriors(method, n_classes):
    X, y = blobs(43, 12, n_classes, apart=0.3)
    X[np.abs(X) < 0.7] = X[0] = X[-1] = 0
    model, expected = quiet_fit(csr_array(X), y, method), oracle_posterior(X, y, method)
    assert_allclose(model.predict_proba(csr_array(X)), expected, atol=1e-9)
    assert_array_equal(model.predict(csr_array(X)), expected.argmax(axis=1))


@pytest.mark.parametrize("container", [np.ascontiguousarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize(("d", "n_classes"), [(3, 2), (13, 3), (77, 19)])
def test_perceptron_epochs(d, n_classes, container):
    X, y = blobs(20, d, n_classes, apart=0.2)
    X[np.abs(X) < 0.5] = 0
    start = np.random.default_rng(0).normal(size=(n_classes, d + 1))
    arguments = container(X), y.astype(np.int32), start, X.mean(0), 1 / X.std(0), (0.5, 2.0)
    ours, reference = learners.new_learner(*arguments), PortableLearner(*arguments)
    for first, stride in ((0, 1), (5, 7), (len(y) - 1, len(y) - 1)):
        assert ours.epoch(first, stride) == reference.epoch(first, stride)
    for found, expected in zip(ours.weights(True), reference.weights(True), strict=True):
        assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(("n", "n_classes"), [(1, 2), (37, 3), (64, 9)])
def test_softmax(n, n_classes):
    given = np.random.default_rng(n).normal(1e4, 20, (n, n_classes))
    assert_allclose(compiled.softmax(given.copy()), softmax(given, axis=1), 1e-12)


@pytest.mark.parametrize("shape", [(3, 2), (64, 8), (131, 13)])
def test_columns_copied_into_rows(shape):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=shape))
    assert_array_equal(compiled.row_major(as_matrix(X)), X)


def test_a_data_frame_is_gathered(side):
    X = np.random.default_rng(0).normal(size=(110_003, 5))
    columns = {name: guarded_bytes(8 * len(X), side).view(np.float64) for name in "abcde"}
    for column, values in zip(columns.values(), X.T, strict=True):
        column[:] = values
    assert_array_equal(compiled.read(as_matrix(pl.DataFrame(columns)), slice(0, len(X))), X)


def test_labels_are_factorized():
    labels = np.array(["ccc", "a", "bb"])[np.random.default_rng(0).integers(3, size=101)]
    first, codes = compiled.factorize(labels)
    assert_array_equal(labels[first][codes], labels)
    assert_array_equal(compiled.renumber(codes.copy(), np.int32([2, 1, 0])), 2 - codes)
