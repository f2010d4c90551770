"""Leave-one-out equals refitting without the row, with the priors of the whole data."""

import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array

import discrim
from discrim.evaluation.held_out import CrossValidator

from support import GAUSSIAN, blobs, mass, quiet_fit, table

CLOSED = [
    *((method, {}) for method in GAUSSIAN),
    ("lda", {"unbiased": False}),
    ("qda", {"unbiased": False}),
    ("naive-bayes", {"unbiased": False}),
    ("least-squares", {}),
    ("least-squares", {"ridge": 3.0}),
    *(
        ("minimum-distance", {"metric": metric})
        for metric in ("euclidean", "mahalanobis", "manhattan", "chebyshev", "cosine")
    ),
    ("minimum-distance", {"metric": lambda a, b: np.abs(a - b).sum() ** 0.5}),
]
REFITTED = [
    ("lda", {"shrinkage": "auto"}),
    ("lda", {"rank": 1}),
    ("rda", {"pooling": 0.5, "shrinkage": 0.1}),
    ("shrunken-centroids", {}),
]


def quietly(X, y, method, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", discrim.DataWarning)
        return discrim.leave_one_out(X, y, method, **options)


def assert_equals_refits(X, y, method, weights=None, rows=None, atol=1e-8, **options):
    result = quietly(X, y, method, sample_weight=weights, **options)
    shares = {k: (y == k) @ (np.ones(len(y)) if weights is None else weights) for k in set(y)}
    for i in range(len(y)) if rows is None else rows:
        others = np.arange(len(y)) != i
        given = {"sample_weight": None if weights is None else weights[others], **options}
        if method not in ("minimum-distance", "least-squares", "perceptron"):
            given["priors"] = {k: shares[k] for k in set(y[others])}
        model = quiet_fit(X[others], y[others], method, **given)
        assert result.predicted[i] == model.predict(X[[i]])[0]
        assert (result.posterior is None) == (not model.classifier.has("probabilities"))
        if model.classifier.has("probabilities"):
            ours = result.posterior[i, np.isin(result.classes, model.classes)]
            np.testing.assert_allclose(ours, model.predict_proba(X[[i]])[0], atol=atol)
            assert result.posterior[i].sum() == pytest.approx(1)


def uneven(seed=0):
    X, y = blobs(12, 3, seed=seed, apart=0.7)
    return X[:-6], y[:-6]


@pytest.mark.parametrize(("method", "options"), CLOSED + REFITTED)
def test_equals_refitting(method, options, backend):
    assert_equals_refits(*uneven(), method, **options)


@pytest.mark.parametrize(("method", "options"), CLOSED)
def test_closed_forms_fit_nothing_anew(method, options, monkeypatch):
    monkeypatch.setattr(CrossValidator, "_refit", lambda *_: pytest.fail("a row was refitted"))
    assert discrim.leave_one_out(*blobs(), method, **options).accuracy > 0.6


@pytest.mark.parametrize("method", [*GAUSSIAN, "least-squares"])
@pytest.mark.parametrize("scale", [1, 0.01])
def test_a_row_leaves_with_its_weight(method, scale):
    X, y = uneven()
    weights = scale * np.random.default_rng(0).integers(0, 5, len(y))
    assert_equals_refits(X, y, method, weights)


def awkward(kind):
    X, y = uneven(1)
    lone = (np.arange(len(y)) == 4).astype(float)
    extra = {
        "a column that one row alone varies": lone,
        "a combination that one row alone breaks": X[:, 0] + X[:, 1] + lone,
        "a constant column": 0 * lone + 0.7,
        "a sum of columns": X[:, 0] + X[:, 1],
        "a column flat in one class": (y != 0) * X[::-1, 0],
        "the label as a column": y,
    }
    if kind in extra:
        return np.column_stack([X, extra[kind]]), y
    if kind == "small classes":
        return X, np.concatenate([[7, 8, 8, 9, 9, 9, 9], y[7:]])
    if kind == "a far class":
        return X + 1e6 * (y == 2)[:, None], y
    if kind == "float32":
        return (100 + X).astype(np.float32), y
    return np.random.default_rng(0).normal(size=(12, 30)), np.arange(12) % 3


@pytest.mark.parametrize("method", [*GAUSSIAN, "least-squares"])
@pytest.mark.parametrize(
    "kind",
    [
        "a column that one row alone varies",
        "a combination that one row alone breaks",
        "a constant column",
        "a sum of columns",
        "a column flat in one class",
        "the label as a column",
        "small classes",
        "a far class",
        "float32",
        "more features than rows",
    ],
)
def test_equals_refitting_on_awkward_data(method, kind):
    assert_equals_refits(*awkward(kind), method, rows=range(12), atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "perceptron"])
