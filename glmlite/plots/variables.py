"""The data's columns and the response, as they go on an axis."""

from dataclasses import dataclass
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmlite.arrays import Floats
from glmlite.data.text import number_label
from glmlite.data.values import DAY, Dates, as_factor, numbers
from glmlite.effects.columns import ColumnSummary
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.fitted import Fitted
from glmlite.formula.expression import Apply, CallerFunction, computed

# This part of matplotlib has no types.
dates: Any = matplotlib.dates
# Numbers are written to four significant digits, which from here up would round away whole units.
_WRITTEN_WHOLE = 10_000


@dataclass(frozen=True, eq=False)
class PlottedColumn:
    """A column in the rows of a fit: numbers in the model's units, or positions among the summary's levels."""

    summary: ColumnSummary
    values: Floats
    is_date: bool

    @classmethod
    def read(cls, fitted: Fitted, summary: ColumnSummary) -> "PlottedColumn":
        frame = fitted.frame.in_memory("plot")
        name = summary.column.name
        value = computed(summary.column, frame.source)
        if summary.levels:
            codes = as_factor(value, name).recoded(summary.levels).codes[frame.positions]
            return cls(summary, np.where(codes < 0, np.nan, codes), False)
        return cls(summary, numbers(value, name)[frame.positions], isinstance(value, Dates) and value.since_1970)

    @property
    def name(self) -> str:
        return self.summary.column.name

    @property
    def label(self) -> str:
        """The name, with the unit of a duration."""
        in_days = self.summary.column.in_days
        is_duration = in_days is not None and not (self.is_date or self.summary.levels)
        return f"{self.name} ({'days' if in_days else 'seconds'})" if is_duration else self.name

    def number(self, value: str | float) -> float:
        """A value as it would stand in `values`."""
        if levels := self.summary.levels:
            return levels.index(value) if value in levels else np.nan
        return pd.Timestamp(value).timestamp() / self.summary.seconds_per_unit if isinstance(value, str) else value

    def text(self, value: str | float) -> str:
        """A value in a few characters."""
        if isinstance(value, str):
            return value
        if self.is_date:
            moment = pd.Timestamp(round(value * self.summary.seconds_per_unit), unit="s")
            return moment.strftime("%Y-%m-%d" if self.summary.column.in_days else "%Y-%m-%d %H:%M")
        return number_label(float(f"{value:.4g}")) if abs(value) < _WRITTEN_WHOLE else f"{value:,.0f}"

    def placed(self, values: Floats) -> Floats:
        """Numbers as coordinates, which for dates are matplotlib's."""
        if not self.is_date:
            return values
        days: Floats = values * (self.summary.seconds_per_unit / DAY) + dates.date2num(np.datetime64(0, "s"))
        return days

    def format_axis(self, ax: Axes) -> None:
        if self.is_date:
            ax.xaxis_date()
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif not self.summary.levels and ax.get_xscale() == "linear" and max(map(abs, ax.get_xlim())) >= _WRITTEN_WHOLE:
            # Labels this long would run together.
            ax.locator_params("x", nbins=4)


def response_name(fitted: Fitted) -> str:
    """The response, without the backticks that a formula needs."""
    label = fitted.description.response
    return label.strip("`") if label.count("`") == 2 and label[0] == label[-1] == "`" else label


def event_name(fitted: IsBinary) -> str:
    """What a binary model gives the probability of."""
    variable = fitted.response.variable
    if variable.levels:
        return response_name(fitted) + ("" if variable.levels[1] == "TRUE" else f" = {variable.levels[1]}")
    operands = variable.expression.operands if isinstance(variable.expression, Apply | CallerFunction) else ()
    return operands[0].label if len(variable.suffixes) == len(operands) == 2 else response_name(fitted)
