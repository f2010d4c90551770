import runpy

import matplotlib.pyplot as plt
import pytest

from support import ROOT

SCRIPTS = sorted((ROOT / "examples" / "gallery").glob("plot_*.py"))


@pytest.fixture
def run(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield lambda script: runpy.run_path(str(script))
    plt.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_every_panel_shows_a_boundary(run, script):
    run(script)
    assert len(plt.get_fignums()) == 1
    for ax in plt.gcf().axes:
        assert {"boundary", "surfaces"} & {artist.get_gid() for artist in ax.get_children()}


def test_the_conics_are_all_different(run):
    axes = run(ROOT / "examples" / "gallery" / "plot_05_conics.py")["axes"]
    assert [ax.get_title() for ax in axes.flat] == [
        "Circle",
        "Ellipse",
        "Parabola",
        "Hyperbola",
        "Two intersecting lines",
        "Two parallel lines",
    ]


def test_the_exercise_draws_scikit_learn_s_own_rule(run):
    found = run(ROOT / "examples" / "gallery" / "plot_09_exercise.py")
    rows = found["X"]
    assert found["naive"].predict_proba(rows) == pytest.approx(found["fitted"].predict_proba(rows))
