"""Tests of the terms of a model with smooths, and between such models, as mgcv's ``anova`` gives them.

Each model has its own smoothness, so a smaller one is a whole fit. The fall in deviance is referred to the rise in the
degrees of freedom for comparisons (Wood, Pya and Säfken 2016, JASA 111, 1548), which is an approximation.

That rise is tiny where the added smooth has been shrunk away. χ² on so few degrees of freedom lies almost wholly at
zero, so any fall at all would look significant. No test is therefore made on fewer than half a degree of freedom.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.expression import columns_of
from glmlite.formula.specification import Term, Variable
from glmlite.formula.update import TermKey
from glmlite.inference.nested_models import deviance_tests, note_not_nested, require_alike
from glmlite.inference.same_rows import compare_rows
from glmlite.inference.significance import chosen_test, f_tail
from glmlite.report import TitledFrame

_FEWEST_DF = 0.5
_FEWEST_NOTE = f"A difference of fewer than {_FEWEST_DF} degrees of freedom is tested on {_FEWEST_DF}."


def term_table(fitted: HasSmooths, ordinary: pd.DataFrame, *, respect_margins: bool) -> pd.DataFrame:
    """The smooths' tests, below a table of Wald's for the `ordinary` terms."""
    own, df = fitted.smooth_table(), ordinary["Df"].to_numpy()
    ratios = ordinary["Chisq"].to_numpy() / df
    columns = {
        "edf": np.r_[df, own.edf],
        "Ref.df": np.r_[df, own.df],
        own.statistic_name: np.r_[ratios if own.statistic_name == "F" else ordinary["Chisq"], own.statistic],
        "p-value": np.r_[f_tail(ratios, df, fitted.estimates.df), own.p_value],
    }
    table = pd.DataFrame(columns, [*ordinary.index, *own.names])
    title = f"Wald tests of each term after {'those that do not contain it' if respect_margins else 'all the others'}"
    return TitledFrame.of(table, [title, *describe(fitted)], gap="", rows="term")


def compare_smooth_models(models: Sequence[Fitted], test: str | None) -> pd.DataFrame:
    """Test each model against the one before it. Some may be plain GLMs."""
    largest = max(models, key=lambda own: own.df_for_comparisons)
    has_theta = largest.estimates.has_fitted_auxiliary
    robust = next((own for own in models if own.description.robust), largest)
    chosen = likelihood_test(test, "Chisq" if largest.fixed_dispersion or has_theta else "F", robust)
    is_nested = [True]
    for number, (one, other) in enumerate(pairwise(models), 1):
        is_plain = not any([*one.priors, *other.priors])
        require_alike(one, other, is_same_kind=one.assumptions == other.assumptions and is_plain)
        is_nested.append(compare_rows(one, other) and (_is_within(one, other) or _is_within(other, one)))
        if not is_nested[-1]:
            note_not_nested(number, number + 1)
    sizes, deviance = np.array([(own.df_for_comparisons, _comparable_deviance(own)) for own in models]).T
    df, gain = np.r_[np.nan, np.diff(sizes)], np.r_[np.nan, -np.diff(deviance)]
    label = "-2 logLik" if has_theta else "Resid. Dev"
    columns = {"Resid. Df": largest.nobs - sizes, label: deviance, "Df": df, "Deviance": gain}
    columns |= _tests(chosen, largest, gain, np.where(is_nested, df, np.nan))
    names = [f"Model {number + 1}: {fitted.label}" for number, fitted in enumerate(models)]
    notes = [_FEWEST_NOTE] if chosen != "none" and (np.abs(df) < _FEWEST_DF).any() else []
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(models) + 1))
    return TitledFrame.of(table, ["Analysis of deviance", *names], notes=notes, gap="", rows="model")


def likelihood_test(test: str | None, default: str, fitted: Fitted) -> str:
    """As `chosen_test`, among those that separate fits allow."""
    if str(test).lower() in ("rao", "wald"):
        raise GlmliteError(
            f"test={test!r} needs one model's coefficients to be among the other's, and smooths' are not. Use "
            "test='Chisq'; or gl.anova(model), for Wald tests of one model's terms."
        )
    if fitted.description.robust and str(default if test is None else test).lower() not in ("none", "false"):
        raise GlmliteError(
            "Models with smooths are compared by their likelihoods, which ignore the robust covariance. Use "
            "gl.anova(model), whose tests of one model's terms respect it."
        )
    return chosen_test(test, default, fitted)


def single_term_table(fitted: HasSmooths, others: Sequence[HasSmooths], test: str) -> pd.DataFrame:
    """That of `drop1` or `add1` but for AIC, from the model and those with a term fewer or more."""
    deviance = np.array(list(map(_comparable_deviance, [fitted, *others])))
    rows = [{"Df": np.nan, "Deviance": deviance[0]}]
    for other, own in zip(others, deviance[1:], strict=True):
        sign, larger = (1, other) if len(other.expanded.terms) > len(fitted.expanded.terms) else (-1, fitted)
        df, gain = sign * (other.df_for_comparisons - fitted.df_for_comparisons), max(sign * (deviance[0] - own), 0.0)
        rows.append(row := {"Df": df, "Deviance": own})
        if test == "Chisq":
            is_scaled = larger.fixed_dispersion or larger.estimates.has_fitted_auxiliary
            row |= {"LRT": gain} if is_scaled else {"scaled dev.": gain / larger.dispersion}
        found = _tests(test, larger, np.array([gain]), np.array([max(df, _FEWEST_DF)]))
        row |= {"F value" if name == "F" else name: values[0] for name, values in found.items()}
    return pd.DataFrame(rows)


def _tests(test: str, larger: Fitted, gain: Floats, df: Floats) -> dict[str, Floats]:
    """Where the degrees of freedom hardly differ, the model with the lower deviance counts as the larger."""
    df = np.where(np.abs(df) < _FEWEST_DF, np.copysign(_FEWEST_DF, gain), df)
    # A gain in log-likelihood has been scaled already.
    scale = larger.dispersion if larger.estimates.has_fitted_auxiliary else 1
    found = deviance_tests(test, larger, gain * scale, df, None)
    if test == "F" and not larger.fixed_dispersion:
        found["Pr(>F)"] = f_tail(found["F"], np.abs(df), larger.nobs - larger.df_for_comparisons)
    return found


def _comparable_deviance(fitted: Fitted) -> float:
    return -2 * fitted.llf if fitted.estimates.has_fitted_auxiliary else fitted.deviance


def _is_within(smaller: Fitted, larger: Fitted) -> bool:
    """Whether the larger has each term, or a smooth that could follow it, or else columns that already span it."""
    expanded, curves = larger.expanded, [own for own in larger.specification.terms if _is_curve(own)]
    written = {term: TermKey(0, term.written) for term in smaller.specification.terms}
    lacking = [term for term, key in written.items() if not (expanded.has(key) or _is_followed(term, curves))]
    if not lacking or larger.kept is None:
        return not lacking
    # A random effect lies within the fixed effects of its own variables.
    keys = [TermKey(0, tuple(variable.label for variable in own.variables)) for own in lacking if not _is_curve(own)]
    if len(keys) < len(lacking):
        return False
    try:
        joint = larger.candidates(str(expanded.with_terms([*expanded.terms, *keys])))
    except GlmliteError:
        # The larger model's data lacks the smaller's columns.
        return False
    return joint.solution.rank == larger.solution.rank


def _is_curve(term: Term) -> bool:
    return bool(term.smooth and not term.smooth.is_random)


def _is_followed(term: Term, curves: Sequence[Term]) -> bool:
    """A ``ti`` has no part in any one of its variables alone, so a surface needs its margins followed too."""
    needed = [_columns(term.variables)]
    if term.smooth and _is_curve(term) and not _is_interaction(term):
        needed += [_columns([own, *term.variables[1:]]) for own in term.smooth.covariates]
    return all(any(_can_follow(curve, columns) for curve in curves) for columns in needed)


def _can_follow(curve: Term, columns: set[str]) -> bool:
    """Whether a curve can be any function of some of the data's columns."""
    own, times = _columns(curve.variables), _columns(each for each in curve.variables[1:] if each.levels is None)
    return columns == own if _is_interaction(curve) else times <= columns <= own


def _is_interaction(term: Term) -> bool:
    return bool(term.smooth and term.smooth.is_interaction)


def _columns(variables: Iterable[Variable]) -> set[str]:
    return set(columns_of(*(variable.expression for variable in variables)))