def test_methods_that_need_rows_are_refitted(method):
    options = {"max_epochs": 5} if method == "perceptron" else {}
    assert_equals_refits(*blobs(6, 2, 2), method, rows=range(4), **options)


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
def test_many_blocks_and_sparse_rows(method):
    X, y = blobs(4000, 48, apart=0.2)
    assert_equals_refits(X, y, method, rows=[0, 11_999])
    X, y = blobs(20)
    sparse = discrim.leave_one_out(csr_array(X), y, method)
    np.testing.assert_allclose(sparse.posterior, discrim.leave_one_out(X, y, method).posterior)


@pytest.mark.parametrize("name", ["vowel", "satellite"])
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_matches_mass(name, method):
    reference = mass(name)
    X, y, _ = table(reference["train_file"].removesuffix(".csv"))
    result, expected = discrim.leave_one_out(X, y, method), reference[method]["loo"]
    order = np.searchsorted(result.classes, reference["classes"])
    assert len(result.misclassified) == expected["errors"]
    np.testing.assert_allclose(
        result.posterior[:50, order], expected["posterior_first50"], atol=1e-8
    )


def test_digits_has_a_row_that_leaves_a_constant_column():
    X, y, _ = table("digits")
    expected = mass("digits_nonconstant")["lda"]["loo"]
    with pytest.warns(discrim.DataWarning, match="constant") as caught:
        result = discrim.leave_one_out(X, y, "lda")
    # Three columns are constant throughout. A fourth is so once its only non-zero row is held out.
    (lone,) = np.flatnonzero(np.count_nonzero(X, axis=0) == 1)
    assert len(caught) == 2
    assert f"held out: Ignored columns 0, 32, 39, {lone}: constant" in str(caught[1].message)
    assert len(result.misclassified) == expected["errors_with_nan_rows_recomputed"]
    assert_equals_refits(X, y, "lda", rows=expected["rows_singular_when_left_out"])


def test_the_only_row_of_one_of_two_classes_is_an_error():
    X, y = np.array([[0.0], [1], [3], [9]]), np.array(["a", "a", "a", "b"])
    with pytest.warns(discrim.DataWarning, match="All rows of class 'b'"):
        result = discrim.leave_one_out(X, y, "lda")
    assert result.posterior[3].tolist() == [1, 0]


def test_too_many_refits_are_refused():
    with pytest.raises(discrim.DataError, match="20,000 fits. Use cross_validate"):
        discrim.leave_one_out(*blobs(7000, 2), "lda", shrinkage=0.1)


@pytest.mark.parametrize(("method", "options"), CLOSED)
def test_the_only_row_of_a_class_is_never_found(method, options):
    X, y = blobs(12, 3)
    X, y = np.vstack([X, [9, -9, 9]]), np.append(y, 3)
    assert_equals_refits(X, y, method, rows=[len(y) - 1], **options)


def test_the_exact_solution_cannot_spare_a_row():
    with pytest.raises(discrim.DataError, match="none can be held out"):
        discrim.leave_one_out([[0, 0], [1, 0], [0, 1]], [0, 1, 1], "exact")
