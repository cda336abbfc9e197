"""Values for rows, and their labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.design.rows import Block
from glmlite.report import NamedFrame

PerRow = Callable[[Block], Floats]
"""A value for each of a block's rows, or several, as columns × rows."""
Labels = str | Sequence[str]
"""The name of a Series, or the columns of a DataFrame."""


def labelled(values: Floats, index: "pd.Index[Any]", labels: Labels) -> Any:
    """Values for rows as a Series or a DataFrame."""
    if isinstance(labels, str):
        return pd.Series(values, index, name=labels, copy=False)
    return NamedFrame(values.T, index, list(labels), copy=False)


def no_rows(index: "pd.Index[Any]", labels: Labels) -> Any:
    """What `labelled` gives for no rows."""
    return labelled(np.empty(0 if isinstance(labels, str) else (len(labels), 0)), index[:0], labels)
