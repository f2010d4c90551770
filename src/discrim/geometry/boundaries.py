"""The exact boundary between two classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from discrim.backends.outputs import Output
from discrim.backends.scoring import compute_scores
from discrim.data.labels import class_positions
from discrim.data.matrix import EPSILON_64, gen_batches
from discrim.errors import DataError, Unsupported
from discrim.geometry.equations import Polynomial, equation, everyday_name
from discrim.geometry.quadrics import TOLERANCE, Kind, Quadric
from discrim.geometry.roots import in_range
from discrim.model.model import Model, as_model
from discrim.rules.base import LinearRule, PolynomialRule
from discrim.rules.quadratic import QuadraticRule
from discrim.util.arrays import Array, to_host
from discrim.util.text import listing, quoted

if TYPE_CHECKING:
    from discrim.geometry.principal import Principal

#: Curved geometry factorizes d × d matrices, which takes minutes beyond this many features.
MAX_CURVED_FEATURES = 4_000
#: A coefficient is zero if it is below this fraction of the terms that were summed into it.
_ROUNDING = 64 * EPSILON_64


def boundary(model: Any, a: Any = None, b: Any = None) -> "Boundary":
    """Find the surface on which two classes score alike, under the model's priors and costs.

    Parameters
    ----------
    model : Model or fitted estimator
        A linear or quadratic rule.
    a, b : label, optional
        The two classes. A model of two classes needs neither.

    Returns
    -------
    Boundary
        Its kind, equation and geometry.

    Examples
    --------
    >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
    >>> discrim.boundary(model).normal
    array([-1.,  0.])
    """
    model = as_model(model)
    i, j = pair_positions(model, a, b)
    if (log_priors := model.policy.equivalent_log_priors((i, j))) is None:
        raise Unsupported(
            "These costs differ by the kind of mistake, so the boundaries are not quadrics. "
            "plot draws them, and with_costs(None) gives the model that has equations."
        )
    if (rule := model.estimate.rule(log_priors).polynomial()) is None:
        raise Unsupported(
            f"The scores of {model.settings} are neither linear nor quadratic, so its "
            "boundaries have no single equation. plot draws them."
        )
    if np.isinf(rule.bias[[i, j]]).all():
        raise DataError(
            f"Neither of {listing('class', model.classes[[i, j]])} is ever chosen, as each has a "
            "prior or a cost of zero. They have no boundary: name another pair."
        )
    return Boundary._of(model, rule, i, j)


def pair_positions(model: Model, a: Any, b: Any) -> tuple[int, int]:
    """The positions of two different classes, which need no names if there are no others."""
    if a is None and b is None and len(model.classes) == 2:
        return 0, 1
    if a is None or b is None:
        raise DataError(f"Name two of the {listing('class', model.classes, most=12)}.")
    i, j = class_positions(model.classes, [a, b]).tolist()
    if i == j:
        raise DataError(f"Name two different classes, not {quoted(a)} twice.")
    return i, j


def check_curved(n_features: int) -> None:
    """Refuse curved geometry in more features than the limit."""
    if n_features > MAX_CURVED_FEATURES:
        raise DataError(
            f"This rule is not linear and has {n_features:,} features, but the geometry of such "
            f"rules is limited to {MAX_CURVED_FEATURES:,}. Use fewer features, or a linear method."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Boundary:
    """The surface g_a − g_b = xᵀWx + wᵀx + w0 = 0. Class a is chosen over b where that is positive.

    Calling it gives g_a − g_b for each row. It is held about a point near the two classes, so
    everything but `w` and `w0` keeps its precision far from the origin.

    Examples
    --------
    >>> discrim.boundary(discrim.from_gaussians([[0, 0], [0, 0]], [1, 2])).name
    'circle'
    """

    #: The labels a and b.
    classes: tuple[Any, Any]
    _model: Model
    _positions: tuple[int, int]
    _quadric: Quadric

    @classmethod
    @in_range()
    def _of(cls, model: Model, rule: PolynomialRule, i: int, j: int) -> "Boundary":
        """The boundary under `rule` between the classes at two positions."""
        origin = model.means[i] / 2 + model.means[j] / 2
        if (plane := rule.hyperplane(i, j, origin)) is None:
            check_curved(model.derived.n_features)
            quadric = Quadric.between(cast(QuadraticRule, rule), i, j)
        else:
            quadric = _hyperplane(model, i, j, origin, *plane)
        a, b = model.classes[[i, j]].tolist()
        return cls((a, b), model, (i, j), quadric)

    @cached_property
    def kind(self) -> Kind:
        """The kind of surface, by a name that holds in any dimension."""
        kind = self._quadric.kind if np.isfinite(self._quadric.constant) else "empty"
        if kind != "ellipsoid":
            return kind
        off = abs(self.W - self.W[0, 0] * np.eye(len(self.W))).max()
        return "sphere" if off <= 10 * TOLERANCE * abs(self.W[0, 0]) else kind

    @property
    def name(self) -> str:
        """The everyday name of the kind in this dimension, such as "line" or "parabola"."""
        return everyday_name(
            self.kind, self._model.derived.n_features, int(self._quadric.curved.sum())
        )

    @cached_property
    @in_range()
    def W(self) -> Array:
        """The symmetric d × d quadratic term. For a hyperplane, zeros that take no memory."""
        quadric, d = self._quadric, self._model.derived.n_features
        if not quadric.curved.any():
            return np.broadcast_to(0.0, (d, d))
        W = (quadric.frame * quadric.curvatures) @ quadric.frame.T
        sizes = np.sqrt(quadric.frame**2 @ (1 + abs(quadric.curvatures)))
        return _cleaned(W / 2 + W.T / 2, np.outer(sizes, sizes))

    @property
    def w(self) -> Array:
        """The linear term, of length d."""
        return self.about(np.zeros(self._model.derived.n_features)).w

    @property
    def w0(self) -> float:
        """The constant term. It is infinite if one of the classes has a prior of zero."""
        return self.about(np.zeros(self._model.derived.n_features)).w0

    @property
    def normal(self) -> Array | None:
        """A hyperplane's unit normal, which points to class a's side. None for other kinds."""
        return self.w / np.hypot.reduce(self.w) if self.kind == "hyperplane" else None

    @property
    @in_range()
    def x0(self) -> Array | None:
        """The point where a hyperplane meets the line of the two means. None for other kinds.

        If that line is parallel to the hyperplane, its point nearest to the means' midpoint.
        """
        if self.kind != "hyperplane":
            return None
        first, second = self._model.means[list(self._positions)]
        _, w, gap, middle = self.about(first / 2 + second / 2)
        along = (first - second) / (abs(first - second).max() or 1)
        if abs(w @ along) <= TOLERANCE * (abs(w) @ abs(along)):
            along = w / abs(w).max()
        return np.asarray(middle - gap / (w @ along) * along)

    @property
    def center(self) -> Array | None:
        """A curved surface's center of symmetry, if it has one. Of many, one near the classes."""
        quadric = self._quadric
        has_one = quadric.central and quadric.curved.any() and self.kind != "empty"
        return quadric.center.copy() if has_one else None

    @property
    def axes(self) -> Array | None:
        """The semi-axes s of a surface with a center, longest first: Σ sign(s) (y / s)² = 1.

        An axis that the surface does not cross is negative. Those of a cone are zero.
        """
        return None if self.center is None else self._semi_axes[0].copy()

    @property
    def directions(self) -> Array | None:
        """Unit vectors along the `axes`, as columns: y = (x − center) directions."""
        return None if self.center is None else self._semi_axes[1].copy()

    def __call__(self, X: Any) -> Array:
        """g_a − g_b for each row."""
        quadric = self._quadric
        if not quadric.curved.any():
            w = self.about(quadric.origin).w
            rule = LinearRule(quadric.origin, w[:, None].copy(), np.zeros(1))
            gaps = compute_scores(rule, self._model.design_matrix(X), Output.PROJECTION)
            return to_host(gaps)[:, 0] + quadric.constant
        coordinates = ((rows - quadric.origin) @ quadric.frame for rows in self._blocks(X))
        parts = [np.vecdot(t, quadric.curvatures * t + quadric.slopes) for t in coordinates]
        return np.asarray(np.concatenate(parts) + quadric.constant)

    def distance(self, X: Any) -> Array:
        """Compute each row's signed Euclidean distance to the surface.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive on class a's side. Infinite if the surface is empty.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> line.distance([[1, 7]]).round(6)
        array([3.])
        """
        if self.kind == "hyperplane":
            return np.asarray(self(X) / np.hypot.reduce(self.w))
        if self.kind in ("empty", "everywhere"):
            return np.copysign(np.inf if self.kind == "empty" else 0.0, self(X))
        return np.concatenate([self._project(rows)[1] for rows in self._blocks(X)])

    def nearest(self, X: Any) -> Array:
        """Find the point of the surface that is nearest to each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Where several are equally near, any one.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> line.nearest([[1, 7]]).round(6)
        array([[4., 7.]])
        """
        if self.kind == "empty":
            raise DataError(f"There is no nearest point: {self._verdict()}.")
        return np.concatenate([self._project(rows)[0] for rows in self._blocks(X)])

    def equation(self, digits: int = 6, terms: int | None = None) -> str:
        """Write the equation in the features' names.

        Parameters
        ----------
        digits : int, default 6
            Significant digits.
        terms : int, optional
            The most terms to show.

        Returns
        -------
        str
            One line of text.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> print(line.equation())
        -2 x1 + 8 = 0
        """
        return equation(self._readable(), self._model.derived.features, digits, terms, latex=False)

    def latex(self, digits: int = 6, terms: int | None = None) -> str:
        r"""Write the equation as LaTeX mathematics.

        Parameters
        ----------
        digits : int, default 6
            Significant digits.
        terms : int, optional
            The most terms to show.

        Returns
        -------
        str
            It has no dollar signs around it.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> print(line.latex())
        -2\,x_{1} + 8 = 0
        """
        return equation(self._readable(), self._model.derived.features, digits, terms, latex=True)

    def to_dict(self) -> dict[str, Any]:
        """Describe the surface for programs.

        Returns
        -------
        dict
            Plain lists and numbers. W is None where it is zero.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> line.to_dict()['kind']
        'hyperplane'
        """
        W, w, w0, _ = self.about(np.zeros(self._model.derived.n_features))
        names = ("normal", "x0", "center", "axes", "directions")
        arrays = {"W": W, "w": w} | {name: getattr(self, name) for name in names}
        return {
            "classes": list(self.classes),
            "features": self._model.derived.features,
            "kind": self.kind,
            "name": self.name,
            "equation": self.equation(),
            "latex": self.latex(),
            "w0": w0,
            **{name: None if array is None else array.tolist() for name, array in arrays.items()},
        }

    def __repr__(self) -> str:
        if self.kind in ("empty", "everywhere"):
            return f"{self.name}: {self._verdict()}"
        return f"{self.name}: {self.equation(terms=120)}"

    @in_range()
    def about(self, point: Array) -> Polynomial:
        """Expand g_a − g_b as a polynomial in x − point.

        Parameters
        ----------
        point : ndarray of shape (n_features,)
            The new origin.

        Returns
        -------
        Polynomial
            The terms W, w and w0.

        Examples
        --------
        >>> model = discrim.from_gaussians([[2, 3], [6, 5]], [[2, 1], [1, 2]])
        >>> line = discrim.boundary(model)
        >>> round(line.about(np.array([3.0, 0.0])).w0, 6)
        2.0
        """
        quadric = self._quadric
        offset = point - quadric.origin
        t, reach = offset @ quadric.frame, abs(offset) @ abs(quadric.frame)
        slopes, bends = quadric.slopes, quadric.curvatures
        sizes = abs(bends) * reach + abs(slopes)
        lengths = abs(quadric.frame).max(axis=1) * sizes.sum()
        w = _cleaned(quadric.frame @ (2 * bends * t + slopes), lengths)
        w0 = _cleaned(t @ (bends * t + slopes) + quadric.constant, sizes @ reach + abs(bends).max())
        return Polynomial(self.W if quadric.curved.any() else None, w, float(w0), point)

    def _readable(self) -> Polynomial:
        """The polynomial, about a round value of each feature that is far from zero.

        Expanded about zero, such a feature would leave no correct digit in the printed equation.
        """
        units, origin = _units(self._model), self._quadric.origin
        far = (abs(origin) > 1e3 * units) & (units > 0)
        steps = 10 ** np.ceil(np.log10(np.where(far, units, 1)) + 1)
        return self.about(np.where(far, np.round(origin / steps) * steps, 0))

    def _verdict(self) -> str:
        a, b = map(quoted, self.classes)
        if self.kind == "everywhere":
            return f"classes {a} and {b} score alike at every point"
        ahead, behind = (a, b) if self._quadric.constant > 0 else (b, a)
        return f"class {ahead} outscores class {behind} at every point"

    @cached_property
    def _principal(self) -> "Principal":
        from discrim.geometry.principal import Principal

        return Principal.of(self._quadric)

    @cached_property
    def _semi_axes(self) -> tuple[Array, Array]:
        values = self._principal.values[: self._quadric.curved.sum()]
        squares = -self._quadric.level / values
        order = np.argsort(-squares, kind="stable")
        vectors = self._principal.vectors[:, order]
        signs = np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(len(order))])
        return (np.sign(squares) * np.sqrt(abs(squares)))[order], vectors * signs + 0.0

    def _project(self, rows: Array) -> tuple[Array, Array]:
        if self.kind not in ("hyperplane", "everywhere"):
            return self._principal.project(rows, touching=self.kind == "degenerate")
        bare = replace(self, _model=self._model.without_preprocessing())
        distances, normal = bare.distance(rows), self.normal
        return rows - distances[:, None] * (0 if normal is None else normal), distances

    def _blocks(self, X: Any) -> Iterator[Array]:
        """Checked float64 rows, few enough at a time for the cache. There is always one block."""
        matrix = self._model.design_matrix(X)
        n, d = matrix.shape
        for block in gen_batches(n, max(64, (1 << 15) // d)) or [slice(0, 0)]:
            matrix.check(rows := matrix.dense(block), range(block.start, block.stop))
            yield rows


def _hyperplane(model: Model, i: int, j: int, origin: Array, w: Array, gap: float) -> Quadric:
    """(x − origin) w + gap, without the terms that are only rounding."""
    if model.classifier.has("gaussians"):
        units = _units(model)
        effects = abs(w) * units
        w = np.where(effects <= _ROUNDING * effects.max(), 0, w)
        blur = _ROUNDING * units + EPSILON_64 * abs(origin)
        if (abs(model.means[i] - model.means[j]) <= blur).all():
            # Means that differ only by rounding give no direction, so the priors decide.
            w, gap = np.zeros_like(w), 0.0 if abs(gap) <= TOLERANCE else gap
    return Quadric(origin, w[:, None], np.zeros(1), np.ones(1) * w.any(), gap, origin, gap)


def _units(model: Model) -> Array:
    """A length for each feature, of about the standard deviation within classes."""
    if not model.classifier.has("gaussians"):
        return np.asarray(np.ptp(model.means, axis=0))
    gaussians, units = model.classifier.gaussians(), np.zeros(model.derived.n_features)
    units[gaussians.used] = 1 / gaussians.factors.sensitivity()
    return units


def _cleaned(values: Array, sizes: Array) -> Array:
    """Read-only values, with zero for those that are only rounding in terms of these sizes."""
    result = np.where(abs(values) <= _ROUNDING * sizes, 0.0, values)
    result.setflags(write=False)
    return result
