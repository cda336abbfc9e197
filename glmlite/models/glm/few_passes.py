"""A GLM and the figures of its summary, from a sample and a few passes that the model and its null model share.

A log-likelihood is summed in each pass that may be the last, before the deviance D, and so the dispersion φ at which
it is taken, is known. It is ℓ = S(φ) − D / 2φ, with the saturated model's S, which carries it to the final D and φ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, is_constant
from glmlite.engine import progress
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.errors import GlmliteError
from glmlite.families import Binomial, Family, Gamma, Gaussian, InverseGaussian, NegativeBinomial
from glmlite.families.base import weighted
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.likelihood import NullModel, log_likelihood, null_problem
from glmlite.fitting.terms import COLUMN_SUMS, column_sums
from glmlite.solve.glm.from_sample import PassSums, RefinedOptimum, Refinement
from glmlite.solve.glm.problem import Problem, Totals
from glmlite.solve.newton import Control

# In these, φ changes S by the same amount for each of the observations over which the deviance is averaged.
_SCALE_FAMILIES = (Gaussian, Gamma, InverseGaussian)


class Finished(NamedTuple):
    """An estimate, with what its passes found out."""

    optimum: RefinedOptimum
    figures: dict[str, Any]
    notices: list[str]
    null: tuple[NullModel, float] | None
    """With its deviance."""


class _Census(NamedTuple):
    """The sums that depend on no coefficient."""

    totals: Totals
    fractions: int
    not_binary: int
    weighted_blocks: int
    column_sums: Floats

    @classmethod
    def of(cls, response: FamilyResponse, block: Block) -> "_Census":
        others = 0 if block.has_binary_response else np.count_nonzero(block.y * (1 - block.y) * block.total_weights)
        return cls(Totals.of(block), response.fractions(block), int(others), not block.is_binary, column_sums(block))


class _Course:
    """One model's way through the passes. Its `layout` is that of a null model, or None for the blocks' own."""

    def __init__(self, refinement: Refinement, problem: Problem, layout: Layout | None = None) -> None:
        self.refinement, self.problem, self.layout = refinement, problem, layout
        self.log_likelihood: float | None = None
        self._is_binary = False
        self._scale = 1.0

    def knowing(self, census: _Census) -> None:
        self.problem.knowing(census.totals)
        self._is_binary = type(self.problem.family) is Binomial and not census.weighted_blocks

    @property
    def _can_be_carried(self) -> bool:
        family = self.problem.family
        return _ignores_scale(family) or type(family) in _SCALE_FAMILIES

    def statistic(self) -> Callable[[Block], tuple[PassSums, float | None]]:
        refinement, family = self.refinement, self.problem.family
        self._scale = self._scale_at(refinement.deviance, refinement.sampled.problem.totals)
        is_wanted = self._can_be_carried and refinement.may_end and not self._is_binary
        likelihood = partial(log_likelihood, family, refinement.solution, self._scale) if is_wanted else None
        return partial(_visit, self.layout, refinement.statistic(), likelihood)

    def take(self, sums: PassSums, summed: float | None) -> None:
        self.refinement.take(self.problem, sums)
        if optimum := self.refinement.optimum:
            deviance = optimum.solution.deviance
            if self._is_binary:
                self.log_likelihood = -deviance / 2
            elif summed is not None and self._scale > 0 and deviance > 0:
                self.log_likelihood = self._carried(summed, deviance)

    def _scale_at(self, deviance: float, totals: Totals) -> float:
        return float(self.problem.family.likelihood_scale(deviance, totals.observations, totals.weight))

    def _carried(self, summed: float, deviance: float) -> float:
        family, one = self.problem.family, np.ones(1)
        if _ignores_scale(family):
            return summed + self.refinement.drop / 2
        then, now = self._scale, self._scale_at(deviance, self.problem.totals)
        carried = summed + (deviance + self.refinement.drop) / (2 * then) - deviance / (2 * now)
        before, after = (family.log_density(one, one, one, one, scale)[0] for scale in (then, now))
        return float(carried + deviance / now * (after - before))


def _ignores_scale(family: Family) -> bool:
    """Whether its likelihood has no dispersion, or it has no likelihood."""
    return family.fixed_dispersion or type(family) is NegativeBinomial or type(family).log_density is Family.log_density


def _visit(
    layout: Layout | None, sums: Callable[[Block], PassSums], likelihood: Callable[[Block], float] | None, block: Block
) -> tuple[PassSums, float | None]:
    block = _for_null_model(layout, block) if layout else block
    return sums(block), likelihood(block) if likelihood else None


def _for_null_model(layout: Layout, block: Block) -> Block:
    """The block with an intercept alone, or no column. Plain zeros and ones are then two rows with frequencies."""
    is_plain = is_constant(block.offset, 0) and is_constant(block.trials, 1) and is_constant(block.weights, 1)
    if is_plain and block.has_binary_response:
        y, ones = block.y, np.ones(2)
        counts = np.array([weighted(1 - y, block.freq_weights).sum(), weighted(y, block.freq_weights).sum()])
        return Block(Design(layout, np.ones((layout.width, 2))), np.arange(2.0), ones, counts, ones, np.zeros(2))
    return replace(block, design=Design(layout, np.ones((layout.width, len(block)))))


def _each(statistics: list[Callable[[Block], Any]], block: Block) -> tuple[Any, ...]:
    return tuple(statistic(block) for statistic in statistics)


def _refinement(sample: Problem, control: Control, start: Floats | None = None) -> Refinement | None:
    try:
        return Refinement.of(sample, control, start)
    except GlmliteError:
        # Whether the fault is the sample's or the data's is for a fit to all the rows to say.
        return None


def fit_from_sample(
    frame: ModelFrame, sample: Rows[Block], family: Family, control: Control, start: Floats | None
) -> Finished | None:
    """None where the sample cannot lead to the estimate, and R's iterations must find it."""
    rows, intercept = frame.rows, frame.specification.intercept
    if (refinement := _refinement(Problem(sample, frame.layout, family), control, start)) is None:
        return None
    own, null = _Course(refinement, Problem(rows, frame.layout, family)), None
    problem = null_problem(frame.responses, family, intercept=intercept)
    layout = problem.layout
    if of_null := _refinement(Problem(sample.map(partial(_for_null_model, layout)), layout, family), Control()):
        null = _Course(of_null, problem, layout)
    census = None
    while refinement.is_going or (refinement.optimum and null and null.refinement.is_going):
        going = [course for course in (own, null) if course and course.refinement.is_going]
        first = [] if census else [partial(_Census.of, frame.response)]
        found = rows.reduce(partial(_each, [*(course.statistic() for course in going), *first]))
        if census is None:
            census = found[-1]
            for course in going:
                course.knowing(census)
        for course, total in zip(going, found, strict=False):
            course.take(*total)
        progress.iteration(refinement.passes, refinement.deviance)
    if not (census and (optimum := refinement.optimum)):
        return None
    figures = {
        "llf": own.log_likelihood,
        "llnull": null and null.log_likelihood,
        "pearson_chi2": optimum.pearson,
        "binary": float(not census.not_binary) if isinstance(family, Gaussian) else None,
        COLUMN_SUMS: census.column_sums if intercept else None,
    }
    known = {name: value for name, value in figures.items() if value is not None}
    return Finished(optimum, known, frame.response.notices_of(census.fractions), _null_model(null))


def _null_model(course: _Course | None) -> tuple[NullModel, float] | None:
    if not (course and (optimum := course.refinement.optimum)):
        return None
    solution = optimum.solution
    return NullModel(course.problem.family, intercept=float(solution.estimates.sum())), solution.deviance
