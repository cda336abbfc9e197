"""Rubin's rules, for one model fitted to each of m imputed data sets.

With the estimates' mean, their variance B between the fits, and the mean U of their squared standard errors,

    T = U + (1 + 1/m) B,    λ = (1 + 1/m) B / T.

Barnard and Rubin's degrees of freedom ν have 1/ν = λ² / (m − 1) + (d + 3) / ((1 − λ) (d + 1) d), where d is the
residual degrees of freedom of complete data, or in a linear mixed model the mean of each coefficient's own by
Satterthwaite's method. The fraction of missing information is λ + 2 (1 − λ) / (ν + 3).
"""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.errors import ConvergenceWarning, GlmliteError, SeparationWarning, listing, type_name, warn
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.description import Caution
from glmlite.fitting.display import describe
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, tested_state_of
from glmlite.formula.expression import Apply, CallerFunction, Constant, Expression, walk
from glmlite.formula.specification import Variable
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.inference.same_rows import values_differ
from glmlite.refusals import knows_habits
from glmlite.report import TitledFrame

# Constants that were learned from the same values, summed in another order, agree to this share.
_SAME_CONSTANT = 1e-9


@knows_habits
def pool(models: Iterable[Result], *, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
    """Combine one model's fits to several imputed data sets by Rubin's rules, as ``mice::pool`` does.

    Parameters
    ----------
    models : list of fitted models
        Of any one kind. Each one's own covariance is used, robust or not.
    exponentiate : bool, default False
        Give odds or rate ratios: the estimates and intervals are exponentiated, and the other columns are not.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``std_error``, the t ``statistic`` with Barnard and Rubin's ``df``, ``p_value``, ``conf_low``,
        ``conf_high``, and the fraction of missing information, ``fmi``.

    Examples
    --------
    >>> births = gl.datasets.birthwt()
    >>> filled = [births.assign(lwt=births["lwt"].mask(births["age"] < 17, weight)) for weight in (100, 120, 140)]
    >>> gl.pool([gl.fit("low ~ lwt", each, "binomial") for each in filled])["fmi"].round(2).tolist()
    [0.02, 0.02]
    """
    share, fits = upper_share(level), _fits(models)
    first = fits[0]
    values, errors, complete_df = _aligned(fits)
    with np.errstate(all="ignore"):
        table = _by_rubins_rules(values, errors, complete_df, share)
        if exponentiate:
            table[["estimate", "conf_low", "conf_high"]] = np.exp(table[["estimate", "conf_low", "conf_high"]])
    heading = [f"Pooled over {len(fits):,} imputations by Rubin's rules, with {100 * level:g}% intervals"]
    heading += describe(first)
    notes = [f"{first.ratio_name}: the estimates and intervals are exponentiated."] if exponentiate else []
    for note, category in _cautions(fits, values):
        notes.append(note)
        warn(note, category)
    return TitledFrame.of(table.set_axis(list(first.estimates.names)), heading, notes=notes, rows="term")


def _fits(models: Any) -> list[Fitted]:
    if isinstance(models, str | pd.DataFrame) or not isinstance(models, Iterable):
        raise GlmliteError(f"pool needs a list of fitted models, one for each imputation, not {type_name(models)}.")
    fits = [tested_state_of(model, "pool") for model in (models.values() if isinstance(models, Mapping) else models)]
    if len(fits) < 2:
        raise GlmliteError(f"pool needs fits to two or more imputations, but has {len(fits)}.")
    first = _traits(fits[0])
    for number, fitted in enumerate(fits[1:], 2):
        for trait, (own, words) in _traits(fitted).items():
            if trait in first and own != first[trait][0]:
                raise GlmliteError(
                    f"pool needs one model on each imputation, but models 1 and {number} differ in their {trait}: "
                    f"{first[trait][1]}, against {words}."
                )
        _require_same_variables(fits[0].for_tables, fitted.for_tables, number)
    return [fitted.for_tables for fitted in fits]


def _traits(fitted: Fitted) -> dict[str, tuple[object, str]]:
    """What fits must share, each with its words."""
    own = fitted.description
    offsets = sorted(offset.label for offset in fitted.specification.offsets)
    covariance = own.covariance_type.method
    smooths = sorted({smooth.text for smooth, _ in fitted.specification.smooths})
    priors = {column: prior for column, prior in enumerate(fitted.priors) if prior}
    traits: dict[str, tuple[object, str]] = {
        "kind": (fitted.assumptions, fitted.assumptions_in_words),
        "priors": (priors, listing(dict.fromkeys(priors.values()), quote=False) or "none"),
        "response": (own.response, own.response),
        "outcomes": (fitted.outcomes, listing(fitted.outcomes)),
        "offsets": (offsets, listing(offsets) or "none"),
        "smooths": (smooths, listing(smooths) or "none"),
        "covariance": (covariance, covariance),
    }
    if has(fitted, HasFamily):
        traits["event"] = (fitted.response.event, str(fitted.response.event))
    if has(fitted, HasRandomEffects):
        terms = fitted.random_terms
        effects = {(frozenset(own.grouping.name.split(":")), frozenset(own.design.names)) for own in terms}
        traits["random effects"] = (effects, " + ".join(own.label for own in terms))
        traits["method"] = (fitted.components.reml, fitted.method_in_words)
    return traits


def _require_same_variables(one: Fitted, other: Fitted, number: int) -> None:
    """Refuse a variable that has one label, and so gives the same names to coefficients, but another meaning."""
    own, others = (
        {variable.label: variable for part in each.description.parts for variable in (*part.variables, *part.offsets)}
        for each in (one, other)
    )
    for label in (label for label in own if label in others):
        first, second = own[label], others[label]
        if not _are_coded_alike(first, second):
            raise GlmliteError(
                f"{label} has other levels or contrasts in model {number} than in model 1, so its coefficients would "
                "not mean the same. Give it the same ones in every imputation, and merge any level that some lack."
            )
        if not _are_one_function(one, first.expression, second.expression):
            raise GlmliteError(
                f"{label} has other knots or constants in model {number} than in model 1, as it learns them from each "
                "imputation, so its coefficients cannot be averaged. State them, as in ns(x, knots = c(2, 5), "
                "Boundary.knots = c(0, 9)), poly(x, 2, raw = TRUE) or I(x - 5)."
            )


def _are_coded_alike(first: Variable, second: Variable) -> bool:
    """Indicators are known by their labels, and so may come in any order."""
    if any(own.contrasts and own.contrasts.matrix is not None for own in (first, second)):
        return first.levels == second.levels and _are_alike(first.contrasts, second.contrasts)
    return set(first.levels or ()) == set(second.levels or ())


def _are_one_function(fitted: Fitted, first: Expression, second: Expression) -> bool:
    """Python code, as a term of patsy's is, keeps its constants out of sight, so it is tried on a fit's rows."""
    if not _are_alike(_constants(first), _constants(second)):
        return False
    if not (fitted.holds_rows and any(isinstance(node, CallerFunction) for node in walk(first))):
        return True
    try:
        with fitted.computing("Pooling"):
            return not fitted.frame.over_tables(partial(values_differ, first, second))
    except GlmliteError:
        return False


def _constants(expression: Expression) -> list[Any]:
    """What an expression holds beside its columns."""

    def held(node: Expression) -> Any:
        if isinstance(node, Apply):
            return node.function, node.options
        if isinstance(node, CallerFunction):
            # One that is not row-wise learns from its data, and we cannot see what.
            return node.name if node.row_wise else object()
        return node.value if isinstance(node, Constant) else getattr(node, "in_days", None)

    return list(map(held, walk(expression)))


def _are_alike(first: Any, second: Any) -> bool:
    """Whether two nests of plain data are equal, to within rounding."""
    if is_dataclass(first) and type(first) is type(second):
        return all(_are_alike(getattr(first, own.name), getattr(second, own.name)) for own in fields(first))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_alike(first[key], second[key]) for key in first)
    if isinstance(first, np.ndarray) and first.dtype.kind == "f" and np.shape(second) == first.shape:
        rounding = _SAME_CONSTANT * np.nanmax(np.abs(first), initial=0.0)
        return bool(np.allclose(first, second, 0, rounding, equal_nan=True))
    sequences = (list, tuple, np.ndarray)
    if isinstance(first, sequences) and isinstance(second, sequences):
        return len(first) == len(second) and all(map(_are_alike, first, second))
    if isinstance(first, float | np.floating) and isinstance(second, float | np.floating):
        return bool(np.isclose(first, second, _SAME_CONSTANT, 0, equal_nan=True))
    return not isinstance(first, sequences) and not isinstance(second, sequences) and bool(first == second)


