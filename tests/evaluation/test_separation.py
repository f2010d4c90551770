"""Separability, against its formulas on plain covariance matrices."""

import numpy as np
import pytest

import discrim

from support import blobs, oracle_gaussians


def test_two_classes_with_one_covariance():
    found = discrim.separability(discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]]))
    assert found[0, 1][2:] == pytest.approx((1, 1.264241117657, 8, 1.264241117657, 0.183939720586))
    assert found.bound[0, 1] == pytest.approx(0.183939720586)
    assert found.jeffries_matusita == pytest.approx(1.264241117657 * (1 - np.eye(2)))
    assert "0 / 1" in repr(found)


@pytest.mark.parametrize(
    ("method", "d", "options"),
    [("lda", 4, {}), ("qda", 4, {}), ("naive-bayes", 4, {}), ("qda", 60, {"shrinkage": 0.3})],
)
def test_every_kind_of_covariance_follows_the_formulas(method, d, options):
    X, y = blobs(12, d, 4, apart=0.5)
    means, covariances, _ = oracle_gaussians(X, y, method, **options)
    pairs = list(discrim.separability(discrim.fit(X, y, method, **options)))
    assert len(pairs) == 6
    assert pairs == sorted(pairs, key=lambda pair: pair.bhattacharyya)
    for pair in pairs:
        gap, (A, B) = means[pair.a] - means[pair.b], covariances[[pair.a, pair.b]]
        logs, (P, Q, M) = (
            np.linalg.slogdet([A, B, (A + B) / 2])[1],
            np.linalg.inv([A, B, (A + B) / 2]),
        )
        assert pair.bhattacharyya == pytest.approx(gap @ M @ gap / 8 + logs @ [-0.25, -0.25, 0.5])
        assert pair.divergence == pytest.approx(
            (np.trace((A - B) @ (Q - P)) + gap @ (P + Q) @ gap) / 2
        )


def test_the_bound_follows_the_priors():
    model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]], [0.8, 0.2], ["b", "a"])
    assert discrim.separability(model)["a", "b"].bound == pytest.approx(0.4 / np.e)


def test_a_rule_without_gaussians_is_refused():
    with pytest.raises(discrim.DataError, match="no separability"):
        discrim.separability(discrim.fit(*blobs(), "least-squares"))
