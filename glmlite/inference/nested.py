"""Tests between separately fitted, nested models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.errors import GlmliteError, listing, warn
from glmlite.inference.headings import covariance_lines
from glmlite.inference.statistics import (
    NO_COLUMNS,
    chi_squared_tail,
    dispersion_df,
    f_tail,
    wald_columns,
    wald_for_columns,
)
from glmlite.models.result import Result
from glmlite.report import TitledFrame


def deviance_tests(test: str, largest: Result, gain: Floats, df: Floats, scores: Floats | None) -> dict[str, Floats]:
    """The test's columns for successive gains in deviance. Going to a smaller model, both signs turn."""
    scaled = (gain if scores is None else scores) * np.sign(df) / largest.dispersion
    scaled = np.where(scaled < -1e-6, np.nan, scaled)
    if test == "F":
        ratios = np.where(df != 0, scaled / np.abs(df), np.nan)
        return {"F": ratios, "Pr(>F)": f_tail(ratios, np.abs(df), dispersion_df(largest))}
    if test == "none":
        return {}
    p_values = chi_squared_tail(scaled, np.abs(df))
    return {"Pr(>Chi)": p_values} if scores is None else {"Rao": scores, "Pr(>Chi)": p_values}


def compare_nested(models: Sequence[Result], largest: Result, test: str) -> pd.DataFrame:
    """Test each model against the one before it."""
    _require_comparable(models)
    residual_df = np.array([model.df_resid for model in models], dtype=float)
    df = np.r_[np.nan, -np.diff(residual_df)]
    pairs = [sorted(pair, key=lambda model: -model.df_resid) for pair in pairwise(models)]
    if test == "Wald":
        tests = [wald_for_columns(larger.estimates, _added(smaller, larger)) for smaller, larger in pairs]
        columns = {"Resid. Df": residual_df} | wald_columns([(np.nan, 0), *tests]) | {"Df": df}
    else:
        deviance = np.array([_comparable_deviance(model, largest) for model in models])
        gain = np.r_[np.nan, -np.diff(deviance)]
        scores = np.r_[np.nan, [_score(*pair) for pair in pairs]] * np.sign(df) if test == "Rao" else None
        label = "-2 logLik" if largest.theta_is_estimated else "Resid. Dev"
        columns = {"Resid. Df": residual_df, label: deviance, "Df": df, "Deviance": gain}
        if test != "none":
            columns |= deviance_tests(test, largest, gain, _df_if_nested(pairs, df), scores)
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(models) + 1))
    names = [f"Model {number + 1}: {model.label}" for number, model in enumerate(models)]
    return TitledFrame.of(table, ["Analysis of deviance", *names, *covariance_lines(largest)], gap="")


def _score(smaller: Result, larger: Result) -> float:
    """Rao's statistic for what the larger model adds."""
    return larger.refits.score_statistic(larger.refits.without(_added(smaller, larger)), NO_COLUMNS)


def _df_if_nested(pairs: Sequence[Sequence[Result]], df: Floats) -> Floats:
    """The degrees of freedom, with NaN, and so no test, between models that are not nested."""
    apart = [number + 1 for number, pair in enumerate(pairs) if _reaches_outside(*pair)]
    for number in apart:
        warn(f"Models {number} and {number + 1} are not nested, so there is no test between them. Compare their AIC.")
    return np.where(np.isin(np.arange(len(df)), apart), np.nan, df)


def _reaches_outside(smaller: Result, larger: Result) -> bool:
    """Whether the smaller model's terms would raise the larger's rank. Labels cannot tell: x is within ns(x, 3)."""
    outline = larger.outline
    strays = [term for term in smaller.outline.terms if not outline.has(term)]
    intercepts = tuple(map(max, outline.intercepts, smaller.outline.intercepts))
    union = replace(outline, terms=(*outline.terms, *strays), intercepts=intercepts)
    if union == outline:
        return False
    try:
        joint = larger.refit(str(union), as_candidates=True)
    except GlmliteError:
        # The larger model's data lacks the smaller's columns, so nothing is known.
        return False
    return joint.solution.rank > larger.solution.rank


def _comparable_deviance(model: Result, largest: Result) -> float:
    """Deviances at different θ, or under different penalties, are not on one scale."""
    if model.theta_is_estimated:
        return -2 * model.llf
    return largest.refits.without(_added(model, largest)).deviance if model.solution.penalty else model.deviance


def _added(smaller: Result, larger: Result) -> Ints:
    """The coefficients that only the larger model has."""

    def keys(model: Result) -> list[tuple[str, ...]]:
        return [tuple(sorted(name.split(":"))) for name in model.estimates.names]

    own, all_keys = set(keys(smaller)), keys(larger)
    if strays := [":".join(key) for key in own.difference(all_keys)]:
        raise GlmliteError(
            "This test needs the smaller model's coefficients to be among the larger's, but "
            f"{listing(sorted(strays))} is not. State the restrictions to gl.wald_test."
        )
    return np.array([column for column, key in enumerate(all_keys) if key not in own], dtype=np.intp)


def _require_comparable(models: Sequence[Result]) -> None:
    first = models[0]
    for model in models[1:]:
        if model.nobs != first.nobs:
            raise GlmliteError(
                f"The models were fitted to different rows ({first.nobs:,} and {model.nobs:,}), often because of "
                "missing values. Make the smaller from the larger with gl.update, which stays on its rows."
            )
        if model.kind != first.kind:
            raise GlmliteError(
                f"The models are of different kinds ({first.kind}; {model.kind}), so neither is nested in the "
                "other. Compare their AIC."
            )
        if not model.observations.matches(first.observations):
            raise GlmliteError(
                "The models were fitted to different rows, responses or weights. "
                "Make one from the other with gl.update."
            )
