"""Tests between models that differ in their random effects or their distributions, in lme4's table.

Such models have no deviance on one scale, so they are compared by whole log-likelihoods ℓ, each maximised by the same
method. The ratio 2 (ℓ₁ − ℓ₀) is χ² on the number of added parameters, unless the smaller model has one of the larger's
variances at zero, or lacks its overdispersion or its excess zeros. It is then smaller than that, as `boundary_tail`
allows for.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.errors import ConvergenceWarning, GlmliteError, warn
from glmlite.families import Gaussian
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.inference.nested_models import Pair, added_and_estimated, is_not_nested, note_not_nested, require_alike
from glmlite.inference.nested_variances import variances_at_zero
from glmlite.inference.same_rows import compare_descriptions, compare_rows
from glmlite.inference.satterthwaite import METHOD, NO_TEST, f_table, f_test_of_columns
from glmlite.inference.significance import (
    boundary_tail,
    chi_squared_tail,
    chosen_test,
    note_ignored_covariance,
    wald_columns,
    wald_for_columns,
)
from glmlite.report import TitledFrame
from glmlite.report.format import format_p_value
from glmlite.solve.densities import Responses

# A larger model whose −2ℓ is higher by this much is not at its maximum, whatever the tolerances of the two fits.
_WORSE = 1e-3
_P_VALUE = "Pr(>Chisq)"


def differ_in_extras(models: Sequence[Fitted]) -> bool:
    """Whether they extend one plain distribution in different ways."""
    first, *others = (own.extension for own in models)
    return all(own.plain == first.plain for own in others) and any(own.extras != first.extras for own in others)


def compare_likelihoods(models: Sequence[Fitted], test: Any) -> pd.DataFrame:
    """Test each model against the next smaller. Each keeps the number of its place in the call."""
    numbered = dict(sorted(enumerate(models, 1), key=lambda each: each[1].n_parameters))
    pairs = [_paired(*pair) for pair in pairwise(numbered.values())]
    if differ_in_extras(models) and str(test).lower() in ("wald", "f", "rao"):
        raise GlmliteError(
            f"test={test!r} needs models of one distribution. Leave it out, for the likelihood ratio"
            + ("; or use gl.dispersion_test on the simpler model." if has(models[0], HasFamily) else ".")
        )
    chosen = chosen_test(test, "Chisq", next((own for own in models if has(own, HasRandomEffects)), models[0]))
    notes: list[str] = []
    if chosen in ("Wald", "F"):
        table, lines = _by_estimates(pairs, chosen), [METHOD] if chosen == "F" else []
    else:
        fits, lines = _under_one_method(numbered)
        deviance = np.array([-2 * _highest_llf(own) for own in fits])
        table = likelihood_table(deviance, np.array([own.n_parameters for own in fits]), fits[0].nobs, chosen)
        if chosen != "none":
            table[_P_VALUE], notes = _p_values(table, pairs, list(numbered))
    if any(own.kept is None for own in models):
        notes.append("A loaded model holds no rows, so the models are taken to be of the same data.")
    kinds = [f" ({own.assumptions_in_words})" * differ_in_extras(models) for own in numbered.values()]
    names = [f"Model {number}: {own.label}{kind}" for (number, own), kind in zip(numbered.items(), kinds, strict=True)]
    heading = ["Comparison of models", *names, *lines]
    return TitledFrame.of(table.set_axis(list(numbered)), heading, gap="", notes=notes, rows="model")


def likelihood_table(deviance: Floats, counts: Floats, nobs: float, test: str) -> pd.DataFrame:
    """For ever larger models, from their −2ℓ and their numbers of parameters."""
    gain, df = np.r_[np.nan, np.maximum(-np.diff(deviance), 0)], np.r_[np.nan, np.diff(counts)]
    columns = {
        "npar": counts.astype(float),
        "AIC": deviance + 2 * counts,
        "BIC": deviance + np.log(nobs) * counts,
        "logLik": -deviance / 2,
        "-2*log(L)": deviance,
        "Chisq": gain,
        "Df": df,
    }
    return pd.DataFrame(columns if test == "none" else columns | {_P_VALUE: chi_squared_tail(gain, df)})


def _paired(smaller: Fitted, larger: Fitted) -> Pair:
    """Refuse models between which there is no test."""
    require_alike(smaller, larger, is_same_kind=smaller.extension.plain == larger.extension.plain)
    if smaller.kept and larger.kept:
        return Pair(smaller, larger, compare_rows(smaller, larger))
    compare_descriptions(smaller, larger)
    return Pair(smaller, larger, same_offset=True)


def _under_one_method(models: dict[int, Fitted]) -> tuple[list[Fitted], list[str]]:
    """The fits by maximum likelihood, with the most nodes if all can have them, and the lines that say so."""
    mixed = {number: own for number, own in models.items() if has(own, HasRandomEffects)}
    is_scalar = all(own.components.is_scalar for own in mixed.values())
    nodes = max((own.components.nodes for own in mixed.values()), default=1) if is_scalar else 1
    fits = {number: _refitted(own, nodes, number) for number, own in mixed.items()}
    method = next((own.method_in_words for own in fits.values()), "maximum likelihood")
    lines = [
        f"Model {number} is refitted by {method}, instead of {own.method_in_words}"
        for number, own in mixed.items()
        if fits[number] is not own
    ]
    if len({own.method_in_words for own in fits.values()}) > 1:
        warn(
            "Only some of the models have the expected information in Laplace's approximation, so the tests are rough."
        )
    for number, own in (models | fits).items():
        note_ignored_covariance(own, "This test comes", "Use gl.wald_test")
        if not own.converged:
            warn(f"Model {number} did not converge, so its likelihood may be too low.", ConvergenceWarning)
    return list((models | fits).values()), lines or [f"Method: {method}"]


def _refitted(fitted: HasRandomEffects, nodes: int, number: int) -> HasRandomEffects:
    if fitted.kept is None and (fitted.components.reml or fitted.components.nodes != nodes):
        setting = "reml=False" if fitted.components.reml else f"quadrature={nodes}"
        raise GlmliteError(
            f"anova needs the data to refit model {number} with {setting}, and a loaded model does not hold it. "
            f"Fit it again; or fit it with {setting} before it is saved."
        )
    if fitted.components.nodes == nodes:
        return fitted.comparable
    return fitted.refit(str(fitted.expanded), {"quadrature": nodes})


def _highest_llf(fitted: Fitted) -> float:
    """A plain model's ℓ is that of a mixed one whose variances are zero: the saturated model's, less D / 2φ.

    R's own has φ at D / n, which is its maximum only for the Gaussian family, and rounds fractions of counts.
    """
    if has(fitted, HasRandomEffects) or not has(fitted, HasFamily) or isinstance(fitted.family, Gaussian):
        return fitted.llf
    # Where θ is given, R estimates a dispersion for the standard errors, but the likelihood has none.
    is_fixed = fitted.fixed_dispersion or fitted.theta is not None
    if fitted.kept is None and is_fixed and np.isfinite(fitted.llf):
        return fitted.llf
    rows = fitted.frame.responses.reduce(lambda block: [Responses.of(block)])

    def at(log_dispersion: float) -> float:
        saturated = sum(own.saturated(fitted.family, np.exp(log_dispersion)) for own in rows)
        return float(saturated - fitted.deviance / 2 / np.exp(log_dispersion))

    if is_fixed:
        return at(0.0)
    start = np.log(fitted.deviance / fitted.nobs)
    return -float(scipy.optimize.minimize_scalar(lambda own: -at(own), (start - 0.1, start)).fun)


def _p_values(table: pd.DataFrame, pairs: Sequence[Pair], numbers: Sequence[int]) -> tuple[Floats, list[str]]:
    """The table's, with none between models that are not nested and with the boundary allowed for, and their notes."""
    p_values, notes = table[_P_VALUE].to_numpy(copy=True), []
    gain, df, deviance = (table[name].to_numpy() for name in ("Chisq", "Df", "-2*log(L)"))
    mixtures = boundary_tail(gain, df)
    for row, (pair, (one, other)) in enumerate(zip(pairs, pairwise(numbers), strict=True), 1):
        at_zero = variances_at_zero(pair.smaller, pair.larger)
        own, extras = pair.smaller.extension.extras, pair.larger.extension.extras
        if at_zero is None or not own <= extras or is_not_nested(pair):
            note_not_nested(one, other)
            p_values[row] = np.nan
            continue
        if deviance[row] > deviance[row - 1] + _WORSE:
            message = f"Model {other} fits worse than model {one}, which it contains, so it is not at its maximum."
            warn(f"{message} Simplify it.", ConvergenceWarning)
        if (at_zero or extras - own) and df[row]:
            is_mixture = bool(extras - own) or not has(pair.smaller, HasRandomEffects)
            p_values[row] = mixtures[row] if is_mixture else p_values[row]
            note = _boundary_note(pair, at_zero, df[row], None if is_mixture else mixtures[row])
            notes.append(f"Model {other} against {one}: {note}")
    return p_values, notes


