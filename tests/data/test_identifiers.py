"""A frame's identifiers stay out of a fit, as a file's do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import discrim
from discrim import DataWarning

N = 240
RNG = np.random.default_rng(0)
Y = RNG.permutation(N) % 2
NOISE = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["x", "z"])
RING = 1000 * (Y + 1) + RNG.permutation(N)
SUBJECT = 2 * RNG.integers(15, size=N) + Y


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ring", RING),
        ("id", 7 * RING),
        ("patient", SUBJECT),
        ("patient", pd.Categorical(SUBJECT.astype(str))),
        ("nest", [f"n{number}" for number in SUBJECT]),
    ],
)
def test_an_identifier_does_not_give_the_class_away(container, name, cells, tmp_path):
    frame = container(NOISE.assign(**{name: cells}))
    with pytest.warns(DataWarning, match=f"column '{name}'"):
        assert discrim.cross_validate(frame, Y, "lda").accuracy < 0.62
    with pytest.warns(DataWarning, match=f"column '{name}'"):
        model = discrim.fit(frame, Y, "lda")
    NOISE.assign(**{name: cells, "kind": Y}).to_csv(tmp_path / "t.csv", index=False)
    assert model.features == discrim.read_table(tmp_path / "t.csv", "kind").features == ("x", "z")
    assert (model.predict(frame) == model.predict(NOISE)).all()


def test_the_rows_of_a_subject_share_a_fold():
    with pytest.warns(DataWarning, match="'patient' as the groups"):
        found = discrim.cross_validate(NOISE.assign(patient=SUBJECT), Y, "lda")
    expected = discrim.cross_validate(NOISE, Y, "lda", groups=SUBJECT)
    np.testing.assert_allclose(found.posterior, expected.posterior)


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("ring", RING.astype(float), {}),
        ("income", RNG.normal(5e4 + 6e4 * Y, 5e3).astype(int), {}),
        ("age", RNG.integers(20, 40, N) + 30 * Y, {}),
        ("patient", RNG.integers(20, size=N), {"categorical": ["patient"]}),
    ],
)
def test_measurements_and_named_categories_are_kept(name, cells, options):
    assert name in discrim.fit(NOISE.assign(**{name: cells}), Y, "lda", **options).features


def test_weights_do_not_make_an_identifier_repeat():
    frame = NOISE.assign(tag=[f"t{i}" for i in range(N)])
    with pytest.warns(DataWarning, match="'tag': mostly unique"):
        assert discrim.fit(frame, Y, "lda", sample_weight=np.full(N, 3)).features == ("x", "z")


def test_a_position_in_categorical_counts_the_identifier_too():
    frame = NOISE.assign(ring=RING, code=RNG.integers(3, size=N))
    with pytest.warns(DataWarning, match="column 'ring'"):
        inputs = discrim.fit(frame, Y, "lda", categorical=[3]).inputs
    assert (inputs.features, inputs.levels) == (("x", "z", "code"), (None, None, ("0", "1", "2")))
