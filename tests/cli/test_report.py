"""`discrim report`."""

import json
import shutil

import polars as pl
import pytest
from typer.testing import CliRunner

import discrim
from discrim.cli.app import app

from support import ROOT, cancer, data_file, proc

pytestmark = pytest.mark.usefixtures("classical_rivals")
WINE = ROOT / "examples" / "wine.csv"


def run(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)])


def test_prints_the_finding_and_writes_the_page(tmp_path):
    result = run(
        WINE, "--label", "cultivar", "-o", tmp_path / "wine.html", "--model", tmp_path / "m.npz"
    )
    assert result.exit_code == 0
    assert f"chose {discrim.load(tmp_path / 'm.npz').method}" in result.stdout
    assert result.stdout.startswith("The 3 classes can be told apart almost perfectly.")
    assert "analysis of wine.csv" in (tmp_path / "wine.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("method", "errors"), [("lda", 2), ("qda", 1)])
def test_json_has_the_leave_one_out_errors(method, errors):
    found = json.loads(run(WINE, "-l", "cultivar", "-m", method, "--json").stdout)
    assert found["misclassified"]["count"] == errors
    assert found["accuracy"] == pytest.approx(1 - errors / 178)


def test_groups_weights_and_identifiers_come_from_columns(tmp_path):
    lines = [f"s{i},{i % 2 + (i * 7 % 11) / 6},p{i % 8},{1 + i % 3},{i % 2}" for i in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["sample,x,patient,n,y", *lines]))
    options = ["-l", "y", "--groups", "patient", "--weights", "n", "--folds", 4, "--json"]
    found = json.loads(run(tmp_path / "t.csv", *options, "--priors", "0=0.4,1=0.6").stdout)
    assert found["scheme"] == "4-fold cross-validation by group"
    assert sum(sum(row[1:]) for row in found["confusion"]["matrix"]["rows"]) == 79
    assert [row[2:4] for row in found["confusion"]["classes"]["rows"]] == [[4, 0.4], [4, 0.6]]
    assert found["misclassified"]["list"]["columns"][0] == "sample"


def test_a_scene():
    folder = data_file("rasters/landsat7_nc")
    result = run(folder / "scene.tif", "--areas", folder / "training.geojson", "-l", "class")
    assert result.exit_code == 0
    assert all(words in result.stdout for words in ("by area", "'agriculture'", "Separability"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--label"),
        (["-l", "cultivar", "-o", "wine.csv"], "would overwrite the input"),
        (["-l", "cultivar", "-o", "report.pdf"], "must end in .html"),
        (["-l", "cultivar", "--model", "wine.csv"], "wine.csv"),
        (["-l", "cultivar", "--model", "a.html", "-o", "a.html"], "Name two files"),
        (["-l", "cultivar", "--folds", "1"], "folds must be"),
        (["-l", "cultivar", "--all-touched"], "only to scenes"),
        (["-l", "cultivar", "-m", "lda", "--pooling", "0.5"], "does not apply"),
        (["-l", "cultivar", "--sensitivity", "0.9"], "needs two classes"),
        (["-l", "cultivar", "--positive", "A"], "needs two classes"),
        (["-l", "cultivar", "--cutoff", "best"], "cutoff must be"),
        (["-l", "cultivar", "--cutoff", "0.2", "--costs", "0,1;1,0"], "--costs and --cutoff"),
        (["-l", "alcohol"], "continuous measurement"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WINE, tmp_path)
    result = run("wine.csv", *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [WINE.read_bytes()]


@pytest.fixture
def tumors(tmp_path):
    X, y = cancer()
    pl.from_numpy(X, list("abcd")).with_columns(y=y).write_csv(tmp_path / "tumors.csv")
    return tmp_path / "tumors.csv"


def test_the_saved_model_has_the_cutoff(tumors, tmp_path):
    options = ["-l", "y", "-m", "lda", "--sensitivity", 0.9, "--model", tmp_path / "m.npz"]
    found, threshold = json.loads(run(tumors, *options, "--json").stdout), proc()["cancer"]
    assert found["cutoff"] == pytest.approx(threshold["sensitivity_90"]["threshold"])
    assert found["diagnosis"]["sensitivity"] == pytest.approx(0.9, abs=0.02)
    model, X = discrim.load(tmp_path / "m.npz"), cancer()[0]
    above = model.predict_proba(X)[:, 1] > found["cutoff"]
    assert ((model.predict(X) == "malignant") == above).all()


def test_costs_and_a_stepwise_model(tumors):
    options = ["-l", "y", "-m", "lda", "--select", "--costs", "0,1/2;2,0", "--json"]
    found = json.loads(run(tumors, *options).stdout)
    expected = discrim.cross_validate(*cancer(), "lda", select=True, costs=[[0, 0.5], [2, 0]])
    assert found["expected_cost"] == pytest.approx(expected.expected_cost)
    assert found["diagnosis"]["cutoff"] == pytest.approx(0.2)


def test_a_trial_with_repeated_visits_is_chance_and_its_note_names_a_flag():
    text = run(data_file("studies/pbcseq.csv.gz"), "-l", "trt", "-m", "lda").stdout
    assert "not told apart" in text
    assert "--exclude id" in " ".join(text.split())
