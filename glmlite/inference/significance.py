"""Tests of a sub-model against a larger one, and the columns in which R reports them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.errors import GlmliteError, listing, plural, warn
from glmlite.fitting.display import describe_deviances
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.update import TermKey
from glmlite.solve.covariance import Covariance
from glmlite.solve.wald import distance

_TESTS = {
    "chisq": "Chisq",
    "chi": "Chisq",
    "lrt": "Chisq",
    "lr": "Chisq",
    "f": "F",
    "rao": "Rao",
    "wald": "Wald",
    "none": "none",
}

# Two fits converge only to a tolerance, so a gain within this of zero is zero.
NO_GAIN = 1e-6

NO_COLUMNS: Ints = np.empty(0, dtype=np.intp)


def chosen_test(test: Any, default: str, fitted: Fitted, *, f_estimates_dispersion: bool = False) -> str:
    """One of "Chisq", "F", "Rao", "Wald" and "none"."""
    name = default if test is None else "none" if test is False else _TESTS.get(str(test).lower())
    if name is None:
        raise GlmliteError(f"test={test!r} is not known. Use 'Chisq' (or 'LRT'), 'F', 'Rao', 'Wald' or 'none'.")
    if not fitted.has_likelihood:
        # A survey's Wald tests are F tests.
        if test is not None and name not in ("Wald", "none") and (name != "F" or not fitted.has_design):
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
    statistic = distance(covariance, values)
    if np.isnan(statistic) and np.isfinite(values).all():
        why = fitted.description.covariance_type.why_untestable()
        warn(f"Wald's test of {plural(len(values), 'restriction')} is NaN. {why}")
    return statistic


class Wald(NamedTuple):
    """A χ² statistic. With a survey's degrees of freedom as `df_resid`, it is tested as F."""

    statistic: float
    df: int
    df_resid: float = np.inf

    @property
    def shown(self) -> float:
        return self.statistic if self.df_resid == np.inf else self.statistic / (self.df or np.nan)

    @property
    def p_value(self) -> float:
        if self.df_resid == np.inf:
            return float(chi_squared_tail(np.array(self.statistic), np.array(self.df)))
        return float(f_tail(np.array(self.shown), np.array(self.df), self.df_resid))


def wald_for_columns(fitted: Fitted, columns: Ints) -> Wald:
    """Wald's test of some coefficients being zero, leaving out the aliased."""
    estimates = fitted.estimates
    columns = columns[~np.isnan(estimates.values[columns])]
    statistic = wald_statistic(fitted, estimates.values[columns], estimates.covariance.of_columns(columns))
    return Wald(np.nan if has_logged(fitted, columns) else statistic, len(columns), fitted.design_df)


def has_logged(fitted: Fitted, columns: Ints) -> bool:
    """Whether some coefficients include a logarithm, whose being zero is not its having no effect. If so, it warns."""
    if logged := [fitted.estimates.names[column] for column in columns if fitted.logged[column]]:
        warn(
            f"Wald's test of {listing(logged, quote=False)} is NaN: the coefficient of a lognormal taste is a "
            "logarithm, and no value of it means no effect. Use gl.drop1(model, test='Chisq')."
        )
    return bool(logged)


def wald_columns(tests: Sequence[tuple[float, int] | Wald]) -> dict[str, Floats]:
    """The columns of a table of Wald tests."""
    own = [Wald(*test) for test in tests]
    df, below, shown, p_values = np.reshape([(t.df, t.df_resid, t.shown, t.p_value) for t in own], (len(own), 4)).T
    if np.isinf(below).all():
        return {"Df": df, "Chisq": shown, "Pr(>Chisq)": p_values}
    return {"Df": df, "Den. Df": np.where(np.isinf(below), np.nan, below), "F": shown, "Pr(>F)": p_values}
