"""P-values and intervals that allow for the other tests in their family, as R's emmeans adjusts them.

For a family of m tests with the statistics t and the p-values p, of which p₍ᵢ₎ is the i-th smallest:

    bonferroni   m p
    sidak        1 − (1 − p)ᵐ
    holm         the largest (m − j + 1) p₍ⱼ₎ for j ≤ i
    fdr          the smallest m p₍ⱼ₎ / j for j ≥ i, after Benjamini and Hochberg
    tukey        P(Q ≥ √2 |t|), for the studentised range Q of the k means that have m = k (k − 1) / 2 pairs
    mvt          P(max |T| ≥ |t|), for multivariate t or normal T with the correlations of the estimates

An interval holds the values that its test would accept. Holm's and the FDR have none, so they take Bonferroni's.
Where tests have degrees of freedom of their own, each is adjusted as if the whole family had its.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Bools, Floats, Ints
from glmlite.effects.largest_t import MOST_STATISTICS, LargestT, sidak
from glmlite.engine import progress
from glmlite.errors import LimitError, plural
from glmlite.solve.covariance import Covariance
from glmlite.solve.spectra import diagonal_norms

# The studentised range's integral is good to about 1e-11 only, so below this Bonferroni's bound is the closer.
_LEAST_TUKEY = 1e-9
# Degrees of freedom that agree to so many decimals are the same, as those of a balanced design are.
_DF_DECIMALS = 8
# The log of a critical value is so smooth in 1/df that a polynomial of this degree gives it to about six digits.
_DEGREE = 7


@dataclass(frozen=True, eq=False)
class _Family:
    """Tests that are adjusted together. One without a standard error counts, with a statistic of 0."""

    statistics: Floats
    p_values: Floats
    df: Floats
    alpha: float
    covariance: Callable[[], Floats]

    def __len__(self) -> int:
        return len(self.statistics)

    def critical(self, chance: Floats | float) -> Floats:
        """The bound that each |t| alone passes with this probability."""
        return np.asarray(scipy.stats.t.isf(chance / 2, self.df))

    def at_each_df(self, critical: Callable[[float], float]) -> Floats:
        """A critical value that is slow to compute, for each test. Among many degrees of freedom it is interpolated."""
        distinct, places = np.unique(self.df, return_inverse=True)
        if len(distinct) <= _DEGREE + 1:
            return np.array(list(map(critical, distinct)))[places]
        span = 1 / distinct[[-1, 0]]
        curve = np.polynomial.Chebyshev.interpolate(lambda at: np.log(list(map(critical, 1 / at))), _DEGREE, span)
        return np.asarray(np.exp(curve(1 / self.df)))


def _bonferroni(family: _Family) -> tuple[Floats, Floats]:
    return family.p_values * len(family), family.critical(family.alpha / len(family))


def _sidak(family: _Family) -> tuple[Floats, Floats]:
    return sidak(family.p_values, len(family)), family.critical(sidak(family.alpha, 1 / len(family)))


def _holm(family: _Family) -> tuple[Floats, Floats]:
    order = np.argsort(family.p_values)
    stepped = np.maximum.accumulate(family.p_values[order] * np.arange(len(family), 0, -1))
    return stepped[np.argsort(order)], _bonferroni(family)[1]


def _fdr(family: _Family) -> tuple[Floats, Floats]:
    return scipy.stats.false_discovery_control(family.p_values), _bonferroni(family)[1]


def _tukey(family: _Family) -> tuple[Floats, Floats]:
    means, p_values = _number_of_means(len(family)), family.p_values * len(family)
    large = p_values >= _LEAST_TUKEY
    ranges = scipy.stats.studentized_range.sf(np.sqrt(2) * family.statistics[large], means, family.df[large])
    p_values[large] = np.minimum(ranges, p_values[large])
    return p_values, family.at_each_df(partial(_range_quantile, 1 - family.alpha, means)) / np.sqrt(2)


@lru_cache(maxsize=64)
def _range_quantile(level: float, means: float, df: float) -> float:
    return float(scipy.stats.studentized_range.ppf(level, means, df))


def _number_of_means(comparisons: int) -> float:
    """How many means have so many pairs. As in emmeans, it is a fraction if only some pairs are estimable."""
    return float(1 + np.sqrt(1 + 8 * comparisons)) / 2


def _mvt(family: _Family) -> tuple[Floats, Floats]:
    if len(family) > MOST_STATISTICS:
        raise LimitError(
            f"adjust='mvt' takes up to {MOST_STATISTICS} tests in a family, and here are {len(family):,}. Use "
            "adjust='sidak' or 'holm', which are a little more cautious."
        )
    largest = cache(partial(LargestT.of, _correlation(family.covariance())))
    p_values = [largest(df).sf(statistic) for df, statistic in zip(family.df, family.statistics, strict=True)]
    return np.array(p_values), family.at_each_df(lambda df: largest(df).isf(family.alpha))


def _correlation(covariance: Floats) -> Floats:
    """An estimate without a variance is taken as independent of the others, which errs towards caution."""
    norms = diagonal_norms(covariance)
    correlation = covariance / np.outer(norms, norms)
    np.fill_diagonal(correlation, 1.0)
    # Clustering in several ways can leave negative eigenvalues.
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)


# Each has its name in a heading, and gives a family's p-values and the critical value of its intervals.
_METHODS = {
    "tukey": ("Tukey's adjustment", _tukey),
    "holm": ("Holm's adjustment (Bonferroni's for intervals)", _holm),
    "bonferroni": ("Bonferroni's adjustment", _bonferroni),
    "sidak": ("Šidák's adjustment", _sidak),
    "fdr": ("the false discovery rate (Bonferroni's adjustment for intervals)", _fdr),
    "mvt": ("the multivariate t adjustment", _mvt),
}
ADJUSTMENTS = ["none", *_METHODS]


def adjusted(
    table: pd.DataFrame,
    method: str,
    families: Ints,
    counts: Bools,
    joint: Callable[[Ints], Covariance],
    df: Floats | float,
    level: float,
) -> tuple[pd.DataFrame, str]:
    """A table with its p-values and intervals adjusted within each family, and the words for that.

    A family is the rows of it that `counts` marks. `joint` gives the covariance of some rows.
    """
    if method == "none":
        return table, "no adjustment"
    name, adjust = _METHODS[method]
    estimates, errors, statistics = table[["estimate", "std_error", "statistic"]].to_numpy().T
    p_values, lows, highs = table[["p_value", "conf_low", "conf_high"]].to_numpy(copy=True).T
    is_tested = ~np.isnan(p_values)
    each_df = np.broadcast_to(np.round(df, _DF_DECIMALS), len(table))

    def family_of(rows: Ints) -> _Family:
        def covariance() -> Floats:
            matrix, varies = np.zeros((len(rows), len(rows))), errors[rows] > 0
            matrix[np.ix_(varies, varies)] = joint(rows[varies]).matrix()
            return matrix

        sizes = np.where(is_tested[rows], np.abs(statistics[rows]), 0.0)
        own_df = np.where(is_tested[rows], each_df[rows], each_df[rows][is_tested[rows]].max())
        return _Family(sizes, np.nan_to_num(p_values[rows], nan=1.0), own_df, 1 - level, covariance)

    counted = np.flatnonzero(counts)
    members = [counted[own] for own in pd.Series(counted).groupby(families[counted]).indices.values()]
    for rows in progress.counted([rows for rows in members if len(rows) > 1 and is_tested[rows].any()], "family"):
        own, critical = adjust(family_of(rows))
        p_values[rows] = np.where(is_tested[rows], own.clip(p_values[rows], 1.0), np.nan)
        lows[rows], highs[rows] = estimates[rows] - critical * errors[rows], estimates[rows] + critical * errors[rows]
    words = f"{name} for {_extent(method, list(map(len, members)))}"
    return table.assign(p_value=p_values, conf_low=lows, conf_high=highs), words


def _extent(method: str, sizes: list[int]) -> str:
    """What a family consists of."""
    size = sizes[0] if len(set(sizes)) == 1 else 0
    if method == "tukey":
        means = _number_of_means(size)
        return f"{means:.0f} means" if size and means.is_integer() else "the estimable pairs"
    tests = plural(size, "test") if size else "the estimable tests"
    return f"{tests} in each of {len(sizes):,} families" if len(sizes) > 1 else tests
