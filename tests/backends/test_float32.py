"""Results that are computed and returned in float32."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrim

from support import blobs, quiet_fit

OUTPUTS = ["predict_proba", "predict_log_proba", "scores", "distances", "transform"]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(("d", "n_classes"), [(5, 3), (60, 2), (12, 11)])
@pytest.mark.parametrize("method", ["lda", "qda", "auto"])
def test_float32_is_float64_to_its_own_precision(method, d, n_classes, offset):
    X, y = blobs(130, d, n_classes, apart=0.7)
    X += offset
    model = quiet_fit(X, y, method)
    for name in OUTPUTS:
        found, expected = getattr(model, name)(X, dtype="float32"), getattr(model, name)(X)
        assert found.dtype == np.float32
        assert_allclose(found, expected, rtol=2e-4, atol=2e-4, err_msg=name)


@pytest.mark.usefixtures("backend")
def test_the_label_has_the_greatest_probability_at_near_ties():
    model = discrim.from_gaussians([[0, 0], [2, 2], [9, 0]], 1)
    rows = 1 + 1e-7 * np.random.default_rng(0).normal(size=(500, 2))
    found = model.predict_proba(rows, dtype=np.float32)
    assert_array_equal(found[np.arange(500), model.predict(rows)], found.max(axis=1))


@pytest.mark.usefixtures("backend")
def test_rows_beyond_the_range_of_float32_keep_their_posterior():
    model = discrim.from_gaussians([[0, 0], [2, 2]], [1, 2])
    assert_array_equal(model.predict_proba(np.full((9, 2), 1e60), dtype="f4"), [[0, 1]] * 9)
    with pytest.raises(discrim.DataError, match="missing value"):
        model.transform(np.full((9, 2), np.nan), dtype="f4")


@pytest.mark.parametrize("dtype", ["float16", int, "single precision"])
def test_other_types_are_refused(dtype):
    with pytest.raises(discrim.DataError, match="dtype must be"):
        discrim.from_gaussians([0, 1], 1).scores([[0]], dtype=dtype)
