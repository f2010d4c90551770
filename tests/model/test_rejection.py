import numpy as np
import pytest
from numpy.testing import assert_array_equal

from discrim.model.classifier import Rejection

from support import blobs, quiet_fit


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("limits", [(0.05, None), (None, 2.5), (0.2, 2.0), (1e-300, np.inf)])
@pytest.mark.parametrize("method", ["minimum-distance", "naive-bayes", "lda", "qda"])
def test_the_rules_reject_what_classify_rejects(method, limits):
    (X, y), (reject, max_distance) = blobs(), limits
    X[:, 1] = 7
    model = quiet_fit(X, y, method, calibrate=method not in ("lda", "qda"))
    model = model.with_priors([1, 0, 2]) if method == "qda" else model
    X += np.random.default_rng(1).normal(0, 0.5, X.shape)
    found = Rejection.of(model.classifier, reject, max_distance).rejects(model.design_matrix(X))
    expected = model.classify(X, reject, max_distance=max_distance).status == "rejected"
    assert expected.any() == (max_distance != np.inf)
    assert_array_equal(found, expected)
