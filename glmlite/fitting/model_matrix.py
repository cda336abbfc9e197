"""A formula's design matrix, for looking at."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from glmlite.data.table import Table
from glmlite.engine.machine import require_memory
from glmlite.errors import DataWarning, warn
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.call_data import source_for
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.sample import Sample
from glmlite.formula.schema import FitCall, Options, learn
from glmlite.report import NamedFrame


def model_matrix(formula: str, data: Any = None, contrasts: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Build the design matrix of a formula, as R's ``model.matrix`` does.

    Parameters
    ----------
    formula : str
        It may be one-sided, as in ``"~ x + g"``.
    data : data frame
    contrasts : dict, optional
        As for `fit`.

    Returns
    -------
    pandas.DataFrame
        With R's column names, and the data's index for the rows that have no missing value.

    Examples
    --------
    >>> gl.model_matrix("~ x + g", {"x": [1, 2, 3], "g": ["a", "b", "b"]}).to_dict("list")
    {'(Intercept)': [1.0, 1.0, 1.0], 'x': [1.0, 2.0, 3.0], 'gb': [0.0, 1.0, 1.0]}
    """
    names = caller_names()
    table = Table.of(data) if data is not None else cast(Table, source_for(formula, data, names))
    with np.errstate(all="ignore"):
        options = Options({} if contrasts is None else contrasts)
        schema = learn(FitCall(formula, Binding(Sample(table), names), Roles(), options))
        specification = schema.parts[0]
        rows = slice(None) if schema.rows is None else schema.rows
        require_memory(
            2 * schema.count * specification.width,
            f"A matrix of {specification.width:,} columns",
            "gl.fit does not need to build it.",
        )
        readings = {variable: variable.read(table, schema.rows) for variable in specification.variables}
        design = DesignBuilder.plan(specification, schema.count, centred=False).build(readings, rows, schema.count)
    for notice in dict.fromkeys(schema.notices):
        warn(notice, DataWarning)
    return NamedFrame(design.to_array(), table.index[rows], list(specification.names), copy=False)
