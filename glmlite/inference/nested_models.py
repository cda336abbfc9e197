"""Tests between separately fitted, nested models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.errors import GlmliteError, listing, warn
from glmlite.fitting.display import covariance_lines
from glmlite.fitting.estimates import Coefficient
from glmlite.fitting.fitted import Fitted
from glmlite.formula.specification import Specification
from glmlite.formula.update import TermKey
from glmlite.inference.same_coefficients import positions_in
from glmlite.inference.same_rows import compare_rows
from glmlite.inference.significance import (
    NO_COLUMNS,
    NO_GAIN,
    Wald,
    analysis_name,
    chi_squared_tail,
    dispersion_df,
    f_tail,
    wald_columns,
    wald_statistic,
)
from glmlite.report import TitledFrame
from glmlite.solve.prior import Priors

UNKNOWN_NESTING = (
    "The smaller model has a term that the larger lacks, so anova needs the data to tell whether they are nested, and "
    "a loaded model does not hold it. Fit the models again, or compare their AIC."
)


class Pair(NamedTuple):
    """Two models under the same assumptions, on the same observations."""

    smaller: Fitted
    larger: Fitted
    same_offset: bool


def compare_nested(models: Sequence[Fitted], largest: Fitted, test: str) -> pd.DataFrame:
    """Test each model against the one before it."""
    pairs = [_paired(*pair) for pair in pairwise(models)]
    _note_other_covariances(pairs, largest)
    residual_df = np.array([fitted.df_resid for fitted in models], dtype=float)
    df = np.r_[np.nan, np.diff([fitted.solution.rank for fitted in models])]
    if test == "Wald":
        columns = {"Resid. Df": residual_df} | wald_columns([(np.nan, 0), *map(_wald, pairs)]) | {"Df": df}
    else:
        deviance = np.array([_comparable_deviance(fitted, largest) for fitted in models])
        gain = np.r_[np.nan, -np.diff(deviance)]
        scores = np.r_[np.nan, list(map(_score, pairs))] * np.sign(df) if test == "Rao" else None
        label = "-2 logLik" if largest.estimates.has_fitted_auxiliary else "Resid. Dev"
        columns = {"Resid. Df": residual_df, label: deviance, "Df": df, "Deviance": gain}
        if test != "none":
            # A gain in log-likelihood has been scaled already.
            is_scaled = largest.estimates.has_fitted_auxiliary and scores is None
            columns |= deviance_tests(
                test, largest, gain * (largest.dispersion if is_scaled else 1), _df_if_nested(pairs, df), scores
            )
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(models) + 1))
    names = [f"Model {number + 1}: {fitted.label}" for number, fitted in enumerate(models)]
    return TitledFrame.of(table, [analysis_name(largest), *names, *covariance_lines(largest)], gap="", rows="model")


def deviance_tests(test: str, largest: Fitted, gain: Floats, df: Floats, scores: Floats | None) -> dict[str, Floats]:
    """The test's columns for successive gains in deviance. Towards a smaller model, gain and df are negative."""
    scaled = (gain if scores is None else scores) * np.sign(df) / largest.dispersion
    scaled = np.where(scaled < -NO_GAIN, np.nan, scaled)
    if test == "F":
        ratios = np.where(df != 0, scaled / np.abs(df), np.nan)
        return {"F": ratios, "Pr(>F)": f_tail(ratios, np.abs(df), dispersion_df(largest))}
    if test == "none":
        return {}
    p_values = chi_squared_tail(scaled, np.abs(df))
    return {"Pr(>Chi)": p_values} if scores is None else {"Rao": scores, "Pr(>Chi)": p_values}


def _paired(one: Fitted, other: Fitted) -> Pair:
    """Refuse models between which there is no test."""
    require_alike(one, other, is_same_kind=one.assumptions == other.assumptions)
    smaller, larger = sorted((one, other), key=lambda fitted: fitted.solution.rank)
    _require_same_priors(smaller, larger)
    return Pair(smaller, larger, compare_rows(one, other))


def _require_same_priors(smaller: Fitted, larger: Fitted) -> None:
    """Refuse models that give a coefficient different priors."""
    theirs = larger.priors
    if not any([*smaller.priors, *theirs]):
        return
    for name, own, at in zip(smaller.estimates.names, smaller.priors, positions_in(larger, smaller), strict=True):
        if at >= 0 and own != theirs[at]:
            raise GlmliteError(
                f"The models have different priors on {name} ({own or 'none'}; {theirs[at] or 'none'}), so neither is "
                "nested in the other. Make the smaller from the larger with gl.update."
            )


def require_alike(one: Fitted, other: Fitted, *, is_same_kind: bool) -> None:
    """Refuse models of different numbers of rows, or of different kinds."""
    if one.nobs != other.nobs:
        raise GlmliteError(
            f"The models were fitted to different rows ({one.nobs:,} and {other.nobs:,}), often because of "
            "missing values. Make the smaller from the larger with gl.update, which stays on its rows."
        )
    if not is_same_kind:
        first, second = one.assumptions_in_words, other.assumptions_in_words
        kinds = f"{first}; {second}" if first != second else f"{first}, with other parameters in each"
        way_out = "Compare their AIC" if one.has_likelihood and other.has_likelihood else "Make one with gl.update"
        raise GlmliteError(
            f"The models are of different kinds ({kinds}), so neither is nested in the other. {way_out}."
        )


