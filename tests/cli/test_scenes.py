"""`fit` and `predict` on a scene, and the telling of scenes from tables."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from typer.testing import CliRunner

import discrim
from discrim.cli.app import app
from discrim.cli.scenes import is_scene

from support import ROOT

FIT = "fit scene.tif --areas training.geojson --label class -o model.npz"


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(ROOT / "examples" / "make_scene.py"))
    script["main"]()
    return script


def test_two_commands_map_the_scene_and_reject_its_cloud(example):
    run(f"{FIT} -m qda")
    run("predict model.npz scene.tif -o map.tif --reject 0.001 --preview map.png --distance d.tif")
    cover, cloud = example["landscape"](np.random.default_rng(0))
    with rasterio.open("map.tif") as made, rasterio.open("scene.tif") as scene:
        codes, observed = made.read(1), scene.read(1) > 0
    truth = np.array([4, 3, 1, 2])[cover]
    assert np.mean((codes == truth)[observed & ~cloud]) > 0.9
    assert (codes[cloud] == 254).all()
    assert np.array_equal(codes == 255, ~observed)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert Path("d.tif").exists()


def test_json_gives_the_area_of_each_class():
    run(f"{FIT} --exclude blue,2")
    assert discrim.load("model.npz").features == ("red", "nir")
    found = json.loads(run("predict model.npz scene.tif -o map.tif --bands 3,nir --json").stdout)
    with rasterio.open("map.tif") as made:
        counts = np.bincount(made.read(1).ravel())
    assert [entry["class"] for entry in found["classes"]] == ["crops", "forest", "town", "water"]
    for entry in found["classes"]:
        assert entry["hectares"] == pytest.approx(0.09 * counts[entry["code"]])
    assert found["nodata"] == {"code": 255, "pixels": counts[255]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit scene.tif --label class", "needs training areas"),
        ("fit scene.tif --areas training.geojson --label kind", "no field 'kind'"),
        ("predict model.npz scene.tif", "add -o map.tif"),
        ("predict model.npz scene.tif -o scene.tif", "overwrite the input"),
        ("predict model.npz absent.tif -o map.tif", "Cannot read absent.tif"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    run(f"{FIT} -m lda")
    (said,) = run(line, status=1).stderr.splitlines()
    assert message in said


def test_whatever_gdal_opens_is_a_scene_but_a_table_of_three_columns_is_not():
    rasterio.shutil.copy("scene.tif", "envi.dat", driver="ENVI")
    Path("table.dat").write_text("x y z\n0 0 1\n1 0 2\n0 1 1\n1 1 2\n")
    assert is_scene([Path("envi.dat")])
    assert not any(is_scene([Path(name)]) for name in ("table.dat", "a.CSV", "-", "absent"))
    assert is_scene([Path("grid.txt")], Path("map.tif"))


def test_tables_need_no_rasterio_and_scenes_name_the_extra():
    script = """
import sys
from pathlib import Path
from discrim.cli import main, scenes
assert not scenes.is_scene([Path("a.csv")]) and "rasterio" not in sys.modules
sys.modules["rasterio"] = None
assert not scenes.is_scene([Path("a.dat")])
main()
"""
    result = subprocess.run(
        [sys.executable, "-c", script, *FIT.split()], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert 'pip install ".[raster]"' in result.stderr
    assert "Traceback" not in result.stderr


def test_the_example_replaces_no_scene(example):
    with pytest.raises(SystemExit, match="already exists"):
        example["main"]()
