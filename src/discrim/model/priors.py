"""Priors and costs, as callers write them."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from discrim.inputs.arrays import Array, as_floats
from discrim.inputs.errors import DataError, listing
from discrim.inputs.labels import class_positions


def kind_of_priors(priors: Any) -> Literal["shares", "equal", "given"]:
    """Where these priors come from."""
    if isinstance(priors, str) and priors != "equal":
        raise DataError(
            f'priors must be "equal", a sequence or a mapping by label, not {priors!r}.'
        )
    return "shares" if priors is None else "equal" if isinstance(priors, str) else "given"


def as_priors(priors: Any, classes: Array, weights: Array) -> Array:
    """Priors in the order of `classes`, summing to 1. None gives the shares of `weights`."""
    if (kind := kind_of_priors(priors)) != "given":
        return (
            weights / weights.sum() if kind == "shares" else np.full(len(classes), 1 / len(classes))
        )
    # A pandas series, such as value_counts(), is a mapping too.
    if isinstance(priors, Mapping) or hasattr(priors, "to_dict"):
        priors = _in_order(dict(priors), classes)
    values = _numbers(priors, "priors", (len(classes),))
    if values.min() < 0 or not values.any():
        raise DataError(f"priors must not be negative or all zero, but they are {values}.")
    values /= max(1, values.max())
    return np.asarray(values / values.sum())


def log_priors(priors: Array) -> Array:
    """ln P, which is −∞ for a prior of zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(priors))


def _in_order(priors: Mapping[Any, Any], classes: Array) -> list[Any]:
    given = dict(zip(class_positions(classes, priors).tolist(), priors.values(), strict=True))
    if absent := [label for k, label in enumerate(classes) if k not in given]:
        raise DataError(f"priors has no value for {listing('class', absent)}.")
    return [given[k] for k in range(len(classes))]


def as_costs(costs: Any, classes: Array) -> Array:
    """The K × K matrix of costs, with the true class down the rows."""
    return _numbers(by_label(costs, classes), "costs", (len(classes), len(classes)))


def by_label(table: Any, labels: Any) -> Any:
    """A square pandas frame in the order of `labels`, if those name its rows and columns."""
    named = hasattr(table, "loc") and labels is not None and table.ndim == 2
    if named and set(table.index) == set(table.columns) == set(labels):
        return table.loc[list(labels), list(labels)]
    return table


def equivalent_weights(costs: Array) -> Array | None:
    """Factors on the priors that give the decisions of least cost, if there are any.

    There are if each true class pays the same for every mistake, as it does among two classes.
    """
    regrets = costs - costs.diagonal()[:, None]
    mistakes = regrets[~np.eye(len(costs), dtype=bool)].reshape(len(costs), -1)
    uniform = (mistakes == mistakes[:, :1]).all() and mistakes.min() >= 0 and mistakes.any()
    return mistakes[:, 0] if uniform else None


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
