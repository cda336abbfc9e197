"""The settings of a distributional model, and its way from a formula of two parts to a fit."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.table import Source
from glmlite.engine.rows import Block
from glmlite.errors import plural
from glmlite.fitting.categorical import require_room
from glmlite.fitting.distributional.fit import LIMITS, DistributionalFit, likelihood_of
from glmlite.fitting.distributional.predictions import Predicting, Predictions
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.model import Model
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import Literal, parse_formula
from glmlite.formula.schema import Schema
from glmlite.formula.specification import shared_design
from glmlite.formula.terms import Terms, expand
from glmlite.formula.update import split_parts
from glmlite.solve.distributional.driver import DistributionalOptimum, maximise
from glmlite.solve.distributional.problem import DistributionalProblem


@dataclass(frozen=True, eq=False)
class DistributionalModel(Model):
    """A kind gives its `density`, the class of its fit, and a `response`."""

    fitted: ClassVar[type[DistributionalFit]]
    arguments: ClassVar[tuple[str, ...]] = (*Model.arguments, "weights", "offset")

    @property
    @abstractmethod
    def density(self) -> Predicting: ...

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        left, right = parse_formula(formula)
        sides = [*split_parts(right, 2), right if self.fitted.style.repeats_first else Literal("1", 0, 1.0)]
        return [expand(formula, left, side, columns) for side in sides[:2]]

    def preparation(self, schema: Schema, source: Source) -> Preparation:
        """Blocks with one design, which has the terms of both parts."""
        builder = DesignBuilder.plan(shared_design(schema.parts)[0], schema.count)
        widths = [part.width for part in schema.parts]
        require_room(sum(widths), sum(min(width, len(builder.layout.rest)) for width in widths))
        return Preparation(builder, self.response(schema, source), schema.roles)

    def solve(self, problem: DistributionalProblem) -> DistributionalOptimum:
        return maximise(problem, self.control)

    def fit(self, frame: ModelFrame) -> Any:
        density = self.density
        optimum = self.solve(DistributionalProblem.of(frame.rows, likelihood_of(density, frame.schema.parts)))
        figures: dict[str, Any] = {LIMITS: _observations_at_limits(optimum)} if optimum.solution.recession else {}
        own = {"density": density, "response": frame.response}
        return self.fitted.of(self, frame, optimum, notices=_unpredicted(density, optimum), figures=figures, **own)


def _unpredicted(density: Predicting, optimum: DistributionalOptimum) -> list[str]:
    """A notice if some of the fit's own rows have no mean, as when a hurdle's level has no count above zero."""
    if optimum.solution.null_space is None:
        return []
    likelihood = optimum.problem.likelihood
    means = Predictions(density, likelihood, optimum.solution, "response").values
    if not (count := optimum.rows.reduce(lambda block: float(likelihood.observations(block) @ np.isnan(means(block))))):
        return []
    return [
        f"The mean is not estimable for {plural(count, 'observation')}, as no row like them has a count above zero. "
        "Their fitted values are NaN, and so are averages over them. Give the zero part the same terms, or "
        "merge levels."
    ]


def _observations_at_limits(optimum: DistributionalOptimum) -> Floats:
    """For each linear predictor, how many are at −∞, how many at +∞, and how many tell of it at all."""
    likelihood = optimum.problem.in_the_limit(optimum.determined_limit).likelihood

    def counts(block: Block) -> Floats:
        reached = likelihood.reached(block)
        informed = np.broadcast_to(likelihood.density.informed(block)[: len(reached)], reached.shape)
        return np.asarray(np.stack([reached < 0, reached > 0, informed], axis=1) @ likelihood.observations(block))

    return optimum.rows.reduce(counts)
