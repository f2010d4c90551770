"""What a scoring pass is asked for, and what it gives."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeVar

from discrim.data.matrix import Matrix
from discrim.rules import posterior
from discrim.rules.base import Rule
from discrim.util.arrays import AnyArray, Array, namespace


class Output(IntEnum):
    """What a scoring pass computes from the discriminant scores g, fused into the same loop."""

    #: Only the best class.
    LABELS = 0
    #: g, of which the first greatest is the best class.
    SCORES = 1
    #: g, the best class, and Σ exp(g − max g), the inverse of its posterior.
    ARGMAX_AND_NORMALIZER = 2
    POSTERIORS = 3
    LOG_POSTERIORS = 4
    #: g, where no class is chosen by it.
    PROJECTION = 5
    #: |g|.
    METRIC_DISTANCES = 6
    #: |2g|.
    SQUARED_DISTANCES = 7
    #: √|2g|.
    DISTANCES = 8


#: Sets of outputs, as plain integers that kernels can test too. The first need exponentials.
NORMALIZED = tuple(
    map(int, (Output.ARGMAX_AND_NORMALIZER, Output.POSTERIORS, Output.LOG_POSTERIORS))
)
DISTANCE_OUTPUTS = tuple(
    map(int, (Output.METRIC_DISTANCES, Output.SQUARED_DISTANCES, Output.DISTANCES))
)
#: These choose no class, so near ties need no care.
UNRANKED = (int(Output.PROJECTION), *DISTANCE_OUTPUTS)


class Scored(NamedTuple):
    """The result of a pass. What was not asked for may be None, or arbitrary."""

    #: (n,): each row's best class, or AMBIGUOUS. If no classes were asked for, None stands for
    #: no ambiguous row.
    best: AnyArray
    values: AnyArray = None  # (n, K)
    totals: AnyArray = None  # (n,)


R = TypeVar("R", bound=Rule, contravariant=True)


class Scorer(Protocol[R]):
    """A backend that scores rows. Modules such as `portable` are these."""

    def rows_per_block(self, rule: R, values: Any, output: Output, /) -> int:
        """How many rows of `values` to score at once."""

    def score(
        self, rule: R, X: Matrix, rows: slice, output: Output, out: Array | None = None, /
    ) -> Scored:
        """Score some rows. It may write the values into `out`."""


def finish(output: Output, best: AnyArray, scores: AnyArray, top: AnyArray = None) -> Scored:
    """What was asked for, from n × K scores, which may be overwritten, and their row maxima."""
    if output is Output.ARGMAX_AND_NORMALIZER:
        return Scored(best, scores, posterior.totals(scores, top))
    if output is Output.POSTERIORS:
        scores = posterior.softmax(scores, top)
    elif output is Output.LOG_POSTERIORS:
        scores = posterior.log_softmax(scores, top)
    elif output is Output.METRIC_DISTANCES:
        scores = abs(scores)
    elif output in DISTANCE_OUTPUTS:
        scores = abs(2 * scores)
    return Scored(best, namespace(scores).sqrt(scores) if output is Output.DISTANCES else scores)
