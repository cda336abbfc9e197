"""Dropping or adding one term at a time.

Each refit is compared with the model itself. With their deviances D and D₀ as −2 log-likelihoods, and their ranks p and
p₀, the criterion changes by D − D₀ + k (p − p₀), and the likelihood ratio |D − D₀| is χ² on |p − p₀| degrees of
freedom.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.engine import progress
from glmlite.errors import DataWarning, FormulaError, GlmliteError, listing, warn
from glmlite.fitting.capabilities import HasLeverage
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import F, Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of, tested_state_of
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.parser import parse_formula
from glmlite.formula.terms import Bar, expand
from glmlite.formula.update import ExpandedFormula, TermKey, has_parts
from glmlite.inference.satterthwaite import f_table, f_test_of_columns, titled_f_table
from glmlite.inference.significance import (
    NO_COLUMNS,
    chi_squared_tail,
    chosen_test,
    columns_of_terms,
    describe_refits,
    f_tail,
    wald_columns,
    wald_for_columns,
)
from glmlite.inference.smooth_tests import likelihood_test, single_term_table
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame
from glmlite.solve.optimum import Refit

_WHOLE_FITS = "Each model has its own smoothness, so Df includes the change in the other smooths"

_Additions = tuple[Refit, list[Refit], list[Any]]
"""The model itself, the model with each term, and Rao's statistics if they are wanted."""


@knows_habits
def drop1(
    model: Result, scope: Any = None, *, test: str | None = None, k: float = 2, refit: bool = False
) -> pd.DataFrame:
    """Drop each term in turn, as R's ``drop1`` does.

    Parameters
    ----------
    model : fitted model
    scope : str or list of str, optional
        A formula or the labels of the terms to drop. The default is every term that no other contains. Random
        effects stay in every model.
    test : {"Chisq", "F", "Rao", "Wald"}, optional
        Only Wald's test respects a robust covariance. For a linear mixed model, "F" gives lmerTest's table. GEE
        and surveys have only Wald's tests, and no AIC.
    k : float, default 2
        AIC's penalty for each coefficient; ``log(model.nobs)`` gives BIC.
    refit : bool, default False
        Whether a GLM's θ or Tweedie power is estimated again in each model, as in ``MASS::dropterm``. By default it is
        held, as in R's ``drop1``. Other models are the same either way.

    Returns
    -------
    pandas.DataFrame
        With R's row and column labels.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.drop1(model, test="Chisq")["Pr(>Chi)"].dropna().round(3).to_dict()
    {'lwt': 0.019, 'smoke': 0.037}
    """
    fitted = tested_state_of(model, "drop1")
    require_penalty(k)
    require_choice("refit", refit, [True, False])
    chosen = (likelihood_test if has(fitted, HasSmooths) else chosen_test)(test, "none", fitted)
    expanded = fitted.expanded
    terms = expanded.droppable()
    if scope is not None:
        wanted = expanded_scope(fitted, scope, is_to_drop=True)
        if unknown := [term for term in wanted.terms if not expanded.has(term)]:
            raise FormulaError(
                f"scope names {listing(unknown)}, which the model does not have. "
                f"Its terms are {listing(expanded.terms)}."
            )
        terms = [term for term in expanded.terms if wanted.has(term)]
    with fitted.computing("Dropping terms"):
        if chosen == "F" and has(fitted, HasRandomEffects):
            return _f_tests("Single term deletions", fitted, terms, [fitted] * len(terms), k)
        return _titled("Single term deletions", fitted, deletions(fitted, terms, chosen, k, refit=refit), refit=refit)


