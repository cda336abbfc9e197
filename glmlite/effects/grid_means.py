"""Means over a balanced grid: of the linear predictor where a model has just one, and else of its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import as_factor, is_missing
from glmlite.effects.columns import columns_in_terms
from glmlite.effects.delta import FEWER_CELLS, Mean, require_room
from glmlite.effects.grid import Cells, Grid
from glmlite.engine.machine import require_memory
from glmlite.engine.split import SplitRows
from glmlite.fitting.capabilities import HasMean
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.formula.expression import Constant, columns_of, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import Specification, Term, Variable


@dataclass(frozen=True, eq=False)
class LinearMeans:
    """Means of η: those of the centred design's rows, as sparse keys × coefficients, and those of the offset."""

    fitted: HasMean
    rows: Any
    offsets: Floats

    @classmethod
    def over(cls, grid: Grid, fitted: HasMean) -> "LinearMeans":
        """One for each key. Each term is averaged over its own columns alone."""
        specification, count = fitted.specification, len(grid.positions)
        ones = scipy.sparse.csr_array(np.ones((count, 1)))
        terms = [ones] * specification.intercept + [_term_means(grid, term) for term in specification.terms]
        centres = ones @ scipy.sparse.csr_array(fitted.solution.layout.centre[None])
        rows = scipy.sparse.hstack([centres[:, :0], *terms], format="csr") - centres
        offsets = specification.offsets if sets_exposure(grid) else ()
        offset_means = (_term_means(grid, Term((offset,), (False,))).toarray()[:, 0] for offset in offsets)
        return cls(fitted, rows, sum(offset_means, np.zeros(count)))

    def combined(self, weights: Any) -> "LinearMeans":
        """The linear combination in each row of a sparse matrix. It may be estimable where the means are not."""
        return LinearMeans(self.fitted, weights @ self.rows, weights @ self.offsets)

    @property
    def gradients(self) -> Any:
        return self.rows

    @property
    def values(self) -> Floats:
        return self.fitted.solution.combinations(self.rows) + self.offsets

    @property
    def variances(self) -> Floats:
        return self.fitted.covariance.of_each(self.rows)


def mean_predictions(grid: Grid, scale: str) -> list[Mean]:
    """Each key's mean prediction, for a model that has no single linear predictor to average."""
    fitted, predictor = grid.fitted, grid.fitted.predictor(scale)
    require_room(fitted, len(grid.positions), "means")
    cells = grid.cells(columns_of(*predictor.inputs))
    members = np.split(np.argsort(cells.groups, kind="stable"), np.bincount(cells.groups).cumsum())
    return [_mean_prediction(grid, predictor, cells, members[group]) for group in cells.of_keys]


def sets_exposure(grid: Grid) -> bool:
    """Whether a column of an offset is chosen, or shown although no term has it. Otherwise η's offsets are 0."""
    exposures = columns_of(*(offset.expression for offset in grid.fitted.specification.offsets))
    return bool(set(exposures) & {*grid.chosen, *(set(grid.shown) - set(columns_in_terms(grid.fitted)))})


def _term_means(grid: Grid, term: Term) -> Any:
    """A term's mean entries for each key, as a sparse matrix. The first is NaN where it is undefined."""
    cells = grid.cells(columns_of(*(variable.expression for variable in term.variables)))
    table, groups = grid.table(cells.names, cells.positions), int(cells.groups.max()) + 1
    builder = DesignBuilder.plan(Specification((term,), False, ()), len(table))
    numbers = sum(len(variable.suffixes) for variable in term.variables) + 2 * len(builder.layout.dense)
    require_memory(
        len(table) * numbers + 2 * groups * len(builder.layout.rest), f"The grid of {term.label}", FEWER_CELLS
    )
    is_unknown = np.isnan(cells.weights) | _is_undefined(term.variables, table)
    known = np.flatnonzero(~is_unknown)
    unknown = np.r_[np.unique(cells.groups[is_unknown]), groups]
    means = scipy.sparse.csr_array((np.full(len(unknown), np.nan), (unknown, 0 * unknown)), (groups + 1, term.width))
    if len(known):
        readings = {variable: variable.read(table, known) for variable in term.variables}
        design = builder.build(readings, known, len(known))
        means += SplitRows.of_sums(design, cells.weights[known], cells.groups[known], groups + 1).only(
            builder.layout.rest
        )
    return means[cells.of_keys]


def _mean_prediction(grid: Grid, predictor: Predictor, cells: Cells, members: Ints) -> Mean:
    fitted, table = grid.fitted, grid.table(cells.names, cells.positions[members])
    variables = [each for part in fitted.description.parts for each in (*part.variables, *part.offsets)]
    weights = cells.weights[members]
    is_unknown = np.isnan(weights) | _is_undefined(variables, table)
    if not len(members) or is_unknown.any():
        outcomes = len(fitted.outcomes) or 1
        return Mean(np.full(outcomes, np.nan), np.full((outcomes, fitted.solution.layout.width), np.nan))
    sums = predictor.sums(table, np.arange(len(table)), Constant("weights", weights))
    return Mean.of(fitted, sums)


def _is_undefined(variables: Sequence[Variable], table: Table) -> Bools:
    """The cells in which a variable has no value, or a level that the fit never saw."""
    undefined = np.zeros(len(table), dtype=bool)
    for variable in variables:
        value = computed(variable.expression, table)
        undefined |= is_missing(as_factor(value, variable.label).recoded(variable.levels) if variable.levels else value)
    return undefined
