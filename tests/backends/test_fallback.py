"""Each pass gives the same answer when its kernel fails in the middle of a job."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import discrim
from discrim.backends import compiled, dispatch, fallback
from discrim.backends.fused import compiler
from discrim.data.matrix import as_matrix

from support import blobs, oracle_posterior

X, y = blobs(4000, 5, apart=0.5)


@pytest.fixture(autouse=True)
def failing_compiler(monkeypatch):
    def fail(function, dtypes):
        raise RuntimeError("no code for this processor")

    monkeypatch.setattr(compiler, "_compiled", fail)
    monkeypatch.setattr(dispatch, "FUSED_WORK", 0)
    monkeypatch.setattr(fallback, "failure", None)
    yield
    assert "no code for this processor" in fallback.failure


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("first_call", ["fit", "predict", "predict_proba", "classify"])
def test_fitting_and_scoring(container, first_call, caplog):
    rows, expected = container(X), oracle_posterior(X, y, "naive-bayes")
    model = discrim.fit(rows, y, "naive-bayes")
    if first_call != "fit":
        fallback.failure = None
        caplog.clear()
    if first_call == "predict":
        assert_array_equal(model.predict(rows), expected.argmax(axis=1))
    elif first_call == "classify":
        assert_array_equal(model.classify(rows).label, expected.argmax(axis=1))
    assert_allclose(model.predict_proba(rows), expected, atol=1e-12)
    assert "using NumPy" in caplog.text


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_the_perceptron_separates_separable_classes(container):
    rows, labels = blobs(50, 4, apart=20)
    center, scales = rows.mean(axis=0), 1 / rows.std(axis=0)
    learner = compiled.new_learner(
        container(rows), labels.astype(np.int32), np.zeros((3, 5)), center, scales, (1.0, 1.0)
    )
    errors = [learner.epoch(3, 7) for _ in range(20)]
    weights, biases = learner.weights(False)
    assert errors[0] > errors[-1] == 0
    assert_array_equal(((rows - center) @ weights + biases).argmax(axis=1), labels)


def test_columns_copied_into_rows():
    rows = compiled.row_major(as_matrix(np.asfortranarray(X)))
    assert rows.flags.c_contiguous
    assert_array_equal(rows, X)
