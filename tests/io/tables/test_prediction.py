"""Predictions keep every row and every other cell, and are written whole or not at all."""

import csv
import errno
import gzip
from datetime import datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

import discrim
from discrim import DataError
from discrim.io.tables import predict_table

MODEL = discrim.from_gaussians([[0, 0], [4, 0]], 1, classes=[1, 2], features=["x", "y"])


@pytest.fixture
def predict(tmp_path):
    def call(content, out="out.csv", model=MODEL, **options):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return predict_table(model, tmp_path / "in.csv", tmp_path / out, **options), tmp_path / out

    return call


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_every_row_is_kept_with_its_cells_as_typed(predict):
    found, out = predict(
        "id,Y,note,x\n0001,0, 1.50,0\n0002,,NA,4\n0003,,,\n0004,50,b,0\n", reject=0.01
    )
    header, *rows = rows_of(out)
    assert header == ["id", "note", "predicted", "probability", "typicality", "status"]
    assert [(*row[:3], row[5]) for row in rows] == [
        ("0001", " 1.50", "1", "ok"),
        ("0002", "NA", "2", "partial"),
        ("0003", "", "", "missing"),
        ("0004", "b", "1", "rejected"),
    ]
    assert float(rows[0][3]) == pytest.approx(1 / (1 + np.exp(-8)))
    assert (found.statuses.total(), found.agreement) == (4, None)


def test_absent_features_are_named(predict):
    with pytest.raises(DataError, match="lacks column 'y'"):
        predict("x,z\n1,2\n")
    assert rows_of(predict("x,z\n0,4\n", features="z,x")[1])[1][0] == "2"


def test_columns_go_by_position_where_there_are_no_names(predict):
    assert [row[0] for row in rows_of(predict("0,0\n4,0\n")[1])] == ["predicted", "1", "2"]
    unnamed = discrim.from_gaussians([[0, 0], [4, 0]], 1)
    assert rows_of(predict("name,a,b\nk,4,0\n", model=unnamed)[1])[1][:2] == ["k", "1"]
    with pytest.raises(DataError, match="takes 2 features"):
        predict("1,0,0\n2,4,0\n")


def test_an_input_column_called_predicted_stays(predict):
    found, out = predict("x,y,Predicted\n0,0,2\n")
    assert [row[:2] for row in rows_of(out)] == [["Predicted", "predicted_new"], ["2", "1"]]
    assert found.agreement is None


def test_true_labels_are_found_and_compared_by_value(predict):
    found, _ = predict("x,y,sort\n0,0,1.0\n4,0, 2\n4,0,1\n0,0,NA\n0,0,7\n")
    agreement = found.agreement
    assert (agreement.column, agreement.errors, agreement.accuracy) == ("sort", 2, 0.5)
    assert agreement.confusion == [[1, 1], [0, 1], [1, 0]]


def test_two_candidates_for_the_truth_need_a_name(predict):
    found, _ = predict("x,y,a,b\n0,0,1,2\n")
    assert found.agreement is None
    assert "`label" in found.notes[0]
    assert predict("x,y,a,b\n0,0,1,2\n", label="b")[0].agreement.errors == 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_the_dialect_is_the_inputs(predict, encoding):
    _, out = predict("größe;x;y\r\n1,50;2,0;0\r\n".encode(encoding))
    start = "größe;predicted;probability;typicality;status\r\n1,50;1;0,5;0,135"
    assert out.read_bytes().startswith(start.encode(encoding))


CELLS = ["=1+1", "@SUM(A1)", "+a", "-2+3", "\tx", "-", "+", "-1.5", "+3e4", "0001", "<r>a</r>"]
RISKY = "=name,x,y\n" + "".join(f"{cell},0,0\n" for cell in CELLS)


def test_formulas_get_an_apostrophe_in_csv(predict):
    found, out = predict(RISKY)
    guarded = ["'" + cell for cell in ["=name", *CELLS[:5]]]
    assert [row[0] for row in rows_of(out)] == guarded + CELLS[5:]
    assert found.notes[0].endswith("formulas: 6.")


def test_text_stays_text_in_workbooks_and_parquet(predict):
    sheet = openpyxl.load_workbook(predict(RISKY, "out.xlsx")[1]).active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(c, "s") for c in ["=name", *CELLS]]
    assert sheet["C2"].value == pytest.approx(1 / (1 + np.exp(-8)))
    assert pl.read_parquet(predict(RISKY, "out.parquet")[1])["=name"].to_list() == CELLS


def test_headers_that_differ_in_case_reach_the_workbook(predict):
    sheet = openpyxl.load_workbook(predict("a,A,x,y\nk,l,0,0\n", "out.xlsx")[1]).active
    assert [row[:2] for row in sheet.values] == [("a", "A"), ("k", "l")]


