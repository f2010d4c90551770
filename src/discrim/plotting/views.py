"""What a figure shows of feature space: its coordinates, its rows and its window."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from discrim.backends.encoding import encode
from discrim.data.labels import class_positions
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.schema import Schema
from discrim.data.sources import as_batch
from discrim.densities.gaussian import Gaussians
from discrim.errors import DataError, MissingValue
from discrim.geometry.sections import CrossSection
from discrim.model.fit_info import FitInfo
from discrim.model.model import Model
from discrim.model.policy import DecisionPolicy
from discrim.rules.factors import Triangular
from discrim.util.arrays import Array, library_of
from discrim.util.text import listing, quoted

#: Not a seed that people choose: rows simulated from the same stream would be sampled by class.
SEED = 0x9E3779B97F4A7C15


@dataclass(frozen=True, eq=False)
class View:
    """m coordinates. A row is drawn at (x − anchor) axes + offset, its projection.

    The region drawn at p is the decision at anchor + (p − offset) basis, in a slice.
    """

    model: Model
    anchor: Array  # (d,)
    offset: Array  # (m,)
    axes: Array  # (d, m)
    basis: Array  # (m, d)
    names: list[str]
    #: What the figure must say of itself, if it does not show the whole space.
    caption: str = ""
    #: A model of the m coordinates alone, whose regions are drawn instead of the slice's.
    projection: Model | None = None
    #: Whether the coordinates are canonical scores.
    is_canonical: bool = False

    def project(self, rows: Array) -> Array:
        """Rows (n, d) as points (n, m)."""
        return np.asarray((rows - self.anchor) @ self.axes + self.offset)

    @cached_property
    def means(self) -> Array:
        """The K × m class means."""
        return self.project(self.model.means)

    @cached_property
    def roots(self) -> Array | None:
        """A, K × m × m, such that each Gaussian class is its mean + z A for white z."""
        if not self.model.classifier.has("gaussians"):
            return None
        gaussians, m = self.model.classifier.gaussians(), len(self.names)
        roots = [gaussians.root_along(self.axes, k) for k in range(len(gaussians.factors))]
        square = np.linalg.qr(np.pad(roots, ((0, 0), (0, m), (0, 0))), "r")
        return np.broadcast_to(np.asarray(square), (len(self.means), m, m))

    def section(self, limits: Array) -> CrossSection:
        """The regions that fill m × 2 limits."""
        if self.projection is not None:
            return CrossSection(
                self.projection, limits.mean(axis=1), np.diagflat(np.diff(limits) / 2)
            )
        origin = self.anchor + (limits.mean(axis=1) - self.offset) @ self.basis
        return CrossSection(self.model, origin, np.diff(limits) / 2 * self.basis)


def in_canonical_space(model: Model, X: Any) -> tuple[Model, Any, int] | None:
    """For nonlinear canonical scores: a model of them, X as them, and `most` for `choose_view`."""
    if (nonlinear := model.estimate.canonical_space()) is None:
        return None
    estimate, policy = nonlinear[1], model.policy
    if estimate.means.shape[1] > 2:
        # A slice would miss most classes. On these axes they have unit variance, and so project.
        estimate = replace(Gaussians.spherical(estimate.means), weights=model.priors)
        policy = DecisionPolicy(policy.priors, policy.costs)
    inputs = Schema(estimate.means.shape[1])
    linear = Model(model.classes, inputs, (), estimate, policy, FitInfo(model.settings))
    return linear, None if X is None else model.transform(X), 0


def choose_view(model: Model, features: Any, at: Any, most: int, axes: Any = None) -> View:
    """The named features, else all if there are at most `most`, else the canonical plane."""
    if axes is not None:
        if features is not None or at is not None:
            raise DataError("A figure has either canonical axes or features, so name one kind.")
        if (view := _canonical(model, axes)) is None:
            raise DataError("The class means are equal, so there are no canonical axes.")
        return view
    if features is not None:
        return _of_features(model, _positions(model, features), at)
    if at is not None:
        raise DataError("at fixes the features that are not drawn, so name some with features.")
    if model.n_features <= most:
        return _of_features(model, list(range(model.n_features)), None)
    # Equal means have no canonical plane, though their covariances may still part them.
    return _canonical(model) or _of_features(model, [0, 1], None)


def _positions(model: Model, features: Any) -> list[int]:
    names = model.inputs.names
    known: dict[Any, int] = {key: j for j, name in enumerate(names) for key in (j, name)}
    wanted = [features] if isinstance(features, str | Integral) else list(features)
    if unknown := [feature for feature in wanted if feature not in known]:
        raise DataError(
            f"There is no feature {quoted(unknown[0])}: the model has "
            f"{listing('feature', names, most=12)}. Give names, or positions from 0."
        )
    columns = [known[feature] for feature in wanted]
    if not 1 <= len(set(columns)) == len(columns) <= 3:
        raise DataError(f"features must name one, two or three different features, not {wanted}.")
    return columns


def _of_features(model: Model, columns: list[int], at: Any) -> View:
    anchor = model.means.mean(axis=0)
    if at is not None:
        # A pandas series has names to be matched by.
        at = at.to_frame().T if library_of(at) == "pandas" and at.ndim == 1 else at
        row = model.design_matrix([at] if np.ndim(at) == 1 else at)
        row.check_all()
        if row.shape[0] != 1:
            raise DataError(f"at must be one row, not {row.shape[0]:,}.")
        anchor = row.dense()[0].copy()
    anchor[columns] = 0
    basis = np.zeros((len(columns), model.n_features))
    basis[np.arange(len(columns)), columns] = 1
    names, caption = model.inputs.names, ""
    if len(columns) < model.n_features:
        held = "their means" if at is None else "given values"
        caption = f"Rows projected; regions in the slice with other features at {held}"
        has_density = model.classifier.has("density")
        if (
            at is None
            and has_density
            and np.isin(columns, model.classifier.density("marginal").used).all()
        ):
            # A slice through the middle can miss whole classes. Gaussians project exactly.
            model = replace(
                model, estimate=model.classifier.marginal(basis.sum(axis=0) > 0).estimate
            )
            caption = f"Projection: the rule given {len(columns)} of {len(names):,} features"
    offset = np.zeros(len(columns))
    return View(model, anchor, offset, basis.T, basis, [names[j] for j in columns], caption)


def _axis_positions(numbers: Any, n_axes: int) -> list[int]:
    if numbers is None:
        return list(range(min(2, n_axes)))
    wanted = [numbers] if isinstance(numbers, Integral) else list(numbers)
    valid = all(isinstance(number, Integral) and 1 <= int(number) <= n_axes for number in wanted)
    if not (valid and 1 <= len(set(wanted)) == len(wanted) <= 2):
        raise DataError(
            f"axes must be one or two different numbers from 1 to {n_axes}, not {wanted}."
        )
    return [int(number) - 1 for number in wanted]


def _canonical(model: Model, numbers: Any = None) -> View | None:
    """The canonical axes with these numbers: by default the first two, or the only one."""
    center, axes, variances = model.canonical
    if not np.ptp(model.means, axis=0).any() or not variances.any():
        return None
    axes = axes[:, variances > 1e-20 * variances.max()]
    offsets, chosen = model.means - center, _axis_positions(numbers, axes.shape[1])
    m = len(chosen)
    # The means span the slice. For a shared covariance, moving off it changes no canonical score.
    sizes = np.linalg.norm(offsets @ axes, axis=0)
    basis = (np.linalg.lstsq(offsets @ axes / sizes, offsets)[0] / sizes[:, None])[chosen]
    shares = variances / variances.sum()
    names = [f"Canonical axis {j + 1}" for j in chosen]
    if axes.shape[1] > 1:
        names = [f"{name} ({shares[j]:.1%})" for name, j in zip(names, chosen, strict=True)]
    place = f"the canonical {'plane' if m > 1 else 'axis'}"
    view = View(
        model,
        center,
        np.zeros(m),
        axes[:, chosen],
        basis,
        names,
        f"Projection on {place}",
        is_canonical=True,
    )
    if model.estimate.canonical() is not None and axes.shape[1] == m:
        return view
    if (projection := _projected(view)) is None:
        return replace(view, caption=f"Rows projected; regions in the slice along {place}")
    return replace(view, projection=projection, caption=f"Projection: the rule given {place} alone")


def _projected(view: View) -> Model | None:
    """The Bayes rule of the projected classes, if they are Gaussians that vary in the view."""
    model = view.model
    if view.roots is None or not view.roots.diagonal(0, 1, 2).all():
        return None
    roots = view.roots[: len(model.classifier.gaussians().factors)]
    factors = Triangular(np.linalg.inv(roots * np.sign(roots.diagonal(0, 1, 2))[:, :, None]))
    gaussians = Gaussians(view.means, np.arange(len(view.names)), factors, model.priors)
    return replace(
        model, inputs=Schema(len(view.names)), estimate=gaussians, info=FitInfo(model.settings)
    )


class ProjectedRows(NamedTuple):
    """The rows that are drawn."""

    points: Array  # (n, m)
    #: The position of each one's class, or −1 if there are no labels.
    codes: Array
    #: How many were given.
    total: int


def rows_in_view(view: View, X: Any, y: Any, most: int | None) -> ProjectedRows:
    """Check and project the rows. Of more than `most`, a fixed random sample of about that many."""
    if most is not None and (not isinstance(most, Integral) or most < 1):
        raise DataError(f"max_points must be a whole number from 1, or None, not {most!r}.")
    if X is None and y is not None:
        raise DataError("y labels the rows of X, so give X too.")
    matrix = view.model.design_matrix(np.empty((0, view.model.n_features)) if X is None else X)
    matrix = _completed(view.model, matrix)
    n, d = matrix.shape
    codes = np.full(n, -1) if y is None else _codes(view.model, matrix, y)
    chosen = np.arange(n)
    if most is not None and n > most:
        # A rare class keeps enough rows to be seen.
        counts = np.bincount(codes + 1)
        probabilities = np.maximum(most / n, min(50, most / len(counts)) / np.maximum(counts, 1))
        chosen = np.flatnonzero(np.random.default_rng(SEED).random(n) < probabilities[codes + 1])
    blocks = gen_batches(len(chosen), max(1, (1 << 22) // d))
    points = [view.project(matrix.dense(chosen[block])) for block in blocks]
    return ProjectedRows(np.concatenate([view.means[:0], *points]), codes[chosen], n)


def _completed(model: Model, matrix: Matrix) -> Matrix:
    """The rows, with each missing cell at its expectation if the model's fit allowed for those."""
    try:
        matrix.check_all()
    except MissingValue:
        allowed = model.takes_missing or model.settings["missing"] == "drop"
        if not (allowed and model.classifier.has("density")):
            raise
        return model.classifier.density("").observed().completed(matrix)
    return matrix


