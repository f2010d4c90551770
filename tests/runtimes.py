"""Runs exported models in the real things, and a graph in NumPy.

Each runner takes a model, its rows as a list of columns, a folder and the options of `export`.
A column holds floats with NaN, or other values with None. The result is a list of `Answer`s.
"""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.special import softmax

import discrim
from discrim.exporting.rewriting import in_order

C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
C_FLAGS += ["-Wdouble-promotion"]


class Answer(NamedTuple):
    """What a target says of a row. Where it says nothing, the field is None."""

    label: Any = None
    #: Those of all the classes, or from SQL that of the label alone.
    probabilities: Any = None
    rejected: bool = False


def program(name):
    if (path := shutil.which(name)) is None:
        pytest.skip(f"{name} is not installed")
    return path


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def interpret(output, rows):
    """The value of a node for each row, as an array (n, groups, width)."""
    functions = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide")}
    functions |= {"sum": lambda a: a.sum(axis=2)[:, None], "max": lambda a: a.max(axis=2)[:, None]}
    functions |= {"argmax": lambda a: a.argmax(axis=2, keepdims=True)}
    functions |= {"softmax": lambda a: softmax(a, axis=2)}
    functions |= {"concatenate": lambda *parts: np.concatenate(parts, axis=2)}
    values = {}
    for node in in_order([output]):
        arguments = [values[argument] for argument in node.arguments]
        with np.errstate(all="ignore"):
            if node.operation == "input":
                value = np.asarray(rows, float)[:, None]
            elif node.operation == "constant":
                value = np.broadcast_to(node.data, (len(rows), *node.shape))
            elif node.operation == "take":
                value = arguments[0][:, 0][:, node.data]
            elif node.operation == "matmul":
                value = (arguments[0][:, :, None] @ node.data)[:, :, 0]
            else:
                value = (functions.get(node.operation) or getattr(np, node.operation))(*arguments)
        assert value.shape == (len(rows), *node.shape), node.operation
        values[node] = value
    return values[output]


def levels_of(model):
    return model.inputs.levels or [None] * model.n_features


def as_text(value):
    return "" if value is None else str(value)


def onnx_session(content):
    import onnx
    import onnxruntime

    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def run_onnx(model, columns, folder, **options):
    discrim.export(model, folder / "model.onnx", **options)
    session, dtype = onnx_session((folder / "model.onnx").read_bytes()), options.get("dtype", "f")
    if model.inputs.levels is None:
        feed = {"X": np.column_stack(columns).astype(dtype)}
    else:
        arrays = [
            np.array(column, dtype) if levels is None else np.array([*map(as_text, column)], object)
            for column, levels in zip(columns, model.inputs.levels, strict=True)
        ]
        feed = {i.name: a[:, None] for i, a in zip(session.get_inputs(), arrays, strict=True)}
    names = [output.name for output in session.get_outputs()]
    found = dict(zip(names, session.run(None, feed), strict=True))
    answers = []
    for i, label in enumerate(found["label"].tolist()):
        probabilities = found["probabilities"][i] if "probabilities" in found else None
        if label in model.classes.tolist():
            answers.append(
                Answer(label, probabilities, "rejected" in found and found["rejected"][i])
            )
        else:
            assert probabilities is None or np.isnan(probabilities).all()
            answers.append(Answer())
    return answers


C_PROGRAM = """
#include <stdio.h>
#include "model.h"

static void show(const REAL *x)
{
    REAL probabilities[DISCRIM_N_CLASSES];
    int position = discrim_predict(x, probabilities);
    printf("%d", position == discrim_predict(x, 0) ? position : -9);
    for (int k = 0; k < DISCRIM_N_CLASSES; k++) printf(" %.17g", (double)probabilities[k]);
    printf("\\n");
}

int main(void)
{
    char text[999];
    double number;
    REAL x[DISCRIM_N_FEATURES];
    for (int j = 0, length; scanf("%d", &length) == 1; j = (j + 1) % DISCRIM_N_FEATURES) {
        if (length < 0 && scanf("%lf", &number) == 1) x[j] = (REAL)number;
        for (int i = 0, byte; i <= length && scanf("%d", &byte) == 1; i++) text[i] = (char)byte;
        if (length >= 0) x[j] = LEVEL;
        if (j == DISCRIM_N_FEATURES - 1) show(x);
    }
    return 0;
}
"""


