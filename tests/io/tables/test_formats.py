"""The files of SPSS, Stata, SAS, Weka and libsvm."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt

import discrim
from discrim import DataError, fit_table, predict_table, read_table

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=40) + Y,
        "region": RNG.integers(1, 4, 40).astype(float),
        "pain": RNG.integers(1, 6, 40).astype(float),
        "status": Y + 1.0,
    }
)
REGIONS = {1: "north", 2: "south", 3: "east"}
LABELS = {"region": REGIONS, "pain": {1: "slight", 5: "severe"}, "status": {1: "well", 2: "ill"}}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_make_categories_where_every_value_has_one(tmp_path, suffix):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"t.{suffix}"
    write(FRAME, path, variable_value_labels=LABELS)
    table = read_table(path, "status")
    assert table.y.tolist() == ["well", "ill"] * 20
    assert table.X["region"].to_list() == [REGIONS[code] for code in FRAME["region"]]
    np.testing.assert_array_equal(table.X["x", "pain"], FRAME[["x", "pain"]])
    # In these new rows every value of `pain` has a label, and yet it must stay a number.
    model, extreme = discrim.fit(table, "lda"), (FRAME["pain"] == 5).to_numpy()
    write(FRAME[extreme], path, variable_value_labels=LABELS)
    predict_table(model, path, tmp_path / "o.csv")
    expected = model.predict_proba(table.X.filter(extreme)).max(axis=1)
    np.testing.assert_allclose(pl.read_csv(tmp_path / "o.csv")["probability"], expected)


def test_declared_missing_codes_are_missing(tmp_path):
    ranges = {"pain": [3], "region": [{"lo": 3, "hi": 9}]}
    pyreadstat.write_sav(
        FRAME, tmp_path / "t.sav", variable_value_labels=LABELS, missing_ranges=ranges
    )
    X = read_table(tmp_path / "t.sav", "status", missing="use").X
    np.testing.assert_array_equal(X["pain"].is_nan(), FRAME["pain"] == 3)
    np.testing.assert_array_equal(X["region"].is_null(), FRAME["region"] == 3)


def test_a_sas_transport_file(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt")
    X, y = read_table(tmp_path / "t.xpt", "status")
    np.testing.assert_allclose(np.c_[X.to_numpy(), y], FRAME)


def test_arff(tmp_path):
    (tmp_path / "t.arff").write_text(
        "% Shells, measured\n@relation shells\n@attribute 'shell size' numeric\n"
        "@attribute shore {1,2}\n@attribute kind {x,'y z'}\n"
        "@data\n1.5,1,x\n?,2,'y z'\n2.5,?,x\n3.5,2,'y z'\n4.5,1,x\n"
    )
    X, y = read_table(tmp_path / "t.arff", "kind", missing="use")
    np.testing.assert_array_equal(X["shell size"], [1.5, np.nan, 2.5, 3.5, 4.5])
    assert X["shore"].to_list() == ["1", "2", None, "2", "1"]
    assert y.tolist() == ["x", "y z", "x", "y z", "x"]


def test_libsvm_files_need_not_mention_every_feature(tmp_path):
    (tmp_path / "t.svm").write_text("+1 1:1.5 3:2\n-1 2:4\n+1 1:2.5 3:1\n-1 2:6\n")
    X, y = read_table(tmp_path / "t.svm")
    assert X.rows() == [(1.5, 0, 2), (0, 4, 0), (2.5, 0, 1), (0, 6, 0)]
    assert y.tolist() == [1, -1, 1, -1]
    model = fit_table(tmp_path / "t.svm", method="isotropic").model
    (tmp_path / "new.svm").write_text("-1 2:5\n+1 1:2\n")
    agreement = predict_table(model, tmp_path / "new.svm", tmp_path / "o.csv").agreement
    assert (agreement.n_rows, agreement.errors) == (2, 0)


def test_an_xls_workbook_that_declares_a_code_page(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, row in enumerate([["größe", "kind"], [1.5, "Łódź"], [2.5, "b"]]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(path := tmp_path / "t.xls")
    path.write_bytes(path.read_bytes().replace(b"B\0\2\0\xb0\x04", b"B\0\2\0\xe4\x04", 1))
    table = read_table(path, "kind")
    assert (table.features, table.y.tolist()) == (("größe",), ["Łódź", "b"])


def test_a_matlab_file_is_refused_by_name(tmp_path):
    (tmp_path / "t.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    with pytest.raises(DataError, match="MATLAB file"):
        read_table(tmp_path / "t.mat")
