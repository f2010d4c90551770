"""The Gaussian estimators. Their parameters mean what `discrim.fit`'s options do."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from discrim.engine.forms import Linear, Metric
from discrim.engine.scoring import scores_of
from discrim.estimators.base import FromMoments, LinearRule, only_if
from discrim.estimators.checks import checked_rows, seed_of
from discrim.inputs.arrays import AnyArray, Array, is_dask
from discrim.inputs.errors import DataError
from discrim.inputs.sources import Source
from discrim.model.estimation import Shrinkage
from discrim.model.model import Model


def _is_gaussian(estimator: Any) -> bool:
    return getattr(estimator, "metric", "euclidean") in ("euclidean", "mahalanobis")


class _Bayes(FromMoments):
    @property
    def priors_(self) -> Array:
        """The prior of each class."""
        return self.model_.priors

    @property
    def covariance_(self) -> Array:
        """The covariance in use: one matrix if it is shared, else one for each class."""
        gaussians = self.model_.gaussians
        if gaussians is None:
            raise AttributeError("This metric has no covariance_.")
        if gaussians.shared:
            return gaussians.covariance()
        return np.stack([gaussians.covariance(k) for k in range(len(gaussians.means))])

    @only_if(_is_gaussian)
    def predict_proba(self, X: Any) -> AnyArray:
        """The posterior of each class."""
        return self._answer(Model.predict_proba, X, 0.0)

    @only_if(_is_gaussian)
    def predict_log_proba(self, X: Any) -> AnyArray:
        """The logarithm of each posterior."""
        return self._answer(Model.predict_log_proba, X, -np.inf)


class MinimumDistanceClassifier(LinearRule, _Bayes):
    """The nearest class mean, by "euclidean", "mahalanobis", "manhattan", "chebyshev", "cosine"
    or a function of two rows. Only the first two give probabilities."""

    def __init__(self, metric: Metric = "euclidean", *, unbiased: bool = True) -> None:
        self.metric = metric
        self.unbiased = unbiased

    def _method(self) -> tuple[str, dict[str, Any]]:
        return "minimum-distance", {"metric": self.metric, "unbiased": self.unbiased}


class NaiveBayes(_Bayes):
    """Gaussian classes whose features are independent."""

    def __init__(self, *, priors: Any = None, unbiased: bool = True) -> None:
        self.priors = priors
        self.unbiased = unbiased

    def _method(self) -> tuple[str, dict[str, Any]]:
        return "naive-bayes", {"unbiased": self.unbiased}


class LinearDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearRule, _Bayes):  # type: ignore[misc]
    """Gaussian classes with one covariance: "full", "diagonal" or "isotropic".

    `rank` limits the canonical axes that decide, and `n_components` only those that `transform`
    gives. A `threshold`, with a diagonal covariance, gives shrunken centroids.
    """

    def __init__(
        self,
        covariance: str = "full",
        *,
        shrinkage: Shrinkage | None = None,
        rank: int | None = None,
        n_components: int | None = None,
        threshold: float | None = None,
        priors: Any = None,
        unbiased: bool = True,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.rank = rank
        self.n_components = n_components
        self.threshold = threshold
        self.priors = priors
        self.unbiased = unbiased

    def _method(self) -> tuple[str, dict[str, Any]]:
        diagonal = "diagonal" if self.threshold is None else "shrunken-centroids"
        methods = {"full": "lda", "diagonal": diagonal, "isotropic": "isotropic"}
        if self.covariance not in list(methods):
            raise DataError(f"covariance must be {', '.join(methods)}, not {self.covariance!r}.")
        names = ("shrinkage", "rank", "threshold", "unbiased")
        return methods[self.covariance], {name: getattr(self, name) for name in names}

    def _fit(self, source: Source) -> Self:
        super()._fit(source)._check_components()
        return self

    @property
    def _n_features_out(self) -> int:
        self._check_components()
        most = len(self.model_.canonical.variances)
        return min(most, self.n_components or most)

    def _check_components(self) -> None:
        most = min(len(self.classes_) - 1, self.n_features_in_)
        if self.n_components is not None and self.n_components not in range(1, most + 1):
            raise DataError(f"n_components must be from 1 to {most}, not {self.n_components!r}.")

    @property
    def scalings_(self) -> Array:
        """The canonical axes, as columns."""
        return np.asarray(self.model_.canonical.axes)

    @property
    def explained_variance_ratio_(self) -> Array:
        """Each axis's share of the variance between classes."""
        variances = self.model_.gaussians.canonical.variances
        return np.asarray(variances[: self._n_features_out] / (variances.sum() or 1))

    def transform(self, X: Any) -> AnyArray:
        """The canonical scores."""
        return self.model_.transform(checked_rows(self, X, reset=False))[:, : self._n_features_out]

    def _linear(self) -> Linear:
        """The rule about the prior-weighted mean, as scikit-learn has it, if that is accurate."""
        rule, priors = super()._linear(), self.model_.priors
        if "about the mean" not in rule.layouts:
            common, offset = rule.weights @ priors, priors @ (self.model_.means - rule.center)
            moved = Linear(
                rule.center, rule.weights - common[:, None], rule.bias + offset @ common / 2
            )
            rule.layouts["about the mean"] = (
                moved if abs(rule.bias[priors > 0]).max() < 1e4 else rule
            )
        return rule.layouts["about the mean"]  # type: ignore[no-any-return]

    def _scores(self, model: Model, X: Any) -> AnyArray:
        if len(model.classes) == 2 or is_dask(X) or not isinstance(model.rule, Linear):
            return model.scores(X)
        return scores_of(self._linear(), model.rows(X))


class QuadraticDiscriminant(_Bayes):
    """Gaussian classes, each with its own covariance."""

    def __init__(
        self, *, shrinkage: Shrinkage | None = None, priors: Any = None, unbiased: bool = True
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased

    def _method(self) -> tuple[str, dict[str, Any]]:
        return "qda", {"shrinkage": self.shrinkage, "unbiased": self.unbiased}


class RegularizedDiscriminant(_Bayes):
    """Between QDA (pooling 0) and LDA (pooling 1). What is None is chosen by cross-validation."""

    def __init__(
        self,
        pooling: float | None = None,
        shrinkage: Shrinkage | None = None,
        *,
        priors: Any = None,
        unbiased: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased
        self.random_state = random_state

    def _tunes(self) -> bool:
        return self.pooling is None or self.shrinkage is None

    def _method(self) -> tuple[str, dict[str, Any]]:
        seed = seed_of(self.random_state) if self._tunes() else None
        options = {"pooling": self.pooling, "shrinkage": self.shrinkage, "seed": seed}
        return "rda", {**options, "unbiased": self.unbiased}


class AutoDiscriminant(_Bayes):
    """The Gaussian method and settings that cross-validate best. See `model_.ranking`."""

    def __init__(self, *, priors: Any = None, unbiased: bool = True, random_state: Any = 0) -> None:
        self.priors = priors
        self.unbiased = unbiased
        self.random_state = random_state

    def _tunes(self) -> bool:
        return True

    def _method(self) -> tuple[str, dict[str, Any]]:
        return "auto", {"unbiased": self.unbiased, "seed": seed_of(self.random_state)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose and fit. Rows of one group stay together in the folds."""
        return self._fit(self._source(X, y, sample_weight, groups, reset=True))
