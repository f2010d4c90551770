"""The discriminant functions of classes that are mixtures."""

from dataclasses import dataclass
from itertools import pairwise

from discrim.graph import Node, concatenate
from discrim.rules.base import ComposedRule
from discrim.rules.posterior import log_sum_exp
from discrim.util.arrays import AnyArray, Array, namespace, to_device_like


@dataclass(frozen=True, eq=False)
class MixtureRule(ComposedRule):
    """g_k = ln Σ_c exp(s_c) + ln P_k, over the base's scores s_c for the components of class k."""

    #: Class k has the components from edges[k] up to edges[k + 1].
    edges: tuple[int, ...]
    log_priors: Array

    @property
    def n_outputs(self) -> int:
        return len(self.log_priors)

    def link(self, scores: AnyArray) -> AnyArray:
        xp = namespace(scores)
        rows = xp.reshape(scores, (-1, scores.shape[-1])) if scores.ndim != 2 else scores
        logs = xp.stack(
            [log_sum_exp(rows[:, start:stop]) for start, stop in pairwise(self.edges)]
        ).T
        logs += to_device_like(self.log_priors, scores)
        return logs if scores.ndim == 2 else xp.reshape(logs, (*scores.shape[:-1], -1))

    def lower(self, x: Node) -> Node:
        scores = self.base.lower(x).named("components")
        parts = [scores.take(range(start, stop)) for start, stop in pairwise(self.edges)]
        logs = [(top := part.max()) + (part - top).exp().sum().log() for part in parts]
        return concatenate(logs) + self.log_priors
