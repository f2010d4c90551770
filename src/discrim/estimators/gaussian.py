"""The Gaussian estimators. Their parameters mean what `discrim.fit`'s options do."""

from typing import Any, Self

import numpy as np

from discrim.backends.scoring import compute_scores
from discrim.covariance.estimation import Shrinkage
from discrim.data.sources import Source
from discrim.densities.base import Estimate
from discrim.errors import DataError
from discrim.estimators.base import LinearCoefficients
from discrim.estimators.mixins import BayesClassifier, Projects
from discrim.model.model import Model
from discrim.model.policy import DecisionPolicy
from discrim.rules.base import LinearRule
from discrim.rules.nearest import Metric
from discrim.util.arrays import AnyArray, Array, is_dask


class MinimumDistanceClassifier(LinearCoefficients, BayesClassifier):
    """The nearest class mean.

    Parameters
    ----------
    metric : str or callable, default "euclidean"
        "euclidean" or "mahalanobis", which give probabilities. Or "manhattan", "chebyshev",
        "cosine", or a function of two rows.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.
    {shared}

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

    def __init__(
        self,
        metric: Metric = "euclidean",
        *,
        unbiased: bool = True,
        missing: str | None = None,
        preprocess: str | None = None,
        calibrate: bool = False,
        robust: bool = False,
    ) -> None:
        self.metric = metric
        self.unbiased = unbiased
        self.missing = missing
        self.preprocess = preprocess
        self.calibrate = calibrate
        self.robust = robust


class NaiveBayes(BayesClassifier):
    """Gaussian classes whose features are independent.

    Parameters
    ----------
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.
    {shared}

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

    def __init__(
        self,
        *,
        priors: Any = None,
        unbiased: bool = True,
        missing: str | None = None,
        preprocess: str | None = None,
        calibrate: bool = False,
        robust: bool = False,
    ) -> None:
        self.priors = priors
        self.unbiased = unbiased
        self.missing = missing
        self.preprocess = preprocess
        self.calibrate = calibrate
        self.robust = robust


class LinearDiscriminant(Projects, LinearCoefficients, BayesClassifier):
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
    {shared}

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
        missing: str | None = None,
        preprocess: str | None = None,
        calibrate: bool = False,
        robust: bool = False,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.rank = rank
        self.n_components = n_components
        self.threshold = threshold
        self.priors = priors
        self.unbiased = unbiased
        self.missing = missing
        self.preprocess = preprocess
        self.calibrate = calibrate
        self.robust = robust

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
        most = min(len(self.classes_) - 1, self.model_.derived.n_features)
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

    def _linear(self) -> LinearRule:
        """The rule about the prior-weighted mean, as scikit-learn has it, if that is accurate."""
        rule, model = super()._linear(), self.model_
        if model.takes_missing:  # Its scores are the model's own.
            return rule
        return rule.prepared(_about_the_mean, model.estimate, model.policy)

    def _scores(self, model: Model, X: Any) -> AnyArray:
        plain = not is_dask(X) and not model.takes_missing
        if len(model.classes) == 2 or not (plain and model.classifier.score_rule.linear()):
            return model.scores(X)
        return compute_scores(self._linear(), model.design_matrix(X))


class QuadraticDiscriminant(BayesClassifier):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance.

    Parameters
    ----------
    shrinkage : float or "auto", optional
        The weight of the diagonal in the covariance, from 0 to 1.
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    unbiased : bool, default True
        Divide the scatter by n − K, and not by n.
    {shared}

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
        self,
        *,
        shrinkage: Shrinkage | None = None,
        priors: Any = None,
        unbiased: bool = True,
        missing: str | None = None,
        preprocess: str | None = None,
        calibrate: bool = False,
        robust: bool = False,
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased
        self.missing = missing
        self.preprocess = preprocess
        self.calibrate = calibrate
        self.robust = robust


class RegularizedDiscriminant(BayesClassifier):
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
    {shared}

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
        missing: str | None = None,
        preprocess: str | None = None,
        calibrate: bool = False,
        robust: bool = False,
    ) -> None:
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased
        self.random_state = random_state
        self.missing = missing
        self.preprocess = preprocess
        self.calibrate = calibrate
        self.robust = robust

    def _takes_seed(self) -> bool:
        return self.pooling is None or self.shrinkage is None

    def _takes_batches(self) -> bool:
        return not self._takes_seed() and super()._takes_batches()


def _about_the_mean(rule: LinearRule, estimate: Estimate, policy: DecisionPolicy) -> LinearRule:
    priors = policy.priors
    if abs(rule.bias[priors > 0]).max() >= 1e4:
        return rule
    common, offset = rule.weights @ priors, priors @ (estimate.means - rule.center)
    return LinearRule(rule.center, rule.weights - common[:, None], rule.bias + offset @ common / 2)
