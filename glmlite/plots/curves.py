"""Predictions along one column, with the others averaged over the rows or held as in `emmeans`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import DataError
from glmlite.families import Binomial
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table
from glmlite.formula.values import numbers, taken
from glmlite.inference.columns import columns_in_terms
from glmlite.inference.counterfactual import changed_table
from glmlite.inference.grid import Grid
from glmlite.inference.grid_means import LinearMeans, probabilities
from glmlite.inference.means import Mean
from glmlite.models.choice_result import ChoiceResult
from glmlite.models.glm_predictions import on_response_scale
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result

_MOST_AVERAGED = 10_000


def term_columns(model: Result) -> list[str]:
    """The columns that have an effect: those in the terms, apart from a choice model's alternatives."""
    fixed = columns_of(model.menu.alternative.expression) if isinstance(model, ChoiceResult) else ()
    return [name for name in columns_in_terms(model) if name not in fixed]


def held(grid: Grid, level: float) -> Floats:
    """The estimate and its two bounds, by each shown column's values and by outcome; NaN where levels never meet."""
    model = grid.model
    if isinstance(model, GLMResult):
        means = LinearMeans.over(grid, model)
        eta = means.values
        errors = np.where(np.isfinite(eta), np.sqrt(means.variances), np.nan)
        estimate, _, lower, upper = on_response_scale(model.family, eta, errors, model.estimates.critical_value(level))
        found = np.array([estimate, lower, upper])[..., None]
    else:
        found = _with_bounds(model, probabilities(grid), level)
    curves = np.full((3, *(len(grid.values[name]) for name in grid.shown), found.shape[-1]), np.nan)
    curves[:, *grid.positions.T] = found
    return curves


@dataclass(frozen=True, eq=False)
class Population:
    """The rows over which predictions are averaged: those of the fit, or a fixed sample of them."""

    model: Result
    table: Table
    is_sample: bool

    @classmethod
    def of(cls, model: Result) -> "Population":
        observations = model.observations.in_memory("plot")
        source = observations.source
        rows = observations.over_tables(lambda _, rows: rows)
        is_sample = len(rows) > _MOST_AVERAGED
        if is_sample:
            # A chooser's rows stay together.
            units = pd.factorize(model.menu.choosers(source)[0][rows] if isinstance(model, ChoiceResult) else rows)[0]
            ranks = np.random.default_rng(0).permutation(units.max() + 1)
            rows = rows[ranks[units] < len(ranks) * _MOST_AVERAGED / len(rows)]
        used = source.only(columns_of(*observations.learned.selection.expressions))
        extras = {name: taken(value, rows) for name, value in used.extras.items()}
        return cls(model, Table(used.frame.iloc[rows], extras), is_sample)

    @property
    def _counts(self) -> Expression | None:
        return self.model.observations.learned.roles.counts

    def mean_exposure(self) -> float:
        """The mean of exp(offset)."""
        offsets = self.model.description.specification.offsets
        offset = sum((each.read(self.table)[0] for each in offsets), np.zeros(len(self.table)))
        repeats = numbers(computed(self._counts, self.table), "") if self._counts else None
        return float(np.average(np.exp(offset), weights=repeats))

    def targets(self, name: str) -> dict[str, Any]:
        """For an attribute of a choice model's alternatives, the rows of each."""
        return self.model.predictor("response").targets(self.table, np.arange(len(self.table)), name)

    def averaged(self, grid: Grid, fixed: Sequence[str], target: str, level: float) -> Floats:
        """As `held`, with the columns `fixed` at their one value. The last shown column changes only in `target`."""
        predictor = self.model.predictor("response")
        names = [*fixed, *grid.shown]
        places = [np.ones(len(self.table), dtype=bool)] * len(names)
        if target:
            places[-1] = self.targets(names[-1])[target]
        means = []
        for values in product(*(grid.values[name] for name in names)):
            table = self.table
            for name, value, where in zip(names, values, places, strict=True):
                table = changed_table(table, name, grid.profiles[name].set_to(value)(self.table.column(name), where))
            if Selection(predictor.inputs).rows(table) is not None:
                raise DataError(f"The formula is undefined in some rows once {names[-1]} changes. Use others='held'.")
            means.append(Mean.of(self.model, predictor.sums(table, np.arange(len(table)), self._counts)))
        return _with_bounds(self.model, means, level)


def _with_bounds(model: Result, means: Sequence[Mean], level: float) -> Floats:
    """Intervals by the delta method, formed on the link or logit scale so that they hold only possible values."""
    joined = Mean.joined(means)
    family = model.family if isinstance(model, GLMResult) else Binomial()
    eta = family.link.link(joined.values)
    errors = np.sqrt(model.covariance.of_each(joined.gradients)) / np.abs(family.link.mean(eta)[1])
    _, _, lower, upper = on_response_scale(family, eta, errors, model.estimates.critical_value(level))
    return np.array([joined.values, lower, upper]).reshape(3, len(means), -1)
