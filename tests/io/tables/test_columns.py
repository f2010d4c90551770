"""Which columns and rows are used. The answer rests on the whole file, however it is cut."""

import io
import sys

import numpy as np
import polars as pl
import pytest

import discrim
from discrim import DataError, DataWarning, read_table
from discrim.io.tables import fit_table

from support import data_file

N = 120
RNG = np.random.default_rng(0)
COUNT = np.arange(1, N + 1)
NOISE = RNG.normal(size=N).round(3)


@pytest.fixture(params=["one block", "many blocks"], autouse=True)
def _blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr("discrim.io.tables.chunks.FIRST_BYTES", 400)
        monkeypatch.setattr("discrim.io.tables.chunks.CHUNK_BYTES", 400)


@pytest.fixture
def read(tmp_path):
    def call(columns, **options):
        frame = pl.DataFrame({"x": NOISE, "kind": ["a", "b"] * (N // 2)} | columns, strict=False)
        frame.write_csv(tmp_path / "t.csv")
        return read_table(tmp_path / "t.csv", "kind", **options)

    return call


LEFT_OUT = [
    ("Sample No.", RNG.choice(900, N, replace=False), "named like"),
    ("patientID", COUNT // 3, "the groups"),
    ("id", [*map(str, COUNT[:-1]), "7b"], "named like"),
    ("probe", COUNT + 500, "counts"),
    ("probe", COUNT[::-1], "counts"),
    ("probe", COUNT + COUNT // 15, "counts"),
    ("probe", np.tile(COUNT[:40], 3), "counts"),
    ("tag", [f"{n:04}" for n in RNG.integers(900, size=N)], "leading zeros"),
    ("tag", [f"{n:04}" for n in [*RNG.integers(1000, 9000, N - 1), 7]], "leading zeros"),
    ("site", ["north"] * N, "same in every row"),
    ("site", [*map(str, NOISE[:50]), *["north"] * 70], "text"),
    ("tag", [f"S-{n}" for n in COUNT], "identifiers"),
    ("seen", [f"Found {n % 110} steps from the gate" for n in COUNT], "free text"),
    ("extra", [*["retest", "damaged"] * 5, *[None] * (N - 10)], "mostly empty"),
    ("Field notes", ["wet", "dry", None] * (N // 3), "remarks"),
    ("day", [f"{n % 5 + 1} Mar 2020" for n in COUNT], "dates"),
    ("hour", [f"{n % 5}:30" for n in COUNT], "times"),
    ("day", [f"2020-01-0{n % 5 + 1}" for n in COUNT], "dates"),
    ("day", [f"0{n % 5 + 1}.02.2020" for n in COUNT], "dates"),
    ("Visit date", 45_300 + COUNT % 17, "dates"),
    ("spare", [None] * N, "empty"),
]


@pytest.mark.parametrize(("name", "cells", "reason"), LEFT_OUT)
def test_left_out_and_said_so(read, name, cells, reason):
    table = read({name: cells})
    assert (table.features, len(table.y)) == (("x",), N)
    assert reason in table.left_out[name]
    assert any(name in note for note in table.notes)


KEPT = [
    ("year", 2007 + COUNT // 40),
    ("case", COUNT % 2),
    ("dose", COUNT % 6),
    ("sorted", np.sort(NOISE)),
    ("age", np.sort(RNG.integers(20, 70, N))),
    ("NO", RNG.integers(5, 50, N)),
    ("refractive index", 1.5 + NOISE / 100),
    ("number of legs", RNG.integers(2, 9, N)),
    ("counts at first", [*COUNT[:50], *RNG.integers(99, size=70)]),
]


@pytest.mark.parametrize(("name", "cells"), KEPT)
def test_measurements_are_kept(read, name, cells):
    np.testing.assert_array_equal(read({name: cells}).X[name], cells)


@pytest.mark.parametrize("cells", [1950 + COUNT, 7 * COUNT])
def test_a_column_that_always_rises_is_kept_with_a_warning(read, cells):
    with pytest.warns(DataWarning, match="'t'.*`exclude"):
        assert read({"t": cells}).features == ("x", "t")


def test_features_and_exclude_overrule(read):
    columns = {"id": COUNT, "z": NOISE, "site": ["north"] * N}
    assert read(columns, features="ID,x").features == ("id", "x")
    assert read(columns, features=[4, "x"]).features == ("z", "x")
    assert read(columns, exclude="x").features == ("z",)
    assert read(columns, features="site").X["site"].to_list() == ["north"] * N
    with pytest.raises(DataError, match="holds the labels"):
        read(columns, features="x,kind")
    with pytest.raises(DataError, match="no column 'q'"):
        read(columns, exclude="q")


@pytest.mark.parametrize("rows", [[N - 2], range(50)])
def test_stray_cells_never_turn_a_numeric_column_into_text(read, rows):
    cells = ["<LOD" if i in rows else str(value) for i, value in enumerate(NOISE)]
    with pytest.raises(DataError, match=rf"Row {rows[0] + 2} .*'<LOD' in column 'z'"):
        read({"z": cells})


def test_a_column_that_starts_empty(read):
    table = read({"z": [None] * 70 + NOISE[:50].tolist()})
    assert discrim.fit(table, "lda", missing="use").moments.counts.sum() == N
    for take_complete_rows in (tuple, lambda table: discrim.fit(table, "lda")):
        with pytest.warns(DataWarning, match="Most rows .* 'z'"):
            take_complete_rows(table)
    assert (table.features, table.n_missing, table.rows[0]) == (("x", "z"), 70, 72)


def test_a_class_that_loses_every_row(read):
    table = read({"z": [*NOISE[1:].tolist(), None], "kind": ["a"] * (N - 1) + ["c"]})
    with pytest.warns(DataWarning, match="No row is complete in class 'c'"):
        tuple(table)


def test_a_row_of_sums_that_has_no_name(read):
    columns = {name: [*NOISE[1:] * k, NOISE[1:].sum() * k] for k, name in enumerate("xz", 1)}
    with pytest.raises(DataError, match=f"sums of the rows.*`skip={N + 1}"):
        read(columns)


def test_missing_cells(read):
    marks = ["", "NA", "NaN", "n/a", "#N/A", " na "]
    kinds = ["None", "null"] * ((N - 6) // 2)
    table = read({"z": [*marks, *map(str, NOISE[6:])], "kind": [*kinds, *marks]})
    assert table.rows.tolist() == list(range(8, N - 4))
    assert set(table.y) == {"None", "null"}
    assert "12 of 120 rows" in table.notes[0]
    assert "rows 2, 3, 4, 5, 6, 7, 116" in table.notes[0]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["10", "-2"], [10, -2]),
        (["1.0", "2.000000000000000000e+00"], [1, 2]),
        (["1", "01"], ["1", "01"]),
        (["1", "other"], ["1", "other"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_labels_are_integers_only_if_all_are_whole(read, labels, expected):
    y = read({"kind": [labels[0]] * (N - 1) + [labels[1]]}).y.tolist()
    assert y == [expected[0]] * (N - 1) + [expected[1]]


def test_labels_that_differ_in_case(read):
    with pytest.warns(DataWarning, match="'Oak', 'oak' differ only in letter case"):
        assert set(read({"kind": ["oak"] * (N - 1) + ["Oak"]}).y) == {"oak", "Oak"}


def test_weights_groups_and_ids(read):
    names = [f"s{n}" for n in COUNT]
    table = read({"w": COUNT % 3, "g": COUNT // 4, "name": names}, weights="w", groups="g")
    assert (table.features, table.id_column, table.ids.tolist()) == (("x",), "name", names)
    np.testing.assert_array_equal(table.weights, COUNT % 3)
    assert len(set(table.groups)) == 31
    assert read({}).ids.tolist() == list(range(2, N + 2))
    with pytest.raises(DataError, match=r"Row 2 .* weight -1"):
        read({"w": -COUNT}, weights="w")


def test_a_pipe_is_read_again_when_the_plan_changes(monkeypatch):
    content = "x,kind\n" + "".join(f"{x},1\n" for x in NOISE) + "0.5,other\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert read_table("-", "kind").y.tolist() == ["1"] * N + ["other"]


def test_penguins_as_published():
    table = read_table(data_file("tables/penguins.csv"), "label")
    assert (table.X.shape, table.left_out) == ((342, 7), {})
    model = discrim.fit(*table, "lda")
    assert model.features == table.features
    assert (model.predict(table.X) == table.y).mean() > 0.98


SORTED = {"kind": np.repeat(["a", "b", "c"], N // 3)}
GAPS = np.cumsum(np.random.default_rng(1).integers(2, 9, N))


@pytest.mark.parametrize("cells", [GAPS, GAPS[::-1], np.roll(GAPS, N // 3), 1900 + COUNT])
def test_a_sample_number_with_gaps_is_left_out_where_rows_are_sorted_by_class(read, cells):
    table = read(SORTED | {"tube": cells})
    assert table.features == ("x",)
    assert "sorted by class" in table.left_out["tube"]
    assert read(SORTED | {"tube": cells}, features="x,tube").features == ("x", "tube")


def test_a_measurement_that_is_sorted_within_each_class_is_kept(read):
    mass = np.concatenate([GAPS[:40], GAPS[:40] + 60, GAPS[:40] + 120])
    assert read(SORTED | {"mass": mass}).features == ("x", "mass")


def test_a_note_beside_the_table_costs_no_rows(read):
    table = read({" ": [None, 4.5, *[None] * (N - 2)]})
    assert (table.features, len(table.y)) == (("x",), N)
    assert read({" ": NOISE}).features == ("x", "column 3")


def test_labels_that_are_written_once_a_group(read):
    with pytest.warns(DataWarning, match="'kind'.*label in every row"):
        read({"kind": ["a", *[None] * (N - 2), "b"]})


def test_a_fit_that_fails_for_want_of_rows_says_where_they_went(tmp_path):
    (tmp_path / "t.csv").write_text("x,z,kind\n1.5,2.5,a\n2.5,,b\n3.5,,b\n")
    with pytest.raises(DataError, match=r"one class.*2 of 3 rows .* column 'z'"):
        fit_table(tmp_path / "t.csv", label="kind", method="lda")


@pytest.mark.parametrize(
    "levels",
    [
        ["2", "3", "4", "5more", "2"],
        ["<3", ">=3", None, "<3", ">=3"],
        ["0-2", "10-14", "15-19", "0-2", "0-2"],
        ["+", "-", "+", "+", "-"],
        ["True", "False", None, "True", "True"],
    ],
)
def test_categories_are_features_and_cost_no_rows(read, levels):
    cells = sorted(levels * (N // 5), key=str)
    table = read({"z": cells})
    assert (table.X["z"].dtype, table.X["z"].to_list()) == (pl.Categorical, cells)


@pytest.mark.parametrize("values", [NOISE, COUNT % 5])
def test_a_typo_never_makes_a_column_categorical(read, values):
    cells = [*map(str, values[:-1]), "3O.5"]
    with pytest.raises(DataError, match=rf"Row {N + 1} .*'3O.5' in column 'z'.*`categorical"):
        read({"z": cells})


def test_numbers_are_categories_on_request(read):
    table = read({"Ward": (COUNT % 3).astype(float)}, categorical="ward")
    assert table.X["Ward"].to_list() == [str(n % 3) for n in COUNT]


@pytest.mark.parametrize("mark", ["?", ".", "-", "n.d.", "#VALUE!", "#DIV/0!"])
def test_marks_among_numbers_are_missing(read, mark):
    table = read({"z": [*map(str, NOISE[:-1]), mark]}, missing="use")
    np.testing.assert_array_equal(table.X["z"], [*NOISE[:-1], np.nan])
    assert table.notes == (f"Took {mark!r} as missing in column 'z'.",)


def test_a_label_may_be_a_dash_but_not_a_question_mark(read):
    table = read({"kind": ["+", "-", "?"] * (N // 3)})
    assert (set(table.y), table.n_missing) == ({"+", "-"}, N // 3)


def test_the_callers_marks_hold_in_every_column(read):
    columns = {
        "z": ["lost", "-1.0", *map(str, NOISE[2:])],
        "c": ["u", "v", "Lost"] * (N // 3),
        "kind": [*["a", "b"] * (N // 2 - 1), "a", "-1"],
    }
    table = read(columns, na=["lost", -1])
    assert table.rows.tolist() == list(range(4, N + 1))
    assert set(table.X["c"]) == {"u", "v", None}


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (50 + 10 * NOISE, -999),
        (NOISE, 9999),
        (COUNT % 5, 99),
        (COUNT % 5, -9),
        (40_000 + 9000 * NOISE, -99),
    ],
)
def test_a_customary_code_far_from_its_column_is_missing(read, values, code):
    cells = [*values[:-2], code, code]
    table = read({"z": np.array(cells)})
    np.testing.assert_array_equal(table.X["z"], values[:-2])
    assert f"Took {code} as missing in column 'z'" in table.notes[0]
    assert "`keep_codes=True`" in table.notes[0]
    np.testing.assert_array_equal(read({"z": np.array(cells)}, keep_codes=True).X["z"], cells)


@pytest.mark.parametrize(
    ("values", "code"),
    [(50 + 10 * NOISE, 99), (40 * NOISE, -99), (NOISE, 777), (NOISE / 4, -9), (0 * NOISE, 99)],
)
def test_other_extreme_values_are_data(read, values, code):
    assert read({"z": np.array([*values[:-1], code])}).X["z"][-1] == code


@pytest.mark.parametrize(
    ("typo", "message"), [("Adelie.", "typo for 'Adelie'"), ("Ａdelie", "form")]
)
def test_a_likely_typo_in_a_label_is_named(read, typo, message):
    with pytest.warns(DataWarning, match=message):
        read({"kind": [*["Adelie", "Gentoo"] * (N // 2 - 1), "Adelie", typo]})


def test_a_rare_class_with_another_number_is_no_typo(read):
    assert len(set(read({"kind": ["stage 1"] * (N - 1) + ["stage 2"]}).y)) == 2


@pytest.mark.parametrize(
    ("name", "cells"), [("id", COUNT // 4), ("animal", [f"rat {n % 20}" for n in COUNT])]
)
def test_subjects_become_the_groups(read, name, cells):
    for features in (None, "x"):
        table = read({name: cells}, features=features)
        assert (table.features, table.groups.tolist()) == (("x",), list(map(str, cells)))
        assert f'`exclude="{name}"`' in table.notes[0]
    assert read({name: cells}, exclude=name).groups is None
    assert read({name: cells}, categorical=name).features == ("x", name)


@pytest.mark.parametrize(
    "columns",
    [
        {"town": [f"town {n % 15}" for n in COUNT]},
        {"species_id": COUNT % 10 * 3, "kind": COUNT % 10},
    ],
)
def test_categories_and_codes_of_the_label_are_no_groups(read, columns):
    assert read(columns).groups is None


@pytest.mark.parametrize("starts", [[0, 2000, 4000], [1000, 2000, 9000]])
def test_a_serial_number_is_left_out_in_shuffled_rows(read, starts):
    rng, width = np.random.default_rng(2), 2000 if starts[0] == 0 else 100
    ring = np.concatenate([start + rng.choice(width, 40, replace=False) for start in starts])
    order = rng.permutation(N)
    table = read({"kind": SORTED["kind"][order], "ring": ring[order]})
    assert "serial number" in table.left_out["ring"]


def test_a_measurement_that_separates_the_classes_is_kept(read):
    rng = np.random.default_rng(3)
    mass = np.rint(np.tile([1e7, 2e7], N // 2) + 1e6 * rng.normal(size=N)).astype(int)
    assert len(set(mass)) == N
    assert read({"mass": mass}).features == ("x", "mass")


def test_names_that_are_numbers_win_over_positions(tmp_path):
    names = [str(n) for n in range(5, 25)]
    rows = np.random.default_rng(4).normal(size=(6, 20))
    pl.DataFrame(rows, names).with_columns(kind=np.arange(6) % 2).write_csv(tmp_path / "t.csv")
    for wanted, expected in [("10-12", names[5:8]), ("1-3", names[:3]), ("22-30", names[17:])]:
        assert read_table(tmp_path / "t.csv", "kind", features=wanted).features == (*expected,)


def test_levels_that_differ_in_case(read):
    with pytest.warns(DataWarning, match="levels 'Wet', 'wet' of 'soil' differ only in letter"):
        read({"soil": ["wet", "dry", "Wet"] * (N // 3)})
