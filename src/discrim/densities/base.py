"""What a method estimates of the classes, and the capabilities that it declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from discrim.backends.outputs import Output
from discrim.backends.scoring import compute_scores
from discrim.data.labels import class_positions
from discrim.data.matrix import Matrix
from discrim.densities.typicality import DistanceDistribution
from discrim.errors import Unsupported
from discrim.graph import Node
from discrim.rules.base import LinearRule, Rule
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import AnyArray, Array, namespace
from discrim.util.limits import check_memory
from discrim.util.records import Frozen, Record

#: "probabilities": its scores are log posteriors. "distances": it measures how far a row lies from
#: each class. "density": it is a `Density`. "gaussians": it is one Gaussian for each class.
Capability: TypeAlias = Literal["probabilities", "distances", "density", "gaussians"]


class Discriminant(NamedTuple):
    """One class's g(x) = xᵀWx + wᵀx + w0."""

    W: Array
    w: Array
    w0: float


@dataclass(frozen=True, eq=False)
class Discriminants(Frozen):
    """The coefficients of g_k(x) = xᵀWx + wᵀx + w0. Index it by position or text label for one.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels.
    w : ndarray of shape (n_classes, n_features)
        The linear terms.
    w0 : ndarray of shape (n_classes,)
        The constants.

    Examples
    --------
    >>> model = discrim.from_gaussians([[0, 0], [4, 2]], 1, classes=["a", "b"])
    >>> model.discriminants["b"].w
    array([4., 2.])
    """

    classes: Array
    w: Array
    w0: Array
    #: From a class's position to its inverse covariance. None for a linear rule.
    _precision: Callable[[int], Array] | None = field(default=None, repr=False)

    @classmethod
    def _of_linear(cls, classes: Array, rule: LinearRule) -> "Discriminants":
        return cls(classes, rule.weights.T, rule.bias - rule.center @ rule.weights)

    @property
    def is_linear(self) -> bool:
        """Whether every W is zero."""
        return self._precision is None

    @cached_property
    def W(self) -> Array:
        """The K × d × d quadratic terms, −½Σ_k⁻¹."""
        n_classes, d = self.w.shape
        if self._precision is None:
            return np.broadcast_to(0.0, (n_classes, d, d))
        check_memory(16.0 * n_classes * d * d, "The quadratic terms", "Use scores(X) instead.")
        return np.stack([-0.5 * self._precision(k) for k in range(n_classes)])

    def __len__(self) -> int:
        return len(self.w0)

    def __getitem__(self, which: Any) -> Discriminant:
        k = which if isinstance(which, Integral) else class_positions(self.classes, [which])[0]
        return Discriminant(self.W[k], self.w[k], float(self.w0[k]))

    def __iter__(self) -> Iterator[Discriminant]:
        return (self[k] for k in range(len(self)))


class Canonical(NamedTuple):
    """The axes that best separate the class means. A row's scores are (x − center) axes."""

    center: Array  # (d,): the mean of the class means, by class size
    axes: Array  # (d, L), each of unit variance within classes
    variances: Array  # (L,): the variance of the class means along each axis


class Estimate(Record, ABC):
    """The classes, as a method estimates them. `capabilities` says what they can answer."""

    capabilities: ClassVar[frozenset[Capability]] = frozenset()
    #: The K × d class means, or templates.
    means: Array

    @abstractmethod
    def rule(self, log_priors: Array) -> Rule:
        """The discriminant functions. An estimate without probabilities ignores the priors."""

    def discriminants(self, classes: Array, log_priors: Array) -> Discriminants | None:
        """The coefficients of `rule` about the origin, if it is a polynomial."""
        linear = self.rule(log_priors).linear()
        return None if linear is None else Discriminants._of_linear(classes, linear)

    def canonical(self) -> Canonical | None:
        """Its own canonical axes. None leaves them to the pooled covariance of the moments."""
        return None

    def canonical_space(self) -> "tuple[Rule, Estimate] | None":
        """If the canonical scores are not linear: their rule, and this estimate in their terms."""
        return None

    def describe(self) -> list[str]:
        """Lines for a model's summary."""
        return []

    def distance_rule(self) -> QuadraticRule | None:
        """The rule whose scores are −½ of the squared distances, if those are quadratic."""
        return None

    def distances(self, X: Matrix, dtype: type = np.float64) -> AnyArray:
        """The n × K distances. Override this, `squared_distances` or `distance_rule`."""
        if (rule := self.distance_rule()) is not None:
            return compute_scores(rule, X, Output.DISTANCES, dtype)
        xp = namespace(squared := self.squared_distances(X))
        return xp.astype(xp.sqrt(squared), getattr(xp, dtype.__name__), copy=False)

    def squared_distances(self, X: Matrix) -> AnyArray:
        """The squares of `distances`."""
        if (rule := self.distance_rule()) is None:
            return self.distances(X) ** 2
        return compute_scores(rule, X, Output.SQUARED_DISTANCES)

    def lower(self, x: Node) -> Node:
        """`squared_distances` for one row, as a graph for export. The scores lower as `rule`."""
        if (rule := self.distance_rule()) is None:
            raise Unsupported(f"The distances of {self.tag} cannot be exported, nor its rejection.")
        return -2 * rule.lower(x)

    def completed(self, X: Matrix) -> Matrix:
        """The rows with their expected values in any missing cells, if this estimate takes such."""
        return X

    def recover_distances(self, rule: Rule, scores: Array) -> Array | None:
        """The squared distances from the scores of `rule`, where that saves a pass."""
        return None

    def distance_distribution(self) -> DistanceDistribution | None:
        """The distribution of true members' squared distances, where a formula gives it."""
        return None


class Density(Estimate):
    """A probability density for each class."""

    capabilities = frozenset[Capability](["probabilities", "distances", "density"])
    #: The classes' sizes, up to a constant.
    weights: Array
    #: The positions of the columns in use.
    used: Array

    @abstractmethod
    def log_densities(self, X: Matrix) -> AnyArray:
        """ln p(x | k), n × K, in the columns in use."""

    @abstractmethod
    def marginal(self, present: Array) -> "Density":
        """The densities of the columns in the mask `present`. The others go out of use."""

    @abstractmethod
    def sample(self, codes: Array, rng: np.random.Generator) -> Array:
        """A random row from each of these classes."""

    def observed(self, n_absent: int = 0) -> "Density":
        """These densities for rows with NaN in `marginalizable` features, each in its other cells.

        Only the `distance_distribution` depends on how many features in use the rows lack.
        """
        return self

    @property
    def marginalizable(self) -> Array:
        """A mask of the features that `observed` can do without. Others need a `marginal`."""
        return np.zeros(self.means.shape[1], dtype=bool)


@dataclass(frozen=True, eq=False)
class LinearMachine(Estimate, tag="LinearMachine"):
    """Linear discriminant functions that were fitted directly, with no probability model."""

    means: Annotated[Array, "real K d"]
    functions: LinearRule

    def rule(self, log_priors: Array) -> LinearRule:
        return self.functions
