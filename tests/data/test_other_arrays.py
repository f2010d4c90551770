"""Sparse matrices, and arrays that live on a device, against NumPy arrays of the same values."""

import tracemalloc

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import discrim
from discrim.backends import gpu_float16
from discrim.backends.outputs import Output
from discrim.data.matrix import Matrix
from discrim.rules.base import LinearRule
from discrim.util.arrays import to_host

from support import blobs, quiet_fit

X, y = blobs(d=9)
THIN = np.where(np.abs(X) > 1.2, X, 0)
THIN[:, 0], THIN[:, 1], THIN[:, 2] = 0, 0.7, X[:, 2] + 1e7
ON_SPARSE = ["minimum-distance", "isotropic", "diagonal", "naive-bayes", "perceptron"]


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("method", [*ON_SPARSE, "lda", "qda", "least-squares", "auto"])
def test_sparse_equals_dense(container, method):
    rows = THIN[:, 3:] if method == "perceptron" else THIN
    options = (
        {"max_epochs": 20} if method == "perceptron" else {"sample_weight": np.arange(300) % 4 / 2}
    )
    ours, dense = (quiet_fit(values, y, method, **options) for values in (container(rows), rows))
    assert ours.notes == dense.notes
    assert_allclose(ours.scores(container(rows)), dense.scores(rows), atol=1e-6)
    assert_array_equal(ours.predict(container(rows)), ours.predict(rows))
    assert_array_equal(ours.classify(container(rows)).label, ours.predict(rows))


@pytest.mark.parametrize(
    ("method", "options"),
    [*((m, {}) for m in ON_SPARSE), ("minimum-distance", {"metric": "cosine"})],
)
def test_sparse_is_never_made_dense(method, options):
    labels = np.arange(5000) % 2
    rows = sparse.hstack(
        [sparse.random_array((5000, 50_000), density=2e-4, rng=0), 9.0 * np.eye(2)[labels]],
        format="csr",
    )
    quiet_fit(rows[:9], labels[:9], method, **options)
    tracemalloc.start()
    model = quiet_fit(rows, labels, method, **options)
    rows.data[0] = np.nan
    predicted = model.classify(rows).label
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
    assert_array_equal(predicted[1:], labels[1:])


def test_a_bad_stored_value_is_named():
    rows = THIN.copy()
    rows[17, 4] = np.nan
    for call in (
        quiet_fit(THIN, y, "diagonal").predict,
        lambda rows: discrim.fit(rows, y, "diagonal"),
    ):
        with pytest.raises(discrim.DataError, match="row 17, column 4"):
            call(sparse.csr_array(rows))


def malformed(container, part, position, value):
    """A sparse matrix with one entry of an index array replaced."""
    rows = container(X)
    getattr(rows, part)[position] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (malformed(sparse.csr_array, "indices", 8, 9), "value 8 has the column index 9"),
        (malformed(sparse.csr_matrix, "indices", 0, -1), "column index -1"),
        (malformed(sparse.csr_array, "indices", -1, 2**30), "column index 1073741824"),
        (malformed(sparse.csc_array, "indices", 3, 300), "row index 300"),
        (malformed(sparse.bsr_array, "indices", 0, 9), "column index 9"),
        (malformed(sparse.coo_array, "row", 3, 300), "row index 300"),
        (malformed(sparse.csr_array, "indptr", 5, 10**6), "indptr"),
        (malformed(sparse.csr_array, "indptr", 0, -4), "indptr"),
        (malformed(sparse.csr_array, "indptr", -1, 10**6), "indptr"),
        (malformed(sparse.csc_array, "indptr", -1, 0), "indptr"),
    ],
)
def test_a_malformed_sparse_matrix_is_refused(rows, words):
    model = discrim.fit(X, y, "diagonal")
    for call in (model.predict, model.classify, lambda rows: discrim.fit(rows, y, "perceptron")):
        with pytest.raises(discrim.DataError, match=words):
            call(rows)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_jax_arrays_are_scored_in_float64(method, dtype):
    jnp = pytest.importorskip("jax.numpy")
    rows, weights = jnp.asarray(10 * X).astype(dtype), np.arange(300) % 3
    host = np.asarray(rows, np.float64)
    model = discrim.fit(rows, jnp.asarray(y), method, sample_weight=jnp.asarray(weights))
    expected = discrim.fit(host, y, method, sample_weight=weights)
    assert_allclose(model.predict_proba(rows), expected.predict_proba(host), atol=1e-12)
    assert_array_equal(model.predict(rows), expected.predict(host))


