"""Directions in which the pooled covariance is flat, and what to do about them."""

from typing import NamedTuple

import numpy as np

from discrim.engine.forms import median_center, squared_norms
from discrim.inputs.arrays import Array
from discrim.model.columns import Columns
from discrim.model.spreads import Spread


class Flatness(NamedTuple):
    """What a singular pooled covariance hides."""

    #: Columns that span every direction that varies, the earlier preferred.
    independent: Array | None
    #: The columns along which the class means differ though no class has any spread.
    telling: Array
    #: A shrinkage that clears the rounding, yet keeps those differences many deviations wide.
    slight: float = 0.0


def pooled_noise(columns: Columns, pooled: Spread) -> Array:
    """The variances, (1, r), at or below which a direction of the pooled covariance is flat."""
    return columns.noise(pooled.variances, columns.pool(columns.rounding))


def examine(columns: Columns, pooled: Spread) -> Flatness:
    """Find out whether the class means agree along every flat direction.

    If they do, those directions carry nothing, and `independent` names the columns to keep.
    """
    noise, means = pooled_noise(columns, pooled)[0], columns.moments.means
    varying, flat = pooled.directions(noise)
    scales = np.where(columns.floor > 0, 0, noise**-0.5)
    # The median itself may lie off the span of the rows, so the mean nearest to it is the origin.
    origin = means[squared_norms((means - median_center(means)) * scales).argmin()]
    offsets = (means - origin) * scales
    unexplained = offsets - offsets @ varying.T @ varying
    rounding = columns.moments.epsilon * (np.abs(means) + np.abs(origin)) * scales + 1e-13 * np.abs(
        offsets
    )
    allowed = 4 * (1 + np.linalg.norm(rounding, axis=1))
    if (np.linalg.norm(unexplained, axis=1) > allowed).any():
        involved = np.abs(unexplained).max(axis=0)
        rounding_share = float((noise / pooled.variances[0]).max())
        slight = max(4 * rounding_share, min(1e-6, 1e-4 * rounding_share * involved.max() ** 2))
        return Flatness(None, involved > 1e-3 * involved.max(), slight)
    keep = np.ones(len(noise), dtype=bool)
    if flat is None:
        keep = columns.floor > 0
        keep[independent_columns(varying)] = True
    else:
        keep[len(keep) - 1 - independent_columns(flat[:, ::-1])] = False
    return Flatness(np.flatnonzero(keep), np.zeros_like(keep))


def independent_columns(rows: Array) -> Array:
    """Columns that span the others, whose lengths are about 1: each time, the first not faint."""
    rest, chosen = rows.copy(), []
    for _ in range(len(rows)):
        squares = np.einsum("ij,ij->j", rest, rest)
        if squares.max() < 1e-12:
            break
        chosen.append(j := int(np.argmax(squares > 1e-3 * squares.max())))
        rest -= np.outer(rest[:, j] / squares[j], rest[:, j] @ rest)
    return np.array(chosen, dtype=np.intp)
