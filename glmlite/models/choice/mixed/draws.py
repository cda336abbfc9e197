"""The draws of z at which each person's likelihood is simulated.

Someone who made many choices has a likelihood that is narrow beside the population's density φ, and most draws from φ
would be wasted on it. So only a quarter come from φ. The others come from a normal density q around the mode of the
person's own posterior, and each draw has the weight φ / (¼ φ + ¾ q), which is at most 4. The draws stay where they are
while θ moves, so the simulated likelihood is smooth, and is unbiased at any θ.

The points are one scrambled Sobol sequence, under a random digital shift for each person. That makes the errors of
different people independent, and lets any person's draws be made again in place of being kept.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.threads import map_in_order
from glmlite.models.choice.mixed.people import Group, People
from glmlite.models.choice.mixed.tastes import Tastes

_BITS = 30
# Draws are kept for the next pass up to so many numbers, which take 128 MB.
_MOST_KEPT = 2**24
# A logit's likelihood has heavier tails than its curvature says, so q has only this share of that.
_CURVATURE_SHARE = 0.5
# Of the search for a mode, which need only be near: the most steps, the longest, and one that is short enough.
_MODE_STEPS, _LONGEST_STEP, _SHORT_STEP = 25, 2.0, 0.01
_SLICE_ENTRIES = 2**18
HIGHEST_UTILITY = 300.0
"""An alternative that was passed over is at most this much better, so that its exponential stays finite."""


class Posteriors(NamedTuple):
    """Each person's q: its mean, and a root R of its precision R R'."""

    modes: Floats
    roots: Floats

    @classmethod
    def of(cls, people: People, tastes: Tastes, theta: Floats) -> "Posteriors":
        count = len(tastes.columns)
        modes, roots = np.empty((len(people), count)), np.empty((len(people), count, count))
        pieces = [
            group.take(slice(start, start + step))
            for group in people.groups
            for step in [max(_SLICE_ENTRIES // group.differences[0].size, 1)]
            for start in range(0, len(group.people), step)
        ]
        for piece, found in zip(pieces, map_in_order(lambda own: _mode(own, tastes, theta), pieces), strict=True):
            modes[piece.people], roots[piece.people] = found
        return cls(modes, roots)


def _mode(group: Group, tastes: Tastes, theta: Floats) -> tuple[Floats, Floats]:
    """By Newton's method, in which each person's step is halved until it helps."""
    columns, root = group.differences[..., tastes.columns], tastes.root(theta)
    fixed, identity = group.differences @ tastes.fixed(theta) + group.offsets, np.eye(len(root))

    def at(z: Floats) -> list[Floats]:
        """The log posterior, its gradient, and the likelihood's expected information."""
        values = tastes.at(theta, z[..., None])[..., 0]
        odds = np.exp(np.minimum(fixed + np.einsum("ptkd,pd->ptk", columns, values), HIGHEST_UTILITY))
        totals = 1 + odds.sum(axis=2)
        weighted = columns * (odds / totals[..., None])[..., None]
        means, flat = weighted.sum(axis=2), (len(z), -1, len(root))
        information = weighted.reshape(flat).swapaxes(1, 2) @ columns.reshape(flat) - means.swapaxes(1, 2) @ means
        slopes = np.where(tastes.signs == 0, 1.0, values)[..., None] * root
        height = -np.log(totals).sum(axis=1) - np.square(z).sum(axis=1) / 2
        return [
            height,
            -np.einsum("pd,pde->pe", means.sum(axis=1), slopes) - z,
            slopes.swapaxes(1, 2) @ information @ slopes,
        ]

    z, shares = np.zeros((len(group.people), len(root))), np.ones((len(group.people), 1))
    here = at(z)
    for _ in range(_MODE_STEPS):
        steps = np.linalg.solve(_positive(here[2]) + identity, here[1][..., None])[..., 0]
        steps *= shares * np.minimum(_LONGEST_STEP / np.linalg.norm(steps, axis=1, keepdims=True), 1.0)
        if not np.abs(steps).max() > _SHORT_STEP:
            break
        there = at(z + steps)
        is_better = there[0] >= here[0]
        for old, new in zip([z, *here], [z + steps, *there], strict=True):
            old[is_better] = new[is_better]
        shares = np.where(is_better[:, None], np.minimum(2 * shares, 1.0), shares / 4)
    return z, np.asarray(np.linalg.cholesky(_CURVATURE_SHARE * _positive(here[2]) + identity), dtype=float)


def _positive(information: Floats) -> Floats:
    """With room for its rounding, which vast tastes would make larger than the prior's precision."""
    sizes = np.abs(information).max(axis=(1, 2), keepdims=True)
    return np.where(sizes < 1e8, information, 0.0)


@dataclass(frozen=True, eq=False)
class Draws:
    """So many for each person. Another `count` gives independent ones."""

    posteriors: Posteriors
    count: int
    seed: int
    kept: dict[tuple[int, int], tuple[Floats, Floats]] = field(default_factory=dict)

    @cached_property
    def _bits(self) -> tuple[Ints, Ints]:
        """The points, d × draws, and each person's shift."""
        rng, shape = np.random.default_rng([self.seed, self.count]), self.posteriors.modes.shape
        points = scipy.stats.qmc.Sobol(shape[1], bits=_BITS, seed=rng).random_base2((self.count - 1).bit_length())
        return (points[: self.count].T * 2**_BITS).astype(np.int32, order="C"), rng.integers(
            2**_BITS, size=shape, dtype=np.int32
        )

    def ready(self) -> "Draws":
        """With what the threads share."""
        _ = self._bits
        return self

    def of(self, people: Ints, draws: slice, *, keep: bool) -> tuple[Floats, Floats]:
        """z, as people × d × draws, and the logarithms of their weights."""
        if found := self.kept.get(key := (int(people[0]), draws.start)):
            return found
        (points, shifts), (modes, roots) = self._bits, (own[people] for own in self.posteriors)
        z = scipy.special.ndtri(((points[:, draws] ^ shifts[people, :, None]) + 0.5) / 2**_BITS)
        plain = self.count // 4 or self.count
        cut = max(plain - draws.start, 0)
        z[..., cut:] = np.linalg.inv(roots).swapaxes(1, 2) @ z[..., cut:] + modes[..., None]
        within = roots.swapaxes(1, 2) @ (z - modes[..., None])
        ratios = (np.einsum("pdr,pdr->pr", z, z) - np.einsum("pdr,pdr->pr", within, within)) / 2
        ratios += np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        found = z, -np.log(plain + (self.count - plain) * np.exp(np.minimum(ratios, HIGHEST_UTILITY)))
        if keep and (people[-1] + 1) * self.count * (modes.shape[1] + 1) <= _MOST_KEPT:
            self.kept[key] = found
        return found
