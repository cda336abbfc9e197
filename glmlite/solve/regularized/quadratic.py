"""The elastic net's problem for a quadratic model of the deviance, by an active-set method.

From the coefficients b, with the score g and the curvature H there, the step d minimises

    −g'd + ½ d'Hd + Σ lⱼ |bⱼ + dⱼ| + ½ Σ rⱼ (bⱼ + dⱼ)².

With the signs s of the nonzero coefficients known, that is one linear solve: (H + diag r) d = g − r b − l s. The signs
are guessed all at once, by letting in each zero whose score is beyond its lⱼ. A coefficient that would change sign
stops at zero. Where that does not lower the model, the step is cut, at worst to where the first one reaches zero, which
always does.
"""

from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.solve.regularized.curvature import Curvature

NEVER = 1e300
"""The threshold of a column that is to stay at zero. Unlike infinity, it can be multiplied by that zero."""
# A score must pass its threshold by more than its rounding.
_MARGIN = 1 + 1e-9
# A few guesses ordinarily do. Each lowers the model, so the step is of use however early they stop.
_MOST_GUESSES = 100


class Strengths(NamedTuple):
    """The penalty Σ lⱼ |bⱼ| + ½ Σ rⱼ bⱼ², in the units of half the deviance."""

    lasso: Floats
    ridge: Floats

    @classmethod
    def holding(cls, is_held: Bools) -> "Strengths":
        """Keep some coefficients at zero, and leave the others free."""
        return cls(np.where(is_held, NEVER, 0.0), np.zeros(len(is_held)))

    def only(self, columns: Ints) -> "Strengths":
        return Strengths(self.lasso[columns], self.ridge[columns])

    def rise(self, coefficients: Floats, step: Floats) -> float:
        """What a step adds to the penalty."""
        moved = coefficients + step
        sizes = np.where(moved * coefficients > 0, np.sign(moved) * step, np.abs(moved) - np.abs(coefficients))
        return float(self.lasso.dot(sizes) + (self.ridge * step).dot(coefficients + step / 2))

    def is_passed_by(self, score: Floats) -> Bools:
        """Which coefficients would leave zero."""
        return np.abs(score) > _MARGIN * self.lasso


class Step(NamedTuple):
    """A change in the coefficients, and H times it, which is what the model takes from the score."""

    change: Floats
    taken: Floats

    def scaled(self, share: float) -> "Step":
        return Step(share * self.change, share * self.taken)


def best_step(curvature: Curvature, start: Floats, score: Floats, strengths: Strengths, guess: Floats | None) -> Step:
    """The step to the model's minimum, at whose signs a guess may hint. What it makes zero is exactly so."""
    lasso, ridge = strengths
    has_kink = lasso > 0
    at, left, is_solved = start, score, False
    if guess is not None:
        stopped = has_kink & ((start + guess) * start <= 0)
        if step := _lowering(curvature, start, score, strengths, guess, stopped, must=False):
            at, left = start + step.change, score - step.taken
    for _ in range(_MOST_GUESSES):
        entering = (at == 0) & has_kink & strengths.is_passed_by(left)
        if is_solved and not entering.any():
            break
        signs = np.sign(np.where(entering, left, at)) * has_kink
        slope = left - ridge * at - lasso * signs
        while True:
            change = curvature.solve((signs != 0) | ~has_kink, ridge, slope)
            crossing = (at + change) * signs < 0
            step = _lowering(curvature, at, left, strengths, change, crossing, must=not crossing.any())
            # One that enters and turns back at once leaves the others' step unbalanced.
            if step or not (turning := crossing & entering).any():
                break
            signs[turning] = 0.0
        if not (step := step or _cut_short(curvature, at, left, strengths, change, crossing)):
            break
        at, left, is_solved = at + step.change, left - step.taken, not crossing.any()
    return Step(at - start, score - left)


def _lowering(
    curvature: Curvature, at: Floats, score: Floats, strengths: Strengths, change: Floats, stopped: Bools, *, must: bool
) -> Step | None:
    """The change with some coefficients stopped at zero, if it lowers the model. That it `must` spares the test."""
    change = np.where(stopped, -at, change)
    taken = curvature.times(change)
    return Step(change, taken) if must or strengths.rise(at, change) < (score - taken / 2).dot(change) else None


def _cut_short(
    curvature: Curvature, at: Floats, score: Floats, strengths: Strengths, change: Floats, crossing: Bools
) -> Step | None:
    """As far as half of the crossings, or a quarter, and so on to the first."""
    shares = np.where(crossing, -at / change, np.inf)
    ordered = np.sort(shares[crossing])
    count = len(ordered)
    while count > 1:
        count //= 2
        share = ordered[count]
        if step := _lowering(curvature, at, score, strengths, share * change, shares <= share, must=False):
            return step
    first = np.where(shares <= ordered[0], -at, ordered[0] * change)
    return Step(first, curvature.times(first))
