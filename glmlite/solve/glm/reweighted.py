"""A GLM's estimates under resampled frequency weights, for a stack of these at once, from the estimate that it has.

A point u stands for the coefficients β̂ + u A, along axes A in which the fit's own information is the identity. Each set
of weights takes Newton's steps H⁻¹s. Where the likelihood is concave, a point at which these end is the maximum. There
is no line search and no decision on rank or separation: weights for which anything is in doubt get no answer here, and
are left to a whole fit.

If no unit that is resampled has a leverage above h, every direction has its information from 1 / h units or more. A
draw then has nearly the fit's H, which is never formed again, and it lacks a direction with a chance of exp(−1 / h).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, is_constant
from glmlite.engine.gram import Gram
from glmlite.engine.rows import Block, merge_all
from glmlite.families import Family
from glmlite.solve.cholesky import invert
from glmlite.solve.glm.driver import GLMOptimum
from glmlite.solve.optimum import Optimum
from glmlite.solve.starts import weighted_squares

# The design is held densely. A wider one, or one far larger than the fit stores, is better left in its codes.
_MOST_COLUMNS, _MOST_ENTRIES, _MOST_GROWTH = 200, 2**25, 2
# A strip of rows stays in the cache while a whole stack uses it.
_STRIP = 4096
# A stack fills about so many weights × rows × columns. It has enough sets to repay reading the design, if they fit.
_STACK_ENTRIES, _FEWEST_SETS, _MOST_WEIGHTS = 2**17, 8, 2**22
# Below this leverage a draw lacks a direction once in 10²¹, and a step with the fit's own H gains a digit or more.
_SLIGHT_LEVERAGE = 0.02
# From so near, the steps end in about five, or else are on their way to infinity.
_MOST_STEPS = 12
# A last step of this squared length in standard errors leaves less than R's own tolerance does.
_LAST_DROP = 1e-8
# On the way to separation each step moves some η by far more than this, however little it gains.
_LAST_MOVE = 1e-3
# Weights that leave a direction less than this share of the fit's information may have left it none.
_LEAST_INFORMATION = 1e-4
# This makes a singular information solvable, and is too small to slow the steps.
_RIDGE = 1e-9


class _Strip(NamedTuple):
    """Some rows at the estimate."""

    rows: slice
    moves: Floats
    """Axes × rows: what each axis does to η."""
    eta: Floats
    y: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Reweighting:
    """An estimate with its rows. A stack of frequency weights is sets × rows, over the blocks' rows in order."""

    family: Family
    strips: Sequence[_Strip]
    estimate: Floats
    axes: Floats
    scores: Floats
    """That of one observation in each row, at the estimate."""
    dispersion: float
    can_separate: bool
    keeps_information: bool

    @classmethod
    def of(
        cls, optimum: Optimum, blocks: Sequence[Block], dispersion: float, by_unit: Callable[[Floats], Floats]
    ) -> "Reweighting | None":
        """None unless the optimum is an ordinary GLM's, with one finite peak and a well conditioned design.

        `by_unit` turns the leverage of one observation in each row into that of each unit that is resampled.
        """
        solution, gram, count = optimum.solution, optimum.inverse.gram, sum(map(len, blocks))
        room = max(_MOST_ENTRIES / count, _MOST_GROWTH * len(solution.layout.dense))
        if type(optimum) is not GLMOptimum or not 0 < solution.rank <= min(_MOST_COLUMNS, room):
            return None
        is_plain = optimum.is_concave and solution.converged and not (solution.recession or solution.boundary)
        if not (is_plain and (inverse := invert(Gram.whole(gram.to_array())))):
            return None
        family, estimate, axes = optimum.problem.family, solution.coefficients, gram.view.expand(inverse.root)
        strips = _strips(blocks, estimate, axes)
        working = [_working(family, strip, np.zeros((1, len(axes))), strip.weights[None]) for strip in strips]
        scores, information = np.concatenate(working, axis=-1)[:, 0]
        leverages = information * np.concatenate([np.square(strip.moves).sum(axis=0) for strip in strips])
        can_separate = any(np.isinf(eta) for _, eta in optimum.problem.touched_bounds())
        is_slight = bool(by_unit(leverages).max() < _SLIGHT_LEVERAGE)
        return cls(family, strips, estimate, axes, scores, dispersion, can_separate, is_slight)

    @property
    def stack_size(self) -> int:
        """How many sets of weights are best solved together."""
        rows = len(self.scores)
        return max(_STACK_ENTRIES // (rows * len(self.axes)), min(_FEWEST_SETS, _MOST_WEIGHTS // rows), 1)

    def solve(self, freq_weights: Floats) -> Floats:
        """The centred coefficients for each set of weights; NaN for those that need a whole fit."""
        # The first step always has the fit's own information, and so needs only the scores that are known.
        points = merge_all(
            np.dot(freq_weights[:, own.rows] * self.scores[own.rows], own.moves.T) for own in self.strips
        )
        found, active = np.full_like(points, np.nan), np.arange(len(points))
        for _ in range(_MOST_STEPS):
            steps, is_last, is_sound = self._steps(points, freq_weights)
            points = points + steps
            found[active[is_last & is_sound]] = points[is_last & is_sound]
            if not (going := is_sound & ~is_last).any():
                break
            if not going.all():
                active, points, freq_weights = active[going], points[going], freq_weights[going]
        return np.asarray(self.estimate + found @ self.axes)

    def _steps(self, points: Floats, freq_weights: Floats) -> tuple[Floats, Bools, Bools]:
        """The step from each point, whether it is the last, and whether it can be trusted."""

        def sums(strip: _Strip) -> tuple[Floats, Floats | None]:
            own = freq_weights[:, strip.rows]
            weights = own if is_constant(strip.weights, 1) else own * strip.weights
            score, information = _working(self.family, strip, points, weights, wants_curvature)
            return np.dot(score, strip.moves.T), weighted_squares(strip.moves, information) if wants_curvature else None

        wants_curvature = not self.keeps_information
        scores, information = merge_all(map(sums, self.strips))
        steps, is_sound = np.asarray(scores), np.asarray(np.isfinite(scores).all(axis=1))
        if information is not None:
            is_sound &= np.isfinite(information).all(axis=(1, 2))
            information[~is_sound] = 0.0
            ridged = information + _RIDGE * np.eye(len(self.axes))
            steps = np.linalg.solve(ridged, scores[..., None])[..., 0].astype(float)
        is_last = np.abs((steps * scores).sum(axis=1)) <= _LAST_DROP * self.dispersion
        if is_last.any() and information is not None:
            is_sound[is_last] &= np.linalg.eigvalsh(information[is_last])[:, 0] > _LEAST_INFORMATION
        if is_last.any() and self.can_separate:
            is_last &= np.abs(steps) @ self.reach < _LAST_MOVE
        return steps, is_last, is_sound

    @cached_property
    def reach(self) -> Floats:
        """The most that a unit along each axis does to any η."""
        return np.asarray(np.max([np.abs(strip.moves).max(axis=1) for strip in self.strips], axis=0))


def _strips(blocks: Sequence[Block], estimate: Floats, axes: Floats) -> list[_Strip]:
    strips, start = [], 0
    for part in (block.take(slice(at, at + _STRIP)) for block in blocks for at in range(0, len(block), _STRIP)):
        rows = slice(start, start := start + len(part))
        strips.append(_Strip(rows, part.design.times(axes), part.predictor(estimate), part.y, part.weights))
    return strips


def _working(
    family: Family, strip: _Strip, points: Floats, weights: Floats, wants_curvature: bool = True
) -> tuple[Floats, Floats]:
    """Each row's score at each point, which is NaN if that is not valid; and its observed information, if wanted."""
    eta = np.dot(points, strip.moves)
    eta += strip.eta
    if family.gentle_weights:
        # The link is canonical, and no step needs the deviance, whose logarithms would take most of the time.
        mu = family.link.inverse(eta)
        return weights * (strip.y - mu), weights * family.link.slope(eta) if wants_curvature else weights
    flat = eta.ravel()
    _, score, expected = family.working(np.tile(strip.y, len(points)), weights.ravel(), flat)
    information = family.observed_weight(flat, score, expected) if wants_curvature else expected
    (low, high), (plain_low, plain_high) = family.eta_range, family.link.plain_range
    is_valid = (eta.min(axis=1) > max(low, plain_low)) & (eta.max(axis=1) < min(high, plain_high))
    return np.where(is_valid[:, None], score.reshape(eta.shape), np.nan), information.reshape(eta.shape)
