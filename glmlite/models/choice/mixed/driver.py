"""The maximum of a mixed logit's simulated likelihood, as an `Optimum`.

1. The conditional logit decides aliasing and separation, and gives the start.
2. A few rough fits, on few draws, move each person's draws to where their posterior is.
3. Newton's method climbs on the draws that were asked for, or else on a first number of them.
4. Four times as many, which are independent, show how far more draws would move each estimate. By default the climb
   goes on with more, until that is small.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, constant
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout, View
from glmlite.engine.rows import Block, MemoryRows, Rows
from glmlite.errors import GlmliteError
from glmlite.models.choice.likelihood import Conditional
from glmlite.models.choice.mixed.draws import Draws, Posteriors
from glmlite.models.choice.mixed.likelihood import ByPerson, Simulation
from glmlite.models.choice.mixed.people import People
from glmlite.models.choice.mixed.tastes import Tastes
from glmlite.solve.cholesky import InverseGram, invert, invert_as_positive
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.likelihood.driver import LikelihoodOptimum, maximise
from glmlite.solve.newton import Budget, Control, Evaluation, Minimum, Objective, descend
from glmlite.solve.optimum import Optimum, Refit
from glmlite.solve.refit import Refits
from glmlite.solve.solution import Directions, Solution
from glmlite.solve.spectra import scaled_spectrum

ENOUGH = 0.08
"""In standard errors, the most that more draws may move an estimate. It leaves a margin below a tenth."""
_MORE, _LONGEST_LEAP = 4, 8
# The first number of draws is the larger, where a pass over that many has few enough utilities to cost nothing.
_FIRST_DRAWS, _CHEAP_PASS = (256, 1024), 2**22
# The default stops growing at so many draws, or at so many utilities in a pass.
_MOST_DRAWS, _DEAREST_PASS = 2**16, 2**31
_ROUGH_DRAWS, _ROUGH_FITS, _ROUGH_STEPS, _ROUGH_DROP = 64, 4, 12, 0.5
# A taste starts with a spread of this much utility, or of this much in its logarithm.
_FIRST_SPREAD = 0.5
# Zero is a stationary point of every spread, so no climb starts nearer to it than this share of the first.
_LEAST_START = 0.1
_MOST_ITERATIONS = 200
# A lognormal taste that moves utilities by less than this is on its way to zero.
_VANISHED = 1e-5
# With R's ε, the step that is left is a thousandth of a standard error, which is far below the simulation's own error.
_DROP_IN_EPSILONS = 100


class Settings(NamedTuple):
    """Each chooser's person, the draws for each of these if the user chose them, and their seed."""

    person_of: Ints
    draws: int | None
    seed: int
    control: Control


@dataclass(frozen=True, eq=False)
class MixedLogitOptimum(Optimum):
    """Its independent units are the people."""

    plain: LikelihoodOptimum
    """The conditional logit's, which holds the rows."""
    tastes: Tastes
    settings: Settings
    posteriors: Posteriors
    flips: Bools
    by_person: ByPerson
    known_error: float | None = None

    @cached_property
    def simulation(self) -> Simulation:
        settings = self.settings
        assert settings.draws
        draws = Draws(self.posteriors, settings.draws, settings.seed)
        return Simulation(_people(self.plain, settings), self.tastes, draws, self.flips)

    def simulation_error(self) -> float:
        """In standard errors, about the most that endless draws would move an estimate."""
        if self.known_error is not None:
            return self.known_error
        return _error(self.simulation, self.solution.coefficients, self.by_person, self.inverse)

    @property
    def rows(self) -> Rows[Block]:
        """A row for each person, with their score as its design. Least squares of ones on that has the same scores."""
        people, ones = self.simulation.people, constant(1.0, len(self.by_person.logs))
        design = Design(self.solution.layout, np.ascontiguousarray(self.by_person.scores.T))
        return MemoryRows([Block(design, ones, ones, people.repeats, ones, 0 * ones, people.clusters)])

    @property
    def scores(self) -> GLMScores:
        return GLMScores.of_least_squares(self.solution.layout, np.zeros(self.tastes.size))

    @property
    def nobs(self) -> float:
        return self.plain.nobs

    def count_separated(self) -> float:
        return self.plain.count_separated()

    @property
    def separated_flags(self) -> Callable[[Block], Floats]:
        return self.plain.separated_flags

    @property
    def is_concave(self) -> bool:
        """Its other peaks are mirror images, which no refit need look for."""
        return True

    def objective(self, view: View) -> Objective:
        return _objective(self.simulation, view, keep=False)

    def refit(self, view: View, origin: Floats) -> Refit:
        estimate, own = self.solution.coefficients, self.inverse.gram.view.columns
        free = View(view.width, np.intersect1d(view.columns, own))
        start = np.where(view.left_out(), origin, estimate)
        found = _climb(
            self.simulation.with_draws(self.simulation.draws.count), free, start, Budget(Control(), _MOST_ITERATIONS)
        )
        return Refit(found.evaluation.deviance, len(free), found.coefficients, self.solution.recession, found.converged)

    def without(self, columns: Ints) -> Refit:
        """A whole fit without some of the design's columns, and so without their tastes."""
        width, tastes = self.tastes.width, self.tastes.without(columns)
        plain = maximise(self.plain.problem, Control(), View(width, np.setdiff1d(np.arange(width), columns)))
        settings = self.settings._replace(control=Control())
        found = (solve_mixed_logit(plain, tastes, settings) if len(tastes.columns) else plain).solution
        coefficients = np.pad(found.coefficients[:width], (0, self.tastes.size - width))
        return Refit(found.deviance, found.rank, coefficients, None, found.converged)

    def deviance_with_only(self, view: View) -> float:
        return self.plain.deviance_with_only(View(self.tastes.width, view.columns))

    def score_statistic(self, smaller: Refit, view: View) -> float:
        raise GlmliteError("Rao's test needs a model without random tastes. Use test='Chisq', the likelihood ratio.")

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, plain=self.plain.on(rows))


