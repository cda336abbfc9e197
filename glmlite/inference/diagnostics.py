"""Leverage, influence and collinearity. No n × n matrix is formed.

A row with the working weight w has the leverage h = w x'(X'WX)⁻¹x. With its Pearson residual r, its deviance
residual d, the dispersion φ and the rank p, one step away from the estimate gives

    Cook's distance = r² h / (φ p (1 − h)²),    rstandard = d / √(φ (1 − h)),    rstudent = ± √(d² + h r² / (1 − h)).

As in R, rstudent is also divided by s, the residual standard deviation without the row, unless the family is binomial
or Poisson. The row's dfbetas are (X'WX)⁻¹x √w d / (1 − h), each over s times the root of its entry on the diagonal of
(X'WX)⁻¹.

With the coefficients' correlations R, a term's generalised variance inflation is det R_tt · det (R⁻¹)_tt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.families import Family
from glmlite.fitting.capabilities import HasLeverage
from glmlite.fitting.display import describe
from glmlite.fitting.predictions.mean import residuals
from glmlite.fitting.result import Result, state_of, tested_state_of
from glmlite.refusals import knows_habits
from glmlite.report import TitledFrame
from glmlite.solve.covariance import Covariance
from glmlite.solve.solution import Solution
from glmlite.solve.wald import distance, reduced, unknown_as

_MEASURES = ("hat", "cooks_distance", "rstandard", "rstudent")


@dataclass(frozen=True, eq=False)
class _Deletion:
    """One-step approximations to leaving out one observation of each row."""

    solution: Solution
    family: Family
    working: Callable[[Block], tuple[Floats, Floats]]
    unscaled: Covariance
    """(X'WX)⁻¹."""
    dispersion: float
    residual_df: float
    rounding: float
    """A leverage within this of 1 is 1."""

    @classmethod
    def of(cls, fitted: HasLeverage) -> "_Deletion":
        inverse, solution = fitted.optimum.hat_inverse, fitted.solution
        unscaled, rounding = inverse.covariance(), inverse.leverage_rounding()
        return cls(solution, fitted.family, fitted.working, unscaled, fitted.dispersion, fitted.df_resid, rounding)

    def _parts(self, block: Block) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each row's w, h, 1 − h (NaN if h is 1), d and s."""
        solution = self.solution
        present = block.without(solution.recession.signs(block.design) != 0) if solution.recession else block
        weights = self.working(present)[0] / block.freq_weights
        hat = weights * self.unscaled.of_rows(block.design)
        hat[hat > 1 - self.rounding] = 1.0
        complement = np.where(hat < 1, 1 - hat, np.nan)
        deviance = residuals("deviance", self.family, solution, block)
        sigma = np.sqrt((solution.deviance - deviance**2 / complement) / (self.residual_df - 1))
        return weights, hat, complement, deviance, sigma

    def measures(self, block: Block) -> Floats:
        family = self.family
        _, hat, complement, deviance, sigma = self._parts(block)
        pearson = residuals("pearson", family, self.solution, block)
        cooks = np.square(pearson / complement) * hat / (self.dispersion * self.solution.df)
        standardised = deviance / np.sqrt(self.dispersion * complement)
        studentised = np.sign(deviance) * np.sqrt(deviance**2 + hat * pearson**2 / complement)
        if family.name not in ("binomial", "poisson"):
            studentised /= sigma
        return np.array([hat, cooks, standardised, studentised])

    def dfbetas(self, block: Block) -> Floats:
        weights, _, complement, deviance, sigma = self._parts(block)
        solution = self.solution
        shifts = solution.layout.uncentred(self.unscaled.times(block.design.to_array()))
        variances = solution.uncentred(self.unscaled).variances()
        scales = np.where(np.isfinite(solution.estimates), np.sqrt(variances), np.nan)
        return np.asarray((shifts / scales).T * (np.sqrt(weights) * deviance / (complement * sigma)))


@knows_habits
def influence(model: Result) -> Any:
    """Measure how much each row moves the fit.

    Parameters
    ----------
    model : GLMResult

    Returns
    -------
    pandas.DataFrame
        R's ``hatvalues``, ``cooks.distance``, ``rstandard`` and ``rstudent``, as the columns ``hat``,
        ``cooks_distance``, ``rstandard`` and ``rstudent``. With frequency weights they are those of one repeat.
        Separated rows and rows of weight zero have no influence; a row of leverage 1 gives NaN.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.influence(model).max().round(2).to_dict()
    {'hat': 0.07, 'cooks_distance': 0.07, 'rstandard': 2.11, 'rstudent': 2.13}
    """
    fitted = state_of(model, "influence", HasLeverage)
    return fitted.per_row(_Deletion.of(fitted).measures, _MEASURES)


@knows_habits
def dfbetas(model: Result) -> Any:
    """Measure how much each row moves each coefficient, in standard errors, as R's ``dfbetas`` does.

    Parameters
    ----------
    model : GLMResult

    Returns
    -------
    pandas.DataFrame
        A column for each coefficient; NaN for those that are aliased or infinite.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.dfbetas(model).abs().max().round(2).to_dict()
    {'(Intercept)': 0.27, 'lwt': 0.28, 'smoke': 0.13}
    """
    fitted = state_of(model, "dfbetas", HasLeverage)
    names = fitted.estimates.names
    entries = fitted.frame.rows_held * len(names)
    require_memory(3 * entries, f"dfbetas for {len(names):,} coefficients", "Use gl.influence.")
    return fitted.per_row(_Deletion.of(fitted).dfbetas, names)


@knows_habits
def vif(model: Result) -> pd.DataFrame:
    """Measure each term's collinearity with the others, as ``car::vif`` does.

    Parameters
    ----------
    model : fitted model
        Aliased and infinite coefficients are left out.

    Returns
    -------
    pandas.DataFrame
        Fox and Monette's generalised variance inflation factor ``GVIF``, the term's ``Df``, and
        ``GVIF^(1/(2*Df))``, which is comparable between terms.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke + factor(race)", gl.datasets.birthwt(), "binomial")
    >>> gl.vif(model)["GVIF"].round(2).to_dict()
    {'lwt': 1.09, 'smoke': 1.29, 'factor(race)': 1.41}
    """
    fitted = tested_state_of(model, "vif")
    estimates = fitted.estimates
    if len(estimates.terms) < 2:
        raise GlmliteError("vif compares terms with each other, so the model needs at least two.")
    own = [each[np.isfinite(estimates.values[each])] for each in estimates.terms.values()]
    df = np.array(list(map(len, own)), dtype=float)
    with fitted.computing("Computing"):
        # A term's coefficients in two linear predictors are correlated, but that is no collinearity.
        prefixes = [term.prefix for term in fitted.expanded.terms] if fitted.style.prefixes else [""] * len(own)
        logs = []
        for prefix in dict.fromkeys(prefixes):
            part = [columns for columns, each in zip(own, prefixes, strict=True) if each == prefix]
            logs += _log_gvif(estimates.covariance.of_columns(np.concatenate(part)), list(map(len, part)))
        factors = np.where(df > 0, np.exp(logs), np.nan)
        columns = {"GVIF": factors, "Df": df, "GVIF^(1/(2*Df))": factors ** (0.5 / df)}
    table = pd.DataFrame(columns, list(estimates.terms))[: len(fitted.for_tables.estimates.terms)]
    if table.empty:
        raise GlmliteError("vif is for ordinary terms, and the model has only smooths.")
    return TitledFrame.of(table, ["Variance inflation factors", *describe(fitted)], rows="term")


def _log_gvif(covariance: Covariance, widths: list[int]) -> list[float]:
    """The log GVIF of each of the terms that have these numbers of consecutive columns."""
    owners, levels = np.repeat(np.arange(len(widths)), widths), covariance.levels
    singular = GlmliteError(
        "vif needs a covariance matrix of full rank. Refit with more rows, or no robust covariance."
    )
    if np.isnan(distance(covariance, np.zeros(len(owners)))):
        raise singular
    if len(set(owners[levels])) == 1 and (small := reduced(unknown_as(covariance, 0.0))):
        # A term's GVIF is the same in any of its own axes, and those that no other term correlates with add nothing.
        covariance, others = small.covariance, np.delete(owners, levels)
        owners = np.r_[others, np.full(len(covariance.diagonal) - len(others), owners[levels[0]])]
    require_memory(6 * len(owners) ** 2, f"vif for {len(owners):,} coefficients", "Fit fewer levels.")
    matrix = covariance.matrix()
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    if np.linalg.slogdet(correlation)[0] <= 0:
        raise singular
    precision = np.linalg.inv(correlation)
    parts = [np.ix_(own, own) for own in (np.flatnonzero(owners == term) for term in range(len(widths)))]
    return [sum(np.linalg.slogdet(matrix[part])[1] for matrix in (correlation, precision)) for part in parts]
