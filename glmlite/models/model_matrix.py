"""A formula's design matrix, for looking at."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmlite.design.machine import require_memory
from glmlite.errors import DataWarning, warn
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.building import Builder
from glmlite.formula.learning import Options, learn
from glmlite.formula.roles import Roles
from glmlite.formula.sample import Sample
from glmlite.formula.table import Table
from glmlite.report import NamedFrame


def model_matrix(formula: str, data: Any, contrasts: Mapping[str, Any] | None = None) -> pd.DataFrame:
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
    """
    table = Table.of(data)
    with np.errstate(all="ignore"):
        options = Options({} if contrasts is None else contrasts)
        learned = learn(formula, Binding(Sample(table), caller_names()), Roles(), options)
        specification = learned.specification
        rows = slice(None) if learned.rows is None else learned.rows
        require_memory(
            2 * learned.count * specification.width,
            f"A matrix of {specification.width:,} columns",
            "gl.fit does not need to build it.",
        )
        readings = {variable: variable.read(table, learned.rows) for variable in specification.variables}
        design = Builder.plan(specification, learned.count, centred=False).build(readings, rows, learned.count)
    for notice in dict.fromkeys(learned.notices):
        warn(notice, DataWarning)
    return NamedFrame(design.to_array(), table.index[rows], list(specification.names), copy=False)
