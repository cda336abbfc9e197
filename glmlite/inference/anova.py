"""Analysis of deviance. Each term is tested by the fall in deviance when it joins a model of some of the others.

    Type 1 (sequential)   the terms before it
    Type 2                every term that does not contain it, so a main effect is tested without its interactions
    Type 3                every other term, so the test depends on the contrasts

With the fall ΔD on q degrees of freedom and the dispersion φ, the likelihood ratio ΔD / φ is χ² on q, and
F = ΔD / (q φ). Rao's test puts the smaller model's score statistic in place of ΔD. Wald's uses only the larger model's
estimates. A linear mixed model's F tests are in `satterthwaite.py`.
"""

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.engine import progress
from glmlite.errors import GlmliteError, listing, warn
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.display import describe_deviances
from glmlite.fitting.estimates import Coefficient
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of, tested_state_of
from glmlite.fitting.smooths import HasSmooths
from glmlite.inference.likelihood_ratios import compare_likelihoods, differ_in_extras, likelihood_table
from glmlite.inference.nested_models import compare_nested, deviance_tests
from glmlite.inference.satterthwaite import f_tests_of_terms
from glmlite.inference.significance import (
    Wald,
    analysis_name,
    chi_squared_tail,
    chosen_test,
    columns_of_terms,
    describe_refits,
    f_tail,
    wald_columns,
    wald_for_columns,
)
from glmlite.inference.smooth_tests import compare_smooth_models, term_table
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame
from glmlite.solve.refit import Refits


@knows_habits
def anova(model: Result, *others: Result, test: str | None = None, type: int | str = 1) -> pd.DataFrame:
    """Test a model's terms, or compare nested models.

    Parameters
    ----------
    model, *others : fitted models
        Several must have been fitted to the same rows. With a mixed model among them, they are sorted by their numbers
        of parameters, and compared by maximum likelihood under one method. So is a Poisson or binomial model with
        one that adds overdispersion or excess zeros, and the p-value allows for the boundary.
    test : {"Chisq", "F", "Rao", "Wald", "none"}, optional
        The default is R's: the likelihood ratio, or F in a sequential or nested table where the dispersion is
        estimated. With a robust covariance it is Wald's test, the only one that respects it. The terms of a linear
        mixed model get F tests with Satterthwaite's degrees of freedom, as in lmerTest. GEE and surveys have only
        Wald's tests, which for a survey are F tests on the design's degrees of freedom.
    type : {1, 2, 3}, default 1
        For one model: test each term after those before it (1), after all that do not contain it (2), or
        after all others (3). Types 2 and 3 are those of ``car::Anova``. A model with smooths has no type 1, and
        gives mgcv's Wald tests, which are of type 3.

    Returns
    -------
    pandas.DataFrame
        With R's row and column labels.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> gl.anova(model)["Deviance"].dropna().round(1).to_dict()
    {'wool': 16.0, 'tension': 70.9}
    """
    fitted, *_ = models = [tested_state_of(each, "anova") for each in (model, *others)]
    kind = {"I": 1, "II": 2, "III": 3}.get(str(type), type)
    require_choice("type", kind, [1, 2, 3])
    if others and kind != 1:
        raise GlmliteError("type= is for the terms of one model. Leave it out to compare several.")
    if any(has(each, HasSmooths) for each in models):
        with fitted.computing("Analysis of deviance"):
            if others or not has(fitted, HasSmooths):
                return compare_smooth_models(models, test)
            return _beside_smooths(fitted, test, respect_margins=kind == 2)
    if others and (any(has(each, HasRandomEffects) for each in models) or differ_in_extras(models)):
        with fitted.computing("Comparing models"):
            return compare_likelihoods(models, test)
    largest = max(models, key=lambda each: each.solution.rank)
    is_by_likelihood = bool(others) and largest.estimates.has_fitted_auxiliary
    chosen = chosen_test(
        test,
        _default_test(largest, is_sequential=kind == 1 and not is_by_likelihood),
        largest,
        f_estimates_dispersion=kind != 1,
    )
    if chosen == "F" and has(fitted, HasRandomEffects):
        with fitted.computing("Testing"):
            return f_tests_of_terms(fitted, int(kind))
    with_family = state_of(model, f"An F test of type {kind}", HasFamily) if chosen == "F" and kind != 1 else None
    if kind == 3:
        _note_coding(fitted)
    with fitted.computing("Analysis of deviance"):
        if others:
            return compare_nested(models, largest, chosen)
        if kind == 1:
            table = _sequential(fitted, chosen)
        elif with_family:
            table = _partial_f(with_family, respect_margins=kind == 2)
        else:
            table = _partial(fitted, chosen, respect_margins=kind == 2)
    title = f"{analysis_name(fitted)}: {'terms added in order' if kind == 1 else f'type {kind} tests'}"
    lines = describe_deviances(fitted) if chosen == "Wald" else describe_refits(fitted)
    return TitledFrame.of(table, [title, *lines], gap="", rows="term")