class TasteRefits(Refits):
    """A term's taste goes with it: a lognormal one has an effect at any coefficient, and any one has by its spread."""

    optimum: MixedLogitOptimum

    def without(self, columns: Ints) -> Refit:
        return self.optimum.without(columns).relied_on() if len(columns) else self.full


def solve_mixed_logit(plain: LikelihoodOptimum, tastes: Tastes, settings: Settings) -> MixedLogitOptimum:
    """The tastes' own coefficients must be finite in the `plain` fit."""
    people, budget = _people(plain, settings), Budget(settings.control, _MOST_ITERATIONS)
    view = View(tastes.size, np.r_[plain.inverse.gram.view.columns, np.arange(tastes.width, tastes.size)])
    theta, posteriors, inverse = _roughly(people, tastes, view, plain.solution.coefficients, settings)
    count = settings.draws or _FIRST_DRAWS[people.entries * _FIRST_DRAWS[1] <= _CHEAP_PASS]
    most = min(_MOST_DRAWS, 2 ** int(np.log2(_DEAREST_PASS / people.entries)))
    while True:
        simulation = Simulation(people, tastes, Draws(posteriors, count, settings.seed))
        found = _climb(simulation, view, _off_zero(people, tastes, theta), budget, inverse)
        theta = found.coefficients
        by_person = simulation.evaluate(theta, curvature=True)
        assert by_person.information is not None
        gram = Gram.whole(by_person.information).restrict(view)
        inverse = _inverse(gram)
        sizes = np.abs(tastes.means(theta) * people.scales)[tastes.columns[tastes.signs != 0]]
        is_peak = bool(found.converged and scaled_spectrum(gram.square)[1].min() > 0 and (sizes > _VANISHED).all())
        error = None if settings.draws or not is_peak else _error(simulation, theta, by_person, inverse)
        if error is None or error <= ENOUGH or count >= most:
            break
        # The error falls at least as the root of the number of draws.
        count = min(count * 2 ** int(np.ceil(2 * np.log2(error / ENOUGH))), _LONGEST_LEAP * count, most)
        budget.cap += 0 if budget.capped else budget.used
    flips, signs = tastes.flips(theta), tastes.signs_to_flip(theta)
    inverse = _inverse(Gram.whole(by_person.information * np.outer(signs, signs)).restrict(view))
    by_person = by_person._replace(scores=by_person.scores * signs, information=None)
    solution = _solution(plain.solution, signs * theta, found, budget.used, converged=is_peak)
    rms = np.r_[plain.rms, plain.rms[tastes.moved[tastes.width :]]]
    return MixedLogitOptimum(
        solution, inverse, rms, plain, tastes, settings._replace(draws=count), posteriors, flips, by_person, error
    )


def _people(plain: LikelihoodOptimum, settings: Settings) -> People:
    likelihood = Conditional(plain.solution.layout.width, recession=plain.solution.recession)
    return People.of(plain.rows, likelihood, settings.person_of)


def _units(people: People, tastes: Tastes) -> Floats:
    """For each parameter, what a unit of it does to a utility, or to a lognormal taste's logarithm."""
    return np.where(tastes.exponents > 0, 1.0, people.scales[tastes.moved])


