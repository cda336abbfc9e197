"""The outcome of a test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.report.facts import Displayed, Facts
from glmlite.report.number_format import format_p_value

_SHOWN = 7


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Displayed):
    """A test of one hypothesis.

    Attributes
    ----------
    name, hypothesis : str
    statistic, pvalue : float
        Arrays or Series, where many proportions were tested.
    df : float or None
        The degrees of freedom of a χ² statistic.
    """

    name: str
    hypothesis: str
    statistic: Any
    df: float | None
    pvalue: Any

    def _facts(self) -> Facts:
        count = np.size(self.pvalue)
        more = f", ... ({count:,} in all)" if count > _SHOWN else ""
        statistics = ", ".join(f"{value:.5g}" for value in np.ravel(self.statistic)[:_SHOWN])
        p_values = ", ".join(map(format_p_value, np.ravel(self.pvalue)[:_SHOWN]))
        if self.df is None:
            statistic = ("Successes", statistics + more)
        else:
            statistic = ("Chi-squared", f"{statistics} on {self.df:g} df")
        return Facts(self.name, (("Hypothesis", self.hypothesis), statistic, ("p-value", p_values + more)))