def _codes(model: Model, matrix: Matrix, y: Any) -> Array:
    batch = as_batch(matrix, y)
    if not len(batch):
        return np.empty(0, np.intp)
    classes, codes, _ = encode(batch.y, matrix)
    return np.asarray(class_positions(model.classes, classes)[codes])


def window(view: View, rows: ProjectedRows, given: Any, extra: Array) -> Array:
    """The m × 2 limits: as given, or enough for the rows, the classes and the `extra` points."""
    if given is not None:
        return _checked_limits(given, len(view.names))
    points = [rows.points, view.means, extra]
    if view.roots is not None:
        deviations = 2.2 if len(rows.points) and len(view.names) > 1 else 3.2
        reach = deviations * np.linalg.norm(view.roots, axis=1)
        points += [view.means - reach, view.means + reach]
    low, high = np.concatenate(points).min(axis=0), np.concatenate(points).max(axis=0)
    widths = np.where(high - low > 1e-14 * abs(high), high - low, 0)
    bare = view.roots is None and not len(rows.points)
    fallback = np.maximum(widths.max() or 1, 1e-6 * abs(high)) / 2
    margins = np.where(widths > 0, (0.4 if bare else 0.05) * widths, fallback)
    return np.column_stack([low - margins, high + margins])


def _checked_limits(given: Any, m: int) -> Array:
    wanted = f"limits must be a finite (low, high) for each of the {m} axes, not {given!r}."
    try:
        limits = np.array(given, np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise DataError(wanted) from error
    if limits.shape != (m, 2) or not np.isfinite(limits).all() or (np.diff(limits) <= 0).any():
        raise DataError(wanted)
    return limits
