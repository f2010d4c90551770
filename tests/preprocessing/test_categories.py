"""Categorical columns: their coding, what is left out, and every way of fitting them."""

import json
import pickle
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import discrim
from discrim import DataError, DataWarning
from discrim.backends import indicators
from discrim.backends.encoding import encode
from discrim.data.sources import as_batch
from discrim.resampling.splitter import row_hashes

MASS = json.loads((Path(__file__).parents[1] / "reference" / "categories.json").read_text())
PATIENTS = pd.DataFrame({k: MASS[k] for k in ("age", "region", "smoker", "weight", "visits")})
FIXED = ["lda", "qda", "naive-bayes", "diagonal", "minimum-distance", "least-squares"]


def survey(n=600, seed=0):
    """Three classes, each of which lacks some levels of `kind`. Some cells are empty."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) * 3 // n
    frame = pd.DataFrame(
        {
            "size": rng.normal(y, 1 + y / 2),
            "kind": np.array(list("abcde"))[y + rng.integers(0, 3, n)],
            "urban": rng.random(n) < 0.3 + 0.2 * y,
            "depth": rng.normal(size=n),
            "soil": np.array(["clay", "loam", "sand"])[rng.binomial(2, 0.3 + 0.2 * y)],
        }
    )
    frame.loc[rng.random(n) < 0.1, "soil"] = None
    return frame, y


FRAME, y = survey()


def dummies(frame, **options):
    return pd.get_dummies(frame.fillna({"soil": "none"}), dtype=float, **options).astype(float)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"region": "category", "visits": object, "smoker": "boolean"}),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"region": pl.Categorical}),
        pa.Table.from_pandas,
    ],
)
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_posteriors_equal_those_of_mass(method, convert):
    model = discrim.fit(convert(PATIENTS), MASS["y"], method)
    assert_allclose(model.predict_proba(PATIENTS)[:, 1], MASS[method], atol=1e-10)
    assert_allclose(model.predict_proba(convert(PATIENTS))[:, 1], MASS[method], atol=1e-10)


def test_coefficients_and_leave_one_out_equal_those_of_mass():
    axis = discrim.fit(PATIENTS, MASS["y"], "lda").canonical.axes[:, 0]
    assert_allclose(axis[axis != 0], MASS["scaling"], rtol=1e-9)
    held_out = discrim.leave_one_out(PATIENTS, MASS["y"], "lda")
    assert_allclose(held_out.posterior[:, 1], MASS["left_out"], atol=1e-10)


def test_features_are_named_for_column_and_level():
    model = discrim.fit(FRAME[["size", "urban", "soil"]], y, "lda")
    assert model.inputs.levels == (None, ("False", "True"), ("clay", "loam", "sand", ""))
    names = ("size", "urban=True", "soil=clay", "soil=loam", "soil=sand", "soil=(empty)")
    assert model.derived.names == names
    assert "[soil=loam]" in discrim.boundary(model, 0, 1).equation()
    model = discrim.fit(FRAME, y, "lda", preprocess="power")
    for features, labels in [(["size", "urban"], "urban=True"), ([0, "soil=sand"], "soil=sand")]:
        axes = discrim.plot(model, FRAME, y, features=features, ax=Figure().subplots())
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("power(size)", labels)


@pytest.mark.parametrize("method", [*FIXED, "auto", "shrunken-centroids"])
def test_no_method_depends_on_which_level_comes_first(method):
    renamed = FRAME.replace({"kind": {"a": "z"}, "soil": {"clay": "silt"}})
    renamed["urban"] = ~renamed["urban"]
    options = {"shrinkage": 0.3} if method in ("lda", "qda") else {}
    first, second = (discrim.fit(frame, y, method, **options) for frame in (FRAME, renamed))
    assert first.notes == second.notes == ()
    if method != "auto":  # Its folds depend on the values.
        gaps = first.scores(FRAME) - second.scores(renamed)
        assert_allclose(gaps - gaps[:, :1], 0, atol=1e-8)


@pytest.mark.parametrize("method", ["qda", "naive-bayes"])
def test_levels_that_a_class_lacks_do_not_swamp_the_other_columns(method):
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.1).astype(int)
    frame = pd.DataFrame({"x": rng.normal(2 * labels, 1 + labels)})
    frame["town"] = [f"t{i}" for i in rng.zipf(1.6, 4000) % 30]
    train, test = frame[:1500], frame[1500:]
    assert train["town"][labels[:1500] == 1].nunique() < train["town"].nunique()
    model, plain = (discrim.fit(X, labels[:1500], method) for X in (train, train[["x"]]))
    errors = [np.mean(m.predict(test) != labels[1500:]) for m in (model, plain)]
    assert errors[0] < errors[1] + 0.015


@pytest.mark.parametrize("method", ["lda", "qda", "naive-bayes"])
def test_nested_and_separating_levels_raise_no_warning(method):
    frame = FRAME.assign(
        family=FRAME["kind"].isin(["a", "b"]),
        marker=np.where(
            y == 0, np.where(FRAME["urban"], "p", "q"), np.where(FRAME["urban"], "r", "s")
        ),
        always=y == 2,
    )
    model = discrim.fit(frame, y, method)
    assert np.mean(model.predict(frame) == y) > 0.95


def test_an_unseen_level_scores_as_the_average_of_the_levels():
    model, row = discrim.fit(FRAME, y, "lda"), FRAME[:1]
    shares = FRAME["kind"].value_counts(normalize=True)
    expected = sum(share * model.scores(row.assign(kind=kind)) for kind, share in shares.items())
    assert_allclose(model.scores(row.assign(kind="new")), expected, atol=1e-10)
    assert_allclose(model.scores([row.assign(kind="new").iloc[0].tolist()]), expected, atol=1e-10)


def test_numeric_codes_are_categories_on_request():
    codes = FRAME.assign(kind=FRAME["kind"].map(ord))[["size", "kind"]]
    expected = discrim.fit(FRAME[["size", "kind"]], y, "lda").predict_proba(FRAME)
    for X, categorical in [(codes, ["kind"]), (codes, "kind"), (codes.to_numpy(), [1])]:
        model = discrim.fit(X, y, "lda", categorical=categorical)
        assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    with pytest.raises(DataError, match="names column 'knid', which the data lacks"):
        discrim.fit(codes, y, "lda", categorical=["knid"])


@pytest.mark.parametrize("method", FIXED)
def test_every_way_of_fitting_gives_the_same_model(method):
    """The rows are in order of class, so the parts have different levels."""
    whole, runs = discrim.fit(FRAME, y, method), [slice(0, 250), slice(250, 600)]
    parts = [(FRAME[run], y[run]) for run in runs]
    first, second = (discrim.fit(*part, method) for part in parts)
    assert first.inputs.levels != second.inputs.levels
    lazy = dd.from_pandas(FRAME.assign(y=y), npartitions=3)
    for model in [
        discrim.fit(iter(parts), method=method),
        discrim.fit(lazy[list(FRAME)], lazy["y"], method),
        discrim.merge([first, second]),
        discrim.update(first, *parts[1]),
        discrim.fit(sum(discrim.Moments.of(*part) for part in parts), method=method),
        pickle.loads(pickle.dumps(whole)),
    ]:
        assert model.inputs == whole.inputs
        rows = FRAME.assign(kind=FRAME["kind"].replace("c", "new"))
        assert_allclose(model.scores(rows), whole.scores(rows), atol=1e-8)
    assert_array_equal(whole.predict(lazy).compute(), whole.predict(FRAME))


def test_moments_add_when_a_column_gains_a_third_level_and_the_rows_become_few():
    frame = pd.DataFrame({"x": np.arange(8.0) ** 2})
    for j in range(4):
        frame[f"c{j}"] = [*np.roll(["a", "a", "b", "b"], j), "c", "d", "c", "d"]
    labels = np.array([0, 1, 1, 1, 1, 0, 1, 1])
    for columns in (["x", "c0"], list(frame)):
        frame_part = frame[columns]
        halves = (discrim.Moments.of(frame_part[r], labels[r]) for r in (np.s_[:4], np.s_[4:]))
        total, expected = sum(halves), discrim.Moments.of(dummies(frame_part), labels)
        assert_allclose(total.means, expected.means)
        assert_allclose(total.within(), expected.within(), atol=1e-10)


def test_estimators_take_categories_in_batches():
    estimator = discrim.LinearDiscriminant()
    for run in (slice(0, 100), slice(100, 600)):
        estimator.partial_fit(FRAME[run], y[run])
    expected = discrim.LinearDiscriminant().fit(FRAME, y).predict_proba(FRAME)
    assert_allclose(estimator.predict_proba(FRAME), expected, atol=1e-10)


@pytest.mark.parametrize("method", ["lda", "qda", "diagonal", "least-squares"])
def test_leave_one_out_equals_refitting_even_for_a_level_of_one_row(method):
    frame, labels = survey(90)
    frame.loc[5, "kind"] = "unique"
    options = {} if method == "least-squares" else {"priors": "equal"}
    found = discrim.leave_one_out(frame, labels, method, **options)
    for i in (4, 5, 60):
        model = discrim.fit(frame.drop(i), np.delete(labels, i), method, **options)
        assert found.predicted[i] == model.predict(frame[i : i + 1])[0]
        if options:
            assert_allclose(found.posterior[i], model.predict_proba(frame[i : i + 1])[0], atol=1e-8)


@pytest.mark.parametrize("scatter", ["diagonal", "pooled", "per-class"])
@pytest.mark.parametrize("columns", [list(FRAME), ["kind", "urban", "soil"]])
def test_counts_give_the_moments_of_the_indicators(backend, scatter, columns):
    frame, labels = survey(20_000)
    weights = np.random.default_rng(1).random(20_000) * (np.arange(20_000) % 5 > 0)
    model = discrim.fit(frame[columns][::20], labels[::20], "lda")
    found = discrim.Moments.of(frame[columns], labels, weights, scatter=scatter)
    expected = discrim.Moments.of(
        model.design_matrix(frame).dense(), labels, weights, scatter=scatter
    )
    assert_allclose(found.means, expected.means, atol=1e-12)
    assert_allclose(found.scatter_diag, expected.scatter_diag, rtol=1e-10)
    if scatter != "diagonal":
        assert_allclose(found.matrices, expected.matrices, atol=1e-7)


def test_look_ups_give_the_scores_of_the_indicators():
    model, (frame, labels) = discrim.fit(FRAME, y, "lda"), survey(20_000)
    frame.loc[::7, "kind"] = "new"
    plain, rows = model.without_preprocessing(), model.design_matrix(frame).dense()
    assert_allclose(model.predict_proba(frame), plain.predict_proba(rows), atol=1e-12)
    assert_array_equal(model.predict(frame), plain.predict(rows))
    coded, dense = (as_batch(X, labels) for X in (model.design_matrix(frame), rows))
    assert_array_equal(*(row_hashes(b, encode(b.y, b.X), 0) for b in (coded, dense)))
    frame.loc[12_345, "depth"] = np.inf
    with pytest.raises(DataError, match="row 12345, column 'depth'"):
        model.predict(frame)


@pytest.mark.parametrize("method", ["lda", "qda"])
def test_look_ups_give_the_same_answers_for_missing_numbers(method, monkeypatch):
    frame, labels = survey(30_000)
    rng = np.random.default_rng(2)
    frame["depth"] += frame["size"] + 2 * (frame["soil"] == "sand")
    for name in ("size", "depth"):
        frame[name] = frame[name].mask(rng.random(len(frame)) < 0.1)
    new = frame.assign(kind=frame["kind"].replace("c", "new"))
    found = discrim.fit(frame, labels, method, missing="use")
    posteriors, distances = found.predict_proba(new), found.distances(new)
    monkeypatch.setattr(indicators, "_FEWEST_CELLS", np.inf)
    expected = discrim.fit(frame, labels, method, missing="use")
    assert_allclose(found.moments.matrices, expected.moments.matrices, atol=1e-4)
    assert_allclose(posteriors, expected.predict_proba(new), atol=1e-7)
    assert_allclose(distances, expected.distances(new), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*pooled into one")
def test_rare_levels_are_kept_only_if_they_tell_the_class():
    rng = np.random.default_rng(0)
    town = np.arange(1000) % 200
    frame = pd.DataFrame({"town": [f"t{i}" for i in town], "x": rng.normal(size=1000)})
    for agreement, n_features in [(0.5, 2), (0.9, 201)]:
        labels = np.where(rng.random(1000) < agreement, town % 2, 1 - town % 2).astype(str)
        assert discrim.fit(frame, labels, "lda").derived.n_features == n_features


def test_many_levels_are_used_without_a_matrix_of_rows_by_levels():
    rng, n = np.random.default_rng(0), 100_000
    town = np.where(np.arange(n) % 50, rng.integers(0, 500, n), rng.integers(500, 5000, n))
    labels = np.where(rng.random(n) < np.where(town < 500, 0.9, 0.5), town % 2, 1 - town % 2)
    frame = pl.DataFrame({"town": town, "x": rng.normal(size=n)}).cast({"town": pl.String})
    tracemalloc.start()
    with pytest.warns(DataWarning, match=r"pooled into one, '\(other\)'"):
        model = discrim.fit(frame, labels, "lda", categorical=["town"])
    accuracy = np.mean(model.predict(frame) == labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.derived.n_features == 502
    assert accuracy > 0.88
    assert peak < 8 * n * 500 / 3
    with pytest.warns(DataWarning, match="pooled in each part"):
        assert discrim.update(model, frame[:1000], labels[:1000]).inputs == model.inputs


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"P-{i}" for i in range(600)], "mostly unique"),
        (
            [["torn", "wet", "see log", "late"][i % 4] if i < 7 else None for i in range(600)],
            "mostly empty",
        ),
        (np.array(["low", "middle", "high"])[y], "spelling of the label"),
        (pd.date_range("2020", periods=6).repeat(100), "dates"),
        (["2020-01-05", "2021-03-02"] * 300, "dates"),
    ],
)
def test_what_is_no_predictor_stays_out_with_a_note(values, reason):
    frame = FRAME.assign(extra=values)
    for X in (frame, pl.from_pandas(frame)):
        with pytest.warns(DataWarning, match=f"Left out column 'extra': .*{reason}"):
            model = discrim.fit(iter([(X[:300], y[:300]), (X[300:], y[300:])]), method="lda")
        assert model.features == tuple(FRAME)


def test_numbers_as_text_are_numbers_and_a_typo_among_them_is_an_error():
    frame = FRAME.assign(size=FRAME["size"].map(repr))
    assert_allclose(
        discrim.fit(frame, y, "lda").scores(frame), discrim.fit(FRAME, y, "lda").scores(FRAME)
    )
    frame.loc[7, "size"] = "3O.5"
    with pytest.raises(DataError, match=r"'size' holds numbers, but also value '3O\.5'"):
        discrim.fit(frame, y, "lda")
    doors = FRAME.assign(doors=["2", "3", "4", "5more"] * 150)
    assert discrim.fit(doors, y, "lda").inputs.levels[-1] == ("2", "3", "4", "5more")


def test_a_prior_of_zero_may_name_an_unused_category():
    labels = pd.Series(pd.Categorical.from_codes(y, ["a", "b", "c", "unused"]))
    for priors in (
        labels.value_counts(normalize=True),
        pd.Series([0.2, 0.3, 0.5, 0], labels.cat.categories),
    ):
        model = discrim.fit(FRAME, labels, "lda", priors=priors)
        assert_allclose(model.priors, np.asarray(priors)[:3])


def test_indicators_have_no_density_to_sample_or_evaluate():
    model = discrim.fit(FRAME, y, "lda")
    for call in (lambda: model.sample(3), lambda: model.log_density(FRAME)):
        with pytest.raises(DataError, match="categorical columns"):
            call()


def test_selection_takes_indicators():
    assert "kind=e" in discrim.stepwise(FRAME, y).features
    assert discrim.cross_validate(FRAME, y, "lda", select=True).accuracy > 0.6