def _off_zero(people: People, tastes: Tastes, theta: Floats, share: float = _LEAST_START) -> Floats:
    theta, least = theta.copy(), share * _FIRST_SPREAD / _units(people, tastes)[tastes.diagonal]
    theta[tastes.diagonal] = np.copysign(np.maximum(np.abs(theta[tastes.diagonal]), least), theta[tastes.diagonal])
    return theta


def _roughly(
    people: People, tastes: Tastes, view: View, plain: Floats, settings: Settings
) -> tuple[Floats, Posteriors, InverseGram | None]:
    """An estimate from few draws, the people's posteriors there, and its inverse information."""
    theta, logged = np.pad(plain, (0, tastes.size - tastes.width)), tastes.columns[tastes.signs != 0]
    sizes = np.maximum(tastes.signs[tastes.signs != 0] * plain[logged], _LEAST_START / people.scales[logged])
    theta[logged] = np.log(sizes)
    theta, inverse = _off_zero(people, tastes, theta, 1.0), None
    for _ in range(_ROUGH_FITS):
        simulation = Simulation(
            people, tastes, Draws(Posteriors.of(people, tastes, theta), _ROUGH_DRAWS, settings.seed)
        )
        found = _climb(simulation, view, theta, Budget(Control(), _ROUGH_STEPS), drop=_ROUGH_DROP)
        assert found.evaluation.inverse
        move, inverse = view.restrict(found.coefficients - theta), found.evaluation.inverse()
        theta = _off_zero(people, tastes, tastes.signs_to_flip(found.coefficients) * found.coefficients)
        if move @ inverse.gram.square @ move < 4 * len(view) and not tastes.flips(found.coefficients).any():
            break
    return theta, Posteriors.of(people, tastes, theta), None if tastes.flips(found.coefficients).any() else inverse


def _climb(
    simulation: Simulation,
    view: View,
    start: Floats,
    budget: Budget,
    inverse: InverseGram | None = None,
    drop: float | None = None,
) -> Minimum:
    """From near the peak, whose `inverse` information is known roughly, few steps need a Hessian of their own."""
    units, least = _units(simulation.people, simulation.tastes), drop or _DROP_IN_EPSILONS * budget.epsilon
    found = descend(
        _objective(simulation, view, keep=True),
        start,
        budget,
        lambda drop, deviance: drop <= least,
        secant=inverse is not None,
        inverse=inverse,
        norm=lambda _, step: float(np.abs(step * units).max()),
        radius=1.0,
        longest_last=np.inf if drop else 0.01,
    )
    if found is None:
        raise GlmliteError("The simulated likelihood overflows. Rescale the columns of the lognormal tastes.")
    return found


def _objective(simulation: Simulation, view: View, *, keep: bool) -> Objective:
    repeats = simulation.people.repeats

    def evaluation(theta: Floats, curvature: bool) -> Evaluation | None:
        logs, scores, _, information = simulation.evaluate(theta, curvature=curvature, keep=keep)
        deviance, score = -2 * float(repeats @ logs), repeats @ scores
        if not np.isfinite(deviance + score.sum() + np.sum(0.0 if information is None else information)):
            return None
        if information is None:
            return Evaluation(deviance, score, None)
        whole = Gram.whole(information)
        return Evaluation(deviance, score, lambda: _inverse(whole.restrict(view)), whole)

    return evaluation


def _inverse(gram: Gram) -> InverseGram:
    """Away from a peak, all the curvature counts as positive."""
    return invert(gram) or invert_as_positive(gram)


def _error(simulation: Simulation, theta: Floats, own: ByPerson, inverse: InverseGram) -> float:
    """The step on more draws, with what it would grow to on endless ones, plus the spread of such steps."""
    more = simulation.with_draws(_MORE * simulation.draws.count).evaluate(theta, keep=False)
    covariance = inverse.covariance()
    moves = covariance.times(more.scores - own.scores) * simulation.people.repeats[:, None]
    sizes = np.abs(moves.sum(axis=0)) * _MORE / (_MORE - 1) + np.linalg.norm(moves, axis=0)
    estimated = inverse.gram.view.columns
    return float((sizes[estimated] / np.sqrt(covariance.variances()[estimated])).max())


def _solution(plain: Solution, theta: Floats, found: Minimum, iterations: int, *, converged: bool) -> Solution:
    more = (0, len(theta) - plain.layout.width)
    null_space, recession = (
        own and Directions(np.pad(own.vectors, ((0, 0), more)), own.tolerances)
        for own in (plain.null_space, plain.recession)
    )
    return Solution(
        Layout.all_dense(np.zeros(len(theta)), intercept=False),
        theta,
        np.pad(plain.aliased, more),
        np.pad(plain.infinite, more),
        null_space,
        recession,
        found.evaluation.deviance,
        iterations,
        converged,
    )
