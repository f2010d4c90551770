"""Every target gives the model's own answers, in the real runtime."""

import numpy as np
import polars as pl
import pytest

import discrim

from export_cases import RECIPES, assert_agree, case
from runtimes import run_c, run_onnx
from support import blobs, quiet_fit


@pytest.mark.parametrize("name", RECIPES)
def test_the_export_is_the_model(target, name, tmp_path):
    found = case(name)
    answers = target(found.model, found.columns, tmp_path, **found.limits)
    assert_agree(answers, *found, **found.limits)


def with_bad_cells(found):
    """Rows that each have one bad cell, in every column and of every kind, and one sound row."""
    columns = [[column[0]] * (3 * len(found.columns) + 1) for column in found.columns]
    for j, column in enumerate(columns):
        column[3 * j : 3 * j + 3] = np.nan, np.inf, -np.inf
    return columns


@pytest.mark.parametrize("name", ["lda", "chebyshev", "power", "perceptron"])
def test_a_row_with_a_missing_or_infinite_cell_gets_no_answer(target, name, tmp_path):
    *bad, sound = target(case(name).model, with_bad_cells(case(name)), tmp_path)
    assert {(answer.label, answer.probabilities) for answer in bad} == {(None, None)}
    assert sound.label == case(name).model.predict(case(name).frame[0])[0]


def test_a_model_that_fills_missing_cells_does_not_fill_infinite_ones(target, tmp_path):
    found = case("flexible")
    answers = target(found.model, with_bad_cells(found), tmp_path)
    assert [answer.label is not None for answer in answers[:3]] == [True, False, False]


@pytest.mark.parametrize("name", ["lda", "zero prior", "perceptron"])
def test_nor_does_it_in_the_short_onnx_graph(name, tmp_path):
    *bad, sound = run_onnx(case(name).model, with_bad_cells(case(name)), tmp_path)
    assert {answer.label for answer in bad} == {None}
    assert sound.label is not None


def test_an_exact_tie_goes_to_the_first_class(target, tmp_path):
    model = discrim.from_gaussians([-1, 1, 1], 1, classes=["a", "b", "c"])
    assert [answer.label for answer in target(model, [[-5.0, 5.0]], tmp_path)] == ["a", "b"]


def test_numeric_codes_and_padded_text_are_read_as_the_model_reads_them(target, tmp_path):
    X, y = blobs(40, 1, 2)
    words = np.array(["red", "green", "blue"])[(y + np.arange(len(y)) % 2)]
    frame = pl.DataFrame({"x": X[:, 0], "word": words, "code": y + np.arange(len(y)) % 3})
    model = quiet_fit(frame, y, "lda", categorical=["code"])
    new = pl.DataFrame(
        {"x": [0.5] * 4, "word": ["red", None, "re", " blue\t"], "code": [0, 9, 2, 3]}
    )
    answers = target(model, [column.to_list() for column in new], tmp_path)
    if getattr(target, "func", None) is run_onnx:
        assert answers.pop().label is None
    assert_agree(answers, model, new[: len(answers)])


@pytest.mark.parametrize(
    "name", ["auto", "lda", "flexible", "perceptron", "many classes", "far linear", "categories"]
)
def test_onnx_keeps_its_tolerance_by_default(name, tmp_path):
    model, frame = case(name)
    rounded = case(name)._replace(
        frame=frame.cast({pl.Float64: pl.Float32}).cast({pl.Float32: pl.Float64})
    )
    assert_agree(run_onnx(model, rounded.columns, tmp_path), *rounded, tolerance=1e-4)


@pytest.mark.parametrize("runner", [run_c, run_onnx])
@pytest.mark.parametrize("method", ["lda", "qda", "flexible"])
def test_float32_keeps_its_digits_far_from_the_origin(runner, method, tmp_path):
    X, y = blobs(30)
    X = (X + 1e5).astype(np.float32).astype(np.float64)
    model = quiet_fit(X, y, method)
    answers = runner(model, X.T.tolist(), tmp_path, dtype="float32")
    assert_agree(answers, model, pl.DataFrame(X, schema=model.inputs.names), tolerance=1e-4)
