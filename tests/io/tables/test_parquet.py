"""Parquet as pandas, Arrow and Spark write it."""

import io
import struct
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import discrim
from discrim import DataError
from discrim.io.tables import predict_table
from discrim.io.tables.opening import open_sheet
from discrim.io.tables.sheet import Layout

FRAME = pd.DataFrame({"x": [0.1, 0.4, 5.2, 5.9], "kind": ["p", "p", "q/r", "q/r"]})
MODEL = discrim.fit(FRAME[["x"]], FRAME["kind"], "lda")


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (pd.period_range("2020-01", periods=4, freq="Q"), "2020Q1"),
        (pd.interval_range(0, 4), "(0, 1]"),
        (pd.array(['{"a": 1}'] * 4, pd.ArrowDtype(pa.json_())), '{"a": 1}'),
        (pd.date_range("2020-01-01 06:00", periods=4, tz="+05:30"), "2020-01-01 00:30:00"),
    ],
)
def test_special_columns_are_no_features_and_reach_every_output(tmp_path, column, first):
    source = tmp_path / "t.parquet"
    pq.write_table(pa.table(FRAME.assign(extra=column)).replace_schema_metadata(), source)
    table = discrim.read_table(source, "kind")
    assert (table.features, list(table.left_out)) == (("x",), ["extra"])
    for name in ("o.csv", "o.xlsx", "o.parquet"):
        assert predict_table(MODEL, source, tmp_path / name).agreement.errors == 0
    assert pd.read_csv(tmp_path / "o.csv")["extra"][0].startswith(first)
    assert openpyxl.load_workbook(tmp_path / "o.xlsx").active["B2"].value.startswith(first)
    assert pd.read_parquet(tmp_path / "o.parquet")["extra"].tolist() == list(column)


@pytest.mark.parametrize("name", ["data", "data.parquet"])
def test_a_partitioned_folder_keeps_its_partition_columns(tmp_path, name):
    folder = tmp_path / "year=1" / name
    frame = FRAME.assign(site=["007", "007", "008", None])
    frame.to_parquet(folder, partition_cols=["kind", "site"])
    (folder / "_SUCCESS").touch()
    table = discrim.read_table(folder, "kind", exclude="site")
    assert (table.X["x"].to_list(), table.y.tolist()) == (list(FRAME["x"]), list(FRAME["kind"]))
    predict_table(MODEL, folder, tmp_path / "o.csv")
    written = pd.read_csv(tmp_path / "o.csv", dtype=str, keep_default_na=False)
    assert list(written.columns[:3]) == ["kind", "site", "predicted"]
    assert list(written["site"]) == ["007", "007", "008", ""]
    with pytest.raises(DataError, match="overwrite the input"):
        predict_table(MODEL, folder, next(folder.rglob("*.parquet")))


def test_the_files_of_a_folder_are_matched_by_column_name(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "a.parquet", index=False)
    FRAME[2:][["kind", "x"]].to_parquet(tmp_path / "b.parquet", index=False)
    assert discrim.read_table(tmp_path, "kind").X["x"].to_list() == list(FRAME["x"])
    FRAME.assign(z=1).to_parquet(tmp_path / "c.parquet", index=False)
    with pytest.raises(DataError, match="differ in column 'z'"):
        discrim.read_table(tmp_path, "kind")


def test_a_file_of_more_than_four_billion_rows_is_read(tmp_path):
    def footer(metadata):
        metadata.write_metadata_file(buffer := io.BytesIO())
        return buffer.getvalue()

    # The footer lists one row group of 2²⁰ rows 2¹³ times.
    path = Path(tmp_path, "t.parquet")
    pq.write_table(pa.table({"x": np.ones(1 << 20)}), path, row_group_size=1 << 20)
    data, metadata = path.read_bytes(), pq.read_metadata(path)
    for _ in range(13):
        metadata.append_row_groups(pq.read_metadata(io.BytesIO(footer(metadata))))
    path.write_bytes(data[: -8 - struct.unpack("<I", data[-8:-4])[0]] + footer(metadata)[4:])
    sheet = open_sheet(path, Layout())
    block = next(sheet.blocks())
    assert (block.frame["x"].sum(), sheet.done) == (len(block.rows), len(block.rows) / 2**33)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 3)])
def test_a_column_of_vectors_holds_the_features(tmp_path, kind):
    values = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    y = np.arange(20) % 2
    columns = {"v": pa.array(values.tolist(), kind), "box": [[1, 2]] * 20, "kind": y}
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    table = discrim.read_table(path, "kind", features="v")
    assert table.features == ("v[0]", "v[1]", "v[2]")
    assert table.X.to_numpy().tobytes() == values.tobytes()
    predict_table(discrim.fit(table, "lda"), path, tmp_path / "o.parquet")
    written = pq.read_table(tmp_path / "o.parquet").to_pydict()
    assert written["box"] == columns["box"]
    assert written["predicted"] == discrim.fit(values, y, "lda").predict(values).tolist()


def test_vectors_of_another_length_are_refused(tmp_path):
    pq.write_table(pa.table({"v": [[0.5, 1.5]] * 300 + [[2.5]]}), tmp_path / "t.parquet")
    with pytest.raises(DataError, match=r"column 'v' .* do not all have 2 values"):
        discrim.read_table(tmp_path / "t.parquet")
