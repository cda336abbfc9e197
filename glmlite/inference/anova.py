"""Analysis of deviance."""

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.engine import progress
from glmlite.errors import GlmliteError, listing, require_choice, warn
from glmlite.fitting.result import Result, describe_deviances, require_model
from glmlite.inference.nested import compare_nested, deviance_tests
from glmlite.inference.statistics import (
    chi_squared_tail,
    chosen_test,
    columns_of_terms,
    f_tail,
    wald_columns,
    wald_for_columns,
)
from glmlite.models.glm.result import GLMResult, require_glm
from glmlite.report import TitledFrame
from glmlite.solve.refit import Refits


def anova(model: Result, *others: Result, test: str | None = None, type: int | str = 1) -> pd.DataFrame:
    """Test a model's terms, or compare nested models.

    Parameters
    ----------
    model, *others : fitted models
        Several must have been fitted to the same rows.
    test : {"Chisq", "F", "Rao", "Wald", "none"}, optional
        The default is R's: the likelihood ratio, or F in a sequential or nested table where the dispersion is
        estimated. With a robust covariance it is Wald's test, the only one that respects it.
    type : {1, 2, 3}, default 1
        For one model: test each term after those before it (1), after all that do not contain it (2), or
        after all others (3). Types 2 and 3 are those of ``car::Anova``.

    Returns
    -------
    pandas.DataFrame
        With R's row and column labels.
    """
    for each in (model, *others):
        require_model(each, "anova")
    kind = {"I": 1, "II": 2, "III": 3}.get(str(type), type)
    require_choice("type", kind, [1, 2, 3])
    if others and kind != 1:
        raise GlmliteError("type= is for the terms of one model. Leave it out to compare several.")
    largest = min((model, *others), key=lambda each: each.df_resid)
    chosen = chosen_test(
        test, _default_test(largest, is_sequential=kind == 1), largest, f_estimates_dispersion=kind != 1
    )
    if chosen == "F" and kind != 1:
        require_glm(model, f"An F test of type {kind}")
    if kind == 3:
        _note_coding(model)
    with model.computing("Analysis of deviance"):
        if others:
            return compare_nested([model, *others], largest, chosen)
        table = _sequential(model, chosen) if kind == 1 else _partial(model, chosen, respect_margins=kind == 2)
    title = "Analysis of deviance: terms added in order" if kind == 1 else f"Analysis of deviance: type {kind} tests"
    return TitledFrame.of(table, [title, *describe_deviances(model)], gap="")


def _default_test(model: Result, *, is_sequential: bool) -> str:
    if model.description.robust:
        return "Wald"
    return "F" if is_sequential and not model.fixed_dispersion else "Chisq"


def _sequential(model: Result, test: str) -> pd.DataFrame:
    """Each term after those before it."""
    if test == "Wald":
        return _sequential_wald(model)
    terms, refits = model.expanded.terms, model.refits
    dropped = [columns_of_terms(model.estimates, terms[count:]) for count in range(len(terms) + 1)]
    fits = [refits.without(columns) for columns in progress.counted(dropped, "model")]
    deviance, residual_df = np.array([[fit.deviance, model.nobs - fit.rank] for fit in fits]).T
    df = np.r_[np.nan, -np.diff(residual_df)]
    gain = np.r_[np.nan, np.maximum(-np.diff(deviance), 0)]
    scores = np.r_[np.nan, list(map(refits.score_statistic, fits[:-1], dropped[1:]))] if test == "Rao" else None
    columns = {"Df": df, "Deviance": gain, "Resid. Df": residual_df, "Resid. Dev": deviance}
    return pd.DataFrame(columns | deviance_tests(test, model, gain, df, scores), ["NULL", *map(str, terms)])


