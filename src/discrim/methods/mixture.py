"""Mixture discriminant analysis: EM for several Gaussians in each class.

A component of n rows and scatter S has the covariance (S + ν Ψ) / (n + ν), where ν is `prior_size`
and Ψ is the pooled covariance of all components, shrunk toward the variances within classes. So a
small component borrows its shape, none can collapse, and a large one is left as it is.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from discrim.backends.outputs import Output
from discrim.backends.scoring import compute_scores
from discrim.covariance.screening import screen_features
from discrim.data.labels import Labels
from discrim.data.matrix import Matrix, gen_batches
from discrim.data.sources import Batch, Source, row_weights
from discrim.densities.gaussian import Gaussians
from discrim.densities.mixture import Mixtures
from discrim.errors import Unsupported
from discrim.methods.clustering import k_means
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.moments import Moments, batch_moments, sum_moments
from discrim.preprocessing.expectation import expected_moments
from discrim.registry import Scatter
from discrim.resampling.iteration import iterate
from discrim.resampling.strata import class_codes, class_members, class_sample
from discrim.rules.base import Rule
from discrim.rules.factors import Diagonal, Triangular
from discrim.util.arrays import Array
from discrim.util.threads import parallel_map

#: A row is left out of the moments of a component with less of it than this.
_LEAST_RESPONSIBILITY = 0.005
#: EM's most passes and its tolerance: on the sample, and then on all the rows.
_ON_SAMPLE, _ON_ALL = (40, 0.01), (4, 0.05)
#: Beyond this many features, or with fewer rows than features, components have no correlations.
_MOST_CORRELATED = 1000
_LEAST_SHRINKAGE = 1e-6


class Prior(NamedTuple):
    """The regularization of the components' covariances."""

    size: float
    shrinkage: float


