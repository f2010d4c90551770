"""A quadric on its principal axes, and the points of it that are nearest to given points."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from discrim.geometry.quadrics import Quadric
from discrim.geometry.roots import bisect_positive
from discrim.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Principal:
    """f(x) = Σ values y² + Σ slopes y + constant, for y = (x − origin) vectors, a rotation."""

    origin: Array  # (d,)
    vectors: Array  # (d, d)
    values: Array  # (d,): W's eigenvalues, with exact zeros last
    slopes: Array  # (d,)
    constant: float

    @classmethod
    def of(cls, quadric: Quadric) -> "Principal":
        """Diagonalize W = G J Gᵀ, where J holds signs.

        Mixed units spread W's eigenvalues over more than float64's 16 digits. A QR factorization
        of G with sorted rows and pivoted columns grades the matrix from large to small, and in
        that order the QR algorithm finds the small eigenvalues to their own precision.
        """
        curved, frame = quadric.curved, quadric.frame
        curvatures, rank = quadric.curvatures[curved], int(curved.sum())
        factor = frame[:, curved] * np.sqrt(abs(curvatures))
        order = np.argsort(-abs(factor).max(axis=1))
        vectors, upper, pivots = linalg.qr(factor[order], pivoting=True)
        vectors, upper = vectors[np.argsort(order)], upper[:rank]
        values, turn = linalg.eigh((upper * np.sign(curvatures[pivots])) @ upper.T, driver="ev")
        vectors[:, :rank] = vectors[:, :rank] @ turn
        values = np.pad(values, (0, len(frame) - rank))
        if quadric.central and quadric.level == 0:
            # About its apex, a cone or a touched flat has no other term for rounding to disturb.
            return cls(quadric.center, vectors, values, np.zeros_like(values), 0.0)
        slopes = (frame[:, ~curved] @ quadric.slopes[~curved]) @ vectors
        slopes[:rank] += (frame[:, curved] @ quadric.slopes[curved]) @ vectors[:, :rank]
        return cls(quadric.origin, vectors, values, slopes, quadric.constant)

    def project(self, rows: Array, *, touching: bool) -> tuple[Array, Array]:
        """The nearest points (n, d) where f is zero, and the signed distances to them.

        `touching` says that f never changes sign, so that it is zero on a flat.
        """
        start = (rows - self.origin) @ self.vectors
        sides = np.where(self._at(start) < 0, -1.0, 1.0)
        if touching:
            end = np.where(self.values == 0, start, 0)
            steps = end - start
        else:
            end, steps = self._descend(start, sides[:, None])
        return self.origin + end @ self.vectors.T, sides * np.linalg.norm(steps, axis=1)

    def _at(self, y: Array) -> Array:
        return np.asarray(np.vecdot(y, self.values * y + self.slopes) + self.constant)

    def _descend(self, start: Array, sides: Array) -> tuple[Array, Array]:
        """Solve Lagrange's condition, ν (start − y) = ∇f(y), with f signed to be positive at start.

        The nearest point is the one solution with ν + 2λ ≥ 0 for every eigenvalue λ, and f(y) rises
        with ν over that range. The unknown is the least of those sums, which keeps its precision
        for a start that is almost on an axis.
        """
        values, each = sides * self.values, np.arange(len(start))
        axis = values.argmin(axis=1)
        least = np.minimum(values[each, axis], 0)[:, None]
        gaps, pull = 2 * (values - least), 2 * least * start + sides * self.slopes
        # From the center, or from an axis, several points are nearest. A nudge picks one.
        nudge = 1e-40 * np.sqrt(-least[:, 0]) * np.sqrt(abs(self._at(start)))
        pull[each, axis] = np.where(abs(pull[each, axis]) < nudge, nudge, pull[each, axis])

        def point(unknown: Array) -> Array:
            sums = unknown[:, None] + gaps
            return np.asarray(start * (unknown[:, None] / sums) - pull / sums)

        with np.errstate(over="ignore", invalid="ignore"):
            unknown = bisect_positive(
                lambda trial: sides[:, 0] * self._at(point(trial)) >= 0,
                np.full(len(start), 1e300),
                np.full(len(start), 1e-300),
            )
        return point(unknown), (pull + gaps * start) / (unknown[:, None] + gaps)
