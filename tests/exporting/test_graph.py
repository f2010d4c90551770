"""Each type's graph computes what the type does, by a NumPy interpreter."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

import discrim
from discrim.data.matrix import Matrix
from discrim.data.schema import Schema, Transform
from discrim.densities.base import Estimate
from discrim.errors import Unsupported
from discrim.exporting import rewriting
from discrim.exporting.lowering import lower_model
from discrim.graph import input_row
from discrim.model.classifier import Rejection
from discrim.registry import import_all
from discrim.rules.base import Rule

from export_cases import RECIPES, case
from runtimes import interpret


def descendants(kind):
    for child in kind.__subclasses__():
        if child.__module__.startswith("discrim.") and not inspect.isabstract(child):
            yield child
        yield from descendants(child)


def test_every_stored_rule_and_transform_can_be_lowered():
    import_all()
    for base in (Rule, Transform):
        assert [kind for kind in descendants(base) if kind.tag and kind.lower is base.lower] == []


def test_every_estimate_with_distances_can_lower_them():
    import_all()
    for kind in descendants(Estimate):
        if kind.tag and "distances" in kind.capabilities:
            assert kind.lower is not Estimate.lower or (
                kind.distance_rule is not Estimate.distance_rule
            ), kind


def test_the_cases_hold_every_stored_estimate_and_transform():
    import_all()
    models = [case(name).model for name in RECIPES]
    covered = {type(part) for model in models for part in (model.estimate, *model.preprocess)}
    stored = {kind for base in (Estimate, Transform) for kind in descendants(base) if kind.tag}
    assert stored - covered == set()


def test_a_type_without_a_graph_is_refused_by_name():
    @dataclass(frozen=True)
    class Doubling(Transform):
        inputs = outputs = Schema(1)

        def transform(self, rows):
            return 2 * rows

    with pytest.raises(Unsupported, match="Doubling cannot be exported"):
        Doubling().lower(input_row(1))


def assert_lowers(lower, rows, expected):
    found = interpret(lower(input_row(rows.shape[1])), rows)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", RECIPES)
def test_each_part_of_a_model_lowers_to_what_it_computes(name):
    model, frame = found = case(name)
    rows, classifier = model.inputs.match(frame).dense(), model.classifier
    for step in model.preprocess:
        assert_lowers(step.lower, rows, step.transform(rows))
        rows = step.transform(rows)
    rows = rows[np.isfinite(rows).all(axis=1)]
    for rule in (classifier.posterior_rule, classifier.decision_rule):
        assert_lowers(rule.lower, rows, rule.evaluate(rows))
    if limits := found.limits:
        assert_lowers(model.estimate.lower, rows, model.estimate.squared_distances(Matrix(rows)))
        rejection = Rejection.of(classifier, limits.get("reject"), limits.get("max_distance"))
        assert_lowers(rejection.lower, rows, rejection.rejects(Matrix(rows))[:, None])


def test_both_criteria_of_rejection_apply():
    model = discrim.from_gaussians([0, 10], [1, 4])
    rows = np.linspace(-6, 20, 53)[:, None]
    for distance in (1.2, 4.2):
        rejection = Rejection.of(model.classifier, 0.01, distance)
        assert_lowers(rejection.lower, rows, rejection.rejects(Matrix(rows))[:, None])


@pytest.mark.parametrize("function", ["log1p", "expm1"])
def test_the_expansions_keep_their_digits_near_zero(function):
    sizes = np.geomspace(1e-30, 0.9, 200)
    rows = np.concatenate([sizes, -sizes, [0, 50, np.inf]])[:, None]
    expanded = rewriting.expand_log1p_and_expm1(getattr(input_row(1), function)())
    np.testing.assert_allclose(interpret(expanded, rows)[:, 0], getattr(np, function)(rows), 1e-12)


def test_the_two_rules_share_one_product():
    graph = lower_model(discrim.from_gaussians([1, 2], 1).with_costs([[0, 1], [5, 0]]))
    operations = [node.operation for node in rewriting.in_order(graph.outputs.values())]
    assert operations.count("matmul") == 1