def run_c(model, columns, folder, **options):
    compiler = program("gcc")
    discrim.export(model, folder / "model.h", **options)
    source = C_PROGRAM.replace("REAL", "float" if options.get("dtype") == "float32" else "double")
    level = "discrim_level(j, text)" if model.inputs.levels else "text[0]"
    (folder / "main.c").write_text(source.replace("LEVEL", level))
    run(compiler, *C_FLAGS, "main.c", "-o", "main", "-lm", cwd=folder)
    words = []
    for row in zip(*columns, strict=True):
        for value, levels in zip(row, levels_of(model), strict=True):
            text = as_text(value).encode()
            words += [-1, float(value)] if levels is None else [len(text), *text, 0]
    answers = []
    for line in run(folder / "main", input=" ".join(map(str, words))).splitlines():
        position, *probabilities = map(float, line.split())
        label = model.classes.tolist()[int(position)] if position >= 0 else None
        assert position >= -2
        probabilities = None if np.isnan(probabilities).all() else probabilities
        answers.append(Answer(label, probabilities, position == -1))
    return answers


JAVASCRIPT_PROGRAM = """
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { predict } from "./model.mjs";

const [names, rows] = eval(readFileSync(0, "utf8"));
console.log(JSON.stringify(rows.map((row) => {
    const byName = Object.fromEntries(names.map((name, j) => [name, row[j]]).reverse());
    assert.deepStrictEqual(predict(byName), predict(row));
    return predict(row);
})));
"""


def run_javascript(model, columns, folder, **options):
    node = program("node")
    discrim.export(model, folder / "model.mjs", **options)
    (folder / "main.mjs").write_text(JAVASCRIPT_PROGRAM)
    given = json.dumps([model.inputs.names, list(zip(*columns, strict=True))])
    return [Answer(**found) for found in json.loads(run(node, folder / "main.mjs", input=given))]


def run_sql(connection, dialect, model, columns, folder, **options):
    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    def cell(value):
        if value is None or value != value:
            return "NULL"
        if isinstance(value, float) and np.isinf(value) and dialect == "sqlite":
            return f"{np.sign(value)}e999"
        return str(value) if isinstance(value, bool) else "'" + str(value).replace("'", "''") + "'"

    types = {float: "DOUBLE PRECISION", str: "TEXT", bool: "BOOLEAN", int: "INTEGER"}
    kinds = [types[type(next(v for v in column if v is not None))] for column in columns]
    names = ["row number", *model.inputs.names]
    declared = ", ".join(map("{} {}".format, map(quoted, names), ["INTEGER", *kinds]))
    rows = (
        ", ".join([str(i), *map(cell, row)]) for i, row in enumerate(zip(*columns, strict=True))
    )
    connection.execute('DROP TABLE IF EXISTS "new rows"')
    connection.execute(f'CREATE TABLE "new rows" ({declared})')
    connection.execute(f'INSERT INTO "new rows" VALUES ({"), (".join(rows)})')
    discrim.export(model, folder / "model.sql", table="new rows", dialect=dialect, **options)
    cursor = connection.execute((folder / "model.sql").read_bytes().decode())
    results = ["predicted", "probability"] + ["rejected"] * bool(options)
    assert [column[0] for column in cursor.description] == names + results
    found = sorted(cursor.fetchall(), key=lambda row: row[0])
    return [Answer(*row[len(names) :]) for row in found]


def run_sqlite(*arguments, **options):
    with closing(sqlite3.connect(":memory:")) as connection:
        if ("ENABLE_MATH_FUNCTIONS",) not in connection.execute("PRAGMA compile_options"):
            pytest.skip("this SQLite has no mathematical functions")
        return run_sql(connection, "sqlite", *arguments, **options)
