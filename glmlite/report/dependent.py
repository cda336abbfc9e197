"""What the summaries of geepack and of survival's ``clogit`` have that a GLM's lacks."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.report.format import align_left, align_right, format_number, format_numbers, format_p_value
from glmlite.report.printout import CoefficientTable, missingness_lines

_DIGITS = 4


class _Relabelled(CoefficientTable):
    @classmethod
    def of(cls, table: CoefficientTable) -> Self:
        return cls(*(getattr(table, own.name) for own in fields(table)))


class WaldTable(_Relabelled):
    """Its statistic is the square of z."""

    @classmethod
    def of(cls, table: CoefficientTable) -> Self:
        return super().of(replace(table, statistic=np.square(table.statistic)))

    def _headings(self) -> tuple[str, ...]:
        return "Estimate", "Std.err", "Wald", "Pr(>|W|)"


class RatioTable(_Relabelled):
    """It has each coefficient's exponential too."""

    def _in_one_format(self) -> list[Floats]:
        with np.errstate(over="ignore"):
            return [self.estimate, np.exp(self.estimate), self.std_error]

    def _headings(self) -> tuple[str, ...]:
        return "coef", "exp(coef)", "se(coef)", "z", "Pr(>|z|)"


def gee_footer(
    *, structure: str, scale: Floats, alpha: Floats | None, clusters: int, largest: int, rows_missing: int
) -> tuple[str, ...]:
    """The lines below the coefficients. `scale` and `alpha` are each an estimate and its standard error."""

    def table(title: str, name: str, values: Floats) -> list[str]:
        columns = [align_left(["", name])]
        columns += [
            align_right([heading, format_number(own, _DIGITS)])
            for heading, own in zip(("Estimate", "Std.err"), values.tolist(), strict=True)
        ]
        return [title, *map(" ".join, zip(*columns, strict=True)), ""]

    return (
        f"Correlation structure = {structure}",
        *table("Estimated Scale Parameters:", "(Intercept)", scale),
        *([] if alpha is None else table("Estimated Correlation Parameters:", "alpha", alpha)),
        f"Number of clusters: {clusters}  Maximum cluster size: {largest}",
        *missingness_lines(rows_missing),
    )


def model_tests(statistics: Sequence[float], df: int, p_values: Sequence[float]) -> list[str]:
    """The likelihood ratio, Wald's and the score test of all the coefficients."""
    names = align_left(["Likelihood ratio test", "Wald test", "Score (logrank) test"])
    texts = format_numbers(list(statistics), _DIGITS)
    return [
        f"{name} = {text.replace('NaN', ' NA')}  on {df} df,   p = {format_p_value(p).replace('NaN', 'NA')}"
        for name, text, p in zip(names, texts, p_values, strict=True)
    ]
