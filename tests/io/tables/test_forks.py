"""Reading tables in forked processes."""

import os
import subprocess
import sys

import pytest

from support import ROOT

PROGRAM = """
import multiprocessing, sys, discrim

def count():
    try:
        return len(discrim.read_table(sys.argv[1], "cultivar").y)
    except RuntimeError as error:
        return error

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(count).get(60))
    count()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_reads_until_its_parent_has_and_is_then_told_to_spawn():
    command = [sys.executable, "-c", PROGRAM, ROOT / "examples" / "wine.csv"]
    before, after = subprocess.check_output(command, text=True).splitlines()
    assert before == "178"
    assert "'spawn'" in after
