"""The report as a paper or a screening study needs it, with the numbers of R."""

import json
import pickle
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import yeojohnson

import discrim

from support import blobs, cancer, data_file, proc, table

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")
quickly = pytest.mark.usefixtures("classical_rivals")


def values(report):
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def numbers(found):
    return np.array([row[1:] for row in found["rows"]], dtype=float)


@quickly
@pytest.mark.parametrize("name", ["cancer", "iris"])
def test_the_tables_of_spss_are_those_of_r(name):
    X, y = cancer() if name == "cancer" else table("iris")[:2]
    found, expected = values(discrim.report(X, y, "lda")), proc()[name]
    terms = numbers(found["canonical_functions"]["unstandardized"])
    signs = np.sign((terms[:-1] * expected["unstandardized"]).sum(axis=0))
    assert_allclose(terms * signs, [*expected["unstandardized"], expected["constants"]])
    assert_allclose(
        numbers(found["canonical_functions"]["centroids"]) * signs, expected["centroids"]
    )
    assert_allclose(numbers(found["means"]["deviations"]), expected["deviations"])
    assert_allclose(numbers(found["correlations"]["correlations"]), expected["correlations"])


@quickly
@pytest.mark.parametrize("options", [{}, {"priors": [1, 9]}, {"costs": [[0, 1], [4, 0]]}])
def test_the_printed_equations_classify_as_the_model_does(options):
    X, y = cancer()
    report = discrim.report(X, y, "lda", **options)
    malignant = report.model.predict(X) == "malignant"

    def by_hand(section):
        terms = np.array([row[1:] for row in section.tables[0].excerpt.cells()], dtype=float)
        return X @ terms[:-1] + terms[-1]

    canonical = report.sections["canonical_functions"]
    above = by_hand(canonical)[:, 0] > canonical.values["sectioning_point"]
    assert (above == (malignant == ("chooses 'malignant'" in canonical.text[-1]))).all()
    assert (by_hand(report.sections["functions"]).argmax(axis=1) == malignant).all()


@quickly
def test_the_printed_powers_complete_the_equations():
    X, y = cancer()
    report = discrim.report(X, y, "lda", preprocess="power")
    terms, powers = (
        np.array([row[1:] for row in part.excerpt.cells()], dtype=float)
        for part in report.sections["functions"].tables
    )
    features = [
        (yeojohnson((x - origin) / unit, power) - mean) / deviation
        for x, (power, origin, unit, mean, deviation) in zip(X.T, powers, strict=True)
    ]
    scores = np.transpose(features) @ terms[:-1] + terms[-1]
    assert np.ptp(scores - report.model.scores(X), axis=1).max() < 0.01


@quickly
def test_each_column_of_each_table_has_one_number_of_decimals():
    X, y = cancer()
    for section in discrim.report(X * [1, 1e3, 1e-2, 1e5], y, "lda").sections.values():
        for column in (c for part in section.tables for c in part.excerpt.columns if not c.is_text):
            assert len({len(re.search(r"(\.\d+)|$", text)[0]) for text in column.formatted()}) == 1