def test_the_extension_picks_the_format(predict):
    assert gzip.decompress(predict("x,y\n0,0\n", "o.tsv.gz")[1].read_bytes())[:10] == b"predicted\t"
    with pytest.raises(DataError, match="Cannot tell the format"):
        predict("x,y\n0,0\n", "out.doc")
    with pytest.raises(DataError, match="overwrite the input"):
        predict("x,y\n0,0\n", "in.csv")


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failure_leaves_the_old_file_and_nothing_else(predict, tmp_path, out, failure):
    def fail(*_):
        raise failure

    (tmp_path / out).write_text("old")
    with pytest.raises(type(failure)):
        predict("x,y\n0,0\n", out, progress=fail)
    assert (tmp_path / out).read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", out]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet"])
def test_names_that_polars_would_take_for_patterns(predict, tmp_path, out):
    _, path = predict("*,^a$,x,y\n01,k,0,0\n02,k,4,1\n", out)
    table = discrim.read_table(path, "^a$", features="*,predicted")
    assert (table.X.rows(), table.y.tolist()) == ([(1, 1), (2, 2)], ["k", "k"])


def test_a_workbooks_cells_keep_their_types(tmp_path):
    day, instant = datetime(2024, 3, 1), datetime(2024, 3, 1, 8, 30)
    cells = ["0001", "12", 12, 0, -1.25e-12, True, "TRUE", day, instant, None, "#REF!"]
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["x", "y", "^n$"], *([0.5, 1.5, cell] for cell in cells)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    for name in ("out.xlsx", "out.csv"):
        predict_table(MODEL, tmp_path / "in.xlsx", tmp_path / name)
    found = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]]
    assert [(type(cell), cell) for cell in found] == [(type(cell), cell) for cell in cells]
    assert [row[0] for row in rows_of(tmp_path / "out.csv")[1:]] == [
        *["0001", "12", "12", "0", "-1.25e-12", "TRUE", "TRUE"],
        *["2024-03-01", "2024-03-01 08:30:00", "", "#REF!"],
    ]


def test_the_findings_grow_with_the_rows_and_not_with_the_square_of_the_classes(tmp_path):
    model = discrim.from_templates(np.arange(3000.0)[:, None])
    (tmp_path / "t.csv").write_text("x,y\n7.1,7\n8.9,8\n")
    found = predict_table(model, tmp_path / "t.csv", tmp_path / "o.csv", label="y").to_dict()
    assert found["confusion"] is None
    assert found["pairs"] == [
        {"true": 7, "predicted": 7, "count": 1},
        {"true": 8, "predicted": 9, "count": 1},
    ]


def test_probabilities_of_every_class(predict):
    _, out = predict("x,y,tag\n1,0,a\n3,,b\n,,c\n", probabilities=True)
    written = pl.read_csv(out)
    first = 1 / (1 + np.exp([-4, 4]))
    np.testing.assert_allclose(written["p_1"], [*first, np.nan])
    np.testing.assert_allclose(written["p_2"], [*(1 - first), np.nan])
    with pytest.raises(DataError, match="probabilit"):
        predict("x\n1\n", model=discrim.from_templates([[0], [1]]), probabilities=True)


TRAINING = np.random.default_rng(0).normal(size=(90, 3)) + 10 + np.arange(90)[:, None] % 3
FITTED = discrim.fit(pl.DataFrame(TRAINING, list("abc")), np.arange(90) % 3, "lda")


def as_csv(rows):
    return pl.DataFrame(rows, list("abc"), orient="row").write_csv()


def test_canonical_scores(predict):
    written = pl.read_csv(predict(as_csv(TRAINING), model=FITTED, scores=True)[1])
    np.testing.assert_allclose(written["LD1", "LD2"], FITTED.transform(TRAINING))


@pytest.mark.parametrize("preprocess", [None, "power"])
def test_rows_in_other_units_are_announced_with_their_columns(predict, preprocess):
    frame = pl.DataFrame(TRAINING, list("abc"))
    model = discrim.fit(frame, np.arange(90) % 3, "lda", preprocess=preprocess)
    assert predict(as_csv(TRAINING), model=model)[0].notes == []
    (note,) = predict(as_csv(TRAINING * [1, 10, 1]), model=model)[0].notes
    assert (note.code, note.subjects) == ("far-rows", ("b",))
    assert note.startswith("Most rows lie far from every class")


@pytest.mark.parametrize("n_rows", [1, 40])
def test_codes_and_marks_are_missing_in_new_rows_too(predict, n_rows):
    content = as_csv(TRAINING[1:n_rows]) + "-999,11,?\n"
    found, out = predict(content, model=FITTED)
    expected = FITTED.classify([[np.nan, 11, np.nan]])
    assert pl.read_csv(out)["probability"][-1] == pytest.approx(expected.probability[0])
    assert [note.code for note in found.notes] == ["missing-mark", "missing-code"]
    kept = predict(content, model=FITTED, keep_codes=True)[1]
    assert pl.read_csv(kept)["typicality"][-1] < 0.02
