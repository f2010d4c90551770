"""The data that is timed, and the peers that do the same jobs."""

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

#: Rows, features, classes and dtype.
SHAPES = {
    "pixels": (2_000_000, 8, 8, "float32"),
    "table": (1_000_000, 32, 10, "float64"),
    "embeddings": (100_000, 384, 100, "float32"),
}

#: For each method, scikit-learn's estimator with each of its solvers.
SCIKIT_LEARN = {
    "minimum-distance": [NearestCentroid()],
    "lda": [LinearDiscriminantAnalysis(solver=solver) for solver in ("lsqr", "eigen", "svd")],
    "qda": [QuadraticDiscriminantAnalysis(solver=solver) for solver in ("eigen", "svd")],
    "naive-bayes": [GaussianNB()],
    "least-squares": [RidgeClassifier(alpha=0, solver="cholesky")],
}


def grid_search():
    """Shrunk LDA, regularized QDA and naive Bayes: 19 candidates in 5 folds."""
    amounts = [0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9]
    grid = [
        {"model": [LinearDiscriminantAnalysis(solver="lsqr")], "model__shrinkage": amounts},
        {"model": [QuadraticDiscriminantAnalysis()], "model__reg_param": amounts},
        {"model": [GaussianNB()]},
    ]
    return GridSearchCV(Pipeline([("scale", StandardScaler()), ("model", GaussianNB())]), grid)


class MixturePerClass(ClassifierMixin, BaseEstimator):
    """Mixture discriminant analysis, as a user of scikit-learn writes it."""

    def __init__(self, components):
        self.components = components

    def fit(self, X, y):
        X, y = np.asarray(X), np.asarray(y)
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        mixture = GaussianMixture(self.components, random_state=0)
        self.mixtures_ = [clone(mixture).fit(X[y == k]) for k in self.classes_]
        return self

    def decision_function(self, X):
        densities = [mixture.score_samples(np.asarray(X)) for mixture in self.mixtures_]
        return np.transpose(densities) + np.log(self.counts_)

    def predict(self, X):
        return self.classes_[self.decision_function(X).argmax(axis=1)]

    def predict_proba(self, X):
        return softmax(self.decision_function(X), axis=1)

    def predict_log_proba(self, X):
        return log_softmax(self.decision_function(X), axis=1)


def overlapping(n, d, n_classes, dtype, seed=0):
    """Shuffled Gaussian classes, about three deviations apart, so many rows are close calls."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % n_classes)
    X = rng.standard_normal((n, d), np.float32)
    X += (2 / d**0.5 * rng.standard_normal((n_classes, d), np.float32))[y]
    if np.dtype(dtype).kind in "iu":
        X = np.clip(20 * X + 128, 0, 255)
    return X.astype(dtype, copy=False), y


def linear_predictors(estimator, X):
    """Other ways to apply a fitted linear scikit-learn estimator, with no checks on X."""
    import faiss
    import onnxruntime
    from skl2onnx import to_onnx

    single, weights = X.astype(np.float32), estimator.coef_.T.astype(X.dtype)
    graph = to_onnx(estimator, single[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    bias = estimator.intercept_.astype(X.dtype)
    index = faiss.IndexFlatIP(X.shape[1] + 1)
    index.add(np.column_stack([estimator.coef_, estimator.intercept_]).astype(np.float32))
    extended = np.column_stack([single, np.ones(len(X), np.float32)])
    return {
        "NumPy": lambda: (X @ weights + bias).argmax(axis=1),
        "ONNX Runtime": lambda: session.run(["label"], {"X": single})[0],
        "faiss": lambda: index.search(extended, 1)[1][:, 0],
    }
