"""What all the estimators share."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from discrim.backends.encoding import encode
from discrim.data.dataset import Origin, as_source
from discrim.data.indicators import columns_behind
from discrim.data.labels import as_labels, join_labels, search_classes, sort_classes
from discrim.data.matrix import Matrix
from discrim.data.sources import Batch, Source, has_rows
from discrim.errors import DataError, warn
from discrim.estimators.checks import checked_labels, checked_rows, seed_of
from discrim.fitting.pipeline import fit_moments
from discrim.fitting.request import FitRequest, check_source
from discrim.model.archive import read_archive, write_archive
from discrim.model.model import Model
from discrim.model.priors import as_priors
from discrim.moments import Moments, coded_moments
from discrim.registry import METHODS, OPTIONS
from discrim.rules.base import LinearRule
from discrim.settings import Settings, as_settings, prior_kind
from discrim.util.arrays import AnyArray, Array
from discrim.util.text import listing

#: The types and descriptions of the parameters that mean the same in every estimator.
_SHARED_PARAMETERS = {
    "missing": """{"use", "drop", "error"}, optional
        What to do with rows that have NaN. With "use", they are also predicted. That is the
        default of the estimators that tune themselves, and the others refuse such rows.""",
    "preprocess": """{"power", "snv"}, optional
        A Yeo–Johnson transform of each column, or the standardization of each row.""",
    "calibrate": """bool, default False
        Calibrate the probabilities on held-out rows.""",
    "robust": """bool, default False
        Give no weight to outlying and mislabeled rows. ``model_.outliers`` lists them.""",
}


def only_if(condition: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """A method that exists only under some settings, as scikit-learn's tools expect."""
    return available_if(condition)  # type: ignore[no-any-return]


@dataclass(eq=False)
class FittedState:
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
        model = fit_moments(self.settings, self.moments, self.priors)
        warn(model.notes)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """The moments go through the model file, as a model does."""
        file = io.BytesIO()
        model = vars(self).get("model")
        objects = [] if model else write_archive(self.moments, file)
        return vars(self) | {"moments": (file.getvalue(), objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        (content, objects), model = state["moments"], state.get("model")
        moments = (
            model.moments
            if model
            else read_archive(io.BytesIO(content), Moments, "The pickle", objects)
        )
        vars(self).update(state, moments=moments)


class BaseClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fitting and predicting for an estimator that names its method and options."""

    #: The method. The estimator's parameters are its options, with `random_state` for the seed.
    _method_name: str

    def __init_subclass__(cls, **options: Any) -> None:
        """Put the shared parameters that the estimator takes in its docstring."""
        super().__init_subclass__(**options)
        names = [name for name in signature(cls.__init__).parameters if name in _SHARED_PARAMETERS]
        entries = "\n    ".join(f"{name} : {_SHARED_PARAMETERS[name]}" for name in names)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", entries)

    def _method(self) -> tuple[str, dict[str, Any]]:
        options = {name: value for name, value in vars(self).items() if name in OPTIONS}
        if options.get("robust") is False:  # So that the settings equal those of a plain `fit`.
            del options["robust"]
        if self._takes_seed():
            options["seed"] = seed_of(self.random_state)
        return self._method_name, options

    def _takes_seed(self) -> bool:
        return "seed" in METHODS[self._method_name].options

    def _takes_batches(self) -> bool:
        """Whether one reading of each row is enough, as `partial_fit` needs."""
        return not any(getattr(self, name, None) for name in _SHARED_PARAMETERS)

    def _settings(self) -> Settings:
        method, options = self._method()
        return as_settings(method, getattr(self, "priors", None), **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        default = "use" if METHODS[self._method_name].adaptive else None
        tags.input_tags.allow_nan = (self.missing or default) == "use"
        return tags

    def onnx_parser(self) -> None:
        """skl2onnx calls this first. None leaves it the usual outputs of a classifier."""
        from discrim.exporting.converter import register

        register(type(self))

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx: the function that declares the outputs."""
        from discrim.exporting.converter import set_shapes

        return set_shapes

    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx: the function that adds the operators."""
        from discrim.exporting.converter import convert

        return convert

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

    def _keep(self, fitted: FittedState, model: Model | None = None) -> Self:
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
        check_source(settings, source)
        model = FitRequest(settings, source, priors, Origin()).fit()
        warn(model.notes)
        assert model.moments is not None
        return self._keep(FittedState(model.moments, settings, priors, promised), model)

    def _with_batch(self, source: Source, classes: Any) -> FittedState:
        """What is known once the source's rows are added."""
        settings, before = self._settings(), vars(self).get("_fitted")
        known = before and columns_behind(before.moments.schema)
        moments = coded_moments(source, settings.scatter, settings["categorical"] or (), known)
        promised = None if classes is None else sort_classes(as_labels(classes).decoded().copy())[0]
        if before is not None:
            moments = before.moments + moments
            promised = before.promised if promised is None else promised
        if promised is not None and len(
            sort_classes(join_labels([promised, moments.classes]))[0]
        ) > len(promised):
            odd = [label for label in moments.classes if label not in promised]
            raise DataError(f"y has {listing('class', odd)}, which `classes` lacks.")
        return FittedState(
            moments, settings, self._priors_among(promised, moments.classes), promised
        )

    def _priors_among(self, promised: Array | None, present: Array) -> Any:
        """The priors, of which those of classes without rows are left out."""
        priors = getattr(self, "priors", None)
        if promised is None or prior_kind(priors) != "given":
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
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y).predict(X[:1]).tolist()
        ['setosa']
        """
        return self.model_.predict(checked_rows(self, X, reset=False))

    def decision_function(self, X: Any) -> AnyArray:
        """Compute the discriminant scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, the second's score less the first's.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y).decision_function(X).shape
        (150, 3)
        """
        scores = self._answer(self._scores, X, -np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy on some rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight counts as that many copies of its row.

        Returns
        -------
        float
            The fraction of the rows, or of their weight, that is predicted correctly.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y).score(X, y)
        0.98
        """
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