@knows_habits
def add1(model: Result, scope: Any, *, test: str | None = None, k: float = 2, refit: bool = False) -> pd.DataFrame:
    """Add each term in turn, as R's ``add1`` does.

    Parameters
    ----------
    model : fitted model
    scope : str, list of str or fitted model
        A formula such as ``"~ . + age + race"``, or the terms' labels. An interaction waits for its margins.
        Rows in which one of the terms is missing are left out of every comparison, with a warning.
    test, k, refit
        As for `drop1`.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.add1(model, "~ . + age + ht")["AIC"].round(1).to_dict()
    {'<none>': 230.3, 'age': 230.9, 'ht': 224.9}
    """
    fitted = tested_state_of(model, "add1")
    require_penalty(k)
    require_choice("refit", refit, [True, False])
    chosen = (likelihood_test if has(fitted, HasSmooths) else chosen_test)(test, "none", fitted)
    terms = fitted.expanded.addable(expanded_scope(fitted, scope))
    if not terms:
        raise GlmliteError("scope has no term that the model lacks. Name some, as in '~ . + age'.")
    with fitted.computing("Adding terms"):
        fitted = on_complete_rows(fitted, terms, "add1")
        if chosen == "F" and has(fitted, HasRandomEffects):
            return _f_tests("Single term additions", fitted, terms, [_toggled(fitted, term) for term in terms], k)
        return _titled("Single term additions", fitted, additions(fitted, terms, chosen, k, refit=refit), refit=refit)


def _titled(title: str, fitted: Fitted, table: pd.DataFrame, *, refit: bool) -> pd.DataFrame:
    """A mixed model's table has lme4's columns."""
    if has(fitted, HasRandomEffects):
        table = table.drop(columns="Deviance").rename(columns={"Df": "npar", "Pr(>Chi)": "Pr(Chi)"})
    lines = [*describe(fitted), _WHOLE_FITS] if has(fitted, HasSmooths) else describe_refits(fitted)
    if held := _held(fitted):
        lines.append(f"Each model has its own {held}" if refit else f"All have this model's {held}, unless refit=True")
    return TitledFrame.of(table, [title, *lines], gap="", rows="term")


def _f_tests(
    title: str, fitted: HasRandomEffects, terms: Sequence[TermKey], larger: Sequence[HasRandomEffects], k: float
) -> pd.DataFrame:
    """Satterthwaite's test of each term, in the model that has it."""
    if k != 2:
        raise GlmliteError("A mixed model's F tests come with no AIC, so k= has no use. Leave it out.")
    tests = [f_test_of_columns(own, _matching_columns(own, [term])) for own, term in zip(larger, terms, strict=True)]
    return titled_f_table(f_table(tests, list(map(str, terms))), title, fitted)


def require_penalty(k: object) -> None:
    """Refuse a `k` that cannot be AIC's penalty."""
    if not (isinstance(k, int | float | np.integer | np.floating) and 0 <= k < np.inf):
        raise GlmliteError(f"k={k!r} must be a number from 0 up: 2 for AIC, or log(n) for BIC.")


def criterion(fitted: Fitted, k: float) -> float:
    """AIC with another penalty."""
    return fitted.comparable.aic + (k - 2) * fitted.aic_df


def expanded_scope(fitted: Fitted, scope: Any, *, is_to_drop: bool = False) -> ExpandedFormula:
    """A scope, given as a formula, a right side, a list of labels or another model."""
    own = fitted.expanded
    may_be_named = own.random if isinstance(scope, Result) or not is_to_drop else ()
    if isinstance(scope, Result):
        scope = str(state_of(scope, "scope", Fitted).expanded)
    text = " + ".join(map(str, scope)) if pd.api.types.is_list_like(scope) else scope
    if not (isinstance(text, str) and text):
        raise FormulaError("scope must be a formula such as '~ . + age', a list of terms, or a fitted model.")
    is_labels = own.style.prefixes and "~" not in text and "|" not in text
    formula = text if "~" in text else f"~ {_in_parts(fitted, text, is_to_drop=is_to_drop) if is_labels else text}"
    expanded, notices = own.updated(formula)
    if is_to_drop and own.style.prefixes and not (own.style.is_one_for_all or has_parts(parse_formula(formula)[1])):
        expanded = expanded.with_terms(term for term in expanded.terms if not term.part)
    if own.random:
        _refuse_random_terms(formula, set(may_be_named) & set(expanded.random))
    unused = [
        offset
        for part, known in zip(expanded.offsets, own.offsets, strict=True)
        for offset in part
        if offset not in known
    ]
    if expanded.response != own.response:
        unused.append(expanded.response)
    if unused:
        notices.append(
            f"scope gives only terms, so {listing(unused, quote=False)} is not used. Change the model with gl.update."
        )
    for notice in notices:
        warn(notice, DataWarning)
    return expanded


