"""What a mixed model's summary says, in lme4's order."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.quantiles import weighted_quantiles
from glmlite.engine.rows import Block
from glmlite.errors import listing, plural
from glmlite.fitting.predictions.mean import residuals
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.spreads import group_counts, spreads_of
from glmlite.fitting.variance_shares import variance_parts
from glmlite.report import CoefficientTable, Part
from glmlite.report.format import format_number
from glmlite.report.mixed import CorrelationTable, Figures, RandomEffectsTable

# As in lme4, more fixed effects' correlations are left out.
_MOST_CORRELATED = 12
# Of fewer rows, the extremes and the quartiles are most of the residuals, from which a file would give the responses.
_FEWEST_SAVED = 10
_QUARTILES = "residual_quartiles"
# A term whose effects' correlations have an eigenvalue below this has lost a dimension, but for rounding.
_ROUNDING = 1e-12


def parts_of(fitted: HasRandomEffects) -> tuple[Part, ...]:
    """The tables, from the criteria to the correlations of the fixed effects."""
    parts: list[Part] = [_criteria(fitted)]
    if fitted.kept or _QUARTILES in fitted.figures:
        parts.append(Figures.of_quartiles("Scaled residuals", _residual_quartiles(fitted)))
    parts.append(RandomEffectsTable(spreads_of(fitted), fitted.nobs, group_counts(fitted)))
    parts.append(_fixed_effects(fitted))
    estimates = fitted.estimates
    if 1 < len(finite := np.flatnonzero(np.isfinite(estimates.values))) <= _MOST_CORRELATED:
        errors = estimates.errors[finite]
        with np.errstate(all="ignore"):
            correlations = estimates.covariance.of_columns(finite).matrix() / np.outer(errors, errors)
        parts.append(CorrelationTable(tuple(estimates.names[column] for column in finite), correlations))
    return tuple(parts)


def _criteria(fitted: HasRandomEffects) -> Figures:
    if fitted.components.reml:
        return Figures("", {"REML criterion at convergence": -2 * fitted.llf}, 1)
    criteria = {"AIC": fitted.aic, "BIC": fitted.bic, "logLik": fitted.llf, "-2*log(L)": -2 * fitted.llf}
    return Figures("", {**criteria, "df.resid": fitted.df_resid}, 1)


def _fixed_effects(fitted: HasRandomEffects) -> CoefficientTable:
    """As in lme4, an aliased coefficient has no row."""
    estimates = fitted.estimates
    table, kept = estimates.table("Fixed effects"), ~np.isnan(estimates.values)
    df = np.where(np.isfinite(estimates.values), estimates.own_df, np.nan)[kept] if fitted.is_linear else None
    estimate, std_error, statistic, p_value = np.array(
        [table.estimate, table.std_error, table.statistic, table.p_value]
    )[:, kept]
    names = estimates.names_where(kept)
    return replace(
        table, names=names, estimate=estimate, std_error=std_error, statistic=statistic, p_value=p_value, df=df
    )


def _residual_quartiles(fitted: HasRandomEffects) -> Floats:
    """The extremes and quartiles of Pearson's residuals, over the root of the dispersion."""

    def columns(block: Block) -> Floats:
        pearson = residuals("pearson", fitted.family, fitted.solution, block)
        return np.array([pearson, block.freq_weights * (block.total_weights > 0)])

    figures: dict[str, Any] = fitted.figures
    if _QUARTILES in figures:
        return np.asarray(figures[_QUARTILES])
    with fitted.computing("Computing"):
        values, repeats = fitted.observed(columns, None, "summary")
        quartiles = weighted_quantiles(values[repeats > 0], repeats[repeats > 0], np.linspace(0, 1, 5))
        quartiles /= np.sqrt(fitted.dispersion)
    if np.count_nonzero(repeats) >= _FEWEST_SAVED:
        figures[_QUARTILES] = quartiles
    return quartiles


def keep_figures(fitted: HasRandomEffects) -> None:
    """Put among the `figures` what `summary` and `glance` need, and a saved file may hold."""
    if fitted.kept:
        variance_parts(fitted)
        _residual_quartiles(fitted)


def footer_of(fitted: HasRandomEffects) -> tuple[str, ...]:
    """What lme4 does not print goes last, so that the lines above are lme4's."""
    lines = []
    if (count := int(np.isfinite(fitted.estimates.values).sum())) > _MOST_CORRELATED:
        lines.append(f"Correlation matrix not shown, as p = {count} > {_MOST_CORRELATED}. See cov_params().")
    if fitted.components.theta:
        theta, error = (format_number(value, 4) for value in fitted.components.theta)
        is_infinite = np.isinf(fitted.components.theta[0])
        lines.append(f"Theta: {theta} ({'as for Poisson counts' if is_infinite else f'Std. Err. {error}'})")
    if missing := fitted.description.rows_missing:
        lines.append(f"({missing} observation{'s' * (missing != 1)} deleted due to missingness)")
    return tuple(lines)


def remarks_on(fitted: HasRandomEffects) -> tuple[str, ...]:
    """What is worth knowing of the estimate, and is no cause for a warning."""
    components, remarks = fitted.components, []
    if components.laplace_error and components.nodes > 1 and not components.unbounded:
        remarks.append(
            f"Laplace's approximation was off by {components.laplace_error:.2g} standard errors, so the fit went on "
            f"to quadrature with {components.nodes} nodes."
        )
    if components.is_expected:
        remarks.append(
            f"Under the {fitted.link.name} link, the observed information gave Laplace's approximation no smooth peak, "
            "so it has the expected information."
        )
    for term in fitted.random_terms:
        if names := listing(np.compress(term.aliased, term.design.names).tolist(), quote=False):
            remarks.append(f"Aliased with earlier columns of {term.label}, and so without effects: {names}.")
    # A variance that the data do not determine is no estimate, and has its warning.
    terms = (at for at in components.singular if at not in components.undetermined)
    findings = ((fitted.random_terms[at].label, _singularity(components.roots[at])) for at in terms)
    if singular := [f"{label} has {finding}" for label, finding in findings if finding]:
        remarks.append(f"Singular fit: {'; '.join(singular)}. That is an estimate, and no failure to converge.")
    return tuple(remarks)


def _singularity(root: Floats) -> str:
    """In words; empty if the term only has aliased columns."""
    deviations = np.linalg.norm(root, axis=1)
    if np.count_nonzero(deviations) < root.shape[1]:
        return "a variance of zero"
    units = root[deviations > 0] / deviations[deviations > 0, None]
    if np.linalg.eigvalsh(units @ units.T).min(initial=1.0) > _ROUNDING:
        return ""
    return "a correlation of ±1" if len(units) == 2 else "a combination of effects with a variance of zero"


def measures_of(fitted: HasRandomEffects) -> list[tuple[str, str]]:
    """What a result shows below its coefficients."""
    deviations = (
        f"{f'{name} | {own.groups}' if name else own.groups} = {f'{value:.4g}'.replace('nan', 'NA')}"
        for own in spreads_of(fitted)
        for name, value in zip(own.names, own.deviations, strict=True)
    )
    groups = listing((f"{count:,} of {name}" for name, count in group_counts(fitted).items()), quote=False)
    likelihood = f"{fitted.llf:.6g}{' (restricted)' * fitted.components.reml}"
    return [
        ("Std. deviations", listing(deviations, 10, quote=False)),
        ("Groups", groups),
        ("Log-likelihood", f"{likelihood} from {plural(fitted.nobs, 'observation')}"),
    ]
