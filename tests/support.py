"""Data and a naive float64 oracle, shared by the tests."""

import csv
import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import discrim

ROOT = Path(__file__).parents[1]
#: Real tables and scenes that are not ours to distribute. Tests that need them skip without them.
DATA = ROOT.parent / "shared" / "data"

GAUSSIAN = ["isotropic", "diagonal", "naive-bayes", "lda", "qda"]


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference file {name} is not beside this checkout")
    return DATA / name


def table(name):
    """X, y and the feature names of an all-numeric reference table."""
    if name in ("iris", "wine"):
        from sklearn import datasets

        bundled = getattr(datasets, f"load_{name}")()
        return bundled.data, bundled.target_names[bundled.target], bundled.feature_names
    with data_file(f"tables/{name}.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    cells = np.array(rows)
    return cells[:, :-1].astype(float), cells[:, -1], header[:-1]


def mass(name):
    """What R MASS answers for a reference table."""
    return json.loads(data_file(f"mass/{name}.json").read_text())


def blobs(n=100, d=4, n_classes=3, seed=0, apart=1.5):
    """n rows of each class, shuffled. Each class has its own correlated covariance."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(n_classes), n))
    mixing = np.eye(d) + 0.5 * rng.normal(size=(n_classes, d, d)) / np.sqrt(d)
    X = apart * rng.normal(size=(n_classes, d))[y]
    for k in range(n_classes):
        X[y == k] += rng.normal(size=(n, d)) @ mixing[k]
    return X, y


def quiet_fit(*arguments, **options):
    """Fit, for tests in which the warnings are beside the point."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", discrim.DataWarning)
        return discrim.fit(*arguments, **options)


def oracle_gaussians(X, y, method, pooling=None, shrinkage=0.0):
    """Means, covariances and priors, straight from their definitions."""
    groups = [np.asarray(X, float)[y == label] for label in np.unique(y)]
    own = np.array([np.atleast_2d(np.cov(rows.T)) for rows in groups])
    dof = np.array([len(rows) - 1 for rows in groups])
    pooling = float(method not in ("qda", "naive-bayes")) if pooling is None else pooling
    covariances = (1 - pooling) * own + pooling * np.average(own, axis=0, weights=dof)
    shrinkage = 1 if method in ("isotropic", "diagonal", "naive-bayes") else shrinkage
    identity = np.eye(own.shape[1])
    covariances = (1 - shrinkage) * covariances + shrinkage * covariances * identity
    if method == "isotropic":
        covariances = np.array([np.diag(c).mean() * identity for c in covariances])
    return np.array([rows.mean(axis=0) for rows in groups]), covariances, (dof + 1) / len(y)


def oracle_log_joint(X, means, covariances, priors):
    """ln p(x | k) + ln P_k, for each row and class."""
    columns = []
    for mean, covariance, prior in zip(means, covariances, priors, strict=True):
        offsets = np.asarray(X, float) - mean
        squares = (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)
        columns.append(
            np.log(prior) - 0.5 * (squares + np.linalg.slogdet(2 * np.pi * covariance)[1])
        )
    return np.column_stack(columns)


def oracle_posterior(X, y, method, new=None, **options):
    """The posteriors of the rows `new`, or of X itself."""
    joint = oracle_log_joint(X if new is None else new, *oracle_gaussians(X, y, method, **options))
    odds = np.exp(joint - joint.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def cancer():
    """The part of scikit-learn's breast cancer data that `reference/proc.R` uses."""
    from sklearn.datasets import load_breast_cancer

    bundled = load_breast_cancer()
    return bundled.data[:, [1, 4, 8, 10]], bundled.target_names[bundled.target]


def proc():
    """What R's pROC and MASS answer, as `reference/proc.R` recorded it."""
    return json.loads((ROOT / "tests" / "reference" / "proc.json").read_text("utf-8"))
