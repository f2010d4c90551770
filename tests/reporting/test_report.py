"""The report, as text, as plain values and as a page."""

import base64
import json
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest

import discrim
from discrim.reporting import context
from discrim.reporting.parts import format_value

from support import blobs, data_file, table

pytestmark = pytest.mark.usefixtures("classical_rivals")
#: The sections that need a covariance without shrinkage.
UNSHRUNK = {"canonical", "canonical_functions", "box_m", "separability", "atypical"}


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", discrim.DataWarning)
        return discrim.report(*arguments, **options)


def values(report):
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(report.to_html())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def figure_text(self):
        drawings = (base64.b64decode(link.partition(",")[2]) for link in self.links if "," in link)
        return ["".join(ElementTree.fromstring(drawing).itertext()) for drawing in drawings]


def test_iris_has_the_published_values(tmp_path):
    X, y, names = table("iris")
    pl.from_numpy(X, names).with_columns(label=y).write_csv(tmp_path / "iris.csv")
    report = discrim.report(discrim.read_table(tmp_path / "iris.csv", "label"), "lda")
    found = values(report)
    assert (found["scheme"], found["accuracy"], found["omitted"]) == ("leave-one-out", 0.98, {})
    assert found["canonical"]["wilks_lambda"] == pytest.approx(0.02343863)
    assert found["box_m"]["M"] == pytest.approx(146.663, abs=1e-3)
    assert found["separability"]["pairs"]["rows"][0][:2] == ["versicolor", "virginica"]
    # A spreadsheet counts the heading as row 1.
    assert sorted(row[0] - 1 for row in found["misclassified"]["list"]["rows"]) == [71, 84, 134]
    assert str(report).startswith(
        "The 3 classes can be told apart almost perfectly.\n98.0% of rows"
    )
    assert "Wilks' Λ = 0.02344" in Page(report).text


def test_the_headline_is_the_cross_validation_of_the_whole_choice():
    X, y = blobs(30, apart=0.5)
    report = discrim.report(X, y, priors="equal", seed=3)
    expected = discrim.cross_validate(X, y, priors="equal", seed=3)
    np.testing.assert_array_equal(report.evaluation.posterior, expected.posterior)
    compared = {row[0]: row[1] for row in values(report)["models"]["comparison"]["rows"]}
    assert compared["minimum-distance"] == discrim.leave_one_out(X, y, "minimum-distance").accuracy
    assert compared["qda"] == discrim.leave_one_out(X, y, "qda", priors="equal").accuracy


def test_noise_is_called_chance_and_a_rare_class_is_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 200)), np.arange(100) % 2
    assert "not told apart" in quietly(X, y).finding.verdict
    rare = np.arange(100) < 3
    assert "not told apart" in quietly(X[:, :2], rare, "lda").finding.verdict
    assert "almost perfectly" in quietly(X[:, :2] + 20 * rare[:, None], rare, "lda").finding.verdict


@pytest.mark.parametrize("method", ["lda", "minimum-distance", "least-squares"])
def test_the_classification_functions_reproduce_the_predictions(method):
    X, y = blobs(30, apart=0.5)
    report = discrim.report(X, y, method)
    rows = np.array([row[1:] for row in values(report)["functions"]["functions"]["rows"]])
    np.testing.assert_array_equal(
        (X @ rows[:-1] + rows[-1]).argmax(axis=1), report.model.predict(X)
    )


def test_a_wrong_label_and_an_outlier_are_named_by_the_index():
    X, y = blobs(50, apart=8)
    y[5], X[9] = (y[5] + 1) % 3, X[9] + [0, 0, 0, 9]
    found = values(discrim.report(pd.DataFrame(X, [f"s{i}" for i in range(150)]), y, "lda"))
    assert found["misclassified"]["list"]["rows"][0][0] == "s5"
    assert {row[0] for row in found["atypical"]["list"]["rows"][:2]} == {"s5", "s9"}


def test_names_stay_text_and_the_page_fetches_nothing():
    X, codes = blobs(20, 2)
    names = ["<script>alert(1)</script>", r"$\frac{$ & {{7*7}}", "_森\x1b[31m"]
    frame, y = pd.DataFrame(X, columns=['<img src="x">', "$a_$"]), np.array(names)[codes]
    report = discrim.report(frame, y, "lda", title="</title><b>", ids=["<u>"] * 60)
    page = Page(report)
    assert not page.tags & {"script", "b", "u", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert not re.search(r"url\(|@import|\x1b", report.to_html() + str(report))
    assert all(name in page.text for name in [*names[:2], *frame.columns])
    assert "$a_$" in page.figure_text()[0]
    assert "<" not in report._repr_html_().removeprefix("<iframe").removesuffix("</iframe>")


def awkward(kind):
    X, y = blobs(10, 3)
    return {
        "one feature": (X[:, :1], y),
        "constant": (0 * X, y),
        "leak": (np.column_stack([X, y]), y),
        "one row a class": (X[:3], np.arange(3)),
        "a one-row class": (X, np.append(y[1:], 7)),
        "wide": (blobs(10, 80)[0], y),
        "dates": (X, y.astype("datetime64[D]")),
        "booleans": (X > 0, y > 0),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "omitted"),
    [
        ("one feature", set()),
        ("constant", {"plot", "features", "correlations", *UNSHRUNK}),
        ("leak", UNSHRUNK),
        ("one row a class", {"features", "correlations", *UNSHRUNK}),
        ("a one-row class", {"box_m"}),
        ("wide", UNSHRUNK),
        ("dates", set()),
        ("booleans", {"box_m"}),
    ],
)
def test_what_the_data_cannot_support_is_left_out_with_the_reason(kind, omitted):
    report = quietly(*awkward(kind))
    assert set(values(report)["omitted"]) == omitted
    text = Page(report).text
    assert all(f"Left out. {reason}" in text for reason in report.omitted.values())
    assert not re.search(r"\bnan\b", text + str(report))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "perceptron", "max_epochs": 3},
        {"method": "minimum-distance", "metric": "manhattan"},
        {"method": "lda", "rank": 1, "priors": [0, 1, 1]},
        {"method": "qda", "sample_weight": np.arange(60) % 3, "groups": np.arange(60) % 12},
    ],
)
def test_other_methods_and_options(options):
    report = quietly(*blobs(20), **options)
    assert (values(report)["method"], report.omitted) == (options["method"], {})
    assert format_value(report.evaluation.accuracy, "percent") in Page(report).text


