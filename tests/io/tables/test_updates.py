"""Which column of a table is which feature of an existing model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import discrim
from discrim import DataError
from discrim.io.tables import fit_table, predict_table

Y = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 3)) + np.array([0, 10, 100]) + Y[:, None]


@pytest.fixture
def model():
    return discrim.fit(pl.DataFrame(X[:20], schema=["a", "b", "c"]), Y[:20], "lda")


def later_rows(folder, names):
    pl.DataFrame(X[20:], schema=list(names)).with_columns(y=Y[20:]).write_csv(folder / "t.csv")
    return folder / "t.csv"


@pytest.mark.parametrize(
    ("names", "features"),
    [("abc", "b,a,c"), ("ABC", "c,a,b"), ("abc", "3,1,2"), ("uvw", "u,v,w"), ("avc", "a,v,c")],
)
def test_an_update_matches_columns_by_name_and_others_by_position(tmp_path, model, names, features):
    updated = fit_table(later_rows(tmp_path, names), "y", update=model, features=features).model
    assert updated.features == ("a", "b", "c")
    assert_allclose(updated.means, [X[k::2].mean(axis=0) for k in (0, 1)])


def test_an_update_refuses_an_order_that_a_name_contradicts(tmp_path, model):
    with pytest.raises(DataError, match="column 'a' in another position"):
        fit_table(later_rows(tmp_path, "avc"), "y", update=model, features="v,a,c")


def test_a_prediction_says_when_the_order_given_overrides_names(tmp_path, model):
    found = predict_table(model, later_rows(tmp_path, "abc"), tmp_path / "o.csv", features="b,a,c")
    assert "columns 'b', 'a' in another position" in found.notes[0]