def test_a_device_without_float64_is_read_on_the_host():
    host = X.astype(np.float32)
    rows = strict.asarray(host, device=strict.Device("no_float64"))
    assert_allclose(
        discrim.fit(rows, y, "qda").scores(rows), discrim.fit(host, y, "qda").scores(host)
    )


@pytest.fixture(params=["strict", "torch", "torch-cuda", "cupy"])
def place(request):
    """Moves a NumPy array to a device."""
    if request.param == "strict":
        return strict.asarray
    module = pytest.importorskip(request.param.partition("-")[0])
    if request.param == "torch-cuda":
        if not module.cuda.is_available():
            pytest.skip("there is no GPU")
        return lambda values: module.asarray(values, device="cuda")
    return module.asarray


@pytest.mark.parametrize(
    ("method", "options"),
    [(m, {}) for m in ("lda", "qda", "naive-bayes", "auto", "least-squares", "perceptron")]
    + [("minimum-distance", {"metric": m}) for m in ("chebyshev", "cosine")],
)
@pytest.mark.parametrize(
    "rows",
    [X.astype("f4"), np.c_[X, np.ones(300)], blobs(100, 320)[0]],
    ids=["float32", "constant", "wide"],
)
def test_results_stay_on_the_device(place, method, options, rows):
    if method == "auto" and rows.shape[1] > 300:
        method, options = "rda", {"pooling": 0.5, "shrinkage": 0.5}
    there = place(rows)
    ours, host = (
        quiet_fit(there, place(y), method, **options),
        quiet_fit(rows, y, method, **options),
    )
    names = ["predict", "scores", "transform", *["distances"] * host.classifier.has("distances")]
    for name in names + ["predict_proba", "predict_log_proba", "log_density"] * bool(
        host.classifier.has("probabilities")
    ):
        result = getattr(ours, name)(there)
        assert (type(result), result.device) == (type(there), there.device)
        assert_allclose(to_host(result), getattr(host, name)(rows), atol=1e-7, err_msg=name)


def test_ties_text_labels_weights_and_bad_cells_on_a_device(place):
    assert_array_equal(
        to_host(discrim.from_gaussians([0, 2], 1).predict(place(np.array([[1.0], [3.0]])))), [0, 1]
    )
    texts, weights = np.array(list("abc"))[y], np.arange(300.0) % 3
    model = discrim.fit(place(X), texts, "qda", sample_weight=place(weights))
    assert_array_equal(
        model.predict(place(X)), discrim.fit(X, texts, "qda", sample_weight=weights).predict(X)
    )
    with pytest.raises(discrim.DataError, match="row 0, column 0"):
        model.predict(place(X * np.nan))


@pytest.mark.parametrize("method", ["lda", "qda", "least-squares"])
@pytest.mark.parametrize(
    ("unit", "shift", "dtype"), [(1, 0, "f4"), (1e-9, 0, "f4"), (1, 1.7e9, "f8"), (30, 999, "i4")]
)
@pytest.mark.parametrize("library", ["numpy", "torch", "cupy"])
def test_a_float16_first_pass_changes_no_label(method, unit, shift, dtype, library):
    module = pytest.importorskip(library)
    rows, labels = blobs(1500, 20, 4, apart=0.3)
    rows[:30] *= 1e5
    rows = (np.c_[rows, np.ones(len(rows))] * unit + shift).astype(dtype)
    model, there = quiet_fit(rows[30:], labels[30:], method), module.asarray(rows)
    if library == "torch" and module.cuda.is_available():
        there = there.cuda()
    assert gpu_float16.can_score(model.classifier.decision_rule)
    found = gpu_float16.score(
        model.classifier.decision_rule, Matrix(there), slice(None), Output.LABELS
    )
    assert_array_equal(to_host(found.best), model.predict(rows))
    assert_array_equal(to_host(model.predict(there)), model.predict(rows))


def test_labels_hold_where_pytorch_would_sum_in_float16():
    torch = pytest.importorskip("torch")

    class ReducedPrecisionSums(torch.overrides.TorchFunctionMode):
        """What PyTorch's defaults allow on a GPU: a float16 product's partial sums are float16."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function.__name__.strip("_") in ("matmul", "mm") and result.dtype == torch.float16:
                left, right = args
                return sum(left[:, j, None] * right[j] for j in range(len(right)))
            return result

    # The scores are 4096 and 3000, but a float16 sum of ones stops growing at 2048.
    d = 4096
    rule = LinearRule(np.zeros(d), np.c_[np.ones(d), np.zeros(d)], np.array([0, 3000.0]))
    rows = np.ones((2, d), np.float32)
    with ReducedPrecisionSums():
        found = gpu_float16.score(rule, Matrix(torch.asarray(rows)), slice(None), Output.LABELS)
    assert found.best.tolist() == [0, 0]
