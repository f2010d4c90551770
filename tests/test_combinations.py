"""Features that were built apart, used together on one raw table.

Every combination gives a sound answer, or a DataError that says why it cannot.
"""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import discrim
from discrim import DataError

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")

CLASSES = np.array(["high", "low", "mid"])
GAUSSIAN = ["auto", "lda", "qda", "rda", "naive-bayes", "diagonal", "isotropic"]
OTHERS = ["mixture", "flexible", "shrunken-centroids", "minimum-distance", "least-squares"]
STEPS = [{}, {"robust": True}, {"preprocess": "power"}, {"select": True}, {"calibrate": True}]
#: The error of the Bayes rule is under 5%, and that of guessing 67%.
MOST_ERROR = 0.25


def raw_table(n, seed, holes):
    """Measurements, text, a Boolean, a rare level and an identifier, with the classes."""
    rng = np.random.default_rng(seed)
    k = rng.permutation(n) % 3
    frame = pd.DataFrame(
        {
            "sample": [f"S{seed}-{i}" for i in range(n)],
            "region": np.array(["north", "south", "west"])[(k + (rng.random(n) < 0.4)) % 3],
            "length": 10 + 3.5 * k + rng.normal(size=n),
            "insured": rng.random(n) < 0.3 + 0.2 * k,
            "mass": np.exp(0.3 * rng.normal(size=n) + 0.8 * (k == 1)),
            "grade": pd.Categorical(np.where(np.arange(n) == 7, "c", rng.choice(["a", "b"], n))),
            "noise": rng.normal(size=n),
        }
    )
    frame.loc[rng.random(n) < 0.05, "region"] = None
    for name in ("length", "mass", "noise") if holes else ():
        frame.loc[rng.random(n) < 0.06, name] = np.nan
    return frame, CLASSES[k]


def combinations(count):
    """Each method in turn, with random steps, holes and weights."""
    rng, methods = np.random.default_rng(0), GAUSSIAN + OTHERS
    for i in range(count):
        method = methods[i % len(methods)]
        options = {k: v for j in rng.choice(len(STEPS), 2) for k, v in STEPS[j].items()}
        if method in ("mixture", "flexible", "least-squares"):
            options.pop("robust", None)
        if method == "flexible":
            options.pop("select", None)
        if method in ("minimum-distance", "least-squares"):
            options.pop("calibrate", None)
        if missing := [None, "use", "use", "drop"][rng.integers(4)]:
            options["missing"] = missing
        weighted = bool(rng.integers(2))
        name = "-".join(
            [method, *(f"{k}={v}" for k, v in options.items()), *["weights"][:weighted]]
        )
        yield pytest.param(method, options, weighted, id=name)


def unless_refused():
    return contextlib.suppress(DataError)


@pytest.mark.parametrize(("method", "options", "weighted"), list(combinations(12)))
def test_a_raw_table_serves_every_use(method, options, weighted, tmp_path):
    X, y = raw_table(150, 1, holes="missing" in options)
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None
    model = discrim.fit(X, y, method, sample_weight=weights, **options)
    assert "sample" not in model.features

    new, y_new = raw_table(120, 2, holes=options.get("missing") == "use")
    new.loc[0, "region"] = "east"
    labels = model.predict(new)
    assert np.mean(labels != y_new) < MOST_ERROR
    assert (model.predict(new[new.columns[::-1]]) == labels).all()
    assert (model.classify(new).label == labels).all()
    assert [model.predict(new[i : i + 1])[0] for i in range(8)] == list(labels[:8])

    discrim.save(model, tmp_path / "model.npz")
    for copy in (discrim.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.scores(new), model.scores(new))
        assert str(copy) == str(model)

    if model.classifier.has("probabilities"):
        probabilities = model.predict_proba(new)
        assert (model.classes[probabilities.argmax(axis=1)] == labels).all()
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        single = model.predict_proba(new, dtype="float32")
        assert single.dtype == np.float32
        np.testing.assert_allclose(single, probabilities, atol=2e-3)
    if model.classifier.has("distances"):
        assert np.mean(model.classify(new, reject=0.05).status == "rejected") < 0.2
        far = new.assign(length=500.0, mass=900.0)
        assert np.mean(model.classify(far, reject=0.05).status == "rejected") > 0.9

    parts = [slice(0, 50), slice(50, 51), slice(51, None)]
    batches = [(X[rows], y[rows], None if weights is None else weights[rows]) for rows in parts]
    streamed = discrim.fit(iter(batches), method=method, **options)
    assert np.mean(streamed.predict(new) != labels) < 0.06

    with unless_refused():
        assert np.mean(discrim.update(model, new, y_new).predict(new) != y_new) < MOST_ERROR
    with unless_refused():
        assert np.mean(discrim.merge([model, model]).predict(new) != labels) < 0.06
    with unless_refused():
        assert np.isfinite(model.transform(new)).all()

    assert discrim.plot(model, X, y, ax=Figure().subplots()).collections
    if model.classifier.has("distances"):
        calibrated = model.calibrated(new, y_new)
        assert np.mean(calibrated.classify(new, reject=0.05).status == "rejected") < 0.15

    held_out = discrim.cross_validate(X, y, method, sample_weight=weights, folds=2, **options)
    assert 1 - held_out.accuracy < MOST_ERROR


@pytest.mark.parametrize(("missing", "tolerance"), [("drop", 1e-9), ("use", 0.02)])
def test_an_update_with_holes_and_a_new_level_is_the_fit_to_all_rows(missing, tolerance):
    X, y = raw_table(300, 1, holes=True)
    X.loc[7, ["length", "mass", "noise"]] = 12.0, 1.0, 0.0
    first = discrim.fit(X[150:], y[150:], "lda", missing=missing)
    updated = discrim.update(first, X[:150], y[:150])
    whole, new = discrim.fit(X, y, "lda", missing=missing), raw_table(120, 2, holes=False)[0]
    assert updated.inputs == whole.inputs != first.inputs
    assert np.abs(updated.predict_proba(new) - whole.predict_proba(new)).mean() < tolerance


def test_dask_partitions_give_the_fit_of_the_frame():
    frames = pytest.importorskip("dask.dataframe")
    X, y = raw_table(150, 1, holes=True)
    parts = frames.from_pandas(X.assign(kind=y), npartitions=3)
    options = {"missing": "use", "preprocess": "power", "select": True}
    found = discrim.fit(parts.drop(columns="kind"), parts["kind"], "lda", **options)
    expected = discrim.fit(X, y, "lda", **options).predict_proba(X)
    np.testing.assert_allclose(found.predict_proba(X), expected, atol=1e-6)
