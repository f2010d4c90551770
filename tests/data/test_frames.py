import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrim
from discrim import DataError
from discrim.data import frames
from discrim.data.matrix import as_matrix

from support import blobs, oracle_posterior, quiet_fit

LIBRARIES = [
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    pl.DataFrame,
    pa.table,
]
X, y = blobs()
COLUMNS = {
    "a": X[:, 0],
    "b": X[:, 1].astype("f4"),
    "c": (100 * X[:, 2]).astype("i2"),
    "d": X[:, 3] > np.median(X[:, 3]) + X[:, 0] / 9,
}
VALUES = np.column_stack(list(COLUMNS.values())).astype(float)
TEXTS = np.array(["x", "y", "z"])[y]


@pytest.fixture(autouse=True, params=["copied", "by block"])
def conversion(request, monkeypatch):
    if request.param == "by block":
        monkeypatch.setattr(frames, "_COPY_CELLS", 0)
        monkeypatch.setattr(frames, "_COPY_ROWS", 0)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("frame", LIBRARIES)
def test_columns_are_matched_by_name(frame):
    table = frame({"label": TEXTS, **dict(reversed(COLUMNS.items()))})
    model = discrim.fit(frame(COLUMNS), table["label"], "lda")
    assert model.features == tuple("abcd")
    assert_allclose(model.predict_proba(table), oracle_posterior(VALUES, y, "lda"), atol=1e-10)
    assert_array_equal(model.classify(table).label, model.predict(VALUES))
    for method in ("auto", "perceptron", "least-squares"):
        assert_allclose(
            quiet_fit(frame(COLUMNS), y, method).scores(table),
            quiet_fit(VALUES, y, method).scores(VALUES),
            atol=1e-8,
        )


@pytest.mark.parametrize("frame", LIBRARIES)
def test_many_blocks_of_columns_of_mixed_types(frame):
    rows, labels = blobs(9001, 30, apart=0.3)
    dtypes = ["f8", "i2", "f4", "i8", "u1"] * 6
    columns = {f"x{j}": (9 * rows[:, j] % 200).astype(dtype) for j, dtype in enumerate(dtypes)}
    table, values = frame(columns), np.column_stack(list(columns.values()))
    model, expected = discrim.fit(table, labels, "qda"), oracle_posterior(values, labels, "qda")
    assert_allclose(model.predict_proba(table), expected, atol=1e-9)
    assert_array_equal(model.classify(table).index, expected.argmax(axis=1))
    # A copy must not read the memory of its original.
    read = as_matrix(table)
    model.predict(read)
    assert_array_equal(model.predict(pickle.loads(pickle.dumps(read))), expected.argmax(axis=1))


@pytest.mark.parametrize("frame", LIBRARIES)
def test_refusals_name_the_column(frame):
    model = discrim.fit(frame(COLUMNS), y, "lda")
    with pytest.raises(DataError, match="lacks columns 'b', 'c', 'd'"):
        model.predict(frame({"a": [1.0]}))
    with pytest.raises(DataError, match="Column 'a' must hold numbers, but row 0"):
        model.predict(frame({**COLUMNS, "a": TEXTS}))
    holed = frame({"a": [1.0, 2], "b": [1.0, 2], "c": [1, None], "d": [True, False]})
    with pytest.raises(DataError, match="missing.*row 1, column 'c'"):
        model.predict(holed)
    assert model.classify(holed).status.tolist() == ["ok", "partial"]


def test_numbered_columns_are_matched_by_number():
    frame = pd.DataFrame(X)
    turned, expected = frame[[3, 2, 1, 0]], oracle_posterior(X, y, "lda")
    halves = [(frame[:150], y[:150]), (turned[150:], y[150:])]
    for model in (
        discrim.fit(frame, y, "lda"),
        discrim.fit(turned, y, "lda"),
        discrim.fit(halves, method="lda"),
        discrim.fit(halves[::-1], method="lda"),
        discrim.fit(sum(discrim.Moments.of(*half) for half in halves), method="lda"),
    ):
        for rows in (frame, turned):
            assert_allclose(model.predict_proba(rows), expected, atol=1e-10)


@pytest.mark.parametrize("dtype", [object, pd.SparseDtype(float, 0)])
def test_numbers_in_unusual_columns(dtype):
    assert_allclose(
        discrim.fit(pd.DataFrame(X).astype(dtype), y, "lda").predict_proba(X),
        oracle_posterior(X, y, "lda"),
    )


def test_labelled_parameters_are_matched_by_label():
    costs = pd.DataFrame(np.arange(9.0).reshape(3, 3), list("xyz"), list("xyz"))
    assert_array_equal(discrim.fit(X, TEXTS, "lda").with_costs(costs.iloc[::-1, ::-1]).costs, costs)
    covariance = pd.DataFrame(np.diag([1.0, 4]), list("ba"), list("ba"))
    model = discrim.from_gaussians(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), covariance)
    assert_allclose(model.estimate.covariance(), np.diag([4, 1]))
    estimator = discrim.LinearDiscriminant(priors=pd.Series({"z": 0.8, "x": 0.15, "y": 0.05}))
    assert_allclose(estimator.partial_fit(X, TEXTS, classes=list("xyz")).priors_, [0.15, 0.05, 0.8])


def test_repeated_names_are_refused():
    with pytest.raises(DataError, match="column 'a' more than once"):
        discrim.fit(pd.DataFrame(X, columns=list("abca")), y, "lda")


def test_a_float32_column_does_not_coarsen_its_neighbors():
    model = discrim.fit(
        pd.DataFrame({"time": 1.7e9 + X[:, 0], "level": X[:, 1].astype("f4")}), y, "lda"
    )
    assert model.notes == ()


@pytest.mark.parametrize(
    "whole",
    [np.asarray, pd.DataFrame, lambda rows: pd.concat([pd.Series(c) for c in rows.T], axis=1)],
)
def test_large_inputs_are_neither_copied_nor_changed(whole):
    rows = np.random.default_rng(0).normal(size=(200_000, 40))
    data, labels = whole(rows.copy()), np.arange(len(rows)) % 3
    discrim.fit(data, labels, "lda").predict(data)
    tracemalloc.start()
    discrim.fit(data, labels, "lda").predict(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows.nbytes / 3
    assert_array_equal(data, rows)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("odd", [X[:, 0].astype(">f8"), X[:, 0].astype("f2"), X.repeat(2)[::8]])
def test_a_column_that_kernels_cannot_read_in_place(odd):
    frame = pd.DataFrame({**COLUMNS, "a": odd}, copy=False)
    expected = oracle_posterior(np.column_stack([odd, VALUES[:, 1:]]), y, "qda")
    assert_allclose(discrim.fit(frame, y, "qda").predict_proba(frame), expected, atol=1e-9)
