import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import discrim
from discrim import DataError

from support import blobs, quiet_fit

X, y = blobs(n_classes=4)
EARLY = (y < 2) | (y == 2) & (np.arange(400) < 200)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("lda", {"shrinkage": "auto", "priors": "equal"}),
        ("qda", {"unbiased": False}),
        ("naive-bayes", {}),
        ("least-squares", {"ridge": 2}),
    ],
)
def test_merging_and_updating_equal_one_fit(method, options):
    early = quiet_fit(FRAME[EARLY], y[EARLY], method, **options)
    late = FRAME.loc[~EARLY, list("dcba")], y[~EARLY]
    expected = quiet_fit(X, y, method, **options).scores(X)
    assert_allclose(discrim.merge([early, quiet_fit(*late, method, **options)]).scores(X), expected)
    assert_allclose(discrim.update(early, *late).scores(X), expected)
    assert_allclose(discrim.update(early, [late]).scores(X), expected)


def test_an_update_keeps_what_auto_chose():
    early = discrim.fit(X[EARLY], y[EARLY])
    updated = discrim.update(early, X[~EARLY], y[~EARLY])
    assert updated.settings == early.settings
    temperature = early.policy.probabilities.temperature
    assert updated.policy.probabilities.temperature == pytest.approx(temperature)
    assert_allclose(updated.predict_proba(X).sum(axis=1), 1)


def test_refusals():
    lda, qda = (discrim.fit(FRAME, y, method) for method in ("lda", "qda"))
    assert discrim.merge([lda, qda], "lda").moments.counts.sum() == 800
    for call, words in [
        (lambda: discrim.merge([lda, qda]), "settings differ"),
        (lambda: discrim.merge([lda, qda], "qda"), "only pooled scatter"),
        (
            lambda: discrim.merge([lda, discrim.fit(FRAME.rename(columns={"a": "z"}), y, "lda")]),
            "'a', 'z'",
        ),
        (
            lambda: discrim.merge([lda, discrim.fit(X[:, :3], y, "lda")]),
            "4 features, and the other 3",
        ),
        (lambda: discrim.update(lda.with_priors([1, 2, 3, 4]), X[:1], [9]), "no value for class 9"),
        (lambda: discrim.update(lda, X[:1], ["new"]), "mix the types"),
        (lambda: discrim.update(discrim.from_templates(X[:2]), X, y), "no moments"),
        (lambda: discrim.fit([(X, y)], method="perceptron"), "all its rows"),
    ]:
        with pytest.raises(DataError, match=words):
            call()
