"""Fits and predictions in blocks, and on a cluster, equal those in memory."""

import tracemalloc
from importlib import import_module

import numpy as np
import polars as pl
import pytest

import discrim
from discrim.io.tables import fit_table, predict_table

from support import blobs, oracle_posterior

X, Y = blobs(200)
FRAME = pl.from_numpy(X, list("abcd")).with_columns(kind=Y + 9)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("discrim.io.tables.chunks.FIRST_BYTES", 4000)
    monkeypatch.setattr("discrim.io.tables.chunks.CHUNK_BYTES", 15_000)
    monkeypatch.setattr("discrim.io.tables.text._SMALL_BYTES", 0)
    monkeypatch.setattr("discrim.io.tables.typed.BLOCK_CELLS", 500)
    monkeypatch.setattr("discrim.io.tables.parquet.BLOCK_CELLS", 500)


def assert_same(model, expected):
    assert (model.settings, model.classes.tolist()) == (
        expected.settings,
        expected.classes.tolist(),
    )
    np.testing.assert_allclose(model.scores(X), expected.scores(X), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes", "auto"])
def test_blocks_equal_the_whole(tmp_path, small_blocks, method, suffix):
    path, seen = tmp_path / f"t.{suffix}", []
    getattr(FRAME.sort("kind"), f"write_{suffix}")(path)
    found = fit_table(path, "kind", method, progress=lambda *state: seen.append(state))
    assert_same(found.model, discrim.fit(X, Y + 9, method))
    assert len(seen) > 2
    assert seen[-1] == (1, 1)
    predict_table(found.model, path, tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")["predicted"]
    np.testing.assert_array_equal(written, found.model.predict(FRAME.sort("kind")))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
def test_files_are_fitted_by_either_backend(
    tmp_path, small_blocks, backend, monkeypatch, method, suffix
):
    module, calls = import_module(f"discrim.backends.{backend}"), []
    accumulate = module.accumulate
    monkeypatch.setattr(module, "accumulate", lambda rows: calls.append(1) or accumulate(rows))
    path = tmp_path / f"t.{suffix}"
    getattr(FRAME, f"write_{suffix}")(path)
    model = fit_table(path, "kind", method).model
    assert len(calls) > 2
    np.testing.assert_allclose(model.predict_proba(X), oracle_posterior(X, Y, method), atol=1e-10)


def test_the_perceptron_gets_every_row(tmp_path, small_blocks):
    far = FRAME.with_columns(pl.col("a") + 50 * pl.col("kind"))
    far.write_csv(tmp_path / "t.csv")
    expected = discrim.fit(far.drop("kind"), Y + 9, "perceptron")
    assert_same(fit_table(tmp_path / "t.csv", "kind", "perceptron").model, expected)


def test_weights_and_priors_when_a_late_label_is_text(tmp_path, small_blocks):
    labels = np.where(np.arange(600) < 550, Y.astype(str), "other")
    weights = np.arange(600) % 3 * (np.arange(600) > 300)
    FRAME.with_columns(kind=labels, w=weights).write_csv(tmp_path / "t.csv")
    priors = {"0": 1, "1": 2, "2": 3, "other": 4}
    model = fit_table(tmp_path / "t.csv", "kind", "lda", weights="w", priors=priors).model
    assert_same(model, discrim.fit(X, labels, "lda", sample_weight=weights, priors=priors))


def test_memory_does_not_grow_with_the_rows(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("discrim.io.tables.chunks.CHUNK_BYTES", 100_000)

    def peak(copies):
        pl.concat([FRAME] * copies).write_csv(tmp_path / "t.csv")
        tracemalloc.start()
        model = fit_table(tmp_path / "t.csv", "kind", "lda").model
        predict_table(model, tmp_path / "t.csv", tmp_path / "out.csv")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(60) < 1.3 * peak(6)


def test_a_cluster_gives_the_local_result(tmp_path):
    distributed = pytest.importorskip("distributed")
    # The files lack classes, one has no rows, and only the last shows that `n` counts nothing.
    frame = FRAME.sort("kind").with_columns(n=np.r_[1:251, np.arange(350) % 7 * 3])
    paths = [tmp_path / f"{i}.csv" for i in range(3)]
    for path, part in zip(paths, (frame[:250], frame[:0], frame[250:]), strict=True):
        part.write_csv(path)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
        address = cluster.scheduler_address
        for method in ("qda", "auto"):
            local, remote = (fit_table(paths, "kind", method, scheduler=s) for s in (None, address))
            assert remote.model.features == ("a", "b", "c", "d", "n")
            assert (remote.model.settings, remote.n_rows) == (local.model.settings, 600)
            np.testing.assert_allclose(remote.model.scores(frame), local.model.scores(frame))
        here = predict_table(local.model, paths, tmp_path / "here.csv")
        there = predict_table(local.model, paths, tmp_path / "there.csv", scheduler=address)
        assert here.to_dict() == there.to_dict()
        assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()
        paths[1].write_text("a,b,c,d,kind,n\n1,2,3,inf,9,1\n")
        with pytest.raises(discrim.DataError, match=r"Row 2 of .*1\.csv"):
            fit_table(paths, "kind", scheduler=address)


def test_an_update_from_a_table_keeps_its_incomplete_rows(tmp_path):
    holes = FRAME.with_columns(a=pl.when(pl.int_range(pl.len()) % 10 > 0).then("a"))
    holes.write_csv(tmp_path / "t.csv")
    model = discrim.fit(FRAME.drop("kind"), FRAME["kind"], "lda", missing="use")
    updated = discrim.update(model, discrim.read_table(tmp_path / "t.csv", "kind"))
    assert updated.moments.counts.sum() == 2 * len(FRAME)
