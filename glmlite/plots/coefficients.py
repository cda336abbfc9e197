"""A forest plot of a model's coefficients."""

from collections.abc import Sequence

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import GlmliteError, listing
from glmlite.families import CLogLog, Gamma, Gaussian, InverseGaussian, Log, Logit, Tweedie
from glmlite.inference.statistics import NO_COLUMNS
from glmlite.models.glm_result import GLMResult
from glmlite.models.intervals import wanted_columns
from glmlite.models.result import Result
from glmlite.plots.canvas import Canvas
from glmlite.plots.forest import MOST_LINES, forest
from glmlite.plots.text import label_axes, percent, shortened
from glmlite.plots.variables import response_name

# Rows × coefficients × intervals. Beyond it, profiling takes more than a few seconds.
_MOST_PROFILED = 2e7


def coefficients(
    model: Result,
    canvas: Canvas,
    *,
    terms: str | Sequence[str] | None = None,
    exponentiate: bool = False,
    method: str | None = None,
    level: float = 0.95,
) -> None:
    """Each coefficient with its interval."""
    estimates, robust = model.estimates, model.description.robust
    columns = _columns(model, canvas, terms)
    names = [estimates.names[column] for column in columns]
    if method is None:
        work = model.observations.rows_held * len(estimates.names) * len(names) if model.holds_rows else np.inf
        method = "wald" if robust or not model.converged or work > _MOST_PROFILED else "profile"
    bounds = model.intervals_of(columns.tolist(), level, method).to_numpy()
    table = np.vstack([estimates.values[columns], bounds.T])
    ax = forest(canvas, names, table, null=0.0, absent="aliased", as_ratios=exponentiate)
    what = _ratio_name(model) if exponentiate else "Coefficient"
    interval = f"{percent(level)} {'Wald' if method == 'wald' else method} interval"
    label_axes(ax, f"{what}, {interval}", title=response_name(model))
    if robust and method == "wald":
        canvas.note(f"Covariance: {robust}.")


def _columns(model: Result, canvas: Canvas, terms: str | Sequence[str] | None) -> Ints:
    """By default those of the terms, since intercepts and cut-points are on another scale."""
    estimates = model.estimates
    every = np.arange(len(estimates.names))
    if terms is not None:
        columns = np.array(wanted_columns(estimates, terms), dtype=np.intp)
    elif len(columns := np.sort(np.concatenate([NO_COLUMNS, *estimates.terms.values()]))):
        if hidden := [shortened(estimates.names[column]) for column in np.setdiff1d(every, columns)]:
            canvas.note(f"Not shown: {listing(hidden, 4, quote=False)}.")
    else:
        columns = every
    if not len(columns):
        raise GlmliteError("There is no coefficient to plot. Name some with terms=, or fit a model that has one.")
    if len(columns) > MOST_LINES:
        canvas.note(f"These are the {MOST_LINES} of {len(columns):,} coefficients most standard errors from zero.")
        # An infinite estimate has no standard error. It ranks as just significant, so that many cannot crowd out all.
        strength = np.where(np.isinf(estimates.values), 2.0, np.abs(estimates.statistics))[columns]
        columns = columns[np.sort(np.argsort(-strength, kind="stable")[:MOST_LINES])]
    return columns


def _ratio_name(model: Result) -> str:
    family = model.family if isinstance(model, GLMResult) else None
    link = family.link if family else getattr(model, "link", Logit())
    if family and isinstance(link, Log):
        if family.takes_trials:
            return "Risk ratio"
        return "Ratio of means" if isinstance(family, Gaussian | Gamma | InverseGaussian | Tweedie) else "Rate ratio"
    if family and isinstance(link, CLogLog):
        return "Hazard ratio"
    return "Odds ratio" if isinstance(link, Logit) else "exp(coefficient)"
