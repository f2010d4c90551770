"""What a scoring pass is asked for, and what it gives."""

from enum import IntEnum
from typing import NamedTuple

from discrim.engine import posterior
from discrim.inputs.arrays import AnyArray, namespace


class Ask(IntEnum):
    """What to make of each row's scores g, while they are in the cache.

    The order matters. Those from VERDICTS to LOG_POSTERIORS need exponentials. Those from VALUES
    on choose no class, so near ties need no care, and those after it are distances.
    """

    #: Only the best class.
    LABELS = 0
    #: g, of which the first greatest is the best class.
    SCORES = 1
    #: g, the best class, and Σ exp(g − max g), the inverse of its posterior.
    VERDICTS = 2
    POSTERIORS = 3
    LOG_POSTERIORS = 4
    #: g, where no class is chosen by it.
    VALUES = 5
    #: |g|.
    MAGNITUDES = 6
    #: |2g|.
    SQUARES = 7
    #: √|2g|.
    DISTANCES = 8


class Scored(NamedTuple):
    """The result of a pass. What was not asked for may be None, or arbitrary."""

    #: (n,): each row's best class, or DOUBTFUL. If no classes were asked for, None stands for
    #: no doubtful row.
    best: AnyArray
    values: AnyArray = None  # (n, K)
    totals: AnyArray = None  # (n,)


def finish(ask: Ask, best: AnyArray, scores: AnyArray, top: AnyArray = None) -> Scored:
    """What was asked for, from n × K scores, which may be overwritten, and their row maxima."""
    if ask is Ask.VERDICTS:
        return Scored(best, scores, posterior.totals(scores, top))
    if ask is Ask.POSTERIORS:
        scores = posterior.softmax(scores, top)
    elif ask is Ask.LOG_POSTERIORS:
        scores = posterior.log_softmax(scores, top)
    elif ask is Ask.MAGNITUDES:
        scores = abs(scores)
    elif ask >= Ask.SQUARES:
        scores = abs(2 * scores)
    return Scored(best, namespace(scores).sqrt(scores) if ask is Ask.DISTANCES else scores)
