"""skl2onnx converts pipelines that end in our estimators, with nothing to register."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import discrim
from discrim import estimators

from runtimes import onnx_session
from support import blobs

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


@pytest.mark.parametrize("name", estimators.__all__)
def test_a_pipeline_converts(name):
    X, y = blobs(30)
    X, y = X.astype(np.float32), np.array(["a", "b", "c"])[y]
    pipeline = make_pipeline(StandardScaler(), getattr(discrim, name)()).fit(X, y)
    session = onnx_session(to_onnx(pipeline, X[:1]).SerializeToString())
    labels, values = session.run(["label", "probabilities"], {"X": X})
    assert labels.tolist() == pipeline.predict(X).tolist()
    answer = getattr(pipeline, "predict_proba", None) or pipeline.decision_function
    np.testing.assert_allclose(values, answer(X), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("opset", [13, None])
def test_an_estimator_converts_alone_in_float64(opset):
    X, y = blobs(30)
    estimator = discrim.QuadraticDiscriminant().fit(X, y)
    written = to_onnx(estimator, X[:1], options={"zipmap": False}, target_opset=opset)
    labels, probabilities = onnx_session(written.SerializeToString()).run(None, {"X": X})
    assert labels.tolist() == estimator.predict(X).tolist()
    np.testing.assert_allclose(probabilities, estimator.predict_proba(X), rtol=0, atol=1e-9)


def test_an_option_that_would_change_the_outputs_is_refused():
    X, y = blobs(30)
    with pytest.raises(discrim.DataError, match="raw_scores"):
        to_onnx(discrim.LinearDiscriminant().fit(X, y), X[:1], options={"raw_scores": True})
