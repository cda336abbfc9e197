"""The simulated likelihood of a mixed logit, with its exact derivatives.

At a draw r, a person's choices have the log-likelihood ℓᵣ of a conditional logit, with the score sᵣ and the information
Iᵣ in θ. With the draws' weights, their likelihood is L = Σ wᵣ exp(ℓᵣ), and draw r has the posterior share hᵣ = wᵣ
exp(ℓᵣ) / L. Then the person's

    score = Σ hᵣ sᵣ = s,    information = Σ hᵣ (Iᵣ − sᵣsᵣ') + ss'.

All of these are sums over the draws, so a pass takes a few people and some of their draws at a time.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.threads import map_in_order
from glmlite.models.choice.mixed.draws import HIGHEST_UTILITY, Draws
from glmlite.models.choice.mixed.people import Group, People
from glmlite.models.choice.mixed.tastes import Tastes

# A piece of a pass has about so many utilities, which stay in the cache; and its curvature at most so many entries.
_PIECE_ENTRIES, _MOST_ENTRIES = 2**18, 2**21
_FEWEST_DRAWS = 32
# Beside a draw whose log-likelihood is above minus this, one that has overflowed counts for nothing.
_SAFE_LOG = 600


class ByPerson(NamedTuple):
    """What a pass finds."""

    logs: Floats
    """Each person's log-likelihood."""
    scores: Floats
    tastes: Floats
    """Their means in each person's posterior."""
    information: Floats | None
    """Summed over the people."""


class _Sums(NamedTuple):
    """Over some draws, for each person: of exp(ℓᵣ + log wᵣ − top), alone and times what `ByPerson` needs."""

    top: Floats
    sums: list[Floats]

    def joined(self, other: "_Sums") -> "_Sums":
        top = np.maximum(self.top, other.top)
        first, second = np.exp(self.top - top), np.exp(other.top - top)
        return _Sums(top, [(one.T * first + two.T * second).T for one, two in zip(self.sums, other.sums, strict=True)])


