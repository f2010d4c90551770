"""Every call on cases drawn at random, beside its peer, to find the worst ratios.

Run it as `python -m benchmarks.sweep [SEED] [COUNT]`.
"""

import sys
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.special import chdtrc
from sklearn.base import clone
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin

import discrim
from benchmarks.cases import JOBS, draw
from benchmarks.timing import best_times, header, ratio, row, save, shown

METRICS = {"minimum-distance": "euclidean"} | {m: m for m in ("manhattan", "chebyshev", "cosine")}


def peer_classify(peer, X):
    """What `classify` gives, from one pass of a quadratic rule's scores and a χ² tail."""
    scores = peer._decision_function(X)
    best, top = scores.argmax(axis=1), scores.max(axis=1)
    posterior = 1 / np.exp(scores - top[:, None]).sum(axis=1)
    return peer.classes_[best], posterior, chdtrc(X.shape[1], np.abs(2 * top))


def peer_classify_linear(peer, X):
    """The same for lda, with the distance from the chosen class."""
    posterior = peer.predict_proba(X)
    best = posterior.argmax(axis=1)
    root = np.linalg.inv(np.linalg.cholesky(peer.covariance_)).T
    white = (np.asarray(X) - peer.means_[best]) @ root
    return peer.classes_[best], posterior.max(axis=1), chdtrc(X.shape[1], np.vecdot(white, white))


def calls(case, estimator, peer):
    """For each call on rows, ours and the peer's."""
    model = estimator.model_
    ours = estimator if case.interface == "estimator" else model
    found = {"predict": (ours.predict, peer.predict)}
    if case.job in METRICS:
        nearest = {"Y": model.means.astype(peer.centroids_.dtype), "metric": METRICS[case.job]}
        found["distances"] = model.distances, partial(pairwise_distances, **nearest)
        if case.job != "minimum-distance":
            argmin = partial(pairwise_distances_argmin, **nearest)
            found["predict"] = ours.predict, lambda X: peer.classes_[argmin(X)]
    if not model.classifier.has("probabilities"):
        if case.job not in METRICS:
            scores = estimator.decision_function if ours is estimator else model.scores
            found["scores"] = scores, peer.decision_function
        return found
    found["predict_proba"] = ours.predict_proba, peer.predict_proba
    found["predict_log_proba"] = ours.predict_log_proba, peer.predict_log_proba
    if case.dtype == "float32" and ours is model:
        found["float32 predict_proba"] = (
            partial(model.predict_proba, dtype="float32"),
            peer.predict_proba,
        )
    if "lda" in case.job:
        found["transform"] = ours.transform, peer.transform
    if case.job in ("lda", "qda"):
        theirs = peer_classify if case.job == "qda" else peer_classify_linear
        found["classify"] = model.classify, partial(theirs, peer)
    return found


def agree(calls):
    """Whether both sides answer alike in nearly all rows. Peers round differently."""
    if calls is None:
        return True
    ours, theirs = (np.asarray(call()) for call in calls)
    same = np.isclose(ours, theirs, 1e-2, 1e-2).all(axis=1) if ours.ndim == 2 else ours == theirs
    return np.count_nonzero(~same) <= 1 + 0.02 * len(ours)


def compare(case):
    """Print a case's row. Gives the times of each call: ours and the peer's."""
    X, y, extra, asked = case.data()
    estimator, peer = clone(JOBS[case.job].ours), clone(JOBS[case.job].theirs)
    fit, peer_fit = partial(estimator.fit, X, y, **extra), partial(peer.fit, X, y, **extra)
    settings = fit().model_.settings
    peer_fit()
    if case.interface == "Model":
        arguments = JOBS[case.job].tuned or {"method": settings.method, **settings.options}
        fit = partial(discrim.fit, X, y, **arguments, **extra)
    pairs = {"fit": (fit, peer_fit)} | {
        name: (partial(ours, asked), partial(theirs, asked))
        for name, (ours, theirs) in calls(case, estimator, peer).items()
    }
    euclidean = METRICS.get(case.job, "euclidean") == "euclidean"
    if case.interface == "estimator" and case.asked == case.n and euclidean:
        pairs["score"] = partial(estimator.score, X, y), partial(peer.score, X, y)
    if differing := [name for name in JOBS[case.job].agrees if not agree(pairs.get(name))]:
        row(case, f"not timed: the answers of {', '.join(differing)} differ")
        return {}
    times = {name: best_times(*pair, seconds=0.1, most=4) for name, pair in pairs.items()}
    row(case, ", ".join(f"{name} {ratio(b / a)} ({shown(a)})" for name, (a, b) in times.items()))
    return times


def summarize(ratios):
    """Print the distribution of the ratios of each call."""
    header("Call", "Cases", "Least", "Median", "Below 2×", "Below 1×")
    for name, values in (ratios | {"all": np.concatenate(list(ratios.values()))}).items():
        summary = (ratio(statistic(values)) for statistic in (np.min, np.median))
        row(name, len(values), *summary, *(np.less(values, bar).sum() for bar in (2, 1)))


def main(seed=0, count=40):
    warnings.simplefilter("ignore")
    rng, ratios = np.random.default_rng(int(seed)), defaultdict(list)
    header("Method, rows (rows asked about) × features", "Times faster than the peer (our time)")
    for _ in range(int(count)):
        for name, (ours, theirs) in compare(draw(rng)).items():
            ratios[name].append(theirs / ours)
    summarize(ratios)
    rounded = {name: [float(f"{value:.3g}") for value in values] for name, values in ratios.items()}
    save("sweep", {"seed": int(seed), "count": int(count), "ratios": rounded})


if __name__ == "__main__":
    main(*sys.argv[1:])
