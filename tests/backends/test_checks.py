"""What is refused before a kernel can trust it, and the limits of float64."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import discrim
from discrim.backends import compiled, sparse
from discrim.backends.outputs import Output
from discrim.backends.sums import AccumulationInput
from discrim.data.matrix import as_matrix

from support import blobs

X, y = blobs()


@pytest.mark.parametrize("code", [-1, 3])
def test_a_class_code_out_of_range(code):
    codes = np.where(np.arange(len(y)) == 7, code, y).astype(np.int32)
    for call in (
        lambda: compiled.accumulate(AccumulationInput(as_matrix(X), codes, None, X[:3], "pooled")),
        lambda: sparse.accumulate(
            AccumulationInput(as_matrix(csr_array(X)), codes, None, X[:3], "diagonal")
        ),
        lambda: compiled.new_learner(X, codes, np.ones((3, 5)), X[0], X[1], (1.0, 1.0)),
        lambda: compiled.renumber(codes, np.int32([2, 1, 0])),
    ):
        with pytest.raises(IndexError, match=f"class code {code} "):
            call()


def test_too_few_class_codes():
    with pytest.raises(IndexError, match="299 class codes"):
        compiled.accumulate(
            AccumulationInput(as_matrix(X), y[1:].astype(np.int32), None, X[:3], "pooled")
        )


@pytest.mark.parametrize("used", [[0, 1, 2, 4], [-1, 0, 1, 2], [3, 2, 1, 0]])
def test_used_columns_out_of_range_or_order(used):
    rule = replace(discrim.fit(X, y, "qda").classifier.decision_rule, used=np.array(used))
    with pytest.raises(IndexError, match="used column"):
        compiled.score(rule, as_matrix(X), slice(0, 50), Output.SCORES)


@pytest.mark.parametrize(("module", "container"), [(compiled, np.asarray), (sparse, csr_array)])
def test_rows_of_another_width_than_the_rule(module, container):
    rule = discrim.fit(X[:, :3], y, "lda").classifier.decision_rule
    with pytest.raises(IndexError, match="4 features"):
        module.score(rule, as_matrix(container(X)), slice(0, 50), Output.SCORES)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
def test_tiny_weights_give_the_right_means_or_are_refused(method):
    model = discrim.fit(X, y, method, sample_weight=np.full(len(y), 1e-300))
    assert_allclose(model.means, [X[y == k].mean(axis=0) for k in range(3)])
    for weights in (np.full(len(y), 1e-320), np.where(y == 1, 1e-320, 1)):
        with pytest.raises(discrim.DataError, match="weights of a class sum to 1e-318"):
            discrim.fit(X, y, method, sample_weight=weights)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("weight", [None, 1e-6])
def test_a_value_just_past_the_limit_is_not_fitted(container, weight):
    rows, weights = X.copy(), weight and np.full(len(y), weight)
    rows[211, 2] = -2e150
    with pytest.raises(discrim.DataError, match="too large a value.*row 211, column 2"):
        discrim.fit(container(rows), y, "diagonal", sample_weight=weights)


@pytest.mark.usefixtures("backend")
def test_values_just_inside_the_limit_are_fitted():
    rows = X * (9e149 / np.abs(X).max())
    assert_array_equal(
        discrim.fit(rows, y, "lda").predict(rows), discrim.fit(X, y, "lda").predict(X)
    )
