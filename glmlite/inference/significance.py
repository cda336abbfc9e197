"""Tests of a sub-model against a larger one, and the columns in which R reports them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.errors import GlmliteError, plural, warn
from glmlite.fitting.display import describe_deviances
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.update import TermKey
from glmlite.solve.covariance import Covariance

_TESTS = {"chisq": "Chisq", "lrt": "Chisq", "lr": "Chisq", "f": "F", "rao": "Rao", "wald": "Wald", "none": "none"}

# Two fits converge only to a tolerance, so a gain within this of zero is zero.
NO_GAIN = 1e-6

NO_COLUMNS: Ints = np.empty(0, dtype=np.intp)


def chosen_test(test: Any, default: str, fitted: Fitted, *, f_estimates_dispersion: bool = False) -> str:
    """One of "Chisq", "F", "Rao", "Wald" and "none"."""
    if test is False:
        return "none"
    name = default if test is None else _TESTS.get(str(test).lower())
    if name is None:
        raise GlmliteError(f"test={test!r} is not known. Use 'Chisq' (or 'LRT'), 'F', 'Rao', 'Wald' or 'none'.")
    if not fitted.has_likelihood:
        # A survey's Wald tests are F tests.
        if test is not None and name != "Wald" and (name != "F" or not fitted.has_design):
            fitted.require_likelihood(f"test={test!r}")
        return "Wald"
    if has(fitted, HasRandomEffects):
        _require_mixed_test(name, fitted)
    if name in ("Chisq", "F", "Rao"):
        note_ignored_covariance(fitted, "This test comes", "Use test='Wald'")
    if name == "F" and fitted.fixed_dispersion and not f_estimates_dispersion:
        warn(
            "An F test is for an estimated dispersion, and this model's is fixed. Use test='Chisq', or a quasi family."
        )
    return name


def _require_mixed_test(name: str, fitted: HasRandomEffects) -> None:
    if name == "Rao":
        raise GlmliteError("Rao's test needs a model without random effects. Use test='Chisq', the likelihood ratio.")
    if name == "F" and not fitted.is_linear:
        raise GlmliteError(
            "An F test of a mixed model needs the Gaussian family with the identity link, for its degrees of "
            "freedom. Use test='Chisq', the likelihood ratio, or test='Wald'."
        )


def analysis_name(fitted: Fitted) -> str:
    """The title of a table of its tests."""
    return "Analysis of deviance" if fitted.has_likelihood else "Wald tests"


def describe_refits(fitted: Fitted) -> list[str]:
    """The lines above a table of a model's refits."""
    return [*describe_deviances(fitted), *method_lines(fitted)]


def method_lines(fitted: Fitted) -> list[str]:
    """How the likelihoods of a model's refits are found, where there are several ways."""
    if not has(fitted, HasRandomEffects):
        return []
    if fitted.components.reml:
        return ["Refitted by maximum likelihood, instead of REML"]
    return [f"Method: {fitted.method_in_words}"]


def note_ignored_covariance(fitted: Fitted, subject: str, way_out: str) -> None:
    """Warn that something is computed from the likelihood alone."""
    if robust := fitted.description.robust:
        warn(f"{subject} from the likelihood, which ignores the robust covariance ({robust}). {way_out} to respect it.")


def columns_of_terms(estimates: Estimates, terms: Iterable[TermKey]) -> Ints:
    """The coefficients of some terms."""
    return np.concatenate([NO_COLUMNS, *(estimates.terms[str(term)] for term in terms)])


def chi_squared_tail(statistics: Floats, df: Floats) -> Floats:
    """Upper tail probabilities; NaN for a test with no degrees of freedom."""
    return np.where(df > 0, scipy.special.chdtrc(df, np.maximum(statistics, 0)), np.nan)


def boundary_tail(statistics: Floats, df: Floats) -> Floats:
    """As `chi_squared_tail`, where the smaller model has a parameter at the edge of its range, as a variance of zero.

    With one such parameter, the likelihood ratio is χ² on df − 1 half of the time, and else on df (Self and Liang,
    1987). With several, the larger model lies within one that has only a single edge, so this is an upper bound.
    """
    with_fewer = np.where(df > 1, chi_squared_tail(statistics, df - 1), statistics <= NO_GAIN)
    return (with_fewer + chi_squared_tail(np.where(statistics <= NO_GAIN, 0, statistics), df)) / 2


def f_tail(statistics: Floats, df: Floats, residual_df: Any) -> Floats:
    """As `chi_squared_tail`, for F."""
    if np.isinf(residual_df).all():
        return chi_squared_tail(statistics * df, df)
    return np.where(df > 0, scipy.special.fdtrc(df, residual_df, np.maximum(statistics, 0)), np.nan)


def dispersion_df(fitted: Fitted) -> float:
    """The degrees of freedom of an F test's denominator."""
    return np.inf if fitted.fixed_dispersion else fitted.df_resid


def wald_statistic(fitted: Fitted, values: Floats, covariance: Covariance) -> float:
    """For some of a model's estimates being zero; NaN, with a warning, if their covariance is singular."""
    statistic = covariance.distance(values)
    if np.isnan(statistic) and np.isfinite(values).all():
        why = fitted.description.covariance_type.why_untestable()
        warn(f"Wald's test of {plural(len(values), 'restriction')} is NaN. {why}")
    return statistic


def wald_for_columns(fitted: Fitted, columns: Ints) -> tuple[float, int]:
    """Wald's statistic for some coefficients being zero, leaving out the aliased, and their number."""
    estimates = fitted.estimates
    columns = columns[~np.isnan(estimates.values[columns])]
    return wald_statistic(fitted, estimates.values[columns], estimates.covariance.of_columns(columns)), len(columns)


def wald_columns(tests: list[tuple[float, int]], design_df: Any = np.inf) -> dict[str, Floats]:
    """The columns of a table of Wald tests. With a survey's degrees of freedom, for all or each, they are F tests."""
    statistics, df = np.reshape(tests, (len(tests), 2)).T
    if np.isinf(design_df).any():
        return {"Df": df, "Chisq": statistics, "Pr(>Chisq)": chi_squared_tail(statistics, df)}
    ratios, below = statistics / np.where(df > 0, df, np.nan), np.broadcast_to(design_df, len(df))
    return {"Df": df, "Den. Df": below, "F": ratios, "Pr(>F)": f_tail(ratios, df, below)}
