"""Everything in the Python reference has a numpydoc docstring, whose example runs."""

import doctest
import inspect
import re
import runpy
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpydoc.validate import validate
from sklearn.datasets import load_iris

import discrim

from support import ROOT

plt.switch_backend("agg")

REFERENCE = (ROOT / "docs" / "python.md").read_text("utf-8")
ENTRY = re.compile(r":: discrim\.(\w+).*\n(?: +:members:(.*))?")
#: Sections in order, parameters that match the signature and are described, Returns and Examples.
CHECKS = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "PR07", "RT01", "RT03", "EX01"}


def documented():
    """The names in the reference, with the methods that it lists for each class."""
    for entry in ENTRY.finditer(REFERENCE):
        name, listed = entry.groups()
        yield name
        kind = getattr(discrim, name)
        if inspect.isclass(kind):
            own = [member for member in vars(kind) if not member.startswith("_")]
            members = listed.replace(",", " ").split() if listed else own
            if listed is not None or hasattr(kind, "predict"):
                yield from (f"{name}.{m}" for m in members if is_ours(getattr(kind, m, None)))


def is_ours(member):
    return inspect.isroutine(member) and getattr(member, "__module__", "").startswith("discrim")


def lookup(name):
    owner, _, member = name.partition(".")
    found = getattr(discrim, owner)
    return getattr(found, member) if member else found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path("examples/make_scene.py", run_name="__main__")
    return folder


def test_every_public_name_is_in_the_reference():
    assert set(discrim.__all__) <= set(documented())


@pytest.mark.parametrize("name", list(documented()))
def test_the_form_is_numpydoc(name):
    # Only estimators are constructed by users, so other classes list no parameters.
    built_by_us = inspect.isclass(lookup(name)) and not hasattr(lookup(name), "get_params")
    checks = CHECKS - {"PR01"} if built_by_us else CHECKS
    assert [error for error in validate(f"discrim.{name}")["errors"] if error[0] in checks] == []


@pytest.mark.parametrize("name", list(documented()))
def test_the_example_runs(name, folder, monkeypatch, request):
    monkeypatch.chdir(folder)
    request.addfinalizer(lambda: plt.close("all"))
    iris = load_iris()
    names = {"discrim": discrim, "np": np, "X": iris.data, "y": iris.target_names[iris.target]}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(lookup(name)), names, name, None, 0)
    output = []
    result = doctest.DocTestRunner().run(test, out=output.append)
    assert result.attempted
    assert not result.failed, "".join(output)
