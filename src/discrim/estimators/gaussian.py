"""The Gaussian estimators. Their parameters mean what `discrim.fit`'s options do."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from discrim.backends.scoring import compute_scores
from discrim.covariance.estimation import Shrinkage
from discrim.data.sources import Source
from discrim.densities.base import Estimate
from discrim.errors import DataError
from discrim.estimators.base import FromMoments, LinearCoefficients, only_if
from discrim.estimators.checks import checked_rows
from discrim.model.model import Model
from discrim.model.policy import DecisionPolicy
from discrim.registry import METHODS
from discrim.rules.base import LinearRule
from discrim.rules.nearest import Metric
from discrim.util.arrays import AnyArray, Array, is_dask


def _has_probabilities(estimator: Any) -> bool:
    options = {"metric": getattr(estimator, "metric", None) or "euclidean"}
    spec = METHODS[estimator._method_name]
    return bool(spec.variant(options).get("has_probabilities", spec.has_probabilities))


class _Bayes(FromMoments):
    @property
    def priors_(self) -> Array:
        """The prior of each class."""
        return self.model_.priors

    @property
    def covariance_(self) -> Array:
        """The covariance in use: one matrix if it is shared, else one for each class."""
        if not self.model_.classifier.has("gaussians"):
            raise AttributeError("This model has no covariance_.")
        gaussians = self.model_.classifier.gaussians()
        if gaussians.shared:
            return gaussians.covariance()
        return np.stack([gaussians.covariance(k) for k in range(len(gaussians.means))])

    @only_if(_has_probabilities)
    def predict_proba(self, X: Any) -> AnyArray:
        """Compute the posterior probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each row sums to 1.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y).predict_proba(X[70:71]).round(4)
        array([[0.    , 0.2532, 0.7468]])
        """
        return self._answer(Model.predict_proba, X, 0.0)

    @only_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> AnyArray:
        """Compute the logarithms of the posteriors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Exact, however small the posteriors are.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y).predict_log_proba(X).shape
        (150, 3)
        """
        return self._answer(Model.predict_log_proba, X, -np.inf)


class MinimumDistanceClassifier(LinearCoefficients, _Bayes):
    """The nearest class mean.

    Parameters
    ----------
    metric : str or callable, default "euclidean"
        "euclidean" or "mahalanobis", which give probabilities. Or "manhattan", "chebyshev",
        "cosine", or a function of two rows.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.MinimumDistanceClassifier().fit(X, y).score(X, y), 2)
    0.93
    """

    _method_name = "minimum-distance"

    def __init__(self, metric: Metric = "euclidean", *, unbiased: bool = True) -> None:
        self.metric = metric
        self.unbiased = unbiased


class NaiveBayes(_Bayes):
    """Gaussian classes whose features are independent.

    Parameters
    ----------
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.NaiveBayes().fit(X, y).score(X, y), 2)
    0.96
    """

    _method_name = "naive-bayes"

    def __init__(self, *, priors: Any = None, unbiased: bool = True) -> None:
        self.priors = priors
        self.unbiased = unbiased


class _Projects(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    """Gives `fit_transform`, `set_output` and the names of the canonical axes."""


class LinearDiscriminant(_Projects, LinearCoefficients, _Bayes):
    """Linear discriminant analysis: Gaussian classes with one covariance.

    Parameters
    ----------
    covariance : {"full", "diagonal", "isotropic"}, default "full"
        The structure of the shared covariance.
    shrinkage : float or "auto", optional
        The weight of the diagonal in the covariance, from 0 to 1.
    rank : int, optional
        Only this many canonical axes decide.
    n_components : int, optional
        How many canonical axes `transform` gives.
    threshold : float, optional
        With a diagonal covariance, shrink the centroids by this many standard errors.
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.LinearDiscriminant().fit(X, y).score(X, y), 2)
    0.98
    """

    _method_name = "lda"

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
        return methods[self.covariance], super()._method()[1]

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
        variances = self.model_.classifier.gaussians().fisher_axes.variances
        return np.asarray(variances[: self._n_features_out] / (variances.sum() or 1))

    def transform(self, X: Any) -> AnyArray:
        """Project the rows on the canonical axes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The canonical scores.

        Examples
        --------
        >>> discrim.LinearDiscriminant(n_components=1).fit(X, y).transform(X[:1]).round(3)
        array([[-8.062]])
        """
        return self.model_.transform(checked_rows(self, X, reset=False))[:, : self._n_features_out]

    def _linear(self) -> LinearRule:
        """The rule about the prior-weighted mean, as scikit-learn has it, if that is accurate."""
        return super()._linear().prepared(_about_the_mean, self.model_.estimate, self.model_.policy)

    def _scores(self, model: Model, X: Any) -> AnyArray:
        if len(model.classes) == 2 or is_dask(X) or not model.classifier.score_rule.linear():
            return model.scores(X)
        return compute_scores(self._linear(), model.design_matrix(X))


class QuadraticDiscriminant(_Bayes):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance.

    Parameters
    ----------
    shrinkage : float or "auto", optional
        The weight of the diagonal in the covariance, from 0 to 1.
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.QuadraticDiscriminant().fit(X, y).score(X, y), 2)
    0.98
    """

    _method_name = "qda"

    def __init__(
        self, *, shrinkage: Shrinkage | None = None, priors: Any = None, unbiased: bool = True
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased


class RegularizedDiscriminant(_Bayes):
    """Between QDA (pooling 0) and LDA (pooling 1). What is None is chosen by cross-validation.

    Parameters
    ----------
    pooling : float, optional
        The weight of the pooled covariance, from 0 to 1.
    shrinkage : float or "auto", optional
        The weight of the diagonal in the covariance, from 0 to 1.
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.
    random_state : int, RandomState or None, default 0
        Seeds the folds, or the order of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.RegularizedDiscriminant(0.5, 0).fit(X, y).score(X, y), 2)
    0.98
    """

    _method_name = "rda"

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

    def _takes_seed(self) -> bool:
        return self._tunes()


class AutoDiscriminant(_Bayes):
    """The Gaussian method and settings that cross-validate best. See ``model_.ranking``.

    Parameters
    ----------
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.
    random_state : int, RandomState or None, default 0
        Seeds the folds, or the order of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> discrim.AutoDiscriminant().fit(X, y).score(X, y) > 0.95
    True
    """

    _method_name = "auto"

    def __init__(self, *, priors: Any = None, unbiased: bool = True, random_state: Any = 0) -> None:
        self.priors = priors
        self.unbiased = unbiased
        self.random_state = random_state

    def _tunes(self) -> bool:
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the method, and fit it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight counts as that many copies of its row.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay together in the folds.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> discrim.AutoDiscriminant().fit(X, y, groups=np.arange(150) % 10)
        AutoDiscriminant()
        """
        return self._fit(self._source(X, y, sample_weight, groups, reset=True))


def _about_the_mean(rule: LinearRule, estimate: Estimate, policy: DecisionPolicy) -> LinearRule:
    priors = policy.priors
    if abs(rule.bias[priors > 0]).max() >= 1e4:
        return rule
    common, offset = rule.weights @ priors, priors @ (estimate.means - rule.center)
    return LinearRule(rule.center, rule.weights - common[:, None], rule.bias + offset @ common / 2)
