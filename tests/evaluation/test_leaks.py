"""Copies of a row, and rows of one group, are held out together and count as evidence once."""

import numpy as np
import pytest

import discrim

from support import blobs, proc, quiet_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DataWarning")


@pytest.mark.parametrize(
    ("method", "options"),
    [("lda", {}), ("qda", {}), ("naive-bayes", {}), ("lda", {"shrinkage": 0.3})],
)
def test_a_row_is_left_out_with_its_copies(method, options):
    X, y = blobs(10, 3, apart=0.5)
    source = np.random.default_rng(0).permutation(np.arange(30).repeat(1 + np.arange(30) % 3))
    X, y = X[source], y[source]
    result = discrim.leave_one_out(X, y, method, **options)
    for i in range(0, 60, 7):
        others = source != source[i]
        model = quiet_fit(X[others], y[others], method, priors=np.bincount(y), **options)
        np.testing.assert_allclose(result.posterior[i], model.predict_proba(X[[i]])[0], atol=1e-9)


@pytest.mark.parametrize("evaluate", [discrim.leave_one_out, discrim.cross_validate])
@pytest.mark.parametrize("method", ["lda", "perceptron"])
@pytest.mark.parametrize("decimals", [0, 9])
def test_repeated_noise_is_chance_with_the_interval_of_its_distinct_rows(
    evaluate, method, decimals
):
    X, y = np.random.default_rng(0).normal(size=(40, 30)).round(decimals), np.arange(40) % 2
    result = evaluate(X.repeat(5, axis=0), y.repeat(5), method)
    assert result.interval[0] < 0.5
    assert np.ptp(result.interval) > 0.27  # 40 rows give 0.3, and 200 would give 0.14.
    assert method == "perceptron" or np.ptp(result.auc_interval) > 0.3


@pytest.mark.parametrize(("columns", "name"), [([0, 1], "sepal_errors"), ([2, 3], "petal_errors")])
def test_chance_ties_leave_the_result_of_mass(columns, name):
    X, y, _ = table("iris")
    result = discrim.leave_one_out(X[:, columns], y, "lda")
    assert (result.scheme, len(result.misclassified)) == ("leave-one-out", proc()["iris"][name])


def test_the_groups_of_a_table_are_left_out_whole(tmp_path):
    (X, y), groups = blobs(12, 2, apart=0.5), np.arange(36) % 6
    lines = [f"{a},{b},{k},g{group}" for (a, b), k, group in zip(X, y, groups, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,y,site", *lines]))
    result = discrim.leave_one_out(
        discrim.read_table(tmp_path / "t.csv", "y", groups="site"), "lda"
    )
    assert result.scheme == "leave-one-group-out"
    for held in groups == np.arange(6)[:, None]:
        model = discrim.fit(X[~held], y[~held], "lda", priors="equal")
        np.testing.assert_allclose(result.posterior[held], model.predict_proba(X[held]), atol=1e-9)


def test_one_group_cannot_be_left_out():
    with pytest.raises(discrim.DataError, match="one group"):
        discrim.leave_one_out(*blobs(), "lda", groups=np.zeros(300))
