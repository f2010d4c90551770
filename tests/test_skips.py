"""The option --strict-skips fails on the skips that it does not expect, and only on those."""

import os
import subprocess
import sys

from support import ROOT

TESTS = """
import pytest

def test_expected():
    pytest.skip("there is no GPU")

def test_in_the_body():
    pytest.importorskip("an_absent_package")

@pytest.mark.skip(reason="some other day")
def test_by_a_mark():
    pass
"""


def test_unexpected_skips_fail(tmp_path):
    (tmp_path / "test_functions.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent_too')")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "skips", "--strict-skips"]
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    done = subprocess.run(
        [*command, "--continue-on-collection-errors"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "1 failed, 1 skipped, 2 errors" in done.stdout