def _note_other_covariances(pairs: Sequence[Pair], largest: Fitted) -> None:
    """The heading states the largest model's covariance, and each test can use only its larger model's."""
    unused = (pair.smaller.description.robust not in (None, pair.larger.description.robust) for pair in pairs)
    if any(unused) or any(pair.larger.description.robust != largest.description.robust for pair in pairs):
        warn(
            "The models have different covariances, and a test can respect only that of its larger model. "
            "Give them the same cov_type and cluster with gl.update."
        )


def _comparable_deviance(fitted: Fitted, largest: Fitted) -> float:
    """Deviances at different θ, or under different penalties, are not on one scale."""
    has_theta = fitted.estimates.has_fitted_auxiliary
    if not (fitted.solution.penalty or largest.solution.penalty):
        return -2 * fitted.llf if has_theta else fitted.deviance
    added = _added(Pair(fitted, largest, compare_rows(fitted, largest)))
    if not has_theta:
        return largest.refits.without(added).deviance
    # Each model has its own θ, so what the added coefficients' priors make of zeros is added to its own fit.
    priors = Priors.of(largest.solution.layout, largest.priors)
    return float(-2 * fitted.llf + fitted.solution.penalty + priors.penalties(priors.location)[added].sum())


def _wald(pair: Pair) -> Wald:
    """Wald's statistic for the added coefficients having no effect."""
    larger, estimates, added = pair.larger, pair.larger.estimates, added_and_estimated(pair)
    values = estimates.values[added] - np.array([own.neutral for own in larger.coefficients()])[added]
    return Wald(wald_statistic(larger, values, estimates.covariance.of_columns(added)), len(added), larger.design_df)


def added_and_estimated(pair: Pair) -> Ints:
    """The coefficients whose having no effect makes the larger model the smaller."""
    smaller, larger, _ = pair
    added = _added(pair)
    added = added[~np.isnan(larger.estimates.values[added])]
    if len(added) != larger.solution.rank - smaller.solution.rank:
        raise GlmliteError(
            "A coefficient of the smaller model is aliased in the larger, so Wald's test of the others is not a test "
            "between the models. Write the smaller model's terms first, or use test='Chisq'."
        )
    return added


def _score(pair: Pair) -> float:
    """Rao's statistic for what the larger model adds."""
    refits = pair.larger.refits
    return refits.score_statistic(refits.without(_added(pair)), NO_COLUMNS)


def _added(pair: Pair) -> Ints:
    """The coefficients that only the larger model has."""
    smaller, larger, same_offset = pair
    if not same_offset:
        raise GlmliteError(
            "This test needs the models to have the same offset. State the restrictions to gl.wald_test."
        )
    positions = positions_in(larger, smaller)
    if extra := [smaller.estimates.names[column] for column in np.flatnonzero(positions < 0)]:
        raise GlmliteError(
            "This test needs the smaller model's coefficients to be among the larger's, but "
            f"{listing(extra)} is not. State the restrictions to gl.wald_test."
        )
    return np.setdiff1d(np.arange(len(larger.estimates.names)), positions)


def _df_if_nested(pairs: Sequence[Pair], df: Floats) -> Floats:
    """The degrees of freedom, with NaN, and so no test, between models that are not nested."""
    not_nested = [number + 1 for number, pair in enumerate(pairs) if is_not_nested(pair)]
    for number in not_nested:
        note_not_nested(number, number + 1)
    return np.where(np.isin(np.arange(len(df)), not_nested), np.nan, df)


def note_not_nested(one: int, other: int) -> None:
    """Warn of two models, by their numbers."""
    warn(f"Models {one} and {other} are not nested, so there is no test between them. Compare their AIC.")


def is_not_nested(pair: Pair) -> bool:
    """Whether the smaller model's terms would raise the larger's rank. Labels cannot tell: x is within ns(x, 3)."""
    smaller, larger, same_offset = pair
    if not _outside_terms(smaller) <= _outside_terms(larger):
        return True
    expanded = larger.expanded
    extra = [term for term in smaller.expanded.terms if not expanded.has(term)]
    if not same_offset:
        offsets = enumerate(zip(*(map(_offset_of, own.description.parts) for own in (smaller, larger)), strict=False))
        extra += (TermKey(at, (f"I({own} - {other})",)) for at, (own, other) in offsets if own != other or not at)
    intercepts = tuple(map(any, zip_longest(expanded.intercepts, smaller.expanded.intercepts)))
    union = replace(expanded, terms=(*expanded.terms, *extra), intercepts=intercepts)
    if union == expanded:
        return False
    if larger.kept is None:
        raise GlmliteError(UNKNOWN_NESTING)
    try:
        joint = larger.candidates(str(union))
    except GlmliteError:
        # The larger model's data lacks the smaller's columns, so nothing is known.
        return False
    return joint.solution.rank > larger.solution.rank


def _outside_terms(fitted: Fitted) -> set[Coefficient]:
    """The coefficients that are in no term, such as those of nests."""
    return {own for own in fitted.coefficients() if own.part is None}


def _offset_of(part: Specification) -> str:
    return f"({' + '.join(offset.label for offset in part.offsets) or 0})"
