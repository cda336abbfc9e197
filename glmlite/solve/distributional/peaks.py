"""The multistart search for other peaks of a `Distributional` likelihood.

Its peaks differ in what explains an odd row: the mean, an excess zero or a low precision. So the starts keep about the
same mean, and tilt and shift each of the other linear predictors. They descend on a sample of the rows, and those that
end apart from the known peak descend again on a larger one. Seeds are fixed, so the same data give the same fit.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from glmlite.arrays import TINY, Floats
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, MemoryRows
from glmlite.solve.cholesky import invert_as_positive
from glmlite.solve.distributional.problem import DistributionalProblem
from glmlite.solve.newton import Budget, Control
from glmlite.solve.starts import SAMPLE_SIZES, best_distinct, sample_of

# What a start adds to a linear predictor: a constant; or one towards the GLM, and a tilt of this standard deviation.
_SHIFTS, _TILTS = (-3.0, 3.0), ((0.0, 2.0), (2.0, 2.0), (4.0, 4.0))
# So many of its columns are each tilted alone too, most steeply.
_MOST_COLUMNS = 4
_TRIAL_ITERATIONS = 30
# A sample has at least so many rows for each coefficient.
_ROWS_FOR_EACH = 20
# In the deviance of a sample's own rows: a trial ends at a drop below the first, two ends within the second are one
# peak, and a sample may rank two peaks wrongly if they are within the third.
_ENDED, _SAME_PEAK, _SAMPLING_ERROR = 1e-4, 1e-2, 6.0
# Within this drop, the quadratic model foretells where a trial will end.
_FORETOLD = 0.3
# This share of the margins' square holds the coefficients of which a sample tells nothing.
_DAMPING = 1e-7


def other_peaks(problem: DistributionalProblem, view: View, square: Gram, start: Floats, peak: Floats) -> list[Floats]:
    """Coefficients near peaks that may be higher than the one that was reached from `start`."""
    count, total = problem.rows.reduce(lambda block: (len(block) - len(block.absent), block.total_weights.sum()))
    likelihood, starts = problem.likelihood, None
    for least in SAMPLE_SIZES:
        size = max(least, _ROWS_FOR_EACH * len(view))
        block = Block.joined(sample_of(problem.rows, count, size))
        sample = replace(problem, rows=MemoryRows([block]))
        if starts is None:
            starts = _starts(sample, view, square.scaled(1 / total), start)
        weight = likelihood.density.weights(block).mean() if size < count else likelihood.unit_weight
        trial = partial(_end, sample, view, square.scaled(_DAMPING), weight)
        own = trial(np.inf, peak)[0]
        ends = [trial(own, each) for each in starts]
        ceiling = own + _SAMPLING_ERROR * (size < count)
        starts = [ends[at][1] for at in best_distinct(np.array([end[0] for end in ends]), own, ceiling, _SAME_PEAK)]
        if not starts or size >= count:
            break
    return starts or []


def _starts(sample: DistributionalProblem, view: View, square: Gram, start: Floats) -> list[Floats]:
    likelihood, rng = sample.likelihood, np.random.default_rng(0)
    inverse = invert_as_positive(square.restrict(view))
    dense, levels = inverse.dense_axes(), inverse.level_axes()

    def at_random() -> Floats:
        own = rng.standard_normal(len(dense)) @ dense
        return np.asarray(own if levels is None else own + levels.T @ rng.standard_normal(levels.shape[0]))

    moves, side = [], likelihood.density.plain_side or -1
    for span in (likelihood.spans[at] for at in likelihood.density.rivalling):
        is_own = np.isin(view.columns, np.arange(span.start, span.stop))
        is_level = is_own & np.isin(view.columns, likelihood.layout.intercepts)
        level, slopes = view.expand(is_level.astype(float)), np.flatnonzero(is_own & ~is_level)
        moves += [shift * level for shift in _SHIFTS if is_level.any()]
        tilts = [(at_random()[view.columns] * is_own, *own) for own in _TILTS if len(slopes)]
        if len(slopes) > 1:
            # Dummies come last, as a level's own peak is seldom apart from the others'.
            chosen = slopes[np.argsort(likelihood.layout.centre[view.columns[slopes]] == 0, kind="stable")]
            tilts += [(np.arange(len(view)) == column, *_TILTS[-1]) for column in chosen[:_MOST_COLUMNS]]
        of_level = square.times(level[None])[0]
        for direction, shift, spread in tilts:
            tilt = view.expand(direction.astype(float))
            tilt -= level * (of_level @ tilt) / (of_level @ level + TINY)
            tilt *= spread / np.sqrt(square.times(tilt[None])[0] @ tilt)
            moves += [side * shift * level + sign * tilt for sign in (1, -1)]
    return [start + move for move in moves]


def _end(
    sample: DistributionalProblem, view: View, damping: Gram, weight: float, known: float, start: Floats
) -> tuple[float, Floats]:
    """The deviance at which a trial ends, for rows of weight 1, and where. It stops once bound for the `known` one."""

    def is_over(drop: float, deviance: float) -> bool:
        is_bound = drop < _FORETOLD * weight and abs((deviance - drop) / weight - known) < _SAME_PEAK
        return is_bound or drop < _ENDED * weight

    objective, budget = sample.objective(view, damping=damping), Budget(Control(), _TRIAL_ITERATIONS)
    if not (found := sample.descend(objective, start, budget, is_over)):
        return np.inf, start
    return (found.evaluation.deviance - found.drop * found.converged) / weight, found.coefficients
