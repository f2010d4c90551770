"""Tables with categories and empty cells, from the file to the decisions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import discrim
from discrim import DataError, fit_table, predict_table, read_table

from support import data_file, oracle_posterior

N = 300
RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=N)
COLOR = np.array(["red", "green", "blue", ""])[(Y + RNG.integers(3, size=N)) % 4]
FRAME = pl.DataFrame(
    {
        "tag": [f"S-{n}" for n in range(N)],
        "x": RNG.normal(size=N) + Y,
        "color": pl.Series(COLOR).replace("", None),
        "z": RNG.normal(size=N) - Y,
        "wet": RNG.random(N) < 0.3 + 0.2 * Y,
        "kind": Y,
    }
)
DUMMIES = np.c_[FRAME["x", "z", "wet"].to_numpy(), COLOR[:, None] == ["red", "green", "blue"]]
GAPS = FRAME.with_columns(z=pl.when(pl.int_range(N) % 5 > 0).then("z"))


@pytest.fixture(params=["one block", "many blocks"])
def _blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr("discrim.io.tables.chunks.FIRST_BYTES", 2000)
        monkeypatch.setattr("discrim.io.tables.chunks.CHUNK_BYTES", 4000)
        monkeypatch.setattr("discrim.io.tables.text._SMALL_BYTES", 0)
        monkeypatch.setattr("discrim.io.tables.parquet.BLOCK_CELLS", 500)


def written(frame, path):
    getattr(frame, f"write_{path.suffix[1:]}")(path)
    return path


def posteriors(model, frame, folder, **options):
    path = written(frame, folder / "new.csv")
    predict_table(model, path, folder / "out.csv", probabilities=True, **options)
    return pl.read_csv(folder / "out.csv")["p_0", "p_1", "p_2"].to_numpy()


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_lda_on_a_file_equals_lda_on_dummy_columns(tmp_path, name):
    # Sorted, so that the first blocks lack some levels.
    found = fit_table(written(FRAME.sort("color"), tmp_path / name), "kind", "lda")
    assert (found.model.features, found.n_rows) == (("x", "color", "z", "wet"), N)
    assert_allclose(
        posteriors(found.model, FRAME.drop("tag"), tmp_path), oracle_posterior(DUMMIES, Y, "lda")
    )


@pytest.mark.usefixtures("_blocks")
def test_an_update_brings_new_levels(tmp_path):
    is_blue = pl.col("color").eq_missing("blue")
    model = fit_table(written(FRAME.filter(~is_blue), tmp_path / "a.csv"), "kind", "lda").model
    later = FRAME.filter(is_blue).select(reversed(FRAME.columns))
    model = fit_table(written(later, tmp_path / "b.csv"), "kind", update=model).model
    assert_allclose(posteriors(model, FRAME, tmp_path), oracle_posterior(DUMMIES, Y, "lda"))


def test_a_cluster_unites_the_levels_of_its_files(tmp_path):
    distributed = pytest.importorskip("distributed")
    parts = FRAME.sort("color").iter_slices(100)
    paths = [written(part, tmp_path / f"{i}.csv") for i, part in enumerate(parts)]
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        address = cluster.scheduler_address
        model = fit_table(paths, "kind", "lda", scheduler=address).model
        found = posteriors(model, FRAME, tmp_path, scheduler=address)
    assert_allclose(found, oracle_posterior(DUMMIES, Y, "lda"))


def test_levels_match_however_a_file_spells_them(tmp_path):
    frame = pd.DataFrame({"ward": Y + RNG.integers(2, size=N), "wet": FRAME["wet"].to_numpy()})
    model = discrim.fit(frame, Y, "lda", categorical=["ward"])
    spelled = {"Ward": frame["ward"] + 0.0, "wet": np.where(frame["wet"], " TRUE", "FALSE")}
    found = posteriors(model, pl.DataFrame(spelled), tmp_path)
    assert_allclose(found, model.predict_proba(frame))


def test_a_classical_fit_takes_the_complete_rows_of_a_table(tmp_path):
    table, complete = read_table(written(GAPS, tmp_path / "t.csv"), "kind"), np.arange(N) % 5 > 0
    expected = oracle_posterior(DUMMIES[complete], Y[complete], "lda", DUMMIES)
    X, y = table
    models = discrim.fit(X, y, "lda"), discrim.fit(table, "lda")
    for model in (*models, fit_table(tmp_path / "t.csv", "kind", "lda").model):
        assert_allclose(model.predict_proba(FRAME), expected)
    with pytest.raises(DataError, match=r"Row 2 .* column 'z'.* 60 incomplete rows"):
        fit_table(tmp_path / "t.csv", "kind", "lda", missing="error")


def test_priors_may_give_zero_to_an_unused_level():
    y = pd.Categorical(np.array(["a", "b", "b"])[Y], categories=["a", "b", "c"])
    model = discrim.fit(DUMMIES, pd.Series(y), "lda", priors={"a": 0.3, "b": 0.7, "c": 0})
    assert_allclose(model.priors, [0.3, 0.7])


@pytest.mark.usefixtures("_blocks")
def test_a_column_that_proves_categorical_only_late(tmp_path):
    doors = np.sort(RNG.choice(["2", "3", "4", "5more"], N))
    path = written(FRAME["x", "kind"].with_columns(doors=doors), tmp_path / "t.csv")
    dummies = np.c_[FRAME["x"], doors[:, None] == ["3", "4", "5more"]]
    found = posteriors(
        fit_table(path, "kind", "lda").model, pl.read_csv(path, infer_schema=False), tmp_path
    )
    assert_allclose(found, oracle_posterior(dummies, Y, "lda"))


@pytest.mark.usefixtures("_blocks")
def test_auto_gets_every_row(tmp_path):
    path = written(GAPS, tmp_path / "t.csv")
    table = read_table(path, "kind")
    for model in (discrim.fit(table), fit_table(path, "kind").model):
        assert model.moments.counts.sum() == N
    assert len(discrim.cross_validate(table, None, "lda", missing="use").predicted) == N


def test_a_table_with_no_complete_row(tmp_path):
    frame = GAPS.with_columns(x=pl.when(pl.col("z").is_null()).then("x"), w=RNG.normal(size=N))
    path = written(frame, tmp_path / "t.csv")
    table = read_table(path, "kind")
    with pytest.warns(discrim.DataWarning, match='Most rows .*`missing="use"`'):
        tuple(table)
    assert (len(table.X), len(table.with_incomplete.X)) == (0, N)
    with pytest.raises(DataError, match=r"No row is complete.*`missing"):
        fit_table(path, "kind", "lda")


def test_the_patients_of_a_trial_become_the_groups():
    table = read_table(data_file("studies/pbcseq.csv.gz"), "trt", missing="use")
    assert (len(table.y), len(set(table.groups))) == (1945, 312)


@pytest.mark.parametrize("name", ["balance-scale", "car", "colic", "credit-g", "labor", "spambase"])
def test_classic_tables_lose_no_row_and_no_cell(name):
    path = data_file(f"uci/{name}.csv.gz")
    table, whole = (
        read_table(path, "label", missing="use"),
        pd.read_csv(path, keep_default_na=False, na_values=[""]),
    )
    assert (table.X.shape, table.notes) == ((len(whole), whole.shape[1] - 1), ())
    empty = [column.is_nan() if column.dtype.is_float() else column.is_null() for column in table.X]
    np.testing.assert_array_equal(np.transpose(empty), whole.drop(columns="label").isna())


def test_new_rows_with_other_spellings_new_levels_or_no_cells(tmp_path):
    model = discrim.fit(FRAME["x", "color"], Y, "lda")
    (tmp_path / "t.csv").write_text("tag,x,color\na,1,red\nb,1,RED\nc,1,pink\nd,,\n")
    found = predict_table(model, tmp_path / "t.csv", tmp_path / "o.csv", probabilities=True)
    written = pl.read_csv(tmp_path / "o.csv")
    assert written["status"].to_list() == ["ok", "ok", "ok", "missing"]
    expected = model.predict_proba(pl.DataFrame({"x": 1.0, "color": ["red", "red", "pink"]}))
    assert_allclose(written["p_0"], [*expected[:, 0], np.nan])
    assert [note.code for note in found.notes] == ["unseen-level"]
    assert "level 'pink'" in found.notes[0]


def test_a_direction_that_holds_only_a_files_rounding_gets_no_weight(tmp_path):
    free = DUMMIES[:, :2] / 10
    shares = pl.DataFrame(np.c_[free, 1 - free.sum(axis=1) / 3], list("abc")).with_columns(kind=Y)
    shares.write_csv(tmp_path / "t.csv", float_precision=8)
    with pytest.warns(discrim.DataWarning, match="linear combination"):
        model = fit_table(tmp_path / "t.csv", "kind", "lda").model
    found = posteriors(model, shares.with_columns(pl.col("a", "b", "c").round(4)), tmp_path)
    assert_allclose(found, oracle_posterior(free, Y, "lda"), atol=1e-3)
