"""The parts of mgcv's summary that a GLM's lacks."""

from dataclasses import dataclass

import pandas as pd

from glmlite.arrays import Floats
from glmlite.report.format import format_numbers, format_p_values, round_decimals
from glmlite.report.printout import StarredTable, missingness_lines
from glmlite.report.sections import Margins, Section

_DECIMALS, _DIGITS = 3, 4


@dataclass(frozen=True, repr=False, eq=False)
class SmoothTable(StarredTable):
    """Each smooth's effective degrees of freedom, and its test on `df`."""

    names: tuple[str, ...]
    edf: Floats
    df: Floats
    statistic: Floats
    p_value: Floats
    statistic_name: str

    def _caption(self) -> str:
        return "Approximate significance of smooth terms:"

    def _columns(self) -> dict[str, Floats]:
        return {"edf": self.edf, "Ref.df": self.df, self.statistic_name: self.statistic, "p-value": self.p_value}

    def _numbers(self) -> dict[str, list[str]]:
        *plain, _ = self._columns().items()
        texts = {
            name: format_numbers([round_decimals(x, _DECIMALS) for x in own.tolist()], _DIGITS) for name, own in plain
        }
        degrees = {name: [f"{value:.{_DECIMALS}f}" for value in own] for name, own in plain[:2]}
        return texts | degrees | {"p-value": format_p_values(self.p_value.tolist())}

    def section(self) -> Section:
        columns = self._columns() | ({"": self._stars()} if self.has_stars else {})
        frame = pd.DataFrame(columns, pd.Index(self.names, name="term"))
        return Section(frame, Margins((self._caption(),), gap="NA", digits=_DIGITS, rows="term"))


def smooth_footer(
    *, r_squared: float, explained: float, criterion: float, dispersion: float, rows: float, rows_missing: int
) -> tuple[str, ...]:
    """Mgcv's two lines, with R's for any rows that were left out."""
    return (
        f"R-sq.(adj) = {r_squared:6.3g}   Deviance explained = {100 * explained:4.3g}%",
        f"-REML = {criterion:6.5g}  Scale est. = {dispersion:<8.5g}  n = {rows:.15g}",
        *missingness_lines(rows_missing),
    )