def _beside_smooths(fitted: HasSmooths, test: str | None, *, respect_margins: bool) -> pd.DataFrame:
    """As in mgcv, each term has Wald's test after all the others."""
    if test is not None and str(test).lower() not in ("wald", "f", "chisq"):
        raise GlmliteError(f"The terms of a model with smooths have Wald's tests, not test={test!r}. Use gl.drop1.")
    ordinary = fitted.for_tables
    if not respect_margins:
        _note_coding(ordinary)
    tests = [_wald_beyond(ordinary, *own) for own in _left_out(ordinary, respect_margins)]
    table = pd.DataFrame(wald_columns(tests), list(map(str, ordinary.expanded.terms)))
    return term_table(fitted, table, respect_margins=respect_margins)


def _default_test(fitted: Fitted, *, is_sequential: bool) -> str:
    if fitted.description.robust:
        return "Wald"
    if has(fitted, HasRandomEffects):
        return "F" if fitted.is_linear else "Chisq"
    return "F" if is_sequential and not fitted.fixed_dispersion else "Chisq"


def _sequential(fitted: Fitted, test: str) -> pd.DataFrame:
    """Each term after those before it."""
    if test == "Wald":
        return _sequential_wald(fitted)
    terms, refits = fitted.expanded.terms, fitted.refits
    dropped = [columns_of_terms(fitted.estimates, terms[count:]) for count in range(len(terms) + 1)]
    fits = [refits.without(columns) for columns in progress.counted(dropped, "model")]
    deviance, rank = np.array([[fit.deviance, fit.rank] for fit in fits]).T
    labels = ["NULL", *map(str, terms)]
    if has(fitted, HasRandomEffects):
        return likelihood_table(deviance, fitted.n_parameters + rank - rank[-1], fitted.nobs, test).set_axis(labels)
    residual_df = fitted.nobs - rank + [fit.shrinkage for fit in fits]
    df = np.r_[np.nan, np.diff(rank)]
    gain = np.r_[np.nan, np.maximum(-np.diff(deviance), 0)]
    scores = np.r_[np.nan, list(map(refits.score_statistic, fits[:-1], dropped[1:]))] if test == "Rao" else None
    columns = {"Df": df, "Deviance": gain, "Resid. Df": residual_df, "Resid. Dev": deviance}
    return pd.DataFrame(columns | deviance_tests(test, fitted, gain, df, scores), labels)


def _sequential_wald(fitted: Fitted) -> pd.DataFrame:
    """Each term in the model that ends with it, which needs a covariance of its own."""
    expanded = fitted.expanded
    terms = expanded.terms
    tests = []
    for count in progress.counted(range(1, len(terms) + 1), "term"):
        so_far = fitted if count == len(terms) else fitted.refit(str(expanded.with_terms(terms[:count])))
        last = next(term for term in so_far.expanded.terms if term.matches(terms[count - 1]))
        tests.append(wald_for_columns(so_far, columns_of_terms(so_far.estimates, [last])))
    return pd.DataFrame(wald_columns(tests), list(map(str, terms)))


