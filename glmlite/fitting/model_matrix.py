"""A formula's or a fit's design matrix, for looking at."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.data.dask import is_dask_frame
from glmlite.data.table import Table
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import DataWarning, GlmliteError, warn
from glmlite.fitting.capabilities import HasChoosers
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.new_data import frame_with, new_table, per_new_row
from glmlite.fitting.result import Result, state_of
from glmlite.formula.binding import caller_names
from glmlite.formula.call_data import source_for
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.expression import columns_of
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.schema import FitCall, Options, learn
from glmlite.refusals import knows_habits
from glmlite.report import NamedFrame


@knows_habits
def model_matrix(formula: str | Result, data: Any = None, contrasts: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Build the design matrix of a formula or of a fitted model, as R's ``model.matrix`` does.

    Parameters
    ----------
    formula : str or fitted model
        A formula may be one-sided, as in ``"~ x + g"``. A model keeps the levels, contrasts and knots of its fit.
        A mixed model gives the columns of its fixed effects.
    data : data frame
        For a model, the default is the rows of the fit.
    contrasts : dict, optional
        For a formula: as for `fit`.

    Returns
    -------
    pandas.DataFrame
        With R's column names, and the data's index for the rows that have no missing value. For a model, a
        Dask frame gives a lazy one.

    Examples
    --------
    >>> gl.model_matrix("~ x + g", {"x": [1, 2, 3], "g": ["a", "b", "b"]}).to_dict("list")
    {'(Intercept)': [1.0, 1.0, 1.0], 'x': [1.0, 2.0, 3.0], 'gb': [0.0, 1.0, 1.0]}
    >>> model = gl.fit("low ~ scale(lwt)", gl.datasets.birthwt(), "binomial")
    >>> gl.model_matrix(model, {"lwt": [100]}).round(2).to_dict("list")
    {'(Intercept)': [1.0], 'scale(lwt)': [-0.97]}
    """
    if isinstance(formula, Result):
        if contrasts is not None:
            raise GlmliteError("A fitted model keeps its own contrasts. Leave out contrasts=, or pass a formula.")
        return cast(pd.DataFrame, _of_fit(state_of(formula, "model_matrix", Fitted), data))
    names = caller_names()
    # Table.of refuses a Dask frame, and spares any other frame its copy.
    is_frame = isinstance(data, pd.DataFrame) or is_dask_frame(data)
    table = Table.of(data if is_frame else source_for(formula, data, names))
    with np.errstate(all="ignore"):
        options = Options({} if contrasts is None else contrasts)
        schema = learn(FitCall(formula, RepeatableBinding(table, names), Roles(), options))
        specification = schema.parts[0]
        rows = slice(None) if schema.rows is None else schema.rows
        _require_room(schema.count, specification.width)
        readings = specification.read(table, schema.rows)
        design = DesignBuilder.plan(specification, schema.count, centred=False).build(readings, rows, schema.count)
    for notice in dict.fromkeys(schema.notices):
        warn(notice, DataWarning)
    return NamedFrame(design.to_array(), table.index[rows], list(specification.names), copy=False)


def _of_fit(fitted: Fitted, data: Any) -> Any:
    specification, matrix_names = replace(fitted.specification, offsets=(), random=()), fitted.description.matrix_names
    width = specification.width
    names = fitted.estimates.names[:width] if has(fitted, HasChoosers) else specification.names

    def entries(block: Block) -> Floats:
        return block.design.to_array().T

    with fitted.computing("Computing"):
        if data is None:
            frame = fitted.frame
            _require_room(frame.rows_held, width)
            builder = DesignBuilder.plan(specification, frame.schema.count, centred=False)
            return frame_with(frame, builder, frame.source).per_row(entries, names)
        if not is_dask_frame(data):
            data = new_table(data, matrix_names, columns_of(*specification.inputs))
            _require_room(len(data), width)
        return per_new_row(data, specification, matrix_names, entries, names, centred=False).dropna()


def _require_room(rows: int, width: int) -> None:
    require_memory(2 * rows * width, f"A matrix of {width:,} columns", "gl.fit does not need to build it.")
