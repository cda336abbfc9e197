"""The search for the highest mode of a GLM's posterior.

Where a t prior and the data conflict, a coefficient has one mode near the prior's location and another near the data's
estimate, at which the prior has given up. The search climbs from a fit that holds every coefficient in, and from one
that lets them all out. From the best modes it then switches one coefficient at a time, and lets the others follow.

A coefficient is worth switching if it can reach its prior's tails, u > 1, and the precision τ that it has from all else
is not far above c / 8, beyond which a quadratic likelihood leaves it one mode. Switches are tried in the order of the
gains that this quadratic predicts. The levels of a large factor share no rows, so all of these choose at once.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, finite_or_zero
from glmlite.engine.layout import View
from glmlite.engine.rows import Block
from glmlite.solve.glm.peaks import other_peaks
from glmlite.solve.glm.posterior import Mode, Posterior
from glmlite.solve.glm.problem import working_at
from glmlite.solve.newton import Budget, Control
from glmlite.solve.prior import Priors
from glmlite.solve.starts import SAME_PEAK

# A fit that only leads to a start needs half the digits, and need not finish.
_LEADING, _EASING = Control(epsilon=0.1, maxit=50), Control(epsilon=0.1, maxit=12)
# A prior that lets its coefficient out has this share of the rows' information, or at least its square of its own.
_LOOSE = 1e-6
# One that holds it in, against the others' pull, has this many times its own precision.
_TIGHT = 100
# Later columns are held this much more tightly, since equal columns would otherwise climb to the saddle between modes.
_TILT = 0.1
# The τ / c up to which a coefficient is switched: 1/8, with a margin for a likelihood that is far from quadratic.
_MOST_PRECISION = 2.0
# So many of the best modes are kept, and so many are searched from, each with so many switches.
_MOST_KEPT, _BEAM, _SWITCHES = 8, 3, 12
# Each sweep that goes on has gained, and a few are ordinary.
_MOST_SWEEPS = 100
# All the switches × the multiplications in a step are kept near this, between the two counts of switches.
_EFFORT, _FEWEST_SWITCHES, _MOST_SWITCHES = 1e9, 4, 120
# Modes whose deviances agree to this share are equally high, as those of equal columns are.
_TIE = 1e-11
# Two modes of equal height differ if a coefficient does by this many standard errors.
_APART = 0.01


def find_modes(posterior: Posterior, start: Floats, rms: Floats, budget: Budget) -> list[Mode]:
    """The modes that were found, the highest first. Only the first climb counts against the budget."""
    problem, view, priors = posterior.problem, posterior.view, posterior.priors
    is_heavy = (priors.tail > 0) & ~view.left_out()
    if is_heavy.any():
        start = _lead(posterior, start, is_heavy, priors.precision).coefficients
    modes = [first := posterior.climb(start, budget)]
    if not first.converged:
        return modes
    if not problem.family.is_concave:
        for other in other_peaks(problem, view, rms, first.coefficients):
            if problem.evaluate(other, gram=False):
                modes = _with(modes, other)
    return _switched(modes, is_heavy) if is_heavy.any() else modes


def _lead(posterior: Posterior, start: Floats, changed: Bools, precision: Floats) -> Mode:
    """The mode with normal priors, of some precision, in place of the `changed` ones."""
    priors = posterior.priors
    tilted = precision * np.linspace(1, 1 + _TILT, len(precision))
    normal = replace(priors, precision=np.where(changed, tilted, priors.precision), tail=priors.tail * ~changed)
    return replace(posterior, priors=normal).climb(start, Budget(_LEADING))


def _switch(posterior: Posterior, start: Floats, changed: Bools, precision: Floats) -> Floats:
    """A start near the mode to which normal priors lead the `changed` coefficients."""
    return _eased(posterior, _lead(posterior, start, changed, precision).coefficients)


def _eased(posterior: Posterior, start: Floats) -> Floats:
    """Some cautious steps towards the nearest mode. From a flat tail, Newton's own would leap past it."""
    own = posterior.priors
    cautious = _Cautious(own.layout, own.location, own.precision, own.tail)
    return replace(posterior, priors=cautious).climb(start, Budget(_EASING)).coefficients


class _Cautious(Priors):
    def curvatures(self, coefficients: Floats) -> Floats:
        """Up to 2w in the tails, so that a step goes at most half the way to the location."""
        return self.weights(coefficients) * (2 - 1 / (1 + self.tail * np.square(self.distances(coefficients))))


def _with(modes: list[Mode], start: Floats) -> list[Mode]:
    """With the mode above a start, if that is a new one. Of two that are equally high, the earlier stays ahead."""
    found = modes[0].posterior.climb(start, Budget(Control()), first_stage=1)
    if not found.converged or any(_are_same(mode, found) for mode in modes):
        return modes
    ahead = sum(mode.deviance <= found.deviance * (1 + _TIE) for mode in modes)
    return [*modes[:ahead], found, *modes[ahead:]][:_MOST_KEPT]