@dataclass(frozen=True, eq=False)
class MixtureEM:
    """The state of EM. Component j of class k has the label k × `n_components` + j."""

    classes: Array
    n_components: int
    prior: Prior
    scatter: Scatter
    #: The columns in use, and their pooled variances within classes.
    used: Array
    variances: Array
    #: The moments of the components that have rows.
    moments: Moments

    @classmethod
    def start(
        cls, sample: Batch, whole: Moments, n_components: int, prior: Prior, seed: int
    ) -> "MixtureEM":
        """From k-means in each class of a `class_sample`. `whole` has the classes' moments."""
        columns, (n, d) = screen_features(whole), sample.X.shape
        codes, variances = sample.y.values, columns.pooled_variances
        if whole.indicators is not None:
            # An indicator that is constant within each class still varies between them.
            between = (whole.between() ** 2).sum(axis=0) / whole.weights.sum()
            variances = variances + (between * whole.schema.is_indicator)[columns.used]
        values = sample.X.dense()
        values = np.where(np.isnan(values), whole.means[codes], values)
        points = (values - whole.means[codes])[:, columns.used] / np.sqrt(variances)
        labels, weights = codes * n_components, row_weights(sample)
        rng = np.random.default_rng(seed)
        for rows in class_members(codes, len(whole.classes)):
            count = min(n_components, max(1, len(rows) // 5))
            labels[rows] += k_means(points[rows], weights[rows], count, rng)
        scatter: Scatter = "per-class" if d <= min(n, _MOST_CORRELATED) else "diagonal"
        clusters = Batch(replace(sample.X, values=values), Labels(labels), sample.weights)
        moments = batch_moments(clusters, scatter)
        return cls(whole.classes, n_components, prior, scatter, columns.used, variances, moments)

    @property
    def pooling(self) -> float:
        """The weight of the pooled covariance in a component of average size."""
        return float(self.prior.size / (self.prior.size + self.moments.weights.mean()))

    @cached_property
    def components(self) -> Gaussians:
        """The Gaussians of all classes."""
        return Gaussians(self.moments.means, self.used, self._factors, self.moments.weights)

    @cached_property
    def _factors(self) -> Diagonal | Triangular:
        moments, used, size = self.moments, self.used, self.prior.size
        shrinkage = max(self.prior.shrinkage, _LEAST_SHRINKAGE)
        # Each row counts once, whatever the units of the weights.
        scale = max(1, moments.counts.sum() / self.n_components / moments.weights.sum())
        if moments.matrices is None:
            scatters, target = moments.scatter_diag[:, used], self.variances
        else:
            scatters, target = moments.matrices[:, used[:, None], used], np.diag(self.variances)
        pooled = scatters.sum(axis=0) / moments.weights.sum()
        totals = scale * scatters + size * ((1 - shrinkage) * pooled + shrinkage * target)
        covariances = (totals.T / (scale * moments.weights + size)).T
        return (
            Diagonal(covariances**-0.5) if moments.matrices is None else Triangular.of(covariances)
        )

    @cached_property
    def mixtures(self) -> Mixtures:
        """The estimate."""
        return Mixtures.of(
            self.components, self.moments.classes.astype(np.intp) // self.n_components
        )

    def expectation(self, batch: Batch) -> Moments:
        """The moments of the components, with each row shared out by its responsibilities."""
        codes, d = class_codes(batch, self.classes), batch.X.shape[1]
        coded, edges = replace(batch, y=Labels(codes), groups=None), self.mixtures.edges
        n_blocks = -(-len(batch) // max(4 * d, 2048 * len(edges), (1 << 19) // d))
        blocks = [coded[rows] for rows in gen_batches(len(batch), -(-len(batch) // n_blocks))]
        total = sum_moments(parallel_map(self._of_block, blocks, uses_blas=True))
        assert total is not None
        return replace(total, classes=self.moments.classes[total.classes])

    def _of_block(self, batch: Batch) -> Moments | None:
        """Its labels are positions among the components."""
        values, shares = batch.X.dense(slice(0, len(batch))), []
        is_incomplete = bool(np.isnan(values).any())
        members = class_members(batch.y.values, len(self.classes), batch.weights)
        rules = self._marginal_rules if is_incomplete else self._rules
        for rule, first, rows in zip(rules, self.mixtures.edges, members, strict=False):
            if len(rows):
                own = Matrix(values.take(rows, axis=0))
                posteriors = compute_scores(rule, own, Output.POSTERIORS)
                posteriors[posteriors < min(_LEAST_RESPONSIBILITY, 0.5 / rule.n_outputs)] = 0
                posteriors /= posteriors.sum(axis=1, keepdims=True)
                places, components = np.nonzero(posteriors)
                shares.append((rows[places], first + components, posteriors[places, components]))
        if not shares:
            return None
        rows, labels, weights = map(np.concatenate, zip(*shares, strict=True))
        X = replace(batch.X, values=values.take(rows, axis=0))
        copies = Batch(X, Labels(labels), weights * row_weights(batch)[rows])
        if is_incomplete:
            positions = np.arange(len(self.components.means))
            return expected_moments(self.components, positions, copies, self.scatter)
        return batch_moments(copies, self.scatter)

    @cached_property
    def _rules(self) -> list[Rule]:
        """For each class, the rule whose posteriors are the responsibilities."""
        return [own.rule(np.log(own.weights)) for own in self._by_class]

    @cached_property
    def _marginal_rules(self) -> list[Rule]:
        return [own.observed().rule(np.log(own.weights)) for own in self._by_class]

    @cached_property
    def _by_class(self) -> list[Gaussians]:
        """The components of each class."""
        runs = (slice(*ends) for ends in pairwise(self.mixtures.edges))
        means, weights = self.moments.means, self.moments.weights
        return [Gaussians(means[s], self.used, self._factors.take(s), weights[s]) for s in runs]

    def maximization(self, moments: Moments) -> "MixtureEM":
        """The next state. A component that no row belongs to is gone."""
        return replace(self, moments=moments)


def sample_quota(n_components: int, n_classes: int, d: int) -> int:
    """How many rows of each class EM converges on, before it reads the others."""
    return min(max(1000, 10 * d * n_components), max(100, (1 << 23) // (n_classes * d)))


def fit_mixtures(
    source: Source, whole: Moments, n_components: int, prior: Prior, seed: int
) -> MixtureEM:
    """EM on a bounded sample, and then a few passes over all the rows."""
    sample, is_whole = class_sample(source, lambda k, d: sample_quota(n_components, k, d))
    state = MixtureEM.start(sample, whole, n_components, prior, seed)
    state, _ = iterate(sample, state, *_ON_SAMPLE)
    return state if is_whole else iterate(source, state, *_ON_ALL)[0]


def mixture(task: Task) -> Model:
    """The model of fixed `components`, `prior_size` and `shrinkage`."""
    settings, source = task.settings, task.data.source
    if source is None:
        raise Unsupported("A mixture is fitted to rows, and moments hold none.")
    prior = Prior(settings["prior_size"], settings["shrinkage"])
    state = fit_mixtures(source, task.moments, settings["components"], prior, settings["seed"])
    return task.model(state.mixtures, screen_features(task.moments).notes)
