"""The Model: what was fitted, and every answer that it gives about rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple

import numpy as np

from discrim.engine import posterior
from discrim.engine.asks import Ask
from discrim.engine.encoding import encode
from discrim.engine.factors import Diagonal
from discrim.engine.forms import Form, Linear, Nearest, Quadratic
from discrim.engine.one_row import best_of_one
from discrim.engine.scoring import best_classes, scores_of
from discrim.inputs.arrays import (
    AnyArray,
    Array,
    Frozen,
    beside,
    is_dask,
    namespace,
    on_device,
    to_host,
)
from discrim.inputs.errors import DataError, listing
from discrim.inputs.labels import class_positions
from discrim.inputs.matrix import Matrix, as_matrix, spans
from discrim.inputs.sources import as_batch, no_rows
from discrim.inputs.threads import parallel_map
from discrim.model import decisions, sampling, summary, templates
from discrim.model.canonical import canonical_axes
from discrim.model.discriminants import Discriminants
from discrim.model.gaussians import Canonical, Gaussians
from discrim.model.priors import as_costs, as_priors, equivalent_weights, kind_of_priors, log_priors
from discrim.model.settings import Settings
from discrim.model.typicality import Calibration, Tails, formula_tails
from discrim.moments import Moments


class Candidate(NamedTuple):
    """A setting that was cross-validated, with its error rate and Brier score."""

    method: str
    pooling: float
    shrinkage: float | str
    error: float
    brier: float


def _on_rows(method: Callable[["Model", Matrix], AnyArray]) -> Callable[["Model", Any], AnyArray]:
    """Let a method of a checked Matrix take any X. A Dask collection gives a lazy result."""

    @wraps(method)
    def call(self: "Model", X: Any) -> AnyArray:
        if is_dask(X):
            from discrim.inputs.cluster import map_partitions

            return map_partitions(call, self, X)
        return method(self, self.rows(X))

    return call


@dataclass(frozen=True, eq=False, repr=False)
class Model(Frozen):
    """A fitted classifier. It is immutable, and safe to share between threads.

    X is anything that `fit` takes. Named columns are matched to `features` by name, and columns
    of results follow `classes`.
    """

    #: The sorted labels.
    classes: Array
    #: The column names, or None if the training rows had none.
    features: tuple[str, ...] | None
    #: The method and its options. After tuning, they are the ones chosen.
    settings: Settings
    priors: Array
    #: The K × d class means, or templates.
    means: Array
    #: The scoring function, from which labels, posteriors and boundaries all come.
    rule: Form
    #: None for the linear machines and for templates.
    gaussians: Gaussians | None = None
    #: None for a model built from parameters.
    moments: Moments | None = None
    #: Every warning of the fit.
    notes: tuple[str, ...] = ()
    #: The shrinkage in effect: one number, or one for each class.
    shrinkage: Array | None = None
    #: The perceptron's mistakes in each epoch.
    epoch_errors: Array | None = None
    #: What tuning compared, with its choice first and the rest by error.
    ranking: tuple[Candidate, ...] = ()
    costs: Array | None = None
    calibration: Calibration | None = None

    @property
    def method(self) -> str:
        """The method's name. For `auto`, that of the method chosen."""
        return self.settings.method

    @property
    def n_features(self) -> int:
        """How many columns the model takes."""
        return int(self.means.shape[1])

    def __repr__(self) -> str:
        return summary.describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def rows(self, X: Any) -> Matrix:
        """X, checked against the model's features."""
        rows = as_matrix(X, self.features or ())
        if rows.shape[1] != self.n_features:
            raise DataError(
                f"X has {rows.shape[1]:,} features, but the model expects {self.n_features:,}."
            )
        return rows

    def predict(self, X: Any) -> AnyArray:
        """The class of each row: of greatest score, or of least expected cost under costs."""
        if type(X) is np.ndarray and X.shape == self._one_row and X.dtype.kind in "fiu":
            best = self._best_of_one(X[0])
            if best >= 0:
                return self.classes[best : best + 1].copy()
        return self._predict(X)

    @cached_property
    def _one_row(self) -> tuple[int, int] | None:
        plain = self.costs is None and not isinstance(self.rule, Nearest)
        return (1, self.n_features) if plain else None

    @cached_property
    def _best_of_one(self) -> Callable[[Array], int]:
        return best_of_one(self.rule)

    @_on_rows
    def _predict(self, X: Matrix) -> AnyArray:
        if self.decision_rule is not None:
            return best_classes(self.decision_rule, X, self.classes)
        best = self._in_blocks(X, lambda rows: namespace(m := self.merits(rows)).argmax(m, axis=1))
        labels = self.classes[to_host(best)]
        return beside(labels, best) if labels.dtype.kind in "biuf" else labels

    @_on_rows
    def scores(self, X: Matrix) -> AnyArray:
        """The n × K discriminants g_k(x), up to a constant for each row."""
        return scores_of(self.rule, X)

    @_on_rows
    def predict_proba(self, X: Matrix) -> AnyArray:
        """The n × K posterior probabilities."""
        self.require_gaussians("probabilities")
        return scores_of(self.rule, X, Ask.POSTERIORS)

    @_on_rows
    def predict_log_proba(self, X: Matrix) -> AnyArray:
        """The logarithms of the posteriors, exact however small those are."""
        self.require_gaussians("probabilities")
        return scores_of(self.rule, X, Ask.LOG_POSTERIORS)

    @_on_rows
    def distances(self, X: Matrix) -> AnyArray:
        """The n × K distances, not squared: by the metric if there is one, else Mahalanobis."""
        if self.settings.metric == "cosine":
            return templates.cosine_distances(self.rule, X)
        if isinstance(self.rule, Nearest):
            return scores_of(self.rule, X, Ask.MAGNITUDES)
        return scores_of(self.distance_form, X, Ask.DISTANCES)

    @_on_rows
    def typicality(self, X: Matrix) -> AnyArray:
        """For each row and class, the chance that a true member lies at least this far from it."""
        tails = self.require_tails()

        def of_block(rows: Matrix) -> AnyArray:
            squares = self.squared_distances(rows)
            return beside(tails.each(to_host(squares)), squares)

        return self._in_blocks(X, of_block)

    @_on_rows
    def log_density(self, X: Matrix) -> AnyArray:
        """ln p(x), of the mixture of the classes by their priors, in the features in use."""
        gaussians = self.require_gaussians("density")
        heights = gaussians.log_normalizers() + log_priors(self.priors)

        def of_block(rows: Matrix) -> AnyArray:
            squares = gaussians.squared_distances(rows)
            return posterior.log_sum_exp(beside(heights, squares) - 0.5 * squares)

        return self._in_blocks(X, of_block)

    @_on_rows
    def transform(self, X: Matrix) -> AnyArray:
        """The canonical scores: at most K − 1 columns, each of unit variance within classes."""
        return scores_of(self._projection, X, Ask.VALUES)

    def classify(
        self,
        X: Any,
        reject: float | None = None,
        top: int = 1,
        *,
        max_distance: float | None = None,
    ) -> decisions.Decisions:
        """Decide every row, and give it a status.

        A Gaussian model decides a row with missing features from those present, exactly. A row
        is rejected if its greatest typicality is below the level `reject`, or if it is farther
        than `max_distance` from every class. `top` asks for that many classes, best first.
        """
        return decisions.classify(self, self.rows(X), reject, top, max_distance)

    def sample(self, n: Any, seed: Any = None) -> tuple[Array, Array]:
        """Rows and labels drawn from the model. `n` is a total, or a count for each class."""
        gaussians, rng = self.require_gaussians("samples"), np.random.default_rng(seed)
        codes = sampling.classes_of(n, self.priors, rng)
        return sampling.rows_of(gaussians, codes, rng), self.classes[codes]

    def with_priors(self, priors: Any) -> "Model":
        """This model under other priors: a sequence, a mapping by label, or "equal"."""
        gaussians = self.require_gaussians("priors")
        values = as_priors(priors, self.classes, gaussians.weights)
        settings = replace(self.settings, priors=kind_of_priors(priors))
        if self.method == "minimum-distance" and settings.priors != "equal":
            raise DataError(
                "minimum-distance has equal priors by definition. "
                "Fit isotropic or lda for the same rule with priors."
            )
        return replace(self, priors=values, settings=settings, rule=self._deciding.rule(values))

    def with_costs(self, costs: Any) -> "Model":
        """This model, deciding by least expected cost. Rows of `costs` are the true class."""
        self.require_gaussians("probabilities to weigh costs by")
        return replace(self, costs=None if costs is None else as_costs(costs, self.classes))

    def calibrated(self, X: Any, y: Any) -> "Model":
        """This model, with typicality from rows that it was not fitted on, however distributed."""
        batch = as_batch(self.rows(X), y)
        if not len(batch):
            raise no_rows()
        classes, codes, _ = encode(batch.y, batch.X)
        owners = class_positions(self.classes, classes)[codes]
        if len(classes) < len(self.classes):
            absent = listing("class", np.delete(self.classes, owners))
            raise DataError(f"Calibration needs rows of every class, and has none of {absent}.")

        def own(rows: Matrix) -> Array:
            first, squares = rows.start - batch.X.start, to_host(self.squared_distances(rows))
            return squares[np.arange(len(squares)), owners[first : first + len(squares)]]

        return replace(self, calibration=Calibration(self._in_blocks(batch.X, own), owners))

    @cached_property
    def discriminants(self) -> Discriminants:
        """Each class's W, w and w0, with g(x) = xᵀWx + wᵀx + w0 in the user's coordinates."""
        if self.gaussians is not None:
            return Discriminants.of_gaussians(self.classes, self._deciding, self.priors)
        if not isinstance(self.rule, Linear):
            raise DataError(f"The scores of {self.settings} are neither linear nor quadratic.")
        return Discriminants.of_linear(self.classes, self.rule)

    @cached_property
    def canonical(self) -> Canonical:
        """The `center`, `axes` and between-class `variances` behind `transform`."""
        center, axes, variances = canonical_axes(self.gaussians, self.moments, self.means)
        return Canonical(center, axes[:, : self.settings.rank], variances[: self.settings.rank])

    # What follows serves the rest of the package.

    @cached_property
    def decision_rule(self) -> Form | None:
        """The form whose greatest score is the decision, or None if the costs allow none."""
        if self.costs is None:
            return self.rule
        weights = equivalent_weights(self.costs)
        if weights is None or not (weights * self.priors).any():
            return None
        return self._deciding.rule(weights * self.priors)

    def merits(self, X: Matrix) -> AnyArray:
        """n × K numbers whose first greatest is the decision."""
        if self.decision_rule is not None:
            return scores_of(self.decision_rule, X)
        posteriors = scores_of(self.rule, X, Ask.POSTERIORS)
        return posteriors @ beside(-np.asarray(self.costs), posteriors)

    @property
    def has_distances(self) -> bool:
        """Whether the model has a notion of distance. The linear machines have none."""
        return self.gaussians is not None or self.settings.metric is not None

    def squared_distances(self, X: Matrix, scores: Array | None = None) -> AnyArray:
        """The squares of `distances`. The rows' `scores`, if they are at hand, may save a pass."""
        if self.settings.metric == "cosine" or isinstance(self.rule, Nearest):
            return self.distances(X) ** 2
        own = isinstance(self.rule, Quadratic) and not (self.settings.rank or self.settings.metric)
        if scores is not None and own and self.priors.all():
            return np.abs(2 * (self.rule.bias - scores))
        return scores_of(self.distance_form, X, Ask.SQUARES)

    @cached_property
    def tails(self) -> Tails | None:
        """The distribution of true members' distances, if it is known."""
        if self.calibration is not None:
            return self.calibration.tails(len(self.classes))
        return None if self.gaussians is None else formula_tails(self.gaussians)

    def marginal(self, present: Array) -> "Model":
        """The model of the columns in the mask `present`."""
        gaussians = self.require_gaussians("answer for missing features").marginal(present)
        deciding = gaussians if self.settings.rank is None else self._deciding.marginal(present)
        model = replace(self, gaussians=gaussians, rule=deciding.rule(self.priors))
        vars(model)["_deciding"] = deciding
        return model

    def require_gaussians(self, what: str) -> Gaussians:
        """The Gaussians, or an error that says that the model has no `what`."""
        if self.gaussians is None:
            raise DataError(
                f"{self.settings} is a rule with no probability model, so it has no {what}. "
                "Use its scores, or a Gaussian method such as lda."
            )
        return self.gaussians

    def require_distances(self) -> None:
        """Refuse if the model has no distances."""
        if not self.has_distances:
            self.require_gaussians("distances")

    def require_tails(self) -> Tails:
        """The `tails`, or an error that says how to get them."""
        self.require_distances()
        if self.tails is None:
            raise DataError(
                f"No formula gives the typicality of this {self.method} model, so it needs "
                "calibration. Fit it with calibrate=True (--calibrate on the command line), "
                "or call calibrated(X, y) with held-out rows."
            )
        return self.tails

    @cached_property
    def _deciding(self) -> Gaussians:
        gaussians = self.require_gaussians("probabilities")
        return gaussians if self.settings.rank is None else gaussians.projected(self.settings.rank)

    @cached_property
    def distance_form(self) -> Quadratic:
        """The form that scores −½ of the squared Euclidean or Mahalanobis `distances`."""
        self.require_distances()
        gaussians = self.gaussians or templates.unit_spheres(self.means)
        if self.settings.metric == "euclidean":
            gaussians = replace(gaussians, factors=Diagonal(np.ones((1, len(gaussians.used)))))
        return gaussians.distance_form

    @cached_property
    def _projection(self) -> Linear:
        center, axes, _ = self.canonical
        if not axes.size:
            raise DataError("There are no canonical axes: every feature is constant.")
        return Linear(center, axes, np.zeros(axes.shape[1]))

    def _in_blocks(self, X: Matrix, function: Callable[[Matrix], AnyArray]) -> AnyArray:
        """Apply a function that has n × K temporaries to few enough rows at a time."""
        blocks = spans(X.shape[0], max(1024, (1 << 18) // len(self.classes)))
        if len(blocks) <= 1:
            return function(X)
        if on_device(X.values):
            parts = [function(X.part(rows)) for rows in blocks]
            return namespace(parts[0]).concat(parts)
        first = function(X.part(blocks[0]))
        result = np.empty_like(first, shape=(X.shape[0], *first.shape[1:]))

        def fill(rows: slice) -> None:
            result[rows] = function(X.part(rows)) if rows.start else first

        parallel_map(fill, blocks, uses_blas=True)
        return result


def as_model(model: Any) -> Model:
    """A Model, or the one that a fitted estimator holds."""
    found = getattr(model, "model_", model)
    if not isinstance(found, Model):
        raise DataError(
            f"Expected a Model or a fitted discrim estimator, not {type(model).__name__}."
        )
    return found
