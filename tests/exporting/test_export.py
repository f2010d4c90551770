"""The options and refusals of `export`, and what is particular to each target."""

import hashlib
import json
import sqlite3
import subprocess
import sys

import numpy as np
import onnx
import polars as pl
import pytest
import sqlglot

import discrim
from discrim.exporting.sql import DIALECTS

from export_cases import AWKWARD, case
from runtimes import C_FLAGS, onnx_session, program, run
from support import blobs, quiet_fit

EXTENSIONS = [".onnx", ".h", ".sql", ".js"]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_the_export_names_its_model_file(extension, tmp_path):
    discrim.save(case("auto").model, tmp_path / "model.npz")
    discrim.export(discrim.load(tmp_path / "model.npz"), path := tmp_path / f"model{extension}")
    digest = hashlib.sha256((tmp_path / "model.npz").read_bytes()).hexdigest()
    assert digest.encode() in path.read_bytes()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.txt", {}, "End it in .onnx"),
        ("model.js", {"prefix": "a"}, "`prefix` does not apply to a .js file"),
        ("model.h", {"prefix": "a b"}, "`prefix` must be a letter"),
        ("model.h", {"dtype": "int8"}, "float32 or float64"),
        ("model.sql", {"dialect": "cobol"}, "one of duckdb"),
        ("model.onnx", {"reject": 5}, "between 0 and 1"),
    ],
)
def test_a_bad_option_is_refused_and_the_old_file_stays(name, options, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(discrim.DataError, match=message):
        discrim.export(case("lda").model, tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_a_target_cannot_hold_is_refused_with_the_reason(tmp_path):
    def named(*names):
        return quiet_fit(pl.DataFrame(X, schema=names), y, "lda")

    X, y = blobs(10, 2)
    dense = discrim.from_gaussians(np.random.default_rng(0).random((400, 400)), 1)
    by_function = discrim.from_templates([[0], [1]], metric=lambda a, b: abs(a - b).sum())
    for model, name, options, message in [
        (by_function, "m.h", {}, "metric is a function"),
        (
            dense,
            "m.sql",
            {},
            "too large for SQL.* terms",
        ),
        (discrim.from_gaussians(np.eye(2, 1600), 1), "m.sql", {}, "too large for SQL.* columns"),
        (named("a", "A"), "m.sql", {}, "'A' has the same name"),
        (named("a", "probability"), "m.sql", {}, "'probability' has the same name"),
        (named("a", "b\0"), "m.sql", {}, "null character"),
        (quiet_fit(X * 1e50, y, "lda"), "m.h", {"dtype": "float32"}, "overflow in float32"),
        (case("perceptron").model, "m.js", {"reject": 0.01}, "no distances"),
    ]:
        with pytest.raises(discrim.DataError, match=message):
            discrim.export(model, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_the_command_exports_under_new_priors(tmp_path):
    model = discrim.from_gaussians([0, 2], 1)
    discrim.save(model, tmp_path / "m.npz")
    command = [sys.executable, "-m", "discrim", "export", "m.npz", "-o", "m.h"]
    run(*command, "--priors", "0.2,0.8", "--reject", "0.01", "--prefix", "p", cwd=tmp_path)
    discrim.export(model.with_priors([0.2, 0.8]), tmp_path / "same.h", reject=0.01, prefix="p")
    assert (tmp_path / "m.h").read_text() == (tmp_path / "same.h").read_text()
    done = subprocess.run([*command, "--table", "t"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()[:2]) == (1, ["error:", "--table"])


@pytest.mark.parametrize("name", ["lda", "qda", "flexible"])
def test_onnx_has_the_plain_interface_and_takes_an_empty_batch(name, tmp_path):
    model = case(name).model
    discrim.export(model, path := tmp_path / "m.onnx")
    written, session = onnx.load(path), onnx_session(path.read_bytes())
    assert {node.domain for node in written.graph.node} == {""}
    assert [(i.name, i.type) for i in session.get_inputs()] == [("X", "tensor(float)")]
    assert json.loads(session.get_modelmeta().custom_metadata_map["features"]) == [*model.features]
    empty = {"X": np.zeros((0, model.n_features), np.float32)}
    shapes = [values.shape for values in session.run(["label", "probabilities"], empty)]
    assert shapes == [(0,), (0, len(model.classes))]


def test_two_headers_share_a_program_and_keep_their_names_as_text(tmp_path):
    model = discrim.from_gaussians(np.arange(len(AWKWARD)), 1, classes=AWKWARD)
    discrim.export(model, tmp_path / "a.h", prefix="a")
    discrim.export(case("categories").model, tmp_path / "b.h", prefix="b_", dtype="float32")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "a.h"
        #include "b.h"
        #include "a.h"
        int main(void) {
            float x[B_N_FEATURES] = {0}, unknown_codes[] = {-1, 0.5f, 99, NAN};
            for (int k = 0; k < A_N_CLASSES; k++) printf("%s|", a_class_name(k));
            for (int i = 0; i < 4; i++) {
                x[1] = unknown_codes[i];
                if (b_predict(x, 0) != B_NO_ANSWER) return 1;
            }
            return 0;
        }
    """)
    run(program("gcc"), *C_FLAGS, "-O2", "main.c", "-o", "main", "-lm", cwd=tmp_path)
    assert run(tmp_path / "main").split("|") == [*model.classes, ""]


def test_javascript_refuses_rows_of_the_wrong_form(tmp_path):
    discrim.export(discrim.from_gaussians([[0, 0], [1, 1]], 1), tmp_path / "m.mjs")
    (tmp_path / "main.mjs").write_text("""
        import assert from "node:assert";
        import { predict } from "./m.mjs";
        assert.throws(() => predict([1]), /Expected 2 features, but got 1/);
        assert.throws(() => predict([1, ""]), /"x2" must be a number/);
        assert.throws(() => predict({ x1: 1, X2: 1 }), /lacks "x2"/);
        console.log(predict(new Float32Array([1, 1])).label);
    """)
    assert run(program("node"), tmp_path / "main.mjs") == "1\n"


def test_sqlite_reads_numbers_in_text_and_no_others(tmp_path):
    model = discrim.from_gaussians([0, 2], 1)
    discrim.export(model, tmp_path / "m.sql", table="main.rows", dialect="sqlite")
    connection = sqlite3.connect(":memory:")
    connection.executescript(
        "CREATE TABLE rows (x1 TEXT); INSERT INTO rows VALUES ('1.5'), ('0'), (''), ('2 kg');"
    )
    found = connection.execute((tmp_path / "m.sql").read_text()).fetchall()
    connection.close()
    assert [row[1] for row in found] == [1, 0, None, None]


def parsed_query(model, folder, dialect, table):
    """The one statement of the export, and the name of the table that it reads."""
    discrim.export(model, folder / "m.sql", table=table, dialect=dialect)
    (query,) = sqlglot.parse((folder / "m.sql").read_bytes().decode(), dialect)
    (source,) = (found for found in query.find_all(sqlglot.exp.Table) if found.alias == "source")
    return query, source.name


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_keeps_names_as_text(dialect, tmp_path):
    model = discrim.from_templates(np.eye(2, len(AWKWARD)), classes=AWKWARD[:2], features=AWKWARD)
    query, _ = parsed_query(model, tmp_path, dialect, "t")
    columns = {found.name for found in query.find_all(sqlglot.exp.Column) if found.table}
    assert columns - {"*"} == set(AWKWARD)
    assert {found.name for found in query.find_all(sqlglot.exp.Literal)} >= set(AWKWARD[:2])


@pytest.mark.parametrize("table", ["t; DROP TABLE t", "(SELECT 1)", "f(1)", "t u"])
def test_a_table_name_that_is_not_one_in_sql_is_taken_literally(table, tmp_path):
    assert parsed_query(discrim.from_gaussians([0, 1], 1), tmp_path, "duckdb", table)[1] == table