def _are_same(one: Mode, other: Mode) -> bool:
    if abs(one.deviance - other.deviance) > SAME_PEAK * one.deviance:
        return False
    gaps = one.posterior.priors.layout.uncentred(one.coefficients - other.coefficients)
    dispersion = one.deviance / max(one.posterior.problem.totals.observations, 1)
    return bool((np.square(gaps) <= _APART**2 * dispersion * one.variances).all())


def _switched(modes: list[Mode], is_heavy: Bools) -> list[Mode]:
    """With the modes that heavy tails add."""
    first = modes[0]
    posterior, own = first.posterior, first.posterior.priors.precision
    assert first.point.gram
    weak = np.clip(_LOOSE * np.square(first.point.gram.norms()), _LOOSE**2 * own, own)
    loose = _lead(posterior, first.coefficients, is_heavy, weak)
    modes = _swept(_with(modes, _eased(posterior, loose.coefficients)), is_heavy, weak)
    searched: list[Mode] = []
    dense = len(first.point.gram.rest) + 1
    step_cost = dense**2 * (posterior.problem.totals.stored + len(own))
    left = int(np.clip(_EFFORT / step_cost, _FEWEST_SWITCHES, _MOST_SWITCHES))
    while left > 0 and (mode := next((each for each in modes[:_BEAM] if each not in searched), None)):
        searched.append(mode)
        for start in islice(_starts_from(mode, loose, is_heavy, weak), min(left, _SWITCHES)):
            modes, left = _with(modes, start), left - 1
        if modes[0] not in searched:
            modes = _swept(modes, is_heavy, weak)
    return modes


def _starts_from(mode: Mode, loose: Mode, is_heavy: Bools, weak: Floats) -> Iterator[Floats]:
    posterior, priors = mode.posterior, mode.posterior.priors
    is_out = priors.curvatures(mode.coefficients) < 0
    for column in _worth_switching(mode, loose, is_heavy):
        is_switched = np.arange(len(weak)) == column
        precision = _TIGHT * priors.precision if is_out[column] else weak
        yield _switch(posterior, mode.coefficients, is_switched, precision)


def _worth_switching(mode: Mode, loose: Mode, is_heavy: Bools) -> Ints:
    """Those that may have another mode, the most promising first."""
    priors = mode.posterior.priors
    here, free = priors.distances(mode.coefficients), priors.distances(loose.coefficients)
    weights = priors.weights(mode.coefficients)
    # Without its own prior, a coefficient has this precision, around this distance from the prior's location.
    others = np.maximum(finite_or_zero(1 / mode.variances) - weights, _LOOSE * weights)
    centre = here * (1 + finite_or_zero(weights / others))
    reaches = priors.tail * np.maximum(np.square(centre), np.square(free)) > 1
    is_vague = np.minimum(others, 1 / loose.variances) < _MOST_PRECISION * priors.precision
    now = others * np.square(here - centre) + priors.penalties(here)
    held_in = np.square(centre) * finite_or_zero(others * priors.precision / (others + priors.precision))
    costs = np.where(priors.curvatures(mode.coefficients) < 0, held_in, priors.penalties(centre)) - now
    columns = np.flatnonzero(is_heavy & reaches & is_vague)
    return columns[np.argsort(costs[columns], kind="stable")]


def _swept(modes: list[Mode], is_heavy: Bools, weak: Floats) -> list[Mode]:
    """Let the levels of a large factor choose, and the other columns follow, for as long as that gains."""
    assert modes[0].point.gram
    levels, last = np.intersect1d(np.flatnonzero(is_heavy), modes[0].point.gram.apart), None
    for _ in range(_MOST_SWEEPS if len(levels) else 0):
        if modes[0] is last:
            break
        modes = _with(modes, _best_of_levels(last := modes[0], levels, weak))
    return modes


def _best_of_levels(mode: Mode, levels: Ints, weak: Floats) -> Floats:
    """The coefficients with each of a factor's levels at the higher of its modes, given all the other columns."""
    problem, priors = mode.posterior.problem, mode.posterior.priors
    family, is_level = problem.family, np.isin(np.arange(len(weak)), levels)
    alone = replace(mode.posterior, view=View.of(problem.layout, levels))

    def heights(coefficients: Floats) -> Floats:
        def deviances(block: Block) -> Floats:
            entries = block.design.times(is_level.astype(float))
            return block.design.crossprod(finite_or_zero(working_at(family, block, coefficients).deviance / entries))

        return problem.rows.reduce(deviances) + priors.penalties(priors.distances(coefficients))

    starts = (_switch(alone, mode.coefficients, is_level, each) for each in (priors.precision, weak))
    inner, outer = (alone.climb(start, Budget(Control())).coefficients for start in starts)
    return np.where(is_level & (heights(outer) < heights(inner)), outer, inner)
