"""Dask collections on a real cluster of worker processes, against the local fit."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrim

from support import blobs

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

X, y = blobs(8000, apart=0.6)
X, y = X[np.argsort(y, kind="stable")], np.sort(y)
#: Some partitions are empty, and most lack classes.
CHUNKS = (5000, 0, 1, 6999, 0, 4000, 3000, 5000)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("method", ["naive-bayes", "lda", "qda", "auto"])
def test_arrays(method):
    rows, weights = da.from_array(X, chunks=(CHUNKS, 3)), np.arange(len(y)) % 3
    model = discrim.fit(rows, da.from_array(y, chunks=7000), method, sample_weight=weights)
    local, lazy = discrim.fit(X, y, method, sample_weight=weights), model.predict_proba(rows)
    assert model.settings == local.settings
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), local.predict_proba(X), atol=1e-9)


def test_frames():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["x", "y", "z"])[y])
    collection = dd.from_pandas(frame, npartitions=6)
    collection, frame = collection[collection.label != "y"], frame[frame.label != "y"]
    model = discrim.fit(collection[list("abcd")], collection["label"], "qda")
    local = discrim.fit(frame[list("abcd")], frame["label"], "qda")
    assert_array_equal(model.predict(collection).compute(), local.predict(frame))
    with pytest.raises(discrim.DataError, match="lacks column 'd'"):
        model.predict(collection[list("abc")])


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    """A table of 12 columns in 8 files. Dask fuses the partitions when few columns are read."""
    folder = tmp_path_factory.mktemp("parquet")
    rows, labels = blobs(400, 11)
    frame = pd.DataFrame(rows, columns=list("abcdefghijk"))
    frame["label"] = np.array(["x", "y", "z"])[labels]
    dd.from_pandas(frame, npartitions=8).to_parquet(folder)
    return dd.read_parquet(folder), frame


FORMS = {
    "frame": lambda collection: collection,
    "array": lambda collection: collection.to_dask_array().compute_chunk_sizes(),
    "array of unknown length": lambda collection: collection.to_dask_array(),
    "repartitioned": lambda collection: collection.repartition(npartitions=3),
    "numpy": lambda collection: collection.compute().to_numpy(),
}


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("form_of_y", FORMS)
@pytest.mark.parametrize("form_of_X", ["frame", "array", "array of unknown length"])
def test_rows_are_paired_however_the_partitions_are_fused(parquet, form_of_X, form_of_y):
    collection, frame = parquet
    rows, weights = FORMS[form_of_X](collection[["a", "b"]]), np.arange(len(frame)) % 3
    model = discrim.fit(rows, FORMS[form_of_y](collection["label"]), "qda", sample_weight=weights)
    values = frame[["a", "b"]].to_numpy()
    local = discrim.fit(values, frame["label"], "qda", sample_weight=weights)
    assert_allclose(model.predict_proba(rows).compute(), local.predict_proba(values), atol=1e-9)


def test_too_few_labels_are_counted(parquet):
    collection, frame = parquet
    with pytest.raises(discrim.DataError, match="X has 1,200 rows, but y has 1,199 values"):
        discrim.fit(collection[["a", "b"]], frame["label"].to_numpy()[1:], "lda")


def test_a_bad_cell_is_placed():
    holed = np.where(np.arange(X.size).reshape(X.shape) == 4 * 5000 + 2, np.nan, X)
    with pytest.raises(discrim.DataError, match="partition 2.*row 0, column 2"):
        discrim.fit(da.from_array(holed, chunks=(CHUNKS, 4)), y, "lda")


def test_a_worker_killed_in_mid_fit(tmp_path):
    marker = str(tmp_path / "killed")

    def die_once(block):
        if len(block) == 4000 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return block

    rows = da.from_array(X, chunks=(CHUNKS, 4)).map_blocks(die_once, dtype=float)
    model = discrim.fit(rows, y, "qda")
    assert Path(marker).exists()
    assert_array_equal(model.moments.counts, [8000] * 3)
    assert_allclose(model.scores(X), discrim.fit(X, y, "qda").scores(X))


def test_workers_keep_to_one_thread(client):
    def threads():
        from threadpoolctl import threadpool_info

        from discrim.util.threads import as_worker, thread_count

        with as_worker():
            return {thread_count(), min(pool["num_threads"] for pool in threadpool_info())}

    assert client.submit(threads).result() == {1}
