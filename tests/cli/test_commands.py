"""fit, predict, show and merge, as a user types them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import discrim
from discrim.cli.app import app
from discrim.cli.options import MethodOptions
from discrim.registry import COMMON_OPTIONS, METHODS

from support import ROOT, data_file

WINE = pl.read_csv(ROOT / "examples" / "wine.csv")
X, Y = WINE.drop("cultivar"), WINE["cultivar"].to_numpy()
CLASSES = np.unique(Y).tolist()


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples" / "wine.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    discrim.save(discrim.fit(X, Y, "lda"), "lda.npz")


def run(line, *more, status=0, **options):
    arguments = [*shlex.split(line), *map(str, more)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
    assert result.exit_code == status, result.stderr
    return result


def assert_saved(path, expected):
    model = discrim.load(path)
    assert model.settings == expected.settings
    np.testing.assert_allclose(model.scores(X), expected.scores(X), rtol=1e-7, atol=1e-8)


def test_qda_makes_304_errors_on_the_satellite_data():
    run("fit --label label -m qda -o m.npz", data_file("tables/satellite_train.csv"))
    result = run("predict m.npz", data_file("tables/satellite_test.csv"))
    assert "304 errors in 2,000 rows" in result.stderr
    assert len(result.stdout.splitlines()) == 2001


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("", {}),
        ("-m lda --shrinkage auto --rank 1", {"method": "lda", "shrinkage": "auto", "rank": 1}),
        (
            "-m qda --biased --priors 1,2,3",
            {"method": "qda", "unbiased": False, "priors": [1, 2, 3]},
        ),
        ("-m rda --pooling .5 --shrinkage .1", {"method": "rda", "pooling": 0.5, "shrinkage": 0.1}),
        ("-m minimum-distance --metric cosine", {"method": "minimum-distance", "metric": "cosine"}),
        ("-m perceptron --rate .5 --seed 3", {"method": "perceptron", "rate": 0.5, "seed": 3}),
    ],
)
def test_fit_equals_the_python_call(typed, options):
    result = run(f"fit wine.csv --label cultivar -o m.npz {typed}")
    assert "178 rows" in result.stdout
    assert_saved("m.npz", discrim.fit(X, Y, **options))


def test_every_method_and_option_is_offered():
    options = {name for method in METHODS.values() for name in method.options}
    assert {field.name for field in fields(MethodOptions)} == {*options, *COMMON_OPTIONS, "method"}
    text = "".join(run("fit --help").stdout.split())
    assert all(name in text for name in METHODS)


def test_priors_by_name():
    priors = ",".join(f"{name}={k}" for k, name in enumerate(CLASSES[::-1], 1))
    found = json.loads(run("fit wine.csv -l cultivar -m lda --json --priors", priors).stdout)
    assert found["priors"] == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert (found["classes"], found["data"]["n_rows"]) == (CLASSES, 178)


def test_weights_and_calibration():
    weights = np.arange(178) % 3
    WINE.with_columns(w=weights).write_csv("t.csv")
    run("fit t.csv -l cultivar -m diagonal --weights w --calibrate -o m.npz")
    assert_saved("m.npz", discrim.fit(X, Y, "diagonal", sample_weight=weights))
    assert discrim.load("m.npz").policy.distances is not None


def test_groups_stay_in_one_fold():
    # Each subject is measured five times, and its class has nothing to do with its features.
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    rows = rng.normal(size=(40, 30))[subject] + 0.05 * rng.normal(size=(200, 30))
    frame = pl.from_numpy(rows).with_columns(kind=subject % 2)
    frame.write_csv("ungrouped.csv")
    frame.with_columns(g=subject).write_csv("grouped.csv")
    run("fit ungrouped.csv -l kind -o ungrouped.npz")
    run("fit grouped.csv -l kind --groups g -o grouped.npz")
    assert discrim.load("ungrouped.npz").ranking[0].error < 0.05
    assert discrim.load("grouped.npz").ranking[0].error > 0.25


def test_merge_update_and_several_files_equal_one_fit():
    WINE[:100].write_csv("a.csv")
    WINE[100:].rename(str.upper).write_csv("b.csv", separator=";")
    WINE[100:].write_parquet("b.parquet")
    run("fit a.csv -l cultivar -m lda -o a.npz")
    run("fit b.parquet -l cultivar -m lda -o b.npz")
    for line in ("merge a.npz b.npz", "fit b.csv -l cultivar --update a.npz"):
        run(f"{line} -o m.npz")
        assert_saved("m.npz", discrim.load("lda.npz"))
    run("fit a.csv b.csv -l cultivar -m lda -o m.npz")
    assert_saved("m.npz", discrim.load("lda.npz"))
    run("merge a.npz b.npz -m diagonal -o m.npz")
    assert_saved("m.npz", discrim.fit(X, Y, "diagonal"))


def test_predict_options():
    costs = [[0, 1, 1], [900, 0, 1], [1, 1, 0]]
    typed = "--top 2 --reject 0.05 --max-distance 5 --priors equal --costs 0,1,1;900,0,1;1,1,0"
    result = run(f"predict lda.npz - -o p.parquet --json {typed}", input=WINE.write_csv())
    model = discrim.load("lda.npz").with_priors("equal").with_costs(costs)
    expected = model.classify(X, 0.05, 2, max_distance=5).to_frame()
    written = pl.read_parquet("p.parquet")
    assert written.columns == ["cultivar", *expected.columns]
    for name in ("predicted", "predicted_2", "status"):
        assert written[name].to_list() == expected[name].to_list()
    found = json.loads(result.stdout)
    assert found["errors"] == (expected["predicted"].to_numpy() != Y).sum()
    assert found["statuses"]["rejected"] == (expected["status"] == "rejected").sum() > 0


def test_the_printed_functions_are_the_models():
    run("fit wine.csv -l cultivar -m qda --features alcohol,hue -o m.npz")
    *_, table = run("show m.npz --functions").stdout.split("term ")
    coefficients = np.array([line.split()[-3:] for line in table.splitlines()[1:]], float)
    a, h = 13.0, 1.1
    scores = np.array([1, a, h, a * a, a * h, h * h]) @ coefficients
    expected = discrim.load("m.npz").scores([[a, h]])[0]
    np.testing.assert_allclose(np.diff(scores), np.diff(expected), atol=1e-5)
    assert np.shape(json.loads(run("show m.npz --functions --json").stdout)["functions"]["W"]) == (
        3,
        2,
        2,
    )


def test_show_ranking():
    run("fit wine.csv -l cultivar -o m.npz")
    lines = run("show m.npz --ranking").stdout.split("Brier\n")[1].splitlines()
    assert [line.split()[0] for line in lines] == [c.method for c in discrim.load("m.npz").ranking]


def test_a_scene_goes_through_the_same_commands():
    rasterio = pytest.importorskip("rasterio")
    scene, areas = (
        data_file(f"rasters/landsat5_amazon/{n}") for n in ("scene.tif", "training.geojson")
    )
    run("fit -l class -m lda -o m.npz", scene, "--areas", areas)
    assert discrim.load("m.npz").priors.tolist() == [0.25] * 4
    run("predict m.npz -o map.tif --probability p.tif", scene)
    with rasterio.open("map.tif") as classes, rasterio.open("p.tif") as chances:
        assert classes.shape == chances.shape == (310, 287)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit wine.csv", "--label"),
        ("fit absent.csv -l a", "absent.csv: No such file"),
        ("fit wine.csv -l kind", "no column 'kind'"),
        ("fit wine.csv -l alcohol -m lda", "continuous measurement"),
        ("fit wine.csv -l cultivar -m svm", "no method 'svm'"),
        ("fit wine.csv -l cultivar -m lda --pooling 1", "pooling does not apply"),
        ("fit wine.csv -l cultivar --priors a,b", "--priors takes numbers"),
        ("fit wine.csv -l cultivar --all-touched", "only to scenes"),
        ("fit wine.csv -l cultivar --encoding rot13", "no encoding"),
        ("fit wine.csv -l cultivar -o ./wine.csv", "overwrite the input"),
        ("fit wine.csv -l cultivar --update lda.npz -m qda", "keeps the model's settings"),
        ("predict lda.npz wine.csv -o lda.npz", "overwrite the input"),
        ("predict lda.npz wine.csv -o absent/p.csv", "folder does not exist"),
        ("predict lda.npz wine.csv --json", "add -o"),
        ("predict lda.npz wine.csv --costs 0,1;1", "costs"),
        ("predict lda.npz wine.csv --reject 5", "between 0 and 1"),
        ("predict wine.csv lda.npz", "wine.csv"),
        ("show lda.npz --ranking", "not tuned"),
        ("merge lda.npz -o lda.npz", "overwrite the input"),
    ],
)
def test_bad_input_gets_one_message(line, words):
    result = run(line, status=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert result.stderr.startswith("error: ")
    assert words in result.stderr


def test_users_text_cannot_drive_the_terminal():
    names = pl.Series(["\x1b[2Ja", "[bold]b"]).gather(np.arange(178) % 2)
    X.with_columns(names.alias("kind"), pl.lit(1).alias("\x1b[31m")).write_csv("t.csv")
    outputs = (
        run("fit t.csv -l kind -m lda -o m.npz").output + run("predict m.npz t.csv -o p.csv").output
    )
    assert "\x1b" not in outputs
    assert "[bold]b" in outputs
    assert "warning: Ignored column" in outputs


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "discrim", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def test_commands_import_no_more_than_they_need():
    assert not imported("--help") & {"numpy", "polars"}
    heavy = {"numba", "scipy", "sklearn", "matplotlib", "pandas", "rasterio", "dask"}
    assert not imported("fit", "wine.csv", "-l", "cultivar", "-m", "lda", "-o", "m.npz") & heavy


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "discrim", "predict", "lda.npz", "wine.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.returncode
    assert b"Traceback" not in result.stderr
    assert b"Exception" not in result.stderr


def test_help_spells_arguments_plainly_and_cuts_nothing_short():
    assert not re.search(r"\.\.\.$", run("--help").stdout.partition("\n")[2], re.MULTILINE)
    text = run("predict --help").stdout
    assert text.splitlines()[0].endswith("predict [OPTIONS] MODEL DATA...")
    assert not re.search(r"[{<]", text)


def test_repeated_options_add_up_or_are_refused():
    line = "fit wine.csv -l cultivar -m lda --json --skip 2 --skip 4-5 --na 14.2 --na x,14.39"
    n_marked = len(WINE[5:].filter(pl.any_horizontal(pl.col(pl.Float64).is_in([14.2, 14.39]))))
    assert json.loads(run(line).stdout)["data"]["n_rows"] == len(WINE) - 3 - n_marked
    for name, command in typer.main.get_command(app).commands.items():
        single = [p for p in command.params if p.opts[0].startswith("-") and not p.multiple]
        for option in single:
            given = [option.opts[0]] + ([] if option.is_flag else ["1"] * option.nargs)
            assert "more than once" in run(name, *given, *given, status=2).stderr


def test_a_fit_keeps_its_costs():
    run('fit wine.csv -l cultivar -m lda --costs "0,1,1;5,0,1;1,1,0" -o m.npz')
    assert discrim.load("m.npz").costs.tolist() == [[0, 1, 1], [5, 0, 1], [1, 1, 0]]


def test_a_raw_table_serves_every_command():
    shutil.copy(ROOT / "examples" / "loans.csv", "loans.csv")
    fitted = json.loads(run("fit loans.csv -l outcome -o m.npz --json").stdout)["data"]
    assert (fitted["n_rows"], list(fitted["left_out"])) == (400, ["application", "date", "remarks"])
    run("predict m.npz loans.csv --probabilities --scores -o out.csv")
    written, model = pl.read_csv("out.csv"), discrim.load("m.npz")
    np.testing.assert_allclose(
        written["p_repaid"], model.predict_proba(pl.read_csv("loans.csv"))[:, 1]
    )
    assert written["LD1"].null_count() == 0
    run("report loans.csv -l outcome -m lda --missing use --categorical housing --model r.npz")
    assert discrim.load("r.npz").moments.counts.sum() == 400
    run("plot m.npz loans.csv -l outcome -o figure.png")
