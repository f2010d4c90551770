"""The perceptron: error-driven updates, as a linear machine for any number of classes."""

import math
from typing import Any

import numpy as np

from discrim.backends.compiled import Learner, new_learner, row_major
from discrim.backends.encoding import encode
from discrim.covariance.screening import screen_features
from discrim.data.labels import search_classes
from discrim.data.matrix import Matrix
from discrim.densities.base import LinearMachine
from discrim.errors import Keyword, Note
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.rules.base import LinearRule
from discrim.settings import Settings
from discrim.util.arrays import Array, is_sparse, on_device, to_host
from discrim.util.limits import has_room_for

MAX_EPOCHS = 1000
#: Without `max_epochs`, training also ends after this many rows, and five epochs, with no progress.
_PATIENCE_ROWS = 1_000_000
_START_SCALE = 0.01


def perceptron(task: Task, start: LinearRule | None = None) -> Model:
    """Where d·f(x) ≤ 0, add rate·d·x to the weights and rate·d·bias_rate to the bias.

    With more than two classes, a mistake adds to the true class and takes from the best rival.
    By default the features are standardized and the rows shuffled. With `standardize=False` they
    are taken as they come. If no epoch is free of mistakes, the weights are averaged over time.
    Training goes on from the rule `start`, if one is given.
    """
    settings, rows, moments = task.settings, task.require_rows(), task.moments
    center, scales, notes = (
        _standardizer(moments) if settings["standardize"] else _unscaled(moments)
    )
    rng, (n_classes, d) = np.random.default_rng(settings["seed"]), moments.means.shape
    weights = _START_SCALE * rng.standard_normal((n_classes, d + 1))
    if start is not None:
        unscaled = start.weights.T / np.where(scales > 0, scales, np.inf)
        weights = np.column_stack([unscaled, start.evaluate(center)])
    found, codes, _ = encode(rows.y, rows.X)
    if len(found) < n_classes:
        codes = search_classes(moments.classes, found).astype(np.int32)[codes]
    rates = settings["rate"], settings["bias_rate"]
    learner = new_learner(_in_memory(rows.X), codes, weights, center, scales, rates)
    errors = _train(learner, len(rows), settings, rng)
    matrix, biases = learner.weights(averaged=errors[-1] > 0)
    if errors[-1]:
        text = (
            f"The perceptron did not converge: it made {errors[-1]:,} mistakes in epoch "
            f"{len(errors):,}, so the classes may not be linearly separable. Its weights were "
            "averaged over training. Use lda, or raise "
        )
        notes.append(Note("not-converged", text, Keyword("max_epochs")))
    rule = LinearRule(center, np.ascontiguousarray(matrix), biases)
    return task.model(LinearMachine(moments.means, rule), notes, epoch_errors=np.array(errors))


def _unscaled(moments: Moments) -> tuple[Array, Array, list[Note]]:
    return np.zeros_like(moments.grand_mean), np.ones_like(moments.grand_mean), []


def _standardizer(moments: Moments) -> tuple[Array, Array, list[Note]]:
    """The mean and the inverse deviation of each column. A constant column is scaled to zero."""
    columns = screen_features(moments)
    used = columns.used
    scatter = (moments.scatter_diag + moments.between() ** 2).sum(axis=0)
    scales = np.zeros(len(scatter))
    scales[used] = np.sqrt(moments.weights.sum() / scatter[used])
    return moments.grand_mean, scales, list(columns.notes)


def _in_memory(X: Matrix) -> Any:
    """The rows, in a form that can be visited in any order."""
    if is_sparse(X.values):
        return X.values
    values = to_host(X.values) if on_device(X.values) else X.values
    # In a column-major array each value of a row costs a trip to memory, ten times a copy's time.
    if isinstance(values, np.ndarray) and not (
        values.strides[0] < values.strides[1] and has_room_for(values.nbytes)
    ):
        return values
    return row_major(Matrix(values))


def _train(learner: Learner, n: int, settings: Settings, rng: np.random.Generator) -> list[int]:
    errors: list[int] = []
    patience = max(5, _PATIENCE_ROWS // n) if settings.max_epochs is None else math.inf
    fewest, since = math.inf, 0
    while len(errors) < (settings.max_epochs or MAX_EPOCHS) and since < patience:
        order = _shuffle(n, rng) if settings["standardize"] else (0, 1)
        errors.append(learner.epoch(*order))
        if not errors[-1]:
            break
        # Few mistakes are themselves a sign that the classes can be separated.
        progress = errors[-1] < 0.98 * fewest or errors[-1] < 0.002 * n
        fewest, since = (min(fewest, errors[-1]), 0) if progress else (fewest, since + 1)
    return errors


def _shuffle(n: int, rng: np.random.Generator) -> tuple[int, int]:
    """A first row and a stride that visit every row once, far apart, with no list of rows."""
    stride = max(1, int(n * (0.2 + 0.6 * rng.random())))
    while math.gcd(stride, n) != 1:
        stride += 1
    return int(n * rng.random()), stride % n