class FromMoments(BaseClassifier):
    """An estimator that needs only moments, so it takes weights and batches."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight counts as that many copies of its row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> discrim.LinearDiscriminant().fit(X, y)
        LinearDiscriminant()
        """
        return self._fit(self._source(X, y, sample_weight, reset=True))

    @only_if(lambda self: self._takes_batches())
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result equals one fit to all of them, and classes may come late.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            All the classes, including those yet to come.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight counts as that many copies of its row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> estimator = discrim.LinearDiscriminant().partial_fit(X[:75], y[:75])
        >>> estimator.partial_fit(X[75:], y[75:]).score(X, y)
        0.98
        """
        source = self._source(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())
        if self.__sklearn_is_fitted__() and isinstance(source, Batch) and not has_rows(source):
            return self
        return self._keep(self._with_batch(source, classes))


class LinearCoefficients:
    """`coef_` and `intercept_`, for an estimator whose scores are linear."""

    model_: Any

    def _linear(self) -> LinearRule:
        rule: LinearRule | None = self.model_.classifier.score_rule.linear()
        if rule is None:
            raise AttributeError("This rule is not linear, so it has no coef_ or intercept_.")
        return rule

    @property
    def coef_(self) -> Array:
        """`decision_function` is `X @ coef_.T + intercept_`. Two classes have one row.

        X holds the derived features, if there are categories or other preprocessing.
        """
        weights = self._linear().weights.T
        return np.diff(weights, axis=0) if len(weights) == 2 else weights

    @property
    def intercept_(self) -> Array:
        """See `coef_`."""
        rule = self._linear()
        intercepts = rule.bias - rule.center @ rule.weights
        return np.asarray(np.diff(intercepts) if len(intercepts) == 2 else intercepts)
