"""The linear machines that solve equations: least squares, and the exact solution.

Each class's score is a linear fit to its 0/1 indicator. For two classes, the difference of the
scores is therefore the fit to the targets −1 and +1.
"""

from collections.abc import Sequence

import numpy as np

from discrim.backends.encoding import encode
from discrim.backends.scoring import predict_labels
from discrim.covariance.estimation import estimate_gaussians
from discrim.covariance.screening import screen_features
from discrim.covariance.stacks import DenseCovariance
from discrim.data.labels import search_classes
from discrim.densities.base import LinearMachine
from discrim.errors import DataError, Keyword, Note
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.rules.arithmetic import median_center
from discrim.rules.base import LinearRule
from discrim.util.arrays import Array, to_host
from discrim.util.text import listing

#: The total scatter is solved as it stands while its condition number is below about this.
_WELL_CONDITIONED = 1e6
#: Masking is looked for among about this many rows.
_INSPECTED_ROWS = 2000


def least_squares(task: Task) -> Model:
    """Minimize Σ w ‖indicators − g(x)‖² + ridge ‖weights‖². The intercepts are not penalized."""
    moments, ridge = task.moments, task.settings["ridge"]
    coef, notes = _solve_total(moments, ridge) or _solve_within(moments, ridge)
    center, proportions = median_center(moments.means), moments.weights / moments.weights.sum()
    rule = LinearRule(center, coef, proportions + (center - moments.grand_mean) @ coef)
    return task.model(LinearMachine(moments.means, rule), [*notes, *_masking(task, rule)])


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
    rule = LinearRule(moments.grand_mean, solution[1:] / scales[:, None], solution[0])
    return task.model(LinearMachine(moments.means, rule))


def _solve_total(moments: Moments, ridge: float) -> tuple[Array, Sequence[Note]] | None:
    """T⁻¹ Σ w (x − x̄)ᵀ t, from the total scatter T, or None if that is not accurate."""
    columns = screen_features(moments)
    kept = columns.moments
    if kept.factor is not None or not len(columns.used):
        return None
    between = kept.between()
    total = DenseCovariance((kept.within() + between.T @ between)[None]).plus(np.full(1, ridge))
    rounding = columns.divisors @ columns.rounding
    factors, singular = total.factorize(total.variances / _WELL_CONDITIONED + rounding)
    if singular[0]:
        return None
    weights = np.zeros(moments.means.shape[::-1])
    weights[columns.used] = factors.apply_transpose(factors.whiten(between))[0].T
    return weights * np.sqrt(moments.weights), columns.notes


def _solve_within(moments: Moments, ridge: float) -> tuple[Array, Sequence[Note]]:
    """The same, from the scatter within classes S and Woodbury's identity.

    With T = S + BᵀB and B R = U D Vᵀ for R Rᵀ = S⁻¹, T⁻¹Bᵀ = R V D (1 + D²)⁻¹ Uᵀ. A far class
    costs this no digits, and a singular S gets the remedies that lda gives it.
    """
    gaussians, _, notes = estimate_gaussians(moments, ridge=ridge)
    root = float(moments.divisors().sum() or 1) ** 0.5
    left, values, right = np.linalg.svd(gaussians.whiten(moments.between()) / root, False)
    weights = gaussians.feature_coef((left * (values / (1 + values**2))) @ right).T / root
    return weights * np.sqrt(moments.weights), [note for note in map(_for_ridge, notes) if note]


def _for_ridge(note: Note) -> Note | None:
    """A note on the covariance as it bears on least squares, whose remedy is a ridge."""
    if note.code == "few-rows":
        return None
    parts = [Keyword("ridge") if isinstance(part, Keyword) else part for part in note.parts]
    return Note(note.code, *parts, subjects=note.subjects)


def _masking(task: Task, rule: LinearRule) -> list[Note]:
    """A note on the classes that the rule misses though their rows are easy to tell apart."""
    moments = task.moments
    if len(moments.classes) < 3:
        return []
    # A class whose own mean is not clearly its own may be masked. Most fits have none.
    at_means = rule.evaluate(moments.means)
    own = at_means.diagonal().copy()
    np.fill_diagonal(at_means, -np.inf)
    if not (suspect := own < at_means.max(axis=1) + 0.1 * np.abs(own)).any():
        return []
    if (rows := task.rows) is None:
        return []
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _INSPECTED_ROWS), dtype=np.intp)]
    positions = np.arange(len(moments.classes))
    y_true = search_classes(moments.classes, rows.y.decoded())
    counts = np.bincount(y_true, minlength=len(positions))
    ours, by_lda = (
        np.bincount(
            y_true, to_host(predict_labels(candidate, rows.X, positions)) == y_true, len(positions)
        )
        for candidate in (rule, estimate_gaussians(moments).gaussians.rule(np.log(task.priors)))
    )
    masked = suspect & (by_lda - ours > np.maximum(0.25 * counts, 2))
    if not masked.any():
        return []
    text = (
        f"Least squares masks {listing('class', moments.classes[masked])}: it gets "
        f"{ours[masked].sum() / counts[masked].sum():.0%} of those training rows right, where lda "
        f"gets {by_lda[masked].sum() / counts[masked].sum():.0%}. This happens to a class that "
        "lies between others. Use lda."
    )
    return [Note("masked-class", text, subjects=moments.classes[masked])]