@dataclass(frozen=True, eq=False)
class Simulation:
    """The people's likelihood, on one set of draws."""

    people: People
    tastes: Tastes
    draws: Draws
    flips: Bools | None = None
    """The entries of z whose signs are changed."""

    def with_draws(self, count: int) -> "Simulation":
        return replace(self, draws=Draws(self.draws.posteriors, count, self.draws.seed))

    def evaluate(self, theta: Floats, *, curvature: bool = False, keep: bool = True) -> ByPerson:
        """One pass. Unless they are to be used again, it does not `keep` the draws."""
        count, repeats, pieces = self.draws.ready().count, self.people.repeats, self._pieces()

        def of_piece(piece: tuple[Group, int]) -> ByPerson:
            group, step = piece
            drawn = (self.draws.of(group.people, slice(at, at + step), keep=keep) for at in range(0, count, step))
            top, sums = reduce(_Sums.joined, (self._sums(theta, group, *own, curvature) for own in drawn))
            scores, tastes, *second = ((own.T / sums[0]).T for own in sums[1:])
            weights = repeats[group.people]
            information = np.tensordot(weights, second[0], 1) + scores.T * weights @ scores if second else None
            return ByPerson(top + np.log(sums[0]), scores, tastes, information)

        *each, information = zip(*map_in_order(of_piece, pieces), strict=True)
        order = np.argsort(np.concatenate([group.people for group, _ in pieces]))
        logs, scores, tastes = (np.concatenate(own)[order] for own in each)
        return ByPerson(logs, scores, tastes, np.sum(information, axis=0) if curvature else None)

    def _pieces(self) -> list[tuple[Group, int]]:
        """Some people, and how many of their draws to take at a time."""
        tastes, count, pieces = self.tastes, self.draws.count, []
        for group in self.people.groups:
            choices, others = group.offsets.shape[1:]
            cells = max(
                min(
                    _PIECE_ENTRIES // (choices * others + len(tastes.columns)), _MOST_ENTRIES // (choices * tastes.size)
                ),
                1,
            )
            step = min(max(cells, _FEWEST_DRAWS), count)
            size = max(min(cells // step, _MOST_ENTRIES // ((choices * others + tastes.size) * tastes.size)), 1)
            pieces += [(group.take(slice(at, at + size)), step) for at in range(0, len(group.people), size)]
        return pieces

    def _sums(self, theta: Floats, group: Group, z: Floats, log_weights: Floats, curvature: bool) -> _Sums:
        tastes, (people, choices, others) = self.tastes, group.offsets.shape
        if self.flips is not None:
            z = np.where(self.flips[:, None], -z, z)
        values, differences = tastes.at(theta, z), group.differences.reshape(people, choices * others, -1)
        shares = differences[..., tastes.columns] @ values
        shares += (differences @ tastes.fixed(theta) + group.offsets.reshape(people, -1))[..., None]
        by_choice = np.exp(np.minimum(shares, HIGHEST_UTILITY, out=shares), out=shares).reshape(
            people, choices, others, -1
        )
        totals = by_choice.sum(axis=2)
        totals += 1
        by_choice *= (1 / totals)[:, :, None]
        # One logarithm will do for all of a person's choices, unless their product overflows.
        logs = np.log(totals.prod(axis=1))
        logs = log_weights - (logs if logs.min(axis=1).max() < _SAFE_LOG else np.log(totals).sum(axis=1))
        top = logs.max(axis=1)
        weights, rates = np.exp(logs - top[:, None]), tastes.multipliers(z, values)
        moved, weighted = differences[..., tastes.moved], rates * weights[:, None]
        scores = -(moved * (shares @ weighted.swapaxes(1, 2))[..., tastes.multiplier_of]).sum(axis=1)
        sums = [weights.sum(axis=1), scores, (values @ weights[..., None])[..., 0]]
        return _Sums(top, [*sums, self._second(moved, by_choice, z, rates, weights)] if curvature else sums)

    def _second(self, moved: Floats, shares: Floats, z: Floats, rates: Floats, weights: Floats) -> Floats:
        """Σ w (Iᵣ − sᵣsᵣ'). Iᵣ is each choice's covariance of the utilities' gradients, less their own curvature."""
        tastes, (people, choices, others, draws) = self.tastes, shares.shape
        kinds, rooted = tastes.multiplier_of, rates * np.sqrt(weights)[:, None]
        flat, total = shares.reshape(people, -1, draws), np.empty((people, tastes.size, tastes.size))
        for kind in range(rates.shape[1]):
            # The parameters that have this multiplier, with those that have it or an earlier one.
            own, earlier = np.flatnonzero(kinds == kind), np.flatnonzero(kinds <= kind)
            sums = flat @ (rooted[:, : kind + 1] * rooted[:, kind, None]).swapaxes(1, 2)
            products = moved[..., own].swapaxes(1, 2) @ (moved[..., earlier] * sums[..., kinds[earlier]])
            total[:, own[:, None], earlier], total[:, earlier[:, None], own] = products, products.swapaxes(1, 2)
        means = np.empty((people, tastes.size, choices, draws))
        np.matmul(moved.reshape(people, choices, others, -1).swapaxes(2, 3), shares, out=means.swapaxes(1, 2))
        means *= rooted[:, kinds, None]
        falls, each = means.sum(axis=2), means.reshape(people, tastes.size, -1)
        total -= each @ each.swapaxes(1, 2) + falls @ falls.swapaxes(1, 2)
        if tastes.signs.any():
            # The second derivative of a lognormal taste is the first times the other parameter's entry of z.
            axes = np.concatenate([np.ones((people, 1, draws)), z], axis=1) * np.sqrt(weights)[:, None]
            is_shared = (tastes.exponents[:, None] == tastes.exponents) & (tastes.exponents > 0)
            total += (falls @ axes.swapaxes(1, 2))[..., tastes.axes] * is_shared
        return np.asarray(total)
