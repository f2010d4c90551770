"""Workbooks: stray cells in every format, and values that must survive in the output."""

import struct
import subprocess
import sys
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlwt

import discrim
from discrim.io.tables import predict_table

MODEL = discrim.from_templates([[0.0], [1.0]])
STRAY_ODS = Path(__file__).with_name("stray-cell.ods")
IDENTIFIER = 123456789012345678

#: Reads a table with 1 GiB of writable memory beyond what the imports have taken.
CAPPED = """
import resource, sys, psutil, discrim, discrim.io.tables.workbook
cap = psutil.Process().memory_info().data + (1 << 30)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    discrim.read_table(sys.argv[1])
except discrim.DataError as error:
    print(error)
"""


def xls(folder, last=(65535, 255)):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for (i, j), value in {(0, 0): "x", (1, 0): 1.5, (2, 0): 2.5, last: 0.5}.items():
        sheet.write(i, j, value)
    book.save(folder / "t.xls")
    return folder / "t.xls"


def xlsb(folder):
    """Only the sheet's records: each is a row's header and one real number."""
    records = b"".join(
        struct.pack("<BBI13x", 0, 17, i) + struct.pack("<BBI4xd", 5, 16, j, 1.5)
        for i, j in [(0, 0), (1_048_575, 16_383)]
    )
    with zipfile.ZipFile(folder / "t.xlsb", "w") as book:
        book.writestr("xl/worksheets/sheet1.bin", records)
    return folder / "t.xlsb"


def edited(source, target, old, new):
    with zipfile.ZipFile(source) as before, zipfile.ZipFile(target, "w") as after:
        for part in before.namelist():
            after.writestr(part, before.read(part).replace(old, new))
    return target


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
@pytest.mark.parametrize(
    ("make", "reach"),
    [
        (lambda _: STRAY_ODS, "64 filled cells, yet they reach row 1,048,022 and column BI"),
        (xls, "4 filled cells, yet they reach row 65,536 and column IV"),
        (xlsb, "2 filled cells, yet they reach row 1,048,576 and column XFD"),
    ],
)
def test_a_far_stray_cell_is_refused_in_little_memory(tmp_path, make, reach):
    command = [sys.executable, "-c", CAPPED, make(tmp_path)]
    assert reach in subprocess.check_output(command, text=True, timeout=60)


def test_workbooks_without_stray_cells_are_read(tmp_path):
    assert discrim.read_table(xls(tmp_path, (3, 0))).X["x"].to_list() == [1.5, 2.5, 0.5]
    # Empty rows and cells that repeat to the sheet's end are how office programs save formats.
    note = b'<table:table-cell office:value-type="string"><text:p>note</text:p></table:table-cell>'
    assert discrim.read_table(edited(STRAY_ODS, tmp_path / "t.ods", note, b""), "y").X.height == 20


def carried(source):
    """The first column of the predictions, as a workbook holds it."""
    predict_table(MODEL, source, source.with_name("out.xlsx"), features="x")
    return [c.value for c in openpyxl.load_workbook(source.with_name("out.xlsx")).active["A"][1:]]


def workbook(path, cells):
    book = openpyxl.Workbook()
    for row in [["kept", "x"], *([cell, 0.5] for cell in cells)]:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (IDENTIFIER, str(IDENTIFIER)),
        (Decimal(IDENTIFIER), str(IDENTIFIER)),
        (Decimal("0.123456789012345678"), "0.123456789012345678"),
        (Decimal("2.500000000000000000"), 2.5),
        (0.1 + 0.2, 0.1 + 0.2),
        (timedelta(hours=36), timedelta(hours=36)),
        (timedelta(hours=-36), "-36:00:00"),
    ],
)
def test_parquet_values_reach_a_workbook_unchanged(tmp_path, value, expected):
    pl.DataFrame({"kept": [value], "x": [0.5]}).write_parquet(tmp_path / "t.parquet")
    assert carried(tmp_path / "t.parquet") == [expected]


def test_a_workbooks_long_integer_keeps_its_digits(tmp_path):
    short = workbook(tmp_path / "short.xlsx", [777, 5])
    source = edited(short, tmp_path / "t.xlsx", b"<v>777<", b"<v>%d<" % IDENTIFIER)
    assert carried(source) == [str(IDENTIFIER), 5]


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        ([timedelta(hours=36), timedelta(minutes=90), "n"], ["36:00:00", "01:30:00", "n"]),
        ([datetime(1900, 1, 1, 12), datetime(1950, 1, 1)], ["1900-01-01 12:00:00", "1950-01-01"]),
    ],
)
def test_a_workbooks_durations_and_early_dates_are_unchanged(tmp_path, cells, texts):
    source = workbook(tmp_path / "t.xlsx", cells)
    assert carried(source) == cells
    predict_table(MODEL, source, tmp_path / "out.csv", features="x")
    assert pl.read_csv(tmp_path / "out.csv")["kept"].to_list() == texts
