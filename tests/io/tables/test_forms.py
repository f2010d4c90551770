"""A table gives the same rows however it was saved."""

import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from discrim import DataError, read_table

X = np.array([[5.1, 30], [4.9, -3.25], [6.3, 1500], [5.8, 2.75], [7.1, 0.5], [6.5, 12]])
Y = ["Rosé", "Rosé", "None", "None", "b c", "b c"]
HEADER = ["größe", "width", "kind"]
ROWS = [[f"{a:g}", f"{b:g}", label] for (a, b), label in zip(X, Y, strict=True)]


def text(rows=(HEADER, *ROWS), separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def quoted(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


def numbered(*names):
    return [[*names, *HEADER], *([f'"{i}"', *row] for i, row in enumerate(ROWS))]


CLEAN = text()
EUROPEAN = text(separator=";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "bars": text(separator="|"),
    "aligned by spaces": text(quoted([HEADER, *ROWS]), "   ", " \n "),
    "decimal commas": EUROPEAN,
    "decimal commas between tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": text(quoted([HEADER, *ROWS])).replace(".", ","),
    "grouped thousands": EUROPEAN.replace("1500", "1.500,0"),
    "thousands by spaces": EUROPEAN.replace("1500", "1\xa0500"),
    "typographic minus": CLEAN.replace("-", "−"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": text(separator="\t", end="\r\n").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "sep line": "sep=;\r\n" + EUROPEAN,
    "titles": "Harvest, 2020; plot 7\nMade by,us\n\n" + CLEAN,
    "padded title": "Harvest,,\n,,\n" + CLEAN,
    "blank rows": "\n" + text(end="\n\n") + ",,\n  \n",
    "trailing separators": text(end=",,\n"),
    "trailing separators below the header": text([HEADER]) + text(ROWS, end=",\n"),
    "spaces": text(separator=" , ", end=" \n"),
    "spaces before quotes": text(quoted([HEADER, *ROWS]), ", "),
    "pandas index": text(numbered("")),
    "pandas index saved twice": text(numbered("Unnamed: 0")),
    "r write.csv": text(numbered('""')),
    "r write.table": text(
        [quoted([HEADER])[0], *quoted([[r[0][1:-1], *r[1:]] for r in numbered()[1:]])], " "
    ),
    "numpy savetxt": "# " + text(quoted([HEADER, *ROWS]), " "),
    "numpy savetxt with commas": "# " + CLEAN,
    "label first": text([[row[2], *row[:2]] for row in (HEADER, *ROWS)]),
    "letter case": CLEAN.replace("kind", "KIND"),
    "inch marks": text([[*HEADER, "note"], *([*row, '5" pot'] for row in ROWS[:1]), *ROWS[1:]]),
    "line break in a cell": text([[*HEADER, "note"], *([*row, '"a\n""b"",c"'] for row in ROWS)]),
    "doubled tabs": text(quoted([HEADER, *ROWS]), "\t").replace('"\t"-3', '"\t\t"-3'),
    "stacked": "North,,\n" + text([HEADER, *ROWS[:3], ["", "", ""], HEADER, *ROWS[3:]]),
    "ditto marks": text([["site", *HEADER], *(['"', *row] for row in ROWS)]),
    "a late space before a quote": CLEAN[:-4] + ' "b c"\n',
    "gzip": gzip.compress(CLEAN.encode()),
}


def check(table):
    assert table.features == ("größe", "width")
    np.testing.assert_array_equal(table.X.to_numpy(), X)
    assert table.y.tolist() == Y


def saved(tmp_path, content, name="d[1].csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", FORMS)
def test_text(tmp_path, form):
    check(read_table(saved(tmp_path, FORMS[form]), "kind"))


@pytest.mark.parametrize("form", FORMS)
def test_text_in_tiny_chunks(tmp_path, form, monkeypatch):
    monkeypatch.setattr("discrim.io.tables.chunks.FIRST_BYTES", 64)
    monkeypatch.setattr("discrim.io.tables.chunks.CHUNK_BYTES", 7)
    check(read_table(saved(tmp_path, FORMS[form]), "kind"))


@pytest.mark.parametrize("form", ["titles", "padded title", "pandas index", "decimal commas"])
def test_header_is_found_without_a_name_to_look_for(tmp_path, form):
    assert read_table(saved(tmp_path, FORMS[form])).features == ("größe", "width", "kind")


@pytest.mark.parametrize("form", ["gzip", "utf-16"])
def test_standard_input(form, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[form])))
    check(read_table("-", "kind"))


def test_several_files_are_matched_by_name(tmp_path):
    second = text([row[::-1] for row in (HEADER, *ROWS[4:])], ";").replace("width", "Width")
    paths = [saved(tmp_path, text([HEADER, *ROWS[:4]])), saved(tmp_path, second, "e.csv")]
    check(read_table(paths, "kind"))
    with pytest.raises(DataError, match=r"f\.csv lacks column 'width'"):
        read_table([*paths, saved(tmp_path, "größe,kind\n1,a\n", "f.csv")], "kind")


def test_windows_1252_is_announced_and_other_encodings_can_be_named(tmp_path):
    assert "Windows-1252" in read_table(saved(tmp_path, FORMS["windows-1252"]), "kind").notes[0]
    path = saved(tmp_path, "x,y\n1.5,Łódź\n".encode("cp1250"))
    assert read_table(path, "y", encoding="cp1250").y.tolist() == ["Łódź"]
    with pytest.raises(DataError, match=r"not valid utf-8.*`encoding"):
        read_table(path, "y", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_far_down(tmp_path, encoding):
    content = "x,y\n" + "1.25,abcdefghijklmnopqrstuvwxyz\n" * 20_000 + "2.5,Rosé\n"
    assert read_table(saved(tmp_path, content.encode(encoding)), "y").y[-1] == "Rosé"


def test_no_header(tmp_path):
    table = read_table(saved(tmp_path, text(ROWS)), 3)
    assert table.features == ("column 1", "column 2")
    np.testing.assert_array_equal(table.X.to_numpy(), X)
    with pytest.raises(DataError, match="no header"):
        read_table(saved(tmp_path, text(ROWS)), "kind")
    assert len(read_table(saved(tmp_path, "0,1,2,a\n0.5,3,4,b\n5,1,2,a\n"), 4).y) == 3
    marked = saved(tmp_path, "?,?,2,a\n2.5,3,1,b\n5,1,1,a\n1,2,3,b\n")
    assert read_table(marked, 4).rows.tolist() == [2, 3, 4]


def test_numbers_as_column_names(tmp_path):
    frame = pd.DataFrame(np.c_[X, X])
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_table(tmp_path / "a.csv").features == ("0", "1", "2", "3")
    spectra = saved(tmp_path, text([["400", "410", "kind"], *ROWS]))
    assert read_table(spectra, "kind").features == ("400", "410")


@pytest.mark.parametrize("content", ["x\n1.5\n2\n", "x\n1,5\n2\n", "1.5\n2\n", "my x\n1.5\n2\n"])
def test_one_column(tmp_path, content):
    assert read_table(saved(tmp_path, content)).X.to_numpy().tolist() == [[1.5], [2]]


def test_text_that_starts_like_a_compressed_file(tmp_path):
    assert read_table(saved(tmp_path, "x^2,^y$\n1.5,a\n"), "^y$").features == ("x^2",)


def workbook(path, rows, offset=0):
    book = openpyxl.Workbook()
    book.active.append(["These are notes."])
    sheet = book.create_sheet("Data")
    for i, row in enumerate(rows, 1 + offset):
        for j, cell in enumerate(row, 1 + offset):
            sheet.cell(i, j, cell)
    book.save(path)
    return path


@pytest.mark.parametrize("sheet", [None, "data", 2])
def test_workbook(tmp_path, sheet):
    rows = [["Harvest"], [], HEADER, *([*x, label] for x, label in zip(X, Y, strict=True))]
    table = read_table(workbook(tmp_path / "a.xlsx", rows, 2), "kind", sheet=sheet)
    check(table)
    assert table.rows[0] == 6


def test_workbook_keeps_digits_and_refuses_a_late_stray_cell(tmp_path):
    rows = [["id", "x", "y"], *([f"{i:04}", (i + 1) * 1.2345678901e-12, 1] for i in range(1200))]
    table = read_table(workbook(tmp_path / "a.xlsx", rows), "y")
    np.testing.assert_allclose(table.X["x"], [row[1] for row in rows[1:]], rtol=1e-15)
    assert table.ids[1] == "0001"
    with pytest.raises(DataError, match=r"Row 1202 .*'oops' in column 'x'"):
        read_table(workbook(tmp_path / "a.xlsx", [*rows, ["1200", "oops", 1]]), "y")


def test_parquet(tmp_path):
    frame = pd.DataFrame(X, columns=HEADER[:2], index=[3, 1, 4, 15, 9, 2])
    frame.assign(kind=pd.Categorical(Y), tags=[[1]] * 6).to_parquet(tmp_path / "d[1].parquet")
    check(read_table(tmp_path / "d[1].parquet", "kind"))
    pl.DataFrame({"x": X[:, 0].astype(np.float32)}).write_parquet(tmp_path / "e.parquet")
    assert read_table(tmp_path / "e.parquet").X.dtypes == [pl.Float32]


@pytest.mark.parametrize("name", ["y.npy", "y.txt", "titled.txt"])
def test_array_with_labels(tmp_path, name):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    saved(tmp_path, "\n".join(Y), "y.txt")
    saved(tmp_path, "\n".join(["kind", *Y]), "titled.txt")
    values, labels = read_table(tmp_path / "x.npy", labels=tmp_path / name)
    np.testing.assert_array_equal(values, X)
    assert labels.tolist() == Y


REFUSED = {
    "thousands or fraction": ('x,kind\n"1,234",a\n"5,678",b\n', r"Row 2 .*'1,234'.*`decimal"),
    "points between semicolons": ("x;kind\n1.234;a\n5.678;b\n", r"'1\.234'.*`decimal"),
    "both marks": (EUROPEAN.replace("5,8", "5.8"), r"Row 5 .*'5\.8'.*decimal mark is ','"),
    "units row": (text([HEADER, ["cm", "mm", ""], *ROWS]), r"'cm' in column 'größe'.*`skip=2"),
    "totals row": (CLEAN + "35.7,1542,Total\n", r"'Total'.*`skip=8"),
    "row of means": (CLEAN + "6,257,Mean\n", r"'Mean'.*`skip=8"),
    "units in cells": ("x,y,kind\n1 mm,1.5,a\n2 mm,2.5,b\n", r"'1 mm' in column 'x'"),
    "long row": (CLEAN + "1,2,3,a\n", r"Row 8 .* outside the table"),
    "open quote": (CLEAN + '1,2,"a\n', "never closed"),
    "infinity": (CLEAN + "1,inf,a\n", r"Row 8 .* inf in column 'width'"),
    "empty": ("\n\n", "is empty"),
    "header only": (text([HEADER]), "no rows"),
    "no numbers": ("a,kind\nb,c\n", "No column can serve"),
    "binary": (bytes(range(32)) * 20, "not a text table"),
    "cut gzip": (FORMS["gzip"][:-12], "damaged gzip"),
    "too wide": ("1," * 100_001, "limit is 100,000"),
    "too long": (gzip.compress(b"1" * (40 << 20), 1), "limit of 16 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(tmp_path, case):
    content, message = REFUSED[case]
    with pytest.raises(DataError, match=message):
        read_table(saved(tmp_path, content), "kind")


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.parquet", "a.npy", "a.sav", "a.dta", "a.arff", "a.svm"]
)
def test_a_file_that_belies_its_extension(tmp_path, name):
    with pytest.raises(DataError, match="Cannot read"):
        read_table(saved(tmp_path, CLEAN, name), "kind")


def test_the_named_options_settle_it(tmp_path):
    path = saved(tmp_path, REFUSED["thousands or fraction"][0])
    assert read_table(path, "kind", decimal=".").X["x"].to_list() == [1234, 5678]
    assert read_table(path, "kind", decimal=",").X["x"].to_list() == [1.234, 5.678]
    path = saved(tmp_path, REFUSED["units row"][0] + "35.7,1542,Total\n")
    check(read_table(path, "kind", skip="2,9"))
    check(read_table(saved(tmp_path, "a:b:c\n" + text(separator=":")), 3, header=2, separator=":"))


def test_a_workbooks_error_cells_read_as_in_its_export(tmp_path):
    rows = [["x", "kind"], [1.5, "a"], ["#N/A", "a"], [2.5, "b"], [0.5, "b"]]
    assert read_table(workbook(tmp_path / "a.xlsx", rows, 1), "kind").n_missing == 1
    table = read_table(workbook(tmp_path / "a.xlsx", [*rows, ["#DIV/0!", "a"]], 1), "kind")
    assert table.n_missing == 2
    assert "Took '#DIV/0!' as missing in column 'x'." in table.notes


@pytest.mark.parametrize("sheet", [None, "Data"])
def test_a_far_stray_cell_is_refused_but_a_far_format_is_harmless(tmp_path, sheet):
    path = workbook(tmp_path / "a.xlsx", [["x", "kind"], [1.5, "a"], [2.5, "b"]])
    book = openpyxl.load_workbook(path)
    book["Data"]["XFD1048576"].number_format = "0.0"
    scratch = book.create_sheet("Scratch")
    scratch["A1"] = scratch["XFD1048576"] = "x"
    book.save(path)
    assert read_table(path, "kind", sheet=sheet).features == ("x",)
    book["Data"]["XFD1048576"] = "oops"
    book.save(path)
    with pytest.raises(DataError, match=r"'Data' .* row 1,048,576 and column XFD"):
        read_table(path, "kind", sheet=sheet)


def test_a_stray_cell_far_to_the_right_is_refused(tmp_path):
    rows = [["x", "kind"], [1.5, "a"], [2.5, "b", *[None] * 2000, "oops"]]
    with pytest.raises(DataError, match="row 3 and column BYA"):
        read_table(workbook(tmp_path / "a.xlsx", rows), "kind")


def test_the_decimal_mark_leaves_a_workbooks_true_numbers_alone(tmp_path):
    rows = [["x", "kind"], [1.234, "a"], ["2,5", "a"], ["1.234", "b"], [0.5, "b"]]
    table = read_table(workbook(tmp_path / "a.xlsx", rows), "kind", decimal=",")
    assert table.X["x"].to_list() == [1.234, 2.5, 1234, 0.5]


def test_tables_one_below_another_lose_their_titles(tmp_path):
    content = text([["North"], HEADER, *ROWS[:3], [""], ["South"], HEADER, *ROWS[3:]])
    check(read_table(saved(tmp_path, content), "kind"))


@pytest.mark.parametrize("label", [1, 3])
def test_a_header_that_does_not_name_the_label(tmp_path, label):
    rows = [[row[2], *row[:2]] for row in ROWS] if label == 1 else ROWS
    check(read_table(saved(tmp_path, text([HEADER[:2], *rows])), label))


def test_ditto_marks_swallow_no_rows(tmp_path):
    sites = ["mill", '"', "lake", "lake", '"', "mill"]
    rows = [[*row[:1], site, *row[1:]] for site, row in zip(sites, ROWS, strict=True)]
    table = read_table(saved(tmp_path, text([["größe", "site", *HEADER[1:]], *rows])), "kind")
    assert (table.X["site"].to_list(), table.y.tolist()) == (sites, Y)


def test_any_table_takes_a_file_of_labels(tmp_path):
    labels = saved(tmp_path, "\n".join(Y), "y.txt")
    check(read_table(saved(tmp_path, text([row[:2] for row in (HEADER, *ROWS)])), labels=labels))
    bare = saved(tmp_path, text([row[:2] for row in ROWS], "\t"))
    np.testing.assert_array_equal(read_table(bare, labels=labels).X.to_numpy(), X)
    with pytest.raises(DataError, match="2 labels for 6 rows"):
        read_table(bare, labels=saved(tmp_path, "a\nb\n", "y.txt"))


@pytest.mark.parametrize("names", [[], [["sample", *"uvwxyz"]]])
def test_samples_as_columns(tmp_path, names):
    first, second, labels = zip(HEADER, *ROWS, strict=True)
    check(
        read_table(saved(tmp_path, text([*names, labels, first, second])), "kind", transpose=True)
    )


def test_a_transposed_array(tmp_path):
    np.save(tmp_path / "x.npy", X.T)
    labels = saved(tmp_path, "\n".join(Y), "y.txt")
    table = read_table(tmp_path / "x.npy", labels=labels, transpose=True)
    np.testing.assert_array_equal(table.X, X)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_spaces_within_text_do_not_separate_cells(tmp_path, separator):
    rows = [["my town", "kind"], *([f"town {n % 3}", "ab"[n % 2]] for n in range(12))]
    table = read_table(saved(tmp_path, text(rows, separator)), "kind")
    assert table.X["my town"].to_list() == [row[0] for row in rows[1:]]


def test_a_quoted_cell_may_start_or_end_with_a_line_break(tmp_path):
    cells = ['"\nabove"', '"below\n"', '","', '"a,"']
    rows = [[*row, cell] for row, cell in zip(ROWS, [*cells, "p", "q"], strict=True)]
    check(read_table(saved(tmp_path, text([[*HEADER, "note"], *rows])), "kind"))