def _boundary_note(pair: Pair, at_zero: int, df: float, unused: float | None) -> str:
    """`unused` is the mixture's p-value, where the table has lme4's."""
    smaller, larger, _ = pair
    extras = sorted(larger.extension.extras - smaller.extension.extras)
    variances = ["a variance" if at_zero == 1 else f"{at_zero} variances"] * bool(at_zero)
    is_one = at_zero + len(extras) == 1
    tested = f"{' and '.join([*variances, *extras])} {'is' if is_one else 'are'} tested at the boundary of zero"
    mixture = f"the 50:50 mixture of chi-squared on {df - 1:g} and {df:g} df"
    if unused is not None:
        way = f"is conservative; {mixture} gives {'' if is_one else 'an upper bound of '}{format_p_value(unused)}"
    elif any(part.terms for part in larger.description.parts[len(smaller.description.parts) :]):
        way = f"is rough, from {mixture}: the terms after the bar mean nothing there. Test | 1 first"
    else:
        way = f"is from {mixture}" if is_one else f"is an upper bound, from {mixture}"
    return f"{tested}, so the p-value {way}."


def _by_estimates(pairs: Sequence[Pair], test: str) -> pd.DataFrame:
    """Wald's or Satterthwaite's test of the added fixed effects, in each larger model as it was fitted."""
    if any(
        variances_at_zero(smaller, larger) != 0 or variances_at_zero(larger, smaller) != 0
        for smaller, larger, _ in pairs
    ):
        raise GlmliteError(
            f"test={test!r} is for fixed effects, and needs models with the same random terms. Use test='Chisq'."
        )
    added = [(pair.larger, added_and_estimated(pair)) for pair in pairs]
    if test == "F":
        table = f_table([NO_TEST, *(f_test_of_columns(*each) for each in added)], None)
    else:
        table = pd.DataFrame(wald_columns([(np.nan, 0), *(wald_for_columns(*each) for each in added)]))
        table.loc[0, "Df"] = np.nan
    table.insert(0, "npar", [float(own.n_parameters) for own in (pairs[0].smaller, *(pair.larger for pair in pairs))])
    return table
