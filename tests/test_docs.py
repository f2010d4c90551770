"""The code of the README and the manual runs, and the command reference is up to date."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

from support import ROOT

plt.switch_backend("agg")

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("docs/guides/*.md")),
]
WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]
PROGRAMS = {"discrim": [sys.executable, "-m", "discrim"], "python": [sys.executable]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE):
            program, *arguments = shlex.split(line, comments=True)
            done = subprocess.run([*PROGRAMS[program], *arguments], capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_command_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "make_commands.py"))
    written = script["PAGE"].read_text("utf-8")
    assert written == script["render"](), "Run python docs/make_commands.py."
