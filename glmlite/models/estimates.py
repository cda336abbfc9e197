"""A model's estimates, in the one form that inference needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.errors import require_level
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