def _in_parts(fitted: Fitted, labels: str, *, is_to_drop: bool) -> str:
    """Terms' labels, joined by +, as a right side with a bar."""
    sides: list[list[str]] = [[] for _ in fitted.style.prefixes]
    label = ""
    for piece in labels.split("+"):
        label += piece
        if label.count("(") > label.count(")") or label.count("`") % 2:
            label += "+"
            continue
        parts, plain = _parts_named(fitted, label.strip(), is_to_drop=is_to_drop)
        for part in parts:
            sides[part].append(plain)
        label = ""
    return " | ".join(" + ".join(side) or "1" for side in sides) + label


def _parts_named(fitted: Fitted, label: str, *, is_to_drop: bool) -> tuple[list[int], str]:
    """The parts that a label is for, and its term. One with no prefix is for those that have it, or could."""
    prefixes, head = fitted.style.prefixes, fitted.frame.source.head

    def is_column(text: str) -> bool:
        return text.split(":")[0] in head

    for part, prefix in enumerate(prefixes):
        if (plain := label.removeprefix(prefix)) != label and not is_column(label):
            return [part], plain
        if plain != label and is_column(plain):
            raise FormulaError(
                f"{label!r} is a column, and also names the term {plain} in one part. Give scope as a formula with a "
                f"bar, such as '~ . + {label} | .'."
            )
    having = [term.part for term in fitted.expanded.terms if is_to_drop and ":".join(term.variables) == label]
    return having or ([prefixes.index("")] if "" in prefixes else list(range(len(prefixes)))), label


def _refuse_random_terms(scope: str, staying: Collection[str]) -> None:
    """Refuse a scope that would add or drop one."""
    written = expand(scope, None, parse_formula(scope)[1], [], takes_bars=True).variables
    if named := [node.text for node in written if isinstance(node, Bar) and node.text not in staying]:
        raise FormulaError(
            f"scope is for fixed effects, and names {listing(named, quote=False)}. To test a random term, add or "
            "remove it with gl.update, and compare the two models with gl.anova."
        )


def on_complete_rows(fitted: F, terms: Sequence[TermKey], function: str) -> F:
    """The model on those of its rows in which no variable of the terms is missing."""
    variables = list(dict.fromkeys(variable for term in terms for variable in term.variables))
    restricted = fitted.refit(str(fitted.expanded), required=variables)
    if restricted.nobs != fitted.nobs:
        warn(
            f"{function} uses the {restricted.nobs:,} of the model's {fitted.nobs:,} observations in which none of "
            f"{listing(variables, 12, quote=False)} is missing, so that every model is fitted to the same rows.",
            DataWarning,
        )
    return restricted


def deletions(fitted: Fitted, terms: Sequence[TermKey], test: str, k: float, *, refit: bool) -> pd.DataFrame:
    """The table of `drop1`."""
    if has(fitted, HasSmooths):
        return _by_whole_fits(fitted, terms, test, k)
    if refit and _held(fitted):
        return _by_likelihoods(fitted, terms, test, k)
    if not fitted.has_likelihood:
        return _by_estimates(terms, [fitted] * len(terms))
    estimates, refits = fitted.estimates, fitted.refits
    dropped = [columns_of_terms(estimates, [term]) for term in terms]
    fits = [refits.without(columns) for columns in progress.counted(dropped, "term")]
    statistics: list[Any] = []
    if test == "Rao":
        statistics = [refits.score_statistic(fit, NO_COLUMNS) for fit in fits]
    elif test == "Wald":
        statistics = [wald_for_columns(fitted, columns) for columns in dropped]
    return _table(fitted, terms, refits.full, fits, test, statistics, k)