def _sequential_wald(model: Result) -> pd.DataFrame:
    """Each term in the model that ends with it, which needs a covariance of its own."""
    expanded = model.expanded
    terms = expanded.terms
    tests = []
    for count in progress.counted(range(1, len(terms) + 1), "term"):
        so_far = model if count == len(terms) else model.refit(str(expanded.with_terms(terms[:count])))
        last = next(term for term in so_far.expanded.terms if term.matches(terms[count - 1]))
        tests.append(wald_for_columns(so_far, columns_of_terms(so_far.estimates, [last])))
    return pd.DataFrame(wald_columns(tests), list(map(str, terms)))


def _partial(model: Result, test: str, *, respect_margins: bool) -> pd.DataFrame:
    """Each term after all the others or, with `respect_margins`, after those that do not contain it."""
    estimates, expanded = model.estimates, model.expanded
    labels = list(map(str, expanded.terms))
    # The columns that the smaller and the larger model of each test lack.
    lacking = []
    for term in expanded.terms:
        relatives = columns_of_terms(estimates, expanded.containing(term) if respect_margins else [])
        lacking.append((np.r_[estimates.terms[str(term)], relatives], relatives))
    if test == "Wald":
        tests = [_wald_beyond(model, both, relatives) for both, relatives in lacking]
        if not respect_margins and model.description.specification.intercept and not model.outcomes:
            labels.insert(0, estimates.names[0])
            tests.insert(0, wald_for_columns(model, np.array([0])))
        return pd.DataFrame(wald_columns(tests), labels)
    refits = model.refits
    rows = [_gain(refits, both, relatives, test) for both, relatives in progress.counted(lacking, "term")]
    gains, df = np.reshape(rows, (len(rows), 2)).T
    if test == "F":
        return _f_table(model, labels, gains, df)
    scaled = gains / model.dispersion
    columns = {"Rao" if test == "Rao" else "LR Chisq": scaled, "Df": df}
    if test != "none":
        columns["Pr(>Chisq)"] = chi_squared_tail(scaled, df)
    return pd.DataFrame(columns, labels)


def _wald_beyond(model: Result, both: Ints, relatives: Ints) -> tuple[float, int]:
    """What a term adds to the Wald statistic of the terms that contain it."""
    statistic, df = wald_for_columns(model, both)
    if np.isnan(statistic):
        return statistic, df - int(np.count_nonzero(~np.isnan(model.estimates.values[relatives])))
    theirs, their_df = wald_for_columns(model, relatives)
    return statistic - theirs, df - their_df


def _gain(refits: Refits, smaller_lacks: Ints, larger_lacks: Ints, test: str) -> tuple[float, int]:
    """The score statistic or the fall in deviance between two refits, and its degrees of freedom."""
    smaller, larger = refits.without(smaller_lacks), refits.without(larger_lacks)
    if test == "Rao":
        gain = refits.score_statistic(smaller, larger_lacks)
    else:
        gain = max(smaller.deviance - larger.deviance, 0.0)
    df = larger.rank - smaller.rank
    return (gain if df > 0 else np.nan), df


def _f_table(model: Result, labels: list[str], gains: Floats, df: Floats) -> pd.DataFrame:
    """As in car, the dispersion is estimated from Pearson's residuals even where the family fixes it."""
    assert isinstance(model, GLMResult)
    squares = model.training.pearson_statistic()
    ratios = gains / df / np.divide(squares, model.df_resid)
    columns = {"Sum Sq": gains, "Df": df, "F value": ratios, "Pr(>F)": f_tail(ratios, df, model.df_resid)}
    table = pd.DataFrame(columns, labels)
    table.loc["Residuals"] = [squares, model.df_resid, np.nan, np.nan]
    return table


def _note_coding(model: Result) -> None:
    parts = model.description.parts
    interactions = [term for part in parts for term in part.terms if len(term.variables) > 1]
    crossed = {variable.label for term in interactions for variable in term.variables}
    if treated := [label for part in parts for label in part.references() if label in crossed]:
        warn(
            f"Type 3 tests depend on the coding: with treatment contrasts for {listing(treated, quote=False)}, a "
            "main effect is tested only at the reference level. Use type=2, or refit with "
            f"contrasts={{{treated[0]!r}: 'contr.sum'}}."
        )
