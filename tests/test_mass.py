"""LDA and QDA against R's MASS package, whose answers `reference/mass.R` recorded."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import discrim
from discrim.evaluation.statistics import canonical_analysis

from support import ROOT, table

MASS = json.loads((ROOT / "tests" / "reference" / "mass.json").read_text("utf-8"))
pytestmark = pytest.mark.parametrize("name", ["iris", "wine"])


def assert_matches(posterior, y, expected):
    """Each posterior agrees to nine digits, however small it is, and the errors are the same."""
    assert_allclose(posterior[expected["rows"]], expected["posterior"], rtol=1e-9)
    predicted = np.unique(y)[posterior.argmax(axis=1)]
    assert np.flatnonzero(predicted != y).tolist() == expected["misclassified"]


def test_the_data_is_the_copy_that_r_used(name):
    # A widely copied version of iris differs from Fisher's paper in two rows.
    assert_allclose(table(name)[0].sum(axis=0), MASS[name]["column_sums"], rtol=1e-12)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_posteriors(name, method):
    X, y, _ = table(name)
    model, expected = discrim.fit(X, y, method), MASS[name][method]["training"]
    assert_matches(model.predict_proba(X), y, expected)
    assert np.flatnonzero(model.predict(X) != y).tolist() == expected["misclassified"]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("method", ["lda", "qda"])
def test_leave_one_out(name, method):
    X, y, _ = table(name)
    posterior = discrim.leave_one_out(X, y, method).posterior
    assert_matches(posterior, y, MASS[name][method]["leave_one_out"])


def test_canonical_axes(name):
    X, y, _ = table(name)
    axes, expected = discrim.fit(X, y, "lda").canonical.axes, np.array(MASS[name]["scaling"])
    signs = np.sign((axes * expected).sum(axis=0))  # The direction of each axis is arbitrary.
    assert_allclose(axes * signs, expected, rtol=1e-9)


def test_wilks_lambda(name):
    X, y, _ = table(name)
    value, F, dof, p = canonical_analysis(discrim.Moments.of(X, y)).overall
    assert_allclose([value, F, *dof, p], MASS[name]["wilks"], rtol=1e-9)
