"""The linear machines as estimators. They give scores, and no probabilities."""

from typing import Any, Self

import numpy as np

from discrim.data.labels import search_classes
from discrim.data.sources import has_levels
from discrim.errors import DataError
from discrim.estimators.base import BaseClassifier, FromMoments, LinearCoefficients, only_if
from discrim.methods.perceptron import perceptron
from discrim.methods.task import Task
from discrim.resampling.folds import TrainingSet
from discrim.rules.base import LinearRule


class LeastSquaresClassifier(LinearCoefficients, FromMoments):
    """The linear machine of least squared error on the class indicators.

    Parameters
    ----------
    ridge : float, default 0
        The penalty on the squared coefficients.
    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.LeastSquaresClassifier().fit(X[:100], y[:100]).score(X[:100], y[:100]), 2)
    1.0
    """

    _method_name = "least-squares"

    def __init__(
        self, ridge: float = 0.0, *, missing: str | None = None, preprocess: str | None = None
    ) -> None:
        self.ridge = ridge
        self.missing = missing
        self.preprocess = preprocess


class Perceptron(LinearCoefficients, BaseClassifier):
    """The linear machine that is learned from its mistakes.

    Parameters
    ----------
    rate : float, default 1
        The learning rate.
    bias_rate : float, default 1
        The intercept's rate, relative to that.
    max_epochs : int, optional
        The most passes over the rows.
    standardize : bool, default True
        False is the rule as it is taught, on the rows as they come.
    random_state : int, RandomState or None, default 0
        Seeds the folds, or the order of the rows.
    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> round(discrim.Perceptron().fit(X[:100], y[:100]).score(X[:100], y[:100]), 2)
    1.0
    """

    _method_name = "perceptron"

    def __init__(
        self,
        *,
        rate: float = 1.0,
        bias_rate: float = 1.0,
        max_epochs: int | None = None,
        standardize: bool = True,
        random_state: Any = 0,
        missing: str | None = None,
        preprocess: str | None = None,
    ) -> None:
        self.rate = rate
        self.bias_rate = bias_rate
        self.max_epochs = max_epochs
        self.standardize = standardize
        self.random_state = random_state
        self.missing = missing
        self.preprocess = preprocess

    @property
    def n_iter_(self) -> int:
        """The epochs that were run."""
        return len(self.model_.epoch_errors)

    def fit(self, X: Any, y: Any) -> Self:
        """Train until an epoch has no mistake, or progress ends.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> discrim.Perceptron().fit(X[:100], y[:100])
        Perceptron()
        """
        return self._fit(self._source(X, y, reset=True))

    @only_if(lambda self: self._takes_batches())
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Run one epoch over these rows, going on from the weights so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            All the classes, including those yet to come.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> discrim.Perceptron().partial_fit(X, y).n_iter_
        1
        """
        source = self._source(X, y, reset=not self.__sklearn_is_fitted__())
        if has_levels(source):
            raise DataError(
                "The perceptron's partial_fit takes only numbers, since later batches may bring "
                "new levels. Use fit, or LeastSquaresClassifier, or encode the categories first."
            )
        fitted = self._with_batch(source, classes)
        moments = fitted.moments
        if len(moments.classes) < 2:
            return self._keep(fitted)
        settings, priors = (
            fitted.settings.with_options(max_epochs=1),
            moments.weights / moments.weights.sum(),
        )
        model = perceptron(
            Task(settings, TrainingSet(source), moments, priors), self._start(moments.classes)
        )
        return self._keep(fitted, model.with_info(notes=()))

    def _start(self, classes: Any) -> LinearRule | None:
        """The rule so far, with zeros for classes that are new."""
        if not self.__sklearn_is_fitted__() or len(self._fitted.moments.classes) < 2:
            return None
        rule = self._linear()
        known = np.eye(len(classes))[search_classes(classes, self.model_.classes)]
        return LinearRule(rule.center, rule.weights @ known, rule.bias @ known)
