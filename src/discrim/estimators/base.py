"""What all the estimators share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from discrim.engine.encoding import encode
from discrim.engine.forms import Linear
from discrim.estimators.checks import checked_labels, checked_rows
from discrim.fitting.build import build
from discrim.fitting.fit import fit_source
from discrim.inputs.arrays import AnyArray, Array
from discrim.inputs.errors import DataError, listing, warn
from discrim.inputs.labels import as_labels, join_labels, search_classes, sort_classes
from discrim.inputs.matrix import Matrix
from discrim.inputs.sources import Batch, Source, as_source, has_rows
from discrim.methods.table import as_settings, scatter_for
from discrim.model.model import Model
from discrim.model.priors import as_priors, kind_of_priors
from discrim.model.settings import Settings
from discrim.moments import Moments, moments_of


def only_if(condition: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """A method that exists only under some settings, as scikit-learn's tools expect."""
    return available_if(condition)  # type: ignore[no-any-return]


@dataclass(eq=False)
class Fitted:
    """What has been learned. The model is built when first needed, so a batch costs only a sum.

    It is an object of its own because scikit-learn forbids `predict` to change the estimator.
    """

    moments: Moments
    settings: Settings
    priors: Any = None
    #: The classes that `partial_fit` was promised, some of which may not have come yet.
    promised: Array | None = None

    @cached_property
    def model(self) -> Model:
        """The model of the moments so far."""
        model = build(self.settings, self.moments, self.priors)
        warn(model.notes)
        return model


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fitting and predicting for an estimator that names its method and options."""

    def _method(self) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError

    def _settings(self) -> Settings:
        method, options = self._method()
        return as_settings(method, getattr(self, "priors", None), **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def model_(self) -> Model:
        """The fitted `discrim.Model`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        if len(self._fitted.moments.classes) < 2:
            raise NotFittedError("partial_fit has seen rows of only one class so far.")
        return self._fitted.model

    @property
    def means_(self) -> Array:
        """The class means, (n_classes, n_features)."""
        return self.model_.means

    def _source(
        self, X: Any, y: Any, weights: Any = None, groups: Any = None, *, reset: bool
    ) -> Source:
        if reset:
            self.__dict__.pop("_fitted", None)
        labels = checked_labels(self, y)
        return as_source(checked_rows(self, X, reset=reset), labels, weights, groups)

    def _keep(self, fitted: Fitted, model: Model | None = None) -> Self:
        if model is not None:
            fitted.model = model
        self._fitted = fitted
        self.classes_ = fitted.moments.classes if fitted.promised is None else fitted.promised
        return self

    def _fit(self, source: Source) -> Self:
        settings, priors, promised = self._settings(), getattr(self, "priors", None), None
        if isinstance(source, Batch) and source.weights is not None and not source.weights.all():
            # scikit-learn keeps a column for a class whose weights are all zero.
            promised, codes, _ = encode(source.y, source.X)
            priors = self._priors_among(promised, promised[np.bincount(codes, source.weights) > 0])
        model = fit_source(settings, source, priors)
        warn(model.notes)
        assert model.moments is not None
        return self._keep(Fitted(model.moments, settings, priors, promised), model)

    def _with_batch(self, source: Source, classes: Any) -> Fitted:
        """What is known once the source's rows are added."""
        settings, before = self._settings(), vars(self).get("_fitted")
        moments = moments_of(source, scatter_for(settings))
        promised = None if classes is None else sort_classes(as_labels(classes).decoded().copy())[0]
        if before is not None:
            moments = before.moments + moments
            promised = before.promised if promised is None else promised
        if promised is not None and len(
            sort_classes(join_labels([promised, moments.classes]))[0]
        ) > len(promised):
            odd = [label for label in moments.classes if label not in promised]
            raise DataError(f"y has {listing('class', odd)}, which `classes` lacks.")
        return Fitted(moments, settings, self._priors_among(promised, moments.classes), promised)

    def _priors_among(self, promised: Array | None, present: Array) -> Any:
        """The priors, of which those of classes without rows are left out."""
        priors = getattr(self, "priors", None)
        if promised is None or kind_of_priors(priors) != "given":
            return priors
        return as_priors(priors, promised, np.ones(len(promised)))[
            search_classes(promised, present)
        ]

    def _answer(self, method: Callable[[Model, Any], AnyArray], X: Any, unseen: float) -> AnyArray:
        """A column for each of `classes_`, with the value `unseen` for classes yet to come."""
        model = self.model_
        values = method(model, checked_rows(self, X, reset=False))
        if len(model.classes) == len(self.classes_):
            return values
        result = np.full((len(values), len(self.classes_)), unseen)
        result[:, search_classes(self.classes_, model.classes)] = values
        return result

    def predict(self, X: Any) -> AnyArray:
        """The class of each row."""
        return self.model_.predict(checked_rows(self, X, reset=False))

    def decision_function(self, X: Any) -> AnyArray:
        """The score of each class. For two classes, the second's score less the first's."""
        scores = self._answer(self._scores, X, -np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, or of their weight, whose class is predicted rightly."""
        predicted = self.predict(X)
        # scikit-learn's checks of labels outlast the prediction, and known classes need none.
        plain = sample_weight is None and isinstance(predicted, np.ndarray)
        if plain and (n := len(labels := as_labels(y))) == len(predicted) > 0:
            classes = encode(labels, Matrix(np.empty((n, 0)))).classes
            if set(classes.tolist()) <= set(self.classes_.tolist()):
                return int(np.count_nonzero(predicted == labels.decoded())) / n
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _scores(self, model: Model, X: Any) -> AnyArray:
        return model.scores(X)


class FromMoments(Classifier):
    """An estimator that needs only moments, so it takes weights and batches."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X with labels y. A whole weight counts as that many copies of its row."""
        return self._fit(self._source(X, y, sample_weight, reset=True))

    @only_if(lambda self: not self._tunes())
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result equals one fit to all of them, and classes may come late."""
        source = self._source(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())
        if self.__sklearn_is_fitted__() and isinstance(source, Batch) and not has_rows(source):
            return self
        return self._keep(self._with_batch(source, classes))

    def _tunes(self) -> bool:
        return False


class LinearRule:
    """`coef_` and `intercept_`, for an estimator whose scores are linear."""

    model_: Any

    def _linear(self) -> Linear:
        if not isinstance(self.model_.rule, Linear):
            raise AttributeError("This rule is not linear, so it has no coef_ or intercept_.")
        return self.model_.rule

    @property
    def coef_(self) -> Array:
        """`decision_function` is `X @ coef_.T + intercept_`. Two classes have one row."""
        weights = self._linear().weights.T
        return np.diff(weights, axis=0) if len(weights) == 2 else weights

    @property
    def intercept_(self) -> Array:
        """See `coef_`."""
        rule = self._linear()
        intercepts = rule.bias - rule.center @ rule.weights
        return np.asarray(np.diff(intercepts) if len(intercepts) == 2 else intercepts)