def additions(fitted: Fitted, terms: Sequence[TermKey], test: str, k: float, *, refit: bool) -> pd.DataFrame:
    """The table of `add1`."""
    if has(fitted, HasSmooths):
        return _by_whole_fits(fitted, terms, test, k)
    if refit and _held(fitted):
        return _by_likelihoods(fitted, terms, test, k)
    if not fitted.has_likelihood:
        return _by_estimates(terms, [_toggled(fitted, term) for term in progress.counted(terms, "term")])
    base, fits, statistics = (
        _fitted_apart(fitted, terms) if has(fitted, HasRandomEffects) else _fitted_in_union(fitted, terms, test)
    )
    if test == "Wald":
        larger = (_toggled(fitted, term) for term in terms)
        statistics = [
            wald_for_columns(own, _matching_columns(own, [term])) for own, term in zip(larger, terms, strict=True)
        ]
    return _table(fitted, terms, base, fits, test, statistics, k)


def _by_estimates(terms: Sequence[TermKey], larger: Sequence[Fitted]) -> pd.DataFrame:
    """Wald's test of each term, in the model that has it."""
    tests = [wald_for_columns(own, _matching_columns(own, [term])) for own, term in zip(larger, terms, strict=True)]
    return pd.DataFrame(wald_columns(tests), list(map(str, terms)))


def _by_whole_fits(fitted: HasSmooths, terms: Sequence[TermKey], test: str, k: float) -> pd.DataFrame:
    """Each model has the smoothness that suits it."""
    others = [_toggled(fitted, term) for term in progress.counted(terms, "term")]
    for own in others:
        replace(own.refits.full, converged=own.converged).relied_on()
    table = single_term_table(fitted, others, test).set_axis(["<none>", *map(str, terms)])
    if not np.isnan(fitted.aic):
        table.insert(2, "AIC", [criterion(own, k) for own in (fitted, *others)])
    return table


def _held(fitted: Fitted) -> str:
    """The name of an estimated parameter that `refits` hold, if there is one."""
    is_held = has(fitted, HasLeverage) and not has(fitted, HasSmooths) and fitted.estimates.has_fitted_auxiliary
    return fitted.auxiliary[0].name if is_held else ""


def _by_likelihoods(fitted: Fitted, terms: Sequence[TermKey], test: str, k: float) -> pd.DataFrame:
    """Deviances under different θ or powers are on different scales, so the table has none."""
    if test not in ("none", "Chisq") or fitted.solution.penalty:
        raise GlmliteError("refit=True compares plain likelihoods, with test='Chisq' and no prior. Leave it out.")
    fits = [fitted, *(_toggled(fitted, term) for term in progress.counted(terms, "term"))]
    for own in fits[1:]:
        replace(own.refits.full, converged=own.converged).relied_on()
    llf, size = np.array([[own.llf, own.n_parameters] for own in fits]).T
    change = np.r_[np.nan, size[1:] - size[0]]
    columns = {"Df": np.abs(change), "AIC": np.array([criterion(own, k) for own in fits])}
    if test == "Chisq":
        ratios = np.maximum(2 * np.sign(change) * (llf - llf[0]), 0)
        columns |= {"LRT": ratios, "Pr(>Chi)": chi_squared_tail(ratios, np.abs(change))}
    return pd.DataFrame(columns, ["<none>", *map(str, terms)])


def _fitted_apart(fitted: Fitted, terms: Sequence[TermKey]) -> _Additions:
    """Refits of a union would start from its variances, and where the likelihood has several peaks, stay near them."""
    formulas = [str(fitted.expanded.with_terms([*fitted.expanded.terms, term])) for term in terms]
    fits = [fitted.candidates(formula) for formula in progress.counted(formulas, "term")]
    return fitted.refits.full, [replace(own.refits.full, converged=own.converged).relied_on() for own in fits], []


