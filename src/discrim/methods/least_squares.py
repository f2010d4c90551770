"""The linear machines that solve equations: least squares, and the exact solution.

Each class's score is a linear fit to its 0/1 indicator. For two classes, the difference of the
scores is therefore the fit to the targets −1 and +1.
"""

import numpy as np

from discrim.engine.encoding import encode
from discrim.engine.forms import Linear, median_center
from discrim.engine.scoring import best_classes
from discrim.inputs.arrays import Array, to_host
from discrim.inputs.errors import DataError, listing
from discrim.inputs.labels import search_classes
from discrim.methods.task import Task
from discrim.model.columns import judge_columns
from discrim.model.estimation import estimate
from discrim.model.model import Model
from discrim.model.spreads import Dense
from discrim.moments import Moments

#: The total scatter is solved as it stands while its condition number is below about this.
_WELL_CONDITIONED = 1e6
#: Masking is looked for among about this many rows.
_INSPECTED_ROWS = 2000


def least_squares(task: Task) -> Model:
    """Minimize Σ w ‖indicators − g(x)‖² + ridge ‖weights‖². The intercepts are not penalized."""
    notes: list[str] = []
    ridge = task.settings.ridge or 0.0
    weights = _solve_total(task.moments, ridge, notes)
    if weights is None:
        weights, notes = _solve_within(task.moments, ridge)
    rule = _rule(task.moments, weights)
    return task.model(rule, notes + _masking(task, rule))


def exact(task: Task) -> Model:
    """The hyperplane on which d + 1 rows of two classes score exactly −1 and +1."""
    rows, moments = task.require_rows(), task.moments
    n, d = rows.X.shape
    if len(moments.classes) != 2:
        raise DataError(
            f"exact needs two classes, but there are {len(moments.classes):,}. Use least-squares."
        )
    if n != d + 1:
        raise DataError(
            f"exact needs one row more than there are features: {d + 1:,} rows for {d:,} "
            f"features, but there are {n:,}. Use least-squares for any number of rows."
        )
    centered = rows.X.dense() - moments.grand_mean
    scales = np.abs(centered).max(axis=0) + np.finfo(np.float64).tiny
    design = np.column_stack([np.ones(n), centered / scales])
    rounding = moments.epsilon * (1 + np.abs(moments.grand_mean) / np.maximum(scales, 1e-150))
    rank = np.linalg.matrix_rank(design, tol=4 * n * rounding[centered.any(axis=0)].max(initial=0))
    if rank < n:
        raise DataError(
            f"exact needs affinely independent rows, but these {n:,} span only "
            f"{max(rank - 1, 0):,} of {d:,} dimensions: some lie on a common line or plane. "
            "Replace a row, or use least-squares."
        )
    solution = np.linalg.solve(design, np.eye(2)[encode(rows.y, rows.X).codes])
    return task.model(Linear(moments.grand_mean, solution[1:] / scales[:, None], solution[0]), [])


def _rule(moments: Moments, weights: Array) -> Linear:
    center = median_center(moments.means)
    shares = moments.weights / moments.weights.sum()
    return Linear(center, weights, shares + (center - moments.grand_mean) @ weights)


def _solve_total(moments: Moments, ridge: float, notes: list[str]) -> Array | None:
    """T⁻¹ Σ w (x − x̄)ᵀ t, from the total scatter T, or None if that is not accurate."""
    columns = judge_columns(moments, True, notes)
    kept = columns.moments
    if kept.factor is not None or not len(columns.used):
        return None
    between = kept.between()
    total = Dense((kept.within() + between.T @ between)[None]).plus(np.full(1, ridge))
    rounding = columns.divisors @ columns.rounding
    factors, singular = total.factorize(total.variances / _WELL_CONDITIONED + rounding)
    if singular[0]:
        return None
    weights = np.zeros(moments.means.shape[::-1])
    weights[columns.used] = factors.transposed(factors.whiten(between))[0].T
    return weights * np.sqrt(moments.weights)


def _solve_within(moments: Moments, ridge: float) -> tuple[Array, list[str]]:
    """The same, from the scatter within classes S and Woodbury's identity.

    With T = S + BᵀB and B R = U D Vᵀ for R Rᵀ = S⁻¹, T⁻¹Bᵀ = R V D (1 + D²)⁻¹ Uᵀ. A far class
    costs this no digits, and a singular S gets the remedies that lda gives it.
    """
    gaussians, _, notes = estimate(moments, ridge=ridge)
    root = float(moments.divisors().sum() or 1) ** 0.5
    left, values, right = np.linalg.svd(gaussians.whiten(moments.between()) / root, False)
    weights = gaussians.weights_of((left * (values / (1 + values**2))) @ right).T / root
    notes = [
        note.replace('shrinkage="auto"', "a ridge") for note in notes if "few rows" not in note
    ]
    return weights * np.sqrt(moments.weights), notes


def _masking(task: Task, rule: Linear) -> list[str]:
    """A note on the classes that the rule misses though their rows are easy to tell apart."""
    moments, rows = task.moments, task.rows
    if rows is None or len(moments.classes) < 3:
        return []
    # A class whose own mean is not clearly its own may be masked. Most fits have none.
    at_means = rule.evaluate(moments.means)
    own = at_means.diagonal().copy()
    np.fill_diagonal(at_means, -np.inf)
    if not (suspect := own < at_means.max(axis=1) + 0.1 * np.abs(own)).any():
        return []
    counted = range(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    places = np.linspace(0, len(counted) - 1, min(len(counted), _INSPECTED_ROWS), dtype=np.intp)
    rows = rows[places if isinstance(counted, range) else counted[places]]
    positions = np.arange(len(moments.classes))
    truth = search_classes(moments.classes, rows.y.decoded())
    counts = np.bincount(truth, minlength=len(positions))
    ours, reachable = (
        np.bincount(truth, to_host(best_classes(form, rows.X, positions)) == truth, len(positions))
        for form in (rule, estimate(moments).gaussians.rule(task.priors))
    )
    masked = suspect & (reachable - ours > np.maximum(0.25 * counts, 2))
    if not masked.any():
        return []
    return [
        f"Least squares masks {listing('class', moments.classes[masked])}: it gets "
        f"{ours[masked].sum() / counts[masked].sum():.0%} of those training rows right, where lda "
        f"gets {reachable[masked].sum() / counts[masked].sum():.0%}. This befalls a class that "
        "lies between others. Use lda."
    ]
