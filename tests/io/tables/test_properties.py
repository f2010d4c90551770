"""Seeded property tests: tables survive every dialect, and no bytes crash the reader."""

import contextlib
import csv
import io
import os
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discrim
from discrim.io.tables import predict_table

EXAMPLES = int(os.environ.get("DISCRIM_EXAMPLES", "60"))
seeded = settings(max_examples=EXAMPLES, derandomize=True, database=None, deadline=None)

words = st.text("abé ,;\"'|\t\n", max_size=5).map(lambda text: f"k{text}k")
numbers = st.floats(-1e30, 1e30)
MODEL = discrim.from_gaussians([[0, 0], [1, 1]], 1, classes=["p", "q"], features=["x", "y"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(
    rows=st.lists(st.tuples(numbers, numbers, words), max_size=6),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["A title"], []]]),
)
def test_round_trip(folder, rows, separator, decimal, end, encoding, quoting, title):
    rows = [(0.25, 0.5, "first"), *rows]
    cells = [[*(repr(x).replace(".", decimal) for x in row[:2]), row[2]] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(
        [*title, ["x", "y", "kind"], *cells]
    )
    if end == "\r\n":
        rows = [(x, y, word.replace("\n", end)) for x, y, word in rows]
    (folder / "in.csv").write_bytes(text.getvalue().replace("\n", end).encode(encoding))
    if any(len(cell) < 9 and cell[-4:-3] in (".", ",") for row in cells for cell in row[:2]):
        options = {"decimal": decimal}
    else:
        options = {}
    X, y = discrim.read_table(folder / "in.csv", "kind", **options)
    assert X.rows() == [row[:2] for row in rows]
    assert y.tolist() == [row[2] for row in rows]

    predict_table(MODEL, folder / "in.csv", folder / "out.csv", **options)
    with (folder / "out.csv").open(encoding=encoding, newline="") as file:
        _, *written = csv.reader(file, delimiter=separator)
    assert [row[0] for row in written] == y.tolist()
    assert [row[1] for row in written] == MODEL.predict(X).tolist()
    chances = [float(row[2].replace(decimal, ".")) for row in written]
    np.testing.assert_allclose(chances, MODEL.predict_proba(X).max(axis=1))


PIECES = [
    *(b"x", b"y", b"kind", b"x,y,kind\n", b"1.5,2,p\n", b"1", b"007", b"1,234", b"1e999", b"NA"),
    *(b",", b";", b"\t", b" ", b"\n", b"\r", b'"', b"sep=", b"Total", b"column 1", b"^.*$", b"*"),
    *(b"\0", b"\xe9", b"\xff\xfe", b"\xef\xbb\xbf", b"\x1f\x8b", b"x\x9c"),
]


@settings(seeded, max_examples=2 * EXAMPLES)
@given(
    pieces=st.lists(st.sampled_from(PIECES), max_size=25),
    start=st.sampled_from([b"", b"x,y,kind\n1,2,p\n"]),
    label=st.sampled_from([None, "kind", 1]),
    header=st.sampled_from([None, None, 0, 2]),
)
def test_any_bytes_give_a_result_or_a_clear_error(folder, pieces, start, label, header):
    path = folder / "fuzz.csv"
    path.write_bytes(start + b"".join(pieces))
    with contextlib.suppress(discrim.DataError), warnings.catch_warnings():
        warnings.simplefilter("ignore", discrim.DataWarning)
        table = discrim.read_table(path, label, header=header)
        assert len(table.X) == len(table.ids)
        assert len((table.with_incomplete or table).X) > 0
        assert all(np.isfinite(c.to_numpy()).all() for c in table.X if c.dtype.is_float())
    with contextlib.suppress(discrim.DataError):
        found = predict_table(MODEL, path, folder / "out.csv", header=header)
        assert found.statuses.total() <= len(pieces) + 2
