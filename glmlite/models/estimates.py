"""A model's estimates, in the one form that inference needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.errors import GlmliteError, listing, require_level
from glmlite.solve.covariance import Covariance


@dataclass(frozen=True, eq=False)
class Estimates:
    """Coefficients with their covariance. Tests are t tests on `df`, or z tests if that is infinite."""

    names: tuple[str, ...]
    values: Floats
    covariance: Covariance
    df: float
    terms: Mapping[str, Ints]
    """The coefficients of each term, by its label."""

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
        """Two-sided."""
        below = -np.abs(statistics)
        tail = scipy.special.ndtr(below) if np.isinf(self.df) else scipy.special.stdtr(self.df, below)
        return np.asarray(2 * tail)

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches on each side."""
        if np.isinf(self.df):
            return normal_quantile(level)
        return float(scipy.special.stdtrit(self.df, upper_share(level)))


def upper_share(level: float) -> float:
    """The probability below the upper end of a two-sided interval."""
    require_level(level)
    return (1 + level) / 2


def normal_quantile(level: float) -> float:
    """The half-width of a two-sided standard normal interval."""
    return float(scipy.special.ndtri(upper_share(level)))
