import contextlib
import io
import json
import math
import pickle
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import discrim
from discrim import DataError

from support import blobs, quiet_fit

#: Files of each format version, with the scores that they gave when they were saved.
FIXTURES = Path(__file__).parent / "fixtures"
X, y = blobs(20)
WIDE = blobs(4, 20)


def models():
    """One model of each kind of rule, with every optional part among them."""
    frame = pd.DataFrame(X, columns=list("abcd")).assign(total=X.sum(axis=1), one=1.0)
    return {
        "linear": quiet_fit(X, y + 0.5, "lda", rank=1).with_costs(np.arange(9).reshape(3, 3)),
        "triangular": quiet_fit(
            frame, pd.Series(np.array(["é", "b", "c"])[y]), "qda", priors=[0, 1, 1]
        ),
        "diagonal": quiet_fit(X, y > 0, "naive-bayes", calibrate=True),
        "low-rank": quiet_fit(*WIDE, "rda", pooling=0.5),
        "nearest": discrim.from_templates(X[:3], "manhattan", classes=["x", "y", "z"]),
        "machine": quiet_fit(X, y, "perceptron", max_epochs=5),
    }


MODELS = models()


def rows_for(model):
    return np.sin(np.arange(5 * model.n_features)).reshape(5, -1)


def saved(model, folder):
    discrim.save(model, folder / "model.npz")
    return folder / "model.npz"


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return path


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_model_is_the_same_bit_for_bit(kind, tmp_path):
    model = MODELS[kind]
    loaded, rows = discrim.load(saved(model, tmp_path)), np.tile(rows_for(model), (9, 1))
    assert_array_equal(loaded.scores(rows), model.scores(rows))
    assert_array_equal(loaded.transform(rows), model.transform(rows))
    assert loaded.classify(rows).to_frame().equals(model.classify(rows).to_frame())
    assert (str(loaded), loaded.classes.dtype, loaded.ranking) == (
        str(model),
        model.classes.dtype,
        model.ranking,
    )


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("version", ["1", "2"])
def test_files_of_every_format_open_whole(kind, version):
    model = discrim.load(FIXTURES / version / f"{kind}.npz")
    expected = json.loads((FIXTURES / "1" / "expected.json").read_text())[kind]
    assert_allclose(model.scores(rows_for(model)), expected["scores"], rtol=1e-10)
    assert_allclose(model.classify(rows_for(model)).typicality, expected["typicality"], rtol=1e-8)
    assert model.predict(rows_for(model)).tolist() == expected["labels"]
    assert (model.moments is None) == (kind == "nearest")


@pytest.mark.parametrize("data", [(X, y), WIDE])
def test_the_file_holds_no_training_value(data, tmp_path):
    content = saved(quiet_fit(*data), tmp_path).read_bytes()
    assert not any(value.tobytes() in content for value in data[0].ravel())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = saved(MODELS["linear"], tmp_path)
    before = path.read_bytes()

    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        discrim.save(MODELS["diagonal"], path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_function_cannot_be_saved(tmp_path):
    with pytest.raises(DataError, match="function"):
        saved(discrim.from_templates(X[:2], lambda a, b: 0.0), tmp_path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda h, a: h.update(version=3), "version 3, from a newer"),
        (lambda h, a: h.update(format="other"), "not a discrim model"),
        (
            lambda h, a: a.update({"model.estimate.used": np.array([0, 1, 2, 99])}),
            "used: values out of range",
        ),
        (
            lambda h, a: a.update({"model.estimate.factors.matrices": np.ones((3, 9, 9))}),
            "matrices: wrong shape",
        ),
        (
            lambda h, a: a.update({"model.estimate.weights": np.array([0, np.nan, 0])}),
            "weights: values out of range",
        ),
        (lambda h, a: a.update({"model.policy.priors": np.array([print] * 3)}), "damaged"),
    ],
)
def test_a_changed_file_is_refused(change, words, tmp_path):
    with pytest.raises(DataError, match=words):
        discrim.load(rewritten(saved(MODELS["triangular"], tmp_path), change))


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", X=X)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match="not a discrim model"):
            discrim.load(path)


def test_an_array_that_claims_a_terabyte_is_not_allocated(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("header.npy", claim.getvalue())
    with pytest.raises(DataError, match="larger than the file"):
        discrim.load(tmp_path / "huge.npz")


@settings(max_examples=150)
@given(st.sampled_from(list(MODELS)), st.integers(0, 2**31), st.booleans())
def test_cut_or_flipped_bytes_never_change_an_answer(tmp_path, kind, seed, cut):
    model, rng = MODELS[kind], np.random.default_rng(seed)
    content = bytearray((path := saved(model, tmp_path)).read_bytes())
    at = rng.integers(len(content))
    content[at] ^= 1 << int(rng.integers(8))
    path.write_bytes(content[:at] if cut else content)
    with contextlib.suppress(DataError):
        assert_array_equal(
            discrim.load(path).scores(rows_for(model)), model.scores(rows_for(model))
        )
        assert not cut


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


@pytest.mark.usefixtures("backend")
@settings(max_examples=150)
@given(st.sampled_from(list(MODELS)), st.integers(0, 2**31))
def test_a_scrambled_header_gives_a_model_that_works_or_a_clear_error(tmp_path, kind, seed):
    rng = np.random.default_rng(seed)

    def scramble(header, arrays):
        places = list(_places(header))
        node, key = places[rng.integers(len(places))]
        choices = [
            None,
            -1,
            1e308,
            "",
            "Linear",
            "Diagonal",
            "cosine",
            [],
            {},
            [[1]],
            True,
            *arrays,
        ]
        node[key] = choices[rng.integers(len(choices))]

    with contextlib.suppress(DataError), np.errstate(all="ignore"):
        model = discrim.load(rewritten(saved(MODELS[kind], tmp_path), scramble))
        rows = np.tile(rows_for(model), (4, 1))
        assert str(model)
        assert (
            len(model.predict(rows))
            == len(model.classify(rows))
            == len(model.transform(rows))
            == 20
        )


@pytest.mark.parametrize("kind", MODELS)
def test_a_pickle_holds_the_model_file(kind, tmp_path):
    model, content = MODELS[kind], pickle.dumps(MODELS[kind])
    assert b'"format": "discrim model"' in content
    assert b"discrim.densities" not in content
    assert_array_equal(pickle.loads(content).scores(rows_for(model)), model.scores(rows_for(model)))


def test_pickles_of_earlier_releases_open():
    model, estimator = pickle.loads((FIXTURES / "2" / "lda.pickle").read_bytes())
    expected = discrim.fit(X, y, "lda").predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, rtol=1e-8)
    assert_allclose(estimator.predict_proba(X), expected, rtol=1e-8)


def test_a_pickle_carries_a_function_and_any_labels():
    model = discrim.from_templates(X[:2], math.dist, classes=[Fraction(1, 2), Fraction(2, 3)])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_any_damaged_byte_in_the_header_of_a_large_array_is_refused(tmp_path):
    # A large array is read in pieces, so its header is parsed before its checksum is known.
    model = quiet_fit(*blobs(60, 40), "qda")
    content = (path := saved(model, tmp_path)).read_bytes()
    start = content.index(b"{'descr'", content.index(b"factors.matrices.npy"))
    for at in range(start, content.index(b"}", start) + 1):
        path.write_bytes(content[:at] + b"[" + content[at + 1 :])
        with pytest.raises(DataError, match="damaged"):
            discrim.load(path)
