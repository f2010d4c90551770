"""Incomplete rows against complete ones, and robust fits and mixtures against scikit-learn's."""

import argparse

import numpy as np
from sklearn.covariance import MinCovDet
from sklearn.mixture import GaussianMixture

import discrim
from benchmarks.timing import best_times, header, ratio, row, shown

N_CLASSES = 5


def clusters(n, d, per_class):
    """Classes that each have some Gaussian clusters, of shapes of their own."""
    rng, count = np.random.default_rng(0), N_CLASSES * per_class
    roots = np.eye(d) + 0.3 * rng.normal(size=(count, d, d)) / d**0.5
    truth = discrim.from_gaussians(6 * rng.normal(size=(count, d)) / d**0.5, roots @ roots.mT)
    X, cluster = truth.sample(n, rng)
    return X, cluster % N_CLASSES


def incomplete_rows(n):
    X, y = clusters(n, 200, 1)
    holes = np.where(np.random.default_rng(1).random(X.shape) < 0.02, np.nan, X)
    header(f"{n:,} × 200, 2% missing", "Incomplete rows", "Complete rows", "Cost")
    for method in ("lda", "qda"):
        model = discrim.fit(X, y, method, missing="use")
        for call in (model.predict, model.predict_proba, model.classify):
            times = best_times(lambda c=call: c(holes), lambda c=call: c(X))
            row(f"{method}: {call.__name__}", *map(shown, times), ratio(times[0] / times[1]))


def robust(n):
    X, y = clusters(n, 16, 1)
    X[::10] *= 10
    times = best_times(
        lambda: discrim.fit(X, y, "qda", robust=True),
        lambda: [MinCovDet(random_state=0).fit(X[y == k]) for k in range(N_CLASSES)],
    )
    header(f"{n:,} × 16, a tenth outliers", "robust=True", "MinCovDet", "Ratio")
    row("qda: fit", *map(shown, times), ratio(times[1] / times[0]))


def mixture(n):
    X, y = clusters(n, 16, 4)
    model = discrim.fit(X, y, "mixture", components=4)
    peers = [GaussianMixture(4, random_state=0) for _ in range(N_CLASSES)]
    fits = best_times(
        lambda: discrim.fit(X, y, "mixture", components=4),
        lambda: [peer.fit(X[y == k]) for k, peer in enumerate(peers)],
    )
    predictions = best_times(
        lambda: model.predict(X), lambda: np.argmax([peer.score_samples(X) for peer in peers], 0)
    )
    header(f"{n:,} × 16, 4 components", "mixture", "GaussianMixture", "Ratio")
    for name, (ours, theirs) in (("fit", fits), ("predict", predictions)):
        row(name, shown(ours), shown(theirs), ratio(theirs / ours))
    likelihoods = [
        (
            model.with_priors(np.eye(N_CLASSES)[k]).log_density(X[y == k]).mean(),
            peer.score(X[y == k]),
        )
        for k, peer in enumerate(peers)
    ]
    row("mean log likelihood", *(f"{value:.4f}" for value in np.mean(likelihoods, axis=0)), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    n = parser.parse_args().rows
    incomplete_rows(n)
    robust(n)
    mixture(3 * n)


if __name__ == "__main__":
    main()
