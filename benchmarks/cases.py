"""Cases drawn at random: a method, a shape, a dtype, a container and a kind of label."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array
from sklearn.covariance import MinCovDet
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Perceptron, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

import discrim
from benchmarks.peers import MixturePerClass, grid_search, overlapping


class Job(NamedTuple):
    """One classifier, as our estimator and as scikit-learn's with its fastest solver."""

    ours: object
    theirs: object
    #: Roughly what the peer spends on one row, feature and class, given the number of features.
    cost: object = lambda d: 0.02
    takes: tuple = ()
    #: The calls whose answers must match the peer's. Some rules differ from it by design.
    agrees: tuple = ("predict", "predict_proba", "float32 predict_proba", "distances")
    #: The most rows, features and classes that the peer can fit in a few seconds.
    most: tuple = (1e7, 5000, 5000)
    #: Whether the peer needs enough rows for a covariance in each class.
    per_class: bool = False
    #: The arguments of `discrim.fit`, where a fitted model's settings are what tuning chose.
    tuned: dict | None = None


JOBS = {
    "minimum-distance": Job(
        discrim.MinimumDistanceClassifier(),
        NearestCentroid(),
        takes=("sparse",),
        agrees=("predict", "distances"),
    ),
    **{
        metric: Job(discrim.MinimumDistanceClassifier(metric), NearestCentroid(), lambda d: 0.5)
        for metric in ("manhattan", "chebyshev", "cosine")
    },
    "shrunken-centroids": Job(
        discrim.LinearDiscriminant("diagonal", threshold=0.5),
        NearestCentroid(shrink_threshold=0.5, priors="empirical"),
        lambda d: 1,
        agrees=(),
    ),
    "naive-bayes": Job(discrim.NaiveBayes(unbiased=False), GaussianNB(), lambda d: 1, ("weights",)),
    "lda": Job(discrim.LinearDiscriminant(unbiased=False), LinearDiscriminantAnalysis("eigen")),
    "shrunk lda": Job(
        discrim.LinearDiscriminant(shrinkage="auto"),
        LinearDiscriminantAnalysis("eigen", "auto"),
        agrees=(),
    ),
    "qda": Job(
        discrim.QuadraticDiscriminant(unbiased=False),
        QuadraticDiscriminantAnalysis(solver="eigen"),
        lambda d: d / 20 + 1,
        per_class=True,
    ),
    "robust qda": Job(
        discrim.QuadraticDiscriminant(robust=True),
        QuadraticDiscriminantAnalysis(solver="eigen", covariance_estimator=MinCovDet()),
        agrees=(),
        most=(10_000, 20, 6),
        per_class=True,
    ),
    "auto": Job(
        discrim.AutoDiscriminant(),
        grid_search(),
        agrees=(),
        most=(30_000, 50, 10),
        per_class=True,
        tuned={"method": "auto"},
    ),
    "mixture": Job(
        discrim.MixtureDiscriminant(3),
        MixturePerClass(3),
        agrees=(),
        most=(100_000, 30, 10),
        per_class=True,
        tuned={"method": "mixture", "components": 3},
    ),
    "flexible": Job(
        discrim.FlexibleDiscriminant(),
        RandomForestClassifier(200, n_jobs=-1),
        agrees=(),
        most=(10_000, 50, 30),
        tuned={"method": "flexible"},
    ),
    "least-squares": Job(
        discrim.LeastSquaresClassifier(), RidgeClassifier(0, solver="cholesky"), takes=("weights",)
    ),
    "perceptron": Job(
        discrim.Perceptron(max_epochs=3),
        Perceptron(max_iter=3, tol=None, n_jobs=-1),
        lambda d: 2 + 100 / d,
        ("sparse",),
        agrees=(),
    ),
}
CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "pandas": lambda X: pd.concat({f"x{j}": pd.Series(c) for j, c in enumerate(X.T)}, axis=1),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "sparse": lambda X: csr_array(np.where(np.quantile(X[:1000], 0.9) < X, X, 0)),
}
LABELS = {
    "whole": lambda y: y,
    "text": lambda y: np.array([f"class {k}" for k in range(y.max() + 1)])[y],
    "series": lambda y: pd.Series(LABELS["text"](y)),
}


class Case(NamedTuple):
    """What is fitted, through which interface, and how many rows it is then asked about."""

    job: str
    n: int
    d: int
    n_classes: int
    dtype: str
    container: str
    labels: str
    weighted: bool
    interface: str
    asked: int

    def __str__(self):
        return (
            f"{self.job} {self.interface}, {self.n:,} ({self.asked:,}) × {self.d:,}, "
            f"{self.n_classes:,} classes, {self.dtype}, {self.container}, {self.labels}"
            + (", weights" if self.weighted else "")
        )

    def data(self):
        """The rows, their labels, keywords for `fit`, and the rows that are asked about."""
        X, y = overlapping(self.n, self.d, self.n_classes, self.dtype)
        weights = np.random.default_rng(0).uniform(0.5, 2, self.n)
        rows = CONTAINERS[self.container](X)
        asked = rows if self.asked == self.n else CONTAINERS[self.container](X[: self.asked])
        extra = {"sample_weight": weights} if self.weighted else {}
        return rows, LABELS[self.labels](y), extra, asked


def log_uniform(rng, low, high):
    """A whole number, as likely to lie in any decade as in another."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw(rng):
    """A case that scikit-learn can do within a few seconds."""

    def one_of(options):
        return str(rng.choice(list(options)))

    name = one_of(JOBS)
    job = JOBS[name]
    while True:
        n, d, n_classes = (
            log_uniform(rng, *ends) for ends in zip((20, 1, 2), job.most, strict=True)
        )
        enough = n > n_classes * (2 * d + 2 if job.per_class else 4)
        if "lda" in name or name == "least-squares":
            enough &= n > 2 * d + n_classes and n * d * d * n_classes**0.5 < 2e11
        if enough and n * (d + n_classes) < 6e7 and n * d * n_classes * job.cost(d) < 5e8:
            break
    return Case(
        name,
        n,
        d,
        n_classes,
        one_of(("float32", "float64", "uint8")),
        one_of(c for c in CONTAINERS if c != "sparse" or (c in job.takes and d > 30)),
        one_of(LABELS),
        "weights" in job.takes and rng.random() < 0.5,
        one_of(("estimator", "Model")),
        n if rng.random() < 0.7 else log_uniform(rng, 1, n),
    )