@quickly
def test_the_workbook_has_every_table_whole_and_each_prediction(tmp_path):
    X, codes = blobs(40, 35, 2, apart=0.2)
    y, ids = np.array(["=1+1", "http://b"])[codes], 10**17 + np.arange(80)
    report = discrim.report(X, y, "lda", ids=ids)
    report.save(tmp_path / "tables.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    assert len(book.worksheets) == 2 + sum(len(part.tables) for part in report.sections.values())
    assert not any(c.data_type == "f" or c.hyperlink for s in book for row in s for c in row)
    _, *rows = book["correlations"].values
    assert_allclose(
        [row[1:] for row in rows], numbers(values(report)["correlations"]["correlations"])
    )
    headings, *rows = book["predictions"].values
    assert headings == ("id", "true", "predicted", "p_=1+1", "p_http://b")
    expected = zip(map(str, ids), y, report.evaluation.predicted, strict=True)
    assert [row[:3] for row in rows] == list(expected)
    assert_allclose([row[3:] for row in rows], report.evaluation.posterior)


@quickly
def test_the_finding_comes_first_and_detail_is_folded():
    page = discrim.report(*cancer(), "lda").to_html()
    assert re.findall(r'<section id="(\w+)"', page) == ["diagnosis", "confusion", "data"]
    assert page.index("<h1>") < page.index("<section") < page.index("<details")


@quickly
def test_a_stepwise_model_is_described_by_its_own_selection():
    X, y = blobs(40, 8, apart=0.5)
    report = discrim.report(X, y, "lda", select={"max_features": 2})
    found, chosen = values(report), discrim.stepwise(X, y, max_features=2).columns
    names = [f"x{j + 1}" for j in chosen]
    assert [row[0] for row in found["features"]["stepwise"]["rows"]] == names
    assert {row[0] for row in found["functions"]["functions"]["rows"]} == {*names, "(constant)"}
    assert len(found["features"]["tests"]["rows"]) == 8
    assert len(report.evaluation.selected) == 5


def mixed_frame():
    X, y = blobs(40, 3, 2, apart=0.7)
    frame = pd.DataFrame(X, [f"s{i}" for i in range(80)], list("abc"))
    frame["site"] = np.array(["north", "south", "east"])[(np.arange(80) % 2) * (y + 1)]
    frame.iloc[::7, 1] = np.nan
    return frame, y


@quickly
@pytest.mark.parametrize(
    "options",
    [
        {"method": "auto"},
        {"method": "flexible"},
        {"method": "mixture", "components": 2},
        {"method": "lda", "missing": "use", "select": True},
        {"method": "qda", "missing": "drop"},
        {"method": "least-squares", "missing": "use"},
    ],
    ids=str,
)
def test_categories_and_incomplete_rows(options):
    frame, y = mixed_frame()
    report = discrim.report(frame, y, **options)
    found, kept = values(report), frame.notna().all(axis=1) | (options.get("missing") != "drop")
    assert found["data"]["rows"] == report.evaluation.n_rows == kept.sum()
    means = {row[0]: row[1:] for row in found["means"]["means"]["rows"]}
    assert_allclose(means["site=south"], (frame.site == "south")[kept].groupby(y[kept]).mean())
    for row, true, *_ in found["misclassified"]["list"]["rows"]:
        assert y[frame.index.get_loc(row)] == true
    assert set(report.omitted) <= {"box_m"}
    assert not re.search(r"\bnan\b", re.sub('src="[^"]*"', "", report.to_html()))


@quickly
@pytest.mark.parametrize("options", [{"method": "lda", "robust": True}, {"method": "auto"}])
def test_an_outlier_that_the_fit_sets_aside_is_named_and_distorts_no_table(options):
    X, y = blobs(50, apart=3)
    clean = X[y == y[7], 1].mean()
    X[7, 1] = 99999
    report = discrim.report(X, y, ids=[f"s{i}" for i in range(150)], **options)
    found = values(report)
    assert ["s7", y[7]] in found["outliers"]["list"]["rows"]
    assert numbers(found["means"]["means"])[1, y[7]] == pytest.approx(clean, abs=0.2)
    assert report.evaluation.n_rows == 150


@quickly
def test_a_prior_of_zero_still_gives_a_page():
    assert "not told apart" in discrim.report(*cancer(), "lda", priors=[0, 1]).to_html()


@quickly
def test_a_report_survives_pickling():
    report = discrim.report(*cancer(), "lda", sensitivity=0.9)
    assert values(pickle.loads(pickle.dumps(report))) == values(report)


def test_flexible_is_called_better_only_where_it_is():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 2))
    labels = {
        "flexible": np.sin(7 * X[:, 0]) > 2 * X[:, 1] ** 3,
        "linear": X @ [1, 1] + 0.3 * rng.normal(size=400) > 0,
    }
    for verdict, y in labels.items():
        found = values(discrim.report(X, y, "lda"))
        assert found["models"]["linearity"]["verdict"] == verdict
        assert found["models"]["linearity"]["sentence"] in found["finding"]


@quickly
def test_spectra_are_drawn_against_their_wavelengths():
    X, y = blobs(20, 40)
    names = [f"{900 + 10 * j} nm" for j in range(40)]
    smooth = pd.DataFrame(X.cumsum(axis=1), columns=names)
    (picture,) = discrim.report(smooth, y, "diagonal").sections["spectra"].pictures
    picture.draw(figure := Figure())
    means, _, coefficients = figure.axes
    assert_allclose(
        means.lines[1].get_xydata().T, [np.arange(900, 1300, 10), smooth[y == 1].mean()]
    )
    assert coefficients.get_xlabel() == "Wavelength"
    assert "spectra" not in discrim.report(X, y, "diagonal").sections


@quickly
@pytest.mark.parametrize("method", ["auto", "lda"])
@pytest.mark.parametrize("seed", range(2))
def test_noise_with_repeated_rows_is_chance(method, seed):
    X = np.random.default_rng(seed).normal(size=(40, 30)).repeat(5, axis=0)
    found = values(discrim.report(X, (np.arange(40) % 2).repeat(5), method))
    assert "not told apart" in found["finding"]
    assert all(low < 0.55 for _, _, low, *_ in found["models"]["comparison"]["rows"])
    assert found["canonical"]["p"] is None


@quickly
def test_a_rare_class_that_separates_is_not_called_chance():
    loans = discrim.read_table(data_file("studies/lending.csv.gz"), "Class")
    report = discrim.report(loans)
    assert report.finding.verdict == "The 2 classes can be told apart only in part."
    assert report.evaluation.auc == pytest.approx(0.74, abs=0.015)
    assert "'bad' is mostly missed" in report.finding.support[0]
    assert not report.sections["cutoffs"].folded


@quickly
@pytest.mark.parametrize("source", ["cancer", "credit"])
def test_precision_is_the_predictive_value_under_the_priors(source):
    if source == "cancer":
        rows, priors = cancer(), [0.95, 0.05]
    else:
        rows, priors = (
            [discrim.read_table(data_file("studies/credit.csv.gz"), "Status")],
            [0.05, 0.95],
        )
    found = values(discrim.report(*rows, method="lda", priors=priors))
    counts = numbers(found["confusion"]["matrix"])
    joint = counts / counts.sum(axis=1, keepdims=True) * np.c_[priors]
    expected = joint.diagonal() / joint.sum(axis=0)
    assert_allclose(numbers(found["confusion"]["classes"])[:, -1], expected)
    assert found["diagnosis"]["ppv"] == pytest.approx(expected[np.argmin(priors)])