def _aligned(fits: list[Fitted]) -> tuple[Floats, Floats, Floats | float]:
    """The estimates and their standard errors, as fits × the first one's coefficients, and complete data's df."""
    keys, orders = coefficient_keys(fits), []
    names = [dict(zip(own, fitted.estimates.names, strict=True)) for own, fitted in zip(keys, fits, strict=True)]
    for number, own in enumerate(names, 1):
        if odd := [name for key, name in (names[0] | own).items() if not (key in own and key in names[0])]:
            raise GlmliteError(
                f"pool needs the same coefficients in every model, but only one of models 1 and {number} has "
                f"{listing(odd)}. Use one formula, with the same levels and references."
            )
        positions = {key: position for position, key in enumerate(own)}
        orders.append([positions[key] for key in keys[0]])
    pairs = list(zip((fitted.estimates for fitted in fits), orders, strict=True))
    values, errors = np.array([own.values[at] for own, at in pairs]), np.array([own.errors[at] for own, at in pairs])
    if (is_mixed := np.isnan(values).any(axis=0) & ~np.isnan(values).all(axis=0)).any():
        raise GlmliteError(
            f"{listing(fits[0].estimates.names_where(is_mixed))} is aliased in only some of the models, which gives "
            "their other coefficients another meaning. Merge rare levels, or drop the term."
        )
    if fits[0].estimates.satterthwaite is None:
        is_untestable = np.isnan([fitted.design_df for fitted in fits]).any()
        return values, errors, np.nan if is_untestable else max(min(fitted.df_resid for fitted in fits), 1)
    return values, errors, np.mean([np.asarray(own.own_df)[at] for own, at in pairs], axis=0)


