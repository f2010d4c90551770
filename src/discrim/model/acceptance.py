"""Rejection as a rule of its own, so that it takes only a quick search for labels."""

import numpy as np

from discrim.engine.factors import Diagonal, Triangular
from discrim.engine.forms import Nearest, Quadratic
from discrim.inputs.arrays import Array
from discrim.model.model import Model

#: Beyond this many features, a copy of a shared covariance for each class is too slow to apply.
_WIDEST_SHARED = 24


def rejecting_rules(
    model: Model, reject: float | None, max_distance: float | None
) -> list[Quadratic] | None:
    """Rules of K + 1 classes, of which one chooses its last just where `classify` rejects a row.

    None if the model's distances have no such form.
    """
    limits = [] if reject is None else [model.require_tails().limits(reject)]
    if max_distance is not None:
        limits.append(np.full(len(model.classes), min(max_distance, 1e150) ** 2))
    if not limits:
        return []
    if isinstance(model.rule, Nearest) or model.settings.metric == "cosine":
        return None
    form = model.distance_form
    quick = len(form.factors) > 1 or len(form.used) <= _WIDEST_SHARED
    if not (isinstance(form.factors, Diagonal) or (isinstance(form.factors, Triangular) and quick)):
        return None
    return [_with_nobody(form, np.where(model.priors > 0, limit, -np.inf)) for limit in limits]


def _with_nobody(form: Quadratic, limits: Array) -> Quadratic:
    """Each class scores half its limit less its squared distance, and one more always scores 0."""
    assert isinstance(form.factors, Diagonal | Triangular)
    own = form.factors.scales if isinstance(form.factors, Diagonal) else form.factors.matrices
    stack = np.zeros((len(limits) + 1, *own.shape[1:]))
    stack[:-1] = own
    means, bias = np.vstack([form.means, form.center]), np.append(np.minimum(limits, 1e300) / 2, 0)
    return Quadratic(means, form.used, type(form.factors)(stack), bias)