def test_a_remedy_is_warned_of_once():
    X, y = blobs(20)
    with pytest.warns(discrim.DataWarning, match="constant") as caught:
        report = discrim.report(np.column_stack([X, np.ones(60)]), y)
    assert len(caught) == len(report.notes) == 1


def test_means_far_from_the_origin_still_differ_on_the_page():
    X = 45.1 + np.array([[0], [2], [5], [7]]) * 1e-4
    text = Page(discrim.report(X, [0, 0, 1, 1], "lda")).text
    assert "45.1001" in text
    assert "45.1006" in text


def test_the_page_shortens_tables_and_the_json_does_not():
    report = quietly(*blobs(6, 50, 60, apart=0.4), "diagonal")
    found = values(report)
    assert "Canonical axis 2" in Page(report).figure_text()[0]
    assert "30 of 50 rows and 12 of 60 columns are shown" in Page(report).text
    assert np.shape(found["means"]["means"]["rows"]) == (50, 61)
    assert np.shape(found["functions"]["functions"]["rows"]) == (51, 61)
    assert len(found["separability"]["pairs"]["rows"]) == 60 * 59 // 2
    assert len(found["misclassified"]["list"]["rows"]) == found["misclassified"]["count"] > 20
    assert "too large to print whole" in Page(report).text
    assert '<table class="functions">' not in report.to_html()


@pytest.mark.parametrize("options", [{"method": "diagonal"}, {"method": "qda", "shrinkage": 0.1}])
def test_of_many_rows_a_sample_is_predicted_by_fits_to_all(options, monkeypatch):
    X, y = blobs(100, apart=0.5)
    whole = discrim.report(X, y, **options).evaluation
    monkeypatch.setattr(context, "_MOST_TESTED", 50)
    found = values(discrim.report(X, y, **options))
    assert "random 50 rows" in " ".join(found["data"]["text"])
    assert found["misclassified"]["count"] > 0
    for row, truth, called, probability in found["misclassified"]["list"]["rows"]:
        assert (truth, called) == (y[row], whole.predicted[row])
        assert probability == pytest.approx(whole.posterior[row].max())


@pytest.mark.parametrize(
    "name",
    [
        "digits", "iris", "khan_test", "khan_train", "penguins", "satellite_test",
        "satellite_train", "vowel_test", "vowel_train", "wine",
    ],
)  # fmt: skip
def test_real_tables(name):
    table = discrim.read_table(data_file(f"tables/{name}.csv"), "label")
    report = quietly(table, method="lda", folds=2)
    assert "can be told apart" in values(report)["finding"]
    assert ("canonical" in report.omitted) == name.startswith("khan")
    assert set(table.notes) <= set(values(report)["data"]["text"])


def test_a_scene_is_judged_by_area_under_equal_priors():
    folder = data_file("rasters/landsat5_amazon")
    areas = discrim.read_areas(folder / "scene.tif", folder / "training.geojson", "class")
    report = discrim.report(areas, "qda")
    result = report.evaluation
    assert report.model.priors.tolist() == [0.25] * 4
    assert all(len(set(result.folds[areas.groups == area])) == 1 for area in set(areas.groups))
    assert all(band in Page(report).figure_text()[0] for band in areas.features)
    assert "Jeffries–Matusita" in str(report)


def test_a_page_never_replaces_another_kind_of_file(tmp_path):
    (tmp_path / "data.csv").write_text("precious")
    with pytest.raises(discrim.DataError, match=r"must end in \.html"):
        discrim.report(*blobs(10), "lda").save(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "precious"


def test_a_rare_error_does_not_round_away():
    shown = [format_value(share, "percent") for share in (0, 1e-6, 0.999999, 1)]
    assert shown == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@pytest.mark.parametrize("method", ["lda", "least-squares"])
@pytest.mark.parametrize("shift", [0, 2000, 1e5, 1.7e9])
def test_the_functions_as_printed_decide_as_the_model_does(method, shift):
    X, y = blobs(apart=0.7)
    report = quietly(X + shift, y, method)
    (table,) = report.sections["functions"].tables
    *w, w0 = np.array([line.split()[1:] for line in table.to_text()[1:]], dtype=float)
    errors = (X + shift) @ w + w0 - report.model.scores(X + shift)
    assert np.ptp(errors, axis=1).max() < 0.01


def test_rows_go_by_their_times():
    X, y = blobs(apart=0.5)
    frame = pd.DataFrame(X, pd.date_range("2020", periods=len(y), unit="ns"))
    assert values(quietly(frame, y, "lda"))["misclassified"]["list"]["rows"][0][0][:5] == "2020-"


def test_a_class_of_weight_zero_is_left_out():
    X, y = blobs()
    report, without = quietly(X, y, "lda", sample_weight=y > 0), quietly(X[y > 0], y[y > 0], "lda")
    assert str(report) == str(without)
    assert Page(report).figure_text() == Page(without).figure_text()
