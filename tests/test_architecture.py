"""The structure that docs/architecture.md describes."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest

import discrim
from discrim.registry import METHODS, STEPS, resolve

from support import ROOT, blobs

SOURCES = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts): ast.parse(
        path.read_text("utf-8")
    )
    for path in (ROOT / "src").rglob("*.py")
}


def test_no_modules_import_each_other_in_a_circle():
    imports = {
        name: {
            module
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for module in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if module in SOURCES
        }
        for name, tree in SOURCES.items()
    }
    assert set(TopologicalSorter(imports).static_order()) == set(SOURCES)


def test_no_class_name_is_defined_twice():
    classes = (
        node for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_message_outside_the_commands_names_a_flag():
    for name, tree in SOURCES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [
            n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in docstrings
        ]
        flags = [text for text in texts if re.search(r"(^|[ (])--[a-z]", str(text))]
        assert name.startswith("discrim.cli.") or not flags, name


def test_every_function_of_the_registry_exists():
    names = [step.function for step in STEPS]
    names += [
        name for spec in METHODS.values() for name in (spec.fit, spec.tune, spec.leave_one_out)
    ]
    assert all(callable(resolve(name)) for name in filter(None, names))


@pytest.mark.filterwarnings("ignore::discrim.DataWarning")
@pytest.mark.parametrize("method", [name for name, spec in METHODS.items() if spec.can_hold_out])
def test_the_registry_declares_what_the_model_has(method):
    model = discrim.fit(*blobs(), method)
    assert model.classifier.has("probabilities") == METHODS[method].has_probabilities
