"""What some of the estimators share: probabilities, and canonical scores."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from discrim.estimators.base import FromMoments, only_if
from discrim.estimators.checks import checked_rows
from discrim.model.model import Model
from discrim.registry import METHODS
from discrim.util.arrays import AnyArray, Array


def _has_probabilities(estimator: Any) -> bool:
    options = {"metric": getattr(estimator, "metric", None) or "euclidean"}
    spec = METHODS[estimator._method_name]
    return bool(spec.variant(options).get("has_probabilities", spec.has_probabilities))


class BayesClassifier(FromMoments):
    """An estimator with priors and posteriors."""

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


class Projects(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    """Gives `transform`, `fit_transform`, `set_output` and the names of the canonical axes."""

    model_: Any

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
