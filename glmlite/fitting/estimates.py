"""A model's estimates, in the one form that inference needs, and their confidence intervals."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine import progress
from glmlite.errors import GlmliteError, listing, require_level, suggestion
from glmlite.fitting.satterthwaite import Satterthwaite
from glmlite.formula.specification import Specification
from glmlite.report import CoefficientTable, NamedFrame
from glmlite.solve.covariance import Covariance
from glmlite.solve.profile import profile_interval
from glmlite.solve.refit import Refits


class Coefficient(NamedTuple):
    """What a coefficient is, in any model. Its name cannot tell: level 2 of q1 is q12, as a column may be."""

    part: int | None
    """The formula's; None for an auxiliary parameter that is reported among them, as a nest's λ is."""
    cell: frozenset[tuple[str, str]] = frozenset()
    """The variables' own columns of which its column is the product, in any order; none for an intercept."""
    outcome: Hashable = None
    """Whatever else tells it apart: an outcome, an alternative, a cut-point or a nest."""
    neutral: float = 0.0
    """The value at which it has no effect."""

    @property
    def is_logged(self) -> bool:
        """Whether it is the logarithm of an effect, as a lognormal taste's is."""
        return self.neutral == -np.inf


def coefficients_of(specification: Specification, part: int = 0) -> list[Coefficient]:
    """One for each column of a part's design."""
    found = [Coefficient(part)] if specification.intercept else []
    for term in specification.terms:
        labels = [variable.label for variable in term.variables]
        cells = product(*term.suffixes[::-1])
        found += (Coefficient(part, frozenset(zip(labels, cell[::-1], strict=True))) for cell in cells)
    return found


