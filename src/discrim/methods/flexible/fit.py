"""`flexible`, from a task to a model."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import eigh

from discrim.covariance.screening import screen_features
from discrim.data.sources import map_batches
from discrim.densities.kernel import KernelMachine
from discrim.errors import DataError, Keyword, Note
from discrim.methods.flexible.basis import MOST_CENTERS, refit_to_all_rows
from discrim.methods.flexible.distances import held_out_distances
from discrim.methods.flexible.members import KernelMember, MemberFitter, class_means
from discrim.methods.flexible.sample import (
    Sample,
    Split,
    distinct_rows,
    fit_normal_scores,
    validation_splits,
)
from discrim.methods.flexible.stacking import HeldOutRows
from discrim.methods.task import Task
from discrim.model.calibration import fit_probability_calibration
from discrim.model.model import Model
from discrim.resampling.streaming import constant_scatter, with_folds
from discrim.rules.kernel import KernelRule, NormalScores
from discrim.util.arrays import Array
from discrim.util.threads import serial_blas

_NOT_VALIDATED = Note(
    "not-validated",
    "No class has distinct rows enough to hold one out, so flexible was tuned on its training "
    "rows, and its probabilities may be overconfident.",
)

_GROUPS_IGNORED = Note(
    "not-validated",
    "No class has a second group to hold out, so flexible was tuned on held-out rows. On new "
    "groups, its probabilities may be overconfident, and it may reject too many rows.",
)


def flexible(task: Task) -> Model:
    """Tune, fit and calibrate flexible discriminant analysis."""
    if task.settings["select"]:
        raise DataError(
            Keyword("select"), " does not apply to flexible, whose metric weighs the columns."
        )
    moments, folds = task.moments, task.data.require_folds()
    proportions = moments.weights / moments.weights.sum()
    raw = distinct_rows(folds, moments, task.settings["seed"])
    normal_scores = fit_normal_scores(raw, screen_features(moments).used)
    sample = raw._replace(X=normal_scores.transform(raw.X))

    splits, notes = validation_splits(sample, folds.n_folds), []
    if not splits and folds.rows.groups is not None:
        return flexible(_without_groups(task))
    if not splits:
        splits, notes = [Split(*[sample.at_most(MOST_CENTERS)] * 2)], [_NOT_VALIDATED]
    if not folds.is_sample and len(sample.codes) <= MOST_CENTERS:
        splits.append(Split(sample, sample.take(np.arange(0))))
    else:
        splits = splits[:1]
    held_out = HeldOutRows.of(splits, proportions)
    functions, scores, importances = _fit_functions(task, normal_scores, sample, splits, held_out)

    standardized = raw._replace(X=normal_scores.standardized(raw.X))
    prototypes = standardized.at_most(MOST_CENTERS)
    prototypes = prototypes.take(np.argsort(prototypes.codes, kind="stable"))
    estimate = KernelMachine(
        moments.means,
        functions,
        *_canonical_axes(functions, raw.at_most(MOST_CENTERS), scores, held_out),
        prototypes.X,
        np.bincount(prototypes.codes),
    )
    return task.model(estimate, notes, importances=importances).with_policy(
        probabilities=fit_probability_calibration(
            scores, held_out.codes, held_out.weights, proportions
        ),
        distances=held_out_distances(standardized, prototypes, normal_scores.gains > 0),
    )


def _without_groups(task: Task) -> Task:
    assert task.data.source is not None
    source = map_batches(task.data.source, partial(replace, groups=None))
    data = replace(task.data, source=source, notes=(*task.data.notes, _GROUPS_IGNORED))
    scatter = partial(constant_scatter, "diagonal")
    return replace(task, data=with_folds(data, scatter, task.settings["seed"]))


def _fit_functions(
    task: Task,
    normal_scores: NormalScores,
    sample: Sample,
    splits: list[Split],
    held_out: HeldOutRows,
) -> tuple[KernelRule, Array, Array]:
    """The log likelihoods, the held-out log posteriors, and the importance of each column."""
    proportions = task.moments.weights / task.moments.weights.sum()
    fitter = MemberFitter(splits, held_out, proportions, task.settings["seed"])
    with serial_blas():  # The systems are small, and the two learned metrics take a thread each.
        linear, linear_scores = fitter.linear()
        members = list(fitter.kernels())
    importances = _importances(members[1])
    validation = splits[-1].validation
    if len(validation.codes):  # The last split is a fold, and not all the rows.
        best = int(np.argmin([member.loss for member in members]))
        members[best] = refit_to_all_rows(
            members[best], task, normal_scores, sample, validation, held_out
        )
    log_proportions = np.log(proportions)
    member_scores = [linear_scores, *(member.scores for member in members)]
    weights, prior_weight = held_out.stack(member_scores, log_proportions)
    bias = weights[0] * linear.bias + weights[1:].sum() * proportions
    bias += (prior_weight - 1) * log_proportions
    pairs = zip(members, weights[1:], strict=True)
    expansions = tuple(member.expansions[-1].scaled(weight) for member, weight in pairs if weight)
    functions = KernelRule(normal_scores, weights[0] * linear.weights, bias, expansions)
    scores = np.tensordot(weights, member_scores, 1) + prior_weight * log_proportions
    return functions, scores, importances


def _importances(diagonal: KernelMember) -> Array:
    """Each column's share of the mean squared distance between rows, under the diagonal metric."""
    variances = diagonal.expansions[-1].centers.var(axis=0)
    return np.asarray(variances / (variances.sum() or 1))


def _canonical_axes(
    functions: KernelRule, rows: Sample, scores: Array, held_out: HeldOutRows
) -> tuple[Array, Array, Array, Array]:
    """Fisher's center and axes for the functions' values, the class means, and their variances.

    The covariance within classes is that of the held-out scores, since a kernel may interpolate
    its training rows.
    """
    n_classes = functions.n_outputs
    proportions = np.bincount(rows.codes, rows.weights) / rows.weights.sum()
    means = class_means(functions.evaluate(rows.X), rows.codes, rows.weights, n_classes)
    center = proportions @ means
    means -= center
    codes, shares = held_out.codes, held_out.weights / held_out.weights.sum()
    residuals = scores - class_means(scores, codes, shares, n_classes)[codes]
    # Only the differences between a row's functions have a meaning.
    contrasts = eigh(np.ones((n_classes, n_classes)))[1][:, :-1]
    between = np.sqrt(proportions)[:, None] * means @ contrasts
    within = np.sqrt(shares)[:, None] * residuals @ contrasts
    # The floor serves where there are fewer held-out rows than classes.
    floor = (1e-3 * np.square(within).sum() / n_classes + 1e-9) * np.eye(n_classes - 1)
    variances, vectors = eigh(between.T @ between, within.T @ within + floor)
    axes = contrasts @ vectors[:, ::-1]
    # On each axis, the first class lies on the negative side.
    axes *= np.where(means[0] @ axes > 0, -1, 1)
    return center, axes, means @ axes, variances[::-1].clip(0)
