"""The tabulated tail against SciPy's distributions, and the search for the greatest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from discrim.densities.hotelling import Hotelling
from discrim.densities.typicality import DistanceCalibration, DistanceDistribution


@pytest.mark.parametrize("spare", [0, 1, 7, 300, 1e6, np.inf])
@pytest.mark.parametrize("r", [1, 2, 3, 8, 101, 2000])
def test_many_values_get_the_tail_of_the_f_distribution(r, spare):
    dof, rng = r + spare, np.random.default_rng(r)
    squares = np.r_[0, np.inf, r * 10 ** rng.uniform(-6, 5, 2000), rng.chisquare(r, 2000)]
    if np.isinf(dof):
        expected = stats.chi2.sf(squares, r)
    else:
        expected = stats.f.sf(squares * (spare + 1) / (dof * r), r, spare + 1)
    assert_allclose(Hotelling(r, dof)(squares), expected, rtol=2e-10, atol=1e-300)


@pytest.mark.parametrize("n", [1, 900])
@pytest.mark.parametrize("calibrated", [False, True])
def test_the_greatest_typicality_is_the_greatest_of_all(calibrated, n):
    rng = np.random.default_rng(n)
    members = [np.array(group) for group in ([3, 0], [1], [4, 2, 5])]
    tails = DistanceDistribution(
        members, [Hotelling(4, dof) for dof in (4, 30, 900)], rng.uniform(0.5, 1, 6)
    )
    if calibrated:
        owners = rng.choice(6, 1000, p=[0.4, 0.3, 0.2, 0.04, 0.04, 0.02])
        tails = DistanceCalibration(rng.chisquare(4, 1000) * 3.0**owners, owners).distribution(6)
    squares = 10 ** rng.uniform(-5, 9, (n, 1)) * rng.lognormal(size=(n, 6))
    squares[::7, 1], squares[::5, 2] = 0, np.inf
    assert_array_equal(tails.greatest_p_value(squares), tails.p_values(squares).max(axis=1))
