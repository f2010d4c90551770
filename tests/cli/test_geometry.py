import json
import random
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import discrim
from discrim.cli.app import app

from support import ROOT

WINE = ROOT / "examples" / "wine.csv"
EXERCISE = ["--mean", "2,3", "--mean", "6,5", "--cov", "2,1;1,2"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def wine(tmp_path):
    discrim.save(discrim.fit(*discrim.read_table(WINE, "cultivar"), "lda"), tmp_path / "wine.npz")
    return tmp_path / "wine.npz"


def test_the_typed_exercise():
    assert run("boundary", *EXERCISE).stdout.splitlines() == [
        "0 against 1: line", "  -2 x1 + 8 = 0", "  normal: (-1, 0)", "  x0: (4, 4)", "",
        "Bayes error: 0.0786496",
    ]  # fmt: skip
    assert r"-2\,x_{1} + 8 = 0" in run("boundary", *EXERCISE, "--latex").stdout


def test_json_with_named_classes_and_priors():
    options = ["--classes", "b,a", "--priors", "a=0.2,b=0.8", "--between", "b", "a", "--json"]
    found = json.loads(run("boundary", *EXERCISE, *options).stdout)
    (line,) = found["boundaries"]
    assert (line["classes"], line["kind"], line["W"]) == (["b", "a"], "hyperplane", None)
    assert line["w0"] == pytest.approx(8 + np.log(4))
    assert found["bayes_error"]["value"] == pytest.approx(0.058290462794)


def test_a_variance_stands_for_a_spherical_covariance():
    out = run(
        "boundary", "--mean", "-1,0", "--mean", "-1,0", "--cov", "1", "--cov", "2,0;0,2"
    ).stdout
    assert "circle" in out
    assert "center: (-1, 0)\n  axes: (1.66511, 1.66511)" in out


def test_a_model_file_gives_every_pair_in_its_feature_names(wine):
    out, model = run("boundary", wine).stdout, discrim.load(wine)
    assert all(discrim.boundary(model, *pair).equation() in out for pair in ("AB", "AC", "BC"))
    assert "alcohol" in out


def test_plot_writes_the_format_that_is_named(wine, tmp_path):
    result = run(
        "plot", wine, WINE, "-l", "cultivar", "--features", "alcohol,7", "-o", tmp_path / "a.svg"
    )
    assert result.exit_code == 0
    assert "flavanoids" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert "--label" in run("plot", wine, WINE, "-o", tmp_path / "b.png", "--dpi", 40).stderr
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")
    run("plot", *EXERCISE, "--guides", "all", "--title", "$^$", "-o", tmp_path / "c.PDF")
    assert (tmp_path / "c.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Give a model file"),
        (["--mean", "1", "--cov", "1"], "at least two classes"),
        (["--mean", "1,2", "--mean", "3", "--cov", "1"], "one length"),
        (["--mean", "1,a", "--mean", "3,4", "--cov", "1"], "--mean takes numbers"),
        ([*EXERCISE[:4], "--cov", "1,2;3"], "2 rows of 2 numbers"),
        ([*EXERCISE[:4], "--cov", "1,2;2,1"], "not positive definite"),
        ([*EXERCISE[:4], "--cov", "1,0;0.5,1"], "symmetric"),
        ([*EXERCISE, "--between", "0", "5"], "no class 5"),
        ([*EXERCISE, "model.npz"], "not both"),
    ],
)
def test_bad_gaussians_get_one_message(arguments, words):
    result = run("boundary", *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


def test_a_failed_plot_leaves_files_as_they_were(wine, tmp_path):
    old = tmp_path / "old.png"
    old.write_bytes(b"old")
    assert "no feature 'mass'" in run("plot", wine, "--features", "mass", "-o", old).stderr
    assert "overwrite the input" in run("plot", wine, old, "-o", old).stderr
    assert "ends in .png" in run("plot", wine, "-o", tmp_path / "figure.txt").stderr
    assert (old.read_bytes(), len(list(tmp_path.iterdir()))) == (b"old", 2)


def typed_at_random(rng):
    odd = [
        "0",
        "-1",
        "1e-9",
        "1e9",
        "1e149",
        "1e-149",
        "1e300",
        "1e-300",
        "1e-320",
        "nan",
        "inf",
        "",
        "x",
    ]
    d, n_classes = rng.randint(1, 3), rng.randint(2, 3)

    def number(usual):
        return rng.choice(odd) if rng.random() < 0.1 else usual

    def covariance():
        rows = [[number(rng.choice("123") if i == j else "0") for j in range(d)] for i in range(d)]
        return ";".join(map(",".join, rows)) if rng.random() < 0.6 else number("2")

    means = [",".join(number(rng.choice("0123")) for _ in range(d)) for _ in range(n_classes)]
    priors = ",".join(number("1") for _ in range(n_classes))
    covariances = [f"--cov={covariance()}" for _ in range(rng.choice([1, n_classes]))]
    return [*(f"--mean={mean}" for mean in means), *covariances, f"--priors={priors}"]


def test_typed_nonsense_gets_an_answer_or_one_message(tmp_path):
    rng, codes = random.Random(0), set()
    for trial in range(70):
        command = ["boundary"] if trial % 14 else ["plot", "--dpi", 30, "-o", tmp_path / "a.png"]
        result = run(*command, *(arguments := typed_at_random(rng)))
        codes.add(result.exit_code)
        assert "nan" not in result.stdout, arguments
        assert "warning" not in result.stderr, arguments
        assert result.exit_code == 0 or result.stderr.startswith("error: "), arguments
    assert codes == {0, 1}


def test_control_characters_break_neither_a_line_nor_a_figure(tmp_path):
    named = [*EXERCISE, "--classes", "a\nb,c"]
    assert run("boundary", *named).stdout.splitlines()[0] == r"a\nb against c: line"
    run("plot", *named, "--title", "a\x01b", "-o", tmp_path / "figure.svg")
    assert ElementTree.parse(tmp_path / "figure.svg").getroot().tag.endswith("svg")


def test_fractions_costs_and_a_point():
    typed = ["--mean", "0", "--mean", "2", "--cov", "1/2", "--priors", "2/3,1/3", "--point", "5/4"]
    (point,) = json.loads(run("boundary", *typed, "--json").stdout)["points"]
    # g(x) = μx / σ² − μ² / (2σ²) + ln P.
    np.testing.assert_allclose(point["g"], [np.log(2 / 3), 5 - 4 + np.log(1 / 3)])
    np.testing.assert_allclose(point["squared_distance"], [25 / 8, 9 / 8])
    assert point["predicted"] == 1
    costly = json.loads(run("boundary", *typed, "--costs", "0,3;1/2,0", "--json").stdout)
    assert costly["points"][0]["predicted"] == 0
    assert costly["boundaries"][0]["x0"] == pytest.approx([1 + np.log(12) / 4])
    assert "(1.25) goes to class 1, which has the greatest g(x)" in run("boundary", *typed).stdout


def test_a_point_has_an_answer_where_costs_leave_no_equation():
    typed = [*EXERCISE, "--mean", "4,0", "--costs", "0,1,9;1,0,1;5,1,0", "--point", "2,3"]
    assert "class 0, which has the least expected cost" in run("boundary", *typed).stdout


@pytest.mark.parametrize(("point", "message"), [("1", "needs 2 numbers"), ("1,1/0", "fractions")])
def test_a_bad_point_is_refused(point, message):
    result = run("boundary", *EXERCISE, "--point", point)
    assert (result.exit_code, message in result.stderr) == (1, True)
