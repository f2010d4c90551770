"""Priors and costs, as callers write them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from discrim.data.labels import class_positions
from discrim.errors import DataError
from discrim.settings import prior_kind
from discrim.util.arrays import Array, as_floats
from discrim.util.text import listing


def as_priors(priors: Any, classes: Array, weights: Array) -> Array:
    """Priors in the order of `classes`, summing to 1. None gives the proportions of `weights`."""
    if (kind := prior_kind(priors)) != "given":
        weights = weights if kind == "shares" else np.ones(len(classes))
        return np.asarray(weights / weights.sum())
    # A pandas series, such as value_counts(), is a mapping too.
    if isinstance(priors, Mapping) or hasattr(priors, "to_dict"):
        priors = _in_order(dict(priors), classes)
    values = _numbers(priors, "priors", (len(classes),))
    if values.min() < 0 or not values.any():
        raise DataError(f"priors must not be negative or all zero, but they are {values}.")
    values /= max(1, values.max())
    return np.asarray(values / values.sum())


def log_of(priors: Array) -> Array:
    """ln P, which is −∞ for a prior of zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(priors))


def _in_order(priors: Mapping[Any, Any], classes: Array) -> list[Any]:
    """A class may be named by its text. One that the data lacks may be named with a prior of 0."""
    by_text = {str(label): label for label in classes}
    given = {by_text.get(key, key) if isinstance(key, str) else key: p for key, p in priors.items()}
    class_positions(classes, [label for label, prior in given.items() if prior != 0])
    if absent := [label for label in classes if label not in given]:
        raise DataError(f"priors has no value for {listing('class', absent)}.")
    return [given[label] for label in classes]


def as_costs(costs: Any, classes: Array) -> Array:
    """The K × K matrix of costs, with the true class down the rows."""
    return _numbers(by_label(costs, classes), "costs", (len(classes), len(classes)))


def by_label(table: Any, labels: Any) -> Any:
    """A square pandas frame in the order of `labels`, if those name its rows and columns."""
    named = hasattr(table, "loc") and labels is not None and table.ndim == 2
    if named and set(table.index) == set(table.columns) == set(labels):
        return table.loc[list(labels), list(labels)]
    return table


def _numbers(given: Any, name: str, shape: tuple[int, ...]) -> Array:
    try:
        values = as_floats(given).copy()
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be numbers: {error}") from error
    if values.shape != shape:
        wanted, got = (" × ".join(map(str, sizes)) or "1" for sizes in (shape, values.shape))
        raise DataError(f"{name} needs {wanted} values for {shape[0]} classes, but has {got}.")
    if not np.isfinite(values).all():
        raise DataError(f"{name} must be finite, but they are {values.tolist()}.")
    return values
