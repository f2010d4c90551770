"""The Model: what was fitted, and every answer that it gives about rows."""

import io
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, cast

import numpy as np

from discrim.backends.encoding import encode
from discrim.backends.one_row import one_row_predictor
from discrim.backends.outputs import Output
from discrim.backends.scoring import as_float_type, compute_scores, predict_labels
from discrim.data.labels import class_positions, missing_labels, sort_classes
from discrim.data.matrix import Matrix
from discrim.data.schema import Schema, Transform, column_totals, derive, log_jacobian
from discrim.data.sources import as_batch, no_rows
from discrim.data.units import Units
from discrim.densities.base import Canonical, Discriminants, Estimate
from discrim.densities.typicality import DistanceCalibration
from discrim.errors import DataError, MissingValue, Unsupported
from discrim.model.archive import read_archive, write_archive
from discrim.model.canonical import canonical_axes
from discrim.model.classifier import Classifier
from discrim.model.decisions import ClassifyOptions, Decisions, classify_rows, mark_filled_rows
from discrim.model.fit_info import Candidate, FitInfo
from discrim.model.incomplete import answer_incomplete
from discrim.model.policy import DecisionPolicy
from discrim.model.priors import as_costs, as_priors
from discrim.model.summary import describe_model
from discrim.moments import Moments
from discrim.preprocessing.missing import complete_rows
from discrim.rules.base import LinearRule, PolynomialRule, Rule
from discrim.settings import Settings, prior_kind
from discrim.util.arrays import AnyArray, Array, is_dask
from discrim.util.records import Record, Sizes, ensure
from discrim.util.text import listing


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record, tag="Model"):
    """A fitted classifier. It is immutable, and safe to share between threads.

    Its methods take any X that `fit` takes, and give a lazy result for a Dask collection. Named
    columns are matched to `features` by name, and the columns of results follow `classes`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> discrim.fit(X, y, "lda")
    lda: 3 classes, 4 features, fitted on 150 rows
      class       rows  prior
      setosa        50  0.333
      versicolor    50  0.333
      virginica     50  0.333
    """

    classes: Annotated[Array, "label K"]
    #: The columns that it takes.
    inputs: Schema
    #: From those to the derived features, in which `estimate` and the moments are.
    preprocess: tuple[Transform, ...]
    estimate: Estimate
    policy: DecisionPolicy
    info: FitInfo
    #: Whether `predict` and its like answer incomplete rows, as `classify` always does.
    takes_missing: bool = False

    @property
    def features(self) -> tuple[str, ...] | None:
        """The column names, or None if the training rows had none."""
        return self.inputs.features

    @property
    def n_features(self) -> int:
        """How many columns the model takes."""
        return self.inputs.n_features

    @property
    def method(self) -> str:
        """The method's name. For `auto`, that of the method chosen."""
        return self.settings.method

    @property
    def settings(self) -> Settings:
        """The method and its options. After tuning, they are the ones chosen."""
        return self.info.settings

    @property
    def priors(self) -> Array:
        """The prior probability of each class."""
        return self.policy.priors

    @property
    def costs(self) -> Array | None:
        """The K × K costs, with the true class down the rows, or None."""
        return self.policy.costs

    @property
    def means(self) -> Array:
        """The K × d class means, or templates, after any preprocessing."""
        return self.estimate.means

    @property
    def moments(self) -> Moments | None:
        """The moments that it was fitted to. None for a model built from parameters."""
        return self.info.moments

    @property
    def notes(self) -> tuple[str, ...]:
        """Every warning of the fit."""
        return self.info.notes

    @property
    def shrinkage(self) -> Array | None:
        """The shrinkage in effect: one number, or one for each class."""
        return self.info.shrinkage

    @property
    def epoch_errors(self) -> Array | None:
        """The perceptron's mistakes in each epoch."""
        return self.info.epoch_errors

    @property
    def outliers(self) -> Array:
        """The positions of the training rows that `robust` left out, or that had a stray cell."""
        return np.empty(0, np.intp) if self.info.outliers is None else self.info.outliers

    @property
    def ranking(self) -> tuple[Candidate, ...]:
        """What tuning compared, with its choice first and the rest by error."""
        return self.info.ranking

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share of the metric that `flexible` learned, the greatest first."""
        if self.info.importances is None:
            raise Unsupported(
                f"{self.method} learns no metric, so it has no importances. Use stepwise to rank "
                "its features, or the method flexible."
            )
        return column_totals(self.inputs, self.preprocess, self.info.importances)

    @cached_property
    def discriminants(self) -> Discriminants:
        """Each class's W, w and w0, with g(x) = xᵀWx + wᵀx + w0 after any preprocessing."""
        log_priors = replace(self.policy, costs=None).equivalent_log_priors()
        if log_priors is None:
            raise Unsupported(
                "Under priors other than those that it was calibrated with, this model's scores "
                "are not polynomials. Give the priors when fitting."
            )
        if (found := self.estimate.discriminants(self.classes, log_priors)) is None:
            raise Unsupported(f"The scores of {self.settings} are neither linear nor quadratic.")
        return found

    @cached_property
    def canonical(self) -> Canonical:
        """The `center`, `axes` and between-class `variances` behind `transform`."""
        return canonical_axes(self.classifier, self.moments)

    def predict(self, X: Any) -> AnyArray:
        """Predict the class of each row: the likeliest, or under costs the least costly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes`. An exact tie goes to the first.

        Examples
        --------
        >>> discrim.fit(X, y, "lda").predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
        ['setosa']
        """
        if type(X) is np.ndarray and X.shape == self._one_row and X.dtype.kind in "fiu":
            best = self._predict_one(X[0])
            if best >= 0:
                return self.classes[best : best + 1].copy()
        return self._answer(X, Model._predict)

    def scores(self, X: Any, *, dtype: Any = np.float64) -> AnyArray:
        """Compute the discriminant scores g_k(x), up to a constant for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        dtype : {"float64", "float32"}, default "float64"
            The type to compute in and to return.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The greatest in a row is that of its likeliest class.

        Examples
        --------
        >>> scores = discrim.from_gaussians([0, 2], 1).scores([[3]])
        >>> scores[:, 1] - scores[:, 0]
        array([4.])
        """
        return self._answer(X, Model._scores, as_float_type(dtype))

    def predict_proba(self, X: Any, *, dtype: Any = np.float64) -> AnyArray:
        """Compute the posterior probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        dtype : {"float64", "float32"}, default "float64"
            The type to compute in and to return.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each row sums to 1.

        Examples
        --------
        >>> discrim.fit(X, y, "lda").predict_proba(X[70:71]).round(4)
        array([[0.    , 0.2532, 0.7468]])
        """
        return self._answer(X, Model._posteriors, Output.POSTERIORS, as_float_type(dtype))

    def predict_log_proba(self, X: Any, *, dtype: Any = np.float64) -> AnyArray:
        """Compute the logarithms of the posteriors, exactly however small those are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        dtype : {"float64", "float32"}, default "float64"
            The type to compute in and to return.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Natural logarithms.

        Examples
        --------
        >>> discrim.from_gaussians([0, 2], 1).predict_log_proba([[1001]])
        array([[-2000.,     0.]])
        """
        return self._answer(X, Model._posteriors, Output.LOG_POSTERIORS, as_float_type(dtype))

    def distances(self, X: Any, *, dtype: Any = np.float64) -> AnyArray:
        """Compute each row's distance to each class: by the model's metric, or Mahalanobis.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        dtype : {"float64", "float32"}, default "float64"
            The type to compute in and to return.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The distances, not squared.

        Examples
        --------
        >>> discrim.from_templates([[0, 0], [3, 0]]).distances([[3, 4]])
        array([[5., 4.]])
        """
        return self._answer(X, Model._distances, as_float_type(dtype))

    def typicality(self, X: Any) -> AnyArray:
        """Compute the probability that a true member of a class lies at least this far from it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A p-value for each row and class.

        Examples
        --------
        >>> discrim.from_gaussians([0, 2], 1).typicality([[2]]).round(4)
        array([[0.0455, 1.    ]])
        """
        return self._answer(X, Model._typicality)

    def log_density(self, X: Any) -> AnyArray:
        """Compute ln p(x), of the mixture of the classes by their priors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log density, in the features that the model uses.

        Examples
        --------
        >>> discrim.from_gaussians([-1, 1], 1).log_density([[0]]).round(4)
        array([-1.4189])
        """
        return self._answer(X, Model._log_density)

    def transform(self, X: Any, *, dtype: Any = np.float64) -> AnyArray:
        """Project the rows on the canonical axes, each of unit variance within classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        dtype : {"float64", "float32"}, default "float64"
            The type to compute in and to return.

        Returns
        -------
        ndarray of shape (n_samples, n_axes)
            The canonical scores. There are at most n_classes − 1 axes.

        Examples
        --------
        >>> discrim.fit(X, y, "lda").transform(X[:1]).round(3)
        array([[-8.062, -0.3  ]])
        """
        return self._answer(X, Model._transform, as_float_type(dtype))

    def classify(
        self,
        X: Any,
        reject: float | None = None,
        top: int = 1,
        *,
        max_distance: float | None = None,
    ) -> Decisions:
        """Decide every row, and give it a status.

        A model with a density decides a row with missing features from those present, exactly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. NaN is a missing value.
        reject : float, optional
            Reject a row whose greatest typicality is below this level, such as 0.01.
        top : int, default 1
            How many classes to give for each row, best first.
        max_distance : float, optional
            Reject a row that is farther than this from every class.

        Returns
        -------
        Decisions
            Each row's label, probability, typicality and status.

        Examples
        --------
        >>> rows = [[5.0, 3.4, 1.5, 0.2], [5.0, np.nan, 1.5, 0.2], [50, 3.4, 1.5, 0.2]]
        >>> discrim.fit(X, y, "lda").classify(rows, reject=0.01).status.tolist()
        ['ok', 'partial', 'rejected']
        """
        options = ClassifyOptions(reject, top, max_distance)
        decisions = classify_rows(self.classifier, self.classes, self.design_matrix(X), options)
        if self.takes_missing and not self.classifier.has("density"):
            mark_filled_rows(decisions, self.inputs.match(X))
        return decisions

    def sample(self, n: Any, seed: Any = None) -> tuple[Array, Array]:
        """Draw random rows from the classes' densities.

        Parameters
        ----------
        n : int or sequence of int
            A total, to be shared by the priors, or a count for each class.
        seed : int or numpy.random.Generator, optional
            Makes the draw repeatable.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows.
        y : ndarray of shape (n_samples,)
            Their labels.

        Examples
        --------
        >>> rows, labels = discrim.from_gaussians([[0, 0], [4, 2]], 1).sample([2, 1], seed=0)
        >>> rows.shape, labels
        ((3, 2), array([0, 0, 1]))
        """
        density, rng = self.classifier.density("samples"), np.random.default_rng(seed)
        codes = _sampled_classes(n, self.priors, rng)
        rows = density.sample(codes, rng)
        for step in reversed(self.preprocess):
            rows = step.inverse(rows)
        return rows, self.classes[codes]

    def with_priors(self, priors: Any) -> "Model":
        """Give this model other priors, with no refit.

        Parameters
        ----------
        priors : sequence, mapping, "equal" or None
            In the order of `classes`, or by label. None gives the class proportions.

        Returns
        -------
        Model
            A new model.

        Examples
        --------
        >>> discrim.from_gaussians([0, 2], 1).with_priors([9, 1]).predict_proba([[1]])
        array([[0.9, 0.1]])
        """
        self.classifier.require("probabilities", "priors")
        settings = replace(self.settings, priors=prior_kind(priors))
        if settings.spec.equal_priors and settings.priors != "equal":
            raise DataError(
                f"{self.method} has equal priors by definition. "
                "Fit isotropic or lda for the same rule with priors."
            )
        sizes = np.ones(len(self.classes)) if self.moments is None else self.moments.weights
        policy = replace(self.policy, priors=as_priors(priors, self.classes, sizes))
        return replace(self, policy=policy).with_info(settings=settings)

    def with_costs(self, costs: Any) -> "Model":
        """Let this model decide by least expected cost, with no refit.

        Parameters
        ----------
        costs : array-like of shape (n_classes, n_classes) or None
            ``costs[i][j]`` is paid for calling a row of class i class j. None removes the costs.

        Returns
        -------
        Model
            A new model, with the same posteriors.

        Examples
        --------
        >>> discrim.from_gaussians([0, 2], 1).with_costs([[0, 1], [10, 0]]).predict([[0.5]])
        array([1])
        """
        self.classifier.require("probabilities", "probabilities to weigh costs by")
        return self.with_policy(costs=None if costs is None else as_costs(costs, self.classes))

    def calibrated(self, X: Any, y: Any) -> "Model":
        """Calibrate typicality on rows that the model was not fitted to.

        The result holds its level whatever the distribution of the classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Held-out rows of every class. If the fit allowed missing cells, the complete rows count.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        Model
            A new model.

        Examples
        --------
        >>> model = discrim.fit(X[::2], y[::2], "diagonal").calibrated(X[1::2], y[1::2])
        >>> model.classify([[50, 3.4, 1.5, 0.2]], reject=0.05).status.tolist()
        ['rejected']
        """
        self.classifier.require("distances")
        batch = as_batch(self.design_matrix(X), y)
        if len(batch) and (self.takes_missing or self.settings["missing"] == "drop"):
            batch = complete_rows(batch)
        if not len(batch):
            raise no_rows()
        classes, codes, _ = encode(batch.y, batch.X)
        codes = class_positions(self.classes, classes)[codes]
        if len(classes) < len(self.classes):
            absent = listing("class", np.delete(self.classes, codes))
            raise DataError(f"Calibration needs rows of every class, and has none of {absent}.")
        distances = self.classifier.own_distances(batch.X, codes)
        return self.with_policy(distances=DistanceCalibration(distances, codes))

    # What follows serves the rest of the package.

    @cached_property
    def classifier(self) -> Classifier:
        """The estimate under the policy: what answers for rows of derived features."""
        return Classifier(self.estimate, self.policy, self.settings)

    @property
    def derived(self) -> Schema:
        """The features after preprocessing."""
        return self.preprocess[-1].outputs if self.preprocess else self.inputs

    def design_matrix(self, X: Any) -> Matrix:
        """The derived features of X."""
        return derive(self.preprocess, self.inputs.match(X))

    def with_policy(self, **changes: Any) -> "Model":
        """This model, with other fields in its `DecisionPolicy`."""
        return replace(self, policy=replace(self.policy, **changes))

    def with_info(self, **changes: Any) -> "Model":
        """This model, with other fields in its `FitInfo`."""
        return replace(self, info=replace(self.info, **changes))

    def with_units(self, units: dict[str, Units] | None) -> "Model":
        """This model, with a record of how the bands of its training scene were stored."""
        return replace(self, inputs=replace(self.inputs, units=units)) if units else self

    def without_preprocessing(self) -> "Model":
        """The same classifier, as a model that takes the derived features."""
        return replace(self, inputs=self.derived, preprocess=()) if self.preprocess else self

    def _answer(self, X: Any, method: Callable[..., AnyArray], *arguments: Any) -> AnyArray:
        if not is_dask(X):
            return self._answer_rows(self.design_matrix(X), method, arguments)
        from discrim.data.partitions import map_partitions

        return map_partitions(lambda model, part: model._answer(part, method, *arguments), self, X)

    def _answer_rows(self, X: Matrix, method: Callable[..., AnyArray], arguments: Any) -> AnyArray:
        """Complete rows pay nothing for missing cells: a pass stops at the first that it meets."""
        try:
            return method(self, X, *arguments)
        except MissingValue:
            if not (self.takes_missing and self.classifier.has("density")):
                raise

        def answer(classifier: Classifier, rows: Matrix) -> AnyArray:
            if method is Model._transform:
                return method(self, classifier.estimate.completed(rows), *arguments)
            marginal = replace(self, estimate=classifier.estimate)
            vars(marginal)["classifier"] = classifier
            return method(marginal, rows, *arguments)

        return answer_incomplete(self.classifier, X, answer, by_count=method is Model._typicality)

    @cached_property
    def _one_row(self) -> tuple[int, int] | None:
        """The shape of input that has a path of its own, as one row leaves no time for a pass."""
        plain = not self.preprocess and self.classifier.decision_rule.polynomial() is not None
        return (1, self.n_features) if plain else None

    @cached_property
    def _predict_one(self) -> Callable[[Array], int]:
        return one_row_predictor(cast(PolynomialRule, self.classifier.decision_rule))

    def _predict(self, X: Matrix) -> AnyArray:
        return predict_labels(self.classifier.decision_rule, X, self.classes)

    def _scores(self, X: Matrix, dtype: type) -> AnyArray:
        return compute_scores(self.classifier.score_rule, X, Output.SCORES, dtype)

    def _posteriors(self, X: Matrix, output: Output, dtype: type) -> AnyArray:
        self.classifier.require("probabilities")
        return compute_scores(self.classifier.posterior_rule, X, output, dtype)

    def _distances(self, X: Matrix, dtype: type) -> AnyArray:
        self.classifier.require("distances")
        return self.estimate.distances(X, dtype)

    def _typicality(self, X: Matrix) -> AnyArray:
        return self.classifier.typicality(X)

    def _log_density(self, X: Matrix) -> AnyArray:
        logs = self.classifier.log_density(X)
        if not self.preprocess:
            return logs
        used = {self.derived.names[j] for j in self.classifier.density("density").used}
        return logs + log_jacobian(X, used)

    def _transform(self, X: Matrix, dtype: type) -> AnyArray:
        return compute_scores(self._projection, X, Output.PROJECTION, dtype)

    @cached_property
    def _projection(self) -> Rule:
        if (nonlinear := self.estimate.canonical_space()) is not None:
            return nonlinear[0]
        center, axes, _ = self.canonical
        if not axes.size:
            raise Unsupported("There are no canonical axes: every feature is constant.")
        return LinearRule(center, axes, np.zeros(axes.shape[1]))

    def __repr__(self) -> str:
        return describe_model(
            self.classes, self.inputs, self.preprocess, self.classifier, self.info
        )

    def __getstate__(self) -> tuple[bytes, list[Any]]:
        """A pickle holds the model file, so it survives upgrades as that does."""
        file = io.BytesIO()
        objects = write_archive(self, file)
        return file.getvalue(), objects

    def __setstate__(self, state: Any) -> None:
        content, objects = state
        model = read_archive(io.BytesIO(content), Model, "The pickle", objects)
        vars(self).update({f.name: getattr(model, f.name) for f in fields(self)})

    def _check(self, sizes: Sizes) -> None:
        classes, d = self.classes, self.derived.n_features
        ensure(len(classes) >= 2 and not missing_labels(classes).any(), "wrong classes")
        ensure(np.array_equal(sort_classes(classes)[0], classes), "classes out of order")
        schemas = [self.inputs, *(step.outputs for step in self.preprocess)]
        ensure([step.inputs for step in self.preprocess] == schemas[:-1], "wrong preprocessing")
        ensure(self.means.shape[1] == d, "wrong number of features")
        ensure(self.info.importances is None or len(self.info.importances) == d, "wrong shares")
        ensure(self.moments is None or self.moments.means.shape[1] == d, "wrong moments")
        ensure(
            self.costs is None or self.classifier.has("probabilities"),
            "costs without probabilities",
        )


def _sampled_classes(n: Any, priors: Array, rng: np.random.Generator) -> Array:
    """The class of each row, for a total `n` or a count for each class."""
    counts = np.asarray(n)
    if counts.dtype.kind not in "iu" or counts.shape not in ((), priors.shape) or counts.min() < 0:
        raise DataError(f"n must be a count, or {len(priors)} counts; got {n!r}.")
    if counts.ndim:
        return np.repeat(np.arange(len(counts)), counts)
    return np.asarray(rng.choice(len(priors), int(counts), p=priors))


def as_model(model: Any) -> Model:
    """A Model, or the one that a fitted estimator holds."""
    found = getattr(model, "model_", model)
    if not isinstance(found, Model):
        raise DataError(
            f"Expected a Model or a fitted discrim estimator, not {type(model).__name__}."
        )
    return found
