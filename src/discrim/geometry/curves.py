"""The borders between decision regions on a line or a plane, in a section's window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from discrim.data.matrix import gen_batches
from discrim.geometry.roots import bisect, in_range, quadratic_root
from discrim.geometry.sections import CrossSection, cell_centers
from discrim.util.arrays import Array

#: A curve is solved for u₂ where its slope is below this, and for u₁ elsewhere. It is not 1, which
#: would leave it to rounding which of the two draws a diagonal line.
_STEEP = 1.0737
#: Up to this many classes, every pair is traced. Beyond it, those whose regions are seen to meet.
_EVERY_PAIR = 12
_PAIRS_AT_ONCE = 64


class Curve(NamedTuple):
    """A stretch of border, and the positions of the two classes that it parts."""

    a: int
    b: int
    points: Array  # (n, 2)


def thresholds(section: CrossSection, hints: Array) -> tuple[Array, Array]:
    """On a line: the n indices where the decision changes, and the n + 1 decisions around them.

    `hints` are indices, such as the means, that may lie in very narrow regions.
    """
    ticks = np.union1d(np.linspace(-1, 1, 4001), hints[abs(hints) < 1])
    chosen = section.decide(ticks[:, None])
    before = np.flatnonzero(np.diff(chosen))
    indices = bisect(
        lambda u: section.decide(u[:, None]) == chosen[before], ticks[before], ticks[before + 1]
    )
    return indices, np.append(chosen[before], chosen[-1])


@in_range()
def curves(section: CrossSection, regions: Array) -> list[Curve]:
    """On a plane: every border once, and only where its two classes lead."""
    if section.quadratic_forms is None:
        return _outlines(section, regions)
    pairs = _pairs(section, regions)
    blocks = gen_batches(len(pairs), _PAIRS_AT_ONCE)
    return [curve for block in blocks for curve in _Branches.of(section, pairs[block]).trace()]


def _pairs(section: CrossSection, regions: Array) -> Array:
    """The pairs of classes, P × 2, that may share a border."""
    possible = np.flatnonzero(np.isfinite(section.bias))
    if len(possible) <= _EVERY_PAIR:
        return possible[np.column_stack(np.triu_indices(len(possible), 1))]
    corner = regions[:-1, :-1]
    rows, columns = np.nonzero((corner != regions[1:, :-1]) | (corner != regions[:-1, 1:]))
    # The three best classes beside each border include one whose region is thinner than a cell.
    decision_scores = section.decision_scores(
        cell_centers(len(regions))[np.column_stack([columns, rows])]
    )
    best = np.sort(np.argpartition(-decision_scores, 2, axis=1)[:, :3], axis=1)
    codes = np.unique(best[:, [0, 0, 1]] * len(section.bias) + best[:, [1, 2, 2]])
    return np.column_stack(np.divmod(codes, len(section.bias)))


@dataclass(frozen=True, eq=False)
class _Branches:
    """Conics as graphs s(t) of gentle slope: two roots in each of two directions for each pair."""

    section: CrossSection
    pairs: Array  # (B, 2)
    #: The gap between the two scores, as [1, t, s] H [1, t, s]ᵀ.
    quadratic_forms: Array  # (B, 3, 3)
    signs: Array  # (B,): which root
    swapped: Array  # (B,): whether (t, s) is (u₂, u₁)

    @classmethod
    def of(cls, section: CrossSection, pairs: Array) -> "_Branches":
        assert section.quadratic_forms is not None
        a, b = pairs.T
        gaps = section.quadratic_forms[a] - section.quadratic_forms[b]
        gaps[:, 0, 0] += section.bias[a] - section.bias[b]
        turned = gaps[:, [0, 2, 1]][:, :, [0, 2, 1]]
        quadratic_forms = np.concatenate([gaps, gaps, turned, turned])
        signs, swapped = np.repeat([[1, -1, 1, -1], [0, 0, 1, 1]], len(pairs), axis=1)
        return cls(section, np.tile(pairs, (4, 1)), quadratic_forms, signs, swapped == 1)

    def ticks(self) -> Array:
        """Values of t, B × n: even steps, and as many more between a conic's turning points."""
        (c, t, s), (_, tt, ts), (_, _, ss) = self.quadratic_forms.transpose(1, 2, 0)
        terms = ts * ts - ss * tt, 2 * (s * ts - ss * t), s * s - ss * c
        with np.errstate(all="ignore"):
            waist = -terms[1] / (2 * terms[0])
        turns = np.array([quadratic_root(*terms, sign)[0] for sign in (1, -1)])
        turns = np.nan_to_num(np.where(np.isnan(turns), waist, turns)).clip(-1, 1)
        even = np.broadcast_to(np.linspace(-1, 1, 257), (len(self.quadratic_forms), 257))
        return np.sort(np.hstack([even, np.linspace(turns[0], turns[1], 65, axis=1)]), axis=1)

    def at(self, which: Array, t: Array) -> tuple[Array, Array]:
        """Points (n, 2) of the branches `which`, and whether each is theirs to draw."""
        (c, ct, cs), (_, tt, ts), (_, _, ss) = self.quadratic_forms[which].transpose(1, 2, 0)
        s, across = quadratic_root(
            ss, 2 * (cs + ts * t), c + t * (2 * ct + tt * t), self.signs[which]
        )
        inside, swapped = abs(s) <= 1, self.swapped[which]
        s = np.where(inside, s, 0)
        gentle = 2 * abs(ct + tt * t + ts * s) <= across * np.where(swapped, 1 / _STEEP, _STEEP)
        # Roots that all but coincide are a doubled line, across which nothing changes.
        drawn = inside & gentle & (across > 1e-7 * abs(ss))
        points = np.where(swapped, [s, t], [t, s]).T
        indices = np.flatnonzero(drawn)
        for run in gen_batches(len(indices), max(1, (1 << 16) // len(self.section.bias))):
            decision_scores, pairs = (
                self.section.decision_scores(points[indices[run]]),
                self.pairs[which[indices[run]]],
            )
            own = np.take_along_axis(decision_scores, pairs, axis=1)
            drawn[indices[run]] = np.maximum(own[:, 0], own[:, 1]) >= decision_scores.max(axis=1)
        return points, drawn

    def trace(self) -> list[Curve]:
        """The runs of drawn points, each extended to exactly where it ends."""
        ticks = self.ticks()
        count, n = ticks.shape
        points, drawn = self.at(np.repeat(np.arange(count), n), ticks.ravel())
        # A run gives two changes: at its first point, and just after its last.
        which, changes = np.nonzero(np.diff(drawn.reshape(count, n), prepend=False, append=False))
        is_end = np.arange(len(which)) % 2
        inner, outer = changes - is_end, (changes - 1 + is_end).clip(0, n - 1)
        last = bisect(lambda t: self.at(which, t)[1], ticks[which, inner], ticks[which, outer], 24)
        ends, found = self.at(which, last)[0].reshape(-1, 2, 2), []
        for i, (start, stop), (head, tail) in zip(
            which[::2], changes.reshape(-1, 2), ends, strict=True
        ):
            straight = not self.quadratic_forms[i, 1:, 1:].any()
            between = points[:0] if straight else points[i * n + start : i * n + stop]
            found.append(
                Curve(self.pairs[i, 0], self.pairs[i, 1], np.vstack([head, between, tail]))
            )
        return found


def _outlines(section: CrossSection, regions: Array) -> list[Curve]:
    """Borders that have no formula: those of the grid's regions, moved onto the true border."""
    from contourpy import contour_generator

    ticks, found = cell_centers(len(regions)), []
    for k in np.unique(regions)[:-1]:
        outlines = contour_generator(z=regions == k, line_type="Separate").lines(0.5)
        for line in map(np.asarray, outlines):
            # Each vertex lies halfway between a cell of this class and a cell of another.
            low, high = np.floor(line).astype(int), np.ceil(line).astype(int)
            own = (regions[low[:, 1], low[:, 0]] == k)[:, None]
            inner, outer = np.where(own, low, high), np.where(own, high, low)
            others = regions[outer[:, 1], outer[:, 0]]
            points = _border(section, k, ticks[inner], ticks[outer])
            starts = np.flatnonzero(np.diff(others, prepend=-1))
            for start, stop in zip(starts, [*starts[1:], len(line)], strict=True):
                if others[start] > k:
                    found.append(Curve(k, others[start], points[max(0, start - 1) : stop + 1]))
    return found


def _border(section: CrossSection, k: int, inner: Array, outer: Array) -> Array:
    return bisect(lambda u: section.decide(u) == k, inner, outer, 14)
