"""The way back from a response that the formula transforms, as in ``log(price) ~ origin``."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.formula.expression import Apply, Constant, Expression

_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


class Transformation(NamedTuple):
    """The logarithm to some `base` of a quantity plus `shift`, or without a base its square root."""

    label: str
    base: float | None
    shift: float

    @classmethod
    def of(cls, response: Expression) -> "Transformation | None":
        """None for a response that is no logarithm and no square root."""
        match response:
            case Apply(function="ufunc", operands=[inner], options={"name": name}) if name in (*_BASES, "sqrt"):
                return cls(response.label, _BASES.get(name), _shift(inner) + (name == "log1p"))
        return None

    def undone(self, table: pd.DataFrame) -> pd.DataFrame:
        """Estimates, standard errors and intervals on the quantity's own scale."""
        values = table[["estimate", "conf_low", "conf_high"]].to_numpy().T
        if self.base is None:
            roots = np.maximum(values, 0)
            values, slope = roots**2, 2 * roots[0]
        else:
            values = self.base**values
            slope = values[0] * np.log(self.base)
        estimate, low, high = values - self.shift
        return table.assign(estimate=estimate, std_error=table["std_error"] * slope, conf_low=low, conf_high=high)


def _shift(inner: Expression) -> float:
    """The constant in ``y + 1`` or ``1 + y``."""
    match inner:
        case Apply(
            function="arithmetic",
            operands=[_, Constant(value=np.ndarray() as value)] | [Constant(value=np.ndarray() as value), _],
            options={"operators": ["+"]},
        ):
            return float(value[0])
    return 0.0
