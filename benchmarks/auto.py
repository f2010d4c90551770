"""`auto` against a scikit-learn grid search over its own family: test error, honesty and time."""

import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

import discrim
from benchmarks.peers import grid_search
from benchmarks.timing import header, row, shown

REPEATS = 8


def real(load):
    X, y = load(return_X_y=True)
    return lambda seed: train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed)


def simulated(n, d, n_classes, correlation, unlike):
    """Classes whose covariances share a correlation, and differ by the amount `unlike`."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        shared = np.linalg.cholesky((1 - correlation) * np.eye(d) + correlation)
        roots = shared @ (np.eye(d) + unlike * rng.normal(size=(n_classes, d, d)) / d**0.5)
        means = 1.5 * rng.normal(size=(n_classes, d)) @ shared.T / d**0.5
        truth = discrim.from_gaussians(means, roots @ roots.mT)
        (X, y), (X_test, y_test) = truth.sample(n, rng), truth.sample(5000, rng)
        return X, X_test, y, y_test

    return draw


PROBLEMS = {
    "iris": real(datasets.load_iris),
    "wine": real(datasets.load_wine),
    "breast cancer": real(datasets.load_breast_cancer),
    "digits": real(datasets.load_digits),
    "60 × 40, independent": simulated(60, 40, 2, 0, 0),
    "200 × 20, correlated": simulated(200, 20, 3, 0.8, 0),
    "300 × 10, unlike": simulated(300, 10, 4, 0.5, 0.3),
    "2,000 × 30, unlike": simulated(2000, 30, 5, 0.3, 0.15),
    "50,000 × 16, unlike": simulated(50_000, 16, 4, 0.3, 0.15),
}


def judged(fit, X, X_test, y, y_test):
    """The test error, the error that the probabilities claim, and the time to fit."""
    start = time.perf_counter()
    model = fit(X, y)
    seconds = time.perf_counter() - start
    claimed = 1 - model.predict_proba(X_test).max(axis=1).mean()
    return np.mean(model.predict(X_test) != y_test), claimed, seconds


def main():
    warnings.simplefilter("ignore")
    header("Data", "auto errs", "claims", "grid errs", "claims", "auto", "grid", "Ratio")
    errors = []
    for name, draw in PROBLEMS.items():
        splits = [draw(seed) for seed in range(REPEATS)]
        ours = np.array([judged(discrim.fit, *split) for split in splits])
        theirs = np.array([judged(grid_search().fit, *split) for split in splits])
        rates = [*ours.mean(axis=0)[:2], *theirs.mean(axis=0)[:2]]
        times = np.median(ours[:, 2]), np.median(theirs[:, 2])
        row(name, *(f"{r:.1%}" for r in rates), *map(shown, times), f"{times[1] / times[0]:.0f}×")
        errors.append(rates)
    row("mean", *(f"{rate:.1%}" for rate in np.mean(errors, axis=0)), "", "", "")


if __name__ == "__main__":
    main()
