"""A learned design on rows that the fit has not seen."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.dask import is_dask_frame
from glmlite.data.table import Argument, Source, Table
from glmlite.errors import DataError
from glmlite.fitting.frames.blocks import Labels, PerRow, Preparation, labelled, no_rows
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.pickling import requiring
from glmlite.fitting.frames.response import Response
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Apply, Expression, columns_of, require_row_wise
from glmlite.formula.given_matrix import MATRIX, given_response, matrix_table
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Specification, Variable


def is_exposure(offset: Variable) -> bool:
    """Whether an offset is the log of what was given as ``exposure=``."""
    return isinstance(offset.expression, Apply) and offset.expression.function == "exposure"


def frame_with(frame: ModelFrame, builder: DesignBuilder, source: Source) -> ModelFrame:
    """The rows of a fit, with other columns or offsets made of them. `source` has any arrays that these need."""
    schema = requiring(frame.schema, *(offset.expression for offset in builder.specification.offsets))
    return type(frame)(source, schema, replace(frame.preparation, builder=builder), frame.threads)


def new_table(data: Any, matrix_names: tuple[str, ...] | None, columns: Collection[str] | None = None) -> Table:
    """New rows as a table. Of a query, only the `columns` are collected, if they are given."""
    if matrix_names is None or isinstance(data, Table):
        return Table.of(data, columns)
    return matrix_table(data, matrix_names)


def require_inputs(table: Table, *expressions: Expression) -> None:
    """Refuse expressions that cannot be carried to a table of new rows."""
    require_row_wise(*expressions, use="carried to new data")
    for name in columns_of(*expressions):
        if name not in table and isinstance(name, Argument) and name != MATRIX:
            role = name.rstrip("'")
            option = f"Pass the new rows' own, as in predict(data, {role}=values); or put"
            raise DataError(
                f"The fit's {role} was an array, which new data does not have. "
                f"{option if role in ('offset', 'exposure') else 'Put'} it in the data, and refit with "
                f"gl.fit(..., {role}='column name')."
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
    weightings = filter(None, (roles.weights, roles.freq_weights))
    needed = (*specification.inputs, response.variable.expression, *weightings)
    if matrix_names is None:
        table = Table.of(data, columns_of(*needed))
    elif isinstance(data, tuple) and len(data) == 2:
        table = matrix_table(data[0], matrix_names)
        table.extras[Argument("y")] = table.aligned(given_response(data[1]), "y")
    else:
        raise DataError("For a model from fit_matrix, give new data as a pair (X, y).")
    require_inputs(table, *needed)
    preparation = Preparation(DesignBuilder.plan(specification, len(table)), response, roles)
    return preparation.values(table, Selection(needed).rows(table), work)


def values_on(table: Table, preparation: Preparation, work: PerRow) -> Floats:
    """`work` for each row of a table, and NaN for rows with a missing input."""
    inputs = preparation.builder.specification.inputs
    require_inputs(table, *inputs)
    rows = Selection(inputs).rows(table)
    values = preparation.values(table, rows, work)
    if rows is None:
        return values
    every = np.full((*values.shape[:-1], len(table)), np.nan)
    every[..., rows] = values
    return every


def _values_on(table: Table, specification: Specification, work: PerRow, centred: bool) -> Floats:
    return values_on(table, Preparation(DesignBuilder.plan(specification, len(table), centred=centred)), work)


def per_new_row(
    data: Any,
    specification: Specification,
    matrix_names: tuple[str, ...] | None,
    work: PerRow,
    labels: Labels,
    *,
    centred: bool = True,
) -> Any:
    """As `values_on`, from any frame, and labelled by its index. A Dask frame gives a lazy result."""
    inputs = specification.inputs
    if matrix_names is None and is_dask_frame(data):
        from glmlite.data.dask.partitions import Partitions

        source = Partitions(data)
        require_inputs(source.head, *inputs)
        return source.lazily(
            lambda table: labelled(_values_on(table, specification, work, centred), table.index, labels),
            columns_of(*inputs),
            no_rows(source.head.index, labels),
        )
    table = new_table(data, matrix_names, columns_of(*inputs))
    return labelled(_values_on(table, specification, work, centred), table.index, labels)