class Auxiliary(NamedTuple):
    """A parameter that multiplies no column and is reported apart from the coefficients, as θ is."""

    name: str
    value: float
    error: float | None
    """Its standard error; None if the user gave the value."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """Coefficients with their covariance. Tests are t tests on `df`, or z tests if that is infinite."""

    names: tuple[str, ...]
    values: Floats
    covariance: Covariance
    df: float
    terms: Mapping[str, Ints]
    """The coefficients of each term, by its label."""
    auxiliary: tuple[Auxiliary, ...] = ()
    satterthwaite: Satterthwaite | None = None
    """If there is one, it gives each test its degrees of freedom, in place of `df`."""

    @property
    def own_df(self) -> Floats | float:
        """Those of each coefficient's test."""
        return self.df if self.satterthwaite is None else self.satterthwaite.of_coefficients(self.covariance)

    @property
    def has_fitted_auxiliary(self) -> bool:
        """Whether one was estimated too, which puts each model's deviance on a scale of its own."""
        return any(parameter.error is not None for parameter in self.auxiliary)

    def names_where(self, flags: Bools) -> tuple[str, ...]:
        return tuple(compress(self.names, flags))

    def table(self, title: str, rows: slice | Ints = slice(None)) -> CoefficientTable:
        """Some of the coefficients, for a summary."""
        columns = (self.values, self.errors, self.statistics, self.p_values(self.statistics))
        values, errors, statistics, p_values = (column[rows].copy() for column in columns)
        letter = "z" if np.isinf(self.df) else "t"
        names = tuple(self.names[row] for row in np.arange(len(self.names))[rows])
        return CoefficientTable(title, names, values, errors, statistics, p_values, letter)

    @cached_property
    def _namesakes(self) -> dict[str, list[int]]:
        """The coefficients of each name. Level 2 of q1 has the name of a column q12."""
        found: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            found.setdefault(name, []).append(column)
        return found

    def column_of(self, name: str) -> int:
        """The one coefficient that has a name."""
        columns = self._namesakes[name]
        if len(columns) > 1:
            raise GlmliteError(
                f"{name!r} is ambiguous: it names {len(columns)} coefficients, of {self._owners(columns)}. "
                "Rename a column or a level."
            )
        return columns[0]

    def columns_named(self, name: str) -> Ints | None:
        """The coefficient or the term that a user's name stands for; None if there is none."""
        if name not in self._namesakes:
            return self.terms.get(name)
        columns = np.array([self.column_of(name)])
        if not np.array_equal(self.terms.get(name, columns), columns):
            raise GlmliteError(
                f"{name!r} is ambiguous: it names a term, and a coefficient of {self._owners(columns.tolist())}. "
                "Rename a column or a level."
            )
        return columns

    def _owners(self, columns: list[int]) -> str:
        owners = (next((label for label, own in self.terms.items() if at in own), "the constants") for at in columns)
        return listing(dict.fromkeys(owners), quote=False)

    @cached_property
    def errors(self) -> Floats:
        """Standard errors; NaN for aliased and infinite coefficients."""
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(self.values), np.sqrt(self.covariance.variances()), np.nan)

    @property
    def statistics(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.values / self.errors

    def p_values(self, statistics: Floats) -> Floats:
        """Two-sided, for a statistic of each coefficient."""
        below = -np.abs(statistics)
        tail = scipy.special.ndtr(below) if np.isinf(self.df) else scipy.special.stdtr(self.own_df, below)
        return np.asarray(2 * tail)

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches on each side, on `df`."""
        return float(critical_values(level, self.df))


def critical_values(level: float, df: Floats | float) -> Floats | float:
    """How many standard errors a two-sided interval reaches on each side, for each of some degrees of freedom."""
    return np.where(np.isinf(df), normal_quantile(level), scipy.special.stdtrit(df, upper_share(level)))


def upper_share(level: float) -> float:
    """The probability below the upper end of a two-sided interval."""
    require_level(level)
    return (1 + level) / 2


def normal_quantile(level: float) -> float:
    """The half-width of a two-sided standard normal interval."""
    return float(scipy.special.ndtri(upper_share(level)))


def confidence_intervals(
    estimates: Estimates, refits: Refits | None, columns: list[int], level: float, robust: str | None, design_df: float
) -> pd.DataFrame:
    """Profile intervals, or without `refits` Wald's. As in R, only a survey's use t quantiles."""
    quantile = float(critical_values(level, design_df))
    if refits:
        errors = np.sqrt(refits.solution.uncentred(refits.optimum.covariance()).variances() * refits.dispersion)
        profiles = [
            profile_interval(refits, column, errors[column], quantile)
            for column in progress.counted(columns, "coefficient")
        ]
        bounds = np.reshape(profiles, (len(columns), 2))
    else:
        bounds = (estimates.values + np.array([[-quantile], [quantile]]) * estimates.errors).T[columns]
    kind = "Wald" if not refits else f"{'penalised ' if refits.solution.penalty else ''}profile likelihood"
    notes = [f"Intervals: {kind}", *([f"Covariance: {robust}"] if robust and not refits else [])]
    return interval_table(bounds, [estimates.names[column] for column in columns], level, notes)


def interval_table(bounds: Floats, names: Sequence[str], level: float, notes: Sequence[str]) -> pd.DataFrame:
    """As `conf_int` gives it."""
    table = pd.DataFrame(bounds, list(names), _percentages(level))
    return NamedFrame.of(table, [f"{100 * level:g}% confidence intervals"], notes=notes, rows="term")


def _percentages(level: float) -> list[str]:
    """The columns' labels, with as many decimals as show three digits of the lower."""
    lower = 50 * (1 - level)
    decimals = 2 - int(np.floor(np.log10(lower)))
    return [f"{np.format_float_positional(share, decimals, trim='-')} %" for share in (lower, 100 - lower)]


def wanted_columns(estimates: Estimates, wanted: str | Sequence[str] | None, others: Sequence[str] = ()) -> list[int]:
    """The coefficients that some names of coefficients and terms stand for; all for None.

    The error for an unknown name offers `others` too.
    """
    if wanted is None:
        return list(range(len(estimates.names)))
    columns: list[int] = []
    for name in map(str, wanted if pd.api.types.is_list_like(wanted) else [wanted]):
        if (own := estimates.columns_named(name)) is None:
            known = dict.fromkeys([*estimates.terms, *estimates.names, *others])
            raise GlmliteError(
                f"{name!r} is not a coefficient or a term.{suggestion(name, known)} They are {listing(known, 12)}."
            )
        columns += own.tolist()
    return columns
