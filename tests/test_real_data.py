"""Published and independently computed results on real tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import discrim

from support import data_file, mass, quiet_fit, table


def errors(model, X, y):
    return int(np.sum(model.predict(X) != y))


def prepared(reference, file):
    frame = pd.read_csv(data_file(f"tables/{file}"))
    if reference["name"] == "penguins_all_columns":
        frame = pd.get_dummies(frame.dropna(), columns=["island", "sex"], prefix_sep="")
    frame = frame[[*reference["features"], "label"]].dropna()
    return frame[reference["features"]], frame["label"]


ANSWERED = [(name, m) for name in ("vowel", "satellite", "penguins") for m in ("lda", "qda")]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(
    ("name", "method"), [*ANSWERED, ("digits_nonconstant", "lda"), ("penguins_all_columns", "lda")]
)
def test_posteriors_match_mass(name, method):
    reference = mass(name)
    X, y = prepared(reference, reference["train_file"])
    model = discrim.fit(X, y, method)
    order = [list(map(str, model.classes)).index(label) for label in reference["classes"]]
    posterior = model.predict_proba(prepared(reference, reference["posterior_file"])[0][:50])
    assert_allclose(posterior[:, order], reference[method]["posterior_first50"], atol=1e-8, rtol=0)
    assert errors(model, X, y) == reference[method]["train"]["errors"]
    if method == "lda":
        assert_allclose(abs(model.canonical.axes), np.abs(reference[method]["scaling"]), atol=1e-8)


@pytest.mark.parametrize(
    ("method", "expected"), [("least-squares", [252, 308]), ("lda", [167, 257]), ("qda", [6, 244])]
)
def test_vowel_errors(method, expected):
    train, test = table("vowel_train")[:2], table("vowel_test")[:2]
    model = quiet_fit(*train, method)
    assert [errors(model, *train), errors(model, *test)] == expected


def test_vowel_errors_by_rank():
    train, test = table("vowel_train")[:2], table("vowel_test")[:2]
    found = [errors(discrim.fit(*train, "lda", rank=rank), *test) for rank in range(1, 11)]
    assert found == [323, 227, 229, 236, 238, 256, 256, 257, 255, 257]


def test_iris():
    X, y, _ = table("iris")
    model = discrim.fit(X, y, "lda")
    assert (np.flatnonzero(model.predict(X) != y) + 1).tolist() == [71, 84, 134]
    assert model.predict_proba(X)[70, 1] == pytest.approx(0.2532, abs=5e-5)
    biased = discrim.fit(X, y, "lda", unbiased=False)
    assert biased.predict_proba(X)[70, 1] == pytest.approx(0.2491, abs=5e-5)


def test_khan():
    train, test = table("khan_train")[:2], table("khan_test")[:2]
    with pytest.warns(discrim.DataWarning, match="Found 2 stray values"):
        assert errors(discrim.fit(*train, "lda", shrinkage="auto"), *test) == 0
    assert errors(quiet_fit(*train, "lda"), *test) == 0
    centroids = quiet_fit(*train, "shrunken-centroids", threshold=4.34)
    assert np.count_nonzero(np.ptp(centroids.means, axis=0)) == 43
    assert errors(centroids, *test) == 0
