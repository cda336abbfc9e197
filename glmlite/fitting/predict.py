"""Predictions on rows that the fit has not seen, and their sums and slopes for average effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, finite_or_zero
from glmlite.data.dask.partitions import Partitions, is_dask_frame
from glmlite.data.table import Argument, Table
from glmlite.engine.design import Design
from glmlite.engine.rows import Block, merge_all
from glmlite.engine.threads import map_in_order
from glmlite.errors import DataError
from glmlite.fitting.blocks import Labels, PerRow, Preparation, labelled, no_rows
from glmlite.fitting.response import Response
from glmlite.formula.binding import Roles
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of, require_row_wise
from glmlite.formula.given_matrix import MATRIX, given_response, matrix_table
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import Specification
from glmlite.solve.solution import Solution


def inputs_of(specification: Specification) -> tuple[Expression, ...]:
    """The expressions that a prediction evaluates."""
    return tuple(variable.expression for variable in (*specification.variables, *specification.offsets))


def new_table(data: Any, matrix_names: tuple[str, ...] | None) -> Table:
    """New rows as a table."""
    return Table.of(data) if matrix_names is None else matrix_table(data, matrix_names)


def require_inputs(table: Table, *expressions: Expression) -> None:
    """Refuse expressions that cannot be carried to a table of new rows."""
    require_row_wise(*expressions, use="carried to new data")
    for name in columns_of(*expressions):
        if name not in table and isinstance(name, Argument) and name != MATRIX:
            raise DataError(
                f"The fit's {name} was an array, which new data does not have. Put it in the data, and refit "
                f"with gl.fit(..., {name}='column name')."
            )


def scored_values(
    data: Any,
    specification: Specification,
    matrix_names: tuple[str, ...] | None,
    response: Response,
    roles: Roles,
    work: PerRow,
) -> Floats:
    """`work` for the complete rows of new data that has the response too. For a matrix, `data` is (X, y)."""
    if matrix_names is None:
        table = Table.of(data)
    elif isinstance(data, tuple) and len(data) == 2:
        table = matrix_table(data[0], matrix_names)
        table.extras[Argument("y")] = table.aligned(given_response(data[1]), "y")
    else:
        raise DataError("For a model from fit_matrix, give new data as a pair (X, y).")
    weightings = filter(None, (roles.weights, roles.freq_weights))
    needed = (*inputs_of(specification), response.variable.expression, *weightings)
    require_inputs(table, *needed)
    preparation = Preparation(DesignBuilder.plan(specification, len(table)), response, roles)
    return preparation.values(table, Selection(needed).rows(table), work)


def _values_on(table: Table, specification: Specification, work: PerRow) -> Floats:
    """`work` for each row of a table, and NaN for rows with a missing input."""
    inputs = inputs_of(specification)
    require_inputs(table, *inputs)
    rows = Selection(inputs).rows(table)
    preparation = Preparation(DesignBuilder.plan(specification, len(table)))
    values = preparation.values(table, rows, work)
    if rows is None:
        return values
    every = np.full((*values.shape[:-1], len(table)), np.nan)
    every[..., rows] = values
    return every


def per_new_row(
    data: Any, specification: Specification, matrix_names: tuple[str, ...] | None, work: PerRow, labels: Labels
) -> Any:
    """As `_values_on`, from any frame, and labelled by its index. A Dask frame gives a lazy result."""
    if matrix_names is None and is_dask_frame(data):
        source = Partitions(data)
        inputs = inputs_of(specification)
        require_inputs(source.head, *inputs)
        return source.lazily(
            lambda table: labelled(_values_on(table, specification, work), table.index, labels),
            columns_of(*inputs),
            no_rows(source.head.index, labels),
        )
    table = new_table(data, matrix_names)
    return labelled(_values_on(table, specification, work), table.index, labels)


class Predicted(NamedTuple):
    """Sums over rows, for each outcome: the prediction, and its gradient in the centred coefficients."""

    rows: float
    values: Floats
    gradients: Floats


Slopes: TypeAlias = Mapping[Expression, Floats]
"""The slope in one column of each input that has one, as columns × the rows of a table."""


@dataclass(frozen=True, eq=False)
class DesignSlopes:
    """The slopes in one column of a block's design and offset."""

    design: Design
    offset: Floats
    pace: float
    """How often, for one unit of the column, the fastest variable would cross its range."""

    def at_estimate(self, solution: Solution, times: Callable[[Floats], Floats]) -> Floats:
        """As `Solution.evaluate`, whose tolerances are for changes as large as the design's own entries."""
        return self.pace * solution.evaluate(lambda vectors: times(vectors) / self.pace)


def summed_slopes(
    preparation: Preparation, table: Table, rows: Ints, slopes: Slopes, work: Callable[[Block, DesignSlopes], Predicted]
) -> Predicted:
    """Sum `work` over the blocks of some rows."""
    builder = preparation.builder
    variables, offsets = builder.specification.variables, builder.specification.offsets
    readings = {variable: variable.read(table, rows) for variable in variables}
    moving = {variable: slopes[variable.expression] for variable in variables if variable.expression in slopes}
    shifts = [slopes[offset.expression][0] for offset in offsets if offset.expression in slopes]
    pace = max((_pace(readings[variable], own[:, rows]) for variable, own in moving.items()), default=0.0) or 1.0
    make, parts, _ = preparation.plan(table, rows, to_keep=False)

    def of_part(part: slice) -> Predicted:
        at = rows[part]
        offset = sum((shift[at] for shift in shifts), np.zeros(len(at)))
        return work(make(part), DesignSlopes(builder.build_slopes(readings, moving, at), offset, pace))

    return merge_all(map_in_order(of_part, parts))


def _pace(values: Floats | Ints, slopes: Floats) -> float:
    # A few rows give the order of magnitude, and there may be thousands of groups.
    sample = finite_or_zero(values[:, :: values.shape[1] // 1000 + 1].astype(float))
    spans = np.ptp(sample, axis=1)
    return float((np.abs(slopes).max(axis=1) / np.where(spans > 0, spans, np.abs(sample[:, 0]) + 1)).max())


class Predictor(Protocol):
    """A model's prediction. It holds no rows, so it can be sent to where they are."""

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """What it evaluates."""

    def sums(self, table: Table, rows: Ints, freq_weights: Expression | None) -> Predicted:
        """Sum over some rows of a table, each repeated by its count."""

    def slope_sums(self, table: Table, rows: Ints, freq_weights: Expression | None, slopes: Slopes) -> Predicted:
        """As `sums`, for the prediction's slope."""

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        """The sets of rows in which a change of a column is of interest separately; none if just one."""


@dataclass(frozen=True, eq=False)
class RowPredictor:
    """The predictor of a model in which each row is one observation."""

    specification: Specification
    of_block: Callable[[Block], Predicted]
    slopes_of_block: Callable[[Block, DesignSlopes], Predicted]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return inputs_of(self.specification)

    def sums(self, table: Table, rows: Ints, freq_weights: Expression | None) -> Predicted:
        preparation = self._preparation(rows, freq_weights)
        return merge_all(preparation.visit(table, None if len(rows) == len(table) else rows, self.of_block))

    def slope_sums(self, table: Table, rows: Ints, freq_weights: Expression | None, slopes: Slopes) -> Predicted:
        return summed_slopes(self._preparation(rows, freq_weights), table, rows, slopes, self.slopes_of_block)

    def _preparation(self, rows: Ints, freq_weights: Expression | None) -> Preparation:
        return Preparation(DesignBuilder.plan(self.specification, len(rows)), None, Roles(freq_weights=freq_weights))

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        return {}
