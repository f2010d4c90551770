"""The linear machines as estimators. They give scores, and no probabilities."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from discrim.engine.forms import Linear
from discrim.estimators.base import Classifier, FromMoments, LinearRule
from discrim.estimators.checks import seed_of
from discrim.inputs.labels import search_classes
from discrim.inputs.sources import Batch
from discrim.methods.perceptron import perceptron
from discrim.methods.task import Task


class LeastSquaresClassifier(LinearRule, FromMoments):
    """The linear machine of least squared error, with `ridge` as a penalty on its weights."""

    def __init__(self, ridge: float = 0.0) -> None:
        self.ridge = ridge

    def _method(self) -> tuple[str, dict[str, Any]]:
        return "least-squares", {"ridge": self.ridge}


class Perceptron(LinearRule, Classifier):
    """Error-driven updates. `standardize=False` is the rule as it is taught."""

    def __init__(
        self,
        *,
        rate: float = 1.0,
        bias_rate: float = 1.0,
        max_epochs: int | None = None,
        standardize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.rate = rate
        self.bias_rate = bias_rate
        self.max_epochs = max_epochs
        self.standardize = standardize
        self.random_state = random_state

    def _method(self) -> tuple[str, dict[str, Any]]:
        names = ("rate", "bias_rate", "max_epochs", "standardize")
        options = {name: getattr(self, name) for name in names}
        return "perceptron", {**options, "seed": seed_of(self.random_state)}

    @property
    def n_iter_(self) -> int:
        """The epochs that were run."""
        return len(self.model_.epoch_errors)

    def fit(self, X: Any, y: Any) -> Self:
        """Train on rows X with labels y, until an epoch has no mistake or progress ends."""
        return self._fit(self._source(X, y, reset=True))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Run one epoch over these rows, going on from the weights so far."""
        source = self._source(X, y, reset=not self.__sklearn_is_fitted__())
        fitted = self._with_batch(source, classes)
        moments = fitted.moments
        if len(moments.classes) < 2:
            return self._keep(fitted)
        rows = source if isinstance(source, Batch) else None
        task = Task(
            replace(fitted.settings, max_epochs=1),
            moments,
            moments.weights / moments.weights.sum(),
            rows,
        )
        return self._keep(fitted, replace(perceptron(task, self._start(moments.classes)), notes=()))

    def _start(self, classes: Any) -> Linear | None:
        """The rule so far, with zeros for classes that are new."""
        if not self.__sklearn_is_fitted__() or len(self._fitted.moments.classes) < 2:
            return None
        rule = self._linear()
        known = np.eye(len(classes))[search_classes(classes, self.model_.classes)]
        return Linear(rule.center, rule.weights @ known, rule.bias @ known)