def _by_rubins_rules(values: Floats, errors: Floats, complete_df: Floats | float, share: float) -> pd.DataFrame:
    count, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = np.square(errors).mean(axis=0) + between
    missing, error = between / total, np.sqrt(total)
    df = 1 / (missing**2 / (count - 1) + (complete_df + 3) / ((1 - missing) * (complete_df + 1) * complete_df))
    reach = scipy.special.stdtrit(df, share) * error
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": estimate / error,
        "df": df,
        "p_value": 2 * scipy.special.stdtr(df, -np.abs(estimate / error)),
        "conf_low": estimate - reach,
        "conf_high": estimate + reach,
        "fmi": missing + 2 * (1 - missing) / (df + 3),
    }
    return pd.DataFrame(columns)


def _cautions(fits: list[Fitted], values: Floats) -> Iterable[Caution]:
    if infinite := fits[0].estimates.names_where(np.isinf(values).sum(axis=0) > 0):
        message = (
            f"Separation makes {listing(infinite, quote=False)} infinite in some imputations, which leaves no test."
        )
        yield f"{message} {fits[0].separation_advice}", SeparationWarning
    if stopped := [number for number, fitted in enumerate(fits, 1) if not fitted.converged]:
        yield (
            f"These models did not converge, so the table is unreliable: {listing(stopped, quote=False)}.",
            ConvergenceWarning,
        )