def _partial(fitted: Fitted, test: str, *, respect_margins: bool) -> pd.DataFrame:
    """Each term after all the others or, with `respect_margins`, after those that do not contain it."""
    labels, left_out = list(map(str, fitted.expanded.terms)), _left_out(fitted, respect_margins)
    if test == "Wald":
        tests = [_wald_beyond(fitted, both, relatives) for both, relatives in left_out]
        if not respect_margins and fitted.coefficients()[:1] == [Coefficient(part=0)]:
            labels.insert(0, fitted.estimates.names[0])
            tests.insert(0, wald_for_columns(fitted, np.array([0])))
        return pd.DataFrame(wald_columns(tests), labels)
    gains, df = _gains(fitted.refits, left_out, test)
    scaled = gains / fitted.refits.dispersion
    columns = {"Rao" if test == "Rao" else "LR Chisq": scaled, "Df": df}
    if test != "none":
        columns["Pr(>Chisq)"] = chi_squared_tail(scaled, df)
    return pd.DataFrame(columns, labels)


def _partial_f(fitted: HasFamily, *, respect_margins: bool) -> pd.DataFrame:
    """As `_partial`. As in car, the dispersion is estimated from Pearson's residuals even where the family fixes it."""
    gains, df = _gains(fitted.refits, _left_out(fitted, respect_margins), "F")
    squares = fitted.pearson_statistic()
    ratios = gains / df / np.divide(squares, fitted.df_resid)
    columns = {"Sum Sq": gains, "Df": df, "F value": ratios, "Pr(>F)": f_tail(ratios, df, fitted.df_resid)}
    table = pd.DataFrame(columns, list(map(str, fitted.expanded.terms)))
    table.loc["Residuals"] = [squares, fitted.df_resid, np.nan, np.nan]
    return table


def _left_out(fitted: Fitted, respect_margins: bool) -> list[tuple[Ints, Ints]]:
    """For each term, the coefficients that the smaller and the larger model of its test lack."""
    estimates, expanded = fitted.estimates, fitted.expanded
    pairs = []
    for term in expanded.terms:
        relatives = columns_of_terms(estimates, expanded.containing(term) if respect_margins else [])
        pairs.append((np.r_[estimates.terms[str(term)], relatives], relatives))
    return pairs


def _wald_beyond(fitted: Fitted, both: Ints, relatives: Ints) -> Wald:
    """What a term adds to the Wald statistic of the terms that contain it."""
    joint = wald_for_columns(fitted, both)
    if np.isnan(joint.statistic):
        return joint._replace(df=joint.df - int(np.count_nonzero(~np.isnan(fitted.estimates.values[relatives]))))
    theirs = wald_for_columns(fitted, relatives)
    return joint._replace(statistic=joint.statistic - theirs.statistic, df=joint.df - theirs.df)


def _gains(refits: Refits, left_out: list[tuple[Ints, Ints]], test: str) -> Floats:
    """Two rows: the score statistic or the fall in deviance between each pair of refits, and its degrees of freedom."""
    rows = []
    for smaller_lacks, larger_lacks in progress.counted(left_out, "term"):
        smaller, larger = refits.without(smaller_lacks), refits.without(larger_lacks)
        if test == "Rao":
            gain = refits.score_statistic(smaller, larger_lacks)
        else:
            gain = max(smaller.deviance - larger.deviance, 0.0)
        df = larger.rank - smaller.rank
        rows.append((gain if df > 0 else np.nan, df))
    return np.reshape(rows, (len(rows), 2)).T


def _note_coding(fitted: Fitted) -> None:
    """Warn of treatment contrasts in an interaction, under which type 3 tests are seldom the ones meant."""
    parts = fitted.description.parts
    interactions = [term for part in parts for term in part.terms if len(term.variables) > 1]
    crossed = {variable.label for term in interactions for variable in term.variables}
    if treated := [label for part in parts for label in part.references() if label in crossed]:
        warn(
            f"Type 3 tests depend on the coding: with treatment contrasts for {listing(treated, quote=False)}, a "
            "main effect is tested only at the reference level. Use type=2, or refit with "
            f"contrasts={{{treated[0]!r}: 'contr.sum'}}."
        )