def _fitted_in_union(fitted: Fitted, terms: Sequence[TermKey], test: str) -> _Additions:
    """One design holds every candidate, and each refit leaves the others out."""
    expanded = fitted.expanded
    union = fitted.candidates(str(expanded.with_terms([*expanded.terms, *terms])))
    refits = union.refits
    candidates = _matching_columns(union, terms)
    base = refits.without(candidates)
    dropped = [np.setdiff1d(candidates, _matching_columns(union, [term])) for term in terms]
    fits = [refits.without(columns) for columns in progress.counted(dropped, "term")]
    return base, fits, [refits.score_statistic(base, columns) for columns in dropped] if test == "Rao" else []


def _toggled(fitted: F, term: TermKey) -> F:
    """The model with a term that it lacks, or without one that it has."""
    expanded = fitted.expanded
    others = [own for own in expanded.terms if not own.matches(term)]
    return fitted.refit(str(expanded.with_terms(others if expanded.has(term) else [*others, term])))


def _matching_columns(fitted: Fitted, wanted: Sequence[TermKey]) -> Ints:
    """The coefficients of some terms, in whichever order the model writes their variables."""
    terms = [term for term in fitted.expanded.terms if any(map(term.matches, wanted))]
    return columns_of_terms(fitted.estimates, terms)


def _table(
    fitted: Fitted, terms: Sequence[TermKey], base: Refit, fits: list[Refit], test: str, statistics: list[Any], k: float
) -> pd.DataFrame:
    """Each of `fits` against `base`. `statistics` are Rao's or Wald's, which the deviances do not give."""
    deviance, rank = np.array([[fit.deviance, fit.rank] for fit in (base, *fits)]).T
    scaled, misfit = fitted.scaled_deviance(deviance), fitted.aic_deviance(deviance)
    aic = misfit - misfit[0] + k * (rank - rank[0]) + criterion(fitted, k)
    if any(fitted.priors) or any(fit.shrinkage for fit in fits):
        # These deviances have the priors in them, and AIC counts each model's own effective coefficients.
        aic[1:] = [criterion(_toggled(fitted, term), k) for term in terms]
    change = np.r_[np.nan, rank[1:] - rank[0]]
    df = np.abs(change)
    columns = {"Df": df, "Deviance": deviance}
    if not np.isnan(aic).all():
        columns["AIC"] = aic
    is_scaled = fitted.refits.dispersion != 1
    if test == "Chisq":
        ratios = np.maximum(-np.sign(change) * (scaled - scaled[0]), 0)
        columns |= {"scaled dev." if is_scaled else "LRT": ratios, "Pr(>Chi)": chi_squared_tail(ratios, df)}
    elif test == "Rao":
        scores = np.r_[np.nan, statistics] / fitted.dispersion
        columns |= {"scaled Rao sc." if is_scaled else "Rao score": scores, "Pr(>Chi)": chi_squared_tail(scores, df)}
    elif test == "F":
        larger = [fit if fit.rank > base.rank else base for fit in (base, *fits)]
        residual_df = np.array([fitted.nobs - fit.rank + fit.shrinkage for fit in larger])
        residual_mean = np.array([fit.deviance - fit.penalty for fit in larger]) / residual_df
        ratios = np.where(df > 0, np.abs(deviance - deviance[0]) / df / residual_mean, np.nan)
        columns |= {"F value": ratios, "Pr(>F)": f_tail(ratios, df, residual_df)}
    elif test == "Wald":
        columns |= wald_columns([(np.nan, 0), *statistics]) | {"Df": np.r_[np.nan, [own.df for own in statistics]]}
    return pd.DataFrame(columns, ["<none>", *map(str, terms)])
