"""The estimators that tune themselves, use incomplete rows and calibrate their probabilities."""

from typing import Any, Self

import numpy as np

from discrim.data.schema import Schema
from discrim.estimators.mixins import BayesClassifier, Projects
from discrim.util.arrays import Array


class SelfTuning(BayesClassifier):
    """An estimator whose fit cross-validates, and so takes groups."""

    def _takes_batches(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the settings by cross-validation, and fit them.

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


class AutoDiscriminant(SelfTuning):
    """The Gaussian method and settings that cross-validate best. See ``model_.ranking``.

    Parameters
    ----------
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
    >>> discrim.AutoDiscriminant().fit(X, y).score(X, y) > 0.95
    True
    """

    _method_name = "auto"

    def __init__(
        self,
        *,
        priors: Any = None,
        unbiased: bool = True,
        random_state: Any = 0,
        missing: str | None = None,
        preprocess: str | None = None,
        robust: bool = False,
    ) -> None:
        self.priors = priors
        self.unbiased = unbiased
        self.random_state = random_state
        self.missing = missing
        self.preprocess = preprocess
        self.robust = robust


class FlexibleDiscriminant(Projects, SelfTuning):
    """Flexible discriminant analysis: least squares on a kernel basis, under a learned metric.

    The fitted estimator holds training rows, as the centers of its basis.

    Parameters
    ----------
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the choice of centers.
    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    References
    ----------
    T. Hastie, R. Tibshirani and A. Buja, "Flexible discriminant analysis by optimal scoring", 1994.

    Examples
    --------
    >>> estimator = discrim.FlexibleDiscriminant().fit(X[::2], y[::2])
    >>> estimator.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _method_name = "flexible"

    def __init__(
        self,
        *,
        priors: Any = None,
        random_state: Any = 0,
        missing: str | None = None,
        preprocess: str | None = None,
    ) -> None:
        self.priors = priors
        self.random_state = random_state
        self.missing = missing
        self.preprocess = preprocess

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the learned metric. A column that was left out has none."""
        importances, names = self.model_.importances, self.model_.inputs.names
        if len(names) < self.n_features_in_:
            names = getattr(self, "feature_names_in_", Schema(self.n_features_in_).names)
        return np.array([importances.get(name, 0.0) for name in names])

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.classes) - 1
